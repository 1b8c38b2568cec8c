"""The ManifestWork by which a site's work agent reports the Job and its status ConfigMap to the hub.

Every manifest in it is `ReadOnly`, so the agent writes and owns nothing on the site. The agent reads each
object, and copies the values that the feedback rules name into the ManifestWork's status.
"""

from collections.abc import Sequence

from ztp_apply.model.objects import Json, group_of

WORK_NAME = "ztp-apply-status"
WORK_API = "work.open-cluster-management.io/v1"

# The Job of job.yaml, which a bundle ships too.
SHIPPED_JOB = "ztp-apply"
# The Job that TALM creates for a ManagedCluster with the label `accelerated-ztp: full`.
TALM_JOB = "ztp-profile-install-accelerator"

# The hub stores each value once for every site, so the ConfigMap's long keys stay on the site.
_STATUS_KEYS = (
    "result",
    "reason",
    "message",
    "object",
    "since",
    "progress",
    "seconds",
    "warnings",
    "firstWarning",
)
_STATUS_PATHS = {key: f".data.{key}" for key in _STATUS_KEYS}

# Each path leads to one string or integer, as the agent needs a feature gate for anything else.
_JOB_PATHS = {
    "createdAt": ".metadata.creationTimestamp",
    "active": ".status.active",
    "ready": ".status.ready",
    "failed": ".status.failed",
    "completedAt": ".status.completionTime",
    "failedAt": '.status.conditions[?(@.type=="Failed")].lastTransitionTime',
    "failure": '.status.conditions[?(@.type=="Failed")].reason',
}


def manifest_work(site: str, namespace: str, configmap: str, jobs: Sequence[str] = (SHIPPED_JOB,)) -> Json:
    """Return a site's ManifestWork. `namespace` is where its status ConfigMap and its Job are."""
    manifests = [_manifest("v1", "ConfigMap", namespace, configmap)]
    configs = [_manifest_config(manifests[0], "configmaps", _STATUS_PATHS)]
    for name in jobs:
        job = _manifest("batch/v1", "Job", namespace, name)
        manifests.append(job)
        configs.append(_manifest_config(job, "jobs", _JOB_PATHS))
    return {
        "apiVersion": WORK_API,
        "kind": "ManifestWork",
        "metadata": {"name": WORK_NAME, "namespace": site},
        "spec": {"workload": {"manifests": manifests}, "manifestConfigs": configs},
    }


def _manifest(api_version: str, kind: str, namespace: str, name: str) -> Json:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": namespace}}


def _manifest_config(manifest: Json, resource: str, paths: dict[str, str]) -> Json:
    group = group_of(manifest["apiVersion"])
    json_paths = [{"name": name, "path": path} for name, path in paths.items()]
    return {
        "resourceIdentifier": {"group": group, "resource": resource, **manifest["metadata"]},
        "updateStrategy": {"type": "ReadOnly"},
        "feedbackRules": [{"type": "JSONPaths", "jsonPaths": json_paths}],
    }
