"""One attempt at one manifest, from top to bottom: locate, preflight, create or compare, wait.

A step that cannot give its value raises Blocked. The worker reports that outcome, and ends.
"""

from dataclasses import replace

from ztp_apply.attempt import cascade, create, delete, fence, preflight
from ztp_apply.attempt.locate import locate
from ztp_apply.attempt.preflight import Verb
from ztp_apply.attempt.rules import end_state
from ztp_apply.attempt.verify import verify_by_name
from ztp_apply.done import jobs, search, soak
from ztp_apply.done.waiter import StatusWaiter, Waiter
from ztp_apply.existing import compare, crd_upgrade
from ztp_apply.loop import describe_bug
from ztp_apply.model import redact
from ztp_apply.model.objects import CRD, SECRET, Json, is_terminating, name_of, uid_of
from ztp_apply.model.options import Management, OnMissing
from ztp_apply.model.outcome import (
    LOST_DATA,
    Blocked,
    Cause,
    Mode,
    NothingToDo,
    Outcome,
    Reason,
    State,
    failed,
    or_outcome,
    skipped,
    waiting,
)
from ztp_apply.olm.webhooks import requeue_on_webhook_change
from ztp_apply.payload import faults
from ztp_apply.payload.findings import Code
from ztp_apply.payload.manifest import Manifest
from ztp_apply.state.context import Context
from ztp_apply.state.row import RowPhase, Stored, Written, generation_of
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
    if not _is_sent_to_the_server(manifest):
        _fail_if_invalid(manifest)
    _skip_if_not_wanted(context, manifest)
    target = locate(context, manifest)
    outcome = or_outcome(_carry_out, target, waiter)
    if outcome.state is State.DIFFERS or outcome.reason is Reason.NOT_COMPARED:
        _fail_if_invalid(manifest)  # The object is left alone, so the server's refusal has not counted.
    if manifest.options.soak:
        soak.restart_after(target.state, outcome)
    outcome = _unless_dry_run_is_to_blame(target, outcome)
    if outcome.state is State.WAITING and outcome.webhook_namespace is not None:
        outcome = requeue_on_webhook_change(target, outcome, preflight.crd_of(target))
    if target.remark and outcome.state.succeeded:
        outcome = replace(outcome, message="; ".join(filter(None, (outcome.message, target.remark))))
    return replace(outcome, namespace=target.namespace, warnings=(*target.state.warnings, *target.warnings))


def _is_sent_to_the_server(manifest: Manifest) -> bool:
    options = manifest.options
    is_only_observed = options.on_missing is OnMissing.WAIT and not options.on_existing.merges
    return options.management is Management.MANAGED and not (options.deletes or is_only_observed)


def _fail_if_invalid(manifest: Manifest) -> None:
    """Fail a manifest in which `check` finds an error. A deletion of a misspelt name would seem done."""
    error = None if manifest.options.only_warns else faults.first_error(manifest)
    if error:
        reason = Reason.UNKNOWN_FIELD if error.code is Code.UNKNOWN_FIELD else Reason.INVALID
        raise Blocked(failed(reason, error.message))


def _skip_if_not_wanted(context: Context, manifest: Manifest) -> None:
    options = manifest.options
    if options.management is Management.UNMANAGED:
        raise NothingToDo(skipped(Reason.UNMANAGED, "its management state is Unmanaged"))
    if options.versions and not options.versions.includes(context.version()):
        version = ".".join(map(str, context.version()))
        message = f"the cluster's version, {version}, is outside {options.versions.text}"
        raise NothingToDo(skipped(Reason.OUTSIDE_VERSION_RANGE, message))


def _carry_out(target: Target, waiter: Waiter) -> Outcome:
    """Return the row's success. Anything short of that is raised."""
    manifest = target.manifest
    if not manifest.options.deletes:
        target.check_nothing_is_lost()
    _watch_first(target, waiter)
    if not manifest.name:
        return _observe(target, waiter)
    if target.context.mode is Mode.VERIFY_ONLY:
        return verify_by_name(target, waiter)
    state = target.state
    if not state.written:
        fence.outlast_earlier_create(target)
    if manifest.options.deletes:
        return delete.delete(target)
    if state.written:  # An earlier attempt has made the write. What has gone since is not brought back.
        written = state.written
        live = _watched(target, written) or target.live()
    else:
        written, live = _write(target, waiter)
    if not state.was_dry_run:  # What was only tried never becomes ready.
        _wait(target, waiter, written, live)
    return written.outcome()


