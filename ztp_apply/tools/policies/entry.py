"""Reads one entry of a ConfigurationPolicy's object-templates.

Most entries come out the same for every site of a fleet, so a result is kept, and nothing may change one.
"""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple

from ztp_apply.model.objects import FieldPath, Json, format_path
from ztp_apply.payload.findings import Code, Finding
from ztp_apply.payload.secrets import OCM_ENCRYPTED
from ztp_apply.tools.policies.part import Part, finding
from ztp_apply.tools.policies.rules import exclusion, object_template, templates
from ztp_apply.tools.policies.rules.exclusion import advice
from ztp_apply.tools.policies.rules.object_template import ObjectTemplate
from ztp_apply.tools.policies.rules.objections import objections
from ztp_apply.tools.policies.rules.policy import NotCarriedError, Terms, title_of
from ztp_apply.tools.reuse import MOST_KEPT, content_key


class PolicyObject(NamedTuple):
    """One object of a ConfigurationPolicy."""

    part: Part  # Where the user wrote it.
    template: ObjectTemplate


class EntryContext(NamedTuple):
    """All that the reading of an entry depends on, besides the entry itself."""

    terms: Terms
    namespace_selector: Json
    is_enforced: bool  # If nothing enforces the entry, its object is only observed.
    has_site_templates: bool  # ACM's disable-templates annotation makes {{ }} plain text.
    allows_templates: bool  # A template that is not filled in is no error, and its value is not judged.
    is_filled: bool  # Its hub templates have been filled in.


class EntryReading(NamedTuple):
    """What an entry holds. The findings do not name the Policy yet."""

    found: PolicyObject | None
    findings: tuple[Finding, ...]
    is_unobservable: bool = False  # Nothing enforces the object, and no wait can cover it.
    is_partly_unknown: bool = False  # A template that is not filled in hides the object, or its name.


@dataclass(frozen=True)
class _CacheKey:
    """An entry and its context, which equal another pair if they have the same place and content."""

    document_id: int  # The cache holds on to `entry`, so no other document can get this id.
    path: FieldPath
    content: str
    context_content: str
    entry: Part = field(compare=False)
    context: EntryContext = field(compare=False)


def read_entry(entry: Part, context: EntryContext) -> EntryReading:
    """Return the entry's object, or the finding that says why it is left behind."""
    key = _CacheKey(
        id(entry.whole), entry.path, content_key(entry.value), content_key(context), entry, context
    )
    return _cached(key)


@lru_cache(maxsize=MOST_KEPT)
def _cached(key: _CacheKey) -> EntryReading:
    entry = key.entry
    try:
        return _read(entry, key.context)
    except NotCarriedError as error:
        return EntryReading(None, (_on_entry(entry, error.code, str(error), error.path),))


def _read(entry: Part, context: EntryContext) -> EntryReading:
    part = entry.at("objectDefinition")
    obj = part.value
    exclusion.refuse_misplaced(obj, below=("objectDefinition",))
    _refuse_encrypted(obj)
    template_path = _allowed_template(obj, context)
    if template_path:
        part = replace(part, has_templates=True)
        if templates.is_templated(obj, ("metadata", "annotations")):
            note = _on_entry(
                entry, Code.POLICY_SKIPPED, "not checked: its metadata is a template", template_path
            )
            return EntryReading(None, (note,), is_partly_unknown=True)
    template = object_template.read_template(entry.value, context.terms, context.namespace_selector)
    object_template.refuse_unsupported(template, entry.value)
    if not context.is_enforced:  # TALM, or what depends on it, still waits for it.
        if not object_template.is_observable(template):
            note = _on_entry(entry, Code.POLICY_SKIPPED, "left out: it is only reported on")
            return EntryReading(None, (note,), is_unobservable=True)
        template = replace(template, is_observed=True)
    return EntryReading(
        PolicyObject(part, template),
        tuple(_where_acm_differs(entry, template, part.has_templates)),
        is_partly_unknown=part.has_templates and templates.TEMPLATE in title_of(obj),
    )


def _on_entry(entry: Part, code: Code, message: str, path: FieldPath = ()) -> Finding:
    return finding(entry, code, f"{title_of(entry.value['objectDefinition'])}: {message}", path)


def _refuse_encrypted(obj: Json) -> None:
    found = templates.find(OCM_ENCRYPTED, obj)
    if found:
        path, _ = found
        message = (
            f"{format_path(path)} is encrypted, and only the site's policy controller has the key; "
            f"ship the object as an extra manifest of its own, {advice(obj)}"
        )
        raise NotCarriedError(Code.POLICY_ENCRYPTED, ("objectDefinition", *path), message)


def _allowed_template(obj: Json, context: EntryContext) -> FieldPath:
    """Return the path of the object's first template, if any. Raise NotCarriedError if it may have none."""
    found = templates.find(templates.TEMPLATE, obj) if context.has_site_templates else None
    if not found:
        return ()
    path, text = found
    if not context.allows_templates:
        way_out = templates.way_out(text, context.is_filled)
        message = f"{format_path(path)} holds a template; {way_out}, {advice(obj)}"
        raise NotCarriedError(Code.POLICY_TEMPLATE, ("objectDefinition", *path), message)
    return ("objectDefinition", *path)


def _where_acm_differs(entry: Part, template: ObjectTemplate, has_templates: bool) -> list[Finding]:
    """Return a warning for each way in which ACM may not be content with what the Job does."""
    warnings = []
    recreate = entry.value.get("recreateOption")
    if recreate in ("IfRequired", "Always"):
        message = (
            f"recreateOption {recreate} is not honoured: "
            "the Job changes an object in place, and fails if the field is immutable"
        )
        warnings.append(_on_entry(entry, Code.POLICY_NOT_HONOURED, message, ("recreateOption",)))
    objection = None if has_templates else next(objections(template), None)
    if objection:
        path, why = objection
        message = f"ACM may report it NonCompliant: {why}"
        warnings.append(_on_entry(entry, Code.POLICY_NOT_HONOURED, message, ("objectDefinition", *path)))
    return warnings
