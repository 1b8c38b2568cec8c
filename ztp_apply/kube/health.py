"""Decides whether the API server is down.

One failed request proves little, so it only starts a probe of /api. If that fails too, there is an outage,
and the probe is repeated until it passes. A server that has just started refuses requests that it will soon
allow, so it counts as stable only some seconds later.
"""

from collections.abc import Callable
from functools import partial

from ztp_apply.kube.rules.replies import Reply, reason_for
from ztp_apply.kube.transport import HttpRequest, Transport
from ztp_apply.loop import Loop
from ztp_apply.model.outcome import SERVER_TROUBLE, Cause

_PROBE = HttpRequest("GET", "/api", timeout=3)
_PROBE_EVERY = 0.25
_LONGEST_PROBE_PAUSE = 1  # The server's Retry-After counts only up to this.
_STABLE_AFTER = 5
_STALL_AFTER = 1


class ServerHealth:
    """The main thread drives the probes. Any thread may read the result."""

    def __init__(self, transport: Transport, loop: Loop) -> None:
        self._transport = transport
        self._loop = loop
        self._is_probing = False
        self._troubled_at = -float("inf")
        self._down_since = 0.0
        self.outage: Cause | None = None
        self.listeners: list[Callable[[], None]] = []  # The main thread calls them as `outage` comes or goes.
        transport.on_trouble = lambda: loop.post(self._start_probing)

    @property
    def is_stable(self) -> bool:
        """True if the server is up, and has been for a while."""
        # A closed loop takes no probe's answer, so an open probe would leave the server in doubt for ever.
        is_in_doubt = self._is_probing and not self._loop.is_closed
        return not is_in_doubt and self._loop.now() - self._troubled_at > _STABLE_AFTER

    @property
    def down_for(self) -> float:
        """The seconds that the current outage, or the one that has just ended, has lasted."""
        return self._loop.now() - self._down_since

    @property
    def stall(self) -> str:
        """A message about requests that hang, or an empty one.

        While etcd stalls, the server passes every probe and answers nothing else.
        """
        seconds = self._transport.longest_wait
        return f"requests go unanswered, one for {seconds:.0f}s so far" if seconds > _STALL_AFTER else ""

    def _start_probing(self) -> None:
        if not self._is_probing:
            self._is_probing = True
            self._probe()

    def _probe(self) -> None:
        self._loop.spawn(partial(self._transport.exchange, _PROBE), self._on_probe_reply)

    def _on_probe_reply(self, reply: Reply) -> None:
        was_down = self.outage is not None
        now = self._loop.now()
        is_still_starting = was_down and reply.status == 403 and now - self._troubled_at < _STABLE_AFTER
        if not reply.ok and reason_for(reply) in SERVER_TROUBLE:
            self.outage = Cause(reason_for(reply), reply.message)
            self._troubled_at = now
            if not was_down:
                self._down_since = now
                self._transport.drop_connections()
            self._loop.after(max(_PROBE_EVERY, min(reply.retry_after, _LONGEST_PROBE_PAUSE)), self._probe)
        elif is_still_starting:
            self._loop.after(_PROBE_EVERY, self._probe)
        else:
            if was_down:
                self._troubled_at = now
            self.outage = None
            self._is_probing = False
        is_down = self.outage is not None
        if is_down != was_down:
            for listener in self.listeners:
                listener()
