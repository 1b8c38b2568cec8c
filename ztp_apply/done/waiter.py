"""A waiter says when a row is done. This module has the two that serve any kind.

Each row gets one waiter when the run starts: see `kinds.py`. A waiter holds no state. Each of its methods
returns once its condition holds, and until then raises Blocked with the reason to show.
"""

from ztp_apply.done import soak
from ztp_apply.done.rules import declared, pools
from ztp_apply.done.rules.readiness import has_rule, needs, readiness
from ztp_apply.done.rules.verdict import NOT_OBSERVED, READY, ReadinessState
from ztp_apply.kube.client import METADATA
from ztp_apply.kube.paths import Resource
from ztp_apply.kube.rules.replies import Reply
from ztp_apply.model import kinds, objects
from ztp_apply.model.duration import parse_timestamp
from ztp_apply.model.objects import Json, name_of
from ztp_apply.model.options import OnMissing, Wait
from ztp_apply.model.outcome import Blocked, Outcome, Reason, State, Topic, failed, waiting
from ztp_apply.payload.manifest import Manifest
from ztp_apply.state.target import Target

_TIME_TO_SPEAK = 30


class Waiter:
    """For an object that is done as soon as it is stored, which is the default."""

    failure_reason = Reason.OPERATOR_FAILED

    def resources_to_watch(self, target: Target) -> tuple[Resource, ...]:
        """Return the resources that a wait for this object is sure to watch."""
        return (target.resource,)

    def find_earlier(self, target: Target) -> Json | None:
        """Return the object if a second create could do harm, and an earlier one has made it."""
        return None

    def before_create(self, target: Target, body: Json) -> None:
        """Do what has to be done just before the create is sent."""

    def after_create(self, target: Target, reply: Reply) -> None:
        """Take note of the server's reply to the create."""

    def finish_writing(self, target: Target, live: Json) -> None:
        """Wait for what other rows' writes rely on, such as that a CRD is served."""

    def await_state(self, target: Target, live: Json) -> None:
        """Wait until the object is in the state that the manifest asks for."""

    def await_done(self, target: Target, live: Json) -> None:
        """Wait for the state, and then for the soak."""
        self.await_state(target, live)
        if target.manifest.options.soak:
            soak.await_no_lapse(
                target, live, lambda past: self.was_done(target.manifest, past), self.topics(target, live)
            )

    def when_gone(self, target: Target, uid: str, last_state: Json | None) -> None:
        """Judge an object that was deleted during its wait. Returning says that it is done all the same."""
        if target.manifest.options.on_missing is OnMissing.CREATE:
            raise Blocked(failed(Reason.DISAPPEARED, "it was deleted before it became ready"))
        target.state.reset()
        raise Blocked(waiting(Reason.NOT_CREATED_YET, "it was deleted, and is awaited anew"))

    def has_finished(self, target: Target) -> bool:
        """Return True for an object that has run to its end, and so stays done when it is cleaned up."""
        return False

    def was_done(self, manifest: Manifest, past: Json) -> bool:
        """Judge a past state of the object, by that state alone."""
        return True

    def topics(self, target: Target, live: Json) -> tuple[Topic, ...]:
        """Return everything whose change could end the object's being done."""
        return (target.resource.topic(target.namespace, name_of(live)),)


