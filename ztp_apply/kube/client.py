"""Reads and writes. Here alone is it decided whether the server is away, and a 403 or a 404 final."""

from collections.abc import Callable, Iterator
from functools import partial

from tenacity import RetryCallState, Retrying, retry_if_result

from ztp_apply.kube.rules.replies import Reply, Response, reason_for
from ztp_apply.kube.rules.writes import Write
from ztp_apply.kube.transport import JSON, HttpRequest, Query, Transport
from ztp_apply.loop import Clock, Loop
from ztp_apply.model.objects import Json, text_at
from ztp_apply.model.outcome import SERVER_TROUBLE, Cause

_PROBE = HttpRequest("GET", "/api", timeout=3)
_PROBE_EVERY = 0.25
_STABLE_AFTER = 5  # for a moment after a restart the server refuses what it will allow
_LONG_WAIT = 1
METADATA = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
METADATA_LIST = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"

# The server may answer from its cache, and a list then comes whole. From etcd it would decode each CRD.
FROM_CACHE = {"resourceVersion": "0"}

_TIMEOUT = 35
_PAGE = 500
_WATCH_GRACE = 5
_RETRY_AFTER = 0.1
INVALID = (400, 413, 422)  # the request itself is wrong
# A server that has just started refuses for up to 0.3 s, and a pod may start without having seen it down.
_DENIAL_MUST_LAST = 1


class ServerHealth:
    def __init__(self, transport: Transport, loop: Loop) -> None:
        self._transport, self._loop = transport, loop
        self._is_probing = False
        self._troubled_at = -float("inf")
        self._down_since = 0.0
        self.outage: Cause | None = None
        self.listeners: list[Callable[[], None]] = []  # told, on the main thread, when `outage` comes or goes
        transport.on_trouble = lambda: loop.post(self._suspect)

    @property
    def is_stable(self) -> bool:
        """The server is up, and has been for a while."""
        is_in_doubt = self._is_probing and not self._loop.is_closed  # then no probe's answer is taken
        return not is_in_doubt and self._loop.now() - self._troubled_at > _STABLE_AFTER

    @property
    def down_for(self) -> float:
        """How long the current outage, or the one that has just ended, has lasted."""
        return self._loop.now() - self._down_since

    @property
    def stall(self) -> str:
        """While etcd stalls, the server passes every probe and answers nothing else."""
        seconds = self._transport.longest_wait
        return f"requests go unanswered, one for {seconds:.0f}s so far" if seconds > _LONG_WAIT else ""

    def _suspect(self) -> None:
        """One failed request proves little, so a probe decides."""
        if not self._is_probing:
            self._is_probing = True
            self._probe()

    def _probe(self) -> None:
        self._loop.spawn(partial(self._transport.exchange, _PROBE), self._probed)

    def _probed(self, reply: Reply) -> None:
        was_down, now = self.outage is not None, self._loop.now()
        if not reply.ok and reason_for(reply) in SERVER_TROUBLE:
            self.outage, self._troubled_at = Cause(reason_for(reply), reply.message), now
            if not was_down:
                self._down_since = now
                self._transport.drop_connections()
            self._loop.after(max(_PROBE_EVERY, min(reply.retry_after, 1)), self._probe)
        elif was_down and reply.status == 403 and now - self._troubled_at < _STABLE_AFTER:
            self._loop.after(_PROBE_EVERY, self._probe)
        else:
            self.outage, self._is_probing = None, False
            if was_down:
                self._troubled_at = now
        if was_down != (self.outage is not None):
            for listener in self.listeners:
                listener()


class Client:
    def __init__(
        self, transport: Transport, health: ServerHealth, clock: Clock, may_write: bool = True
    ) -> None:
        self._transport, self._health, self._now, self._may_write = transport, health, clock, may_write
        self._denied_since: dict[tuple[str, str], float] = {}

    def without_writes(self) -> "Client":
        """For a dry run or a late start, where a write that is no dry run would be a bug."""
        return Client(self._transport, self._health, self._now, may_write=False)

    def get(
        self, path: str, query: Query | None = None, accept: str = JSON, timeout: float = _TIMEOUT
    ) -> Response:
        reply = self._transport.exchange(HttpRequest("GET", path, query, accept, timeout=timeout))
        return self.classify("GET", path, reply)

    def pages(
        self, path: str, query: Query | None = None, accept: str = JSON, size: int = _PAGE
    ) -> Iterator[Response]:
        """A list, page by page. One that is not found is the last."""
        token = ""
        while True:
            page = self.get(path, {**(query or {}), "limit": size, "continue": token}, accept)
            yield page
            if not page.found or not (token := text_at(page.body, "metadata", "continue")):
                return

    def items(
        self, path: str, query: Query | None = None, accept: str = JSON, size: int = _PAGE
    ) -> Iterator[Json]:
        """The objects of a list. A page that is not found is raised."""
        return (item for page in self.pages(path, query, accept, size) for item in page.items)

    def send(self, write: Write, dry_run: bool = False, strict: bool = False) -> Reply:
        if not (dry_run or self._may_write):
            raise PermissionError("this run must not write")
        query, body = write.query(dry_run, strict), write.encoded(dry_run)
        request = HttpRequest(write.method, write.path, query, JSON, write.content_type, body)
        return self._transport.exchange(request)

    def watch(
        self,
        path: str,
        query: Query,
        accept: str,
        seconds: int,
        on_open: Callable[[Callable[[], None]], None] = lambda _: None,
    ) -> Iterator[Json | Reply]:
        """Events for that many seconds. A Reply is a failure, and the last item."""
        query = {**query, "watch": "true", "allowWatchBookmarks": "true", "timeoutSeconds": seconds}
        request = HttpRequest("GET", path, query, accept, timeout=seconds + _WATCH_GRACE)
        return self._transport.stream(request, on_open)

    def replay(self, collection: str, name: str, since: str) -> Iterator[Json | Reply]:
        """The states that an object has had since that resourceVersion, without waiting for new ones.

        A Reply is a failure, and the last item; 410 says that the server has forgotten them.
        """
        query = {"resourceVersion": since, "fieldSelector": f"metadata.name={name}"}
        for event in self.watch(collection, query, JSON, seconds=1):
            if isinstance(event, Reply):
                yield event
            elif event.get("type") == "ERROR":
                yield Reply(410 if event["object"].get("code") == 410 else 500, event["object"])
                return
            elif event.get("type") != "BOOKMARK":
                yield event["object"]

    def write(self, write: Write) -> Response:
        """For the Job's own objects, whose writes no manifest asks for."""
        return self.classify(write.method, write.path, self.send(write))

    def classify(self, method: str, path: str, reply: Reply) -> Response:
        """A denial counts once the same request has been denied again, a while later."""
        if reply.status == 403:
            lasted = self._now() - self._denied_since.setdefault((method, path), self._now())
            return Response(reply, is_final=lasted >= _DENIAL_MUST_LAST and self._health.is_stable)
        self._denied_since.pop((method, path), None)
        return Response(reply, is_final=reply.not_found or self._health.is_stable)


def insist(request: Callable[[], Response], final: tuple[int, ...] = INVALID) -> Response:
    """Repeats a request on this thread while its answer is unknown. The caller bounds the time."""

    def pause(state: RetryCallState) -> float:
        asked: float = state.outcome.result().reply.retry_after if state.outcome else 0
        return max(_RETRY_AFTER, min(asked, 1))

    is_unknown = retry_if_result(lambda response: response.unknown and response.reply.status not in final)
    return Retrying(retry=is_unknown, wait=pause)(request)
