"""A cluster, as far as its ClusterInstance or ManagedCluster tells before it is installed.

Its labels are those that its ManagedCluster will have after the import. SiteConfig and the hub add some, and
overwrite others whatever the user wrote. Those whose value only the running cluster can tell are unknown.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from ztp_apply.model import names, objects
from ztp_apply.model.objects import GroupKind, Json, entries_at, format_path, mapping_at, text_at
from ztp_apply.payload.findings import Code, Finding, Level, Place, Remark
from ztp_apply.payload.shape import Problem, type_name

CLUSTER_INSTANCE = GroupKind("siteconfig.open-cluster-management.io", "ClusterInstance")
MANAGED_CLUSTER = GroupKind("cluster.open-cluster-management.io", "ManagedCluster")
_HUB = "local-cluster"  # This is both the name and the label by which a hub lists itself.

SET_LABEL = f"{MANAGED_CLUSTER.group}/clusterset"
# The hub sets these at import, with values that only the running cluster can tell.
IMPORT_LABELS = frozenset(
    {"cloud", "clusterID", "openshiftVersion", "openshiftVersion-major", "openshiftVersion-major-minor"}
)
ADDON_LABEL_PREFIX = "feature.open-cluster-management.io/addon-"
_OWNED_BY_LABEL = f"{CLUSTER_INSTANCE.group}/owned-by"
# SiteConfig's templates set the first two, and extraLabels cannot override them. The install makes up the ID.
_NOT_FROM_EXTRA_LABELS = ("cloud", "vendor", "clusterID")
# Each baselineCapabilitySet adds these to the one before it.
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
class SiteCluster:
    """One cluster of --clusters. Only a ClusterInstance tells the fields after `taints`."""

    name: str
    place: Place
    namespace: str  # The namespace of its ClusterInstance, and so of its extra manifests.
    labels: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)
    taints: tuple[Json, ...] = ()
    extra_manifests_refs: tuple[str, ...] | None = None
    capabilities: frozenset[str] | None = None  # None means that it has them all.
    is_single_node: bool | None = None
    is_image_based: bool = False
    architecture: str = ""  # As spec.cpuArchitecture has it.
    errors: tuple[Finding, ...] = ()

    def is_label_unknown(self, key: str) -> bool:
        """Return True if only the hub can tell whether the cluster will have the label, and its value."""
        return is_set_at_import(key) and key not in self.labels

    def lacks(self, capability: str | None) -> bool:
        """Return True if the cluster is known to be installed without the capability."""
        return bool(capability) and self.capabilities is not None and capability not in self.capabilities

    def imported_as(self, other: "SiteCluster") -> "SiteCluster":
        """Return this ClusterInstance's cluster, with what its ManagedCluster adds."""
        labels = self.labels | other.labels
        if other.labels[SET_LABEL] == "default":  # The ManagedCluster may just not name a set.
            labels[SET_LABEL] = self.labels[SET_LABEL]
        return replace(
            self,
            labels=labels,
            annotations=self.annotations | other.annotations,
            taints=other.taints,
            errors=self.errors + other.errors,
        )


def is_set_at_import(key: str) -> bool:
    """Return True for a label whose value the hub takes from the running cluster."""
    return key in IMPORT_LABELS or key.startswith(ADDON_LABEL_PREFIX)


def read_cluster(obj: Json, place: Place) -> tuple[SiteCluster, list[Problem]]:
    """Return the cluster that a ClusterInstance or a ManagedCluster describes, and what is wrong with it."""
    if objects.kind_of(obj) == CLUSTER_INSTANCE:
        return _read_cluster_instance(obj, place)
    name = objects.name_of(obj)
    cluster = SiteCluster(
        name,
        place,
        namespace=name,
        labels=_after_import(objects.labels_of(obj), name),
        annotations=objects.annotations_of(obj),
        taints=tuple(entries_at(obj, "spec", "taints")),
    )
    return cluster, _metadata_problems(obj, ("metadata", "labels"), ("metadata", "annotations"))


def is_hub(cluster: Json) -> bool:
    """Return True if the ManagedCluster is the hub itself, which is no site."""
    return objects.name_of(cluster) == _HUB or objects.labels_of(cluster).get(_HUB) == "true"


