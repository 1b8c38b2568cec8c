"""The ManifestWork through which a site's status ConfigMap reaches the hub."""

from ztp_apply.model.objects import Json

WORK_NAME = "ztp-apply-status"
WORK_API = "work.open-cluster-management.io/v1"

# Each is stored on the hub once per site, so the long keys stay on the site.
_KEYS = ("result", "reason", "message")


def manifest_work(site: str, namespace: str, configmap: str) -> Json:
    identity = {"name": configmap, "namespace": namespace}
    paths = [{"name": key, "path": f".data.{key}"} for key in _KEYS]
    configuration = {
        "resourceIdentifier": {"group": "", "resource": "configmaps", **identity},
        "updateStrategy": {"type": "ReadOnly"},
        "feedbackRules": [{"type": "JSONPaths", "jsonPaths": paths}],
    }
    return {
        "apiVersion": WORK_API,
        "kind": "ManifestWork",
        "metadata": {"name": WORK_NAME, "namespace": site},
        "spec": {
            "workload": {"manifests": [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": identity}]},
            "manifestConfigs": [configuration],
        },
    }
