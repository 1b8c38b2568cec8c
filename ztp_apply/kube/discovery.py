"""Finds the API resource that serves a kind, and notices when a missing kind arrives.

Discovery is fetched once for each group-version in use, by the first worker that asks about it. If a wanted
kind is missing, its manifest waits on `kind_topic`, and the DiscoveryRefresher takes over. That watches CRDs
and APIServices, and fetches the group-version again after an event for its group. Discovery lags behind those
events, so the fetch is repeated after growing delays. In case an event is lost, a slow timer fetches one
incomplete group-version after another. A fetch that fails never makes a known kind unknown.
"""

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

_MOST_FETCHES_AT_ONCE = 4
# A new CRD changes three times: it is stored, its names are accepted, and it is established.
_EVENTS_OF_A_NEW_CRD = 3
# Discovery lags the last of these by milliseconds, and by more on a busy server. Each fetch that is in vain
# moves on to the next delay. After any other event, the short ones would be wasted.
_DELAYS = (0.01, 0.03, 0.09, 0.3, 0.8, 1.6)
# These are positions in _DELAYS, at which a series of fetches starts.
_SOON = 0
_SINGLE_FETCH = 2
_LATER = 3
_SAFETY_NET = 15  # At this interval, one incomplete group-version is fetched, each in turn.


def kind_topic(api_version: str, kind: str) -> Topic:
    """Return the topic that is published when discovery's answer about the kind changes."""
    return Topic(KINDS, api_version, kind, needs_watch=False)


def not_served(api_version: str, kind: str) -> Outcome:
    """Return the outcome of an attempt that has to wait for the kind."""
    message = f"the server has no kind {kind} in {api_version} yet"
    return waiting(Reason.KIND_NOT_SERVED, message, kind_topic(api_version, kind))


class Served(NamedTuple):
    """What is known of one group-version. It is replaced whole, so any thread may read it."""

    kinds: dict[str, Resource]
    error: Response | None  # If the last fetch failed, `kinds` is from the last one that did not.

    @property
    def error_status(self) -> int | None:
        return self.error.reply.status if self.error else None

    def resource(self, api_version: str, kind: str) -> Resource | None:
        """Return the kind's resource, or None if it is not served. Raise Blocked if that is unknown."""
        if self.error and kind not in self.kinds:
            topics = (kind_topic(api_version, kind),)
            raise self.error.error().amended(f"discovery of {api_version} failed: ", topics=topics)
        return self.kinds.get(kind)


class GroupVersion:
    """The cached discovery of one group-version, and the kinds that are wanted from it."""

    def __init__(self, name: str, client: Client, loop: Loop, publish: Callable[[Topic], None]) -> None:
        self.name = name
        self._client = client
        self._loop = loop
        self._publish = publish
        self.lock = threading.RLock()
        self.served: Served | None = None
        self.wanted: frozenset[str] = frozenset()
        self.arrived_at: dict[str, float] = {}  # This has only the kinds that were seen absent before.
        self.not_before: float = 0  # This is the end of the server's Retry-After.

    @property
    def lacks_kinds(self) -> bool:
        return not (self.served and self.wanted <= self.served.kinds.keys())

    def fetch(self) -> Served:
        """Ask the server again, and publish the topic of each kind whose answer has changed."""
        with self.lock:
            before = self.served
            if before and self._loop.now() < self.not_before:
                return before
            response = self._client.get(paths.group_version(self.name), timeout=_TIMEOUT)
            self.not_before = self._loop.now() + response.reply.retry_after
            if response.found or response.absent:
                after = Served(self._resources(entries_at(response.body_or_none, "resources")), error=None)
            else:
                after = Served(before.kinds if before else {}, error=response)
            if before and not before.error:
                self.arrived_at |= dict.fromkeys(after.kinds.keys() - before.kinds.keys(), self._loop.now())
            self.served = after
            if before:
                for kind in self._changed_kinds(before, after, response):
                    self._loop.post(partial(self._publish, kind_topic(self.name, kind)))
            return after

    def _changed_kinds(self, before: Served, after: Served, response: Response) -> set[str]:
        """Return the kinds that have arrived, and the missing ones if an error has come or gone."""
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


