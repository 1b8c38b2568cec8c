"""Finds and masks the values of Secrets, also where a Secret is inside another object such as a Policy."""

import base64
import copy
import re
from typing import Any

from ztp_apply.model import redact
from ztp_apply.model.objects import Json, entries_at, mapping_at, text_at
from ztp_apply.payload import secrets

_RAW_TEMPLATES = "object-templates-raw"
_SECRET_AS_TEXT = re.compile(r"""kind\\?["']?\s*:\s*\\?["']?Secret\b""")
_MASKS = {"stringData": redact.MASK, "data": base64.b64encode(redact.MASK.encode()).decode()}


def holds_secret(obj: Any) -> bool:
    """Return True if the object shows a Secret's values. A Secret that is only named has none to show."""
    if any(map(_has_values, secrets.nested_in(obj))):
        return True
    return bool(_specs_with_secrets_as_text(obj)) or _last_applied_has_a_secret(obj)


def masked(obj: Json) -> Json:
    """Return a copy of the object in which no Secret's value is left."""
    obj = copy.deepcopy(obj)
    for secret in secrets.nested_in(obj):
        for section, mask in _MASKS.items():
            values = mapping_at(secret, section)
            values.update(dict.fromkeys(values, mask))
        mapping_at(secret, "metadata", "annotations").pop(redact.LAST_APPLIED, None)
    for spec in _specs_with_secrets_as_text(obj):
        spec[_RAW_TEMPLATES] = redact.MASK
    if _last_applied_has_a_secret(obj):
        del obj["metadata"]["annotations"][redact.LAST_APPLIED]
    return obj


def _has_values(secret: Json) -> bool:
    """Return True if the Secret has values, or the earlier ones that kubectl keeps in an annotation."""
    return any(secret.get(section) for section in _MASKS) or bool(_last_applied(secret))


def _last_applied(obj: Any) -> str:
    return text_at(obj, "metadata", "annotations", redact.LAST_APPLIED)


def _last_applied_has_a_secret(obj: Any) -> bool:
    """Return True if an earlier form of the object, such as of a Policy, had a Secret inside."""
    return bool(_SECRET_AS_TEXT.search(_last_applied(obj)))


def _specs_with_secrets_as_text(obj: Any) -> list[Json]:
    """Return the specs in which a Policy has a Secret as text. It may be a template, so it is not parsed."""
    definitions = [entry.get("objectDefinition") for entry in entries_at(obj, "spec", "policy-templates")]
    specs = [mapping_at(owner, "spec") for owner in (obj, *definitions)]
    return [spec for spec in specs if _SECRET_AS_TEXT.search(text_at(spec, _RAW_TEMPLATES))]
