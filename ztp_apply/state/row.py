"""What one attempt at a manifest leaves for the next."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from ztp_apply.model.objects import Json, resource_version_of, uid_of
from ztp_apply.model.outcome import Cause, Outcome, Reason, State

if TYPE_CHECKING:
    from ztp_apply.existing.crd_upgrade import CrdUpgrade


class Written(NamedTuple):
    """The write is behind us, or none was needed: later attempts only wait, and then report this."""

    state: State
    reason: Reason
    message: str
    uid: str
    version: str = ""  # the resourceVersion that was last seen to have the declared fields

    def outcome(self) -> Outcome:
        return Outcome(self.state, self.reason, self.message)


class Placed(NamedTuple):
    """The object is on the cluster."""

    written: Written
    live: Json


def placed(live: Json, state: State, reason: Reason, message: str = "") -> Placed:
    return Placed(Written(state, reason, message, uid_of(live), resource_version_of(live)), live)


@dataclass(slots=True)
class SoakState:
    since: float | None = None  # when the object was first seen done, without a lapse since
    starts: int = 0
    seen: str = ""  # the object's resourceVersion at the last attempt
    replay_from: str = ""  # a version that the server still remembers; the object's own may be too old
    marked_at: float = 0


@dataclass(slots=True)
class SearchState:
    """Of a manifest without a name."""

    name: str = ""  # of the object that matched last
    uid: str = ""
    miss: Outcome | None = None  # the last search's, if it found none
    rests_until: float = 0


@dataclass(slots=True)
class RowState:
    """While an attempt at the row runs, only that changes this. At other times only the main thread does."""

    written: Written | None = None
    is_through: bool = False  # all its writes are, and only its wait is left
    warnings: tuple[Cause, ...] = ()  # those that came with the write
    soak: SoakState | None = None
    search: SearchState | None = None
    crd_upgrade: "CrdUpgrade | None" = None
    unanswered_dry_runs: int = 0
    # The rest outlasts a reset.
    wrote_at: float | None = None  # when a write was last sent that may have changed the cluster
    was_dry_run: bool = False  # the write was only tried
    sent_since: str = ""  # the collection's resourceVersion before a create whose result is not known
    sent_at: float = 0
    has_run: bool = False  # it is a Job or a Pod, and was seen at its successful end
    has_ended: bool = False  # the row has had a final outcome
    was_mended: bool = False  # the final check has found it undone once

    def reset(self) -> None:
        """The object has gone or was changed, so the next attempt starts from the top."""
        self.written = self.soak = self.search = self.crd_upgrade = None
        self.warnings, self.unanswered_dry_runs, self.is_through = (), 0, False
