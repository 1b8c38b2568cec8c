"""aztp's start and end conditions, and its defects around them."""

import os
import signal
from contextlib import suppress
from pathlib import Path

import pytest

from tests.lab import objects as o
from tests.lab.job import DRIVEN, STILL
from tests.lab.proxy import plain, relay
from tests.lab.stand_ins.install import CLUSTER_VERSION

TICK = 30


def test_nothing_is_written_until_both_conditions_hold(site, install, api, ns):
    site.payload(settings := o.configmap("settings", ns))
    job = site.start_gated()
    job.says("ClusterVersion version does not exist yet")
    install.create_cluster_version()  # with no status at all, on which aztp panics
    job.says("ClusterVersion version has Progressing=unset")
    install.begin()
    job.says("packageserver does not exist yet")
    install.packageserver("False")
    job.says("packageserver has Available=False")
    assert job.writes() == []
    install.packageserver("True")
    job.exits(0)
    assert api.get(settings)


def test_the_packageserver_alone_does_not_open_the_gate(site, install, ns):
    install.packageserver()
    site.payload(o.configmap("settings", ns))
    job = site.start_gated(ZTP_TIMEOUT="1h", command=STILL)
    job.awaits("ClusterVersion")
    job.advance(3600)
    job.exits(1)
    assert job.writes() == []
    assert (job.status["reason"], job.status["endedBy"]) == ("WaitingForStart", "TimedOut")


def test_the_gate_opens_once(site, install, api):
    install.open_gate()
    site.payload(o.configmap("settings", late := o.unique("late")))
    job = site.start_gated()
    job.reaches("NamespaceMissing")
    install.packageserver("False")
    api.create(o.namespace(late))
    job.exits(0)


@pytest.mark.parametrize("flag", ["-override", "--override", "-override=true"])
def test_override_skips_the_gate(site, ns, flag):
    site.payload(o.configmap("settings", ns))
    assert site.start_gated(flag).exits(0).states == {"settings": "Created"}


def test_override_false_keeps_the_gate(site):
    # Every run begins with the reason WaitingForStart, so only the message shows that the gate holds it.
    site.start_gated("-override=false").awaits("ClusterVersion")


def test_the_end_of_the_install_stops_a_stuck_run(site, install, ns):
    install.open_gate()
    site.payload(o.configmap("settings", ns), o.widget(site.group, "stuck", ns))
    job = site.start_gated(command=DRIVEN)
    job.reaches("Created", "settings")
    job.reaches("Waiting", "stuck")
    install.finish()
    job.advance(TICK)
    assert job.exits(1).said("progress: 1 of 2 done; the rest: 1 ")
    assert job.said(f"unfinished: Widget {ns}/stuck: waiting")
    assert job.status["endedBy"] == "InstallEnded"


def test_success_during_the_extension_exits_0(site, install, api, ns):
    install.open_gate()
    site.payload(o.widget(site.group, "late", ns))
    job = site.start_gated(END_CONDITION_EXTENSION_TIME="1h", ZTP_SUCCESS_DELAY="0s", command=DRIVEN)
    job.reaches("Waiting")
    install.finish()
    job.advance(TICK)
    job.says("the install is over: working for another 1h")
    api.create(o.crd(site.group))
    job.exits(0)


def test_a_malformed_extension_is_a_warning_and_zero(site, install, ns):
    install.finish()
    site.payload(o.widget(site.group, "stuck", ns))
    job = site.start_gated("-override", END_CONDITION_EXTENSION_TIME="60saaa", command=DRIVEN)
    job.reaches("Waiting")
    job.advance(TICK)
    assert job.exits(1).said("WARNING", "END_CONDITION_EXTENSION_TIME")
    assert job.said("working for another 0s")


def test_after_the_gate_only_a_tick_ends_the_run(site, install, api, ns):
    install.finish()
    site.payload(o.widget(site.group, "late", ns))
    job = site.start_gated("-override", ZTP_ABORT_INTERVAL="1h")
    job.reaches("Waiting")
    api.create(o.crd(site.group))
    job.exits(0)


