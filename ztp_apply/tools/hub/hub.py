"""The input as the hub's: root Policies, their placements, and the objects that their templates read.

The input is read and indexed once. After that, the work for a cluster depends only on its own Policies.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace

from ztp_apply.model.objects import (
    CONFIG_MAP,
    NAMESPACE,
    Json,
    Key,
    key_of,
    kind_of,
    name_of,
    namespace_of,
    text_at,
)
from ztp_apply.payload import lint, shape
from ztp_apply.payload.documents import Document
from ztp_apply.payload.findings import Code, Finding, Level
from ztp_apply.tools.hub.rules import clusters
from ztp_apply.tools.hub.rules.bindings import Subjects
from ztp_apply.tools.hub.rules.clusters import CLUSTER_INSTANCE, MANAGED_CLUSTER, SiteCluster
from ztp_apply.tools.hub.rules.placement import PlacementDecision, Placements
from ztp_apply.tools.hub.rules.selectors import Undecided
from ztp_apply.tools.hub.rules.unplaced import FleetLabels
from ztp_apply.tools.policies.part import Part, finding
from ztp_apply.tools.policies.rules import dependencies, exclusion, policy
from ztp_apply.tools.policies.rules.policy import title_of
from ztp_apply.tools.templates import hub as templates

# Nobody means to ship these, so they are left out without a warning.
_PLAINLY_THE_HUBS = {CONFIG_MAP, NAMESPACE, CLUSTER_INSTANCE, MANAGED_CLUSTER}


class Hub:
    """Does for each cluster what ACM's hub does: it places Policies, and fills in their hub templates."""

    def __init__(self, items: Iterable[Document | Finding]) -> None:
        self.findings: list[Finding] = []
        self._policies: list[Part] = []
        self._placement_parts: list[Part] = []
        self._objects: dict[tuple[str, str, str], dict[str, Json]] = defaultdict(dict)
        for item in items:
            if isinstance(item, Finding):
                self.findings.append(item)
                continue
            self.findings += map(item.finding, item.repeats)
            for path, value in item.objects():
                self._add(Part.of(item, path, value))
        self._placements = Placements(part.value for part in self._placement_parts)
        self.findings += self._on_bindings()
        # These two give positions in `_policies`, so that a site's Policies keep the input's order.
        self._roots: dict[Key, int] = {}
        self._copies: dict[str, list[int]] = defaultdict(list)
        self._index_policies()

    def place(self, cluster: SiteCluster, excluded: Callable[[Json], bool]) -> Iterator[Part | Finding]:
        """Yield the Policies that the cluster gets, with a binding's override written into each."""
        decisions = dict.fromkeys(self._copies.get(cluster.name, ()), PlacementDecision(True, False))
        for key, decision in self._placements.decide(cluster).items():
            if key in self._roots:
                decisions[self._roots[key]] = decision
        placed = [self._policies[position].value for position in decisions]
        for position in sorted(decisions):
            part = self._policies[position]
            decision = decisions[position]
            doubt = _doubt_that_matters(part.value, decision, placed)
            if doubt and not (exclusion.excludes_all(part.value) or excluded(part.value)):
                message = (
                    f"{title_of(part.value)}: cannot tell whether the hub places or enforces it: "
                    f"{doubt.why}; fix that, {exclusion.advice(part.value)}"
                )
                yield finding(part, Code.PLACEMENT_UNDECIDED, message)
            elif decision.is_enforced is True:
                yield replace(part, value=policy.enforced(part.value))
            else:
                yield part
        if not decisions:
            message = "no Policy is placed on the cluster; compare its labels with the Placements"
            yield Finding(cluster.place, Level.ERROR, message, Code.NOT_PLACED)

    def fill(
        self, cluster: SiteCluster, root: Json, definition: Json
    ) -> tuple[Json, list[templates.Problem]]:
        """Return an objectDefinition of the root Policy with its hub templates filled in for the cluster."""
        metadata = {"name": cluster.name, "labels": cluster.labels, "annotations": cluster.annotations}
        scope = templates.TemplateScope(
            {"metadata": metadata}, clusters.IMPORT_LABELS, root, self._objects, clusters.ADDON_LABEL_PREFIX
        )
        return templates.fill(definition, scope)

    def on_unplaced(self, fleet: Collection[SiteCluster]) -> Iterator[Finding]:
        """Yield a note for each root Policy that reaches none of the clusters, as after a typo in a label."""
        placed = {key for cluster in fleet for key in self._placements.decide(cluster)}
        labels = FleetLabels(fleet)
        placements = self._placements.by_policy()
        for key, position in self._roots.items():
            part = self._policies[position]
            if fleet and key not in placed and not policy.is_disabled(part.value):
                message = (
                    f"{title_of(part.value)}: it reaches no site: {labels.why_unplaced(placements[key])}"
                )
                yield finding(part, Code.POLICY_UNPLACED, message)

    def _index_policies(self) -> None:
        sets = policy.members_by_set(part.value for part in self._placement_parts)
        copy_names = {f"{namespace_of(part.value)}.{name_of(part.value)}" for part in self._policies}
        for position, part in enumerate(self._policies):
            site = policy.site_of(part.value)
            if name_of(part.value) in copy_names:
                continue  # An export of a whole hub has each site's copies beside their roots.
            if site:
                self._copies[site].append(position)
            else:
                self._roots[key_of(part.value)] = position
                self._policies[position] = replace(part, value=dependencies.without_sets(part.value, sets))

    def _on_bindings(self) -> Iterator[Finding]:
        subjects = Subjects(part.value for part in (*self._policies, *self._placement_parts))
        for part in self._placement_parts:
            for remark in subjects.remarks_on(part.value):
                yield part.finding(remark._replace(message=f"{title_of(part.value)}: {remark.message}"))

    def _add(self, part: Part) -> None:
        obj = part.value
        errors = _shape_errors(part)
        if errors:
            self.findings += errors
            return
        named = self._objects[obj["apiVersion"], text_at(obj, "kind"), namespace_of(obj)]
        earlier = named.setdefault(name_of(obj), obj)
        if earlier is not obj:
            if earlier != obj:
                message = f"{title_of(obj)}: defined more than once, and the copies differ"
                self.findings.append(finding(part, Code.DUPLICATE, message))
        elif policy.is_meant_as_policy(obj):
            self._policies.append(part)
        elif kind_of(obj) in policy.PLACEMENT_KINDS:
            self._placement_parts.append(part)
        elif kind_of(obj) not in _PLAINLY_THE_HUBS:
            message = "left out: with --clusters the input is the hub's; to ship it, put it in a Policy"
            self.findings.append(finding(part, Code.HUB_OBJECT, f"{title_of(obj)}: {message}"))


def _shape_errors(part: Part) -> list[Finding]:
    if not isinstance(part.value, dict):
        message = f"expected an object with apiVersion and kind, found {shape.type_name(part.value)}"
        return [finding(part, Code.UNREADABLE, message)]
    unrendered = [part.finding(remark) for remark in lint.unrendered(kind_of(part.value))]
    return unrendered or [finding(part, Code.UNREADABLE, text, at) for at, text in shape.problems(part.value)]


def _doubt_that_matters(root: Json, decision: PlacementDecision, placed: list[Json]) -> Undecided | None:
    """Return what is undecided about a Policy, if the answer could change what the site gets."""
    acts = policy.acts(root)
    acts_by_override = not acts and decision.is_enforced is not False and policy.acts(policy.enforced(root))
    if isinstance(decision.is_placed, Undecided) and (
        acts or acts_by_override or dependencies.is_depended_on(root, placed)
    ):
        return decision.is_placed
    if isinstance(decision.is_enforced, Undecided) and acts_by_override:
        return decision.is_enforced
    return None
