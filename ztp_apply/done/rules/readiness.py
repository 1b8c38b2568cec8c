"""Whether a live object is ready: rules for every kind, and then those of its own."""

from collections.abc import Sequence

from ztp_apply.done.rules import openshift, pools, workloads
from ztp_apply.done.rules.verdict import (
    NOT_OBSERVED,
    READY,
    Other,
    Progress,
    Readiness,
    Rule,
    explained,
    first_unready,
    has_condition,
    is_behind,
    lacks_condition,
    under_way,
)
from ztp_apply.model.kinds import is_built_in
from ztp_apply.model.objects import GroupKind, Json, condition, mapping_at, text_at

_RULES = workloads.RULES | openshift.RULES
_NO_RULE = Rule(lambda _: READY)
_BROKEN = frozenset({"failed", "error"})
# Operators have many words for ready (Active, Running, Bound), so those for not ready are listed.
_UNFINISHED = frozenset(
    {
        "creating",
        "degraded",
        "deploying",
        "initializing",
        "inprogress",
        "installing",
        "notready",
        "pending",
        "progressing",
        "provisioning",
        "updating",
        "upgrading",
    }
)


def needs(kind: GroupKind, live: Json) -> list[Other]:
    return _RULES.get(kind, _NO_RULE).needs(live)


def readiness(
    kind: GroupKind, live: Json, wanted_condition: str = "", others: Sequence[Json | None] = ()
) -> Readiness:
    rule = _RULES.get(kind, _NO_RULE)
    own = rule.judge(live, *others)
    if wanted_condition:
        verdict = has_condition(live, wanted_condition)
        return own if own.progress is Progress.FAILED and verdict != READY else verdict
    if kind == pools.POOL and pools.is_paused(live):
        return READY
    if own.progress is Progress.FAILED or rule.stands_alone:
        return own
    generic = _generic(kind, live)
    if own == READY:
        return generic
    # Both have a say, unless they say the same.
    if generic == READY or generic.message.rpartition(": ")[2] in own.message:
        return own
    return under_way(f"{own.message}; {generic.message}")


def established(crd: Json) -> Readiness:
    return first_unready(has_condition(crd, "NamesAccepted"), has_condition(crd, "Established"))


def _generic(kind: GroupKind, live: Json) -> Readiness:
    if is_behind(live, mapping_at(live, "status")):
        return NOT_OBSERVED
    return first_unready(
        lacks_condition(live, "Degraded"),
        lacks_condition(live, "Stalled"),
        *(has_condition(live, wanted) for wanted in ("Available", "Ready") if condition(live, wanted)),
        _phase(kind, live, "phase"),
        _phase(kind, live, "state"),
    )


def _phase(kind: GroupKind, live: Json, field: str) -> Readiness:
    value = text_at(live, "status", field)
    word = value.lower().replace(" ", "")
    if word in _BROKEN or (word in _UNFINISHED and not is_built_in(kind.group)):
        return under_way(f"its {field} is {value}", explained(live["status"]))
    return READY
