"""With approved upgrades, a Subscription is done only at its channel's head, with that CSV succeeded."""

import pytest

from tests.lab import objects as o
from tests.lab.job import DRIVEN
from tests.lab.stand_ins.olm import V1ALPHA1, Package, StandInOlm
from tests.lab.waiting import eventually

UPGRADES = {"ztp-apply/approve": "upgrades"}
MERGE = {"ztp-apply/on-existing": "merge"}
WAVES = {"ZTP_WAVES": "true"}
V1, V2, V3 = "app.v1.0.0", "app.v2.0.0", "app.v3.0.0"


@pytest.fixture
def app():
    channels = {"stable": ("1.0.0", "2.0.0", "3.0.0"), "old": ("1.0.0",)}
    return Package("app", [], versions=channels["stable"], channels=channels)


@pytest.fixture
def olm(api, ns, app, olm_objects):
    api.create(o.operator_group(ns))
    with StandInOlm(api, [app]) as olm:
        yield olm


def subscription(ns, annotations=UPGRADES, channel="stable", approval="Manual", **extra):
    found = o.subscription("app", ns, approval, annotations=annotations, **extra)
    found["spec"] |= {"channel": channel, "startingCSV": V1}
    return found


def wave(number):
    return {"ztp-apply/wave": str(number)}


def phases(api, ns):
    csvs = api.list(V1ALPHA1, "ClusterServiceVersion", ns)
    return {csv["metadata"]["name"]: csv.get("status", {}).get("phase") for csv in csvs}


def pending(api, ns):
    """Return the CSVs whose plans await approval."""
    plans = [plan["spec"] for plan in api.list(V1ALPHA1, "InstallPlan", ns)]
    return [csv for plan in plans if not plan["approved"] for csv in plan["clusterServiceVersionNames"]]


def install_first_version(site, channel):
    first = subscription(site.ns, {}, channel)
    site.apply(first, ZTP_APPROVE_INSTALL_PLANS="true", ZTP_WAIT="ready").exits(0)


def awaits_upgrade(job):
    """Wait until the Job has compared the installed CSV with the head."""
    eventually(lambda: V3 in job.rows.get("app", {}).get("message", ""), lambda: job.log)
    assert job.reasons["app"] == "SubscriptionPending"
    return job


@pytest.mark.parametrize(
    ("wait", "approval"),
    [("none", "Manual"), ("ready", "Manual"), ("status", "Manual"), ("none", "Automatic")],
)
def test_a_chain_of_three_versions_is_followed_to_its_end(site, api, ns, olm, wait, approval):
    annotations = UPGRADES | {"ztp-apply/wait": wait}
    declared = subscription(ns, annotations, approval=approval, status={"state": "AtLatestKnown"})
    with olm.slow_to_upgrade():
        job = awaits_upgrade(site.apply(declared))
        assert api.get(declared)["status"]["state"] == "AtLatestKnown"
    job.exits(0)
    assert phases(api, ns)[V3] == "Succeeded"


def test_the_heads_csv_has_to_succeed(site, api, ns, app, olm):
    app.may_succeed.clear()
    job = site.apply(subscription(ns, channel="old"))
    eventually(lambda: phases(api, ns) == {V1: "Installing"})
    job.reaches("OperatorInstalling", "app")
    app.may_succeed.set()
    job.exits(0)


def test_an_installed_operator_is_upgraded(site, api, ns, olm):
    install_first_version(site, "stable")
    eventually(lambda: pending(api, ns) == [V2])
    site.apply(subscription(ns)).exits(0)
    assert phases(api, ns)[V3] == "Succeeded"


def test_an_operator_at_the_head_is_done_as_it_is(site, ns, olm):
    install_first_version(site, "old")
    assert not site.apply(subscription(ns, channel="old")).exits(0).requests("patch", "installplans")


def test_a_status_from_before_a_change_of_channel_does_not_count(site, api, ns, olm):
    install_first_version(site, "old")
    with olm.slow_to_upgrade():
        job = awaits_upgrade(site.apply(subscription(ns, UPGRADES | MERGE)))
    job.exits(0)
    assert phases(api, ns)[V3] == "Succeeded"


def test_a_channel_that_the_payload_does_not_declare_is_not_followed(site, api, ns, olm):
    install_first_version(site, "stable")
    site.apply(subscription(ns, channel="old")).reaches("ApprovalRefused", "app")
    assert eventually(lambda: pending(api, ns)) == [V2]


