"""How a live object falls short of what a manifest declares, in words."""

import base64
import json
from typing import Any

from ztp_apply.done.rules.readiness import readiness
from ztp_apply.done.rules.verdict import Progress, Readiness, first_unready, has_condition, is_behind
from ztp_apply.existing.rules import acm
from ztp_apply.model import objects, redact
from ztp_apply.model.matching import counterpart, first_mismatch
from ztp_apply.model.objects import FieldPath, GroupKind, Json, condition, entries_at, mapping_at, text_at
from ztp_apply.model.options import DEPLOY_WAVE
from ztp_apply.payload.manifest import Manifest

_LONGEST_VALUE = 240


def pattern(manifest: Manifest) -> Json:
    """What an object must have to match a manifest without a name."""
    body, status = manifest.body(), manifest.declared_status()
    wanted = {key: value for key, value in body.items() if key not in ("apiVersion", "kind", "metadata")}
    annotations = objects.annotations_of(body)
    if not manifest.options.has_own_wave:
        annotations.pop(DEPLOY_WAVE, None)
    metadata = {"labels": objects.labels_of(body), "annotations": annotations}
    if manifest.group_kind == objects.SECRET and (plain := mapping_at(wanted, "stringData")):
        encoded = {key: base64.b64encode(str(value).encode()).decode() for key, value in plain.items()}
        wanted["data"] = mapping_at(wanted, "data") | encoded
        del wanted["stringData"]
    if not manifest.options.is_strict:  # ACM has its own rule for these
        wanted = _without_empty_mappings(wanted)
    wanted = _without_empty_mappings({"metadata": metadata}) | wanted
    return wanted | {"status": status} if status else wanted


def _without_empty_mappings(fields: Json) -> Json:
    """A server may drop these."""
    pruned = {key: _without_empty_mappings(v) if isinstance(v, dict) else v for key, v in fields.items()}
    return {key: value for key, value in pruned.items() if value != {}}


def matches(manifest: Manifest, wanted: Json, live: Json) -> bool:
    if manifest.options.is_strict:
        return acm.matches(wanted, live, is_nameless=not manifest.name)
    return first_mismatch(wanted, live) is None


def shortfall(wanted: Json, live: Json) -> str:
    """For an object that does not match: the first field that differs. Only a status has its values shown."""
    if (path := first_mismatch(wanted, live)) is None:
        return "it does not match as ACM compares: check for a quoted number, or list entries that overlap"
    if path[0] != "status":
        return f"{objects.format_path(path)} differs"
    declared, found, words = _follow(path, wanted, live)
    if isinstance(path[-1], int):
        return f"{objects.format_path(path[:-1])} has no entry like {_shown(declared)}"
    actual = "absent" if found is None else _shown(found)
    return f"{objects.format_path(path)} is {actual}, not {_shown(declared)}{words}"


def complaint(kind: GroupKind, declared: Json, live: Json) -> Readiness:
    """What `ready` makes of the object, or else a declared condition that reports a failure."""
    wanted = (each for each in entries_at(declared, "conditions") if condition(live, text_at(each, "type")))
    own = (has_condition(live, entry["type"], str(entry.get("status", "True"))) for entry in wanted)
    failures = (verdict for verdict in own if verdict.progress is Progress.DEGRADED)
    return first_unready(readiness(kind, live), *failures)


def is_outdated(declared: Json, live: Json) -> bool:
    """Its status, or a declared condition in it, says that it is about an earlier spec."""
    conditions = (condition(live, text_at(entry, "type")) for entry in entries_at(declared, "conditions"))
    reports = [] if "observedGeneration" in declared else [mapping_at(live, "status"), *conditions]
    return any(report.get("observedGeneration") and is_behind(live, report) for report in reports)


def closeness(wanted: Json, live: Json) -> int:
    """How many of its fields match, two levels down."""
    parts = ((key, {name: value}) for key in wanted for name, value in mapping_at(wanted, key).items())
    return sum(1 for key, part in parts if first_mismatch(part, live.get(key)) is None)


def _follow(path: FieldPath, declared: Any, live: Any) -> tuple[Any, Any, str]:
    """Both values at the path, and what the innermost list entry on the way says of itself."""
    words = ""
    for step in path:
        declared = declared[step]
        if isinstance(step, int):
            live = counterpart(declared, live)
            own = filter(None, (text_at(live, key) for key in ("name", "type", "reason", "message")))
            words = f" ({': '.join(own)})"
        else:
            live = live.get(step) if isinstance(live, dict) else None
    return declared, live, words


def _shown(value: Any) -> str:
    return redact.clean(json.dumps(value, ensure_ascii=False), _LONGEST_VALUE)