def test_twenty_blind_ticks_stop_the_run(site, ns):
    site.payload(o.widget(site.group, "stuck", ns))
    job = site.start_gated("-override", ZTP_ABORT_INTERVAL="50ms").exits(1)
    assert job.status["endedBy"] == "ClusterVersionUnreadable"
    assert len(job.said("progress:")) >= 20


def test_blind_ticks_must_come_in_a_row(site, install, api, proxy):
    install.open_gate()
    site.payload(o.configmap("settings", late := o.unique("late")))
    job = site.start_gated(via=proxy, command=DRIVEN)
    job.reaches("NamespaceMissing")
    for answer in [plain(500, "no"), plain(500, "no"), relay] * 11:
        read = proxy.inject("GET .*/clusterversions/version", answer)
        job.advance(TICK)
        job.hurry_until(read.hits.copy, step=3)  # a tick that finds the last read still open starts none
    api.create(o.namespace(late))
    job.exits(0)


def test_success_is_followed_by_the_extension(site, ns):
    job = site.apply(o.configmap("settings", ns), END_CONDITION_EXTENSION_TIME="1h")
    job.says("delaying the exit by 1h")
    assert job.result["result"] == "Succeeded"
    assert job.is_running
    job.process.send_signal(signal.SIGTERM)
    job.exits(0)


def test_the_timeout_cuts_the_success_delay_short(site, ns):
    job = site.apply(o.configmap("settings", ns), ZTP_SUCCESS_DELAY="1h", ZTP_TIMEOUT="10m", command=DRIVEN)
    job.reaches("AllSucceeded")
    job.advance(600)
    job.exits(0)


def test_a_late_start_with_everything_in_place_exits_0(site, install, api, ns):
    install.finish()  # with no ClusterOperator to read, aztp never noticed this
    site.payload(api.create(o.configmap("settings", ns)))
    job = site.start_gated(END_CONDITION_EXTENSION_TIME="1h").exits(0)
    assert job.states == {"settings": "Unchanged"}
    assert job.writes() == []


def test_a_late_start_names_what_is_missing_and_writes_nothing(site, install, api, ns):
    there = api.create(o.configmap("there", ns))
    site.payload(there, o.configmap("absent", ns), o.widget(site.group, "unserved", ns))
    install.begin()
    job = site.start_gated(END_CONDITION_EXTENSION_TIME="1h")
    job.awaits("packageserver")
    install.finish()
    job.exits(1)
    assert job.reasons == {"there": "AlreadyExists", "absent": "NotInPlace", "unserved": "NotInPlace"}
    assert job.said("unfinished:", f"ConfigMap {ns}/absent")
    assert "-override" in job.lines[-1]
    assert job.writes() == []


def test_a_late_start_without_the_configmap_says_so(site, install, ns):
    install.finish()
    job = site.start_gated().exits(1)
    assert f"ConfigMap {ns}/ztp-post-provision does not exist" in job.lines[-1]
    assert "-override" in job.lines[-1]


def test_the_jobs_own_retry_keeps_the_reason_why_it_failed(site, install, olm_objects, ns):
    install.open_gate()
    site.payload(o.subscription("widgets", ns), o.widget(site.group, "w", ns))
    first = site.start_gated(command=DRIVEN)
    first.reaches("OperatorGroupMissing")
    install.finish()
    first.advance(TICK)
    first.exits(1)
    for _ in range(2):
        retry = site.start_gated().exits(1)
        assert (retry.status["reason"], retry.status["endedBy"]) == ("OperatorGroupMissing", "LateStart")
        assert retry.rows["w"]["message"].count("an earlier run") == 1
    site.payload(o.subscription("widgets", ns), o.widget(site.group, "w", ns, spec={"another": "payload"}))
    assert site.start_gated().exits(1).status["reason"] == "NotInPlace"


@pytest.mark.parametrize("fault", [relay, plain(429, "Too many requests"), plain(403, "no")])
def test_on_a_late_start_a_terminating_namespace_holds_nothing(site, install, api, proxy, fault):
    proxy.inject("GET /api/v1/namespaces/doomed-[^/]*$", fault)
    doomed = api.create(o.namespace(name := o.unique("doomed")))
    site.payload(api.create(o.configmap("c", name)))
    api.delete(doomed)
    install.finish()
    assert site.start_gated(via=proxy).exits(1).said("is being deleted")


