"""One attempt at one manifest, from top to bottom: locate, preflight, create or compare, wait.

A step that cannot give its value raises Blocked. The worker reports that outcome, and ends.
"""

from dataclasses import replace

from ztp_apply.attempt import create, delete, preflight
from ztp_apply.attempt.preflight import Verb
from ztp_apply.attempt.rules import end_state
from ztp_apply.done import jobs, search, soak
from ztp_apply.done.waiter import StatusWaiter, Waiter
from ztp_apply.existing import compare, crd_upgrade
from ztp_apply.kube.discovery import not_served
from ztp_apply.loop import describe_bug
from ztp_apply.model import kinds, redact
from ztp_apply.model.objects import CRD, SECRET, Json, is_terminating, name_of, uid_of
from ztp_apply.model.options import Management
from ztp_apply.model.outcome import (
    LOST_DATA,
    Blocked,
    Cause,
    Mode,
    NothingToDo,
    Outcome,
    Reason,
    State,
    Subject,
    failed,
    or_outcome,
    skipped,
    waiting,
)
from ztp_apply.olm.webhooks import requeue_on_webhook_change
from ztp_apply.payload.manifest import Manifest
from ztp_apply.payload.plan import REMOVALS, Copies
from ztp_apply.state.context import Context
from ztp_apply.state.row import RowPhase, Stored, Written
from ztp_apply.state.target import Target

_LONGEST_MESSAGE = 3000
_LONGEST_WARNING = 500
_MOST_WARNINGS = 20


def attempt(context: Context, manifest: Manifest, waiter: Waiter) -> Outcome:
    """Make one attempt at the manifest. It always returns an outcome, even after a bug."""
    try:
        return presentable(or_outcome(_attempt, context, manifest, waiter), manifest)
    except Exception as bug:
        return failed(Reason.INTERNAL_ERROR, describe_bug(bug))


def _attempt(context: Context, manifest: Manifest, waiter: Waiter) -> Outcome:
    _skip_if_not_wanted(context, manifest)
    target = locate(context, manifest)
    outcome = or_outcome(_carry_out, target, waiter)
    if manifest.options.soak:
        soak.restart_after(target.state, outcome)
    outcome = _unless_dry_run_is_to_blame(target, outcome)
    if outcome.state is State.WAITING and outcome.webhook_namespace is not None:
        outcome = requeue_on_webhook_change(target, outcome, preflight.crd_of(target))
    if target.remark and outcome.state.succeeded:
        outcome = replace(outcome, message="; ".join(filter(None, (outcome.message, target.remark))))
    return replace(outcome, namespace=target.namespace, warnings=(*target.state.warnings, *target.warnings))


def _skip_if_not_wanted(context: Context, manifest: Manifest) -> None:
    options = manifest.options
    if options.management is Management.UNMANAGED:
        raise NothingToDo(skipped(Reason.UNMANAGED, "its management state is Unmanaged"))
    if options.versions and not options.versions.includes(context.version()):
        version = ".".join(map(str, context.version()))
        message = f"the cluster's version, {version}, is outside {options.versions.text}"
        raise NothingToDo(skipped(Reason.OUTSIDE_VERSION_RANGE, message))


def locate(context: Context, manifest: Manifest) -> Target:
    """Asks discovery where the manifest's kind is served, and the plan what later waves have left of it."""
    discovery = context.cluster.discovery
    resource = discovery.lookup(manifest.api_version, manifest.kind)
    if not resource and manifest.options.deletes:
        resource = discovery.in_any_version(manifest.api_version, manifest.kind)
    copies = _copies(context, manifest, not resource or resource.namespaced)
    if later := end_state.superseded_by(manifest, copies, is_served=bool(resource)):
        who = "its removal" if context.plan.turn_of(later) == REMOVALS else f"wave {later.wave}"
        raise NothingToDo(skipped(Reason.SUPERSEDED, f"superseded by {who}"))
    if not resource and manifest.options.deletes:
        raise NothingToDo(replace(delete.ABSENT, message="its kind does not exist"))
    if not resource:
        raise Blocked(_without_its_kind(context, manifest))
    namespace = context.plan.namespace_of(manifest) if resource.namespaced else ""
    if resource.namespaced and not namespace:
        message = f"{manifest.place}: it has no metadata.namespace, and ZTP_NAMESPACE is not set"
        raise Blocked(failed(Reason.NAMESPACE_REQUIRED, message))
    if manifest.rival and not resource.namespaced:
        message = f"defined more than once, and the copies differ: {manifest.place}, {manifest.rival}"
        raise Blocked(failed(Reason.DUPLICATE, message))
    return Target(context, end_state.with_remaining_wait(manifest, copies), resource, namespace, copies)


def _carry_out(target: Target, waiter: Waiter) -> Outcome:
    """Return the row's success. Anything short of that is raised."""
    if target.manifest.options.deletes:
        return delete.delete(target)
    target.fail_if_strict()
    if not target.manifest.name:
        return _observe(target, waiter)
    state = target.state
    if state.written:  # An earlier attempt has made the write. What has gone since is not brought back.
        written = state.written
        live = target.live()
    else:
        written, live = _write(target)
    if not state.was_dry_run:  # What was only tried never becomes ready.
        _wait(target, waiter, written, live)
    return written.outcome()


