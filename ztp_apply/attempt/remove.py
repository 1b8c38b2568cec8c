"""Removes an object that this payload created, and sees it gone."""

from dataclasses import replace

from ztp_apply.kube.client import METADATA
from ztp_apply.kube.discovery import Unserved
from ztp_apply.kube.paths import CRDS, NAMESPACES, Resource
from ztp_apply.kube.rules import writes
from ztp_apply.model.objects import (
    CRD,
    CREATED_BY,
    NAMESPACE,
    Json,
    dig,
    entries_at,
    is_terminating,
    listing,
    text_at,
    uid_of,
)
from ztp_apply.model.options import MANAGEMENT_STATE
from ztp_apply.model.outcome import Outcome, Reason, State, skipped, waiting
from ztp_apply.payload.manifest import Manifest
from ztp_apply.target.act import carry_out
from ztp_apply.target.context import Context, not_served
from ztp_apply.target.history import Written
from ztp_apply.target.target import Target

_ABSENT = Outcome(State.DELETED, Reason.ALREADY_ABSENT, "it does not exist")
_DELETED = Outcome(State.DELETED, Reason.DELETED)


def remove(target: Target) -> Outcome:
    live, written = target.live(), target.history.written
    if isinstance(live, Outcome):
        return live
    if live is None:
        return _DELETED if written else _ABSENT
    if written:  # another UID is somebody else's new object
        return _going(target, live) if uid_of(live) == written.uid else _DELETED
    if outcome := _reason_to_keep(target, live):
        return outcome
    if not is_terminating(live):
        reply = carry_out(target, writes.delete(target.path, uid_of(live)), "its removal is still due")
        if isinstance(reply, Outcome):
            return reply
        if not (reply.ok or reply.not_found):
            return target.refused(reply)
    target.history.written = Written(State.DELETED, Reason.DELETED, "", uid_of(live))
    return _DELETED if target.history.was_rehearsed else remove(target)


def remove_unserved(context: Context, manifest: Manifest) -> Resource | Outcome:
    """The manifest's version is not served, but the object may live on under another."""
    group = manifest.group_kind.group
    look = context.client.look(f"/apis/{group}" if group else "/api")
    if not (look.found or look.absent):
        return look.wait()
    versions = [text_at(entry, "groupVersion") for entry in entries_at(look.reply.body, "versions")]
    for api_version in versions if group else ["v1"]:
        answer = context.cluster.discovery.lookup(api_version, manifest.kind, fresh=True)
        if not isinstance(answer, Unserved):
            return answer
        if answer.error:
            return not_served(api_version, manifest.kind, answer)
    return replace(_ABSENT, message="its kind does not exist")


def _reason_to_keep(target: Target, live: Json) -> Outcome | None:
    payload_id = target.context.settings.payload_id
    if text_at(live, "metadata", "annotations", CREATED_BY) != payload_id:
        return skipped(Reason.NOT_CREATED_HERE, f"left alone: it is not marked {CREATED_BY}: {payload_id}")
    if target.manifest.group_kind in (NAMESPACE, CRD) and not target.manifest.options.removed_by_annotation:
        message = (
            f"it would take other objects with it, so it goes only if annotated {MANAGEMENT_STATE}: Removed"
        )
        return skipped(Reason.REMOVAL_NEEDS_ANNOTATION, message)
    if target.namespace:  # so it cannot own a Namespace or a CRD
        return None
    dependents = target.context.once("kept dependents", lambda: _kept_dependents(target.context))
    if isinstance(dependents, Outcome):
        return dependents
    if dependent := dependents.get(uid_of(live)):
        message = (
            f"it owns {dependent}, which would go with it but is not annotated {MANAGEMENT_STATE}: Removed"
        )
        return skipped(Reason.REMOVAL_NEEDS_ANNOTATION, message)
    return None


def _kept_dependents(context: Context) -> dict[str, str] | Outcome:
    """The payload's Namespaces and CRDs that are to stay, by the UIDs of their owners."""
    dependents = {}
    for manifest in context.payload.manifests:
        resource = {NAMESPACE: NAMESPACES, CRD: CRDS}.get(manifest.group_kind)
        if resource and not manifest.verdict and not manifest.options.removed_by_annotation:
            look = context.client.look(resource.path(name=manifest.name), accept=METADATA)
            if not (look.found or look.absent):
                return look.wait()
            for owner in entries_at(look.reply.body, "metadata", "ownerReferences"):
                dependents[text_at(owner, "uid")] = manifest.title
    return dependents


def _going(target: Target, live: Json) -> Outcome:
    finalizers = [*(dig(live, "metadata", "finalizers") or [])]
    if target.manifest.group_kind == NAMESPACE:
        finalizers += dig(live, "spec", "finalizers") or []
    held_by = f", held by the finalizers {listing(finalizers)}" if finalizers else ""
    return waiting(Reason.BEING_DELETED, f"it is not gone yet{held_by}", target.topic)
