"""Whether the hub would place a Policy on a cluster: yes, no, or a desk cannot tell."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ztp_apply.model import matching
from ztp_apply.model.objects import (
    POLICY_GROUP,
    Json,
    dig,
    entries_at,
    kind_of,
    mapping_at,
    name_of,
    namespace_of,
    text_at,
)
from ztp_apply.tools.hub.rules.clusters import Cluster
from ztp_apply.tools.policies.rules.object_template import title_of

_CLUSTER_GROUP = "cluster.open-cluster-management.io"
_SET_LABEL = f"{_CLUSTER_GROUP}/clusterset"
_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")
# A cluster has these while it is away, and gets its Policies once it is back.
_PASSING_TAINTS = (f"{_CLUSTER_GROUP}/unavailable", f"{_CLUSTER_GROUP}/unreachable")


class Unknown(NamedTuple):
    why: str


Answer = bool | Unknown


class Placed(NamedTuple):
    is_placed: Answer
    is_enforced: Answer  # by a binding's override


class Placements:
    def __init__(self, objects: Iterable[Json]) -> None:
        self._named: dict[tuple[str, str, str], Json] = {}
        self._bindings: dict[str, list[Json]] = defaultdict(list)  # these two by namespace
        self._bound_sets: dict[str, list[str]] = defaultdict(list)
        for obj in objects:
            kind, namespace = obj["kind"], namespace_of(obj)
            self._named[kind, "" if kind == "ManagedClusterSet" else namespace, name_of(obj)] = obj
            if kind == "PlacementBinding":
                self._bindings[namespace].append(obj)
            elif kind == "ManagedClusterSetBinding":
                self._bound_sets[namespace].append(text_at(obj, "spec", "clusterSet"))

    def decide(self, policy: Json, cluster: Cluster) -> Placed:
        placing, enforcing = list[Answer](), list[Answer]()
        for binding in self._bindings.get(namespace_of(policy), ()):
            subjects = (self._names(s, policy, cluster) for s in entries_at(binding, "subjects"))
            if (is_bound := _any(subjects)) is False:
                continue
            picks = _all([is_bound, self._picks(binding, cluster)])
            if binding.get("subFilter") != "restricted":  # such a binding only overrides
                placing.append(picks)
            if text_at(binding, "bindingOverrides", "remediationAction").lower() == "enforce":
                enforcing.append(picks)
        return Placed(_any(placing), _any(enforcing))

    def _names(self, subject: Json, policy: Json, cluster: Cluster) -> Answer:
        kind, name = text_at(subject, "kind"), text_at(subject, "name")
        if subject.get("apiGroup") != POLICY_GROUP:
            return False
        if kind != "PolicySet":
            return (kind, name) == ("Policy", name_of(policy))
        if (policy_set := self._named.get((kind, namespace_of(policy), name))) is None:
            return Unknown(f"PolicySet {namespace_of(policy)}/{name} is not in the input")
        is_excluded = any(
            exclusion.get("policyName") == name_of(policy)
            and cluster.name in _list(exclusion, "clusterNames")
            for exclusion in entries_at(policy_set, "spec", "exclusions")
        )
        return name_of(policy) in _list(policy_set, "spec", "policies") and not is_excluded

    def _picks(self, binding: Json, cluster: Cluster) -> Answer:
        group, kind, name = (text_at(binding, "placementRef", key) for key in ("apiGroup", "kind", "name"))
        placement = self._named.get((kind, namespace_of(binding), name))
        if placement is None or kind not in ("Placement", "PlacementRule"):
            return Unknown(f"{title_of(binding)} names {kind} {name}, which is not in the input")
        if kind_of(placement).group != group:
            return Unknown(f"{title_of(binding)} needs placementRef.apiGroup: {kind_of(placement).group}")
        spec = mapping_at(placement, "spec")
        if kind == "Placement":
            answer = _all(self._placement(spec, namespace_of(placement), cluster))
        else:
            answer = _all(_placement_rule(spec, cluster))
        return Unknown(f"{title_of(placement)} {answer.why}") if isinstance(answer, Unknown) else answer

    def _placement(self, spec: Json, namespace: str, cluster: Cluster) -> Iterator[Answer]:
        wanted = _list(spec, "clusterSets")
        # With no binding in the input, the hub is taken to have those that the Placement needs.
        bound = self._bound_sets.get(namespace) or wanted or ["global"]
        yield _any(self._is_in_set(name, cluster) for name in bound if name in wanted or not wanted)
        if predicates := entries_at(spec, "predicates"):
            yield _any(
                _all(_predicate(mapping_at(p, "requiredClusterSelector"), cluster)) for p in predicates
            )
        for taint in cluster.taints:
            yield _bears(taint, entries_at(spec, "tolerations"))
        if spec.get("numberOfClusters") is not None:
            yield spec["numberOfClusters"] != 0 and Unknown("picks only some clusters, by numberOfClusters")

    def _is_in_set(self, name: str, cluster: Cluster) -> Answer:
        selector = mapping_at(self._named.get(("ManagedClusterSet", "", name)), "spec", "clusterSelector")
        if selector.get("selectorType") == "LabelSelector":
            return _selects(mapping_at(selector, "labelSelector"), cluster)
        return name in ("global", cluster.labels.get(_SET_LABEL, "default"))


def _predicate(required: Json, cluster: Cluster) -> Iterator[Answer]:
    yield _selects(mapping_at(required, "labelSelector"), cluster)
    if dig(required, "claimSelector", "matchExpressions"):
        yield Unknown("selects by a claim, which only the running cluster makes")
    if dig(required, "celSelector", "celExpressions"):
        yield Unknown("selects by a CEL expression")


def _placement_rule(spec: Json, cluster: Cluster) -> Iterator[Answer]:
    if listed := entries_at(spec, "clusters"):  # the selector is then ignored
        yield any(entry.get("name") == cluster.name for entry in listed)
    else:
        yield _selects(mapping_at(spec, "clusterSelector"), cluster)
    if spec.get("clusterReplicas") is not None:
        yield spec["clusterReplicas"] != 0 and Unknown("picks only some clusters, by clusterReplicas")


def _selects(selector: Json, cluster: Cluster) -> Answer:
    if unknown := selector.keys() - {"matchLabels", "matchExpressions"}:
        return Unknown(
            f"has {min(unknown)} in a label selector, which takes matchLabels and matchExpressions"
        )
    labels = mapping_at(selector, "matchLabels")
    equalities = [{"key": key, "operator": "In", "values": [value]} for key, value in labels.items()]
    return _all(_holds(each, cluster) for each in (*equalities, *entries_at(selector, "matchExpressions")))


def _holds(expression: Json, cluster: Cluster) -> Answer:
    key, operator, values = text_at(expression, "key"), expression.get("operator"), expression.get("values")
    are_text = isinstance(values, list) and values and all(isinstance(value, str) for value in values)
    if operator not in _OPERATORS or (operator in ("In", "NotIn") and not are_text):
        return Unknown(f"has a malformed requirement on the label {key}; are its values in quotes?")
    if key in cluster.unknown_labels:
        return Unknown(f"selects by the label {key}, which the hub sets at import; give it to the cluster")
    return matching.selects({"matchExpressions": [expression]}, cluster.labels)


def _bears(taint: Json, tolerations: list[Json]) -> Answer:
    if taint.get("key") in _PASSING_TAINTS or taint.get("effect") == "PreferNoSelect":
        return True
    return any(
        toleration.get("effect") in (None, "", taint.get("effect"))
        and toleration.get("key") in (None, "", taint.get("key"))
        and (
            toleration.get("operator") == "Exists" or text_at(toleration, "value") == text_at(taint, "value")
        )
        for toleration in tolerations
    )


def _list(obj: Json, *path: str) -> list[str]:
    found = dig(obj, *path)
    return list(map(str, found)) if isinstance(found, list) else []


def _any(answers: Iterable[Answer]) -> Answer:
    return _settled(list(answers), by=True)


def _all(answers: Iterable[Answer]) -> Answer:
    return _settled(list(answers), by=False)


def _settled(answers: list[Answer], by: bool) -> Answer:
    """An unknown counts only if no known answer settles the matter."""
    if by in answers:
        return by
    return next((answer for answer in answers if isinstance(answer, Unknown)), not by)
