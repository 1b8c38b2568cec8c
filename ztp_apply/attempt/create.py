"""Creates the object, or finds that it exists."""

import time

from ztp_apply.attempt.new_kind import clear_kind
from ztp_apply.attempt.owner import owner_references
from ztp_apply.done.jobs import await_job_watch
from ztp_apply.existing.policy import handle_existing
from ztp_apply.existing.scratch import sweep_leftovers
from ztp_apply.kube import paths
from ztp_apply.kube.client import CREATE_ONLY
from ztp_apply.kube.rules.replies import Reply, may_hide_existing
from ztp_apply.model.objects import CREATED_BY, Json, is_terminating, mapping_at, name_of, with_metadata
from ztp_apply.model.options import OnExisting, Wait
from ztp_apply.model.outcome import Mode, Outcome, Reason, State, skipped, waiting
from ztp_apply.target.context import Placed, Target, placed


def place(target: Target) -> Placed | Outcome:
    context = target.context
    namespaces = context.cluster.watches.running(paths.NAMESPACES.collection)
    if target.namespace and namespaces and namespaces.lacks("", target.namespace):
        return target.namespace_missing()
    if context.mode is Mode.LOOK:
        return _doomed(target) or _unless_it_exists(target, waiting(Reason.NOT_IN_PLACE, "it does not exist"))
    if target.manifest.options.on_existing is OnExisting.MERGE and context.mode is Mode.APPLY:
        sweep_leftovers(context)

    posts_held_until = clear_kind(target)
    if isinstance(posts_held_until, Outcome):
        return _unless_it_exists(target, posts_held_until)
    owners = await_job_watch(target) or owner_references(target)
    if isinstance(owners, Outcome):
        return _unless_it_exists(target, owners)

    reply = _send(target, _marked(target, owners), posts_held_until)
    target.warnings += reply.warnings
    if reply.ok and name_of(reply.body) == target.manifest.name:
        if target.is_dry_run:
            return placed(reply.body, State.CREATED, Reason.WOULD_CREATE)
        return placed(reply.body, State.CREATED, Reason.CREATED)
    if may_hide_existing(reply):
        return _unless_it_exists(target, target.refused(reply), reply)
    return target.refused(reply)


def _doomed(target: Target) -> Outcome | None:
    """A create would be told that the namespace is terminating; a mere look has to ask."""
    if not target.namespace:
        return None
    path = paths.NAMESPACES.path(name=target.namespace)
    if target.context.once(path, lambda: is_terminating(target.client.get(path).body)):
        return waiting(Reason.NAMESPACE_TERMINATING, f"namespace {target.namespace} is being deleted")
    return None


def _marked(target: Target, owners: list[Json]) -> Json:
    annotations = mapping_at(target.declared, "metadata", "annotations")
    body = with_metadata(
        target.declared, annotations=annotations | {CREATED_BY: target.context.settings.payload_id}
    )
    return with_metadata(body, ownerReferences=owners) if owners else body


def _send(target: Target, body: Json, posts_held_until: float) -> Reply:
    """The server sleeps 2 s on a POST to a brand-new CRD, but not on an apply.

    Apply reads null differently from POST, so a body that may hold one does not take the short cut.
    """
    is_held = time.monotonic() < posts_held_until
    if is_held and not target.is_dry_run and b"null" not in target.manifest.encoded:
        reply = target.client.apply(target.path, with_metadata(body, resourceVersion=CREATE_ONLY))
        if reply.status in (201, 429) or (reply.status == 409 and reply.body.get("reason") == "Conflict"):
            return reply
    return target.client.create(target.resource.path(target.namespace), body, target.is_dry_run)


def _unless_it_exists(target: Target, obstacle: Outcome, refusal: Reply | None = None) -> Placed | Outcome:
    reply = target.get()
    if reply.ok:
        return handle_existing(target, reply.body)
    if refusal is None:
        return obstacle if reply.not_found or target.context.mode is not Mode.LOOK else target.refused(reply)
    if reply.not_found:
        return obstacle
    if refusal.body.get("reason") != "AlreadyExists":
        # An existing object gives the same refusal, so without a look it must not count as final.
        return obstacle if target.context.is_off_limits(reply) else target.refused(reply)
    if "object is being deleted" in refusal.message:
        return waiting(Reason.BEING_DELETED, refusal.message)
    options = target.manifest.options
    needs_a_look = (
        options.on_existing is not OnExisting.KEEP or options.wait is Wait.READY or target.manifest.defines
    )
    if reply.status == 403 and target.context.is_off_limits(reply) and not needs_a_look:
        return skipped(Reason.NOT_COMPARED, f"it exists, but cannot be compared: {reply.message}")
    return target.refused(reply)
