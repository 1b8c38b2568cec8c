"""A hub's objects, in the shapes that Open Cluster Management gives them."""

from tests.lab import objects as o

CLUSTER_API, WORK_API = "cluster.open-cluster-management.io/v1", "work.open-cluster-management.io/v1"
WORK_CRD = o.crd("work.open-cluster-management.io", "ManifestWork")
CLUSTER_CRD = o.crd("cluster.open-cluster-management.io", "ManagedCluster", scope="Cluster")


def managed_cluster(name, available="True", labels=None):
    conditions = [{"type": "ManagedClusterConditionAvailable", "status": available}]
    spec = {"hubAcceptsClient": True}
    return o.obj(
        CLUSTER_API, "ManagedCluster", name, labels=labels, spec=spec, status={"conditions": conditions}
    )


def work(site, name="ztp-apply-status", available="True", **values):
    feedback = [
        {"name": key, "fieldValue": {"type": "String", "string": text}} for key, text in values.items()
    ]
    status = {
        "conditions": [{"type": "Available", "status": available}],
        "resourceStatus": {"manifests": [{"statusFeedback": {"values": feedback}}]},
    }
    return o.obj(WORK_API, "ManifestWork", name, site, spec={}, status=status)


def stage(api, reports, labels=None):
    """`reports` has the keys of each site's status ConfigMap, as its agent would bring them."""
    for crd in (CLUSTER_CRD, WORK_CRD):
        api.ensure(crd)
    for name, values in reports.items():
        api.create(managed_cluster(name, labels=labels))
        api.ensure(o.namespace(name))
        api.create(work(name, **values))
