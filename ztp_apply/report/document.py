"""The content of the status ConfigMap, format version 1. docs/status.md is its specification."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from ztp_apply.model import redact
from ztp_apply.model.objects import Json
from ztp_apply.model.outcome import Cause, State
from ztp_apply.report import summary
from ztp_apply.report.log import timestamp
from ztp_apply.report.summary import Wave
from ztp_apply.status import Row, Span, Verdict, culprit

# Together these stay well under a ConfigMap's 1 MiB.
_OBJECTS_BYTES = 780_000
_TABLE_BYTES = 100_000
_WARNING_BYTES = 20_000
_MOST_WAVES = 200
_LONGEST_CELL = 100
_LONGEST_SHORT_MESSAGE = 300


class Conditions:
    def __init__(self) -> None:
        self._by_type: dict[str, Json] = {}

    def set(self, condition_type: str, status: str, cause: Cause, now: float) -> None:
        before = self._by_type.get(condition_type, {})
        since = before["lastTransitionTime"] if before.get("status") == status else timestamp(now)
        self._by_type[condition_type] = {
            "type": condition_type,
            "status": status,
            "reason": cause.reason,
            "message": cause.message,
            "lastTransitionTime": since,
        }

    def snapshot(self) -> list[Json]:
        return list(self._by_type.values())


@dataclass(frozen=True)
class Snapshot:
    """The status at one moment. The main thread takes it, and another thread renders it."""

    started_at: float
    taken_at: float
    cause: Cause
    verdict: Verdict | None
    digest: str | None
    conditions: list[Json]
    rows: list[Row]
    warnings: tuple[Cause, ...] = ()
    settings: str = ""  # This is their fingerprint.
    since: float | None = None  # The cause began at this time.
    waves: tuple[Wave, ...] = ()
    # The next two cover all tries at this payload.
    whole: Span = field(default_factory=Span)
    tries: int = 1
    default_namespace: str = ""

    @property
    def title(self) -> str:
        """Return the title of the object that the cause is about, if any."""
        row = culprit(self.rows, self.cause.reason)
        return _short(row.title) if row else ""


def object_fields(row: Row) -> Json:
    manifest = row.manifest
    return {
        "apiVersion": manifest.api_version,
        "kind": manifest.kind,
        "namespace": row.namespace,
        "name": manifest.name,
        "source": manifest.place.source,
        "line": manifest.place.line,
        "state": row.state,
        "reason": row.reason,
        "message": row.message,
        "warnings": _entries(row.warnings),
    }


def render(snapshot: Snapshot, reserved: int = 0) -> dict[str, str]:
    """Return the ConfigMap's data. The list of objects is cut to leave `reserved` bytes for the record."""
    verdict = snapshot.verdict
    rows = summary.worst_first(snapshot.rows)
    result = "Running" if verdict is None else "Succeeded" if verdict.succeeded else "Failed"
    entries = (_compact(object_fields(row) | _times(row.span)) for row in rows)
    objects = _as_many_as_fit(entries, _OBJECTS_BYTES - reserved)
    states = Counter(row.state for row in rows)
    whole = snapshot.whole
    waves = snapshot.waves[-_MOST_WAVES:]
    head = {
        "version": 1,
        "result": result,
        "reason": snapshot.cause.reason,
        "message": snapshot.cause.message,
        "endedBy": verdict.ending.reason if verdict else None,
        "startTime": timestamp(snapshot.started_at),
        "endTime": timestamp(snapshot.taken_at) if verdict else None,
        "firstStartTime": timestamp(whole.start or 0),
        "tries": snapshot.tries,
        "waves": [{"wave": w.number, **_times(w.span), "slowest": w.slowest} for w in waves],
        "payloadHash": snapshot.digest,
        "settingsHash": snapshot.settings,
        "counts": {
            "total": len(rows),
            **{state.lower(): states[state] for state in State},
            "warnings": summary.count_warnings(rows, snapshot.warnings),
        },
        "conditions": snapshot.conditions,
        "warnings": _entries(snapshot.warnings),
        "omittedObjects": len(rows) - len(objects),
    }
    running = f"Running: {snapshot.cause.message}"
    headline = summary.headline(verdict, rows, snapshot.warnings) if verdict else running
    short = headline if result == "Succeeded" else snapshot.cause.message
    bars = summary.timeline(list(snapshot.waves), whole, snapshot.taken_at, snapshot.tries)
    lines = [headline, *_warning_lines(snapshot), *([""] if bars else []), *bars]
    return {
        # A hub keeps a copy of the short keys for each of thousands of sites.
        "result": result,
        "reason": snapshot.cause.reason,
        "message": _short(short),
        "object": snapshot.title,
        "since": timestamp(snapshot.since or snapshot.taken_at),
        "progress": f"{sum(row.state.succeeded for row in rows)}/{len(rows)}",
        **({"seconds": str(round(whole.seconds(snapshot.taken_at)))} if verdict else {}),
        **(_warning_keys(rows, snapshot.warnings) if result == "Succeeded" else {}),
        "summary": "\n".join([*map(redact.printable, lines), *_table(rows), ""]),
        "status.json": _compact(head)[:-1] + ',"objects":[\n' + ",\n".join(objects) + "\n]}\n",
    }


def _warning_keys(rows: list[Row], of_the_run: tuple[Cause, ...]) -> dict[str, str]:
    """Return the short keys that tell a hub why a success is not clean, if it is not."""
    differing = [row for row in rows if row.state is State.DIFFERS]
    reasons = {warning.reason for row in rows for warning in row.warnings}
    reasons |= {warning.reason for warning in of_the_run} | {row.reason for row in differing}
    if not reasons:
        return {}
    first = next(summary.describe_warnings(rows, of_the_run), None) or summary.describe(differing[0])
    return {"warnings": ",".join(sorted(reasons)), "firstWarning": _short(first)}


def _short(text: str) -> str:
    return redact.shorten(redact.printable(text), _LONGEST_SHORT_MESSAGE)


def _times(span: Span) -> Json:
    start, end = (None if moment is None else timestamp(moment) for moment in span)
    return {"startTime": start, "endTime": end}


def _entries(warnings: Iterable[Cause]) -> list[Json]:
    return [{"reason": reason, "message": message} for reason, message in warnings]


def _warning_lines(snapshot: Snapshot) -> list[str]:
    lines = map(redact.printable, summary.describe_warnings(snapshot.rows, snapshot.warnings))
    shown = _as_many_as_fit(lines, _WARNING_BYTES)
    return ["", *shown] if shown else []


def _table(rows: list[Row]) -> list[str]:
    if not rows:
        return []
    shown = rows[: _TABLE_BYTES // 40]
    cells = [("OBJECT", "STATE", "REASON", "MESSAGE")]
    cells += [(redact.printable(row.title), row.state, row.reason, row.message) for row in shown]
    widths = [min(_LONGEST_CELL, max(len(row[column]) for row in cells)) for column in range(3)]
    padded = ("  ".join(map(str.ljust, row, [*widths, 0])).rstrip() for row in cells)
    lines = _as_many_as_fit(map(redact.printable, padded), _TABLE_BYTES)
    cut = len(rows) + 1 - len(lines)
    return ["", *lines, *([f"... and {cut} more, not shown"] if cut else [])]


def _as_many_as_fit(lines: Iterable[str], budget: int) -> list[str]:
    kept = []
    for line in lines:
        budget -= len(line.encode()) + 2
        if budget < 0:
            break
        kept.append(line)
    return kept


def _compact(value: Json) -> str:
    return json.dumps(value, separators=(",", ":"))
