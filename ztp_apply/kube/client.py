"""Reads and writes objects, and decides whether a 403 or a 404 is final.

A server that has just started answers 403 to requests that it will soon allow, and 404 for APIs that it will
soon serve. So a read returns a Response that is found, absent, denied or unknown, and a refusal stays unknown
until the server has been up for a while.
"""

from collections.abc import Callable, Iterator

from tenacity import RetryCallState, Retrying, retry_if_result

from ztp_apply.kube.health import ServerHealth
from ztp_apply.kube.rules.replies import Reply, Response
from ztp_apply.kube.rules.writes import Write
from ztp_apply.kube.transport import (
    JSON,
    REPLY_TIMEOUT,
    SERVER_TIMEOUT,
    BreakOff,
    HttpRequest,
    Query,
    Transport,
)
from ztp_apply.loop import Clock
from ztp_apply.model.objects import Json, text_at

# These Accept headers ask for metadata alone. A server that cannot give that sends whole objects.
METADATA = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
METADATA_LIST = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"

# The server may answer from its cache, and a list then comes whole. From etcd it would decode each CRD.
FROM_CACHE = {"resourceVersion": "0"}

INVALID = (400, 413, 422)  # These statuses say that the request itself is wrong.

_PAGE_SIZE = 500
_WATCH_GRACE = 5  # The server gets this much longer than a watch's own timeout to end it.
_SHORTEST_RETRY_PAUSE = 0.1
_LONGEST_RETRY_PAUSE = 1
# A server that has just started refuses for up to 0.3 s, and a pod may start without having seen it down.
_DENIAL_MUST_LAST = 1


class Client:
    """Any thread may use it. Each call blocks until the server has answered."""

    def __init__(
        self, transport: Transport, health: ServerHealth, clock: Clock, may_write: bool = True
    ) -> None:
        self._transport = transport
        self._health = health
        self._now = clock
        self._may_write = may_write
        self._denied_since: dict[tuple[str, str], float] = {}  # The key is a method and a path.

    def without_writes(self) -> "Client":
        """Return a client that raises on any real write, which in a dry run or a late start is a bug."""
        return Client(self._transport, self._health, self._now, may_write=False)

    def get(
        self, path: str, query: Query | None = None, accept: str = JSON, timeout: float = REPLY_TIMEOUT
    ) -> Response:
        reply = self._transport.exchange(HttpRequest("GET", path, query, accept, timeout=timeout))
        return self.classify("GET", path, reply)

    def pages(
        self, path: str, query: Query | None = None, accept: str = JSON, size: int = _PAGE_SIZE
    ) -> Iterator[Response]:
        """Yield a list page by page. A page that could not be read is the last one."""
        continue_token = ""
        while True:
            page = self.get(path, {**(query or {}), "limit": size, "continue": continue_token}, accept)
            yield page
            continue_token = text_at(page.body, "metadata", "continue") if page.found else ""
            if not continue_token:
                return

    def items(
        self, path: str, query: Query | None = None, accept: str = JSON, size: int = _PAGE_SIZE
    ) -> Iterator[Json]:
        """Yield the objects of a list. Raise Blocked if a page cannot be read."""
        for page in self.pages(path, query, accept, size):
            yield from page.items

    def send(
        self,
        write: Write,
        dry_run: bool = False,
        strict: bool = False,
        before_body: Callable[[], None] | None = None,
    ) -> Reply:
        """Send a write, and leave its reply for the caller to judge. With `strict`, unknown fields fail.

        `before_body` is called once the server has begun to count SERVER_TIMEOUT, and may raise to
        withdraw the write. So the write lands within that time of the call, or never.
        """
        if not (dry_run or self._may_write):
            raise PermissionError("this run must not write")
        query = write.query(dry_run, strict)
        if before_body:
            query["timeout"] = f"{SERVER_TIMEOUT}s"
        body = write.encoded(dry_run)
        request = HttpRequest(
            write.method, write.path, query, JSON, write.content_type, body, before_body=before_body
        )
        return self._transport.exchange(request)

    def write(self, write: Write) -> Response:
        """Send a write and classify its reply. This is for the Job's own objects, not for a manifest's."""
        return self.classify(write.method, write.path, self.send(write))

    def watch(
        self,
        path: str,
        query: Query,
        accept: str,
        seconds: int,
        on_open: Callable[[BreakOff], None] = lambda _: None,
    ) -> Iterator[Json | Reply]:
        """Yield watch events for that many seconds. A Reply is a failure, and the last item."""
        query = {**query, "watch": "true", "allowWatchBookmarks": "true", "timeoutSeconds": seconds}
        request = HttpRequest("GET", path, query, accept, timeout=seconds + _WATCH_GRACE)
        return self._transport.stream(request, on_open)

    def replay(self, collection: str, name: str, since: str) -> Iterator[Json | Reply]:
        """Yield the states that an object has had since that resourceVersion, without waiting for new ones.

        A Reply is a failure, and the last item. Its status is 410 if the server has forgotten the states.
        """
        query = {"resourceVersion": since, "fieldSelector": f"metadata.name={name}"}
        for event in self.watch(collection, query, JSON, seconds=1):
            if isinstance(event, Reply):
                yield event
            elif event.get("type") == "ERROR":
                yield watch_failure(event)
                return
            elif event.get("type") != "BOOKMARK":
                yield event["object"]

    def classify(self, method: str, path: str, reply: Reply) -> Response:
        """Decide whether a refusal is final. A 403 is, once the same request is denied a while later too."""
        if reply.status == 403:
            now = self._now()
            lasted = now - self._denied_since.setdefault((method, path), now)
            return Response(reply, is_final=lasted >= _DENIAL_MUST_LAST and self._health.is_stable)
        self._denied_since.pop((method, path), None)
        return Response(reply, is_final=reply.not_found or self._health.is_stable)


def watch_failure(error_event: Json) -> Reply:
    """Turn a watch's ERROR event into a Reply: 410 if its resourceVersion is too old, and otherwise 500."""
    status = error_event["object"]
    return Reply(410 if status.get("code") == 410 else 500, status)


def insist(request: Callable[[], Response], final: tuple[int, ...] = INVALID) -> Response:
    """Repeat a request on this thread until its answer is known, or has a status in `final`.

    There is no limit to the tries, so the caller must bound the time.
    """

    def is_worth_repeating(response: Response) -> bool:
        return response.unknown and response.reply.status not in final

    def pause(state: RetryCallState) -> float:
        retry_after: float = state.outcome.result().reply.retry_after if state.outcome else 0
        return max(_SHORTEST_RETRY_PAUSE, min(retry_after, _LONGEST_RETRY_PAUSE))

    return Retrying(retry=retry_if_result(is_worth_repeating), wait=pause)(request)
