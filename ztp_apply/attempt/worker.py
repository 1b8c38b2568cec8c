"""One attempt at one manifest: discovery, then create. A worker reports and ends."""

from dataclasses import replace

from ztp_apply.attempt import turns
from ztp_apply.attempt.create import place
from ztp_apply.attempt.delete import remove, remove_unserved
from ztp_apply.done import soak
from ztp_apply.done.wait import await_any, await_done, resume_wait
from ztp_apply.kube.discovery import Unserved
from ztp_apply.kube.paths import Resource
from ztp_apply.loop import describe_bug
from ztp_apply.model import kinds, redact
from ztp_apply.model.objects import SECRET
from ztp_apply.model.options import Management
from ztp_apply.model.outcome import LOST_DATA, Cause, Outcome, Reason, Subject, failed, skipped
from ztp_apply.olm.webhooks import requeue_on_webhook_change
from ztp_apply.payload.manifest import Manifest
from ztp_apply.state.context import Context, not_served, outside_version_range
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
    if outcome := outside_version_range(context, manifest) or turns.out_of_turn(context, manifest):
        return outcome
    target = locate(context, manifest)
    if isinstance(target, Outcome):
        return target
    outcome = requeue_on_webhook_change(target, turns.unless_rehearsal_is_to_blame(target, _work_on(target)))
    warnings = (*target.history.warnings, *target.warnings)
    return replace(outcome, namespace=target.namespace, warnings=warnings)


def _work_on(target: Target) -> Outcome:
    history = target.history
    if target.manifest.options.deletes:
        return soak.after_deletion(target, remove(target))
    if failure := target.strict_failure():
        return failure
    if not target.manifest.name:
        return await_any(target)
    if history.written:
        return resume_wait(target, history.written)
    result = place(target)
    if failure := target.strict_failure():  # an object that exists can have drawn a warning too
        return failure
    if isinstance(result, Outcome):
        return result
    history.written, history.warnings = result.written, tuple(target.warnings)
    return result.written.outcome() if history.was_dry_run else await_done(target, result)


def locate(context: Context, manifest: Manifest) -> Target | Outcome:
    resource = _discover(context, manifest)
    if isinstance(resource, Outcome):
        return resource
    if not resource.namespaced:
        if manifest.rival:
            places = f"{manifest.place}, {manifest.rival}"
            return failed(Reason.DUPLICATE, f"defined more than once, and the copies differ: {places}")
        return Target(context, manifest, resource, "")
    if namespace := context.namespace_for(manifest):
        return Target(context, manifest, resource, namespace)
    message = f"{manifest.place}: it has no metadata.namespace, and ZTP_NAMESPACE is not set"
    return failed(Reason.NAMESPACE_REQUIRED, message)


def _discover(context: Context, manifest: Manifest) -> Resource | Outcome:
    answer = context.cluster.discovery.lookup(manifest.api_version, manifest.kind)
    if not isinstance(answer, Unserved):
        return answer
    if manifest.options.deletes and not answer.error:
        return remove_unserved(context, manifest)
    outcome = not_served(manifest.api_version, manifest.kind, answer)
    if answer.error:
        return outcome
    if successor := kinds.replacement_for(manifest.api_version, manifest.kind):
        message = f"the server has no kind {manifest.kind} in {manifest.api_version}"
        return replace(outcome, message=f"{message}, which {successor} has replaced")
    if kinds.is_built_in(manifest.group_kind.group):  # which no operator brings
        return outcome
    if crd := context.payload.definitions.get(manifest.group_kind):
        return replace(outcome, message=f"{outcome.message}; the payload's {crd.title} defines it")
    return replace(outcome, subject=Subject(*manifest.group_kind, context.namespace_for(manifest)))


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
