"""Fits templates into the Job's waves, where one object is named once and a wave holds up the next."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ztp_apply.model.objects import (
    CRD,
    NAMESPACE,
    SUBSCRIPTION,
    FieldPath,
    format_path,
    kind_of,
    name_of,
    namespace_of,
    text_at,
)
from ztp_apply.model.options import WAIT
from ztp_apply.payload.findings import Code
from ztp_apply.tools.policies.rules import external
from ztp_apply.tools.policies.rules.object_template import Compliance, ObjectTemplate
from ztp_apply.tools.policies.rules.policy import NotCarriedError


def with_waves(templates: list[ObjectTemplate]) -> Iterator[ObjectTemplate]:
    """ACM enforces a Policy with no wave at once, and retries while the waves go on.

    So its objects go in the first wave in which they can be written, and are awaited in the last.
    """
    numbers = [template.wave for template in templates if template.wave is not None]
    first = min(min(numbers, default=1) - 1, 0)
    last = max(numbers, default=first)
    namespaces, groups, operators = dict[str, int](), dict[str, int](), first
    for template in templates:
        if template.wave is not None and template.compliance is not Compliance.MUST_NOT_HAVE:
            kind, obj = kind_of(template.obj), template.obj
            if kind == NAMESPACE:
                namespaces[name_of(obj)] = min(template.wave, namespaces.get(name_of(obj), last))
            elif kind == CRD:
                group = text_at(obj, "spec", "group")
                groups[group] = max(template.wave, groups.get(group, first))
            elif kind == SUBSCRIPTION:
                operators = max(operators, template.wave)
    for template in templates:
        obj = template.obj
        if template.wave is not None:
            yield template
        elif template.compliance is Compliance.MUST_NOT_HAVE:
            yield replace(template, wave=first)
        elif template.is_awaited and not (external.is_platform_default(obj) and external.has_content(obj)):
            yield replace(template, wave=last)
        else:
            served = operators if external.may_need_an_operator(kind_of(obj)) else first
            wave = max(namespaces.get(namespace_of(obj), first), groups.get(kind_of(obj).group, served))
            if obj.get("status") and wave < last and WAIT not in template.annotations:
                unawaited = {key: value for key, value in obj.items() if key != "status"}
                yield replace(template, obj=unawaited, wave=wave, soak=0)
                wave = last
            yield replace(template, wave=wave)


def slot(template: ObjectTemplate) -> tuple[Any, ...]:
    """Templates with the same slot are about one object at one time."""
    obj = template.obj
    name = name_of(obj) or json.dumps(obj, sort_keys=True)
    versions = text_at(template.annotations, "ztp-apply/cluster-version")
    return kind_of(obj), namespace_of(obj), name, template.wave, versions


def combined(earlier: ObjectTemplate, later: ObjectTemplate) -> ObjectTemplate:
    """Compliant when both are. Raises NotCarriedError, with a path in the later one's object."""
    types = {(template.compliance, template.metadata_compliance) for template in (earlier, later)}
    soak = max(earlier.soak, later.soak)
    if types == {(Compliance.MUST_HAVE, Compliance.MUST_HAVE)}:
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
        raise _conflict(other, path, f"with another {format_path(path)}")
    return later


def _identity(entry: Any) -> str:
    return json.dumps({"name": entry["name"]} if text_at(entry, "name") else entry, sort_keys=True)


def _conflict(other: ObjectTemplate, path: FieldPath, how: str) -> NotCarriedError:
    message = (
        f"Policy {other.policy} has it too in wave {other.wave}, {how}; "
        "make them agree, or give the one that is to win a later wave"
    )
    return NotCarriedError(Code.POLICY_CONFLICT, path, message)
