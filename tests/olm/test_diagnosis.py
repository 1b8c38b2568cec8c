"""A manifest that waits for an operator shows the cause, and follows it as it changes."""

import pytest

from tests.lab import objects as o
from tests.lab.job import DRIVEN
from tests.lab.proxy import plain
from tests.lab.stand_ins.olm import V1ALPHA1, StandInOlm
from tests.lab.waiting import eventually
from tests.olm.waits import waits_with

pytestmark = pytest.mark.usefixtures("olm_objects")
EVERY_CREATE = [{"apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"], "operations": ["CREATE"]}]


def plans(api, ns):
    return api.list(V1ALPHA1, "InstallPlan", ns)


def test_it_follows_the_cause_as_each_is_mended(site, api, ns, package):
    with StandInOlm(api, [package]):
        job = site.apply(o.widget(site.group, "w", ns))
        job.reaches("NoProvider")
        api.create(o.subscription("widgets", ns, "Manual", source="mirror"))
        waits_with(job, "OperatorGroupMissing", "likely cause", f"Subscription {ns}/widgets")
        api.create(o.operator_group(ns))
        waits_with(job, "CatalogUnavailable", "CatalogSource openshift-marketplace/mirror does not exist")
        second = api.create(o.operator_group(ns, "second"))
        waits_with(job, "OperatorGroupAmbiguous", "group, second")
        api.delete(second)
        api.create(o.catalog_source("mirror"))
        waits_with(job, "ApprovalRequired", f"Subscription {ns}/widgets")
        assert "likely" not in job.rows["w"]["message"]  # The plan links it to the kind.
        (plan,) = plans(api, ns)
        assert not plan["spec"]["approved"]
        api.patch(plan, {"spec": {"approved": True}})
        job.exits(0)


def test_a_package_manifest_links_the_kind_before_any_plan(site, api, ns):
    owned = [{"name": f"widgets.{site.group}", "kind": "Widget", "version": "v1"}]
    status = {
        "channels": [{"name": "stable", "currentCSVDesc": {"customresourcedefinitions": {"owned": owned}}}]
    }
    labels = {"catalog": "lab", "catalog-namespace": "openshift-marketplace"}
    name = o.unique("package")
    api.create(
        o.obj(
            "packages.operators.coreos.com/v1",
            "PackageManifest",
            name,
            "openshift-marketplace",
            labels=labels,
            status=status,
        )
    )
    api.create(o.subscription("bystander", ns))
    api.create(o.subscription(name, "default"))
    job = site.apply(o.widget(site.group, "w", ns))
    waits_with(job, "OperatorGroupMissing", f"Subscription default/{name}")
    assert "likely" not in job.rows["w"]["message"]
    assert all(
        "fieldSelector=metadata.name" in e["requestURI"] for e in job.requests(resource="packagemanifests")
    )


def test_a_run_that_is_aborted_still_carries_it(site, api, install, ns):
    install.open_gate()
    site.payload(o.subscription("widgets", ns), o.widget(site.group, "w", ns))
    job = site.start_gated(command=DRIVEN)
    job.reaches("OperatorGroupMissing")
    install.finish()
    job.advance(30)  # to the next tick
    job.exits(1)
    assert job.result["reason"] == "OperatorGroupMissing"
    assert job.said("unfinished:", "OperatorGroupMissing")
    assert "has no OperatorGroup" in job.termination_message


def test_its_cost_does_not_grow_with_the_waiting_manifests(site, api, ns, package):
    with StandInOlm(api, [package]):
        api.create(o.operator_group(ns))
        api.create(o.subscription("widgets", ns, "Manual"))
        eventually(lambda: plans(api, ns))
        job = site.apply(*(o.widget(site.group, f"w{n}", ns) for n in range(200)))
        job.reaches("ApprovalRequired", times=200)
    to_olm = [e for e in job.requests() if "operators.coreos.com" in e["requestURI"]]
    assert len(to_olm) < 25
    assert not job.requests("get", "clusterserviceversions")


def test_it_honours_retry_after(site, api, proxy, ns):
    throttled = proxy.inject("clusterserviceversions", plain(429, "slow down", retry_after=3), times=2)
    api.create(o.subscription("widgets", ns, status={"currentCSV": "widgets.v1"}))
    job = site.apply(o.widget(site.group, "w", ns), via=proxy)
    eventually(lambda: throttled.hits)
    api.create(o.operator_group(ns))
    job.reaches("SubscriptionPending")
    assert throttled.hits[1] - throttled.hits[0] >= 3


def test_without_the_right_to_read_olm_it_says_nothing(site, plane, api, ns, package):
    account = plane.account([o.rule(f",apiextensions.k8s.io,{site.group}", "*", "*")])
    job = site.apply(o.widget(site.group, "w", ns), account=account)
    eventually(lambda: len(job.requests("list", "subscriptions")) > 2)
    package.webhook = {"name": "never.example.com", "rules": EVERY_CREATE}
    package.may_register.clear()
    with StandInOlm(api, [package]):
        api.create(o.operator_group(ns))
        api.create(o.subscription("widgets", ns))
        job.exits(0)
    assert [line.split(": ")[1] for line in job.said(f"Widget {ns}/w")] == [
        "waiting, KindNotServed",
        "created",
    ]


def test_a_subscription_is_ready_when_its_csv_has_succeeded(site, api, ns, package):
    package.may_succeed.clear()
    with StandInOlm(api, [package]):
        job = site.apply(o.subscription("widgets", ns), o.operator_group(ns), ZTP_WAIT="ready")
        waits_with(job, "OperatorInstalling", "its CSV widgets.v1.0.0 is Installing")
        package.may_succeed.set()
        job.exits(0)
