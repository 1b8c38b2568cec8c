"""Keeps an explanation beside each manifest that waits for an operator. It only reads.

One pass serves every waiting manifest. Where OLM is absent or unreadable, it says nothing of OLM.
"""

import logging
from enum import Enum, auto
from functools import partial
from typing import NamedTuple

from ztp_apply.kube import paths
from ztp_apply.kube.discovery import kind_topic
from ztp_apply.kube.paths import Resource
from ztp_apply.loop import Timer
from ztp_apply.model import redact
from ztp_apply.model.objects import CLUSTER_VERSION, SUBSCRIPTION, Json, Key, Objects, is_true, namespace_of
from ztp_apply.model.outcome import Cause, Outcome, Subject, Topic
from ztp_apply.olm import resources
from ztp_apply.olm.reader import ASK_AGAIN_AFTER, OLM_ARRIVES, NoAnswerError, Reader
from ztp_apply.olm.rules import facts as olm
from ztp_apply.olm.rules.diagnosis import NO_OLM, Diagnosis, Surroundings, says_the_same
from ztp_apply.olm.rules.subscriptions import OlmView, why_it_cannot_install
from ztp_apply.payload.manifest import Manifest
from ztp_apply.state.context import Context, for_this_version
from ztp_apply.status import StatusMap

log = logging.getLogger(__name__)

_SETTLE = 0.25  # lets a burst of changes, seen by separate watches, pass as one
_AFTER_ERROR = 2
_LONGEST_MESSAGE = 1000
_WATCHED = {scope.collection for scope in resources.scopes(False)} - {resources.ENDPOINT_SLICES.collection}
_ARRIVALS = (
    OLM_ARRIVES,
    kind_topic(resources.SUBSCRIPTIONS.api_version, SUBSCRIPTION.kind),
    kind_topic(resources.EXTENSIONS.api_version, resources.EXTENSION.kind),
)

_CATALOG_STARTS_WITHIN = 120


class Explained(NamedTuple):
    causes: dict[Subject, Cause | None]


class TryAgain(NamedTuple):
    """After a passing error. The last explanations stand till then."""

    seconds: float


class _Phase(Enum):
    IDLE = auto()
    DUE = auto()  # a timer will start the next pass
    READING = auto()
    OUTDATED = auto()  # still reading, and something has changed since it began


class _WatchIsStartingError(Exception):
    pass


