"""One attempt at one manifest: discovery, then create. A worker reports and ends; it never waits."""

from dataclasses import replace

from ztp_apply.attempt.create import place
from ztp_apply.attempt.remove import remove, remove_unserved
from ztp_apply.done.ready import await_ready, resume_wait
from ztp_apply.kube.discovery import Unserved
from ztp_apply.kube.paths import Resource
from ztp_apply.loop import describe_bug
from ztp_apply.model import redact
from ztp_apply.model.kinds import is_built_in
from ztp_apply.model.objects import SECRET
from ztp_apply.model.options import Management
from ztp_apply.model.outcome import Outcome, Reason, Subject, Written, failed, skipped
from ztp_apply.payload.manifest import Manifest
from ztp_apply.target.context import Context, Target, not_served
from ztp_apply.target.version_gate import outside_version_range

_LONGEST_MESSAGE = 3000
_MOST_WARNINGS = 20


def attempt(context: Context, manifest: Manifest, written: Written | None) -> Outcome:
    """`written` is what an earlier attempt has already done. Always reports, even after a bug."""
    try:
        return _without_secrets(_attempt(context, manifest, written), manifest)
    except Exception as bug:
        return failed(Reason.INTERNAL_ERROR, describe_bug(bug))


def _attempt(context: Context, manifest: Manifest, written: Written | None) -> Outcome:
    if manifest.options.management is Management.UNMANAGED:
        return skipped(Reason.UNMANAGED, "its management state is Unmanaged")
    if outcome := outside_version_range(context, manifest):
        return outcome
    resource = _discover(context, manifest)
    if isinstance(resource, Outcome):
        return resource
    target = _target(context, manifest, resource)
    if isinstance(target, Outcome):
        return target

    if manifest.options.management is Management.REMOVED:
        outcome = remove(target, written)
    elif written:
        outcome = resume_wait(target, written)
    else:
        result = place(target)
        outcome = result if isinstance(result, Outcome) else await_ready(target, result)
    return replace(outcome, namespace=target.namespace, warnings=tuple(target.warnings))


def _discover(context: Context, manifest: Manifest) -> Resource | Outcome:
    answer = context.cluster.discovery.lookup(manifest.api_version, manifest.kind)
    if not isinstance(answer, Unserved):
        return answer
    if manifest.options.management is Management.REMOVED and not answer.error:
        return remove_unserved(context, manifest)
    outcome = not_served(manifest.api_version, manifest.kind, answer)
    if answer.error or is_built_in(manifest.group_kind.group):  # which no operator brings
        return outcome
    if crd := context.payload.definitions.get(manifest.group_kind):
        return replace(outcome, message=f"{outcome.message}; the payload's {crd.title} defines it")
    namespace = manifest.namespace or context.settings.namespace or ""
    return replace(outcome, subject=Subject(*manifest.group_kind, namespace))


def _target(context: Context, manifest: Manifest, resource: Resource) -> Target | Outcome:
    if not resource.namespaced:
        if manifest.rival:
            places = f"{manifest.place}, {manifest.rival}"
            return failed(Reason.DUPLICATE, f"defined more than once, and the copies differ: {places}")
        return Target(context, manifest, resource, "")
    if namespace := manifest.namespace or context.settings.namespace:
        return Target(context, manifest, resource, namespace)
    message = f"{manifest.place}: it has no metadata.namespace, and ZTP_NAMESPACE is not set"
    return failed(Reason.NAMESPACE_REQUIRED, message)


def _without_secrets(outcome: Outcome, manifest: Manifest) -> Outcome:
    """Servers and webhooks echo what they were sent."""
    if not (outcome.message or outcome.warnings):
        return outcome
    own_values = redact.secret_values(manifest.body()) if manifest.group_kind == SECRET else None

    def clean(text: str) -> str:
        return redact.shorten(redact.scrub(text, own_values), _LONGEST_MESSAGE)

    warnings = tuple(map(clean, outcome.warnings[:_MOST_WARNINGS]))
    return replace(outcome, message=clean(outcome.message), warnings=warnings)
