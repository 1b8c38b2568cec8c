"""Keeps an explanation beside each manifest that waits for an operator. It only reads.

A change of one of OLM's objects asks for a pass. The pass runs on a thread of its own, judges every waiting
subject from one view of the watches, and hands the causes to the status map on the main thread. Only one
pass runs at a time. Where OLM is absent or unreadable, it says nothing of OLM, and the run goes on.

`subscription_warnings` is the related check at the end of a run.
"""

import logging
from contextlib import suppress
from functools import partial

from ztp_apply.kube import paths
from ztp_apply.kube.discovery import kind_topic
from ztp_apply.kube.paths import Resource
from ztp_apply.kube.rules.replies import Absent, Denied
from ztp_apply.loop import Throttle, Timer
from ztp_apply.model import objects, redact
from ztp_apply.model.objects import CLUSTER_VERSION, SUBSCRIPTION, Json, Key, Objects, is_true, namespace_of
from ztp_apply.model.outcome import (
    Blocked,
    Cause,
    Mode,
    Outcome,
    Subject,
    Topic,
    ask_all,
    or_outcome,
    tentative,
)
from ztp_apply.olm.reader import ASK_AGAIN_AFTER, LISTED, OLM_ARRIVES, OlmReader, scopes
from ztp_apply.olm.rules import facts as olm
from ztp_apply.olm.rules.diagnosis import NO_OLM, OlmDiagnosis, OtherSources, says_the_same
from ztp_apply.olm.rules.subscriptions import OlmView, why_it_cannot_install
from ztp_apply.payload.manifest import Manifest
from ztp_apply.state.context import Context
from ztp_apply.status import StatusMap

log = logging.getLogger(__name__)

_SETTLE = 0.25  # This lets a burst of changes, seen by separate watches, pass as one.
_AFTER_ERROR = 2
_CATALOG_STARTS_WITHIN = 120  # A catalog's new pod is expected to serve within this many seconds.
_STARTING = tentative("a watch is starting")
_LONGEST_MESSAGE = 1000
_WATCHED = {scope.collection for scope in scopes(False)} - {paths.ENDPOINT_SLICES.collection}
_ARRIVALS = (
    OLM_ARRIVES,
    kind_topic(paths.SUBSCRIPTIONS.api_version, SUBSCRIPTION.kind),
    kind_topic(paths.EXTENSIONS.api_version, objects.EXTENSION.kind),
)


class Diagnostician:
    """Runs the passes of the diagnosis, and puts their results into the status map."""

    def __init__(self, context: Context, status: StatusMap) -> None:
        self._context = context
        self._status = status
        self._loop = context.loop
        self._reader = OlmReader(context)
        self._watches = context.cluster.watches
        self._passes = Throttle(self._loop, _SETTLE, self._start)
        self._reminder: Timer | None = None
        self._causes: dict[Subject, Cause | None] = {}
        self._bugs: set[str] = set()
        self._watches.listeners.append(self._on_event)

    def refresh_soon(self) -> None:
        """Ask for a pass, if any manifest waits for an explanation."""
        if self._status.subjects:
            self._passes.ask()

    def _on_event(self, topic: Topic) -> None:
        if topic.collection in _WATCHED or topic in _ARRIVALS:
            self.refresh_soon()

    def _start(self) -> None:
        work = partial(or_outcome, self._diagnose, self._status.subjects)
        self._loop.spawn(work, self._finish, self._on_bug)

    def _on_bug(self, bug: str) -> None:
        """Log a bug once, and withdraw the explanations. The run does not depend on them."""
        if bug not in self._bugs:
            self._bugs.add(bug)
            log.warning("the OLM diagnosis has failed, and the run goes on without it: %s", bug)
        self._finish(dict.fromkeys(self._status.subjects))

    def _finish(self, causes: dict[Subject, Cause | None] | Outcome) -> None:
        """Take the result of a pass: its causes, or the obstacle that has ended it."""
        if isinstance(causes, Outcome):  # The last explanations stand meanwhile.
            pause = _SETTLE if causes is _STARTING else max(_AFTER_ERROR, causes.retry_after)
            self._passes.rest(pause, again=True)
            return
        self._causes = causes
        self._status.explain(causes)
        if self._reminder:
            self._reminder.cancel()
        self._reminder = self._loop.after(ASK_AGAIN_AFTER, self.refresh_soon)
        self._passes.rest(_SETTLE)

    # The rest runs on the reading thread.

    def _diagnose(self, subjects: list[Subject]) -> dict[Subject, Cause | None]:
        if not subjects:
            return {}
        view = self._view()
        diagnosis = OlmDiagnosis(view or NO_OLM, self._other_sources(view))
        return {subject: self._explain(diagnosis, subject) for subject in subjects}

    def _explain(self, diagnosis: OlmDiagnosis, subject: Subject) -> Cause | None:
        """Return the subject's cause. One that says nothing new keeps its words, so it is logged once."""
        try:
            cause = diagnosis.of(subject)
        except Denied:
            return None
        if cause is None:
            return None
        cause = Cause(cause.reason, redact.clean(cause.message, _LONGEST_MESSAGE))
        before = self._causes.get(subject)
        return before if before and says_the_same(before, cause) else cause

    def _view(self) -> OlmView | None:
        """Return a view of OLM's objects from the watches, or None if OLM is absent or unreadable."""
        if not self._reader.olm_is_served():
            return None
        (subscriptions,) = self._watched(paths.SUBSCRIPTIONS)
        if not subscriptions:  # With none, or no right to them, asking for the rest would be noise.
            return None if subscriptions is None else NO_OLM
        _, *listed = self._watched(paths.CSVS, *LISTED)  # The view reads each CSV from its watch as needed.
        return self._reader.view_of(listed)

    def _watched(self, *wanted: Resource) -> list[Objects | None]:
        """Return the objects of each resource from its watch, or None if the Job may not read them."""
        watches = [self._watches.ensure(resource.collection) for resource in wanted]
        found = [watch.objects for watch in watches]
        for watch, kept in zip(watches, found, strict=True):
            failure = watch.failure
            if kept is None and (failure is None or failure.unknown):
                raise failure.error() if failure else Blocked(_STARTING)
        return found

    def _other_sources(self, view: OlmView | None) -> OtherSources:
        """Return what else may bring a kind. OLM v1 is read only for a payload with a ClusterExtension."""
        context = self._context
        cluster_version = self._cluster_version
        try:
            manifests = context.for_this_version(context.plan.wanted(objects.EXTENSION))
        except Blocked:  # The cluster's version is not known yet.
            return OtherSources(cluster_version, is_whole=False)
        if not manifests:
            return OtherSources(cluster_version, is_whole=view is not None)
        knows_olm = view is not None or not self._reader.olm_is_served()
        if not context.cluster.discovery.peek(paths.EXTENSIONS.api_version, objects.EXTENSION.kind):
            return OtherSources(cluster_version, is_whole=False)
        live, catalogs = self._watched(paths.EXTENSIONS, paths.CLUSTER_CATALOGS)
        if live is None:
            return OtherSources(cluster_version, is_whole=False)
        keys = {("", manifest.name) for manifest in manifests}
        are_installed = keys <= live.keys() and all(is_true(each, "Installed") for each in live.values())
        return OtherSources(
            cluster_version,
            extensions=tuple(live[key] for key in sorted(keys & live.keys())),
            cluster_catalogs=None if catalogs is None else list(catalogs.values()),
            is_whole=knows_olm and are_installed,
        )

    def _cluster_version(self) -> Json | None:
        """Return the ClusterVersion: empty if it cannot be read, and None if its kind is not served."""
        context = self._context
        path = paths.CLUSTER_VERSIONS.path(name="version")

        def fetch() -> Json:
            with suppress(Absent, Denied):
                return context.client.get(path).body
            return {}

        is_served = context.cluster.discovery.peek(paths.CLUSTER_VERSIONS.api_version, CLUSTER_VERSION.kind)
        return context.cache.get(path, fetch, ttl=ASK_AGAIN_AFTER - 1) if is_served else None


