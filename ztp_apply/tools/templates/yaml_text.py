"""One field as YAML text, and back.

The hub writes a whole objectDefinition as YAML (with go-yaml 3), runs that text as one template, and parses
the output. So a value's type, and what its quotes and line ends do, depend on how its field was written.
Here each field is written alone, as far in as it stands there, with a neighbour below it. If the output is
no longer that one field and its neighbour, the template has reached outside its field, which is an error.
"""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from ztp_apply.payload import scalars
from ztp_apply.tools.templates import values
from ztp_apply.tools.templates.acm import INDENTATION
from ztp_apply.tools.templates.values import TemplateError

_UNPRINTABLE = r"[^\t\n -~\xa0-\ud7ff\ue000-\ufefe\uff00-\ufffd]"
_NOT_BLOCK = re.compile(rf"{_UNPRINTABLE}| \n| \Z")
_NOT_SINGLE_QUOTED = re.compile(rf"{_UNPRINTABLE}|\t")
_NOT_PLAIN = re.compile(r"""\A(?:[ #,\[\]{}&*!|>'"%@`]|[-?] |---|\.\.\.)|: | #|[: ]\Z""")
_ESCAPES = dict(zip('\0\a\b\t\n\v\f\r\x1b"\\', '0abtnvfre"\\', strict=True))

# After a colon, the hub drops the quotes or the block header around a line of templates that mentions one of
# these functions. It also drops the space that follows, line ends included.
_TYPED = re.compile(
    r""":\s++ (?:[|>]-?\s++)? '?\s*+
        (?P<line> \{\{hub (?>.*(?:\|\s*to(?:Int|Bool|Literal)|copyConfigMapData|copySecretData)(?=.*hub\}\}))
                  .*hub\}\} )
        \s*'?""",
    re.VERBOSE | re.ASCII,
)
_AUTOINDENT = re.compile(r"""(?<! )(?P<margin> *+)['"]?\{\{hub.*\| *autoindent *-?hub\}\}""")
_DATE = re.compile(r"[0-9]{4}-[0-9]{1,2}-[0-9]{1,2}(?:[Tt ].*)?")
_SPILLS = "the hub would run the result into the fields around it"


def write(text: str, depth: int, is_item: bool) -> str:
    """The template that the hub runs for a value in a dict, or in a list, `depth` steps below the root."""
    margin = "  " * (depth - 1)
    own, neighbour = ("-", "- end") if is_item else ("field:", "next: end")
    written = f"{margin}{own} {_scalar(text, margin + '  ')}\n{margin}{neighbour}\n"
    return _AUTOINDENT.sub(_with_indent, _TYPED.sub(r": \g<line>", written))


def write_key(text: str) -> str:
    if "\n" in text or re.search("toInt|toBool|toLiteral|copyConfigMapData|autoindent", text):
        raise TemplateError("a template in a key must be one line that gives plain text")
    return f"{_scalar(text, '')}: end\n"


def read(output: str, is_item: bool) -> Any:
    """The value in the output of a template from `write`."""
    match _load(output):
        case [value, "end"] if is_item:
            return value
        case {"field": value, "next": "end", **others} if not is_item and not others:
            return value
    raise TemplateError(_SPILLS)


def read_key(output: str) -> str:
    loaded = _load(output)
    if not isinstance(loaded, dict) or [*loaded.values()] != ["end"] or output.count("\n") > 1:
        raise TemplateError(_SPILLS)
    return str(*loaded)


def is_altered(text: str) -> bool:
    """Whether text may come back changed, though it has no template: a block loses a first empty line."""
    return text.startswith(("\n", "\t")) and "\n" in text


def is_escaped(text: str) -> bool:
    """Whether the hub writes the text in double quotes, and so puts a backslash before each one inside."""
    return bool((_NOT_BLOCK if "\n" in text else _NOT_SINGLE_QUOTED).search(text))


