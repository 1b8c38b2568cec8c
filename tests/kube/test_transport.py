"""The HTTP layer by itself: its connections, its URLs and the proxies that a kubeconfig can name."""

import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.lab import objects as o
from tests.lab import proxy as faults
from ztp_apply.kube import paths
from ztp_apply.kube.credentials import connect
from ztp_apply.kube.rules.replies import Reply
from ztp_apply.kube.transport import JSON, HttpRequest, Transport

VERSION = HttpRequest("GET", "/version")


@pytest.fixture(autouse=True)
def no_proxy_from_the_environment(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


def transport_to(plane, server):
    path = plane.kubeconfig(plane.account().token, server)
    return Transport(connect(str(path), None, pool_size=4), time.monotonic)


def note_client_ports(proxy):
    """Return a list that gets the client's port for each request, which tells its connections apart."""
    ports = []

    def note(proxy, request):
        ports.append(request.client_address[1])
        faults.relay(proxy, request)

    proxy.choose = lambda _: note
    return ports


def test_a_connection_is_reused_after_any_whole_reply(plane, proxy):
    ports = note_client_ports(proxy)
    transport = transport_to(plane, proxy.url)
    watch = HttpRequest("GET", "/api/v1/nodes", {"watch": "true", "timeoutSeconds": 1})
    break_offs = []
    assert transport.exchange(VERSION).ok
    assert transport.exchange(HttpRequest("GET", "/api/v1/nodes/absent")).not_found
    assert not any(isinstance(event, Reply) for event in transport.stream(watch, break_offs.append))
    break_offs[0]()  # The watch is over, so this must leave the connection alone.
    assert transport.exchange(VERSION).ok
    assert ports == [ports[0]] * 4


def test_a_reply_that_is_cut_short_is_no_reply(plane, proxy):
    def cut_after_a_whole_object(proxy, request):
        request.start_reply(200, [("Content-Length", 100)])
        request.wfile.write(b'{"kind": "Status"}')
        request.close_connection = True

    proxy.inject("GET", cut_after_a_whole_object)
    transport = transport_to(plane, proxy.url)
    assert transport.exchange(VERSION).status == 0
    assert transport.exchange(VERSION).ok


def test_the_servers_own_timeout_is_read_as_a_status(plane, proxy):
    """The real server sends this only if its handler loses a race, so the proxy plays it."""
    message = "Timeout: request did not complete within the allotted timeout"
    status = {"metadata": {}, "status": "Failure", "message": message, "reason": "Timeout", "code": 504}
    proxy.inject("GET", faults.plain(504, json.dumps(status)))
    reply = transport_to(plane, proxy.url).exchange(VERSION)
    assert (reply.status, reply.message) == (504, message)


def test_another_thread_can_break_a_watch_off(plane, proxy):
    proxy.inject("watch=true", faults.half_open)
    transport = transport_to(plane, proxy.url)
    watch = HttpRequest("GET", "/api/v1/nodes", {"watch": "true"}, timeout=3600)
    (failure,) = transport.stream(watch, lambda break_off: threading.Thread(target=break_off).start())
    assert failure.status == 0
    assert transport.exchange(VERSION).ok


def test_a_body_that_is_too_large_gets_the_servers_own_answer(plane, ns):
    body = json.dumps(o.configmap("large", ns) | {"data": {"a": "x" * 4_000_000}}).encode()
    request = HttpRequest("POST", paths.CONFIG_MAPS.path(ns), content_type=JSON, body=body)
    assert transport_to(plane, plane.url).exchange(request).status == 413


@pytest.mark.parametrize(
    ("path", "query", "sent"),
    [
        ("/apis/a b/vé", None, "/apis/a%20b/v%C3%A9"),
        ("/apis/a?b#c", None, "/apis/a%3Fb%23c"),
        (paths.NODES.path(name="a/b%"), None, "/api/v1/nodes/a%2Fb%25"),
        (paths.NODES.path(name=".."), None, "/api/v1/nodes/%252E"),
        ("/api", {"a": "b=c&d e", "empty": "", "limit": 0}, "/api?a=b%3Dc%26d+e&limit=0"),
    ],
)
def test_text_stays_text_in_a_url(plane, proxy, path, query, sent):
    transport_to(plane, proxy.url).exchange(HttpRequest("GET", path, query))
    assert [line for _, line in proxy.seen] == [f"GET {sent}"]


class PlainServer(BaseHTTPRequestHandler):
    """Answers a GET without TLS, as `kubectl proxy` does, and tunnels a CONNECT to the lab's server."""

    def do_GET(self):
        self.send_response_only(200)
        self.end_headers()
        self.wfile.write(json.dumps({"kind": "Echo", "path": self.path}).encode())

    def do_CONNECT(self):
        self.server.tunnels.append(self.path)
        self.send_response_only(200)
        self.end_headers()
        with socket.create_connection(("127.0.0.1", self.server.api_port)) as upstream:
            with ThreadPoolExecutor(1) as thread:
                thread.submit(copy_stream, upstream, self.connection)
                copy_stream(self.connection, upstream)
            self.close_connection = True


def copy_stream(source, destination):
    with suppress(OSError):
        while block := source.recv(65536):
            destination.sendall(block)
        destination.shutdown(socket.SHUT_RDWR)


@pytest.fixture
def plain_server(plane):
    with ThreadingHTTPServer(("127.0.0.1", 0), PlainServer) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.api_port = plane.port
        server.tunnels = []
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_server_without_tls_and_with_a_path_prefix(plane, plain_server):
    transport = transport_to(plane, f"{plain_server.url}/clusters/lab")
    replies = [transport.exchange(VERSION) for _ in range(2)]
    assert [reply.body["path"] for reply in replies] == ["/clusters/lab/version"] * 2


def test_a_kubeconfigs_proxy_is_tunnelled_through(site, plane, plain_server, ns):
    path = plane.kubeconfig(plane.account().token)
    config = json.loads(path.read_text())
    config["clusters"][0]["cluster"]["proxy-url"] = plain_server.url
    path.write_text(json.dumps(config))
    assert site.apply(o.configmap("c", ns), KUBECONFIG=path).exits(0).states == {"c": "Created"}
    assert set(plain_server.tunnels) == {f"127.0.0.1:{plane.port}"}
