"""These rules say whether a live object is ready: those for every kind, and those of the object's own.

To give a kind a rule of its own, add it to `RULES`: in `workloads.py` for one of Kubernetes' own kinds, and
in `openshift.py` for any other.
"""

import re
from collections.abc import Sequence

from ztp_apply.done.rules import openshift, pools, workloads
from ztp_apply.done.rules.verdict import (
    NOT_OBSERVED,
    READY,
    Dependency,
    Readiness,
    ReadinessRule,
    ReadinessState,
    degraded,
    explained,
    first_unready,
    has_condition,
    is_behind,
    lacks_condition,
    under_way,
)
from ztp_apply.model.kinds import is_built_in
from ztp_apply.model.objects import GroupKind, Json, dig, entries_at, mapping_at, text_at

_RULES = workloads.RULES | openshift.RULES
_NO_RULE = ReadinessRule(lambda _: READY)
# Operators have many words for ready (Active, Running, Bound), so those for not ready are listed.
_BROKEN = re.compile("fail|error|^(invalid|degraded|unavailable|unhealthy|red)$")
_UNFINISHED = re.compile(
    "(connect|creat|deploy|initiali[sz]|install|pend|progress|provision|reconcil|start|updat|upgrad|wait)ing$"
    "|^(inprogress|notready|scaling(up|down)|stopping)$"
)
_PHASES = ("phase", "state", "status", "health", "syncStatus")
_MUST_BE_FALSE = re.compile(
    "Degraded|Stalled|Failed|Failure|Invalid(Spec)?|NotReady|Reconciling|.*Error(Occurred)?"
)
# Where an object has these conditions, they must be True. A summary stands for all the details.
_SUMMARIES = ("Available", "Ready")
_MUST_BE_TRUE = re.compile("Applied|Completed?|Reconciled|Synced|Valid|.*Succe(eded|ss|ssful)")
_DETAILS = re.compile(
    "Accepted|Admitted|Deployed|Established|Installed|Programmed|ResolvedRefs"
    "|(?!Not|Partially).*(Ready|Synced|Synchronized)|Healthy"
)


def has_rule(kind: GroupKind) -> bool:
    return kind in _RULES


def needs(kind: GroupKind, live: Json) -> list[Dependency]:
    """Return the other objects that the kind's rule has to see."""
    return _RULES.get(kind, _NO_RULE).needs(live)


def readiness(
    kind: GroupKind, live: Json, wanted_condition: str = "", others: Sequence[Json | None] = ()
) -> Readiness:
    """Judge the object by `wanted_condition`, or else by its kind's rule and the generic ones.

    `others` has the objects that `needs` has named, with None for each that is missing.
    """
    rule = _RULES.get(kind, _NO_RULE)
    own = rule.judge(live, *others)
    if wanted_condition:
        verdict = has_condition(live, wanted_condition)
        failure = first_unready(own, READY if rule.stands_alone else _generic_readiness(kind, live))
        if (
            verdict == READY
            or failure.progress in (ReadinessState.READY, ReadinessState.UNDER_WAY)
            or failure == verdict
        ):
            return verdict
        return failure._replace(message=f"{failure.message}; {verdict.message}")
    if kind == pools.POOL and pools.is_paused(live):  # The generic rule would wait for Updated.
        return own
    if own.progress is ReadinessState.FAILED or rule.stands_alone:
        return own
    generic = _generic_readiness(kind, live)
    if own == READY:
        return generic
    # Both have a say, unless they say the same.
    if generic == READY or generic.message.rpartition(": ")[2] in own.message:
        return own
    return first_unready(own, generic)._replace(message=f"{own.message}; {generic.message}")


def established(crd: Json) -> Readiness:
    """Judge whether the server serves the CRD."""
    return first_unready(has_condition(crd, "NamesAccepted"), has_condition(crd, "Established"))


def _generic_readiness(kind: GroupKind, live: Json) -> Readiness:
    """Judge an object of any kind by its observed generation, its conditions, its phase and its flags."""
    if is_behind(live, mapping_at(live, "status")):
        return NOT_OBSERVED
    types = [text_at(entry, "type") for entry in entries_at(live, "status", "conditions")]
    wanted = [name for name in types if name in _SUMMARIES] or list(filter(_DETAILS.fullmatch, types))
    return first_unready(
        *(lacks_condition(live, name) for name in types if _MUST_BE_FALSE.fullmatch(name)),
        *(has_condition(live, name) for name in (*wanted, *filter(_MUST_BE_TRUE.fullmatch, types))),
        *(_judge_phase(kind, live, field) for field in _PHASES),
        *(_judge_flag(live, field) for field in ("ready", "healthy", "readyToUse")),
    )


def _judge_phase(kind: GroupKind, live: Json, field: str) -> Readiness:
    value = text_at(live, "status", field)
    word = re.sub("[ _-]", "", value.lower())
    if _BROKEN.search(word):
        return degraded(f"its {field} is {value}", explained(live["status"]))
    if _UNFINISHED.search(word) and not is_built_in(kind.group):
        return under_way(f"its {field} is {value}", explained(live["status"]))
    return READY


def _judge_flag(live: Json, field: str) -> Readiness:
    is_false = dig(live, "status", field) is False
    return under_way(f"its {field} is false", explained(live["status"])) if is_false else READY
