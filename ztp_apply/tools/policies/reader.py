"""Decides which of a site's policy templates the Job takes on, and reads their objects.

The Job takes on a template that ACM or TALM would enforce or wait for, and all that such a template depends
on, even if that only reports. A template with an excluded object will not be compliant before ACM gets to it,
so whatever depends on it is left to ACM as well. Errors count only in the templates that the Job takes on.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

from ztp_apply.model.objects import FieldPath, Json, dig, key_of, listing, name_of, text_at
from ztp_apply.payload.documents import DocumentReader
from ztp_apply.payload.findings import Code, Finding, Level
from ztp_apply.tools.policies.configuration import (
    ConfigurationReader,
    Contents,
    TemplateRules,
)
from ztp_apply.tools.policies.entry import PolicyObject
from ztp_apply.tools.policies.namespaces import NamespaceSelection
from ztp_apply.tools.policies.part import Part, finding
from ztp_apply.tools.policies.rules import exclusion, external, policy
from ztp_apply.tools.policies.rules.dependencies import DependencyGraph
from ztp_apply.tools.policies.rules.object_template import ObjectTemplate
from ztp_apply.tools.policies.rules.origin import PolicyState, PolicySummary
from ztp_apply.tools.policies.rules.policy import NotCarriedError, Terms, title_of
from ztp_apply.tools.policies.rules.refusals import refusals
from ztp_apply.tools.reuse import reused


@dataclass(eq=False)
class _Policy:
    """One of the site's Policies."""

    part: Part
    is_excluded: bool = False  # All of it is left to ACM.
    terms: Terms | None = None  # It has none if it is disabled or malformed.
    patterns: exclusion.Patterns = field(default_factory=lambda: exclusion.Patterns([]))
    nodes: list[int] = field(default_factory=list)

    def finding(self, code: Code, message: str, path: FieldPath = ()) -> Finding:
        """Return a finding about a field of the Policy, whose message names the Policy."""
        return finding(self.part, code, f"Policy {name_of(self.part.value)}: {message}", path)


@dataclass(eq=False)
class _PolicyTemplate:
    """One entry of a Policy's policy-templates, and so a node of the dependency graph."""

    owner: _Policy
    index: int
    definition: Part
    is_excluded: bool
    contents: Contents = field(default_factory=Contents)

    @property
    def acts(self) -> bool:
        """Return True if ACM or TALM enforces the template, or TALM waits for it in a wave."""
        terms = self.owner.terms
        own_action = text_at(self.definition.value, "spec", "remediationAction").lower()
        return terms is not None and (terms.wave is not None or policy.is_enforced(terms, own_action))

    @property
    def title(self) -> str:
        """Return the Policy's title, with the template's if the Policy has several."""
        whole = f"Policy {name_of(self.owner.part.value)}"
        return whole if len(self.owner.nodes) == 1 else f"{title_of(self.definition.value)} of {whole}"

    def fixed_waves(self) -> list[int]:
        """Return the waves of its objects that TALM or an annotation fixes."""
        templates = (each.template for each in self.contents.objects)
        return [each.wave for each in templates if each.wave is not None and not each.is_enforced_at_once]


