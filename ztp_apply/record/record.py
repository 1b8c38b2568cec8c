"""The record in memory: the marks of earlier tries and of this one, and which of them are saved.

The publisher loads the record from the status ConfigMap, and saves it with each write of the status. A mark
is only ever added or moved on, so no try can shrink the record. Most marks are saved whenever the status is
next written. A write that is unsafe to repeat first calls `await_saved` and `await_claim`, which ask for a
write at once, and raise Blocked until it has landed. Any thread may use the record.
"""

import threading
from collections.abc import Callable, Iterable
from typing import NamedTuple

from ztp_apply.loop import Clock
from ztp_apply.model.objects import Json
from ztp_apply.model.outcome import Blocked, Reason, Topic, tentative, waiting
from ztp_apply.record.rules import inherited
from ztp_apply.record.rules.marks import Mark, Stage
from ztp_apply.record.rules.stored import StoredRecord, size_of

TOPIC = Topic("record", needs_watch=False)  # The record was loaded or saved, or has a new problem.
DATA_KEY = "record"

# The record shares the ConfigMap's 1 MiB with the status. Some room is kept for marks that a write needs.
MOST_BYTES = 700_000
_RESERVE = 100_000
_PATIENCE = 2  # After this many seconds without an answer, a wait for the record is shown as a problem.

Migration = Callable[[Json], dict[str, Mark]]


class Draft(NamedTuple):
    """The record as one write of the status carries it."""

    text: str
    revision: int


