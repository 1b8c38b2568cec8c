"""JSON as kubectl reads it. YAML parsers misread some valid JSON, so this is tried first."""

import json
import re
from collections.abc import Iterator
from typing import Any

from ztp_apply.payload import limits
from ztp_apply.payload.findings import Remark, UnreadableError
from ztp_apply.payload.repeats import RepeatedKey, remarks_on
from ztp_apply.payload.scalars import json_number

_SPACE = re.compile(r"[ \t\r\n]*")
_STRING = re.compile(r'"(?:[^"\\]++|\\.?)*+"?', re.DOTALL)  # an unclosed one runs to the end
_SURROGATE_ESCAPE = re.compile(rb"\\u[dD][89a-fA-F]")
_SURROGATE = re.compile("[\ud800-\udfff]")


class JsonStream:
    """The values at the start of UTF-8 text. What follows them is left in `rest`, to be read as YAML."""

    def __init__(self, data: bytes) -> None:
        self._data = self.rest = data
        self._repeated_keys: list[RepeatedKey] = []
        self._decoder = json.JSONDecoder(
            object_pairs_hook=self._mapping, parse_int=_integer, parse_float=_float, parse_constant=_float
        )

    def values(self) -> Iterator[tuple[int, bytes, Any, list[Remark]]]:
        """Each value with its first line, its text, and the keys that it repeats."""
        # One byte per character until the limits are checked: a single emoji would make it four.
        text, end, line, counted = self._data.decode("latin-1"), 0, 1, 0
        _refuse_if_huge(text)
        while text.startswith("{", start := _skip_space(text, end)):
            line, counted = line + text.count("\n", counted, start), start
            try:
                value, end = self._decoder.raw_decode(text, start)
            except ValueError:
                break
            except RecursionError:
                raise UnreadableError(limits.TOO_DEEP, line) from None
            if _depth(value) > limits.DEPTH:
                raise UnreadableError(limits.TOO_DEEP, line)
            own = self._data[start:end]
            if not own.isascii():
                self._repeated_keys.clear()
                value = self._decoder.decode(own.decode())
            repeats = remarks_on(value, self._repeated_keys)
            self._repeated_keys.clear()
            if _SURROGATE_ESCAPE.search(own):
                value = json.loads(_SURROGATE.sub("\ufffd", json.dumps(value, ensure_ascii=False)))
            yield line, own, value, repeats
        self.rest = self._data[end:] if _skip_space(text, end) < len(text) else b""

    def _mapping(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for key, value in pairs:
            if key in mapping and len(self._repeated_keys) < limits.REMARKS:
                self._repeated_keys.append(RepeatedKey(mapping, key))
            mapping[key] = value
        return mapping


def _skip_space(text: str, start: int) -> int:
    found = _SPACE.match(text, start)
    return found.end() if found else start


def _integer(digits: str) -> int | float:
    return json_number(int(digits) if len(digits) <= 20 else float(digits))


def _float(digits: str) -> int | float:
    return json_number(float(digits))


def _refuse_if_huge(text: str) -> None:
    """The decoder cannot be stopped midway, so the punctuation is counted first."""

    def count(start: int, end: int) -> int:
        return sum(text.count(mark, start, end) for mark in ",:[{")

    if count(0, len(text)) <= limits.NODES:
        return
    nodes = end = 0
    for string in _STRING.finditer(text):
        nodes, end = nodes + max(1, count(end, string.start())), string.end()
        if nodes > limits.NODES:
            break
    if nodes + count(end, len(text)) > limits.NODES:
        raise UnreadableError(limits.TOO_WIDE, 1)


def _depth(value: Any) -> int:
    depth, level = 0, [value]
    while level:
        depth += 1
        children = (child for node in level for child in (node.values() if type(node) is dict else node))
        level = [child for child in children if type(child) is dict or type(child) is list]
    return depth
