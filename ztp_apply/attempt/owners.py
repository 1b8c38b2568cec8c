"""Owners: the one that ZTP_OWNER gives to what is created, and whether an object still has one."""

from typing import NamedTuple, Self

from ztp_apply.kube.client import METADATA
from ztp_apply.kube.discovery import not_served
from ztp_apply.kube.rules.replies import Denied
from ztp_apply.model import names, objects
from ztp_apply.model.objects import GroupKind, Json
from ztp_apply.model.outcome import Blocked, Reason, failed, waiting
from ztp_apply.state.target import Target


class Referent(NamedTuple):
    """An object that another one names. Its namespace is ignored if its kind has none."""

    api_version: str
    kind: str
    namespace: str
    name: str

    @classmethod
    def of(cls, reference: Json, namespace: str) -> Self | None:
        api_version, kind, name = (objects.text_at(reference, key) for key in ("apiVersion", "kind", "name"))
        is_whole = names.is_api_version(api_version) and kind and name
        return cls(api_version, kind, namespace, name) if is_whole else None

    @property
    def group_kind(self) -> GroupKind:
        return GroupKind(objects.group_of(self.api_version), self.kind)


def owner_reference(target: Target) -> Json | None:
    """To the run's own owner, where Kubernetes allows that owner."""
    setting, cluster, manifest = target.context.settings.owner, target.context.cluster, target.manifest
    if setting is None:
        return None
    owner = Referent(*setting)
    is_the_owner = (manifest.group_kind, target.namespace, manifest.name) == (owner.group_kind, *owner[2:])
    if is_the_owner or manifest.defines == owner.group_kind:  # these two come before the owner
        return None
    if owner.namespace and owner.namespace != target.namespace:
        # The garbage collector would take such a reference for a dead owner.
        message = f"{objects.title(*owner[1:])} can only own objects in its own namespace"
        target.warn(Reason.OWNER_NOT_SET, f"no owner reference: {message}")
        return None
    if resource := cluster.discovery.lookup(owner.api_version, owner.kind):
        if resource.namespaced != bool(owner.namespace):
            needs = "needs a" if resource.namespaced else "takes no"
            raise Blocked(failed(Reason.BAD_CONFIGURATION, f"ZTP_OWNER {needs} namespace for a {owner.kind}"))
        if cluster.discovery.follow_changes:
            cluster.watches.ensure(resource.collection)  # it may be deleted and made again
    uid = _live_uid(target, owner)
    return {"apiVersion": owner.api_version, "kind": owner.kind, "name": owner.name, "uid": uid}


def bind_uids(target: Target) -> None:
    """Waits for the owners and the ServiceAccount that the manifest names, and declares the owners' UIDs.

    A controller deletes an object whose owners are missing, and a token Secret whose account is.
    In an export, the UIDs are another cluster's.
    """
    for reference in objects.owners_of(target.declared):
        owner = Referent.of(reference, target.namespace)  # the server refuses a malformed one
        if owner and (uid := _uid_if_readable(target, owner, "owner")):
            reference["uid"] = uid
    if _is_token(target) and (account := Referent.of(objects.account_of(target.declared), target.namespace)):
        _uid_if_readable(target, account, "account")


def owners_are_gone(target: Target, live: Json) -> bool:
    """Or a token's account is. Owners are asked for only where the payload deals in owners."""
    account, references = objects.account_of(live), objects.owners_of(live)
    if account.get("uid") and _is_token(target) and _is_gone(target, account):
        return True
    deals_in_owners = target.context.settings.owner or b'"ownerReferences"' in target.manifest.encoded
    return bool(references and deals_in_owners) and all(_is_gone(target, each) for each in references)


def _is_token(target: Target) -> bool:
    return target.manifest.group_kind == objects.SECRET and target.declared.get("type") == objects.TOKEN_TYPE


def _is_gone(target: Target, reference: Json) -> bool:
    """The garbage collector leaves an object alone if it cannot resolve the reference."""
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
    """A narrow role need not cover the other object. The reference then goes out as it is declared."""
    try:
        return _live_uid(target, other, role)
    except Denied:
        message = f"the Job may not read {other.kind} {other.name}, without which it would be collected"
        target.warn(Reason.NOT_COMPARED, message)
        return None


def _live_uid(target: Target, other: Referent, role: str = "owner") -> str:
    context, missing = target.context, Reason.OWNER_MISSING if role == "owner" else Reason.DEPENDENCY_MISSING
    if not (resource := context.cluster.discovery.lookup(other.api_version, other.kind)):
        raise Blocked(not_served(*other[:2])).amended(f"its {role} is unknown: ", reason=missing)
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
