"""Raw JSON requests. Every call returns a Reply: no exception of the HTTP library gets past here."""

import json
import re
import time
from collections.abc import Callable, Iterator, Mapping
from urllib.parse import urlencode, urlsplit

import urllib3

from ztp_apply import __version__
from ztp_apply.kube.credentials import Connection
from ztp_apply.kube.rules.replies import Reply
from ztp_apply.model import redact
from ztp_apply.model.objects import FIELD_MANAGER, Json, entries_at, text_at

Query = Mapping[str, str | int]

JSON = "application/json"
METADATA = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
METADATA_LIST = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
CREATE_ONLY = "1"  # no stored object has this resourceVersion, so an apply with it can only create
_APPLY_PATCH = "application/apply-patch+yaml"

_CONNECT_TIMEOUT = 5
_REPLY_TIMEOUT = 35  # the server gives up on a write, webhooks included, after 34 s
_BODY_DEADLINE = 15  # a socket timeout bounds each read, so a dripping body would outlast it
_LONGEST_RETRY_AFTER = 300
_PAGE = 500
_TRANSPORT_ERRORS = (urllib3.exceptions.HTTPError, OSError, ValueError)
# An apply patch is parsed as YAML, which refuses or alters these raw, and refuses surrogate escapes.
_UNSAFE_IN_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


class Client:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._prefix = urlsplit(connection.server).path
        self.drop_connections()
        self.on_trouble: Callable[[], None] = lambda: None

    def get(
        self, path: str, query: Query | None = None, accept: str = JSON, timeout: float | None = None
    ) -> Reply:
        return self._request("GET", path, query, {"Accept": accept}, timeout=timeout)

    def get_text(self, path: str, query: Query) -> Reply:
        return self._request("GET", path, query, {"Accept": "*/*"}, timeout=5, is_text=True)

    def pages(self, path: str, query: Query | None = None, accept: str = JSON) -> Iterator[Reply]:
        """A list, page by page. A reply that is not ok is the last."""
        token = ""
        while True:
            reply = self.get(path, {**(query or {}), "limit": _PAGE, "continue": token}, accept)
            yield reply
            if not reply.ok or not (token := text_at(reply.body, "metadata", "continue")):
                return

    def list(self, path: str, query: Query | None = None, accept: str = JSON) -> Reply:
        """All pages as one reply."""
        items = []
        for page in self.pages(path, query, accept):
            items += entries_at(page.body, "items")
        return Reply(page.status, page.body | {"items": items}) if page.ok else page

    def create(self, path: str, body: Json, dry_run: bool = False) -> Reply:
        return self._write("POST", path, body, JSON, dry_run)

    def replace(self, path: str, body: Json, dry_run: bool = False) -> Reply:
        return self._write("PUT", path, body, JSON, dry_run)

    def merge_patch(self, path: str, patch: Json) -> Reply:
        return self._write("PATCH", path, patch, "application/merge-patch+json", dry_run=False)

    def apply(self, path: str, body: Json, force: bool = False, preview_as: str = "") -> Reply:
        """Server-side apply. With `preview_as` it is a dry run under that field manager."""
        query = {"force": "true" if force else "", "fieldManager": preview_as or FIELD_MANAGER}
        return self._write("PATCH", path, body, _APPLY_PATCH, bool(preview_as), query)

    def delete(self, path: str, uid: str, dry_run: bool = False) -> Reply:
        options = {
            "preconditions": {"uid": uid},
            "propagationPolicy": "Background",
            "dryRun": ["All"] * dry_run,
        }
        query = {"dryRun": "All" * dry_run}  # the body decides, but an audit log shows only the URL
        return self._request("DELETE", path, query, {"Content-Type": JSON}, json.dumps(options).encode())

    def watch(self, path: str, query: Query, accept: str, seconds: int) -> Iterator[Json | Reply]:
        """Events until the server ends the watch. A Reply is a failure, and the last item."""
        query = {**query, "watch": "true", "allowWatchBookmarks": "true", "timeoutSeconds": seconds}
        deadline = time.monotonic() + seconds + _BODY_DEADLINE
        try:
            response = self._open("GET", path, query, {"Accept": accept}, None, seconds + 5)
            if response.status != 200:
                yield self._noted(_reply(response, is_text=False))
                return
            pending = b""
            for block in _blocks(response, deadline):
                *lines, pending = (pending + block).split(b"\n")
                for event in (json.loads(line) for line in lines if line.strip()):
                    if not isinstance(event, dict) or not isinstance(event.get("object"), dict):
                        raise ValueError("not a watch event")
                    yield event
        except _TRANSPORT_ERRORS as error:
            yield self._noted(_unreachable(error))

    def drop_connections(self) -> None:
        self._connection.pools.clear()
        self._pool = self._connection.pools.connection_from_url(self._connection.server)

    def _write(
        self, method: str, path: str, body: Json, content_type: str, dry_run: bool, query: Query | None = None
    ) -> Reply:
        text = json.dumps(body, separators=(",", ":"), ensure_ascii=content_type != _APPLY_PATCH)
        if not text.isascii() or "\x7f" in text:
            text = _UNSAFE_IN_YAML.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
        query = {"fieldManager": FIELD_MANAGER, "dryRun": "All" if dry_run else "", **(query or {})}
        return self._request(
            method, path, query, {"Content-Type": content_type}, text.encode(errors="replace")
        )

    def _request(
        self,
        method: str,
        path: str,
        query: Query | None,
        headers: dict[str, str],
        body: bytes | None = None,
        timeout: float | None = None,
        is_text: bool = False,
    ) -> Reply:
        try:
            reply = _reply(self._open(method, path, query, headers, body, timeout or _REPLY_TIMEOUT), is_text)
        except _TRANSPORT_ERRORS as error:
            reply = _unreachable(error)
        return self._noted(reply)

    def _open(
        self,
        method: str,
        path: str,
        query: Query | None,
        headers: dict[str, str],
        body: bytes | None,
        timeout: float,
    ) -> urllib3.BaseHTTPResponse:
        headers = {"Accept": JSON, "User-Agent": f"ztp-apply/{__version__}", **headers}
        if authorization := self._connection.authorization.header():
            headers["Authorization"] = authorization
        parameters = urlencode({key: value for key, value in (query or {}).items() if value != ""})
        return self._pool.urlopen(
            method,
            self._prefix + path + (f"?{parameters}" if parameters else ""),
            body=body,
            headers=headers,
            timeout=urllib3.Timeout(connect=min(_CONNECT_TIMEOUT, timeout), read=timeout),
            retries=False,
            redirect=False,
            assert_same_host=False,
            preload_content=False,
        )

    def _noted(self, reply: Reply) -> Reply:
        if reply.status == 401:
            self._connection.authorization.reload()
        if reply.status in (0, 401, 502, 503, 504):
            self.on_trouble()
        return reply


