"""Objects as YAML that every reader takes the same way, the same bytes each time."""

import re
from collections.abc import Iterable
from typing import Any

import yaml

from ztp_apply.model.objects import Json
from ztp_apply.payload.scalars import resolve_plain

_FIRST = ("apiVersion", "kind", "metadata")
# Line breaks that parsers disagree on, and an ending that a block can keep only with a "..." line.
_NEEDS_ESCAPES = re.compile("[\x85\u2028\u2029\ufeff]|(^|\n)\n\\Z")


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    """PyYAML quotes what it would misread itself, but not what kubectl would, such as y or 1e3."""
    style = None
    if _NEEDS_ESCAPES.search(text):
        style = '"'
    elif "\n" in text:
        style = "|"
    elif not isinstance(resolve_plain(text), str):
        style = "'"
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _represent_text)


def to_yaml(objects: Iterable[Json]) -> str:
    ordered = ({key: obj[key] for key in _FIRST if key in obj} | obj for obj in objects)
    return yaml.dump_all(ordered, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=-1)
