"""This module puts the status map into words, and draws its waves as a timeline."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ztp_apply.model.duration import format_duration
from ztp_apply.model.outcome import Cause, Reason, State
from ztp_apply.status import Row, Span, Verdict

_WIDTH = 30
_MOST_BARS = 100
_WORST_FIRST = (State.FAILED, State.WAITING, State.PENDING, State.DIFFERS, State.SKIPPED)
_WOULD = {
    Reason.WOULD_CREATE: "would create",
    Reason.WOULD_MERGE: "would merge",
    Reason.WOULD_DELETE: "would delete",
}


def worst_first(rows: list[Row]) -> list[Row]:
    rank = {state: position for position, state in enumerate(_WORST_FIRST)}
    # If they do not all fit, a success with a warning is worth more than one without.
    return sorted(
        rows, key=lambda row: (row.state.succeeded and not row.warnings, rank.get(row.state, len(rank)))
    )


def unfinished(rows: list[Row]) -> list[Row]:
    return worst_first([row for row in rows if not row.state.succeeded])


def describe(row: Row) -> str:
    """Return one line on the row, with its place in the payload if the fault lies there."""
    verb = _verb(row)
    if row.reason in _WOULD or row.reason.value == row.state.value or row.state is State.UNCHANGED:
        return f"{row.title}: {verb}" + (f": {row.message}" if row.message else "")
    has_place = row.reason in (Reason.UNREADABLE, Reason.BAD_ANNOTATION, Reason.INVALID, Reason.UNKNOWN_FIELD)
    place = f" ({row.manifest.place})" if has_place and row.title != str(row.manifest.place) else ""
    return f"{row.title}: {verb}, {row.reason}: {row.message}{place}"


def progress(rows: list[Row]) -> str:
    """Return how many rows are done, and the reasons of the rest."""
    reasons = Counter(row.reason for row in rows if not row.state.succeeded)
    rest = ", ".join(f"{count} {reason}" for reason, count in reasons.most_common())
    return f"{len(rows) - reasons.total()} of {len(rows)} done" + (f"; the rest: {rest}" if rest else "")


def count_warnings(rows: list[Row], of_the_run: Sequence[Cause]) -> int:
    return len(of_the_run) + sum(len(row.warnings) for row in rows)


def describe_warnings(rows: list[Row], of_the_run: Sequence[Cause]) -> Iterator[str]:
    yield from (f"warning, {reason}: {message}" for reason, message in of_the_run)
    for row in rows:
        yield from (f"{row.title}: warning, {reason}: {message}" for reason, message in row.warnings)


def headline(verdict: Verdict, rows: list[Row], of_the_run: Sequence[Cause]) -> str:
    """Return the verdict's first line: the result, a tally of the rows, and what ended the run."""
    count = count_warnings(rows, of_the_run)
    warnings = f"; {count} warning{'s' if count > 1 else ''}" if count else ""
    tally = ", ".join(f"{count} {verb}" for verb, count in Counter(map(_verb, worst_first(rows))).items())
    done = f"{sum(row.state.succeeded for row in rows)} of {len(rows)} done" + (f" ({tally})" if rows else "")
    if verdict.succeeded:
        return f"Succeeded: {done}{warnings}"
    parts = [done if rows else verdict.cause.message]
    if (rows or verdict.ending != verdict.cause) and verdict.ending.reason is not Reason.FINISHED:
        parts.append(f"ended by {verdict.ending.reason}: {verdict.ending.message}")
    return f"Failed, {verdict.cause.reason}: {'; '.join(parts)}{warnings}"


def _verb(row: Row) -> str:
    if row.reason is Reason.ALREADY_ABSENT:
        return "already absent"
    return _WOULD.get(row.reason) or row.state.lower()


class Wave(NamedTuple):
    number: int
    span: Span
    slowest: str  # This is the title of the object that took longest.


def waves_of(spans: dict[int, Span], rows: Iterable[tuple[int, Row]], now: float) -> list[Wave]:
    """Return each wave with its slowest row. `rows` pairs each row with its wave's number.

    A row that is unfinished will have taken longer than any that is done.
    """
    slowest: dict[int, tuple[tuple[bool, float], Row]] = {}
    for number, row in rows:
        weight = row.span.start is not None and not row.state.succeeded, row.span.seconds(now)
        if number not in slowest or weight > slowest[number][0]:
            slowest[number] = weight, row
    return [Wave(number, span, slowest[number][1].title) for number, span in spans.items()]


def timeline(waves: list[Wave], whole: Span, now: float, tries: int) -> list[str]:
    """Return the lines of a chart with a bar for each wave. One that has not ended has an arrow for a tip."""
    if not waves or whole.start is None:
        return []
    origin = whole.start
    total = whole.seconds(now)
    bars = [("start", Span(origin, waves[0].span.start), "waiting to start, and reading the payload")]
    bars += [(f"wave {wave.number}", wave.span, wave.slowest) for wave in waves[-_MOST_BARS:]]
    label_width = max(len(label) for label, _, _ in bars)
    lines = [f"TIMELINE: {_duration(total)}" + (f", in {tries} tries" if tries > 1 else "")]
    for label, span, slowest in bars:
        scale = _WIDTH / (total or 1)
        indent = min(_WIDTH - 1, round(Span(origin, span.start).seconds(now) * scale))
        length = max(1, min(_WIDTH - indent, round(span.seconds(now) * scale)))
        bar = " " * indent + "#" * (length - 1) + (">" if span.end is None else "#")
        took = _duration(span.seconds(now))
        lines.append(f"{label:<{label_width}}  |{bar:<{_WIDTH}}|  {took:>7}  {slowest}")
    return lines


def _duration(seconds: float) -> str:
    return format_duration(round(seconds, 1 if seconds < 10 else 0))
