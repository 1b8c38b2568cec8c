"""Notices that the API server is away, and that it is back, once for everybody."""

from collections.abc import Callable
from functools import partial

from ztp_apply.kube.rules.replies import Reply, reason_for
from ztp_apply.kube.transport import Request, Transport
from ztp_apply.loop import Loop
from ztp_apply.model.outcome import SERVER_TROUBLE, Cause

_PROBE = Request("GET", "/api", timeout=3)
_PROBE_EVERY = 0.25
_STABLE_AFTER = 5  # for a moment after a restart the server refuses what it will allow
_LONG_WAIT = 1


class ServerHealth:
    def __init__(self, transport: Transport, loop: Loop) -> None:
        self._transport, self._loop = transport, loop
        self._is_probing = False
        self._troubled_at = -float("inf")
        self._down_since = 0.0
        self.outage: Cause | None = None
        self.listeners: list[Callable[[], None]] = []  # told, on the main thread, when `outage` comes or goes
        transport.on_trouble = lambda: loop.post(self._suspect)

    @property
    def is_stable(self) -> bool:
        """The server is up, and has been for a while."""
        is_in_doubt = self._is_probing and not self._loop.is_closed  # then no probe's answer is taken
        return not is_in_doubt and self._loop.now() - self._troubled_at > _STABLE_AFTER

    @property
    def down_for(self) -> float:
        """How long the current outage, or the one that has just ended, has lasted."""
        return self._loop.now() - self._down_since

    @property
    def stall(self) -> str:
        """While etcd stalls, the server passes every probe and answers nothing else."""
        seconds = self._transport.longest_wait
        return f"requests go unanswered, one for {seconds:.0f}s so far" if seconds > _LONG_WAIT else ""

    def _suspect(self) -> None:
        """One failed request proves little, so a probe decides."""
        if not self._is_probing:
            self._is_probing = True
            self._probe()

    def _probe(self) -> None:
        self._loop.spawn(partial(self._transport.exchange, _PROBE), self._probed)

    def _probed(self, reply: Reply) -> None:
        was_down, now = self.outage is not None, self._loop.now()
        if not reply.ok and reason_for(reply) in SERVER_TROUBLE:
            self.outage, self._troubled_at = Cause(reason_for(reply), reply.message), now
            if not was_down:
                self._down_since = now
                self._transport.drop_connections()
            self._loop.after(max(_PROBE_EVERY, min(reply.retry_after, 1)), self._probe)
        elif was_down and reply.status == 403 and now - self._troubled_at < _STABLE_AFTER:
            self._loop.after(_PROBE_EVERY, self._probe)
        else:
            self.outage, self._is_probing = None, False
            if was_down:
                self._troubled_at = now
        if was_down != (self.outage is not None):
            for listener in self.listeners:
                listener()
