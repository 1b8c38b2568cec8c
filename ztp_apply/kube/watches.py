"""Watches the resources that manifests wait for, and announces each change as a Topic.

There is one shared watch for each resource type, started when something first waits on it. A watch lists its
collection, follows the events from that resourceVersion on, and lists again after a gap. Every list is
announced as a topic without a name, which says that anything in the collection may have changed. An event
only ever means "check again", so one too many does no harm.

A watch polls instead if the Job may not watch, or if the process has no thread to spare.
"""

import random
import threading
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial

from ztp_apply.kube import paths
from ztp_apply.kube.client import FROM_CACHE, METADATA, METADATA_LIST, Client, watch_failure
from ztp_apply.kube.rules.replies import Reply, Response
from ztp_apply.kube.transport import JSON, BreakOff
from ztp_apply.loop import Loop
from ztp_apply.model.duration import backoff
from ztp_apply.model.objects import Json, Objects, Store, key_of, mapping_at, resource_version_of, uid_of
from ztp_apply.model.outcome import Topic

_WATCH_SECONDS = 45
_OVERDUE_AFTER = _WATCH_SECONDS + 5  # A half-open connection would never end by itself.
_HEALTHY_AFTER = 1  # A stream that has lasted this long resets the count of failures.
_MOST_RESUMES = 2  # After more failures in a row than this, a watch lists again.
_MOST_RESUMES_FOR_DELETIONS = 20  # A new list would not show what was deleted meanwhile.
_FIRST_PAUSE = 0.1
_LONGEST_PAUSE = 1
_METADATA_PAGE_SIZE = 500
_LONGEST_HOLD = 0.05  # A first list's announcement waits this long for those of other new watches.

_LONGEST_ANNOTATION = 1000


@dataclass(frozen=True)
class Scope:
    """What to watch. With neither `keep` nor `keep_deleted`, the cost does not grow with the collection."""

    collection: str
    name: str = ""  # If it is set, only this object is watched.
    labels: str = ""  # This is a label selector.
    full: bool = False  # The server sends whole objects, and not only their metadata.
    keep: Callable[[Json], Json] | None = None  # It returns what to remember of each object.
    keep_deleted: Callable[[Json], Json | None] | None = None  # Likewise, for each that is deleted.
    full_page: int = 100  # A list asks for this many whole objects at a time.
    from_cache: bool = False  # The server may list from its cache, which suits a few large objects.
    poll: float = 2  # These are the seconds between lists, where it cannot watch.


class Phase(Enum):
    LISTING = auto()
    FOLLOWING = auto()
    POLLING = auto()  # It may not watch, or there is no thread to spare, so it announces on a timer.
    CLOSED = auto()


