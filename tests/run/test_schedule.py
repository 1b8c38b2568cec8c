"""The scheduler on a fake clock."""

from collections import Counter
from random import Random

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from ztp_apply.model.outcome import Outcome, Pace, Reason, State, Topic, waiting
from ztp_apply.run.rules.schedule import ONE_AT_A_TIME, Schedule

TOPICS = [Topic("/a", "ns", "x"), Topic("/a", "ns", "y"), Topic("/a", "other", "x"), Topic("/b", "", "x")]
WILDCARDS = [Topic("/a", "ns"), Topic("/a")]
BACKOFF = waiting(Reason.SERVER_ERROR, "")


def schedule_of(lanes, max_workers=16):
    schedule = Schedule(max_workers, Random(0))
    for row, lane in enumerate(lanes):
        schedule.add(row, lane)
    return schedule


def drain(schedule):
    return list(iter(schedule.take, None))


def test_one_kind_may_use_every_slot_but_leaves_room_while_another_is_unfinished():
    assert len(drain(schedule_of(["hanging"] * 40))) == 16
    schedule = schedule_of(["late", *["hanging"] * 40])
    schedule.park(schedule.take(), waiting(Reason.NAMESPACE_MISSING, "", TOPICS[0]), now=0)
    assert len(drain(schedule)) == 8
    schedule.notify(TOPICS[0])
    assert drain(schedule) == [0]


def test_backoff_grows_with_jitter_and_is_forgotten_when_the_server_returns():
    schedule, now, delays = schedule_of(["a"]), 0, []
    for _ in range(10):
        schedule.expire(now)
        schedule.park(schedule.take(), BACKOFF, now)
        delays.append(schedule.next_due - now)
        now = schedule.next_due
    assert delays[:6] == sorted(delays[:6])
    assert len(set(delays[-3:])) == 3
    assert 3 <= max(delays) <= 4
    schedule.hurry()
    schedule.park(schedule.take(), BACKOFF, now)
    assert schedule.next_due - now <= 0.1


def concerns(event, topic):
    """The specification of matching, written apart from the scheduler's index."""
    if event.collection != topic.collection:
        return False
    return not event.name or (topic.namespace in ("", event.namespace) and topic.name in ("", event.name))


class ShuffledEvents(RuleBasedStateMachine):
    """Starts, reports, events and time in any order, against a plain model of what must be runnable."""

    @initialize(
        lanes=st.lists(st.sampled_from(["a", "b", ONE_AT_A_TIME]), min_size=1, max_size=7),
        slots=st.integers(1, 4),
    )
    def start(self, lanes, slots):
        self.schedule, self.lanes, self.slots, self.now = schedule_of(lanes, slots), lanes, slots, 0.0
        self.unfinished = set(range(len(lanes)))
        self.owed = set(self.unfinished)  # must start without any timer firing
        self.events_since_start, self.parked_on, self.not_before = {}, {}, {}

    @rule()
    def dispatch(self):
        for row in drain(self.schedule):
            assert row in self.unfinished
            assert row not in self.events_since_start
            assert self.now >= self.not_before.pop(row, 0)
            self.owed.discard(row)
            self.parked_on.pop(row, None)
            self.events_since_start[row] = []
        assert self.schedule.running or not self.owed, "a wake-up was lost"

    @precondition(lambda self: self.events_since_start)
    @rule(
        data=st.data(),
        topics=st.lists(st.sampled_from(TOPICS + WILDCARDS), max_size=2),
        pace=st.sampled_from(Pace),
        retry_after=st.sampled_from([0, 0, 0, 7]),
    )
    def report_waiting(self, data, topics, pace, retry_after):
        row = data.draw(st.sampled_from(sorted(self.events_since_start)))
        overtaking = self.events_since_start.pop(row)
        self.schedule.park(
            row, Outcome(State.WAITING, Reason.NOT_READY, "", pace, tuple(topics), retry_after), self.now
        )
        if retry_after:
            self.not_before[row] = self.now + retry_after
        elif any(concerns(event, topic) for event in overtaking for topic in topics):
            self.owed.add(row)
        else:
            self.parked_on[row] = topics

    @precondition(lambda self: self.events_since_start)
    @rule(data=st.data())
    def report_done(self, data):
        self.finish(data.draw(st.sampled_from(sorted(self.events_since_start))))

    @rule(event=st.sampled_from([*TOPICS, Topic("/a"), Topic("/b")]))
    def announce(self, event):
        self.schedule.notify(event)
        for seen in self.events_since_start.values():
            seen.append(event)
        self.owed |= {
            row for row, topics in self.parked_on.items() if any(concerns(event, t) for t in topics)
        }

    @rule(seconds=st.sampled_from([0.01, 1, 10]))
    def pass_time(self, seconds):
        self.now += seconds
        self.schedule.expire(self.now)

    @rule()
    def server_returns(self):
        self.schedule.hurry()

    @invariant()
    def workers_are_bounded(self):
        assert self.schedule.running.keys() == self.events_since_start.keys()
        assert len(self.schedule.running) <= self.slots
        assert Counter(self.lanes[row] for row in self.schedule.running)[ONE_AT_A_TIME] <= 1
        assert self.schedule.is_empty == (not self.unfinished)

    def finish(self, row):
        del self.events_since_start[row]
        self.unfinished.remove(row)
        self.schedule.finish(row)

    def teardown(self):
        """With no more events, every row still gets its turn: those owed one at once, the rest by timer."""
        while getattr(self, "unfinished", None):
            self.dispatch()
            if not self.events_since_start:
                assert self.schedule.next_due is not None, "a row has neither a timer nor a worker"
                self.now = max(self.now, self.schedule.next_due)
                self.schedule.expire(self.now)
            for row in list(self.events_since_start):
                self.finish(row)


TestShuffledEvents = ShuffledEvents.TestCase
TestShuffledEvents.settings = settings(max_examples=250, stateful_step_count=40)
