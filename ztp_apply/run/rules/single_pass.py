"""A dry run and a late start do not wait: what would be a wait becomes a verdict."""

from dataclasses import replace

from ztp_apply.model.outcome import SERVER_TROUBLE, Cause, Mode, Outcome, Reason, State

# A server that has just restarted gives these for a moment, so they get a few quick tries.
_MAY_PASS_AT_ONCE = SERVER_TROUBLE | {Reason.FORBIDDEN, Reason.CONFLICT}
TRIES = 6

_WOULD_FAIL = _MAY_PASS_AT_ONCE | {Reason.INVALID, Reason.ADMISSION_DENIED, Reason.QUOTA_EXCEEDED}

ENDINGS = {
    Mode.LOOK: Cause(
        Reason.LATE_START, "the install was over before the start; -override applies the payload anyway"
    ),
    Mode.DRY_RUN: Cause(Reason.FINISHED, "the dry run is complete"),
}


def conclude(outcome: Outcome, mode: Mode, tries: int) -> Outcome:
    if mode is Mode.APPLY or outcome.state is not State.WAITING:
        return outcome
    if outcome.reason in _MAY_PASS_AT_ONCE and tries < TRIES:
        return outcome
    if outcome.reason in _WOULD_FAIL:
        return replace(outcome, state=State.FAILED)
    if mode is Mode.LOOK:
        return replace(outcome, state=State.FAILED, reason=Reason.NOT_IN_PLACE)
    message = f"cannot check yet: {outcome.message}"
    return replace(outcome, state=State.SKIPPED, reason=Reason.CANNOT_CHECK_YET, message=message)
