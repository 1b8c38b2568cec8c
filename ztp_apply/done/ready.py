"""What is still awaited once the object is on the cluster. By default that is only a CRD's establishment."""

from ztp_apply.done import jobs
from ztp_apply.done.rules import readiness
from ztp_apply.done.rules.readiness import Progress
from ztp_apply.existing.crd_served import await_new_schema
from ztp_apply.model.objects import CRD, JOB, SUBSCRIPTION, Json, is_terminating, text_at, uid_of
from ztp_apply.model.options import Wait
from ztp_apply.model.outcome import Outcome, Reason, State, failed, waiting
from ztp_apply.olm import resources
from ztp_apply.olm.approve import approve_first_install
from ztp_apply.payload.manifest import Manifest
from ztp_apply.target.history import Placed, Written
from ztp_apply.target.target import Target

_DISAPPEARED = failed(Reason.DISAPPEARED, "it was deleted before it became ready")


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
        return _DISAPPEARED
    last = jobs.last_state(target, written.uid)
    if isinstance(last, Outcome):
        return last
    outcome = await_done(target, Placed(written, last))
    return _DISAPPEARED if outcome.state is State.WAITING else outcome


def outstanding(target: Target, placed: Placed) -> Outcome | None:
    kind, live = target.manifest.group_kind, placed.live
    outcome = None
    if kind == CRD:
        outcome = _crd_served(target, live, was_merged=placed.written.state is State.MERGED)
    elif kind == SUBSCRIPTION and target.context.settings.approve_install_plans:
        outcome = approve_first_install(target, live)
    if not outcome and target.manifest.options.wait is Wait.READY:
        is_operator = kind == SUBSCRIPTION and not target.manifest.options.wait_condition
        outcome = _operator_installed(target, live) if is_operator else _ready(target, live)
    target.history.has_run = not outcome and (kind == JOB or text_at(live, "status", "phase") == "Succeeded")
    # A Job's TTL starts deleting it as soon as it has ended.
    is_verdict = kind == JOB and (not outcome or outcome.state is State.FAILED)
    return _DISAPPEARED if is_terminating(live) and not is_verdict else outcome


def _ready(target: Target, live: Json) -> Outcome | None:
    verdict = readiness.readiness(target.manifest.group_kind, live, target.manifest.options.wait_condition)
    if verdict.progress is Progress.FAILED:
        return failed(Reason.JOB_FAILED, verdict.message + jobs.log_tail(target, live))
    return (
        waiting(Reason.NOT_READY, verdict.message, target.topic)
        if verdict.progress is Progress.UNDER_WAY
        else None
    )


def _crd_served(target: Target, crd: Json, was_merged: bool) -> Outcome | None:
    verdict = readiness.established(crd)
    if verdict.progress is not Progress.READY:
        return waiting(Reason.NOT_ESTABLISHED, verdict.message, target.topic)
    return await_new_schema(target, crd) if was_merged else None


def _operator_installed(target: Target, subscription: Json) -> Outcome | None:
    # An upgrade that awaits approval does not make the installed version unready.
    name = text_at(subscription, "status", "installedCSV") or text_at(subscription, "status", "currentCSV")
    subject = target.subject(subscription=target.manifest.name)
    if not name:
        return waiting(Reason.NOT_READY, "OLM has not chosen its CSV yet", target.topic, subject=subject)
    csv = target.client.look(resources.CSVS.path(target.namespace, name))
    if not (csv.found or csv.absent):
        return csv.wait()
    verdict = readiness.csv_succeeded(name, csv.body if csv.found else None)
    if verdict.progress is Progress.READY:
        return None
    return waiting(
        Reason.NOT_READY,
        verdict.message,
        target.topic,
        resources.CSVS.topic(target.namespace, name),
        subject=subject,
    )
