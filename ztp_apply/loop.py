"""The main thread's inbox and timers. Other threads reach shared state only by posting here."""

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
Clock = Callable[[], float]  # in seconds, and monotonic: NTP steps the wall clock during an install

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
    due: float
    sequence: int
    call: Call | None = field(compare=False)

    def cancel(self) -> None:
        self.call = None


class Loop:
    def __init__(self, clock: Clock = time.monotonic) -> None:
        self.now = clock
        self.stops: list[Cause] = []  # the first one ends the run
        self.on_thread_shortage: Call = lambda: None
        self._inbox: SimpleQueue[Call] = SimpleQueue()
        self._timers: list[Timer] = []
        self._sequence = itertools.count()
        self._closed = threading.Event()
        self._has_warned_of_threads = False

    # Safe from any thread. `post` and `stop` are safe from a signal handler too.

    def post(self, call: Call) -> None:
        self._inbox.put(call)

    def stop(self, reason: Reason, message: str) -> None:
        self.stops.append(Cause(reason, message))
        self.post(lambda: None)

    @property
    def is_closed(self) -> bool:
        return self._closed.is_set()

    def sleep(self, seconds: float) -> None:
        """A pause for background threads, which ends the thread once the run is over."""
        if self._closed.wait(seconds):
            raise SystemExit

    # Main thread only.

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
        """Runs `work` on a new thread, and `then` on the main thread with its result.

        An exception in `work` ends the run, unless the run can do without it and gives `on_bug`.
        """
        if not self._start_thread(partial(self._carry_out, work, then, on_bug)):
            self.after(_THREAD_RETRY, partial(self.spawn, work, then, on_bug))

    def wait_for(self, work: Callable[[], T]) -> T:
        """Calls `work` on a thread of its own, so that signals and timers are still served."""
        return self.wait_for_all([work], threads=1)[0]

    def wait_for_all(self, works: list[Callable[[], T]], threads: int) -> list[T]:
        """Their results, in order. Each of the threads takes the next work that is left."""
        left, results = iter(list(enumerate(works))), dict[int, T]()
        for _ in works[:threads]:
            self.spawn(lambda: {index: work() for index, work in left}, results.update)
        self.run_until(lambda: len(results) == len(works))
        return [results[index] for index in range(len(works))]

    def run_until(self, done: Callable[[], T | None]) -> T:
        """Serves the inbox and the timers until `done()` gives a true value, or raises Stopped."""
        while not (result := done()):
            if self.stops:
                # Reports that have already arrived still count.
                for _ in range(self._inbox.qsize()):
                    self._inbox.get()()
                raise Stopped(self.stops[0])
            patience = self._fire_one_timer()  # one timer, then one message: neither can starve the other
            try:
                call = self._inbox.get(timeout=min(patience, _LONGEST_BLOCK))
            except Empty:
                continue
            call()
        return result

    def run_for(self, seconds: float, unless: Callable[[], bool] = lambda: False) -> None:
        elapsed: list[bool] = []
        self.after(seconds, lambda: elapsed.append(True))
        self.run_until(lambda: elapsed or unless())

    def close(self) -> None:
        """The run is decided: from here on no timer fires and no report counts."""
        self._closed.set()
        self._timers.clear()

    # After `close`.

    def idle(self, seconds: float) -> None:
        """Does nothing for a while, unless told to stop."""
        deadline = self.now() + seconds
        while not self.stops and (left := deadline - self.now()) > 0:
            self._doze(left)

    def try_within(self, seconds: float, after_signal: float, work: Callable[[], T]) -> T | None:
        """The result of `work`, or None if it takes too long or has a bug. A signal shortens the time."""
        deadline, results = self.now() + seconds, list[T | None]()

        def run() -> None:
            try:
                results.append(work())
            except Exception as bug:
                log.warning("%s", describe_bug(bug))
                results.append(None)
            self.post(lambda: None)

        has_started = False
        while not results and (left := deadline - self.now()) > 0:
            has_started = has_started or self._start_thread(run)
            self._doze(left if has_started else _THREAD_RETRY)
            if any(cause.reason is Reason.INTERRUPTED for cause in self.stops):
                deadline = min(deadline, self.now() + after_signal)
        return results[0] if results else None

    def _doze(self, seconds: float) -> None:
        with suppress(Empty):
            self._inbox.get(timeout=min(seconds, _LONGEST_BLOCK))

    def _fire_one_timer(self) -> float:
        """The seconds until the next one is due."""
        if not self._timers:
            return _LONGEST_BLOCK
        if (left := self._timers[0].due - self.now()) > 0:
            return left
        if call := heapq.heappop(self._timers).call:
            call()
        return 0

    def _start_thread(self, work: Call) -> bool:
        try:
            threading.Thread(target=work, daemon=True).start()
        except (RuntimeError, MemoryError) as error:
            if not self._has_warned_of_threads:
                log.warning("cannot start a thread (%s); the work waits for a free one", error)
            self._has_warned_of_threads = True
            self.on_thread_shortage()
            return False
        return True

    def _carry_out(
        self,
        work: Callable[[], T],
        then: Callable[[T], object] | None,
        on_bug: Callable[[str], object] | None,
    ) -> None:
        try:
            result = work()
        except Stopped as stop:
            self.stop(*stop.cause)
        except Exception as bug:
            if on_bug:
                self.post(partial(on_bug, describe_bug(bug)))
            else:  # nobody else would do this thread's job, so the run would hang
                self.stop(Reason.INTERNAL_ERROR, describe_bug(bug))
        else:
            if then:
                self.post(partial(then, result))


class Throttle:
    """Starts a background job soon after it is asked for, one round at a time. Main thread only."""

    def __init__(self, loop: Loop, delay: float, start: Call) -> None:
        self._loop, self._delay, self._start = loop, delay, start
        self._is_asked, self._is_idle = False, True

    def ask(self) -> None:
        self._is_asked = True
        if self._is_idle:
            self._is_idle = False
            self._loop.after(self._delay, self._next)

    def rest(self, seconds: float, again: bool = False) -> None:
        """Every round must end with this."""
        self._is_asked |= again
        self._loop.after(seconds, self._next)

    def _next(self) -> None:
        self._is_idle, self._is_asked = not self._is_asked, False
        if not self._is_idle:
            self._start()


def describe_bug(error: BaseException) -> str:
    """The type and place of an unexpected exception. Its text is left out: it may quote a secret."""
    trace = error.__traceback__
    place = "an unknown place"
    while trace:
        module = trace.tb_frame.f_globals.get("__name__", "")
        if module.startswith("ztp_apply"):
            place = f"{module}:{trace.tb_lineno}"
        trace = trace.tb_next
    return f"unexpected {type(error).__name__} at {place}"
