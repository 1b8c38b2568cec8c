"""ZTP_WAIT and ZTP_WAVES. No controller runs here: the tests write the status that one would."""

import threading

import pytest

from tests.lab import objects as o
from tests.lab import proxy as faults
from tests.lab.job import DRIVEN, STILL
from tests.lab.waiting import eventually

READY = {"ZTP_WAIT": "ready"}
WAVES = {"ZTP_WAVES": "true"}
TIME = "2026-01-01T00:00:00Z"


def wave(number):
    return {"ran.openshift.io/ztp-deploy-wave": str(number)}


def end_job(api, job, verdict):
    first = {"Complete": "SuccessCriteriaMet", "Failed": "FailureTarget"}[verdict]
    words = {"status": "True", "reason": "BackoffLimitExceeded", "message": "too many tries"}
    times = {"startTime": TIME} | ({"completionTime": TIME} if verdict == "Complete" else {})
    api.set_status(job, times | {"conditions": [{"type": first, **words}, {"type": verdict, **words}]})


def test_a_rollout_is_followed_by_watch_and_holds_no_worker(site, api, ns):
    deployment = o.workload("Deployment", "app", ns, {"replicas": 3})
    job = site.apply(deployment, o.configmap("after", ns), ZTP_MAX_WORKERS=1, **READY)
    job.reaches("NotReady", "app")
    assert "has not seen this generation" in job.rows["app"]["message"]
    job.reaches("Created", "after")
    status = {"observedGeneration": 1, "replicas": 3, "updatedReplicas": 3, "readyReplicas": 3}
    api.set_status(deployment, status | {"availableReplicas": 1})
    job.logs("NotReady", "app", naming="1 of 3")
    api.set_status(deployment, status | {"availableReplicas": 3})
    assert job.exits(0).states == {"app": "Created", "after": "Created"}
    assert len(job.requests("get", "deployments")) <= 4


def test_daemon_sets_stateful_sets_and_catalogs(site, api, olm_objects, ns):
    daemons, stateful = o.workload("DaemonSet", "daemons", ns), o.workload("StatefulSet", "stateful", ns)
    job = site.apply(daemons, stateful, catalog := o.catalog_source("catalog", namespace=ns), **READY)
    job.reaches("NotReady", times=3)
    counts = [
        "desiredNumberScheduled",
        "currentNumberScheduled",
        "updatedNumberScheduled",
        "numberReady",
        "numberAvailable",
    ]
    api.set_status(daemons, dict.fromkeys(["observedGeneration", *counts], 1))
    api.set_status(
        stateful,
        dict.fromkeys(
            ["observedGeneration", "replicas", "updatedReplicas", "readyReplicas", "availableReplicas"], 1
        ),
    )
    api.set_status(catalog, catalog["status"])
    job.exits(0)


def test_deleted_meanwhile_is_a_failure(site, api, ns):
    job = site.apply(deployment := o.workload("Deployment", "app", ns), **READY)
    job.reaches("NotReady")
    api.delete(deployment)
    assert job.exits(1).reasons == {"app": "Disappeared"}
    assert not api.get(deployment)


def test_conditions_and_the_annotation(site, api, ns):
    api.create(o.crd(site.group))
    has_ready = o.widget(site.group, "has-ready", ns)
    api.create(
        has_ready
        | {"status": {"conditions": [{"type": "Ready", "status": "False", "message": "warming up"}]}}
    )
    named = o.widget(site.group, "named", ns, annotations={"ztp-apply/wait": "condition=Synced"})
    excused = o.workload("Deployment", "excused", ns, annotations={"ztp-apply/wait": "none"})
    job = site.apply(has_ready, named, excused, o.widget(site.group, "has-none", ns), **READY)
    job.reaches("Waiting", "has-ready").reaches("Waiting", "named")
    assert "warming up" in job.rows["has-ready"]["message"]
    assert "no Synced condition yet" in job.rows["named"]["message"]
    api.set_status(has_ready, {"conditions": [{"type": "Ready", "status": "True"}]})
    api.set_status(named, {"conditions": [{"type": "Synced", "status": "True"}]})
    job.exits(0)