class Diagnostician:
    def __init__(self, context: Context, status: StatusMap) -> None:
        self._context, self._status, self._loop = context, status, context.loop
        self._reader, self._watches = Reader(context), context.cluster.watches
        self._phase = _Phase.IDLE
        self._reminder: Timer | None = None
        self._causes: dict[Subject, Cause | None] = {}
        self._bugs: set[str] = set()
        self._watches.listeners.append(self._on_event)

    def refresh_soon(self) -> None:
        if self._phase is _Phase.READING:
            self._phase = _Phase.OUTDATED
        elif self._phase is _Phase.IDLE and self._status.subjects:
            self._refresh_after(_SETTLE)

    def _on_event(self, topic: Topic) -> None:
        if topic.collection in _WATCHED or topic in _ARRIVALS:
            self.refresh_soon()

    def _refresh_after(self, seconds: float) -> None:
        self._phase = _Phase.DUE
        self._loop.after(seconds, self._start)

    def _start(self) -> None:
        self._phase, subjects = _Phase.READING, self._status.subjects
        self._loop.spawn(partial(self._diagnose, subjects), self._finish, partial(self._on_bug, subjects))

    def _on_bug(self, subjects: list[Subject], bug: str) -> None:
        if bug not in self._bugs:
            self._bugs.add(bug)
            log.warning("the OLM diagnosis has failed, and the run goes on without it: %s", bug)
        self._finish(Explained(dict.fromkeys(subjects)))

    def _finish(self, result: Explained | TryAgain) -> None:
        if isinstance(result, TryAgain):
            self._refresh_after(result.seconds)
            return
        self._causes = result.causes
        self._status.explain(result.causes)
        is_outdated, self._phase = self._phase is _Phase.OUTDATED, _Phase.IDLE
        if self._reminder:
            self._reminder.cancel()
        self._reminder = self._loop.after(ASK_AGAIN_AFTER, self.refresh_soon)
        if is_outdated:
            self.refresh_soon()

    # The rest runs on the reading thread.

    def _diagnose(self, subjects: list[Subject]) -> Explained | TryAgain:
        if not subjects:
            return Explained({})
        try:
            view = self._view()
            diagnosis = Diagnosis(view or NO_OLM, self._surroundings(view))
            return Explained({subject: self._explain(diagnosis, subject) for subject in subjects})
        except _WatchIsStartingError:
            return TryAgain(_SETTLE)
        except NoAnswerError as error:
            return TryAgain(max(_AFTER_ERROR, error.response.reply.retry_after))

    def _explain(self, diagnosis: Diagnosis, subject: Subject) -> Cause | None:
        try:
            cause = diagnosis.of(subject)
        except NoAnswerError as error:
            if error.response.denied:
                return None
            raise
        if cause is None:
            return None
        cause = Cause(cause.reason, redact.shorten(redact.scrub(cause.message), _LONGEST_MESSAGE))
        before = self._causes.get(subject)
        return before if before and says_the_same(before, cause) else cause

    def _view(self) -> OlmView | None:
        if not self._reader.olm_is_served():
            return None
        (subscriptions,) = self._watched(resources.SUBSCRIPTIONS)
        if not subscriptions:  # with none, or no right to them, asking for the rest would be noise
            return None if subscriptions is None else NO_OLM
        self._watches.ensure(paths.CSVS.collection)
        return self._reader.view_of(self._watched(*resources.LISTED))

    def _watched(self, *wanted: Resource) -> list[Objects | None]:
        """None for each that the Job may not read."""
        watches = [self._watches.ensure(resource.collection) for resource in wanted]
        found = [watch.objects for watch in watches]
        for watch, objects in zip(watches, found, strict=True):
            failure = watch.failure
            if objects is None and failure is None:
                raise _WatchIsStartingError
            if objects is None and failure and failure.unknown:
                raise NoAnswerError(failure)
        return found

    def _surroundings(self, view: OlmView | None) -> Surroundings:
        """OLM v1 is read only for a payload that has a ClusterExtension."""
        context, cluster_version = self._context, self._cluster_version
        manifests = for_this_version(context, context.plan.wanted(resources.EXTENSION))
        is_whole = view is not None or not self._reader.olm_is_served()
        if isinstance(manifests, Outcome) or not manifests:
            return Surroundings(cluster_version, is_whole=view is not None and manifests == [])
        if not self._reader.serves(resources.EXTENSIONS.api_version, resources.EXTENSION.kind):
            return Surroundings(cluster_version, is_whole=False)
        live, catalogs = self._watched(resources.EXTENSIONS, resources.CLUSTER_CATALOGS)
        if live is None:
            return Surroundings(cluster_version, is_whole=False)
        keys = {("", manifest.name) for manifest in manifests}
        return Surroundings(
            cluster_version,
            tuple(live[key] for key in sorted(keys & live.keys())),
            None if catalogs is None else list(catalogs.values()),
            is_whole and keys <= live.keys() and all(is_true(x, "Installed") for x in live.values()),
        )

    def _cluster_version(self) -> Json | None:
        if not self._reader.serves(paths.CLUSTER_VERSIONS.api_version, CLUSTER_VERSION.kind):
            return None
        path = paths.CLUSTER_VERSIONS.path(name="version")
        response = self._context.cache.get(
            path, partial(self._context.client.get, path), ttl=ASK_AGAIN_AFTER - 1
        )
        if response.unknown:
            raise NoAnswerError(response)
        return response.body if response.found else {}


def subscription_warnings(context: Context) -> list[tuple[Manifest, Cause]] | Outcome:
    """An Outcome says that the check has to be repeated."""
    placed = {
        context.plan.key_of(manifest): manifest
        for manifest in context.plan.wanted(SUBSCRIPTION)
        if context.state(manifest).written
    }
    try:
        causes = _causes(context, set(placed)) if placed else {}
    except NoAnswerError as error:
        return [] if error.response.denied else error.response.wait()
    return [(placed[key], cause) for key, cause in causes.items()]


def _causes(context: Context, keys: set[Key]) -> dict[Key, Cause]:
    reader = Reader(context)
    # The watches cost no request, but may lag behind this run's writes: only good news is taken from them.
    followed = [context.cluster.watches.followed(resource.collection) for resource in resources.LISTED]
    is_followed = None not in followed and keys <= set(followed[0] or ())
    if is_followed and not _judge(context, reader, keys, followed):
        return {}
    (subscriptions,) = reader.collections(resources.SUBSCRIPTIONS, fresh=True)
    if subscriptions is None or all(
        _is_running(reader, subscriptions[key]) for key in keys & subscriptions.keys()
    ):
        return {}
    return _judge(
        context, reader, keys, [subscriptions, *reader.collections(*resources.LISTED[1:], fresh=True)]
    )


def _is_running(reader: Reader, subscription: Json) -> bool:
    name = olm.installed_csv_of(subscription)
    return bool(name) and olm.phase_of(reader.csv(namespace_of(subscription), name)) == "Succeeded"


def _judge(context: Context, reader: Reader, keys: set[Key], found: list[Objects | None]) -> dict[Key, Cause]:
    if (view := reader.view_of(found)) is None:
        return {}
    new_catalogs = _new_catalogs(context)
    return {
        key: cause
        for key in sorted(keys & view.subscriptions.keys())
        if (cause := why_it_cannot_install(view.subscriptions[key], view, new_catalogs))
    }


def _new_catalogs(context: Context) -> set[Key]:
    since = context.loop.now() - _CATALOG_STARTS_WITHIN
    return {
        context.plan.key_of(manifest)
        for manifest in context.plan.wanted(resources.CATALOG_SOURCE)
        if (wrote_at := context.state(manifest).wrote_at) is not None and wrote_at > since
    }