def _blocks(response: urllib3.BaseHTTPResponse, deadline: float) -> Iterator[bytes]:
    try:
        while block := response.read1(256 * 1024):
            if time.monotonic() > deadline:
                raise TimeoutError("the reply came too slowly")
            yield block
    except BaseException:
        response.close()  # half read, the connection is of no use to the next request
        raise
    finally:
        response.release_conn()


def _reply(response: urllib3.BaseHTTPResponse, is_text: bool) -> Reply:
    data = b"".join(_blocks(response, time.monotonic() + _BODY_DEADLINE))
    try:
        body = None if is_text else json.loads(data)
    except (ValueError, RecursionError):
        body = None
    text = ""
    # Only /version has no kind. Anything else without one comes from something in between.
    if not (isinstance(body, dict) and ("kind" in body or "gitVersion" in body)):
        if response.status < 300 and not is_text:
            raise ValueError(f"the reply is not a Kubernetes object, though its status is {response.status}")
        body, text = {}, data[: 64 * 1024].decode(errors="replace")
    headers = response.headers
    # A restarting server's 503 asks for 5 s but works within one, so only a 429 is taken at its word.
    delay = headers.get("Retry-After", "") if response.status == 429 else ""
    return Reply(
        response.status,
        body,
        text,
        warnings=tuple(map(_warning_text, headers.getlist("Warning"))),
        retry_after=min(float(delay), _LONGEST_RETRY_AFTER) if re.fullmatch(r"[0-9]{1,9}", delay) else 0,
        date=headers.get("Date", ""),
    )


def _warning_text(header: str) -> str:
    header = header.encode("latin-1", errors="replace").decode(errors="replace")
    found = re.fullmatch(r'\d{3} \S+ "(.*)"', header)
    return re.sub(r"\\(.)", r"\1", found[1]) if found else header


def _unreachable(error: BaseException) -> Reply:
    """The innermost cause says it best, and has no object addresses that would vary from line to line."""
    while (
        inner := error.__cause__ or next((a for a in error.args if isinstance(a, Exception)), None)
    ) is not None:
        error = inner
    words = "the credentials are not valid in a header" if "header value" in str(error) else str(error)
    return Reply(0, text=redact.scrub(words or type(error).__name__))
