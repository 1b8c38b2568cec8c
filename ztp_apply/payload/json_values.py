"""JSON as kubectl reads it. YAML parsers misread some valid JSON, so this is tried first."""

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
_STRING = re.compile(rb'"(?:[^"\\]++|\\.?)*+"?', re.DOTALL)  # an unclosed one runs to the end
_ESCAPE = re.compile(r"\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|(\\u[dD][89a-fA-F]\w\w)|\\\\")


class JsonStream:
    """The values at the start of UTF-8 text. What follows them is left in `rest`, to be read as YAML."""

    def __init__(self, data: bytes, bounds: limits.InputLimits) -> None:
        self._bounds, self.rest = bounds, data
        self._repeated_keys: list[RepeatedKey] = []

    def values(self) -> Iterator[tuple[int, bytes, Any, list[Remark]]]:
        """Each value with its first line, its text, and the keys that it repeats."""
        if _count_nodes(self.rest, self._bounds.nodes) > self._bounds.nodes:
            raise UnreadableError(self._bounds.too_wide, 1)
        decoder = json.JSONDecoder(
            object_pairs_hook=self._mapping, parse_int=_integer, parse_float=_float, parse_constant=_float
        )
        text, line = self.rest.decode(), 1
        parsed = _ESCAPE.sub(_without_lone_surrogate, text) if _has_lone_surrogate(text) else text
        end = counted = 0
        while text.startswith("{", start := _skip_space(text, end)):
            line, counted = line + text.count("\n", counted, start), start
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
            is_alone = start == 0 and _skip_space(text, end) == len(text)  # then a large copy is saved
            yield line, self.rest if is_alone else text[start:end].encode(), value, repeats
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
    """Go reads half a pair as U+FFFD."""
    return r"\ufffd" if found[1] else found[0]


def _skip_space(text: str, start: int) -> int:
    found = _SPACE.match(text, start)
    return found.end() if found else start


def _integer(digits: str) -> int | float:
    return json_number(int(digits) if len(digits) <= 20 else float(digits))


def _float(digits: str) -> int | float:
    return json_number(float(digits))


def _count_nodes(text: bytes, enough: int) -> int:
    """The decoder cannot be stopped midway, so the punctuation is counted first."""

    def count(start: int, end: int) -> int:
        return sum(text.count(mark, start, end) for mark in b",:[{")

    if (with_strings := count(0, len(text))) <= enough:
        return with_strings
    nodes = end = 0
    for string in _STRING.finditer(text):
        nodes, end = nodes + max(1, count(end, string.start())), string.end()
        if nodes > enough:
            break
    return nodes + count(end, len(text))


def _depth(value: Any) -> int:
    depth, level = 0, [value]
    while level:
        depth += 1
        children = (child for node in level for child in (node.values() if type(node) is dict else node))
        level = [child for child in children if type(child) is dict or type(child) is list]
    return depth
