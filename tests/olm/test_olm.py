"""The diagnosis, the webhook hold and plan approval, against the stand-in OLM."""

import pytest

from tests.lab import objects as o
from tests.lab.job import DRIVEN
from tests.lab.proxy import plain, relay
from tests.lab.stand_ins.olm import V1ALPHA1, Package, StandInOlm
from tests.lab.waiting import eventually

pytestmark = pytest.mark.usefixtures("olm_objects")
EVERY_CREATE = [{"apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"], "operations": ["CREATE"]}]
APPROVE = {"ZTP_APPROVE_INSTALL_PLANS": "true"}


def plans(api, ns):
    return api.list(V1ALPHA1, "InstallPlan", ns)


class TestDiagnosis:
    def test_it_follows_the_cause_as_each_is_mended(self, site, api, ns, package):
        with StandInOlm(api, [package]):
            job = site.apply(o.widget(site.group, "w", ns))
            job.reaches("NoProvider")
            api.create(o.subscription("widgets", ns, "Manual", source="mirror"))
            job.says(
                f"Widget {ns}/w: waiting, OperatorGroupMissing: likely cause: "
                f"Subscription {ns}/widgets cannot install because its namespace has no OperatorGroup"
            )
            eventually(lambda: job.reasons.get("w") == "OperatorGroupMissing")
            api.create(o.operator_group(ns))
            job.says("CatalogUnavailable", "CatalogSource openshift-marketplace/mirror does not exist")
            second = api.create(o.operator_group(ns, "second"))
            job.says("OperatorGroupAmbiguous", "group, second")
            api.delete(second)
            api.create(o.catalog_source("mirror"))
            job.says(f"ApprovalRequired: Subscription {ns}/widgets")  # linked through the plan: no "likely"
            (plan,) = plans(api, ns)
            assert not plan["spec"]["approved"]
            api.patch(plan, {"spec": {"approved": True}})
            job.exits(0)

    def test_a_package_manifest_links_the_kind_before_any_plan(self, site, api, ns):
        owned = [{"name": f"widgets.{site.group}", "kind": "Widget", "version": "v1"}]
        status = {
            "channels": [
                {"name": "stable", "currentCSVDesc": {"customresourcedefinitions": {"owned": owned}}}
            ]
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
        job.says(f"OperatorGroupMissing: Subscription default/{name} cannot install")
        assert all(
            "fieldSelector=metadata.name" in e["requestURI"]
            for e in job.requests(resource="packagemanifests")
        )

    def test_a_run_that_is_aborted_still_carries_it(self, site, api, install, ns):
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

    def test_its_cost_does_not_grow_with_the_waiting_manifests(self, site, api, ns, package):
        with StandInOlm(api, [package]):
            api.create(o.operator_group(ns))
            api.create(o.subscription("widgets", ns, "Manual"))
            eventually(lambda: plans(api, ns))
            job = site.apply(*(o.widget(site.group, f"w{n}", ns) for n in range(200)))
            job.reaches("ApprovalRequired", times=200)
        to_olm = [e for e in job.requests() if "operators.coreos.com" in e["requestURI"]]
        assert len(to_olm) < 25
        assert all(
            "limit=1&" in e["requestURI"] + "&" for e in job.requests("list", "clusterserviceversions")
        )

    def test_it_honours_retry_after(self, site, api, proxy, ns):
        throttled = proxy.inject("clusterserviceversions/", plain(429, "slow down", retry_after=3), times=2)
        api.create(o.subscription("widgets", ns, status={"currentCSV": "widgets.v1"}))
        job = site.apply(o.widget(site.group, "w", ns), via=proxy)
        eventually(lambda: throttled.hits)
        api.create(o.operator_group(ns))
        job.reaches("SubscriptionPending")
        assert throttled.hits[1] - throttled.hits[0] >= 3

    def test_without_the_right_to_read_olm_it_says_nothing(self, site, plane, api, ns, package):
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


class TestWebhookHold:
    @pytest.fixture
    def operator(self, site, api, webhook, ns, package):
        """An operator whose CRD is served, and whose webhook OLM has not registered yet."""
        package.webhook = webhook.definition(site.group, "widgets", ns)
        package.may_register.clear()
        package.may_succeed.clear()
        with StandInOlm(api, [package]):
            api.create(o.operator_group(ns))
            api.create(o.subscription("widgets", ns))
            eventually(lambda: api.serves(f"{site.group}/v1", "Widget"))
            yield package

    def test_the_create_waits_for_the_registration(self, site, api, webhook, operator, ns):
        job = site.apply(*(o.widget(site.group, f"w{n}", ns) for n in range(20)))
        job.says(
            f"held until ClusterServiceVersion {ns}/widgets.v1.0.0 has registered its webhook",
            "OperatorInstalling",
            times=20,
        )
        assert job.writes() == []
        assert len(job.requests("get", "clusterserviceversions")) < 20
        operator.may_register.set()
        job.exits(0)
        assert len(set(webhook.reviewed)) == 20
        annotations = api.get(o.crd(site.group))["metadata"]["annotations"]
        assert list(annotations.values()) == [f"{ns}/widgets.v1.0.0"]

    def test_after_the_registration_the_servers_replies_decide(self, site, webhook, operator, ns):
        serve, webhook.serve = webhook.serve, lambda request: request.reply(503, b"starting")
        job = site.apply(o.widget(site.group, "w", ns))
        job.says("held until")
        operator.may_register.set()
        job.says("OperatorInstalling", "failed calling webhook", "waiting for deployment widgets")
        webhook.serve = serve
        job.exits(0)

    def test_a_diagnosis_with_new_words_is_logged_again(self, site, api, webhook, operator, ns):
        webhook.serve = lambda request: request.reply(503, b"starting")
        job = site.apply(o.widget(site.group, "w", ns))
        operator.may_register.set()
        job.says("failed calling webhook", "waiting for deployment widgets")
        api.set_status(
            o.obj(V1ALPHA1, "ClusterServiceVersion", operator.csv_name, ns), {"message": "cannot pull"}
        )
        job.says("failed calling webhook", "cannot pull")

    def test_a_csv_that_succeeds_releases_it_too(self, site, api, operator, ns):
        job = site.apply(o.widget(site.group, "w", ns))
        job.says("held until")
        api.set_status(
            o.obj(V1ALPHA1, "ClusterServiceVersion", operator.csv_name, ns), {"phase": "Succeeded"}
        )
        job.exits(0)

    @pytest.mark.parametrize("change", ["exists", "turned off", "gone", "replacing", "other resource"])
    def test_nothing_is_held_without_need(self, site, api, operator, ns, change):
        csv = o.obj(V1ALPHA1, "ClusterServiceVersion", operator.csv_name, ns)
        widget = o.widget(site.group, "w", ns)
        if change == "exists":
            api.create(widget)
        elif change == "gone":
            gone = dict.fromkeys(
                api.get(o.crd(site.group))["metadata"]["annotations"], f"{ns}/widgets.v0.9.0"
            )
            api.patch(o.crd(site.group), {"metadata": {"annotations": gone}})
            api.delete(o.subscription("widgets", ns))
        elif change == "replacing":
            api.set_status(csv, {"phase": "Replacing"})
        elif change == "other resource":
            rules = [EVERY_CREATE[0] | {"resources": ["gadgets"]}]
            api.patch(
                csv,
                {"spec": {"webhookdefinitions": [{"type": "ValidatingAdmissionWebhook", "rules": rules}]}},
            )
        job = site.apply(widget, ZTP_WAIT_FOR_WEBHOOKS=change != "turned off").exits(0)
        assert not job.said("held")


class TestApproval:
    def test_a_first_install_is_approved_and_the_subscription_stays_manual(self, site, api, ns, package):
        manual = o.subscription("widgets", ns, "Manual")
        with StandInOlm(api, [package]):
            job = site.apply(manual, o.operator_group(ns), o.widget(site.group, "w", ns), **APPROVE).exits(0)
        assert api.get(manual)["spec"]["installPlanApproval"] == "Manual"
        assert job.said("approved InstallPlan", "widgets.v1.0.0")

    def test_an_automatic_neighbour_of_a_manual_one_is_seen_through(self, site, api, ns, package):
        with StandInOlm(api, [package, Package("gadgets", [])]):
            payload = (
                o.subscription("gadgets", ns),
                o.subscription("widgets", ns, "Manual"),
                o.operator_group(ns),
            )
            site.apply(*payload, **APPROVE).exits(0)
        approved = {
            csv
            for p in plans(api, ns)
            if p["spec"]["approved"]
            for csv in p["spec"]["clusterServiceVersionNames"]
        }
        assert approved == {"widgets.v1.0.0", "gadgets.v1.0.0"}

    def test_an_automatic_subscription_alone_does_not_wait_for_olm(self, site, ns):
        assert site.apply(o.subscription("widgets", ns), **APPROVE).exits(0).states == {"widgets": "Created"}

    def test_a_strangers_first_install_in_the_plan_is_refused(self, site, api, ns, package):
        api.create(o.subscription("stranger", ns, "Manual"))
        api.create(manual := o.subscription("widgets", ns, "Manual"))
        api.create(o.operator_group(ns))
        with StandInOlm(api, [package, Package("stranger", [])]):
            job = site.apply(manual, **APPROVE)
            job.says("ApprovalRefused", "stranger.v1.0.0")
        assert not job.requests("patch", "installplans")

    def test_a_plan_that_changes_after_the_check_is_not_approved(self, site, api, proxy, ns, package):
        def add_an_upgrade_first(proxy, request):
            names = ["widgets.v1.0.0", "neighbour.v2.0.0"]
            api.patch(plans(api, ns)[0], {"spec": {"clusterServiceVersionNames": names}})
            relay(proxy, request)

        proxy.inject("PATCH .*installplans", add_an_upgrade_first)
        with StandInOlm(api, [package]):
            job = site.apply(
                o.subscription("widgets", ns, "Manual"), o.operator_group(ns), via=proxy, **APPROVE
            )
            job.says("ApprovalRefused", "neighbour.v2.0.0")
        assert not plans(api, ns)[0]["spec"]["approved"]

    def test_a_rerun_leaves_a_pending_upgrade_alone(self, site, api, ns, package):
        manual = o.subscription("widgets", ns, "Manual")
        with StandInOlm(api, [package]):
            site.apply(manual, o.operator_group(ns), ZTP_WAIT="ready", **APPROVE).exits(0)
        spec = {"approval": "Manual", "approved": False, "clusterServiceVersionNames": ["widgets.v2.0.0"]}
        upgrade = api.create(
            o.obj(V1ALPHA1, "InstallPlan", "upgrade", ns, spec=spec, status={"phase": "RequiresApproval"})
        )
        for installed in ("widgets.v1.0.0", None):  # the field can lag, or be lost with the Subscription
            api.set_status(
                manual,
                {
                    "currentCSV": "widgets.v2.0.0",
                    "installedCSV": installed,
                    "installPlanRef": {"name": "upgrade"},
                },
            )
            site.start(**APPROVE).exits(0)
        assert api.get(upgrade) == upgrade


def test_a_subscription_is_ready_when_its_csv_has_succeeded(site, api, ns, package):
    package.may_succeed.clear()
    with StandInOlm(api, [package]):
        job = site.apply(o.subscription("widgets", ns), o.operator_group(ns), ZTP_WAIT="ready")
        job.says("OperatorInstalling", "its CSV widgets.v1.0.0 is Installing")
        package.may_succeed.set()
        job.exits(0)
