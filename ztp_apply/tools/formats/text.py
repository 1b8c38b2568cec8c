"""Objects as YAML that every reader takes the same way, the same bytes each time."""

import json
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import yaml

from ztp_apply.model.objects import Json
from ztp_apply.payload.scalars import resolve_plain
from ztp_apply.tools.reuse import MOST_KEPT, content_key

_LEADING_FIELDS = ("apiVersion", "kind", "metadata")
_DISPUTED_CHARACTERS = "\x85\u2028\u2029\ufeff"  # Parsers disagree on whether these break a line.
_SEPARATOR = "---\n"


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    """Choose a text's style. PyYAML would not quote what only kubectl misreads, such as y or 1e3."""
    ends_in_empty_line = text == "\n" or text.endswith("\n\n")  # A block would need a "..." line after it.
    style = None
    if ends_in_empty_line or any(character in text for character in _DISPUTED_CHARACTERS):
        style = '"'
    elif "\n" in text:
        style = "|"
    elif not isinstance(resolve_plain(text), str):
        style = "'"
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _represent_text)


def to_yaml(objects: Iterable[Json]) -> str:
    """Return the objects as one YAML stream."""
    return _SEPARATOR.join(map(_dump, objects))


def to_yaml_reusing(objects: Iterable[Json]) -> str:
    """Return what `to_yaml` does, for objects that other sites likely have too. They must never change."""
    return _SEPARATOR.join(_dump_once(content_key(obj)) for obj in objects)


@lru_cache(maxsize=MOST_KEPT)
def _dump_once(as_json: str) -> str:
    return _dump(json.loads(as_json))


def _dump(obj: Json) -> str:
    ordered = {key: obj[key] for key in _LEADING_FIELDS if key in obj} | obj
    return yaml.dump(ordered, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=-1)