@pytest.mark.parametrize("log_reply", [faults.plain(200, "noise\n" * 5000 + "disk is full"), faults.drop])
def test_a_failed_job_gives_its_message_and_a_bounded_log_tail(site, api, proxy, ns, log_reply):
    proxy.inject("/log\\?", log_reply, times=10)
    job = site.apply(task := o.batch_job("task", ns), via=proxy, **READY)
    job.reaches("NotReady", "task")
    api.create(o.obj("v1", "ServiceAccount", "default", ns))
    template = api.get(task)["spec"]["template"]
    api.create(o.obj("v1", "Pod", "task-1", ns, labels=template["metadata"]["labels"], spec=template["spec"]))
    end_job(api, task, "Failed")
    row = job.exits(1).rows["task"]
    assert (row["reason"], "too many tries" in row["message"]) == ("JobFailed", True)
    assert row["message"].endswith("disk is full") == (log_reply is not faults.drop)
    assert len(row["message"]) < 2000


@pytest.mark.parametrize(
    ("verdict", "reason"), [("Complete", "Created"), ("Failed", "JobFailed"), (None, "Disappeared")]
)
def test_a_job_removed_by_its_ttl_before_a_look_keeps_its_verdict(site, api, proxy, ns, verdict, reason):
    job = site.apply(task := o.batch_job("task", ns, {"ttlSecondsAfterFinished": 0}), via=proxy, **READY)
    job.reaches("NotReady", "task")
    proxy.inject("GET .*/jobs/task", faults.held_until(vanished := threading.Event()))
    if verdict:
        end_job(api, task, verdict)
    api.delete(task)
    vanished.set()
    job.exits(0 if verdict == "Complete" else 1)
    assert job.reasons == {"task": reason}
    assert job.writes() == [("create", "jobs", "task")]


def test_one_refusal_among_other_faults_does_not_cost_a_jobs_last_event(site, api, proxy, ns):
    watch, ended = "GET /apis/batch/v1/jobs.*watch=true", threading.Event()
    proxy.inject(watch, faults.drop, times=2)
    refusal = proxy.inject(watch, faults.refuse(403, "Forbidden", 'User "job" cannot watch'))
    proxy.inject(watch, faults.held_until(ended))
    job = site.apply(task := o.batch_job("task", ns, {"ttlSecondsAfterFinished": 0}), via=proxy, **READY)
    eventually(lambda: refusal.hits and api.get(task))
    end_job(api, task, "Complete")
    api.delete(task)
    ended.set()
    assert job.exits(0).reasons == {"task": "Created"}


def test_a_job_with_a_ttl_is_not_created_while_its_watch_cannot_start(site, api, proxy, ns):
    trouble = proxy.inject("GET /apis/batch/v1/jobs\\?", faults.refuse(500, "", "not now"), times=1000)
    job = site.apply(task := o.batch_job("task", ns, {"ttlSecondsAfterFinished": 0}), via=proxy, **READY)
    eventually(lambda: len(trouble.hits) >= 4)
    job.reaches("ServerError", "task")
    assert not api.get(task)
    proxy.heal()
    job.reaches("NotReady", "task")


def test_a_wave_starts_when_the_one_before_is_ready(site, api, ns):
    slow = o.batch_job("slow", ns, annotations=wave(2) | {"ztp-apply/wait": "ready"})
    site.payload(
        o.configmap("hundred", ns, annotations=wave(100)),
        o.configmap("ten", ns, annotations=wave(10)),
        slow,
        o.configmap("zero", ns),
        **{"20-by-prefix.yaml": o.to_yaml(o.configmap("twenty", ns))},
    )
    job = site.start(**WAVES)
    eventually(lambda: job.reasons.get("slow") == "NotReady")
    assert job.rows["ten"]["message"] == "wave 2 has to finish first"
    assert [name for _, _, name in job.writes()] == ["zero", "slow"]
    end_job(api, slow, "Complete")
    assert [name for _, _, name in job.exits(0).writes()] == ["zero", "slow", "ten", "twenty", "hundred"]


def test_without_the_setting_waves_mean_nothing(site, ns):
    job = site.apply(
        o.widget(site.group, "stuck", ns, annotations=wave(1)), o.configmap("c", ns, annotations=wave(2))
    )
    assert job.reaches("Created", "c").reaches("Waiting", "stuck").is_running


