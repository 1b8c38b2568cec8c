"""Which Policies a cluster gets."""

import pytest

from tests.lab import hub
from tests.lab import objects as o
from tests.tools.bundles import Repository
from tests.tools.policies import API, binding, cluster_instance, placed, placement, policy

CLUSTER_API = "cluster.open-cluster-management.io"
SITE = cluster_instance("du-1", {"zone": "west", "du": ""})
BASE = placed(policy(o.configmap("base", "default"), name="base"))
WAVED = policy(o.configmap("more", "default"))
REPORT = policy(o.configmap("more", "default"), wave=None)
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


def in_set(**spec):
    policy_set = o.obj(f"{API}beta1", "PolicySet", "set", "hub", spec=spec)
    return [WAVED, *by(WEST, subject=policy_set)]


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
        (in_set(policies=["p"]), True),
        (in_set(policies=["other"]), False),
        (in_set(policies=["p"], exclusions=[{"policyName": "p", "clusterNames": ["du-1"]}]), False),
        (by(spec={"clusterSets": ["edge"]}), False),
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
