"""What all attempts of a run share."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

from ztp_apply.kube import paths
from ztp_apply.kube.cluster import Cluster
from ztp_apply.kube.discovery import Unserved
from ztp_apply.loop import Loop
from ztp_apply.model.objects import text_at
from ztp_apply.model.outcome import Mode, Outcome, Pace, Reason, Topic, skipped, waiting
from ztp_apply.model.versions import Version, parse_version
from ztp_apply.payload.manifest import Manifest, Payload
from ztp_apply.settings import Settings
from ztp_apply.state.history import History

T = TypeVar("T")

_WAIT_IS_FRESH_FOR = 1


class _Remembered(NamedTuple):
    result: Any
    events: object  # the events that had been seen when it was asked for
    expires_at: float = float("inf")


class Context:
    def __init__(
        self, settings: Settings, cluster: Cluster, loop: Loop, payload: Payload, mode: Mode
    ) -> None:
        self.settings, self.cluster, self.loop = settings, cluster, loop
        self.payload, self.mode = payload, mode
        self.client = cluster.client if mode is Mode.APPLY else cluster.client.without_writes()
        self.has_failure = False  # some row has failed
        self._histories = {id(manifest): History() for manifest in payload.manifests}
        self._locks: dict[Hashable, threading.Lock] = {}
        self._remembered: dict[Hashable, _Remembered] = {}
        self._shared: dict[Hashable, Any] = {}
        self._changes: dict[Topic, int] = {}
        cluster.watches.listeners.append(self._on_event)

    def history(self, manifest: Manifest) -> History:
        return self._histories[id(manifest)]

    def namespace_for(self, manifest: Manifest) -> str:
        """Should its kind be namespaced."""
        return manifest.namespace or self.settings.namespace or ""

    def shared(self, key: Hashable, make: Callable[[], T]) -> T:
        """A value that is made once per run, such as an index of the payload."""
        if key not in self._shared:
            with self._locks.setdefault(key, threading.Lock()):
                if key not in self._shared:
                    self._shared[key] = make()
        value: T = self._shared[key]
        return value

    def once(
        self, question: Hashable, ask: Callable[[], T | Outcome], until: Topic | None = None
    ) -> T | Outcome:
        """One worker asks the cluster for all.

        An answer lasts until the last look, or until a watch announces `until`. A wait is no answer:
        one that a watch will end lasts for a moment, if no event comes first, and any other not at all.
        """
        with self._locks.get(question) or self._locks.setdefault(question, threading.Lock()):
            any_event, own_events = self.cluster.watches.published, self._events_on(until)
            known = self._remembered.get(question)
            if known and self.loop.now() < known.expires_at:
                events = any_event if isinstance(known.result, Outcome) else own_events
                if known.events == events:
                    result: T | Outcome = known.result
                    return result
            result = ask()
            if not isinstance(result, Outcome):
                self._remembered[question] = _Remembered(result, own_events)
            elif result.pace is Pace.WATCHED:
                expires_at = min(self.loop.now() + _WAIT_IS_FRESH_FOR, result.retry_by)
                self._remembered[question] = _Remembered(result, any_event, expires_at)
            return result

    def forget_answers(self) -> None:
        self._remembered.clear()

    def _events_on(self, topic: Topic | None) -> object:
        if topic is None:
            return None
        return self._changes.setdefault(topic, 0), self._changes.setdefault(Topic(topic.collection), 0)

    def _on_event(self, topic: Topic) -> None:
        if topic in self._changes:
            self._changes[topic] += 1


def not_served(api_version: str, kind: str, answer: Unserved) -> Outcome:
    if answer.error:
        failure = answer.error.wait()
        message = f"discovery of {api_version} failed: {failure.message}"
        return Outcome(failure.state, failure.reason, message, Pace.BACKOFF, (answer.topic,))
    return waiting(
        Reason.KIND_NOT_SERVED, f"the server has no kind {kind} in {api_version} yet", answer.topic
    )


def outside_version_range(context: Context, manifest: Manifest) -> Outcome | None:
    wanted = manifest.options.versions
    if wanted is None:
        return None
    # The first answer stands for the whole run, or an upgrade could give it two variants of one object.
    known = context.shared("cluster version", list[Version])
    if not known:
        answer = context.once("ask for the cluster version", lambda: _cluster_version(context))
        if isinstance(answer, Outcome):
            return answer
        known.append(answer)
    version = known[0]
    if wanted.holds(version):
        return None
    message = f"the cluster's version, {'.'.join(map(str, version))}, is outside {wanted.text}"
    return skipped(Reason.OUTSIDE_VERSION_RANGE, message)


def _cluster_version(context: Context) -> Version | Outcome:
    """Falling back to Kubernetes' 1.x on OpenShift would skip every object meant for its 4.x."""
    resource = context.cluster.discovery.peek(paths.CLUSTER_VERSIONS.api_version, "ClusterVersion")
    if isinstance(resource, Unserved):
        if resource.error:
            return not_served(paths.CLUSTER_VERSIONS.api_version, "ClusterVersion", resource)
        return _kubernetes_version(context)
    response = context.client.get(resource.path(name="version"))
    if not (response.found or response.absent):
        return response.wait()
    version = (
        parse_version(text_at(response.body, "status", "desired", "version")) if response.found else None
    )
    message = "ClusterVersion has no status.desired.version yet"
    return version or waiting(Reason.VERSION_UNKNOWN, message, resource.topic(name="version"))


def _kubernetes_version(context: Context) -> Version | Outcome:
    response = context.client.get("/version")
    if not response.found:
        return response.wait()
    version = parse_version(text_at(response.body, "gitVersion"))
    return version or waiting(Reason.VERSION_UNKNOWN, "the server does not tell its version")
