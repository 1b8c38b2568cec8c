"""The functions of Sprig that site configuration uses: defaults, text, lists, dicts, whole numbers, JSON."""

import functools
import re
from collections.abc import Callable, Mapping
from typing import Any

from ztp_apply.tools.templates import formats, values
from ztp_apply.tools.templates.calls import Function, as_dict, no_number
from ztp_apply.tools.templates.values import NIL_LIST, Int64, Missing, Strings, TemplateError, Unordered, View

# Go counts these as space. Python's own idea also takes in four control characters.
SPACE = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))


def _coalesce(*items: Any) -> Any:
    for item in items:
        value = values.tested(item)
        if value:
            return value
    return next((Missing(item.cause) for item in items if isinstance(item, Missing)), None)


def _ternary(yes: Any, no: Any, condition: Any) -> Any:
    if not isinstance(condition, bool):
        raise TemplateError(f"expected a boolean, not {values.kind_of(condition)}")
    return yes if condition else no


def _ascii(text: str) -> str:
    if not text.isascii():
        raise TemplateError("only ASCII text is supported")
    return text


def _bytes_between(text: str, start: int, end: int) -> str:
    """Return a part of the text, which Go cuts by bytes rather than characters."""
    data = text.encode()
    if start >= 0 and not 0 <= end <= len(data):
        end = len(data)
    start = max(start, 0)
    if not start <= end <= len(data):
        raise TemplateError("the range is outside the text")
    try:
        return data[start:end].decode()
    except UnicodeDecodeError:
        raise TemplateError("the cut falls inside a character") from None


def _trunc(count: int, text: str) -> str:
    if count < 0:
        return _bytes_between(text, max(0, len(text.encode()) + count), -1)
    return _bytes_between(text, 0, count)


def _repeat(count: int, text: str) -> str:
    if count < 0:
        raise TemplateError("the count is negative")
    values.check_length(count * len(text))
    return text * count


def _replace(old: str, new: str, text: str) -> str:
    values.check_length(text.count(old) * len(new))
    return text.replace(old, new)


def indented(spaces: int, text: str) -> str:
    """Return the text with a line end and the spaces before each of its lines."""
    return _replace("\n", "\n" + _repeat(spaces, " "), "\n" + text)


def _texts(value: Any) -> Strings:
    items = value if isinstance(value, list) else [value]
    return Strings(formats.text(item) for item in items if item is not None)


def _each(change: Callable[[str], str]) -> Function:
    """Return a function that changes each of its arguments, and joins them with spaces."""
    return Function("data*", lambda *items: formats.joined(" ", [*map(change, _texts([*items]))]))


def _split_list(separator: str, text: str) -> Strings:
    return Strings(text.split(separator) if separator else text)


def _split(separator: str, text: str) -> View:
    parts = {f"_{number}": part for number, part in enumerate(_split_list(separator, text))}
    return View("the result of split", parts, is_of_strings=True)


def _items(value: Any) -> list[Any]:
    """Return a list's items, in any order, for a function to which the order does not matter."""
    if not isinstance(value, list | Unordered):
        raise TemplateError(f"expected a list, not {values.kind_of(value)}")
    return value.items if isinstance(value, Unordered) else value


def _identity(value: Any) -> tuple[type, Any]:
    """Return what Sprig compares, which includes the Go type: the 1 of `add` is not the constant 1."""
    if value is not None and not isinstance(value, str | int | float):
        raise TemplateError(f"comparing {values.kind_of(value)} is not supported")
    return str if isinstance(value, str) else type(value), value


def _without(items: list[Any], *unwanted: Any) -> list[Any]:
    identities = set(map(_identity, unwanted))
    return [item for item in items if _identity(item) not in identities]


def _sort_alpha(value: Any) -> Strings:
    items = value if isinstance(value, Strings) else _texts([_identity(item)[1] for item in _items(value)])
    items.sort()
    return items


def _slice(items: list[Any], *bounds: int) -> list[Any] | None:
    start, end = [*bounds, *(0, len(items))[len(bounds) :]][:2]
    if items and not 0 <= start <= end <= len(items):
        raise TemplateError("the range is outside the list")
    return items[start:end] if items else None


def _steps(start: int, stop: int, step: int) -> list[int]:
    numbers = range(start, stop, step) if step else range(0)
    values.check_length(len(numbers[: values.LENGTH + 1]))
    return list(numbers)


