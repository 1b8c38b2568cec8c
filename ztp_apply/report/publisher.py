"""Writes the status ConfigMap: throttled during the run, and once more at its end."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from ztp_apply.kube import paths
from ztp_apply.kube.client import CREATE_ONLY
from ztp_apply.kube.cluster import Cluster
from ztp_apply.kube.rules.replies import Reply, reason_for
from ztp_apply.loop import Loop
from ztp_apply.model import redact
from ztp_apply.model.objects import Json, mapping_at, text_at
from ztp_apply.model.outcome import SERVER_TROUBLE
from ztp_apply.report.document import Snapshot, render

log = logging.getLogger(__name__)

_GATHER = 0.25  # a change rarely comes alone, and the work that causes it goes first
_EVERY = 2
_ROWS_PER_EXTRA_SECOND = 1000
_LONGEST_PAUSE = 60  # while the write is refused
_READ_TIMEOUT = 5
_FINAL_BUDGET = 1
_FINAL_RETRY = 0.1
_PATIENCE_FOR_EARLIER_WRITE = 0.3


class Publisher:
    def __init__(
        self, cluster: Cluster, loop: Loop, namespace: str, name: str, snapshot: Callable[[], Snapshot]
    ):
        self._cluster, self._loop, self._snapshot = cluster, loop, snapshot
        self._namespace, self._name = namespace, name
        self._path = paths.CONFIG_MAPS.path(namespace, name)
        self._is_stale = self._is_resting = self._is_final = False
        self._refusals = 0
        self._writing = threading.Lock()
        self._version = ""
        self._earlier: Json | None = None

    def changed(self) -> None:
        self._is_stale = True
        if not self._is_resting:
            self._is_resting = True
            self._loop.after(_GATHER, self._start)

    def finish(self, snapshot: Snapshot) -> None:
        """Takes at most a second, and never raises."""
        self._is_final = True
        deadline, replies = time.monotonic() + _FINAL_BUDGET, list[Reply]()
        writer = threading.Thread(target=self._write_final, args=(snapshot, deadline, replies), daemon=True)
        while not writer.ident and time.monotonic() < deadline:
            try:
                writer.start()
            except (RuntimeError, MemoryError):  # a worker that ends will free a thread
                time.sleep(_FINAL_RETRY)
        with suppress(RuntimeError):
            writer.join(max(0, deadline - time.monotonic()))
        if not (replies and replies[-1].ok):
            self._warn(replies[-1] if replies else Reply(0, text="no answer in time"))

    def _start(self) -> None:
        if not self._is_stale:
            self._is_resting = False
        elif self._cluster.link.outage:
            self._loop.after(_EVERY, self._start)
        else:
            self._is_stale, snapshot = False, self._snapshot()
            self._loop.spawn(
                partial(self._write_interim, snapshot), partial(self._written, len(snapshot.rows))
            )

    def _written(self, rows: int, reply: Reply) -> None:
        self._is_stale |= not reply.ok
        is_refusal = reply.status in (403, 404) and self._cluster.link.settled
        self._refusals = self._refusals + 1 if is_refusal else 0
        if self._refusals == 1 and reply.status == 403:
            self._warn(reply)
        pause = min(_LONGEST_PAUSE, _EVERY * max(1, self._refusals) + rows / _ROWS_PER_EXTRA_SECOND)
        self._loop.after(max(pause, reply.retry_after), self._start)

    def read_earlier(self) -> Json:
        """What the last run left; empty if nothing. It is read once, before anything is written over it."""
        with self._writing:
            if self._earlier is None:
                self._look()
            return self._earlier or {}

    def _look(self) -> Reply:
        reply = self._cluster.client.get(self._path, timeout=_READ_TIMEOUT)
        self._version = text_at(reply.body, "metadata", "resourceVersion") if reply.ok else ""
        if reply.not_found:
            self._version = CREATE_ONLY
        if self._earlier is None and (self._version or reply.status == 403):
            self._earlier = mapping_at(reply.body, "data")
        return reply

    def _write_interim(self, snapshot: Snapshot) -> Reply:
        with self._writing:
            # With its precondition, a write that is stuck somewhere cannot land on top of the final one.
            if not self._version and (reply := self._look()).status != 403 and not self._version:
                return reply
            reply = Reply(200) if self._is_final else self._write(render(snapshot), self._version)
            self._version = text_at(reply.body, "metadata", "resourceVersion")
            return reply

    def _write_final(self, snapshot: Snapshot, deadline: float, replies: list[Reply]) -> None:
        data = render(snapshot)
        self._writing.acquire(timeout=_PATIENCE_FOR_EARLIER_WRITE)
        while True:
            replies.append(reply := self._write(data, ""))
            pause = max(_FINAL_RETRY, reply.retry_after)
            is_passing = reason_for(reply) in SERVER_TROUBLE or not self._cluster.link.settled
            if reply.ok or not is_passing or time.monotonic() + pause > deadline:
                return
            time.sleep(pause)

    def _write(self, data: dict[str, str], if_version: str) -> Reply:
        metadata = {"name": self._name, "labels": {"app.kubernetes.io/managed-by": "ztp-apply"}}
        precondition = {"resourceVersion": if_version} if if_version else {}
        body = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata | precondition, "data": data}
        return self._cluster.client.apply(self._path, body, force=True)

    def _warn(self, reply: Reply) -> None:
        place = f"{self._namespace}/{self._name}"
        log.warning("cannot write the status ConfigMap %s: %s", place, redact.scrub(reply.message))
