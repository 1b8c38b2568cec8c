"""What the run knows of one manifest: its phase, its write, and what one attempt leaves for the next."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple, TypeVar

from ztp_apply.model.objects import Json, dig, resource_version_of, uid_of
from ztp_apply.model.outcome import Cause, Outcome, Reason, State

T = TypeVar("T")


class RowPhase(Enum):
    """How far a row has got. An attempt sets the phases in the middle, and the main thread the others."""

    PENDING = auto()  # No attempt has started, as its wave or an earlier write comes first.
    WRITING = auto()  # Its create, merge or delete is still to be made.
    AWAITING_OBJECT = auto()  # Somebody else has to create the object first.
    STORED = auto()  # The object is stored, but a CRD is not served yet, or a plan not approved.
    WAITING = auto()  # All its writes are made, and only its wait is left.
    SUCCEEDED = auto()
    FAILED = auto()

    @property
    def has_writes_left(self) -> bool:
        return self not in (RowPhase.WAITING, RowPhase.SUCCEEDED, RowPhase.FAILED)


class Written(NamedTuple):
    """The result of a row's write, or of finding that none was needed. It is reported once the wait ends."""

    state: State
    reason: Reason
    message: str
    uid: str
    version: str = ""  # The resourceVersion that was last seen to have the declared fields.
    generation: int = 0

    def outcome(self) -> Outcome:
        return Outcome(self.state, self.reason, self.message)


class Stored(NamedTuple):
    """An object that is on the cluster as its manifest asks, and how it came to be there."""

    written: Written
    live: Json


def stored(live: Json, state: State, reason: Reason, message: str = "") -> Stored:
    written = Written(state, reason, message, uid_of(live), resource_version_of(live), generation_of(live))
    return Stored(written, live)


def generation_of(obj: Json) -> int:
    generation: int = dig(obj, "metadata", "generation") or 0
    return generation


@dataclass(slots=True)
class RowState:
    """While an attempt at the row runs, only that attempt changes this. Otherwise the main thread does."""

    phase: RowPhase = RowPhase.PENDING
    written: Written | None = None
    warnings: tuple[Cause, ...] = ()  # These came with the write.
    _memos: dict[type, Any] | None = None
    # The fields below outlast a reset.
    wrote_at: float | None = None  # When a write was last sent that may have changed the cluster.
    was_dry_run: bool = False  # The write was only tried.
    was_mended: bool = False  # The final check has found the object undone once.

    def memo(self, kind: type[T]) -> T:
        """Return what a feature remembers of this row between attempts. The first call makes it."""
        if self._memos is None:
            self._memos = {}
        if kind not in self._memos:
            self._memos[kind] = kind()
        memo: T = self._memos[kind]
        return memo

    def reset(self) -> None:
        """Make the next attempt start from the top, as the object has gone or was changed."""
        self.phase = RowPhase.WRITING
        self.written = None
        self.warnings = ()
        self._memos = None
