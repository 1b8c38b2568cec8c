"""Node configuration, against the stand-in for the machine config operator.

Nearly all of a pool's waits have the reason NotReady. Only the message tells which one holds, so these tests
wait for its wording.
"""

import pytest

from tests.lab import objects as o
from tests.lab import proxy as faults
from tests.lab.job import DRIVEN
from tests.lab.site import Site
from tests.lab.stand_ins import machine_config as mco
from tests.lab.stand_ins.profiles import read
from tests.lab.waiting import eventually

READY = {"ztp-apply/wait": "ready"}
MERGE = {"ztp-apply/on-existing": "merge"}
UPDATED = {"conditions": [{"type": "Updated", "status": "True"}]}


@pytest.fixture
def role():
    return o.unique("role")


@pytest.fixture
def operator(api, role):
    with mco.StandInMachineConfig(api, mco.QUICK, [role]) as operator:
        yield operator
    for kind, api_version in mco.KINDS.items():
        for leftover in api.list(api_version, kind):
            api.delete(leftover)


def wave(number):
    return {"ran.openshift.io/ztp-deploy-wave": str(number)}


def observed_pool(role, wait, **annotations):
    """Nameless, or with nothing but a name, as the reference's validator has it."""
    annotations |= {"ztp-apply/on-missing": "wait", "ztp-apply/wait": wait.replace("nameless", "status")}
    pool = o.obj(mco.V1, "MachineConfigPool", role, annotations=annotations, status=UPDATED)
    return pool | {"metadata": {"annotations": annotations}} if wait == "nameless" else pool


def generator(kind, role, **extra):
    if kind == "PerformanceProfile":
        spec = {
            "machineConfigPoolSelector": mco.pool_label(role),
            "nodeSelector": {f"node-role.kubernetes.io/{role}": ""},
            "cpu": {"isolated": "2-3", "reserved": "0-1"},
        }
    else:
        spec = {"machineConfigPoolSelector": {"matchLabels": mco.pool_label(role)}}
        spec[kind[0].lower() + kind[1:]] = (
            {"maxPods": 250} if kind == "KubeletConfig" else {"logLevel": "info"}
        )
    return o.obj(mco.KINDS[kind], kind, kind.lower(), spec=spec, **extra)


def installed(api, operator, role, obj):
    api.create(obj)
    eventually(lambda: obj["kind"] == "MachineConfig" or api.get(obj).get("status"))
    eventually(lambda: operator.is_settled(role))


def finish(job, operator, role):
    operator.release()
    eventually(lambda: operator.is_settled(role))
    job.hurry_until(step=5).exits(0)


def test_a_new_machine_config_is_done_when_its_pool_has_it(site, api, operator, role):
    operator.may_render.clear()
    operator.may_update.clear()
    stray = mco.machine_config("stray", "no-such-role")
    job = site.apply(mco.machine_config("new", role, "quiet"), stray, ZTP_WAIT="ready")
    job.reaches("NotReady", "new")
    job.reaches("Created", "stray")
    operator.may_render.set()
    job.logs("NotReady", "new", naming=f"rendered-{role}")
    operator.may_update.set()
    job.exits(0)
    assert operator.is_settled(role)


def test_a_stale_updated_counts_for_no_way_of_waiting(site, api, operator, role):
    """As on the Job's retry: the MachineConfig is listed already, and only the server knows of its change."""
    waits = {f"{role}-{n}": wait for n, wait in enumerate(["ready", "status", "condition=Updated"])}
    api.create(config := mco.machine_config("old", role, "quiet"))
    for name in waits:
        api.create(mco.pool(role) | {"metadata": {"name": name}})
    eventually(lambda: all(map(operator.is_settled, [role, *waits])))
    operator.may_render.clear()
    api.patch(config, {"spec": {"kernelArguments": ["loud"]}})
    job = site.apply(
        mco.machine_config("old", role, "loud", annotations=MERGE | READY),
        observed_pool(role, "nameless"),
        *(observed_pool(name, wait) for name, wait in waits.items()),
        command=DRIVEN,
    )
    for row in ("old", "any MachineConfigPool", *waits):
        job.logs("NotReady", row, naming="MachineConfig old")
    finish(job, operator, role)


def test_a_change_that_renders_to_the_same_configuration_ends(site, api, operator, role):
    installed(api, operator, role, config := mco.machine_config("old", role, annotations=MERGE | READY))
    job = site.apply(config | {"spec": {"kernelType": ""}}, command=DRIVEN)
    job.reaches("NotReady", "old")
    assert job.hurry_until(step=5).exits(0).states == {"old": "Merged"}


