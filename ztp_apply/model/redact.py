"""Keeps secrets and control characters out of everything the Job prints or stores.

A payload can hold 32 MiB of Secrets, so they are not kept, and no message is searched for each of them.
Only hashes of their pieces are kept, and each stretch of a message is looked up among those.
"""

import base64
import json
import re
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from ztp_apply.model import names
from ztp_apply.model.objects import Json, mapping_at, text_at, walk

MASK = "[redacted]"
# Masking a value such as "1" or "admin" everywhere would wreck every message, so
# values shorter than this are masked only in messages about their own Secret.
_SHORT = 6
_PIECE = 64  # bytes; longer values are cut into pieces of this size
_BINARY_SHOWN = 1024  # bytes at the start of a value that is not text
# Go's ways of echoing a value that no search for the value itself would find.
_GO_BYTES = re.compile(r"\[\](?:byte|uint8)\{[^}]*\}?")
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_PERCENT = re.compile(rb"%[0-9a-f]{2}", re.IGNORECASE)
_BACKSLASH = re.compile(
    rb"\\(?:u[dD][89abAB][0-9a-fA-F]{2}\\u[0-9a-fA-F]{4}|u[0-9a-fA-F]{4}|U000[0-9a-fA-F]{5}"
    rb"|x[0-9a-fA-F]{2}|[abfnrtv\\'\"/])"
)
# Such a line of a configuration file, as `config:`, is only its structure, and would mask objects' names.
_BARE_KEY = re.compile(rb"(?:- )?[A-Za-z][A-Za-z_.-]{0,39}:")
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_SECTIONS = ("data", "stringData")
_FRAME = names.METADATA_FIELDS | {"apiVersion", "kind", "metadata", "type", "immutable", "status"}

Span = tuple[int, int]


class _Pieces:
    """A set of short byte strings at 8 bytes each. Threads may add to it while others search."""

    def __init__(self) -> None:
        self._hashes: dict[int, array[int]] = defaultdict(lambda: array("q"))
        # For pieces below the full size: which sizes there are, and where it is worth trying them.
        self._sizes: set[int] = set()
        self._starts = bytearray(2**20)

    def add(self, piece: bytes) -> None:
        if len(piece) < _PIECE:
            self._sizes.add(len(piece))
            self._starts[hash(piece[:_SHORT]) % len(self._starts)] = True
        code = hash(piece)
        bucket = self._hashes[code & 0xFFFF]
        if code not in bucket:
            bucket.append(code)

    def __contains__(self, piece: bytes) -> bool:
        code = hash(piece)
        return code in self._hashes.get(code & 0xFFFF, ())

    def spans(self, text: bytes) -> Iterator[Span]:
        sizes = (_PIECE, *self._sizes)
        for start in range(len(text) - _SHORT + 1):
            may_be_short = self._starts[hash(text[start : start + _SHORT]) % len(self._starts)]
            for size in sizes if may_be_short else (_PIECE,):
                if start + size <= len(text) and text[start : start + size] in self:
                    yield start, start + size


_known = _Pieces()


def remember(secret: str) -> None:
    for part in _parts(secret):
        if len(part) >= _SHORT:
            for start in range(0, len(part) - _PIECE, _PIECE):
                _known.add(part[start : start + _PIECE])
            _known.add(part[-_PIECE:])


def remember_secret(secret: Json) -> None:
    for value in secret_values(secret):
        remember(value)


def secret_values(secret: Json) -> set[str]:
    """The values of a Secret, as written and on the other side of base64, and whatever may be one."""
    values = slipped_values(secret) | {text_at(secret, "metadata", "annotations", LAST_APPLIED)}
    for value in mapping_at(secret, "stringData").values():
        if isinstance(value, str):
            values |= {value, base64.b64encode(_utf8(value)).decode()}
    for value in mapping_at(secret, "data").values():
        if isinstance(value, str):
            values |= {value, _from_base64(value)}
    return values - {""}


def slipped_values(secret: Json) -> set[str]:
    """What a slip may have made of a value: a number, a mapping, a list, a key, or a stray field."""
    values = set[str]()
    for level in (secret, mapping_at(secret, "metadata")):
        for key, value in level.items():
            if level is secret and key in _SECTIONS and isinstance(value, dict):
                for name, entry in value.items():
                    values.update(_slipped_key(name, entry), () if isinstance(entry, str) else _texts(entry))
            elif key not in _FRAME:
                values.update(() if key in _SECTIONS else _slipped_key(key, value), _texts(value))
    return values - {""}


