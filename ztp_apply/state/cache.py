"""The one cache of the server's answers. It never stores an error."""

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
    events: int  # how many there had been when the fetch began
    expires_at: float
    wait: Outcome | None = None  # in place of a value


class _Event(NamedTuple):
    number: int = 0
    at: float = -_NEVER


class Cache:
    """For any thread. While one fetches a key, the others that want it wait."""

    def __init__(self, clock: Clock) -> None:
        self._now = clock
        self._entries: dict[Hashable, _Entry] = {}
        self._fetching: dict[Hashable, threading.Lock] = {}
        self._lock = threading.Lock()  # guards the next two
        self._events = 0
        self._latest: dict[Topic | str, _Event] = {}  # of each topic in use, and each collection's last gap

    def get(
        self, key: Hashable, fetch: Callable[[], T], until: Sequence[Topic] = (), ttl: float = _NEVER
    ) -> T:
        """The value lasts for `ttl` seconds, and until one of those topics changes.

        A wait that a watch will end is shared for a moment, as one event may wake thousands of rows.
        """
        with self._fetching.get(key) or self._fetching.setdefault(key, threading.Lock()):
            with self._lock:
                events, changed = self._events, max((self._latest_on(t).number for t in until), default=0)
            entry, now = self._entries.get(key), self._now()
            if entry and now < entry.expires_at and entry.events >= (events if entry.wait else changed):
                if entry.wait:
                    raise Blocked(entry.wait)
                value: T = entry.value
                return value
            try:
                value = fetch()
            except Blocked as obstacle:
                if (wait := obstacle.outcome).pace is Pace.WATCHED:
                    self._entries[key] = _Entry(None, events, min(now + _WAIT_LASTS, wait.retry_by), wait)
                raise
            self._entries[key] = _Entry(value, events, now + ttl)
            return value

    def invalidate(self, topic: Topic) -> None:
        """A topic without a name says that anything in its collection may have changed."""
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
        """When an object of the topic last changed, as far as that was after the first question."""
        with self._lock:
            return self._latest.setdefault(topic, _Event()).at

    def _latest_on(self, topic: Topic) -> _Event:
        return max(self._latest.setdefault(topic, _Event()), self._latest.get(topic.collection, _Event()))
