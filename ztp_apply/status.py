"""The central status map, and the verdict that is read from it. Only the main thread writes here.

The map has one row for each manifest. A row shows the manifest's last outcome, or OLM's explanation of it if
there is one. The run succeeds only if every row has, and the final check has confirmed that.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

from ztp_apply.model import redact
from ztp_apply.model.objects import title
from ztp_apply.model.outcome import LOST_DATA, UNDER_WAY, Cause, Outcome, Pace, Reason, State, Subject
from ztp_apply.payload.manifest import Manifest, Payload

_LONGEST_WARNING = 500
_CLOCK_STEP = (
    2  # A smaller change, in seconds, is drift, and would only make every time in the status jitter.
)
_QUEUED = Outcome(State.PENDING, Reason.QUEUED, "not attempted yet")
# These are often the effect of another object's trouble, and so the last choice for the run's reason.
_SYMPTOMS = (
    Reason.KIND_NOT_SERVED,
    Reason.NAMESPACE_MISSING,
    Reason.NO_PROVIDER,
    Reason.PLATFORM_PENDING,
    Reason.NOT_READY,
    Reason.SUBSCRIPTION_PENDING,
    Reason.NOT_AS_DECLARED,
    Reason.NOT_CREATED_YET,
    Reason.SOAKING,
)


class Span(NamedTuple):
    start: float | None = None
    end: float | None = None

    def seconds(self, now: float) -> float:
        return 0 if self.start is None else max(0, (now if self.end is None else self.end) - self.start)

    def shifted(self, offset: float) -> "Span":
        return Span(*(None if moment is None else moment + offset for moment in self))


class Row(NamedTuple):
    """What is shown of a manifest: its last outcome, or OLM's explanation of it."""

    manifest: Manifest
    namespace: str
    state: State
    reason: Reason
    message: str
    news: str = ""  # This part of the message changes with the facts, unlike a retried error's words.
    warnings: tuple[Cause, ...] = ()
    span: Span = Span()  # It lasts from the first attempt to the result.
    since: float = 0  # The row got its reason at this time.

    @property
    def title(self) -> str:
        manifest = self.manifest
        if manifest.kind and manifest.name:
            return title(manifest.kind, self.namespace, manifest.name)
        return manifest.title


class Verdict(NamedTuple):
    succeeded: bool
    cause: Cause  # Sites are grouped by this.
    ending: Cause  # This has ended the run.


