"""The answer that a readiness rule gives, and the building blocks that all rules share.

A rule is a function from a live object to a Readiness. Most rules combine `has_condition`, `lacks_condition`
and `has_value` with `first_unready`. To add one, write the function and give its kind a row in `RULES`, in
workloads.py for Kubernetes' own kinds and in openshift.py for all others.
"""

import re
from collections.abc import Callable, Hashable
from enum import Enum, auto
from typing import NamedTuple

from ztp_apply.kube.paths import Resource
from ztp_apply.model.objects import Json, condition, dig, text_at, uid_of
from ztp_apply.model.outcome import Reason

_NAMES_A_FAILURE = re.compile(
    "fail|error|invalid|degraded|denied|reject|backoff|errimage|exceeded", re.IGNORECASE
)


class ReadinessState(Enum):
    READY = auto()
    UNDER_WAY = auto()
    DEGRADED = auto()  # It reports a failure, from which its controller may still recover.
    FAILED = auto()  # It will not recover.


class Readiness(NamedTuple):
    """How far an object has come, and what it is waiting for."""

    progress: ReadinessState
    message: str = ""
    own_reason: Reason | None = None  # It is set where a code says more than NotReady or Degraded.

    @property
    def reason(self) -> Reason:
        is_under_way = self.progress is ReadinessState.UNDER_WAY
        return self.own_reason or (Reason.NOT_READY if is_under_way else Reason.DEGRADED)

    def within(self, before: str = "", after: str = "") -> "Readiness":
        """Return the same verdict, with more words in front of its message or behind it."""
        return self._replace(message=_joined(before, self.message, after))


class Dependency(NamedTuple):
    """Another object that must be fetched to judge this one."""

    resource: Resource
    namespace: str
    name: str  # If it is empty, the list of all such objects is fetched.


class ReadinessRule(NamedTuple):
    """How to judge the readiness of one kind.

    `judge` gets the live object, and then each object that `needs` names, or None for one that is absent. For
    a state from the object's past, it gets the object alone.
    """

    judge: Callable[..., Readiness]
    needs: Callable[[Json], list[Dependency]] = lambda _: []
    stands_alone: bool = False  # The generic rules would misread this kind, so they are skipped.


class Obstacle(NamedTuple):
    """A reason why a status that looks ready cannot be trusted yet."""

    verdict: Readiness
    seconds: float = float("inf")  # After this long, it passes by itself.
    change: Hashable = None  # This identifies the change from which those seconds count.


READY = Readiness(ReadinessState.READY)
NOT_OBSERVED = Readiness(ReadinessState.UNDER_WAY, "its controller has not seen this generation yet")


def under_way(*parts: str) -> Readiness:
    """Return the verdict on an object that is still working, with the non-empty parts as its message."""
    return Readiness(ReadinessState.UNDER_WAY, _joined(*parts))


def degraded(*parts: str) -> Readiness:
    """Return the verdict on an object that reports a failure from which it may recover."""
    return Readiness(ReadinessState.DEGRADED, _joined(*parts))


def unready(word: str, *parts: str) -> Readiness:
    """Return `degraded` if `word`, the object's reason or phase, names a failure, else `under_way`."""
    return degraded(*parts) if _NAMES_A_FAILURE.search(word) else under_way(*parts)


def first_unready(*verdicts: Readiness) -> Readiness:
    """Return the first verdict that reports a failure, or else the first that is not ready, or else READY."""
    unfinished = [verdict for verdict in verdicts if verdict != READY]
    return min(unfinished, key=lambda verdict: verdict.progress is ReadinessState.UNDER_WAY, default=READY)


def explained(found: Json) -> str:
    """Return the reason and the message of a condition or a status, as one text."""
    return _joined(text_at(found, "reason"), text_at(found, "message"))


def number(value: Json, *path: str, default: int = 0) -> int:
    """Return the integer at `path`, or the default."""
    found = dig(value, *path)
    return found if isinstance(found, int) else default


def is_behind(live: Json, report: Json) -> bool:
    """Return True if `report`, the object's status or one of its conditions, is about an older generation.

    Many controllers do not set observedGeneration, so a report without one counts as current.
    """
    generation = number(live, "metadata", "generation")
    return number(report, "observedGeneration", default=generation) < generation


def is_observed(live: Json) -> bool:
    """Return True if the status is about the current generation. Use it where a controller always says so."""
    return number(live, "status", "observedGeneration") >= number(live, "metadata", "generation")


def has_condition(live: Json, wanted: str, status: str = "True") -> Readiness:
    """Return READY if the condition has that status, and is not about an older generation."""
    found = condition(live, wanted)
    if not found:
        return under_way(f"no {wanted} condition yet")
    report = found if found.get("observedGeneration") else live["status"]
    if report.get("observedGeneration") and is_behind(live, report):
        return under_way(f"{wanted} is about an earlier generation")
    if found.get("status") == status:
        return READY
    return unready(text_at(found, "reason"), f"{wanted} is not {status}", explained(found))


def lacks_condition(live: Json, unwanted: str) -> Readiness:
    """Return READY unless the condition is True. If its name says failure, or Stalled, that is degraded."""
    found = condition(live, unwanted)
    if found.get("status") != "True":
        return READY
    return unready(unwanted.replace("Stalled", "Failed"), f"it is {unwanted}", explained(found))


def rolled_out(live: Json) -> Readiness:
    """Return READY if it is Available and not Progressing, as operators stay Available through a rollout."""
    return first_unready(has_condition(live, "Available"), lacks_condition(live, "Progressing"))


def has_value(live: Json, field: str, wanted: str, explanation: str = "message") -> Readiness:
    """Return READY if the status field has that value. `explanation` names the field that says why not."""
    value = text_at(live, "status", field)
    if value == wanted:
        return READY
    words = text_at(live, "status", explanation) or text_at(live, "status", "reason")
    return unready(value, f"its {field} is {value or 'not set yet'}, not {wanted}", words)


def settling(words: str, obj: Json, since: float, now: float, seconds: float) -> Obstacle:
    """Return an obstacle that lasts while a controller may still react to a change of `obj`.

    The controller gets `seconds` from the change at `since`. If that time is unknown, it counts as just now.
    """
    age = max(0, now - since) if since and now else 0
    change = uid_of(obj), dig(obj, "metadata", "generation"), words
    return Obstacle(under_way(words), seconds - age, change)


def _joined(*parts: str) -> str:
    return ": ".join(filter(None, parts))
