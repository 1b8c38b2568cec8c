"""Waits for aztp's start condition."""

from ztp_apply.kube import paths
from ztp_apply.kube.cluster import Cluster
from ztp_apply.kube.rules.replies import reason_for
from ztp_apply.kube.watch import Watch
from ztp_apply.loop import Loop
from ztp_apply.model.objects import Json, condition, is_true
from ztp_apply.model.outcome import Cause, Mode, Reason
from ztp_apply.report.reporter import Reporter
from ztp_apply.run.rules import gates
from ztp_apply.settings import Gate, Settings

CLUSTER_VERSION = "version"
_PACKAGESERVER = "operator-lifecycle-manager-packageserver"


def wait_for_start(settings: Settings, cluster: Cluster, loop: Loop, reporter: Reporter) -> Mode:
    """Returns once the gate has opened or been skipped, or with LOOK if the install is already over."""
    if settings.dry_run:
        reporter.started(Cause(Reason.STARTED, "dry run: no start condition, and nothing is written"))
        return Mode.DRY_RUN
    if settings.override or settings.gate is Gate.NONE:
        reporter.started(Cause(Reason.STARTED, "the start condition is skipped"))
        return Mode.APPLY

    version = cluster.watches.follow_one(paths.CLUSTER_VERSIONS, "", CLUSTER_VERSION)
    packageserver = cluster.watches.follow_one(paths.CLUSTER_OPERATORS, "", _PACKAGESERVER)

    def decide() -> Mode | None:
        seen = _seen(version), _seen(packageserver)
        if gates.install_is_over(seen[0]):
            return Mode.LOOK
        if gates.may_start(*seen):
            return Mode.APPLY
        if is_true(seen[0], "Progressing"):
            reporter.blocked(_why(packageserver, f"ClusterOperator {_PACKAGESERVER}", "Available"))
        else:
            reporter.blocked(_why(version, f"ClusterVersion {CLUSTER_VERSION}", "Progressing"))
        return None

    mode = loop.run_until(decide)
    version.close()
    packageserver.close()
    if mode is Mode.LOOK:
        message = (
            "the install is already over: only looking at what is in place (-override applies it anyway)"
        )
        reporter.started(Cause(Reason.LATE_START, message))
    else:
        reporter.started(
            Cause(Reason.STARTED, "the start condition is met: the install is running and OLM is up")
        )
    return mode


def _seen(watch: Watch) -> Json | None:
    return next(iter((watch.objects or {}).values()), None)


def _why(watch: Watch, title: str, wanted: str) -> Cause | None:
    if failure := watch.failure:
        reason = Reason.WAITING_FOR_START if failure.status == 404 else reason_for(failure)
        return Cause(reason, f"waiting for the start condition: cannot read {title}: {failure.message}")
    if not watch.listed:
        return None
    seen = _seen(watch)
    status = condition(seen, wanted).get("status", "unset")
    problem = f"has {wanted}={status}" if seen else "does not exist yet"
    return Cause(Reason.WAITING_FOR_START, f"waiting for the start condition: {title} {problem}")
