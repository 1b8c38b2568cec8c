"""Keeps secrets and control characters out of everything the Job prints or stores."""

import base64
import binascii
import json
import re
from collections.abc import Iterator
from urllib.parse import quote

from ztp_apply.model.objects import Json, mapping_at

MASK = "[redacted]"
# Masking a value such as "1" or "admin" everywhere would wreck every message, so
# values shorter than this are masked only in messages about their own Secret.
_SHORT = 6
# Go's ways of echoing a value that no search for the value itself would find.
_GO_BYTES = re.compile(r"\[\](?:byte|uint8)\{[^}]*\}?")
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")

_known: set[str] = set()


def remember(secret: str) -> None:
    _known.update(form for form in _spellings(secret) if len(form) >= _SHORT)


def remember_secret(secret: Json) -> None:
    for value in secret_values(secret):
        remember(value)


def secret_values(secret: Json) -> set[str]:
    """The values of a Secret, both as written and on the other side of base64."""
    values = set()
    for value in mapping_at(secret, "stringData").values():
        values |= {str(value), base64.b64encode(str(value).encode()).decode()}
    for value in mapping_at(secret, "data").values():
        values.add(str(value))
        try:
            values.add(base64.b64decode(str(value)).decode(errors="replace"))
        except (binascii.Error, ValueError):
            continue
    return values - {""}


def scrub(text: str, own_values: set[str] | None = None) -> str:
    """Mask every remembered secret, and `own_values` however short they are."""
    if not text:
        return text
    # tuple() copies in one step, while other threads may be adding.
    for secret in sorted((s for s in tuple(_known) if s in text), key=len, reverse=True):
        text = text.replace(secret, MASK)
    for value in own_values or ():
        for form in _spellings(value):
            if form in text:
                text = re.sub(rf"(?<![^\W_]){re.escape(form)}(?![^\W_])", MASK, text)
    return _GO_BYTES.sub(MASK, text)


def printable(text: str) -> str:
    """One line that cannot move a terminal's cursor or pass for another line."""
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def shorten(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 3] + "..."


def _spellings(secret: str) -> Iterator[str]:
    lines = [line.strip() for line in secret.splitlines()]
    for part in {secret, *(line for line in lines if len(line) >= _SHORT or len(lines) == 1)} - {""}:
        quoted = json.dumps(part, ensure_ascii=False)[1:-1]
        yield from (part, quoted, json.dumps(part)[1:-1], quote(part, safe="", errors="replace"))
        yield quoted.replace("<", r"\u003c").replace(">", r"\u003e").replace("&", r"\u0026")
