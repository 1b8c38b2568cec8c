"""Writes values as Go's fmt and encoding/json do. Where fmt would print a complaint, that is an error."""

import json
import math
import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from ztp_apply.tools.templates import values
from ztp_apply.tools.templates.values import Missing, MissingValueError, TemplateError

_DIRECTIVE = re.compile(
    r"%(?P<flags>[-+0 ]*)(?P<width>[0-9]{0,6})(?:\.(?P<precision>[0-9]{0,3}))?"
    r"(?:\[(?P<index>[1-9][0-9]?)\])?(?P<verb>.?)",
    re.DOTALL,
)
_ESCAPES = dict(zip('\a\b\f\n\r\t\v\\"', 'abfnrtv\\"', strict=True))
_BASES = {"d": "d", "v": "d", "x": "x", "X": "X", "o": "o", "b": "b"}


def data(value: Any, budget: values.Budget) -> Any:
    """Return a copy of the value in JSON's types.

    The limits apply to the copy, since a list may hold the same list many times over.
    """
    length = 0

    def copy(value: Any, depth: int) -> Any:
        nonlocal length
        values.check_depth(depth)
        length += len(value) if isinstance(value, str) else 1
        values.check_length(length)
        budget.spend()
        if value is values.NIL_LIST:
            return value
        if isinstance(value, list):
            return [copy(item, depth + 1) for item in value]
        if isinstance(value, values.Unordered | values.Struct) or value is values.NIL_DICT:
            raise TemplateError(f"cannot write out {getattr(value, 'name', values.kind_of(value))}")
        if isinstance(value, Mapping):
            return {copy(key, depth): copy(value[key], depth + 1) for key in sorted(value)}
        return value

    result = copy(value, 0)
    budget.spend(length // 100)
    return result


def text(value: Any) -> str:
    """Return the value as Go's %v writes it."""
    if value is None:
        raise MissingValueError("a value is nil, and the hub would write <no value> or <nil>")
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float):
        return _float(value, range(-4, 6), exponent_digits=2)
    if isinstance(value, list):
        return f"[{' '.join(map(text, value))}]"
    if isinstance(value, dict):
        return f"map[{' '.join(f'{key}:{text(item)}' for key, item in value.items())}]"
    return str(value)


def joined(separator: str, parts: list[str]) -> str:
    """Return the parts with the separator between them, if that is within the limit."""
    values.check_length(sum(map(len, parts)) + len(separator) * len(parts))
    return separator.join(parts)


def sprint(*items: Any) -> str:
    """Return what Go's print gives, which puts a space between two items if neither is text."""
    parts = []
    for number, item in enumerate(items):
        is_spaced = number > 0 and not isinstance(item, str) and not isinstance(items[number - 1], str)
        parts.append(" " * is_spaced + text(item))
    return joined("", parts)


def quoted(value: str) -> str:
    """Return the text as Go's %q writes it."""

    def escaped(character: str) -> str:
        if character in _ESCAPES:
            return "\\" + _ESCAPES[character]
        if character.isprintable():
            return character
        code = ord(character)
        return f"\\x{code:02x}" if code < 0x80 else f"\\u{code:04x}" if code < 0x10000 else f"\\U{code:08x}"

    return f'"{"".join(map(escaped, value))}"'


def sprintf(template: str, *items: Any) -> str:
    """Return what Go's printf gives."""
    position = 0
    length = 0
    is_indexed = False

    def filled(directive: re.Match[str]) -> str:
        nonlocal position, length, is_indexed
        if directive[0] == "%%":
            return "%"
        if directive["index"]:
            position = int(directive["index"]) - 1
            is_indexed = True
        if position >= len(items):
            raise TemplateError(f"{directive[0]} has no argument")
        position += 1
        result = _formatted(directive, items[position - 1])
        length += len(result)
        values.check_length(length)
        return result

    result = _DIRECTIVE.sub(filled, template)
    if position < len(items) and not is_indexed:
        raise TemplateError("there are more arguments than the format takes")
    return result


