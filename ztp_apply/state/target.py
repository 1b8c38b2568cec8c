"""A target is one manifest's place on the cluster during one attempt, and sends all the attempt's writes."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

from ztp_apply.kube import paths
from ztp_apply.kube.client import Client
from ztp_apply.kube.discovery import kind_topic
from ztp_apply.kube.rules import replies
from ztp_apply.kube.rules.replies import Reply, Response
from ztp_apply.kube.rules.writes import Write
from ztp_apply.kube.watches import Phase
from ztp_apply.model import kinds, outcome, redact
from ztp_apply.model.objects import SECRET, SUBSCRIPTION, Json
from ztp_apply.model.outcome import Blocked, Cause, Mode, Pace, Reason, Subject, Topic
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
    copies: Copies
    was_applied: bool  # This copy has succeeded before, or a late start takes it that it has.
    layers: list[Layer] = field(default_factory=list)  # These are compared with the live object.
    warnings: list[Cause] = field(default_factory=list)
    remark: str = ""  # This is added to the message of a success.
    record_loads: int = 0  # The record had been loaded this often when this attempt first looked at it.
    is_unsafe_to_repeat: bool = False  # If this is set, a write goes out only while the record is this pod's.
    _declared: Json | None = None

    @property
    def declared(self) -> Json:
        """Return the manifest's body, in the namespace that it has on this cluster."""
        if self._declared is None:
            self._declared = self.manifest.body()
            self._declared["metadata"].pop("namespace", None)
            if self.namespace:
                self._declared["metadata"]["namespace"] = self.namespace
        return self._declared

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
        """Return what to ask the OLM diagnosis about the named object, or None if it is not OLM's."""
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

    @property
    def refuses_loss(self) -> bool:
        """Return True unless the user has chosen to store an object even if fields are lost."""
        return self.is_strict or not self.manifest.options.only_warns

    def check_nothing_is_lost(self) -> None:
        """Raise if a warning says that a field would be lost, unless the user has accepted that."""
        if not (self.warnings or self.manifest.warnings) or not self.refuses_loss:
            return
        lost = [
            cause for cause in (*self.manifest.warnings, *self.warnings) if cause.reason in outcome.LOST_DATA
        ]
        if lost:
            raise self._loss(lost[0].reason, "; ".join(dict.fromkeys(cause.message for cause in lost)))

    def _loss(self, reason: Reason, message: str) -> Blocked:
        """Return the failure of a strict run, or else a wait: a CRD may still change and know the field."""
        is_strict = self.is_strict if reason is Reason.UNKNOWN_FIELD else self.context.settings.strict
        if is_strict:
            return Blocked(outcome.failed(reason, message))
        return Blocked(outcome.waiting(reason, message)).amended(pace=Pace.REJECTED)

    def get(self) -> Response:
        """Read the object. A Secret's values are remembered, so that no message prints them."""
        response = self.client.get(self.path)
        if response.found and self.manifest.group_kind == SECRET:
            redact.remember_secret(response.body)
        return response

    def live(self) -> Json | None:
        """Return the object, or None if it surely does not exist. Raise Blocked if that is unknown."""
        response = self.get()
        if not (response.found or response.reply.not_found):
            raise self.unanswered(response)
        return response.body_or_none

    def await_watches(self, *resources: paths.Resource) -> None:
        """Start the watches on these resources, and wait until the server has answered each one's list."""
        starting = []
        for resource in resources:
            watch = self.context.cluster.watches.ensure(resource.collection)
            if not (watch.listed or watch.failure):
                starting.append(resource.topic())
        if starting:
            raise Blocked(outcome.tentative("starting a watch", *starting))

    def send(self, write: Write, due: str = "a write is still due", is_fenced: bool = False) -> Reply:
        """Send the write, or only dry run it in a dry run. A late start reports `due` instead.

        A fenced write asks whether the record is this pod's only once the server has its headers.
        """
        self.check_nothing_is_lost()
        if self.context.mode is Mode.VERIFY_ONLY:
            raise Blocked(outcome.waiting(Reason.NOT_IN_PLACE, due))
        if self.context.mode is Mode.DRY_RUN:
            reply = self.dry_run(write, self.refuses_loss)
            self.state.was_dry_run |= reply.ok
            return reply
        await_claim = partial(self.context.progress.record.await_claim, self.record_loads)
        if self.is_unsafe_to_repeat and not is_fenced:
            await_claim()
        reply = self.client.send(
            write, strict=self.refuses_loss, before_body=await_claim if is_fenced else None
        )
        self.warnings += replies.warnings_of(reply)
        if reply.ok or replies.reason_for(reply) in outcome.SERVER_TROUBLE:
            self.state.wrote_at = self.context.loop.now()
            self.context.cache.invalidate(self.topic)
        return reply

    def dry_run(self, write: Write, strict: bool = False) -> Reply:
        """Send the write as a server-side dry run, whatever the mode."""
        if self.manifest.group_kind in kinds.IGNORE_DRY_RUN:
            message = f"the server would carry out a dry run of a {self.manifest.kind}"
            raise Blocked(outcome.waiting(Reason.CANNOT_CHECK_YET, message))
        reply = self.client.send(write, dry_run=True, strict=strict)
        self.warnings += replies.warnings_of(reply)
        return reply

    def unanswered(self, response: Response) -> Blocked:
        """Return the wait for a read that has told nothing about the object."""
        is_about_rights = response.is_unconfirmed or response.denied
        return response.error() if is_about_rights else self.refused(response.reply)

    def namespace_missing(self) -> Blocked:
        topic = paths.NAMESPACES.topic(name=self.namespace)
        message = f"namespace {self.namespace} does not exist yet"
        return Blocked(outcome.waiting(Reason.NAMESPACE_MISSING, message, topic))

    def refused(self, reply: Reply) -> Blocked:
        """Return the wait or failure that a failed request about this object calls for."""
        obstacle = Blocked(replies.outcome_of(reply))
        cluster = self.context.cluster
        match obstacle.outcome.reason:
            case Reason.NAMESPACE_MISSING:
                # If the watch already has the namespace, no event is coming.
                watch = cluster.watches.running(paths.NAMESPACES.collection)
                is_late = watch and watch.phase is Phase.FOLLOWING and not watch.lacks("", self.namespace)
                return self.namespace_missing().amended(pace=Pace.BACKOFF if is_late else Pace.WATCHED)
            case Reason.UNKNOWN_FIELD:
                return self._loss(Reason.UNKNOWN_FIELD, reply.message)
            case Reason.NAMESPACE_TERMINATING:
                return obstacle.amended(topics=(paths.NAMESPACES.topic(name=self.namespace),))
            case Reason.KIND_NOT_SERVED:
                cluster.discovery.invalidate(self.resource.api_version, self.manifest.kind)
                return obstacle.amended(topics=(kind_topic(self.resource.api_version, self.manifest.kind),))
            case Reason.WEBHOOK_UNAVAILABLE:
                # Without a webhook's name, the diagnosis would take the kind for missing.
                webhook = replies.uncallable_webhook(reply) or "(conversion)"
                obstacle.amended(subject=self.subject(webhook=webhook))
        return obstacle.amended(webhook_namespace=replies.webhook_namespace(reply))
