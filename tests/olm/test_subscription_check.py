"""A Subscription that cannot install is a warning. An approval that the Job may not give is no success."""

import pytest

from tests.lab import objects as o
from tests.lab.proxy import refuse
from tests.lab.stand_ins.olm import V1ALPHA1, StandInOlm

pytestmark = pytest.mark.usefixtures("olm_objects")
APPROVE = {"ZTP_APPROVE_INSTALL_PLANS": "true"}
OLM = "operators.coreos.com"


def test_only_those_that_cannot_install_are_warned_of(site, install, ns):
    payload = []
    for name, approval, source in [
        ("young", "Automatic", "lab"),
        ("manual", "Manual", "lab"),
        ("lost", "Automatic", "absent"),
        ("fresh", "Automatic", "new"),
    ]:
        namespace = f"{ns}-{name}"
        payload += [o.namespace(namespace), o.operator_group(namespace)]
        payload += [o.subscription(name, namespace, approval, source)]
    job = site.apply(*payload, o.catalog_source("new"), o.subscription("alone", ns)).exits(0)
    expected = {
        "alone": ["OperatorGroupMissing"],
        "manual": ["ApprovalRequired"],
        "lost": ["CatalogUnavailable"],
    }
    assert job.warnings == expected
    assert job.result["result"] == "Succeeded"

    install.open_gate()
    install.finish()
    assert site.start_gated().exits(0).warnings == expected


def test_a_payload_without_a_subscription_asks_nothing_of_olm(site, api, ns):
    api.create(o.crd(site.group))
    api.create(o.subscription("strangers", ns))
    job = site.apply(o.widget(site.group, "w", ns)).exits(0)
    assert not [event for event in job.requests() if OLM in event["requestURI"]]
    assert not job.warnings


def test_without_the_right_to_look_it_says_nothing(site, plane, ns):
    account = plane.account([o.rule("", "*", "*"), o.rule(OLM, "subscriptions", "create get")])
    assert not site.apply(o.subscription("widgets", ns), account=account).exits(0).warnings


@pytest.mark.parametrize("on_plans", ["list watch", "patch"])
def test_an_approval_without_the_right_does_not_succeed(site, plane, api, ns, package, on_plans):
    others = "subscriptions operatorgroups catalogsources clusterserviceversions"
    account = plane.account(
        [o.rule("", "*", "*"), o.rule(OLM, others, "*"), o.rule(OLM, "installplans", on_plans)]
    )
    with StandInOlm(api, [package]):
        payload = o.operator_group(ns), o.subscription("widgets", ns, "Manual")
        job = site.apply(*payload, account=account, **APPROVE).reaches("Forbidden", "widgets")
        assert "installplans" in job.rows["widgets"]["message"]
        plane.grant(account, [o.rule(OLM, "installplans", "*")])
        job.exits(0)
    assert [plan["spec"]["approved"] for plan in api.list(V1ALPHA1, "InstallPlan", ns)] == [True]


def test_one_false_403_does_not_skip_the_approval(site, api, proxy, ns, package):
    denial = refuse(403, "Forbidden", 'installplans is forbidden: User "job" cannot do that')
    requests = [
        f"GET .*{ns}/{plural}\\?" for plural in ("subscriptions", "installplans", "clusterserviceversions")
    ]
    denied = [proxy.inject(request, denial) for request in (*requests, "PATCH .*installplans")]
    with StandInOlm(api, [package]):
        payload = o.operator_group(ns), o.subscription("widgets", ns, "Manual")
        job = site.apply(*payload, via=proxy, **APPROVE).exits(0)
    assert all(injection.hits for injection in denied)
    assert [plan["spec"]["approved"] for plan in api.list(V1ALPHA1, "InstallPlan", ns)] == [True]
    assert not job.warnings