class PolicyReader:
    """Reads the Policies of one site. Its public fields hold the result once `read` has returned."""

    def __init__(
        self, rules: TemplateRules, excluded: Callable[[Json], bool], lacks: Callable[[str | None], bool]
    ) -> None:
        self._lacks = lacks
        self._rules = rules
        self._excluded = excluded
        self._documents = DocumentReader()
        self._nodes: list[_PolicyTemplate] = []
        self._graph = DependencyGraph([])
        self.findings: list[Finding] = []
        self.objects: list[PolicyObject] = []
        self.upstream: dict[int, set[int]] = {}  # For each node, all that must be compliant before it.
        self.left_out: list[ObjectTemplate] = []  # ACM or TALM will enforce these, but the Job will not.
        self.summaries: list[PolicySummary] = []
        self.is_partly_unknown = False  # A template that is not filled in hides some of the site's objects.

    def read(self, parts: list[Part], plain_objects: list[Json]) -> None:
        """Read the Policies as the hub would copy them. `plain_objects` stand beside them in the payload."""
        if self._refuse_several_sites(parts):
            return
        policies = [self._add_policy(part) for part in parts]
        self._graph = DependencyGraph([(node.owner.part.value, node.index) for node in self._nodes])
        acting = [number for number, node in enumerate(self._nodes) if node.acts]
        for number in self._graph.with_needs(acting):
            self._read_contents(self._nodes[number])
        self._select_namespaces(plain_objects)
        held_back = self._held_back(acting)
        wanted = [n for n in acting if n not in held_back and not self._nodes[n].is_excluded]
        taken = self._graph.with_needs(wanted)
        self._order(taken)
        for each in policies:
            self._collect(each, taken, held_back)
        self._warn_of_refusals([each for each in policies if each.terms and not each.is_excluded])
        self.findings = list(dict.fromkeys(self.findings))  # A Policy's dependencies count for each template.

    def _refuse_several_sites(self, parts: list[Part]) -> bool:
        copies = (part for part in parts if policy.site_of(part.value) and not policy.is_disabled(part.value))
        sites = {policy.site_of(part.value): part for part in copies if not self._excluded(part.value)}
        if len(sites) > 1:
            message = f"these are the Policies of several sites ({listing(sorted(sites))}); give one site's"
            self.findings.append(finding(list(sites.values())[1], Code.POLICY_CONFLICT, message))
        return len(sites) > 1

    def _add_policy(self, part: Part) -> _Policy:
        added = _Policy(part, is_excluded=self._excluded(part.value) or exclusion.excludes_all(part.value))
        if policy.is_disabled(part.value):
            return added
        try:
            added.patterns = exclusion.patterns_of(part.value)
            added.is_excluded |= added.patterns.matches(part.value)
            added.terms = policy.read_terms(part.value)
        except NotCarriedError as error:
            if not added.is_excluded:
                self.findings.append(added.finding(error.code, str(error), error.path))
        if isinstance(dig(part.value, "spec", "policy-templates"), list):
            for index, entry in enumerate(part.at("spec", "policy-templates").entries()):
                definition = entry.at("objectDefinition")
                is_excluded = added.is_excluded or self._is_excluded(added, definition.value)
                added.nodes.append(len(self._nodes))
                self._nodes.append(_PolicyTemplate(added, index, definition, is_excluded))
        return added

    def _is_excluded(self, owner: _Policy, obj: Json) -> bool:
        # Both are always asked, so that neither takes its pattern for one that matches nothing.
        answers = [self._excluded(obj), owner.patterns.matches(obj)]
        return any(answers)

    def _read_contents(self, node: _PolicyTemplate) -> None:
        owner = node.owner
        if not isinstance(node.definition.value, dict):
            message = "an entry of policy-templates needs an objectDefinition"
            path = ("spec", "policy-templates", node.index)
            node.contents.findings.append(owner.finding(Code.POLICY_MALFORMED, message, path))
        elif owner.terms:
            # What is left out whole is read too, to learn what ACM will enforce after the Job.
            excluded = (lambda _: True) if node.is_excluded else partial(self._is_excluded, owner)
            reader = ConfigurationReader(
                owner.part.value, owner.terms, self._rules, excluded, self._documents
            )
            node.contents = reader.read(node.definition)

    def _select_namespaces(self, plain_objects: list[Json]) -> None:
        found = (each.template.obj for node in self._nodes for each in node.contents.objects)
        selection = NamespaceSelection([*plain_objects, *found])
        for node in self._nodes:
            selection.apply(node.contents, partial(self._is_excluded, node.owner))

    def _held_back(self, acting: list[int]) -> dict[int, int]:
        """Return each node that depends on something excluded, with the node in which that is."""
        causes = {n for n, node in enumerate(self._nodes) if node.is_excluded or node.contents.excluded}
        found = {number: causes & self._graph.upstream_of(number) for number in acting}
        return {number: min(own_causes) for number, own_causes in found.items() if own_causes}

    def _order(self, taken: set[int]) -> None:
        """Work out what must come before each node, and report the dependencies that cannot be met."""
        for number in sorted(taken):
            node = self._nodes[number]
            for path, why in self._graph.unmet[number]:
                self._refuse_dependency(node, why, path)
            for needed in self._graph.needs[number]:
                for obj in self._nodes[needed].contents.unobservable[:1]:
                    why = (
                        f"it depends on {self._nodes[needed].title}, which only reports on {title_of(obj)}, "
                        "and the Job can await no more than an object's name and status"
                    )
                    self._refuse_dependency(node, why)
        circle = self._graph.circle_among(taken)
        if circle:
            titles = " -> ".join(self._nodes[number].title for number in circle)
            self._refuse_dependency(self._nodes[circle[0]], f"its dependencies form a circle: {titles}")
            return
        self.upstream = {n: self._graph.upstream_of(n) for n in sorted(taken) if self._graph.needs[n]}
        self._refuse_later_waves()

    def _refuse_later_waves(self) -> None:
        """Report each node whose wave comes before that of something it depends on, which TALM refuses."""
        waves = [node.fixed_waves() for node in self._nodes] if self.upstream else []
        for number, upstream in self.upstream.items():
            if not waves[number]:
                continue
            own = min(waves[number])
            later = [other for other in upstream if max(waves[other], default=own) > own]
            if later:
                other = min(later)
                why = (
                    f"it is in wave {own}, but depends on {self._nodes[other].title} "
                    f"of the later wave {max(waves[other])}"
                )
                self._refuse_dependency(self._nodes[number], why)

    def _refuse_dependency(self, node: _PolicyTemplate, why: str, path: FieldPath = ()) -> None:
        is_whole_policy = len(node.owner.nodes) == 1 or path == ("spec", "dependencies")
        excludable = node.owner.part if is_whole_policy else node.definition
        message = f"{why}; fix that, {exclusion.advice(excludable.value)}"
        self.findings.append(node.owner.finding(Code.POLICY_DEPENDENCY, message, path))

    def _collect(self, each: _Policy, taken: set[int], held_back: dict[int, int]) -> None:
        """Add the Policy's objects, findings and summary to the result."""
        for number in each.nodes:
            contents = self._nodes[number].contents
            self.left_out += contents.left_out
            if number not in taken:
                self.left_out += (obj.template for obj in contents.objects if not obj.template.is_observed)
                continue
            self.findings += contents.findings
            self.is_partly_unknown |= contents.is_partly_unknown
            self.objects += (self._on_this_site(found, number) for found in contents.objects)
        state = self._state_of(each, taken)
        self.findings += self._on_what_is_left_out(each, state, taken, held_back)
        self.findings += self._on_own_exclusions(each)
        self.summaries.append(PolicySummary(*key_of(each.part.value), state))

    def _on_this_site(self, found: PolicyObject, node: int) -> PolicyObject:
        """Return the object with what its dependencies and the site's capabilities mean for it."""
        is_left_to_the_user = external.is_left_to_the_user(found.template.obj, self._lacks)
        return PolicyObject(
            found.part, _at_node(found.template, node, node in self.upstream, is_left_to_the_user)
        )

    def _state_of(self, each: _Policy, taken: set[int]) -> PolicyState:
        if policy.is_disabled(each.part.value):
            return PolicyState.DISABLED
        nodes = {number: self._nodes[number] for number in each.nodes}
        is_any_left = each.is_excluded or any(
            node.contents.excluded if number in taken else node.acts for number, node in nodes.items()
        )
        if taken.isdisjoint(nodes):
            return PolicyState.LEFT_TO_ACM if is_any_left else PolicyState.ONLY_REPORTS
        return PolicyState.PARTLY_BUNDLED if is_any_left else PolicyState.BUNDLED

    def _on_what_is_left_out(
        self, each: _Policy, state: PolicyState, taken: set[int], held_back: dict[int, int]
    ) -> Iterator[Finding]:
        if each.is_excluded:
            return
        if state is PolicyState.DISABLED:
            yield each.finding(Code.POLICY_SKIPPED, "left out: it is disabled", ("spec", "disabled"))
        elif state is PolicyState.ONLY_REPORTS and each.terms:
            is_hidden = policy.hides_its_wave(each.part.value)
            lack = (
                "copyPolicyMetadata: false hides its wave from TALM"
                if is_hidden
                else "has no ztp-deploy-wave"
            )
            yield each.finding(
                Code.POLICY_SKIPPED, f"left out: it only reports, as it is not enforced and {lack}"
            )
        elif each.terms:
            for number in each.nodes:
                node = self._nodes[number]
                if number in taken or node.is_excluded:
                    continue
                if number in held_back:
                    cause = self._title_of_excluded(self._nodes[held_back[number]])
                    message = f"{node.title}: left to ACM: it depends on {cause}"
                    yield Finding(node.definition.place(), Level.NOTE, message, Code.EXCLUDED)
                else:
                    message = f"{title_of(node.definition.value)}: left out: it only reports"
                    yield each.finding(Code.POLICY_SKIPPED, message, ("spec", "policy-templates", node.index))

    def _title_of_excluded(self, node: _PolicyTemplate) -> str:
        if node.is_excluded:
            return f"{node.title}, which is excluded"
        return f"{node.title}, whose {title_of(node.contents.excluded[0])} is excluded"

    def _on_own_exclusions(self, each: _Policy) -> Iterator[Finding]:
        """Yield a note for what the Policy's annotation leaves out, and a warning if it matches nothing."""
        nodes = [self._nodes[number] for number in each.nodes]
        remarks: list[tuple[Level, str]] = []
        if exclusion.excludes_all(each.part.value) or each.patterns.matches(each.part.value):
            remarks.append((Level.NOTE, "left to ACM, as its annotation asks"))
        elif each.terms and not each.is_excluded:
            inner = [obj for node in nodes for obj in (node.definition.value, *node.contents.excluded)]
            titles = [title_of(obj) for obj in inner if each.patterns.matches(obj)]
            remarks += ((Level.NOTE, f"{title}: left to ACM, as the annotation asks") for title in titles)
            if all(node.acts and not node.contents.is_partly_unknown for node in nodes):
                remarks += (
                    (Level.WARNING, f"{policy.EXCLUDE}: {why}") for why in each.patterns.on_unmatched()
                )
        for level, message in remarks:
            yield replace(each.finding(Code.EXCLUDED, message, exclusion.ANNOTATION_PATH), level=level)

    def _warn_of_refusals(self, enabled: list[_Policy]) -> None:
        for position, path, why in refusals([each.part.value for each in enabled]):
            self.findings.append(enabled[position].finding(Code.REFUSED_BY_HUB, why, path))


@reused
def _at_node(
    template: ObjectTemplate, node: int, has_dependencies: bool, is_left_to_the_user: bool
) -> ObjectTemplate:
    origin = template.origins[0]._replace(has_dependencies=has_dependencies)
    return replace(template, node=node, origins=(origin,), is_left_to_the_user=is_left_to_the_user)
