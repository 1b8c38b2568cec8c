"""What one attempt at a manifest leaves for the next."""

from dataclasses import dataclass
from typing import NamedTuple

from ztp_apply.model.objects import Json, uid_of
from ztp_apply.model.outcome import Cause, Outcome, Reason, State


class Written(NamedTuple):
    """The write is behind us, or none was needed: later attempts only wait, and then report this."""

    state: State
    reason: Reason
    message: str
    uid: str

    def outcome(self) -> Outcome:
        return Outcome(self.state, self.reason, self.message)


class Placed(NamedTuple):
    """The object is on the cluster."""

    written: Written
    live: Json


def placed(live: Json, state: State, reason: Reason, message: str = "") -> Placed:
    return Placed(Written(state, reason, message, uid_of(live)), live)


@dataclass(slots=True)
class History:
    """Only the manifest's one running attempt changes it."""

    written: Written | None = None
    warnings: tuple[Cause, ...] = ()  # those that came with the write
    wrote_at: float | None = None  # when a write was last sent that may have changed the cluster
    was_dry_run: bool = False  # a dry run has only pretended to write it
    sent_since: str = ""  # the collection's version before a create whose result is not known
    sent_at: float = 0
    done_since: float | None = None
    has_run: bool = False  # it is a Job or a Pod, and was seen at its successful end
    has_ended: bool = False  # its row has had a final outcome; the main thread sets this
    was_lost: bool = False  # the last look has found it gone once

    def start_over(self) -> None:
        """The object has gone, so the next attempt has to place it anew."""
        self.written, self.warnings, self.done_since = None, (), None
