"""Puts back an object of the payload that has gone while another row waits for it.

The final check mends what was deleted, but it only starts once every row is done. A Subscription that waits
for the payload's own CatalogSource would never get there. So whenever a row's reason says that something is
missing, this looks for the payload's objects that could be meant, and has those that are gone created again.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from ztp_apply.attempt.locate import locate
from ztp_apply.kube.client import METADATA
from ztp_apply.loop import Throttle
from ztp_apply.model import objects
from ztp_apply.model.objects import JOB, POD, GroupKind
from ztp_apply.model.options import OnMissing
from ztp_apply.model.outcome import NothingToDo, Outcome, Reason, State, failed, or_outcome, requeued
from ztp_apply.payload.manifest import Manifest
from ztp_apply.run.fanout import Fanout
from ztp_apply.state.context import Context
from ztp_apply.state.row import RowPhase
from ztp_apply.status import StatusMap

_GATHER = 0.25
_EVERY = 2
_CLUSTER_CATALOG = GroupKind(objects.EXTENSION.group, "ClusterCatalog")
_PRIORITY_CLASS = GroupKind("scheduling.k8s.io", "PriorityClass")
# The kinds that may be missing, for reasons that do not tell the object's name.
_KINDS_BY_REASON = {
    Reason.CATALOG_UNAVAILABLE: (objects.CATALOG_SOURCE, _CLUSTER_CATALOG),
    Reason.OPERATOR_GROUP_MISSING: (objects.OPERATOR_GROUP,),
    Reason.NO_PROVIDER: (objects.SUBSCRIPTION, objects.EXTENSION),
    Reason.DEPENDENCY_MISSING: (objects.SERVICE_ACCOUNT, _PRIORITY_CLASS),
    Reason.WEBHOOK_UNAVAILABLE: (GroupKind("", "Service"),),
}
_REASONS = {*_KINDS_BY_REASON, Reason.KIND_NOT_SERVED, Reason.NAMESPACE_MISSING, Reason.OWNER_MISSING}


class Restorer:
    """Requeues the finished rows whose objects are gone and needed by a waiting row."""

    def __init__(self, context: Context, status: StatusMap, fanout: Fanout) -> None:
        self._context = context
        self._plan = context.plan
        self._status = status
        self._fanout = fanout
        self._rounds = Throttle(context.loop, _GATHER, self._start_round)
        self._needy: set[int] = set()  # The rows that have reported something missing since the last round.
        self._restored: set[int] = set()

    def start(self) -> None:
        """Begin to follow the rows' reasons."""
        self._status.listeners.append(self._on_row)

    def _on_row(self, index: int) -> None:
        if self._misses_something(index):
            self._needy.add(index)
            self._rounds.ask()

    def _misses_something(self, index: int) -> bool:
        row = self._status.rows[index]
        return row.state is State.WAITING and row.reason in _REASONS

    def _start_round(self) -> None:
        needy = set(filter(self._misses_something, self._needy))
        self._needy.clear()
        suspects = {manifest.row: manifest for index in needy for manifest in self._suspects(index)}
        ours = sorted(filter(self._can_be_restored, suspects.values()), key=self._plan.wave_of)
        if ours:
            self._context.loop.spawn(
                partial(or_outcome, self._find_gone, ours), partial(self._restore, needy)
            )
        else:
            self._rounds.rest(0)

    def _suspects(self, index: int) -> Iterator[Manifest]:
        """Yield the payload's manifests whose absence would give the row its reason."""
        row = self._status.rows[index]
        for kind in _KINDS_BY_REASON.get(row.reason, ()):
            yield from self._plan.of_kind(kind)
        if row.reason is Reason.NAMESPACE_MISSING:
            yield from (m for m in self._plan.of_kind(objects.NAMESPACE) if m.name == row.namespace)
        elif row.reason is Reason.KIND_NOT_SERVED:
            yield from (m for m in self._plan.of_kind(objects.CRD) if m.defines == row.manifest.group_kind)
        elif row.reason is Reason.OWNER_MISSING:
            names = {topic.name for topic in self._status.outcome(index).topics}
            yield from (manifest for manifest in self._plan.manifests if manifest.name in names)

    def _can_be_restored(self, manifest: Manifest) -> bool:
        state = self._context.state(manifest)
        is_created = manifest.options.on_missing is OnMissing.CREATE and not manifest.options.deletes
        was_there = state.phase is RowPhase.SUCCEEDED and state.written is not None
        return is_created and was_there and manifest.group_kind not in (JOB, POD)

    def _find_gone(self, manifests: list[Manifest]) -> list[Manifest]:
        """Return those whose objects do not exist. This runs on a thread of its own."""
        gone = []
        for manifest in manifests:
            with suppress(NothingToDo):  # A later wave has deleted it on purpose.
                target = locate(self._context, manifest)
                response = target.client.get(target.path, accept=METADATA)
                if not response.denied and response.body_or_none is None:
                    gone.append(manifest)
        return gone

    def _restore(self, needy: set[int], gone: list[Manifest] | Outcome) -> None:
        if isinstance(gone, Outcome):
            self._needy |= needy
            self._rounds.rest(_EVERY, again=True)
            return
        # The diagnosis may not have seen the object in between, so a second deletion would be no news to it.
        self._needy |= needy if gone else set()
        self._rounds.rest(_EVERY, again=bool(gone))
        if self._fanout.is_idle:  # Nothing waits any more, so the final check has the rows now.
            return
        rows = []
        for manifest in filter(self._can_be_restored, gone):
            state = self._context.state(manifest)
            if manifest.row in self._restored:
                state.phase = RowPhase.FAILED
                self._status.record(
                    manifest.row, failed(Reason.DISAPPEARED, "it has gone for the second time")
                )
                self._context.loop.stop(Reason.FINISHED, "an object that others wait for keeps being deleted")
                return
            self._restored.add(manifest.row)
            state.reset()
            self._status.record(manifest.row, requeued("it has gone, and another object waits for it"))
            rows.append(manifest.row)
        self._fanout.add_beside_the_wave(rows)
