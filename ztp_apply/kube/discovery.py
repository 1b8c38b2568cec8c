"""Which resource serves a kind: one cache, for the group-versions in use, refreshed as CRDs arrive."""

import threading
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from ztp_apply.kube import paths
from ztp_apply.kube.client import Client
from ztp_apply.kube.paths import Resource
from ztp_apply.kube.rules.replies import Response
from ztp_apply.kube.watches import Scope, Watch, Watches, short_metadata
from ztp_apply.loop import Loop, Timer
from ztp_apply.model.objects import Json, entries_at, group_of, text_at
from ztp_apply.model.outcome import Outcome, Reason, Topic, waiting

KINDS = "kind"  # The collection of the topics that discovery announces. No watch serves it.

_TIMEOUT = 10

_MOST_FETCHES = 4
# A new CRD changes three times: it is stored, its names are accepted, and it is established.
_EVENTS_OF_A_NEW_CRD = 3
# Discovery lags the last of these by milliseconds, and by more on a busy server. Each fetch that is in vain
# moves on to the next delay. After any other event, the short ones would be wasted.
_DELAYS = (0.01, 0.03, 0.09, 0.3, 0.8, 1.6)
_SOON, _LATER = 0, 3
_SAFETY_NET = 15  # one group-version at a time, in turn


class Served(NamedTuple):
    """It is replaced whole, so any thread may read it."""

    kinds: dict[str, Resource]
    error: Response | None

    @property
    def error_status(self) -> int | None:
        return self.error.reply.status if self.error else None

    def resource(self, api_version: str, kind: str) -> Resource | None:
        if self.error and kind not in self.kinds:
            topics = (kind_topic(api_version, kind),)
            raise self.error.error().amended(f"discovery of {api_version} failed: ", topics=topics)
        return self.kinds.get(kind)


def kind_topic(api_version: str, kind: str) -> Topic:
    return Topic(KINDS, api_version, kind)


class GroupVersion:
    def __init__(self, name: str, client: Client, loop: Loop, publish: Callable[[Topic], None]) -> None:
        self.name, self._client, self._loop, self._publish = name, client, loop, publish
        self.lock = threading.RLock()
        self.served: Served | None = None
        self.wanted: frozenset[str] = frozenset()
        self.arrived_at: dict[str, float] = {}  # of the kinds that were absent before
        self.not_before: float = 0  # the server's Retry-After

    @property
    def lacks_kinds(self) -> bool:
        return not (self.served and self.wanted <= self.served.kinds.keys())

    def fetch(self) -> Served:
        """Each kind whose answer changes is published."""
        with self.lock:
            before = self.served
            if before and self._loop.now() < self.not_before:
                return before
            response = self._client.get(paths.group_version(self.name), timeout=_TIMEOUT)
            self.not_before = self._loop.now() + response.reply.retry_after
            if response.found or response.absent:
                listed = entries_at(response.body_or_none, "resources")
                after = Served(self._resources(listed), None)
            else:
                after = Served(before.kinds if before else {}, response)
            if before and not before.error:
                self.arrived_at |= dict.fromkeys(after.kinds.keys() - before.kinds.keys(), self._loop.now())
            self.served = after
            for kind in self._changed(before, after, response) if before else ():
                self._loop.post(partial(self._publish, kind_topic(self.name, kind)))
            return after

    def _changed(self, before: Served, after: Served, response: Response) -> set[str]:
        changed = after.kinds.keys() - before.kinds.keys()
        # A restart is no news about a kind that is known to be absent, and would wake all who wait for it.
        is_restart = response.reply.status in (0, 429) or response.is_unconfirmed
        if before.error_status != after.error_status and not is_restart:
            changed |= self.wanted - after.kinds.keys()
        return changed

    def _resources(self, entries: list[Json]) -> dict[str, Resource]:
        """Return the resource of each kind in a discovery document. Subresources are left out."""
        names = {entry["name"] for entry in entries}
        return {
            entry["kind"]: Resource(
                self.name,
                entry["name"],
                namespaced=bool(entry.get("namespaced")),
                can_be_read="get" in (entry.get("verbs") or ()),
                has_status=f"{entry['name']}/status" in names,
            )
            for entry in entries
            if "/" not in entry["name"]
        }


