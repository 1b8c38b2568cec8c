"""Finds places in a document's text: the line of each field, and the keys that a mapping has twice."""

from contextlib import suppress
from typing import Any, NamedTuple

import yaml

from ztp_apply.model.objects import FieldPath, Json, walk
from ztp_apply.payload.findings import Code, Level, Remark

# Past this many fields only the items of a List are indexed, so that the index stays small.
_MOST_FIELDS = 100_000


class LineIndex:
    """The line of each field in one document. It takes a second parse, so it is built only for a finding."""

    def __init__(self, text: bytes, first_line: int) -> None:
        """Index the document of `text` that starts on `first_line`."""
        self._first_line = first_line
        self._lines: dict[int, int] = {}  # The key is a path's hash, which is far smaller than the path.
        self._next_event: Any = yaml.CSafeLoader(text).get_event
        # Some JSON is not YAML; findings then point at the nearest field before the trouble.
        with suppress(yaml.YAMLError, UnicodeDecodeError):
            for event in iter(self._next_event, None):
                if _line(event) >= first_line and isinstance(event, yaml.NodeEvent):
                    self._walk(event, ())
                    break
        del self._next_event

    def line_of(self, path: FieldPath) -> int:
        """Return the line of the field, or else of its nearest parent."""
        while path and hash(path) not in self._lines:
            path = path[:-1]
        return self._lines[hash(path)] if path else self._first_line

    def _walk(self, event: Any, path: FieldPath) -> None:
        """Index the fields of the value that starts with this event, and consume its events."""
        if not isinstance(event, yaml.CollectionStartEvent):
            return
        is_mapping = isinstance(event, yaml.MappingStartEvent)
        position = 0
        while not isinstance(event := self._next_event(), yaml.CollectionEndEvent):
            inner = (*path, getattr(event, "value", "") if is_mapping else position)
            if len(self._lines) < _MOST_FIELDS or path == ("items",):
                self._lines[hash(inner)] = _line(event)
            self._walk(self._next_event() if is_mapping else event, inner)
            position += 1


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


class RepeatedKey(NamedTuple):
    """A key that a mapping has twice. The parser knows only the mapping, so its path is found afterwards."""

    mapping: Json
    key: str
    line: int = 0


def remarks_on(document: Any, repeats: list[RepeatedKey]) -> list[Remark]:
    """Return a warning for each repeated key.

    A mapping that was itself overwritten is no longer in the document, and gets the empty path.
    """
    if not repeats:
        return []
    wanted = {id(repeat.mapping) for repeat in repeats}
    paths = {id(value): path[1:] for path, value in walk([document]) if id(value) in wanted}
    remarks = []
    for mapping, key, line in repeats:
        if id(mapping) in paths:
            path = (*paths[id(mapping)], key)
            what = f"the key {key!r}"
        else:  # The key is not named, because nothing tells any more whether it was a Secret's.
            path = ()
            what = "a key"
        message = f"{what} appears twice; the last one wins"
        remarks.append(Remark(path, Level.WARNING, message, Code.REPEATED_KEY, line))
    return remarks