def compare_keys(left: str, right: str) -> int:
    """The order in which the hub writes a dict's keys, and so runs their templates: a2 before a10."""
    at = next((n for n, pair in enumerate(zip(left, right, strict=False)) if pair[0] != pair[1]), None)
    if at is None:
        return len(left) - len(right)
    if left[at].isalpha() != right[at].isalpha():
        return -1 if left[at].isalpha() == left[:at][-1:].isdecimal() else 1
    start = len(left[:at].rstrip("0123456789"))

    def rank(key: str) -> tuple[int, str, int, str]:
        digits = key[start : len(key) - len(key[at:].lstrip("0123456789"))]
        return len(digits.lstrip("0")), digits.lstrip("0"), len(digits), key[at]

    return -1 if rank(left) < rank(right) else 1


def _scalar(text: str, margin: str) -> str:
    if re.search("[\x85\u2028\u2029\ufeff]", text):
        raise TemplateError("the field has a Unicode line separator or a byte order mark")
    if is_escaped(text):
        return '"' + re.sub(rf'{_UNPRINTABLE}|[\t\n"\\]', _escape, text) + '"'
    if "\n" not in text:
        return "'" + text.replace("'", "''") + "'" if _NOT_PLAIN.search(text) else text
    ending = "-" if not text.endswith("\n") else "+" if text == "\n" or text.endswith("\n\n") else ""
    lines = text.removesuffix("\n").split("\n")
    body = "".join(f"\n{margin}{line}" if line else "\n" for line in lines[not lines[0] :])
    return f"|{'2' if text[0] in (' ', chr(10)) else ''}{ending}{body}"


def _escape(found: re.Match[str]) -> str:
    code = ord(found[0])
    number = f"x{code:02X}" if code < 0x100 else f"u{code:04X}" if code < 0x10000 else f"U{code:08X}"
    return "\\" + _ESCAPES.get(found[0], number)


def _with_indent(found: re.Match[str]) -> str:
    return found[0].replace("autoindent", f"indent {len(found['margin']) - INDENTATION}", 1)


def _load(output: str) -> Any:
    events: Iterator[Any] = yaml.parse(output.encode(), Loader=yaml.CSafeLoader)
    try:
        _, _, first = next(events), next(events), next(events)
        value = _node(first, events, 0)
        if len(list(events)) != 2:  # the ends of the document and of the stream
            raise TemplateError(_SPILLS)
    except (yaml.YAMLError, StopIteration):
        raise TemplateError(
            "the result breaks the YAML that the hub puts it into: look for a quote or a line end in a "
            "value, or for toInt, toBool, toLiteral or -hub}} at the end of a line in a block"
        ) from None
    return value


def _node(event: Any, events: Iterator[Any], depth: int) -> Any:
    values.check_depth(depth)
    if event.anchor or event.tag:
        raise TemplateError("the result starts with &, * or !, which YAML takes for an anchor or a tag")
    if isinstance(event, yaml.ScalarEvent):
        return event.value if event.style else _plain(event.value)
    items = []
    while not isinstance(inner := next(events), yaml.CollectionEndEvent):
        items.append(_node(inner, events, depth + 1))
    if isinstance(event, yaml.SequenceStartEvent):
        return items
    keys = items[::2]
    if not all(isinstance(key, str) for key in keys) or len(set(keys)) < len(keys) or "<<" in keys:
        raise TemplateError("the result has a key that is repeated, or is not text")
    return dict(zip(keys, items[1::2], strict=True))


def _plain(text: str) -> Any:
    """As kubectl reads it, except that yes, no, on and off are text to the hub, and dates are not."""
    if _DATE.fullmatch(text):
        raise TemplateError("the hub would rewrite the unquoted date as a timestamp")
    value = scalars.resolve_plain(text)
    if isinstance(value, bool):
        return value if text.lower() in ("true", "false") else text
    try:
        return scalars.json_number(value) if isinstance(value, int | float) else value
    except ValueError as error:
        raise TemplateError(str(error)) from None