def not_served(api_version: str, kind: str) -> Outcome:
    message = f"the server has no kind {kind} in {api_version} yet"
    return waiting(Reason.KIND_NOT_SERVED, message, kind_topic(api_version, kind))


class Discovery:
    """For worker threads. None says that there is no such kind; a failed discovery is raised."""

    def __init__(self, client: Client, watches: Watches, loop: Loop) -> None:
        self._client, self._watches, self._loop = client, watches, loop
        self._entries: dict[str, GroupVersion] = {}
        self.refresher = DiscoveryRefresher(watches, loop)
        self.follow_changes = True  # off for a single pass, which waits for nothing

    def lookup(self, api_version: str, kind: str, fresh: bool = False) -> Resource | None:
        """Only the first to ask about a group-version makes a request."""
        entry = self._entry(api_version)
        if not fresh and entry.served and (resource := entry.served.kinds.get(kind)):
            return resource
        with entry.lock:
            served = entry.served
            if fresh or not served or (served.error and not self.follow_changes):
                served = entry.fetch()
            is_news, entry.wanted = kind not in entry.wanted, entry.wanted | {kind}
        if is_news and kind not in served.kinds:
            self._keep_fresh(entry)
        return served.resource(api_version, kind)

    def peek(self, api_version: str, kind: str) -> Resource | None:
        """Like `lookup`, for a kind that nothing waits for: its absence is not followed up."""
        entry = self._entry(api_version)
        with entry.lock:
            served = entry.served if entry.served and not entry.served.error else entry.fetch()
        return served.resource(api_version, kind)

    def in_any_version(self, api_version: str, kind: str) -> Resource | None:
        if resource := self.peek(api_version, kind):
            return resource
        group = group_of(api_version)
        listed = entries_at(self._client.get(f"/apis/{group}" if group else "/api").body_or_none, "versions")
        versions = [text_at(entry, "groupVersion") for entry in listed] if group else ["v1"]
        return next(filter(None, (self.lookup(version, kind, fresh=True) for version in versions)), None)

    def arrived_at(self, api_version: str, kind: str) -> float | None:
        """When it was first seen served. None unless it has been seen absent before."""
        return self._entries[api_version].arrived_at.get(kind)

    def invalidate(self, api_version: str, kind: str) -> None:
        """The server has answered 404 for a kind that the cache lists."""
        entry = self._entries[api_version]
        with entry.lock:
            entry.wanted |= {kind}
        self._keep_fresh(entry)

    def _keep_fresh(self, entry: GroupVersion) -> None:
        if self.follow_changes:
            self._loop.post(partial(self.refresher.keep_fresh, entry))

    def _entry(self, api_version: str) -> GroupVersion:
        if known := self._entries.get(api_version):
            return known
        entry = GroupVersion(api_version, self._client, self._loop, self._watches.publish)
        return self._entries.setdefault(api_version, entry)  # another thread may have been quicker


@dataclass
class _Refresh:
    """The plan for fetching one group-version again."""

    step: int = len(_DELAYS)  # the position of the next delay
    announced: set[str] = field(default_factory=set)  # plurals whose CRDs have just changed
    crd_events: Counter[str] = field(default_factory=Counter)  # by plural
    repeats: bool = False
    timer: Timer | None = None


