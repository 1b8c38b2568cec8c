"""Connection pools that send a request for little CPU, and verify TLS as kubectl does.

The kubernetes package configures urllib3, which opens connections, keeps them, and deals with TLS and
proxies. Requests go straight through http.client, on which urllib3's connections are built. urllib3's own
`urlopen` adds retries, redirects and decompression, which the Job does not use, and costs much more CPU.
"""

import http.client
import socket
import ssl
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from typing import NamedTuple, cast

import urllib3
from urllib3.connection import HTTPConnection, HTTPSConnection

_CONNECT_TIMEOUT = 5
_CONTINUE = b"HTTP/1.1 100"

# The server sends a Warning header for each unknown field, some 250 at most, and Python stops at 100.
http.client._MAXHEADERS = 1000  # type: ignore[attr-defined]


class OpenResponse(NamedTuple):
    """A response whose headers have arrived, and whose body is still to be read."""

    response: http.client.HTTPResponse
    break_off: Callable[[], None]  # Any thread may call this to end a read that is blocked.


class HttpPool(urllib3.HTTPConnectionPool):
    @contextmanager
    def send(
        self, method: str, url: str, body: bytes | None, headers: Mapping[str, str], timeout: float
    ) -> Iterator[OpenResponse]:
        """Send a request, and lend its response to the `with` block, which must read all of it or raise."""
        connection = cast(HTTPConnection, self._get_conn())
        try:
            sock = self._connect(connection, min(_CONNECT_TIMEOUT, timeout))
            # The server may refuse a large body before it has read all of it. Its reply then says why.
            with suppress(BrokenPipeError, ConnectionResetError):
                http.client.HTTPConnection.request(connection, method, url, body, headers)
            sock.settimeout(timeout)
            with http.client.HTTPConnection.getresponse(connection) as response:
                yield OpenResponse(response, break_off=lambda: _stop_reading(response, sock))
        except BaseException:
            connection.close()  # A connection with a half-read response is of no use to the next request.
            raise
        finally:
            self._put_conn(connection)

    @contextmanager
    def send_headers_first(
        self,
        method: str,
        url: str,
        body: bytes,
        headers: Mapping[str, str],
        timeout: float,
        before_body: Callable[[], None],
    ) -> Iterator[OpenResponse]:
        """Send like `send`, but wait until the server asks for the body, and then call `before_body`."""
        headers = {**headers, "Content-Length": str(len(body)), "Expect": "100-continue"}
        # This exchange goes past http.client's own bookkeeping, so its connection is not used again.
        with closing(cast(HTTPConnection, self._new_conn())) as connection:
            sock = self._connect(connection, min(_CONNECT_TIMEOUT, timeout))
            http.client.HTTPConnection.request(connection, method, url, None, headers)
            sock.settimeout(timeout)
            with http.client.HTTPResponse(sock, method=method) as response:
                if response.fp.peek().startswith(_CONTINUE):  # Anything else is a refusal.
                    before_body()
                    with suppress(BrokenPipeError, ConnectionResetError):
                        sock.sendall(body)
                response.begin()  # This passes over the request for the body.
                yield OpenResponse(response, break_off=lambda: _stop_reading(response, sock))

    def _connect(self, connection: HTTPConnection, timeout: float) -> socket.socket:
        """Open the connection unless it is open, and return its socket. The timeout covers sending too."""
        if connection.is_closed:
            connection.timeout = timeout
            if self.proxy and self.scheme == "https":
                self._prepare_proxy(connection)  # This connects through a tunnel.
            else:
                connection.connect()
        sock = cast(socket.socket, connection.sock)
        sock.settimeout(timeout)
        return sock


class _GoLikeConnection(HTTPSConnection):
    """Verifies the chain and host name as Go does: from any trusted certificate, without RFC 5280 extras."""

    def connect(self) -> None:
        self.ssl_context = urllib3.util.create_urllib3_context()
        self.ssl_context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        self.ssl_context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        if not (self.ca_certs or self.ca_cert_data):
            self.ssl_context.load_default_certs()
        super().connect()


class HttpsPool(HttpPool, urllib3.HTTPSConnectionPool):
    ConnectionCls = _GoLikeConnection


POOL_CLASSES = {"http": HttpPool, "https": HttpsPool}


def _stop_reading(response: http.client.HTTPResponse, sock: socket.socket) -> None:
    # Once the response is closed, the socket may be serving another request.
    # The tunnel through an HTTPS proxy is no real socket and cannot be shut down: its timeout ends the read.
    if not response.closed and isinstance(sock, socket.socket):
        with suppress(OSError):
            sock.shutdown(socket.SHUT_RD)
