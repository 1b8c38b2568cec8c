"""The diagnosis also covers the platform, OLM v1 and a CSV that cycles, and survives a bug of its own."""

from tests.lab import objects as o
from tests.lab.job import patched
from tests.lab.site import Site
from tests.lab.stand_ins.install import CLUSTER_VERSION
from tests.lab.stand_ins.olm import V1ALPHA1, StandInOlm
from tests.lab.waiting import eventually
from tests.olm.builders import NOT_PULLED, SERVING, cluster_catalog, conditions, extension, history
from tests.olm.waits import waits_with

WITH_A_BUG = patched({"olm.rules.diagnosis.OlmDiagnosis.of": "None"})


def test_a_stuck_subscription_is_blamed_only_in_its_namespace(site, api, install, ns, olm_objects):
    install.begin()
    api.set_status(CLUSTER_VERSION, {"capabilities": {"knownCapabilities": ["ImageRegistry"]}})
    job = site.apply(
        o.subscription("stuck", ns),
        o.widget(site.group, "near", ns),
        o.widget(site.group, "far", "default"),
        o.obj("route.openshift.io/v0", "Route", "route", ns, spec={}),
        o.obj("imageregistry.operator.openshift.io/v0", "Config", "cluster", spec={}),
    )
    expected = {
        "stuck": "Created",
        "near": "OperatorGroupMissing",
        "far": "NoProvider",
        "route": "PlatformPending",
        "cluster": "CapabilityDisabled",
    }
    eventually(lambda: job.reasons == expected, lambda: job.log)
    assert job.result["result"] == "Running"
    assert job.result["reason"] in ("OperatorGroupMissing", "CapabilityDisabled")
    assert not [event for event in job.requests() if "olm.operatorframework.io" in event["requestURI"]]


def test_a_cycling_csv_is_reported_once(site, api, webhook, ns, package, olm_objects):
    package.webhook = webhook.definition(site.group, "widgets", ns)
    package.may_register.clear()
    csv = o.obj(V1ALPHA1, "ClusterServiceVersion", package.csv_name, ns)
    cycle = [("Failed", "InstallComponentFailed", "bad selector"), ("Pending", "NeedsReinstall", "")]
    cycle += [("InstallReady", "AllRequirementsMet", "")]
    with StandInOlm(api, [package]):
        job = site.apply(o.operator_group(ns), o.subscription("widgets", ns), o.widget(site.group, "w", ns))
        job.reaches("OperatorInstalling", "w")
        for length in range(1, 6):
            api.set_status(csv, history(*(cycle * 2)[:length]))
            job.logs("OperatorFailed", naming="InstallComponentFailed: bad selector")
        api.set_status(csv, history(*cycle, ("Failed", "InstallCheckFailed", "another error")))
        job.logs("OperatorFailed", naming="another error")
        first, second = job.said("Widget")[-2:]
    assert job.said("OperatorFailed")[:2] == [first, second]
    assert "another error" in second


def test_a_csv_that_its_plan_has_not_got_to_is_not_asked_for(site, api, ns, package, olm_objects):
    package.delay = 3600
    with StandInOlm(api, [package]):
        api.create(o.operator_group(ns))
        subscription = api.create(o.subscription("widgets", ns))
        eventually(lambda: api.get(subscription).get("status"))
        job = site.apply(o.widget(site.group, "w", ns))
        waits_with(job, "OperatorInstalling", "InstallPlan", "widgets.v1.0.0")
    assert job.requests("get", "clusterserviceversions") == []


def test_the_remedy_for_a_leftover_csv_works(site, api, ns, package, olm_objects):
    leftover = api.create(package.bundles[0].csv(ns) | {"status": {"phase": "Pending"}})
    with StandInOlm(api, [package]):
        job = site.apply(o.operator_group(ns), o.subscription("widgets", ns), o.widget(site.group, "w", ns))
        waits_with(
            job, "ResolutionFailed", f"ClusterServiceVersion {ns}/widgets.v1.0.0", "is in the way: delete it"
        )
        api.delete(leftover)
        job.exits(0)


def test_a_bug_in_the_diagnosis_does_not_end_the_run(site, api, ns, olm_objects):
    job = site.apply(o.widget(site.group, "w", ns), command=WITH_A_BUG)
    job.says("the OLM diagnosis has failed")
    api.create(o.subscription("widgets", ns))
    api.create(o.crd(site.group))
    assert len(job.exits(0).said("the OLM diagnosis has failed")) == 1


def test_a_cluster_with_only_olm_v1(fresh_plane):
    api = fresh_plane.api
    site = Site(fresh_plane, fresh_plane.account())
    for kind in ("ClusterExtension", "ClusterCatalog"):
        api.create(o.crd("olm.operatorframework.io", kind, scope="Cluster"))
    catalog = api.create(cluster_catalog("mirror", status=NOT_PULLED))
    widgets = extension("widgets", site.ns)
    job = site.apply(widgets, o.widget(site.group, "w", "default"))
    waits_with(
        job, "CatalogUnavailable", "likely cause: ClusterExtension widgets", "mirror", "manifest unknown"
    )
    api.set_status(catalog, SERVING)
    waits_with(job, "OperatorInstalling", "likely cause: ClusterExtension widgets")
    api.set_status(widgets, conditions(Progressing=("True", "Retrying", "no bundles found")))
    waits_with(job, "OperatorFailed", "likely cause: ClusterExtension widgets", "no bundles found")
    api.set_status(widgets, conditions(Installed=("True", "Succeeded", "")))
    job.reaches("NoProvider")
    api.create(o.crd(site.group))
    job.exits(0)
    assert not [event for event in job.requests() if "operators.coreos.com" in event["requestURI"]]
