"""Keeps an explanation beside each manifest that waits for an operator. It only reads.

One look at OLM serves every waiting manifest. Where OLM is absent or unreadable, it says nothing.
"""

import logging
from functools import partial

from ztp_apply.kube.discovery import Unserved, kind_topic
from ztp_apply.kube.rules.looks import Look
from ztp_apply.model import redact
from ztp_apply.model.objects import Json, entries_at, mapping_at, name_of, text_at
from ztp_apply.model.outcome import Cause, Subject, Topic
from ztp_apply.olm import resources
from ztp_apply.olm.rules.diagnosis import Diagnosis
from ztp_apply.olm.rules.facts import package_of
from ztp_apply.olm.rules.subscriptions import OlmView
from ztp_apply.status import StatusMap
from ztp_apply.target.context import Context

log = logging.getLogger(__name__)

_SETTLE = 0.25  # lets a burst of changes, seen by separate watches, pass as one
_AFTER_ERROR = 2
_PACKAGE_RETRY = 60  # PackageManifests cannot be watched
_LONGEST_MESSAGE = 1000
_OLM_ARRIVES = kind_topic(resources.SUBSCRIPTIONS.api_version, "Subscription")
_LISTED = (
    resources.SUBSCRIPTIONS,
    resources.INSTALL_PLANS,
    resources.OPERATOR_GROUPS,
    resources.CATALOG_SOURCES,
)
_WATCHED = {resource.collection for resource in (*_LISTED, resources.CSVS)}

Explanations = dict[Subject, Cause | None]


class _CannotReadError(Exception):
    pass


class Diagnostician:
    def __init__(self, context: Context, status: StatusMap) -> None:
        cluster, loop = context.cluster, context.loop
        self._cluster, self._status, self._loop = cluster, status, loop
        self._is_looking = self._look_again = self._has_reminder = False
        self._changed: set[Topic] = set()
        # Only the one looking thread uses these.
        self._csvs: dict[tuple[str, str], Json | None] = {}
        self._packages: dict[tuple[str, str, str], tuple[Json | None, float]] = {}
        cluster.watches.listeners.append(self._on_event)

    def look_soon(self) -> None:
        self._look_again = True
        if not self._is_looking and self._status.subjects:
            self._is_looking = True
            self._loop.after(_SETTLE, self._start)

    def _on_event(self, topic: Topic) -> None:
        if topic.collection in _WATCHED or topic == _OLM_ARRIVES:
            self._changed.add(topic)
            self.look_soon()

    def _start(self) -> None:
        changed, self._changed, self._look_again = self._changed, set(), False
        self._loop.spawn(partial(self._look, self._status.subjects, changed), self._finish, self._on_bug)

    def _on_bug(self, bug: str) -> None:
        log.warning("the OLM diagnosis has failed, and the run goes on without it: %s", bug)
        self._finish({})

    def _finish(self, result: Explanations | float) -> None:
        if not isinstance(result, dict):
            self._loop.after(result, self._start)
            return
        self._is_looking = False
        self._status.explain(result)
        if self._look_again:
            self.look_soon()
        elif not self._has_reminder:
            self._has_reminder = True
            self._loop.after(_PACKAGE_RETRY, self._remind)

    def _remind(self) -> None:
        self._has_reminder = False
        self.look_soon()

    # The rest runs on the looking thread.

    def _look(self, subjects: list[Subject], changed: set[Topic]) -> Explanations | float:
        """After a passing error, the seconds until the next try; the last explanations stand till then."""
        self._forget(changed)
        try:
            view = self._view() if subjects else None
            if view is None:
                return dict.fromkeys(subjects)
            diagnosis = Diagnosis(view)
            return {subject: _clean(diagnosis.of(subject)) for subject in subjects}
        except _CannotReadError as error:
            look: Look | None = error.args[0]  # None while a watch is still starting
            if self._is_denied(look):
                return dict.fromkeys(subjects)
            return max(_AFTER_ERROR, look.reply.retry_after) if look else _SETTLE

    def _forget(self, changed: set[Topic]) -> None:
        for topic in changed:
            if topic == resources.CSVS.topic():
                self._csvs.clear()
            elif topic.collection == resources.CSVS.collection:
                self._csvs.pop((topic.namespace, topic.name), None)
            elif topic.collection == resources.CATALOG_SOURCES.collection:
                self._packages = {key: entry for key, entry in self._packages.items() if entry[0]}

    def _view(self) -> OlmView | None:
        watches = self._cluster.watches
        if isinstance(
            self._cluster.discovery.lookup(resources.SUBSCRIPTIONS.api_version, "Subscription"), Unserved
        ):
            return None
        first = watches.ensure(resources.SUBSCRIPTIONS.collection)
        if first.failure:  # with no right to these, asking for the rest would be noise
            raise _CannotReadError(first.failure)
        if first.objects == {}:
            return OlmView({}, {}, None, None, self._csv, self._package)
        watches.ensure(resources.CSVS.collection)
        listed = [watches.ensure(resource.collection) for resource in _LISTED]
        subscriptions, plans, groups, catalogs = found = [watch.objects for watch in listed]
        for watch, objects in zip(listed, found, strict=True):
            if objects is None and not self._is_denied(watch.failure):
                raise _CannotReadError(watch.failure)
        if subscriptions is None or plans is None:
            return None
        return OlmView(subscriptions, plans, groups, catalogs, self._csv, self._package)

    def _is_denied(self, look: Look | None) -> bool:
        return look is not None and (look.denied or look.absent)

    def _csv(self, namespace: str, name: str) -> Json | None:
        if (namespace, name) not in self._csvs:
            look = self._cluster.client.look(resources.CSVS.path(namespace, name))
            reply = look.reply
            if not (look.found or reply.not_found):
                raise _CannotReadError(look)
            spec = {"webhookdefinitions": entries_at(reply.body, "spec", "webhookdefinitions")}
            metadata = {"namespace": namespace, "name": name}
            slim = {"metadata": metadata, "spec": spec, "status": mapping_at(reply.body, "status")}
            self._csvs[namespace, name] = slim if reply.ok else None
        return self._csvs[namespace, name]

    def _package(self, subscription: Json) -> Json | None:
        namespace, catalog = (text_at(subscription, "spec", key) for key in ("sourceNamespace", "source"))
        key = namespace, catalog, package_of(subscription)
        package, asked_at = self._packages.get(key, (None, -float("inf")))
        if package is None and all(key) and self._loop.now() - asked_at >= _PACKAGE_RETRY:
            # Package names repeat across catalogs, and a get would return whichever comes first.
            selectors = {
                "labelSelector": f"catalog={catalog},catalog-namespace={namespace}",
                "fieldSelector": f"metadata.name={key[2]}",
            }
            reply = self._cluster.client.look(
                resources.PACKAGE_MANIFESTS.path(namespace), selectors, timeout=5
            ).reply
            package = next(
                (item for item in entries_at(reply.body, "items") if name_of(item) == key[2]), None
            )
            self._packages[key] = package, self._loop.now()
        return package


def _clean(cause: Cause | None) -> Cause | None:
    return cause and Cause(cause.reason, redact.shorten(redact.scrub(cause.message), _LONGEST_MESSAGE))