def scrub(text: str, own_values: set[str] | None = None) -> str:
    """Mask every remembered secret, and `own_values` however short they are, also where they are escaped."""
    if not text:
        return text
    raw, spans = _utf8(text), list[Span]()
    own_parts = [part for value in own_values or () for part in _parts(value)]
    for view, offsets in _views(raw):
        found = (*_known.spans(view), *_own_spans(view, own_parts))
        spans += [(offsets[start], offsets[end]) for start, end in found]
    if spans:
        text = _masked(raw, spans).decode(errors="replace")
    return _GO_BYTES.sub(MASK, text)


def clean(text: str, most: int, own_values: set[str] | None = None) -> str:
    """Masked first: a secret that is cut in two would not be recognised."""
    return shorten(scrub(text, own_values), most)


def printable(text: str) -> str:
    """One line that cannot move a terminal's cursor or pass for another line."""
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def shorten(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 3] + "..."


def _utf8(text: str) -> bytes:
    return text.encode(errors="replace")


def _from_base64(text: str) -> str:
    data = b""
    with suppress(ValueError):  # then only the text as written can show
        data = base64.b64decode(text)
        return data.decode()
    return data[:_BINARY_SHOWN].decode(errors="replace")


def _slipped_key(key: str, value: Any) -> list[str]:
    """As in {password:hunter2} and {password: hunter,2}."""
    return [key] if value is None or not names.is_data_key(key) else []


def _texts(value: Any) -> Iterator[str]:
    """Every key and every scalar in it."""
    for path, entry in walk([value]):
        if isinstance(key := path[-1], str):
            yield key
        if not isinstance(entry, dict | list | None):
            yield entry if isinstance(entry, str) else json.dumps(entry)


def _parts(secret: str) -> list[bytes]:
    """Its lines, as a log may show any of them; and all of it, if some cannot be masked alone."""
    data = _utf8(secret)
    lines = [stripped for line in data.splitlines() if (stripped := line.strip())]
    if len(lines) == 1:
        return lines
    long = [line for line in lines if len(line) >= _SHORT and not _BARE_KEY.fullmatch(line)]
    return long if len(long) == len(lines) else [*long, data.strip()]


def _own_spans(text: bytes, parts: list[bytes]) -> Iterator[Span]:
    for part in (part for part in parts if part in text):
        pattern = re.escape(part) if len(part) >= _SHORT else rb"(?<![^\W_])%b(?![^\W_])" % re.escape(part)
        yield from (found.span() for found in re.finditer(pattern, text))


def _views(raw: bytes) -> Iterator[tuple[bytes, Sequence[int]]]:
    """The text as it is, and with the escapes of URLs, JSON and Go undone; with each byte's offset in it."""
    plain: tuple[bytes, Sequence[int]] = raw, range(len(raw) + 1)
    yield plain
    if _PERCENT.search(raw):
        yield _unescaped(*plain, _PERCENT)
    view = plain
    for _ in range(3):  # JSON in a Go string in JSON
        if _BACKSLASH.search(view[0]):
            view = _unescaped(*view, _BACKSLASH)
            yield view


def _unescaped(text: bytes, offsets: Sequence[int], escape: re.Pattern[bytes]) -> tuple[bytes, Sequence[int]]:
    result, moved, done = bytearray(), array("I"), 0
    for found in escape.finditer(text):
        meaning = _meaning(found[0])
        result += text[done : found.start()] + meaning
        moved.extend(offsets[done : found.start()])
        moved.extend([offsets[found.start()]] * len(meaning))
        done = found.end()
    moved.extend(offsets[done:])
    return bytes(result) + text[done:], moved


def _meaning(escape: bytes) -> bytes:
    if escape.startswith((b"%", b"\\x")):
        return bytes.fromhex(escape[-2:].decode())
    if escape.startswith((b"\\u", b"\\/")):
        return _utf8(json.loads(b'"%b"' % escape))
    return _utf8(escape.decode("unicode_escape"))


def _masked(raw: bytes, spans: list[Span]) -> bytes:
    result, done = bytearray(), 0
    for start, end in sorted(spans):
        if start > done or not result:
            result += raw[done:start] + MASK.encode()
        done = max(done, end)
    return bytes(result) + raw[done:]
