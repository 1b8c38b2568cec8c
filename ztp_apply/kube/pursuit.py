"""Fetches a group-version that lacks a wanted kind again, whenever a CRD or an APIService of it changes."""

from collections import Counter, deque
from dataclasses import dataclass, field
from functools import partial

from ztp_apply.kube import paths
from ztp_apply.kube.group_version import GroupVersion, Served
from ztp_apply.kube.watch import Scope, Watch
from ztp_apply.kube.watches import Watches, short_metadata
from ztp_apply.loop import Loop, Timer
from ztp_apply.model.duration import backoff
from ztp_apply.model.objects import group_of
from ztp_apply.model.outcome import Topic

_MOST_FETCHES = 4
# A new CRD changes three times: it is stored, its names are accepted, and it is established.
_EVENTS_OF_A_NEW_CRD = 3
# Discovery lags the last of these by milliseconds, and by more on a busy server.
_AFTER_LAST_EVENT = (0.01, 0.03, 0.09, 0.3, 0.8, 1.6)
_AFTER_OTHER_EVENT = (0.3, 0.8, 1.6)
_AFTER_GAP = (0.15,)
_FIRST_AFTER_ERROR, _LONGEST_AFTER_ERROR = 0.1, 2
_SAFETY_NET = 15  # one group-version at a time, in turn


@dataclass
class _Pursuit:
    """The plan for fetching one group-version again."""

    delays: deque[float] = field(default_factory=deque)
    announced: set[str] = field(default_factory=set)  # plurals whose CRDs have just changed
    crd_events: Counter[str] = field(default_factory=Counter)  # by plural
    timer: Timer | None = None
    failures: int = 0


class Pursuer:
    """Main thread only."""

    def __init__(self, watches: Watches, loop: Loop) -> None:
        self._watches, self._loop = watches, loop
        self._pursuits: dict[GroupVersion, _Pursuit] = {}
        self._due: deque[GroupVersion] = deque()
        self._fetching: set[GroupVersion] = set()
        watches.define(
            Scope(paths.CRDS.collection, keep=short_metadata, from_cache=True),
            Scope(paths.API_SERVICES.collection, keep=lambda _: {}, from_cache=True, poll=_SAFETY_NET),
        )
        watches.listeners.append(self._on_change)

    def expect(self, group: str) -> None:
        """The caller has seen a CRD of this group established, perhaps before any watch had begun."""
        for entry in self._pursuits:
            if entry.lacks_kinds and group_of(entry.name) == group:
                self._plan(entry, _AFTER_LAST_EVENT)

    def pursue(self, entry: GroupVersion) -> None:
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

    def _plan(self, entry: GroupVersion, delays: tuple[float, ...]) -> None:
        """Fetches after each delay in turn, while there is reason to."""
        pursuit = self._pursuits[entry]
        if delays is _AFTER_GAP and pursuit.announced:
            return  # a quicker plan is under way
        pursuit.delays = deque(delays)
        if entry not in self._fetching and entry not in self._due:
            self._fetch_after(entry, pursuit.delays.popleft())

    def _fetch_after(self, entry: GroupVersion, delay: float) -> None:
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
            self._loop.spawn(entry.fetch, partial(self._fetched, entry))

    def _fetched(self, entry: GroupVersion, served: Served) -> None:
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


def _may_serve(watch: Watch, entry: GroupVersion) -> bool:
    """False only if the watch shows no CRD, or no APIService, of this group."""
    listed = watch.objects
    return listed is None or any(name.partition(".")[2] == group_of(entry.name) for _, name in listed)
