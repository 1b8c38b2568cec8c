"""Splits a file or key into documents the way kubectl does, so one broken document spoils no other."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from ztp_apply.model.objects import FieldPath, text_at
from ztp_apply.payload import json_values, limits
from ztp_apply.payload.findings import Code, Finding, Level, Place, Remark, UnreadableError
from ztp_apply.payload.positions import LineIndex, remarks_on
from ztp_apply.payload.sources import Source
from ztp_apply.payload.yaml_values import ValueBuilder

# A comment ends at any of YAML's line breaks. After U+0085, U+2028 or U+2029 the parser finds the --- itself.
_SEPARATOR = re.compile(
    rb"---(?<![^\r\n]---)[ \t]*(?:#(?:(?!\xc2\x85|\xe2\x80[\xa8\xa9])[^\r\n])*+)?"
    rb"(?:\r?\r\n|\r|\n|\Z)(?:\xef\xbb\xbf)?"
)
_NOTHING = re.compile(rb"(?: *+(?:#[ -~]*+)?\n)*+")
_DIRECTIVES = re.compile(rb"(?:[ \t]*+(?:#.*+)?\n)*+(?:%.*+\n)++")
_BLOCK = 256 * 1024
_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_JSON_START = re.compile(rb"\s*\{")
_JSON_COMMENT = re.compile(rb"\s*/[/*]")
_LITERAL_START = re.compile(rb":\s+\|[-+0-9]*\s*(#.*)?$")


@dataclass
class Document:
    source: Source
    text: bytes
    lines_above: int
    line: int
    value: Any
    repeats: list[Remark] = field(default_factory=list)
    bounds: limits.InputLimits = field(default=limits.PAYLOAD, repr=False)
    _lines: LineIndex | None = field(default=None, repr=False)
    _rows: list[bytes] | None = field(default=None, repr=False)

    def objects(self) -> Iterator[tuple[FieldPath, Any]]:
        """Itself, or the items of a List."""
        return _flatten(self.value, (), self.bounds)

    def place(self, path: FieldPath = ()) -> Place:
        """Where the field is, or else its nearest parent. Lines are indexed only when first asked for."""
        return self.source.place(self.lines_above + self._line_of(path))

    def holds_literal(self, path: FieldPath) -> bool:
        """Whether the value is a | block, whose lines are those of the file."""
        if self._rows is None:
            self._rows = self.text.split(b"\n")
        line = self._line_of(path)
        return bool(_LITERAL_START.search(b"".join(self._rows[line - 1 : line])))

    def judges(self, path: FieldPath) -> bool:
        """False where the field's real value is not known yet, as under a Policy's template."""
        return True

    def finding(self, remark: Remark, below: FieldPath = ()) -> Finding:
        """For a remark about the object at `below`."""
        if remark.line:
            place = self.source.place(self.lines_above + remark.line)
        else:
            place = self.place(below + remark.path)
        return Finding(place, remark.level, remark.message, remark.code)

    def _line_of(self, path: FieldPath) -> int:
        if not path:
            return self.line
        if self._lines is None:
            self._lines = LineIndex(self.text, self.line)
        return self._lines.line_of(path)


class DocumentReader:
    def __init__(self, bounds: limits.InputLimits = limits.PAYLOAD) -> None:
        self._bounds = bounds
        self._alias_allowance = limits.ALIAS_BYTES

    def read(self, source: Source) -> Iterator[Document | Finding]:
        """Every document that is not empty, and a finding for each that cannot be parsed."""
        if source.problem:
            yield Finding(source.place(), Level.ERROR, source.problem)
            return
        try:
            is_utf16 = source.data.startswith(_UTF16_MARKS)
            data = _as_utf8(source.data, "utf-16", "strict") if is_utf16 else source.data
        except UnicodeDecodeError:
            yield Finding(source.place(), Level.ERROR, "the UTF-16 text is damaged or cut short")
            return
        has_warned = False
        for above, piece in _pieces(data, self._bounds.size):
            if piece is None:
                yield Finding(source.place(above + 1), Level.ERROR, self._bounds.too_long, Code.TOO_LARGE)
                continue
            text = piece if piece.isascii() else _as_utf8(piece, "utf-8", "replace")
            if text is not piece and not has_warned:
                has_warned, line = True, above + text.count(b"\n", 0, text.find("\ufffd".encode())) + 1
                message = "not UTF-8: the bad bytes are read as U+FFFD"
                yield Finding(source.place(line), Level.WARNING, message, Code.NOT_UTF8)
            if len(text) > self._bounds.size:
                yield Finding(source.place(above + 1), Level.ERROR, self._bounds.too_long, Code.TOO_LARGE)
            elif not above and _JSON_START.match(text):
                yield from self._json(source, text)
            else:
                yield from self._yaml(source, text, above)

    def _json(self, source: Source, text: bytes) -> Iterator[Document | Finding]:
        stream = json_values.JsonStream(text, self._bounds)
        try:
            for line, own_text, value, repeats in stream.values():
                yield Document(source, own_text, line - 1, 1, value, repeats, self._bounds)
        except UnreadableError as error:
            yield Finding(source.place(error.line), Level.ERROR, str(error))
        else:
            if stream.rest:
                yield from self._yaml(source, stream.rest, text.count(b"\n") - stream.rest.count(b"\n"))

    def _yaml(self, source: Source, text: bytes, above: int) -> Iterator[Document | Finding]:
        if comment := _JSON_COMMENT.match(text):
            yield Finding(source.place(above + comment[0].count(b"\n") + 1), Level.ERROR, json_values.COMMENT)
            return
        builder = ValueBuilder(text, self._alias_allowance, self._bounds)
        stray: list[Document] = []  # text before an error is part of the same mistake
        try:
            for line, value in builder.documents():
                self._alias_allowance = builder.alias_allowance
                repeats = remarks_on(value, builder.repeated_keys)
                document = Document(source, text, above, line, value, repeats, self._bounds)
                builder.repeated_keys.clear()
                if isinstance(value, dict):
                    yield document
                elif value is not None and len(stray) < limits.REMARKS:
                    stray.append(document)
        except UnreadableError as error:
            yield Finding(source.place(above + error.line), Level.ERROR, str(error))
        else:
            yield from stray


def _as_utf8(data: bytes, encoding: str, errors: str) -> bytes:
    """In blocks, as decoded text can take four bytes per character."""
    blocks = (data[start : start + _BLOCK] for start in range(0, len(data), _BLOCK))
    text = b"".join(part.encode() for part in codecs.iterdecode(blocks, encoding, errors))
    return data if text == data else text


def _flatten(value: Any, path: FieldPath, bounds: limits.InputLimits) -> Iterator[tuple[FieldPath, Any]]:
    kind = text_at(value, "kind")
    is_list = kind == "List" or (kind.endswith("List") and "items" in value)
    if not is_list or not isinstance(value.get("items", ""), list | None):
        yield path, value
        return
    if len(value["items"] or ()) > bounds.objects:
        raise limits.PayloadRefusedError(bounds.too_many)
    for index, item in enumerate(value["items"] or ()):
        if isinstance(item, dict) and kind != "List" and not item.get("kind") and not item.get("apiVersion"):
            item = {**item, "apiVersion": value.get("apiVersion"), "kind": kind.removesuffix("List")}
        yield from _flatten(item, (*path, "items", index), bounds)


def _pieces(text: bytes, most: int) -> Iterator[tuple[int, bytes | None]]:
    """The text between --- lines, or None if too long, with the number of lines above each piece."""
    start = len(codecs.BOM_UTF8) if text.startswith(codecs.BOM_UTF8) else 0
    above = 0
    for separator in chain(_SEPARATOR.finditer(text), [None]):
        end = separator.start() if separator else len(text)
        if end - start > most:
            yield above, None
            lines = text.count(b"\n", start, end)
        else:
            piece = _with_plain_line_ends(text[start:end])
            if separator and _DIRECTIVES.fullmatch(piece):
                continue
            if not _NOTHING.fullmatch(piece):
                yield above, piece
            lines = piece.count(b"\n")
        start, above = separator.end() if separator else end, above + lines + 1


def _with_plain_line_ends(text: bytes) -> bytes:
    if b"\r" in text:
        text = text.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    # kubectl ends the last line too, which shows at the end of a block scalar.
    return text + b"\n" if text and not text.endswith(b"\n") else text
