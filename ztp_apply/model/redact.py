"""Keeps secrets and control characters out of everything that the Job prints or stores.

A payload can hold 32 MiB of Secrets, so their values are not kept, and no message is searched for each of
them. `remember` cuts a value into lines and pieces, and keeps only their hashes. `scrub` looks up every
stretch of a message among those. A server often quotes a value with escapes, so the search is repeated in
each view of the message that has a layer of escapes undone. A view knows where each of its bytes came from,
so the mask goes onto the original text.
"""

import base64
import json
import re
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ztp_apply.model import names
from ztp_apply.model.objects import FRAME_FIELDS, Json, mapping_at, text_at, walk

MASK = "[redacted]"
# Masking a value such as "1" or "admin" everywhere would wreck every message, so
# values shorter than this are masked only in messages about their own Secret.
_SHORT = 6
_PIECE = 64  # Longer values are cut into pieces of this many bytes.
_BINARY_SHOWN = 1024  # Of a value that is not text, this many bytes at the start are masked.
_MOST_ESCAPE_LAYERS = 3  # A message can have JSON in a Go string in JSON.
# Go can echo a value as a list of bytes, which no search for the value itself would find.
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
# Any other field of a Secret, or of its metadata, may be a value that has slipped out of its section.
_HARMLESS_FIELDS = FRAME_FIELDS | names.METADATA_FIELDS | {"type", "immutable"}

Span = tuple[int, int]


class _View(NamedTuple):
    """A message with some of its escapes undone."""

    text: bytes
    offsets: Sequence[int]  # These give the place in the original of each byte, and of the end.


class _Pieces:
    """A set of short byte strings that keeps only an 8-byte hash of each.

    Threads may add to it while others search.
    """

    def __init__(self) -> None:
        self._hashes: dict[int, array[int]] = defaultdict(lambda: array("q"))
        # Pieces below the full size are costly to search for. These say which sizes there are, and, by a
        # hash of their first bytes, where it is worth trying them.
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
        """Yield the start and end of each stretch of the text that is in the set."""
        sizes = (_PIECE, *self._sizes)
        for start in range(len(text) - _SHORT + 1):
            may_be_short = self._starts[hash(text[start : start + _SHORT]) % len(self._starts)]
            for size in sizes if may_be_short else (_PIECE,):
                if start + size <= len(text) and text[start : start + size] in self:
                    yield start, start + size


_known = _Pieces()


def remember(secret: str) -> None:
    """Have `scrub` mask this value from now on, unless it is too short for that."""
    for part in _parts(secret):
        if len(part) >= _SHORT:
            for start in range(0, len(part) - _PIECE, _PIECE):
                _known.add(part[start : start + _PIECE])
            _known.add(part[-_PIECE:])


def remember_secret(secret: Json) -> None:
    """Have `scrub` mask the values of this Secret from now on."""
    for value in secret_values(secret):
        remember(value)


def secret_values(secret: Json) -> set[str]:
    """Return a Secret's values, both encoded and decoded, and whatever else in it may be a value."""
    values = slipped_values(secret) | {text_at(secret, "metadata", "annotations", LAST_APPLIED)}
    for value in mapping_at(secret, "stringData").values():
        if isinstance(value, str):
            values |= {value, base64.b64encode(_utf8(value)).decode()}
    for value in mapping_at(secret, "data").values():
        if isinstance(value, str):
            values |= {value, _from_base64(value)}
    return values - {""}


def slipped_values(secret: Json) -> set[str]:
    """Return what a typing slip may have made of a value: a number, mapping, list, key or stray field."""
    values = set[str]()
    for level in (secret, mapping_at(secret, "metadata")):
        for key, value in level.items():
            if level is secret and key in _SECTIONS and isinstance(value, dict):
                for name, entry in value.items():
                    values.update(_slipped_key(name, entry))
                    if not isinstance(entry, str):
                        values.update(_texts(entry))
            elif key not in _HARMLESS_FIELDS:
                values.update(_texts(value))
                if key not in _SECTIONS:
                    values.update(_slipped_key(key, value))
    return values - {""}


