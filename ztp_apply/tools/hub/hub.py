"""The input as the hub's: root Policies, their placements, and the objects that their templates read."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from ztp_apply.model import objects
from ztp_apply.model.names import suggestion
from ztp_apply.model.objects import (
    CONFIG_MAP,
    NAMESPACE,
    Json,
    kind_of,
    name_of,
    namespace_of,
    text_at,
)
from ztp_apply.payload import lint, shape
from ztp_apply.payload.documents import Document
from ztp_apply.payload.findings import Code, Finding, Level
from ztp_apply.tools.hub.rules.clusters import CLUSTER_INSTANCE, MANAGED_CLUSTER, Cluster
from ztp_apply.tools.hub.rules.placement import Placed, Placements, Unknown
from ztp_apply.tools.policies.part import Part
from ztp_apply.tools.policies.reader import finding
from ztp_apply.tools.policies.rules import policy
from ztp_apply.tools.policies.rules.object_template import leave_it, title_of
from ztp_apply.tools.templates import hub as templates

_PLAINLY_THE_HUBS = {CONFIG_MAP, NAMESPACE, CLUSTER_INSTANCE, MANAGED_CLUSTER, *policy.PLACEMENT_KINDS}


class Hub:
    def __init__(self, items: Iterable[Document | Finding]) -> None:
        self.findings: list[Finding] = []
        self._policies: list[Part] = []
        self._bindings: list[Part] = []
        self._objects: dict[tuple[str, str, str], dict[str, Json]] = defaultdict(dict)
        for item in items:
            if isinstance(item, Finding):
                self.findings.append(item)
                continue
            self.findings += map(item.finding, item.repeats)
            for path, value in item.objects():
                self._add(Part.of(item, path, value))
        everything = (obj for named in self._objects.values() for obj in named.values())
        self._placements = Placements(obj for obj in everything if kind_of(obj) in policy.PLACEMENT_KINDS)
        # An export of a whole hub has each site's copies beside their roots.
        roots = {f"{namespace_of(part.value)}.{name_of(part.value)}" for part in self._policies}
        self._policies = [part for part in self._policies if name_of(part.value) not in roots]
        self.findings += self._on_missing_subjects()

    def place(self, cluster: Cluster, excluded: Callable[[Json], bool]) -> Iterator[Part | Finding]:
        """The Policies that the cluster gets, with a binding's override written into each."""
        is_picked = False
        for part in self._policies:
            if site := policy.site_of(part.value):
                is_placed, is_enforced = Placed(site == cluster.name, False)
            else:
                is_placed, is_enforced = self._placements.decide(part.value, cluster)
            if is_placed is False:
                continue
            is_picked = True
            if excluded(part.value):
                continue
            acts = policy.acts(part.value)
            enforced = policy.enforced(part.value)
            may_act = acts or (is_enforced is not False and policy.acts(enforced))
            doubt = is_placed if isinstance(is_placed, Unknown) or acts else is_enforced
            if isinstance(doubt, Unknown) and may_act:
                message = f"cannot tell whether the hub places or enforces it: {doubt.why}; fix that"
                yield finding(
                    part,
                    Code.PLACEMENT_UNDECIDED,
                    f"{title_of(part.value)}: {message}, {leave_it(part.value)}",
                )
            else:
                yield replace(part, value=enforced) if is_enforced is True else part
        if not is_picked:
            message = "no Policy is placed on the cluster; compare its labels with the Placements"
            yield Finding(cluster.place, Level.ERROR, message, Code.NOT_PLACED)

    def fill(self, cluster: Cluster, root: Json, definition: Json) -> tuple[Json, list[templates.Problem]]:
        metadata = {"name": cluster.name, "labels": cluster.labels, "annotations": cluster.annotations}
        scope = templates.Scope({"metadata": metadata}, cluster.unknown_labels, root, self._objects)
        return templates.fill(definition, scope)

    def _on_missing_subjects(self) -> Iterator[Finding]:
        """With a typo in its name, a Policy would be placed nowhere."""
        policies = [objects.key_of(part.value) for part in self._policies]
        for part in self._bindings:
            names = [name for namespace, name in policies if namespace == namespace_of(part.value)]
            for subject in objects.entries_at(part.value, "subjects"):
                if subject.get("kind") == "Policy" and (name := text_at(subject, "name")) not in names:
                    message = f"the input has no Policy {name}{suggestion(name, names)}"
                    yield finding(part, Code.PLACEMENT_IGNORED, f"{title_of(part.value)}: {message}")

    def _add(self, part: Part) -> None:
        obj = part.value
        if not isinstance(obj, dict):
            message = f"expected an object with apiVersion and kind, found {shape.type_name(obj)}"
            self.findings.append(finding(part, Code.UNREADABLE, message))
            return
        if errors := [*map(part.finding, lint.unrendered(kind_of(obj)))] or [
            finding(part, Code.UNREADABLE, message, path) for path, message in shape.problems(obj)
        ]:
            self.findings += errors
            return
        named = self._objects[obj["apiVersion"], text_at(obj, "kind"), namespace_of(obj)]
        if (earlier := named.setdefault(name_of(obj), obj)) is not obj:
            if earlier != obj:
                message = f"{title_of(obj)}: defined more than once, and the copies differ"
                self.findings.append(finding(part, Code.DUPLICATE, message))
        elif policy.is_meant_as_policy(obj):
            self._policies.append(part)
        elif kind_of(obj) == policy.PLACEMENT_BINDING:
            self._bindings.append(part)
        elif kind_of(obj) not in _PLAINLY_THE_HUBS:
            message = "left out: with --clusters the input is the hub's; to ship it, put it in a Policy"
            self.findings.append(finding(part, Code.HUB_OBJECT, f"{title_of(obj)}: {message}"))