class DiscoveryRefresher:
    """Fetches a group-version that lacks a wanted kind again as its CRDs change. Main thread only."""

    def __init__(self, watches: Watches, loop: Loop) -> None:
        self._watches, self._loop = watches, loop
        self._refreshes: dict[GroupVersion, _Refresh] = {}
        self._due: deque[GroupVersion] = deque()
        self._fetching: set[GroupVersion] = set()
        watches.define(
            Scope(paths.CRDS.collection, keep=short_metadata, from_cache=True),
            Scope(paths.API_SERVICES.collection, keep=lambda _: {}, from_cache=True, poll=_SAFETY_NET),
        )
        watches.listeners.append(self._on_change)

    def expect(self, group: str) -> None:
        """The caller has seen a CRD of this group established, perhaps before any watch had begun."""
        for entry in self._refreshes:
            if entry.lacks_kinds and group_of(entry.name) == group:
                self._plan(entry, _SOON)

    def keep_fresh(self, entry: GroupVersion) -> None:
        if not self._refreshes:
            self._loop.after(_SAFETY_NET, self._safety_net)
        self._refreshes.setdefault(entry, _Refresh())
        watches = [self._watches.ensure(source.collection) for source in (paths.CRDS, paths.API_SERVICES)]
        has_come = any(watch.listed and _may_serve(watch, entry) for watch in watches)
        # A new watch announces itself once it has listed, which covers what came since the fetch.
        if has_come or not entry.lacks_kinds or (entry.served and entry.served.error):
            self._fetch_once(entry)

    def _on_change(self, topic: Topic) -> None:
        is_crd = topic.collection == paths.CRDS.collection
        if not is_crd and topic.collection != paths.API_SERVICES.collection:
            return
        first_word, _, group = topic.name.partition(".")  # PLURAL.GROUP, or VERSION.GROUP
        for entry, refresh in self._refreshes.items():
            if not entry.lacks_kinds:
                continue
            if not topic.name:
                if _may_serve(self._watches.ensure(topic.collection), entry):
                    self._fetch_once(entry)
            elif is_crd and group == group_of(entry.name):
                refresh.announced.add(first_word)
                refresh.crd_events[first_word] += 1
                if refresh.crd_events[first_word] >= _EVENTS_OF_A_NEW_CRD:
                    self._plan(entry, _SOON)
                elif not refresh.repeats:
                    self._plan(entry, _LATER)
            elif not is_crd and entry.name == f"{group}/{first_word}" and not refresh.crd_events:
                self._plan(entry, _LATER)

    def _safety_net(self) -> None:
        if entry := next((entry for entry in self._refreshes if entry.lacks_kinds), None):
            self._refreshes[entry] = self._refreshes.pop(entry)  # to the back
            self._fetch_once(entry)
        self._loop.after(_SAFETY_NET, self._safety_net)

    def _fetch_once(self, entry: GroupVersion) -> None:
        if not self._refreshes[entry].announced:  # else a quicker plan is under way
            self._plan(entry, _LATER - 1, repeats=False)

    def _plan(self, entry: GroupVersion, step: int, repeats: bool = True) -> None:
        refresh = self._refreshes[entry]
        refresh.step, refresh.repeats = step, repeats
        if entry not in self._fetching and entry not in self._due:
            self._fetch_after_delay(entry)
        elif entry in self._fetching:  # that fetch may have been too early
            refresh.repeats = True

    def _fetch_after_delay(self, entry: GroupVersion) -> None:
        def fall_due() -> None:
            self._due.append(entry)
            self._start_fetches()

        refresh = self._refreshes[entry]
        if refresh.timer:
            refresh.timer.cancel()
        delay = _DELAYS[min(refresh.step, len(_DELAYS) - 1)]
        refresh.step += 1
        refresh.timer = self._loop.after(max(delay, entry.not_before - self._loop.now()), fall_due)

    def _start_fetches(self) -> None:
        while self._due and len(self._fetching) < _MOST_FETCHES:
            self._fetching.add(entry := self._due.popleft())
            self._loop.spawn(entry.fetch, partial(self._fetched, entry))

    def _fetched(self, entry: GroupVersion, served: Served) -> None:
        self._fetching.remove(entry)
        refresh = self._refreshes[entry]
        plurals = {resource.plural for resource in served.kinds.values()}
        has_caught_up = bool(refresh.announced) and refresh.announced <= plurals
        may_still_come = refresh.repeats and refresh.step < len(_DELAYS) and not has_caught_up
        if entry.lacks_kinds and (served.error or may_still_come):
            self._fetch_after_delay(entry)
        else:
            refresh.announced.clear()
            refresh.repeats = False
        self._start_fetches()


def _may_serve(watch: Watch, entry: GroupVersion) -> bool:
    """False only if the watch shows no CRD, or no APIService, of this group."""
    listed = watch.objects
    return listed is None or any(name.partition(".")[2] == group_of(entry.name) for _, name in listed)
