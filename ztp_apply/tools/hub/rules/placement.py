"""Decides which Policies the hub would place on a cluster.

A PlacementBinding ties Policies, or PolicySets of them, to a Placement or a PlacementRule, which selects
clusters. Each question has three answers: yes, no, or undecided, where only the hub can tell.

A fleet may have a binding for each site, so asking every binding about every cluster would be quadratic.
Instead each binding is filed under a label that a cluster must have for it to match, and a cluster asks only
the bindings that are filed under its own labels, and those that need no particular label.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ztp_apply.model.objects import (
    Json,
    Key,
    dig,
    entries_at,
    kind_of,
    mapping_at,
    name_of,
    namespace_of,
    text_at,
)
from ztp_apply.tools.hub.rules import clusters, selectors
from ztp_apply.tools.hub.rules.clusters import SiteCluster
from ztp_apply.tools.hub.rules.selectors import Answer, Undecided, all_of, any_of, selects
from ztp_apply.tools.policies.rules.policy import members_of, title_of

# A cluster has these taints while it is away, and gets its Policies once it is back.
_PASSING_TAINTS = tuple(f"{clusters.MANAGED_CLUSTER.group}/{key}" for key in ("unavailable", "unreachable"))

# A label's key and value. The value is None where any will do.
Label = tuple[str, str | None]


class PlacementDecision(NamedTuple):
    """What the bindings say of one Policy on one cluster."""

    is_placed: Answer
    is_enforced: Answer  # A binding overrides the Policy's remediationAction.


class Placements:
    """The hub's bindings, Placements, PlacementRules, PolicySets and cluster sets."""

    def __init__(self, objects: Iterable[Json]) -> None:
        self._named: dict[tuple[str, str, str], Json] = {}
        self._bindings: list[Json] = []
        self._bound_sets: dict[str, list[str]] = defaultdict(list)  # The key is a namespace.
        for obj in objects:
            kind = obj["kind"]
            namespace = "" if kind == "ManagedClusterSet" else namespace_of(obj)
            self._named[kind, namespace, name_of(obj)] = obj
            if kind == "PlacementBinding":
                self._bindings.append(obj)
            elif kind == "ManagedClusterSetBinding":
                self._bound_sets[namespace].append(text_at(obj, "spec", "clusterSet"))
        self._filed = self._filed_bindings()

    def decide(self, cluster: SiteCluster) -> dict[Key, PlacementDecision]:
        """Return the decision on each Policy that is, or may be, placed on the cluster."""
        placing: dict[Key, list[Answer]] = defaultdict(list)
        enforcing: dict[Key, list[Answer]] = defaultdict(list)
        for binding in self._candidates(cluster):
            answer = self._binding_selects(binding, cluster)
            if answer is False:
                continue
            for key in self._policies_of(binding, cluster.name):
                if binding.get("subFilter") != "restricted":  # A restricted binding only overrides.
                    placing[key].append(answer)
                if text_at(binding, "bindingOverrides", "remediationAction").lower() == "enforce":
                    enforcing[key].append(answer)
        return {
            key: PlacementDecision(any_of(answers), any_of(enforcing[key]))
            for key, answers in placing.items()
        }

    def by_policy(self) -> dict[Key, list[Json]]:
        """Return the Placements and PlacementRules by which each Policy can get to a cluster."""
        found: dict[Key, list[Json]] = defaultdict(list)
        for binding in self._bindings:
            placement = self._placement_of(binding)
            if placement and binding.get("subFilter") != "restricted":
                for key in self._policies_of(binding):
                    found[key].append(placement)
        return found

    def _filed_bindings(self) -> dict[Label | None, list[int]]:
        """Return the bindings' positions by the label that each needs, or under None if it needs none."""
        needs = [self._labels_needed_by(binding) for binding in self._bindings]
        uses = Counter(label for need in needs for choices in need for labels in choices for label in labels)
        filed: dict[Label | None, list[int]] = defaultdict(list)
        for position, alternatives in enumerate(needs):
            for choices in alternatives:
                # The label that the fewest bindings use is the one that is particular to a site.
                rarest = min(choices, key=lambda labels: max(uses[each] for each in labels), default=[])
                for label in rarest:
                    filed[label].append(position)
                if not rarest:
                    filed[None].append(position)
        return dict(filed)

    def _labels_needed_by(self, binding: Json) -> list[list[list[Label]]]:
        """Return, for each selector of the binding's placement, the labels that meet each requirement."""
        placement = self._placement_of(binding)
        if placement is None or _has_wrong_group(binding, placement):
            return [[]]
        return [
            [labels for each in selectors.requirements_of(selector) if (labels := labels_meeting(each))]
            for selector in label_selectors_of(placement)
        ]

    def _candidates(self, cluster: SiteCluster) -> list[Json]:
        labels = [None, *cluster.labels.items(), *((key, None) for key in cluster.labels)]
        positions = {position for label in labels for position in self._filed.get(label, ())}
        return [self._bindings[position] for position in sorted(positions)]

    def _policies_of(self, binding: Json, cluster_name: str = "") -> Iterator[Key]:
        """Yield the Policies that a binding names, less those that a PolicySet keeps from the cluster."""
        namespace = namespace_of(binding)
        for subject in entries_at(binding, "subjects"):
            name = text_at(subject, "name")
            if subject.get("kind") == "Policy":
                yield namespace, name
                continue
            policy_set = self._named.get(("PolicySet", namespace, name), {})
            excluded = {
                text_at(exclusion, "policyName")
                for exclusion in entries_at(policy_set, "spec", "exclusions")
                if cluster_name in _texts_at(exclusion, "clusterNames")
            }
            yield from ((namespace, member) for member in members_of(policy_set) if member not in excluded)

    def _placement_of(self, binding: Json) -> Json | None:
        kind = text_at(binding, "placementRef", "kind")
        if kind not in ("Placement", "PlacementRule"):
            return None
        return self._named.get((kind, namespace_of(binding), text_at(binding, "placementRef", "name")))

    def _binding_selects(self, binding: Json, cluster: SiteCluster) -> Answer:
        placement = self._placement_of(binding)
        if placement is None:
            named = " ".join(text_at(binding, "placementRef", key) for key in ("kind", "name"))
            return Undecided(f"{title_of(binding)} names {named}, which is not in the input")
        if _has_wrong_group(binding, placement):
            return Undecided(f"{title_of(binding)} needs placementRef.apiGroup: {kind_of(placement).group}")
        if placement["kind"] == "Placement":
            answer = all_of(self._placement_conditions(placement, cluster))
        else:
            answer = all_of(_rule_conditions(placement, cluster))
        if isinstance(answer, Undecided):
            return Undecided(f"{title_of(placement)} {answer.why}")
        return answer

    def _placement_conditions(self, placement: Json, cluster: SiteCluster) -> Iterator[Answer]:
        """Yield each condition on which a Placement selects the cluster."""
        spec = mapping_at(placement, "spec")
        wanted = _texts_at(spec, "clusterSets")
        # With no ManagedClusterSetBinding in the input, the hub is taken to have those that are needed.
        bound = self._bound_sets.get(namespace_of(placement)) or wanted or ["global"]
        yield any_of(self._is_in_set(name, cluster) for name in bound if name in wanted or not wanted)
        predicates = [mapping_at(each, "requiredClusterSelector") for each in entries_at(spec, "predicates")]
        if predicates:
            yield any_of(all_of(_predicate_conditions(predicate, cluster)) for predicate in predicates)
        for taint in cluster.taints:
            yield _is_tolerated(taint, entries_at(spec, "tolerations"))
        yield _is_unlimited(spec, "numberOfClusters")

    def _is_in_set(self, name: str, cluster: SiteCluster) -> Answer:
        cluster_set = self._named.get(("ManagedClusterSet", "", name))
        selector = mapping_at(cluster_set, "spec", "clusterSelector")
        if selector.get("selectorType") == "LabelSelector":
            return selects(mapping_at(selector, "labelSelector"), cluster)
        if name in ("global", cluster.labels[clusters.SET_LABEL]):
            return True
        if cluster_set is None and name != "default":
            return Undecided(f"selects from the ManagedClusterSet {name}, which is not in the input")
        return False


