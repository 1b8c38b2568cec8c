"""Parses cluster versions and ranges of them, such as ">=4.16 <4.19"."""

import re
import sys
from typing import NamedTuple

Version = tuple[int, int, int]

_NUMBERS = r"v?([0-9]{1,9})(?:\.([0-9]{1,9}))?(?:\.([0-9]{1,9}))?(?:[-+][0-9A-Za-z.+-]*)?"
_BOUND = re.compile(rf"(>=|<=|==|>|<|=)?{_NUMBERS}")
_FIRST: Version = (0, 0, 0)
_LAST: Version = (sys.maxsize, 0, 0)


class VersionRange(NamedTuple):
    """The versions from `low` up to, but not including, `high`."""

    low: Version
    high: Version
    text: str

    def includes(self, version: Version) -> bool:
        return self.low <= version < self.high

    def overlaps(self, other: "VersionRange") -> bool:
        return max(self.low, other.low) < min(self.high, other.high)


def parse_version(text: str) -> Version | None:
    """Return the version, or None if the text is not one. A pre-release counts as its release."""
    found = re.fullmatch(_NUMBERS, text)
    return _padded([int(n) for n in found.groups() if n]) if found else None


def parse_range(text: str) -> VersionRange:
    """Return the range in which all bounds hold, or raise ValueError.

    A short version stands for its whole series, so <=4.18 includes 4.18.9.
    """
    without_gaps = re.sub(r"(?<=[<>=])\s+", "", text)
    bounds = [_parse_bound(bound) for bound in without_gaps.replace(",", " ").split() or [""]]
    low = max(low for low, _ in bounds)
    high = min(high for _, high in bounds)
    if low >= high:
        raise ValueError("is a range that no version can satisfy")
    return VersionRange(low, high, text)


def _parse_bound(text: str) -> tuple[Version, Version]:
    """Return the low and the high end of the range that one bound, such as >=4.16, allows."""
    found = _BOUND.fullmatch(text)
    if not found:
        raise ValueError('takes a range such as ">=4.16 <4.19"')
    operator, *digits = found.groups()
    numbers = [int(number) for number in digits if number]
    start = _padded(numbers)
    end = _padded([*numbers[:-1], numbers[-1] + 1])
    by_operator = {">=": (start, _LAST), ">": (end, _LAST), "<": (_FIRST, start), "<=": (_FIRST, end)}
    return by_operator.get(operator, (start, end))


def _padded(numbers: list[int]) -> Version:
    major, minor, patch = [*numbers, 0, 0][:3]
    return major, minor, patch
