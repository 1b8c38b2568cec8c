"""Compares a live object with what a manifest declares of it, and says in words how it falls short.

This serves two waits: one for a declared `status`, and one for any object that matches a manifest without a
name. A message shows values only from a status, as any other field may hold a secret.
"""

import base64
import json
from typing import Any, NamedTuple

from ztp_apply.done.rules.readiness import readiness
from ztp_apply.done.rules.verdict import Readiness, ReadinessState, first_unready, has_condition, is_behind
from ztp_apply.existing.rules import acm
from ztp_apply.model import objects, redact
from ztp_apply.model.matching import counterpart, first_mismatch
from ztp_apply.model.objects import FieldPath, GroupKind, Json, condition, entries_at, mapping_at, text_at
from ztp_apply.model.options import DEPLOY_WAVE
from ztp_apply.payload.manifest import Manifest

_LONGEST_VALUE = 240


class _Difference(NamedTuple):
    """The two values at the path of a mismatch."""

    declared: Any
    live: Any
    live_entry: Any  # This is the innermost list entry of the live object on the way there, if any.


def pattern(manifest: Manifest) -> Json:
    """Return the fields that an object must have to match a manifest without a name."""
    body = manifest.body()
    wanted = {key: value for key, value in body.items() if key not in ("apiVersion", "kind", "metadata")}
    annotations = objects.annotations_of(body)
    if not manifest.options.has_own_wave:
        annotations.pop(DEPLOY_WAVE, None)
    metadata = {"labels": objects.labels_of(body), "annotations": annotations}
    if manifest.group_kind == objects.SECRET:
        wanted = _with_string_data_encoded(wanted)
    if not manifest.options.is_strict:  # ACM has its own rule for empty mappings.
        wanted = _without_empty_mappings(wanted)
    wanted = _without_empty_mappings({"metadata": metadata}) | wanted
    status = manifest.declared_status()
    return wanted | {"status": status} if status else wanted


def _with_string_data_encoded(secret: Json) -> Json:
    """Return the Secret as the server stores it, with `stringData` moved into `data`."""
    plain = mapping_at(secret, "stringData")
    if not plain:
        return secret
    encoded = {key: base64.b64encode(str(value).encode()).decode() for key, value in plain.items()}
    return objects.without(secret, ("stringData",)) | {"data": mapping_at(secret, "data") | encoded}


def _without_empty_mappings(fields: Json) -> Json:
    """Return the fields without empty mappings at any depth, as a server may drop those."""
    pruned = {
        key: _without_empty_mappings(value) if isinstance(value, dict) else value
        for key, value in fields.items()
    }
    return {key: value for key, value in pruned.items() if value != {}}


def matches(manifest: Manifest, wanted: Json, live: Json) -> bool:
    """Return True if the live object has the wanted fields, by ACM's rules if the manifest asks for them."""
    if manifest.options.is_strict:
        return acm.matches(wanted, live, is_nameless=not manifest.name)
    return first_mismatch(wanted, live) is None


def shortfall(wanted: Json, live: Json) -> str:
    """Describe the first field that differs, in an object that does not match."""
    path = first_mismatch(wanted, live)
    if path is None:
        return "it does not match as ACM compares: check for a quoted number, or list entries that overlap"
    if path[0] != "status":
        return f"{objects.format_path(path)} differs"
    difference = _difference_at(path, wanted, live)
    if isinstance(path[-1], int):
        return _missing_entry(path, wanted, difference)
    actual = "absent" if difference.live is None else _shown(difference.live)
    comparison = f"is {actual}, not {_shown(difference.declared)}"
    condition_type = _condition_type(path[:-1], wanted)
    if not condition_type:
        explanation = _in_its_own_words(difference.live_entry, "name", "type", "reason", "message")
        return f"{objects.format_path(path)} {comparison}{explanation}"
    field = "" if path[-1] == "status" else f"the {path[-1]} of "
    explanation = _in_its_own_words(difference.live_entry, "reason", "message")
    return f"{field}{_condition_title(condition_type, path[:-2])} {comparison}{explanation}"


def _missing_entry(path: FieldPath, wanted: Json, difference: _Difference) -> str:
    """Describe a declared list entry that no live entry matches."""
    condition_type = _condition_type(path, wanted)
    if condition_type and difference.live is None:
        return f"{_condition_title(condition_type, path[:-1])} is not reported yet"
    return f"{objects.format_path(path[:-1])} has no entry like {_shown(difference.declared)}"


def _condition_type(path: FieldPath, wanted: Json) -> str:
    """Return the type of the declared condition at the path, or "" if something else is there."""
    is_in_conditions = len(path) > 2 and str(path[-2]).lower().endswith("conditions")
    if not is_in_conditions or not isinstance(path[-1], int):
        return ""
    entry: Any = wanted
    for step in path:
        entry = entry[step]
    return text_at(entry, "type")


def _condition_title(condition_type: str, list_path: FieldPath) -> str:
    """Name a condition by its type. Its position would be the manifest's, and not the live object's."""
    place = "" if list_path == ("status", "conditions") else f" in {objects.format_path(list_path)}"
    return f"condition {condition_type}{place}"


def _in_its_own_words(entry: Any, *keys: str) -> str:
    """Return what a list entry says under these keys, in parentheses, or "" if it says nothing."""
    words = ": ".join(text_at(entry, key) for key in keys if text_at(entry, key))
    return f" ({words})" if words else ""


def complaint(kind: GroupKind, declared: Json, live: Json) -> Readiness:
    """Return the object's readiness, or else the verdict on a declared condition that reports a failure."""
    failures = []
    for entry in entries_at(declared, "conditions"):
        if condition(live, text_at(entry, "type")):
            verdict = has_condition(live, entry["type"], str(entry.get("status", "True")))
            if verdict.progress is ReadinessState.DEGRADED:
                failures.append(verdict)
    return first_unready(readiness(kind, live), *failures)


def is_outdated(declared: Json, live: Json) -> bool:
    """Return True if the live status, or a declared condition in it, is about an earlier generation."""
    if "observedGeneration" in declared:
        return False
    conditions = [condition(live, text_at(entry, "type")) for entry in entries_at(declared, "conditions")]
    reports = [mapping_at(live, "status"), *conditions]
    return any(report.get("observedGeneration") and is_behind(live, report) for report in reports)


def closeness(wanted: Json, live: Json) -> int:
    """Return how many of the wanted fields match, counting those two levels down, such as `spec.size`."""
    return sum(
        first_mismatch({name: value}, live.get(section)) is None
        for section in wanted
        for name, value in mapping_at(wanted, section).items()
    )


def _difference_at(path: FieldPath, declared: Any, live: Any) -> _Difference:
    """Follow the path in both objects. In a live list, the entry with the same name or type is taken."""
    live_entry = None
    for step in path:
        declared = declared[step]
        if isinstance(step, int):
            live_entry = counterpart(declared, live)
            live = live_entry
        else:
            live = live.get(step) if isinstance(live, dict) else None
    return _Difference(declared, live, live_entry)


def _shown(value: Any) -> str:
    return redact.clean(json.dumps(value, ensure_ascii=False), _LONGEST_VALUE)
