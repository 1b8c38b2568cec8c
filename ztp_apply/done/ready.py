"""What is still awaited once the object is on the cluster. By default that is only a CRD's establishment."""

from functools import partial

from ztp_apply.done import awaited, jobs, soak
from ztp_apply.done.rules.readiness import established
from ztp_apply.done.rules.verdict import READY
from ztp_apply.existing.crd_served import await_new_schema
from ztp_apply.model.objects import CRD, JOB, SUBSCRIPTION, Json, is_terminating, is_true, text_at, uid_of
from ztp_apply.model.options import OnMissing, Wait
from ztp_apply.model.outcome import Outcome, Reason, State, failed, waiting
from ztp_apply.olm.approve import approve_first_install
from ztp_apply.payload.manifest import Manifest
from ztp_apply.target.history import Placed, Written
from ztp_apply.target.target import Target


def is_awaited(manifest: Manifest) -> bool:
    """It is not done just by being there, so it can also stop being done."""
    return manifest.options.wait is not Wait.NONE or bool(manifest.options.soak)


def await_done(target: Target, placed: Placed) -> Outcome:
    return outstanding(target, placed) or placed.written.outcome()


def resume_wait(target: Target, written: Written) -> Outcome:
    """Never creates again: an object that has gone meanwhile is not brought back."""
    live = target.live()
    if isinstance(live, Outcome):
        return live
    if live and uid_of(live) == written.uid:
        return await_done(target, Placed(written, live))
    if target.manifest.group_kind != JOB:
        return _gone(target)
    last = jobs.last_state(target, written.uid)
    if isinstance(last, Outcome):
        return last
    return _verdict_of_going_job(target, last) or written.outcome()


def outstanding(target: Target, placed: Placed) -> Outcome | None:
    kind, live = target.manifest.group_kind, placed.live
    if is_terminating(live):
        return _verdict_of_going_job(target, live) if kind == JOB else _gone(target)
    outcome = None
    if kind == CRD:
        outcome = _crd_served(target, live, was_merged=placed.written.state is State.MERGED)
    elif kind == SUBSCRIPTION and target.context.settings.approve_install_plans:
        outcome = approve_first_install(target, live)
    outcome = outcome or awaited.unmet(target, live)
    target.history.has_run = not outcome and (kind == JOB or text_at(live, "status", "phase") == "Succeeded")
    if outcome:
        return soak.interrupt(target, outcome)
    return soak.remaining(target, live, partial(awaited.seems_met, target.manifest))


def _verdict_of_going_job(target: Target, job: Json) -> Outcome | None:
    """A Job's TTL starts deleting it as soon as it has ended. Its verdict is final, and needs no soak."""
    outcome = awaited.unmet(target, job)
    if outcome and outcome.state is State.WAITING:
        return _gone(target)
    if target.manifest.options.soak and not outcome and not is_true(job, "Complete"):
        return _gone(target)
    target.history.has_run = not outcome
    return outcome


def _gone(target: Target) -> Outcome:
    if target.manifest.options.on_missing is OnMissing.CREATE:
        return failed(Reason.DISAPPEARED, "it was deleted before it became ready")
    target.history.start_over()
    return waiting(Reason.NOT_CREATED_YET, "it was deleted, and is awaited anew")


def _crd_served(target: Target, crd: Json, was_merged: bool) -> Outcome | None:
    verdict = established(crd)
    if verdict != READY:
        return waiting(Reason.NOT_ESTABLISHED, verdict.message, target.topic)
    return await_new_schema(target, crd) if was_merged else None