class Watch:
    """The watch on one scope. The main thread drives it, so it has a thread only while a request is open."""

    def __init__(
        self,
        scope: Scope,
        client: Client,
        loop: Loop,
        notify: Callable[[Topic], None],
        may_follow: Callable[[], bool],
    ) -> None:
        self._scope = scope
        self._client = client
        self._loop = loop
        self._notify = notify
        self._may_follow = may_follow
        self._selectors = {
            "labelSelector": scope.labels,
            "fieldSelector": f"metadata.name={scope.name}" if scope.name else "",
        }
        self._objects = Store()
        self._resource_version = ""
        self._failures_in_a_row = 0
        self._refusals_in_a_row = 0
        self._break_off: BreakOff = lambda: None
        self.phase = Phase.LISTING
        self.deleted: dict[str, Json] = {}  # This has what `keep_deleted` returned, by UID.
        self.failure: Response | None = None  # This is the last list, if it failed.
        self.listed = False  # Some list has succeeded.
        loop.post(self._start_listing)

    @property
    def objects(self) -> Objects | None:
        """A copy of what `keep` returned for each object, or None while the collection is unknown."""
        return copy(self._objects) if self.listed and not self.failure else None

    @property
    def is_polling(self) -> bool:
        """True if the announcements come from repeated lists, and not from changes."""
        return self.phase is Phase.POLLING or self._failures_in_a_row > _MOST_RESUMES

    def lacks(self, namespace: str, name: str) -> bool:
        """Return True if the object is known to be absent, so that its arrival would be announced."""
        knows_the_objects = self._scope.keep is not None and self.listed and not self.failure
        return knows_the_objects and (namespace, name) not in self._objects

    def close(self) -> None:
        """Stop for good. A stream that is open ends at its next event."""
        self.phase = Phase.CLOSED
        self._objects = Store()

    def give_up_thread(self) -> None:
        """End the open stream at once. Unless the watch is closed, it goes on by polling."""
        if self.phase is Phase.FOLLOWING:
            self.phase = Phase.POLLING
        self._break_off()

    def _start_listing(self) -> None:
        if self.phase is not Phase.CLOSED:
            self._loop.spawn(self._list, self._after_list)

    def _after_list(self, listing: Response) -> None:
        if self.phase is Phase.CLOSED:
            return
        is_the_same_failure = self.failure and self.failure.reply.status == listing.reply.status
        self.failure = None if listing.found else listing
        self.listed |= listing.found
        self._resource_version = resource_version_of(listing.reply.body) if listing.found else ""
        is_refused = listing.denied or listing.reply.status == 405
        if self._resource_version and self._may_follow():
            self.phase = Phase.FOLLOWING
            self._start_stream()
        elif listing.found or is_refused:
            self.phase = Phase.POLLING
            self._loop.after(self._scope.poll, self._start_listing)
        else:
            self.phase = Phase.LISTING
            self._failures_in_a_row += 1
            self._loop.after(self._pause_after(listing.reply), self._start_listing)
        if listing.found or is_refused or not is_the_same_failure:
            self._notify(Topic(self._scope.collection))

    def _start_stream(self) -> None:
        if self.phase is not Phase.FOLLOWING:
            self._start_listing()
            return
        # The lambda looks `_break_off` up when the timer fires, by when it belongs to this stream.
        overdue = self._loop.after(_OVERDUE_AFTER, lambda: self._break_off())
        opened_at = self._loop.now()

        def ended(failure: Reply | None) -> None:
            overdue.cancel()
            self._after_stream(failure, was_healthy=self._loop.now() - opened_at > _HEALTHY_AFTER)

        self._loop.spawn(self._read_stream, ended)

    def _after_stream(self, failure: Reply | None, was_healthy: bool) -> None:
        """Go on from the last resourceVersion if that is possible, and otherwise list again."""
        if was_healthy:
            self._failures_in_a_row = 0
            self._refusals_in_a_row = 0
        if self.phase is Phase.CLOSED:
            return
        if was_healthy and failure is None:
            self._start_stream()
            return
        failure = failure or Reply(0)  # A stream that ends at once counts as failed, or the watch would spin.
        self._failures_in_a_row += 1
        self._refusals_in_a_row = self._refusals_in_a_row + 1 if failure.status in (403, 405) else 0
        pause = self._pause_after(failure)
        if self._refusals_in_a_row > _MOST_RESUMES:
            self.phase = Phase.POLLING
            pause = self._scope.poll
        needs_every_event = self._scope.keep_deleted and self.phase is Phase.FOLLOWING
        most_resumes = _MOST_RESUMES_FOR_DELETIONS if needs_every_event else _MOST_RESUMES
        can_resume = failure.status != 410 and self._failures_in_a_row <= most_resumes
        self._loop.after(pause, self._start_stream if can_resume else self._start_listing)

    def _pause_after(self, failure: Reply) -> float:
        pause = backoff(self._failures_in_a_row, _FIRST_PAUSE, _LONGEST_PAUSE)
        return max(failure.retry_after, pause * random.uniform(0.75, 1))

    # The rest runs on the watch's thread.

    def _list(self) -> Response:
        """List the collection, and return the last page or the one that failed."""
        scope = self._scope
        if scope.keep is None:  # Only the list's resourceVersion is of use.
            return self._client.get(scope.collection, {**self._selectors, "limit": 1}, METADATA_LIST)
        objects = Store()
        query = self._selectors | (FROM_CACHE if scope.from_cache else {})
        accept = JSON if scope.full else METADATA_LIST
        size = scope.full_page if scope.full else _METADATA_PAGE_SIZE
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
        """Get the one object, and return it as a list. The right to get may be all that the Job has."""
        single = self._client.get(f"{self._scope.collection}/{self._scope.name}")
        if not (single.found or single.reply.not_found):
            return single
        return Response(Reply(200, {"items": [single.body] if single.found else []}))

    def _read_stream(self) -> Reply | None:
        """Take events until the stream ends, and return the failure that ended it, if any."""
        scope = self._scope
        query = {**self._selectors, "resourceVersion": self._resource_version}
        accept = JSON if scope.full else METADATA
        for event in self._client.watch(scope.collection, query, accept, _WATCH_SECONDS, self._on_open):
            if isinstance(event, Reply):
                return event
            if self.phase is not Phase.FOLLOWING:
                return Reply(410)  # This event is dropped, so only a new list can bring the watch up to date.
            if event.get("type") == "ERROR":
                return watch_failure(event)
            self._resource_version = resource_version_of(event["object"]) or self._resource_version
            if event.get("type") != "BOOKMARK":
                self._record_change(event["object"], is_deleted=event.get("type") == "DELETED")
        return None

    def _on_open(self, break_off: BreakOff) -> None:
        self._break_off = break_off
        if self.phase is Phase.POLLING:  # It gave up its thread while the request was on its way.
            break_off()

    def _record_change(self, obj: Json, is_deleted: bool) -> None:
        scope = self._scope
        key = key_of(obj)
        if is_deleted:
            self._objects.pop(key, None)
            last_state = scope.keep_deleted(obj) if scope.keep_deleted else None
            if last_state is not None:
                self.deleted[uid_of(obj)] = last_state
        elif scope.keep:
            self._objects[key] = scope.keep(obj)
        self._loop.post(partial(self._notify, Topic(scope.collection, *key)))


