"""Puts together all that the hub knows of one site, and decides whether the site needs a person.

`report_on` first drops what an earlier install reported, and has the rest diagnosed. It then gives the site
one `Standing`, and the time from which `--stuck-for` counts. A site that is finished, that is none of ours,
or that is not imported yet has no such time, and so is never stuck.
"""

from enum import StrEnum
from typing import NamedTuple

from ztp_apply.model.duration import parse_timestamp
from ztp_apply.model.outcome import SERVER_TROUBLE, UNDER_WAY, Reason
from ztp_apply.tools.fleet.rules.diagnosis import (
    NO_MANIFEST_WORK,
    REINSTALLED,
    Result,
    SiteDiagnosis,
    diagnose,
)
from ztp_apply.tools.fleet.rules.feedback import Feedback, JobPhase
from ztp_apply.tools.fleet.rules.managed_clusters import ManagedCluster

# A node's reboot ends a healthy run as Failed, with one of these reasons.
_REASONS_AT_A_REBOOT = UNDER_WAY | SERVER_TROUBLE | {Reason.INTERRUPTED}
_UNFINISHED_JOB = (JobPhase.NO_POD, JobPhase.PENDING, JobPhase.RUNNING)


class Standing(StrEnum):
    """What a site's result means for the people who run the fleet. The most urgent comes first."""

    IN_TROUBLE = "InTrouble"
    OFFLINE = "Offline"
    SILENT = "Silent"
    UNDER_WAY = "UnderWay"
    FINISHED_WITH_WARNINGS = "FinishedWithWarnings"
    FINISHED_BY_TALM = "FinishedByTalm"
    FINISHED = "Finished"
    NOT_TRACKED = "NotTracked"


class SiteReport(NamedTuple):
    """One site as `fleet` shows it. Times are seconds since 1970, or 0 if there is none."""

    cluster: ManagedCluster
    feedback: Feedback  # This has only what the present install reported.
    diagnosis: SiteDiagnosis
    standing: Standing
    install_began_at: float = 0
    imported_at: float = 0
    unmoved_since: float = 0

    @property
    def name(self) -> str:
        return self.cluster.name

    @property
    def object(self) -> str:
        """Return the title of the object that the site's reason is about, if there is one."""
        status = self.feedback.status
        return status.object if status and status.reason == self.diagnosis.reason else ""

    @property
    def warnings(self) -> tuple[str, ...]:
        return self.feedback.status.warnings if self.feedback.status else ()

    @property
    def seconds(self) -> int | None:
        """Return how long the Job took, once it has ended."""
        return self.feedback.status.seconds if self.feedback.status else None

    def age(self, now: float) -> float | None:
        """Return for how many seconds the site has not moved. A site's clock may be ahead of ours."""
        return max(0, now - self.unmoved_since) if self.unmoved_since else None

    def is_stuck(self, seconds: float, now: float) -> bool:
        """Return True if the site has failed, or is unfinished and has not moved for that long."""
        if self.standing is Standing.IN_TROUBLE and self.diagnosis.result is Result.FAILED:
            return True
        age = self.age(now)
        return age is not None and age >= seconds


def report_on(cluster: ManagedCluster, feedback: Feedback | None, deployed_at: float = 0) -> SiteReport:
    """Return the report on a site. `feedback` is None if the site has no ManifestWork.

    `deployed_at` is when its ClusterDeployment was created. A reinstall through SiteConfig replaces that
    object, but keeps the ManagedCluster, its labels and the ManifestWork.
    """
    if feedback is None:
        return SiteReport(cluster, Feedback(created_at=0), NO_MANIFEST_WORK, Standing.NOT_TRACKED)
    install_began_at = max(cluster.created_at, deployed_at)
    current = feedback.not_before(install_began_at)
    is_all_outdated = feedback.heard_at > 0 and not current.heard_at
    diagnosis = REINSTALLED if is_all_outdated else diagnose(current)
    report = SiteReport(
        cluster,
        current,
        diagnosis,
        _standing(cluster, current, diagnosis, install_began_at),
        install_began_at,
        _imported_at(cluster, current, install_began_at),
    )
    return report._replace(unmoved_since=_unmoved_since(report))


def _standing(
    cluster: ManagedCluster, feedback: Feedback, diagnosis: SiteDiagnosis, install_began_at: float
) -> Standing:
    if diagnosis.result is Result.SUCCEEDED:
        has_warnings = feedback.status is not None and bool(feedback.status.warnings)
        is_clean = diagnosis.reason == Reason.ALL_SUCCEEDED and not has_warnings
        return Standing.FINISHED if is_clean else Standing.FINISHED_WITH_WARNINGS
    if cluster.is_finished_by_talm(install_began_at):
        return Standing.FINISHED_BY_TALM
    if diagnosis.result is Result.UNKNOWN:
        return Standing.SILENT
    is_retried = _is_retried_after_a_reboot(feedback, diagnosis)
    if diagnosis.result is Result.FAILED and not is_retried:
        return Standing.IN_TROUBLE
    if not is_retried and diagnosis.reason not in UNDER_WAY:
        return Standing.IN_TROUBLE
    return Standing.UNDER_WAY if cluster.is_online else Standing.OFFLINE


def _is_retried_after_a_reboot(feedback: Feedback, diagnosis: SiteDiagnosis) -> bool:
    """Return True if the last try failed with no fault of its own, and Kubernetes will start another."""
    will_retry = feedback.job is not None and feedback.job.phase in _UNFINISHED_JOB
    return will_retry and diagnosis.result is Result.FAILED and diagnosis.reason in _REASONS_AT_A_REBOOT


def _imported_at(cluster: ManagedCluster, feedback: Feedback, install_began_at: float) -> float:
    """Return the time of the first sign of life from the present install, or 0 if there has been none."""
    # After a reinstall the ManagedCluster keeps its old time of joining, and is Available for minutes more.
    signs = [cluster.joined_at, cluster.connection_changed_at if cluster.is_online else 0]
    if cluster.joined_at and install_began_at == cluster.created_at:
        signs.append(max(cluster.joined_at, cluster.created_at))  # The site's clock may be behind the hub's.
    current_signs = [time for time in signs if time >= install_began_at]
    return min(filter(None, [*current_signs, feedback.heard_at]), default=0)


def _unmoved_since(report: SiteReport) -> float:
    """Return the time from which `--stuck-for` counts, or 0 for a site that cannot be stuck."""
    feedback = report.feedback
    if report.standing is Standing.SILENT:
        # A ManifestWork that was just added to an old site has had no time to report.
        return max(report.imported_at, feedback.created_at) if report.imported_at else 0
    if report.standing not in (Standing.IN_TROUBLE, Standing.OFFLINE, Standing.UNDER_WAY):
        return 0
    since = parse_timestamp(feedback.status.since or "") if feedback.status else 0
    offline_since = 0 if report.cluster.is_online else report.cluster.connection_changed_at
    # A Job that failed without a status, and a status of the first release, give no `since`.
    return min(filter(None, [since or feedback.heard_at, offline_since]), default=0)
