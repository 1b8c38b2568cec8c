"""Gives a YAML scalar the value that it has for kubectl, whose parser follows neither YAML 1.1 nor 1.2.

PyYAML's own resolver reads 0000:51:00.0 as 3060.0 and 2024-01-01 as a date, so it is not used.
"""

import base64
import codecs
import math
import re
import struct
from decimal import Decimal

Scalar = str | int | float | bool | None

TAG = "tag:yaml.org,2002:"
_INT64 = range(-(2**63), 2**63)

_WORDS: dict[str, Scalar] = {
    word: value
    for value, words in (
        (True, "y Y yes Yes YES true True TRUE on On ON"),
        (False, "n N no No NO false False FALSE off Off OFF"),
        (None, " ~ null Null NULL"),
        (math.nan, ".nan .NaN .NAN"),
        (math.inf, ".inf .Inf .INF +.inf +.Inf +.INF"),
        (-math.inf, "-.inf -.Inf -.INF"),
    )
    for word in words.split(" ")
}
_INTEGERS = (
    (re.compile(r"([-+]?)0[xX]([0-9a-fA-F]+)"), 16),
    (re.compile(r"([-+]?)0[bB]([01]+)"), 2),
    (re.compile(r"0b([-+])([01]+)"), 2),
    (re.compile(r"([-+]?)0[oO]?([0-7]+)"), 8),
    (re.compile(r"([-+]?)(0|[1-9][0-9]*)"), 10),
)
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_DOT_FLOAT = re.compile(r"\.[0-9]+(_[0-9]+)*([eE][-+]?[0-9]+(_[0-9]+)*)?")
_TYPE_OF_TAG = {f"{TAG}null": type(None), f"{TAG}bool": bool, f"{TAG}int": int, f"{TAG}float": float}

# Go replaces each byte of a bad UTF-8 sequence, where Python's own handler replaces all of them at once.
codecs.register_error("replace-each-byte", lambda error: ("\ufffd", getattr(error, "start", 0) + 1))


def resolve_plain(text: str) -> Scalar:
    """Return the value of an unquoted scalar without a tag."""
    if text in _WORDS:
        return _WORDS[text]
    first = text[0]
    if first == ".":
        return _finite_float(text, text) if _DOT_FLOAT.fullmatch(text) else text
    if first not in "0123456789+-":
        return text
    if first != "0" and len(text) < 19 and text.isascii() and text.isdigit():  # Most numbers are like this.
        return int(text)
    plain = text.replace("_", "")
    for pattern, base in _INTEGERS:
        found = pattern.fullmatch(plain)
        if not found:
            continue
        sign = found[1]
        digits = found[2].lstrip("0") or "0"
        if len(digits) <= 64:  # No longer one fits, and converting it could take long.
            number = int(sign + digits, base)
            if number in _INT64 or (not sign and number < 2**64):
                return number
    return _finite_float(plain, text) if _FLOAT.fullmatch(plain) else text


def resolve_tagged(tag: str, text: str) -> Scalar:
    """Return the value of a scalar with a tag such as !!int. Raise ValueError if it does not fit the tag."""
    if tag == f"{TAG}binary":
        try:
            data = base64.b64decode(re.sub(r"[\r\n]", "", text), validate=True)
        except ValueError:
            raise ValueError("a !!binary value is not base64") from None
        return data.decode(errors="replace-each-byte")
    wanted = _TYPE_OF_TAG.get(tag)
    if wanted is None:
        return text
    value = resolve_plain(text)
    if wanted is float and type(value) is int:
        return float(value)
    if type(value) is not wanted:
        raise ValueError(f"the value does not fit its !!{tag.removeprefix(TAG)} tag")
    return value


def json_number(number: int | float) -> int | float:
    """Return the number after its trip through Go's JSON.

    Whole floats become integers, and integers beyond 64 bits become floats.
    """
    if isinstance(number, int):
        return number if -(2**63) <= number < 2**63 else float(number)
    if not math.isfinite(number):
        raise ValueError("JSON has no infinity or NaN; quote the value if it is text")
    if not number.is_integer():
        return number
    whole = int(Decimal(repr(number)))  # Go writes the shortest digits, and pads them with zeros.
    return whole if whole in _INT64 else number


def json_key(key: object) -> str:
    """Return the text that a YAML key becomes in JSON. Raise ValueError for a null or a collection."""
    if isinstance(key, str):
        return key
    if isinstance(key, bool):
        return "true" if key else "false"
    if isinstance(key, int) and key in _INT64:
        return str(key)
    if isinstance(key, float):
        return _float32_text(key)
    hint = "is it an unquoted {{ template }}, or empty?"
    raise ValueError(f"a key must be text, a number or a boolean ({hint})")


def _finite_float(digits: str, otherwise: str) -> float | str:
    number = float(digits)
    return number if math.isfinite(number) else otherwise


def _float32(number: float) -> float:
    try:
        return float(struct.unpack("<f", struct.pack("<f", number))[0])
    except OverflowError:
        return math.copysign(math.inf, number)


def _float32_text(number: float) -> str:
    """Return Go's shortest %g form of the number in single precision."""
    single = _float32(number)
    if not math.isfinite(single):
        return {"inf": ".inf", "-inf": "-.inf", "nan": ".nan"}[str(single)]
    candidates = (f"{single:.{digits}e}" for digits in range(9))
    shortest = next(text for text in candidates if _float32(float(text)) == single)
    return format(Decimal(shortest), "f") if -4 <= int(shortest.partition("e")[2]) < 6 else shortest
