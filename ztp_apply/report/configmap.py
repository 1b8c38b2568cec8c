"""Reads and writes the status ConfigMap, which several pods of one Job may write in turn.

Every write has the resourceVersion that this pod has last seen as its precondition, and follows a read of
whatever another pod has written. So no write erases a record that it has not read, and a write that is stuck
somewhere cannot land on top of a later one. An annotation says which pod wrote last, and when that pod began.
A pod that finds a newer one's annotation, or another's in place of its own, never writes again.
"""

import time
from contextlib import suppress

from ztp_apply.kube import paths
from ztp_apply.kube.client import METADATA, Client
from ztp_apply.kube.rules import writes
from ztp_apply.kube.rules.replies import Reply, Response
from ztp_apply.model import redact
from ztp_apply.model.objects import Json, mapping_at, resource_version_of, text_at
from ztp_apply.record.record import DATA_KEY, Record, not_recorded
from ztp_apply.report.document import Snapshot, render
from ztp_apply.report.earlier import EarlierStatus
from ztp_apply.settings import Settings

_RUN_STARTED = "ztp-apply/run-started"
_PAYLOAD = "ztp-apply/payload"  # This tells a retry from another Job that was given the same status.
_READ_TIMEOUT = 5
NOT_WRITTEN = Response(Reply(200))  # There was no need to write.


class StatusConfigMap:
    """One thread at a time may read or write. Any thread may call `is_still_ours`."""

    def __init__(self, client: Client, settings: Settings, name: str, record: Record) -> None:
        self._client = client
        self._record = record
        self._name = name
        self._payload_id = settings.payload_id
        self._path = paths.CONFIG_MAPS.path(settings.configmap_namespace, name)
        self._stamp = f"{time.time():.6f}"
        self._began = time.monotonic()
        self._version: str | None = None  # None if it is unknown, so that a read has to come first.
        self._loaded_version: str | None = None
        self._has_written = False
        self.title = f"{settings.configmap_namespace}/{name}"
        self.earlier: EarlierStatus | None = None
        self.is_lost = False  # Another pod has the status now.
        self.is_lost_to_retry = False  # That pod applies the same payload.

    def read(self) -> Response:
        response = self._client.get(self._path, timeout=_READ_TIMEOUT)
        if response.found:
            self._version = resource_version_of(response.body)
            if _annotation(response.body, _RUN_STARTED) != self._stamp:
                self._read_anothers(response.body)
            elif not self._record.is_loaded:  # It was damaged, and somebody may have mended it.
                self._load(mapping_at(response.body, "data"), self._version)
        elif response.absent:
            self._version = writes.CREATE_ONLY
            self._load({}, writes.CREATE_ONLY)
        return response

    def has_changed(self) -> bool:
        """Return True unless the ConfigMap is known to be as this pod left it, or cannot be asked for."""
        written = self._version
        return written is None or (not self.read().unknown and self._version != written)

    def keeps_earlier_success(self, snapshot: Snapshot) -> bool:
        return bool(self.earlier and not self._has_written and self.earlier.keeps_success(snapshot))

    def write(self, snapshot: Snapshot) -> Response:
        """Write the status and the record, unless the ConfigMap has something better in it."""
        denial = None
        if self._version is None:
            response = self.read()
            if response.unknown:
                return response
            denial = response if response.denied else None
        if self.is_lost or (self.keeps_earlier_success(snapshot) and not self._record.is_demanded):
            return NOT_WRITTEN
        draft = self._record.draft()
        # Without the right to read it, the Job can still create a status where there is none.
        body = self._body(snapshot, draft.text, self._version or writes.CREATE_ONLY)
        result = self._client.write(writes.apply(self._path, body, force=True))
        if not result.found:
            self._version = None
            return denial or result
        self._version = resource_version_of(result.body)
        self._has_written = True
        if denial:  # There was none, or the create would have conflicted.
            self._load({}, writes.CREATE_ONLY)
        self._record.saved(draft)
        return result

    def is_still_ours(self) -> bool:
        """Ask the server whether this pod wrote the status last. Raise Blocked if it does not say."""
        response = self._client.get(self._path, accept=METADATA, timeout=_READ_TIMEOUT)
        if response.is_unconfirmed:
            raise response.error()
        if not (response.found or response.absent):
            raise not_recorded(self.problem(response))
        return response.found and _annotation(response.body, _RUN_STARTED) == self._stamp

    def problem(self, failure: Response) -> str:
        """Say why a request has failed, and what to do about it."""
        remedy = "check the API server, and any webhook or quota for ConfigMaps"
        if failure.denied:
            remedy = "grant the Job get, create and patch on it"
        elif failure.absent:
            remedy = "create its namespace"
        return (
            f"cannot use the status ConfigMap {self.title}; {remedy}: {redact.scrub(failure.reply.message)}"
        )

    def _read_anothers(self, configmap: Json) -> None:
        stamp = _annotation(configmap, _RUN_STARTED)
        if stamp and (self._has_written or self._began_after_this_run(stamp)):
            self.is_lost = True
            self.is_lost_to_retry = _annotation(configmap, _PAYLOAD) in ("", self._payload_id)
            return
        data = mapping_at(configmap, "data")
        self.earlier = EarlierStatus.read(data) or self.earlier
        self._load(data, resource_version_of(configmap))

    def _load(self, data: Json, version: str) -> None:
        if version != self._loaded_version:
            self._loaded_version = version
            self._record.load(data)

    def _began_after_this_run(self, stamp: str) -> bool:
        """Compare the two runs' ages, as NTP may have stepped the wall clock since this one began."""
        with suppress(ValueError):
            return 0 <= time.time() - float(stamp) < time.monotonic() - self._began
        return False

    def _body(self, snapshot: Snapshot, record: str, version: str) -> Json:
        whole = self.earlier.merge_into(snapshot) if self.earlier else snapshot
        metadata = {
            "name": self._name,
            "resourceVersion": version,
            "labels": {"app.kubernetes.io/managed-by": "ztp-apply"},
            "annotations": {_RUN_STARTED: self._stamp, _PAYLOAD: self._payload_id},
        }
        data = render(whole, reserved=len(record.encode())) | {DATA_KEY: record}
        return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}


def _annotation(configmap: Json, key: str) -> str:
    return text_at(configmap, "metadata", "annotations", key)