class Record:
    def __init__(self, clock: Clock, is_kept: bool) -> None:
        self._now = clock
        self._lock = threading.RLock()
        self._marks: dict[str, Mark] = {}
        self._earlier: dict[str, Mark] = {}
        self._unsaved: dict[str, int] = {}  # The revision in which each such mark was made.
        self._left_out: set[str] = set()  # These did not fit.
        self._revision = 0
        self._bytes = 0
        self._inherited: Json | None = None
        self._migration: Migration | None = None
        self._damaged_text: str | None = None
        self._is_claimed = False
        self._problem = ""
        self._waiting_since: float | None = None
        self.is_kept = is_kept  # False without a status ConfigMap. Then it serves this try alone.
        self.is_loaded = not is_kept
        self.is_demanded = False  # A write waits for the record to be saved.
        self.loads = 0  # What was decided before the latest load may be out of date.
        # The publisher sets these. The first asks for a write of the status at once.
        # The second asks the server whether this pod wrote the status last, and raises if it cannot tell.
        self.hurry: Callable[[], None] = lambda: None
        self.is_still_ours: Callable[[], bool] = lambda: True

    # For attempts and the fan-out.

    def get(self, key: str) -> Mark | None:
        return self._marks.get(key)

    def get_earlier(self, key: str) -> Mark | None:
        """Return the mark that earlier tries have left."""
        return self._earlier.get(key)

    def put(self, key: str, mark: Mark) -> bool:
        """Set a mark, and return True if that is news. BEGUN never replaces a mark."""
        with self._lock:
            before = self._marks.get(key)
            if before == mark or (before and _stays(before, mark)):
                return False
            if before and key not in self._left_out:
                self._bytes += size_of(key, mark) - size_of(key, before)
            else:
                self._left_out.add(key)
            self._marks[key] = mark
            self._take_in(key, MOST_BYTES - _RESERVE)
            self._revision += 1
            self._unsaved[key] = self._revision
            return True

    @property
    def is_being_saved(self) -> bool:
        """Return True while there are unsaved marks, and no reason to doubt that they will be saved."""
        with self._lock:
            is_healthy = self.is_kept and not self._problem and self._damaged_text is None
            return is_healthy and not self._unsaved.keys() <= self._left_out

    @property
    def is_awaited(self) -> bool:
        return self._waiting_since is not None

    def await_loaded(self) -> None:
        if not self.is_loaded:
            raise self._not_yet()

    def await_first_answer(self) -> None:
        """Wait a moment for the record, for a step that is better with it but must not depend on it."""
        if not self.is_loaded and not self._is_overdue():
            raise Blocked(tentative("reading the status ConfigMap", TOPIC)).amended(retry_by=self._due())

    def await_saved(self, keys: Iterable[str]) -> None:
        """Wait until the status ConfigMap has these keys' marks."""
        self.await_loaded()
        with self._lock:
            unsaved = [key for key in keys if key in self._unsaved and self.is_kept]
            for key in unsaved:
                if self._take_in(key, MOST_BYTES):
                    self._revision += 1
                    self._unsaved[key] = self._revision
            if not self._left_out.isdisjoint(unsaved):
                message = "the record in the status ConfigMap is full; to start afresh, delete that ConfigMap"
                raise Blocked(waiting(Reason.PROGRESS_NOT_RECORDED, message, TOPIC))
        if unsaved:
            raise self._demand()

    def check_is_current(self, loads: int) -> None:
        """Have an attempt start over if the record was loaded after it began to decide."""
        if loads != self.loads:
            raise Blocked(tentative("reading the record again", TOPIC)).amended(retry_by=self._now())

    def await_claim(self, loads: int) -> None:
        """Wait until this pod was the last to write the record. `loads` is what the caller has decided on.

        The caller has read its object before this, and writes with a precondition after it. So the write
        cannot land on anything that a newer pod has done. For a create, see `attempt/fence.py`.
        """
        if not self.is_kept:
            return
        self.check_is_current(loads)
        if not (self._is_claimed and self.is_still_ours()):
            self._is_claimed = False
            raise self._demand()

    # For the publisher.

    def load(self, data: Json) -> None:
        """Take in the data of a status ConfigMap that another pod wrote last. It is empty if none exists."""
        with self._lock:
            self.loads += 1
            try:
                stored = _stored_in(data)
            except ValueError:
                self._damaged_text = data[DATA_KEY]
                self.is_loaded = False
                return
            self._damaged_text = None
            self._inherited = stored.inherited or self._inherited
            self._adopt(stored.marks)
            self._migrate()
            self.is_loaded = True

    def migrate_with(self, migration: Migration) -> None:
        """Say how to turn an older release's status into marks, now that the payload is known."""
        with self._lock:
            self._migration = migration
            self._migrate()

    def draft(self) -> Draft:
        with self._lock:
            if self._damaged_text is not None:  # A person or a later release may still make sense of it.
                return Draft(self._damaged_text, 0)
            marks = {key: mark for key, mark in self._marks.items() if key not in self._left_out}
            return Draft(StoredRecord(marks, self._inherited).text(), self._revision)

    def saved(self, draft: Draft) -> None:
        with self._lock:
            self._unsaved = {
                key: revision
                for key, revision in self._unsaved.items()
                if revision > draft.revision or key in self._left_out
            }
            self._is_claimed = True
            self.is_demanded = False
            self._problem = ""
            self._waiting_since = None

    def failed(self, problem: str) -> bool:
        """Note why the status cannot be read or written, and what to do. Return True if that is news."""
        is_news = problem != self._problem
        self._problem = problem
        return is_news

    def _adopt(self, marks: dict[str, Mark]) -> None:
        self._earlier |= marks
        for key, mark in marks.items():
            own = self._marks.get(key)
            if not (own and _stays(own, mark)):
                self._marks[key] = mark
                self._unsaved.pop(key, None)
            self._left_out.discard(key)
        kept = (key for key in self._marks if key not in self._left_out)
        self._bytes = sum(size_of(key, self._marks[key]) for key in kept)

    def _migrate(self) -> None:
        if self._inherited and self._migration:
            self._adopt(self._migration(self._inherited))
            self._inherited = None

    def _take_in(self, key: str, most_bytes: int) -> bool:
        """Store a mark that was left out if it fits now, and return True if so."""
        size = size_of(key, self._marks[key])
        if key not in self._left_out or self._bytes + size > most_bytes:
            return False
        self._left_out.remove(key)
        self._bytes += size
        return True

    def _due(self) -> float:
        since = self._waiting_since
        if since is None:
            since = self._waiting_since = self._now()
        return since + _PATIENCE

    def _is_overdue(self) -> bool:
        return self._now() >= self._due()

    def _demand(self) -> Blocked:
        self.is_demanded = True
        self.hurry()
        return self._not_yet()

    def _not_yet(self) -> Blocked:
        problem = self._problem
        if self._damaged_text is not None:
            problem = (
                f"the status ConfigMap's key {DATA_KEY} is damaged, or from a later release; "
                "restore it, or delete that ConfigMap to start afresh"
            )
        if not problem and not self._is_overdue():
            return Blocked(tentative("saving the record", TOPIC)).amended(retry_by=self._due())
        return not_recorded(problem or "requests for the status ConfigMap go unanswered", TOPIC)


def not_recorded(problem: str, *topics: Topic) -> Blocked:
    message = f"it is not safe to repeat, so it waits for the record: {problem}"
    return Blocked(waiting(Reason.PROGRESS_NOT_RECORDED, message, *topics))


def _stays(mark: Mark, other: Mark) -> bool:
    """Return True if `mark` says more than `other`, and so is not replaced by it."""
    is_final = mark.stage in (Stage.FINISHED, Stage.SPENT) and other.stage is not Stage.REFUSED
    return is_final or other.stage is Stage.BEGUN


def _stored_in(data: Json) -> StoredRecord:
    if DATA_KEY in data:
        return StoredRecord.parse(data[DATA_KEY])
    return StoredRecord({}, inherited.summarise(data.get("status.json", "")))
