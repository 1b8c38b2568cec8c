"""Checks that a document has the shape of a Kubernetes object. Messages name fields, never values."""

import re
from collections.abc import Iterator
from typing import Any

from ztp_apply.model import kinds, names, objects
from ztp_apply.model.objects import FRAME_FIELDS, FieldPath, GroupKind, Json, text_at

Problem = tuple[FieldPath, str]

_TYPE_NAMES = {
    str: "text",
    bool: "a boolean",
    int: "a number",
    float: "a number",
    list: "a list",
    dict: "a mapping",
    type(None): "empty",
}
_KNOWN_KINDS = {(group, kind.lower()): kind for group, kind in kinds.CLUSTER_SCOPED | kinds.NAMESPACED}
_KNOWN_KINDS["", "list"] = "List"
_KIND = re.compile(r"[A-Za-z][-A-Za-z0-9]*")


def type_name(value: Any) -> str:
    """Return the words for a JSON value's type, for a message."""
    return _TYPE_NAMES[type(value)]


def is_status_stub(obj: Json) -> bool:
    """Return True for a status without content: a Policy's check on an object that something else creates."""
    if not obj.get("status"):
        return False
    kind = objects.kind_of(obj)
    has_content = any(value is not None for key, value in obj.items() if key not in FRAME_FIELDS)
    return bool(kind.kind) and not has_content and kind not in (objects.NAMESPACE, objects.OPERATOR_GROUP)


def problems(obj: Json, needs_name: bool = True) -> Iterator[Problem]:
    """Yield the path and a message for each fault in the object's apiVersion, kind and metadata."""
    yield from _required(obj, (), "apiVersion", str)
    yield from _required(obj, (), "kind", str)
    if needs_name or obj.get("metadata") is not None:
        yield from _required(obj, (), "metadata", dict)
    api_version = text_at(obj, "apiVersion")
    if api_version and not names.is_api_version(api_version):
        yield ("apiVersion",), "apiVersion must be a version or group/version, such as v1 or apps/v1"
    if text_at(obj, "kind"):
        yield from _misspelt(objects.kind_of(obj))
    metadata = obj.get("metadata")
    if not isinstance(metadata, dict):
        return
    if metadata.get("name") not in (None, "") or (needs_name and not text_at(metadata, "generateName")):
        yield from _required(metadata, ("metadata",), "name", str)
    if not isinstance(metadata.get("namespace"), str | None):
        yield from _required(metadata, ("metadata",), "namespace", str)
    for key in ("name", "generateName", "namespace"):
        text = text_at(metadata, key)
        if text and not names.is_path_segment(text):
            yield ("metadata", key), f"metadata.{key} may not be . or .., or contain / or %"
    for section in ("labels", "annotations"):
        yield from _text_map(metadata.get(section), section)


def _misspelt(kind: GroupKind) -> Iterator[Problem]:
    """Yield a problem for a mistyped kind. The Job waits for an unknown kind, so it would cost the run."""
    known = _KNOWN_KINDS.get((kind.group, kind.kind.lower()), kind.kind)
    if not _KIND.fullmatch(kind.kind):
        yield ("kind",), "kind must be a single word of ASCII letters and digits, such as ConfigMap"
    elif known != kind.kind:
        yield ("kind",), f"kind is case-sensitive: write {known}"


def _required(parent: Json, path: FieldPath, key: str, wanted: type) -> Iterator[Problem]:
    """Yield a problem if the field is missing, empty or of the wrong type."""
    field = ".".join(map(str, (*path, key)))
    value = parent.get(key)
    if key not in parent:
        typo = next((other for other in parent if other.lower().replace("_", "") == key.lower()), None)
        hint = f": found {typo!r}, mind the spelling" if typo else ""
        yield (*path, typo or key), f"{field} is missing{hint}"
    elif value in (None, ""):
        yield (*path, key), f"{field} is empty"
    elif not isinstance(value, wanted):
        hint = "; put it in quotes" if wanted is str and not isinstance(value, list | dict) else ""
        yield (*path, key), f"{field} must be {_TYPE_NAMES[wanted]}, not {type_name(value)}{hint}"


def _text_map(entries: Any, section: str) -> Iterator[Problem]:
    """Yield the problems of labels or annotations, which must map text to text."""
    if not isinstance(entries, dict | None):
        yield ("metadata", section), f"metadata.{section} must be a mapping, not {type_name(entries)}"
        return
    for key, value in (entries or {}).items():
        if not isinstance(value, str | None):
            what = f"the value of {section[:-1]} {key!r} is {type_name(value)}"
            yield ("metadata", section, key), f"{what}; it must be text, so put it in quotes"