def test_a_plan_of_the_former_channel_is_not_approved_past_the_new_head(site, api, ns, olm):
    install_first_version(site, "stable")
    eventually(lambda: api.get(subscription(ns))["status"]["currentCSV"] == V2)
    site.apply(subscription(ns, UPGRADES | MERGE, "old")).reaches("ApprovalRefused", "app")
    assert pending(api, ns) == [V2]


def test_a_misspelt_channel_is_named(site, ns, olm):
    install_first_version(site, "old")
    job = site.apply(subscription(ns, UPGRADES | MERGE, "stabel")).reaches("ResolutionFailed", "app")
    assert "stabel" in job.rows["app"]["message"]


@pytest.mark.parametrize("version", ["2.0.0", "3.0.0"])
def test_an_upgrade_whose_csv_fails_is_no_success(site, ns, app, olm, version):
    app.failing = (version,)
    job = site.apply(subscription(ns), command=DRIVEN, ZTP_TIMEOUT="1h").reaches("OperatorFailed", "app")
    job.advance(3600)
    assert f"app.v{version}" in job.exits(1).rows["app"]["message"]


def test_olm_is_woken_when_it_has_missed_the_end_of_a_replaced_csv(site, api, ns, olm_objects):
    app = Package("app", [], versions=("1.0.0", "2.0.0", "3.0.0"))
    api.create(o.operator_group(ns))
    api.create(app.bundles[1].csv(ns) | {"status": {"phase": "Succeeded"}})
    replaced = api.create(app.bundles[0].csv(ns))
    spec = {"approval": "Manual", "approved": True, "clusterServiceVersionNames": [V2]}
    plan = api.create(o.obj(V1ALPHA1, "InstallPlan", "second", ns, spec=spec))
    message = f"clusterserviceversion {V1} exists and is not referenced by a subscription"
    status = {
        "currentCSV": V2,
        "installedCSV": V2,
        "installPlanRef": {"name": "second"},
        "conditions": [{"type": "ResolutionFailed", "status": "True", "message": message}],
        "lastUpdated": "2026-01-01T00:00:00Z",
    }
    api.create(subscription(ns, status=status))
    package = api.create(app.manifest(("openshift-marketplace", "lab"), "stable"))
    try:
        job = awaits_upgrade(site.apply(subscription(ns)))
        assert not job.requests("patch", "installplans")
        api.delete(replaced)
        eventually(lambda: api.get(plan)["metadata"].get("annotations") == {"ztp-apply/replaced-csv": V1})
    finally:
        api.delete(package)


def test_a_retry_between_two_steps_goes_on_to_the_head(site, api, ns, olm):
    payload = subscription(ns, UPGRADES | wave(1)), o.configmap("after", ns, annotations=wave(2))
    with olm.slow_to_upgrade():
        awaits_upgrade(site.apply(*payload, **WAVES)).kill()
        retry = site.start(**WAVES).reaches("SubscriptionPending", "app")
        assert not api.get(payload[1])
    retry.exits(0)
    assert phases(api, ns)[V3] == "Succeeded"


def test_a_plan_is_approved_after_its_wave_has_ended(site, api, ns, app, olm):
    app.channels["stable"] = ("1.0.0",)
    awaited = o.configmap("signal", ns, annotations=wave(2) | {"ztp-apply/on-missing": "wait"})
    job = site.apply(subscription(ns, UPGRADES | wave(1)), awaited, **WAVES).reaches(
        "NotCreatedYet", "signal"
    )
    app.channels["stable"] = app.versions
    olm.look_again()
    eventually(lambda: phases(api, ns).get(V3) == "Succeeded", lambda: job.log)
    api.create(o.configmap("signal", ns))
    job.exits(0)


def test_the_final_check_finds_a_head_that_has_moved(site, api, ns, app, olm):
    app.channels["stable"] = ("1.0.0",)
    awaited = o.configmap("signal", ns, annotations=wave(2) | {"ztp-apply/on-missing": "wait"})
    job = site.apply(subscription(ns, UPGRADES | wave(1)), awaited, **WAVES).reaches(
        "NotCreatedYet", "signal"
    )
    with olm.slow_to_upgrade():
        app.channels["stable"] = app.versions
        olm.look_again()
        package = app.manifest(("openshift-marketplace", "lab"), "stable")
        eventually(lambda: api.get(package)["status"] == package["status"])
        api.create(o.configmap("signal", ns))
        awaits_upgrade(job)
    job.exits(0)
    assert phases(api, ns)[V3] == "Succeeded"


