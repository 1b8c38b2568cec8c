"""Sends HTTP requests. Each one ends in a Reply, so no exception of an HTTP library leaves this module."""

import http.client
import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from http.client import HTTPResponse
from typing import NamedTuple
from urllib.parse import quote, quote_plus, urlsplit

import urllib3

from ztp_apply import __version__
from ztp_apply.kube.credentials import Connection
from ztp_apply.kube.pools import OpenResponse
from ztp_apply.kube.rules.replies import Reply, is_restarting
from ztp_apply.loop import Clock
from ztp_apply.model import redact
from ztp_apply.model.objects import Json

Query = Mapping[str, str | int]  # A parameter whose value is empty is not sent.
BreakOff = Callable[[], None]  # It ends an open watch, and any thread may call it.

JSON = "application/json"
TEXT = "*/*"

SERVER_TIMEOUT = 34  # The server gives up on a write, webhooks included, after this many seconds.
REPLY_TIMEOUT = SERVER_TIMEOUT + 1
_BODY_DEADLINE = 15  # A socket timeout bounds only each read, so a dripping body would outlast it.
_LONGEST_RETRY_AFTER = 300
_LONGEST_TEXT = 64 * 1024
_BLOCK_SIZE = 256 * 1024
_USER_AGENT = f"ztp-apply/{__version__}"
_LEGAL_IN_A_PATH = "/%:@!$&'()*+,;="  # These and the unreserved characters go out as they are.
_ERRORS = (urllib3.exceptions.HTTPError, http.client.HTTPException, OSError, ValueError)
_SERVER_MAY_BE_DOWN = (0, 401, 429, 502, 503, 504)
# Only /version, the OpenAPI schemas and a timeout have no kind. Any other such body comes from a proxy.
_KUBERNETES_FIELDS = frozenset({"kind", "gitVersion", "openapi"})


class HttpRequest(NamedTuple):
    method: str
    path: str
    query: Query | None = None
    accept: str = JSON
    content_type: str = ""
    body: bytes | None = None
    timeout: float = REPLY_TIMEOUT
    before_body: Callable[[], None] | None = None  # It is called when the server asks for the body.


class Transport:
    """Talks to one API server. Any thread may use it."""

    def __init__(self, connection: Connection, clock: Clock) -> None:
        self._connection = connection
        self._now = clock
        self._path_prefix = urlsplit(connection.server).path
        self._pool = connection.new_pool()
        self._unanswered_since: dict[int, float] = {}  # The key is the id of an HttpRequest.
        self.on_trouble: Callable[[], None] = lambda: None  # It is called when a reply suggests an outage.

    @property
    def longest_wait(self) -> float:
        """The seconds for which the oldest open request, watches aside, has had no reply."""
        return self._now() - min(self._unanswered_since.copy().values(), default=self._now())

    def exchange(self, request: HttpRequest) -> Reply:
        """Send the request and return its whole reply. The status is 0 if no complete reply arrived."""
        self._unanswered_since[id(request)] = self._now()
        try:
            with self._send(request) as opened:
                reply = self._read_reply(opened.response, expects_text=request.accept == TEXT)
        except _ERRORS as error:
            reply = _unreachable(error)
        finally:
            del self._unanswered_since[id(request)]
        self._react_to(reply)
        return reply

    def stream(self, request: HttpRequest, on_open: Callable[[BreakOff], None]) -> Iterator[Json | Reply]:
        """Yield a watch's events until the server ends it. A Reply is a failure, and the last item."""
        try:
            with self._send(request) as opened:
                if opened.response.status == 200:
                    on_open(opened.break_off)
                    yield from _parse_events(self._read_blocks(opened.response, request.timeout))
                    return
                failure = self._read_reply(opened.response, expects_text=False)
        except _ERRORS as error:
            failure = _unreachable(error)
        self._react_to(failure)
        yield failure

    def drop_connections(self) -> None:
        """Make later requests use new connections, because an outage may have left the old ones half open."""
        self._pool = self._connection.new_pool()

    def _send(self, request: HttpRequest) -> AbstractContextManager[OpenResponse]:
        headers = {"Accept": request.accept, "User-Agent": _USER_AGENT}
        if request.content_type:
            headers["Content-Type"] = request.content_type
        authorization = self._connection.authorization.header()
        if authorization:
            headers["Authorization"] = authorization
        url = _url(self._path_prefix + request.path, request.query or {})
        if request.body and request.before_body:
            return self._pool.send_headers_first(
                request.method, url, request.body, headers, request.timeout, request.before_body
            )
        return self._pool.send(request.method, url, request.body, headers, request.timeout)

    def _react_to(self, reply: Reply) -> None:
        if reply.status == 401:
            self._connection.authorization.reload()
        if reply.status in _SERVER_MAY_BE_DOWN:
            self.on_trouble()

    def _read_blocks(self, response: HTTPResponse, seconds: float) -> Iterator[bytes]:
        """Yield the body as it arrives. Raise if it is cut short, or takes longer than `seconds` in all."""
        deadline = self._now() + seconds
        while block := response.read1(_BLOCK_SIZE):
            if self._now() > deadline:
                raise TimeoutError("the reply came too slowly")
            yield block
        if response.length:
            raise ConnectionError("the connection was closed in the middle of the reply")

    def _read_reply(self, response: HTTPResponse, expects_text: bool) -> Reply:
        data = b"".join(self._read_blocks(response, _BODY_DEADLINE))
        body = {} if expects_text else _parse_object(data)
        if not body and not expects_text and response.status < 300:
            raise ValueError(f"the reply is not a Kubernetes object, despite HTTP {response.status}")
        text = "" if body else data[:_LONGEST_TEXT].decode(errors="replace")
        # A restarting server asks for 5 s but may work within one, so only throttling is taken at its word.
        is_throttling = response.status == 429 and not is_restarting(text)
        return Reply(
            response.status,
            body,
            text,
            warnings=tuple(map(_warning_text, response.headers.get_all("Warning", ()))),
            retry_after=_retry_after(response) if is_throttling else 0,
            date=response.headers.get("Date", ""),
        )


