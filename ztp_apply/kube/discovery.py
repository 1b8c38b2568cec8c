"""Which resource serves a kind: one cache, for the group-versions in use only.

A kind is served, absent or unknown, and an error evicts nothing. While a wanted kind is not served,
its group-version is fetched again whenever a CRD or an APIService of that group changes.
"""

import threading
from collections import Counter, deque
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from ztp_apply.kube import paths
from ztp_apply.kube.client import Client
from ztp_apply.kube.paths import Resource
from ztp_apply.kube.rules.looks import Look
from ztp_apply.kube.watch import Scope, Watch
from ztp_apply.kube.watches import Watches
from ztp_apply.loop import Loop, Timer
from ztp_apply.model.duration import backoff
from ztp_apply.model.objects import entries_at, group_of
from ztp_apply.model.outcome import Topic

_TIMEOUT = 10
_MOST_FETCHES = 4
# A new CRD changes three times: it is stored, its names are accepted, and it is established.
_EVENTS_OF_A_NEW_CRD = 3
# Discovery lags the last of these by milliseconds, and by more on a busy server.
_AFTER_LAST_EVENT = (0.01, 0.03, 0.09, 0.3, 0.8, 1.6)
_AFTER_OTHER_EVENT = (0.3, 0.8, 1.6)
_AFTER_GAP = (0.15,)
_FIRST_AFTER_ERROR, _LONGEST_AFTER_ERROR = 0.1, 2
_SAFETY_NET = 15  # one group-version at a time, in turn


class Unserved(NamedTuple):
    error: Look | None  # None: the server says that there is no such kind
    topic: Topic  # published when the answer changes


class _Served(NamedTuple):
    """What is known of a group-version. It is replaced whole, so any thread may read it."""

    kinds: dict[str, Resource]
    error: Look | None


@dataclass(eq=False)
class _GroupVersion:
    name: str
    lock: threading.Lock = field(default_factory=threading.Lock)
    served: _Served | None = None
    first_kinds: frozenset[str] = frozenset()
    wanted: frozenset[str] = frozenset()
    not_before: float = 0  # the server's Retry-After

    @property
    def lacks_kinds(self) -> bool:
        return not (self.served and self.wanted <= self.served.kinds.keys())


@dataclass
class _Pursuit:
    """The main thread's plan for fetching a group-version again."""

    delays: deque[float] = field(default_factory=deque)
    announced: set[str] = field(default_factory=set)  # plurals whose CRDs have just changed
    crd_events: Counter[str] = field(default_factory=Counter)  # by plural
    timer: Timer | None = None
    failures: int = 0


def kind_topic(api_version: str, kind: str) -> Topic:
    return Topic("kind", api_version, kind)


