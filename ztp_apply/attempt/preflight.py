"""Preflight checks: reasons not to send a request yet. Each is a function, and a row of `_CHECKS`."""

import time
from collections.abc import Callable
from datetime import datetime
from email.utils import parsedate_to_datetime
from enum import Flag, auto
from functools import partial
from typing import NamedTuple

from ztp_apply.attempt.owners import owners_are_gone
from ztp_apply.done import jobs, node
from ztp_apply.kube import paths
from ztp_apply.kube.client import FROM_CACHE, METADATA, METADATA_LIST
from ztp_apply.kube.watches import short_metadata
from ztp_apply.model.objects import Json, is_terminating, namespace_of, text_at
from ztp_apply.model.options import OnMissing
from ztp_apply.model.outcome import Mode, Outcome, Reason, Topic, waiting
from ztp_apply.olm import webhooks
from ztp_apply.state.context import Context
from ztp_apply.state.target import Target

_POST_DELAY = 2  # the server sleeps on a POST until the CRD has been established for this long


class Verb(Flag):
    GET = auto()  # so that not even an object that exists counts
    CREATE = auto()
    UPDATE = auto()
    DELETE = auto()


class _Definition(NamedTuple):
    crd: Json  # only its metadata
    posts_delayed_until: float


def check(target: Target, verb: Verb) -> Outcome | None:
    """The outcome that the first failing check calls for."""
    waits = (function(target) for verbs, function in _CHECKS if verb in verbs)
    return next(filter(None, waits), None)


def _namespace_exists(target: Target) -> Outcome | None:
    namespaces = target.context.cluster.watches.running(paths.NAMESPACES.collection)
    is_missing = target.namespace and namespaces and namespaces.lacks("", target.namespace)
    return target.namespace_missing() if is_missing else None


def _crd_is_staying(target: Target) -> Outcome | None:
    definition = _definition_of(target)
    return definition if isinstance(definition, Outcome) else None


def _is_ours_to_create(target: Target) -> Outcome | None:
    if target.manifest.options.on_missing is OnMissing.CREATE:
        return None
    message = "it does not exist yet, and is not this Job's to create"
    return waiting(
        Reason.NOT_CREATED_YET, message, target.topic, subject=target.olm_subject(target.manifest.name)
    )


def _webhook_is_registered(target: Target) -> Outcome | None:
    definition = _definition_of(target)
    if not isinstance(definition, _Definition):
        return definition
    is_wanted = target.context.settings.wait_for_webhooks
    return webhooks.await_webhooks(target, definition.crd) if is_wanted else None


_CHECKS: tuple[tuple[Verb, Callable[[Target], Outcome | None]], ...] = (
    (Verb.GET, _namespace_exists),
    (Verb.GET, _crd_is_staying),
    (Verb.CREATE, jobs.has_run_before),
    (Verb.CREATE, _is_ours_to_create),
    (Verb.CREATE | Verb.UPDATE | Verb.DELETE, node.await_first_render),
    (Verb.CREATE, _webhook_is_registered),
    (Verb.CREATE, jobs.await_job_watch),
)


def is_going(target: Target, live: Json, namespace_is_known_active: bool) -> Outcome | None:
    """An object that exists does not count if it is being deleted, or its namespace or all its owners are."""
    is_active = namespace_is_known_active or namespace_is_active(target)
    if isinstance(is_active, Outcome):
        return is_active
    if not is_active:
        target.warn(Reason.NOT_COMPARED, "the Job may not read its namespace, which could be terminating")
    if is_terminating(live):
        return waiting(
            Reason.BEING_DELETED, "it is being deleted, and will be created once gone", target.topic
        )
    return owners_are_gone(target, live)


def namespace_is_active(target: Target) -> bool | Outcome:
    """A POST fails in a terminating namespace; a GET does not, so check the namespace. False if forbidden."""
    if not target.namespace:
        return True
    path, topic = paths.NAMESPACES.path(name=target.namespace), paths.NAMESPACES.topic(name=target.namespace)

    def fetch() -> bool | Outcome:
        response = target.client.get(path, accept=METADATA)
        if response.unknown:
            return response.wait()
        if response.absent or (response.found and is_terminating(response.body)):
            message = f"namespace {target.namespace} is being deleted"
            return waiting(Reason.NAMESPACE_TERMINATING, message, topic)
        return response.found

    return target.context.cache.get(path, fetch, until=[topic])


def namespace_has_quota(target: Target) -> bool:
    """Also if that cannot be told. A quota is charged, for five minutes, even for a create that conflicts."""
    if not (target.namespace and target.resource.can_be_read):
        return False
    context = target.context
    found = context.cache.get(paths.QUOTAS, partial(_namespaces_with_quota, context))
    return not isinstance(found, set) or target.namespace in found


def _namespaces_with_quota(context: Context) -> set[str] | Outcome | None:
    found = set(context.plan.namespaces_with_quota)
    for page in context.client.pages(paths.QUOTAS.collection, accept=METADATA_LIST):
        if not page.found:
            return None if page.reply.status in (403, 404) else page.wait()
        found.update(map(namespace_of, page.items))
    return found


def crd_of(target: Target) -> Json | None:
    definition = _definition_of(target)
    return definition.crd if isinstance(definition, _Definition) else None


def delays_posts(target: Target) -> bool:
    definition = _definition_of(target)
    if not isinstance(definition, _Definition) or target.context.mode is not Mode.APPLY:
        return False
    return target.context.loop.now() < definition.posts_delayed_until


def _definition_of(target: Target) -> _Definition | Outcome | None:
    """None for a kind that has no CRD, or whose CRD the Job may not read. A wait if the CRD is going."""
    if not target.resource.crd_name:
        return None
    topic = paths.CRDS.topic(name=target.resource.crd_name)
    return target.context.cache.get(topic, partial(_read_definition, target, topic), until=[topic])


def _read_definition(target: Target, topic: Topic) -> _Definition | Outcome | None:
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
    return _Definition(crd, established_at + _POST_DELAY)


def _age(crd: Json, date: str) -> float:
    """By the server's clock, if a Date header gives it. That is in whole seconds, so ours may refine it."""
    now = time.time()
    try:
        served_at = parsedate_to_datetime(date).timestamp() if date else now
        created_at = datetime.fromisoformat(text_at(crd, "metadata", "creationTimestamp")).timestamp()
    except ValueError:  # a plain POST is always right, only slower
        return float("inf")
    return max(0, (now if 0 <= now - served_at < 1.5 else served_at) - created_at)
