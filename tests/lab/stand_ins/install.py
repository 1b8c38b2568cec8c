"""Plays an OpenShift install: the platform's CRDs, the ClusterVersion and the packageserver."""

from tests.lab import objects as o

CLUSTER_VERSION = o.obj("config.openshift.io/v1", "ClusterVersion", "version")
PACKAGESERVER = o.obj("config.openshift.io/v1", "ClusterOperator", "operator-lifecycle-manager-packageserver")
OLM_KINDS = {
    "Subscription": "v1alpha1",
    "InstallPlan": "v1alpha1",
    "ClusterServiceVersion": "v1alpha1",
    "CatalogSource": "v1alpha1",
    "OperatorGroup": "v1",
}
PLATFORM_CRDS = (
    *(o.crd("config.openshift.io", kind, scope="Cluster") for kind in ("ClusterVersion", "ClusterOperator")),
    *(o.crd("operators.coreos.com", kind, (version,)) for kind, version in OLM_KINDS.items()),
    o.crd("packages.operators.coreos.com", "PackageManifest"),
)
_SINCE = "2026-01-01T00:00:00Z"


class Install:
    def __init__(self, api, crds=()):
        """`crds` take the place of the lab's own schemaless ones of the same name."""
        self._api = api
        for crd in {crd["metadata"]["name"]: crd for crd in (*PLATFORM_CRDS, *crds)}.values():
            api.ensure(crd)
        api.ensure(o.namespace("openshift-marketplace"))

    def reset(self):
        self._api.delete(CLUSTER_VERSION)
        self._api.delete(PACKAGESERVER)

    def create_cluster_version(self):
        self._api.ensure(CLUSTER_VERSION | {"spec": {"clusterID": "00000000-0000-4000-8000-000000000000"}})

    def begin(self, version="4.18.3"):
        self._progressing("True", version)

    def finish(self, version="4.18.3"):
        self._progressing("False", version)

    def packageserver(self, available="True"):
        self._api.ensure(PACKAGESERVER | {"spec": {}})
        condition = {"type": "Available", "status": available, "lastTransitionTime": _SINCE}
        self._api.set_status(PACKAGESERVER, {"conditions": [condition]})

    def open_gate(self):
        self.begin()
        self.packageserver()

    def _progressing(self, status, version):
        self.create_cluster_version()
        self._api.set_status(
            CLUSTER_VERSION,
            {
                "conditions": [{"type": "Progressing", "status": status, "lastTransitionTime": _SINCE}],
                "desired": {"version": version, "image": "example.com/release"},
                "availableUpdates": [],
                "observedGeneration": 1,
                "versionHash": "lab",
            },
        )
