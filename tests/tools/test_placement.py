"""Which Policies a cluster gets."""

import pytest

from tests.lab import hub
from tests.lab import objects as o
from tests.tools.bundles import Repository
from tests.tools.policies import binding, cluster_instance, dependency, placed, placement, policy, policy_set
from ztp_apply.payload.findings import Place
from ztp_apply.tools.hub.rules import placement as placing
from ztp_apply.tools.hub.rules.clusters import read_cluster

CLUSTER_API = "cluster.open-cluster-management.io"
SET_LABEL = f"{CLUSTER_API}/clusterset"
EXCLUSIVE = "ExclusiveClusterSetLabel"
ADDON = "feature.open-cluster-management.io/addon-observability-controller"
# The hub overwrites all but the first two.
LABELS = {"zone": "west", "du": "", "name": "mine", "vendor": "Mine", "cloud": "Mine", ADDON: "available"}
SITE = cluster_instance("du-1", LABELS)
BASE = placed(policy(o.configmap("base", "default"), name="base"))
WAVED = policy(o.configmap("more", "default"))
REPORT = policy(o.configmap("more", "default"), wave=None)
DEPENDENT = policy(o.namespace("ns"), name="q", dependencies=[dependency("p")])
ENFORCE = {"bindingOverrides": {"remediationAction": "enforce"}}
CLAIM = {"claimSelector": {"matchExpressions": [{"key": "region", "operator": "Exists"}]}}
WEST, EAST = ({"labelSelector": {"matchLabels": {"zone": zone}}} for zone in ("west", "east"))


def by(*required, subject=WAVED, name="some", spec=None, **fields):
    to = placement(name, predicates=[{"requiredClusterSelector": each} for each in required], **(spec or {}))
    return [subject, to, binding(to, subject, **fields)]


def where(key, operator, *values):
    expression = {"key": key, "operator": operator} | ({"values": list(values)} if values else {})
    return by({"labelSelector": {"matchExpressions": [expression]}})


def by_rule(**spec):
    rule = o.obj("apps.open-cluster-management.io/v1", "PlacementRule", "rule", "hub", spec=spec)
    return [WAVED, rule, binding(rule, WAVED)]


def in_set(*members, **spec):
    return [WAVED, *by(WEST, subject=policy_set("set", *members, **spec))]


def bound_to(name):
    return o.obj(f"{CLUSTER_API}/v1beta2", "ManagedClusterSetBinding", name, "hub", spec={"clusterSet": name})


def cluster_set(name, selector):
    spec = {"clusterSelector": {"selectorType": "LabelSelector"} | selector}
    return o.obj(f"{CLUSTER_API}/v1beta2", "ManagedClusterSet", name, spec=spec)


def outcome(tmp_path, objects, cluster=SITE):
    """Whether the cluster gets the ConfigMap `more`, or else the words of the error."""
    repository = Repository(tmp_path).write([*BASE, *objects], [cluster])
    ran = repository.each_site()
    if ran.code:
        assert "[PlacementUndecided]" in ran.stderr
        assert "--exclude Policy/hub/p" in ran.stderr
        return ran.stderr
    return "more" in [obj["metadata"]["name"] for obj in repository.bundle_of("du-1").payload]


@pytest.mark.parametrize(
    ("objects", "is_placed"),
    [
        ([WAVED], False),
        (by(), True),
        (by(WEST), True),
        (by(EAST), False),
        (by(EAST, WEST), True),
        (where("du", "Exists"), True),
        (where("ztp-done", "DoesNotExist"), True),
        (where("zone", "NotIn", "west"), False),
        (where("name", "In", "du-1"), True),
        (where("vendor", "In", "OpenShift"), True),
        (by_rule(clusterSelector=WEST["labelSelector"]), True),
        (by_rule(clusterSelector=WEST["labelSelector"], clusters=[{"name": "du-2"}]), False),
        (in_set("p"), True),
        (in_set("base"), False),
        (in_set("p", exclusions=[{"policyName": "p", "clusterNames": ["du-1"]}]), False),
        ([*by(spec={"clusterSets": ["edge"]}), cluster_set("edge", {"selectorType": EXCLUSIVE})], False),
        (where(SET_LABEL, "In", "default"), True),
        (where(SET_LABEL, "NotIn", "default"), False),
        (where("vendor", "In", "Mine"), False),
        (where("siteconfig.open-cluster-management.io/owned-by", "In", "du-1_du-1"), True),
        ([*by(spec={"clusterSets": ["edge"]}), cluster_set("edge", WEST)], True),
        ([*by(spec={"clusterSets": ["default"]}), bound_to("global")], False),
        (by(WEST, subject=REPORT), False),
        (by(WEST, subject=REPORT, **ENFORCE), True),
        (by(WEST, subject=REPORT, subFilter="restricted", **ENFORCE), False),
        ([*by(subject=REPORT), *by(WEST, subject=REPORT, name="b", subFilter="restricted", **ENFORCE)], True),
        ([*by(subject=REPORT), *by(EAST, subject=REPORT, name="b", **ENFORCE)], False),
        # What a desk cannot tell does not change the result.
        (by(EAST | CLAIM), False),
        (by(CLAIM, WEST), True),
        (by(CLAIM, subject=REPORT), False),
        ([*by(WEST), *by(CLAIM, name="b", **ENFORCE)], True),
    ],
)
def test_a_cluster_gets_what_is_placed_on_it(tmp_path, objects, is_placed):
    assert outcome(tmp_path, objects) is is_placed


