"""Replays each state recorded from a real OLM on the real API server."""

import pytest

from tests.lab import objects as o
from tests.lab.stand_ins.olm import V1ALPHA1
from tests.lab.waiting import eventually
from tests.olm.records import APPROVE, CULPRITS, DONE, EXPECTED, FAULTS, REFUSE, WAIT, store
from tests.olm.waits import waits_with

pytestmark = pytest.mark.usefixtures("olm_objects")


@pytest.fixture
def replay(api, shared_data):
    """Store a record's objects, and return its Subscriptions as a payload would declare them."""
    stored = []

    def replay(name, with_crds):
        record = o.from_yaml((shared_data / f"olm-states/{name}.yaml").read_text())
        stored.extend(store(api, [x for x in record if with_crds or x["kind"] != "CustomResourceDefinition"]))
        found = (obj for obj in record if obj["kind"] == "Subscription")
        return [
            o.obj(V1ALPHA1, "Subscription", s["metadata"]["name"], s["metadata"]["namespace"], spec=s["spec"])
            for s in found
        ]

    yield replay
    for obj in stored:
        api.delete(obj)
    eventually(lambda: not any(map(api.get, stored)))


def test_every_record_has_an_expectation(shared_data):
    assert {path.stem for path in (shared_data / "olm-states").glob("*.yaml")} == EXPECTED.keys()


def test_the_faults_are_all_records_that_need_a_person():
    passing = (None, "ApprovalRequired", "BundleUnpacking", "OperatorInstalling")
    verdicts = ((name, *verdict) for name, rows in EXPECTED.items() for verdict in rows.values())
    lasting = {name for name, reason, action in verdicts if reason not in passing or action == REFUSE}
    assert lasting == FAULTS.keys()


@pytest.mark.parametrize("name", EXPECTED)
def test_the_reason_and_the_approval(site, api, replay, name):
    subscriptions = replay(name, with_crds=False)
    expected = EXPECTED[name]
    ns = subscriptions[0]["metadata"]["namespace"]
    widgets = [o.widget(f"{s['spec']['name']}.example.com", s["metadata"]["name"], ns) for s in subscriptions]
    # A kind that is always the platform's to bring: once its row is explained, every row is.
    job = site.apply(*widgets, o.obj("route.openshift.io/v0", "Route", "last", ns))
    job.reaches("PlatformPending", "last")
    for subscription, (reason, _) in expected.items():
        waits_with(job, reason or "KindNotServed", CULPRITS.get((name, subscription), ""), name=subscription)
        assert reason or len(job.said(f"Widget {ns}/{subscription}: waiting")) == 1
    assert job.writes() == []
    job.kill()

    before = {p["metadata"]["name"] for p in api.list(V1ALPHA1, "InstallPlan", ns) if p["spec"]["approved"]}
    job = site.apply(*subscriptions, ZTP_APPROVE_INSTALL_PLANS="true", ZTP_MAX_WORKERS=1)
    for subscription, (_, decision) in expected.items():
        code = {DONE: "Unchanged", APPROVE: "Unchanged", WAIT: "Waiting", REFUSE: "ApprovalRefused"}[decision]
        job.reaches(code, subscription)
    approved = {p["metadata"]["name"] for p in api.list(V1ALPHA1, "InstallPlan", ns) if p["spec"]["approved"]}
    to_approve = [s for s in subscriptions if expected[s["metadata"]["name"]][1] == APPROVE]
    assert approved - before == {api.get(s)["status"]["installPlanRef"]["name"] for s in to_approve}


FAILURES = [name for name, rows in EXPECTED.items() if all(reason for reason, _ in rows.values())]


@pytest.mark.parametrize("name", FAILURES[::2])
def test_the_reason_is_the_same_under_the_waits_of_a_policy(site, api, replay, name):
    api.ensure(o.crd("operators.coreos.com", "Operator", scope="Cluster"))
    subscription = replay(name, with_crds=False)[0]
    metadata = subscription["metadata"]
    operator = f"{subscription['spec']['name']}.{metadata['namespace']}"
    job = site.apply(
        subscription | {"status": {"state": "Unreachable"}},
        o.obj(
            "operators.coreos.com/v1", "Operator", operator, status={"components": {"refs": [{"kind": "A"}]}}
        ),
        ZTP_WAIT="status",
    )
    reason, _ = EXPECTED[name][metadata["name"]]
    job.reaches(reason, metadata["name"])
    if not api.get(subscription).get("status", {}).get("installedCSV"):  # else an older one may be running
        job.reaches(reason, operator)


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("webhook-not-yet-registered", "OperatorInstalling"),
        ("unsupported-install-mode", "OperatorFailed"),
        ("webhook-registered-not-serving", "Created"),
        ("webhook-succeeded", "Created"),
        ("upgrade-in-progress", "Created"),
        ("upgrade-done", "Created"),
    ],
)
def test_the_wait_for_a_webhook(site, replay, name, code):
    (subscription,) = replay(name, with_crds=True)
    job = site.apply(
        o.widget(f"{subscription['spec']['name']}.example.com", "w", subscription["metadata"]["namespace"])
    )
    job.reaches(code, "w")
    assert bool(job.writes()) == (code == "Created")
