"""Which declared fields an existing object does not have, allowing for what the server does to them."""

import base64
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ztp_apply.model.kinds import is_built_in
from ztp_apply.model.objects import (
    CONFIG_MAP,
    SECRET,
    FieldPath,
    GroupKind,
    Json,
    format_path,
    group_of,
    mapping_at,
)
from ztp_apply.model.options import ANNOTATIONS
from ztp_apply.model.quantity import same_quantity

# Fields that identify an entry of a list, in the order they are tried.
_ENTRY_KEYS = ("uid", "mountPath", "devicePath", "name", "containerPort", "port", "ip")
_QUANTITY_MAPS = {"limits", "requests", "hard", "capacity", "overhead", "podFixed"}
_LIMIT_RANGE_MAPS = {"max", "min", "default", "defaultRequest", "maxLimitRequestRatio"}
_QUANTITY_FIELDS = {"sizeLimit", "divisor", "averageValue"}
# Built-in types drop "", 0 and false, except in these maps and in fields where unset means something else.
_TEXT_MAPS = {"labels", "annotations", "data", "binaryData", "matchLabels", "nodeSelector", "selector"}
_ZERO_MATTERS = {
    *("allowPrivilegeEscalation", "allowVolumeExpansion", "automountServiceAccountToken", "fsGroup"),
    *("hostUsers", "immutable", "maxUnavailable", "minAvailable", "optional", "privileged"),
    *("readOnlyRootFilesystem", "runAsGroup", "runAsNonRoot", "runAsUser", "shareProcessNamespace"),
    *("emptyDir", "enableServiceLinks", "namespaceSelector", "podSelector", "setHostnameAsFQDN"),
    *("startingDeadlineSeconds", "storageClassName", "tolerationSeconds", "ttlSecondsAfterFinished"),
}
# Built-in fields where "" or 0 asks the server to choose.
_ZERO_IS_DEFAULTED = {
    *("apiGroup", "clusterIP", "dnsPolicy", "failureThreshold", "imagePullPolicy", "nodePort"),
    *("periodSeconds", "protocol", "restartPolicy", "schedulerName", "sessionAffinity"),
    *("successThreshold", "targetPort", "terminationMessagePath", "timeoutSeconds", "type", "volumeName"),
}
# Lists that admission plugins and controllers add to.
_APPENDED_TO = {"finalizers", "tolerations"}


def comparable(declared: Json) -> Json:
    """The declared fields as they would be stored: no nulls, and a Secret's stringData moved to data."""
    obj: Json = _without_nulls(declared)
    annotations = mapping_at(obj, "metadata", "annotations")
    for instruction in annotations.keys() & ANNOTATIONS.keys():  # addressed to this Job, not content
        del annotations[instruction]
    kind = GroupKind(group_of(obj["apiVersion"]), obj["kind"])
    section = {SECRET: "data", CONFIG_MAP: "binaryData"}.get(kind, "")
    encoded, plain = mapping_at(obj, section), mapping_at(obj, "stringData") if kind == SECRET else {}
    if (encoded or plain) and all(isinstance(value, str) for value in (encoded | plain).values()):
        obj[section] = {
            key: "".join(value.split()) for key, value in encoded.items()
        }  # base64 may be wrapped
        obj[section] |= {key: base64.b64encode(value.encode()).decode() for key, value in plain.items()}
        obj.pop("stringData", None)
    return obj


def differences(declared: Json, live: Json, *, strict: bool = False) -> list[str]:
    """Paths of the declared fields that differ.

    With `strict`, whatever only the server could rule out counts too: an empty value that is
    absent, and extra or reordered entries in a list.
    """
    comparison = _Comparison(is_built_in(group_of(declared["apiVersion"])), strict)
    return [format_path(path) for path in comparison.walk(comparable(declared), live, ())]


