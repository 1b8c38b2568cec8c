"""Which objects govern the admission of others, and of which."""

from functools import cache
from typing import NamedTuple

from ztp_apply.model.kinds import likely_plurals
from ztp_apply.model.objects import GroupKind, Json, dig, entries_at
from ztp_apply.model.options import OnMissing
from ztp_apply.payload.manifest import Manifest

ANY = "*"
_ADMISSION = "admissionregistration.k8s.io"


class Reach(NamedTuple):
    namespace: str
    group: str
    plural: str


_EVERYTHING = Reach(ANY, ANY, ANY)
_PODS = Reach(ANY, "", "pods")
_CLAIMS = Reach(ANY, "", "persistentvolumeclaims")
# What is admitted before these exist lacks their default, or is bound to something else.
_FIXED_REACH = {
    GroupKind("", "PersistentVolume"): _CLAIMS,
    GroupKind("storage.k8s.io", "StorageClass"): _CLAIMS,
    GroupKind("networking.k8s.io", "IngressClass"): Reach(ANY, "networking.k8s.io", "ingresses"),
    GroupKind("scheduling.k8s.io", "PriorityClass"): _PODS,
    GroupKind("security.openshift.io", "SecurityContextConstraints"): _PODS,
    GroupKind("quota.openshift.io", "ClusterResourceQuota"): _EVERYTHING,
}
_OF_THEIR_NAMESPACE = (GroupKind("", "LimitRange"), GroupKind("", "ResourceQuota"))
# Their controllers make pods and claims at once.
_WORKLOADS = {
    *(GroupKind("apps", kind) for kind in ("DaemonSet", "Deployment", "ReplicaSet", "StatefulSet")),
    *(GroupKind("batch", kind) for kind in ("CronJob", "Job")),
    GroupKind("", "ReplicationController"),
}


def reach_of(manifest: Manifest, namespace: str) -> set[Reach]:
    """Empty for an object that governs nothing. Selectors are not read, so it may be too wide."""
    kind = manifest.group_kind
    if manifest.options.on_missing is OnMissing.WAIT:  # what follows it may be what makes it
        return set()
    if kind in _OF_THEIR_NAMESPACE:
        return {Reach(namespace, ANY, ANY)}
    if kind in _FIXED_REACH:
        return {_FIXED_REACH[kind]}
    if kind.group != _ADMISSION:
        return set()
    if kind.kind.endswith("Binding") or not (rules := _rules(manifest.body())):
        return {_EVERYTHING}
    return {
        Reach(ANY, group, resource.partition("/")[0])
        for rule in rules
        for group in _texts(rule, "apiGroups")
        for resource in _texts(rule, "resources")
    }


def reaches_over(manifest: Manifest, namespace: str) -> list[Reach]:
    """Every reach that takes in this object."""
    return [Reach(namespace, ANY, ANY), *_reaches_over_kind(manifest.group_kind)]


@cache
def _reaches_over_kind(kind: GroupKind) -> tuple[Reach, ...]:
    resources = [(kind.group, plural) for plural in likely_plurals(kind.kind)]
    if kind in _WORKLOADS:
        resources += [_PODS[1:], _CLAIMS[1:]]
    reaches = {Reach(ANY, g, p) for group, plural in resources for g in (group, ANY) for p in (plural, ANY)}
    return tuple(reaches)


def _rules(governor: Json) -> list[Json]:
    of_webhooks = [rule for hook in entries_at(governor, "webhooks") for rule in entries_at(hook, "rules")]
    return of_webhooks + entries_at(governor, "spec", "matchConstraints", "resourceRules")


def _texts(rule: Json, field: str) -> list[str]:
    found = dig(rule, field)
    return [entry for entry in found if isinstance(entry, str)] if isinstance(found, list) else []
