"""Watches. An event only ever means "look again", so a gap costs a look and nothing else."""

import random
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from tenacity import RetryCallState, Retrying, retry_if_result

from ztp_apply.kube import paths
from ztp_apply.kube.client import JSON, METADATA, METADATA_LIST, Client
from ztp_apply.kube.link import Link
from ztp_apply.kube.rules.replies import Reply
from ztp_apply.loop import Loop
from ztp_apply.model.objects import Json, entries_at, name_of, namespace_of, text_at, uid_of
from ztp_apply.model.outcome import Topic

Objects = dict[tuple[str, str], Json]

_WATCH_SECONDS = 45
_HEALTHY_AFTER = 1
_RECONNECT_CAP = 1


@dataclass(frozen=True)
class Scope:
    collection: str
    name: str = ""  # only this object
    labels: str = ""
    full: bool = False  # else metadata only
    keep: Callable[[Json], Json] | None = None  # what to remember of each object
    keep_deleted: bool = False
    poll: float = 2  # seconds between looks where watching is forbidden


class Watch:
    """Lists, follows from that version, and starts over after any failure. Runs on its own thread."""

    def __init__(self, scope: Scope, client: Client, link: Link, loop: Loop, notify: Callable[[Topic], None]):
        self._scope, self._client, self._link, self._loop, self._notify = scope, client, link, loop, notify
        self._selectors = {
            "labelSelector": scope.labels,
            "fieldSelector": scope.name and f"metadata.name={scope.name}",
        }
        self._objects: Objects = {}
        self._closed = False
        self.deleted: dict[str, Json] = {}  # last states, by UID
        self.failure: Reply | None = None  # why the last list failed
        self.listed = False
        self.following = False
        self.is_polling = False  # watching is refused, so it announces on a timer
        loop.post(partial(loop.spawn, self._run))

    @property
    def objects(self) -> Objects | None:
        """A copy of what `keep` kept. None while it is unknown."""
        return self._objects.copy() if self.listed and not self.failure else None

    def lacks(self, namespace: str, name: str) -> bool:
        """True only if the object's arrival would be announced."""
        return self.listed and not self.failure and (namespace, name) not in self._objects

    def close(self) -> None:
        self._closed, self._objects = True, {}

    def _run(self) -> None:
        has_failed = retry_if_result(lambda failure: failure is not None and not self._closed)
        while not self._closed:
            Retrying(retry=has_failed, wait=self._pause, sleep=self._loop.sleep)(self._list_and_follow)

    def _pause(self, state: RetryCallState) -> float:
        failure: Reply = state.outcome.result() if state.outcome else Reply(0)
        self.is_polling = failure.status in (403, 405) and self._link.settled
        cap = self._scope.poll if self.is_polling else _RECONNECT_CAP
        backoff = min(cap, 0.05 * 2.0 ** min(state.attempt_number, 10))
        return max(failure.retry_after, backoff * random.uniform(0.75, 1))

    def _list_and_follow(self) -> Reply | None:
        """The failure to back off from, or None after a watch that had been working."""
        listing = self._list()
        was_news = listing.status != (self.failure.status if self.failure else 200)
        self.failure = None if listing.ok else listing
        self.listed |= listing.ok
        if listing.ok or was_news or listing.status in (403, 405):
            self._announce(Topic(self._scope.collection))
        version = text_at(listing.body, "metadata", "resourceVersion")
        if not listing.ok or not version:
            return listing if not listing.ok else Reply(403)
        started = time.monotonic()
        self.following = True
        failure = self._follow(version)
        self.following = False
        worked = time.monotonic() - started > _HEALTHY_AFTER and failure.status in (0, 410)
        return None if worked else failure

    def _list(self) -> Reply:
        scope, accept = self._scope, JSON if self._scope.full else METADATA_LIST
        if scope.keep is None:  # only its version is of use
            return self._client.get(scope.collection, {**self._selectors, "limit": 1}, accept)
        listing = self._client.list(scope.collection, self._selectors, accept)
        if listing.status == 403 and scope.name:  # the right to get may be all we have
            single = self._client.get(f"{scope.collection}/{scope.name}")
            listing = (
                Reply(200, {"items": [single.body] * single.ok}) if single.ok or single.not_found else single
            )
        if listing.ok:
            items = entries_at(listing.body, "items")
            self._objects = {(namespace_of(item), name_of(item)): scope.keep(item) for item in items}
        return listing

    def _follow(self, version: str) -> Reply:
        accept = JSON if self._scope.full else METADATA
        while not self._closed:
            opened, query = time.monotonic(), {**self._selectors, "resourceVersion": version}
            for event in self._client.watch(self._scope.collection, query, accept, _WATCH_SECONDS):
                if isinstance(event, Reply):
                    return event
                if event.get("type") == "ERROR" or self._closed:
                    return Reply(410, event["object"])
                version = text_at(event["object"], "metadata", "resourceVersion") or version
                if event.get("type") != "BOOKMARK":
                    self._take(event["object"], is_deleted=event.get("type") == "DELETED")
            if time.monotonic() - opened < _HEALTHY_AFTER:
                break  # a stream that ends at once would otherwise spin
        return Reply(0)

    def _take(self, obj: Json, is_deleted: bool) -> None:
        key, keep = (namespace_of(obj), name_of(obj)), self._scope.keep
        if keep and is_deleted:
            if self._scope.keep_deleted:
                self.deleted[uid_of(obj)] = keep(obj)
            self._objects.pop(key, None)
        elif keep:
            self._objects[key] = keep(obj)
        self.is_polling = False
        self._announce(Topic(self._scope.collection, *key))

    def _announce(self, topic: Topic) -> None:
        self._loop.post(partial(self._notify, topic))


