"""Go's own template functions. Sprig replaces `slice`, and the evaluator has `and` and `or`."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote_plus

from ztp_apply.tools.templates import formats, values
from ztp_apply.tools.templates.calls import Function
from ztp_apply.tools.templates.values import TemplateError, kind_of

_HTML = str.maketrans({'"': "&#34;", "'": "&#39;", "&": "&amp;", "<": "&lt;", ">": "&gt;", "\0": "\ufffd"})


def _index(value: Any, *keys: Any) -> Any:
    if value is None:
        raise TemplateError("cannot index nil")
    for key in keys:
        value = values.present(value)
        if isinstance(value, Mapping) and isinstance(key, str):
            instead = "" if values.is_of_strings(value) else None
            value = value[key] if key in value else values.absent(value, key, instead)
        elif isinstance(value, list | str) and values.is_integer(key):
            items = value.encode() if isinstance(value, str) else value
            if not 0 <= key < len(items):
                raise TemplateError(f"the index {key} is out of range")
            value = values.Int64(items[key]) if isinstance(items, bytes) else items[key]
        else:
            raise TemplateError(f"cannot index {kind_of(value)} with {kind_of(key)}")
    return value


def _len(value: Any) -> int:
    if not isinstance(value, str | list | Mapping | values.Unordered):
        raise TemplateError(f"{kind_of(value)} has no length")
    return len(value.encode() if isinstance(value, str) else value)


def _equal(left: Any, right: Any) -> bool:
    if left is None or right is None:
        other = right if left is None else left
        return other is None or other is values.NIL_DICT or other is values.NIL_LIST
    if kind_of(left) != kind_of(right) or not isinstance(left, str | int | float):
        raise TemplateError(f"cannot compare {kind_of(left)} with {kind_of(right)}")
    return bool(left == right)


def _less(left: Any, right: Any) -> bool:
    if kind_of(left) != kind_of(right) or isinstance(left, bool) or not isinstance(left, str | int | float):
        raise TemplateError(f"cannot order {kind_of(left)} and {kind_of(right)}")
    return bool(left < right)


def _js(*items: Any) -> str:
    def escaped(found: re.Match[str]) -> str:
        character = found[0]
        if character in "\\'\"":
            return "\\" + character
        return character if character > "\x7f" and character.isprintable() else f"\\u{ord(character):04X}"

    return re.sub(r"""[\\'"<>&=]|[^ -\x7f]""", escaped, formats.sprint(*items))


FUNCTIONS = {
    "not": Function("tested", lambda value: not value),
    "index": Function("any any*", _index),
    "len": Function("any", _len),
    "eq": Function("any any any*", lambda left, *others: any(_equal(left, other) for other in others)),
    "ne": Function("any any", lambda left, right: not _equal(left, right)),
    "lt": Function("any any", _less),
    "le": Function("any any", lambda left, right: not _less(right, left)),
    "gt": Function("any any", lambda left, right: _less(right, left)),
    "ge": Function("any any", lambda left, right: not _less(left, right)),
    "print": Function("data*", formats.sprint),
    "println": Function("data*", lambda *items: formats.joined(" ", [*map(formats.text, items)]) + "\n"),
    "printf": Function("text data*", formats.sprintf),
    "html": Function("data*", lambda *items: formats.sprint(*items).translate(_HTML)),
    "js": Function("data*", _js),
    "urlquery": Function("data*", lambda *items: quote_plus(formats.sprint(*items))),
}
