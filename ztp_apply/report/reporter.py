"""Turns changes in the run into log lines and status updates. Main thread only."""

import logging
import time

from ztp_apply import __version__
from ztp_apply.kube.cluster import Cluster
from ztp_apply.loop import Loop
from ztp_apply.model import redact
from ztp_apply.model.duration import format_duration
from ztp_apply.model.outcome import LOST_DATA, SERVER_TROUBLE, Cause, Reason, State
from ztp_apply.payload.manifest import Payload
from ztp_apply.record.record import Record
from ztp_apply.report import summary
from ztp_apply.report.configmap import StatusConfigMap
from ztp_apply.report.document import Conditions, Snapshot, object_fields
from ztp_apply.report.log import has_live_line, release_lines, show_live_line, write_termination_message
from ztp_apply.report.publisher import TAKEN_OVER, Published, Publisher
from ztp_apply.settings import Settings
from ztp_apply.status import Row, Span, StatusMap, Verdict

log = logging.getLogger(__name__)

_LIVE_LINE_EVERY = 0.2
_TROUBLE_LINE_EVERY = 10
_LONGEST_MESSAGE = 1000
_STARTING = Cause(Reason.WAITING_FOR_START, "starting")


class Reporter:
    def __init__(self, settings: Settings, status: StatusMap, loop: Loop, record: Record) -> None:
        self._settings = settings
        self._status = status
        self._loop = loop
        self._record = record
        self._cluster: Cluster | None = None
        self._publisher: Publisher | None = None
        self._conditions = Conditions()
        self._step = "Started"  # The run is working towards this condition.
        self._logged: dict[int, Row] = {}
        self._warned: set[tuple[int, Cause]] = set()
        self._holds_lines = False
        self._quiet_until: dict[Reason, float] = {}
        for condition_type in ("Started", "PayloadRead"):
            self._set(condition_type, "False", _STARTING)
        status.listeners.append(self._on_row)
        status.on_warning = self._on_warning

    def connected(self, cluster: Cluster) -> None:
        settings = self._settings
        self._cluster = cluster
        log.info("ztp-apply %s, server %s", __version__, cluster.server)
        self._warn_about_settings()
        cluster.health.listeners.append(self._on_health_change)
        if settings.status_configmap and not settings.dry_run:
            configmap = StatusConfigMap(cluster.client, settings, settings.status_configmap, self._record)
            self._publisher = Publisher(cluster, self._loop, configmap, self._record, self._snapshot)
            self._publisher.changed()
        if has_live_line():
            self._refresh_live_line()

    def note(self, message: str) -> None:
        log.info("%s", message)

    def blocked(self, cause: Cause | None) -> None:
        """Report what the run waits for before it has a payload, unless that was the last report too."""
        cause = cause and _clean(cause)
        if cause and cause != self._status.obstacle:
            self._status.obstacle = cause
            self._set(self._step, "False", cause)
            _log(self._level_for(cause.reason), cause)

    def started(self, cause: Cause) -> None:
        self._set("Started", "False" if cause.reason is Reason.LATE_START else "True", cause)
        self._step = "PayloadRead"
        self._status.obstacle = None
        log.info("%s", cause.message)

    def payload_read(self, payload: Payload) -> None:
        source = self._settings.manifest_dir or f"ConfigMap {self._settings.payload_id}"
        cause = Cause(Reason.PAYLOAD_READ, f"read {len(payload.manifests)} objects from {source}")
        self._set("PayloadRead", "True", cause)
        log.info("%s", cause.message)
        for index, manifest in enumerate(payload.manifests):
            if manifest.verdict:
                self._on_row(index)

    def progress(self) -> None:
        log.info("progress: %s", self._progress())
        self.refresh()

    def refresh(self) -> None:
        if self._publisher:
            self._publisher.verify()

    def finished(self, verdict: Verdict) -> bool:
        """Report the verdict, and return True if it is a success that stands."""
        release_lines()
        if has_live_line():
            show_live_line("")
        if not self._cluster:
            self._warn_about_settings()
        snapshot = self._conclude(verdict).snapshot
        # The final write may be the first to find a newer pod. An exit of 0 would end the Job under it.
        if verdict.succeeded and self._publisher and self._publisher.is_taken_over:
            snapshot = self._snapshot(Verdict(False, TAKEN_OVER, TAKEN_OVER))
            self._leave_last_words(snapshot)
        verdict = snapshot.verdict or verdict
        for row in summary.unfinished(self._status.rows):
            log.error("unfinished: %s", summary.describe(row), extra={"fields": _fields(row)})
        fields = {"result": "Succeeded" if verdict.succeeded else "Failed", "reason": verdict.cause.reason}
        headline = summary.headline(verdict, snapshot.rows, snapshot.warnings)
        level = logging.INFO if verdict.succeeded else logging.ERROR
        log.log(level, "%s", headline, extra={"fields": fields, "is_good_news": verdict.succeeded})
        return verdict.succeeded

    def warn_afterwards(self, verdict: Verdict, warning: Cause) -> bool:
        """Add a warning to a run that has finished. Return True if the status ConfigMap now has it."""
        self._status.warn(warning)
        return self._conclude(verdict).has_landed

    def fail_afterwards(self, cause: Cause) -> None:
        """Say in the log and the termination message why the pod fails although the payload is applied."""
        headline = f"Failed, {cause.reason}: {cause.message}"
        log.error("%s", headline, extra={"fields": {"result": "Failed", "reason": cause.reason}})
        write_termination_message(self._settings.termination_log, [headline])

    def _conclude(self, verdict: Verdict) -> Published:
        snapshot = self._snapshot(Verdict(verdict.succeeded, _clean(verdict.cause), _clean(verdict.ending)))
        self._leave_last_words(snapshot)  # This comes first, as the pod may be killed during the write.
        if not self._publisher:
            return Published(snapshot, has_landed=False)
        published = self._publisher.finish(snapshot)
        if published.snapshot is not snapshot:
            self._leave_last_words(published.snapshot)
        return published

    def _leave_last_words(self, snapshot: Snapshot) -> None:
        assert snapshot.verdict
        lines = [
            summary.headline(snapshot.verdict, snapshot.rows, snapshot.warnings),
            *map(summary.describe, summary.unfinished(snapshot.rows)),
            *summary.describe_warnings(snapshot.rows, snapshot.warnings),
        ]
        write_termination_message(self._settings.termination_log, lines)

    def _warn_about_settings(self) -> None:
        for warning in self._settings.warnings:
            self._status.warn(Cause(Reason.BAD_CONFIGURATION, warning))

    def _on_warning(self, warning: Cause) -> None:
        _log(logging.WARNING, warning)
        self._changed()

    def _on_row(self, index: int) -> None:
        row = self._status.rows[index]
        for warning in row.warnings:
            if (index, warning) not in self._warned:
                self._warned.add((index, warning))
                _log(logging.WARNING, warning, f"{row.title}: ")
                self._changed()
        last = self._logged.get(index)
        if last and (last.state, last.reason, last.news) == (row.state, row.reason, row.news):
            return
        level = self._level_for_row(row)
        if level > logging.DEBUG or row.state is State.PENDING:
            self._logged[index] = row
        if log.isEnabledFor(level):
            extra = {"fields": _fields(row), "is_good_news": row.state.succeeded, "can_wait": True}
            log.log(level, "%s", summary.describe(row), extra=extra)
            self._release_lines_soon()
        self._changed()

    def _release_lines_soon(self) -> None:
        """Write the rows' lines together, once the main thread has handled the reports that are waiting."""

        def release() -> None:
            self._holds_lines = False
            release_lines()

        if not self._holds_lines:
            self._holds_lines = True
            self._loop.post(release)

    def _level_for_row(self, row: Row) -> int:
        if row.state is State.FAILED:
            return logging.ERROR
        if row.state is State.PENDING:
            is_queued_again = row.reason is Reason.QUEUED and bool(row.message)
            is_news = is_queued_again or row.reason is Reason.AWAITING_TURN
            return logging.INFO if is_news else logging.DEBUG
        if row.reason is Reason.QUEUED:
            return logging.DEBUG
        if row.state is State.DIFFERS or row.reason is Reason.INVALID or row.reason in LOST_DATA:
            return logging.WARNING
        return self._level_for(row.reason)

    def _level_for(self, reason: Reason) -> int:
        """Return the log level for a wait. An outage gets a few lines, and not one for each object."""
        health = self._cluster.health if self._cluster else None
        is_after_restart = health is not None and reason is Reason.FORBIDDEN and not health.is_stable
        if reason not in SERVER_TROUBLE and not is_after_restart:
            return logging.INFO
        now = self._loop.now()
        if (health and health.outage) or now < self._quiet_until.get(reason, now):
            return logging.DEBUG
        self._quiet_until[reason] = now + _TROUBLE_LINE_EVERY
        return logging.INFO

    def _on_health_change(self) -> None:
        assert self._cluster
        health = self._cluster.health
        self._status.outage = health.outage and _clean(health.outage)
        if self._status.outage:
            log.warning("the API server is not usable, %s: %s; work is paused", *self._status.outage)
        else:
            log.info("the API server is back after %s", format_duration(health.down_for))

    def _progress(self) -> str:
        status = self._status
        if not status.payload:
            return (status.obstacle or _STARTING).message
        return summary.progress(status.rows) + (f"; paused, {status.outage.reason}" if status.outage else "")

    def _present_cause(self) -> Cause:
        """Return what the run is stuck on, or else its progress."""
        status = self._status
        if not status.payload:
            return status.obstacle or _STARTING
        trouble = status.trouble or status.obstacle
        if trouble:
            return _clean(Cause(trouble.reason, f"{trouble.message} ({self._progress()})"))
        return Cause(Reason.APPLYING, self._progress())

    def _refresh_live_line(self) -> None:
        show_live_line(self._progress())
        self._loop.after(_LIVE_LINE_EVERY, self._refresh_live_line)

    def _set(self, condition_type: str, status: str, cause: Cause) -> None:
        self._conditions.set(condition_type, status, cause, time.time())
        self._changed()

    def _changed(self) -> None:
        if self._publisher:
            self._publisher.changed()

    def _snapshot(self, verdict: Verdict | None = None) -> Snapshot:
        status = self._status
        cause = verdict.cause if verdict else self._present_cause()
        status.follow_wall_clock()
        now = status.now()
        result = str(verdict.succeeded) if verdict else "Unknown"
        self._conditions.set("Succeeded", result, cause, now)
        numbered = ((row.manifest.wave if self._settings.waves else 0, row) for row in status.rows)
        return Snapshot(
            status.started_at,
            now,
            cause,
            verdict,
            status.payload.digest if status.payload else None,
            self._conditions.snapshot(),
            status.rows.copy(),
            tuple(status.warnings),
            self._settings.fingerprint,
            status.since(cause.reason),
            tuple(summary.waves_of(status.waves, numbered, now)),
            Span(status.started_at, now if verdict else None),
            default_namespace=self._settings.namespace or "",
        )


def _log(level: int, cause: Cause, before: str = "") -> None:
    log.log(level, "%s%s", before, cause.message, extra={"fields": {"reason": cause.reason}})


def _fields(row: Row) -> dict[str, object]:
    return {key: value for key, value in object_fields(row).items() if key not in ("message", "warnings")}


def _clean(cause: Cause) -> Cause:
    return Cause(cause.reason, redact.clean(cause.message, _LONGEST_MESSAGE))
