"""One field as YAML text, and back.

The hub writes a whole objectDefinition as YAML (with go-yaml 3), runs that text as one template, and parses
the output. So a value's type, and what its quotes and line ends do, depend on how its field was written.
Here each field is written alone, as far in as it stands there, with a neighbour below it. If the output is
no longer that one field and its neighbour, the template has reached outside its field, which is an error.
"""

import re
from typing import Any

import yaml

from ztp_apply.payload import scalars
from ztp_apply.tools.templates import go_yaml
from ztp_apply.tools.templates.acm import INDENTATION
from ztp_apply.tools.templates.values import TemplateError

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
_SPILLS = "the hub would run the result into the fields around it"


def write(text: str, depth: int, is_item: bool) -> str:
    """Return the template that the hub runs for a value in a dict or a list, `depth` steps below the root."""
    margin = "  " * (depth - 1)
    own = "-" if is_item else "field:"
    neighbour = "- end" if is_item else "next: end"
    written = f"{margin}{own} {go_yaml.scalar(text, margin + '  ')}\n{margin}{neighbour}\n"
    return _AUTOINDENT.sub(_with_indent, _TYPED.sub(r": \g<line>", written))


def write_key(text: str) -> str:
    """Return the template that the hub runs for a key."""
    if "\n" in text or re.search("toInt|toBool|toLiteral|copyConfigMapData|autoindent", text):
        raise TemplateError("a template in a key must be one line that gives plain text")
    return f"{go_yaml.scalar(text, '')}: end\n"


def read(output: str, is_item: bool) -> Any:
    """Return the value in the output of a template from `write`."""
    match _load(output):
        case [value, "end"] if is_item:
            return _as_json(value)
        case {"field": value, "next": "end", **others} if not is_item and not others:
            return _as_json(value)
    raise TemplateError(_SPILLS)


def read_key(output: str) -> str:
    """Return the key in the output of a template from `write_key`."""
    loaded = _load(output)
    if not isinstance(loaded, dict) or list(loaded.values()) != ["end"] or output.count("\n") > 1:
        raise TemplateError(_SPILLS)
    return str(*loaded)


def has_comment(output: str) -> bool:
    """Return True if YAML takes a part of a readable output for a comment, and so drops it."""
    scalar_events = (event for event in go_yaml.events_of(output) if isinstance(event, yaml.ScalarEvent))
    return output.count("#") > sum(event.value.count("#") for event in scalar_events)


def is_altered(text: str) -> bool:
    """Return True if a text with no template may come back changed, as a block loses a first empty line."""
    return text.startswith(("\n", "\t")) and "\n" in text


def _with_indent(found: re.Match[str]) -> str:
    return found[0].replace("autoindent", f"indent {len(found['margin']) - INDENTATION}", 1)


def _load(output: str) -> Any:
    try:
        documents = go_yaml.load_all(output)
    except go_yaml.NotYamlError:
        raise TemplateError(
            "the result breaks the YAML that the hub puts it into: look for a quote or a line end in a "
            "value, or for toInt, toBool, toLiteral or -hub}} at the end of a line in a block"
        ) from None
    if len(documents) != 1:
        raise TemplateError(_SPILLS)
    return documents[0]


def _as_json(value: Any) -> Any:
    """Return the value as it is after the hub has stored it as JSON, where 1.0 is 1."""
    if isinstance(value, list):
        return [_as_json(item) for item in value]
    if isinstance(value, dict):
        return {key: _as_json(item) for key, item in value.items()}
    return scalars.json_number(value) if type(value) in (int, float) else value
