"""Preflight checks find reasons not to send a request yet. Each is a function and a row of `_CHECKS`.

A check raises `Blocked(waiting(reason, message, topic))`. The row is then parked, and an event on the topic
runs the check again. If the reason says that something is missing, `run/restore.py` should know that reason,
so that it can put back the payload's own object.
"""

import time
from collections.abc import Callable, Collection
from contextlib import suppress
from enum import Flag, auto
from functools import partial
from typing import NamedTuple

from ztp_apply.attempt.owners import owners_are_gone
from ztp_apply.done import node
from ztp_apply.done.rules import pools
from ztp_apply.kube import paths
from ztp_apply.kube.client import FROM_CACHE, METADATA, METADATA_LIST
from ztp_apply.kube.rules.replies import Denied, Refused
from ztp_apply.kube.watches import short_metadata
from ztp_apply.model.duration import parse_timestamp
from ztp_apply.model.objects import GroupKind, Json, is_terminating, namespace_of, text_at
from ztp_apply.model.options import OnMissing
from ztp_apply.model.outcome import Blocked, Mode, Reason, Topic, waiting
from ztp_apply.olm import webhooks
from ztp_apply.state.row import RowPhase
from ztp_apply.state.target import Target

_POST_DELAY = 2  # The server sleeps on a POST until the CRD has been established for this many seconds.


class Verb(Flag):
    GET = auto()  # A check on GET comes first, so that not even an object that exists counts.
    CREATE = auto()  # Such a check does not hold back an object that exists already.
    UPDATE = auto()
    DELETE = auto()


class _Check(NamedTuple):
    verbs: Verb
    function: Callable[[Target], object]  # It raises Blocked to hold the request back.
    kinds: Collection[GroupKind] | None = None  # None stands for every kind.


class _Definition(NamedTuple):
    crd: Json  # This has only its metadata.
    posts_delayed_until: float


def check(target: Target, verb: Verb) -> None:
    """Run the checks for this request and this kind. The first that fails raises Blocked."""
    for each in _CHECKS:
        if verb in each.verbs and (each.kinds is None or target.manifest.group_kind in each.kinds):
            each.function(target)


def _namespace_exists(target: Target) -> None:
    """Wait if a running watch knows that the namespace is missing, which saves a request."""
    namespaces = target.context.cluster.watches.running(paths.NAMESPACES.collection)
    if target.namespace and namespaces and namespaces.lacks("", target.namespace):
        raise target.namespace_missing()


def _definition_of(target: Target) -> _Definition | None:
    """Return the kind's CRD, or None if it has none or the Job may not read it.

    Raise Blocked if the CRD is being deleted.
    """
    if not target.resource.crd_name:
        return None
    topic = paths.CRDS.topic(name=target.resource.crd_name)
    return target.context.cache.get(topic, partial(_read_definition, target, topic), until=[topic])


def _awaited_object_exists(target: Target) -> None:
    """Wait if a running watch knows that somebody else's object is missing, which saves a request."""
    watch = target.context.cluster.watches.running(target.resource.collection)
    if watch and watch.lacks(target.namespace, target.manifest.name):
        _is_ours_to_create(target)


def _is_ours_to_create(target: Target) -> None:
    """Wait for something else to create an object that has `on-missing: wait`."""
    if target.manifest.options.on_missing is OnMissing.WAIT:
        target.state.phase = RowPhase.AWAITING_OBJECT
        message = "it does not exist yet, and is not this Job's to create"
        subject = target.olm_subject(target.manifest.name)
        raise Blocked(waiting(Reason.NOT_CREATED_YET, message, target.topic, subject=subject))


def _webhook_is_registered(target: Target) -> None:
    """Wait until OLM has registered the kind's webhooks, so that the create does not bypass them."""
    definition = _definition_of(target) if target.context.settings.wait_for_webhooks else None
    if definition:
        webhooks.await_webhooks(target, definition.crd)


_WRITES = Verb.CREATE | Verb.UPDATE | Verb.DELETE
_CHECKS = (
    _Check(Verb.GET, _namespace_exists),
    _Check(Verb.GET, _definition_of),
    _Check(Verb.GET, _awaited_object_exists),
    _Check(Verb.CREATE, _is_ours_to_create),
    _Check(_WRITES, node.await_first_render, kinds=pools.INPUTS),
    _Check(Verb.CREATE, _webhook_is_registered),
)