def test_a_failure_lets_its_wave_finish_and_no_later_one_start(site, api, ns):
    sibling = o.configmap("sibling", late := o.unique("late"))
    job = site.apply(
        o.configmap("Invalid", ns),
        sibling,
        o.configmap("next", ns, annotations=wave(1)),
        ZTP_REJECT_TIMEOUT="0s",
        **WAVES,
    )
    job.reaches("Invalid")
    api.create(o.namespace(late))
    assert job.exits(1).reasons == {"Invalid": "Invalid", "sibling": "Created", "next": "EarlierStepFailed"}


def test_with_unreadable_input_no_wave_is_written(site, ns):
    site.payload(o.configmap("good", ns), broken="a: [")
    assert site.start(**WAVES).exits(1).writes() == []


@pytest.mark.parametrize("wait", ["ready", "status"])
def test_a_failed_pod_or_a_blocked_extension_fails_at_once(site, api, ns, wait):
    api.ensure(o.crd("olm.operatorframework.io", "ClusterExtension", scope="Cluster"))
    api.create(o.obj("v1", "ServiceAccount", "default", ns))
    pod = o.obj("v1", "Pod", "pod", ns, spec=o.pod_template("pod")["spec"], status={"phase": "Succeeded"})
    installed = {"conditions": [{"type": "Installed", "status": "True"}]}
    extension = o.obj("olm.operatorframework.io/v1", "ClusterExtension", ns, spec={"a": 1}, status=installed)
    job = site.apply(pod, extension, ZTP_WAIT=wait)
    job.reaches("Waiting", times=2)
    api.set_status(pod, {"phase": "Failed", "message": "out of memory"})
    api.set_status(
        extension, {"conditions": [{"type": "Progressing", "status": "False", "reason": "Blocked"}]}
    )
    assert job.exits(1).reasons == {"pod": "PodFailed", ns: "OperatorFailed"}
    assert "out of memory" in job.rows["pod"]["message"]
    api.delete(extension)


def test_a_claim_must_be_bound_unless_it_awaits_its_first_consumer(site, api, ns):
    def claim(name, mode, **extra):
        spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
        spec["storageClassName"] = f"{ns}-{mode.lower()}"
        return o.obj("v1", "PersistentVolumeClaim", name, ns, spec=spec, **extra)

    immediate = claim("immediate", "Immediate")
    used = claim("used", "WaitForFirstConsumer", annotations={"volume.kubernetes.io/selected-node": "node"})
    api.create(used)
    job = site.apply(immediate, used, claim("unused", "WaitForFirstConsumer"), **READY)
    job.reaches("NotReady", "unused")
    assert "does not exist yet" in job.rows["unused"]["message"]
    for mode in ("Immediate", "WaitForFirstConsumer"):
        fields = {"provisioner": "example.com/disk", "volumeBindingMode": mode}
        api.create(o.obj("storage.k8s.io/v1", "StorageClass", f"{ns}-{mode.lower()}", **fields))
    eventually(lambda: job.reasons == {"immediate": "NotReady", "used": "NotReady", "unused": "Created"})
    for pending in (immediate, used):
        api.set_status(pending, {"phase": "Bound"})
    job.exits(0)


def test_an_object_that_is_ready_only_for_want_of_a_status_says_so(site, api, ns):
    api.create(o.crd(site.group))
    job = site.apply(o.widget(site.group, "w", ns), ZTP_WAIT="ready", command=DRIVEN)
    job.hurry_until(step=10).exits(0)
    assert "only because it has no status" in job.rows["w"]["message"]


def test_a_copied_csv_is_noticed_by_its_event(site, api, olm_objects, ns):
    csv = o.obj("operators.coreos.com/v1alpha1", "ClusterServiceVersion", "op.v1", ns)
    awaited = csv | {"metadata": csv["metadata"] | {"annotations": {"ztp-apply/on-missing": "wait"}}}
    job = site.apply(awaited, command=STILL)  # so that no timer can notice it
    job.logs("NotCreatedYet")
    api.create(csv | {"metadata": csv["metadata"] | {"labels": {"olm.copiedFrom": "elsewhere"}}})
    job.logs("unchanged", "op.v1")