def _url(path: str, query: Query) -> str:
    path = quote(path, safe=_LEGAL_IN_A_PATH, errors="replace")
    parameters = "&".join([f"{key}={quote_plus(str(value))}" for key, value in query.items() if value != ""])
    return f"{path}?{parameters}" if parameters else path


def _parse_object(data: bytes) -> Json:
    """Return the Kubernetes object in a body, or an empty mapping if the body is anything else."""
    try:
        body = json.loads(data)
    except (ValueError, RecursionError):
        return {}
    if not isinstance(body, dict):
        return {}
    is_timeout = body.get("reason") == "Timeout"  # The server writes this Status without its kind.
    return body if is_timeout or not _KUBERNETES_FIELDS.isdisjoint(body) else {}


def _parse_events(blocks: Iterator[bytes]) -> Iterator[Json]:
    """Yield the event on each line. A block may end in the middle of a line."""
    unfinished_line = b""
    for block in blocks:
        *lines, unfinished_line = (unfinished_line + block).split(b"\n")
        for line in lines:
            if not line.strip():
                continue
            event = json.loads(line)
            if not isinstance(event, dict) or not isinstance(event.get("object"), dict):
                raise ValueError("not a watch event")
            yield event
    if unfinished_line.strip():
        raise ValueError("the watch ended in the middle of an event")


def _retry_after(response: HTTPResponse) -> float:
    seconds = response.headers.get("Retry-After", "")
    return min(float(seconds), _LONGEST_RETRY_AFTER) if re.fullmatch(r"[0-9]{1,9}", seconds) else 0


def _warning_text(header: str) -> str:
    """Return the text of a Warning header, which has the form: 299 - "text"."""
    header = header.encode("latin-1", errors="replace").decode(errors="replace")  # The server sends UTF-8.
    quoted = re.fullmatch(r'\d{3} \S+ "(.*)"', header)
    return re.sub(r"\\(.)", r"\1", quoted[1]) if quoted else header


def _unreachable(error: BaseException) -> Reply:
    """Return the Reply for a request that failed in transport."""
    cause = _innermost_cause(error)
    message = str(cause) or type(cause).__name__
    if "header value" in message:  # This error quotes the token.
        message = "the credentials are not valid in a header"
    return Reply(0, text=redact.scrub(message))


def _innermost_cause(error: BaseException) -> BaseException:
    """Unwrap an error. The innermost says it best, and has no object addresses that vary between lines."""
    inner = error.__cause__ or next((each for each in error.args if isinstance(each, Exception)), None)
    return _innermost_cause(inner) if inner else error
