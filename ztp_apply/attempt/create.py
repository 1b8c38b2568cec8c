"""Creates the object, or finds that it exists. A create needs no look first, so it is one request."""

from dataclasses import replace

from ztp_apply.attempt import holds, new_kind, run_once, turns
from ztp_apply.attempt.owner import owner_reference, owners_are_gone
from ztp_apply.attempt.prerequisites import bind_to_prerequisites
from ztp_apply.attempt.rules.marking import marked
from ztp_apply.attempt.rules.pruning import dropped_fields
from ztp_apply.existing.policy import handle_existing
from ztp_apply.kube.rules import writes
from ztp_apply.kube.rules.looks import Look
from ztp_apply.kube.rules.replies import Reply, may_hide_existing
from ztp_apply.model.objects import Json, format_path, name_of, with_metadata
from ztp_apply.model.options import OnExisting, Wait
from ztp_apply.model.outcome import Outcome, Reason, State, skipped, waiting
from ztp_apply.target.act import carry_out
from ztp_apply.target.history import Placed, placed
from ztp_apply.target.target import Target

_DUE = "it does not exist"


def place(target: Target) -> Placed | Outcome:
    if obstacle := holds.nothing_can_be_there(target):
        return obstacle
    unbound = bind_to_prerequisites(target)
    if unbound and target.manifest.options.on_existing is not OnExisting.KEEP:
        return unbound  # a merge would write the dangling reference too
    body = unbound or holds.first_hold(target) or _body(target)
    if isinstance(body, Outcome):
        return _unless_it_exists(target, body)
    if holds.may_be_charged_in_vain(target):
        look = target.look()
        if look.found and holds.namespace_is_active(target) is not False:
            return _found(target, look.body)
        if look.unknown and not look.is_doubted:
            return target.unanswered(look)
    return run_once.earlier_run(target) or _create(target, body)


def _body(target: Target) -> Json | Outcome:
    owner = owner_reference(target)
    if isinstance(owner, Outcome):
        return owner
    return marked(target.declared, target.context.settings.payload_id, owner)


def _create(target: Target, body: Json) -> Placed | Outcome:
    reply = _apply_to_new_kind(target, body) or carry_out(
        target, writes.create(target.collection, body), _DUE
    )
    if isinstance(reply, Outcome):
        return _unless_it_exists(target, reply)
    if reply.ok and name_of(reply.body) == target.manifest.name:
        return placed(reply.body, State.CREATED, Reason.CREATED)
    run_once.note_refusal(target, reply)
    if reply.body.get("reason") == "AlreadyExists":
        return _it_exists(target, reply)
    if may_hide_existing(reply):
        # Of these refusals, only validation is sure to come after the namespace's admission.
        return _unless_it_exists(target, target.refused(reply), namespace_is_active=reply.status == 422)
    return target.refused(reply)


def _apply_to_new_kind(target: Target, body: Json) -> Reply | None:
    """The server sleeps 2 s on a POST to a brand-new CRD, but not on an apply. None leaves it to a POST.

    Apply reads null differently from POST, so a body that may hold one does not take the short cut.
    Nor does a strict run: under some schemas an apply drops an unknown field and says nothing.
    """
    if (
        not new_kind.holds_posts(target)
        or b"null" in target.manifest.encoded
        or target.context.settings.strict
    ):
        return None
    write = writes.apply(target.path, with_metadata(body, resourceVersion=writes.CREATE_ONLY))
    reply = carry_out(target, write, _DUE)
    if isinstance(reply, Outcome):
        return None
    if reply.ok:
        for path in dropped_fields(body, reply.body):
            target.warn(Reason.UNKNOWN_FIELD, f'unknown field "{format_path(path)}"')
    exists = reply.status == 409 and reply.body.get("reason") == "Conflict"
    return reply if reply.status in (201, 429) or exists else None


def _unless_it_exists(
    target: Target, obstacle: Outcome, namespace_is_active: bool = False
) -> Placed | Outcome:
    """Whatever stands in the way of a create does not matter if the object is there."""
    if not target.resource.can_be_read:
        return obstacle
    look = target.look()
    if look.found:
        return _found(target, look.body, namespace_is_active)
    if look.reply.not_found:
        return obstacle
    if look.denied and obstacle.reason not in (Reason.NOT_IN_PLACE, Reason.NOT_CREATED_YET):
        return obstacle
    return target.unanswered(look)


def _it_exists(target: Target, refusal: Reply) -> Placed | Outcome:
    if not target.resource.can_be_read:
        return skipped(Reason.ALREADY_EXISTS, "it exists, and its kind cannot be read back")
    look = target.look()
    if look.found:
        return _found(target, look.body, namespace_is_active=True)
    if "object is being deleted" in refusal.message:
        return waiting(Reason.BEING_DELETED, refusal.message)
    if look.reply.not_found:
        return replace(target.refused(refusal), message="it existed, and has gone since")
    return _not_compared(target, look) or target.unanswered(look)


def _not_compared(target: Target, look: Look) -> Outcome | None:
    """That it exists is all that the defaults ask for."""
    options = target.manifest.options
    asks_for_more = (
        options.on_existing is not OnExisting.KEEP or options.wait is not Wait.NONE or options.soak
    )
    if look.denied and not asks_for_more and not target.manifest.defines:
        return skipped(Reason.NOT_COMPARED, f"it exists, but cannot be compared: {look.reply.message}")
    return None


def _found(target: Target, live: Json, namespace_is_active: bool = False) -> Placed | Outcome:
    is_active = namespace_is_active or holds.namespace_is_active(target)
    if isinstance(is_active, Outcome):
        return is_active
    if not is_active:
        target.warn(Reason.NOT_COMPARED, "the Job may not read its namespace, which could be terminating")
    if going := owners_are_gone(target, live):
        return going
    turns.leave_to_later_copies(target)
    return handle_existing(target, live)