class StatusWaiter(Waiter):
    """For an object that has to be ready, have a condition, or have the status that its manifest declares."""

    def await_state(self, target: Target, live: Json) -> None:
        if target.manifest.options.wait is Wait.NONE:  # A later wave has ended this copy's wait.
            return
        try:
            self.await_status(target, live)
        except Blocked as obstacle:
            if obstacle.outcome.state is State.WAITING and not obstacle.outcome.is_unanswered:
                obstacle.amended(subject=target.olm_subject(name_of(live)))
            if obstacle.outcome.topics:  # The object itself may change or go, whatever else it waits for.
                obstacle.amended(topics=tuple(dict.fromkeys((target.topic, *obstacle.outcome.topics))))
            raise

    def await_status(self, target: Target, live: Json) -> None:
        """Wait for the object's own status. A kind whose status can mislead adds to this."""
        if target.manifest.options.wait is Wait.STATUS:
            self._await_declared_status(target, live)
        else:
            self._await_ready(target, live)

    def was_done(self, manifest: Manifest, past: Json) -> bool:
        options = manifest.options
        if options.wait is Wait.STATUS:
            return declared.matches(manifest, {"status": manifest.declared_status()}, past)
        return (
            options.wait is Wait.NONE or readiness(manifest.group_kind, past, options.wait_condition) == READY
        )

    def topics(self, target: Target, live: Json) -> tuple[Topic, ...]:
        others = needs(target.manifest.group_kind, live) if awaits_readiness(target.manifest) else []
        own = super().topics(target, live)
        return (*own, *(other.resource.topic(other.namespace, other.name) for other in others))

    def failure_details(self, target: Target, live: Json) -> str:
        """Return what to add to the message of an object that has failed for good."""
        return ""

    def not_as_declared(self, target: Target, live: Json, difference: str) -> Outcome:
        """Return the outcome for a status that differs, with what the object itself says is wrong."""
        kind = target.manifest.group_kind
        complaint = declared.complaint(kind, target.manifest.declared_status(), live)
        if complaint.progress is ReadinessState.FAILED:
            return self._failure(target, live, f"{complaint.message}; {difference}")
        if complaint.progress is ReadinessState.DEGRADED:
            return waiting(complaint.reason, f"{complaint.message}; {difference}", target.topic)
        says_more = kind != objects.SUBSCRIPTION and complaint.message.rpartition(": ")[2] not in difference
        message = f"{difference}; {complaint.message}" if says_more else difference
        return waiting(Reason.NOT_AS_DECLARED, message, target.topic)

    def _await_declared_status(self, target: Target, live: Json) -> None:
        status = target.manifest.declared_status()
        wanted = {"status": status}
        if not declared.matches(target.manifest, wanted, live):
            raise Blocked(self.not_as_declared(target, live, declared.shortfall(wanted, live)))
        if declared.is_outdated(status, live):
            raise Blocked(waiting(Reason.NOT_READY, NOT_OBSERVED.message, target.topic))

    def _await_ready(self, target: Target, live: Json) -> None:
        kind = target.manifest.group_kind
        needed = needs(kind, live) if awaits_readiness(target.manifest) else []
        paths = [other.resource.path(other.namespace, other.name) for other in needed]
        others = [target.client.get(path).body_or_none for path in paths]
        verdict = readiness(kind, live, target.manifest.options.wait_condition, others)
        if verdict.progress is ReadinessState.FAILED:
            raise Blocked(self._failure(target, live, verdict.message))
        if verdict != READY:
            raise Blocked(waiting(verdict.reason, verdict.message, *self.topics(target, live)))
        has_own_rule = has_rule(kind) or kind in pools.INPUTS  # Node configuration is judged by its pools.
        if not (live.get("status") or has_own_rule or kinds.is_built_in(kind.group)):
            if target.resource.has_status:
                _await_first_status(target, live)
            target.remark = "taken as ready only because it has no status"

    def _failure(self, target: Target, live: Json, message: str) -> Outcome:
        if not target.manifest.name:  # It is one of many, and another that matches may still come.
            return waiting(Reason.DEGRADED, message, target.topic)
        return failed(self.failure_reason, message + self.failure_details(target, live))


def _await_first_status(target: Target, live: Json) -> None:
    """Give the operator of a new resource time to speak, as its first word may be that it has failed."""
    context = target.context
    key = "first status", objects.uid_of(live)
    if not context.has_deadline(key):
        response = target.client.get(target.resource.path(target.namespace, name_of(live)), accept=METADATA)
        created_at = parse_timestamp(objects.text_at(live, "metadata", "creationTimestamp"))
        if response.unknown:
            raise response.error()
        # Both times are the server's, in whole seconds, so the true age may be a second less.
        age = max(0, response.reply.served_at - created_at - 1)
        context.deadline(key, _TIME_TO_SPEAK - age)
    deadline = context.deadline(key, _TIME_TO_SPEAK)
    if context.loop.now() < deadline:
        message = f"it has no status yet, and its operator gets {_TIME_TO_SPEAK}s to write one"
        raise Blocked(waiting(Reason.NOT_READY, message, target.topic, retry_by=deadline))


def awaits_readiness(manifest: Manifest) -> bool:
    """Return True for `wait: ready`, as opposed to one condition or a declared status."""
    return manifest.options.wait is Wait.READY and not manifest.options.wait_condition
