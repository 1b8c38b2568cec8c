import json

from tests.job.conftest import NAMESPACE
from tests.lab import objects as o
from tests.lab.stand_ins.install import CLUSTER_VERSION, PACKAGESERVER, PLATFORM_CRDS
from tests.lab.waiting import eventually

SETTINGS = o.configmap("settings", NAMESPACE)
STUCK = o.configmap("stuck", "never-there")


def running_instead(cluster, *command):
    """The shipped Job's hardened pod, with another command."""
    job = cluster.shipped_job()
    job["spec"]["template"]["spec"]["containers"][0]["command"] = list(command)
    return job


def test_the_shipped_job_completes_under_any_uid(cluster):
    job = cluster.shipped_job(ZTP_GATE="none")
    job["spec"]["template"]["spec"]["securityContext"]["runAsUser"] = 1000680000  # as OpenShift assigns
    cluster.payload(SETTINGS)
    cluster.apply(job)
    verdict, container = cluster.ending()
    assert (verdict, container["exitCode"]) == ("Complete", 0), cluster.log()
    assert container["message"] == "Succeeded: 1 of 1 done (1 created)\n"
    assert cluster.get("configmap", "settings")
    assert cluster.get("configmap", "ztp-apply-status")["data"]["result"] == "Succeeded"


def test_a_failed_job_keeps_its_log_and_says_why(cluster):
    cluster.payload(SETTINGS, STUCK)
    cluster.apply(cluster.shipped_job(ZTP_GATE="none", ZTP_TIMEOUT="5s"))
    verdict, container = cluster.ending()
    assert (verdict, container["exitCode"]) == ("Failed", 1)
    assert container["message"].startswith("Failed, NamespaceMissing: 1 of 2 done")
    assert "unfinished: ConfigMap never-there/stuck" in cluster.log()


def test_sigterm_reaches_it_as_pid_1(cluster):
    job = cluster.shipped_job(ZTP_GATE="none")
    job["spec"]["template"]["metadata"]["finalizers"] = ["example.com/keep"]  # so that its end can be read
    cluster.payload(STUCK)
    cluster.apply(job)
    eventually(lambda: "NamespaceMissing" in cluster.log(), cluster.log)
    name = cluster.pod()["metadata"]["name"]
    cluster.kubectl("delete", "pod", name, "--wait=false")
    try:
        container = eventually(
            lambda: cluster.pod()["status"]["containerStatuses"][0]["state"].get("terminated")
        )
    finally:
        cluster.kubectl("patch", "pod", name, "--type=merge", "-p", '{"metadata": {"finalizers": null}}')
    assert container["exitCode"] == 1  # 137 if it had to be killed
    assert (
        json.loads(cluster.get("configmap", "ztp-apply-status")["data"]["status.json"])["endedBy"]
        == "Interrupted"
    )


def test_a_deleted_pod_is_replaced_only_once_it_has_ended(cluster):
    """The pod ignores SIGTERM, as a frozen one would, and outlasts the pause of 10 s before a retry."""
    job = running_instead(cluster, "sh", "-c", "echo started; exec sleep 3600")
    job["spec"]["backoffLimit"] = 1
    cluster.apply(job)
    eventually(lambda: "started" in cluster.log(), cluster.log)
    old = cluster.pod()["metadata"]["name"]
    cluster.kubectl("delete", "pod", old, "--grace-period=20", "--wait=false")

    def phases_with_successor():
        pods = cluster.get("pods").get("items", ())
        phases = {pod["metadata"]["name"]: pod["status"]["phase"] for pod in pods}
        return phases if phases.keys() - {old} else None

    assert eventually(phases_with_successor, "the next pod", 120).get(old, "Failed") == "Failed"


