"""Writes a merge that the server has previewed, as an update of the very version that it was made from."""

from dataclasses import replace

from ztp_apply.existing.preview import Preview, declaration_of, paths_to_replace, work_out
from ztp_apply.existing.rules import refusals
from ztp_apply.existing.rules.difference import changed_sections, in_words
from ztp_apply.kube.rules import writes
from ztp_apply.kube.rules.replies import Reply, reason_for
from ztp_apply.model.objects import CRD, Json, dig, is_terminating, uid_of, with_metadata
from ztp_apply.model.options import REPLACE, OnExisting
from ztp_apply.model.outcome import Outcome, Reason, State, failed, waiting
from ztp_apply.target.act import carry_out
from ztp_apply.target.history import Placed, placed
from ztp_apply.target.target import Target

# A busy object is written between two of its changes. Each try follows the last at once, and has no dry
# run in it, so the gap that it needs is no longer than the write itself.
_TRIES = 12
_BOOKKEEPING = {("status",), *(("metadata", k) for k in ("generation", "managedFields", "resourceVersion"))}


def write(target: Target, preview: Preview) -> Placed | Outcome:
    fields, wanted = in_words(preview.changes), preview.wanted
    for _ in range(_TRIES):
        metadata = {key: value for key, value in wanted["metadata"].items() if key != "managedFields"}
        update = writes.update(target.path, wanted | {"metadata": metadata})
        reply = carry_out(target, update, f"a merge is still due for {fields}")
        if isinstance(reply, Outcome):
            return reply
        if reply.ok:
            message = f"it differs in {fields}" if target.history.was_rehearsed else f"set {fields}"
            return placed(reply.body, State.MERGED, Reason.MERGED, message)
        if reason_for(reply) is not Reason.CONFLICT:
            return refused(target, preview.live, reply)
        if not (again := _made_again(target, preview)):
            break
        wanted = again
    return waiting(Reason.CONFLICT, "it has changed since it was read, so the merge is made again")


def _made_again(target: Target, preview: Preview) -> Json | None:
    """The merge for the object as it is now. None if that takes a new preview."""
    live = target.live()
    if not isinstance(live, dict) or uid_of(live) != uid_of(preview.live) or is_terminating(live):
        return None
    moved = set(changed_sections(preview.live, live)) - _BOOKKEEPING
    if target.manifest.group_kind == CRD:  # its check holds for one spec and its stored versions
        stored = ("status", "storedVersions")
        if moved or dig(live, *stored) != dig(preview.live, *stored):
            return None
    if not moved:
        status = {"status": live["status"]} if "status" in live else {}
        return with_metadata(preview.wanted | status, resourceVersion=live["metadata"]["resourceVersion"])
    if target.manifest.options.on_existing is OnExisting.EXTEND:  # which entries are new is the server's word
        return None
    wanted = work_out(target, live, declaration_of(target, live))
    return None if isinstance(wanted, Outcome) else wanted


def refused(target: Target, live: Json, reply: Reply) -> Outcome:
    if refusals.is_immutable(reply):
        return failed(Reason.IMMUTABLE_FIELD, reply.message)
    outcome = target.refused(reply)
    if outcome.reason is not Reason.INVALID:
        return outcome
    if paths := paths_to_replace(target, live, declaration_of(target, live), reply):
        advice = f'the merge keeps fields that do not fit; {REPLACE}: "{", ".join(paths)}" would drop them'
        return replace(outcome, message=f"{advice}: {outcome.message}")
    return outcome
