"""The main thread's inbox and timers. Other threads reach shared state only by posting here."""

import heapq
import itertools
import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import TypeVar

from ztp_apply.model.outcome import Cause, Reason

T = TypeVar("T")
Call = Callable[[], object]
Clock = Callable[[], float]

log = logging.getLogger(__name__)

# A signal delivered to another thread does not interrupt the main thread's wait.
_LONGEST_BLOCK = 0.5
_THREAD_RETRY = 0.05


class Stopped(Exception):  # noqa: N818 - an ending, not an error
    """The run must end now: a signal, the timeout or the abort ticker."""

    def __init__(self, cause: Cause) -> None:
        super().__init__(cause.message)
        self.cause = cause


class Loop:
    def __init__(self, clock: Clock = time.monotonic) -> None:
        self.now = clock
        self._inbox: SimpleQueue[Call] = SimpleQueue()
        self._timers: list[tuple[float, int, Call]] = []
        self._sequence = itertools.count()
        self._stop: Cause | None = None
        self._closed = threading.Event()
        self._short_of_threads = False

    # Safe from any thread. `post` and `stop` are safe from a signal handler too.

    def post(self, call: Call) -> None:
        self._inbox.put(call)

    def stop(self, reason: Reason, message: str) -> None:
        self._stop = self._stop or Cause(reason, message)
        self.post(lambda: None)

    @property
    def stopping(self) -> bool:
        return self._stop is not None

    def sleep(self, seconds: float) -> None:
        """A pause for background threads, which ends the thread once the run is over."""
        if self._closed.wait(seconds):
            raise SystemExit

    # Main thread only.

    def after(self, seconds: float, call: Call) -> None:
        heapq.heappush(self._timers, (time.monotonic() + seconds, next(self._sequence), call))

    def spawn(self, work: Callable[[], T], then: Callable[[T], object] | None = None) -> None:
        """Run `work` on a new thread, and `then` on the main thread with its result."""
        try:
            threading.Thread(target=self._carry_out, args=(work, then), daemon=True).start()
        except (RuntimeError, MemoryError) as error:
            if not self._short_of_threads:
                log.warning("cannot start a thread (%s); the work waits for a free one", error)
            self._short_of_threads = True
            self.after(_THREAD_RETRY, partial(self.spawn, work, then))

    def run_until(self, done: Callable[[], T | None]) -> T:
        """Serve the inbox and the timers until `done()` gives a true value, or raise Stopped."""
        while not (result := done()):
            if self._stop:
                # Reports that have already arrived still count.
                for _ in range(self._inbox.qsize()):
                    self._inbox.get()()
                raise Stopped(self._stop)
            now = time.monotonic()
            if self._timers and self._timers[0][0] <= now:
                heapq.heappop(self._timers)[2]()
                due = 0.0  # one timer, then one message: neither can starve the other
            else:
                due = self._timers[0][0] - now if self._timers else _LONGEST_BLOCK
            try:
                call = self._inbox.get(timeout=min(due, _LONGEST_BLOCK))
            except Empty:
                continue
            call()
        return result

    def run_for(self, seconds: float) -> None:
        elapsed: list[bool] = []
        self.after(seconds, lambda: elapsed.append(True))
        self.run_until(lambda: elapsed)

    def close(self) -> None:
        """Drop the timers and let background threads end."""
        self._closed.set()
        self._timers.clear()

    def idle(self, seconds: float) -> None:
        """After `close`: do nothing for a while, unless told to stop."""
        deadline = time.monotonic() + seconds
        while not self._stop and (left := deadline - time.monotonic()) > 0:
            with suppress(Empty):
                self._inbox.get(timeout=min(left, _LONGEST_BLOCK))

    def _carry_out(self, work: Callable[[], T], then: Callable[[T], object] | None) -> None:
        try:
            result = work()
        except Exception as error:
            # Nobody else would do this thread's job, so the run would hang.
            self.stop(Reason.INTERNAL_ERROR, describe_bug(error))
        else:
            if then:
                self.post(partial(then, result))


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
