"""HTTP. Every exchange ends in a Reply: no exception of the HTTP library gets past here."""

import http.client
import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

import urllib3

from ztp_apply import __version__
from ztp_apply.kube.credentials import Connection
from ztp_apply.kube.rules.replies import Reply, is_restarting
from ztp_apply.loop import Clock
from ztp_apply.model import redact
from ztp_apply.model.objects import Json

Query = Mapping[str, str | int]

JSON = "application/json"
TEXT = "*/*"

_CONNECT_TIMEOUT = 5
_REPLY_TIMEOUT = 35  # the server gives up on a write, webhooks included, after 34 s
_BODY_DEADLINE = 15  # a socket timeout bounds each read, so a dripping body would outlast it
_LONGEST_RETRY_AFTER = 300
_ERRORS = (urllib3.exceptions.HTTPError, OSError, ValueError)

# The server sends a header for each unknown field, some 250 at most, and Python stops at 100.
http.client._MAXHEADERS = 1000  # type: ignore[attr-defined]


class Request(NamedTuple):
    method: str
    path: str
    query: Query | None = None
    accept: str = JSON
    content_type: str = ""
    body: bytes | None = None
    timeout: float = _REPLY_TIMEOUT


class Transport:
    def __init__(self, connection: Connection, clock: Clock) -> None:
        self._connection, self._now = connection, clock
        self._prefix = urlsplit(connection.server).path
        self._sent_at: dict[int, float] = {}  # of the requests that have no reply yet
        self.on_trouble: Callable[[], None] = lambda: None
        self.drop_connections()

    @property
    def longest_wait(self) -> float:
        """How long the oldest request, watches aside, has gone without a reply."""
        return self._now() - min(self._sent_at.copy().values(), default=self._now())

    def exchange(self, request: Request) -> Reply:
        self._sent_at[id(request)] = self._now()
        try:
            return self._noted(self._read(self._open(request), is_text=request.accept == TEXT))
        except _ERRORS as error:
            return self._noted(_unreachable(error))
        finally:
            del self._sent_at[id(request)]

    def stream(
        self, request: Request, on_open: Callable[[Callable[[], None]], None]
    ) -> Iterator[Json | Reply]:
        """Watch events until the server ends them. A Reply is a failure, and the last item.

        `on_open` gets a function that breaks the stream off, from any thread.
        """
        try:
            response = self._open(request)
            if response.status != 200:
                yield self._noted(self._read(response, is_text=False))
                return
            on_open(lambda: _break_off(response))
            pending = b""
            for block in self._blocks(response, request.timeout):
                *lines, pending = (pending + block).split(b"\n")
                for event in (json.loads(line) for line in lines if line.strip()):
                    if not isinstance(event, dict) or not isinstance(event.get("object"), dict):
                        raise ValueError("not a watch event")
                    yield event
            if pending.strip():
                raise ValueError("the watch ended in the middle of an event")
        except _ERRORS as error:
            yield self._noted(_unreachable(error))

    def drop_connections(self) -> None:
        self._connection.pools.clear()
        self._pool = self._connection.pools.connection_from_url(self._connection.server)

    def _open(self, request: Request) -> urllib3.BaseHTTPResponse:
        headers = {"Accept": request.accept, "User-Agent": f"ztp-apply/{__version__}"}
        if request.content_type:
            headers["Content-Type"] = request.content_type
        if authorization := self._connection.authorization.header():
            headers["Authorization"] = authorization
        parameters = urlencode({key: value for key, value in (request.query or {}).items() if value != ""})
        return self._pool.urlopen(
            request.method,
            self._prefix + request.path + (f"?{parameters}" if parameters else ""),
            body=request.body,
            headers=headers,
            timeout=urllib3.Timeout(connect=min(_CONNECT_TIMEOUT, request.timeout), read=request.timeout),
            retries=False,
            redirect=False,
            assert_same_host=False,
            preload_content=False,
        )

    def _noted(self, reply: Reply) -> Reply:
        if reply.status == 401:
            self._connection.authorization.reload()
        if reply.status in (0, 401, 429, 502, 503, 504):
            self.on_trouble()
        return reply

    def _blocks(self, response: urllib3.BaseHTTPResponse, seconds: float) -> Iterator[bytes]:
        deadline = self._now() + seconds
        try:
            while block := response.read1(256 * 1024):
                if self._now() > deadline:
                    raise TimeoutError("the reply came too slowly")
                yield block
        except BaseException:
            response.close()  # half read, the connection is of no use to the next request
            raise
        finally:
            response.release_conn()

    def _read(self, response: urllib3.BaseHTTPResponse, is_text: bool) -> Reply:
        data = b"".join(self._blocks(response, _BODY_DEADLINE))
        try:
            body = None if is_text else json.loads(data)
        except (ValueError, RecursionError):
            body = None
        text = ""
        # Only /version and the schemas have no kind. Anything else without one is from a proxy.
        if not (isinstance(body, dict) and body.keys() & {"kind", "gitVersion", "openapi"}):
            if response.status < 300 and not is_text:
                raise ValueError(f"the reply is not a Kubernetes object, despite HTTP {response.status}")
            body, text = {}, data[: 64 * 1024].decode(errors="replace")
        headers = response.headers
        # A restarting server asks for 5 s but may work within one, so only throttling is taken at its word.
        is_throttling = response.status == 429 and not is_restarting(text)
        delay = headers.get("Retry-After", "") if is_throttling else ""
        return Reply(
            response.status,
            body,
            text,
            warnings=tuple(map(_warning_text, headers.getlist("Warning"))),
            retry_after=min(float(delay), _LONGEST_RETRY_AFTER) if re.fullmatch(r"[0-9]{1,9}", delay) else 0,
            date=headers.get("Date", ""),
        )


def _break_off(response: urllib3.BaseHTTPResponse) -> None:
    with suppress(RuntimeError, ValueError, OSError):  # it has ended already
        response.shutdown()


def _warning_text(header: str) -> str:
    header = header.encode("latin-1", errors="replace").decode(errors="replace")
    found = re.fullmatch(r'\d{3} \S+ "(.*)"', header)
    return re.sub(r"\\(.)", r"\1", found[1]) if found else header


def _unreachable(error: BaseException) -> Reply:
    """The innermost cause says it best, and has no object addresses that would vary from line to line."""
    while inner := error.__cause__ or next((a for a in error.args if isinstance(a, Exception)), None):
        error = inner
    words = "the credentials are not valid in a header" if "header value" in str(error) else str(error)
    return Reply(0, text=redact.scrub(words or type(error).__name__))
