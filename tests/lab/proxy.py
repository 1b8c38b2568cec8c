"""A proxy in front of the real API server that damages chosen exchanges. A fault is a function."""

import http.client
import json
import re
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass, field

from tests.lab.server import LoopbackServer

_HOP_BY_HOP = {"connection", "content-length", "transfer-encoding", "host"}


@dataclass
class Injection:
    pattern: str
    fault: object
    times: float
    hits: list = field(default_factory=list)


class Proxy(LoopbackServer):
    def __init__(self, plane, host="127.0.0.1"):
        super().__init__(plane.certificates, host)
        self._plane, self._upstream_context = plane, plane.certificates.client_context()
        self._injections, self._lock = [], threading.Lock()
        self.seen = []  # (monotonic time, "METHOD /path?query")
        self.choose = lambda line: None  # a fault for requests that no injection takes

    def inject(self, pattern, fault, times=1):
        """Applies to the next `times` requests whose "METHOD /path?query" matches."""
        self._injections.append(Injection(pattern, fault, times))
        return self._injections[-1]

    def heal(self):
        self._injections, self.choose = [], lambda line: None

    def serve(self, request):
        line = f"{request.command} {request.path}"
        with self._lock:
            self.seen.append((time.monotonic(), line))
            found = next(
                (i for i in self._injections if len(i.hits) < i.times and re.search(i.pattern, line)), None
            )
            if found:
                found.hits.append(time.monotonic())
            fault = found.fault if found else self.choose(line)
        try:
            (fault or relay)(self, request)
        except (OSError, http.client.HTTPException):
            request.close_connection = True

    @contextmanager
    def upstream(self, request):
        connection = http.client.HTTPSConnection(
            "127.0.0.1", self._plane.port, context=self._upstream_context
        )
        try:
            headers = {
                name: value for name, value in request.headers.items() if name.lower() not in _HOP_BY_HOP
            }
            connection.request(request.command, upstream_path(request), request.body or None, headers)
            response = connection.getresponse()
            yield response, [pair for pair in response.getheaders() if pair[0].lower() not in _HOP_BY_HOP]
        finally:
            connection.close()


def upstream_path(request):
    """The server counts a request's timeout from its headers, so the time since those comes off it."""

    def rest(timeout):
        return f"timeout={max(0.000001, int(timeout[1]) - (time.monotonic() - request.began)):f}s"

    return re.sub(r"\btimeout=(\d+)s", rest, request.path)


def relay(proxy, request):
    with proxy.upstream(request) as (response, headers):
        if "watch=true" not in request.path:
            request.reply(response.status, response.read(), headers)
            return
        request.start_reply(response.status, [*headers, ("Transfer-Encoding", "chunked")])
        while block := response.read1():
            request.wfile.write(b"%x\r\n%b\r\n" % (len(block), block))
        request.wfile.write(b"0\r\n\r\n")


def drop(proxy, request):
    request.close_connection = True


def lose_reply(proxy, request):
    """The server acts on it, and the client never hears."""
    with proxy.upstream(request):
        request.close_connection = True


def truncate(proxy, request):
    with proxy.upstream(request) as (response, headers):
        body = response.read1() if "watch=true" not in request.path else b'{"type":"ADDED","obj'
        request.start_reply(response.status, [*headers, ("Content-Length", len(body) + 1)])
        request.wfile.write(body[: len(body) // 2])
        request.close_connection = True


def drip(proxy, request):
    """A body that never stalls long enough for a read timeout, and never ends."""
    request.start_reply(200, [("Content-Type", "application/json"), ("Content-Length", 10**6)])
    while not proxy.closing.wait(0.5):
        request.wfile.write(b" ")


def half_open(proxy, request):
    """A watch that starts well, and then neither speaks nor ends."""
    request.start_reply(200, [("Content-Type", "application/json"), ("Transfer-Encoding", "chunked")])
    proxy.closing.wait()


def held_until(event, then=lambda: None):
    def fault(proxy, request):
        event.wait(60)
        relay(proxy, request)
        then()

    return fault


def plain(status, text, retry_after=None):
    headers = [("Content-Type", "text/plain"), *([("Retry-After", retry_after)] if retry_after else [])]
    return lambda proxy, request: request.reply(status, text.encode(), headers)


def refuse(status, reason, message):
    return lambda proxy, request: request.reply(status, json.dumps(_status(status, reason, message)).encode())


def watch_error(status, reason):
    event = {"type": "ERROR", "object": _status(status, reason, "the watch cannot go on")}
    return lambda proxy, request: request.reply(200, json.dumps(event).encode() + b"\n")


def _status(code, reason, message):
    return {
        "apiVersion": "v1",
        "kind": "Status",
        "status": "Failure",
        "code": code,
        "reason": reason,
        "message": message,
    }