class Discovery:
    """Answers worker threads. A lookup gives None for a kind that is not served, or raises Blocked."""

    def __init__(self, client: Client, watches: Watches, loop: Loop) -> None:
        self._client = client
        self._watches = watches
        self._loop = loop
        self._group_versions: dict[str, GroupVersion] = {}
        self.refresher = DiscoveryRefresher(watches, loop)
        self.follow_changes = True  # A run that makes a single pass waits for nothing, and turns this off.

    def lookup(self, api_version: str, kind: str, fresh: bool = False) -> Resource | None:
        """Return the kind's resource. If it is missing, see to it that its arrival will be published.

        Unless `fresh` is set, only the first to ask about a group-version makes a request.
        """
        group_version = self._group_version(api_version)
        served = group_version.served
        if not fresh and served and kind in served.kinds:
            return served.kinds[kind]
        with group_version.lock:
            served = group_version.served
            if fresh or not served or (served.error and not self.follow_changes):
                served = group_version.fetch()
            is_newly_wanted = kind not in group_version.wanted
            group_version.wanted |= {kind}
        if is_newly_wanted and kind not in served.kinds:
            self._keep_fresh(group_version)
        return served.resource(api_version, kind)

    def peek(self, api_version: str, kind: str) -> Resource | None:
        """Return the resource of a kind that nothing waits for, so that its absence is not followed up."""
        group_version = self._group_version(api_version)
        with group_version.lock:
            served = group_version.served
            if not served or served.error:
                served = group_version.fetch()
        return served.resource(api_version, kind)

    def in_any_version(self, api_version: str, kind: str) -> Resource | None:
        """Return the kind's resource in that version, or else in the first of its group that serves it."""
        resource = self.peek(api_version, kind)
        if resource:
            return resource
        group = group_of(api_version)
        api_group = self._client.get(f"/apis/{group}" if group else "/api").body_or_none
        listed = [text_at(version, "groupVersion") for version in entries_at(api_group, "versions")]
        for other_version in listed if group else ["v1"]:
            resource = self.lookup(other_version, kind, fresh=True)
            if resource:
                return resource
        return None

    def arrived_at(self, api_version: str, kind: str) -> float | None:
        """Return when the kind was first seen served, or None if it was never seen absent."""
        return self._group_versions[api_version].arrived_at.get(kind)

    def invalidate(self, api_version: str, kind: str) -> None:
        """Have the group-version fetched again, because the server answered 404 for a kind that it listed."""
        group_version = self._group_versions[api_version]
        with group_version.lock:
            group_version.wanted |= {kind}
        self._keep_fresh(group_version)

    def _keep_fresh(self, group_version: GroupVersion) -> None:
        if self.follow_changes:
            self._loop.post(partial(self.refresher.keep_fresh, group_version))

    def _group_version(self, api_version: str) -> GroupVersion:
        if api_version not in self._group_versions:
            new = GroupVersion(api_version, self._client, self._loop, self._watches.publish)
            self._group_versions.setdefault(api_version, new)  # Another thread may have been quicker.
        return self._group_versions[api_version]


@dataclass
class _Refresh:
    """The plan for fetching one group-version again."""

    step: int = len(_DELAYS)  # This is the position of the next delay.
    repeats: bool = False  # A fetch that is in vain is followed by another, until the delays run out.
    expected_plurals: set[str] = field(default_factory=set)  # Their CRDs have just changed.
    crd_events: Counter[str] = field(default_factory=Counter)  # They are counted for each plural.
    timer: Timer | None = None