def _observe(target: Target, waiter: Waiter) -> Outcome:
    """Wait for any object that matches a manifest without a name."""
    assert isinstance(waiter, StatusWaiter)
    target.state.phase = RowPhase.WAITING
    try:
        found = search.await_match(target, waiter)
    except search.NoMatch:
        if jobs.has_run_before(target):
            return jobs.RAN_BEFORE
        raise
    return Outcome(State.UNCHANGED, Reason.ALREADY_EXISTS, f"{name_of(found)} matches")


def _write(target: Target) -> Stored:
    state = target.state
    state.phase = RowPhase.WRITING
    try:
        result = _create_or_compare(target)
    finally:
        target.fail_if_strict()  # An object that exists can have drawn a warning too.
    state.written = result.written
    state.warnings = tuple(target.warnings)
    return result


def _wait(target: Target, waiter: Waiter, written: Written, live: Json | None) -> None:
    if live is None or uid_of(live) != written.uid:
        waiter.when_gone(target, written.uid, None)
    elif is_terminating(live):
        waiter.when_gone(target, written.uid, live)
    else:
        target.state.phase = RowPhase.STORED
        waiter.finish_writing(target, live)
        target.state.phase = RowPhase.WAITING
        waiter.await_done(target, live)


def _create_or_compare(target: Target) -> Stored:
    preflight.check(target, Verb.GET)
    result = create.create(target)
    if isinstance(result, Stored):
        return result
    preflight.check_is_staying(target, result.live, result.namespace_is_active)
    target.layers = end_state.layers(target.manifest, target.declared, target.copies)
    preview = compare.compare(target, result.live)
    if isinstance(preview, Stored):
        return preview
    if preview.changes:
        preflight.check(target, Verb.UPDATE)
    merge = crd_upgrade.upgrade if target.manifest.group_kind == CRD else compare.merge
    return merge(target, preview)


def _copies(context: Context, manifest: Manifest, is_namespaced: bool) -> Copies:
    plan = context.plan
    others = context.for_this_version(plan.copies(manifest, is_namespaced))
    own, begun = plan.turn_of(manifest), max(plan.turn_of(manifest), context.progress.begun)
    copies = Copies(
        tuple(copy for copy in others if plan.turn_of(copy) < own),
        tuple(copy for copy in others if own < plan.turn_of(copy) <= begun),
        tuple(copy for copy in others if begun < plan.turn_of(copy)),
    )
    if unwritten := next((copy for copy in copies.earlier if context.state(copy).was_dry_run), None):
        raise Blocked(waiting(Reason.CANNOT_CHECK_YET, f"wave {unwritten.wave} would change it first"))
    return copies


def _without_its_kind(context: Context, manifest: Manifest) -> Outcome:
    outcome = not_served(manifest.api_version, manifest.kind)
    if successor := kinds.replacement_for(manifest.api_version, manifest.kind):
        message = f"{outcome.message.removesuffix(' yet')}, which {successor} has replaced"
        return replace(outcome, message=message)
    if kinds.is_built_in(manifest.group_kind.group):  # which no operator brings
        return outcome
    if crd := context.plan.definitions.get(manifest.group_kind):
        return replace(outcome, message=f"{outcome.message}; the payload's {crd.title} defines it")
    return replace(outcome, subject=Subject(*manifest.group_kind, context.plan.namespace_of(manifest)))


def _unless_dry_run_is_to_blame(target: Target, outcome: Outcome) -> Outcome:
    """A dry run judges a resource by the schema that the real run would have replaced by then."""
    context = target.context
    if context.mode is not Mode.DRY_RUN or outcome.reason not in (Reason.INVALID, Reason.UNKNOWN_FIELD):
        return outcome
    crd = context.plan.definitions.get(target.manifest.group_kind)
    if crd is None or not crd.options.on_existing.merges:
        return outcome
    if (written := context.state(crd).written) and written.state is not State.MERGED:
        return outcome
    message = f"the payload upgrades its CRD, and until then: {outcome.message}"
    return waiting(Reason.CANNOT_CHECK_YET, message)


def presentable(outcome: Outcome, manifest: Manifest) -> Outcome:
    """Without secrets, which servers and webhooks echo, and short enough for the status."""
    if not (outcome.message or outcome.warnings):
        return outcome
    secrets = redact.secret_values(manifest.body()) if manifest.group_kind == SECRET else None
    warnings = sorted(dict.fromkeys(outcome.warnings), key=lambda cause: cause.reason not in LOST_DATA)
    if cut := warnings[_MOST_WARNINGS:]:
        warnings[_MOST_WARNINGS:] = [Cause(cut[0].reason, f"and {len(cut)} more warnings")]
    shown = tuple(Cause(reason, redact.clean(text, _LONGEST_WARNING, secrets)) for reason, text in warnings)
    return replace(outcome, message=redact.clean(outcome.message, _LONGEST_MESSAGE, secrets), warnings=shown)
