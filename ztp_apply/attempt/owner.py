"""ZTP_OWNER: an owner reference for what is created, where Kubernetes allows that owner."""

from ztp_apply.kube.discovery import Unserved
from ztp_apply.kube.rules.replies import classify
from ztp_apply.model.objects import GroupKind, Json, entries_at, group_of, is_terminating, title, uid_of
from ztp_apply.model.outcome import Outcome, Reason, failed, waiting
from ztp_apply.settings import Owner
from ztp_apply.target.context import Context, Target, not_served


def owner_references(target: Target) -> list[Json] | Outcome:
    """The declared references and the run's own; empty if there is nothing to add."""
    owner = target.context.settings.owner
    if owner is None or _owner_needs_it(target, owner):
        return []
    if owner.namespace and owner.namespace != target.namespace:
        # The garbage collector would take such a reference for a dead owner.
        target.warnings.append(
            f"no owner reference: {_title(owner)} can only own objects in its own namespace"
        )
        return []
    reference = target.context.once(owner, lambda: _resolve(target.context, owner))
    if isinstance(reference, Outcome):
        return _in_a_later_wave(target, owner, reference) or reference
    declared = entries_at(target.declared, "metadata", "ownerReferences")
    return [] if any(other.get("uid") == reference["uid"] for other in declared) else [*declared, reference]


def _owner_needs_it(target: Target, owner: Owner) -> bool:
    """The owner itself and its CRD have to exist before the owner does."""
    kind, manifest = GroupKind(group_of(owner.api_version), owner.kind), target.manifest
    is_owner = (manifest.group_kind, target.namespace, manifest.name) == (kind, owner.namespace, owner.name)
    return is_owner or manifest.defines == kind


def _in_a_later_wave(target: Target, owner: Owner, wait: Outcome) -> Outcome | None:
    context = target.context
    if not context.settings.waves or wait.reason is not Reason.OWNER_MISSING:
        return None
    own = (m for m in context.payload.manifests if (m.name, m.kind) == (owner.name, owner.kind))
    wave = context.once("owner's wave", lambda: min((manifest.wave for manifest in own), default=None))
    if isinstance(wave, int) and wave > target.manifest.wave:
        return failed(
            Reason.OWNER_MISSING, f"its owner, {_title(owner)}, comes only in the later wave {wave}"
        )
    return None


def _resolve(context: Context, owner: Owner) -> Json | Outcome:
    resource = context.cluster.discovery.lookup(owner.api_version, owner.kind)
    if isinstance(resource, Unserved):
        unserved = not_served(owner.api_version, owner.kind, resource)
        return waiting(Reason.OWNER_MISSING, f"its owner is unknown: {unserved.message}", resource.topic)
    if resource.namespaced != bool(owner.namespace):
        needs = "needs a" if resource.namespaced else "takes no"
        return failed(Reason.BAD_CONFIGURATION, f"ZTP_OWNER {needs} namespace for a {owner.kind}")
    reply = context.cluster.client.get(resource.path(owner.namespace, owner.name))
    if reply.not_found or is_terminating(reply.body):
        topic = resource.topic(owner.namespace, owner.name)
        return waiting(Reason.OWNER_MISSING, f"its owner, {_title(owner)}, does not exist yet", topic)
    if not reply.ok:
        return classify(reply)
    return {
        "apiVersion": owner.api_version,
        "kind": owner.kind,
        "name": owner.name,
        "uid": uid_of(reply.body),
    }


def _title(owner: Owner) -> str:
    return title(owner.kind, owner.namespace, owner.name)