def changes(before: Json, after: Json) -> list[str]:
    """Paths at which two versions of one stored object differ, bookkeeping aside."""
    bookkeeping = {
        ("status",),
        *(("metadata", key) for key in ("managedFields", "resourceVersion", "generation")),
    }

    def walk(old: Any, new: Any, path: FieldPath) -> Iterator[FieldPath]:
        if path in bookkeeping:
            return
        if isinstance(new, dict) and new and isinstance(old, dict | None):
            for key in {**(old or {}), **new}:
                yield from walk((old or {}).get(key), new.get(key), (*path, key))
        elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
            for index, pair in enumerate(zip(old, new, strict=True)):
                yield from walk(*pair, (*path, index))
        elif not _equal(old, new):
            yield path

    return [format_path(path) for path in walk(before, after, ())]


@dataclass(frozen=True)
class _Comparison:
    built_in: bool
    strict: bool

    def walk(self, declared: Any, live: Any, path: FieldPath) -> Iterator[FieldPath]:
        if isinstance(declared, dict) and isinstance(live, dict | None):
            if live is None and not declared and not self._is_dropped(path):
                yield path
            for key, value in declared.items():
                yield from self.walk(value, (live or {}).get(key), (*path, key))
        elif isinstance(declared, list) and isinstance(live, list):
            yield from self._walk_list(declared, live, path)
        elif not self._same_value(declared, live, path):
            yield path

    def _walk_list(self, declared: list[Any], live: list[Any], path: FieldPath) -> Iterator[FieldPath]:
        if not self.strict and (key := _entry_key(declared, live)):
            by_key = {entry[key]: entry for entry in live}
            for index, entry in enumerate(declared):
                if entry[key] in by_key:
                    yield from self.walk(entry, by_key[entry[key]], (*path, index))
                else:
                    yield (*path, index)
        elif not self.strict and path[-1] in _APPENDED_TO and (self.built_in or path[0] == "metadata"):
            for index, entry in enumerate(declared):
                if all(any(self.walk(entry, other, (*path, index))) for other in live):
                    yield (*path, index)
        elif len(declared) == len(live):
            for index, entry in enumerate(declared):
                yield from self.walk(entry, live[index], (*path, index))
        else:
            yield path

    def _same_value(self, declared: Any, live: Any, path: FieldPath) -> bool:
        if _equal(declared, live) or (_holds_quantity(path, self.built_in) and same_quantity(declared, live)):
            return True
        if declared:
            return False
        if live is None:
            return self._is_dropped(path)
        return self.built_in and not self.strict and path[-1] in _ZERO_IS_DEFAULTED and not _in_text_map(path)

    def _is_dropped(self, path: FieldPath) -> bool:
        if _in_text_map(path):
            return False
        if path[0] == "metadata":
            return True
        return self.built_in and not self.strict and path[-1] not in _ZERO_MATTERS


def _equal(one: Any, other: Any) -> bool:
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)  # to Python, True == 1


def _in_text_map(path: FieldPath) -> bool:
    return len(path) > 1 and path[-2] in _TEXT_MAPS and path[-1] not in ("matchLabels", "matchExpressions")


def _holds_quantity(path: FieldPath, built_in: bool) -> bool:
    if len(path) < 2 or _in_text_map(path):
        return False
    if not built_in:
        return path[-3:-1] in (("resources", "limits"), ("resources", "requests"))
    in_limit_range = path[:2] == ("spec", "limits") and path[-2] in _LIMIT_RANGE_MAPS
    return in_limit_range or path[-2] in _QUANTITY_MAPS or path[-1] in _QUANTITY_FIELDS


def _entry_key(declared: list[Any], live: list[Any]) -> str | None:
    """The field that tells the entries of both lists apart, if there is one."""
    for key in _ENTRY_KEYS if declared else ():
        values = [
            [e.get(key) if isinstance(e, dict) else None for e in entries] for entries in (declared, live)
        ]
        if all(
            all(isinstance(v, str | int) for v in side) and len(set(side)) == len(side) for side in values
        ):
            return key
    return None


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(child) for key, child in value.items() if child is not None}
    return [_without_nulls(child) for child in value] if isinstance(value, list) else value
