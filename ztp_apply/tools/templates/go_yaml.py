"""Values as YAML text and back, the way the hub's library, go-yaml 3, writes and reads them.

The exact text matters, as a template's result is put into other text. What go-yaml would do in some unusual
way, such as with a timestamp, an anchor or a key that is not text, is an error here.
"""

import math
import re
from collections.abc import Iterator
from datetime import datetime
from functools import cmp_to_key
from typing import Any

import yaml

from ztp_apply.payload import limits, scalars
from ztp_apply.payload.findings import UnreadableError
from ztp_apply.payload.yaml_values import ValueBuilder
from ztp_apply.tools.templates import formats, values
from ztp_apply.tools.templates.values import TemplateError

_UNPRINTABLE = r"[^\t\n -~\xa0-\ud7ff\ue000-\ufefe\uff00-\ufffd]"
_NOT_BLOCK = re.compile(rf"{_UNPRINTABLE}| \n| \Z")
_NOT_SINGLE_QUOTED = re.compile(rf"{_UNPRINTABLE}|\t")
_NOT_PLAIN = re.compile(r"""\A(?:[ #,\[\]{}&*!|>'"%@`]|[-?](?: |\Z)|---|\.\.\.)|: | #|[: ]\Z""")
_ESCAPES = dict(zip('\0\a\b\t\n\v\f\r\x1b"\\', '0abtnvfre"\\', strict=True))
_DATE = re.compile(r"[0-9]{4}-[0-9]{1,2}-[0-9]{1,2}(?:[Tt ].*)?")
_BASE_60 = re.compile(r"[-+]?[0-9][0-9_]*(?::[0-5]?[0-9])+(?:\.[0-9_]*)?")
_LONGEST_KEY = 128  # In bytes. go-yaml writes a longer key in another form.


class NotYamlError(TemplateError):
    """The text cannot be parsed."""


class _Unquoted(str):
    """A scalar without quotes, whose type is yet to be decided."""


def load_all(text: str) -> list[Any]:
    """Return the value of each document in the text."""
    builder = ValueBuilder(text.encode(), 0, limits.PAYLOAD, resolve=_Unquoted)
    try:
        _refuse_unusual_syntax(text)
        documents = [_typed(value, 0) for _, value in builder.documents()]
    except (yaml.YAMLError, UnreadableError, UnicodeDecodeError):
        raise NotYamlError("the text is not valid YAML") from None
    if builder.repeated_keys:
        raise TemplateError("the YAML has a key twice")
    return documents


def events_of(text: str) -> Iterator[Any]:
    """Return the parser's events, but only if the text has a character that makes them worth a look."""
    return yaml.parse(text.encode(), Loader=yaml.CSafeLoader) if re.search("[&*!#?]", text) else iter(())


def from_yaml(text: str) -> Any:
    """Return what ACM's fromYaml gives: the first document, or nil."""
    return next(iter(load_all(text)), None)


def to_yaml(value: Any) -> str:
    """Return what ACM's toYaml gives."""
    text = _written(value, "" if isinstance(value, dict | list) else "  ")
    values.check_length(len(text))
    return text


def scalar(text: str, margin: str) -> str:
    """Return a text as a scalar, whose further lines start with `margin`. It must not look like a number."""
    if re.search("[\x85\u2028\u2029\ufeff]", text):
        raise TemplateError("the text has a Unicode line separator or a byte order mark")
    if is_escaped(text):
        return _double_quoted(text)
    if "\n" not in text:
        return "'" + text.replace("'", "''") + "'" if _NOT_PLAIN.search(text) else text
    indentation = "2" if text[0] in " \n" else ""
    chomping = "" if text.endswith("\n") else "-"
    if text == "\n" or text.endswith("\n\n"):
        chomping = "+"
    # go-yaml takes a first line end for that of the block's header, and so loses it.
    lines = text.removesuffix("\n").split("\n")
    if not lines[0]:
        del lines[0]
    body = "".join(f"\n{margin}{line}" if line else "\n" for line in lines)
    return f"|{indentation}{chomping}{body}"


def is_escaped(text: str) -> bool:
    """Return True if go-yaml writes the text in double quotes, and so escapes each one inside."""
    return bool((_NOT_BLOCK if "\n" in text else _NOT_SINGLE_QUOTED).search(text))


def compare_keys(left: str, right: str) -> int:
    """Compare two keys by the order in which go-yaml writes them, where a2 comes before a10."""
    pairs = enumerate(zip(left, right, strict=False))
    at = next((index for index, (ours, theirs) in pairs if ours != theirs), None)
    if at is None:
        return len(left) - len(right)
    if left[at].isalpha() != right[at].isalpha():
        return -1 if left[at].isalpha() == left[:at][-1:].isdecimal() else 1
    if left[at].isalpha():
        return -1 if left[at] < right[at] else 1
    start = len(left[:at].rstrip("0123456789"))

    def rank(key: str) -> tuple[int, str, int, str]:
        digits = key[start : len(key) - len(key[at:].lstrip("0123456789"))]
        return len(digits.lstrip("0")), digits.lstrip("0"), len(digits), key[at]

    return -1 if rank(left) < rank(right) else 1