def subscription_warnings(context: Context) -> list[tuple[Manifest, Cause]]:
    """Return a warning for each payload Subscription that cannot install as things stand."""
    plan = context.plan
    if context.mode is Mode.VERIFY_ONLY:  # A late start writes nothing, so it judges all that exist.
        manifests = context.for_this_version(plan.wanted(SUBSCRIPTION))
    else:
        manifests = [manifest for manifest in plan.wanted(SUBSCRIPTION) if context.state(manifest).written]
    placed = {plan.key_of(manifest): manifest for manifest in manifests}
    with suppress(Denied):
        if placed:
            return [(placed[key], cause) for key, cause in _causes(context, set(placed)).items()]
    return []


def _causes(context: Context, keys: set[Key]) -> dict[Key, Cause]:
    """Return why each of these Subscriptions cannot install, with as few requests as will do."""
    reader = OlmReader(context)
    # The watches cost no request, but may lag behind this run's writes: only good news is taken from them.
    followed = [context.cluster.watches.followed(resource.collection) for resource in LISTED]
    is_followed = None not in followed and keys <= set(followed[0] or ())
    if is_followed and not _judge(context, reader, keys, followed):
        return {}
    live = reader.list(paths.SUBSCRIPTIONS)
    if live is None or all(_is_running(reader, live[key]) for key in keys & live.keys()):
        return {}
    return _judge(context, reader, keys, [live, *ask_all(reader.list, LISTED[1:])])


def _is_running(reader: OlmReader, subscription: Json) -> bool:
    """Return True if the Subscription's installed CSV has succeeded."""
    name = olm.installed_csv_of(subscription)
    return bool(name) and olm.phase_of(reader.csv(namespace_of(subscription), name)) == "Succeeded"


def _judge(
    context: Context, reader: OlmReader, keys: set[Key], found: list[Objects | None]
) -> dict[Key, Cause]:
    """Return why each of these Subscriptions cannot install, by the collections in `found`."""
    view = reader.view_of(found)
    if view is None:
        return {}
    new_catalogs = _new_catalogs(context)
    causes = {}
    for key in sorted(keys & view.subscriptions.keys()):
        cause = why_it_cannot_install(view.subscriptions[key], view, new_catalogs)
        if cause:
            causes[key] = cause
    return causes


def _new_catalogs(context: Context) -> set[Key]:
    """Return the CatalogSources that this run has written so lately that they may still be starting."""
    since = context.loop.now() - _CATALOG_STARTS_WITHIN
    found = set()
    for manifest in context.plan.wanted(objects.CATALOG_SOURCE):
        wrote_at = context.state(manifest).wrote_at
        if wrote_at is not None and wrote_at > since:
            found.add(context.plan.key_of(manifest))
    return found
