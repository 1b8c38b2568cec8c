"""A dry run and a late start do not wait: what would be a wait becomes a verdict."""

from dataclasses import replace

from ztp_apply.model.outcome import LOST_DATA, SERVER_TROUBLE, Cause, Mode, Outcome, Pace, Reason, State

# A server that has just restarted gives these for a moment, so they get a few quick tries.
_MAY_PASS_AT_ONCE = SERVER_TROUBLE | {Reason.FORBIDDEN, Reason.CONFLICT}
TRIES = 6

_WOULD_FAIL = _MAY_PASS_AT_ONCE | {Reason.INVALID, Reason.ADMISSION_DENIED, Reason.QUOTA_EXCEEDED} | LOST_DATA
_WOULD = {
    Reason.CREATED: Reason.WOULD_CREATE,
    Reason.MERGED: Reason.WOULD_MERGE,
    Reason.DELETED: Reason.WOULD_DELETE,
}

ENDINGS = {
    Mode.APPLY: Cause(Reason.FINISHED, "nothing is left to try"),
    Mode.VERIFY_ONLY: Cause(
        Reason.LATE_START, "the install was over before the start; -override applies the payload anyway"
    ),
    Mode.DRY_RUN: Cause(Reason.FINISHED, "the dry run is complete"),
}


def is_conclusive(outcome: Outcome, tries: int) -> bool:
    """Return False while another try, made at once, may well give another result."""
    if outcome.state is not State.WAITING:
        return True
    if outcome.is_tentative:
        return False
    return outcome.reason not in _MAY_PASS_AT_ONCE or tries >= TRIES


def conclude(outcome: Outcome, mode: Mode, tries: int) -> Outcome:
    """Return the outcome as this mode reports it. A single pass turns a conclusive wait into a verdict."""
    if mode is Mode.APPLY:
        is_hopeless = outcome.state is State.WAITING and outcome.reason is Reason.CANNOT_CHECK_YET
        return replace(outcome, state=State.FAILED, reason=Reason.NOT_COMPARED) if is_hopeless else outcome
    if mode is Mode.VERIFY_ONLY and outcome.reason is Reason.SOAKING:
        return outcome  # One GET cannot tell, and this wait has an end.
    if not is_conclusive(outcome, tries):
        return replace(outcome, pace=Pace.BACKOFF, topics=(), subject=None)
    if outcome.state is not State.WAITING:
        return replace(outcome, reason=_WOULD.get(outcome.reason, outcome.reason))
    if outcome.reason in _WOULD_FAIL:
        return replace(outcome, state=State.FAILED)
    if mode is Mode.VERIFY_ONLY:
        return replace(outcome, state=State.FAILED, reason=Reason.NOT_IN_PLACE)
    message = f"cannot check yet: {outcome.message}"
    return replace(outcome, state=State.SKIPPED, reason=Reason.CANNOT_CHECK_YET, message=message)