def check_namespace_is_staying(target: Target) -> None:
    """Wait if the namespace is being deleted, and warn if the Job may not read it."""
    if not namespace_is_active(target):
        target.warn(Reason.NOT_COMPARED, "the Job may not read its namespace, which could be terminating")


def check_is_staying(target: Target, live: Json) -> None:
    """Wait for an object to go if it is being deleted, or all its owners are: it does not count as there."""
    if is_terminating(live) or owners_are_gone(target, live):
        why = "it is being deleted" if is_terminating(live) else "its owner has gone, so it is to be deleted"
        raise Blocked(waiting(Reason.BEING_DELETED, f"{why}, and will be created once gone", target.topic))


def namespace_is_active(target: Target) -> bool:
    """Return True if the namespace is active, and False if the Job may not read it.

    Raise Blocked if it is terminating or gone. A POST fails in such a namespace but a GET does not, so
    finding the object proves nothing.
    """
    path = paths.NAMESPACES.path(name=target.namespace)
    topic = paths.NAMESPACES.topic(name=target.namespace)

    def fetch() -> bool:
        with suppress(Denied):
            live = target.client.get(path, accept=METADATA).body_or_none
            if live and not is_terminating(live):
                return True
            message = f"namespace {target.namespace} is being deleted"
            raise Blocked(waiting(Reason.NAMESPACE_TERMINATING, message, topic))
        return False

    return not target.namespace or target.context.cache.get(path, fetch, until=[topic])


def namespace_has_quota(target: Target) -> bool:
    """Return True if the namespace has a ResourceQuota, or if quotas cannot be listed."""

    def fetch() -> frozenset[str] | None:
        with suppress(Refused):
            quotas = target.client.items(paths.QUOTAS.collection, accept=METADATA_LIST)
            return target.context.plan.namespaces_with_quota.union(map(namespace_of, quotas))
        return None

    if not (target.namespace and target.resource.can_be_read):
        return False
    with suppress(Blocked):
        namespaces = target.context.cache.get(paths.QUOTAS, fetch)
        if namespaces is not None:
            return target.namespace in namespaces
    return True


def crd_of(target: Target) -> Json:
    """Return the metadata of the kind's CRD, or an empty mapping if it is not known."""
    with suppress(Blocked):
        definition = _definition_of(target)
        if definition:
            return definition.crd
    return {}


def delays_posts(target: Target) -> bool:
    """Return True if the kind's CRD is so new that the server would sleep on a POST."""
    definition = _definition_of(target) if target.context.mode is Mode.APPLY else None
    return definition is not None and target.context.loop.now() < definition.posts_delayed_until


def _read_definition(target: Target, topic: Topic) -> _Definition | None:
    context = target.context
    served_at = 0.0
    crd = (context.cluster.watches.followed(paths.CRDS.collection) or {}).get(("", topic.name))
    if crd is None:
        response = target.client.get(paths.CRDS.path(name=topic.name), FROM_CACHE, METADATA)
        if response.absent or response.denied:
            return None
        crd = short_metadata(response.body)
        served_at = response.reply.served_at
    if is_terminating(crd):  # The server lets some creates through, and then deletes them with the CRD.
        message = f"its CustomResourceDefinition {topic.name} is being deleted"
        raise Blocked(waiting(Reason.KIND_TERMINATING, message, topic))
    established_at = context.cluster.discovery.arrived_at(target.resource.api_version, target.manifest.kind)
    if established_at is None:
        established_at = context.loop.now() - _age(crd, served_at)
    return _Definition(crd, established_at + _POST_DELAY)


def _age(crd: Json, served_at: float) -> float:
    """Return the CRD's age in seconds, by the server's clock if a Date header gives it.

    The header is in whole seconds, so the local clock is used where it agrees.
    """
    now = time.time()
    if served_at and not 0 <= now - served_at < 1.5:
        now = served_at
    return max(0, now - parse_timestamp(text_at(crd, "metadata", "creationTimestamp")))
