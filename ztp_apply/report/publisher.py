"""Writes the status ConfigMap: throttled during the run, and once more at its end."""

import itertools
import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from ztp_apply.kube import paths
from ztp_apply.kube.client import INVALID, insist
from ztp_apply.kube.cluster import Cluster
from ztp_apply.kube.rules import writes
from ztp_apply.kube.rules.replies import Reply, Response
from ztp_apply.loop import Loop, Throttle
from ztp_apply.model import redact
from ztp_apply.model.duration import backoff
from ztp_apply.model.objects import Json, mapping_at, resource_version_of, text_at
from ztp_apply.model.outcome import Reason
from ztp_apply.report.document import Snapshot, render
from ztp_apply.report.earlier import Earlier

log = logging.getLogger(__name__)

_RUN_STARTED = "ztp-apply/run-started"  # tells which of two pods is the newer
_GATHER = 0.25  # a change rarely comes alone, and the work that causes it goes first
_EVERY = 2
_ROWS_PER_EXTRA_SECOND = 1000
_LONGEST_PAUSE = 60  # while the write is refused
_FIRST_PAUSE, _TRIES = 0.1, 18  # about 30 s
_READ_TIMEOUT = 5
_FINAL_PATIENCE = 30
_FINAL_PATIENCE_AFTER_TIMEOUT = 5
_FINAL_PATIENCE_AFTER_SIGNAL = 1
_PATIENCE_FOR_EARLIER_WRITE = 0.3
_NOTHING_TO_DO = Response(Reply(200))


