"""Walks Policies down to their objects, with a finding for everything that it leaves behind."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice

from ztp_apply.model.names import suggestion
from ztp_apply.model.objects import FieldPath, Json, dig, format_path, kind_of, listing, mapping_at, name_of
from ztp_apply.payload.documents import DocumentReader
from ztp_apply.payload.findings import Code, Finding, Level
from ztp_apply.payload.secrets import OCM_ENCRYPTED
from ztp_apply.tools.policies.part import Part
from ztp_apply.tools.policies.rules import object_template, policy, templates
from ztp_apply.tools.policies.rules.object_template import ObjectTemplate, leave_it, title_of
from ztp_apply.tools.policies.rules.objections import objections
from ztp_apply.tools.policies.rules.policy import NotCarriedError, Terms
from ztp_apply.tools.templates.hub import Problem

# Given a root Policy and one of its objectDefinitions, it fills in the hub templates for one site.
Fill = Callable[[Json, Json], tuple[Json, list[Problem]]]

_ALL_ENTRIES = -1
_LEVELS = {
    Code.POLICY_SKIPPED: Level.NOTE,
    Code.POLICY_NOT_HONOURED: Level.WARNING,
    Code.HUB_OBJECT: Level.WARNING,
    Code.PLACEMENT_IGNORED: Level.WARNING,
}


def finding(part: Part, code: Code, message: str, path: FieldPath = ()) -> Finding:
    return Finding(part.place(path), _LEVELS.get(code, Level.ERROR), message, code)


class PolicyReader:
    def __init__(self, templates_allowed: bool, excluded: Callable[[Json], bool], fill: Fill | None) -> None:
        self._templates_allowed, self._excluded, self._fill = templates_allowed, excluded, fill
        self._documents = DocumentReader()
        self._templates: list[ObjectTemplate] = []
        self._waves: dict[tuple[str, str], int] = {}
        self.findings: list[Finding] = []
        self.origins: list[Part] = []  # by ObjectTemplate.origin
        self.namespace_selectors: dict[int, Json] = {}  # likewise, where there is one

    def read(self, policies: list[Part], enforced_by_binding: set[str]) -> list[ObjectTemplate]:
        active: list[tuple[Part, Terms]] = []
        for part in policies:
            with self._reporting(part, f"Policy {name_of(part.value)}"):
                if dig(part.value, "spec", "disabled") is True:
                    raise NotCarriedError(
                        Code.POLICY_SKIPPED, ("spec", "disabled"), "left out: it is disabled"
                    )
                active.append((part, policy.read_terms(part.value, enforced_by_binding)))
        sites = {site: part for part, _ in active if (site := policy.site_of(part.value))}
        if len(sites) > 1:
            message = f"these are the Policies of several sites ({listing(sorted(sites))}); give one site's"
            self.findings.append(finding(list(sites.values())[1], Code.POLICY_CONFLICT, message))
            return []
        self._waves = policy.waves_by_name((part.value, terms) for part, terms in active)
        for part, terms in active:
            self._read_policy(part, terms)
        return self._templates

    @contextmanager
    def _reporting(self, part: Part, subject: str) -> Iterator[None]:
        try:
            yield
        except NotCarriedError as error:
            self.findings.append(finding(part, error.code, f"{subject}: {error}", error.path))

    def _read_policy(self, part: Part, terms: Terms) -> None:
        entries = list(part.at("spec", "policy-templates").entries())
        actions = {
            str(entry.at("objectDefinition", "spec", "remediationAction").value).lower() for entry in entries
        }
        if not any(policy.is_enforced(terms, action) for action in actions) and terms.wave is None:
            message = "left out: it only reports, as it is not enforced and has no ztp-deploy-wave"
            self.findings.append(finding(part, Code.POLICY_SKIPPED, f"Policy {terms.name}: {message}"))
            return
        self._refuse_dependencies(part.at("spec", "dependencies"), terms, part.value)
        for entry in entries:
            definition = entry.at("objectDefinition")
            if not isinstance(definition.value, dict):
                message = f"Policy {terms.name}: an entry of policy-templates needs an objectDefinition"
                self.findings.append(finding(entry, Code.POLICY_MALFORMED, message))
            elif not self._excluded(definition.value):
                self._refuse_dependencies(entry.at("extraDependencies"), terms, definition.value)
                with self._reporting(definition, f"Policy {terms.name}: {title_of(definition.value)}"):
                    self._read_template(definition, terms, part.value)

    def _refuse_dependencies(self, dependencies: Part, terms: Terms, owner: Json) -> None:
        for index, other in policy.unmet(dependencies.value, terms.wave, self._waves):
            message = (
                f"Policy {terms.name}: its {dependencies.path[-1]} wait for {other}, and the Job only knows "
                f"waves; include that one and give this one a later ztp-deploy-wave, {leave_it(owner)}"
            )
            self.findings.append(finding(dependencies, Code.POLICY_UNSUPPORTED, message, (index,)))

    def _read_template(self, part: Part, terms: Terms, root: Json) -> None:
        only_reports = not policy.is_enforced(terms, policy.remediation(part.value))
        terms = replace(terms, action=terms.action or policy.remediation(part.value))
        kind = kind_of(part.value)
        if only_reports and (terms.wave is None or kind != policy.CONFIGURATION_POLICY):
            raise NotCarriedError(Code.POLICY_SKIPPED, (), "left out: it only reports")
        if kind != policy.CONFIGURATION_POLICY:
            other_way = "a Subscription and an OperatorGroup" if kind.kind == "OperatorPolicy" else "objects"
            message = f"only a ConfigurationPolicy can be unwrapped; write it as {other_way} in one"
            raise NotCarriedError(Code.POLICY_UNSUPPORTED, (), f"{message}, {leave_it(part.value)}")
        unfilled: set[int] = set()
        if self._fill:
            value, problems = self._fill(root, part.value)
            part = replace(part, value=value)
            unfilled = {self._refuse_unfilled(part, terms, problem) for problem in problems}
            if _ALL_ENTRIES in unfilled:
                return
        selector = mapping_at(part.value, "spec", "namespaceSelector")
        selects = selector.get("include") or selector.keys() & {"matchLabels", "matchExpressions"}
        fills_templates = templates.are_enabled(part.value)
        for index, entry in enumerate(self._object_templates(part, fills_templates).entries()):
            obj = entry.at("objectDefinition").value
            if not isinstance(obj, dict):
                message = f"Policy {terms.name}: an entry of object-templates needs an objectDefinition"
                self.findings.append(finding(entry, Code.POLICY_MALFORMED, message))
            elif not self._excluded(obj) and index not in unfilled:
                with self._reporting(entry, f"Policy {terms.name}: {title_of(obj)}"):
                    template = self._read_object(entry, terms, fills_templates, only_reports)
                    if selects:
                        self.namespace_selectors[template.origin] = selector

    def _refuse_unfilled(self, definition: Part, terms: Terms, problem: Problem) -> int:
        """Reports a hub template that failed, unless its object is excluded. Returns the entry it spoils."""
        match problem.path:
            case ("spec", "object-templates", int(index), "objectDefinition", _, *_):
                owner, field = definition.at(*problem.path[:4]).value, problem.path[4:]
            case _:
                index, owner, field = _ALL_ENTRIES, definition.value, problem.path
        if not self._excluded(owner):
            code = problem.code
            advice = "supply the value" if code is Code.TEMPLATE_VALUE_MISSING else "fix that"
            excludable = definition.value if templates.TEMPLATE in title_of(owner) else owner
            message = (
                f"Policy {terms.name}: {title_of(owner)}: {format_path(field)}: {problem.message}; "
                f"{advice}, {leave_it(excludable)}"
            )
            self.findings.append(finding(definition, code, message, problem.path))
        return index

    def _object_templates(self, part: Part, fills_templates: bool) -> Part:
        listed, raw = part.at("spec", "object-templates"), part.at("spec", "object-templates-raw")
        if raw.value and listed.value:
            message = "it may have object-templates or object-templates-raw, not both"
            raise NotCarriedError(Code.POLICY_MALFORMED, ("spec", "object-templates-raw"), message)
        if raw.value and isinstance(raw.value, str):
            listed = self._parse(raw, fills_templates, leave_it(part.value))
        elif listed.value is None and not raw.value:  # ACM calls it compliant
            self._refuse_misspelt_templates(part)
            listed = replace(listed, value=[])
        if not isinstance(listed.value, list):
            message = "spec.object-templates must be a list, or spec.object-templates-raw the text of one"
            raise NotCarriedError(Code.POLICY_MALFORMED, ("spec",), message)
        return listed

    def _refuse_misspelt_templates(self, part: Part) -> None:
        """With a typo in the field's name, all its objects would be lost in silence."""
        fields = ("object-templates", "object-templates-raw")
        for key in mapping_at(part.value, "spec"):
            if key not in fields and (hint := suggestion(key, fields, cutoff=0.8)):
                raise NotCarriedError(Code.POLICY_MALFORMED, ("spec", key), f"spec.{key} is unknown{hint}")

    def _parse(self, raw: Part, fills_templates: bool, way_round: str) -> Part:
        path = ("spec", "object-templates-raw")
        if fills_templates and templates.TEMPLATE in raw.value:
            if self._templates_allowed:
                raise NotCarriedError(Code.POLICY_SKIPPED, path, "not checked: its objects are a template")
            message = f"object-templates-raw holds a template; {self._way_out(raw.value)}, {way_round}"
            raise NotCarriedError(Code.POLICY_TEMPLATE, path, message)
        parsed = []
        for item in self._documents.read(raw.as_source()):
            if isinstance(item, Finding):
                self.findings.append(item)
            else:
                self.findings += map(item.finding, item.repeats)
                parsed.append(Part.of(item, (), item.value))
        if len(parsed) > 1:
            raise NotCarriedError(Code.POLICY_MALFORMED, path, "object-templates-raw must be one list")
        return parsed[0] if parsed else replace(raw, value=[])

    def _way_out(self, template: str) -> str:
        if not templates.is_for_the_hub(template):
            return "only the site's policy controller fills that in, so write the value out"
        if self._fill:
            return "the hub would leave that as it is, so write the value out"
        return "only the hub fills that in, so give --clusters to have it filled in here"

    def _read_object(
        self, entry: Part, terms: Terms, fills_templates: bool, only_reports: bool
    ) -> ObjectTemplate:
        part = entry.at("objectDefinition")
        if found := templates.find(OCM_ENCRYPTED, part.value):
            message = (
                f"{format_path(found[0])} is encrypted, and only the site's policy controller has the key; "
                f"ship the object as an extra manifest of its own, {leave_it(part.value)}"
            )
            raise NotCarriedError(Code.POLICY_ENCRYPTED, ("objectDefinition", *found[0]), message)
        if fills_templates and (found := templates.find(templates.TEMPLATE, part.value)):
            path, what = ("objectDefinition", *found[0]), f"{format_path(found[0])} holds a template"
            if not self._templates_allowed:
                raise NotCarriedError(
                    Code.POLICY_TEMPLATE,
                    path,
                    f"{what}; {self._way_out(found[1])}, {leave_it(part.value)}",
                )
            if templates.is_templated(part.value, ("metadata", "annotations")):
                raise NotCarriedError(Code.POLICY_SKIPPED, path, "not checked: its metadata is a template")
            part = replace(part, has_templates=True)
        template = object_template.read_template(
            entry.value, terms, len(self.origins), terms.action == "enforce"
        )
        if only_reports:  # TALM still waits for it
            template = object_template.observation(template)
        if (recreate := entry.value.get("recreateOption")) in ("IfRequired", "Always"):
            message = (
                f"Policy {terms.name}: {title_of(part.value)}: recreateOption {recreate} is not honoured: "
                "the Job changes an object in place, and fails if the field is immutable"
            )
            self.findings.append(finding(entry, Code.POLICY_NOT_HONOURED, message, ("recreateOption",)))
        for path, why in () if part.has_templates else islice(objections(template), 1):
            message = f"Policy {terms.name}: {title_of(part.value)}: ACM may not call it compliant: {why}"
            self.findings.append(finding(part, Code.POLICY_NOT_HONOURED, message, path))
        self.origins.append(part)
        self._templates.append(template)
        return template
