"""The schedule says which row runs next. It is pure: it is told the time, and rows are just numbers.

Every row that was added and has not finished is queued, running, or parked with a timer. Rows queue in lanes,
usually one for each kind, and the lanes share the workers, so that a kind that hangs cannot hold up the
others. A row that has to wait is parked until one of its topics changes or its timer fires, and then queues
again. An event may come while the row is still running, after its worker has looked. So events are numbered,
and `park` queues a row at once if it has missed one.
"""

import heapq
from collections import Counter, defaultdict, deque
from random import Random
from typing import NamedTuple

from ztp_apply.model.duration import backoff
from ztp_apply.model.outcome import Outcome, Pace, Topic

ONE_AT_A_TIME = "one at a time"  # The rows of this lane must start strictly in order.

_FIRST_DELAY = {Pace.BACKOFF: 0.1, Pace.REJECTED: 5.0, Pace.WATCHED: float("inf")}
_LONGEST_DELAY = {Pace.BACKOFF: 4.0, Pace.REJECTED: 30.0, Pace.WATCHED: 120.0}
# With many rows unfinished, each waits longer, so that together they stay near these rates.
_RETRIES_PER_SECOND = {Pace.BACKOFF: 50, Pace.REJECTED: 10, Pace.WATCHED: 5}


class _Parked(NamedTuple):
    due: float
    topics: tuple[Topic, ...]
    may_hurry: bool  # The row only backs off, so it may be woken when the server is back.


class Schedule:
    def __init__(self, max_workers: int, random: Random) -> None:
        self._max_workers = max_workers
        self._random = random
        self._lane_of: dict[int, str] = {}
        self._unfinished: Counter[str] = Counter()  # This counts the rows of each lane.
        self._queues: dict[str, deque[int]] = {}
        self._busy: Counter[str] = Counter()  # This counts the running rows of each lane.
        self._parked: dict[int, _Parked] = {}
        self._timers: list[tuple[float, int]] = []
        # Each value is an ordered set of rows.
        self._waiters: dict[Topic, dict[int, None]] = defaultdict(dict)
        self._retries: dict[int, tuple[Pace, int]] = {}
        # Events are numbered, so that one that overtakes a worker's report is not lost.
        self._events = 0
        self._all_woken_at = 0
        self._last_event: dict[Topic | str, int] = {}
        # For each running row, this is the number of the last event before it started.
        self.running: dict[int, int] = {}

    @property
    def is_empty(self) -> bool:
        return not self._lane_of

    @property
    def retry_round(self) -> float:
        """Return the seconds in which every unfinished row may be retried once."""
        return len(self._lane_of) / _RETRIES_PER_SECOND[Pace.BACKOFF]

    @property
    def next_due(self) -> float | None:
        """Return when the next timer is due, and drop the timers of rows that were woken already."""
        while self._timers:
            due, row = self._timers[0]
            if row in self._parked and self._parked[row].due == due:
                return due
            heapq.heappop(self._timers)
        return None

    def add(self, row: int, lane: str) -> None:
        self._lane_of[row] = lane
        self._unfinished[lane] += 1
        self._enqueue(row)

    def take(self) -> int | None:
        """Return the next row to run, from the lane with the fewest running, or None if none may start."""
        lane = min(filter(self._has_room, self._queues), key=self._busy.__getitem__, default=None)
        if lane is None:
            return None
        queue = self._queues.pop(lane)
        row = queue.popleft()
        if queue:
            self._queues[lane] = queue  # The lane goes to the back, so that equals take turns.
        self._busy[lane] += 1
        self.running[row] = self._events
        return row

    def finish(self, row: int) -> None:
        """Forget a running row that needs no further attempt."""
        self._stop_running(row)
        lane = self._lane_of.pop(row)
        self._retries.pop(row, None)
        self._unfinished[lane] -= 1
        if not self._unfinished[lane]:
            del self._unfinished[lane]

    def park(self, row: int, outcome: Outcome, now: float, latest: float = float("inf")) -> None:
        """Park a running row until one of its topics changes or its timer fires.

        The timer is due by `latest`, unless the outcome has a `retry_after` that ends later.
        """
        topics = () if outcome.retry_after else outcome.topics
        started_at = self.running[row]
        missed = any(self._last_event_on(topic) > started_at for topic in topics)
        missed = missed or (self._all_woken_at > started_at and not outcome.retry_after)
        self._stop_running(row)
        if missed:
            self._enqueue(row)
            return
        due = max(now + outcome.retry_after, min(latest, now + self._delay(row, outcome.pace)))
        may_hurry = outcome.pace is Pace.BACKOFF and not outcome.retry_after
        self._parked[row] = _Parked(due, topics, may_hurry)
        heapq.heappush(self._timers, (due, row))
        for topic in topics:
            self._waiters[topic][row] = None

    def notify(self, event: Topic) -> None:
        """Wake the rows that wait for this event.

        An event without a name says that anything in its collection may have changed.
        """
        self._events += 1
        if event.name:
            topics = [event, Topic(event.collection, event.namespace), Topic(event.collection)]
        else:
            topics = [topic for topic in self._waiters if topic.collection == event.collection]
        if self.running:
            self._last_event.update(dict.fromkeys(topics if event.name else [event.collection], self._events))
        for topic in topics:
            for row in list(self._waiters.get(topic, ())):
                self._wake(row)

    def expire(self, now: float) -> None:
        """Wake the rows whose timers are due."""
        while (due := self.next_due) is not None and due <= now:
            self._wake(heapq.heappop(self._timers)[1])

    def hurry(self) -> None:
        """Wake the rows that are backing off, as the server is back and their delays say nothing now."""
        self._retries.clear()
        for row in [row for row, parked in self._parked.items() if parked.may_hurry]:
            self._wake(row)

    def wake_all(self) -> None:
        """Give every row another attempt, also those whose attempt is running."""
        self._events += 1
        self._all_woken_at = self._events
        for row in list(self._parked):
            self._wake(row)

    def __contains__(self, row: int) -> bool:
        return row in self._lane_of

    def _last_event_on(self, topic: Topic) -> int:
        return max(self._last_event.get(topic, 0), self._last_event.get(topic.collection, 0))

    def _has_room(self, lane: str) -> bool:
        free = self._max_workers - len(self.running)
        if lane == ONE_AT_A_TIME:
            return free > 0 and not self._busy[lane]
        # A lane never takes more than it leaves, so a hanging kind cannot shut out one that wakes later.
        return free > (self._busy[lane] if len(self._unfinished) > 1 else 0)

    def _delay(self, row: int, pace: Pace) -> float:
        """Count a retry and return its delay, which grows for as long as the row's pace stays the same."""
        last_pace, count = self._retries.get(row, (pace, 0))
        count = count + 1 if last_pace is pace else 1
        self._retries[row] = pace, count
        longest = max(_LONGEST_DELAY[pace], len(self._lane_of) / _RETRIES_PER_SECOND[pace])
        return backoff(count, _FIRST_DELAY[pace], longest) * self._random.uniform(0.75, 1)

    def _enqueue(self, row: int) -> None:
        self._queues.setdefault(self._lane_of[row], deque()).append(row)

    def _stop_running(self, row: int) -> None:
        del self.running[row]
        self._busy[self._lane_of[row]] -= 1
        if not self.running:
            self._last_event.clear()

    def _wake(self, row: int) -> None:
        for topic in set(self._parked.pop(row).topics):
            del self._waiters[topic][row]
            if not self._waiters[topic]:
                del self._waiters[topic]
        self._enqueue(row)
