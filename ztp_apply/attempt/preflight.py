"""Reasons not to send a create yet. Each gives the wait that it calls for, or None."""

import time
from datetime import datetime
from email.utils import parsedate_to_datetime
from typing import NamedTuple

from ztp_apply.done.jobs import await_job_watch
from ztp_apply.kube import paths
from ztp_apply.kube.client import FROM_CACHE, METADATA, METADATA_LIST
from ztp_apply.kube.watches import short_metadata
from ztp_apply.model.objects import GroupKind, Json, is_terminating, namespace_of, text_at
from ztp_apply.model.options import OnMissing
from ztp_apply.model.outcome import Mode, Outcome, Reason, Topic, waiting
from ztp_apply.olm.webhooks import webhook_hold
from ztp_apply.state.context import Context
from ztp_apply.state.target import Target

_QUOTA = GroupKind("", "ResourceQuota")
_EVERY_NAMESPACE = "*"

_POST_HOLD = 2  # the server sleeps on a POST until the CRD has been established for this long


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
        response = target.client.get(path, accept=METADATA)
        if response.unknown:
            return response.wait()
        if response.absent or (response.found and is_terminating(response.body)):
            message = f"namespace {target.namespace} is being deleted"
            return waiting(Reason.NAMESPACE_TERMINATING, message, topic)
        return response.found

    return target.context.once(path, ask, until=topic)


def namespace_has_quota(target: Target) -> bool:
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
    definition = definition_of(target)
    return definition if isinstance(definition, Outcome) else None


def _someone_else_makes_it(target: Target) -> Outcome | None:
    if target.manifest.options.on_missing is OnMissing.WAIT:
        return waiting(
            Reason.NOT_CREATED_YET, "it does not exist yet, and is not this Job's to create", target.topic
        )
    return None


def _webhook_not_registered(target: Target) -> Outcome | None:
    definition = definition_of(target)
    if not isinstance(definition, Definition):
        return definition
    return webhook_hold(target, definition.crd) if target.context.settings.wait_for_webhooks else None


class Definition(NamedTuple):
    crd: Json  # only its metadata
    posts_held_until: float


def definition_of(target: Target) -> Definition | Outcome | None:
    """None for a kind that has no CRD, or whose CRD the Job may not read. A wait if the CRD is going."""
    if not target.resource.crd_name:
        return None
    topic = paths.CRDS.topic(name=target.resource.crd_name)
    return target.context.once(topic, lambda: _examine(target, topic), until=topic)


def holds_posts(target: Target) -> bool:
    definition = definition_of(target)
    if not isinstance(definition, Definition) or target.context.mode is not Mode.APPLY:
        return False
    return target.context.loop.now() < definition.posts_held_until


def _examine(target: Target, topic: Topic) -> Definition | Outcome | None:
    context, date = target.context, ""
    crd = (context.cluster.watches.followed(paths.CRDS.collection) or {}).get(("", topic.name))
    if crd is None:
        response = target.client.get(paths.CRDS.path(name=topic.name), FROM_CACHE, METADATA)
        if not response.found:
            return response.wait() if response.unknown else None
        crd, date = short_metadata(response.body), response.reply.date
    if is_terminating(crd):  # the server lets some creates through, to be deleted with the CRD
        message = f"its CustomResourceDefinition {topic.name} is being deleted"
        return waiting(Reason.KIND_TERMINATING, message, topic)
    established_at = context.cluster.discovery.arrived_at(target.resource.api_version, target.manifest.kind)
    if established_at is None:
        established_at = context.loop.now() - _age(crd, date)
    return Definition(crd, established_at + _POST_HOLD)


def _age(crd: Json, date: str) -> float:
    """By the server's clock, if a Date header gives it. That is in whole seconds, so ours may refine it."""
    now = time.time()
    try:
        served_at = parsedate_to_datetime(date).timestamp() if date else now
        created_at = datetime.fromisoformat(text_at(crd, "metadata", "creationTimestamp")).timestamp()
    except ValueError:  # a plain POST is always right, only slower
        return float("inf")
    return max(0, (now if 0 <= now - served_at < 1.5 else served_at) - created_at)
