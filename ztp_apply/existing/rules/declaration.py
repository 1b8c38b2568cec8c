"""What a manifest declares about an object that exists. It is settled here, before the server is asked."""

import base64
from dataclasses import dataclass
from typing import Any

from ztp_apply.existing.rules import platform
from ztp_apply.model.objects import (
    CONFIG_MAP,
    CRD,
    POLICY,
    SECRET,
    FieldPath,
    GroupKind,
    Json,
    dig,
    kind_of,
    mapping_at,
    text_at,
)
from ztp_apply.model.options import DEPLOY_WAVE

# Generators and templates leave these empty. Any other empty mapping may switch something on, as emptyDir.
_MEANINGLESS_IF_EMPTY = frozenset(
    {"affinity", "annotations", "labels", "limits", "metadata", "requests", "resources", "securityContext"}
)
_NOTHING = object()


@dataclass(frozen=True)
class Declaration:
    fields: Json  # empty if the manifest only names the object
    replaced: frozenset[tuple[str, ...]] = frozenset()  # a path that `fields` lacks is to be removed
    overruled: tuple[str, ...] = ()  # fields with a value of their own, which yet stay the platform's

    @property
    def is_empty(self) -> bool:
        return not (self.fields or self.replaced)


def declaration(manifest: Json, live: Json, replace: tuple[tuple[str, ...], ...] = ()) -> Declaration:
    """A placeholder takes the live value, so that it changes nothing in what is set whole either."""
    kind = kind_of(manifest)
    fields = _settled(kind, _as_stored(kind, manifest), live, ())
    replaced = {("data",) if kind == SECRET and path == ("stringData",) else path for path in replace}
    if kind == CRD and text_at(fields, "spec", "conversion", "strategy") == "None":
        replaced.add(("spec", "conversion"))  # which allows no webhook beside it
    if ("metadata", "annotations") in replaced:
        fields.setdefault("metadata", {}).setdefault("annotations", {})
    overruled = platform.keep_what_it_added(kind, fields, live)
    return Declaration(fields, frozenset(replaced), tuple(overruled))


def is_empty_selector(key: str | int, value: Any) -> bool:
    """It selects everything, where an absent one selects nothing or leaves the live one."""
    is_selector = isinstance(key, str) and (key == "selector" or key.endswith("Selector"))
    if not (is_selector and isinstance(value, dict)):
        return False
    return all(part in ("matchLabels", "matchExpressions") and not value[part] for part in value)


def _as_stored(kind: GroupKind, manifest: Json) -> Json:
    fields = {key: value for key, value in manifest.items() if key not in ("apiVersion", "kind", "status")}
    metadata = fields["metadata"] = dict(manifest["metadata"])
    for key in ("name", "namespace"):
        metadata.pop(key, None)
    if kind != POLICY and DEPLOY_WAVE in mapping_at(
        metadata, "annotations"
    ):  # only the hub reads it, on Policies
        metadata["annotations"] = {
            k: v for k, v in metadata["annotations"].items() if k != DEPLOY_WAVE
        } or None
    section = {SECRET: "data", CONFIG_MAP: "binaryData"}.get(kind, "")
    if encoded := _texts(fields.get(section)):
        fields[section] = {key: "".join(text.split()) for key, text in encoded.items()}  # it may be wrapped
    plain = _texts(fields.get("stringData"))
    if kind == SECRET and plain is not None and isinstance(fields.get("data"), dict | None):
        del fields["stringData"]
        fields["data"] = mapping_at(fields, "data") | {
            key: base64.b64encode(text.encode(errors="replace")).decode() for key, text in plain.items()
        }
    return fields


def _texts(section: Any) -> dict[str, str] | None:
    """None for anything but a mapping of texts. That is left for the server to refuse."""
    if not isinstance(section, dict) or not all(isinstance(text, str | None) for text in section.values()):
        return None
    return {key: text for key, text in section.items() if text is not None}


def _settled(kind: GroupKind, value: Any, live: Any, path: FieldPath) -> Any:
    if isinstance(value, list):
        entries = live if isinstance(live, list) else []
        named = {text_at(entry, "name"): entry for entry in entries}
        return [
            _settled(kind, entry, _counterpart(entry, named, entries[index : index + 1]), (*path, index))
            for index, entry in enumerate(value)
        ]
    if not isinstance(value, dict):
        return value
    settled = {}
    for key, child in value.items():
        child = _settled_field(kind, child, live if isinstance(live, dict) else None, (*path, key))
        if child is not _NOTHING:
            settled[key] = child
    return settled


def _settled_field(kind: GroupKind, value: Any, live_parent: Json | None, path: FieldPath) -> Any:
    key = str(path[-1])
    live, is_there = dig(live_parent, key), key in (live_parent or {})
    if value is None:
        return None if is_there and live is None else _NOTHING
    if platform.is_placeholder(kind, path, value, live):
        return live if is_there else _NOTHING
    settled = _settled(kind, value, live, path)
    if settled != {} or is_empty_selector(key, settled):
        return settled
    if path == ("metadata",):
        return _NOTHING
    # Inside something new, an empty mapping is stored as a create would store it.
    adds_nothing = live_parent is not None and not is_there and (value or key in _MEANINGLESS_IF_EMPTY)
    return _NOTHING if adds_nothing else settled


def _counterpart(entry: Any, named: Json, at_its_place: list[Any]) -> Any:
    if name := text_at(entry, "name"):
        return named.get(name)
    if not (isinstance(entry, dict) and at_its_place):
        return None
    scalars = ((key, value) for key, value in entry.items() if value and not isinstance(value, dict | list))
    return at_its_place[0] if all(dig(at_its_place[0], key) == value for key, value in scalars) else None
