"""Cluster versions and ranges of them, such as ">=4.16 <4.19"."""

import re
import sys
from typing import NamedTuple

Version = tuple[int, int, int]

_NUMBERS = r"v?([0-9]{1,9})(?:\.([0-9]{1,9}))?(?:\.([0-9]{1,9}))?(?:[-+][0-9A-Za-z.+-]*)?"
_BOUND = re.compile(rf"(>=|<=|==|>|<|=)?{_NUMBERS}")
_FIRST: Version = (0, 0, 0)
_LAST: Version = (sys.maxsize, 0, 0)


class VersionRange(NamedTuple):
    low: Version  # included
    high: Version  # excluded
    text: str

    def includes(self, version: Version) -> bool:
        return self.low <= version < self.high

    def overlaps(self, other: "VersionRange") -> bool:
        return max(self.low, other.low) < min(self.high, other.high)


def parse_version(text: str) -> Version | None:
    """A pre-release counts as its release."""
    found = re.fullmatch(_NUMBERS, text)
    return _padded([int(n) for n in found.groups() if n]) if found else None


def parse_range(text: str) -> VersionRange:
    """All bounds must hold. A short version stands for its whole series: <=4.18 includes 4.18.9."""
    low, high = _FIRST, _LAST
    for bound in re.sub(r"(?<=[<>=])\s+", "", text).replace(",", " ").split() or [""]:
        found = _BOUND.fullmatch(bound)
        if not found:
            raise ValueError('takes a range such as ">=4.16 <4.19"')
        numbers = [int(n) for n in found.groups()[1:] if n]
        start, end = _padded(numbers), _padded([*numbers[:-1], numbers[-1] + 1])
        by_operator = {">=": (start, _LAST), ">": (end, _LAST), "<": (_FIRST, start), "<=": (_FIRST, end)}
        bound_low, bound_high = by_operator.get(found[1], (start, end))
        low, high = max(low, bound_low), min(high, bound_high)
    if low >= high:
        raise ValueError("is a range that no version can satisfy")
    return VersionRange(low, high, text)


def _padded(numbers: list[int]) -> Version:
    major, minor, patch = [*numbers, 0, 0][:3]
    return major, minor, patch
