"""Takes the Policies out of a payload's documents, and puts the objects that they enforce in their place."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from ztp_apply.model import kinds, objects
from ztp_apply.model.objects import GroupKind, Json, kind_of
from ztp_apply.payload.documents import Document
from ztp_apply.payload.findings import Code, Finding
from ztp_apply.tools.policies.part import Part
from ztp_apply.tools.policies.reader import Fill, PolicyReader, finding
from ztp_apply.tools.policies.rules import external, policy, waves
from ztp_apply.tools.policies.rules.object_template import ObjectTemplate, leave_it, title_of, to_manifest
from ztp_apply.tools.policies.rules.policy import NotCarriedError

Item = Document | Finding


class PolicyUnwrapper:
    def __init__(
        self,
        templates_allowed: bool,
        excluded: Callable[[Json], bool],
        fill: Fill | None = None,
        lacks: Callable[[str | None], bool] = lambda _: False,
    ) -> None:
        """With `templates_allowed` an unfilled template is no error, and its value is not judged.

        `lacks` says whether the cluster is known to lack a capability.
        """
        self._lacks = lacks
        self._templates_allowed, self._excluded = templates_allowed, excluded
        self._reader = PolicyReader(templates_allowed, excluded, fill)
        self._policies, self._placements = list[Part](), list[Part]()
        self._scopes: dict[GroupKind, str] = {}  # from the payload's own CRDs
        self.settings: dict[str, str] = {}  # what the Job needs for these objects; known after `rewrite`
        # One for each Policy and object, with the Job's wave. Like `left_out`, it is known after `rewrite`.
        self.templates: list[ObjectTemplate] = []
        self.left_out: list[ObjectTemplate] = []  # What ACM or TALM will enforce, but the Job will not.

    def rewrite(self, items: Iterable[Item]) -> Iterator[Item]:
        """Takes the whole payload, as Policies bear on each other. What is for the site passes through."""
        others = list(Part.sifted(items, self._takes))
        if not self._policies:
            yield from (*others, *self._placements)
            return
        placements = [part.value for part in self._placements]
        yield from _less_the_hubs(
            others, policy.hub_namespaces([p.value for p in self._policies], placements)
        )
        yield from _on_placements(self._placements)
        templates = self._reader.read(self._policies, policy.enforced_by_bindings(placements))
        yield from self._reader.findings
        yield from self._manifests(templates)

    def _takes(self, part: Part) -> bool:
        self._learn_scope(part.value)
        if part.source.is_key:  # the Job creates such a Policy as it is
            return False
        if policy.is_meant_as_policy(part.value):
            if self._templates_allowed and "policy-templates" not in objects.mapping_at(part.value, "spec"):
                return False  # nothing to look into, so it is checked like any object
            self._policies.append(part)
        elif kind_of(part.value) in policy.PLACEMENT_KINDS:
            self._placements.append(part)
        else:
            return False
        return True

    def _manifests(self, templates: list[ObjectTemplate]) -> Iterator[Item]:
        for template in templates:
            self._learn_scope(template.obj)
        copies: list[ObjectTemplate] = []
        for template in templates:
            if external.is_left_to_the_user(template.obj, self._lacks):
                template = replace(template, is_left_to_the_user=True)
            try:
                copies += self._in_selected_namespaces(template)
            except NotCarriedError as error:
                yield self._finding(template, error)
        slots: dict[tuple[Any, ...], ObjectTemplate] = {}
        self.templates = list(waves.with_waves(copies))
        for template in self.templates:
            earlier = slots.setdefault(slot := waves.slot(template), template)
            is_unfilled = any(self._reader.origins[each.origin].has_templates for each in (earlier, template))
            if earlier is template or is_unfilled:
                continue
            try:
                slots[slot] = waves.combined(earlier, template)
            except NotCarriedError as error:
                yield self._finding(template, error)
        for template in slots.values():
            self.settings |= {"ZTP_WAVES": "true", "ZTP_MARK_CREATED": "false"}  # ACM owns them afterwards
            if kind_of(template.obj) == objects.SUBSCRIPTION:  # TALM approves these
                self.settings["ZTP_APPROVE_INSTALL_PLANS"] = "true"
            part = self._reader.origins[template.origin]
            yield replace(part, value=to_manifest(template), origins=template.origins)

    def _finding(self, template: ObjectTemplate, error: NotCarriedError) -> Finding:
        message = f"Policy {template.policy}: {title_of(template.obj)}: {error}"
        return finding(self._reader.origins[template.origin], error.code, message, error.path)

    def _learn_scope(self, obj: Any) -> None:
        if kind_of(obj) == objects.CRD and objects.name_of(obj):
            self._scopes[objects.kind_defined_by(obj)] = objects.text_at(obj, "spec", "scope")

    def _in_selected_namespaces(self, template: ObjectTemplate) -> list[ObjectTemplate]:
        """Every generated Policy has a selector, but it matters only to an object with no namespace."""
        kind, selector = kind_of(template.obj), self._reader.namespace_selectors.get(template.origin)
        scope = self._scopes.get(kind)
        is_cluster_scoped = scope == "Cluster" or kind in kinds.CLUSTER_SCOPED
        if objects.namespace_of(template.obj) or not selector or is_cluster_scoped:
            return [template]
        if namespaces := policy.literal_namespaces(selector):
            copies = (objects.with_metadata(template.obj, namespace=namespace) for namespace in namespaces)
            return [replace(template, obj=obj) for obj in copies if not self._excluded(obj)]
        if scope == "Namespaced" or external.is_known_as_namespaced(kind):
            message = (
                "namespaceSelector would pick its namespaces on the site; list them by name, "
                f"give it metadata.namespace, {leave_it(template.obj)}"
            )
            raise NotCarriedError(Code.POLICY_SELECTOR, ("metadata",), message)
        return [template]


def _less_the_hubs(items: list[Item], namespaces: set[str]) -> Iterator[Item]:
    left_out: list[Finding] = []

    def takes(part: Part) -> bool:
        if is_the_hubs := not part.source.is_key and policy.is_in(namespaces, part.value):
            why = "it belongs to a namespace of the hub's Policies; to ship it, put it in a Policy"
            left_out.append(finding(part, Code.HUB_OBJECT, f"{title_of(part.value)}: left out: {why}"))
        return is_the_hubs

    yield from Part.sifted(items, takes)
    yield from left_out


def _on_placements(placements: list[Part]) -> Iterator[Finding]:
    for part in placements:
        message = "left out: without --clusters, every Policy here is taken for the site"
        yield finding(part, Code.POLICY_SKIPPED, f"{title_of(part.value)}: {message}")
    if policy.placements_differ([part.value for part in placements]):
        message = (
            "the Placements differ, so these Policies are not all for one site, yet all are taken; "
            "give --clusters to have each site get its own"
        )
        first = next(part for part in placements if part.value["kind"] in ("Placement", "PlacementRule"))
        yield finding(first, Code.PLACEMENT_IGNORED, message)
