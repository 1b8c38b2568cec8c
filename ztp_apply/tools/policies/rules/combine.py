"""Makes one template of two that name the same object in the same wave, where the Job takes it only once."""

import json
from dataclasses import replace
from typing import Any

from ztp_apply.model.objects import FieldPath, format_path, text_at
from ztp_apply.payload.findings import Code
from ztp_apply.tools.policies.rules.object_template import Compliance, ObjectTemplate
from ztp_apply.tools.policies.rules.policy import NotCarriedError


def combined(earlier: ObjectTemplate, later: ObjectTemplate) -> ObjectTemplate:
    """Return a template that is compliant when both are. If only one is observed, it must be the later.

    Raise NotCarriedError if they conflict, with a path in the later one's object.
    """
    origins = tuple(dict.fromkeys(earlier.origins + later.origins))
    both = replace(earlier, soak=max(earlier.soak, later.soak), origins=origins)
    types = {(template.compliance, template.exact_metadata) for template in (earlier, later)}
    only_adds_a_wait = later.is_observed and earlier.compliance is not Compliance.MUST_NOT_HAVE
    if types == {(Compliance.MUST_HAVE, ())} or only_adds_a_wait:
        return replace(both, obj=_union(earlier.obj, later.obj, (), earlier))
    if len(types) == 1 and (earlier.obj == later.obj or earlier.compliance is Compliance.MUST_NOT_HAVE):
        return both
    raise _conflict(earlier, (), f"as {earlier.compliance}")


def _union(earlier: Any, later: Any, path: FieldPath, other: ObjectTemplate) -> Any:
    """Return a value with all that either declares. `other` is the template to name in a conflict."""
    if earlier is None or later is None:
        return later if earlier is None else earlier
    if isinstance(earlier, dict) and isinstance(later, dict):
        united = {key: _union(earlier.get(key), value, (*path, key), other) for key, value in later.items()}
        return earlier | united
    if isinstance(earlier, list) and isinstance(later, list):
        return _union_of_lists(earlier, later, path, other)
    if earlier != later:
        raise _conflict(other, path, f"with another {format_path(path)}")
    return later


def _union_of_lists(
    earlier: list[Any], later: list[Any], path: FieldPath, other: ObjectTemplate
) -> list[Any]:
    """Return the entries of both lists, with those of one name merged, as ACM merges them.

    An entry that both lists have is settled first, as a name may recur, such as among a binding's subjects.
    """
    shared = set(map(_as_text, earlier)) & set(map(_as_text, later))
    unpaired = {
        text_at(entry, "name"): position
        for position, entry in enumerate(earlier)
        if text_at(entry, "name") and _as_text(entry) not in shared
    }
    entries = list(earlier)
    for index, entry in enumerate(later):
        if _as_text(entry) in shared:
            continue
        position = unpaired.pop(text_at(entry, "name"), None)
        if position is None:
            entries.append(entry)
        else:
            entries[position] = _union(entries[position], entry, (*path, index), other)
    return entries


def _as_text(entry: Any) -> str:
    return json.dumps(entry, sort_keys=True)


def _conflict(other: ObjectTemplate, path: FieldPath, how: str) -> NotCarriedError:
    message = (
        f"Policy {other.policy} has it too in wave {other.wave}, {how}; "
        "make them agree, or give the one that is to win a later wave"
    )
    return NotCarriedError(Code.POLICY_CONFLICT, path, message)
