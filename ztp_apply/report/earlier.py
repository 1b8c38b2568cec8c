"""This module reads what earlier tries left in the status ConfigMap: their rows, times and causes.

This only makes the status read as one story across retries. What a retry does rests on the record.
"""

import json
from dataclasses import dataclass, replace
from typing import Self

from ztp_apply.model.duration import parse_timestamp
from ztp_apply.model.objects import Json, entries_at, text_at
from ztp_apply.model.outcome import LOST_DATA, SERVER_TROUBLE, Cause, Reason, State
from ztp_apply.payload.findings import Place
from ztp_apply.payload.manifest import Manifest
from ztp_apply.report.document import Snapshot
from ztp_apply.report.summary import Wave
from ztp_apply.status import Row, Span, commonest

_Identity = tuple[Place, str, str, str]  # A row is known by its place, kind, name and namespace.

_RECALLED = "not in place; an earlier run left it with: "
_NOT_ATTEMPTED = (Reason.QUEUED, Reason.IN_FLIGHT, Reason.AWAITING_TURN)
_NO_SUCH_PAYLOAD = (Reason.PAYLOAD_REFUSED, Reason.CONFIG_MAP_MISSING)
_SAYS_NOTHING_NEW = (Reason.NOT_IN_PLACE, Reason.INTERRUPTED, Reason.WAITING_FOR_START)
# A try with one of these causes has seen nothing against the end state.
_NO_EVIDENCE = SERVER_TROUBLE | {
    Reason.APPLYING,
    Reason.CLUSTER_VERSION_UNREADABLE,
    Reason.INSTALL_ENDED,
    Reason.INTERRUPTED,
    Reason.SOAKING,
    Reason.TIMED_OUT,
    Reason.WAITING_FOR_START,
}