def scrub(text: str, own_values: set[str] | None = None) -> str:
    """Mask every remembered secret, and `own_values` however short they are, even where they are escaped."""
    if not text:
        return text
    raw = _utf8(text)
    spans: list[Span] = []
    own_parts = [part for value in own_values or () for part in _parts(value)]
    for view in _views(raw):
        found = (*_known.spans(view.text), *_own_spans(view.text, own_parts))
        spans += [(view.offsets[start], view.offsets[end]) for start, end in found]
    if spans:
        text = _masked(raw, spans).decode(errors="replace")
    return _GO_BYTES.sub(MASK, text)


def clean(text: str, most: int, own_values: set[str] | None = None) -> str:
    """Mask the text and then shorten it. A secret that was cut in two first would not be recognised."""
    return shorten(scrub(text, own_values), most)


def printable(text: str) -> str:
    """Escape control characters, so that the text cannot move a terminal's cursor or pass for two lines."""
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def shorten(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 3] + "..."


def _utf8(text: str) -> bytes:
    return text.encode(errors="replace")


def _from_base64(text: str) -> str:
    """Return the decoded text, the start of decoded binary data, or nothing if it is not base64."""
    try:
        data = base64.b64decode(text)
    except ValueError:
        return ""  # Only the text as it is written can show in a message.
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data[:_BINARY_SHOWN].decode(errors="replace")


def _slipped_key(key: str, value: Any) -> list[str]:
    """Return the key if it may be part of a value, as in {password:hunter2} and {password: hunter,2}."""
    return [key] if value is None or not names.is_data_key(key) else []


def _texts(value: Any) -> Iterator[str]:
    """Yield every key and every scalar in the value, as text."""
    for path, entry in walk([value]):
        if isinstance(path[-1], str):
            yield path[-1]
        if not isinstance(entry, dict | list | None):
            yield entry if isinstance(entry, str) else json.dumps(entry)


def _parts(secret: str) -> list[bytes]:
    """Return the parts of a secret to mask.

    These are its lines, as a log may show any of them, and all of it if some lines cannot be masked alone.
    """
    data = _utf8(secret)
    lines = [line.strip() for line in data.splitlines() if line.strip()]
    if len(lines) == 1:
        return lines
    maskable = [line for line in lines if len(line) >= _SHORT and not _BARE_KEY.fullmatch(line)]
    return maskable if len(maskable) == len(lines) else [*maskable, data.strip()]


def _own_spans(text: bytes, parts: list[bytes]) -> Iterator[Span]:
    """Yield where the parts are in the text. A short one counts only as a whole word."""
    for part in parts:
        if part not in text:
            continue
        pattern = re.escape(part) if len(part) >= _SHORT else rb"(?<![^\W_])%b(?![^\W_])" % re.escape(part)
        yield from (found.span() for found in re.finditer(pattern, text))


def _views(raw: bytes) -> Iterator[_View]:
    """Yield the text as it is, and with the escapes of URLs, JSON and Go undone."""
    plain = _View(raw, range(len(raw) + 1))
    yield plain
    if _PERCENT.search(raw):
        yield _unescaped(plain, _PERCENT)
    view = plain
    for _ in range(_MOST_ESCAPE_LAYERS):
        if _BACKSLASH.search(view.text):
            view = _unescaped(view, _BACKSLASH)
            yield view


def _unescaped(view: _View, escape: re.Pattern[bytes]) -> _View:
    """Return the view with one layer of these escapes undone."""
    text = bytearray()
    offsets = array("I")
    done = 0
    for found in escape.finditer(view.text):
        meaning = _meaning(found[0])
        text += view.text[done : found.start()] + meaning
        offsets.extend(view.offsets[done : found.start()])
        offsets.extend([view.offsets[found.start()]] * len(meaning))
        done = found.end()
    offsets.extend(view.offsets[done:])
    return _View(bytes(text) + view.text[done:], offsets)


def _meaning(escape: bytes) -> bytes:
    """Return the bytes that one escape stands for."""
    if escape.startswith((b"%", b"\\x")):
        return bytes.fromhex(escape[-2:].decode())
    if escape.startswith((b"\\u", b"\\/")):
        return _utf8(json.loads(b'"%b"' % escape))
    return _utf8(escape.decode("unicode_escape"))


def _masked(raw: bytes, spans: list[Span]) -> bytes:
    """Replace the spans by the mask. Those that touch or overlap get one mask together."""
    result = bytearray()
    done = 0
    for start, end in sorted(spans):
        if start > done or not result:
            result += raw[done:start] + MASK.encode()
        done = max(done, end)
    return bytes(result) + raw[done:]