def test_a_late_start_counts_what_is_still_due(site, install, api, ns):
    site.apply(o.configmap("doomed", ns), o.configmap("old", ns), o.workload("Deployment", "app", ns)).exits(
        0
    )
    site.payload(
        o.configmap("doomed", ns, annotations={"ztp-apply/management-state": "Removed"}),
        o.configmap("old", ns, data={"key": "new"}, annotations={"ztp-apply/on-existing": "merge"}),
        o.workload("Deployment", "app", ns, annotations={"ztp-apply/wait": "ready"}),
    )
    install.finish()
    job = site.start_gated().exits(1)
    assert job.reasons == dict.fromkeys(["doomed", "old", "app"], "NotInPlace")
    assert job.writes() == []


def test_an_unreadable_cluster_version_means_keep_waiting(site, plane, install, api, ns):
    install.open_gate()
    account = plane.account([o.rule("", "configmaps", "*")])
    site.payload(o.configmap("settings", ns))
    job = site.start_gated(account=account)
    message = job.reaches("Forbidden").status["message"]
    assert "cannot read ClusterVersion version" in message
    assert "forbidden" in message
    plane.grant(account, [o.rule("config.openshift.io", "*", "get")])  # no list, no watch
    job.exits(0)
    assert api.get(CLUSTER_VERSION)


def test_but_not_for_ever(site, plane, install):
    install.open_gate()
    account = plane.account([o.rule("", "configmaps", "*")])
    job = site.start_gated(account=account, ZTP_ABORT_INTERVAL="100ms").exits(1)
    assert (job.status["reason"], job.status["endedBy"]) == ("ClusterVersionUnreadable",) * 2


def test_the_olm_gate_ignores_the_install(site, install, api):
    install.finish()
    site.payload(o.configmap("c", late := o.unique("late")))
    job = site.start(ZTP_GATE="olm", ZTP_ABORT_INTERVAL="100ms")
    job.awaits("packageserver")
    assert job.writes() == []
    install.packageserver()
    job.reaches("NamespaceMissing")
    job.ticks(3)
    api.create(o.namespace(late))
    assert job.exits(0).states == {"c": "Created"}


def set_capabilities(api, known, enabled):
    capabilities = {"knownCapabilities": known, "enabledCapabilities": enabled}
    api.set_status(CLUSTER_VERSION, {"capabilities": capabilities})


@pytest.mark.parametrize("gate", ["install", "olm"])
def test_the_gate_opens_on_a_cluster_that_will_never_have_olm(site, install, api, ns, gate):
    install.begin()
    site.payload(o.configmap("settings", ns))
    job = site.start(ZTP_GATE=gate)
    job.awaits("packageserver")  # The reason is the same before it has looked.
    set_capabilities(api, known=["OperatorLifecycleManager", "NodeTuning"], enabled=["NodeTuning"])
    assert job.exits(0).states == {"settings": "Created"}


@pytest.mark.parametrize("capabilities", [["OperatorLifecycleManager"], ["NodeTuning"]])
def test_the_gate_waits_for_an_olm_that_is_enabled_or_not_optional(site, install, api, ns, capabilities):
    install.begin()
    set_capabilities(api, known=capabilities, enabled=capabilities)
    site.payload(o.configmap("settings", ns))
    job = site.start_gated(ZTP_TIMEOUT="1h", command=STILL)
    job.awaits("packageserver")  # By now it has read the ClusterVersion.
    job.advance(3600)
    assert (job.exits(1).status["reason"], job.writes()) == ("WaitingForStart", [])


def test_every_thread_of_the_job_is_scheduled_as_a_batch(site, install):
    job = site.start_gated().reaches("WaitingForStart")
    threads = [int(task.name) for task in Path(f"/proc/{job.process.pid}/task").iterdir()]
    policies = set()
    for thread in threads:
        with suppress(ProcessLookupError):  # The thread has ended since.
            policies.add(os.sched_getscheduler(thread))
    assert policies == {os.SCHED_BATCH}