def _without_bulk(obj: Json) -> Json:
    obj.get("metadata", {}).pop("managedFields", None)
    for step in entries_at(obj, "status", "plan"):
        step.get("resource", {}).pop("manifest", None)
    return obj


_SCOPES = {
    scope.collection: scope
    for scope in (
        Scope(paths.NAMESPACES.collection, keep=lambda _: {}),
        # A Job's TTL can remove it before anybody has looked; its last event still has the verdict.
        Scope(
            paths.JOBS.collection,
            full=True,
            keep=lambda job: {"status": job.get("status")},
            keep_deleted=True,
        ),
        # OLM copies a CSV into every namespace that its operator serves.
        Scope(paths.CSVS.collection, labels="!olm.copiedFrom", poll=5),
        *(
            Scope(resource.collection, full=True, keep=_without_bulk, poll=5)
            for resource in (
                paths.SUBSCRIPTIONS,
                paths.INSTALL_PLANS,
                paths.OPERATOR_GROUPS,
                paths.CATALOG_SOURCES,
            )
        ),
    )
}


class Watches:
    """One watch per resource type, started when something first waits on it."""

    def __init__(self, client: Client, link: Link, loop: Loop) -> None:
        self._start = partial(Watch, client=client, link=link, loop=loop)
        self._running: dict[str, Watch] = {}
        self._lock = threading.Lock()
        self.listeners: list[Callable[[Topic], None]] = []  # called on the main thread
        self.published = 0

    def ensure(self, collection: str) -> Watch:
        with self._lock:
            if collection not in self._running:
                scope = _SCOPES.get(collection) or Scope(collection)
                self._running[collection] = self._start(scope, notify=self.publish)
            return self._running[collection]

    def running(self, collection: str) -> Watch | None:
        return self._running.get(collection)

    def follow_one(self, resource: paths.Resource, namespace: str, name: str) -> Watch:
        """A private watch on one object. Its events wake the main loop and nothing else."""
        scope = Scope(resource.path(namespace), name, full=True, keep=_without_bulk, poll=1)
        return self._start(scope, notify=lambda _: None)

    def publish(self, topic: Topic) -> None:
        self.published += 1
        for listener in self.listeners:
            listener(topic)
