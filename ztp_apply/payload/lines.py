"""On which line each field of a document is. It takes a second parse, so it is built only for a finding."""

from contextlib import suppress
from typing import Any

import yaml

from ztp_apply.model.objects import FieldPath

# Past this many fields only the items of a List are indexed, so that the index stays small.
_MOST_FIELDS = 100_000


class LineIndex:
    def __init__(self, text: bytes, first_line: int) -> None:
        """For the document of `text` that starts on `first_line`."""
        self._first_line = first_line
        self._lines: dict[int, int] = {}  # by the hash of the path, which is far smaller than the path
        self._next: Any = yaml.CSafeLoader(text).get_event
        # Some JSON is not YAML; findings then point at the nearest field before the trouble.
        with suppress(yaml.YAMLError, UnicodeDecodeError):
            while (event := self._next()) is not None:
                if _line(event) >= first_line and isinstance(event, yaml.NodeEvent):
                    self._walk(event, ())
                    break
        del self._next

    def line_of(self, path: FieldPath) -> int:
        """Of the field, or else of its nearest parent."""
        while path and hash(path) not in self._lines:
            path = path[:-1]
        return self._lines[hash(path)] if path else self._first_line

    def _walk(self, event: Any, path: FieldPath) -> None:
        if not isinstance(event, yaml.CollectionStartEvent):
            return
        is_mapping, position = isinstance(event, yaml.MappingStartEvent), 0
        while not isinstance(event := self._next(), yaml.CollectionEndEvent):
            inner = (*path, getattr(event, "value", "") if is_mapping else position)
            if len(self._lines) < _MOST_FIELDS or path == ("items",):
                self._lines[hash(inner)] = _line(event)
            self._walk(self._next() if is_mapping else event, inner)
            position += 1


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1
