"""Watches: one per resource type, started when something first waits on it.

Each lists, follows from that version, and starts over after a gap. An event only means "check again".
"""

import random
import threading
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial

from ztp_apply.kube import paths
from ztp_apply.kube.client import FROM_CACHE, METADATA, METADATA_LIST, Client
from ztp_apply.kube.rules.replies import Reply, Response
from ztp_apply.kube.transport import JSON
from ztp_apply.loop import Loop
from ztp_apply.model.duration import backoff
from ztp_apply.model.objects import Json, Objects, Store, key_of, mapping_at, resource_version_of, uid_of
from ztp_apply.model.outcome import Topic

_WATCH_SECONDS = 45
_OVERDUE = _WATCH_SECONDS + 5
_HEALTHY_AFTER = 1
_RESUMES = 2  # failures in a row after which it lists again
_RESUMES_FOR_DELETIONS = 20  # a new list would not show what went meanwhile
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 1
_FULL_PAGE = 100

_LONGEST_ANNOTATION = 1000


@dataclass(frozen=True)
class Scope:
    """What to watch. With neither `keep` nor `keep_deleted`, its cost does not grow with the collection."""

    collection: str
    name: str = ""  # only this object
    labels: str = ""
    full: bool = False  # else metadata only
    keep: Callable[[Json], Json] | None = None  # what to remember of each object
    keep_deleted: Callable[[Json], Json | None] | None = None  # and of each that goes, if anything
    from_cache: bool = False  # for a short list of large objects
    poll: float = 2  # seconds between lists where it cannot watch


class Phase(Enum):
    LISTING = auto()
    FOLLOWING = auto()
    POLLING = auto()  # it may not watch, or there is no thread to spare: it announces on a timer
    CLOSED = auto()


class Watch:
    """The main thread drives it, so it holds a thread only while a request is open."""

    def __init__(
        self,
        scope: Scope,
        client: Client,
        loop: Loop,
        notify: Callable[[Topic], None],
        may_follow: Callable[[], bool],
    ) -> None:
        self._scope, self._client, self._loop = scope, client, loop
        self._notify, self._may_follow = notify, may_follow
        name = scope.name and f"metadata.name={scope.name}"
        self._selectors = {"labelSelector": scope.labels, "fieldSelector": name}
        self._objects = Store()
        self._version = ""
        self._failures = self._refusals = 0  # in a row
        self._break_off: Callable[[], None] = lambda: None
        self.phase = Phase.LISTING
        self.deleted: dict[str, Json] = {}  # what `keep_deleted` kept, by UID
        self.failure: Response | None = None  # the last list, if it failed
        self.listed = False
        loop.post(self._start)

    @property
    def objects(self) -> Objects | None:
        """A copy of what `keep` kept. None while it is unknown."""
        return copy(self._objects) if self.listed and not self.failure else None

    @property
    def is_polling(self) -> bool:
        """Its announcements come from repeated lists, and not from changes."""
        return self.phase is Phase.POLLING or self._failures > _RESUMES

    def lacks(self, namespace: str, name: str) -> bool:
        """True only if the object's arrival would be announced."""
        return self.listed and not self.failure and (namespace, name) not in self._objects

    def close(self) -> None:
        self.phase, self._objects = Phase.CLOSED, Store()

    def give_up_thread(self) -> None:
        if self.phase is Phase.FOLLOWING:
            self.phase = Phase.POLLING
        self._break_off()

    def _start(self) -> None:
        if self.phase is not Phase.CLOSED:
            self._loop.spawn(self._list, self._after_list)

    def _after_list(self, listing: Response) -> None:
        if self.phase is Phase.CLOSED:
            return
        before, self.failure = self.failure, None if listing.found else listing
        self.listed |= listing.found
        self._version = resource_version_of(listing.reply.body) if listing.found else ""
        is_refused = listing.denied or listing.reply.status == 405
        if self._version and self._may_follow():
            self.phase = Phase.FOLLOWING
            self._resume()
        elif listing.found or is_refused:
            self.phase = Phase.POLLING
            self._loop.after(self._scope.poll, self._start)
        else:
            self.phase = Phase.LISTING
            self._loop.after(self._pause_after(listing.reply), self._start)
        if listing.found or is_refused or not before or before.reply.status != listing.reply.status:
            self._notify(Topic(self._scope.collection))

    def _resume(self) -> None:
        if self.phase is not Phase.FOLLOWING:
            self._start()
            return
        overdue = self._loop.after(_OVERDUE, lambda: self._break_off())  # a half-open connection never ends
        opened_at = self._loop.now()

        def ended(failure: Reply | None) -> None:
            overdue.cancel()
            self._after_stream(failure, was_healthy=self._loop.now() - opened_at > _HEALTHY_AFTER)

        self._loop.spawn(self._follow, ended)

    def _after_stream(self, failure: Reply | None, was_healthy: bool) -> None:
        if was_healthy:
            self._failures = self._refusals = 0
        if self.phase is Phase.CLOSED:
            return
        if was_healthy and failure is None:
            self._resume()
            return
        failure = failure or Reply(0)  # a stream that ends at once would otherwise spin
        pause = self._pause_after(failure)
        self._refusals = self._refusals + 1 if failure.status in (403, 405) else 0
        if self._refusals > _RESUMES:
            self.phase, pause = Phase.POLLING, self._scope.poll
        needs_every_event = self._scope.keep_deleted and self.phase is Phase.FOLLOWING
        resumes = _RESUMES_FOR_DELETIONS if needs_every_event else _RESUMES
        can_resume = failure.status != 410 and self._failures <= resumes
        self._loop.after(pause, self._resume if can_resume else self._start)

    def _pause_after(self, failure: Reply) -> float:
        self._failures += 1
        pause = backoff(self._failures, _FIRST_PAUSE, _LONGEST_PAUSE)
        return max(failure.retry_after, pause * random.uniform(0.75, 1))

    # The rest runs on the watch's thread.

    def _list(self) -> Response:
        scope = self._scope
        if scope.keep is None:  # only its version is of use
            return self._client.get(scope.collection, {**self._selectors, "limit": 1}, METADATA_LIST)
        objects = Store()
        accept, size = (JSON, _FULL_PAGE) if scope.full else (METADATA_LIST, 5 * _FULL_PAGE)
        query = self._selectors | (FROM_CACHE if scope.from_cache else {})
        for page in self._client.pages(scope.collection, query, accept, size):
            if page.reply.status == 403 and scope.name:
                page = self._get_as_list()
            if not page.found:
                return page
            for item in page.items:
                objects[key_of(item)] = scope.keep(item)
        self._objects = objects
        return page

    def _get_as_list(self) -> Response:
        """The right to get may be all that the Job has."""
        single = self._client.get(f"{self._scope.collection}/{self._scope.name}")
        if not (single.found or single.reply.not_found):
            return single
        return Response(Reply(200, {"items": [single.body] if single.found else []}))

    def _follow(self) -> Reply | None:
        """The failure that ended the stream, if any."""
        scope, query = self._scope, {**self._selectors, "resourceVersion": self._version}
        accept = JSON if scope.full else METADATA
        for event in self._client.watch(scope.collection, query, accept, _WATCH_SECONDS, self._opened):
            if isinstance(event, Reply):
                return event
            if self.phase is not Phase.FOLLOWING:
                return Reply(410)
            if event.get("type") == "ERROR":
                return Reply(410 if event["object"].get("code") == 410 else 500)
            self._version = resource_version_of(event["object"]) or self._version
            if event.get("type") != "BOOKMARK":
                self._take(event["object"], is_deleted=event.get("type") == "DELETED")
        return None

    def _opened(self, break_off: Callable[[], None]) -> None:
        self._break_off = break_off
        if self.phase is Phase.POLLING:
            break_off()

    def _take(self, obj: Json, is_deleted: bool) -> None:
        key, scope = key_of(obj), self._scope
        if is_deleted:
            self._objects.pop(key, None)
            if scope.keep_deleted and (last_state := scope.keep_deleted(obj)) is not None:
                self.deleted[uid_of(obj)] = last_state
        elif scope.keep:
            self._objects[key] = scope.keep(obj)
        self._loop.post(partial(self._notify, Topic(scope.collection, *key)))