class DiscoveryRefresher:
    """Fetches a group-version that lacks a wanted kind again as its CRDs change. Main thread only."""

    def __init__(self, watches: Watches, loop: Loop) -> None:
        self._watches = watches
        self._loop = loop
        self._refreshes: dict[GroupVersion, _Refresh] = {}
        self._due: deque[GroupVersion] = deque()
        self._fetching: set[GroupVersion] = set()
        watches.define(
            Scope(paths.CRDS.collection, keep=short_metadata, from_cache=True),
            Scope(paths.API_SERVICES.collection, keep=lambda _: {}, from_cache=True, poll=_SAFETY_NET),
        )
        watches.listeners.append(self._on_event)

    def expect(self, group: str) -> None:
        """Fetch the group soon. The caller has seen a CRD of it established, perhaps before any watch ran."""
        for group_version in self._incomplete():
            if group_of(group_version.name) == group:
                self._plan(group_version, _SOON)

    def keep_fresh(self, group_version: GroupVersion) -> None:
        """Start to follow a group-version that lacks a wanted kind, or that lists one wrongly."""
        if not self._refreshes:
            self._loop.after(_SAFETY_NET, self._fetch_next_in_turn)
        self._refreshes.setdefault(group_version, _Refresh())
        watches = [self._watches.ensure(source.collection) for source in (paths.CRDS, paths.API_SERVICES)]
        # A new watch announces itself once it has listed, which covers what came since the last fetch.
        may_have_come = any(watch.listed and _may_serve(watch, group_version) for watch in watches)
        has_failed = group_version.served and group_version.served.error
        if may_have_come or has_failed or not group_version.lacks_kinds:
            self._fetch_once(group_version)

    def _incomplete(self) -> list[GroupVersion]:
        return [group_version for group_version in self._refreshes if group_version.lacks_kinds]

    def _on_event(self, topic: Topic) -> None:
        if topic.collection not in (paths.CRDS.collection, paths.API_SERVICES.collection):
            return
        if not topic.name:
            self._on_new_list(self._watches.ensure(topic.collection))
        elif topic.collection == paths.CRDS.collection:
            self._on_crd_event(topic.name)
        else:
            self._on_api_service_event(topic.name)

    def _on_new_list(self, watch: Watch) -> None:
        for group_version in self._incomplete():
            if _may_serve(watch, group_version):
                self._fetch_once(group_version)

    def _on_crd_event(self, name: str) -> None:
        plural, _, group = name.partition(".")
        for group_version in self._incomplete():
            if group_of(group_version.name) != group:
                continue
            refresh = self._refreshes[group_version]
            refresh.expected_plurals.add(plural)
            refresh.crd_events[plural] += 1
            if refresh.crd_events[plural] >= _EVENTS_OF_A_NEW_CRD:
                self._plan(group_version, _SOON)
            elif not refresh.repeats:
                self._plan(group_version, _LATER)

    def _on_api_service_event(self, name: str) -> None:
        """Fetch an aggregated API again. A CRD has an APIService too, but its own events say more."""
        version, _, group = name.partition(".")
        for group_version in self._incomplete():
            if group_version.name == f"{group}/{version}" and not self._refreshes[group_version].crd_events:
                self._plan(group_version, _LATER)

    def _fetch_next_in_turn(self) -> None:
        incomplete = self._incomplete()
        if incomplete:
            first = incomplete[0]
            self._refreshes[first] = self._refreshes.pop(first)  # This moves it to the back.
            self._fetch_once(first)
        self._loop.after(_SAFETY_NET, self._fetch_next_in_turn)

    def _fetch_once(self, group_version: GroupVersion) -> None:
        if not self._refreshes[group_version].expected_plurals:  # Otherwise a quicker plan is under way.
            self._plan(group_version, _SINGLE_FETCH, repeats=False)

    def _plan(self, group_version: GroupVersion, step: int, repeats: bool = True) -> None:
        refresh = self._refreshes[group_version]
        refresh.step = step
        refresh.repeats = repeats
        if group_version in self._fetching:
            refresh.repeats = True  # The fetch that is under way may have been too early.
        elif group_version not in self._due:
            self._fetch_after_delay(group_version)

    def _fetch_after_delay(self, group_version: GroupVersion) -> None:
        def fall_due() -> None:
            self._due.append(group_version)
            self._start_fetches()

        refresh = self._refreshes[group_version]
        if refresh.timer:
            refresh.timer.cancel()
        delay = _DELAYS[min(refresh.step, len(_DELAYS) - 1)]
        refresh.step += 1
        refresh.timer = self._loop.after(max(delay, group_version.not_before - self._loop.now()), fall_due)

    def _start_fetches(self) -> None:
        while self._due and len(self._fetching) < _MOST_FETCHES_AT_ONCE:
            group_version = self._due.popleft()
            self._fetching.add(group_version)
            self._loop.spawn(group_version.fetch, partial(self._after_fetch, group_version))

    def _after_fetch(self, group_version: GroupVersion, served: Served) -> None:
        self._fetching.remove(group_version)
        refresh = self._refreshes[group_version]
        plurals = {resource.plural for resource in served.kinds.values()}
        has_caught_up = bool(refresh.expected_plurals) and refresh.expected_plurals <= plurals
        may_still_come = refresh.repeats and refresh.step < len(_DELAYS) and not has_caught_up
        if group_version.lacks_kinds and (served.error or may_still_come):
            self._fetch_after_delay(group_version)
        else:
            refresh.expected_plurals.clear()
            refresh.repeats = False
        self._start_fetches()


def _may_serve(watch: Watch, group_version: GroupVersion) -> bool:
    """Return False only if the watch shows that there is no CRD, or no APIService, of this group."""
    listed = watch.objects
    if listed is None:
        return True
    return any(name.partition(".")[2] == group_of(group_version.name) for _, name in listed)
