"""Finds Secrets that must not be sent as they are. No message here names a key or a value."""

import base64
from collections.abc import Iterator
from typing import Any

from ztp_apply.model import names, redact
from ztp_apply.model.objects import Json, entries_at, mapping_at, text_at
from ztp_apply.payload.findings import Code, Level, Remark
from ztp_apply.payload.shape import Problem, type_name

OCM_ENCRYPTED = "$ocm_encrypted:"
_SOPS_ENCRYPTED = "ENC[AES256_GCM,"
_SECTIONS = ("data", "stringData")


def may_be_in(text: bytes) -> bool:
    """Return False if the text surely has no Secret, which saves a walk through most documents."""
    return b"Secret" in text or b"kind: secret" in text or b"stringData" in text


def is_secret(obj: Any) -> bool:
    """Return True for a Secret, even if its kind is miscased, missing, or run together with the next line."""
    kind = text_at(obj, "kind").partition(" ")[0].lower()
    return kind == "secret" or (not kind and isinstance(obj, dict) and "stringData" in obj)


def nested_in(value: Any) -> Iterator[Json]:
    """Yield the value itself if it is a Secret, or else the Secrets in its lists, Policies and templates."""
    if is_secret(value):
        yield value
    elif text_at(value, "kind") == "SecretList":  # Its items need not repeat their kind.
        yield from entries_at(value, "items")
    elif isinstance(value, dict | list):
        children = value.items() if isinstance(value, dict) else enumerate(value)
        for key, child in children:
            # A CRD's schema may describe a field named stringData, but holds none of its values.
            if isinstance(child, dict | list) and key != "openAPIV3Schema":
                yield from nested_in(child)


def slipped_in(value: Any) -> set[str]:
    """Return the texts that a message which names this value's keys must not show."""
    return {text for secret in nested_in(value) for text in redact.slipped_values(secret)}


def run_together(secret: Json) -> Iterator[Problem]:
    """Yield a problem for each field that has swallowed the next line.

    Below `name: x`, an indented `password:hunter2` becomes part of the name.
    """
    for path in (("apiVersion",), ("kind",), ("type",), ("metadata", "name"), ("metadata", "namespace")):
        if " " in text_at(secret, *path):
            yield path, f"{'.'.join(path)} has a space in it; is the next line indented too far?"


def encrypted(obj: Json) -> Iterator[Problem]:
    """Yield a problem for each encrypted value. Stored as it is, the ciphertext would be the password."""
    if mapping_at(obj, "sops") and not text_at(obj, "kind").startswith("Sops"):  # An operator decrypts those.
        yield ("sops",), "it is encrypted with sops; decrypt it first"
    elif is_secret(obj):
        for section, key, value in _entries(obj):
            text = decoded(value) if section == "data" else None
            text = text or (value if isinstance(value, str) else "")
            if text.startswith(_SOPS_ENCRYPTED):
                yield (section, key), f"a value of {section} is encrypted with sops; decrypt it first"
            elif OCM_ENCRYPTED in text:
                who = "only the site's policy controller can decrypt it"
                yield (section, key), f"a value of {section} starts with $ocm_encrypted, and {who}"


def malformed(secret: Json) -> Iterator[Problem]:
    """Yield the problems that the server would refuse in words that quote the value."""
    for section in _SECTIONS:
        if not isinstance(secret.get(section), dict | None):
            what = f"{section} must be a mapping, not {type_name(secret[section])}"
            yield (section,), f"{what}; is a space missing after a colon?"
    for section, key, value in _entries(secret):
        if not names.is_data_key(key):
            advice = "is a space missing after a colon?" if value is None else names.DATA_KEY_RULE
            yield (section, key), f"a key of {section} is invalid: {advice}"
        elif not isinstance(value, str | None):
            advice = "start it with |" if isinstance(value, dict | list) else "put it in quotes"
            yield (section, key), f"a value of {section} is {type_name(value)}; it must be text, so {advice}"
        elif section == "data" and value and decoded(value) is None:
            yield (section, key), "a value of data is not base64; plain text belongs in stringData"


def doubtful(secret: Json) -> Iterator[Remark]:
    """Yield a warning for each key without a value, which may be the rest of an unquoted one."""
    for section, key, value in _entries(secret):
        if value is None:
            advice = 'write "" if it is empty, or quote a value with a comma'
            message = f"a key of {section} has no value: {advice}"
            yield Remark((section, key), Level.WARNING, message, Code.INVALID_DATA)


def decoded(value: Any) -> str | None:
    """Return the text behind strict base64, one character for each byte, or None if it is not base64."""
    if not isinstance(value, str):
        return None
    try:
        return base64.b64decode(value.replace("\n", "").replace("\r", ""), validate=True).decode("latin-1")
    except ValueError:
        return None


def _entries(secret: Json) -> Iterator[tuple[str, str, Any]]:
    """Yield the section, key and value of each entry in data and stringData."""
    return ((section, *entry) for section in _SECTIONS for entry in mapping_at(secret, section).items())
