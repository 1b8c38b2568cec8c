"""A create waits for an operator that comes after its CRD, and is woken when a webhook has changed."""

import pytest

from tests.lab import objects as o
from tests.lab.job import DRIVEN, patched
from tests.lab.proxy import refuse
from tests.lab.stand_ins.olm import Package, StandInOlm
from tests.lab.waiting import eventually
from tests.olm.waits import waits_with

pytestmark = pytest.mark.usefixtures("olm_objects")
CONFIGURATION = "admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration"
# No retry timer fires, so only an event can have a create tried again.
WITHOUT_TIMERS = patched(
    {"run.rules.schedule.Schedule.expire": "lambda *_: None", "run.rules.schedule.Schedule.next_due": "None"}
)


@pytest.fixture
def guarded(site, webhook, ns, package):
    package.webhook = webhook.definition(site.group, "widgets", ns)
    package.may_register.clear()
    return package


def left_by(csv):
    return {"operatorframework.io/installed-alongside-0": csv}


@pytest.mark.parametrize(
    "history", ["left by this version", "left by another", "applied by hand", "in use elsewhere"]
)
def test_a_crd_that_was_there_does_not_let_a_resource_past(site, api, webhook, guarded, ns, history):
    marks = {
        "left by this version": left_by(f"{ns}/widgets.v1.0.0"),
        "left by another": left_by("gone/widgets.v0.9.0"),
        "in use elsewhere": left_by("default/widgets.v1.0.0"),
    }
    api.create(o.crd(site.group, annotations=marks.get(history)))
    if history == "in use elsewhere":
        api.create(guarded.bundles[0].csv("default") | {"status": {"phase": "Succeeded"}})
    widget = o.widget(site.group, "w", ns)
    job = site.apply(widget, o.subscription("widgets", ns), o.operator_group(ns))
    eventually(lambda: job.reasons.get("w") in ("WebhookNotRegistered", "SubscriptionPending"))
    with StandInOlm(api, [guarded]):
        waits_with(job, "OperatorInstalling", guarded.webhook["name"])
        assert not api.get(widget)
        guarded.may_register.set()
        job.exits(0)
    assert "w" in webhook.reviewed


def test_a_subscription_from_outside_the_payload_holds_it_too(site, api, ns):
    api.create(o.crd(site.group, annotations=left_by(f"{ns}/widgets.v0.9.0")))
    subscription = api.create(o.subscription("widgets", ns))
    job = site.apply(o.widget(site.group, "w", ns))
    waits_with(job, "OperatorGroupMissing", "held until the CSV of Subscription")
    api.delete(subscription)
    job.exits(0)


def test_a_later_waves_subscription_holds_nothing(site, api, ns):
    api.create(o.crd(site.group, annotations=left_by(f"{ns}/widgets.v0.9.0")))
    later = o.subscription("widgets", ns, annotations={"ran.openshift.io/ztp-deploy-wave": "1"})
    assert not site.apply(o.widget(site.group, "w", ns), later, ZTP_WAVES="true").exits(0).said("held")


class TestWithoutEvidence:
    @pytest.fixture
    def payload(self, site, api, ns):
        api.create(o.crd(site.group))
        return o.widget(site.group, "w", ns), o.subscription("other", ns), o.operator_group(ns)

    def test_a_plan_without_the_kind_ends_the_hold(self, site, api, payload):
        job = site.apply(*payload, command=WITHOUT_TIMERS)
        job.reaches("WebhookNotRegistered", "w")
        with StandInOlm(api, [Package("other", [])]):
            job.exits(0)

    def test_a_silent_olm_holds_it_only_for_a_while(self, site, payload):
        job = site.apply(*payload, command=DRIVEN)
        job.reaches("WebhookNotRegistered", "w")
        job.hurry_until(step=10).exits(0)

    def test_a_stuck_subscription_holds_nothing(self, site, payload):
        assert not site.apply(*payload[:2]).exits(0).said("held")


def test_one_false_403_does_not_skip_the_hold(site, api, proxy, guarded, ns):
    denial = refuse(403, "Forbidden", 'it is forbidden: User "job" cannot get it')
    denied = [
        proxy.inject(path, denial) for path in ("customresourcedefinitions/", "clusterserviceversions/")
    ]
    api.create(o.operator_group(ns))
    api.create(o.subscription("widgets", ns))
    with StandInOlm(api, [guarded]):
        eventually(lambda: api.serves(f"{site.group}/v1", "Widget"))
        job = site.apply(o.widget(site.group, "w", ns), via=proxy)
        job.reaches("OperatorInstalling", "w")
        assert all(injection.hits for injection in denied)
        assert job.writes() == []


def test_a_webhook_that_is_skipped_while_down_holds_until_the_csv_succeeds(site, api, guarded, ns):
    guarded.webhook["failurePolicy"] = "Ignore"
    guarded.may_succeed.clear()
    guarded.may_register.set()
    api.create(o.operator_group(ns))
    api.create(o.subscription("widgets", ns))
    with StandInOlm(api, [guarded]):
        eventually(lambda: api.get(o.obj(*CONFIGURATION, guarded.webhook["name"])))
        job = site.apply(o.widget(site.group, "w", ns))
        waits_with(job, "OperatorInstalling", guarded.webhook["name"])
        assert job.writes() == []
        guarded.may_succeed.set()
        job.exits(0)


@pytest.mark.parametrize(
    ("refusal", "change"),
    [
        ('failed calling webhook "v": Post "https://hook.NS.svc:443/": no endpoints', "endpoints"),
        ('failed calling webhook "v": Post "https://hook.NS.svc:443/": no endpoints', "csv"),
        ('admission webhook "v" denied the request: not ready', "csv"),
    ],
)
def test_a_refused_create_is_woken_by_a_change(site, api, proxy, package, ns, refusal, change):
    csv = api.create(package.bundles[0].csv(ns))
    api.create(
        o.crd(site.group, annotations=left_by(f"{ns}/widgets.v1.0.0") if "denied" in refusal else None)
    )
    fault = refuse(500, "InternalError", refusal.replace("NS", ns))
    proxy.inject("(POST|PATCH) .*/widgets", fault, times=float("inf"))
    job = site.apply(o.widget(site.group, "w", ns), via=proxy, command=WITHOUT_TIMERS)
    job.reaches("Waiting", "w")
    eventually(
        lambda: all(
            any(f"/{plural}?" in line and "watch=true" in line for _, line in proxy.seen)
            for plural in ("endpointslices", "clusterserviceversions")
        )
    )
    proxy.heal()
    if change == "csv":
        api.set_status(csv, {"phase": "Succeeded"})
    else:
        api.create(
            o.obj("discovery.k8s.io/v1", "EndpointSlice", "hook-1", ns, addressType="IPv4", endpoints=[])
        )
    job.exits(0)


def test_a_conversion_webhook_that_is_down_is_not_taken_for_a_missing_kind(site, api, proxy, ns):
    api.create(o.crd(site.group))
    refusal = refuse(500, "InternalError", "conversion webhook for Widget failed: connection refused")
    proxy.inject("(POST|PATCH) .*/widgets", refusal, times=float("inf"))
    job = site.apply(o.widget(site.group, "w", ns), o.widget(f"no.{site.group}", "other", ns), via=proxy)
    eventually(lambda: job.reasons == {"w": "WebhookUnavailable", "other": "NoProvider"}, lambda: job.log)
    assert not job.said("/w:", "NoProvider")