def test_a_pool_waits_for_a_machine_config_of_its_own_wave(site, api, proxy, operator, role, ns):
    refusals = proxy.inject("(POST|PATCH) .*/machineconfigs", faults.refuse(500, "", "not now"), times=1000)
    operator.may_render.clear()
    later = o.configmap("later", ns, annotations=wave(1))
    objects = observed_pool(role, "status"), mco.machine_config("new", role, "quiet"), later
    job = site.apply(*objects, ZTP_WAVES="true", via=proxy)
    job.logs("NotReady", role, naming="MachineConfig new")
    refusals.times = 0
    job.logs("NotReady", role, naming="MachineConfig new", times=2)
    assert not api.get(later)
    operator.release()
    job.exits(0)


def test_a_machine_config_that_fails_does_not_keep_its_pool_waiting(site, operator, role):
    job = site.apply(observed_pool(role, "ready"), mco.machine_config("Bad", role), ZTP_REJECT_TIMEOUT="0s")
    assert job.exits(1).reasons == {role: "AlreadyExists", "Bad": "Invalid"}


def test_a_pool_waits_until_it_has_dropped_a_deleted_machine_config(site, api, operator, role):
    installed(api, operator, role, mco.machine_config("old", role, "quiet"))
    operator.may_render.clear()
    gone = mco.machine_config("old", role, annotations={"ztp-apply/on-existing": "delete"})
    api.delete(gone)  # by an earlier run
    job = site.apply(gone, observed_pool(role, "ready", **wave(1)), ZTP_WAVES="true", command=DRIVEN)
    job.logs("NotReady", role, naming="MachineConfig old")
    finish(job, operator, role)


@pytest.mark.parametrize("kind", ["PerformanceProfile", "KubeletConfig"])
def test_a_later_wave_s_pool_waits_for_what_is_still_to_be_generated(site, api, operator, role, kind):
    operator.may_generate.clear()
    objects = generator(kind, role), observed_pool(role, "status", **wave(1))
    job = site.apply(*objects, ZTP_WAVES="true", command=DRIVEN)
    job.logs("NotReady", role, naming=f"{kind} {kind.lower()}")
    finish(job, operator, role)


def generators_are_done_only_after_the_reboot(site, operator, role):
    kinds = "PerformanceProfile", "KubeletConfig", "ContainerRuntimeConfig"
    operator.may_update.clear()
    job = site.apply(*(generator(kind, role) for kind in kinds), ZTP_WAIT="ready", command=DRIVEN)
    for kind in kinds:
        job.logs("NotReady", kind.lower(), naming="Updated")
    finish(job, operator, role)


def test_generators_are_done_only_after_the_reboot(site, operator, role):
    generators_are_done_only_after_the_reboot(site, operator, role)


def test_the_same_holds_with_the_published_crds(shared_data, fresh_plane):
    profile_crd = shared_data / "crds/platform/performanceprofiles.performance.openshift.io.yaml"
    for crd in read(profile_crd, *(shared_data / "crds/node").iterdir()):
        fresh_plane.api.create(crd)
    with mco.StandInMachineConfig(fresh_plane.api, mco.QUICK) as operator:
        generators_are_done_only_after_the_reboot(
            Site(fresh_plane, fresh_plane.account()), operator, "master"
        )


def test_a_changed_profile_is_not_done_by_its_old_status(site, api, operator, role):
    installed(
        api, operator, role, profile := generator("PerformanceProfile", role, annotations=MERGE | READY)
    )
    operator.may_generate.clear()
    profile["spec"]["cpu"]["isolated"] = "2-7"
    job = site.apply(profile, command=DRIVEN)
    job.reaches("NotReady", "performanceprofile")
    operator.may_update.clear()
    operator.may_generate.set()
    job.logs("NotReady", naming="Updated")
    finish(job, operator, role)


def test_a_paused_pool_s_nodes_are_not_awaited_until_it_is_unpaused(site, api, operator, role, ns):
    api.patch(mco.pool(role), {"spec": {"paused": True}})
    config = mco.machine_config("new", role, "quiet")
    job = site.apply(config, observed_pool(role, "ready"), ZTP_WAIT="ready")
    assert job.exits(0).warnings == {"new": ["PoolPaused"], role: ["PoolPaused"]}
    operator.may_update.clear()
    job = site.apply(config, mco.pool(role, paused=False, annotations=MERGE), ZTP_WAIT="ready")
    job.logs("NotReady", "new", naming="Updated")
    operator.release()
    assert job.exits(0).warnings == {}