@dataclass(frozen=True)
class EarlierStatus:
    digest: str | None
    settings: str  # This is empty in a status of the first releases, which has no waves or times either.
    has_succeeded: bool
    rows: dict[_Identity, Row]
    waves: dict[int, Wave]
    first_start: float | None
    tries: int
    seconds: float | None  # This is the time of all tries, if the last one has ended.
    cause: tuple[str, str]  # This is the cause's reason and its object.
    since: float | None

    @classmethod
    def read(cls, data: Json) -> Self | None:
        """Return the status that the ConfigMap's data holds, or None if it holds none that can be read."""
        try:
            status = json.loads(data["status.json"])
            rows = [_row(entry) for entry in status["objects"] if entry["reason"] in tuple(Reason)]
            listed = entries_at(status, "waves")
            waves = [Wave(int(entry["wave"]), _span(entry), text_at(entry, "slowest")) for entry in listed]
            return cls(
                status["payloadHash"],
                text_at(status, "settingsHash"),
                status["result"] == "Succeeded",
                {_identity(row, row.namespace): row for row in rows},
                {wave.number: wave for wave in waves},
                _parse_time(status.get("firstStartTime") or status["startTime"]),
                int(status.get("tries", 1)),
                int(data["seconds"]) if "seconds" in data else None,
                (text_at(data, "reason"), text_at(data, "object")),
                _parse_time(data.get("since")),
            )
        except (KeyError, TypeError, ValueError):  # There is no status, or it is not ours.
            return None

    def keeps_success(self, snapshot: Snapshot) -> bool:
        """Return True if an earlier try has succeeded, and this one has seen nothing against that."""
        return self.has_succeeded and self._is_retried_by(snapshot) and snapshot.cause.reason in _NO_EVIDENCE

    def merge_into(self, snapshot: Snapshot) -> Snapshot:
        """Return the snapshot with the earlier tries' times, and their rows where this try has no news."""
        if snapshot.verdict and snapshot.cause.reason in _NO_SUCH_PAYLOAD:
            return snapshot
        if not self._is_retried_by(snapshot):
            return snapshot
        return self._with_times(self._with_rows(snapshot) if self.rows else snapshot)

    def _is_retried_by(self, snapshot: Snapshot) -> bool:
        """Return True if the snapshot has the same payload and settings, as far as both are known."""
        is_same = None in (snapshot.digest, self.digest) or snapshot.digest == self.digest
        return is_same and self.settings in ("", snapshot.settings)

    def _with_times(self, snapshot: Snapshot) -> Snapshot:
        """Return the snapshot with its waves and its whole time counted from the earlier tries.

        The wall clock may have stepped back between two tries, so each span takes the earlier of its starts.
        """
        waves = {wave.number: wave for wave in snapshot.waves}
        for number, before in self.waves.items():
            own = waves.get(number) if before.span.end is None else None
            waves[number] = (
                own._replace(span=_from_earliest_start(before.span.start, own.span)) if own else before
            )
        whole = _from_earliest_start(self.first_start, snapshot.whole)
        if self.has_succeeded and whole.start is not None and self.seconds is not None:
            whole = Span(whole.start, whole.start + self.seconds)
        is_same_cause = self.since and self.cause == (snapshot.cause.reason, snapshot.title)
        return replace(
            snapshot,
            digest=snapshot.digest or self.digest,
            waves=tuple(waves[number] for number in sorted(waves)),
            whole=whole,
            tries=self.tries + 1,
            since=self.since if is_same_cause else snapshot.since,
        )

    def _with_rows(self, snapshot: Snapshot) -> Snapshot:
        """Return the snapshot with the earlier rows, and with their cause if this try was cut short."""
        rows = [self._row_for(row, snapshot.default_namespace) for row in snapshot.rows]
        if snapshot.digest is None:  # This try has not read the payload.
            rows = list(self.rows.values())
        cause = snapshot.cause
        verdict = snapshot.verdict
        was_cut_short = verdict and verdict.ending.reason in (Reason.INTERRUPTED, Reason.LATE_START)
        if verdict and was_cut_short and cause.reason in _SAYS_NOTHING_NEW:
            telling = [row for row in rows if row.reason not in _SAYS_NOTHING_NEW]
            cause = commonest(telling, State.FAILED) or commonest(telling, State.WAITING) or cause
            verdict = verdict._replace(cause=cause)
        return replace(snapshot, cause=cause, verdict=verdict, digest=self.digest, rows=rows)

    def _row_for(self, row: Row, default_namespace: str) -> Row:
        """Return the row to report: this one, the earlier one, or this one with what the earlier knew."""
        namespaces = row.namespace, default_namespace, ""  # Its scope is not known before its first attempt.
        before = next(filter(None, (self.rows.get(_identity(row, each)) for each in namespaces)), None)
        if before is None or before.state is State.PENDING:
            return row
        if row.state is State.PENDING and row.reason in _NOT_ATTEMPTED:
            return before._replace(manifest=row.manifest)
        is_telling = not before.state.succeeded and before.reason is not Reason.NOT_IN_PLACE
        if row.reason is Reason.NOT_IN_PLACE and is_telling:
            message = _RECALLED + before.message.removeprefix(_RECALLED)
            return row._replace(reason=before.reason, message=message)
        # The try that wrote the object may have seen more warnings.
        if row.state.succeeded and before.state.succeeded:
            unseen = LOST_DATA - {warning.reason for warning in row.warnings}
            recalled = tuple(warning for warning in before.warnings if warning.reason in unseen)
            return row._replace(warnings=row.warnings + recalled)
        return row


def _identity(row: Row, namespace: str) -> _Identity:
    return row.manifest.place, row.manifest.kind, row.manifest.name, namespace


def _cause(entry: Json) -> Cause:
    return Cause(Reason(entry["reason"]), str(entry["message"]))


def _row(entry: Json) -> Row:
    names = (str(entry[key]) for key in ("apiVersion", "kind", "namespace", "name"))
    api_version, kind, namespace, name = names
    manifest = Manifest(Place(str(entry["source"]), int(entry["line"])), api_version, kind, namespace, name)
    warnings = tuple(_cause(w) for w in entries_at(entry, "warnings") if w.get("reason") in tuple(Reason))
    state = State(entry["state"])
    return Row(manifest, namespace, state, *_cause(entry), warnings=warnings, span=_span(entry))


def _span(entry: Json) -> Span:
    return Span(_parse_time(entry.get("startTime")), _parse_time(entry.get("endTime")))


def _from_earliest_start(earlier_start: float | None, own: Span) -> Span:
    return Span(min(filter(None, (earlier_start, own.start)), default=None), own.end)


def _parse_time(timestamp: object) -> float | None:
    return parse_timestamp(str(timestamp)) or None
