"""Which fields a CRD's schema lets the server store."""

from typing import Any, NamedTuple

from ztp_apply.model.objects import FieldPath, Json, mapping_at

_OPEN: Json = {"x-kubernetes-preserve-unknown-fields": True}
_FRAME = ("apiVersion", "kind", "metadata")  # never pruned
_UNLISTED = "ztp-apply-probe"  # stands for any key that a schema does not list


class Telltale(NamedTuple):
    """A field that only one of two schemas knows, and so shows which of them the server is using."""

    path: FieldPath
    is_new: bool


def is_emptied(resource: Json, schema: Json) -> bool:
    """It has a spec, or other content if its kind has no spec, and not one value of that would be left."""
    keys = ["spec"] if "spec" in resource else resource.keys() - {*_FRAME, "status"}
    content = {key: resource[key] for key in keys if resource[key] not in (None, {}, [])}
    return bool(content) and not _keeps_a_value(content, schema)


def telltale(old: Json, new: Json, path: FieldPath = ()) -> Telltale | None:
    if "items" in old and "items" in new:
        return telltale(mapping_at(old, "items"), mapping_at(new, "items"), (*path, 0))
    if any(schema.get("type", "object") != "object" for schema in (old, new)):
        return None
    is_resource = not path or any(schema.get("x-kubernetes-embedded-resource") for schema in (old, new))
    for key in (*mapping_at(new, "properties"), *mapping_at(old, "properties"), _UNLISTED):
        before, after = _child(old, key), _child(new, key)
        if before == after or (is_resource and key in _FRAME):
            continue
        if before is None or after is None:
            return Telltale((*path, key), is_new=before is None)
        if found := telltale(before, after, (*path, key)):
            return found
    return None


def holding(path: FieldPath) -> Any:
    """The smallest value that has something at `path`."""
    if not path:
        return 0
    return [holding(path[1:])] if isinstance(path[0], int) else {path[0]: holding(path[1:])}


def _child(schema: Json, key: str) -> Json | None:
    """None if the key is pruned."""
    if key in mapping_at(schema, "properties"):
        return mapping_at(schema, "properties", key)
    if schema.get("additionalProperties"):
        return mapping_at(schema, "additionalProperties")
    return _OPEN if schema.get("x-kubernetes-preserve-unknown-fields") else None


def _keeps_a_value(value: Any, schema: Json) -> bool:
    if value and isinstance(value, dict):
        children = ((child, _child(schema, key)) for key, child in value.items())
        return any(inner is not None and _keeps_a_value(child, inner) for child, inner in children)
    if value and isinstance(value, list):
        return any(_keeps_a_value(entry, mapping_at(schema, "items") or schema) for entry in value)
    return True
