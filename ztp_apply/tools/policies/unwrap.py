"""Takes the Policies out of a payload's documents, and puts the objects that they enforce in their place."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from ztp_apply.model.objects import (
    CRD,
    SUBSCRIPTION,
    GroupKind,
    Json,
    kind_defined_by,
    kind_of,
    mapping_at,
    name_of,
    namespace_of,
    text_at,
)
from ztp_apply.payload.documents import Document
from ztp_apply.payload.findings import Code, Finding
from ztp_apply.tools.policies.part import Part
from ztp_apply.tools.policies.reader import PolicyReader, finding
from ztp_apply.tools.policies.rules import makers, policy, waves
from ztp_apply.tools.policies.rules.demand import LEAVE_IT, Demand, title_of, to_manifest
from ztp_apply.tools.policies.rules.objection import NotCarriedError


class PolicyUnwrapper:
    def __init__(self, templates_allowed: bool, excluded: Callable[[Json], bool] = lambda _: False) -> None:
        """With `templates_allowed` an unfilled template is no error, and its value is not judged."""
        self._templates_allowed = templates_allowed
        self._reader = PolicyReader(templates_allowed, excluded)
        self._policies, self._placements = list[Part](), list[Part]()
        self._scopes: dict[GroupKind, str] = {}  # from the payload's own CRDs
        self.settings: dict[str, str] = {}  # what the Job needs for these objects; known after `rewrite`

    def rewrite(self, items: Iterable[Document | Finding]) -> Iterator[Document | Finding]:
        """Takes the whole payload, as Policies bear on each other. All else passes straight through."""
        for item in items:
            if isinstance(item, Finding) or item.source.is_key:  # the Job creates such a Policy as it is
                yield item
            else:
                yield from Part.sifted(item, self._takes)
        policies, placements = self._policies, self._placements
        if not policies:
            yield from placements
            return
        for part in placements:
            message = "left out: placement is the hub's work, and every Policy here is taken for the site"
            yield finding(part, Code.POLICY_SKIPPED, f"{title_of(part.value)}: {message}")
        demands = self._reader.read(policies, policy.enforced_by_bindings([p.value for p in placements]))
        yield from self._reader.findings
        yield from self._manifests(demands)

    def _takes(self, part: Part) -> bool:
        self._learn_scope(part.value)
        if policy.is_meant_as_policy(part.value):
            if self._templates_allowed and "policy-templates" not in mapping_at(part.value, "spec"):
                return False  # nothing to look into, so it is checked like any object
            self._policies.append(part)
        elif kind_of(part.value) in policy.PLACEMENT_KINDS:
            self._placements.append(part)
        else:
            return False
        return True

    def _manifests(self, demands: list[Demand]) -> Iterator[Document | Finding]:
        for demand in demands:
            self._learn_scope(demand.obj)
        slots: dict[tuple[Any, ...], Demand] = {}
        for demand in waves.with_waves(demands):
            part, slot = self._reader.origins[demand.origin], waves.slot(demand)
            try:
                self._refuse_selected_namespaces(demand)
                if (earlier := slots.setdefault(slot, demand)) is demand:
                    continue
                if not (part.has_templates or self._reader.origins[earlier.origin].has_templates):
                    slots[slot] = waves.combined(earlier, demand)
            except NotCarriedError as error:
                message = f"Policy {demand.policy}: {title_of(demand.obj)}: {error}"
                yield finding(part, error.code, message, error.path)
        for demand in slots.values():
            self.settings["ZTP_WAVES"] = "true"
            if kind_of(demand.obj) == SUBSCRIPTION:  # TALM approves these
                self.settings["ZTP_APPROVE_INSTALL_PLANS"] = "true"
            yield replace(self._reader.origins[demand.origin], value=to_manifest(demand))

    def _learn_scope(self, obj: Any) -> None:
        if kind_of(obj) == CRD and name_of(obj):
            kind = kind_defined_by(obj)
            self._scopes[kind] = text_at(obj, "spec", "scope")

    def _refuse_selected_namespaces(self, demand: Demand) -> None:
        """Every generated Policy has a selector, but it matters only to an object with no namespace."""
        if namespace_of(demand.obj) or demand.origin not in self._reader.under_selector:
            return
        kind = kind_of(demand.obj)
        if self._scopes.get(kind) == "Namespaced" or makers.is_known_as_namespaced(kind):
            message = f"namespaceSelector would pick its namespaces; give it metadata.namespace, {LEAVE_IT}"
            raise NotCarriedError(Code.POLICY_SELECTOR, ("metadata",), message)