class Watches:
    def __init__(self, client: Client, loop: Loop) -> None:
        self._client, self._loop = client, loop
        self._scopes = {paths.NAMESPACES.collection: Scope(paths.NAMESPACES.collection, keep=lambda _: {})}
        self._shared: dict[str, Watch] = {}
        self._all: list[Watch] = []
        self._most = float("inf")  # streams at once
        self._lock = threading.Lock()
        self.listeners: list[Callable[[Topic], None]] = []  # called on the main thread
        loop.on_thread_shortage = self._free_a_thread

    def define(self, *scopes: Scope) -> None:
        """How a feature wants a collection watched, should anything wait on it. The default keeps nothing."""
        self._scopes |= {scope.collection: scope for scope in scopes}

    def ensure(self, collection: str) -> Watch:
        with self._lock:
            if collection not in self._shared:
                scope = self._scopes.get(collection) or Scope(collection)
                self._shared[collection] = self.follow(scope, self.publish)
            return self._shared[collection]

    def running(self, collection: str) -> Watch | None:
        return self._shared.get(collection)

    def followed(self, collection: str) -> Objects | None:
        """What a running watch has kept. None too if it only polls, as it is seconds behind then."""
        watch = self.running(collection)
        return watch.objects if watch and watch.phase is Phase.FOLLOWING else None

    def follow_one(self, resource: paths.Resource, namespace: str, name: str) -> Watch:
        """A private watch on one object. Its events wake the main loop and nothing else."""
        scope = Scope(resource.path(namespace), name, full=True, keep=without_managed_fields, poll=1)
        return self.follow(scope, lambda _: None)

    def publish(self, topic: Topic) -> None:
        for listener in self.listeners:
            listener(topic)

    def follow(self, scope: Scope, notify: Callable[[Topic], None]) -> Watch:
        watch = Watch(scope, self._client, self._loop, notify, lambda: len(self._streams) < self._most)
        self._all.append(watch)
        return watch

    @property
    def _streams(self) -> list[Watch]:
        return [watch for watch in self._all if watch.phase is Phase.FOLLOWING]

    def _free_a_thread(self) -> None:
        """The process is at its limit. Watches keep a quarter of what it allows, and the others poll."""
        self._most = min(self._most, threading.active_count() // 4)
        closed = [watch for watch in self._all if watch.phase is Phase.CLOSED]
        for watch in closed + self._streams[int(self._most) :]:
            watch.give_up_thread()


def without_managed_fields(obj: Json) -> Json:
    obj.get("metadata", {}).pop("managedFields", None)
    return obj


def short_metadata(obj: Json) -> Json:
    """An annotation can hold a copy of the whole object."""
    annotations = mapping_at(obj, "metadata", "annotations").items()
    short = {key: text for key, text in annotations if len(text) <= _LONGEST_ANNOTATION}
    return {"metadata": mapping_at(without_managed_fields(obj), "metadata") | {"annotations": short}}
