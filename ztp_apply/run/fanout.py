"""A worker thread per attempt, and each report into the status map and back into the schedule."""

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
from ztp_apply.model.outcome import SERVER_TROUBLE, Mode, Outcome, Pace, Reason, State, Topic
from ztp_apply.olm import reader
from ztp_apply.olm.diagnosis import Diagnostician
from ztp_apply.payload.plan import REMOVALS
from ztp_apply.report.reporter import Reporter
from ztp_apply.run.rules import single_pass
from ztp_apply.run.rules.order import Order
from ztp_apply.run.rules.schedule import ONE_AT_A_TIME, Schedule
from ztp_apply.state.context import Context
from ztp_apply.state.row import RowPhase
from ztp_apply.status import StatusMap

_NEVER = float("inf")
_HEAVY = 2**20  # an attempt keeps several parsed copies of its object, so such ones take turns
_HEAD_START = 0.25
_WRITES = (State.CREATED, State.MERGED, State.DELETED)


class Fanout:
    def __init__(self, context: Context, status: StatusMap, reporter: Reporter) -> None:
        self._context, self._status, self._reporter, self._loop = context, status, reporter, context.loop
        self._cluster, self._plan = context.cluster, context.plan
        self._waiters = [waiter_for(manifest) for manifest in self._plan.manifests]
        self._waits = context.mode is Mode.APPLY
        self._schedule = Schedule(context.settings.max_workers, Random())
        self._tries: Counter[int] = Counter()
        self._rejected_at: dict[int, float] = {}
        self._deferred_polls: set[Topic] = set()
        self._alarm: Timer | None = None
        self.had_to_wait = False
        # Of the present wave: its order, the rows that are not done, and those with a write still to make.
        self._order = Order(self._plan, [])
        self._undone: set[int] = set()
        self._unwritten: set[int] = set()
        self._began_at, self._has_written = 0.0, False  # since the first wave of this round

        self._cluster.discovery.follow_changes = self._waits
        awaits_csvs = any(manifest.group_kind == objects.CSV for manifest in self._plan.manifests)
        self._cluster.watches.define(*reader.scopes(awaits_csvs), *jobs.scopes(context))
        self._diagnostician = Diagnostician(context, status)
        self._cluster.watches.listeners.append(self._on_event)
        self._cluster.health.listeners.append(self._on_health_change)

    def run(self) -> None:
        """Returns when nothing is left that could still run, or raises Stopped."""
        rows = [manifest.row for manifest in self._plan.manifests if not manifest.verdict]
        is_broken = any(m.verdict and not m.verdict.state.succeeded for m in self._plan.manifests)
        if self._waits and is_broken and self._plan.has_waves:  # no wave is known to be whole
            self._never_start(rows, "the payload, which has unreadable parts,")
            return
        if self._waits:
            self._sweep()
        self._run(rows, is_first_round=True)

    def run_again(self, rows: list[int]) -> None:
        """Rows that had succeeded, in the order that there is among them."""
        self._run(sorted(rows), is_first_round=False)

    def _run(self, rows: list[int], is_first_round: bool) -> None:
        def turn_of(row: int) -> float:
            return self._plan.turn_of(self._plan.manifests[row])

        waves = [(turn, list(members)) for turn, members in groupby(sorted(rows, key=turn_of), turn_of)]
        self._began_at, self._has_written = self._loop.now(), False
        if self._waits and is_first_round:
            for (turn, _), (_, later) in pairwise(waves):
                self._await_turn((row, f"wave {turn}") for row in later)
        try:
            for index, (turn, members) in enumerate(waves):
                if not self._run_wave(turn, members, is_first_round):
                    unstarted = (row for _, later in waves[index + 1 :] for row in later)
                    self._never_start(unstarted, f"wave {turn}")
                    break
            self._loop.run_until(lambda: self._schedule.is_empty)
        finally:
            self._status.abandon(self._schedule.running)

    def _run_wave(self, turn: float, rows: list[int], is_first_round: bool) -> bool:
        """Returns once the next wave may start, or with False if it never may.

        A wave that was done before, and finds nothing to write, does not make the next one wait again.
        Its waits go on beside the later waves, which may be what ends them.
        """
        is_recorded = self._waits and is_first_round and turn != REMOVALS
        if self._waits and is_first_round:
            self._record_start(turn)
        was_done = not is_first_round or self._context.progress.had_ended(turn)
        owner = self._context.settings.owner
        self._order = Order(self._plan, rows, owner and (owner.kind, owner.namespace, owner.name))
        self._undone, self._unwritten = set(rows), set(rows if was_done else ())
        self._await_turn(self._order.blocked.items() if self._waits else ())
        self._start_operators_first(rows)

        def is_over() -> bool:
            return not self._undone or (was_done and not self._unwritten and not self._has_written)

        self._loop.run_until(lambda: is_over() or self._schedule.is_empty)
        for row, label in self._order.blocked.items():
            self._never_start([row], label)
        if is_recorded and is_over():
            self._status.end_wave(int(turn))
        return is_over()

    def _start_operators_first(self, rows: list[int]) -> None:
        """All else can be written while they install. The benchmark shows a fifth less time lost."""
        first = self._order.first
        if any(self._plan.manifests[row].group_kind == SUBSCRIPTION for row in rows):
            self._queue(list(filter(self._order.is_urgent, first)))
            self._dispatch()
            self._loop.run_for(_HEAD_START, unless=lambda: not self._schedule.running)
            first = [row for row in first if not self._order.is_urgent(row)]
        self._queue(first)
        self._dispatch()

    def _record_start(self, turn: float) -> None:
        """Before the wave's first write, so that a retry never takes that back."""
        progress = self._context.progress
        if turn != REMOVALS:
            self._status.begin_wave(int(turn))
        if turn > progress.begun and self._plan.needs_record:
            self._reporter.flush()
        progress.begun = max(progress.begun, turn)

    def _sweep(self) -> None:
        """Before any worker makes a scratch CRD of its own, those of a run that was killed go."""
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

    def _queue(self, rows: list[int]) -> None:
        for row in rows:
            manifest = self._plan.manifests[row]
            is_bulky_search = not manifest.name and manifest.group_kind in kinds.BULKY
            is_alone = manifest.is_removal or manifest.weight > _HEAVY or is_bulky_search
            self._schedule.add(row, ONE_AT_A_TIME if is_alone else manifest.api_version + manifest.kind)

    @property
    def _is_paused(self) -> bool:
        return bool(self._cluster.health.outage or self._loop.stops)

    def _dispatch(self) -> None:
        while not self._is_paused and (row := self._schedule.take()) is not None:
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
        self._note_write(row, outcome)
        if outcome.state is State.WAITING:
            self._park(row, outcome, now, min(give_up_at, outcome.retry_by))
        else:
            self._finish(row, outcome)
        self._dispatch()

    def _note_write(self, row: int, outcome: Outcome) -> None:
        manifest = self._plan.manifests[row]
        state = self._context.state(manifest)
        if state.written and state.written.state in _WRITES and (state.wrote_at or 0) >= self._began_at:
            self._has_written = True
        # A single pass has a word on every manifest, whatever becomes of the others.
        is_done = outcome.state.succeeded or (not self._waits and outcome.state is not State.WAITING)
        if is_done:
            self._undone.discard(row)
        if is_done or (manifest.name and state.phase is RowPhase.WAITING):
            self._queue(self._order.written(row))
        if is_done or state.phase in (RowPhase.WAITING, RowPhase.AWAITING_OBJECT):
            self._unwritten.discard(row)

    def _finish(self, row: int, outcome: Outcome) -> None:
        manifest = self._plan.manifests[row]
        self._schedule.finish(row)
        state = self._context.state(manifest)
        state.has_ended = True
        state.phase = RowPhase.SUCCEEDED if outcome.state.succeeded else RowPhase.FAILED
        self._context.has_failure |= outcome.state is State.FAILED
        if manifest.defines and outcome.state is State.CREATED:
            self._cluster.discovery.refresher.expect(manifest.defines.group)
        self._queue(self._order.answered(row))

    def _park(self, row: int, outcome: Outcome, now: float, latest: float) -> None:
        self.had_to_wait = True
        self._schedule.park(row, outcome, now, latest)
        for topic in outcome.topics:
            if topic.needs_watch:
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
