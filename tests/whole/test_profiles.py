"""Whole sites, on clusters of their own: the published DU profiles and the project's own example."""

import pytest

from tests.lab import objects as o
from tests.lab.demo import CLOCK_OPERATOR, MANIFESTS
from tests.lab.job import Job
from tests.lab.site import Site
from tests.lab.stand_ins.install import Install
from tests.lab.stand_ins.olm import StandInOlm
from tests.lab.stand_ins.profiles import published_profile, read
from tests.lab.waiting import eventually


def start_job(plane, account, **env):
    return Job(plane, account, {"KUBECONFIG": plane.kubeconfig(account.token)} | env)


@pytest.mark.parametrize(
    ("profile", "count", "who_approves"), [("hub", 19, "nobody"), ("full", 30, "lab"), ("full", 30, "job")]
)
def test_the_du_profile_lands_whole(fresh_plane, shared_data, profile, count, who_approves):
    api, du = fresh_plane.api, published_profile(shared_data, profile)
    install = du.prepare(api)

    with StandInOlm(api, du.packages, approves_manual_plans=who_approves == "lab"):
        install.begin()
        job = start_job(fresh_plane, fresh_plane.account(), ZTP_APPROVE_INSTALL_PLANS=who_approves == "job")
        job.awaits("packageserver")
        install.packageserver()
        job.exits(0)

    assert job.status["counts"] | {"total": count, "created": count - 2, "differs": 2} == job.status["counts"]
    assert all(map(api.get, du.objects))
    assert (
        len(job.requests("patch", "installplans")) >= 4 if who_approves == "job" else not job.said("approved")
    )
    rerun = start_job(fresh_plane, fresh_plane.account()).exits(0)
    assert rerun.status["counts"]["unchanged"] == count - 2, rerun.log


def test_the_least_privilege_example_is_enough_for_the_example_payload(fresh_plane):
    api, install = fresh_plane.api, Install(fresh_plane.api)
    files = ["00-namespace.yaml", "10-service-account.yaml", "examples/least-privilege.yaml"]
    fresh_plane.kubectl("apply", *(f"--filename={MANIFESTS / name}" for name in files)).check_returncode()
    account = fresh_plane.token_for("ztp-profile", "ztp-apply")
    status = {
        "namespace": "ztp-profile",
        "resource": "configmaps",
        "name": "ztp-apply-status",
        "verb": "patch",
    }
    eventually(
        lambda: (
            fresh_plane.allows(account, **status)
            and fresh_plane.allows(account, resource="namespaces", verb="list")
        )
    )
    with StandInOlm(api, [CLOCK_OPERATOR]):
        job = start_job(fresh_plane, account)
        install.open_gate()
        job.reaches("ConfigMapMissing")
        api.create(*read(MANIFESTS / "examples/payload.yaml"))
        job.reaches("CatalogUnavailable")
        api.create(o.catalog_source("site-mirror"))
        job.exits(0)
    assert job.result["result"] == "Succeeded"
    # All that it may be refused is the optional short cut past a new CRD's 2 s hold.
    refused = {
        (e["verb"], e["objectRef"]["resource"]) for e in job.requests() if e["responseStatus"]["code"] == 403
    }
    assert refused <= {("patch", plural) for plural in ("clockprofiles", "operatorgroups", "subscriptions")}
    profile = api.get(o.obj("timing.example.com/v1", "ClockProfile", "fronthaul", "timing"))
    assert profile["spec"] == {"device": "0000:51:00.0", "grandmaster": "52:54:00:12:34:56"}


def test_the_shipped_jobs_pass_restricted_pod_security(fresh_plane):
    result = fresh_plane.kubectl("apply", "-f", MANIFESTS, "-f", MANIFESTS.parent / "job.yaml")
    assert (result.returncode, result.stderr) == (0, b"")
    for job in read(MANIFESTS.parent / "job.yaml", MANIFESTS / "examples/payload-from-image.yaml"):
        pod = o.obj("v1", "Pod", o.unique("pod"), "ztp-profile", spec=job["spec"]["template"]["spec"])
        assert fresh_plane.api.create(pod)
    unrestricted = o.obj(
        "v1",
        "Pod",
        "plain",
        "ztp-profile",
        spec=o.pod_template("plain", serviceAccountName="ztp-apply")["spec"],
    )
    with pytest.raises(Exception, match="violates PodSecurity"):
        fresh_plane.api.create(unrestricted)


def test_plain_kubernetes_needs_neither_openshift_nor_olm(fresh_plane):
    site = Site(fresh_plane, fresh_plane.account())
    job = site.apply(
        o.widget(site.group, "late", site.ns),
        o.configmap("for-kubernetes", site.ns, annotations={"ztp-apply/cluster-version": ">=1.20 <2"}),
        o.configmap("for-openshift", site.ns, annotations={"ztp-apply/cluster-version": ">=4"}),
        ZTP_APPROVE_INSTALL_PLANS="true",
    )
    eventually(lambda: job.reasons.get("late") == "KindNotServed")
    fresh_plane.api.create(o.crd(site.group))
    assert job.exits(0).states == {"late": "Created", "for-kubernetes": "Created", "for-openshift": "Skipped"}
    assert not job.said("WARNING")
    assert not job.said("NoProvider")
