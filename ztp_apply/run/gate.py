"""Waits for the start condition: aztp's, or only for OLM."""

from ztp_apply.kube import paths
from ztp_apply.kube.cluster import Cluster
from ztp_apply.kube.rules.replies import reason_for
from ztp_apply.kube.watches import Watch
from ztp_apply.loop import Loop
from ztp_apply.model.objects import Json, condition, is_true
from ztp_apply.model.outcome import Cause, Mode, Reason
from ztp_apply.report.reporter import Reporter
from ztp_apply.settings import Gate, Settings

CLUSTER_VERSION = "version"
_PACKAGESERVER = "operator-lifecycle-manager-packageserver"
_LATE_START = "the install is already over: only looking at what is in place (-override applies it anyway)"


def wait_for_start(settings: Settings, cluster: Cluster, loop: Loop, reporter: Reporter) -> Mode:
    """Returns once the gate has opened or been skipped; with VERIFY_ONLY if the install is over."""
    if settings.dry_run:
        mode, message = Mode.DRY_RUN, "dry run: no start condition, and nothing is written"
    elif settings.override or settings.gate is Gate.NONE:
        mode, message = Mode.APPLY, "the start condition is skipped"
    else:
        follows_install = settings.gate is Gate.INSTALL
        mode = _wait(cluster, loop, reporter, follows_install)
        install = "the install is running and " if follows_install else ""
        message = f"the start condition is met: {install}OLM is up"
    is_late = mode is Mode.VERIFY_ONLY
    reporter.started(Cause(Reason.LATE_START, _LATE_START) if is_late else Cause(Reason.STARTED, message))
    return mode


def _wait(cluster: Cluster, loop: Loop, reporter: Reporter, follows_install: bool) -> Mode:
    follow = cluster.watches.follow_one
    version = follow(paths.CLUSTER_VERSIONS, "", CLUSTER_VERSION) if follows_install else None
    packageserver = follow(paths.CLUSTER_OPERATORS, "", _PACKAGESERVER)

    def decide() -> Mode | None:
        seen = _seen(version) if version else None
        if install_is_over(seen):
            return Mode.VERIFY_ONLY
        if not version or is_true(seen, "Progressing"):
            if is_true(_seen(packageserver), "Available"):
                return Mode.APPLY
            reporter.blocked(_why(packageserver, f"ClusterOperator {_PACKAGESERVER}", "Available"))
        elif version.failure and version.failure.denied:
            message = f"cannot read ClusterVersion {CLUSTER_VERSION}: {version.failure.reply.message}"
            reporter.blocked(Cause(Reason.CLUSTER_VERSION_UNREADABLE, message))
        else:
            reporter.blocked(_why(version, f"ClusterVersion {CLUSTER_VERSION}", "Progressing"))
        return None

    mode = loop.run_until(decide)
    for watch in filter(None, (version, packageserver)):
        watch.close()
    return mode


def _seen(watch: Watch) -> Json | None:
    return next(iter((watch.objects or {}).values()), None)


def _why(watch: Watch, title: str, wanted: str) -> Cause | None:
    if watch.failure:
        reply = watch.failure.reply
        reason = Reason.WAITING_FOR_START if reply.status == 404 else reason_for(reply)
        return Cause(reason, f"waiting for the start condition: cannot read {title}: {reply.message}")
    if not watch.listed:
        return None
    seen = _seen(watch)
    status = condition(seen, wanted).get("status", "unset")
    problem = f"has {wanted}={status}" if seen else "does not exist yet"
    return Cause(Reason.WAITING_FOR_START, f"waiting for the start condition: {title} {problem}")


def install_is_over(cluster_version: Json | None) -> bool:
    progressing = condition(cluster_version, "Progressing")
    return bool(progressing) and progressing.get("status") != "True"
