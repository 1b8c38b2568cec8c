"""Reads and writes Go durations such as 1m30s, reads timestamps, and works out the pause between tries."""

import re
from datetime import datetime

_SECONDS = {"ns": 1e-9, "us": 1e-6, "\u00b5s": 1e-6, "\u03bcs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_PART = re.compile(rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_SECONDS)})")
_WHOLE = re.compile(rf"[-+]?(?:0|(?:{_PART.pattern})+)")
_LONGEST = 2**63 / 1e9  # Go counts nanoseconds in an int64.


def parse_duration(text: str) -> float:
    """Return the seconds in a duration. Raise ValueError for what Go's time.ParseDuration refuses."""
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in _PART.findall(text))
    if not _WHOLE.fullmatch(text) or seconds >= _LONGEST:
        raise ValueError(text)
    return -seconds if text.startswith("-") else seconds


def format_duration(seconds: float) -> str:
    """Return the seconds as a Go duration, such as 0.25s or 1h30m."""
    if round(seconds, 2) < 60:
        return f"{round(seconds, 2):g}s"
    minutes, whole_seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    parts = ((hours, "h"), (minutes, "m"), (whole_seconds, "s"))
    return "".join(f"{count}{unit}" for count, unit in parts if count)


def parse_timestamp(text: str) -> float:
    """Return a timestamp as seconds since 1970, or 0 if the text is not one."""
    try:
        return datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError):
        return 0


def backoff(failures: int, first: float, longest: float) -> float:
    """Return the pause after that many failures in a row. It starts at `first`, and doubles each time."""
    return min(longest, first * 2.0 ** min(failures - 1, 30))
