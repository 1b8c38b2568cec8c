"""The status map in words."""

from collections import Counter
from collections.abc import Iterator, Sequence

from ztp_apply.model.outcome import Cause, Reason, State
from ztp_apply.status import Row, Verdict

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
    verb = _verb(row)
    if row.reason in _WOULD or row.reason.value == row.state.value or row.state is State.UNCHANGED:
        return f"{row.title}: {verb}" + (f": {row.message}" if row.message else "")
    has_place = row.reason in (Reason.UNREADABLE, Reason.BAD_ANNOTATION, Reason.INVALID)
    place = f" ({row.manifest.place})" if has_place and row.title != str(row.manifest.place) else ""
    return f"{row.title}: {verb}, {row.reason}: {row.message}{place}"


def progress(rows: list[Row]) -> str:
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
