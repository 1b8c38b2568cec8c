"""A worker thread per attempt, and each report into the status map and back into the schedule."""

import time
from collections import Counter
from dataclasses import replace
from functools import partial
from random import Random

from ztp_apply.attempt.worker import attempt
from ztp_apply.loop import Loop
from ztp_apply.model.outcome import SERVER_TROUBLE, Mode, Outcome, Pace, Reason, State, Topic, Written
from ztp_apply.olm.diagnosis import Diagnostician
from ztp_apply.run.rules import single_pass
from ztp_apply.run.rules.order import Order, is_removal
from ztp_apply.run.rules.schedule import ONE_AT_A_TIME, Schedule
from ztp_apply.status import StatusMap
from ztp_apply.target.context import Context

_NEVER = float("inf")


class Fanout:
    def __init__(self, context: Context, status: StatusMap, loop: Loop) -> None:
        self._context, self._status, self._loop = context, status, loop
        self._cluster, settings = context.cluster, context.settings
        self._waits = context.mode is Mode.APPLY
        self._order = Order(context.payload, settings.waves, barriers=self._waits)
        self._schedule = Schedule(settings.max_workers, Random())
        self._diagnostician = Diagnostician(self._cluster, status, loop)
        self._written: dict[int, Written] = {}
        self._tries: Counter[int] = Counter()
        self._rejected_at: dict[int, float] = {}
        self._deferred_polls: set[Topic] = set()
        self._alarm = _NEVER

    def run(self) -> None:
        """Returns when nothing is left that could still run, or raises Stopped."""
        self._cluster.discovery.follow_changes = self._waits
        self._cluster.watches.listeners.append(self._on_event)
        self._cluster.link.listeners.append(self._on_link_change)
        self._mark_held(Reason.AWAITING_TURN, "{} has to finish first")
        self._queue(self._order.first)
        try:
            self._dispatch()
            self._loop.run_until(lambda: self._schedule.is_empty)
            self._mark_held(Reason.EARLIER_STEP_FAILED, "never started, as {} did not succeed")
        finally:
            self._status.abandon(self._schedule.running)

    def _mark_held(self, reason: Reason, template: str) -> None:
        for row, label in self._order.held.items():
            self._status.record(row, Outcome(State.PENDING, reason, template.format(label)))

    def _queue(self, rows: list[int]) -> None:
        for row in rows:
            manifest = self._context.payload.manifests[row]
            self._schedule.add(row, ONE_AT_A_TIME if is_removal(manifest) else str(manifest.group_kind))

    def _dispatch(self) -> None:
        while (
            not (self._cluster.link.outage or self._loop.stopping)
            and (row := self._schedule.take()) is not None
        ):
            work = partial(
                attempt, self._context, self._context.payload.manifests[row], self._written.get(row)
            )
            self._loop.spawn(work, partial(self._on_report, row))
        if (due := self._schedule.next_due) is not None and due < self._alarm:
            self._alarm = due
            self._loop.after(due - time.monotonic(), partial(self._on_alarm, due))

    def _on_report(self, row: int, outcome: Outcome) -> None:
        now = time.monotonic()
        if not self._waits:
            self._tries[row] += 1
            outcome = single_pass.conclude(outcome, self._context.mode, self._tries[row])
            outcome = replace(outcome, pace=Pace.BACKOFF, topics=(), subject=None)
        give_up_at = self._reject_deadline(row, outcome, now)
        if give_up_at <= now:
            outcome = replace(outcome, state=State.FAILED)
        self._status.record(row, outcome)
        if outcome.state is State.WAITING:
            self._park(row, outcome, now, give_up_at)
        else:
            self._schedule.finish(row)
            self._queue(self._order.succeeded(row) if outcome.state.succeeded else [])
        self._dispatch()

    def _park(self, row: int, outcome: Outcome, now: float, latest: float) -> None:
        self._schedule.park(row, outcome, now, latest)
        if outcome.written:
            self._written[row] = outcome.written
        for topic in outcome.topics:
            if topic.collection.startswith("/"):  # discovery announces kinds by itself
                self._cluster.watches.ensure(topic.collection)
        if outcome.subject and not self._status.is_explained(outcome.subject):
            self._diagnostician.look_soon()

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

    def _on_alarm(self, due: float) -> None:
        if due == self._alarm:  # else an earlier one has replaced it
            self._alarm = _NEVER
            self._schedule.expire(time.monotonic())
            self._dispatch()

    def _on_link_change(self) -> None:
        if not self._cluster.link.outage:
            self._schedule.hurry()
            self._dispatch()
