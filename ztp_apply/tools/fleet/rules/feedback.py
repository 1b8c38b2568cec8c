"""Reads what a work agent has fed back into a ManifestWork: the status ConfigMap, and the Job.

The ManifestWork's status has one entry for each object. When an object is gone, the agent sets that entry's
condition Available to False but leaves its last values, so those are ignored here. A ManifestWork of an
earlier release has only the ConfigMap's entry, with fewer values. Times are seconds since 1970, or 0 if
they are not known.
"""

import re
from enum import StrEnum
from typing import NamedTuple

from ztp_apply.model import redact
from ztp_apply.model.duration import parse_timestamp
from ztp_apply.model.objects import JOB, Json, dig, entries_at, text_at
from ztp_apply.model.outcome import Reason

# A site chooses these texts, and those of thousands of sites are held at once.
_LONGEST_MESSAGE = 2000
_LONGEST_TITLE = 300
_LONGEST_WORD = 80
_MOST_WARNINGS = 20

# This stands for the warnings of a status that counts them, but does not give their reasons.
UNNAMED_WARNING = "Warning"


class ReportedStatus(NamedTuple):
    """The short keys of a site's status ConfigMap."""

    result: str
    reason: str
    message: str
    object: str
    since: str | None
    progress: str
    seconds: int | None
    warnings: tuple[str, ...]
    first_warning: str
    heard_at: float


class JobPhase(StrEnum):
    MISSING = "Missing"
    NO_POD = "NoPod"  # No pod has been created yet, or the next one is due after a back-off.
    PENDING = "Pending"  # There is a pod, but its container is not running.
    RUNNING = "Running"
    COMPLETE = "Complete"
    FAILED = "Failed"


class ReportedJob(NamedTuple):
    """A site's Job, as Kubernetes' Job controller sees it."""

    name: str
    phase: JobPhase
    failed_pods: int = 0
    failure: str = ""  # This is the reason of the condition Failed, such as DeadlineExceeded.
    created_at: float = 0
    ended_at: float = 0
    heard_at: float = 0


class Feedback(NamedTuple):
    """All that one ManifestWork tells."""

    created_at: float
    heard_at: float = 0  # When the agent last reported a change, by the site's clock.
    status: ReportedStatus | None = None
    is_status_missing: bool = False  # The agent has looked for the ConfigMap, and found none.
    job: ReportedJob | None = None

    def not_before(self, install_began_at: float) -> "Feedback":
        """Return the feedback without whatever an earlier install of the site reported."""
        if self.created_at >= install_began_at:
            return self
        if self.heard_at < install_began_at:
            return Feedback(self.created_at)
        current = self
        if self.status and self.status.heard_at < install_began_at:
            current = current._replace(status=None)
        if self.job and self.job.phase is not JobPhase.MISSING and self.job.heard_at < install_began_at:
            current = current._replace(job=None)
        return current


class _StatusEntry(NamedTuple):
    """One object's entry in the ManifestWork's status."""

    kind: str
    name: str
    is_missing: bool
    heard_at: float
    values: Json  # Each is a FieldValue, by the name that its feedback rule gives it.

    def text(self, name: str, longest: int = _LONGEST_WORD) -> str:
        return redact.shorten(text_at(self.values, name, "string"), longest)

    def integer(self, name: str) -> int | None:
        value = dig(self.values, name, "integer")
        return value if isinstance(value, int) else None

    def time(self, name: str) -> float:
        return parse_timestamp(self.text(name))


def read_feedback(work: Json) -> Feedback:
    """Return what the ManifestWork's status says. Anything that is malformed counts as not reported."""
    entries = [_read_entry(entry) for entry in entries_at(work, "status", "resourceStatus", "manifests")]
    configmap = next((entry for entry in entries if entry.kind != JOB.kind), None)
    status = _read_status(configmap) if configmap else None
    jobs = [_read_job(entry) for entry in entries if entry.kind == JOB.kind]
    # The ManifestWork of TALM's route names two Jobs, of which a site normally has one.
    job = max(filter(None, jobs), key=lambda job: job.created_at, default=None)
    return Feedback(
        created_at=parse_timestamp(text_at(work, "metadata", "creationTimestamp")),
        heard_at=max((part.heard_at for part in (*entries, status, job) if part), default=0),
        status=status,
        is_status_missing=configmap is not None and configmap.is_missing,
        job=job,
    )


