"""What an earlier run left in the status ConfigMap. A retry must not erase why the first try failed."""

import json
from dataclasses import dataclass, replace
from typing import Self

from ztp_apply.model.objects import Json, entries_at
from ztp_apply.model.outcome import LOST_DATA, Cause, Reason, State
from ztp_apply.payload.findings import Place
from ztp_apply.payload.manifest import Manifest
from ztp_apply.report.document import Snapshot
from ztp_apply.status import Row, commonest

_RECALLED = "not in place; an earlier run left it with: "
_NOT_ATTEMPTED = (Reason.QUEUED, Reason.IN_FLIGHT, Reason.AWAITING_TURN)
_NO_SUCH_PAYLOAD = (Reason.PAYLOAD_REFUSED, Reason.CONFIG_MAP_MISSING)
_SAYS_NOTHING_NEW = (Reason.NOT_IN_PLACE, Reason.INTERRUPTED, Reason.WAITING_FOR_START)


@dataclass(frozen=True)
class Earlier:
    digest: str
    rows: dict[tuple[object, ...], Row]

    @classmethod
    def read(cls, data: Json) -> Self | None:
        try:
            status = json.loads(data["status.json"])
            rows = [_row(entry) for entry in status["objects"] if entry["reason"] in tuple(Reason)]
            return cls(status["payloadHash"], {_identity(row): row for row in rows})
        except (KeyError, TypeError, ValueError):  # there is none, or it is not ours
            return None

    def beneath(self, snapshot: Snapshot) -> Snapshot:
        """The snapshot, with the earlier run's word on whatever this one has not got to."""
        if snapshot.digest not in (None, self.digest) or not self.rows:
            return snapshot
        if snapshot.verdict and snapshot.cause.reason in _NO_SUCH_PAYLOAD:
            return snapshot
        rows = (
            list(self.rows.values()) if snapshot.digest is None else list(map(self._row_for, snapshot.rows))
        )
        cause, verdict = snapshot.cause, snapshot.verdict
        was_cut_short = verdict is not None and verdict.ending.reason in (
            Reason.INTERRUPTED,
            Reason.LATE_START,
        )
        if verdict and was_cut_short and cause.reason in _SAYS_NOTHING_NEW:
            telling = [row for row in rows if row.reason not in _SAYS_NOTHING_NEW]
            cause = commonest(telling, State.FAILED) or commonest(telling, State.WAITING) or cause
            verdict = verdict._replace(cause=cause)
        return replace(snapshot, cause=cause, verdict=verdict, digest=self.digest, rows=rows)

    def _row_for(self, row: Row) -> Row:
        before = self.rows.get(_identity(row))
        if before is None or before.state is State.PENDING:
            return row
        if row.state is State.PENDING and row.reason in _NOT_ATTEMPTED:
            return before._replace(manifest=row.manifest)
        is_telling = not before.state.succeeded and before.reason is not Reason.NOT_IN_PLACE
        if row.reason is Reason.NOT_IN_PLACE and is_telling:
            return row._replace(
                reason=before.reason, message=_RECALLED + before.message.removeprefix(_RECALLED)
            )
        if row.state.succeeded and before.state.succeeded:  # the run that wrote it may have seen more
            unseen = LOST_DATA - {warning.reason for warning in row.warnings}
            return row._replace(
                warnings=row.warnings + tuple(w for w in before.warnings if w.reason in unseen)
            )
        return row


def _identity(row: Row) -> tuple[object, ...]:
    return row.manifest.place, row.manifest.kind, row.manifest.name


def _cause(entry: Json) -> Cause:
    return Cause(Reason(entry["reason"]), str(entry["message"]))


def _row(entry: Json) -> Row:
    api_version, kind, namespace, name = (
        str(entry[key]) for key in ("apiVersion", "kind", "namespace", "name")
    )
    manifest = Manifest(Place(str(entry["source"]), int(entry["line"])), api_version, kind, namespace, name)
    warnings = tuple(_cause(w) for w in entries_at(entry, "warnings") if w.get("reason") in tuple(Reason))
    return Row(manifest, namespace, State(entry["state"]), *_cause(entry), warnings=warnings)
