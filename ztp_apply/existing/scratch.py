"""A throwaway copy of a CRD in another group, against which the server validates existing resources.

This is the one place where a worker waits: the copy must not outlive the attempt that made it.
"""

import hashlib
import secrets
from collections.abc import Callable
from typing import Self

from tenacity import Retrying, retry_if_result, stop_after_delay, wait_exponential

from ztp_apply.existing.rules import crds
from ztp_apply.kube import paths
from ztp_apply.kube.client import METADATA, METADATA_LIST
from ztp_apply.kube.rules import writes
from ztp_apply.kube.rules.replies import Reply, classify
from ztp_apply.model.objects import Json, entries_at, name_of, uid_of
from ztp_apply.model.outcome import Outcome
from ztp_apply.target.context import Context

_PATIENCE = 15  # with several API servers, a new CRD takes 5 s to be established


class ScratchCrd:
    def __init__(self, context: Context, wanted: Json, versions: list[str]) -> None:
        self._context, self._client = context, context.client
        self._group = f"{secrets.token_hex(5)}.scratch.ztp-apply.invalid"
        self._plural = wanted["spec"]["names"]["plural"]
        self._crd = crds.scratch_copy(wanted, versions, self._group, _label(context))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # Asked for by name: a create whose reply was lost has left one too.
        path = paths.CRDS.path(name=name_of(self._crd))
        found = _repeat(lambda: self._client.look(path, accept=METADATA).reply, until=_is_answer)
        if found.ok:
            _delete(self._context, found.body)

    def create(self) -> Outcome | None:
        reply = self._client.send(writes.create(paths.CRDS.collection, self._crd))
        return None if reply.ok else classify(reply)

    def try_create(self, resource: Json, version: str) -> Reply:
        scratch = paths.Resource(f"{self._group}/{version}", self._plural, namespaced=False)
        body = crds.scratch_resource(resource, scratch.api_version)
        return _repeat(
            lambda: self._client.send(writes.create(scratch.collection, body), dry_run=True),
            lambda r: r.status != 404,
        )


def sweep_leftovers(context: Context) -> None:
    """Once per run, before any copy of its own is made: remove those of a run that was killed."""

    def sweep() -> bool:
        query = {"labelSelector": f"{crds.SCRATCH_LABEL}={_label(context)}"}
        found = _repeat(
            lambda: context.client.list(paths.CRDS.collection, query, METADATA_LIST).reply, _is_answer
        )
        for leftover in entries_at(found.body, "items"):
            _delete(context, leftover)
        return True

    context.shared("sweep", sweep)


def _label(context: Context) -> str:
    """Another payload's Job may be using its own copy right now."""
    return hashlib.sha256(context.settings.payload_id.encode()).hexdigest()[:16]


def _delete(context: Context, crd: Json) -> None:
    client, path = context.client, paths.CRDS.path(name=name_of(crd))
    if _repeat(lambda: client.send(writes.delete(path, uid_of(crd))), until=_is_answer).ok:
        _repeat(
            lambda: client.look(path, accept=METADATA).reply, until=lambda reply: reply.status in (403, 404)
        )


def _is_answer(reply: Reply) -> bool:
    return 0 < reply.status < 500 and reply.status != 429


def _repeat(request: Callable[[], Reply], until: Callable[[Reply], bool]) -> Reply:
    backoff = wait_exponential(multiplier=0.02, max=1)
    return Retrying(
        retry=retry_if_result(lambda reply: not until(reply)),
        wait=lambda state: max(backoff(state), state.outcome.result().retry_after if state.outcome else 0),
        stop=stop_after_delay(_PATIENCE),
        retry_error_callback=lambda state: state.outcome and state.outcome.result(),
    )(request)
