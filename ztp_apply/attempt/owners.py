"""This module resolves owners, ZTP_OWNER's and a manifest's own, and tells whether they are gone."""

from typing import NamedTuple, Self

from ztp_apply.kube.client import METADATA
from ztp_apply.kube.discovery import not_served
from ztp_apply.kube.rules.replies import Denied
from ztp_apply.model import names, objects
from ztp_apply.model.objects import GroupKind, Json
from ztp_apply.model.outcome import Blocked, Reason, failed, waiting
from ztp_apply.state.target import Target


class Referent(NamedTuple):
    """A referent is an object that another one names. Its namespace is ignored if its kind has none."""

    api_version: str
    kind: str
    namespace: str
    name: str

    @classmethod
    def of(cls, reference: Json, namespace: str) -> Self | None:
        """Return the object that the reference names, or None if the reference is malformed."""
        api_version, kind, name = (objects.text_at(reference, key) for key in ("apiVersion", "kind", "name"))
        is_whole = names.is_api_version(api_version) and kind and name
        return cls(api_version, kind, namespace, name) if is_whole else None

    @property
    def group_kind(self) -> GroupKind:
        return GroupKind(objects.group_of(self.api_version), self.kind)


def owner_reference(target: Target) -> Json | None:
    """Return a reference to ZTP_OWNER's object, or None if there is none or it cannot own this one."""
    setting = target.context.settings.owner
    cluster = target.context.cluster
    manifest = target.manifest
    if setting is None:
        return None
    owner = Referent(*setting)
    identity = (manifest.group_kind, target.namespace, manifest.name)
    is_the_owner = identity == (owner.group_kind, owner.namespace, owner.name)
    # The owner itself and its CRD are created before there is an owner.
    if is_the_owner or manifest.defines == owner.group_kind:
        return None
    if owner.namespace and owner.namespace != target.namespace:
        # The garbage collector would take such a reference for a dead owner.
        title = objects.title(owner.kind, owner.namespace, owner.name)
        message = f"{title} can only own objects in its own namespace"
        target.warn(Reason.OWNER_NOT_SET, f"no owner reference: {message}")
        return None
    resource = cluster.discovery.lookup(owner.api_version, owner.kind)
    if resource:
        if resource.namespaced != bool(owner.namespace):
            needs = "needs a" if resource.namespaced else "takes no"
            raise Blocked(failed(Reason.BAD_CONFIGURATION, f"ZTP_OWNER {needs} namespace for a {owner.kind}"))
        if cluster.discovery.follow_changes:
            cluster.watches.ensure(resource.collection)  # The owner may be deleted and created again.
    uid = _live_uid(target, owner)
    return {"apiVersion": owner.api_version, "kind": owner.kind, "name": owner.name, "uid": uid}


def bind_uids(target: Target, kept: Json | None = None) -> None:
    """Wait for the owners and the ServiceAccount that the manifest names, and declare the owners' UIDs.

    A controller deletes an object whose owners are missing, and a token Secret whose ServiceAccount is
    missing. In an export, the UIDs are another cluster's.

    `kept` is the live object if it stays as it is, and so need not wait. A missing owner then gets the UID
    that this object gives it, as the manifest's would look like a difference.
    """

    def uid_of(other: Referent | None, role: str) -> str | None:
        try:
            # A malformed reference is left for the server to refuse.
            return _uid_if_readable(target, other, role) if other else None
        except Blocked as obstacle:
            if kept is None or obstacle.outcome.is_unanswered:
                raise
            same = (each for each in objects.owners_of(kept) if Referent.of(each, target.namespace) == other)
            return objects.text_at(next(same, {}), "uid")

    for reference in objects.owners_of(target.declared):
        uid = uid_of(Referent.of(reference, target.namespace), "owner")
        if uid:
            reference["uid"] = uid
    if objects.is_token(target.declared):
        uid_of(Referent.of(objects.account_of(target.declared), target.namespace), "account")


def owners_are_gone(target: Target, live: Json) -> bool:
    """Return True if all owners, or a token's ServiceAccount, are gone.

    Owners are looked up only if ZTP_OWNER is set or the manifest has ownerReferences.
    """
    account = objects.account_of(live)
    references = objects.owners_of(live)
    if account.get("uid") and objects.is_token(target.declared) and _is_gone(target, account):
        return True
    deals_in_owners = target.context.settings.owner or b'"ownerReferences"' in target.manifest.encoded
    return bool(references and deals_in_owners) and all(_is_gone(target, each) for each in references)


def _is_gone(target: Target, reference: Json) -> bool:
    """Return True if the object that the reference names is missing, terminating or recreated.

    A reference that cannot be resolved gives False, as the garbage collector then leaves the object alone.
    """
    owner = Referent.of(reference, target.namespace)
    try:
        resource = owner and target.context.cluster.discovery.peek(owner.api_version, owner.kind)
        if not (owner and resource) or (resource.namespaced and not target.namespace):
            return False
        return _live_uid(target, owner) != reference.get("uid")
    except Denied:
        return False
    except Blocked as obstacle:
        if obstacle.outcome.reason is not Reason.OWNER_MISSING:
            raise
        return True


def _uid_if_readable(target: Target, other: Referent, role: str) -> str | None:
    """Return the other object's UID, or warn and return None if the Job may not read it.

    A narrow role need not cover the other object. The reference then goes out as it is declared.
    """
    try:
        return _live_uid(target, other, role)
    except Denied:
        message = f"the Job may not read {other.kind} {other.name}, without which it would be collected"
        target.warn(Reason.NOT_COMPARED, message)
        return None


def _live_uid(target: Target, other: Referent, role: str = "owner") -> str:
    """Return the other object's UID. Raise Blocked if it is missing or terminating."""
    context = target.context
    missing = Reason.OWNER_MISSING if role == "owner" else Reason.DEPENDENCY_MISSING
    resource = context.cluster.discovery.lookup(other.api_version, other.kind)
    if not resource:
        raise Blocked(not_served(other.api_version, other.kind)).amended(
            f"its {role} is unknown: ", reason=missing
        )
    if resource.namespaced and not other.namespace:
        message = f"its {role} is a {other.kind}, which can only own objects in a namespace"
        raise Blocked(failed(missing, message))
    namespace = other.namespace if resource.namespaced else ""
    topic = resource.topic(namespace, other.name)
    its = f"its {role}, {objects.title(other.kind, namespace, other.name)},"

    def fetch() -> str:
        response = context.client.get(resource.path(namespace, other.name), accept=METADATA)
        if not response.reply.not_found and not objects.is_terminating(response.body):
            return objects.uid_of(response.body)
        waves = list(map(context.plan.wave_of, context.plan.namesakes(other.group_kind, other.name)))
        if waves and waves[0] > context.plan.wave_of(target.manifest):
            raise Blocked(failed(missing, f"{its} comes only in the later wave {waves[0]}"))
        raise Blocked(waiting(missing, f"{its} does not exist yet", topic))

    return context.cache.get((role, topic), fetch, until=[topic])
