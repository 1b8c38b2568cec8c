"""Splits a file or a ConfigMap's key into documents the way kubectl does.

The text is cut at its --- lines before any parser sees it, so one broken document spoils no other. A first
piece that starts with { is read as a stream of JSON values, and everything else as YAML. Each Document keeps
its own text, so that a finding can be given a line number later, when there is one to report.
"""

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
_ONLY_COMMENTS = re.compile(rb"(?: *+(?:#[ -~]*+)?\n)*+")
_DIRECTIVES = re.compile(rb"(?:[ \t]*+(?:#.*+)?\n)*+(?:%.*+\n)++")
_BLOCK_SIZE = 256 * 1024
_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_JSON_START = re.compile(rb"\s*\{")
_JSON_COMMENT = re.compile(rb"\s*/[/*]")
_LITERAL_START = re.compile(rb":\s+\|[-+0-9]*\s*(#.*)?$")


@dataclass
class Document:
    """One parsed document, and where it stands in its source."""

    source: Source
    text: bytes  # This is the piece of the source that holds the document.
    lines_above: int  # The source has this many lines above `text`.
    line: int  # The document starts on this line of `text`.
    value: Any
    repeats: list[Remark] = field(default_factory=list)  # These are about keys that appear twice.
    bounds: limits.InputLimits = field(default=limits.PAYLOAD, repr=False)
    _line_index: LineIndex | None = field(default=None, repr=False)
    _text_lines: list[bytes] | None = field(default=None, repr=False)

    def objects(self) -> Iterator[tuple[FieldPath, Any]]:
        """Yield the document, or the items of a List, each with its path in the document."""
        return _flatten(self.value, (), self.bounds)

    def place(self, path: FieldPath = ()) -> Place:
        """Return where the field is, or else its nearest parent."""
        return self.source.place(self.lines_above + self._line_of(path))

    def holds_literal(self, path: FieldPath) -> bool:
        """Return True if the value is a | block, whose lines are those of the file."""
        if self._text_lines is None:
            self._text_lines = self.text.split(b"\n")
        line = self._line_of(path)
        return bool(_LITERAL_START.search(b"".join(self._text_lines[line - 1 : line])))

    def judges(self, path: FieldPath) -> bool:
        """Return True if the field's real value is known. A subclass says no under a Policy's template."""
        return True

    def finding(self, remark: Remark, below: FieldPath = ()) -> Finding:
        """Turn a remark about the object at `below` into a finding with its place."""
        if remark.line:
            place = self.source.place(self.lines_above + remark.line)
        else:
            place = self.place(below + remark.path)
        return Finding(place, remark.level, remark.message, remark.code)

    def _line_of(self, path: FieldPath) -> int:
        if not path:
            return self.line
        if self._line_index is None:
            self._line_index = LineIndex(self.text, self.line)
        return self._line_index.line_of(path)


class DocumentReader:
    """Reads the sources of one payload, which share one allowance for YAML aliases."""

    def __init__(self, bounds: limits.InputLimits = limits.PAYLOAD) -> None:
        self._bounds = bounds
        self._alias_allowance = limits.ALIAS_BYTES

    def read(self, source: Source) -> Iterator[Document | Finding]:
        """Yield every document that is not empty, and a finding for each that cannot be parsed."""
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
                has_warned = True
                first_bad_byte = text.find("\ufffd".encode())
                line = above + text.count(b"\n", 0, first_bad_byte) + 1
                message = "not UTF-8: the bad bytes are read as U+FFFD"
                yield Finding(source.place(line), Level.WARNING, message, Code.NOT_UTF8)
            if len(text) > self._bounds.size:
                yield Finding(source.place(above + 1), Level.ERROR, self._bounds.too_long, Code.TOO_LARGE)
            elif not above and _JSON_START.match(text):
                yield from self._read_json(source, text)
            else:
                yield from self._read_yaml(source, text, above)

    def _read_json(self, source: Source, text: bytes) -> Iterator[Document | Finding]:
        """Yield the JSON values at the start of the text, and then the rest of it as YAML."""
        stream = json_values.JsonStream(text, self._bounds)
        try:
            for line, own_text, value, repeats in stream.values():
                yield Document(source, own_text, line - 1, 1, value, repeats, self._bounds)
        except UnreadableError as error:
            yield Finding(source.place(error.line), Level.ERROR, str(error))
        else:
            if stream.rest:
                yield from self._read_yaml(source, stream.rest, text.count(b"\n") - stream.rest.count(b"\n"))

    def _read_yaml(self, source: Source, text: bytes, above: int) -> Iterator[Document | Finding]:
        comment = _JSON_COMMENT.match(text)
        if comment:
            yield Finding(source.place(above + comment[0].count(b"\n") + 1), Level.ERROR, json_values.COMMENT)
            return
        builder = ValueBuilder(text, self._alias_allowance, self._bounds)
        # Documents that are no mapping are held back. If an error follows, they are part of that mistake.
        stray: list[Document] = []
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
    """Return the data as valid UTF-8, or the same object if it already is.

    It is converted in blocks, as decoded text can take four bytes for each character.
    """
    blocks = (data[start : start + _BLOCK_SIZE] for start in range(0, len(data), _BLOCK_SIZE))
    text = b"".join(part.encode() for part in codecs.iterdecode(blocks, encoding, errors))
    return data if text == data else text


def _flatten(value: Any, path: FieldPath, bounds: limits.InputLimits) -> Iterator[tuple[FieldPath, Any]]:
    """Yield the value, or each item if it is a List. The items of a typed list inherit its kind."""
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
    """Yield the number of lines above each piece between --- lines, and the piece, or None if too long."""
    start = len(codecs.BOM_UTF8) if text.startswith(codecs.BOM_UTF8) else 0
    above = 0
    for separator in chain(_SEPARATOR.finditer(text), [None]):
        end = separator.start() if separator else len(text)
        if end - start > most:
            yield above, None
            lines = text.count(b"\n", start, end)
        else:
            piece = _with_plain_line_ends(text[start:end])
            if separator and _DIRECTIVES.fullmatch(piece):  # A %YAML line belongs to the next piece.
                continue
            if not _ONLY_COMMENTS.fullmatch(piece):
                yield above, piece
            lines = piece.count(b"\n")
        start = separator.end() if separator else end
        above += lines + 1


def _with_plain_line_ends(text: bytes) -> bytes:
    """Return the text with a newline at the end of each line, and no carriage returns."""
    if b"\r" in text:
        text = text.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    # kubectl ends the last line too, which shows at the end of a block scalar.
    return text + b"\n" if text and not text.endswith(b"\n") else text
