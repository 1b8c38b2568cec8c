"""The first step of an attempt: where the manifest's object is, and what other waves have left of it."""

from dataclasses import replace
from itertools import takewhile

from ztp_apply.attempt import delete
from ztp_apply.attempt.rules import end_state
from ztp_apply.done import soak
from ztp_apply.kube.discovery import kind_topic, not_served
from ztp_apply.kube.paths import Resource
from ztp_apply.model import kinds
from ztp_apply.model.outcome import (
    Blocked,
    Mode,
    NothingToDo,
    Outcome,
    Reason,
    Subject,
    failed,
    skipped,
    waiting,
)
from ztp_apply.payload.manifest import Manifest
from ztp_apply.payload.plan import REMOVALS, Copies
from ztp_apply.record.rules.undoing import needs_record
from ztp_apply.state.context import Context
from ztp_apply.state.row import RowPhase
from ztp_apply.state.target import Target

_NO_COPIES = Copies()


def locate(context: Context, manifest: Manifest, only_to_read: bool = False) -> Target:
    """Return the manifest's target. Raise NothingToDo if a later wave has superseded the manifest.

    A caller that may write first waits for the record, if that write would be unsafe to repeat.
    """
    record_loads = context.progress.record.loads
    discovery = context.cluster.discovery
    resource = discovery.lookup(manifest.api_version, manifest.kind)
    if not resource and manifest.options.deletes:
        resource = discovery.in_any_version(manifest.api_version, manifest.kind)
    copies = _NO_COPIES
    was_applied = False
    if len(context.plan.turns) > 1:
        was_applied = context.mode is Mode.VERIFY_ONLY or context.progress.was_applied(manifest)
        copies = _copies(context, manifest, was_applied, not resource or resource.namespaced)
    is_unsafe_to_repeat = (
        copies != _NO_COPIES and context.mode is Mode.APPLY and needs_record(manifest, copies)
    )
    if is_unsafe_to_repeat and not only_to_read:
        _await_record(context, manifest, copies, record_loads)
    _skip_if_superseded(context, manifest, copies, bool(resource), was_applied)
    if not resource and manifest.options.deletes:
        raise _absent_with_its_kind(context, manifest)
    if not resource:
        raise Blocked(_kind_not_served(context, manifest))
    return Target(
        context,
        end_state.with_remaining_wait(manifest, copies) if copies.later else manifest,
        resource,
        _namespace(context, manifest, resource),
        copies,
        was_applied,
        record_loads=record_loads,
        is_unsafe_to_repeat=is_unsafe_to_repeat,
    )


def _copies(context: Context, manifest: Manifest, was_applied: bool, is_namespaced: bool) -> Copies:
    plan = context.plan
    others = context.for_this_version(plan.copies(manifest, is_namespaced))
    if not others:
        return _NO_COPIES
    position = sum(plan.turn_of(copy) < plan.turn_of(manifest) for copy in others)
    begun = max(
        (index + 1 for index, copy in enumerate(others) if context.progress.has_begun(copy)), default=0
    )
    if manifest.options.on_existing.merges and not manifest.options.deletes:
        following = takewhile(lambda copy: not copy.options.deletes, others[position:])
        for index, copy in enumerate(following, start=position + 1):
            if context.progress.position_has_begun(copy):
                begun = max(begun, index)
    copies = end_state.arranged(manifest, others, position, begun, was_applied)
    for copy in copies.earlier:
        if context.state(copy).was_dry_run:
            raise Blocked(waiting(Reason.CANNOT_CHECK_YET, f"wave {copy.wave} would change it first"))
    return copies


def _await_record(context: Context, manifest: Manifest, copies: Copies, record_loads: int) -> None:
    """Wait until the record says that this copy has begun, and that the earlier ones are done."""
    context.progress.await_saved([*copies.earlier, manifest])
    context.progress.record.check_is_current(record_loads)


def _skip_if_superseded(
    context: Context, manifest: Manifest, copies: Copies, is_served: bool, was_applied: bool
) -> None:
    if not manifest.name and len(context.plan.turns) > 1 and context.progress.is_spent(manifest):
        context.progress.await_spent(manifest)
        message = "superseded by a later wave, which changes or deletes the object that it has found"
        raise NothingToDo(skipped(Reason.SUPERSEDED, message))
    later = end_state.superseded_by(manifest, copies, is_served, was_applied) if copies.later else None
    if later:
        turn = "its removal" if context.plan.turn_of(later) == REMOVALS else f"wave {later.wave}"
        raise NothingToDo(skipped(Reason.SUPERSEDED, f"superseded by {turn}"))


def _namespace(context: Context, manifest: Manifest, resource: Resource) -> str:
    if not resource.namespaced:
        if manifest.rival:
            message = f"defined more than once, and the copies differ: {manifest.place}, {manifest.rival}"
            raise Blocked(failed(Reason.DUPLICATE, message))
        return ""
    namespace = context.plan.namespace_of(manifest)
    if not namespace:
        message = f"{manifest.place}: it has no metadata.namespace, and ZTP_NAMESPACE is not set"
        raise Blocked(failed(Reason.NAMESPACE_REQUIRED, message))
    return namespace


def _absent_with_its_kind(context: Context, manifest: Manifest) -> NothingToDo:
    """Soak the absence like any other, as the kind and the object may arrive meanwhile."""
    if manifest.options.soak:
        state = context.state(manifest)
        state.phase = RowPhase.WAITING
        soak.await_time(
            context, state, manifest.options.soak, kind_topic(manifest.api_version, manifest.kind)
        )
    return NothingToDo(replace(delete.ABSENT, message="its kind does not exist"))


def _kind_not_served(context: Context, manifest: Manifest) -> Outcome:
    outcome = not_served(manifest.api_version, manifest.kind)
    successor = kinds.replacement_for(manifest.api_version, manifest.kind)
    if successor:
        message = f"{outcome.message.removesuffix(' yet')}, which {successor} has replaced"
        return replace(outcome, message=message)
    if kinds.is_built_in(manifest.group_kind.group):  # No operator brings such a kind.
        return outcome
    crd = context.plan.definitions.get(manifest.group_kind)
    if crd:
        return replace(outcome, message=f"{outcome.message}; the payload's {crd.title} defines it")
    return replace(outcome, subject=Subject(*manifest.group_kind, context.plan.namespace_of(manifest)))