def test_a_later_wave_that_names_another_channel_ends_the_approvals(site, api, ns, olm):
    payload = subscription(ns, UPGRADES | MERGE | wave(1), "old"), subscription(ns, MERGE | wave(2))
    site.apply(*payload, **WAVES).exits(0)
    eventually(lambda: pending(api, ns) == [V2])
    site.start(**WAVES).exits(0)
    assert pending(api, ns) == [V2]


def test_a_later_wave_may_delete_the_catalog(site, api, ns, olm):
    catalog = o.catalog_source("lab")
    catalog["metadata"]["annotations"] = wave(2) | {"ztp-apply/on-existing": "delete"}
    del catalog["status"]
    site.apply(subscription(ns, UPGRADES | wave(1)), catalog, **WAVES).exits(0)
    eventually(lambda: not api.list("packages.operators.coreos.com/v1", "PackageManifest"))
    site.start(**WAVES).exits(0)


def change_catalog(site, **spec):
    """Start a Job that merges `spec` into the catalog, and then follows a channel that is at its head."""
    install_first_version(site, "old")
    catalog = o.catalog_source("lab")
    catalog["metadata"]["annotations"] = MERGE | wave(1)
    catalog["spec"] |= spec
    del catalog["status"]
    job = site.apply(catalog, subscription(site.ns, UPGRADES | wave(2), "old"), command=DRIVEN, **WAVES)
    return job, catalog


def test_the_head_of_a_changed_catalog_counts_only_once_olm_has_connected_to_it(site, api, olm):
    job, catalog = change_catalog(site, address="new.example.com:50051")
    job.reaches("SubscriptionPending", "app")
    job.advance(600)
    job.ticks(1)
    assert job.reasons["app"] == "SubscriptionPending"
    connection = {"address": catalog["spec"]["address"], "lastConnect": "2100-01-01T00:00:00Z"}
    api.set_status(catalog, {"connectionState": connection})
    eventually(lambda: "the package server gets 30s" in job.rows["app"]["message"], lambda: job.log)
    job.hurry_until(step=10).exits(0)


def test_the_head_of_a_new_image_counts_only_once_its_pod_serves(site, api, olm):
    job, catalog = change_catalog(site, image="example.com/index:2")
    job.reaches("SubscriptionPending", "app")
    spec = {"containers": [{"name": "registry-server", "image": "example.com/index:2"}]}
    labels = {"olm.catalogSource": "lab"}
    api.ensure(o.obj("v1", "ServiceAccount", "default", "openshift-marketplace"))
    pod = o.obj("v1", "Pod", o.unique("lab"), "openshift-marketplace", labels=labels, spec=spec)
    api.create(pod)
    api.set_status(pod, {"conditions": [{"type": "Ready", "status": "True"}]})
    eventually(lambda: pod["metadata"]["name"] in job.rows["app"]["message"], lambda: job.log)
    api.set_status(catalog, {"connectionState": {"lastConnect": "2100-01-01T00:00:00Z"}})
    job.hurry_until(step=10).exits(0)
    api.delete(pod)


def test_a_soak_begins_at_the_head(site, api, ns, olm):
    job = site.apply(subscription(ns, UPGRADES | {"ztp-apply/soak": "600s"}), command=DRIVEN)
    job.reaches("Soaking", "app")
    assert phases(api, ns)[V3] == "Succeeded"
    job.hurry_until(step=100).exits(0)


def test_an_unknown_head_is_no_success(site, api, ns, app, olm_objects):
    with StandInOlm(api, [app], serves_packages=False):
        job = site.apply(o.operator_group(ns), subscription(ns, channel="old"))
        eventually(lambda: "PackageManifest" in job.rows.get("app", {}).get("message", ""), lambda: job.log)
    with StandInOlm(api, [app]):
        job.exits(0)


def test_a_head_that_the_job_may_not_read_is_no_success(site, plane, ns, olm):
    account = plane.account([o.rule(",operators.coreos.com", "*", "*")])
    site.apply(subscription(ns, channel="old"), account=account).reaches("Forbidden", "app")
