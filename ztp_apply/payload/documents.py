"""Splits a file or key into documents the way kubectl does, so one broken document spoils no other."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ztp_apply.model.objects import FieldPath, text_at
from ztp_apply.payload import limits
from ztp_apply.payload.findings import Code, Finding, Level, Place, Remark, UnreadableError
from ztp_apply.payload.json_values import JsonStream
from ztp_apply.payload.repeats import remarks_on
from ztp_apply.payload.sources import Source
from ztp_apply.payload.yaml_values import ValueBuilder, index_lines

_SEPARATOR = re.compile(rb"^---[ \t\r]*(?:#.*)?\n(?:\xef\xbb\xbf)?", re.MULTILINE)
_NOTHING = re.compile(rb"(?: *+(?:#[ -~]*+)?\n)*+")
_DIRECTIVES = re.compile(rb"(?:[ \t]*+(?:#.*+)?\n)*+(?:%.*+\n)++")
_INDEXED_DEPTH = 16


@dataclass
class Document:
    source: Source
    text: bytes
    lines_above: int
    line: int
    value: Any
    repeats: list[Remark] = field(default_factory=list)
    _lines: dict[FieldPath, int] | None = field(default=None, repr=False)

    def objects(self) -> Iterator[tuple[FieldPath, Any]]:
        """Itself, or the items of a List."""
        return _flatten(self.value, ())

    def place(self, path: FieldPath = ()) -> Place:
        """Where the field is, or else its nearest parent. Lines are indexed only when first asked for."""
        if path and self._lines is None:
            self._lines = index_lines(self.text, _INDEXED_DEPTH)
        lines = self._lines or {}
        while path and path not in lines:
            path = path[:-1]
        return self.source.place(self.lines_above + (lines[path] if path else self.line))

    def judges(self, path: FieldPath) -> bool:
        """False where the field's real value is not known yet, as under a Policy's template."""
        return True

    def finding(self, remark: Remark, below: FieldPath = ()) -> Finding:
        """For a remark about the object at `below`."""
        place = (
            self.source.place(self.lines_above + remark.line)
            if remark.line
            else self.place(below + remark.path)
        )
        return Finding(place, remark.level, remark.message, remark.code)


class DocumentReader:
    def __init__(self) -> None:
        self._alias_allowance = limits.ALIAS_BYTES

    def read(self, source: Source) -> Iterator[Document | Finding]:
        """Every document that is not empty, and a finding for each that cannot be parsed."""
        if source.problem:
            yield Finding(source.place(), Level.ERROR, source.problem)
            return
        text, is_clean = _as_utf8(source.data)
        if not is_clean:
            line = text.count(b"\n", 0, text.find("\ufffd".encode())) + 1
            yield Finding(
                source.place(line),
                Level.WARNING,
                "not UTF-8: the bad bytes are read as U+FFFD",
                Code.NOT_UTF8,
            )
        if re.match(rb"\s*\{", text):
            yield from self._json(source, text)
        else:
            yield from self._yaml(source, text, 0)

    def _json(self, source: Source, text: bytes) -> Iterator[Document | Finding]:
        stream = JsonStream(text)
        try:
            for line, own_text, value, repeats in stream.values():
                yield Document(source, own_text, line - 1, 1, value, repeats)
        except UnreadableError as error:
            yield Finding(source.place(error.line), Level.ERROR, str(error))
        else:
            yield from self._yaml(source, stream.rest, text.count(b"\n") - stream.rest.count(b"\n"))

    def _yaml(self, source: Source, text: bytes, lines_above: int) -> Iterator[Document | Finding]:
        for offset, piece in _pieces(text):
            above = lines_above + offset
            builder = ValueBuilder(piece, self._alias_allowance)
            found: list[Document | Finding] = []
            try:
                for line, value in builder.documents():
                    self._alias_allowance = builder.alias_allowance
                    repeats = remarks_on(value, builder.repeated_keys)
                    builder.repeated_keys.clear()
                    if value is not None:
                        found.append(Document(source, piece, above, line, value, repeats))
            except UnreadableError as error:
                # Stray text before the error is part of the same mistake.
                found = [item for item in found if isinstance(item, Finding) or isinstance(item.value, dict)]
                found.append(Finding(source.place(above + error.line), Level.ERROR, str(error)))
            yield from found


def _flatten(value: Any, path: FieldPath) -> Iterator[tuple[FieldPath, Any]]:
    kind = text_at(value, "kind")
    is_list = kind == "List" or (kind.endswith("List") and "items" in value)
    if not is_list or not isinstance(value.get("items", ""), list | None):
        yield path, value
        return
    if len(value["items"] or ()) > limits.OBJECTS:
        raise limits.PayloadRefusedError(limits.TOO_MANY)
    for index, item in enumerate(value["items"] or ()):
        if isinstance(item, dict) and kind != "List" and not item.get("kind") and not item.get("apiVersion"):
            item = {**item, "apiVersion": value.get("apiVersion"), "kind": kind.removesuffix("List")}
        yield from _flatten(item, (*path, "items", index))


def _as_utf8(data: bytes) -> tuple[bytes, bool]:
    """And whether every byte was valid."""
    if data.isascii():
        return data, True
    encoding = "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"

    def recode(errors: str) -> bytes:  # in blocks, as decoded text can take four bytes per character
        blocks = (data[start : start + limits.MIB] for start in range(0, len(data), limits.MIB))
        text = b"".join(part.encode() for part in codecs.iterdecode(blocks, encoding, errors))
        return data if text == data else text

    try:
        return recode("strict"), True
    except UnicodeDecodeError:
        return recode("replace"), False


def _pieces(text: bytes) -> Iterator[tuple[int, bytes]]:
    """The text between --- lines, with the number of lines above each piece."""
    text = text.replace(b"\r\n", b"\n")
    if not text.endswith(b"\n"):
        text += b"\n"  # as kubectl does, which shows at the end of a block scalar
    start = lines_above = 0
    for separator in _SEPARATOR.finditer(text):
        piece = text[start : separator.start()]
        if _DIRECTIVES.fullmatch(piece):
            continue
        if not _NOTHING.fullmatch(piece):
            yield lines_above, piece
        start, lines_above = separator.end(), lines_above + piece.count(b"\n") + 1
    if not _NOTHING.fullmatch(text, start):
        yield lines_above, text[start:]
