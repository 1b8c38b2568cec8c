"""The ManifestWork's feedback rules on a real Job and status, with kubectl's JSONPath as the agent."""

from tests.lab import hub
from tests.lab import objects as o
from tests.lab.demo import MANIFESTS
from tests.lab.stand_ins.profiles import read
from tests.lab.waiting import eventually
from ztp_apply.tools.fleet.rules.feedback import read_feedback
from ztp_apply.tools.formats.manifest_work import manifest_work


def values_of(plane, config):
    """Return what one object's rules yield. As the agent does, it leaves out a path that leads nowhere."""
    target = config["resourceIdentifier"]
    paths = config["feedbackRules"][0]["jsonPaths"]
    template = "".join(f'{{{path["path"]}}}{{"\\n"}}' for path in paths)
    arguments = (target["resource"], target["name"], "-n", target["namespace"], f"-ojsonpath={template}")
    result = plane.kubectl("get", *arguments)
    assert result.returncode == 0, result.stderr
    lines = result.stdout.decode().splitlines()
    return {path["name"]: text for path, text in zip(paths, lines, strict=True) if text}


def test_the_rules_follow_a_job_from_its_creation_to_each_end(fresh_plane):
    api = fresh_plane.api
    (job,) = read(MANIFESTS.parent / "job.yaml")
    job["spec"]["backoffLimit"] = 0
    config = manifest_work("du-1", "ztp-profile", "status")["spec"]["manifestConfigs"][1]

    def reported():
        values = values_of(fresh_plane, config)
        typed = {name: int(text) if text.isdigit() else text for name, text in values.items()}
        return read_feedback(hub.work("du-1", job=hub.job(**typed))).job

    def reaches(phase):
        eventually(lambda: reported().phase == phase)
        return reported()

    def set_pod_status(**status):
        pods = api.list("v1", "Pod", "ztp-profile", "fieldSelector=status.phase!=Failed")
        api.set_status(pods[0], status)

    api.create(o.namespace("ztp-profile"))
    api.create(o.obj("v1", "ServiceAccount", "ztp-apply", "ztp-profile"))
    api.create(job)
    reaches("NoPod")
    with fresh_plane.controllers("job"):
        reaches("Pending")
        set_pod_status(phase="Running", conditions=[{"type": "Ready", "status": "True"}])
        reaches("Running")
        set_pod_status(phase="Failed")
        failed = reaches("Failed")
        assert (failed.failure, failed.failed_pods) == ("BackoffLimitExceeded", 1)
        assert failed.ended_at >= failed.created_at

        api.delete(job)
        api.create(job)
        reaches("Pending")
        set_pod_status(phase="Succeeded")
        assert reaches("Complete").ended_at >= failed.ended_at


def test_the_rules_bring_why_a_success_is_not_clean(plane, site, api, ns):
    api.create(o.configmap("kept", ns, data={"key": "old"}))
    site.apply(o.configmap("kept", ns, data={"key": "new"})).exits(0)
    config = manifest_work("du-1", ns, "ztp-apply-status")["spec"]["manifestConfigs"][0]
    status = read_feedback(hub.work("du-1", **values_of(plane, config))).status
    assert (status.result, status.progress, status.warnings) == ("Succeeded", "1/1", ("FieldsDiffer",))
    assert "kept" in status.first_warning
    assert status.since
    assert status.seconds is not None
