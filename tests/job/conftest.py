"""The image as a real Job, on the cluster that `make test-job` is given. It needs `kubectl` on PATH."""

import json
import subprocess

import pytest

from tests.lab import objects as o
from tests.lab.demo import MANIFESTS
from tests.lab.stand_ins.profiles import read
from tests.lab.waiting import eventually

NAMESPACE = "ztp-profile"


class Cluster:
    def __init__(self, kubeconfig, image):
        self._kubeconfig, self.image = kubeconfig, image

    def kubectl(self, *arguments, stdin=None):
        command = [
            "kubectl",
            f"--kubeconfig={self._kubeconfig}",
            f"--namespace={NAMESPACE}",
            *map(str, arguments),
        ]
        result = subprocess.run(command, input=stdin, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def get(self, *arguments):
        return json.loads(self.kubectl("get", *arguments, "--ignore-not-found", "-o", "json") or "{}")

    def apply(self, *objects):
        self.kubectl(
            "apply", "-f", "-", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
        )

    def payload(self, *objects):
        self.apply(o.configmap("ztp-post-provision", NAMESPACE, data={"all.yaml": o.to_yaml(*objects)}))

    def shipped_job(self, path="job.yaml", **env):
        """As shipped, but with the image under test and no second try."""
        (job,) = read(MANIFESTS.parent / path)
        job["spec"]["backoffLimit"] = 0
        (container,) = job["spec"]["template"]["spec"]["containers"]
        container["image"] = self.image
        container["env"] += [{"name": name, "value": value} for name, value in env.items()]
        return job

    def pod(self):
        return eventually(lambda: self.get("pods", "--selector=job-name=ztp-apply").get("items"), "the pod")[
            0
        ]

    def log(self):
        is_started = self.pod()["status"]["phase"] != "Pending"
        return self.kubectl("logs", self.pod()["metadata"]["name"], "-c", "ztp-apply") if is_started else ""

    def ending(self):
        """The Job's final condition, and how its container ended."""

        def verdict():
            conditions = self.get("job", "ztp-apply")["status"].get("conditions", [])
            return next((c["type"] for c in conditions if c["type"] in ("Complete", "Failed")), None)

        found = eventually(verdict, lambda: f"the Job to end:\n{self.pod()['status']}\n{self.log()}", 180)
        return found, self.pod()["status"]["containerStatuses"][0]["state"]["terminated"]


@pytest.fixture(scope="session")
def installed(request):
    kubeconfig, image = (request.config.getoption(name) for name in ("--job-kubeconfig", "--job-image"))
    if not (kubeconfig and image):
        pytest.exit("usage: make test-job KUBECONFIG=... IMAGE=...", returncode=1)
    cluster = Cluster(kubeconfig, image)
    if cluster.get("namespace", NAMESPACE):
        pytest.exit(
            f"the cluster already has a namespace {NAMESPACE}, which these tests would destroy", returncode=1
        )
    cluster.kubectl("apply", "-f", MANIFESTS)
    yield cluster
    cluster.kubectl("delete", "-f", MANIFESTS)


@pytest.fixture
def cluster(installed):
    yield installed
    installed.kubectl("delete", "jobs,pods,configmaps", "--field-selector=metadata.name!=kube-root-ca.crt")
