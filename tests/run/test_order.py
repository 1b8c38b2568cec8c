"""Order, where it changes the result: what governs admission, and what is collected without another."""

import json
import threading
from random import Random

import pytest

from tests.lab import objects as o
from tests.lab import proxy as faults
from tests.lab.waiting import eventually
from ztp_apply.payload.loader import LoadRules, load
from ztp_apply.payload.plan import Plan
from ztp_apply.payload.sources import Source
from ztp_apply.run.rules.order import Order

AWAITED = {"ztp-apply/on-missing": "wait"}
MERGE = {"ztp-apply/on-existing": "merge"}
ADMISSION = "admissionregistration.k8s.io/v1"


def guard(name, group="", resource="configmaps", namespace="ns"):
    """A webhook whose server never comes."""
    rule = {"apiGroups": [group], "apiVersions": ["*"], "resources": [resource], "operations": ["CREATE"]}
    webhook = {
        "name": f"{name}.example.com",
        "clientConfig": {"service": {"namespace": namespace, "name": "not-yet"}},
        "rules": [rule],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
        "objectSelector": {"matchLabels": {"guarded": "yes"}},
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
    }
    return o.obj(ADMISSION, "ValidatingWebhookConfiguration", name, webhooks=[webhook])


def limit_range(name, namespace):
    limits = [{"type": "Container", "default": {"memory": "64Mi"}}]
    return o.obj("v1", "LimitRange", name, namespace, spec={"limits": limits})


def pod(name, namespace):
    return o.obj("v1", "Pod", name, namespace, spec=o.pod_template(name)["spec"])


def token(name, namespace, account, **annotations):
    annotations |= {"kubernetes.io/service-account.name": account}
    return o.obj("v1", "Secret", name, namespace, annotations, type="kubernetes.io/service-account-token")


def owned_by(name, obj, kind="ConfigMap"):
    reference = {"apiVersion": "v1", "kind": kind, "name": name, "uid": "from-afar"}
    return obj | {"metadata": obj["metadata"] | {"ownerReferences": [reference]}}


def rounds(objects):
    """The names that may run together, round by round, if every attempt succeeds."""
    payload = load([Source("all.yaml", o.to_yaml(*objects).encode())], LoadRules())
    order, found = Order(Plan(payload, "ns", has_waves=False), list(range(len(objects)))), []
    rows = order.first
    while rows:
        found.append(sorted(payload.manifests[row].name for row in rows))
        rows = [follower for row in rows for follower in order.answered(row) + order.written(row)]
    return found


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        ([o.configmap("a", "ns"), o.configmap("b", "ns")], "a b"),
        ([o.configmap("a", "ns"), guard("g"), o.configmap("b", "ns"), pod("p", "ns")], "a p > g > b"),
        ([guard("g", "*", "*"), pod("p", "ns"), o.widget("a.b", "w", "ns")], "g > p w"),
        ([guard("g", "a.b", "widgets"), pod("p", "ns"), o.widget("a.b", "w", "ns")], "g p > w"),
        ([guard("g", resource="pods"), o.workload("Deployment", "d", "ns")], "g > d"),
        ([limit_range("l", "ns"), pod("p", "ns"), pod("q", "other")], "l q > p"),
        ([pod("p", "ns"), limit_range("l", "ns")], "p > l"),
        ([o.obj("v1", "ResourceQuota", "r", "ns"), limit_range("l", "ns"), pod("p", "ns")], "r > l > p"),
        ([o.obj(ADMISSION, "ValidatingAdmissionPolicyBinding", "b"), o.configmap("c", "ns")], "b > c"),
        (
            [
                o.obj("storage.k8s.io/v1", "StorageClass", "s"),
                o.obj("v1", "PersistentVolumeClaim", "c", "ns"),
            ],
            "s > c",
        ),
        ([o.configmap("c", "ns"), o.namespace("ns")], "ns > c"),
        ([limit_range("l", "a"), pod("p", "a"), limit_range("m", "b"), pod("q", "b")], "l m > p q"),
        ([o.obj(ADMISSION, "ValidatingWebhookConfiguration", "g", None, AWAITED), pod("p", "ns")], "g p"),
        # What a governor needs is not held behind it.
        ([limit_range("l", None), o.namespace("ns")], "ns > l"),
        ([limit_range("l", "ns"), pod("p", "ns"), guard("g", "*", "*"), o.namespace("ns")], "ns > l > p > g"),
        ([owned_by("c", limit_range("l", "ns")), o.configmap("c", "ns")], "c > l"),
        (
            [o.widget("a.b", "w", "ns"), guard("g", "*", "*"), o.crd("a.b", annotations=MERGE)],
            "widgets.a.b > w > g",
        ),
        ([o.configmap("c", "ns"), guard("g", resource="namespaces"), o.namespace("ns")], "c > g > ns"),
    ],
)
def test_what_may_run_together(objects, expected):
    assert " > ".join(map(" ".join, rounds(objects))) == expected


