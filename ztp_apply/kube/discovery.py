"""Which resource serves a kind: one cache, for the group-versions in use only.

Served, absent and unknown are three answers, and an error evicts nothing. While a wanted kind is
missing, the main thread has its group-version fetched again whenever a CRD of that group changes.
"""

import threading
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from ztp_apply.kube import paths
from ztp_apply.kube.client import Client
from ztp_apply.kube.link import Link
from ztp_apply.kube.paths import Resource
from ztp_apply.kube.rules.replies import Reply
from ztp_apply.kube.watch import Watches
from ztp_apply.loop import Loop
from ztp_apply.model.objects import entries_at, group_of
from ztp_apply.model.outcome import Topic

_TIMEOUT = 10
_MOST_FETCHES = 4
# Discovery lags a CRD's event by milliseconds, and by more on a busy server.
_AFTER_EVENT = (0.01, 0.02, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6)
_AFTER_GAP = (0.15,)
_AFTER_ERROR = (0.1, 0.2, 0.4, 0.8)
_WHILE_FAILING = 2
# One group-version at a time, in turn: for aggregated APIs, which no CRD announces.
_SAFETY_NET = 10


class Unserved(NamedTuple):
    error: Reply | None  # None: the server says that there is no such kind
    topic: Topic  # published when the answer changes


@dataclass
class _GroupVersion:
    name: str
    lock: threading.Lock = field(default_factory=threading.Lock)
    fetched: bool = False
    kinds: dict[str, Resource] = field(default_factory=dict)
    failure: Reply | None = None  # of the last fetch
    error: Reply | None = None  # the failure that waiting manifests are told of
    throttled_until: float = 0
    latecomers: frozenset[str] = frozenset()  # kinds that appeared after the first fetch
    wanted: frozenset[str] = frozenset()
    # Main thread only.
    delays: Iterator[float] = field(default_factory=lambda: iter(()))
    awaited_plurals: set[str] = field(default_factory=set)
    round: int = 0
    failures: int = 0
    busy: bool = False

    @property
    def is_missing_kinds(self) -> bool:
        return not self.wanted <= self.kinds.keys()


def kind_topic(api_version: str, kind: str) -> Topic:
    return Topic("kind", api_version, kind)


