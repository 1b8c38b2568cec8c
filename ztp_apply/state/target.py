"""One manifest's place on the cluster, for the length of one attempt. Every write of an attempt goes here."""

from dataclasses import dataclass, field, replace
from typing import Any

from ztp_apply.kube import paths
from ztp_apply.kube.client import Client
from ztp_apply.kube.discovery import kind_topic
from ztp_apply.kube.rules import replies
from ztp_apply.kube.rules.replies import Reply, Response
from ztp_apply.kube.rules.writes import Write
from ztp_apply.kube.watches import Phase
from ztp_apply.model import kinds, redact
from ztp_apply.model.objects import SECRET, SUBSCRIPTION, Json
from ztp_apply.model.outcome import (
    LOST_DATA,
    SERVER_TROUBLE,
    Cause,
    Mode,
    Outcome,
    Pace,
    Reason,
    Subject,
    Topic,
    failed,
    waiting,
)
from ztp_apply.payload.manifest import Manifest
from ztp_apply.payload.plan import Copies, Layer
from ztp_apply.state.context import Context
from ztp_apply.state.row import RowState


@dataclass
class Target:
    context: Context
    manifest: Manifest
    resource: paths.Resource
    namespace: str
    copies: Copies = field(default_factory=Copies)
    layers: list[Layer] = field(default_factory=list)  # what to compare with the live object
    warnings: list[Cause] = field(default_factory=list)
    remark: str = ""  # for the message of a success
    _declared: Json | None = None

    @property
    def declared(self) -> Json:
        """The manifest's body, in the namespace that it has on this cluster."""
        if self._declared is None:
            self._declared = self.manifest.body()
            self._declared["metadata"].pop("namespace", None)
            if self.namespace:
                self._declared["metadata"]["namespace"] = self.namespace
        return self._declared

    def declaring(self, body: Json) -> "Target":
        """The same attempt, with another body."""
        return replace(self, _declared=body)

    @property
    def state(self) -> RowState:
        return self.context.state(self.manifest)

    @property
    def client(self) -> Client:
        return self.context.client

    @property
    def collection(self) -> str:
        return self.resource.path(self.namespace)

    @property
    def path(self) -> str:
        return self.resource.path(self.namespace, self.manifest.name)

    @property
    def topic(self) -> Topic:
        return self.resource.topic(self.namespace, self.manifest.name)

    def subject(self, **known: Any) -> Subject:
        return Subject(*self.manifest.group_kind, self.namespace, **known)

    def olm_subject(self, name: str) -> Subject | None:
        """If the object of that name is OLM's to bring about: what to ask the diagnosis."""
        if self.manifest.group_kind.group != SUBSCRIPTION.group:
            return None
        known = {
            SUBSCRIPTION.kind: self.subject(subscription=name),
            "ClusterServiceVersion": self.subject(csv=(self.namespace, name)),
            "Operator": self.subject(operator=name),
        }
        return known.get(self.manifest.kind)

    def warn(self, reason: Reason, message: str) -> None:
        self.warnings.append(Cause(reason, message))

    @property
    def is_strict(self) -> bool:
        return self.context.settings.strict or self.manifest.options.is_strict

    def strict_failure(self) -> Outcome | None:
        if not self.is_strict:
            return None
        fatal = LOST_DATA if self.context.settings.strict else {Reason.UNKNOWN_FIELD}
        lost = [cause for cause in (*self.manifest.warnings, *self.warnings) if cause.reason in fatal]
        return failed(lost[0].reason, "; ".join(dict.fromkeys(c.message for c in lost))) if lost else None

    def get(self) -> Response:
        response = self.client.get(self.path)
        if response.found and self.manifest.group_kind == SECRET:
            redact.remember_secret(response.body)
        return response

    def live(self) -> Json | Outcome | None:
        """The object; None if it surely does not exist; else the wait that not knowing calls for."""
        response = self.get()
        if response.found:
            return response.body
        return None if response.reply.not_found else self.unanswered(response)

    def unanswered(self, response: Response) -> Outcome:
        return response.wait() if response.is_unconfirmed else self.refused(response.reply)

    def namespace_missing(self) -> Outcome:
        topic = paths.NAMESPACES.topic(name=self.namespace)
        return waiting(Reason.NAMESPACE_MISSING, f"namespace {self.namespace} does not exist yet", topic)

    def refused(self, reply: Reply) -> Outcome:
        """The wait that a failed request about this object calls for."""
        outcome, cluster = replies.outcome_of(reply), self.context.cluster
        if outcome.reason is Reason.NAMESPACE_MISSING:
            watch = cluster.watches.running(paths.NAMESPACES.collection)
            # If the watch already has the namespace, no event is coming.
            is_late = watch and watch.phase is Phase.FOLLOWING and not watch.lacks("", self.namespace)
            return replace(self.namespace_missing(), pace=Pace.BACKOFF if is_late else Pace.WATCHED)
        if outcome.reason is Reason.NAMESPACE_TERMINATING:
            return replace(outcome, topics=(paths.NAMESPACES.topic(name=self.namespace),))
        if outcome.reason is Reason.KIND_NOT_SERVED:
            cluster.discovery.invalidate(self.resource.api_version, self.manifest.kind)
            return replace(outcome, topics=(kind_topic(self.resource.api_version, self.manifest.kind),))
        if outcome.reason is Reason.WEBHOOK_UNAVAILABLE:
            # Without a webhook's name, the diagnosis would take the kind for missing.
            outcome = replace(
                outcome, subject=self.subject(webhook=replies.uncallable_webhook(reply) or "(conversion)")
            )
        return replace(outcome, webhook_namespace=replies.webhook_namespace(reply))


def send(target: Target, write: Write, due: str) -> Reply | Outcome:
    """The server's reply, or an Outcome if nothing was sent. `due` is what a late start says instead."""
    context, state = target.context, target.state
    if failure := target.strict_failure():
        return failure
    if context.mode is Mode.VERIFY_ONLY:
        return waiting(Reason.NOT_IN_PLACE, due)
    if context.mode is Mode.DRY_RUN:
        result = dry_run(target, write, target.is_strict)
        state.was_dry_run |= isinstance(result, Reply) and result.ok
        return result
    reply = target.client.send(write, strict=target.is_strict)
    target.warnings += replies.warnings_of(reply)
    if reply.ok or replies.reason_for(reply) in SERVER_TROUBLE:
        state.wrote_at = context.loop.now()
        context.cache.invalidate(target.topic)
    return reply


def dry_run(target: Target, write: Write, strict: bool = False) -> Reply | Outcome:
    """A server-side dry run, in any mode. An Outcome if this kind has none."""
    if target.manifest.group_kind in kinds.IGNORE_DRY_RUN:
        return waiting(
            Reason.CANNOT_CHECK_YET, f"the server would carry out a dry run of a {target.manifest.kind}"
        )
    reply = target.client.send(write, dry_run=True, strict=strict)
    target.warnings += replies.warnings_of(reply)
    return reply
