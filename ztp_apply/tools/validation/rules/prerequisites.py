"""What the Job would wait for in vain: a namespace, a kind, a catalog or a default that nothing brings.

A payload may be one part of a site. So a lack counts only where the payload brings other things of that sort,
or is known to be all that the site gets.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ztp_apply.model import kinds, names
from ztp_apply.model.objects import (
    CRD,
    NAMESPACE,
    SUBSCRIPTION,
    GroupKind,
    Json,
    dig,
    entries_at,
    key_of,
    kind_defined_by,
    kind_of,
    name_of,
    text_at,
)
from ztp_apply.model.options import Management, OnMissing
from ztp_apply.payload.findings import Code, Finding, Level
from ztp_apply.payload.manifest import Manifest
from ztp_apply.tools.hub.rules.clusters import SiteCluster
from ztp_apply.tools.policies.rules import external

_CATALOG = GroupKind("operators.coreos.com", "CatalogSource")
_EXTENSION = GroupKind("olm.operatorframework.io", "ClusterExtension")
_OPERATOR_HUB = GroupKind("config.openshift.io", "OperatorHub")
_DEFAULT_CATALOGS = ("certified-operators", "community-operators", "redhat-marketplace", "redhat-operators")
# OpenShift, ACM's import, or an operator makes the namespaces that start with these.
_OPENSHIFTS = (
    "apiserver authentication catalogd cloud- cluster-api cluster-csi cluster-machine cluster-node-tuning"
    " cluster-olm cluster-samples cluster-storage cluster-version config console controller-manager dns"
    " etcd frr-k8s gitops host-network image-registry infra ingress insights kni-infra kube- machine-"
    " marketplace monitoring multus network- node oauth-apiserver operator- operators ovn-kubernetes"
    " route-controller service-ca user-workload-monitoring virtualization-os-images"
)
_MADE_NAMESPACES = (
    "kube-",
    "open-cluster-management",
    *(f"openshift-{each}" for each in _OPENSHIFTS.split()),
)
_PLAIN_NAMESPACES = ("default", "openshift")
_USERS_NAMESPACES = ("openshift-operators-redhat", "openshift-gitops-operator")
# The API groups that the reference configurations' packages bring. Any other package may bring any group.
_PACKAGES = {
    "cluster-logging": "logging.openshift.io observability.openshift.io",
    "kubernetes-nmstate-operator": "nmstate.io",
    "lifecycle-agent": "lca.openshift.io",
    "local-storage-operator": "local.storage.openshift.io",
    "lvms-operator": "lvm.topolvm.io topolvm.io",
    "metallb-operator": "metallb.io frrk8s.metallb.io",
    "numaresources-operator": "nodetopology.openshift.io topology.node.k8s.io",
    "ptp-operator": "ptp.openshift.io",
    "redhat-oadp-operator": "oadp.openshift.io velero.io",
    "sriov-fec": "sriovfec.intel.com sriovvrb.intel.com",
    "sriov-network-operator": "sriovnetwork.openshift.io",
}


@dataclass(frozen=True)
class RestOfSite:
    """What a site has beside its payload."""

    cluster: SiteCluster | None = None
    objects: Sequence[Json] = ()  # The installer gets these too.
    is_all_known: bool = False  # The site gets nothing but the payload and these objects.
    has_seed: bool = False  # An image-based install's seed may hold anything.
    own_namespace: str = ""  # The Job runs in it.


def unmet(manifests: list[Manifest], around: RestOfSite, default_namespace: str) -> Iterator[Finding]:
    """Yield a warning for each manifest that needs something which nothing brings."""
    wanted = [m for m in manifests if not m.verdict and not m.options.deletes]
    wanted = [m for m in wanted if m.options.management is Management.MANAGED]
    providers = {NAMESPACE, CRD, SUBSCRIPTION, _CATALOG, _EXTENSION, _OPERATOR_HUB}
    supply = _Supply([m.body() for m in wanted if m.group_kind in providers], around)
    for manifest in wanted:
        problems = {Code.CAPABILITY_DISABLED: _lacking_capability(manifest, around.cluster)}
        if not around.has_seed:
            is_namespaced = manifest.group_kind not in kinds.CLUSTER_SCOPED
            namespace = manifest.namespace or default_namespace
            problems |= {
                Code.NAMESPACE_MISSING: supply.on_namespace(namespace) if is_namespaced else "",
                Code.KIND_NOT_SERVED: supply.on_kind(manifest.group_kind),
                Code.CATALOG_MISSING: supply.on_catalog(manifest),
            }
        for code, problem in problems.items():
            if problem:
                message = f"{manifest.title}: the Job would wait in vain: {problem}"
                yield Finding(manifest.place, Level.WARNING, message, code)


def is_made_by_the_platform(namespace: str) -> bool:
    """Return True for a namespace that OpenShift, ACM's import or an operator makes."""
    is_listed = namespace in _PLAIN_NAMESPACES or namespace.startswith(_MADE_NAMESPACES)
    return is_listed and namespace not in _USERS_NAMESPACES


