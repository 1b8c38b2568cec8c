"""A cluster, as far as its ClusterInstance or ManagedCluster tells before it is installed."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from ztp_apply.model import names, objects
from ztp_apply.model.objects import FieldPath, GroupKind, Json, entries_at, mapping_at, text_at
from ztp_apply.payload.findings import Code, Finding, Level, Place, Remark
from ztp_apply.payload.shape import Problem, type_name

CLUSTER_INSTANCE = GroupKind("siteconfig.open-cluster-management.io", "ClusterInstance")
MANAGED_CLUSTER = GroupKind("cluster.open-cluster-management.io", "ManagedCluster")

_ADDONS = (
    "application-manager cert-policy-controller cluster-proxy config-policy-controller"
    " governance-policy-framework managed-serviceaccount search-collector work-manager"
)
# The hub adds these at import, with values that only the running cluster can tell.
_IMPORT_LABELS = frozenset(
    {"cloud", "clusterID", "openshiftVersion", "openshiftVersion-major", "openshiftVersion-major-minor"}
    | {f"feature.open-cluster-management.io/addon-{addon}" for addon in _ADDONS.split()}
)
# What each baselineCapabilitySet adds to the one before it.
_CAPABILITY_SETS = {
    "None": "",
    "v4.11": "baremetal MachineAPI marketplace openshift-samples",
    "v4.12": "Console CSISnapshot Insights Storage",
    "v4.13": "NodeTuning",
    "v4.14": "Build DeploymentConfig ImageRegistry",
    "v4.15": "CloudCredential OperatorLifecycleManager",
    "v4.16": "CloudControllerManager Ingress",
    "v4.17": "",
    "v4.18": "OperatorLifecycleManagerV1",
}


@dataclass(frozen=True, slots=True)
class Cluster:
    name: str
    place: Place
    namespace: str  # of its ClusterInstance, and so of its extra manifests
    labels: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)
    taints: tuple[Json, ...] = ()
    # Only a ClusterInstance tells the rest.
    extra_manifests_refs: tuple[str, ...] | None = None
    capabilities: frozenset[str] | None = None  # None if it has them all
    is_single_node: bool | None = None
    is_image_based: bool = False
    architecture: str = ""  # As spec.cpuArchitecture has it.
    errors: tuple[Finding, ...] = ()

    @property
    def unknown_labels(self) -> frozenset[str]:
        return _IMPORT_LABELS.difference(self.labels)

    def lacks(self, capability: str | None) -> bool:
        return bool(capability) and self.capabilities is not None and capability not in self.capabilities

    def imported_as(self, other: "Cluster") -> "Cluster":
        """A ClusterInstance, with what its ManagedCluster adds."""
        return replace(
            self,
            labels=self.labels | other.labels,
            annotations=self.annotations | other.annotations,
            taints=other.taints,
            errors=self.errors + other.errors,
        )


def name_in(obj: Json) -> str:
    is_instance = objects.kind_of(obj) == CLUSTER_INSTANCE
    return text_at(obj, "spec", "clusterName") if is_instance else objects.name_of(obj)


def read_cluster(obj: Json, place: Place) -> tuple[Cluster, list[Problem]]:
    name, is_instance = name_in(obj), objects.kind_of(obj) == CLUSTER_INSTANCE
    labels_at, annotations_at = (
        ("spec", f"extra{section.title()}", "ManagedCluster") if is_instance else ("metadata", section)
        for section in ("labels", "annotations")
    )
    problems = [*_not_text(obj, labels_at), *_not_text(obj, annotations_at)]
    given = {key: value for key, value in mapping_at(obj, *labels_at).items() if value != "auto-detect"}
    labels = {"vendor": "OpenShift", "name": name} | given
    cluster = Cluster(
        name, place, objects.namespace_of(obj) or name, labels, mapping_at(obj, *annotations_at)
    )
    if not is_instance:
        return replace(cluster, namespace=name, taints=tuple(entries_at(obj, "spec", "taints"))), problems
    try:
        overrides = json.loads(text_at(obj, "spec", "installConfigOverrides") or "{}")
    except (ValueError, RecursionError):
        overrides = {}
        problems.append((("spec", "installConfigOverrides"), "spec.installConfigOverrides is not JSON"))
    nodes = entries_at(obj, "spec", "nodes")
    templates = [
        text_at(reference, "name")
        for owner in (mapping_at(obj, "spec"), *nodes)
        for reference in entries_at(owner, "templateRefs")
    ]
    return replace(
        cluster,
        extra_manifests_refs=tuple(text_at(r, "name") for r in entries_at(obj, "spec", "extraManifestsRefs")),
        capabilities=_capabilities(mapping_at(overrides, "capabilities")),
        is_single_node=sum(node.get("role") != "worker" for node in nodes) == 1 if nodes else None,
        architecture=text_at(obj, "spec", "cpuArchitecture"),
        is_image_based=any(template.startswith("ibi-") for template in templates),
    ), problems


def why_unread(obj: Json) -> Remark | None:
    """For another object among the clusters. If it is meant as one, its site would get no Job."""
    kind = text_at(obj, "kind")
    if kind == "SiteConfig":
        message = "a SiteConfig is not read, so its clusters get no bundle; convert it to ClusterInstances"
        return Remark(("kind",), Level.WARNING, message, Code.NOT_RENDERED)
    for meant in (CLUSTER_INSTANCE, MANAGED_CLUSTER):
        if kind == meant.kind or names.typo_of(kind, [meant.kind]):
            message = f"a cluster needs kind: {meant.kind}, in the API group {meant.group}"
            return Remark(("kind",), Level.ERROR, message, Code.BAD_CLUSTER)
    return None


def name_fault(name: str) -> str:
    if not names.is_dns_label(name):
        return "its name must be up to 63 lower-case letters, digits and '-'"
    return "its file would be taken for the kustomization" if name == "kustomization" else ""


def _not_text(obj: Json, path: tuple[str, ...]) -> Iterator[Problem]:
    """The hub would refuse the cluster, or drop the label."""
    for depth in range(1, len(path) + 1):
        if not isinstance(value := objects.dig(obj, *path[:depth]), dict | None):
            yield (
                path[:depth],
                f"{objects.format_path(path[:depth])} must be a mapping, not {type_name(value)}",
            )
    for key, value in mapping_at(obj, *path).items():
        if not isinstance(value, str):
            at: FieldPath = (*path, key)
            advice = 'write ""' if value is None else "put it in quotes"
            yield at, f"{objects.format_path(at)} is {type_name(value)}; it must be text, so {advice}"


def _capabilities(chosen: Json) -> frozenset[str] | None:
    added: Any = chosen.get("additionalEnabledCapabilities")
    enabled = set(map(str, added)) if isinstance(added, list) else set()
    for baseline, capabilities in _CAPABILITY_SETS.items():
        enabled.update(capabilities.split())
        if baseline == chosen.get("baselineCapabilitySet"):
            return frozenset(enabled)
    return None