class Publisher:
    def __init__(
        self, cluster: Cluster, loop: Loop, namespace: str, name: str, snapshot: Callable[[], Snapshot]
    ):
        self._cluster, self._loop, self._snapshot = cluster, loop, snapshot
        self._namespace, self._name = namespace, name
        self._path = paths.CONFIG_MAPS.path(namespace, name)
        self._started_at, self._began = f"{time.time():.6f}", time.monotonic()
        # Main thread only.
        self._rounds = Throttle(loop, _GATHER, self._start)
        self._has_changed = False
        self._refusals = 0
        self._sequence = itertools.count()
        self.failure = ""  # why the run has given up on reading or flushing it
        # Only whoever holds the lock.
        self._writing = threading.Lock()
        self._version: str | None = None  # None: unknown, so get it first. Empty: the Job may not get it
        self._earlier: Earlier | None = None
        self._has_read = False
        self._latest = -1  # the number of the latest snapshot that was sent
        self._is_final = self._is_outrun = False
        self._last = Response(Reply(0, text="no answer in time"))

    def changed(self) -> None:
        self._has_changed = True
        self._rounds.ask()

    def verify(self) -> None:
        """Writes it again if somebody has deleted or changed it."""
        self._rounds.ask()

    def recall(self) -> Earlier | None:
        """What the status ConfigMap contained before this try. Waits for the answer."""
        self._insist(self._read_once)
        return self._earlier

    def flush(self) -> None:
        """Writes the status now, and waits until that is through."""
        self._insist(partial(self._write_interim, self._take_snapshot(), True))

    def _insist(self, request: Callable[[], Response]) -> None:
        """An outage is waited out. A refusal or a long spell of errors is not: the payload matters more."""
        tries = 0
        while not self.failure:
            self._loop.run_until(lambda: not self._cluster.health.outage)
            result, tries = self._loop.wait_for(request), tries + 1
            if result.found:
                return
            if not result.unknown or result.reply.status in INVALID or tries >= _TRIES:
                self.failure = redact.scrub(result.reply.message)
            else:
                self._loop.run_for(backoff(tries, _FIRST_PAUSE, _EVERY))

    def _take_snapshot(self) -> tuple[int, Snapshot]:
        return next(self._sequence), self._snapshot()

    def finish(self, snapshot: Snapshot) -> Snapshot:
        """Never raises. Returns the snapshot as written, with what it keeps of an earlier run."""
        self._is_final = True
        has_timed_out = snapshot.verdict is not None and snapshot.verdict.ending.reason is Reason.TIMED_OUT
        patience = _FINAL_PATIENCE_AFTER_TIMEOUT if has_timed_out else _FINAL_PATIENCE
        write = partial(self._write_final, snapshot)
        result = self._loop.try_within(patience, _FINAL_PATIENCE_AFTER_SIGNAL, write)
        if self._is_outrun:
            log.info("a newer run has written the status ConfigMap, so it is left as it is")
        elif self._earlier and self._earlier.outweighs(snapshot):
            log.info("an earlier try has succeeded, and this one saw nothing against that: the status stays")
        elif not (result and result.found):
            self._warn((result or self._last).reply.message)
        return self._earlier.beneath(snapshot) if self._earlier else snapshot

    def _start(self) -> None:
        if self._cluster.health.outage:
            self._rounds.rest(_EVERY, again=True)
            return
        taken, has_changed, self._has_changed = self._take_snapshot(), self._has_changed, False
        then = partial(self._written, len(taken[1].rows))
        self._loop.spawn(partial(self._write_interim, taken, has_changed), then, self._on_bug)

    def _on_bug(self, bug: str) -> None:
        self._warn(bug)
        self._rounds.rest(_LONGEST_PAUSE)

    def _written(self, rows: int, result: Response) -> None:
        self._has_changed |= not result.found
        self._refusals = self._refusals + 1 if result.denied or result.absent else 0
        if self._refusals == 1 and result.denied:
            self._warn(result.reply.message)
        pause = min(_LONGEST_PAUSE, _EVERY * max(1, self._refusals) + rows / _ROWS_PER_EXTRA_SECOND)
        self._rounds.rest(max(pause, result.reply.retry_after), again=not result.found)

    def _warn(self, why: str) -> None:
        place = f"{self._namespace}/{self._name}"
        log.warning("cannot write the status ConfigMap %s: %s", place, redact.scrub(why))

    # The rest runs on the writing thread.

    def _read_once(self) -> Response:
        with self._writing:
            response = _NOTHING_TO_DO if self._has_read else self._get()
            return _NOTHING_TO_DO if response.absent else response

    def _write_interim(self, taken: tuple[int, Snapshot], has_changed: bool) -> Response:
        number, snapshot = taken
        with self._writing:
            if number < self._latest:  # a flush has overtaken it
                return _NOTHING_TO_DO
            self._latest = number
            if not has_changed and (written := self._version):
                response = self._get()
                if response.unknown or self._version == written:
                    return _NOTHING_TO_DO
            return self._write(snapshot)

    def _write_final(self, snapshot: Snapshot) -> Response:
        is_locked = self._writing.acquire(timeout=_PATIENCE_FOR_EARLIER_WRITE)

        def write() -> Response:
            self._last = self._write(snapshot)
            return self._last

        try:
            return insist(write)
        finally:
            if is_locked:
                self._writing.release()

    def _write(self, snapshot: Snapshot) -> Response:
        """With its precondition, a write that is stuck somewhere cannot land on top of a later one."""
        if self._version is None and (response := self._get()).unknown:
            return response
        is_outweighed = self._earlier and self._earlier.outweighs(snapshot)
        if self._is_outrun or is_outweighed or (self._is_final and not snapshot.verdict):
            return _NOTHING_TO_DO
        metadata: Json = {
            "name": self._name,
            "labels": {"app.kubernetes.io/managed-by": "ztp-apply"},
            "annotations": {_RUN_STARTED: self._started_at},
        }
        if self._version:
            metadata["resourceVersion"] = self._version
        data = render(self._earlier.beneath(snapshot) if self._earlier else snapshot)
        body = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}
        result = self._cluster.client.write(writes.apply(self._path, body, force=True))
        if self._version:
            self._version = resource_version_of(result.body) if result.found else None
        return result

    def _get(self) -> Response:
        response = self._cluster.client.get(self._path, timeout=_READ_TIMEOUT)
        self._has_read |= response.found or response.absent
        if response.found:
            self._version = resource_version_of(response.body)
            started_at = text_at(response.body, "metadata", "annotations", _RUN_STARTED)
            if started_at != self._started_at:
                self._is_outrun = self._began_after_this_run(started_at)
                self._earlier = Earlier.read(mapping_at(response.body, "data")) or self._earlier
        elif not response.unknown:
            self._version = "" if response.denied else writes.CREATE_ONLY
        return response

    def _began_after_this_run(self, started_at: str) -> bool:
        """By age, as NTP may have stepped the wall clock since this run began."""
        with suppress(ValueError):
            return 0 <= time.time() - float(started_at) < time.monotonic() - self._began
        return False
