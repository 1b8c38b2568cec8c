"""Reads JSON as kubectl does. YAML parsers misread some valid JSON, so this is tried first."""

import json
import re
from collections.abc import Iterator
from typing import Any

from ztp_apply.payload import limits
from ztp_apply.payload.findings import Remark, UnreadableError
from ztp_apply.payload.positions import RepeatedKey, remarks_on
from ztp_apply.payload.scalars import json_number

COMMENT = "JSON has no // or /* comments; remove it"

_SPACE = re.compile(r"[ \t\r\n]*")
_STRING = re.compile(rb'"(?:[^"\\]++|\\.?)*+"?', re.DOTALL)  # An unclosed one runs to the end.
_ESCAPE = re.compile(r"\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|(\\u[dD][89a-fA-F]\w\w)|\\\\")


class JsonStream:
    """Reads the JSON objects at the start of UTF-8 text, and leaves what follows in `rest`."""

    def __init__(self, data: bytes, bounds: limits.InputLimits) -> None:
        self._bounds = bounds
        self.rest = data
        self._repeated_keys: list[RepeatedKey] = []

    def values(self) -> Iterator[tuple[int, bytes, Any, list[Remark]]]:
        """Yield each object's first line, its text, its value, and remarks on the keys that it repeats."""
        if _count_nodes(self.rest, self._bounds.nodes) > self._bounds.nodes:
            raise UnreadableError(self._bounds.too_wide, 1)
        decoder = json.JSONDecoder(
            object_pairs_hook=self._mapping, parse_int=_integer, parse_float=_float, parse_constant=_float
        )
        text = self.rest.decode()
        parsed = _ESCAPE.sub(_without_lone_surrogate, text) if _has_lone_surrogate(text) else text
        start = _skip_space(text, 0)
        end = 0  # The last value that could be read ends here.
        line = 1 + text.count("\n", 0, start)
        while text.startswith("{", start):
            try:
                value, end = decoder.raw_decode(parsed, start)
            except ValueError as error:
                if isinstance(error, json.JSONDecodeError) and text.startswith(("//", "/*"), error.pos):
                    raise UnreadableError(COMMENT, error.lineno) from None
                break
            except RecursionError:
                raise UnreadableError(limits.TOO_DEEP, line) from None
            if _depth(value) > limits.DEPTH:
                raise UnreadableError(limits.TOO_DEEP, line)
            repeats = remarks_on(value, self._repeated_keys)
            self._repeated_keys.clear()
            next_start = _skip_space(text, end)
            is_alone = start == 0 and next_start == len(text)  # Then no large copy is needed.
            yield line, self.rest if is_alone else text[start:end].encode(), value, repeats
            line += text.count("\n", start, next_start)
            start = next_start
        self.rest = text[end:].encode() if _skip_space(text, end) < len(text) else b""

    def _mapping(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for key, value in pairs:
            if key in mapping and len(self._repeated_keys) < limits.REMARKS:
                self._repeated_keys.append(RepeatedKey(mapping, key))
            mapping[key] = value
        return mapping


def _has_lone_surrogate(text: str) -> bool:
    return any(found[1] for found in _ESCAPE.finditer(text))


def _without_lone_surrogate(found: re.Match[str]) -> str:
    """Replace the escape for half a surrogate pair by U+FFFD, as Go does. The length stays the same."""
    return r"\ufffd" if found[1] else found[0]


def _skip_space(text: str, start: int) -> int:
    found = _SPACE.match(text, start)
    return found.end() if found else start


def _integer(digits: str) -> int | float:
    return json_number(int(digits) if len(digits) <= 20 else float(digits))


def _float(digits: str) -> int | float:
    return json_number(float(digits))


def _count_nodes(text: bytes, enough: int) -> int:
    """Estimate the number of keys and values, and stop once it is past `enough`.

    The decoder cannot be stopped midway, so the punctuation is counted before it runs.
    """

    def count(start: int, end: int) -> int:
        return sum(text.count(mark, start, end) for mark in b",:[{")

    with_strings = count(0, len(text))
    if with_strings <= enough:
        return with_strings
    nodes = 0
    end = 0
    for string in _STRING.finditer(text):
        nodes += max(1, count(end, string.start()))
        end = string.end()
        if nodes > enough:
            break
    return nodes + count(end, len(text))


def _depth(value: Any) -> int:
    """Return how deeply the value is nested. It does not recurse, as the value may be too deep for that."""
    depth = 0
    level = [value]
    while level:
        depth += 1
        children = (child for node in level for child in (node.values() if type(node) is dict else node))
        level = [child for child in children if type(child) is dict or type(child) is list]
    return depth
