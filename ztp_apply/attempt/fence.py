"""Keeps an older pod's create from landing after a newer pod has gone on.

An update or a delete has a precondition, but a create has none. That is harmless while the object lasts, as
a late create conflicts. It is not harmless for a Job that removes itself, or an object that a later wave
deletes: a pod that was frozen could bring it back. So such a create is fenced by the server's own clock.

1. The record says that the create is on its way.
2. The pod sends the headers, and the server starts the request's timeout.
3. The pod checks that the record is still its own, and only then sends the body.

A newer pod that takes the record finds the mark, and leaves the object alone for as long as that timeout.
By then the create has landed, or never will.
"""

from ztp_apply.done import jobs
from ztp_apply.kube.transport import SERVER_TIMEOUT
from ztp_apply.model.objects import CREATED_BY, text_at
from ztp_apply.model.outcome import Blocked, Mode, Reason, waiting
from ztp_apply.state.target import Target

_LONGEST_FLIGHT = SERVER_TIMEOUT + 2  # What the server has handed to etcd in time may land a little later.


def is_needed(target: Target) -> bool:
    """Return True if the object may go after its create, so that a late one would bring it back."""
    has_a_record = target.context.mode is Mode.APPLY and target.context.progress.record.is_kept
    if not has_a_record or target.manifest.options.deletes:
        return False
    is_deleted_later = any(copy.options.deletes for copy in (*target.copies.later, *target.copies.to_come))
    return is_deleted_later or jobs.has_ttl(target)


def outlast_earlier_create(target: Target) -> None:
    """Wait until no create that an earlier try has sent for this object can still land."""
    context = target.context
    progress = context.progress
    if not (target.is_unsafe_to_repeat or is_needed(target)):
        return
    progress.record.await_loaded()
    if not progress.has_earlier_create_in_flight(target.manifest):
        return
    progress.record.await_claim(target.record_loads)  # From here on, no older pod starts another.
    deadline = context.deadline("older pod", _LONGEST_FLIGHT)
    if context.loop.now() < deadline and not _has_landed(target):
        message = f"an earlier try may still be creating it, for up to {_LONGEST_FLIGHT}s"
        raise Blocked(waiting(Reason.AWAITING_TURN, message, target.topic)).amended(retry_by=deadline)
    progress.end_create(target.manifest)


def _has_landed(target: Target) -> bool:
    """Return True if the payload has made the object. A fenced create is only sent for one that is absent."""
    created_by = text_at(target.live(), "metadata", "annotations", CREATED_BY)
    return created_by == target.context.settings.payload_id