class Watches:
    """All of a run's watches. The shared ones publish to `listeners`, and a private one to its owner."""

    def __init__(self, client: Client, loop: Loop) -> None:
        self._client = client
        self._loop = loop
        self._scopes = {paths.NAMESPACES.collection: Scope(paths.NAMESPACES.collection, keep=lambda _: {})}
        self._shared: dict[str, Watch] = {}
        self._all: list[Watch] = []
        self._starting: set[str] = set()  # These collections' shared watches have not listed yet.
        self._held: list[Topic] = []
        self._most_streams = float("inf")
        self._lock = threading.Lock()
        self.listeners: list[Callable[[Topic], None]] = []  # They are called on the main thread.
        loop.on_thread_shortage = self._free_threads

    def define(self, *scopes: Scope) -> None:
        """Say how collections are to be watched, should anything wait on them. The default keeps nothing."""
        self._scopes |= {scope.collection: scope for scope in scopes}

    def ensure(self, collection: str) -> Watch:
        """Return the shared watch on a collection, and start it if need be. Any thread may call this."""
        with self._lock:
            if collection not in self._shared:
                scope = self._scopes.get(collection) or Scope(collection)
                self._starting.add(collection)
                self._shared[collection] = self.follow(scope, self._announce)
            return self._shared[collection]

    def running(self, collection: str) -> Watch | None:
        """Return the shared watch on a collection, if it has been started."""
        return self._shared.get(collection)

    def followed(self, collection: str) -> Objects | None:
        """Return what the shared watch has kept. Return None if it only polls, as it is then seconds late."""
        watch = self.running(collection)
        return watch.objects if watch and watch.phase is Phase.FOLLOWING else None

    def whole_objects(self, collection: str) -> Objects | None:
        """Return the objects as a healthy watch last saw them, or None if no such watch keeps them whole."""
        scope = self._scopes.get(collection)
        watch = self.running(collection)
        if not (scope and scope.full and scope.keep and watch) or watch.is_polling:
            return None
        return self.followed(collection)

    def follow(self, scope: Scope, notify: Callable[[Topic], None]) -> Watch:
        """Start a watch that announces its changes to `notify` alone, on the main thread."""
        watch = Watch(scope, self._client, self._loop, notify, may_follow=self._has_room_for_a_stream)
        self._all.append(watch)
        return watch

    def follow_one(self, resource: paths.Resource, namespace: str, name: str) -> Watch:
        """Start a private watch that keeps one whole object. Its events only wake the main loop."""
        scope = Scope(resource.path(namespace), name, full=True, keep=without_managed_fields, poll=1)
        return self.follow(scope, lambda _: None)

    def publish(self, topic: Topic) -> None:
        for listener in self.listeners:
            listener(topic)

    def _announce(self, topic: Topic) -> None:
        """Publish a shared watch's topic, but the first lists of watches that start together all at once.

        A manifest often waits on several new watches. Each first list would cost it an attempt of its own.
        """
        if topic.collection not in self._starting:
            self.publish(topic)
            return
        self._starting.remove(topic.collection)
        self._held.append(topic)
        if self._starting:
            self._loop.after(_LONGEST_HOLD, self._publish_held)
        else:
            self._publish_held()

    def _publish_held(self) -> None:
        while self._held:
            self.publish(self._held.pop(0))

    def _in_phase(self, phase: Phase) -> list[Watch]:
        return [watch for watch in self._all if watch.phase is phase]

    def _has_room_for_a_stream(self) -> bool:
        return len(self._in_phase(Phase.FOLLOWING)) < self._most_streams

    def _free_threads(self) -> None:
        """Leave the watches a quarter of the threads that the process has at its limit. The others poll."""
        self._most_streams = min(self._most_streams, threading.active_count() // 4)
        surplus = self._in_phase(Phase.FOLLOWING)[int(self._most_streams) :]
        for watch in self._in_phase(Phase.CLOSED) + surplus:
            watch.give_up_thread()


def without_managed_fields(obj: Json) -> Json:
    """Remove the object's managedFields, in place, and return the object."""
    obj.get("metadata", {}).pop("managedFields", None)
    return obj


def short_metadata(obj: Json) -> Json:
    """Return only the object's metadata, less managedFields and long annotations, which can hold a copy."""
    annotations = mapping_at(obj, "metadata", "annotations")
    short = {key: text for key, text in annotations.items() if len(text) <= _LONGEST_ANNOTATION}
    return {"metadata": mapping_at(without_managed_fields(obj), "metadata") | {"annotations": short}}
