"""A bundle's own files on a real kubelet."""

import pytest

from tests.job.conftest import NAMESPACE
from tests.lab import objects as o
from tests.lab.demo import MANIFESTS
from tests.tools.bundles import bundle
from tests.tools.policies import entry, policy

LARGE = [o.configmap(f"large-{n}", NAMESPACE, data={"text": "a line\n" * 90_000}) for n in range(2)]
SECRET = o.obj("v1", "Secret", "login", NAMESPACE, stringData={"password": "hunter2-hunter2"})


@pytest.fixture
def site(cluster):
    """As before an install: only the Namespace is left, to save waiting for its deletion."""
    cluster.kubectl("delete", "serviceaccount/ztp-apply", "clusterrolebinding/ztp-apply")
    yield cluster
    cluster.kubectl("delete", "secrets", "--all")
    cluster.kubectl("apply", "-f", MANIFESTS)


@pytest.mark.parametrize("more", [[], [SECRET, *LARGE]], ids=["configmap", "compressed-secret"])
def test_a_bundle_runs_and_gives_up_its_rights(site, tmp_path, more):
    task = site.shipped_job() | {"status": {"succeeded": 1}}
    task["metadata"]["name"] = "task"
    task["spec"]["template"]["spec"]["containers"][0]["command"] = ["true"]
    unwanted = o.configmap("unwanted", NAMESPACE)
    policies = [policy(task, *more), policy(entry(unwanted, "mustnothave"), name="later", wave="2")]
    (tmp_path / "policies.yaml").write_text(o.to_yaml(*policies))
    arguments = ["--set", "ZTP_GATE=none", "--exclude", f"Namespace/{NAMESPACE}", tmp_path / "policies.yaml"]
    ran = bundle("--directory", tmp_path / "out", *arguments, image=site.image)
    assert ran.code == 0, ran.stderr
    site.apply(unwanted)
    site.kubectl("create", "-f", tmp_path / "out")

    assert site.ending()[0] == "Complete", site.log()
    assert site.get("job", "task")["status"]["succeeded"] == 1
    assert all(site.get(obj["kind"], obj["metadata"]["name"]) for obj in more)
    assert site.get("configmap", "ztp-apply-status")["data"]["result"] == "Succeeded"
    assert not site.get("configmap", "unwanted")
    assert not site.get("clusterrolebinding", "ztp-apply")
    assert "hunter2" not in site.log()
