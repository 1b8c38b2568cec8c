"""A small HTTPS server on loopback, for the fault proxy and the admission webhook."""

import socket
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Request(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle_any(self):
        self.began, length = time.monotonic(), int(self.headers.get("Content-Length", 0))
        self.body = self.rfile.read(length)
        if len(self.body) == length:  # or the client has withdrawn the request
            self.server.serve(self)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = handle_any  # noqa: N815

    def start_reply(self, status, headers):
        self.send_response_only(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()

    def reply(self, status, body, headers=(("Content-Type", "application/json"),)):
        self.start_reply(status, [*headers, ("Content-Length", len(body))])
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class LoopbackServer(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, certificates, host="127.0.0.1"):
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, 0), Request)
        self.host, self.port = host, self.server_address[1]
        self.url = f"https://[{host}]:{self.port}" if ":" in host else f"https://{host}:{self.port}"
        self.closing = threading.Event()
        self._connections = set()
        self.use(certificates)

    def use(self, certificates):
        """From now on, and for every client: those that are connected are cut off."""
        self.certificates, self._context = certificates, certificates.server_context()
        self.cut_connections()

    def cut_connections(self):
        for connection in self._connections.copy():
            with suppress(OSError):
                socket.socket.shutdown(connection, socket.SHUT_RDWR)

    def finish_request(self, request, client_address):
        with suppress(OSError), self._context.wrap_socket(request, server_side=True) as connection:
            self._connections.add(connection)
            try:
                super().finish_request(connection, client_address)
            finally:
                self._connections.discard(connection)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.cut_connections()
        self.server_close()