class Discovery:
    def __init__(self, client: Client, watches: Watches, loop: Loop) -> None:
        self._client, self._watches, self._loop = client, watches, loop
        self._entries: dict[str, _GroupVersion] = {}
        self._pursuits: dict[_GroupVersion, _Pursuit] = {}
        self._due: deque[_GroupVersion] = deque()
        self._fetching: set[_GroupVersion] = set()
        self.follow_changes = True  # off for a single pass, which waits for nothing
        watches.define(
            Scope(paths.CRDS.collection, keep=lambda _: {}, from_cache=True),
            Scope(paths.API_SERVICES.collection, keep=lambda _: {}, from_cache=True, poll=_SAFETY_NET),
        )
        watches.listeners.append(self._on_change)

    def lookup(self, api_version: str, kind: str, fresh: bool = False) -> Resource | Unserved:
        """For worker threads. Only the first to ask about a group-version makes a request."""
        entry = self._entry(api_version)
        if not fresh and entry.served and (resource := entry.served.kinds.get(kind)):
            return resource
        with entry.lock:
            served = entry.served
            if fresh or not served or (served.error and not self.follow_changes):
                served = self._fetch(entry)
            is_news, entry.wanted = kind not in entry.wanted, entry.wanted | {kind}
        if is_news and kind not in served.kinds:
            self._loop.post(partial(self._pursue, entry))
        return served.kinds.get(kind) or Unserved(served.error, kind_topic(api_version, kind))

    def peek(self, api_version: str, kind: str) -> Resource | Unserved:
        """Like `lookup`, for a kind that nothing waits for: its absence is not followed up."""
        entry = self._entry(api_version)
        with entry.lock:
            served = entry.served if entry.served and not entry.served.error else self._fetch(entry)
        return served.kinds.get(kind) or Unserved(served.error, kind_topic(api_version, kind))

    def arrived_late(self, api_version: str, kind: str) -> bool:
        return kind not in self._entries[api_version].first_kinds

    def doubt(self, api_version: str, kind: str) -> None:
        """The server has answered 404 for a kind that the cache lists."""
        entry = self._entries[api_version]
        with entry.lock:
            entry.wanted |= {kind}
        self._loop.post(partial(self._pursue, entry))

    def _entry(self, api_version: str) -> _GroupVersion:
        return self._entries.get(api_version) or self._entries.setdefault(
            api_version, _GroupVersion(api_version)
        )

    def _fetch(self, entry: _GroupVersion) -> _Served:
        """With the entry's lock held. Each kind whose answer changes is published."""
        before = entry.served
        if before and self._loop.now() < entry.not_before:
            return before
        look = self._client.look(paths.group_version(entry.name), timeout=_TIMEOUT)
        entry.not_before = self._loop.now() + look.reply.retry_after
        if look.found or look.absent:
            after = entry.served = _Served(_resources(entry.name, look), None)
        else:
            after = entry.served = _Served(before.kinds if before else {}, look)
        if before is None:
            entry.first_kinds = frozenset(after.kinds)
            return after
        changed = after.kinds.keys() - before.kinds.keys()
        # A restart is no news about a kind that is known to be absent, and would wake all who wait for it.
        is_restart = look.reply.status in (0, 429) or look.is_doubted
        if _status(before) != _status(after) and not is_restart:
            changed |= entry.wanted - after.kinds.keys()
        for kind in changed:
            self._loop.post(partial(self._watches.publish, kind_topic(entry.name, kind)))
        return after

    # The rest runs on the main thread.

    def expect(self, group: str) -> None:
        """The caller has seen a CRD of this group established, perhaps before any watch had begun."""
        for entry in self._pursuits:
            if entry.lacks_kinds and group_of(entry.name) == group:
                self._plan(entry, _AFTER_LAST_EVENT)

    def _pursue(self, entry: _GroupVersion) -> None:
        if not self.follow_changes:
            return
        if not self._pursuits:
            self._loop.after(_SAFETY_NET, self._safety_net)
        self._pursuits.setdefault(entry, _Pursuit())
        watches = [self._watches.ensure(source.collection) for source in (paths.CRDS, paths.API_SERVICES)]
        has_come = any(watch.listed and _may_serve(watch, entry) for watch in watches)
        # A new watch announces itself once it has listed, which covers what came since the fetch.
        if has_come or not entry.lacks_kinds or (entry.served and entry.served.error):
            self._plan(entry, _AFTER_GAP)

    def _on_change(self, topic: Topic) -> None:
        is_crd = topic.collection == paths.CRDS.collection
        if not is_crd and topic.collection != paths.API_SERVICES.collection:
            return
        first_word, _, group = topic.name.partition(".")  # PLURAL.GROUP, or VERSION.GROUP
        for entry, pursuit in self._pursuits.items():
            if not entry.lacks_kinds:
                continue
            if not topic.name:
                if _may_serve(self._watches.ensure(topic.collection), entry):
                    self._plan(entry, _AFTER_GAP)
            elif is_crd and group == group_of(entry.name):
                pursuit.announced.add(first_word)
                pursuit.crd_events[first_word] += 1
                if pursuit.crd_events[first_word] >= _EVENTS_OF_A_NEW_CRD:
                    self._plan(entry, _AFTER_LAST_EVENT)
                elif not pursuit.delays:
                    self._plan(entry, _AFTER_OTHER_EVENT)
            elif not is_crd and entry.name == f"{group}/{first_word}" and not pursuit.crd_events:
                self._plan(entry, _AFTER_OTHER_EVENT)

    def _safety_net(self) -> None:
        if entry := next((entry for entry in self._pursuits if entry.lacks_kinds), None):
            self._pursuits[entry] = self._pursuits.pop(entry)  # to the back
            self._plan(entry, _AFTER_GAP)
        self._loop.after(_SAFETY_NET, self._safety_net)

    def _plan(self, entry: _GroupVersion, delays: tuple[float, ...]) -> None:
        """Fetches after each delay in turn, while there is reason to."""
        pursuit = self._pursuits[entry]
        if delays is _AFTER_GAP and pursuit.announced:
            return  # a quicker plan is under way
        pursuit.delays = deque(delays)
        if entry not in self._fetching and entry not in self._due:
            self._fetch_after(entry, pursuit.delays.popleft())

    def _fetch_after(self, entry: _GroupVersion, delay: float) -> None:
        def fall_due() -> None:
            self._due.append(entry)
            self._start_fetches()

        pursuit = self._pursuits[entry]
        if pursuit.timer:
            pursuit.timer.cancel()
        pursuit.timer = self._loop.after(max(delay, entry.not_before - self._loop.now()), fall_due)

    def _start_fetches(self) -> None:
        while self._due and len(self._fetching) < _MOST_FETCHES:
            self._fetching.add(entry := self._due.popleft())
            self._loop.spawn(partial(self._fetch_locked, entry), partial(self._fetched, entry))

    def _fetch_locked(self, entry: _GroupVersion) -> _Served:
        with entry.lock:
            return self._fetch(entry)

    def _fetched(self, entry: _GroupVersion, served: _Served) -> None:
        self._fetching.remove(entry)
        pursuit = self._pursuits[entry]
        pursuit.failures = pursuit.failures + 1 if served.error else 0
        plurals = {resource.plural for resource in served.kinds.values()}
        has_caught_up = bool(pursuit.announced) and pursuit.announced <= plurals
        if entry.lacks_kinds and served.error:
            self._fetch_after(entry, backoff(pursuit.failures, _FIRST_AFTER_ERROR, _LONGEST_AFTER_ERROR))
        elif entry.lacks_kinds and pursuit.delays and not has_caught_up:
            self._fetch_after(entry, pursuit.delays.popleft())
        else:
            pursuit.announced.clear()
            pursuit.delays.clear()
        self._start_fetches()


def _resources(api_version: str, look: Look) -> dict[str, Resource]:
    listed = entries_at(look.body, "resources") if look.found else []
    return {
        r["kind"]: Resource(
            api_version, r["name"], bool(r.get("namespaced")), "get" in (r.get("verbs") or ())
        )
        for r in listed
        if "/" not in r["name"]
    }


def _may_serve(watch: Watch, entry: _GroupVersion) -> bool:
    """False only if the watch shows no CRD, or no APIService, of this group."""
    listed = watch.objects
    return listed is None or any(name.partition(".")[2] == group_of(entry.name) for _, name in listed)


def _status(served: _Served) -> int | None:
    return served.error.reply.status if served.error else None
