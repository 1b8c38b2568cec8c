"""Every recipe of docs/runbook.md, on a site that has the fault which the recipe is for.

One API server is both the hub and the site. Kubernetes' own controllers make and remove the Job's pods, and
the tests play the kubelet.
"""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.lab import hub, installer
from tests.lab import objects as o
from tests.lab.demo import CLOCK_OPERATOR, CLOCK_PROFILE
from tests.lab.job import DRIVEN
from tests.lab.soak.creates import stored_writes
from tests.lab.stand_ins import machine_config as mco
from tests.lab.stand_ins.install import Install
from tests.lab.stand_ins.olm import StandInOlm
from tests.lab.waiting import eventually
from tests.tools.policies import API as POLICY_API
from tests.tools.policies import placed, policy
from tests.whole.manual import Shell, code_blocks

RECIPES = code_blocks("runbook.md", "sh")
JOB = o.obj("batch/v1", "Job", "ztp-apply", "ztp-profile")
BINDING = o.obj(f"{o.RBAC}/v1", "ClusterRoleBinding", "ztp-apply")
REVOCATION = ("delete", "ztp-apply")


class OnCall:
    """The site du-1 of the example repository, and the shell of the person on call."""

    def __init__(self, plane, folder):
        self.plane = plane
        self.api = plane.api
        self.shell = Shell(folder)
        self.shell.env |= {"SITE": "du-1", "HUB_KUBECONFIG": str(plane.admin_kubeconfig)}
        hub.stage(self.api, {"du-1": {"available": "False", "job": hub.job(active=1, ready=0)}})
        kubeconfig = {"kubeconfig": plane.admin_kubeconfig.read_text()}
        self.api.create(o.obj("v1", "Secret", "du-1-admin-kubeconfig", "du-1", stringData=kubeconfig))
        mco.install_crds(self.api)
        Install(self.api).open_gate()

    def follow(self, heading, number=0, code=0):
        """Run one of the code blocks under the heading, and return what it prints."""
        (functions,) = RECIPES["Before you start"]
        return self.shell.run(functions + RECIPES[heading][number], code)

    def bundle_and_sync(self):
        self.shell.run("./bundle.sh")
        configmap = o.from_yaml((self.shell.folder / "bundles/du-1.yaml").read_text())[0]
        self.api.delete(configmap)
        self.api.create(configmap)

    def install(self):
        self.bundle_and_sync()
        files = installer.unpack(self.shell.folder / "bundles/du-1.yaml", self.plane.folder / "openshift")
        installer.create_files(self.plane, files)

    def pods(self, phase):
        return self.api.list("v1", "Pod", "ztp-profile", f"fieldSelector=status.phase={phase}")

    def pending_pod(self):
        return eventually(lambda: self.pods("Pending"), "the Job's next pod")[0]

    def start_pod(self, **options):
        """Play the kubelet for the Job's next pod, and return the running program."""
        self.api.set_status(self.pending_pod(), {"phase": "Running"})
        return installer.start_job(self.plane, **options)

    def end_pod(self, pod):
        """Play the kubelet for a pod whose program has failed, unless Kubernetes has removed it already."""
        if self.api.get(pod):
            self.api.set_status(pod, {"phase": "Failed"})

    def status_while_terminating(self):
        status = self.api.get(JOB)["status"]
        return status if status.get("terminating") or status.get("failed") else None

    def failure(self):
        """Return why Kubernetes has given up on the Job, or None."""
        conditions = self.api.get(JOB)["status"].get("conditions", [])
        return next((each["reason"] for each in conditions if each["type"] == "Failed"), None)

    def lock_the_clock(self):
        eventually(lambda: self.api.get(CLOCK_PROFILE), "the ClockProfile")
        self.api.set_status(CLOCK_PROFILE, {"state": "Locked"})


@pytest.fixture
def on_call(fresh_plane, tmp_path):
    on_call = OnCall(fresh_plane, tmp_path)
    controllers = fresh_plane.controllers("job", "garbagecollector", "resourcequota")
    with controllers, StandInOlm(fresh_plane.api, [CLOCK_OPERATOR]):
        yield on_call