def _seq(*numbers: int) -> str:
    if not 1 <= len(numbers) <= 3:
        raise TemplateError("expected one to three numbers")
    start = numbers[0] if len(numbers) > 1 else 1
    end = numbers[-1]
    direction = -1 if end < start else 1
    return " ".join(map(str, _steps(start, end + direction, numbers[1] if len(numbers) > 2 else direction)))


def _dict(*items: Any) -> dict[str, Any]:
    keys = [formats.text(_identity(key)[1]) for key in items[::2]]
    return dict(zip(keys, [*items[1::2], ""], strict=False))


def _own(mapping: Any, key: Any) -> dict[str, Any]:
    """Return the dict if the template has made it, as only such a dict may be changed."""
    if not isinstance(mapping, dict) or not isinstance(key, str):
        raise TemplateError("expected a dict that the template has made, and text as the key")
    return mapping


def _set(mapping: Any, key: Any, value: Any) -> Any:
    _own(mapping, key)[key] = value
    return mapping


def _unset(mapping: Any, key: Any) -> Any:
    _own(mapping, key).pop(key, None)
    return mapping


def _has_key(mapping: Any, key: str) -> bool:
    return key in as_dict(mapping)


def _dig(*arguments: Any) -> Any:
    """Return the value below some keys, or the default.

    The default also stands in where a key is itself missing, or the dict is an absent object.
    """
    *keys, default, value = arguments
    names = [key.value if isinstance(key, Missing) else key for key in keys]
    for key, name in zip(keys, names, strict=True):
        if not isinstance(name, str):
            raise TemplateError(f"expected text as each key, not {values.kind_of(values.present(key))}")
    for key, name in zip(keys, names, strict=True):
        mapping = values.tested(value)
        if mapping is None:
            raise TemplateError(f"expected a dict, not {values.kind_of(values.present(value))}")
        if name not in as_dict(mapping):
            return default
        value = mapping[values.present(key)]
    return value


def _unordered(items: list[Any]) -> list[Any] | Unordered:
    return Unordered(items) if len(items) > 1 else items


def _omit(mapping: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in mapping.items() if key not in keys}


def _wrapped(number: int) -> Int64:
    """Return the number as Go's int64 holds it after an overflow."""
    return Int64((number + 2**63) % 2**64 - 2**63)


def _quotient(dividend: int, divisor: int) -> int:
    """Return the quotient rounded towards zero, as in Go."""
    if not divisor:
        raise TemplateError("division by zero")
    return abs(dividend) // abs(divisor) * (1 if (dividend < 0) == (divisor < 0) else -1)


def _atoi(text: str) -> int | Missing:
    is_number = re.fullmatch(r"[-+]?[0-9]{1,30}", text) and int(text) in values.INT64
    return int(text) if is_number else no_number(text)


