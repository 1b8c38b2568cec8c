"""The fault proxy, keeping its connections to the server: a handshake costs several times a request."""

import http.client
from contextlib import contextmanager
from queue import Empty, SimpleQueue

from tests.lab.proxy import Proxy, upstream_path

_HOP_BY_HOP = {"connection", "content-length", "transfer-encoding", "host"}


class ThriftyProxy(Proxy):
    def __init__(self, plane):
        super().__init__(plane)
        self._idle = SimpleQueue()

    @contextmanager
    def upstream(self, request):
        connection, is_reusable = self._take_idle() or self._connect(), False
        try:
            headers = dict(_end_to_end(request.headers.items()))
            connection.request(request.command, upstream_path(request), request.body or None, headers)
            response = connection.getresponse()
            yield response, _end_to_end(response.getheaders())
            is_reusable = response.isclosed() and not self.closing.is_set()  # it has been read to its end
        finally:
            if is_reusable:
                self._idle.put(connection)
            else:
                connection.close()

    def close_idle(self):
        while connection := self._take_idle():
            connection.close()

    def __exit__(self, *_):
        super().__exit__()
        self.close_idle()

    def _connect(self):
        return http.client.HTTPSConnection("127.0.0.1", self._plane.port, context=self._upstream_context)

    def _take_idle(self):
        try:
            return self._idle.get_nowait()
        except Empty:
            return None


def _end_to_end(headers):
    return [(name, value) for name, value in headers if name.lower() not in _HOP_BY_HOP]