def test_talms_form_of_the_job(cluster):
    """The command /aztp, 3 s of grace, OnFailure, and the real gate. Only the extension is shorter."""
    job = running_instead(cluster, "/aztp")
    pod = job["spec"]["template"]["spec"]
    pod |= {"terminationGracePeriodSeconds": 3, "restartPolicy": "OnFailure"}
    variables = {
        "CONFIGMAP_NAME": "ztp-post-provision",
        "CONFIGMAP_NAMESPACE": NAMESPACE,
        "END_CONDITION_EXTENSION_TIME": "2s",
    }
    pod["containers"][0]["env"] = [{"name": name, "value": value} for name, value in variables.items()]
    cluster.payload(SETTINGS)
    cluster.apply(job)
    eventually(lambda: "waiting for the start condition" in cluster.log(), cluster.log)
    crds = [crd for crd in PLATFORM_CRDS if crd["spec"]["group"] == "config.openshift.io"]
    cluster.kubectl("create", "-f", "-", stdin=o.to_yaml(*crds))  # fails on a real OpenShift, before any harm
    try:
        cluster.kubectl("wait", "--for=condition=Established", "-f", "-", stdin=o.to_yaml(*crds))
        for obj, condition in ((CLUSTER_VERSION, "Progressing"), (PACKAGESERVER, "Available")):
            cluster.apply(obj)
            status = json.dumps({"status": {"conditions": [{"type": condition, "status": "True"}]}})
            cluster.kubectl(
                "patch",
                obj["kind"],
                obj["metadata"]["name"],
                "--subresource=status",
                "--type=merge",
                "-p",
                status,
            )
        assert cluster.ending()[0] == "Complete"
    finally:
        cluster.kubectl("delete", "-f", "-", stdin=o.to_yaml(*crds))
    assert "delaying the exit by 2s" in cluster.log()
    assert cluster.get("configmap", "settings")


def test_the_payload_from_an_image_example(cluster):
    """A ConfigMap mounted at /manifests stands in for the content of a payload image."""
    job = cluster.shipped_job("manifests/examples/payload-from-image.yaml", ZTP_GATE="none")
    pod = job["spec"]["template"]["spec"]
    pod["volumes"].append({"name": "content", "configMap": {"name": "content"}})
    pod["initContainers"][0]["image"] = cluster.image
    pod["initContainers"][0]["volumeMounts"].append({"name": "content", "mountPath": "/manifests"})
    cluster.apply(o.configmap("content", NAMESPACE, data={"settings.yaml": o.to_yaml(SETTINGS)}), job)
    verdict, container = cluster.ending()
    assert (verdict, container["message"]) == ("Complete", "Succeeded: 1 of 1 done (1 created)\n"), (
        cluster.log()
    )


def test_a_failed_payload_jobs_log_tail_is_reported(cluster):
    task = running_instead(cluster, "sh", "-c", "seq 1000; echo the disk is full; exit 3")
    task["metadata"] |= {"name": "task", "annotations": {"ztp-apply/wait": "ready"}}
    cluster.payload(task)
    cluster.apply(cluster.shipped_job(ZTP_GATE="none"))
    verdict, container = cluster.ending()
    assert verdict == "Failed"
    assert "JobFailed: BackoffLimitExceeded" in container["message"]
    assert "1000\\nthe disk is full" in cluster.log()
    assert "\\n900\\n" not in cluster.log()


def test_a_payload_job_with_a_zero_ttl_succeeds_once(cluster):
    task = running_instead(cluster, "true")
    task["metadata"] |= {"name": "task", "annotations": {"ztp-apply/wait": "ready"}}
    task["spec"]["ttlSecondsAfterFinished"] = 0
    cluster.payload(task)
    cluster.apply(cluster.shipped_job(ZTP_GATE="none"))
    assert cluster.ending()[0] == "Complete", cluster.log()


INSPECTION = """
import importlib.util, json, os, pathlib, sys, ztp_apply.cli, ztp_apply.main
root = pathlib.Path(sys.prefix)
print(json.dumps({
    "root user": os.getuid() == 0,
    "unused tree": any(root.glob("lib/*/site-packages/kubernetes/aio")),
    "build tools": [name for name in ("pip", "setuptools", "wheel") if importlib.util.find_spec(name)],
    "uncompiled": [
        name for name, module in sys.modules.items()
        if (spec := getattr(module, "__spec__", None)) and spec.cached and not os.path.exists(spec.cached)
    ],
}))
"""


def test_the_image_is_lean_and_compiled(cluster):
    cluster.apply(running_instead(cluster, "/opt/ztp-apply/bin/python", "-c", INSPECTION))
    assert cluster.ending()[0] == "Complete", cluster.log()
    assert not any(json.loads(cluster.log()).values()), cluster.log()
