"""Takes the objects out of one ConfigurationPolicy, with a finding for everything that it leaves behind."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from ztp_apply.model.names import suggestion
from ztp_apply.model.objects import Json, dig, format_path, kind_of, mapping_at, text_at
from ztp_apply.payload.documents import DocumentReader
from ztp_apply.payload.findings import Code, Finding
from ztp_apply.tools.policies.entry import EntryContext, PolicyObject, read_entry
from ztp_apply.tools.policies.part import Part, finding
from ztp_apply.tools.policies.rules import exclusion, object_template, policy, templates
from ztp_apply.tools.policies.rules.exclusion import advice
from ztp_apply.tools.policies.rules.object_template import ObjectTemplate
from ztp_apply.tools.policies.rules.policy import NotCarriedError, Terms, title_of
from ztp_apply.tools.templates.hub import Problem

# Given a root Policy and one of its objectDefinitions, this fills in the hub templates for one site.
Fill = Callable[[Json, Json], tuple[Json, list[Problem]]]

_RAW = "object-templates-raw"


@dataclass
class Contents:
    """What was found in one policy template."""

    objects: list[PolicyObject] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    excluded: list[Json] = field(default_factory=list)  # The objects that an exclusion names.
    left_out: list[ObjectTemplate] = field(default_factory=list)  # Those of them that could be read.
    unobservable: list[Json] = field(default_factory=list)  # Nothing enforces these, and no wait covers them.
    is_partly_unknown: bool = False  # A template that is not filled in hides an object, or its name.


@dataclass(frozen=True)
class TemplateRules:
    """How the templates in a site's Policies are treated."""

    are_allowed: bool  # A template that is not filled in is no error, and its value is not judged.
    fill: Fill | None = None


