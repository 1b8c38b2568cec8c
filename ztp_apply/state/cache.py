"""This is the one cache of the server's answers. It never stores an error.

Each watch event and each write is reported to `invalidate`, which numbers it and notes it under its topic. An
entry remembers how many events there had been when its fetch began. It is good until it expires, or one of
its topics has an event with a higher number, so an event that comes during the fetch is not missed. A fetch
that ends in a watched wait is kept too, but only for a moment, and until the next event on any topic.
"""

import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeVar

from ztp_apply.loop import Clock
from ztp_apply.model.outcome import Blocked, Outcome, Pace, Topic

T = TypeVar("T")

_NEVER = float("inf")
_WAIT_LASTS = 1


class _Entry(NamedTuple):
    value: Any
    events: int  # There had been this many events when the fetch began.
    expires_at: float
    wait: Outcome | None = None  # If this is set, it stands in place of a value.


class _Event(NamedTuple):
    number: int = 0
    at: float = -_NEVER


class Cache:
    """Any thread may use the cache. While one fetches a key, the others that want it wait."""

    def __init__(self, clock: Clock) -> None:
        self._now = clock
        self._entries: dict[Hashable, _Entry] = {}
        self._fetching: dict[Hashable, threading.Lock] = {}
        self._lock = threading.Lock()  # This lock guards the next two fields.
        self._events = 0
        # This has the latest event of each topic in use, and the last gap in the events of each collection.
        self._latest: dict[Topic | str, _Event] = {}

    def get(
        self, key: Hashable, fetch: Callable[[], T], until: Sequence[Topic] = (), ttl: float = _NEVER
    ) -> T:
        """Return the value for the key, and fetch it if need be.

        The value lasts for `ttl` seconds, and until one of the `until` topics changes. A wait that a watch
        will end is shared for a moment, as one event may wake thousands of rows.
        """
        with self._fetching.get(key) or self._fetching.setdefault(key, threading.Lock()):
            with self._lock:
                events = self._events
                changed = max((self._latest_on(t).number for t in until), default=0)
            entry = self._entries.get(key)
            now = self._now()
            # A wait is stale after any event, and a value only after an event on one of its topics.
            if entry and now < entry.expires_at and entry.events >= (events if entry.wait else changed):
                if entry.wait:
                    raise Blocked(entry.wait)
                value: T = entry.value
                return value
            try:
                value = fetch()
            except Blocked as obstacle:
                wait = obstacle.outcome
                if wait.pace is Pace.WATCHED:
                    self._entries[key] = _Entry(None, events, min(now + _WAIT_LASTS, wait.retry_by), wait)
                raise
            self._entries[key] = _Entry(value, events, now + ttl)
            return value

    def invalidate(self, topic: Topic) -> None:
        """Note a change. A topic without a name says that anything in its collection may have changed."""
        with self._lock:
            self._events += 1
            event = _Event(self._events, self._now())
            if not topic.name:
                self._latest[topic.collection] = event
                return
            for each in (topic, Topic(topic.collection, topic.namespace), Topic(topic.collection)):
                if each in self._latest:
                    self._latest[each] = event

    def clear(self) -> None:
        self._entries.clear()

    def changed_at(self, topic: Topic) -> float:
        """Return when an object of the topic last changed. Changes count from the first question on."""
        with self._lock:
            return self._latest.setdefault(topic, _Event()).at

    def _latest_on(self, topic: Topic) -> _Event:
        return max(self._latest.setdefault(topic, _Event()), self._latest.get(topic.collection, _Event()))