def _formatted(directive: re.Match[str], value: Any) -> str:
    """Return one value as one of printf's directives writes it."""
    verb = directive["verb"]
    flags = directive["flags"]
    width = int(directive["width"] or 0)
    precision = None if directive["precision"] is None else int(directive["precision"] or 0)
    if directive[0] == "%v" or value is None:
        return text(value)
    if directive[0] == "%s" and isinstance(value, list) and all(isinstance(item, str) for item in value):
        return text(value)
    sign = ""
    if isinstance(value, str) and (verb in ("s", "v") or (verb == "q" and "+" not in flags)):
        body = quoted(value[:precision]) if verb == "q" else value[:precision]
    elif isinstance(value, str) and directive[0] in ("%x", "%X"):
        body = value.encode().hex() if verb == "x" else value.encode().hex().upper()
    elif isinstance(value, bool) and verb in ("t", "v"):
        body = text(value)
    elif values.is_integer(value) and verb in _BASES and precision is None:
        sign = _sign(value, flags, verb)
        body = format(abs(value), _BASES[verb])
    elif isinstance(value, float) and verb in ("f", "e"):
        sign = _sign(value, flags, verb)
        body = f"{abs(value):.{6 if precision is None else precision}{verb}}"
    else:
        raise TemplateError(f"cannot write {values.kind_of(value)} with {directive[0]}")
    if "-" in flags:
        return (sign + body).ljust(width)
    return sign + body.rjust(width - len(sign), "0") if "0" in flags else (sign + body).rjust(width)


def _sign(number: float, flags: str, verb: str) -> str:
    if math.copysign(1, number) < 0:
        return "-"
    return "+" if "+" in flags and verb != "v" else " " if " " in flags else ""


def _float(number: float, plain_exponents: range, exponent_digits: int) -> str:
    """Return the number with the fewest digits, and with an exponent unless that is among the plain ones."""
    shortest = Decimal(repr(number)).normalize()
    if shortest.adjusted() in plain_exponents:
        return f"{shortest:f}"
    digits, _, exponent = f"{shortest:e}".partition("e")
    return f"{digits}e{int(exponent):+0{exponent_digits + 1}d}"


def to_json(value: Any, escapes_html: bool = True, margin: str = "") -> str:
    """Return the value as JSON, on one line unless `margin` is a line end and the indentation so far."""
    if value is values.NIL_LIST:
        return "null"
    if isinstance(value, float):
        return _float(value, range(-6, 21), exponent_digits=1)
    if not value or not isinstance(value, list | dict):
        unsafe = "[<>&\u2028\u2029]" if escapes_html else "[\u2028\u2029]"
        return re.sub(unsafe, lambda found: f"\\u{ord(found[0]):04x}", json.dumps(value, ensure_ascii=False))
    inner = margin and margin + "  "
    if isinstance(value, list):
        return f"[{','.join(inner + to_json(item, escapes_html, inner) for item in value)}{margin}]"
    colon = ": " if margin else ":"
    entries = (
        inner + to_json(key, escapes_html) + colon + to_json(item, escapes_html, inner)
        for key, item in value.items()
    )
    return f"{{{','.join(entries)}{margin}}}"


def from_json(source: str) -> Any:
    """Return the value of a JSON text, in which every number is a float, as in Go.

    Go gives nil for what is not JSON, so that counts as a missing value.
    """

    def number(digits: str) -> float:
        if not math.isfinite(float(digits)):
            raise ValueError(digits)
        return float(digits)

    try:
        value = json.loads(source, parse_int=number, parse_float=number, parse_constant=number)
        json.dumps(value, ensure_ascii=False).encode()
    except UnicodeEncodeError:
        raise TemplateError("the JSON has a \\u escape that is half of a surrogate pair") from None
    except ValueError:
        return Missing(f"{source.source if isinstance(source, values.Sourced) else 'the text'} is not JSON")
    except RecursionError:
        raise values.LimitError("the JSON is nested too deeply") from None
    return value