def test_every_recipe_is_followed_by_a_test():
    calls = re.findall(r'\.follow\("([^"]+)"(?:, (\d))?', Path(__file__).read_text())
    followed = {(heading, int(number or 0)) for heading, number in calls} | {("Before you start", 0)}
    assert followed == {(heading, n) for heading, blocks in RECIPES.items() for n in range(len(blocks))}


def test_a_job_that_never_started_is_found_and_replaced(on_call):
    api = on_call.api
    on_call.shell.edit("bundle.sh", "registry.example.com", "misspelt.example.com")
    on_call.install()
    waiting = {"name": "ztp-apply", "state": {"waiting": {"reason": "ImagePullBackOff"}}}
    api.set_status(on_call.pending_pod(), {"containerStatuses": [waiting]})
    assert "ImagePullBackOff" in on_call.follow("The Job never started")

    api.patch(JOB, {"spec": {"activeDeadlineSeconds": 1}})
    assert eventually(on_call.failure, "the Job's end") == "DeadlineExceeded"
    reported = hub.job(failure="DeadlineExceeded", failedAt=hub.timestamp())
    api.set_status(hub.work("du-1"), hub.work("du-1", available="False", job=reported)["status"])
    assert "Failed, DeadlineExceeded" in on_call.follow("Runbook", code=1)

    on_call.shell.edit("bundle.sh", "misspelt.example.com", "registry.example.com")
    on_call.bundle_and_sync()
    quota = o.obj("v1", "ResourceQuota", "none", "ztp-profile", spec={"hard": {"pods": "0"}})
    api.create(quota | {"status": {"hard": {"pods": "0"}, "used": {"pods": "0"}}})
    on_call.follow("Run the Job again")
    eventually(lambda: "FailedCreate" in on_call.follow("The Job never started"), "the quota's event")

    api.delete(quota)
    assert on_call.pending_pod()["spec"]["containers"][0]["image"].startswith("registry.example.com/")
    job = on_call.start_pod()
    on_call.lock_the_clock()
    job.exits(0)


def test_a_stuck_job_gets_more_time_and_a_corrected_policy(on_call):
    api = on_call.api
    on_call.shell.edit("policies/policies.yaml", "state: Locked", "state: Lockde")
    on_call.install()
    job = on_call.start_pod()
    on_call.lock_the_clock()
    job.reaches("NotAsDeclared", name="")
    eventually(lambda: "Lockde" in on_call.follow("The Job is stuck"), "the cause in the summary")

    assert api.get(JOB)["spec"]["activeDeadlineSeconds"] == 4 * 3600
    on_call.follow("When retries end")
    assert api.get(JOB)["spec"]["activeDeadlineSeconds"] == 8 * 3600

    on_call.shell.edit("policies/policies.yaml", "state: Lockde", "state: Locked")
    on_call.bundle_and_sync()
    (pod,) = on_call.pods("Running")
    with ThreadPoolExecutor() as background:
        recipe = background.submit(lambda: on_call.follow("The Job is stuck", 1))
        try:
            # Until the old pod has ended, Kubernetes neither counts it as failed nor replaces it.
            status = eventually(on_call.status_while_terminating, "the pod's deletion")
            assert (status.get("failed", 0), status["uncountedTerminatedPods"]) == (0, {})
            assert on_call.pods("Pending") == []
        finally:
            job.kill()
            on_call.end_pod(pod)
        recipe.result()
    retry = on_call.start_pod().exits(0)
    assert [(verb, name) for verb, name in stored_writes(retry.requests()) if name] == [REVOCATION]


