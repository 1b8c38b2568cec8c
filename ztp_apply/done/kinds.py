"""Chooses each row's waiter, and has the waiters of the kinds that need only a little of their own."""

from ztp_apply.done.jobs import JobWaiter, PodWaiter
from ztp_apply.done.node import NodeConfigurationWaiter, PoolWaiter, SriovWaiter
from ztp_apply.done.rules import pools, sriov
from ztp_apply.done.rules.readiness import established, needs
from ztp_apply.done.rules.verdict import READY
from ztp_apply.done.waiter import StatusWaiter, Waiter
from ztp_apply.existing.crd_upgrade import await_upgrade
from ztp_apply.model.objects import CRD, JOB, POD, SUBSCRIPTION, GroupKind, Json
from ztp_apply.model.options import Wait
from ztp_apply.model.outcome import Blocked, Reason, Topic, waiting
from ztp_apply.olm.approve import approve_plan
from ztp_apply.olm.channel_head import await_channel_head
from ztp_apply.payload.manifest import Manifest
from ztp_apply.state.target import Target


class CrdWaiter(StatusWaiter):
    """A CRD is of no use until the server serves it, so that is always awaited."""

    def finish_writing(self, target: Target, live: Json) -> None:
        verdict = established(live)
        if verdict != READY:
            raise Blocked(waiting(Reason.NOT_ESTABLISHED, verdict.message, target.topic))
        if target.manifest.options.on_existing.merges:
            await_upgrade(target, live)


class SubscriptionWaiter(StatusWaiter):
    """Approves the Subscription's InstallPlans if that is asked for, and follows its upgrades to the end."""

    def finish_writing(self, target: Target, live: Json) -> None:
        approve_plan(target, live)

    def await_state(self, target: Target, live: Json) -> None:
        await_channel_head(target, live)
        super().await_state(target, live)

    def topics(self, target: Target, live: Json) -> tuple[Topic, ...]:
        topics = super().topics(target, live)
        if not target.manifest.options.approves_upgrades:
            return topics
        csvs = (other.resource.topic(other.namespace, other.name) for other in needs(SUBSCRIPTION, live))
        return tuple(dict.fromkeys((*topics, *csvs)))


_DONE_ONCE_STORED = Waiter()
_BY_STATUS = StatusWaiter()
_BY_KIND: dict[GroupKind, Waiter] = {
    **dict.fromkeys(pools.INPUTS, NodeConfigurationWaiter()),
    CRD: CrdWaiter(),
    JOB: JobWaiter(),
    POD: PodWaiter(),
    SUBSCRIPTION: SubscriptionWaiter(),
    pools.POOL: PoolWaiter(),
    sriov.NODE_STATE: SriovWaiter(),
}


def waiter_for(manifest: Manifest) -> Waiter:
    """Return the waiter of the manifest's kind, else the plainest one that does what it asks for."""
    is_plain = manifest.name and manifest.options.wait is Wait.NONE
    return _BY_KIND.get(manifest.group_kind, _DONE_ONCE_STORED if is_plain else _BY_STATUS)
