"""One manifest's place on the cluster, for the length of one attempt."""

from dataclasses import dataclass, field, replace
from typing import Any

from ztp_apply.kube import paths
from ztp_apply.kube.client import Client
from ztp_apply.kube.group_version import kind_topic
from ztp_apply.kube.rules.looks import Look
from ztp_apply.kube.rules.replies import Reply, classify, uncallable_webhook
from ztp_apply.kube.watch import Phase
from ztp_apply.model import redact
from ztp_apply.model.objects import SECRET, Json
from ztp_apply.model.outcome import LOST_DATA, Cause, Outcome, Pace, Reason, Subject, Topic, failed, waiting
from ztp_apply.payload.manifest import Manifest
from ztp_apply.target.context import Context
from ztp_apply.target.history import History


@dataclass
class Target:
    context: Context
    manifest: Manifest
    resource: paths.Resource
    namespace: str
    warnings: list[Cause] = field(default_factory=list)
    _declared: Json | None = None

    @property
    def declared(self) -> Json:
        """This attempt's own copy of the manifest."""
        if self._declared is None:
            self._declared = self.manifest.body()
            self._declared["metadata"].pop("namespace", None)
            if self.namespace:
                self._declared["metadata"]["namespace"] = self.namespace
        return self._declared

    @property
    def history(self) -> History:
        return self.context.history(self.manifest)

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

    def warn(self, reason: Reason, message: str) -> None:
        self.warnings.append(Cause(reason, message))

    def strict_failure(self) -> Outcome | None:
        if not self.context.settings.strict:
            return None
        lost = [cause for cause in (*self.manifest.warnings, *self.warnings) if cause.reason in LOST_DATA]
        return failed(lost[0].reason, "; ".join(dict.fromkeys(c.message for c in lost))) if lost else None

    def look(self) -> Look:
        look = self.client.look(self.path)
        if look.found and self.manifest.group_kind == SECRET:
            redact.remember_secret(look.body)
        return look

    def live(self) -> Json | Outcome | None:
        """The object; None if it surely does not exist; else the wait that not knowing calls for."""
        look = self.look()
        if look.found:
            return look.body
        return None if look.reply.not_found else self.unanswered(look)

    def unanswered(self, look: Look) -> Outcome:
        return look.wait() if look.is_doubted else self.refused(look.reply)

    def namespace_missing(self) -> Outcome:
        topic = paths.NAMESPACES.topic(name=self.namespace)
        return waiting(Reason.NAMESPACE_MISSING, f"namespace {self.namespace} does not exist yet", topic)

    def refused(self, reply: Reply) -> Outcome:
        """The wait that a failed request about this object calls for."""
        outcome, cluster = classify(reply), self.context.cluster
        if outcome.reason is Reason.NAMESPACE_MISSING:
            watch = cluster.watches.running(paths.NAMESPACES.collection)
            # If the watch already has the namespace, no event is coming.
            is_late = watch and watch.phase is Phase.FOLLOWING and not watch.lacks("", self.namespace)
            return replace(self.namespace_missing(), pace=Pace.BACKOFF if is_late else Pace.WATCHED)
        if outcome.reason is Reason.NAMESPACE_TERMINATING:
            return replace(outcome, topics=(paths.NAMESPACES.topic(name=self.namespace),))
        if outcome.reason is Reason.KIND_NOT_SERVED:
            cluster.discovery.doubt(self.resource.api_version, self.manifest.kind)
            return replace(outcome, topics=(kind_topic(self.resource.api_version, self.manifest.kind),))
        if outcome.reason is Reason.WEBHOOK_UNAVAILABLE:
            return replace(outcome, subject=self.subject(webhook=uncallable_webhook(reply)))
        return outcome