MAKERS = [
    o.configmap,
    pod,
    limit_range,
    limit_range,
    lambda name, _: guard(name, "*", "*"),
    lambda name, _: guard(name, resource="namespaces"),
    lambda _, namespace: o.namespace(namespace),
    lambda name, namespace: o.widget("a.b", name, namespace),
    lambda *_: o.crd("a.b", annotations=MERGE),
    lambda name, namespace: token(name, namespace, f"robot-{namespace}"),
    lambda _, namespace: o.obj("v1", "ServiceAccount", f"robot-{namespace}", namespace),
]


def can_be_written(obj, written):
    metadata = obj["metadata"]
    needs = [
        metadata.get("namespace"),
        metadata.get("annotations", {}).get("kubernetes.io/service-account.name"),
    ]
    needs += [reference["name"] for reference in metadata.get("ownerReferences", [])]
    return all(written.get(name, True) for name in (*needs, "widgets.a.b" * (obj["kind"] == "Widget")))


def test_no_order_can_deadlock():
    """A write goes through once all that it needs is written. Owners form chains, in any order."""
    rng = Random(0)
    for _ in range(600):
        objects = {}
        for n in range(rng.randint(2, 9)):
            obj = rng.choice(MAKERS)(f"o{n}", place := rng.choice(["one", "two"]))
            neighbours = [x for x in objects.values() if x["metadata"].get("namespace") == place]
            may_be_owned = obj["metadata"].get("namespace") and obj["kind"] != "ServiceAccount"
            if neighbours and may_be_owned and rng.random() < 0.7:
                owner = rng.choice(neighbours)
                obj = owned_by(owner["metadata"]["name"], obj, owner["kind"])
            objects.setdefault(obj["metadata"]["name"], obj)
        shuffled = rng.sample(list(objects.values()), len(objects))
        payload = load(
            [
                Source(
                    "all.json", json.dumps({"kind": "List", "apiVersion": "v1", "items": shuffled}).encode()
                )
            ],
            LoadRules(),
        )
        order = Order(Plan(payload, "", has_waves=False), list(range(len(shuffled))))
        written, started, before = dict.fromkeys(objects, False), list(order.first), None
        while before != (before := (len(started), sum(written.values()))):
            for row in started.copy():
                started += order.answered(row)
                if can_be_written(shuffled[row], written):
                    written[shuffled[row]["metadata"]["name"]] = True
                    started += order.written(row)
        assert all(written.values()), shuffled


def test_a_governor_that_is_awaited_does_not_keep_back_what_it_waits_for(site, api, ns):
    room = {"accessModes": ["ReadWriteOnce"]}
    spec = room | {"capacity": {"storage": "1Gi"}, "hostPath": {"path": "/data"}}
    volume = o.obj("v1", "PersistentVolume", ns, spec=spec, status={"phase": "Bound"})
    claim = o.obj(
        "v1", "PersistentVolumeClaim", "c", ns, spec=room | {"resources": {"requests": spec["capacity"]}}
    )
    job = site.apply(volume, claim, ZTP_WAIT="status").reaches("Created", "c")
    api.set_status(volume, volume["status"])
    job.exits(0)


def test_a_webhook_does_not_overtake_what_stands_before_it(site, api, proxy, ns):
    settings = [o.configmap(f"c{n}", ns, labels={"guarded": "yes"}) for n in range(20)]
    proxy.inject("^POST .*/configmaps", faults.refuse(500, "InternalError", "etcdserver: leader changed"), 3)
    job = site.apply(*settings, webhook := guard(ns, namespace=ns), via=proxy, ZTP_MAX_WORKERS=4).exits(0)
    api.delete(webhook)
    assert job.writes()[-1] == ("create", "validatingwebhookconfigurations", ns)


def test_pods_do_not_overtake_their_limit_range(site, api, proxy, ns):
    api.create(o.obj("v1", "ServiceAccount", "default", ns))
    held = proxy.inject("^POST .*/limitranges", faults.held_until(release := threading.Event()))
    pods = [pod(f"p{n}", ns) for n in range(5)]
    job = site.apply(limit_range("defaults", ns), *pods, o.configmap(ns, "default"), via=proxy)
    eventually(lambda: held.hits)
    job.reaches("AwaitingTurn", times=5)
    for number in range(5):
        assert f"LimitRange {ns}/defaults has to finish first" in job.rows[f"p{number}"]["message"]
    release.set()
    job.exits(0)
    assert {api.get(p)["spec"]["containers"][0]["resources"]["limits"]["memory"] for p in pods} == {"64Mi"}


