"""Whether a live object is ready: a rule per kind."""

from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

from ztp_apply.model.objects import JOB, GroupKind, Json, condition, dig, is_true, text_at


class Progress(Enum):
    READY = auto()
    UNDER_WAY = auto()
    FAILED = auto()


class Readiness(NamedTuple):
    progress: Progress
    message: str = ""


READY = Readiness(Progress.READY)


def readiness(kind: GroupKind, live: Json, wanted_condition: str = "") -> Readiness:
    if kind == JOB and is_true(live, "Failed") and wanted_condition.lower() != "failed":
        return Readiness(Progress.FAILED, _explained(condition(live, "Failed")))
    if wanted_condition:
        return _has_condition(live, wanted_condition)
    return _RULES.get(kind, _ready_if_it_says_so)(live)


def established(crd: Json) -> Readiness:
    for wanted in ("NamesAccepted", "Established"):
        if not is_true(crd, wanted):
            return _has_condition(crd, wanted)
    return READY


def csv_succeeded(name: str, csv: Json | None) -> Readiness:
    phase = text_at(csv, "status", "phase")
    if phase == "Succeeded":
        return READY
    return _under_way(f"its CSV {name} is {phase or 'not installed yet'}", text_at(csv, "status", "message"))


def _under_way(*parts: str) -> Readiness:
    return Readiness(Progress.UNDER_WAY, ": ".join(filter(None, parts)))


def _explained(found: Json) -> str:
    return ": ".join(filter(None, (text_at(found, "reason"), text_at(found, "message"))))


def _number(live: Json, *path: str, default: int = 0) -> int:
    value = dig(live, *path)
    return value if isinstance(value, int) else default


def _has_condition(live: Json, wanted: str) -> Readiness:
    found = condition(live, wanted)
    if not found:
        return _under_way(f"no {wanted} condition yet")
    generation = _number(live, "metadata", "generation")
    seen = _number(found, "observedGeneration") or _number(live, "status", "observedGeneration") or generation
    if seen < generation:
        return _under_way(f"{wanted} is about an earlier generation")
    return READY if found.get("status") == "True" else _under_way(f"{wanted} is not True", _explained(found))


def _ready_if_it_says_so(live: Json) -> Readiness:
    return _has_condition(live, "Ready") if condition(live, "Ready") else READY


def _rollout(live: Json, unit: str, wanted: int, *steps: tuple[str, int]) -> Readiness:
    """Each step is a word and how many have got that far."""
    if _number(live, "status", "observedGeneration") < _number(live, "metadata", "generation"):
        return _under_way("its controller has not seen this generation yet")
    progressing = condition(live, "Progressing")
    trouble = _explained(progressing) if progressing.get("status") == "False" else ""
    for word, count in steps:
        if count < wanted:
            return _under_way(f"{count} of {wanted} {unit} {word}", trouble)
    return READY


def _deployment(live: Json) -> Readiness:
    updated = _number(live, "status", "updatedReplicas")
    wanted = _number(live, "spec", "replicas", default=1)
    available = _number(live, "status", "availableReplicas")
    verdict = _rollout(live, "replicas", wanted, ("updated", updated), ("available", available))
    old = _number(live, "status", "replicas") - updated
    return _under_way(f"{old} old replicas still running") if verdict is READY and old > 0 else verdict


def _daemon_set(live: Json) -> Readiness:
    wanted = _number(live, "status", "desiredNumberScheduled")
    updated = wanted if _updates_on_delete(live) else _number(live, "status", "updatedNumberScheduled")
    available = _number(live, "status", "numberAvailable")
    return _rollout(live, "pods", wanted, ("updated", updated), ("available", available))


def _stateful_set(live: Json) -> Readiness:
    wanted = _number(live, "spec", "replicas", default=1)
    kept_back = _number(live, "spec", "updateStrategy", "rollingUpdate", "partition")
    updated = wanted if _updates_on_delete(live) else _number(live, "status", "updatedReplicas") + kept_back
    available = _number(live, "status", "availableReplicas")
    return _rollout(live, "replicas", wanted, ("updated", updated), ("available", available))


def _updates_on_delete(live: Json) -> bool:
    return text_at(live, "spec", "updateStrategy", "type") == "OnDelete"


def _job(live: Json) -> Readiness:
    if is_true(live, "Complete"):
        return READY
    counts = (f"{_number(live, 'status', word)} {word}" for word in ("active", "succeeded", "failed"))
    return _under_way("not Complete yet", ", ".join(counts))


def _pod(live: Json) -> Readiness:
    return READY if text_at(live, "status", "phase") == "Succeeded" else _has_condition(live, "Ready")


def _catalog_source(live: Json) -> Readiness:
    state = text_at(live, "status", "connectionState", "lastObservedState")
    return (
        READY if state == "READY" else _under_way(f"its connection is {state or 'not tried yet'}, not READY")
    )


_RULES: dict[GroupKind, Callable[[Json], Readiness]] = {
    GroupKind("apps", "Deployment"): _deployment,
    GroupKind("apps", "DaemonSet"): _daemon_set,
    GroupKind("apps", "StatefulSet"): _stateful_set,
    GroupKind("", "Pod"): _pod,
    GroupKind("operators.coreos.com", "CatalogSource"): _catalog_source,
    JOB: _job,
}
