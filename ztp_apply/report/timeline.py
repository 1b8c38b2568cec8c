"""Where a run's time went: its waves, and a bar for each."""

from collections.abc import Iterable
from typing import NamedTuple

from ztp_apply.model.duration import format_duration
from ztp_apply.status import Row, Span

_WIDTH = 30
_MOST_BARS = 100


class Wave(NamedTuple):
    number: int
    span: Span
    slowest: str  # the title of the object that took longest


def waves_of(spans: dict[int, Span], rows: Iterable[tuple[int, Row]], now: float) -> list[Wave]:
    """`rows` come with their waves. One that is unfinished will have taken longer than any that is done."""
    slowest: dict[int, tuple[tuple[bool, float], Row]] = {}
    for number, row in rows:
        weight = row.span.start is not None and not row.state.succeeded, row.span.seconds(now)
        if number not in slowest or weight > slowest[number][0]:
            slowest[number] = weight, row
    return [Wave(number, span, slowest[number][1].title) for number, span in spans.items()]


def draw(waves: list[Wave], whole: Span, now: float, tries: int) -> list[str]:
    """A wave that has not ended has an arrow for its tip."""
    if not waves or whole.start is None:
        return []
    origin, total = whole.start, whole.seconds(now)
    bars = [("start", Span(origin, waves[0].span.start), "waiting to start, and reading the payload")]
    bars += [(f"wave {wave.number}", wave.span, wave.slowest) for wave in waves[-_MOST_BARS:]]
    label_width = max(len(label) for label, _, _ in bars)
    lines = [f"TIMELINE: {_duration(total)}" + (f", in {tries} tries" if tries > 1 else "")]
    for label, span, slowest in bars:
        scale = _WIDTH / (total or 1)
        indent = min(_WIDTH - 1, round(Span(origin, span.start).seconds(now) * scale))
        length = max(1, min(_WIDTH - indent, round(span.seconds(now) * scale)))
        bar = " " * indent + "#" * (length - 1) + (">" if span.end is None else "#")
        lines.append(
            f"{label:<{label_width}}  |{bar:<{_WIDTH}}|  {_duration(span.seconds(now)):>7}  {slowest}"
        )
    return lines


def _duration(seconds: float) -> str:
    return format_duration(round(seconds, 1 if seconds < 10 else 0))
