"""Owners: the one that ZTP_OWNER gives to what is created, and whether an object still has one."""

from typing import NamedTuple, Self

from ztp_apply.kube.client import METADATA
from ztp_apply.kube.discovery import Unserved
from ztp_apply.kube.paths import Resource
from ztp_apply.model import names, objects
from ztp_apply.model.objects import GroupKind, Json
from ztp_apply.model.outcome import Outcome, Reason, failed, waiting
from ztp_apply.state.context import not_served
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


def owner_reference(target: Target) -> Json | Outcome | None:
    """To the run's own owner, where Kubernetes allows that owner."""
    setting = target.context.settings.owner
    if setting is None or _needs_it(owner := Referent(*setting), target):
        return None
    if owner.namespace and owner.namespace != target.namespace:
        # The garbage collector would take such a reference for a dead owner.
        message = f"{objects.title(*owner[1:])} can only own objects in its own namespace"
        target.warn(Reason.OWNER_NOT_SET, f"no owner reference: {message}")
        return None
    resource = target.context.cluster.discovery.lookup(owner.api_version, owner.kind)
    if isinstance(resource, Resource):
        if resource.namespaced != bool(owner.namespace):
            needs = "needs a" if resource.namespaced else "takes no"
            return failed(Reason.BAD_CONFIGURATION, f"ZTP_OWNER {needs} namespace for a {owner.kind}")
        if target.context.cluster.discovery.follow_changes:
            target.context.cluster.watches.ensure(resource.collection)  # it may be deleted and made again
    uid = live_uid(target, owner, "owner", Reason.OWNER_MISSING)
    if isinstance(uid, Outcome):
        return uid
    return {"apiVersion": owner.api_version, "kind": owner.kind, "name": owner.name, "uid": uid}


def live_uid(target: Target, other: Referent, role: str, missing: Reason) -> str | Outcome:
    context = target.context
    resource = context.cluster.discovery.lookup(other.api_version, other.kind)
    if isinstance(resource, Unserved):
        unserved = not_served(other.api_version, other.kind, resource)
        if resource.error:
            return unserved
        return waiting(missing, f"its {role} is unknown: {unserved.message}", resource.topic)
    if resource.namespaced and not other.namespace:
        return failed(missing, f"its {role} is a {other.kind}, which can only own objects in a namespace")
    namespace = other.namespace if resource.namespaced else ""
    topic = resource.topic(namespace, other.name)
    its = f"its {role}, {objects.title(other.kind, namespace, other.name)},"

    def fetch() -> str | Outcome:
        response = context.client.get(resource.path(namespace, other.name), accept=METADATA)
        if response.reply.not_found or (response.found and objects.is_terminating(response.body)):
            return waiting(missing, f"{its} does not exist yet", topic)
        return objects.uid_of(response.body) if response.found else response.wait()

    uid = context.cache.get((role, topic), fetch, until=[topic])
    if isinstance(uid, Outcome) and uid.reason is missing:
        waves = list(map(context.plan.wave_of, context.plan.namesakes(other.group_kind, other.name)))
        if waves and waves[0] > context.plan.wave_of(target.manifest):
            return failed(missing, f"{its} comes only in the later wave {waves[0]}")
    return uid


def owners_are_gone(target: Target, live: Json) -> Outcome | None:
    """Then the garbage collector is about to take it. Only asked where the payload deals in owners."""
    references = objects.entries_at(live, "metadata", "ownerReferences")
    if not references or not (
        target.context.settings.owner or b'"ownerReferences"' in target.manifest.encoded
    ):
        return None
    for reference in references:
        owner = Referent.of(reference, target.namespace)
        if owner is None or _collector_cannot_resolve(target, owner):
            return None
        uid = live_uid(target, owner, "owner", Reason.OWNER_MISSING)
        if isinstance(uid, Outcome) and uid.reason is not Reason.OWNER_MISSING:
            return None if uid.reason is Reason.FORBIDDEN else uid
        if uid == reference.get("uid"):
            return None
    message = "its owner has gone, so it is about to be collected, and will be created once gone"
    return waiting(Reason.BEING_DELETED, message, target.topic)


def _collector_cannot_resolve(target: Target, owner: Referent) -> bool:
    """Then it leaves the object alone."""
    resource = target.context.cluster.discovery.peek(owner.api_version, owner.kind)
    if isinstance(resource, Unserved):
        return resource.error is None
    return resource.namespaced and not target.namespace


def _needs_it(owner: Referent, target: Target) -> bool:
    """The owner itself and its CRD have to exist before the owner does."""
    manifest = target.manifest
    is_owner = (manifest.group_kind, target.namespace, manifest.name) == (owner.group_kind, *owner[2:])
    return is_owner or manifest.defines == owner.group_kind


def with_live_uids(target: Target) -> Json | Outcome:
    """The manifest's body, or the wait for an owner or a ServiceAccount that it names.

    A controller deletes an object whose owners are missing, and a token Secret whose account is. Both name
    the other by UID too. In an export that is another cluster's, so the live one takes its place.
    """
    body = target.declared
    if references := objects.entries_at(body, "metadata", "ownerReferences"):
        bound = []
        for reference in references:
            owner = Referent.of(reference, target.namespace)  # the server refuses a malformed one
            uid = owner and _uid_if_readable(target, owner, "owner", Reason.OWNER_MISSING)
            if isinstance(uid, Outcome):
                return uid
            bound.append(reference | {"uid": uid} if uid else reference)
        body = objects.with_metadata(body, ownerReferences=bound)
    annotations = objects.mapping_at(body, "metadata", "annotations")
    is_token = target.manifest.group_kind == objects.SECRET and body.get("type") == objects.TOKEN_TYPE
    if is_token and (name := objects.text_at(annotations, objects.ACCOUNT_NAME)):
        account = Referent("v1", "ServiceAccount", target.namespace, name)
        uid = _uid_if_readable(target, account, "account", Reason.DEPENDENCY_MISSING)
        if isinstance(uid, Outcome):
            return uid
        if uid and annotations.get(objects.ACCOUNT_UID):
            body = objects.with_metadata(body, annotations=annotations | {objects.ACCOUNT_UID: uid})
    return body


def _uid_if_readable(target: Target, other: Referent, role: str, missing: Reason) -> str | Outcome | None:
    """A narrow role need not cover the other object. The reference then goes out as it is declared."""
    uid = live_uid(target, other, role, missing)
    if not isinstance(uid, Outcome) or uid.reason is not Reason.FORBIDDEN:
        return uid
    message = f"the Job may not read {other.kind} {other.name}, without which it would be collected"
    target.warn(Reason.NOT_COMPARED, message)
    return None