def why_unread(obj: Json) -> Remark | None:
    """Return a remark if another object among the clusters is meant as one, as its site would get no Job."""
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
    """Return why a cluster cannot have this name, or an empty text if it can."""
    if not names.is_dns_label(name):
        return "its name must be up to 63 lower-case letters, digits and '-'"
    return "its file would be taken for the kustomization" if name == "kustomization" else ""


def _read_cluster_instance(obj: Json, place: Place) -> tuple[SiteCluster, list[Problem]]:
    name = text_at(obj, "spec", "clusterName")
    namespace = objects.namespace_of(obj) or name
    labels_path = ("spec", "extraLabels", "ManagedCluster")
    annotations_path = ("spec", "extraAnnotations", "ManagedCluster")
    problems = _metadata_problems(obj, labels_path, annotations_path)
    labels = {
        key: value
        for key, value in mapping_at(obj, *labels_path).items()
        if key not in _NOT_FROM_EXTRA_LABELS and not key.startswith(ADDON_LABEL_PREFIX)
    }
    labels.setdefault(_OWNED_BY_LABEL, f"{namespace}_{objects.name_of(obj)}")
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
    references = entries_at(obj, "spec", "extraManifestsRefs")
    cluster = SiteCluster(
        name,
        place,
        namespace,
        labels=_after_import(labels, name),
        annotations=mapping_at(obj, *annotations_path),
        extra_manifests_refs=tuple(text_at(reference, "name") for reference in references),
        capabilities=_capabilities(mapping_at(overrides, "capabilities")),
        is_single_node=sum(node.get("role") != "worker" for node in nodes) == 1 if nodes else None,
        is_image_based=any(template.startswith("ibi-") for template in templates),
        architecture=text_at(obj, "spec", "cpuArchitecture"),
    )
    return cluster, problems


def _after_import(given: Json, name: str) -> dict[str, str]:
    """Return a ManagedCluster's labels as the hub leaves them, less those that it has yet to detect."""
    labels = {
        key: value
        for key, value in given.items()
        if isinstance(value, str) and not (key in ("cloud", "vendor") and value == "auto-detect")
    }
    return {"vendor": "OpenShift", **labels, "name": name, SET_LABEL: labels.get(SET_LABEL) or "default"}


def _metadata_problems(
    obj: Json, labels_path: tuple[str, ...], annotations_path: tuple[str, ...]
) -> list[Problem]:
    """Return the labels and annotations for which the hub would refuse the cluster."""
    problems = [*_not_text(obj, labels_path), *_not_text(obj, annotations_path)]
    for key, value in mapping_at(obj, *labels_path).items():
        if isinstance(value, str) and not (names.is_label_key(key) and names.is_label_value(value)):
            path = (*labels_path, key)
            rule = "up to 63 letters, digits, '-', '_' and '.'"
            problems.append(
                (path, f"{format_path(path)} is not a valid label; its name and value take {rule}")
            )
    return problems


def _not_text(obj: Json, path: tuple[str, ...]) -> Iterator[Problem]:
    """Yield what keeps the value at the path from being a mapping of texts."""
    for depth in range(1, len(path) + 1):
        value = objects.dig(obj, *path[:depth])
        if not isinstance(value, dict | None):
            yield path[:depth], f"{format_path(path[:depth])} must be a mapping, not {type_name(value)}"
    for key, value in mapping_at(obj, *path).items():
        if not isinstance(value, str):
            entry = (*path, key)
            advice = 'write ""' if value is None else "put it in quotes"
            yield entry, f"{format_path(entry)} is {type_name(value)}; it must be text, so {advice}"


def _capabilities(chosen: Json) -> frozenset[str] | None:
    """Return the capabilities that an install-config enables, or None if it enables them all."""
    added = chosen.get("additionalEnabledCapabilities")
    enabled = set(map(str, added)) if isinstance(added, list) else set()
    for baseline, capabilities in _CAPABILITY_SETS.items():
        enabled.update(capabilities.split())
        if baseline == chosen.get("baselineCapabilitySet"):
            return frozenset(enabled)
    return None
