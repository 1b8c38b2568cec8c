"""A worker thread per attempt, and each report into the status map and back into the schedule."""

from collections import Counter
from dataclasses import replace
from functools import partial
from random import Random

from ztp_apply.attempt.worker import attempt
from ztp_apply.done import jobs
from ztp_apply.existing.crd_check import sweep_leftovers
from ztp_apply.loop import Timer
from ztp_apply.model.outcome import SERVER_TROUBLE, Mode, Outcome, Pace, Reason, State, Topic
from ztp_apply.olm import resources as olm_resources
from ztp_apply.olm.diagnosis import Diagnostician
from ztp_apply.run.rules import single_pass
from ztp_apply.run.rules.order import Order, is_removal
from ztp_apply.run.rules.schedule import ONE_AT_A_TIME, Schedule
from ztp_apply.state.context import Context
from ztp_apply.status import StatusMap

_NEVER = float("inf")
_HEAVY = 2**20  # an attempt holds several parsed copies of its object, so such ones take turns


class Fanout:
    def __init__(self, context: Context, status: StatusMap) -> None:
        self._context, self._status, self._loop = context, status, context.loop
        self._cluster, settings = context.cluster, context.settings
        self._waits = context.mode is Mode.APPLY
        self._order = self._order_of([row for row, m in enumerate(context.plan.manifests) if not m.verdict])
        self._schedule = Schedule(settings.max_workers, Random())
        self._tries: Counter[int] = Counter()
        self._rejected_at: dict[int, float] = {}
        self._deferred_polls: set[Topic] = set()
        self._alarm: Timer | None = None
        self.had_to_wait = False

        self._cluster.discovery.follow_changes = self._waits
        awaits_csvs = any(manifest.group_kind == olm_resources.CSV for manifest in context.plan.manifests)
        self._cluster.watches.define(*olm_resources.scopes(awaits_csvs), *jobs.scopes(context))
        self._diagnostician = Diagnostician(context, status)
        self._cluster.watches.listeners.append(self._on_event)
        self._cluster.health.listeners.append(self._on_health_change)

    def run(self) -> None:
        """Returns when nothing is left that could still run, or raises Stopped."""
        rows = list(self._order.first)
        if self._waits:
            self._sweep()
            self._mark_held(Reason.AWAITING_TURN, "{} has to finish first")
        else:  # a single pass has a word on every manifest, whatever becomes of the others
            unread = (row for row, manifest in enumerate(self._context.plan.manifests) if manifest.verdict)
            rows += [follower for row in unread for follower in self._order.succeeded(row)]
        self._run(rows)

    def run_again(self, rows: list[int]) -> None:
        """Rows that had succeeded, in the order that holds among them."""
        self._order = self._order_of(sorted(rows))
        self._run(self._order.first)

    def _order_of(self, rows: list[int]) -> Order:
        settings = self._context.settings
        owner = settings.owner and (settings.owner.kind, settings.owner.namespace, settings.owner.name)
        return Order(self._context.plan.manifests, rows, settings.waves, settings.namespace or "", owner)

    def _run(self, rows: list[int]) -> None:
        try:
            self._queue(rows)
            self._dispatch()
            self._loop.run_until(lambda: self._schedule.is_empty)
        finally:
            self._status.abandon(self._schedule.running)
        self._mark_held(Reason.EARLIER_STEP_FAILED, "never started, as {} did not succeed")

    def _sweep(self) -> None:
        """Before any worker makes a scratch CRD of its own, those of a run that was killed go."""
        if any(manifest.options.on_existing.merges for manifest in self._context.plan.manifests):
            for warning in self._loop.wait_for(partial(sweep_leftovers, self._context)):
                self._status.warn(warning)

    def _mark_held(self, reason: Reason, template: str) -> None:
        for row, label in self._order.held.items():
            self._status.record(row, Outcome(State.PENDING, reason, template.format(label)))

    def _queue(self, rows: list[int]) -> None:
        for row in rows:
            manifest = self._context.plan.manifests[row]
            is_alone = is_removal(manifest) or manifest.weight > _HEAVY
            self._schedule.add(row, ONE_AT_A_TIME if is_alone else manifest.api_version + manifest.kind)

    @property
    def _is_paused(self) -> bool:
        return bool(self._cluster.health.outage or self._loop.stops)

    def _dispatch(self) -> None:
        while not self._is_paused and (row := self._schedule.take()) is not None:
            work = partial(attempt, self._context, self._context.plan.manifests[row])
            self._loop.spawn(work, partial(self._on_report, row))
        due = self._schedule.next_due
        if due is not None and not (self._alarm and self._alarm.due <= due):
            if self._alarm:
                self._alarm.cancel()
            self._alarm = self._loop.at(due, self._on_alarm)

    def _on_report(self, row: int, outcome: Outcome) -> None:
        now = self._loop.now()
        if outcome.state is State.WAITING and not outcome.is_tentative:
            self._tries[row] += 1
        if single_pass.is_conclusive(outcome, self._tries[row]):
            self._queue(self._order.had_its_turn(row))
        if outcome.reason is Reason.NAMESPACE_MISSING:
            self._queue(self._order.lacks_its_namespace(row))
        outcome = single_pass.conclude(outcome, self._context.mode, self._tries[row])
        give_up_at = self._reject_deadline(row, outcome, now)
        if give_up_at <= now:
            outcome = replace(outcome, state=State.FAILED)
        self._status.record(row, outcome)
        if outcome.state is State.WAITING:
            self._park(row, outcome, now, min(give_up_at, outcome.retry_by))
        else:
            self._finish(row, outcome)
        self._dispatch()

    def _finish(self, row: int, outcome: Outcome) -> None:
        manifest = self._context.plan.manifests[row]
        self._schedule.finish(row)
        self._context.state(manifest).has_ended = True
        self._context.has_failure |= outcome.state is State.FAILED
        if manifest.defines and outcome.state is State.CREATED:
            self._cluster.discovery.refresher.expect(manifest.defines.group)
        self._queue(self._order.had_its_turn(row))
        if outcome.state.succeeded or not self._waits:
            self._queue(self._order.succeeded(row))

    def _park(self, row: int, outcome: Outcome, now: float, latest: float) -> None:
        self.had_to_wait = True
        self._schedule.park(row, outcome, now, latest)
        for topic in outcome.topics:
            if topic.collection.startswith("/"):  # discovery announces kinds by itself
                self._cluster.watches.ensure(topic.collection)
        if outcome.subject and not self._status.is_explained(outcome.subject):
            self._diagnostician.refresh_soon()

    def _reject_deadline(self, row: int, outcome: Outcome, now: float) -> float:
        timeout = self._context.settings.reject_timeout
        if outcome.pace is Pace.REJECTED and timeout is not None:
            return self._rejected_at.setdefault(row, now) + timeout
        if outcome.reason not in SERVER_TROUBLE:
            self._rejected_at.pop(row, None)
        return _NEVER

    def _on_event(self, topic: Topic) -> None:
        watch = self._cluster.watches.running(topic.collection)
        if topic.name or not (watch and watch.is_polling):
            self._wake(topic)
        elif topic not in self._deferred_polls:
            # A poll can cost a request per waiting manifest, so it is passed on at the pace of retries.
            self._deferred_polls.add(topic)
            self._loop.after(self._schedule.retry_round, partial(self._wake, topic))

    def _wake(self, topic: Topic) -> None:
        self._deferred_polls.discard(topic)
        self._schedule.notify(topic)
        self._dispatch()

    def _on_alarm(self) -> None:
        self._alarm = None
        self._schedule.expire(self._loop.now())
        self._dispatch()

    def _on_health_change(self) -> None:
        if not self._cluster.health.outage:
            self._schedule.hurry()
            self._dispatch()
