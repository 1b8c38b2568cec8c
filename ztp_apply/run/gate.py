"""Waits for the start condition.

Under the install gate, which is aztp's, the run starts when the install is running and OLM is up. Under the
OLM gate only the second counts. A cluster that was installed without the OLM capability never has OLM, so
there the ClusterVersion's word on its capabilities takes the place of OLM.
"""

from ztp_apply.kube import paths
from ztp_apply.kube.cluster import Cluster
from ztp_apply.kube.rules.replies import reason_for
from ztp_apply.kube.watches import Watch
from ztp_apply.loop import Loop
from ztp_apply.model.objects import Json, condition, is_true, mapping_at
from ztp_apply.model.outcome import Cause, Mode, Reason
from ztp_apply.report.reporter import Reporter
from ztp_apply.settings import Gate, Settings

CLUSTER_VERSION = "version"
_PACKAGESERVER = "operator-lifecycle-manager-packageserver"
_OLM_CAPABILITY = "OperatorLifecycleManager"
_LATE_START = "the install is already over: only looking at what is in place (-override applies it anyway)"


def wait_for_start(settings: Settings, cluster: Cluster, loop: Loop, reporter: Reporter) -> Mode:
    """Wait until the gate has opened or is skipped, and return the run's mode.

    The mode is VERIFY_ONLY if the install was over before the install gate opened.
    """
    if settings.dry_run:
        reporter.started(Cause(Reason.STARTED, "dry run: no start condition, and nothing is written"))
        return Mode.DRY_RUN
    if settings.override or settings.gate is Gate.NONE:
        reporter.started(Cause(Reason.STARTED, "the start condition is skipped"))
        return Mode.APPLY
    start_condition = _StartCondition(cluster, reporter, follows_install=settings.gate is Gate.INSTALL)
    start = loop.run_until(start_condition.check)
    start_condition.close()
    reporter.started(start)
    return Mode.VERIFY_ONLY if start.reason is Reason.LATE_START else Mode.APPLY


def install_is_over(cluster_version: Json | None) -> bool:
    """Return True if the ClusterVersion says that it is not progressing, rather than saying nothing."""
    progressing = condition(cluster_version, "Progressing")
    return bool(progressing) and progressing.get("status") != "True"


class _StartCondition:
    """Watches the two objects that the gate depends on."""

    def __init__(self, cluster: Cluster, reporter: Reporter, follows_install: bool) -> None:
        self._watches = cluster.watches
        self._reporter = reporter
        self._follows_install = follows_install
        self._version = self._follow_version() if follows_install else None
        self._packageserver = self._watches.follow_one(paths.CLUSTER_OPERATORS, "", _PACKAGESERVER)

    def check(self) -> Cause | None:
        """Return why the run starts now. If it does not, report what it waits for and return None."""
        if self._follows_install and self._version:
            cluster_version = _object_of(self._version)
            if install_is_over(cluster_version):
                return Cause(Reason.LATE_START, _LATE_START)
            if not is_true(cluster_version, "Progressing"):
                self._reporter.blocked(_why_not_installing(self._version))
                return None
        met = "the start condition is met: " + (
            "the install is running and " if self._follows_install else ""
        )
        if is_true(_object_of(self._packageserver), "Available"):
            return Cause(Reason.STARTED, f"{met}OLM is up")
        if self._packageserver.lacks("", _PACKAGESERVER):
            self._version = self._version or self._follow_version()
            if _lacks_olm(_object_of(self._version)):
                return Cause(Reason.STARTED, f"{met}the cluster lacks the capability {_OLM_CAPABILITY}")
        self._reporter.blocked(
            _why_not(self._packageserver, f"ClusterOperator {_PACKAGESERVER}", "Available")
        )
        return None

    def close(self) -> None:
        self._packageserver.close()
        if self._version:
            self._version.close()

    def _follow_version(self) -> Watch:
        return self._watches.follow_one(paths.CLUSTER_VERSIONS, "", CLUSTER_VERSION)


def _lacks_olm(cluster_version: Json | None) -> bool:
    """Return True if OLM is optional in this release, and not enabled. An older release always has it."""
    capabilities = mapping_at(cluster_version, "status", "capabilities")
    known = capabilities.get("knownCapabilities") or ()
    enabled = capabilities.get("enabledCapabilities") or ()
    return _OLM_CAPABILITY in known and _OLM_CAPABILITY not in enabled


def _object_of(watch: Watch) -> Json | None:
    """Return the one object that the watch follows, or None while it is absent or unknown."""
    return next(iter((watch.objects or {}).values()), None)


def _why_not_installing(version: Watch) -> Cause | None:
    if version.failure and version.failure.denied:
        message = f"cannot read ClusterVersion {CLUSTER_VERSION}: {version.failure.reply.message}"
        return Cause(Reason.CLUSTER_VERSION_UNREADABLE, message)
    return _why_not(version, f"ClusterVersion {CLUSTER_VERSION}", "Progressing")


def _why_not(watch: Watch, title: str, condition_type: str) -> Cause | None:
    """Return why the watched object's condition is not True, or None before the server's first answer."""
    if watch.failure:
        reply = watch.failure.reply
        reason = Reason.WAITING_FOR_START if reply.status == 404 else reason_for(reply)
        return Cause(reason, f"waiting for the start condition: cannot read {title}: {reply.message}")
    if not watch.listed:
        return None
    obj = _object_of(watch)
    status = condition(obj, condition_type).get("status", "unset")
    problem = f"has {condition_type}={status}" if obj else "does not exist yet"
    return Cause(Reason.WAITING_FOR_START, f"waiting for the start condition: {title} {problem}")