class Discovery:
    def __init__(self, client: Client, link: Link, watches: Watches, loop: Loop) -> None:
        self._client, self._link, self._watches, self._loop = client, link, watches, loop
        self._entries: dict[str, _GroupVersion] = {}
        self._pursued: deque[_GroupVersion] = deque()
        self._queue: deque[_GroupVersion] = deque()
        self._fetching = 0
        self.follow_changes = True  # off for a single pass, which waits for nothing
        watches.listeners.append(self._on_change)

    def lookup(self, api_version: str, kind: str, fresh: bool = False) -> Resource | Unserved:
        """For worker threads. Only the first to ask about a group-version makes a request."""
        if api_version not in self._entries:
            self._entries.setdefault(api_version, _GroupVersion(api_version))
        entry = self._entries[api_version]
        if not fresh and (resource := entry.kinds.get(kind)):
            return resource
        fresh |= entry.failure is not None and not self.follow_changes  # nobody else would try again
        if fresh or kind not in entry.wanted:
            with entry.lock:
                if fresh or not entry.fetched:
                    self._fetch(entry)
                is_news, entry.wanted = kind not in entry.wanted, entry.wanted | {kind}
                if is_news and kind not in entry.kinds:
                    self._loop.post(partial(self._pursue, entry))
        error = entry.failure if fresh else entry.error
        return entry.kinds.get(kind) or Unserved(error, kind_topic(api_version, kind))

    def arrived_late(self, api_version: str, kind: str) -> bool:
        return kind in self._entries[api_version].latecomers

    def doubt(self, api_version: str, kind: str) -> None:
        """The server has answered 404 for a kind that the cache lists."""
        entry = self._entries[api_version]
        with entry.lock:
            entry.wanted |= {kind}
        self._loop.post(partial(self._pursue, entry))

    def _fetch(self, entry: _GroupVersion) -> None:
        if time.monotonic() < entry.throttled_until:
            return
        reply = self._client.get(paths.group_version(entry.name), timeout=_TIMEOUT)
        entry.throttled_until = time.monotonic() + reply.retry_after
        kinds, failure_before = entry.kinds, entry.error and entry.error.status
        if reply.ok or reply.status == 404:
            listed = [found for found in entries_at(reply.body, "resources") if "/" not in found["name"]]
            kinds = {r["kind"]: Resource(entry.name, r["name"], bool(r.get("namespaced"))) for r in listed}
        changed = kinds.keys() - entry.kinds.keys()
        entry.latecomers |= changed if entry.fetched else set()
        entry.kinds, entry.failure = kinds, None if reply.ok or reply.status == 404 else reply
        # An outage is no news about a kind that is known to be absent, and would wake all who wait for it.
        is_outage = entry.failure and (reply.status == 0 or not self._link.settled)
        if not (is_outage and entry.fetched and not entry.error):
            entry.error = entry.failure
        if failure_before != (entry.error and entry.error.status):
            changed |= entry.wanted - entry.kinds.keys()
        for kind in changed if entry.fetched else ():
            self._loop.post(partial(self._watches.publish, kind_topic(entry.name, kind)))
        entry.fetched = True

    # The rest runs on the main thread.

    def _pursue(self, entry: _GroupVersion) -> None:
        if not self.follow_changes:
            return
        if not self._pursued:
            self._loop.after(_SAFETY_NET, self._safety_net)
        if entry not in self._pursued:
            self._pursued.append(entry)
        crds = self._watches.ensure(paths.CRDS.collection)
        # A new watch announces itself once it has listed, which covers what came since the fetch.
        if crds.listed or entry.failure or not entry.is_missing_kinds:
            self._refresh(entry, _AFTER_GAP)

    def _on_change(self, topic: Topic) -> None:
        if topic.collection != paths.CRDS.collection:
            return
        plural, _, group = topic.name.partition(".")
        for entry in self._pursued:
            if entry.is_missing_kinds and not topic.name:
                self._refresh(entry, _AFTER_GAP)
            elif entry.is_missing_kinds and group == group_of(entry.name):
                entry.awaited_plurals.add(plural)
                self._refresh(entry, _AFTER_EVENT)

    def _safety_net(self) -> None:
        for _ in range(len(self._pursued)):
            self._pursued.rotate()
            if self._pursued[0].is_missing_kinds:
                self._enqueue(self._pursued[0], self._pursued[0].round)
                break
        self._loop.after(_SAFETY_NET, self._safety_net)

    def _refresh(self, entry: _GroupVersion, delays: tuple[float, ...]) -> None:
        """Fetch after each delay in turn, while there is reason to. A newer round calls off the older."""
        if delays is _AFTER_GAP and entry.awaited_plurals:
            return
        entry.delays = iter(delays)
        entry.round += 1
        if not entry.busy:
            self._loop.after(next(entry.delays), partial(self._enqueue, entry, entry.round))

    def _enqueue(self, entry: _GroupVersion, round_asked: int) -> None:
        if round_asked == entry.round and not entry.busy:
            entry.busy = True
            self._queue.append(entry)
            self._start_fetches()

    def _start_fetches(self) -> None:
        while self._queue and self._fetching < _MOST_FETCHES:
            self._fetching += 1
            entry = self._queue.popleft()
            self._loop.spawn(partial(self._fetch_locked, entry), self._fetched)

    def _fetch_locked(self, entry: _GroupVersion) -> _GroupVersion:
        with entry.lock:
            self._fetch(entry)
        return entry

    def _fetched(self, entry: _GroupVersion) -> None:
        self._fetching -= 1
        entry.busy = False
        entry.round += 1
        if (delay := self._next_delay(entry)) is not None:
            self._loop.after(delay, partial(self._enqueue, entry, entry.round))
        self._start_fetches()

    def _next_delay(self, entry: _GroupVersion) -> float | None:
        entry.failures = entry.failures + 1 if entry.failure else 0
        if entry.failure and entry.is_missing_kinds:
            backoff = (*_AFTER_ERROR[entry.failures - 1 :], _WHILE_FAILING)[0]
            return max(backoff, entry.throttled_until - time.monotonic())
        was_awaiting = bool(entry.awaited_plurals)
        entry.awaited_plurals -= {resource.plural for resource in entry.kinds.values()}
        delay = next(entry.delays, None)
        if delay is None or not entry.is_missing_kinds or (was_awaiting and not entry.awaited_plurals):
            entry.awaited_plurals.clear()
            return None
        return delay
