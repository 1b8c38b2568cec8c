"""Decides a site's result and its cause from two witnesses: the status ConfigMap, and the Job itself.

The status is believed wherever it can be. The Job speaks where the status cannot: before a pod has written
one, and after a pod has died without writing its last.
"""

from enum import StrEnum
from typing import NamedTuple

from ztp_apply.model.duration import parse_timestamp
from ztp_apply.model.objects import counted
from ztp_apply.tools.fleet.rules.feedback import Feedback, JobPhase, ReportedJob, ReportedStatus
from ztp_apply.tools.formats.manifest_work import WORK_NAME


class Result(StrEnum):
    """How a site's Job went. The worst comes first."""

    FAILED = "Failed"
    UNKNOWN = "Unknown"
    RUNNING = "Running"
    SUCCEEDED = "Succeeded"


class FleetReason(StrEnum):
    """The reasons that `fleet` itself gives. Alerts match on them, so never rename one."""

    NO_MANIFEST_WORK = "NoManifestWork"
    NOT_REPORTED = "NotReported"
    REINSTALLED = "Reinstalled"
    NO_STATUS = "NoStatus"
    UNKNOWN_RESULT = "UnknownResult"
    JOB_MISSING = "JobMissing"
    POD_NOT_CREATED = "PodNotCreated"
    POD_NOT_STARTED = "PodNotStarted"
    POD_FAILING = "PodFailing"
    POD_NOT_RUNNING = "PodNotRunning"
    DEADLINE_EXCEEDED = "DeadlineExceeded"
    BACKOFF_LIMIT_EXCEEDED = "BackoffLimitExceeded"
    JOB_COMPLETED = "JobCompleted"


class SiteDiagnosis(NamedTuple):
    result: Result
    reason: str
    message: str


NO_MANIFEST_WORK = SiteDiagnosis(
    Result.UNKNOWN, FleetReason.NO_MANIFEST_WORK, f"it has no ManifestWork {WORK_NAME}"
)
REINSTALLED = SiteDiagnosis(
    Result.UNKNOWN,
    FleetReason.REINSTALLED,
    "the site was reinstalled, and its new agent has not reported yet",
)


def diagnose(feedback: Feedback) -> SiteDiagnosis:
    """Return the result of a site that has a ManifestWork."""
    status = feedback.status
    job = feedback.job
    if status is None:
        if feedback.is_status_missing:
            return _without_status(job)
        return SiteDiagnosis(
            Result.UNKNOWN, FleetReason.NOT_REPORTED, "the site's agent has not reported yet"
        )
    if status.result not in tuple(Result):
        return SiteDiagnosis(Result.UNKNOWN, FleetReason.UNKNOWN_RESULT, f"its result is {status.result!r}")
    as_reported = SiteDiagnosis(Result(status.result), status.reason, status.message)
    if job is None or as_reported.result is Result.SUCCEEDED or _is_of_a_later_run(status, job):
        return as_reported
    return _overruled_by(job, as_reported)


def _is_of_a_later_run(status: ReportedStatus, job: ReportedJob) -> bool:
    """Return True if the status changed after the Job ended, as a rerun under another name makes it do."""
    return 0 < job.ended_at < parse_timestamp(status.since or "")


def _without_status(job: ReportedJob | None) -> SiteDiagnosis:
    """Return why the site has no status ConfigMap, as far as its Job tells."""
    if job is None:
        reason = FleetReason.NO_STATUS
        message = "the site has no status ConfigMap: the Job has not started, or cannot pull its image"
    elif job.phase is JobPhase.FAILED:
        return _failure_of(job, "no pod wrote a status, so it may never have pulled its image")
    elif job.phase is JobPhase.MISSING:
        reason = FleetReason.JOB_MISSING
        message = "the site has neither the Job nor a status ConfigMap"
    elif job.phase is JobPhase.COMPLETE:
        # A dry run and aztp both end so. Neither shows that every manifest succeeded.
        reason = FleetReason.NO_STATUS
        message = f"Job {job.name} is complete, but wrote no status ConfigMap"
    elif job.failed_pods:
        reason = FleetReason.POD_FAILING
        message = f"Job {job.name} has {counted(job.failed_pods, 'failed pod')}, and none wrote a status"
    elif job.phase is JobPhase.NO_POD:
        reason = FleetReason.POD_NOT_CREATED
        message = f"Job {job.name} has no pod"
    elif job.phase is JobPhase.PENDING:
        reason = FleetReason.POD_NOT_STARTED
        message = (
            f"the pod of Job {job.name} has not started: most likely its image is not mirrored "
            "(ImagePullBackOff); otherwise it is unschedulable, or its container cannot start"
        )
    else:
        reason = FleetReason.NO_STATUS
        message = f"the pod of Job {job.name} is running, but has written no status ConfigMap"
    return SiteDiagnosis(Result.UNKNOWN, reason, message)


def _overruled_by(job: ReportedJob, reported: SiteDiagnosis) -> SiteDiagnosis:
    """Return the diagnosis of a status that is no success, corrected by what has become of the Job."""
    last_words = f"its last status was {reported.result}, {reported.reason}: {reported.message}"
    if job.phase is JobPhase.COMPLETE:
        return SiteDiagnosis(
            Result.SUCCEEDED, FleetReason.JOB_COMPLETED, f"the Job exited 0, but {last_words}"
        )
    if reported.result is not Result.RUNNING or job.phase is JobPhase.RUNNING:
        return reported
    if job.phase is JobPhase.FAILED:
        return _failure_of(job, last_words)
    if job.phase is JobPhase.MISSING:
        return SiteDiagnosis(Result.RUNNING, FleetReason.JOB_MISSING, f"the Job is gone; {last_words}")
    return SiteDiagnosis(
        Result.RUNNING, FleetReason.POD_NOT_RUNNING, f"the Job has no running pod; {last_words}"
    )


def _failure_of(job: ReportedJob, detail: str) -> SiteDiagnosis:
    """Return the diagnosis of a Job that Kubernetes has given up on, under Kubernetes' own reason."""
    return SiteDiagnosis(Result.FAILED, job.failure, f"Job {job.name} has failed for good; {detail}")
