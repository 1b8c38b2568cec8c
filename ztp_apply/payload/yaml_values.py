"""Builds JSON values from libyaml's events, by kubectl's rules and within the payload's limits.

PyYAML's own loader would resolve scalars differently, and would build a document of any size before anything
could stop it. So libyaml only parses, and the builder descends through its events, counting nodes and depth
as it goes. An alias shares its anchor's value, but is charged as if it were a copy, because it becomes one
when the object is sent. Every scalar of a payload passes through `_node`, so that method is written for
speed.
"""

import io
import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import yaml
from yaml import AliasEvent, MappingEndEvent, MappingStartEvent, ScalarEvent, SequenceEndEvent

from ztp_apply.payload import limits, scalars
from ztp_apply.payload.findings import UnreadableError
from ztp_apply.payload.positions import RepeatedKey
from ztp_apply.payload.scalars import resolve_plain

_NODE_BYTES = 8  # An alias is charged this for each key or value, besides its text.


class _Anchored(NamedTuple):
    """An anchor's value, and what an alias to it costs in bytes and in levels of nesting."""

    value: Any
    size: int
    height: int


class ValueBuilder:
    """Reads the documents of one piece of text. Lines count from 1 within that text."""

    def __init__(
        self,
        text: bytes,
        alias_allowance: int,
        bounds: limits.InputLimits,
        resolve: Callable[[str], scalars.Scalar] = resolve_plain,
    ) -> None:
        """`resolve` gives the value of an unquoted scalar, on which YAML's dialects differ."""
        self._resolve = resolve
        self._text = text
        self._bounds = bounds
        self._next_event: Any = yaml.CSafeLoader(text).get_event
        self._anchors: dict[str, _Anchored | None] = {}  # An anchor is None while its value is being built.
        self._nodes = 0
        self._size = 0
        self._deepest = 0
        self.alias_allowance = alias_allowance
        self.repeated_keys: list[RepeatedKey] = []

    def documents(self) -> Iterator[tuple[int, Any]]:
        """Yield the first line and the value of each document. Raise UnreadableError at the first fault."""
        try:
            while not isinstance(event := self._next_event(), yaml.StreamEndEvent):
                if isinstance(event, yaml.DocumentStartEvent):
                    self._anchors = {}
                    self._nodes = 0
                    first = self._next_event()
                    yield first.start_mark.line + 1, self._value(first, 1)
        except yaml.YAMLError as error:
            raise _explain(error, self._text) from None
        except UnicodeDecodeError:
            line = self._text.count(b"\n", 0, max(0, self._text.find(b"%"))) + 1
            raise UnreadableError("a !tag has a %-escape that is not UTF-8", line) from None

    def _value(self, event: Any, depth: int) -> Any:
        """Build the node that starts with this event, as a value. Numbers become what JSON makes of them."""
        value = self._node(event, depth)
        if type(value) is float or type(value) is int:
            try:
                return scalars.json_number(value)
            except ValueError as error:
                raise _error_at(event, str(error)) from None
        return value

    def _node(self, event: Any, depth: int) -> Any:
        """Build the node that starts with this event, as a key or a value, and deal with anchors."""
        self._nodes += 1
        if self._nodes > self._bounds.nodes:
            raise _error_at(event, self._bounds.too_wide)
        if type(event) is ScalarEvent and event.anchor is None and event.tag is None:  # Nearly all are.
            self._size += _NODE_BYTES + len(event.value)
            return self._resolve(event.value) if event.implicit[0] else event.value
        if type(event) is AliasEvent:
            return self._alias(event, depth)
        if event.anchor is None:
            return self._content(event, depth)
        # An anchor's size and height are kept so that an alias is charged without being expanded.
        size_before = self._size
        deepest_before = self._deepest
        self._anchors[event.anchor] = None
        self._deepest = depth - 1
        value = self._content(event, depth)
        if self._anchors[event.anchor] is None:  # If it was defined again inside, the latest wins.
            self._anchors[event.anchor] = _Anchored(value, self._size - size_before, self._deepest - depth)
        self._deepest = max(self._deepest, deepest_before)
        return value

    def _content(self, event: Any, depth: int) -> Any:
        """Build a scalar, a mapping or a list."""
        if type(event) is ScalarEvent:
            self._size += _NODE_BYTES + len(event.value)
            if event.tag is None:
                return self._resolve(event.value) if event.implicit[0] else event.value
            try:
                return scalars.resolve_tagged(event.tag, event.value)
            except ValueError as error:
                raise _error_at(event, str(error)) from None
        self._size += _NODE_BYTES
        self._descend(event, depth)
        if type(event) is MappingStartEvent:
            return self._mapping(depth + 1)
        entries = []
        while type(event := self._next_event()) is not SequenceEndEvent:
            entries.append(self._value(event, depth + 1))
        return entries

    def _mapping(self, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        merged: set[str] = set()
        while type(event := self._next_event()) is not MappingEndEvent:
            key = self._node(event, depth)
            if key == "<<" and _is_merge_key(event):
                merged |= self._merge(mapping, depth)
                continue
            if type(key) is not str:
                try:
                    key = scalars.json_key(key)
                except ValueError as error:
                    raise _error_at(event, str(error)) from None
            if key in mapping and key not in merged and len(self.repeated_keys) < limits.REMARKS:
                self.repeated_keys.append(RepeatedKey(mapping, key, event.start_mark.line + 1))
            mapping[key] = self._value(self._next_event(), depth)
        return mapping

    def _merge(self, mapping: dict[str, Any], depth: int) -> set[str]:
        """Merge the value of a << key into the mapping, and return the keys that it has set.

        Unlike in the YAML specification, a merge overwrites the keys written above it.
        """
        event = self._next_event()
        value = self._node(event, depth)
        sources = value if isinstance(value, list) else [value]
        if not all(isinstance(source, dict) for source in sources):
            raise _error_at(event, "<< takes a mapping or a list of mappings")
        for source in reversed(sources):
            mapping.update(source)
        return {key for source in sources for key in source}

    def _alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self._anchors:
            raise _error_at(event, "an alias has no anchor; quote the value if it starts with *")
        anchored = self._anchors[event.anchor]
        if anchored is None:
            raise _error_at(event, "an anchor contains an alias to itself")
        self._size += anchored.size
        self.alias_allowance -= anchored.size
        if self.alias_allowance < 0:
            raise _error_at(event, f"aliases expand to more than {limits.ALIAS_BYTES // limits.MIB} MiB")
        self._descend(event, depth + anchored.height)
        return anchored.value

    def _descend(self, event: Any, depth: int) -> None:
        """Note that the document reaches this depth, and refuse one that is too deep."""
        if depth > self._deepest:
            if depth > limits.DEPTH:
                raise _error_at(event, limits.TOO_DEEP)
            self._deepest = depth


def _is_merge_key(event: Any) -> bool:
    return type(event) is ScalarEvent and (event.implicit[0] or event.tag == f"{scalars.TAG}merge")


def _error_at(event: Any, message: str) -> UnreadableError:
    return UnreadableError(message, event.start_mark.line + 1)


def _explain(error: yaml.YAMLError, text: bytes) -> UnreadableError:
    """Turn libyaml's error into advice, without the excerpt that str(error) adds, which may be secret."""
    if isinstance(error, yaml.reader.ReaderError):
        hint = "; UTF-16 needs a byte order mark" if b"\0" in text else ""
        return UnreadableError(f"not text: {error.reason}{hint}", text.count(b"\n", 0, error.position) + 1)
    assert isinstance(error, yaml.MarkedYAMLError)
    number = min(error.problem_mark.line if error.problem_mark else 0, text.count(b"\n") - 1)
    first = max(0, number - 1)
    rows = dict(enumerate(islice(io.BytesIO(text), first, number + 1), first))
    row = rows.get(number, b"")
    if b"\t" in row[: len(row) - len(row.lstrip(b" \t-"))]:
        return UnreadableError("a tab is used for indentation; YAML needs spaces", number + 1)
    if row.startswith(b"```"):
        return UnreadableError("a Markdown code fence was pasted in; remove it", number + 1)
    for suspect in rows:  # libyaml may notice this fault only on the next line.
        if re.search(rb"(^ *|[:-])\xc2\xa0", rows[suspect]):
            return UnreadableError("a no-break space (U+00A0) stands where YAML needs a space", suspect + 1)
    if error.problem == "found unknown escape character":
        advice = "write ' without one" if b"\\'" in row else "double it, or use single quotes"
        return UnreadableError(f"a backslash in double quotes starts no escape; {advice}", number + 1)
    if error.problem == "found unexpected ':'":
        return UnreadableError("inside { } or [ ], text that ends in a colon needs quotes", number + 1)
    if "nesting depth" in (error.problem or ""):  # libyaml looks ahead, so its own limit can come first.
        return UnreadableError(limits.TOO_DEEP, number + 1)
    if error.problem == "did not find expected <document start>":
        return UnreadableError("text after the end of a document; put a --- line before it", number + 1)
    began_earlier = error.problem in ("could not find expected ':'", "found unexpected end of stream")
    if began_earlier and error.context_mark:
        number = error.context_mark.line
    words = " ".join(filter(None, (error.problem, error.context)))
    return UnreadableError(f"not valid YAML: {words}", number + 1)
