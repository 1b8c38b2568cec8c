"""The verifier: is one object in place, as declared, and done? It never writes.

A late start asks this of every row, and reports the answer. The final check asks it of every row that has
succeeded, and mends what is no longer so. The only difference is that the final check knows what the Job
has written, and so need not compare an object that nobody has touched since.
"""

from ztp_apply.attempt import delete, owners, preflight
from ztp_apply.attempt.rules import end_state
from ztp_apply.done.waiter import Waiter
from ztp_apply.existing import compare
from ztp_apply.existing.rules import managers
from ztp_apply.existing.rules.difference import in_words
from ztp_apply.model.objects import Json, is_terminating, resource_version_of, uid_of
from ztp_apply.model.options import OnExisting
from ztp_apply.model.outcome import Blocked, Outcome, Reason, State, waiting
from ztp_apply.state.row import Stored, Written
from ztp_apply.state.target import Target


class Gone(Blocked):
    """The object is absent, is being deleted, or was replaced by another of its name."""

    def __init__(self, message: str) -> None:
        super().__init__(waiting(Reason.NOT_IN_PLACE, message))


class Reverted(Blocked):
    """The object lacks declared fields, or it exists although it is to be deleted."""

    def __init__(self, message: str) -> None:
        super().__init__(waiting(Reason.NOT_IN_PLACE, message))


def verify_by_name(target: Target, waiter: Waiter) -> Outcome:
    """Read the object and verify it. The final check lists a whole kind instead."""
    if not target.resource.can_be_read:
        raise Gone("its kind cannot be read back")
    if target.manifest.options.deletes:
        return verify(target, waiter, target.live())
    live = waiter.find_earlier(target)
    preflight.check(target, preflight.Verb.GET)
    live = live or target.live()
    if live:
        preflight.check_namespace_is_staying(target)
    return verify(target, waiter, live)


def verify(target: Target, waiter: Waiter, live: Json | None) -> Outcome:
    """Return the row's success, or raise Gone, Reverted or the wait that is left.

    `live` may be only the object's metadata, unless the row is awaited.
    """
    if target.manifest.options.deletes:
        return _verify_absent(target, live)
    written = target.state.written
    if live is None:
        raise Gone("it does not exist")
    if written and uid_of(live) != written.uid:
        raise Gone("it was replaced by another object of its name")
    if is_terminating(live) or owners.owners_are_gone(target, live):
        raise Gone("it is being deleted" if is_terminating(live) else "its owner has gone")
    if written:
        _verify_fields_are_kept(target, live, written)
    if not written or target.manifest.is_awaited:
        written = written or _compare(target, live)
        target.state.written = written
        waiter.finish_writing(target, live)
        waiter.await_done(target, live)
    return written.outcome()


def _verify_absent(target: Target, live: Json | None) -> Outcome:
    if live is None:
        return delete.await_absence(target)
    delete.check_may_go(target, live)
    writer = next(iter(managers.writers(live)), "somebody")
    was_deleted = target.context.progress.was_applied(target.manifest)
    raise Reverted(f"{writer} has created it again" if was_deleted else "its removal is still due")


def _compare(target: Target, live: Json) -> Written:
    """Compare an object that this try has not seen before."""
    _lay_out(target, live)
    result = compare.compare(target, live)
    target.check_nothing_is_lost()
    if isinstance(result, Stored):
        return result.written
    if result.changes and result.refusal:
        raise compare.refused(target, live, result.refusal)
    if result.changes:
        raise Reverted(f"a merge is still due for {in_words(result.changes)}")
    return compare.unchanged(live).written


def _verify_fields_are_kept(target: Target, sighted: Json, written: Written) -> None:
    """Compare an object again if somebody has written to it. Under keep, a difference is no fault."""
    if target.manifest.options.on_existing is OnExisting.KEEP or written.state is State.SKIPPED:
        return
    # A later copy that has created the object has given it only its own fields.
    may_lack_earlier_fields = target.copies.earlier and written.state is State.CREATED
    if resource_version_of(sighted) == written.version and not may_lack_earlier_fields:
        return
    is_only_metadata = sighted.get("kind") != target.manifest.kind
    live = target.live() if is_only_metadata else sighted
    if live is None:
        raise Gone("it does not exist")
    _lay_out(target, live)
    changes = compare.undone(target, live)
    if changes:
        raise Reverted(f"{managers.last_writer(live, changes[0].path)} has changed {in_words(changes)}")


def _lay_out(target: Target, live: Json) -> None:
    """Work out what the object is to be compared with."""
    is_kept = target.manifest.options.on_existing is OnExisting.KEEP
    try:
        owners.bind_uids(target, live if is_kept else None)
    except Blocked as obstacle:
        if obstacle.outcome.is_unanswered:
            raise
        raise Gone(obstacle.outcome.message) from None
    target.layers = end_state.layers(target.manifest, target.declared, target.copies, target.was_applied)