def _refuse_unusual_syntax(text: str) -> None:
    """Raise TemplateError for an anchor or a tag, and for what libyaml takes but go-yaml does not."""
    is_flow = [False]  # There is one for each open list or mapping.
    for event in events_of(text):
        if getattr(event, "anchor", None) or getattr(event, "tag", None):
            raise TemplateError("a value starts with &, * or !, which YAML takes for an anchor or a tag")
        if isinstance(event, yaml.CollectionStartEvent):
            is_flow.append(bool(event.flow_style))
            values.check_depth(len(is_flow) - 1)
        elif isinstance(event, yaml.CollectionEndEvent):
            is_flow.pop()
        elif isinstance(event, yaml.ScalarEvent) and is_flow[-1] and not event.style and "?" in event.value:
            raise TemplateError("inside [ ] or { }, the hub takes a value with a ? only in quotes")


def _typed(value: Any, depth: int) -> Any:
    """Return the value with each unquoted scalar in it resolved."""
    values.check_depth(depth)
    if isinstance(value, list):
        return [_typed(item, depth + 1) for item in value]
    if isinstance(value, dict):
        entries = {_typed(key, depth): _typed(item, depth + 1) for key, item in value.items()}
        if not all(isinstance(key, str) for key in entries):
            raise TemplateError("the YAML has a key that is not text")
        return entries
    return _resolved(str(value)) if isinstance(value, _Unquoted) else value


def _resolved(text: str) -> Any:
    """Return an unquoted scalar as kubectl reads it, except that yes, no, on and off stay text."""
    if _DATE.fullmatch(text):
        raise TemplateError("the hub would rewrite the unquoted date as a timestamp")
    if text == "<<":
        raise TemplateError("a merge key is not supported")
    value = scalars.resolve_plain(text)
    if isinstance(value, bool):
        return value if text.lower() in ("true", "false") else text
    if isinstance(value, float) and not math.isfinite(value):
        raise TemplateError("JSON has no infinity or NaN; quote the value if it is text")
    return value


def _written(value: Any, margin: str) -> str:
    """Return the value as YAML, whose lines after the first start with `margin`."""
    if isinstance(value, str):
        return _text(value, margin)
    if value is None:
        return "null"
    if not isinstance(value, dict | list):
        return formats.text(value)
    if not value:
        return "{}" if isinstance(value, dict) else "[]"
    inner = margin + "  "
    if isinstance(value, list):
        return f"\n{margin}".join(f"- {_written(item, inner)}" for item in value)
    entries = []
    for key in sorted(value, key=cmp_to_key(compare_keys)):
        if "\n" in key or "\r" in key or len(key.encode()) > _LONGEST_KEY:
            raise TemplateError(f"a key must be one line of up to {_LONGEST_KEY} bytes")
        gap = f"\n{inner}" if value[key] and isinstance(value[key], dict | list) else " "
        entries.append(f"{_text(key, inner)}:{gap}{_written(value[key], inner)}")
    return f"\n{margin}".join(entries)


def _text(text: str, margin: str) -> str:
    """Return any text as a scalar, in double quotes if it would be read as something else."""
    if _DATE.fullmatch(text):
        return _double_quoted(text) if _is_timestamp(text) else scalar(text, margin)
    if not isinstance(scalars.resolve_plain(text), str) or _BASE_60.fullmatch(text):
        return _double_quoted(text)
    return scalar(text, margin)


def _is_timestamp(text: str) -> bool:
    """Return True if go-yaml reads the text as a date, with or without a time."""
    clock = r"([0-9]{1,2}):([0-9]{1,2}):([0-9]{1,2})(?:[.,][0-9]+)?"
    found = re.fullmatch(rf"([0-9]+)-([0-9]+)-([0-9]+)(?:[Tt]{clock}(?:Z|[-+]\d\d:\d\d)| +{clock})?", text)
    if not found:
        return False
    year, month, day, *time = (int(number) for number in found.groups() if number)
    hour, minute, second = time or (0, 0, 0)
    try:
        datetime(year or 400, month, day, hour, minute, second)  # Python has no year 0, which is a leap year.
    except ValueError:
        return False
    return True


def _double_quoted(text: str) -> str:
    return '"' + re.sub(rf'{_UNPRINTABLE}|[\t\n"\\]', _escape, text) + '"'


def _escape(found: re.Match[str]) -> str:
    code = ord(found[0])
    if found[0] in _ESCAPES:
        return "\\" + _ESCAPES[found[0]]
    if code < 0x100:
        return f"\\x{code:02X}"
    return f"\\u{code:04X}" if code < 0x10000 else f"\\U{code:08X}"
