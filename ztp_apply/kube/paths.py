"""Builds the API server's URL paths. Every name is quoted on its way into one."""

from dataclasses import dataclass, field
from functools import lru_cache
from urllib.parse import quote

from ztp_apply.model.kinds import is_built_in
from ztp_apply.model.objects import group_of
from ztp_apply.model.outcome import Topic


def group_version(api_version: str) -> str:
    """Return the path under which a group-version is served, which is also that of its discovery."""
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"


@dataclass(frozen=True, slots=True)
class Resource:
    """An API resource, as discovery lists it."""

    api_version: str
    plural: str
    namespaced: bool
    can_be_read: bool = True  # A ProjectRequest, for one, can only be created.
    # Only discovery knows of a status subresource, so the constants below must compare equal without it.
    has_status: bool = field(default=False, compare=False)

    @property
    def collection(self) -> str:
        """The path that lists these objects across all namespaces."""
        return _collection_path(self, "")

    @property
    def crd_name(self) -> str:
        """The name of the CRD that would define this resource. It is empty for a built-in one."""
        group = group_of(self.api_version)
        return "" if is_built_in(group) else f"{self.plural}.{group}"

    def path(self, namespace: str = "", name: str = "") -> str:
        """Return the path of the named object, or without a name that of its collection."""
        collection = _collection_path(self, namespace)
        return f"{collection}/{_segment(name)}" if name else collection

    def topic(self, namespace: str = "", name: str = "") -> Topic:
        """Return the topic on which a watch announces changes to that object, or to any if unnamed."""
        return Topic(self.collection, namespace, name)


@lru_cache(maxsize=1024)  # Each attempt asks for the same few paths several times.
def _collection_path(resource: Resource, namespace: str) -> str:
    scope = f"/namespaces/{_segment(namespace)}" if namespace and resource.namespaced else ""
    return f"{group_version(resource.api_version)}{scope}/{_segment(resource.plural)}"


def _segment(text: str) -> str:
    # A proxy or the server would resolve . and .. to another path, so those become a name that cannot exist.
    return "%252E" if text in (".", "..") else quote(text, safe="", errors="replace")


NAMESPACES = Resource("v1", "namespaces", namespaced=False)
CONFIG_MAPS = Resource("v1", "configmaps", namespaced=True)
SERVICE_ACCOUNTS = Resource("v1", "serviceaccounts", namespaced=True)
QUOTAS = Resource("v1", "resourcequotas", namespaced=True)
NODES = Resource("v1", "nodes", namespaced=False)
PODS = Resource("v1", "pods", namespaced=True)
JOBS = Resource("batch/v1", "jobs", namespaced=True)
CRDS = Resource("apiextensions.k8s.io/v1", "customresourcedefinitions", namespaced=False)
API_SERVICES = Resource("apiregistration.k8s.io/v1", "apiservices", namespaced=False)
CSVS = Resource("operators.coreos.com/v1alpha1", "clusterserviceversions", namespaced=True)
SUBSCRIPTIONS = Resource("operators.coreos.com/v1alpha1", "subscriptions", namespaced=True)
INSTALL_PLANS = Resource("operators.coreos.com/v1alpha1", "installplans", namespaced=True)
CATALOG_SOURCES = Resource("operators.coreos.com/v1alpha1", "catalogsources", namespaced=True)
OPERATORS = Resource("operators.coreos.com/v1", "operators", namespaced=False)
OPERATOR_GROUPS = Resource("operators.coreos.com/v1", "operatorgroups", namespaced=True)
PACKAGE_MANIFESTS = Resource("packages.operators.coreos.com/v1", "packagemanifests", namespaced=True)
EXTENSIONS = Resource("olm.operatorframework.io/v1", "clusterextensions", namespaced=False)
CLUSTER_CATALOGS = Resource("olm.operatorframework.io/v1", "clustercatalogs", namespaced=False)
ENDPOINT_SLICES = Resource("discovery.k8s.io/v1", "endpointslices", namespaced=True)
CLUSTER_VERSIONS = Resource("config.openshift.io/v1", "clusterversions", namespaced=False)
CLUSTER_OPERATORS = Resource("config.openshift.io/v1", "clusteroperators", namespaced=False)
