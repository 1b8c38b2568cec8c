"""Notices that the API server is away, and that it is back, once for everybody."""

import time
from collections.abc import Callable

from ztp_apply.kube.client import Client
from ztp_apply.kube.rules.replies import Reply, reason_for
from ztp_apply.loop import Loop
from ztp_apply.model.outcome import Cause

_PROBE_EVERY = 0.25
_PROBE_TIMEOUT = 3
# For a moment after a restart the server refuses what it will allow.
_SETTLING = 5


class Link:
    def __init__(self, client: Client, loop: Loop) -> None:
        self._client, self._loop = client, loop
        self._probing = False
        self._troubled_at = -float("inf")
        self._down_since = 0.0
        self.outage: Cause | None = None
        self.listeners: list[Callable[[], None]] = []  # told, on the main thread, when `outage` comes or goes
        client.on_trouble = lambda: loop.post(self._suspect)

    @property
    def settled(self) -> bool:
        """Whether a 403 or a 404 can be believed."""
        return not self._probing and time.monotonic() - self._troubled_at > _SETTLING

    @property
    def down_for(self) -> float:
        """How long the current outage, or the one that has just ended, has lasted."""
        return time.monotonic() - self._down_since

    def _suspect(self) -> None:
        """One failed request proves little, so a probe decides."""
        if not self._probing:
            self._probing = True
            self._probe()

    def _probe(self) -> None:
        self._loop.spawn(lambda: self._client.get("/api", timeout=_PROBE_TIMEOUT), self._probed)

    def _probed(self, reply: Reply) -> None:
        was_down = self.outage is not None
        if reply.status in (0, 401) or reply.status >= 500:
            self.outage = Cause(reason_for(reply), reply.message)
            if not was_down:
                self._down_since = time.monotonic()
                self._client.drop_connections()
            self._loop.after(_PROBE_EVERY, self._probe)
        elif was_down and reply.status == 403 and time.monotonic() - self._troubled_at < _SETTLING:
            self._loop.after(_PROBE_EVERY, self._probe)
            return
        else:
            self.outage, self._probing = None, False
        if was_down or self.outage or not reply.ok:
            self._troubled_at = time.monotonic()
        if was_down != (self.outage is not None):
            for listener in self.listeners:
                listener()
