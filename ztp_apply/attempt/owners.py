"""Owners: the one that ZTP_OWNER gives to what is created, and whether an object still has one."""

from typing import NamedTuple, Self

from ztp_apply.kube.client import METADATA
from ztp_apply.kube.discovery import Unserved
from ztp_apply.kube.paths import Resource
from ztp_apply.model import names
from ztp_apply.model.objects import (
    ACCOUNT_NAME,
    ACCOUNT_UID,
    SECRET,
    TOKEN_TYPE,
    GroupKind,
    Json,
    entries_at,
    group_of,
    is_terminating,
    mapping_at,
    text_at,
    title,
    uid_of,
)
from ztp_apply.model.outcome import Outcome, Reason, failed, waiting
from ztp_apply.state.context import Context, not_served
from ztp_apply.state.target import Target


class Referent(NamedTuple):
    """An object that another one names. Its namespace is ignored if its kind has none."""

    api_version: str
    kind: str
    namespace: str
    name: str

    @classmethod
    def of(cls, reference: Json, namespace: str) -> Self | None:
        api_version, kind, name = (text_at(reference, key) for key in ("apiVersion", "kind", "name"))
        is_whole = names.is_api_version(api_version) and kind and name
        return cls(api_version, kind, namespace, name) if is_whole else None

    @property
    def group_kind(self) -> GroupKind:
        return GroupKind(group_of(self.api_version), self.kind)


def owner_reference(target: Target) -> Json | Outcome | None:
    """To the run's own owner, where Kubernetes allows that owner."""
    setting = target.context.settings.owner
    if setting is None or _needs_it(owner := Referent(*setting), target):
        return None
    if owner.namespace and owner.namespace != target.namespace:
        # The garbage collector would take such a reference for a dead owner.
        message = (
            f"{title(owner.kind, owner.namespace, owner.name)} can only own objects in its own namespace"
        )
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
    its = f"its {role}, {title(other.kind, namespace, other.name)},"

    def ask() -> str | Outcome:
        response = context.client.get(resource.path(namespace, other.name), accept=METADATA)
        if response.reply.not_found or (response.found and is_terminating(response.body)):
            return waiting(missing, f"{its} does not exist yet", topic)
        return uid_of(response.body) if response.found else response.wait()

    uid = context.once((role, topic), ask, until=topic)
    if isinstance(uid, Outcome) and uid.reason is missing and context.settings.waves:
        wave = _first_waves(context).get((other.group_kind, other.name), target.manifest.wave)
        if wave > target.manifest.wave:
            return failed(missing, f"{its} comes only in the later wave {wave}")
    return uid


def owners_are_gone(target: Target, live: Json) -> Outcome | None:
    """Then the garbage collector is about to take it. Only asked where the payload deals in owners."""
    references = entries_at(live, "metadata", "ownerReferences")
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


def _first_waves(context: Context) -> dict[tuple[GroupKind, str], int]:
    def index() -> dict[tuple[GroupKind, str], int]:
        latest_first = sorted(context.payload.manifests, key=lambda manifest: -manifest.wave)
        return {(manifest.group_kind, manifest.name): manifest.wave for manifest in latest_first}

    return context.shared("first waves", index)


def bind_to_prerequisites(target: Target) -> Outcome | None:
    """Points `target.declared` at the live objects, or gives the wait for one of them."""
    return _bind_owners(target) or _bind_service_account(target)


def _bind_owners(target: Target) -> Outcome | None:
    for reference in entries_at(target.declared, "metadata", "ownerReferences"):
        if owner := Referent.of(reference, target.namespace):  # the server refuses a malformed one
            uid = live_uid(target, owner, "owner", Reason.OWNER_MISSING)
            if isinstance(uid, str):
                reference["uid"] = uid
            elif obstacle := _unless_unreadable(target, owner, uid):
                return obstacle
    return None


def _bind_service_account(target: Target) -> Outcome | None:
    if target.manifest.group_kind != SECRET or target.declared.get("type") != TOKEN_TYPE:
        return None
    annotations = mapping_at(target.declared, "metadata", "annotations")
    if not (name := text_at(annotations, ACCOUNT_NAME)):
        return None
    account = Referent("v1", "ServiceAccount", target.namespace, name)
    uid = live_uid(target, account, "account", Reason.DEPENDENCY_MISSING)
    if isinstance(uid, Outcome):
        return _unless_unreadable(target, account, uid)
    if annotations.get(ACCOUNT_UID):
        annotations[ACCOUNT_UID] = uid
    return None


def _unless_unreadable(target: Target, other: Referent, wait: Outcome) -> Outcome | None:
    """A narrow role need not cover the other object. The reference then goes out as it is declared."""
    if wait.reason is not Reason.FORBIDDEN:
        return wait
    message = f"the Job may not read {other.kind} {other.name}, without which it would be collected"
    target.warn(Reason.NOT_COMPARED, message)
    return None
