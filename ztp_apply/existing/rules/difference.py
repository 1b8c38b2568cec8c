"""Describes how two objects differ, and why the server refused a merge.

The server's dry run decides whether there is a difference. This module finds the fields and the words.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from ztp_apply.kube.rules.replies import Reply, reason_for
from ztp_apply.model import objects
from ztp_apply.model.matching import same_quantity
from ztp_apply.model.objects import FieldPath, Json, dig, entries_at, text_at
from ztp_apply.model.outcome import Reason

_QUANTITY_MAPS = ("limits", "requests", "hard", "capacity")
# The server fills these into the entries of lists that are set whole.
_DEFAULTS = {"apiGroup": "rbac.authorization.k8s.io", "protocol": "TCP", "scope": "*"}

_QUOTED = r'"(?:[^"\\]|\\.)*+"'
_IMMUTABLE = re.compile(
    r"(?<![\w.])immutable\b|updates to .* are forbidden"
    r"|(may|must|can) ?not (change|be (changed|updated|modified))"
)


class Change(NamedTuple):
    """A field whose value differs. None stands for an absent field."""

    path: FieldPath
    old: Any
    new: Any

    @property
    def is_only_spelling(self) -> bool:
        """True if, for a built-in kind, the server is known to store `new` as `old`."""
        if self.new is None:
            is_in_a_list = any(isinstance(step, int) for step in self.path)
            return is_in_a_list and self.old is not None and self.old == _DEFAULTS.get(str(self.path[-1]))
        return len(self.path) > 1 and self.path[-2] in _QUANTITY_MAPS and same_quantity(self.new, self.old)

    @property
    def is_doubtful(self) -> bool:
        """True if the server may undo it: drop the empty value, fill in a default, or respell a quantity."""
        if self.new is None:
            # A default can be a mapping, as in a LimitRange, but it never narrows a selector.
            return not isinstance(self.old, list) and self.path[-1] != "matchLabels"
        if self.old is None:
            return not self.new
        return self.new == "" or same_quantity(self.new, self.old)


def same(one: Any, other: Any) -> bool:
    """Return True if two JSON values are equal. Unlike with ==, true differs from 1."""
    return next(_differences(one, other, ()), None) is None


def changes(before: Json, after: Json, within: list[tuple[str, ...]]) -> list[Change]:
    """Return the fields that differ at or below the paths in `within`."""
    return [change for path in within for change in _differences(dig(before, *path), dig(after, *path), path)]


def changed_sections(before: Json, after: Json) -> list[tuple[str, ...]]:
    """Return the paths of the top-level fields that differ, with metadata split into its own fields."""
    paths: list[tuple[str, ...]] = [(key,) for key in before | after if key != "metadata"]
    metadata = objects.mapping_at(before, "metadata") | objects.mapping_at(after, "metadata")
    paths += [("metadata", key) for key in metadata]
    return [path for path in paths if not same(dig(before, *path), dig(after, *path))]


def as_patch(after: Json, sections: list[tuple[str, ...]]) -> list[Json]:
    """Return a JSON patch that sets these sections. Unlike an update, it cannot conflict with the status."""
    steps = []
    for path in sections:
        pointer = "".join(f"/{key.replace('~', '~0').replace('/', '~1')}" for key in path)
        value = dig(after, *path)
        steps.append({"op": "add", "path": pointer, "value": value})  # A null takes the field away.
    return steps


def in_words(found: list[Change]) -> str:
    """Return the paths of the changes for a message. Values are left out, as they may be secret."""
    return objects.listing([objects.format_path(change.path) for change in found])


def _differences(old: Any, new: Any, path: FieldPath) -> Iterator[Change]:
    if isinstance(new, dict) and new and isinstance(old, dict | None):
        old = old or {}
        for key in old | new:
            if old.get(key) is None and new.get(key) is None and (key in old) != (key in new):
                yield Change((*path, key), None, None)  # Some kinds store a null.
            yield from _differences(old.get(key), new.get(key), (*path, key))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, (old_entry, new_entry) in enumerate(zip(old, new, strict=True)):
            yield from _differences(old_entry, new_entry, (*path, index))
    elif old != new or isinstance(old, bool) != isinstance(new, bool):  # To Python, True == 1.
        yield Change(path, old, new)


def is_about_the_object(reply: Reply) -> bool:
    """Return True if the refusal is about the object, and not about the server or the Job's rights."""
    return reason_for(reply) in (Reason.INVALID, Reason.ADMISSION_DENIED)


def is_immutable(reply: Reply) -> bool:
    """Return True if the server refused to change an immutable field.

    Only the server's own words count: the object's name and the values that it quotes may say anything.
    """
    causes = [text_at(cause, "message") for cause in entries_at(reply.body, "details", "causes")]
    texts = (re.sub(_QUOTED, "", text) for text in causes or [reply.message])
    return reason_for(reply) is Reason.INVALID and any(map(_IMMUTABLE.search, texts))


def without_the_object(reply: Reply) -> Reply:
    """Return the reply without the patched object, which the refusal of an undecodable patch quotes whole."""
    if not any(cause.get("field") == "patch" for cause in entries_at(reply.body, "details", "causes")):
        return reply
    message = re.sub(rf"^.*?patch: Invalid value: {_QUOTED}: ", "", reply.message)
    return Reply(reply.status, {"kind": "Status", "message": message}, warnings=reply.warnings)


def complaints(reply: Reply) -> set[tuple[str, str]]:
    """Return each invalid field and the reason for it, with list indexes left out."""
    causes = entries_at(reply.body, "details", "causes")
    return {(re.sub(r"\[\d+\]", "[]", text_at(c, "field")), text_at(c, "reason")) for c in causes}


def replaceable_around(reply: Reply, declared: Json) -> set[tuple[str, ...]]:
    """Return, for each invalid field, the nearest field around it that ztp-apply/replace could name."""
    found = set()
    for faulty, _ in complaints(reply):
        value: Any = declared
        path: tuple[str, ...] = ()
        for step in faulty.partition("[")[0].split("."):
            if not isinstance(value, dict) or step not in value:
                break
            value = value[step]
            path = (*path, step)
        found.add(path)
    return found - {(), ("metadata",)}
