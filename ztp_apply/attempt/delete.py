"""Removal and on-existing: delete. A deletion fails if it would take along an object that is to stay."""

from ztp_apply.attempt import cascade, preflight
from ztp_apply.done import soak
from ztp_apply.existing.compare import yields_to_acm
from ztp_apply.kube.rules import writes
from ztp_apply.model.objects import CREATED_BY, NAMESPACE, Json, dig, is_terminating, listing, text_at, uid_of
from ztp_apply.model.options import MANAGEMENT_STATE, ON_EXISTING
from ztp_apply.model.outcome import Blocked, NothingToDo, Outcome, Reason, State, failed, skipped, waiting
from ztp_apply.state.row import RowPhase, Written
from ztp_apply.state.target import Target

ABSENT = Outcome(State.DELETED, Reason.ALREADY_ABSENT, "it does not exist")
_ANNOTATED = f"annotated {MANAGEMENT_STATE}: Removed in the payload"
_DELETED = Outcome(State.DELETED, Reason.DELETED)


def delete(target: Target) -> Outcome:
    """Delete the object, and wait until it is gone."""
    state = target.state
    options = target.manifest.options
    if not target.resource.can_be_read:
        _skip_unless_annotated(target)
        raise Blocked(failed(Reason.REMOVAL_REFUSED, "not deleted: its kind can only be created"))
    live = target.live()
    was_recreated = live and state.written and uid_of(live) != state.written.uid
    # A removal is only about the object that this payload has made.
    if live is None or (was_recreated and target.manifest.is_removal and not options.soak):
        state.phase = RowPhase.WAITING
        return await_absence(target)
    if was_recreated:
        state.written = None
        state.phase = RowPhase.WRITING
        raise Blocked(waiting(Reason.BEING_DELETED, "it was deleted, and somebody has made it again"))
    if state.written:
        raise Blocked(_still_going(target, live))
    state.phase = RowPhase.WRITING
    if options.soak:
        soak.restart(state)
    check_may_go(target, live)
    if not is_terminating(live):
        preflight.check(target, preflight.Verb.DELETE)
        reply = target.send(writes.delete(target.path, uid_of(live)))
        if not (reply.ok or reply.not_found):
            raise target.refused(reply)
    state.written = Written(State.DELETED, Reason.DELETED, "", uid_of(live))
    if not target.manifest.is_removal:  # The next step of a removal needs the object to be gone.
        state.phase = RowPhase.WAITING
    return _DELETED if state.was_dry_run else delete(target)


def await_absence(target: Target) -> Outcome:
    """Return the success of an object that is absent, once it has stayed so for its soak."""
    if target.manifest.options.soak:
        soak.await_time(target.context, target.state, target.manifest.options.soak, target.topic)
    return _DELETED if target.state.written else ABSENT


def check_may_go(target: Target, live: Json) -> None:
    """Raise if the object is to be left alone after all, or cannot go without taking another along."""
    payload_id = target.context.settings.payload_id
    is_ours = text_at(live, "metadata", "annotations", CREATED_BY) == payload_id
    if target.copies.later and (is_ours or not target.context.settings.mark_created):
        # This deletion is new in the payload, but a later wave has made its own object already.
        raise NothingToDo(skipped(Reason.SUPERSEDED, f"superseded by wave {target.copies.later[0].wave}"))
    if target.manifest.is_removal and not is_ours:
        message = f"left alone: it is not marked {CREATED_BY}: {payload_id}"
        target.warn(Reason.NOT_CREATED_HERE, f"{message}; to delete it, annotate it {ON_EXISTING}: delete")
        raise NothingToDo(skipped(Reason.NOT_CREATED_HERE, message))
    if yields_to_acm(target, target.manifest, live):
        target.warn(Reason.SUPERSEDED, "not deleted again: ACM's policy controller has written it since")
        raise NothingToDo(skipped(Reason.SUPERSEDED, "superseded by ACM's policy controller"))
    _skip_unless_annotated(target)
    if is_terminating(live):
        return  # There is nothing left to decide.
    cost = cascade.cost_of_deleting(target)
    if cost:
        stays = f"is not {_ANNOTATED}" if cost.lacks_annotation else "the payload wants to stay"
        message = f"not deleted: it would take along {cost.title}, which {stays}"
        raise Blocked(failed(Reason.REMOVAL_REFUSED, message))
    cascade.await_passing_jobs(target)


def _skip_unless_annotated(target: Target) -> None:
    if cascade.needs_annotation(target.manifest):
        message = f"it would take other objects with it, so it goes only if {_ANNOTATED}"
        raise NothingToDo(skipped(Reason.REMOVAL_NEEDS_ANNOTATION, message))


def _still_going(target: Target, live: Json) -> Outcome:
    finalizers = [*(dig(live, "metadata", "finalizers") or [])]
    if target.manifest.group_kind == NAMESPACE:
        finalizers += dig(live, "spec", "finalizers") or []
    held_by = f", held by the finalizers {listing(finalizers)}" if finalizers else ""
    return waiting(Reason.BEING_DELETED, f"it is not gone yet{held_by}", target.topic)