class ConfigurationReader:
    """Reads one policy template. If nothing enforces it, its objects are only observed."""

    def __init__(
        self,
        root: Json,
        terms: Terms,
        rules: TemplateRules,
        excluded: Callable[[Json], bool],
        documents: DocumentReader,
    ) -> None:
        self._root = root
        self._terms = terms
        self._rules = rules
        self._excluded = excluded
        self._documents = documents
        self._contents = Contents()

    def read(self, definition: Part) -> Contents:
        """Return what the objectDefinition of an entry of policy-templates holds."""
        try:
            self._read_definition(definition)
        except NotCarriedError as error:
            self._report(
                finding(definition, error.code, f"{title_of(definition.value)}: {error}", error.path)
            )
        return self._contents

    def _report(self, found: Finding) -> None:
        self._contents.findings.append(replace(found, message=f"Policy {self._terms.name}: {found.message}"))

    def _read_definition(self, definition: Part) -> None:
        own_action = policy.remediation(definition.value)
        is_enforced = policy.is_enforced(self._terms, own_action)
        exclusion.refuse_misplaced(definition.value)
        self._refuse_other_kinds(definition.value, is_enforced)
        problems: list[Problem] = []
        if self._rules.fill:
            value, problems = self._rules.fill(self._root, definition.value)
            definition = replace(definition, value=value)
        for problem in problems:
            self._report_problem(definition, problem)
        spoiled = {_entry_of(problem) for problem in problems if problem.is_error}
        if None in spoiled:
            return
        context = EntryContext(
            terms=self._terms._replace(
                action=self._terms.action or own_action,
                compliant_interval=text_at(definition.value, "spec", "evaluationInterval", "compliant"),
            ),
            namespace_selector=_namespace_selector(definition.value),
            is_enforced=is_enforced,
            has_site_templates=templates.are_enabled(definition.value),
            allows_templates=self._rules.are_allowed,
            is_filled=self._rules.fill is not None,
        )
        for index, entry in enumerate(self._object_templates(definition).entries()):
            obj = dig(entry.value, "objectDefinition")
            if not isinstance(obj, dict):
                message = "an entry of object-templates needs an objectDefinition"
                self._report(finding(entry, Code.POLICY_MALFORMED, message))
            elif self._excluded(obj):
                self._leave_out(entry, context)
            elif index not in spoiled:
                self._take(entry, context)

    def _refuse_other_kinds(self, definition: Json, is_enforced: bool) -> None:
        kind = kind_of(definition)
        if kind == policy.CONFIGURATION_POLICY:
            return
        if not is_enforced:
            self._contents.unobservable.append(definition)
            raise NotCarriedError(Code.POLICY_SKIPPED, (), "left out: it only reports")
        other_way = "a Subscription and an OperatorGroup" if kind.kind == "OperatorPolicy" else "objects"
        message = f"only a ConfigurationPolicy can be unwrapped; write it as {other_way} in one"
        raise NotCarriedError(Code.POLICY_UNSUPPORTED, (), f"{message}, {advice(definition)}")

    def _report_problem(self, definition: Part, problem: Problem) -> None:
        """Report what went wrong in a hub template, unless its object is excluded."""
        depth = 0 if _entry_of(problem) is None else len(("spec", "object-templates", 0, "objectDefinition"))
        owner = definition.at(*problem.path[:depth]).value
        if self._excluded(owner):
            return
        message = f"{title_of(owner)}: {format_path(problem.path[depth:])}: {problem.message}"
        if problem.is_error:
            remedy = "supply the value" if problem.code is Code.TEMPLATE_VALUE_MISSING else "fix that"
            excludable = definition.value if templates.TEMPLATE in title_of(owner) else owner
            message += f"; {remedy}, {advice(excludable)}"
        self._report(finding(definition, problem.code, message, problem.path))

    def _object_templates(self, definition: Part) -> Part:
        """Return the list of object templates, from whichever of its two fields has it."""
        listed = definition.at("spec", "object-templates")
        raw = definition.at("spec", _RAW)
        if raw.value and listed.value:
            message = f"it may have object-templates or {_RAW}, not both"
            raise NotCarriedError(Code.POLICY_MALFORMED, ("spec", _RAW), message)
        if raw.value and isinstance(raw.value, str):
            listed = self._parse(raw, definition.value)
        elif listed.value is None and not raw.value:  # ACM calls such a template compliant.
            _refuse_misspelt_templates(definition.value)
            listed = replace(listed, value=[])
        if not isinstance(listed.value, list):
            message = f"spec.object-templates must be a list, or spec.{_RAW} the text of one"
            raise NotCarriedError(Code.POLICY_MALFORMED, ("spec",), message)
        return listed

    def _parse(self, raw: Part, definition: Json) -> Part:
        path = ("spec", _RAW)
        if templates.are_enabled(definition) and templates.TEMPLATE in raw.value:
            self._contents.is_partly_unknown = True
            if self._rules.are_allowed:
                raise NotCarriedError(Code.POLICY_SKIPPED, path, "not checked: its objects are a template")
            way_out = templates.way_out(raw.value, is_filled=self._rules.fill is not None)
            message = f"{_RAW} holds a template; {way_out}, {advice(definition)}"
            raise NotCarriedError(Code.POLICY_TEMPLATE, path, message)
        parsed = []
        for item in self._documents.read(raw.as_source()):
            if isinstance(item, Finding):
                self._contents.findings.append(item)
            else:
                self._contents.findings += map(item.finding, item.repeats)
                parsed.append(Part.of(item, (), item.value))
        if len(parsed) > 1:
            raise NotCarriedError(Code.POLICY_MALFORMED, path, f"{_RAW} must be one list")
        return parsed[0] if parsed else replace(raw, value=[])

    def _leave_out(self, entry: Part, context: EntryContext) -> None:
        self._contents.excluded.append(entry.value["objectDefinition"])
        try:
            template = object_template.read_template(entry.value, context.terms, context.namespace_selector)
        except NotCarriedError:
            return  # That may well be why it is excluded.
        if context.is_enforced:
            self._contents.left_out.append(template)

    def _take(self, entry: Part, context: EntryContext) -> None:
        reading = read_entry(entry, context)
        for each in reading.findings:
            self._report(each)
        if reading.found:
            self._contents.objects.append(reading.found)
        if reading.is_unobservable:
            self._contents.unobservable.append(entry.value["objectDefinition"])
        self._contents.is_partly_unknown |= reading.is_partly_unknown


def _entry_of(problem: Problem) -> int | None:
    """Return the index of the object in which the problem lies, or None if it concerns them all."""
    match problem.path:
        case ("spec", "object-templates", int(index), "objectDefinition", _, *_):
            return index
    return None


def _namespace_selector(definition: Json) -> Json:
    """Return the template's namespaceSelector, or an empty one if it selects nothing."""
    selector = mapping_at(definition, "spec", "namespaceSelector")
    selects = selector.get("include") or selector.keys() & {"matchLabels", "matchExpressions"}
    return selector if selects else {}


def _refuse_misspelt_templates(definition: Json) -> None:
    """Raise NotCarriedError for a typo in the field's name, by which all objects would be lost in silence."""
    fields = ("object-templates", _RAW)
    for key in mapping_at(definition, "spec"):
        hint = "" if key in fields else suggestion(key, fields, cutoff=0.8)
        if hint:
            raise NotCarriedError(Code.POLICY_MALFORMED, ("spec", key), f"spec.{key} is unknown{hint}")
