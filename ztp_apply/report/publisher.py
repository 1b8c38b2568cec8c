"""Decides when the status ConfigMap is written: at a steady pace, at once for the record, and at the end.

One round runs at a time. The main thread takes a snapshot, another thread writes it, and the main thread
then plans the next round. Whatever happens to a round, the payload's other writes go on.
"""

import logging
import threading
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from ztp_apply.kube.client import insist
from ztp_apply.kube.cluster import Cluster
from ztp_apply.kube.rules.replies import Reply, Response
from ztp_apply.loop import Loop, Timer
from ztp_apply.model import redact
from ztp_apply.model.duration import backoff
from ztp_apply.model.outcome import Cause, Reason
from ztp_apply.record import record as records
from ztp_apply.record.record import Record
from ztp_apply.report.configmap import NOT_WRITTEN, StatusConfigMap
from ztp_apply.report.document import Snapshot

log = logging.getLogger(__name__)

_GATHER = 0.25  # A change rarely comes alone, and the work that causes it goes first.
_EVERY = 2
_ROWS_PER_EXTRA_SECOND = 1000
_FIRST_PAUSE = 0.1
_LONGEST_PAUSE = 60  # While the write is refused, and nothing waits for it.
_FINAL_PATIENCE = 30
_FINAL_PATIENCE_AFTER_TIMEOUT = 5
_FINAL_PATIENCE_AFTER_SIGNAL = 1
_PATIENCE_FOR_EARLIER_WRITE = 0.3
_NO_ANSWER = Response(Reply(0, text="no answer in time"))
TAKEN_OVER = Cause(Reason.INTERRUPTED, "a newer pod has taken over, so this one writes nothing more")


class Published(NamedTuple):
    snapshot: Snapshot  # With what it keeps of earlier tries.
    has_landed: bool


