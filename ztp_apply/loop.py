"""The main thread's event loop has an inbox and timers. Other threads reach shared state only through it.

Work that blocks, such as a request, runs on a thread that `spawn` starts. That thread posts a call with its
result to the inbox. The main thread sits in `run_until`, and makes those calls and fires the timers one at a
time, so the state that they change needs no lock. `stop` records why the run must end, and `run_until` then
raises Stopped. After `close` nothing that is posted counts, and the loop only serves to bound the last writes
and to linger.
"""

import heapq
import itertools
import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from queue import Empty, SimpleQueue
from typing import TypeVar

from ztp_apply.model.outcome import Cause, Reason

T = TypeVar("T")
Call = Callable[[], object]
Clock = Callable[[], float]  # A clock gives monotonic seconds, as NTP steps the wall clock during an install.

log = logging.getLogger(__name__)

# A signal delivered to another thread does not interrupt the main thread's wait.
_LONGEST_BLOCK = 0.25
_THREAD_RETRY = 0.05


class Stopped(Exception):
    """The run must end now, as after a signal or the timeout. Any thread of the loop may raise it."""

    def __init__(self, cause: Cause) -> None:
        super().__init__(cause.message)
        self.cause = cause


@dataclass(order=True, slots=True)
class Timer:
    """A timer is a call that is due at a time. Timers that are due together fire in sequence."""

    due: float
    sequence: int
    call: Call | None = field(compare=False)

    def cancel(self) -> None:
        self.call = None


