"""Finds what ACM may report as NonCompliant even after the Job has done all that it can."""

from collections.abc import Iterator
from typing import Any

from ztp_apply.existing.rules.acm import Comparison
from ztp_apply.model.kinds import is_built_in
from ztp_apply.model.objects import (
    JOB,
    POD,
    FieldPath,
    format_path,
    kind_of,
    name_of,
    text_at,
    walk,
)
from ztp_apply.model.options import declares_status
from ztp_apply.tools.policies.rules.object_template import Compliance, ObjectTemplate

Objection = tuple[FieldPath, str]

_KEEP_EMPTY_TEXT = {"labels", "annotations", "matchLabels"}


def objections(template: ObjectTemplate) -> Iterator[Objection]:
    """Yield each such field of the template, with the reason and a way out."""
    obj = template.obj
    if obj.get("status") and not declares_status(obj):
        yield ("status",), "its status is blank, and yet compared; leave it out"
    if template.compliance is Compliance.MUST_ONLY_HAVE:
        if obj.get("status"):
            yield ("status",), "under mustonlyhave its status may have no other field; use musthave"
        if kind_of(obj) in (JOB, POD):
            yield ("spec",), "the server adds fields to it that cannot be removed; use musthave"
    elif template.compliance is Compliance.MUST_HAVE and name_of(obj):
        lists = [(path, value) for path, value in walk(obj) if isinstance(value, list)]
        for path, entries in lists:
            yield from _of_list(path, entries, is_built_in(kind_of(obj).group))
        if obj["metadata"].get("annotations") == {} and any(len(entries) > 1 for _, entries in lists):
            yield ("metadata",), "with empty annotations, the order of lists can count; leave them out"


def _of_list(path: FieldPath, entries: list[Any], drops_empty_text: bool) -> Iterator[Objection]:
    """Yield the objections to a list.

    ACM finds an entry with no name only by its content, and otherwise appends it again each time.
    """
    if len(Comparison().merged(entries, entries)) > len(entries):
        yield path, f"it takes one entry of {format_path(path)} for another; make each say more"
    for index, entry in enumerate(entries):
        fields = walk(entry, (*path, index)) if isinstance(entry, dict) and not text_at(entry, "name") else ()
        for field, value in fields:
            is_dropped = value == "" and drops_empty_text and field[-2] not in _KEEP_EMPTY_TEXT
            is_defaulted = value is None and field[-1] != "creationTimestamp"
            if isinstance(field[-1], str) and (is_dropped or is_defaulted):
                yield field, f"the server may drop or fill the empty {format_path(field)}; leave it out"
