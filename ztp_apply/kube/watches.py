"""All watches: one per resource type, started when something first waits on it."""

import threading
from collections.abc import Callable

from ztp_apply.kube import paths
from ztp_apply.kube.client import Client
from ztp_apply.kube.watch import Phase, Scope, Watch
from ztp_apply.loop import Loop
from ztp_apply.model.objects import Json, mapping_at
from ztp_apply.model.outcome import Topic
from ztp_apply.model.store import Objects

_LONGEST_ANNOTATION = 1000


class Watches:
    def __init__(self, client: Client, loop: Loop) -> None:
        self._client, self._loop = client, loop
        self._scopes = {paths.NAMESPACES.collection: Scope(paths.NAMESPACES.collection, keep=lambda _: {})}
        self._shared: dict[str, Watch] = {}
        self._all: list[Watch] = []
        self._most_streams = float("inf")
        self._lock = threading.Lock()
        self.listeners: list[Callable[[Topic], None]] = []  # called on the main thread
        self.published = 0
        loop.on_thread_shortage = self._free_a_thread

    def define(self, *scopes: Scope) -> None:
        """How a feature wants a collection watched, should anything wait on it. The default keeps nothing."""
        self._scopes |= {scope.collection: scope for scope in scopes}

    def ensure(self, collection: str) -> Watch:
        with self._lock:
            if collection not in self._shared:
                scope = self._scopes.get(collection) or Scope(collection)
                self._shared[collection] = self._start(scope, self.publish)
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
        return self._start(scope, lambda _: None)

    def publish(self, topic: Topic) -> None:
        self.published += 1
        for listener in self.listeners:
            listener(topic)

    def _start(self, scope: Scope, notify: Callable[[Topic], None]) -> Watch:
        watch = Watch(
            scope, self._client, self._loop, notify, lambda: len(self._streams) < self._most_streams
        )
        self._all.append(watch)
        return watch

    @property
    def _streams(self) -> list[Watch]:
        return [watch for watch in self._all if watch.phase is Phase.FOLLOWING]

    def _free_a_thread(self) -> None:
        """The process is at its limit. Watches keep a quarter of what it allows, and the others poll."""
        self._most_streams = min(self._most_streams, threading.active_count() // 4)
        closed = [watch for watch in self._all if watch.phase is Phase.CLOSED]
        for watch in closed + self._streams[int(self._most_streams) :]:
            watch.give_up_thread()


def without_managed_fields(obj: Json) -> Json:
    obj.get("metadata", {}).pop("managedFields", None)
    return obj


def short_metadata(obj: Json) -> Json:
    """An annotation can hold a copy of the whole object."""
    annotations = mapping_at(obj, "metadata", "annotations").items()
    short = {key: text for key, text in annotations if len(text) <= _LONGEST_ANNOTATION}
    return {"metadata": mapping_at(without_managed_fields(obj), "metadata") | {"annotations": short}}