def _lacking_capability(manifest: Manifest, cluster: SiteCluster | None) -> str:
    """Return the capability that the object needs and the cluster lacks, in a sentence, or an empty text."""
    kind = manifest.group_kind
    capability = kinds.capability_for(kind)
    if not cluster or not cluster.lacks(capability):
        return ""
    if kind in external.SERVED_WITHOUT_CAPABILITY and manifest.options.on_missing is OnMissing.CREATE:
        return ""
    return f"it comes with the capability {capability}, which the ClusterInstance does not enable"


class _Supply:
    """The namespaces, kinds and catalogs that a site's objects bring."""

    def __init__(self, payload: list[Json], around: RestOfSite) -> None:
        def of(kind: GroupKind) -> list[Json]:
            return [obj for obj in (*payload, *around.objects) if kind_of(obj) == kind]

        self._around = around
        self._namespaces = set(map(name_of, of(NAMESPACE)))
        self._kinds = set(map(kind_defined_by, of(CRD)))
        self._catalogs = set(map(key_of, of(_CATALOG)))
        self._hubs = of(_OPERATOR_HUB)
        self._packages = [text_at(obj, "spec", "name") for obj in (*of(SUBSCRIPTION), *of(_EXTENSION))]

    def on_namespace(self, namespace: str) -> str:
        """Return why the namespace will never exist, or an empty text if it may."""
        if not (self._namespaces or self._around.is_all_known) or not names.is_dns_label(namespace):
            return ""
        if namespace in (*self._namespaces, self._around.own_namespace) or is_made_by_the_platform(namespace):
            return ""
        if any("{{" in name for name in self._namespaces):  # That template may give this very name.
            return ""
        return f"nothing makes its namespace{names.suggestion(namespace, self._namespaces, cutoff=0.85)}"

    def on_kind(self, kind: GroupKind) -> str:
        """Return why the kind will never be served, or an empty text if it may."""
        is_foreign = external.may_need_an_operator(kind) and kind not in self._kinds
        comes_by_itself = kind.group.endswith(("open-cluster-management.io", ".k8s.io"))
        if not is_foreign or comes_by_itself or "{{" in kind.group:
            return ""
        if not (self._packages or self._around.is_all_known):
            return ""
        if any(kind.group in _PACKAGES.get(package, kind.group).split() for package in self._packages):
            return ""
        package = next((name for name, groups in _PACKAGES.items() if kind.group in groups.split()), "")
        return f"no CRD or Subscription brings {kind.group}" + (f"; {package} would" if package else "")

    def on_catalog(self, manifest: Manifest) -> str:
        """Return why a Subscription's catalog will never exist, or an empty text if it may."""
        if manifest.group_kind != SUBSCRIPTION:
            return ""
        namespace, name = (text_at(manifest.body(), "spec", key) for key in ("sourceNamespace", "source"))
        if not name or "{{" in namespace + name or (namespace, name) in self._catalogs:
            return ""
        if namespace == "openshift-marketplace" and name in _DEFAULT_CATALOGS:
            if self._around.cluster and self._around.cluster.lacks("marketplace"):
                return f"the catalog {name} comes with the capability marketplace, which is not enabled"
            is_disabled = any(_disables(hub, name) for hub in self._hubs)
            return f"the OperatorHub disables the catalog {name}" if is_disabled else ""
        if not (self._catalogs or self._around.is_all_known):
            return ""
        hint = names.suggestion(f"{namespace}/{name}", map("/".join, self._catalogs), cutoff=0.85)
        return f"nothing makes the catalog {namespace}/{name}{hint}"


def _disables(hub: Json, catalog: str) -> bool:
    """Return True if the OperatorHub switches off the default catalog."""
    own = [
        source.get("disabled")
        for source in entries_at(hub, "spec", "sources")
        if source.get("name") == catalog
    ]
    return bool(own[-1] if own else dig(hub, "spec", "disableAllDefaultSources"))