def label_selectors_of(placement: Json) -> list[Json]:
    """Return the label selectors of a Placement or PlacementRule. A cluster must match one of them."""
    spec = mapping_at(placement, "spec")
    if placement["kind"] == "Placement":
        predicates = entries_at(spec, "predicates") or [{}]
        return [mapping_at(each, "requiredClusterSelector", "labelSelector") for each in predicates]
    listed = [text_at(entry, "name") for entry in entries_at(spec, "clusters")]
    if listed:  # The rule's clusterSelector is then ignored.
        return [{"matchExpressions": [{"key": "name", "operator": "In", "values": listed}]}]
    return [mapping_at(spec, "clusterSelector")]


def labels_meeting(requirement: Json) -> list[Label]:
    """Return the labels of which a cluster needs one. The list is empty if it may match without any."""
    key = text_at(requirement, "key")
    if not selectors.is_well_formed(requirement) or clusters.is_set_at_import(key):
        return []
    if requirement["operator"] == "In":
        return [(key, value) for value in requirement["values"]]
    return [(key, None)] if requirement["operator"] == "Exists" else []


def _has_wrong_group(binding: Json, placement: Json) -> bool:
    return kind_of(placement).group != text_at(binding, "placementRef", "apiGroup")


def _predicate_conditions(predicate: Json, cluster: SiteCluster) -> Iterator[Answer]:
    yield selects(mapping_at(predicate, "labelSelector"), cluster)
    if dig(predicate, "claimSelector", "matchExpressions"):
        yield Undecided("selects by a claim, which only the running cluster makes")
    if dig(predicate, "celSelector", "celExpressions"):
        yield Undecided("selects by a CEL expression")


def _rule_conditions(rule: Json, cluster: SiteCluster) -> Iterator[Answer]:
    yield any_of(selects(selector, cluster) for selector in label_selectors_of(rule))
    yield _is_unlimited(mapping_at(rule, "spec"), "clusterReplicas")


def _is_unlimited(spec: Json, field: str) -> Answer:
    """Return whether a cluster that matches is sure to be selected, given a limit on their number."""
    if spec.get(field) is None:
        return True
    return False if spec[field] == 0 else Undecided(f"selects only some clusters, by {field}")


def _is_tolerated(taint: Json, tolerations: list[Json]) -> bool:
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


def _texts_at(obj: Json, *path: str) -> list[str]:
    found = dig(obj, *path)
    return list(map(str, found)) if isinstance(found, list) else []
