"""The status map in words."""

from collections import Counter

from ztp_apply.model.outcome import Reason, State
from ztp_apply.status import Row, Verdict

_WORST_FIRST = (State.FAILED, State.WAITING, State.PENDING, State.DIFFERS, State.SKIPPED)
_WOULD = {
    Reason.WOULD_CREATE: "would create",
    Reason.WOULD_MERGE: "would merge",
    Reason.WOULD_DELETE: "would delete",
}


def worst_first(rows: list[Row]) -> list[Row]:
    rank = {state: position for position, state in enumerate(_WORST_FIRST)}
    return sorted(rows, key=lambda row: rank.get(row.state, len(rank)))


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


def headline(verdict: Verdict, rows: list[Row]) -> str:
    tally = ", ".join(f"{count} {verb}" for verb, count in Counter(map(_verb, worst_first(rows))).items())
    done = f"{sum(row.state.succeeded for row in rows)} of {len(rows)} done" + (f" ({tally})" if rows else "")
    if verdict.succeeded:
        return f"Succeeded: {done}"
    parts = [done if rows else verdict.cause.message]
    if verdict.ending != verdict.cause and verdict.ending.reason is not Reason.FINISHED:
        parts.append(f"ended by {verdict.ending.reason}: {verdict.ending.message}")
    return f"Failed, {verdict.cause.reason}: {'; '.join(parts)}"


def _verb(row: Row) -> str:
    return _WOULD.get(row.reason) or row.state.lower()
