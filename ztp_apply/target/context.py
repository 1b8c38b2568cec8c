"""What the stages of an attempt work with: the run's shared context, and one manifest's target."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from ztp_apply.kube import paths
from ztp_apply.kube.client import Client
from ztp_apply.kube.cluster import Cluster
from ztp_apply.kube.discovery import Unserved, kind_topic
from ztp_apply.kube.rules.replies import Reply, classify, uncallable_webhook
from ztp_apply.model import redact
from ztp_apply.model.objects import SECRET, Json, uid_of
from ztp_apply.model.outcome import Mode, Outcome, Pace, Reason, State, Subject, Topic, Written, waiting
from ztp_apply.payload.manifest import Manifest, Payload
from ztp_apply.settings import Settings

T = TypeVar("T")


class Context:
    def __init__(self, settings: Settings, cluster: Cluster, payload: Payload, mode: Mode) -> None:
        self.settings, self.cluster, self.payload, self.mode = settings, cluster, payload, mode
        self._locks: dict[Hashable, threading.Lock] = {}
        self._answers: dict[Hashable, Any] = {}
        self._waits: dict[Hashable, tuple[int, Outcome]] = {}

    def once(self, question: Hashable, ask: Callable[[], T | Outcome]) -> T | Outcome:
        """One worker asks for all. An answer lasts for the run, a watched wait until the next event."""
        if question not in self._answers:
            with self._locks.setdefault(question, threading.Lock()):
                events = self.cluster.watches.published
                if question in self._waits and self._waits[question][0] == events:
                    return self._waits[question][1]
                if question not in self._answers:
                    result = ask()
                    if isinstance(result, Outcome):
                        if result.pace is Pace.WATCHED:
                            self._waits[question] = events, result
                        return result
                    self._answers[question] = result
        answer: T = self._answers[question]
        return answer

    def is_off_limits(self, reply: Reply) -> bool:
        """For optional reads: the API is absent or forbidden, and not just because of a restart."""
        return reply.status in (403, 404) and self.cluster.link.settled


class Placed(NamedTuple):
    """The object is on the cluster."""

    written: Written
    live: Json


def placed(live: Json, state: State, reason: Reason, message: str = "") -> Placed:
    return Placed(Written(state, reason, message, uid_of(live)), live)


def not_served(api_version: str, kind: str, answer: Unserved) -> Outcome:
    if answer.error:
        failure = classify(answer.error)
        return waiting(failure.reason, f"discovery of {api_version} failed: {failure.message}", answer.topic)
    return waiting(
        Reason.KIND_NOT_SERVED, f"the server has no kind {kind} in {api_version} yet", answer.topic
    )


@dataclass
class Target:
    context: Context
    manifest: Manifest
    resource: paths.Resource
    namespace: str
    warnings: list[str] = field(default_factory=list)

    @cached_property
    def declared(self) -> Json:
        body = self.manifest.body()
        body["metadata"].pop("namespace", None)
        if self.namespace:
            body["metadata"]["namespace"] = self.namespace
        return body

    @property
    def client(self) -> Client:
        return self.context.cluster.client

    @property
    def is_dry_run(self) -> bool:
        return self.context.mode is Mode.DRY_RUN

    @property
    def path(self) -> str:
        return self.resource.path(self.namespace, self.manifest.name)

    @property
    def topic(self) -> Topic:
        return self.resource.topic(self.namespace, self.manifest.name)

    def subject(self, **known: Any) -> Subject:
        return Subject(*self.manifest.group_kind, self.namespace, **known)

    def get(self) -> Reply:
        reply = self.client.get(self.path)
        if reply.ok and self.manifest.group_kind == SECRET:
            redact.remember_secret(reply.body)
        return reply

    def namespace_missing(self) -> Outcome:
        topic = paths.NAMESPACES.topic(name=self.namespace)
        return waiting(Reason.NAMESPACE_MISSING, f"namespace {self.namespace} does not exist yet", topic)

    def refused(self, reply: Reply) -> Outcome:
        """The wait that a failed request about this object calls for."""
        outcome, cluster = classify(reply), self.context.cluster
        if outcome.reason is Reason.NAMESPACE_MISSING:
            watch = cluster.watches.running(paths.NAMESPACES.collection)
            # If the watch already has the namespace, no event is coming.
            is_late = watch is not None and watch.following and not watch.lacks("", self.namespace)
            return replace(self.namespace_missing(), pace=Pace.BACKOFF if is_late else Pace.WATCHED)
        if outcome.reason is Reason.NAMESPACE_TERMINATING:
            return replace(outcome, topics=(paths.NAMESPACES.topic(name=self.namespace),))
        if outcome.reason is Reason.KIND_NOT_SERVED:
            cluster.discovery.doubt(self.resource.api_version, self.manifest.kind)
            return replace(outcome, topics=(kind_topic(self.resource.api_version, self.manifest.kind),))
        if outcome.reason is Reason.WEBHOOK_UNAVAILABLE:
            return replace(outcome, subject=self.subject(webhook=uncallable_webhook(reply)))
        return outcome