@pytest.mark.parametrize(
    ("objects", "words"),
    [
        (by(WEST | CLAIM), "selects by a claim"),
        (by({"celSelector": {"celExpressions": ["true"]}}), "a CEL expression"),
        (by(spec={"numberOfClusters": 1}), "numberOfClusters"),
        (by_rule(clusterReplicas=1), "clusterReplicas"),
        (where("openshiftVersion-major-minor", "In", "4.20"), "which the hub sets at import"),
        (where("cloud", "In", "Mine"), "which the hub sets at import"),
        (where(ADDON, "Exists"), "which the hub sets at import"),
        (by(spec={"clusterSets": ["edge"]}), "the ManagedClusterSet edge, which is not in the input"),
        ([*by(CLAIM, subject=REPORT), *placed(DEPENDENT)], "selects by a claim"),
        (where("du", "Exists", "yes"), "malformed requirement"),
        (by({"labelSelector": {"matchExpressions": {"key": "du"}}}), "not a list of requirements"),
        (where("du", "In", True), "are its values in quotes?"),
        (by({"labelSelector": {"zone": "east"}}), "has zone in a label selector"),
        ([WAVED, binding(placement("absent"), WAVED)], "Placement absent, which is not in the input"),
        ([*by(subject=REPORT), *by(CLAIM, subject=REPORT, name="b", **ENFORCE)], "selects by a claim"),
    ],
)
def test_what_a_desk_cannot_tell_is_an_error_if_it_matters(tmp_path, objects, words):
    assert words in outcome(tmp_path, objects)


@pytest.mark.parametrize(("key", "is_placed"), [("lab", False), (f"{CLUSTER_API}/unreachable", True)])
def test_a_managed_cluster_brings_its_import_labels_and_taints(tmp_path, key, is_placed):
    cluster = hub.managed_cluster("du-1", labels={"cloud": "BareMetal"})
    cluster["spec"]["taints"] = [{"key": key, "effect": "NoSelect"}]
    tolerant = by(spec={"tolerations": [{"operator": "Exists"}]}, subject=policy(o.namespace("a"), name="q"))
    objects = [*placed(WAVED, cloud="BareMetal"), *tolerant]
    assert outcome(tmp_path, objects, cluster) is is_placed


@pytest.mark.parametrize(
    ("objects", "words"),
    [
        (placed(WAVED, zones="west"), "the label zones=west, which no cluster has; the nearest is zone=west"),
        (placed(WAVED, zone="wets"), "the label zone=wets, which no cluster has; the nearest is zone=west"),
        (where("zone", "NotIn", "west"), "no one cluster meets all that Placement hub/some asks for"),
        ([WAVED], "no PlacementBinding places it"),
    ],
)
def test_a_policy_that_reaches_no_site_is_named(tmp_path, objects, words):
    (note,) = Repository(tmp_path).write([*BASE, *objects], [SITE]).findings()
    assert (note["level"], note["code"]) == ("note", "PolicyUnplaced")
    assert note["message"].startswith("Policy hub/p: it reaches no site")
    assert words in note["message"]


ALL = placement()


@pytest.mark.parametrize(
    ("objects", "code", "words"),
    [
        ([binding(ALL, policy(WAVED, name="bsae"))], "PolicyMissing", "did you mean base?"),
        ([binding(ALL, policy_set("set"))], "PolicyMissing", "the input has no PolicySet set"),
        ([policy_set("set", "base", "gone")], "PolicyMissing", "the input has no Policy gone"),
        ([binding(ALL, BASE[0] | {"apiVersion": "policy/v1"})], "PolicyMalformed", "a subject needs"),
        ([binding(ALL, BASE[0], subFilter="Restricted")], "PolicyMalformed", "subFilter takes only"),
        ([bound_to("global") | {"spec": {"clusterSet": "edge"}}], "PolicyMalformed", "must equal"),
    ],
)
def test_a_binding_or_a_set_that_loses_a_policy_stops_every_bundle(tmp_path, objects, code, words):
    repository = Repository(tmp_path).write([*BASE, ALL, *objects], [SITE])
    ran = repository.each_site()
    assert (ran.code, f"[{code}]" in ran.stderr, words in ran.stderr) == (1, True, True), ran.stderr
    assert not (repository.out / "du-1.yaml").exists()


def test_a_label_that_the_hub_refuses_is_an_error(tmp_path):
    (error,) = Repository(tmp_path).write(BASE, [cluster_instance("du-1", {"version": "4.20+1"})]).findings()
    assert (error["code"], "version is not a valid label" in error["message"]) == ("BadCluster", True)


def test_a_site_asks_only_its_own_bindings_however_many_the_fleet_has(monkeypatch):
    objects = []
    for number in range(200):
        objects += placed(policy(WAVED, name=f"p{number}"), du="", site=f"s{number}")[1:]
    asked = []
    monkeypatch.setattr(placing, "selects", lambda selector, _: asked.append(selector) or True)
    cluster, _ = read_cluster(cluster_instance("s7", {"du": "", "site": "s7"}), Place(""))
    assert (list(placing.Placements(objects).decide(cluster)), len(asked)) == ([("hub", "p7")], 1)