_DEFAULTS = {
    "default": Function("maybe tested*", lambda default, *given: given[0] if given and given[0] else default),
    "empty": Function("tested", lambda value: not value),
    "coalesce": Function("maybe*", _coalesce),
    "all": Function("tested*", lambda *items: all(items)),
    "any": Function("tested*", lambda *items: any(items)),
    "ternary": Function("maybe maybe tested", _ternary),
}
_TEXT = {
    "upper": Function("text", lambda text: _ascii(text).upper()),
    "lower": Function("text", lambda text: _ascii(text).lower()),
    "title": Function("text", lambda text: re.sub(r"\b[a-z]", lambda found: found[0].upper(), _ascii(text))),
    "trim": Function("text", lambda text: text.strip(SPACE)),
    "trimAll": Function("text text", lambda characters, text: text.strip(characters)),
    "trimPrefix": Function("text text", lambda prefix, text: text.removeprefix(prefix)),
    "trimSuffix": Function("text text", lambda suffix, text: text.removesuffix(suffix)),
    "nospace": Function("text", lambda text: re.sub(r"[\t-\r ]", "", _ascii(text))),
    "contains": Function("text text", lambda part, text: part in text),
    "hasPrefix": Function("text text", lambda prefix, text: text.startswith(prefix)),
    "hasSuffix": Function("text text", lambda suffix, text: text.endswith(suffix)),
    "replace": Function("text text text", _replace),
    "repeat": Function("int text", _repeat),
    "substr": Function("int int text", lambda start, end, text: _bytes_between(text, start, end)),
    "trunc": Function("int text", _trunc),
    "nindent": Function("int text", indented),
    "quote": _each(formats.quoted),
    "squote": _each("'{}'".format),
    "cat": _each(str),
    "toString": Function("data", formats.text),
    "toStrings": Function("data", _texts),
    "join": Function("text data", lambda separator, items: formats.joined(separator, _texts(items))),
    "split": Function("text text", _split),
    "splitList": Function("text text", _split_list),
}
_LISTS = {
    "list": Function("any*", lambda *items: [*items]),
    "first": Function("list", lambda items: items[0] if items else Missing("first got an empty list")),
    "last": Function("list", lambda items: items[-1] if items else Missing("last got an empty list")),
    "rest": Function("list", lambda items: items[1:] if items else NIL_LIST),
    "initial": Function("list", lambda items: items[:-1] if items else NIL_LIST),
    "append": Function("list any", lambda items, item: [*items, item]),
    "prepend": Function("list any", lambda items, item: [item, *items]),
    "concat": Function("list*", lambda *lists: [item for items in lists for item in items] or NIL_LIST),
    "reverse": Function("list", lambda items: items[::-1]),
    "compact": Function("list", lambda items: [item for item in items if item]),
    "uniq": Function("list", lambda items: [item for _, item in dict.fromkeys(map(_identity, items))]),
    "without": Function("list any*", _without),
    "has": Function("any any", lambda item, items: _identity(item) in map(_identity, _items(items))),
    "slice": Function("list number*", _slice),
    "sortAlpha": Function("any", _sort_alpha),
    "until": Function("int", lambda count: _steps(0, count, -1 if count < 0 else 1)),
    "untilStep": Function("int int int", _steps),
    "seq": Function("int*", _seq),
}
_DICTS = {
    "dict": Function("any*", _dict),
    "get": Function("dict text", lambda mapping, key: mapping.get(key, values.absent(mapping, key, ""))),
    "set": Function("present present present", _set),
    "unset": Function("present present", _unset),
    "hasKey": Function("tested text", _has_key),
    "dig": Function("maybe maybe maybe maybe*", _dig),
    "keys": Function("dict*", lambda *mappings: _unordered([key for each in mappings for key in each])),
    "values": Function("dict", lambda mapping: _unordered([*mapping.values()])),
    "pluck": Function("text dict*", lambda key, *mappings: [each[key] for each in mappings if key in each]),
    "pick": Function("dict text*", lambda mapping, *keys: {k: mapping[k] for k in keys if k in mapping}),
    "omit": Function("dict text*", _omit),
}
_NUMBERS = {
    "int": Function("number", int),
    "int64": Function("number", Int64),
    "atoi": Function("text", _atoi),
    "add": Function("number*", lambda *numbers: _wrapped(sum(numbers))),
    "add1": Function("number", lambda number: _wrapped(number + 1)),
    "sub": Function("number number", lambda left, right: _wrapped(left - right)),
    "mul": Function("number number*", lambda *all_: functools.reduce(lambda a, b: _wrapped(a * b), all_, 1)),
    "div": Function("number number", lambda left, right: _wrapped(_quotient(left, right))),
    "mod": Function("number number", lambda left, right: Int64(left - right * _quotient(left, right))),
    "max": Function("number number*", lambda *numbers: Int64(max(numbers))),
    "min": Function("number number*", lambda *numbers: Int64(min(numbers))),
}
_JSON = {
    "fromJson": Function("text", formats.from_json),
    "mustFromJson": Function("text", lambda text: values.present(formats.from_json(text))),
    "toJson": Function("data", formats.to_json),
    "toRawJson": Function("data", lambda value: formats.to_json(value, escapes_html=False)),
    "toPrettyJson": Function("data", lambda value: formats.to_json(value, margin="\n")),
}

FUNCTIONS = _DEFAULTS | _TEXT | _LISTS | _DICTS | _NUMBERS | _JSON
# These differ from their namesakes only in how they fail.
_MUST = "Append Compact First Has Initial Last Prepend Rest Reverse Slice Uniq Without"
_MUST += " ToJson ToPrettyJson ToRawJson"
FUNCTIONS |= {f"must{name}": FUNCTIONS[name[0].lower() + name[1:]] for name in _MUST.split()}
