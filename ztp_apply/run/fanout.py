"""Runs the payload wave by wave, with a worker thread for each attempt.

Within a wave, `Order` says which rows may start, and `Schedule` which of them gets a thread. Each worker's
outcome comes back to the main thread, goes into the status map, and either finishes the row or parks it until
an event or a timer wakes it.

A wave ends when none of its rows *holds* it any more. A row holds its wave until it has succeeded. But on a
retry, and when the final check mends something, a row may have succeeded before. The later waves may have
disturbed it since, and only a still later one may make it whole again. So such a row holds its wave only if
the Job has to write it again, and then only for a while. Its wait goes on beside the later waves.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import groupby, pairwise
from random import Random

from ztp_apply.attempt.worker import attempt
from ztp_apply.done import jobs
from ztp_apply.done.kinds import waiter_for
from ztp_apply.existing.crd_check import sweep_leftovers
from ztp_apply.loop import Timer
from ztp_apply.model import kinds, objects
from ztp_apply.model.objects import SUBSCRIPTION
from ztp_apply.model.outcome import Mode, Outcome, Pace, Reason, State, Topic
from ztp_apply.olm import reader
from ztp_apply.olm.diagnosis import Diagnostician
from ztp_apply.payload.plan import REMOVALS
from ztp_apply.record import record
from ztp_apply.run.rules import single_pass
from ztp_apply.run.rules.order import Order
from ztp_apply.run.rules.schedule import ONE_AT_A_TIME, Schedule
from ztp_apply.state.context import Context
from ztp_apply.state.row import RowPhase
from ztp_apply.status import StatusMap

_NEVER = float("inf")
_HEAVY = 2**20  # An attempt keeps several parsed copies of its object, so larger ones take turns.
_HEAD_START = 0.25
_LONGEST_HOLD = 30  # Seconds, for a row that has succeeded before.
_LONGEST_WAIT_FOR_RECORD = 1
_NOT_WANTED = (Reason.OUTSIDE_VERSION_RANGE, Reason.UNMANAGED)  # These successes are no progress.
_WRITES = (State.CREATED, State.MERGED, State.DELETED)


class Fanout:
    def __init__(self, context: Context, status: StatusMap) -> None:
        self._context = context
        self._status = status
        self._loop = context.loop
        self._cluster = context.cluster
        self._plan = context.plan
        self._waiters = [waiter_for(manifest) for manifest in self._plan.manifests]
        self._applies = context.mode is Mode.APPLY  # Otherwise it makes a single pass, which never waits.
        self._schedule = Schedule(context.settings.max_workers, Random())
        self._tries: Counter[int] = Counter()
        self._rejected_at: dict[int, float] = {}
        self._deferred_polls: set[Topic] = set()
        self._alarm: Timer | None = None
        self._record_loads = context.progress.record.loads
        self.had_to_wait = False
        # A round is the first run of all waves, or a later one of the rows that are to be mended.
        self._round_began_at = 0.0
        self._round_has_failed = False
        # These are about the present wave.
        self._order = Order(self._plan, [])
        self._holding: set[int] = set()
        self._hold_timers: dict[int, Timer] = {}

        self._cluster.discovery.follow_changes = self._applies
        awaits_csvs = any(manifest.group_kind == objects.CSV for manifest in self._plan.manifests)
        self._cluster.watches.define(*reader.scopes(awaits_csvs), *jobs.scopes(context))
        self._diagnostician = Diagnostician(context, status)
        self._cluster.watches.listeners.append(self._on_event)
        self._cluster.health.listeners.append(self._on_health_change)

    @property
    def is_idle(self) -> bool:
        return self._schedule.is_empty

    def run(self) -> None:
        """Apply every wave. Return when nothing is left that could still run, or raise Stopped."""
        manifests = self._plan.manifests
        rows = [manifest.row for manifest in manifests if not manifest.verdict]
        is_broken = any(m.verdict and not m.verdict.state.succeeded for m in manifests)
        if self._applies and is_broken and self._plan.has_waves:  # No wave is known to be whole.
            self._never_start(rows, "the payload, which has faulty parts,")
            return
        if self._applies:
            self._sweep()
        self._run_round(rows, is_first=True)

    def run_again(self, rows: list[int]) -> None:
        """Apply rows that had succeeded once more, in the order that there is among them."""
        self._run_round(sorted(rows), is_first=False)

    def add_beside_the_wave(self, rows: list[int]) -> None:
        """Apply rows that had succeeded once more, one after the other, while the present wave goes on."""
        for row in rows:
            self._schedule.add(row, ONE_AT_A_TIME)
        self._dispatch()

    # Waves

    def _run_round(self, rows: list[int], is_first: bool) -> None:
        def turn_of(row: int) -> float:
            return self._plan.turn_of(self._plan.manifests[row])

        waves = [(turn, list(members)) for turn, members in groupby(sorted(rows, key=turn_of), turn_of)]
        begins_waves = self._applies and is_first
        self._round_began_at = self._loop.now()
        self._round_has_failed = False
        for (turn, _), (_, later) in pairwise(waves if begins_waves else []):
            self._await_turn((row, f"wave {turn}") for row in later)
        try:
            for index, (turn, members) in enumerate(waves):
                if begins_waves:
                    self._begin_wave(turn, members, previous=waves[index - 1][1] if index else [])
                self._run_wave(members)
                if self._holding or self._round_has_failed:
                    self._never_start(
                        (row for _, later in waves[index + 1 :] for row in later), f"wave {turn}"
                    )
                    break
                if begins_waves and turn != REMOVALS:
                    self._status.end_wave(int(turn))
            # After a failure, a row that no longer holds its wave may wait for one that will never start.
            self._loop.run_until(
                lambda: self.is_idle or (self._round_has_failed and not self._schedule.running)
            )
        finally:
            self._status.abandon(self._schedule.running)

    def _begin_wave(self, turn: float, rows: list[int], previous: list[int]) -> None:
        progress = self._context.progress
        if turn != REMOVALS:
            self._status.begin_wave(int(turn))
        progress.begin(self._plan.manifests[row] for row in rows)
        # This wave may disturb what the last one has waited for, so a retry should know that it is done.
        # That is no condition for any write, so the Job waits only a moment, and only for a healthy status.
        if progress.record.is_being_saved and any(self._plan.manifests[row].is_awaited for row in previous):
            progress.record.hurry()
            self._loop.run_for(_LONGEST_WAIT_FOR_RECORD, unless=lambda: not progress.record.is_being_saved)
        if not self.is_idle:  # This wave's copies may supersede the waits that are left of earlier waves.
            self._schedule.wake_all()

    def _run_wave(self, rows: list[int]) -> None:
        """Return once no row holds the wave, or none of those that do can get any further."""
        owner = self._context.settings.owner
        self._order = Order(self._plan, rows, owner and (owner.kind, owner.namespace, owner.name))
        self._holding = set(rows)
        if self._applies:
            self._await_turn(self._order.blocked.items())
        self._start_operators_first(rows)
        self._loop.run_until(lambda: not self._holding or self._is_stuck())
        for row, label in self._order.blocked.items():
            self._never_start([row], label)
        for timer in self._hold_timers.values():
            timer.cancel()
        self._hold_timers.clear()

    def _is_stuck(self) -> bool:
        if self._round_has_failed and not self._schedule.running:
            return not any(row in self._schedule for row in self._holding)
        return self.is_idle

    def _start_operators_first(self, rows: list[int]) -> None:
        """Give Subscriptions a head start, as all else can be written while their operators install."""
        first = self._order.first
        if any(self._plan.manifests[row].group_kind == SUBSCRIPTION for row in rows):
            self._queue([row for row in first if self._order.is_urgent(row)])
            self._dispatch()
            self._loop.run_for(_HEAD_START, unless=lambda: not self._schedule.running)
            first = [row for row in first if not self._order.is_urgent(row)]
        self._queue(first)
        self._dispatch()

    def _sweep(self) -> None:
        """Remove the scratch CRDs of a run that was killed, before any worker makes one of its own."""
        if any(manifest.options.on_existing.merges for manifest in self._plan.manifests):
            for warning in self._loop.wait_for(partial(sweep_leftovers, self._context)):
                self._status.warn(warning)

    def _await_turn(self, blocked: Iterable[tuple[int, str]]) -> None:
        for row, label in blocked:
            message = f"{label} has to finish first"
            self._status.record(row, Outcome(State.PENDING, Reason.AWAITING_TURN, message))

    def _never_start(self, rows: Iterable[int], label: str) -> None:
        message = f"never started, as {label} did not succeed"
        for row in rows:
            self._status.record(row, Outcome(State.PENDING, Reason.EARLIER_STEP_FAILED, message))

    # Attempts

    def _queue(self, rows: list[int]) -> None:
        for row in rows:
            manifest = self._plan.manifests[row]
            self._context.state(manifest).phase = RowPhase.WRITING
            is_bulky_search = not manifest.name and manifest.group_kind in kinds.BULKY
            is_alone = manifest.is_removal or manifest.weight > _HEAVY or is_bulky_search
            self._schedule.add(row, ONE_AT_A_TIME if is_alone else manifest.api_version + manifest.kind)

    def _dispatch(self) -> None:
        """Start a worker for each row that may run, and set the alarm for the next parked one."""
        while not (self._cluster.health.outage or self._loop.stops):
            row = self._schedule.take()
            if row is None:
                break
            self._status.begin(row)
            work = partial(attempt, self._context, self._plan.manifests[row], self._waiters[row])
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
            self._queue(self._order.answered(row))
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
        manifest = self._plan.manifests[row]
        has_succeeded = outcome.state.succeeded
        self._schedule.finish(row)
        self._context.state(manifest).phase = RowPhase.SUCCEEDED if has_succeeded else RowPhase.FAILED
        self._context.has_failure |= not has_succeeded
        if has_succeeded and self._applies and outcome.reason not in _NOT_WANTED:
            self._context.progress.succeed(manifest)
        if has_succeeded or not self._applies:  # A single pass reports on every row, whatever else fails.
            self._release(row)
        else:
            self._round_has_failed = True
            self._queue(self._order.answered(row))
        if manifest.defines and outcome.state is State.CREATED:
            self._cluster.discovery.refresher.expect(manifest.defines.group)

    def _park(self, row: int, outcome: Outcome, now: float, latest: float) -> None:
        manifest = self._plan.manifests[row]
        self.had_to_wait = True
        self._schedule.park(row, outcome, now, latest)
        if self._context.state(manifest).phase is RowPhase.WAITING:
            self._queue(self._order.written(row))
        # A success counts only if a retry would know of it, so a row that waits for the record holds on.
        may_let_go = self._applies and row in self._holding and record.TOPIC not in outcome.topics
        if may_let_go and self._context.progress.has_succeeded(manifest):
            self._limit_hold(row, outcome)
        for topic in outcome.topics:
            if topic.needs_watch:
                self._cluster.watches.ensure(topic.collection)
        if outcome.subject and not self._status.is_explained(outcome.subject):
            self._diagnostician.refresh_soon()

    def _limit_hold(self, row: int, outcome: Outcome) -> None:
        """Let the next wave start, at once or after a while, although this row is waiting again."""
        state = self._context.state(self._plan.manifests[row])
        has_written = state.written is not None and state.written.state in _WRITES
        was_written_again = has_written and (state.wrote_at or 0) >= self._round_began_at
        if state.phase in (RowPhase.WAITING, RowPhase.AWAITING_OBJECT) and not was_written_again:
            self._release(row)
        elif not outcome.is_unanswered and row not in self._hold_timers:
            self._hold_timers[row] = self._loop.after(_LONGEST_HOLD, partial(self._end_hold, row))

    def _end_hold(self, row: int) -> None:
        if self._context.state(self._plan.manifests[row]).phase is not RowPhase.FAILED:
            self._release(row)
            self._dispatch()

    def _release(self, row: int) -> None:
        """Let everything go ahead that this row holds up: the rows behind it, and the next wave."""
        self._holding.discard(row)
        self._queue(self._order.written(row))
        self._queue(self._order.answered(row))

    def _reject_deadline(self, row: int, outcome: Outcome, now: float) -> float:
        """Return when a manifest that the server keeps rejecting is to fail."""
        timeout = self._context.settings.reject_timeout
        if outcome.pace is Pace.REJECTED and timeout is not None:
            return self._rejected_at.setdefault(row, now) + timeout
        # Each new try at a CRD upgrade first waits for a scratch CRD, which is no sign of progress.
        if not outcome.is_unanswered and outcome.reason is not Reason.NOT_ESTABLISHED:
            self._rejected_at.pop(row, None)
        return _NEVER

    # Events

    def _on_event(self, topic: Topic) -> None:
        if topic == record.TOPIC and self._record_loads != self._context.progress.record.loads:
            self._record_loads = self._context.progress.record.loads
            self._schedule.wake_all()  # Any of them may have succeeded in an earlier try.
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
        self._loop.post(self._dispatch)  # Events that arrive together then cost one attempt.

    def _on_alarm(self) -> None:
        self._alarm = None
        self._schedule.expire(self._loop.now())
        self._dispatch()

    def _on_health_change(self) -> None:
        if not self._cluster.health.outage:
            self._schedule.hurry()
            self._dispatch()