def _read_entry(entry: Json) -> _StatusEntry:
    conditions = {text_at(condition, "type"): condition for condition in entries_at(entry, "conditions")}
    availability = text_at(conditions, "Available", "status")
    # The agent renews StatusFeedbackSynced whenever a value changes. While it cannot read the object,
    # Available is Unknown, and the time of that says nothing about the values.
    dated = ["StatusFeedbackSynced"] if availability == "Unknown" else ["StatusFeedbackSynced", "Available"]
    values = entries_at(entry, "statusFeedback", "values")
    return _StatusEntry(
        kind=text_at(entry, "resourceMeta", "kind"),
        name=redact.shorten(text_at(entry, "resourceMeta", "name"), _LONGEST_WORD),
        is_missing=availability == "False",
        heard_at=max(parse_timestamp(text_at(conditions, name, "lastTransitionTime")) for name in dated),
        values={text_at(value, "name"): value.get("fieldValue") for value in values},
    )


def _read_status(entry: _StatusEntry) -> ReportedStatus | None:
    if entry.is_missing or not entry.text("result"):
        return None
    # A ManifestWork that was written by hand may bring the summary instead, which starts with a headline.
    headline = entry.text("summary", _LONGEST_MESSAGE).partition("\n")[0]
    message = entry.text("message", _LONGEST_MESSAGE) or headline
    seconds = entry.text("seconds")
    return ReportedStatus(
        result=entry.text("result"),
        reason=entry.text("reason"),
        message=message,
        object=entry.text("object", _LONGEST_TITLE),
        since=entry.text("since") or None,
        progress=entry.text("progress"),
        seconds=int(seconds) if re.fullmatch("[0-9]{1,9}", seconds) else None,
        warnings=_read_warnings(entry, message),
        first_warning=entry.text("firstWarning", _LONGEST_TITLE),
        heard_at=max(entry.heard_at, entry.time("since")),
    )


def _read_warnings(entry: _StatusEntry, headline: str) -> tuple[str, ...]:
    """Return the reasons of a success's warnings. Objects that differ count as the warning FieldsDiffer."""
    if entry.text("result") != "Succeeded":
        return ()
    reasons = entry.text("warnings", _LONGEST_MESSAGE)
    if reasons:
        return tuple(reasons.split(",")[:_MOST_WARNINGS])
    # A status or a ManifestWork of release 0.2 has no such key, but its headline has the counts.
    patterns = {Reason.FIELDS_DIFFER: r"[0-9] differs\b", UNNAMED_WARNING: r"; [0-9]+ warnings?$"}
    return tuple(reason for reason, pattern in patterns.items() if re.search(pattern, headline))


def _read_job(entry: _StatusEntry) -> ReportedJob | None:
    if entry.is_missing:
        return ReportedJob(entry.name, JobPhase.MISSING, heard_at=entry.heard_at)
    if not entry.values:
        return None
    created_at = entry.time("createdAt")
    return ReportedJob(
        name=entry.name,
        phase=_job_phase(entry),
        failed_pods=entry.integer("failed") or 0,
        failure=entry.text("failure"),
        created_at=created_at,
        ended_at=entry.time("completedAt") or entry.time("failedAt"),
        heard_at=max(entry.heard_at, created_at),
    )


def _job_phase(entry: _StatusEntry) -> JobPhase:
    if entry.text("completedAt"):
        return JobPhase.COMPLETE
    if entry.text("failedAt"):
        return JobPhase.FAILED
    if not entry.integer("active"):
        return JobPhase.NO_POD
    # The pod has no readiness probe, so it is ready exactly while its container runs.
    return JobPhase.PENDING if entry.integer("ready") == 0 else JobPhase.RUNNING
