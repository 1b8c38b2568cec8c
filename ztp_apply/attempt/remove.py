"""Removes an object that this payload created, and sees it gone."""

from dataclasses import replace

from ztp_apply.kube.client import METADATA
from ztp_apply.kube.discovery import Unserved
from ztp_apply.kube.paths import CRDS, NAMESPACES, Resource
from ztp_apply.kube.rules.replies import classify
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
from ztp_apply.model.outcome import Mode, Outcome, Reason, State, Written, skipped, waiting
from ztp_apply.payload.manifest import Manifest
from ztp_apply.target.context import Context, Target, not_served

_ABSENT = Outcome(State.DELETED, Reason.ALREADY_ABSENT, "it does not exist")
_DELETED = Outcome(State.DELETED, Reason.DELETED)


def remove(target: Target, written: Written | None) -> Outcome:
    reply = target.get()
    if not reply.ok:
        return (_DELETED if written else _ABSENT) if reply.not_found else target.refused(reply)
    live = reply.body
    if written:  # another UID is somebody else's new object
        return _going(target, live) if uid_of(live) == written.uid else _DELETED
    if outcome := _reason_to_keep(target, live):
        return outcome
    if target.context.mode is Mode.LOOK:
        return waiting(Reason.NOT_IN_PLACE, "its removal is still due")
    if not is_terminating(live):
        reply = target.client.delete(target.path, uid_of(live), target.is_dry_run)
        if not (reply.ok or reply.not_found):
            return target.refused(reply)
    if target.is_dry_run:
        return Outcome(State.DELETED, Reason.WOULD_DELETE)
    written = Written(State.DELETED, Reason.DELETED, "", uid_of(live))
    outcome = remove(target, written)
    return replace(outcome, written=written) if outcome.state is State.WAITING else outcome


def remove_unserved(context: Context, manifest: Manifest) -> Resource | Outcome:
    """The manifest's version is not served, but the object may live on under another."""
    group = manifest.group_kind.group
    reply = context.cluster.client.get(f"/apis/{group}" if group else "/api")
    if not reply.ok and reply.status != 404:
        return classify(reply)
    versions = [text_at(entry, "groupVersion") for entry in entries_at(reply.body, "versions")]
    for api_version in versions if group else ["v1"]:
        answer = context.cluster.discovery.lookup(api_version, manifest.kind, fresh=True)
        if not isinstance(answer, Unserved):
            return answer
        if answer.error:
            return not_served(api_version, manifest.kind, answer)
    if not context.cluster.link.settled:
        return waiting(
            Reason.SERVER_ERROR, "the API server has only just come back, so discovery may be incomplete"
        )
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
            reply = context.cluster.client.get(resource.path(name=manifest.name), accept=METADATA)
            if not (reply.ok or reply.not_found):
                return classify(reply)
            for owner in entries_at(reply.body, "metadata", "ownerReferences"):
                dependents[text_at(owner, "uid")] = manifest.title
    return dependents


def _going(target: Target, live: Json) -> Outcome:
    finalizers = [*(dig(live, "metadata", "finalizers") or [])]
    if target.manifest.group_kind == NAMESPACE:
        finalizers += dig(live, "spec", "finalizers") or []
    held_by = f", held by the finalizers {listing(finalizers)}" if finalizers else ""
    return waiting(Reason.BEING_DELETED, f"it is not gone yet{held_by}", target.topic)