class StatusMap:
    def __init__(self, strict: bool = False, clock: Callable[[], float] = time.monotonic) -> None:
        self._strict = strict
        self._clock = clock
        self._offset = time.time() - clock()
        self.started_at = self.now()
        self._reason = Reason.WAITING_FOR_START  # This is the whole run's reason.
        self._since = self.started_at
        self.waves: dict[int, Span] = {}  # This try has begun these.
        self.payload: Payload | None = None
        self.rows: list[Row] = []
        self.obstacle: Cause | None = None  # The run waits for this, and no one object does.
        self.outage: Cause | None = None
        self.warnings: list[Cause] = []  # These are about the run as a whole.
        self.is_confirmed = False  # The final check has passed.
        self.on_warning: Callable[[Cause], None] = lambda _: None
        self.listeners: list[Callable[[int], None]] = []  # Each is told the index of a row that has changed.
        self._outcomes: list[Outcome] = []
        self._asking: dict[Subject, set[int]] = defaultdict(set)
        self._explanations: dict[Subject, Cause | None] = {}

    def now(self) -> float:
        """Return the time on the wall clock, but without the steps that NTP makes."""
        return self._clock() + self._offset

    def follow_wall_clock(self) -> None:
        """Move all times so far along with a step of the wall clock, so that no duration changes."""
        step = time.time() - self.now()
        if abs(step) > _CLOCK_STEP:
            self._offset += step
            self.started_at += step
            self._since += step
            self.waves = {number: span.shifted(step) for number, span in self.waves.items()}
            self.rows = [
                row._replace(span=row.span.shifted(step), since=row.since and row.since + step)
                for row in self.rows
            ]

    def since(self, reason: Reason) -> float:
        """Return when the run, or the object that it is stuck on, got its present reason."""
        if reason is not self._reason:
            self._reason = reason
            self._since = self.now()
        row = culprit(self.rows, reason)
        return (row and row.since) or self._since

    def fill(self, payload: Payload) -> None:
        """Make a row for each manifest. This happens before any worker starts, so none can be missed."""
        self._outcomes = [manifest.verdict or _QUEUED for manifest in payload.manifests]
        self.rows = [
            Row(m, m.namespace, outcome.state, outcome.reason, outcome.message, warnings=m.warnings)
            for m, outcome in zip(payload.manifests, self._outcomes, strict=True)
        ]
        self.payload = payload
        self.obstacle = None
        for warning in payload.warnings:
            self.warn(warning)

    def warn(self, warning: Cause) -> None:
        warning = Cause(warning.reason, redact.clean(warning.message, _LONGEST_WARNING))
        if warning not in self.warnings:
            self.warnings.append(warning)
            self.on_warning(warning)

    def begin_wave(self, number: int) -> None:
        self.waves[number] = Span(self.now())

    def end_wave(self, number: int) -> None:
        self.waves[number] = self.waves[number]._replace(end=self.now())

    def begin(self, index: int) -> None:
        if self.rows[index].span.start is None:
            self.rows[index] = self.rows[index]._replace(span=Span(self.now()))

    @property
    def all_succeeded(self) -> bool:
        return self.payload is not None and all(row.state.succeeded for row in self.rows)

    def outcome(self, index: int) -> Outcome:
        return self._outcomes[index]

    def record(self, index: int, outcome: Outcome) -> None:
        """Store a row's outcome, and keep track of what the row asks the OLM diagnosis about."""
        before = self._outcomes[index].subject
        self._outcomes[index] = outcome
        asks = outcome.subject if outcome.state is State.WAITING else None
        if asks:
            self._asking[asks].add(index)
        if before and before != asks and before in self._asking:
            self._asking[before].discard(index)
            if not self._asking[before]:
                del self._asking[before]
                self._explanations.pop(before, None)
        self._show(index)

    @property
    def subjects(self) -> list[Subject]:
        return list(self._asking)

    def is_explained(self, subject: Subject) -> bool:
        return subject in self._explanations

    def explain(self, explanations: dict[Subject, Cause | None]) -> None:
        for subject, cause in explanations.items():
            if subject not in self._asking:
                continue
            is_news = cause != self._explanations.get(subject)
            self._explanations[subject] = cause
            if is_news:
                for index in sorted(self._asking[subject]):
                    self._show(index)

    def abandon(self, in_flight: Iterable[int]) -> None:
        """Settle the rows at the end: a request in flight has no known result, and a rejection is final."""
        for index in in_flight:
            if self._outcomes[index].state is State.PENDING:
                message = "the run ended during its attempt, so its result is unknown"
                self.record(index, Outcome(State.PENDING, Reason.IN_FLIGHT, message))
        for index, outcome in enumerate(self._outcomes):
            if outcome.state is State.WAITING and outcome.pace is Pace.REJECTED:
                self.record(index, replace(outcome, state=State.FAILED))

    def verdict(self, ending: Cause, stall: str = "") -> Verdict:
        """Decide the run. `stall` says that requests go unanswered, if they do."""
        lost = next((w for w in self.warnings if self._strict and w.reason in LOST_DATA), None)
        if self.all_succeeded and self.is_confirmed and not lost:
            cause = Cause(Reason.ALL_SUCCEEDED, f"all {len(self.rows)} objects succeeded")
            return Verdict(True, cause, ending)
        stalled = None
        if stall and ending.reason is not Reason.FINISHED:
            stalled = Cause(Reason.SERVER_UNREACHABLE, stall)
            ending = Cause(ending.reason, f"{ending.message}; {stall}")
        return Verdict(False, self.trouble or lost or self.obstacle or stalled or ending, ending)

    @property
    def trouble(self) -> Cause | None:
        """Return what keeps the objects from succeeding, if anything does."""
        return commonest(self.rows, State.FAILED) or self.outage or commonest(self.rows, State.WAITING)

    def _show(self, index: int) -> None:
        """Make the row anew from its outcome and its explanation, and tell the listeners."""
        row = self.rows[index]
        outcome = self._outcomes[index]
        now = self.now()
        reason = outcome.reason
        message = outcome.message
        explanation = self._explanations.get(outcome.subject) if outcome.subject else None
        if explanation and outcome.state is State.WAITING:
            own_words = "" if reason is Reason.KIND_NOT_SERVED else f"; {message}"
            reason = explanation.reason
            message = explanation.message + own_words  # The cause goes first, as a hub gets only the start.
        namespace = row.namespace if outcome.namespace is None else outcome.namespace
        news = explanation.message if explanation else ""
        if outcome.pace is Pace.WATCHED:
            news = message
        has_ended = row.span.start is not None and outcome.state not in (State.PENDING, State.WAITING)
        self.rows[index] = Row(
            row.manifest,
            namespace,
            outcome.state,
            reason,
            message,
            news,
            row.manifest.warnings + outcome.warnings,
            Span(row.span.start, (row.span.end or now) if has_ended else None),
            row.since if reason is row.reason else now,
        )
        for listener in self.listeners:
            listener(index)


def commonest(rows: list[Row], state: State) -> Cause | None:
    """Return the likeliest cause among the rows in that state."""
    rows = [row for row in rows if row.state is state and row.reason is not Reason.QUEUED]
    counts = Counter(row.reason for row in rows)

    def weight(row: Row) -> tuple[bool, bool, bool, int]:
        # What waits behind a refused plan says ApprovalRequired, whose remedy would do the harm.
        reason = row.reason
        return (
            reason is Reason.APPROVAL_REFUSED,
            reason not in _SYMPTOMS,
            reason not in UNDER_WAY,
            counts[reason],
        )

    chosen = max(rows, key=weight, default=None)
    if not chosen:
        return None
    title = "" if chosen.message.startswith(f"{chosen.title} ") else f"{chosen.title}: "
    return Cause(chosen.reason, title + chosen.message)


def culprit(rows: list[Row], reason: Reason) -> Row | None:
    """Return the row that a cause with this reason is about."""
    found = (row for row in rows if row.reason is reason and not row.state.succeeded)
    return max(found, key=lambda row: row.state is State.FAILED, default=None)