def test_a_failed_job_loses_cluster_admin_and_can_still_be_run_again(on_call):
    api = on_call.api
    on_call.install()
    api.patch(JOB, {"spec": {"backoffLimit": 0}})
    job = on_call.start_pod()
    eventually(lambda: api.get(CLOCK_PROFILE), "the ClockProfile")
    job.process.terminate()
    job.exits(1)
    on_call.end_pod(on_call.pods("Running")[0])
    assert eventually(on_call.failure, "the Job's end") == "BackoffLimitExceeded"
    assert re.search(r"ztp-apply +Failed", on_call.follow("The Job failed"))

    def is_admin():
        return on_call.plane.allows(job.account, resource="secrets", verb="get")

    assert is_admin()
    on_call.follow("Take cluster-admin from a failed Job")
    eventually(lambda: not is_admin(), "the loss of the role")
    assert (api.get(JOB), job.result["result"]) == (None, "Failed")

    on_call.follow("Run the Job again")
    retry = on_call.start_pod()
    on_call.lock_the_clock()
    retry.exits(0)
    assert (retry.status["tries"], api.get(BINDING)) == (2, None)


def test_a_node_reboots_once_its_pool_is_mended(on_call):
    api = on_call.api
    updated = {"conditions": [{"type": "Updated", "status": "True"}]}
    check = policy(o.obj(mco.V1, "MachineConfigPool", "master", status=updated), name="node", wave="20")
    with (on_call.shell.folder / "policies/policies.yaml").open("a") as policies:
        policies.write("---\n" + o.to_yaml(*placed(check, profile="du")))
    state = {"machineconfiguration.openshift.io/state": "Done"}
    api.create(o.obj("v1", "Node", "du-1", annotations=state))

    def has_condition(name):
        conditions = api.get(mco.pool("master"))["status"]["conditions"]
        return any((each["type"], each["status"]) == (name, "True") for each in conditions)

    with mco.StandInMachineConfig(api, mco.QUICK):
        api.patch(mco.pool("master"), {"spec": {"paused": True}})
        on_call.install()
        eventually(lambda: not has_condition("Updated"), "a change that waits for the pool")
        api.create(mco.machine_config("99-stray", "master") | {"spec": {"kernelType": mco.BAD_KERNEL}})
        eventually(lambda: has_condition("RenderDegraded"), "the failed render")
        job = on_call.start_pod(command=DRIVEN)
        on_call.lock_the_clock()
        eventually(
            lambda: job.states.get("master") == "Waiting", lambda: f"a wait for the pool in:\n{job.log}"
        )
        shown = on_call.follow("The node does not reboot")
        assert "paused=true" in shown
        assert "RenderDegraded=True Failed to render" in shown
        assert "machineconfiguration.openshift.io/state: Done" in shown

        on_call.shell.env["MACHINE_CONFIG"] = "99-stray"
        on_call.follow("The node does not reboot", 2)
        eventually(lambda: not has_condition("RenderDegraded"), "a good render")
        assert job.is_running
        on_call.follow("The node does not reboot", 1)
        job.hurry_until().exits(0)


def test_talms_progress_is_shown_and_its_upgrade_deleted(on_call):
    api = on_call.api
    api.create(o.crd("ran.openshift.io", "ClusterGroupUpgrade"))
    api.create(o.crd("policy.open-cluster-management.io", "Policy"))
    api.create(o.namespace("ztp-install"))
    timed_out = {"type": "Succeeded", "status": "False", "reason": "TimedOut", "message": "too long"}
    upgrade = o.obj("ran.openshift.io/v1", "ClusterGroupUpgrade", "du-1", "ztp-install")
    api.create(upgrade | {"status": {"conditions": [timed_out]}})
    history = [{"message": "the newest complaint"}, {"message": "an older one"}]
    status = {"compliant": "NonCompliant", "details": [{"history": history}]}
    api.create(o.obj(POLICY_API, "Policy", "ztp-site.operators", "du-1", status=status))

    assert on_call.follow("TALM does not finish").splitlines() == [
        "Succeeded=False TimedOut: too long",
        "ztp-site.operators NonCompliant the newest complaint",
    ]
    on_call.follow("TALM does not finish", 1)
    assert api.get(upgrade) is None