class Publisher:
    def __init__(
        self,
        cluster: Cluster,
        loop: Loop,
        configmap: StatusConfigMap,
        record: Record,
        take_snapshot: Callable[[], Snapshot],
    ) -> None:
        self._cluster = cluster
        self._loop = loop
        self._configmap = configmap
        self._record = record
        self._take_snapshot = take_snapshot
        self._writing = threading.Lock()
        self._is_final = False
        # The rest is the main thread's.
        self._timer: Timer | None = None
        self._is_running = True  # A round, or at first the read.
        self._is_asked = False
        self._asked_at = 0.0
        self._has_changed = False
        self._is_urgent = False
        self._failures = 0
        self._has_warned = False
        self._rests_until = 0.0
        self._rests_until_if_urgent = 0.0
        record.hurry = partial(loop.post, self._hurry)
        record.is_still_ours = configmap.is_still_ours
        loop.spawn(self._read, self._after_first_read, self._on_bug)

    @property
    def is_taken_over(self) -> bool:
        """Return True if a newer pod has gone on with the payload."""
        return self._configmap.is_lost_to_retry

    def changed(self) -> None:
        self._has_changed = True
        self.verify()

    def verify(self) -> None:
        """Write the status again if somebody has deleted or changed it."""
        if not self._is_asked:
            self._is_asked = True
            self._asked_at = self._loop.now()
        self._plan_round()

    def finish(self, snapshot: Snapshot) -> Published:
        """Write the verdict. This never raises."""
        self._is_final = True
        has_timed_out = snapshot.verdict is not None and snapshot.verdict.ending.reason is Reason.TIMED_OUT
        patience = _FINAL_PATIENCE_AFTER_TIMEOUT if has_timed_out else _FINAL_PATIENCE
        results = [_NO_ANSWER]
        self._loop.try_within(
            patience, _FINAL_PATIENCE_AFTER_SIGNAL, partial(self._write_final, snapshot, results)
        )
        result = results[-1]
        if self._configmap.is_lost:
            log.info("a newer run has written the status ConfigMap, so it is left as it is")
        elif self._configmap.keeps_earlier_success(snapshot):
            log.info("an earlier try has succeeded, and this one saw nothing against that: the status stays")
        elif not result.found:
            self._warn(result.reply.message)
        earlier = self._configmap.earlier
        has_landed = result.found and result is not NOT_WRITTEN
        return Published(earlier.merge_into(snapshot) if earlier else snapshot, has_landed)

    def _hurry(self) -> None:
        self._is_urgent = True
        self._has_changed = True
        self.verify()

    def _plan_round(self) -> None:
        if self._is_running or not self._is_asked:
            return
        if self._is_urgent or (self._record.is_awaited and not self._record.is_loaded):
            due = self._rests_until_if_urgent
        else:
            due = max(self._rests_until, self._asked_at + _GATHER)
        if self._timer and self._timer.due <= due:
            return
        if self._timer:
            self._timer.cancel()
        self._timer = self._loop.at(due, self._start_round)

    def _start_round(self) -> None:
        self._timer = None
        if self._cluster.health.outage:
            self._rest(_EVERY, if_urgent=_GATHER)
            return
        snapshot = self._take_snapshot()
        write = partial(self._write_interim, snapshot, self._has_changed)
        self._loop.spawn(write, partial(self._after_round, len(snapshot.rows), self._is_urgent), self._on_bug)
        self._is_running = True
        self._is_asked = False
        self._has_changed = False
        self._is_urgent = False

    def _after_first_read(self, response: Response) -> None:
        self._is_urgent |= response.unknown  # The sooner the record is known, the fewer rows wait for it.
        self._announce()
        self._rest(0, if_urgent=0)

    def _after_round(self, rows: int, was_urgent: bool, result: Response) -> None:
        for_size = rows / _ROWS_PER_EXTRA_SECOND
        if result.found:
            self._failures = 0
            self._announce()
            self._rest(_EVERY + for_size, if_urgent=for_size / 10)
            return
        self._failures += 1
        self._is_asked = True
        self._has_changed = True
        self._is_urgent |= was_urgent and (self._record.is_awaited or not result.denied)
        if result.denied and not self._has_warned:
            self._has_warned = True
            self._warn(result.reply.message)
        is_passing = result.is_unconfirmed or result.reply.status == 409
        is_news = not is_passing and self._record.failed(self._configmap.problem(result))
        if is_news or self._record.is_loaded:  # The read may have worked, even if the write has not.
            self._announce()
        is_refused = result.denied or result.absent
        pause = backoff(self._failures, _EVERY, _LONGEST_PAUSE) if is_refused else _EVERY + for_size
        asked = result.reply.retry_after
        self._rest(max(pause, asked), if_urgent=max(backoff(self._failures, _FIRST_PAUSE, _EVERY), asked))

    def _announce(self) -> None:
        """Wake the rows that wait for the record, or end the run if a newer pod has it."""
        if self._configmap.is_lost_to_retry:
            self._loop.stop(*TAKEN_OVER)
        elif self._configmap.is_lost:
            problem = "another Job writes the status ConfigMap; give each Job its own ZTP_STATUS_CONFIGMAP"
            if not self._record.failed(problem):
                return
        self._cluster.watches.publish(records.TOPIC)

    def _rest(self, seconds: float, if_urgent: float) -> None:
        self._is_running = False
        self._rests_until = self._loop.now() + seconds
        self._rests_until_if_urgent = self._loop.now() + if_urgent
        self._plan_round()

    def _on_bug(self, bug: str) -> None:
        self._warn(bug)
        if self._record.failed(f"cannot write the status ConfigMap: {bug}"):
            self._announce()
        self._rest(_LONGEST_PAUSE, if_urgent=_LONGEST_PAUSE)

    def _warn(self, why: str) -> None:
        log.warning("cannot write the status ConfigMap %s: %s", self._configmap.title, redact.scrub(why))

    # The rest runs on the writing thread.

    def _read(self) -> Response:
        with self._writing:
            return self._configmap.read()

    def _write_interim(self, snapshot: Snapshot, has_changed: bool) -> Response:
        with self._writing:
            is_stale = not has_changed and self._configmap.has_changed()
            if self._is_final or not (has_changed or is_stale):
                return NOT_WRITTEN
            return self._configmap.write(snapshot)

    def _write_final(self, snapshot: Snapshot, results: list[Response]) -> None:
        """Add each try's result to the list, as the main thread may stop waiting at any time."""

        def write() -> Response:
            results.append(self._configmap.write(snapshot))
            return results[-1]

        is_locked = self._writing.acquire(timeout=_PATIENCE_FOR_EARLIER_WRITE)
        try:
            insist(write)
        finally:
            if is_locked:
                self._writing.release()
