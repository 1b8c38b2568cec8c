"""Keeps the scratch copy of a CRD: named in the status before it is made, and for as long as it may exist."""

from dataclasses import dataclass, replace

from tenacity import Retrying, retry_if_result, stop_after_attempt, wait_exponential

from ztp_apply.existing.rules import scratch_copy
from ztp_apply.kube import paths
from ztp_apply.kube.client import METADATA, METADATA_LIST
from ztp_apply.kube.rules import writes
from ztp_apply.kube.rules.looks import Look
from ztp_apply.kube.rules.replies import Reply, classify, reason_for
from ztp_apply.model.objects import (
    Json,
    is_terminating,
    name_of,
    resource_version_of,
    uid_of,
    with_metadata,
)
from ztp_apply.model.outcome import SERVER_TROUBLE, Cause, Outcome, Reason, waiting
from ztp_apply.target.context import Context
from ztp_apply.target.history import History

_TIME_TO_GO = 30  # a copy that is still there after this is left behind, with its warning
_POLL = 0.25
_SWEEP_TRIES = 12


@dataclass
class Scratch:
    """It lasts for all attempts at one CRD. Each method gives the wait that is due, or None."""

    context: Context
    history: History
    name: str
    _is_announced: bool = False
    _holds: str = ""  # the digest of what this run has put there
    _leave_at: float | None = None

    def put(self, crd: Json) -> Outcome | None:
        if self._holds == scratch_copy.digest(crd):
            return None
        if not self._is_announced:
            self._is_announced = True
            return self.wait(f"its resources will be checked against the scratch CRD {self.name}", 0)
        look = self.context.client.look(self._path, accept=METADATA)
        if not (look.found or look.absent):
            return self._about_it(look.wait())
        if look.found and is_terminating(look.body):
            return self.wait(f"an earlier scratch CRD {self.name} is not gone yet")
        write = writes.create(paths.CRDS.collection, crd)
        if look.found:
            version = resource_version_of(look.body)
            write = writes.update(self._path, with_metadata(crd, resourceVersion=version))
        reply = self.context.client.send(write)
        self._note(may_exist=look.found or reply.ok or reason_for(reply) in SERVER_TROUBLE)
        if not reply.ok:
            return self._about_it(classify(reply))
        self._holds, self._leave_at = scratch_copy.digest(crd), None
        return self.wait(f"its resources are being checked against the scratch CRD {self.name}")

    def try_create(self, resource: Json, version: str) -> Reply | Outcome:
        plural, _, group = self.name.partition(".")
        scratch = paths.Resource(f"{group}/{version}", plural, namespaced=False)
        body = scratch_copy.of_resource(resource, scratch.api_version)
        reply = self.context.client.send(writes.create(scratch.collection, body), dry_run=True)
        if reply.status != 404:
            return reply
        self._holds = ""  # somebody may have deleted it
        return self.wait(f"the scratch CRD {self.name} is not served yet")

    def refused(self, reply: Reply) -> Outcome:
        return self._about_it(classify(reply))

    def remove(self) -> Outcome | None:
        """None once it has gone, or cannot be made to."""
        now, client = self.context.loop.now(), self.context.client
        self._holds, self._leave_at = "", self._leave_at or now + _TIME_TO_GO
        if not self.history.warnings or now > self._leave_at:
            return None
        look = client.look(self._path, accept=METADATA)
        if look.found and not is_terminating(look.body):
            look = _delete(self.context, look.body)
        if look.absent:
            self._note(may_exist=False)
        if look.absent or look.denied:
            return None
        return self.wait(f"the scratch CRD {self.name} is not gone yet")

    def wait(self, message: str, seconds: float = _POLL) -> Outcome:
        return replace(waiting(Reason.NOT_ESTABLISHED, message), retry_by=self.context.loop.now() + seconds)

    @property
    def payload_id(self) -> str:
        return self.context.settings.payload_id

    @property
    def _path(self) -> str:
        return paths.CRDS.path(name=self.name)

    def _note(self, may_exist: bool) -> None:
        """The history's warnings go with every outcome of the row, whatever ends an attempt."""
        self.history.warnings = (_left(self.name),) if may_exist else ()

    def _about_it(self, outcome: Outcome) -> Outcome:
        return replace(outcome, message=f"the scratch CRD {self.name}: {outcome.message}")


def sweep_leftovers(context: Context) -> list[Cause]:
    """Before any worker starts: removes the copies that earlier runs have left, and names those that stay."""
    query = {"labelSelector": f"{scratch_copy.LABEL}={scratch_copy.label_for(context.settings.payload_id)}"}

    left: list[str] = []

    def is_unfinished() -> bool:
        found = context.client.list(paths.CRDS.collection, query, METADATA_LIST)
        if not found.found:
            return found.unknown and not found.is_doubted
        left[:] = map(name_of, found.items)
        going = [is_terminating(crd) or not _delete(context, crd).denied for crd in found.items]
        return any(going)

    Retrying(
        retry=retry_if_result(bool),
        wait=wait_exponential(0.05, max=1),
        stop=stop_after_attempt(_SWEEP_TRIES),
        sleep=context.loop.sleep,
        retry_error_callback=lambda _: None,
    )(is_unfinished)
    return list(map(_left, left))


def _delete(context: Context, crd: Json) -> Look:
    path = paths.CRDS.path(name=name_of(crd))
    return context.client.believe("DELETE", path, context.client.send(writes.delete(path, uid_of(crd))))


def _left(name: str) -> Cause:
    return Cause(Reason.SCRATCH_CRD_LEFT, f"the scratch CRD {name} is not removed yet; it holds no data")
