"""OLM's resources, and how they are watched."""

from ztp_apply.kube.paths import CSVS, Resource
from ztp_apply.kube.watches import Scope, without_managed_fields
from ztp_apply.model.objects import GroupKind, Json, entries_at
from ztp_apply.model.outcome import Topic

SUBSCRIPTIONS = Resource("operators.coreos.com/v1alpha1", "subscriptions", namespaced=True)
INSTALL_PLANS = Resource("operators.coreos.com/v1alpha1", "installplans", namespaced=True)
CATALOG_SOURCES = Resource("operators.coreos.com/v1alpha1", "catalogsources", namespaced=True)
OPERATOR_GROUPS = Resource("operators.coreos.com/v1", "operatorgroups", namespaced=True)
PACKAGE_MANIFESTS = Resource("packages.operators.coreos.com/v1", "packagemanifests", namespaced=True)
EXTENSIONS = Resource("olm.operatorframework.io/v1", "clusterextensions", namespaced=False)
CLUSTER_CATALOGS = Resource("olm.operatorframework.io/v1", "clustercatalogs", namespaced=False)
ENDPOINT_SLICES = Resource("discovery.k8s.io/v1", "endpointslices", namespaced=True)

EXTENSION = GroupKind("olm.operatorframework.io", "ClusterExtension")
CSV = GroupKind("operators.coreos.com", "ClusterServiceVersion")
CATALOG_SOURCE = GroupKind("operators.coreos.com", "CatalogSource")
# What the diagnosis holds whole. CSVs are large, so it gets only those that it needs.
LISTED = (SUBSCRIPTIONS, INSTALL_PLANS, OPERATOR_GROUPS, CATALOG_SOURCES)


def install_topics(namespace: str) -> list[Topic]:
    return [resource.topic(namespace) for resource in (SUBSCRIPTIONS, INSTALL_PLANS, CSVS)]


def without_bulk(obj: Json) -> Json:
    for step in entries_at(obj, "status", "plan"):
        step.get("resource", {}).pop("manifest", None)
    return without_managed_fields(obj)


def scopes(awaits_csvs: bool) -> list[Scope]:
    """OLM copies a CSV into every namespace that its operator serves. Only a payload may care for those."""
    held_whole = (*LISTED, EXTENSIONS, CLUSTER_CATALOGS)
    return [
        Scope(CSVS.collection, labels="" if awaits_csvs else "!olm.copiedFrom", poll=5),
        Scope(ENDPOINT_SLICES.collection, poll=60),  # a refused create has its backoff too
        *(Scope(resource.collection, full=True, keep=without_bulk, poll=5) for resource in held_whole),
    ]
