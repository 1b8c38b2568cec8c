"""Reasons not to send a create yet. Each gives the wait that it calls for, or None."""

from ztp_apply.attempt import new_kind
from ztp_apply.done.jobs import await_job_watch
from ztp_apply.kube import paths
from ztp_apply.kube.client import METADATA, METADATA_LIST
from ztp_apply.model.objects import GroupKind, is_terminating, namespace_of
from ztp_apply.model.options import OnMissing
from ztp_apply.model.outcome import Outcome, Reason, waiting
from ztp_apply.olm.webhook_hold import webhook_hold
from ztp_apply.target.context import Context
from ztp_apply.target.target import Target

_QUOTA = GroupKind("", "ResourceQuota")
_EVERY_NAMESPACE = "*"


def nothing_can_be_there(target: Target) -> Outcome | None:
    """With these, an object that exists would not count either."""
    return _namespace_missing(target) or _kind_terminating(target)


def first_hold(target: Target) -> Outcome | None:
    return _someone_else_makes_it(target) or _webhook_not_registered(target) or await_job_watch(target)


def namespace_is_active(target: Target) -> bool | Outcome:
    """The server tells a create that it is not, but a look has to ask. False if the Job may not."""
    if not target.namespace:
        return True
    path, topic = paths.NAMESPACES.path(name=target.namespace), paths.NAMESPACES.topic(name=target.namespace)

    def ask() -> bool | Outcome:
        look = target.client.look(path, accept=METADATA)
        if look.unknown:
            return look.wait()
        if look.absent or (look.found and is_terminating(look.body)):
            message = f"namespace {target.namespace} is being deleted"
            return waiting(Reason.NAMESPACE_TERMINATING, message, topic)
        return look.found

    return target.context.once(path, ask, until=topic)


def may_be_charged_in_vain(target: Target) -> bool:
    """A quota is charged for a create that then finds the object there, and stays so for five minutes."""
    if not (target.namespace and target.resource.can_be_read):
        return False
    context = target.context
    limited = context.shared("namespaces with a quota", lambda: _namespaces_with_a_quota(context))
    return target.namespace in limited or _EVERY_NAMESPACE in limited


def _namespaces_with_a_quota(context: Context) -> set[str]:
    found = {context.namespace_for(m) for m in context.payload.manifests if m.group_kind == _QUOTA}
    for page in context.client.pages(paths.QUOTAS.collection, accept=METADATA_LIST):
        found |= set(map(namespace_of, page.items)) if page.found else {_EVERY_NAMESPACE}
    return found


def _namespace_missing(target: Target) -> Outcome | None:
    namespaces = target.context.cluster.watches.running(paths.NAMESPACES.collection)
    if target.namespace and namespaces and namespaces.lacks("", target.namespace):
        return target.namespace_missing()
    return None


def _kind_terminating(target: Target) -> Outcome | None:
    definition = new_kind.definition_of(target)
    return definition if isinstance(definition, Outcome) else None


def _someone_else_makes_it(target: Target) -> Outcome | None:
    if target.manifest.options.on_missing is OnMissing.WAIT:
        return waiting(
            Reason.NOT_CREATED_YET, "it does not exist yet, and is not this Job's to create", target.topic
        )
    return None


def _webhook_not_registered(target: Target) -> Outcome | None:
    definition = new_kind.definition_of(target)
    if not isinstance(definition, new_kind.Definition):
        return definition
    return webhook_hold(target, definition.crd) if target.context.settings.wait_for_webhooks else None
