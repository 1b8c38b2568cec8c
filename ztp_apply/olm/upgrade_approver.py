"""Approves the upgrades that OLM offers after a Subscription has reached the head of its channel.

A later wave can change the catalog, and then wait for something that only the new version brings. The
Subscription's row has ended by then, so this class approves in its place. It looks at the watches, which
costs no request, and reads from the server only when a plan is pending. It gives no verdict: the final
check finds the Subscription behind its head, and runs its row again.
"""

import logging
from collections.abc import Callable
from functools import partial

from ztp_apply.kube import paths
from ztp_apply.model.objects import SUBSCRIPTION, namespace_of
from ztp_apply.model.outcome import Blocked, Mode, NothingToDo
from ztp_apply.olm.approve import approve_plan
from ztp_apply.olm.channel_head import follows_channel
from ztp_apply.olm.rules import facts as olm
from ztp_apply.payload.manifest import Manifest
from ztp_apply.state.context import Context
from ztp_apply.state.target import Target
from ztp_apply.status import StatusMap

log = logging.getLogger(__name__)

_LOOK_EVERY = 1
_PAUSE_AFTER_OBSTACLE = 10


class UpgradeApprover:
    """Approves plans for the Subscriptions whose rows have succeeded, while other rows have not."""

    def __init__(self, context: Context, status: StatusMap, locate: Callable[[Manifest], Target]) -> None:
        self._context = context
        self._status = status
        self._locate = locate
        self._manifests = [m for m in context.plan.wanted(SUBSCRIPTION) if m.options.approves_upgrades]
        self._reported: set[str] = set()

    def start(self) -> None:
        """Begin to look for pending plans, if the payload has any upgrades approved."""
        if self._manifests and self._context.mode is Mode.APPLY:
            self._context.loop.after(_LOOK_EVERY, self._look)

    def _look(self) -> None:
        # Once all rows have succeeded, an approval could land after the final check, and go unawaited.
        due = [] if self._status.all_succeeded else list(filter(self._has_pending_plan, self._manifests))
        if due:
            self._context.loop.spawn(partial(self._approve, due), self._finish)
        else:
            self._finish([])

    def _has_pending_plan(self, manifest: Manifest) -> bool:
        """Return True if the row has ended at the head, and the watches show a plan for a newer CSV."""
        context = self._context
        if not (self._status.outcome(manifest.row).state.succeeded and context.state(manifest).written):
            return False
        key = context.plan.key_of(manifest)
        subscriptions = context.cluster.watches.ensure(paths.SUBSCRIPTIONS.collection).objects or {}
        subscription = subscriptions.get(key)
        if not subscription or olm.current_csv_of(subscription) == olm.installed_csv_of(subscription):
            return False
        plans = context.cluster.watches.ensure(paths.INSTALL_PLANS.collection).objects or {}
        return any(
            olm.awaits_approval(plan) and olm.current_csv_of(subscription) in olm.planned_csvs(plan)
            for plan in plans.values()
            if namespace_of(plan) == namespace_of(subscription)
        )

    def _approve(self, manifests: list[Manifest]) -> list[str]:
        """Approve the plans of these Subscriptions, on a worker thread. Return what stood in the way."""
        obstacles = []
        for manifest in manifests:
            try:
                if not follows_channel(self._context, manifest):
                    continue
                target = self._locate(manifest)
                subscription = target.live()
                if subscription:
                    approve_plan(target, subscription)
            except NothingToDo:  # A later wave has superseded it.
                continue
            except Blocked as obstacle:
                obstacles.append(f"{manifest.title} has an upgrade pending: {obstacle.outcome.message}")
        return obstacles

    def _finish(self, obstacles: list[str]) -> None:
        for obstacle in obstacles:
            if obstacle not in self._reported:
                self._reported.add(obstacle)
                log.warning("%s", obstacle)
        self._context.loop.after(_PAUSE_AFTER_OBSTACLE if obstacles else _LOOK_EVERY, self._look)
