"""When an object was written, by the server's clock: that tells of others' writes and earlier tries too."""

from collections.abc import Hashable
from datetime import datetime
from typing import NamedTuple

from ztp_apply.done.rules.verdict import Readiness, number, under_way
from ztp_apply.model.objects import Json, dig, entries_at, text_at, uid_of


class Obstacle(NamedTuple):
    """Why a status cannot be trusted yet."""

    verdict: Readiness
    seconds: float = float("inf")  # after which it passes by itself
    change: Hashable = None  # what those seconds count from


def settling(words: str, obj: Json, since: float, now: float, seconds: float) -> Obstacle:
    """The time that a controller gets to react to a change. An unknown `since` counts as just now."""
    age = max(0, now - since) if since and now else 0
    change = uid_of(obj), dig(obj, "metadata", "generation"), words
    return Obstacle(under_way(words), seconds - age, change)


def changed_at(obj: Json) -> float:
    """When its spec last changed; 0 if unknown."""
    if number(obj, "metadata", "generation") == 1:
        return _seconds(text_at(obj, "metadata", "creationTimestamp"))
    return last_written(obj, "f:spec")


def last_written(obj: Json, *field: str) -> float:
    managers = entries_at(obj, "metadata", "managedFields")
    times = (text_at(manager, "time") for manager in managers if dig(manager, "fieldsV1", *field) is not None)
    return max(map(_seconds, times), default=0)


def _seconds(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp() if timestamp else 0
