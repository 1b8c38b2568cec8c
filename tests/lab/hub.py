"""A hub's objects, in the shapes that Open Cluster Management gives them. Times are seconds since 1970."""

import time

from tests.lab import objects as o

CLUSTER_API = "cluster.open-cluster-management.io/v1"
WORK_API = "work.open-cluster-management.io/v1"
CRDS = (
    o.crd("cluster.open-cluster-management.io", "ManagedCluster", scope="Cluster"),
    o.crd("work.open-cluster-management.io", "ManifestWork"),
    o.crd("hive.openshift.io", "ClusterDeployment"),
)


def timestamp(moment=None):
    return time.strftime("%FT%TZ", time.gmtime(moment))


def _condition(condition_type, status, moment):
    return {"type": condition_type, "status": status, "lastTransitionTime": timestamp(moment)}


def managed_cluster(name, available="True", labels=None, joined_at=None, available_at=None):
    """Return a ManagedCluster. With `available=None` it has never been imported."""
    conditions = [
        _condition("ManagedClusterJoined", "True", joined_at),
        _condition("ManagedClusterConditionAvailable", available, available_at or joined_at),
    ]
    status = {"conditions": conditions if available else []}
    spec = {"hubAcceptsClient": True}
    return o.obj(CLUSTER_API, "ManagedCluster", name, labels=labels, spec=spec, status=status)


def cluster_deployment(name):
    return o.obj("hive.openshift.io/v1", "ClusterDeployment", name, name, spec={"clusterName": name})


def _field_value(value):
    if isinstance(value, int):
        return {"type": "Integer", "integer": value}
    return {"type": "String", "string": value}


def _entry(kind, name, available, heard_at, values):
    conditions = [_condition("Applied", "True", heard_at), _condition("Available", available, heard_at)]
    if values:
        conditions.append(_condition("StatusFeedbackSynced", "True", heard_at))
    feedback = [{"name": key, "fieldValue": _field_value(value)} for key, value in values.items()]
    return {
        "resourceMeta": {"kind": kind, "name": name, "namespace": "ztp-profile"},
        "conditions": conditions,
        "statusFeedback": {"values": feedback},
    }


def job(name="ztp-apply", available="True", heard_at=None, **values):
    """Return the entry of a Job in a ManifestWork's status, with the values that its feedback rules name."""
    created = {"createdAt": timestamp(heard_at)} if available == "True" else {}
    return _entry("Job", name, available, heard_at, created | values)


def work(site, name="ztp-apply-status", available="True", heard_at=None, job=None, **values):
    """Return a ManifestWork whose agent has brought these keys of the status ConfigMap, and this Job."""
    entries = [_entry("ConfigMap", "ztp-apply-status", available, heard_at, values), *([job] if job else [])]
    has_reported = values or job or available != "True"
    status = {"resourceStatus": {"manifests": entries}} if has_reported else {}
    return o.obj(WORK_API, "ManifestWork", name, site, spec={}, status=status)


def stage(api, reports, labels=None):
    """Create each site. `reports` has the arguments of its `work`."""
    for crd in CRDS:
        api.ensure(crd)
    for name, values in reports.items():
        cluster = managed_cluster(name, labels=labels)
        if not values:  # With no time of import its silence has no age, so the output is always the same.
            cluster["status"]["conditions"] = [{"type": "ManagedClusterConditionAvailable", "status": "True"}]
        api.create(cluster)
        api.ensure(o.namespace(name))
        api.create(work(name, **values))
