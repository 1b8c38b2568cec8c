"""What a readiness rule answers, and the words that all rules share."""

import re
from collections.abc import Callable, Hashable
from enum import Enum, auto
from typing import NamedTuple

from ztp_apply.kube.paths import Resource
from ztp_apply.model.objects import Json, condition, dig, text_at, uid_of
from ztp_apply.model.outcome import Reason

_FAILURE = re.compile("fail|error|invalid|degraded|denied|reject|backoff|errimage|exceeded", re.IGNORECASE)


class Progress(Enum):
    READY = auto()
    UNDER_WAY = auto()
    DEGRADED = auto()  # it reports a failure, which its controller may yet get over
    FAILED = auto()  # for good


class Readiness(NamedTuple):
    progress: Progress
    message: str = ""
    own_reason: Reason | None = None  # where a code says more than these two

    @property
    def reason(self) -> Reason:
        is_under_way = self.progress is Progress.UNDER_WAY
        return self.own_reason or (Reason.NOT_READY if is_under_way else Reason.DEGRADED)

    def within(self, before: str = "", after: str = "") -> "Readiness":
        return self._replace(message=": ".join(filter(None, (before, self.message, after))))


class Other(NamedTuple):
    """An object that another's readiness depends on."""

    resource: Resource
    namespace: str
    name: str  # empty for the list of all


class Rule(NamedTuple):
    """How to judge one kind."""

    # Given the live object, and then each of `needs`, or None for one that is absent.
    # A state that is past is judged without them.
    judge: Callable[..., Readiness]
    needs: Callable[[Json], list[Other]] = lambda _: []
    stands_alone: bool = False  # the generic rules would misread this kind


class Obstacle(NamedTuple):
    """Why a status cannot be trusted yet."""

    verdict: Readiness
    seconds: float = float("inf")  # after which it passes by itself
    change: Hashable = None  # what those seconds count from


READY = Readiness(Progress.READY)
NOT_OBSERVED = Readiness(Progress.UNDER_WAY, "its controller has not seen this generation yet")


def under_way(*parts: str) -> Readiness:
    return Readiness(Progress.UNDER_WAY, ": ".join(filter(None, parts)))


def degraded(*parts: str) -> Readiness:
    return under_way(*parts)._replace(progress=Progress.DEGRADED)


def unready(word: str, *parts: str) -> Readiness:
    """`word` is the object's own reason or phase, which tells a failure from work in progress."""
    return degraded(*parts) if _FAILURE.search(word) else under_way(*parts)


def first_unready(*verdicts: Readiness) -> Readiness:
    """A reported failure goes before work in progress."""
    unfinished = [verdict for verdict in verdicts if verdict != READY]
    return min(unfinished, key=lambda verdict: verdict.progress is Progress.UNDER_WAY, default=READY)


def explained(found: Json) -> str:
    """The reason and the message of a condition or a status."""
    return ": ".join(filter(None, (text_at(found, "reason"), text_at(found, "message"))))


def number(value: Json, *path: str, default: int = 0) -> int:
    found = dig(value, *path)
    return found if isinstance(found, int) else default


def is_behind(live: Json, report: Json) -> bool:
    """`report` is its status or one of its conditions. Many controllers do not say what they have seen."""
    generation = number(live, "metadata", "generation")
    return number(report, "observedGeneration", default=generation) < generation


def is_observed(live: Json) -> bool:
    """For kinds whose controller always says so."""
    return number(live, "status", "observedGeneration") >= number(live, "metadata", "generation")


def has_condition(live: Json, wanted: str, status: str = "True") -> Readiness:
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
    found = condition(live, unwanted)
    if found.get("status") != "True":
        return READY
    return unready(unwanted.replace("Stalled", "Failed"), f"it is {unwanted}", explained(found))


def rolled_out(live: Json) -> Readiness:
    """Operators stay Available through a rollout."""
    return first_unready(has_condition(live, "Available"), lacks_condition(live, "Progressing"))


def has_value(live: Json, field: str, wanted: str, explanation: str = "message") -> Readiness:
    value = text_at(live, "status", field)
    if value == wanted:
        return READY
    words = text_at(live, "status", explanation) or text_at(live, "status", "reason")
    return unready(value, f"its {field} is {value or 'not set yet'}, not {wanted}", words)


def settling(words: str, obj: Json, since: float, now: float, seconds: float) -> Obstacle:
    """The time that a controller gets to react to a change. An unknown `since` counts as just now."""
    age = max(0, now - since) if since and now else 0
    change = uid_of(obj), dig(obj, "metadata", "generation"), words
    return Obstacle(under_way(words), seconds - age, change)