@pytest.mark.parametrize("wait", ["ready", "status", "nameless", "machine config"])
def test_a_paused_pool_whose_render_fails_is_no_success(site, api, operator, role, wait):
    api.patch(mco.pool(role), {"spec": {"paused": True}})
    operator.may_render.clear()
    config = mco.machine_config("bad", role, annotations=READY if wait == "machine config" else {})
    config["spec"]["kernelType"] = mco.BAD_KERNEL
    job = site.apply(config, *([] if wait == "machine config" else [observed_pool(role, wait)]))
    job.logs("NotReady", naming="MachineConfig bad")
    operator.release()
    assert job.reaches("Degraded").is_running


def test_the_final_check_sees_a_later_wave_s_machine_config(site, api, operator, role):
    operator.may_render.clear()
    config = mco.machine_config("new", role, "quiet", annotations=wave(1))
    job = site.apply(observed_pool(role, "ready"), config, ZTP_WAVES="true")
    job.logs("NotReady", role, naming="MachineConfig new")
    operator.release()
    job.exits(0)
    assert operator.is_settled(role)


def test_a_dry_run_and_a_late_start_do_not_take_a_stale_pool_s_word(site, api, install, operator, role):
    operator.may_render.clear()
    config = mco.machine_config("new", role, "quiet")
    site.payload(config, observed_pool(role, "status", **wave(1)))
    dry_run = site.start(ZTP_DRY_RUN="true", ZTP_WAVES="true").exits(0)
    assert dry_run.said("CannotCheckYet", "new would change first")
    api.create(config)
    install.finish()
    assert site.start_gated().exits(1).reasons == {"new": "AlreadyExists", role: "NotInPlace"}
    operator.release()
    eventually(lambda: operator.is_settled(role))
    site.start_gated().exits(0)


@pytest.mark.parametrize("wait", ["ready", "status", "condition=Updated", "nameless"])
def test_a_failed_render_is_quoted_under_every_wait(site, api, operator, role, wait):
    api.create(bad := mco.machine_config("bad", role) | {"spec": {"kernelType": mco.BAD_KERNEL}})
    job = site.apply(observed_pool(role, wait), command=DRIVEN).reaches("Degraded")
    assert "kernelType=turbo is invalid" in job.result["message"]
    api.delete(bad)
    job.hurry_until(step=5).exits(0)


def test_anothers_refused_kubelet_config_is_named_and_the_render_is_awaited_after_it(
    site, api, operator, role
):
    installed(api, operator, role, mco.machine_config("old", role, "quiet"))
    refused = generator("KubeletConfig", role)
    refused["spec"]["kubeletConfig"] = mco.REFUSED
    installed(api, operator, role, refused)
    job = site.apply(mco.machine_config("old", role, "loud", annotations=MERGE | READY), command=DRIVEN)
    job.reaches("Degraded", "old").logs("Degraded", "old", naming="clusterDomain is not allowed")
    assert job.said("Degraded", "KubeletConfig kubeletconfig")
    operator.may_render.clear()  # as in the operator's backoff
    api.delete(refused)
    job.reaches("NotReady", "old")
    finish(job, operator, role)


def test_a_mirror_set_is_ready_only_with_its_pools(site, api, operator, role):
    api.ensure(o.crd("config.openshift.io", "ImageDigestMirrorSet", scope="Cluster"))
    mirrors = o.obj("config.openshift.io/v1", "ImageDigestMirrorSet", role, annotations=READY, spec={"a": 1})
    job = site.apply(mirrors, command=DRIVEN)
    job.reaches("NotReady", role)
    operator.may_update.clear()
    api.create(mco.machine_config(f"99-{role}-generated-registries", role, "mirrors"))
    job.logs("NotReady", naming="Updated")
    finish(job, operator, role)


def test_a_kubelet_configs_erased_annotations_are_no_difference_and_its_removal_warns(
    site, api, operator, role
):
    site.apply(config := generator("KubeletConfig", role, annotations={"note": "mine"})).exits(0)
    eventually(lambda: api.get(config).get("status"))
    assert site.start(ZTP_ON_EXISTING="fail").exits(0).states == {"kubeletconfig": "Unchanged"}
    job = site.start(ZTP_MANAGEMENT_STATE="Removed").exits(0)
    assert job.warnings == {"kubeletconfig": ["NotCreatedHere"]}


def test_during_an_install_node_configuration_waits_for_the_first_render(site, api, install, operator, role):
    install.begin()
    operator.may_render.clear()
    api.create(mco.pool("master"))
    job = site.apply(mco.machine_config("new", role, "quiet")).reaches("PlatformPending")
    assert job.writes() == []
    operator.release()
    job.exits(0)