class Loop:
    def __init__(self, clock: Clock = time.monotonic) -> None:
        self.now = clock
        self.stops: list[Cause] = []  # The first of these ends the run.
        self.on_thread_shortage: Call = lambda: None
        self._inbox: SimpleQueue[Call] = SimpleQueue()
        self._timers: list[Timer] = []
        self._sequence = itertools.count()
        self._closed = threading.Event()
        self._has_warned_of_threads = False

    # These methods are safe from any thread. `post` and `stop` are safe from a signal handler too.

    def post(self, call: Call) -> None:
        """Have the main thread make this call."""
        self._inbox.put(call)

    def stop(self, reason: Reason, message: str) -> None:
        """Record why the run must end, and wake the main thread."""
        self.stops.append(Cause(reason, message))
        self.post(lambda: None)

    @property
    def is_closed(self) -> bool:
        return self._closed.is_set()

    def sleep(self, seconds: float) -> None:
        """Pause a background thread, and end that thread if the run is over."""
        if self._closed.wait(seconds):
            raise SystemExit

    # These methods are for the main thread only.

    def after(self, seconds: float, call: Call) -> Timer:
        return self.at(self.now() + seconds, call)

    def at(self, due: float, call: Call) -> Timer:
        timer = Timer(due, next(self._sequence), call)
        heapq.heappush(self._timers, timer)
        return timer

    def spawn(
        self,
        work: Callable[[], T],
        then: Callable[[T], object] | None = None,
        on_bug: Callable[[str], object] | None = None,
    ) -> None:
        """Run `work` on a new thread, and then `then` on the main thread with its result.

        An exception in `work` ends the run, unless the run can do without the work and gives `on_bug`.
        """
        if not self._start_thread(partial(self._work_and_report, work, then, on_bug)):
            self.after(_THREAD_RETRY, partial(self.spawn, work, then, on_bug))

    def wait_for(self, work: Callable[[], T]) -> T:
        """Return the result of `work`, which gets a thread so that signals and timers are still served."""
        return self.wait_for_all([work], threads=1)[0]

    def wait_for_all(self, works: list[Callable[[], T]], threads: int) -> list[T]:
        """Return the results of the works, in order. Each thread takes the next work that is left."""
        left = iter(list(enumerate(works)))
        results: dict[int, T] = {}
        for _ in works[:threads]:
            self.spawn(lambda: {index: work() for index, work in left}, results.update)
        self.run_until(lambda: len(results) == len(works))
        return [results[index] for index in range(len(works))]

    def run_until(self, done: Callable[[], T | None]) -> T:
        """Serve the inbox and the timers until `done()` is true, and return its value.

        Raise Stopped if the run is told to stop first.
        """
        while not (result := done()):
            if self.stops:
                # Reports that have already arrived still count.
                for _ in range(self._inbox.qsize()):
                    self._inbox.get()()
                raise Stopped(self.stops[0])
            # Each round serves one timer and then one message, so that neither can starve the other.
            until_next_timer = self._fire_one_timer()
            try:
                call = self._inbox.get(timeout=min(until_next_timer, _LONGEST_BLOCK))
            except Empty:
                continue
            call()
        return result

    def run_for(self, seconds: float, unless: Callable[[], bool] = lambda: False) -> None:
        """Serve the inbox and the timers for that many seconds, or until `unless()` is true."""
        elapsed: list[bool] = []
        self.after(seconds, lambda: elapsed.append(True))
        self.run_until(lambda: elapsed or unless())

    def close(self) -> None:
        """Mark the run as decided: from here on no timer fires and no report counts."""
        self._closed.set()
        self._timers.clear()

    # These methods are for the time after `close`.

    def idle(self, seconds: float) -> None:
        """Do nothing for that many seconds, or until the loop is told to stop."""
        deadline = self.now() + seconds
        while not self.stops and self.now() < deadline:
            self._doze(deadline - self.now())

    def try_within(self, seconds: float, after_signal: float, work: Callable[[], T]) -> T | None:
        """Return the result of `work`, or None if it has a bug or takes longer than `seconds`.

        Once a signal has come, the work gets at most `after_signal` seconds more.
        """
        deadline = self.now() + seconds
        results: list[T | None] = []

        def run() -> None:
            try:
                results.append(work())
            except Exception as bug:
                log.warning("%s", describe_bug(bug))
                results.append(None)
            self.post(lambda: None)

        has_started = False
        while not results and self.now() < deadline:
            has_started = has_started or self._start_thread(run)
            self._doze(deadline - self.now() if has_started else _THREAD_RETRY)
            if any(cause.reason is Reason.INTERRUPTED for cause in self.stops):
                deadline = min(deadline, self.now() + after_signal)
        return results[0] if results else None

    def _doze(self, seconds: float) -> None:
        """Wait briefly for a message and drop it, as after `close` it only serves to wake the thread."""
        with suppress(Empty):
            self._inbox.get(timeout=max(0, min(seconds, _LONGEST_BLOCK)))

    def _fire_one_timer(self) -> float:
        """Fire the first timer if it is due, and return how long the caller may block."""
        if not self._timers:
            return _LONGEST_BLOCK
        left = self._timers[0].due - self.now()
        if left > 0:
            return left
        call = heapq.heappop(self._timers).call
        if call:
            call()
        return 0

    def _start_thread(self, work: Call) -> bool:
        """Start a daemon thread. Return False if the process cannot have another one now."""
        try:
            threading.Thread(target=work, daemon=True).start()
        except (RuntimeError, MemoryError) as error:
            if not self._has_warned_of_threads:
                log.warning("cannot start a thread (%s); the work waits for a free one", error)
            self._has_warned_of_threads = True
            self.on_thread_shortage()
            return False
        return True

    def _work_and_report(
        self,
        work: Callable[[], T],
        then: Callable[[T], object] | None,
        on_bug: Callable[[str], object] | None,
    ) -> None:
        """Do the work of `spawn` on its own thread, and post the result or the bug to the main thread."""
        try:
            result = work()
        except Stopped as stop:
            self.stop(*stop.cause)
        except Exception as bug:
            if on_bug:
                self.post(partial(on_bug, describe_bug(bug)))
            else:  # Nobody else would do this thread's job, so the run would hang.
                self.stop(Reason.INTERNAL_ERROR, describe_bug(bug))
        else:
            if then:
                self.post(partial(then, result))


class Throttle:
    """A throttle starts background work soon after it is asked for, one round at a time.

    Only the main thread may use it.
    """

    def __init__(self, loop: Loop, delay: float, start: Call) -> None:
        self._loop = loop
        self._delay = delay
        self._start = start
        self._is_asked = False
        self._is_idle = True

    def ask(self) -> None:
        """Ask for a round. It starts after the delay, or after the rest that ends the current round."""
        self._is_asked = True
        if self._is_idle:
            self._is_idle = False
            self._loop.after(self._delay, self._start_if_asked)

    def rest(self, seconds: float, again: bool = False) -> None:
        """End a round, and let none start for that many seconds. Every round must end with this call."""
        self._is_asked |= again
        self._loop.after(seconds, self._start_if_asked)

    def _start_if_asked(self) -> None:
        self._is_idle = not self._is_asked
        self._is_asked = False
        if not self._is_idle:
            self._start()


def describe_bug(error: BaseException) -> str:
    """Return an unexpected exception's type and place. Its text is left out, as it may quote a secret."""
    trace = error.__traceback__
    place = "an unknown place"
    while trace:
        module = trace.tb_frame.f_globals.get("__name__", "")
        if module.startswith("ztp_apply"):
            place = f"{module}:{trace.tb_lineno}"
        trace = trace.tb_next
    return f"unexpected {type(error).__name__} at {place}"