def _watch_first(target: Target, waiter: Waiter) -> None:
    """Start the watches of a row that is bound to wait, before the row reads anything.

    A watch that starts later cannot tell what it has missed, so the row would have to read everything again.
    """
    options = target.manifest.options
    awaits_anothers_object = options.on_missing is OnMissing.WAIT and target.manifest.is_awaited
    if target.context.mode is Mode.APPLY and (options.soak or awaits_anothers_object):
        target.await_watches(*waiter.resources_to_watch(target))


def _watched(target: Target, written: Written) -> Json | None:
    """Return the object from its watch, which saves a request, if the watch has seen the Job's write.

    A soak compares resourceVersions, so it needs the server's latest.
    """
    watched = target.context.cluster.watches.whole_objects(target.resource.collection)
    if watched is None or target.manifest.options.soak:
        return None
    seen = watched.get((target.namespace, target.manifest.name))
    is_current = seen and uid_of(seen) == written.uid and 0 < written.generation <= generation_of(seen)
    return seen if is_current else None


def _observe(target: Target, waiter: Waiter) -> Outcome:
    """Wait for any object that matches a manifest without a name."""
    assert isinstance(waiter, StatusWaiter)
    target.state.phase = RowPhase.WAITING
    try:
        found = search.await_match(target, waiter)
    except search.NoMatch as miss:
        if waiter.has_finished(target):
            return jobs.RAN_BEFORE
        _blame_an_unread_record(target, miss.outcome)
        raise
    if target.context.mode is Mode.APPLY and cascade.is_taken_away_later(target, found):
        target.context.progress.spend(target.manifest)
    return Outcome(State.UNCHANGED, Reason.ALREADY_EXISTS, f"{name_of(found)} matches")


def _blame_an_unread_record(target: Target, miss: Outcome) -> None:
    """Wait for the record as well, if only it can tell whether an earlier try has taken the match away."""
    record = target.context.progress.record
    if record.is_loaded or target.context.mode is not Mode.APPLY or not cascade.may_lose_its_match(target):
        return
    try:
        record.await_loaded()
    except Blocked as unread:
        message = f"{unread.outcome.message}; {miss.message}"
        raise unread.amended(message=message, topics=(*unread.outcome.topics, *miss.topics)) from None


def _write(target: Target, waiter: Waiter) -> Stored:
    state = target.state
    state.phase = RowPhase.WRITING
    try:
        result = _create_or_compare(target, waiter)
    finally:
        target.check_nothing_is_lost()  # An object that exists can have drawn a warning too.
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


def _create_or_compare(target: Target, waiter: Waiter) -> Stored:
    earlier = waiter.find_earlier(target)
    preflight.check(target, Verb.GET)
    result = create.Exists(earlier) if earlier else create.create(target, waiter)
    if isinstance(result, Stored):
        return result
    if not result.namespace_is_active:
        preflight.check_namespace_is_staying(target)
    preflight.check_is_staying(target, result.live)
    target.layers = end_state.layers(target.manifest, target.declared, target.copies, target.was_applied)
    preview = compare.compare(target, result.live)
    if isinstance(preview, Stored):
        return preview
    if preview.changes:
        preflight.check(target, Verb.UPDATE)
    merge = crd_upgrade.upgrade if target.manifest.group_kind == CRD else compare.merge
    return merge(target, preview)


def _unless_dry_run_is_to_blame(target: Target, outcome: Outcome) -> Outcome:
    """Excuse a resource that a dry run has judged by a schema which the real run would have replaced."""
    context = target.context
    if context.mode is not Mode.DRY_RUN or outcome.reason not in (Reason.INVALID, Reason.UNKNOWN_FIELD):
        return outcome
    crd = context.plan.definitions.get(target.manifest.group_kind)
    if crd is None or not crd.options.on_existing.merges:
        return outcome
    written = context.state(crd).written
    if written and written.state is not State.MERGED:
        return outcome
    message = f"the payload upgrades its CRD, and until then: {outcome.message}"
    return waiting(Reason.CANNOT_CHECK_YET, message)


def presentable(outcome: Outcome, manifest: Manifest) -> Outcome:
    """Return the outcome without secrets, which servers and webhooks echo, and cut to fit the status."""
    if not (outcome.message or outcome.warnings):
        return outcome
    secrets = redact.secret_values(manifest.body()) if manifest.group_kind == SECRET else None
    warnings = sorted(dict.fromkeys(outcome.warnings), key=lambda cause: cause.reason not in LOST_DATA)
    cut = warnings[_MOST_WARNINGS:]
    if cut:
        warnings[_MOST_WARNINGS:] = [Cause(cut[0].reason, f"and {len(cut)} more warnings")]
    shown = tuple(Cause(reason, redact.clean(text, _LONGEST_WARNING, secrets)) for reason, text in warnings)
    return replace(outcome, message=redact.clean(outcome.message, _LONGEST_MESSAGE, secrets), warnings=shown)