def test_nothing_is_created_only_to_be_collected(site, plane, api, proxy, ns):
    accounts = [o.obj("v1", "ServiceAccount", f"robot-{n}", ns) for n in range(11)]
    exported_token = token("exported", ns, "robot-0", **{"kubernetes.io/service-account.uid": "from-afar"})
    owned = o.configmap("owned", ns)
    owned["metadata"]["ownerReferences"] = [
        {"apiVersion": "v1", "kind": "ServiceAccount", "name": "robot-9", "uid": "from-afar"}
    ]
    proxy.inject("^POST .*/serviceaccounts", faults.held_until(release := threading.Event()), times=11)
    with plane.controllers("serviceaccount-token-controller", "garbage-collector-controller"):
        job = site.apply(owned, exported_token, *accounts, last := token("last", ns, "robot-10"), via=proxy)
        job.reaches("DependencyMissing", "last")
        assert f"ServiceAccount {ns}/robot-10" in job.rows["last"]["message"]
        job.reaches("OwnerMissing", "owned")
        release.set()
        job.exits(0)
        for secret in (last, exported_token):
            eventually(lambda secret=secret: api.get(secret).get("data", {}).get("token"))
    (reference,) = api.get(owned)["metadata"]["ownerReferences"]
    assert reference["uid"] == api.get(accounts[9])["metadata"]["uid"]


def test_an_owner_that_never_comes_is_the_reason(site, api, ns):
    exported = o.configmap("exported", ns)
    reference = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "left-behind", "uid": "from-afar"}
    exported["metadata"]["ownerReferences"] = [reference]
    job = site.apply(exported, ZTP_DRY_RUN="true").exits(0)
    assert job.said("cannot check yet", f"its owner, Deployment {ns}/left-behind, does not exist")
    before = api.create(o.configmap("exported", ns))
    assert site.start().exits(0).states == {"exported": "Differs"}
    site.start(ZTP_ON_EXISTING="merge").reaches("OwnerMissing")
    assert api.get(before) == before


def test_an_account_is_not_deleted_from_under_its_token(site, api, ns):
    account = api.create(o.obj("v1", "ServiceAccount", "robot", ns))
    doomed = o.obj("v1", "ServiceAccount", "robot", ns, {"ztp-apply/on-existing": "delete"})
    job = site.apply(token("key", ns, "robot"), doomed).exits(1)
    assert (job.reasons["robot"], api.get(account)) == ("RemovalRefused", account)


def test_a_token_of_an_account_that_was_replaced_does_not_count(site, api, ns):
    dead = token("key", ns, "robot")
    dead["metadata"]["annotations"]["kubernetes.io/service-account.uid"] = "of-an-earlier-robot"
    api.create(dead)
    job = site.apply(o.obj("v1", "ServiceAccount", "robot", ns), token("key", ns, "robot"))
    job.reaches("BeingDeleted", "key")
    api.delete(dead)
    assert job.exits(0).states == {"robot": "Created", "key": "Created"}


def test_a_governors_missing_namespace_holds_up_no_other(site, api, ns):
    late, priority = o.unique("late"), o.obj("scheduling.k8s.io/v1", "PriorityClass", ns, value=1)
    job = site.apply(
        limit_range("l", late), o.configmap("c", late), priority, o.workload("Deployment", "maker", ns)
    )
    job.reaches("Created", "maker")
    api.create(o.namespace(late))
    job.exits(0)


def test_what_starts_an_operator_goes_first(site, olm_objects, ns):
    objects = o.configmap("a", ns), o.configmap("b", ns), o.operator_group(ns), o.subscription("op", ns)
    job = site.apply(*objects, ZTP_MAX_WORKERS=1).exits(0)
    assert [name for _, _, name in job.writes()][:2] == ["group", "op"]


def test_but_holds_nothing_up_for_long(site, olm_objects, proxy, ns):
    # While its CRD is new, a create is a PATCH.
    proxy.inject("(POST|PATCH) .*/subscriptions", faults.held_until(others_are_done := threading.Event()))
    job = site.apply(o.subscription("op", ns), o.configmap("c", ns), via=proxy)
    job.reaches("Created", "c")
    assert job.states["op"] == "Pending"
    others_are_done.set()
    job.exits(0)
