"""What goes wrong during a run: faults on single requests, and one disaster."""

import signal
import time
from collections import Counter
from contextlib import suppress

from tests.lab import proxy as faults
from tests.lab.api import ApiError


def _delay(proxy, request):
    time.sleep(0.2)
    faults.relay(proxy, request)


# With their weights.
_REQUEST_FAULTS = {
    "dropped request": (faults.drop, 3),
    "lost reply": (faults.lose_reply, 6),
    "truncated reply": (faults.truncate, 3),
    "delay": (_delay, 3),
    "200 in plain text": (faults.plain(200, "hello"), 2),
    "401": (faults.refuse(401, "Unauthorized", "Unauthorized"), 2),
    "403": (faults.refuse(403, "Forbidden", 'it is forbidden: User "job" cannot do that'), 4),
    "429": (faults.plain(429, "Too many requests", retry_after=1), 1),
    "500": (faults.refuse(500, "InternalError", "etcdserver: leader changed"), 4),
    "503": (faults.plain(503, "unavailable", retry_after=5), 2),
}
_WATCH_FAULTS = _REQUEST_FAULTS | {
    "410 in a watch": (faults.watch_error(410, "Expired"), 6),
    "504 in a watch": (faults.watch_error(504, "Timeout"), 3),
}
_MOST_IN_A_ROW, _MOST_IN_ALL = 3, 40
_SPELL = 12  # seconds; late in a run, each fault costs the longest backoff
DISASTERS = {
    "none": 35,
    "cut connections": 12,
    "freeze": 6,
    "restart": 3,
    "kill -9": 16,
    "SIGTERM": 8,
    "correction": 12,
    "second pod": 8,
}
# The requests for the status ConfigMap that fail, and how.
STATUS_TROUBLES = {
    "writes fail": ("PATCH", _REQUEST_FAULTS["500"][0]),
    "writes are unheard": ("PATCH", faults.lose_reply),
    "reads fail": ("GET", _REQUEST_FAULTS["500"][0]),
    "all is refused": ("", _REQUEST_FAULTS["403"][0]),
}


class PassingFaults:
    """A proxy's `choose`. No path is refused with 403 twice, which would be a true denial."""

    def __init__(self, rng, rate):
        self._rng, self._rate = rng, rate
        self._in_a_row, self._denied = Counter(), set()
        self.dealt = []  # (fault, request line)
        self.start_spell()

    def start_spell(self):
        self._until = time.monotonic() + _SPELL

    def __call__(self, line):
        request, choices = line.partition("?")[0], _WATCH_FAULTS if "watch=true" in line else _REQUEST_FAULTS
        (name,) = self._rng.choices(list(choices), [weight for _, weight in choices.values()])
        is_spared = self._in_a_row[request] >= _MOST_IN_A_ROW or (name == "403" and request in self._denied)
        has_passed = len(self.dealt) >= _MOST_IN_ALL or time.monotonic() > self._until
        if self._rng.random() >= self._rate or is_spared or has_passed:
            del self._in_a_row[request]
            return None
        self._in_a_row[request] += 1
        if name == "403":
            self._denied.add(request)
        self.dealt.append((name, line))
        return choices[name][0]


class BrokenStatus:
    """A proxy's `choose`. From some request on, the status ConfigMap is unusable until `mend` is called."""

    def __init__(self, trouble, after, otherwise):
        self._method, self._fault = STATUS_TROUBLES.get(trouble, ("", None))
        self._requests_left, self._otherwise = after, otherwise
        self.hits = 0

    def __call__(self, line):
        self._requests_left -= 1
        if self._fault and self._requests_left < 0 and line.startswith(self._method) and "-status" in line:
            self.hits += 1
            return self._fault
        return self._otherwise(line)

    def mend(self):
        self._fault = None


def resync_crds(api):
    """A CRD that a restart has caught half established stays so until a resync, after five minutes."""
    for crd in api.list("apiextensions.k8s.io/v1", "CustomResourceDefinition"):
        conditions = crd["status"].get("conditions") or ()
        if ("Established", "False") in ((each["type"], each["status"]) for each in conditions):
            with suppress(ApiError):
                api.patch(crd, {"metadata": {"annotations": {"lab.example.com/resync": "now"}}})


def strike(disaster, plane, proxy, job):
    if disaster == "cut connections":
        proxy.cut_connections()
    elif disaster == "freeze":
        with plane.frozen():
            time.sleep(1)
    elif disaster == "restart":
        plane.kill_server()
        proxy.close_idle()
        plane.start_server()
        plane.restart_controllers()  # as losing their lease would; else they miss events for a while
        resync_crds(plane.api)
    elif disaster in ("kill -9", "SIGTERM", "correction"):
        job.process.send_signal(signal.SIGTERM if disaster == "SIGTERM" else signal.SIGKILL)
