"""Fits templates into the Job's waves, where one object is named once and a wave holds up the next."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ztp_apply.model import objects
from ztp_apply.model.objects import CRD, FieldPath, Json, kind_of, namespace_of, text_at
from ztp_apply.model.options import WAIT
from ztp_apply.payload.findings import Code
from ztp_apply.tools.policies.rules import external
from ztp_apply.tools.policies.rules.object_template import Compliance, ObjectTemplate
from ztp_apply.tools.policies.rules.policy import NotCarriedError


def with_waves(templates: list[ObjectTemplate]) -> Iterator[ObjectTemplate]:
    """ACM acts at once on a Policy that is set to enforce, and retries while TALM's waves go on.

    So its objects go in the first wave in which they can be written, and are awaited in the last. Only where
    several waves name one object does the wave of such a Policy count, as nothing else says which is to win.
    """
    waves_of = defaultdict(set)
    for template in templates:
        waves_of[slot(replace(template, wave=None))].add(template.wave)
    templates = [
        replace(t, wave=None)
        if t.is_enforced_at_once and len(waves_of[slot(replace(t, wave=None))]) == 1
        else t
        for t in templates
    ]
    numbers = [template.wave for template in templates if template.wave is not None]
    first = min(min(numbers, default=1) - 1, 0)
    last = max(numbers, default=first)
    earliest = _Earliest(templates, first)
    for template in templates:
        obj = template.obj
        if template.wave is not None:
            yield template
        elif template.compliance is Compliance.MUST_NOT_HAVE:
            yield replace(template, wave=first)
        elif template.is_awaited and not (external.is_platform_default(obj) and external.has_content(obj)):
            yield replace(template, wave=last)
        else:
            wave = earliest.wave_for(obj)
            if obj.get("status") and wave < last and WAIT not in template.annotations:
                unawaited = {key: value for key, value in obj.items() if key != "status"}
                yield replace(template, obj=unawaited, wave=wave, soak=0)
                wave = last
            yield replace(template, wave=wave)


class _Earliest:
    """The first wave in which an object can be written, given what the payload's waves bring."""

    def __init__(self, templates: list[ObjectTemplate], first: int) -> None:
        self._first = first
        self._brought: dict[tuple[str, str], int] = {}  # by kind, and by the name that others know it by
        present = [t for t in templates if t.compliance is not Compliance.MUST_NOT_HAVE]
        for template in present:
            obj, kind = template.obj, kind_of(template.obj)
            names = {CRD: text_at(obj, "spec", "group"), objects.OPERATOR_GROUP: namespace_of(obj)}
            key = kind.kind, names.get(kind, objects.name_of(obj))
            wave = first if template.wave is None else template.wave
            self._brought[key] = (max if kind == CRD else min)(wave, self._brought.get(key, wave))
        subscriptions = (t for t in present if kind_of(t.obj) == objects.SUBSCRIPTION)
        self._operators = max(
            (self.wave_for(t.obj) if t.wave is None else t.wave for t in subscriptions), default=first
        )

    def wave_for(self, obj: Json) -> int:
        kind = kind_of(obj)
        needs = [(objects.NAMESPACE.kind, namespace_of(obj)), (CRD.kind, kind.group)]
        if kind == objects.SUBSCRIPTION:
            needs += [
                (objects.OPERATOR_GROUP.kind, namespace_of(obj)),
                ("CatalogSource", text_at(obj, "spec", "source")),
            ]
        needs_operator = external.may_need_an_operator(kind) and (CRD.kind, kind.group) not in self._brought
        return max(
            self._operators if needs_operator else self._first,
            *(self._brought.get(n, self._first) for n in needs),
        )


def slot(template: ObjectTemplate) -> tuple[Any, ...]:
    """Templates with the same slot are about one object at one time."""
    obj = template.obj
    name = objects.name_of(obj) or json.dumps(obj, sort_keys=True)
    versions = text_at(template.annotations, "ztp-apply/cluster-version")
    return kind_of(obj), namespace_of(obj), name, template.wave, versions


def combined(earlier: ObjectTemplate, later: ObjectTemplate) -> ObjectTemplate:
    """Compliant when both are. Raises NotCarriedError, with a path in the later one's object."""
    if earlier.is_observed and not later.is_observed:
        earlier, later = later, earlier
    types = {(template.compliance, template.exact_metadata) for template in (earlier, later)}
    soak = max(earlier.soak, later.soak)
    earlier = replace(earlier, origins=tuple(dict.fromkeys(earlier.origins + later.origins)))
    only_adds_a_wait = later.is_observed and earlier.compliance is not Compliance.MUST_NOT_HAVE
    if types == {(Compliance.MUST_HAVE, ())} or only_adds_a_wait:
        return replace(earlier, obj=_union(earlier.obj, later.obj, (), earlier), soak=soak)
    if len(types) == 1 and (earlier.obj == later.obj or earlier.compliance is Compliance.MUST_NOT_HAVE):
        return replace(earlier, soak=soak)
    raise _conflict(earlier, (), f"as {earlier.compliance}")


def _union(earlier: Any, later: Any, path: FieldPath, other: ObjectTemplate) -> Any:
    if earlier is None or later is None:
        return later if earlier is None else earlier
    if isinstance(earlier, dict) and isinstance(later, dict):
        return earlier | {key: _union(earlier.get(key), v, (*path, key), other) for key, v in later.items()}
    if isinstance(earlier, list) and isinstance(later, list):
        entries = list(earlier)
        positions = {_identity(entry): position for position, entry in enumerate(entries)}
        for index, entry in enumerate(later):
            if (position := positions.get(_identity(entry))) is None:
                entries.append(entry)
            else:
                entries[position] = _union(entries[position], entry, (*path, index), other)
        return entries
    if earlier != later:
        raise _conflict(other, path, f"with another {objects.format_path(path)}")
    return later


def _identity(entry: Any) -> str:
    return json.dumps({"name": entry["name"]} if text_at(entry, "name") else entry, sort_keys=True)


def _conflict(other: ObjectTemplate, path: FieldPath, how: str) -> NotCarriedError:
    message = (
        f"Policy {other.policy} has it too in wave {other.wave}, {how}; "
        "make them agree, or give the one that is to win a later wave"
    )
    return NotCarriedError(Code.POLICY_CONFLICT, path, message)
