"""One attempt at one manifest, from top to bottom: locate, preflight, create or compare, wait.

Each step gives a value, or an Outcome that ends the attempt. A worker reports that, and ends.
"""

from dataclasses import replace

from ztp_apply.attempt import create, delete, owners, preflight, wave_copies
from ztp_apply.attempt.preflight import Verb
from ztp_apply.attempt.rules import end_state
from ztp_apply.done import soak, wait
from ztp_apply.existing import compare, crd_upgrade
from ztp_apply.kube.discovery import Unserved
from ztp_apply.kube.paths import Resource
from ztp_apply.loop import describe_bug
from ztp_apply.model import kinds, redact
from ztp_apply.model.objects import CRD, SECRET
from ztp_apply.model.options import Management, OnExisting
from ztp_apply.model.outcome import LOST_DATA, Cause, Outcome, Reason, State, Subject, failed, skipped
from ztp_apply.olm.webhooks import requeue_on_webhook_change
from ztp_apply.payload.manifest import Manifest
from ztp_apply.state.context import Context, not_served, outside_version_range
from ztp_apply.state.row import Placed
from ztp_apply.state.target import Target

_LONGEST_MESSAGE = 3000
_LONGEST_WARNING = 500
_MOST_WARNINGS = 20


def attempt(context: Context, manifest: Manifest) -> Outcome:
    """Always reports, even after a bug."""
    try:
        return presentable(_attempt(context, manifest), manifest)
    except Exception as bug:
        return failed(Reason.INTERNAL_ERROR, describe_bug(bug))


def _attempt(context: Context, manifest: Manifest) -> Outcome:
    if manifest.options.management is Management.UNMANAGED:
        return skipped(Reason.UNMANAGED, "its management state is Unmanaged")
    if outcome := outside_version_range(context, manifest):
        return outcome
    target = locate(context, manifest)
    if isinstance(target, Outcome):
        return target
    if manifest.options.deletes:
        outcome = soak.after_deletion(target, delete.delete(target))
    else:
        outcome = wave_copies.unless_dry_run_is_to_blame(target, _apply(target))
    if outcome.state is State.WAITING and outcome.webhook_namespace is not None:
        outcome = requeue_on_webhook_change(target, outcome, preflight.crd_of(target))
    if target.remark and outcome.state.succeeded:
        outcome = replace(outcome, message="; ".join(filter(None, (outcome.message, target.remark))))
    return replace(outcome, namespace=target.namespace, warnings=(*target.state.warnings, *target.warnings))


def locate(context: Context, manifest: Manifest) -> Target | Outcome:
    """Asks discovery where the manifest's kind is served, and the plan what later waves have left of it."""
    resource = context.cluster.discovery.lookup(manifest.api_version, manifest.kind)
    found = _without_its_kind(context, manifest, resource) if isinstance(resource, Unserved) else resource
    copies = wave_copies.copies_of(context, manifest, isinstance(found, Outcome) or found.namespaced)
    if isinstance(copies, Outcome):
        return copies
    if later := end_state.superseded_by(manifest, copies):
        return wave_copies.superseded(context, later)
    if isinstance(found, Outcome):
        # A later wave may have retired this version of the kind.
        moved = (copy for copy in copies.later if copy.api_version != manifest.api_version)
        later = next(moved, None) if found.reason is Reason.KIND_NOT_SERVED else None
        return wave_copies.superseded(context, later) if later else found
    namespace = context.plan.namespace_of(manifest) if found.namespaced else ""
    if found.namespaced and not namespace:
        message = f"{manifest.place}: it has no metadata.namespace, and ZTP_NAMESPACE is not set"
        return failed(Reason.NAMESPACE_REQUIRED, message)
    if manifest.rival and not found.namespaced:
        places = f"{manifest.place}, {manifest.rival}"
        return failed(Reason.DUPLICATE, f"defined more than once, and the copies differ: {places}")
    return Target(context, end_state.with_remaining_wait(manifest, copies), found, namespace, copies)


def _apply(target: Target) -> Outcome:
    state = target.state
    if failure := target.strict_failure():
        return failure
    if not target.manifest.name:
        return wait.for_any(target)
    if state.written:  # an earlier attempt got this far
        return wait.resume(target, state.written)
    placed = _create_or_compare(target)
    if failure := target.strict_failure():  # an object that exists can have drawn a warning too
        return failure
    if isinstance(placed, Outcome):
        return placed
    state.written, state.warnings = placed.written, tuple(target.warnings)
    if state.was_dry_run:
        return placed.written.outcome()
    return wait.outstanding(target, placed) or placed.written.outcome()


def _create_or_compare(target: Target) -> Placed | Outcome:
    if obstacle := preflight.check(target, Verb.GET):
        return obstacle
    body = owners.with_live_uids(target)
    if not isinstance(body, Outcome):
        target = target.declaring(body)
        obstacle = preflight.check(target, Verb.CREATE)
    elif target.manifest.options.on_existing is OnExisting.KEEP:
        obstacle = body
    else:  # a merge would write the dangling reference too
        return body

    result = create.unless_it_exists(target, obstacle) if obstacle else create.create(target)
    if not isinstance(result, create.Exists):
        return result
    if obstacle := preflight.is_going(target, result.live, result.namespace_is_active):
        return obstacle
    target.layers = end_state.layers(target.manifest, target.declared, target.copies)
    preview = compare.compare(target, result.live)
    if not isinstance(preview, compare.Preview):
        return preview
    if preview.changes and (obstacle := preflight.check(target, Verb.UPDATE)):
        return obstacle
    if target.manifest.group_kind == CRD:
        return crd_upgrade.upgrade(target, preview)
    return compare.merge(target, preview)


def _without_its_kind(context: Context, manifest: Manifest, answer: Unserved) -> Resource | Outcome:
    if manifest.options.deletes and not answer.error:
        return delete.in_another_version(context, manifest)
    outcome = not_served(manifest.api_version, manifest.kind, answer)
    if answer.error:
        return outcome
    if successor := kinds.replacement_for(manifest.api_version, manifest.kind):
        message = f"the server has no kind {manifest.kind} in {manifest.api_version}"
        return replace(outcome, message=f"{message}, which {successor} has replaced")
    if kinds.is_built_in(manifest.group_kind.group):  # which no operator brings
        return outcome
    if crd := context.plan.definitions.get(manifest.group_kind):
        return replace(outcome, message=f"{outcome.message}; the payload's {crd.title} defines it")
    return replace(outcome, subject=Subject(*manifest.group_kind, context.plan.namespace_of(manifest)))


def presentable(outcome: Outcome, manifest: Manifest) -> Outcome:
    """Without secrets, which servers and webhooks echo, and short enough for the status."""
    if not (outcome.message or outcome.warnings):
        return outcome
    own_values = redact.secret_values(manifest.body()) if manifest.group_kind == SECRET else None

    def clean(text: str, most: int) -> str:
        return redact.shorten(redact.scrub(text, own_values), most)

    warnings = sorted(dict.fromkeys(outcome.warnings), key=lambda cause: cause.reason not in LOST_DATA)
    if cut := warnings[_MOST_WARNINGS:]:
        warnings[_MOST_WARNINGS:] = [Cause(cut[0].reason, f"and {len(cut)} more warnings")]
    return replace(
        outcome,
        message=clean(outcome.message, _LONGEST_MESSAGE),
        warnings=tuple(Cause(reason, clean(text, _LONGEST_WARNING)) for reason, text in warnings),
    )
