"""Time: Go durations, such as 90s or 1m30s, timestamps, and the pause between tries."""

import re
from datetime import datetime

_SECONDS = {"ns": 1e-9, "us": 1e-6, "\u00b5s": 1e-6, "\u03bcs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_PART = re.compile(rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_SECONDS)})")
_WHOLE = re.compile(rf"[-+]?(?:0|(?:{_PART.pattern})+)")
_LONGEST = 2**63 / 1e9


def parse_duration(text: str) -> float:
    """Seconds. Raises ValueError for anything that Go's time.ParseDuration refuses."""
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in _PART.findall(text))
    if not _WHOLE.fullmatch(text) or seconds >= _LONGEST:
        raise ValueError(text)
    return -seconds if text.startswith("-") else seconds


def format_duration(seconds: float) -> str:
    if round(seconds, 2) < 60:
        return f"{round(seconds, 2):g}s"
    minutes, rest = divmod(round(seconds), 60)
    parts = zip((*divmod(minutes, 60), rest), "hms", strict=True)
    return "".join(f"{count}{unit}" for count, unit in parts if count)


def parse_timestamp(text: str) -> float:
    """Seconds since 1970; 0 for what is not a time."""
    try:
        return datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError):
        return 0


def backoff(failures: int, first: float, longest: float) -> float:
    """The pause after that many failures in a row. It starts at `first`, and doubles each time."""
    return min(longest, first * 2.0 ** min(failures - 1, 30))
