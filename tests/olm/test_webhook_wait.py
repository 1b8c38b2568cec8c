"""A create waits until OLM has registered the operator's webhook."""

import pytest

from tests.lab import objects as o
from tests.lab.stand_ins.olm import V1ALPHA1, StandInOlm
from tests.lab.waiting import eventually
from tests.olm.waits import waits_with

pytestmark = pytest.mark.usefixtures("olm_objects")
EVERY_CREATE = [{"apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"], "operations": ["CREATE"]}]


@pytest.fixture
def operator(site, api, webhook, ns, package):
    """An operator whose CRD is served, and whose webhook OLM has not registered yet."""
    package.webhook = webhook.definition(site.group, "widgets", ns)
    package.may_register.clear()
    package.may_succeed.clear()
    with StandInOlm(api, [package]):
        api.create(o.operator_group(ns))
        api.create(o.subscription("widgets", ns))
        eventually(lambda: api.serves(f"{site.group}/v1", "Widget"))
        yield package


def test_the_create_waits_for_the_registration(site, api, webhook, operator, ns):
    job = site.apply(*(o.widget(site.group, f"w{n}", ns) for n in range(20)))
    job.reaches("OperatorInstalling", times=20)
    assert operator.webhook["name"] in job.rows["w0"]["message"]
    assert job.writes() == []
    assert len(job.requests("get", "clusterserviceversions")) < 20
    operator.may_register.set()
    job.exits(0)
    assert len(set(webhook.reviewed)) == 20
    annotations = api.get(o.crd(site.group))["metadata"]["annotations"]
    assert list(annotations.values()) == [f"{ns}/widgets.v1.0.0"]


def test_after_the_registration_the_servers_replies_decide(site, webhook, operator, ns):
    serve = webhook.serve
    webhook.serve = lambda request: request.reply(503, b"starting")
    job = site.apply(o.widget(site.group, "w", ns))
    job.reaches("OperatorInstalling", "w")
    operator.may_register.set()
    waits_with(job, "OperatorInstalling", "failed calling webhook", "waiting for deployment widgets")
    webhook.serve = serve
    job.exits(0)


def test_a_diagnosis_with_new_words_is_logged_again(site, api, webhook, operator, ns):
    webhook.serve = lambda request: request.reply(503, b"starting")
    job = site.apply(o.widget(site.group, "w", ns))
    operator.may_register.set()
    job.logs("OperatorInstalling", naming="waiting for deployment widgets")
    api.set_status(
        o.obj(V1ALPHA1, "ClusterServiceVersion", operator.csv_name, ns), {"message": "cannot pull"}
    )
    job.logs("OperatorInstalling", naming="cannot pull")
    assert job.said("failed calling webhook", "cannot pull")


def test_a_csv_that_succeeds_releases_it_too(site, api, operator, ns):
    job = site.apply(o.widget(site.group, "w", ns))
    job.reaches("OperatorInstalling", "w")
    api.set_status(o.obj(V1ALPHA1, "ClusterServiceVersion", operator.csv_name, ns), {"phase": "Succeeded"})
    job.exits(0)


@pytest.mark.parametrize("change", ["exists", "turned off", "gone", "replacing", "other resource"])
def test_nothing_is_held_without_need(site, api, operator, ns, change):
    csv = o.obj(V1ALPHA1, "ClusterServiceVersion", operator.csv_name, ns)
    widget = o.widget(site.group, "w", ns)
    if change == "exists":
        api.create(widget)
    elif change == "gone":
        gone = dict.fromkeys(api.get(o.crd(site.group))["metadata"]["annotations"], f"{ns}/widgets.v0.9.0")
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
    assert job.states == {"w": "Unchanged" if change == "exists" else "Created"}
