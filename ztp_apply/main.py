"""The run, from the start condition to the exit code."""

from functools import partial

from ztp_apply.attempt.locate import locate
from ztp_apply.kube import paths
from ztp_apply.kube.cluster import Cluster
from ztp_apply.kube.rules.replies import Response
from ztp_apply.loop import Loop, Stopped, describe_bug
from ztp_apply.model.duration import format_duration
from ztp_apply.model.outcome import Cause, Mode, Reason
from ztp_apply.olm.upgrade_approver import UpgradeApprover
from ztp_apply.payload.plan import Plan
from ztp_apply.record.record import Record
from ztp_apply.report.reporter import Reporter
from ztp_apply.run import gate, revoke
from ztp_apply.run.fanout import Fanout
from ztp_apply.run.final_check import FinalCheck
from ztp_apply.run.gate import CLUSTER_VERSION, wait_for_start
from ztp_apply.run.intake import Intake
from ztp_apply.run.restore import Restorer
from ztp_apply.run.rules import single_pass
from ztp_apply.settings import Gate, Settings
from ztp_apply.state.context import Context
from ztp_apply.status import StatusMap

_MOST_BLIND_TICKS = 20
_SINGLE_PASS_PATIENCE = 15  # A run that never waits gives up after an outage of this many seconds.


def run(settings: Settings, loop: Loop) -> int:
    """Wait for the start condition, read the payload, fan out the workers, and decide: 0 or 1."""
    status = StatusMap(settings.strict, loop.now)
    record = Record(loop.now, is_kept=bool(settings.status_configmap) and not settings.dry_run)
    reporter = Reporter(settings, status, loop, record)
    cluster: Cluster | None = None
    final_check: FinalCheck | None = None
    mode = Mode.APPLY
    deadline = loop.now() + (settings.timeout or float("inf"))
    if settings.timeout:
        message = f"ZTP_TIMEOUT of {format_duration(settings.timeout)} has passed"
        loop.at(deadline, partial(loop.stop, Reason.TIMED_OUT, message))
    try:
        cluster = loop.wait_for(partial(Cluster, settings, loop))
        reporter.connected(cluster)
        intake = Intake(settings, cluster, loop, reporter)
        ticker = AbortTicker(settings, cluster, loop, status, reporter)
        if settings.revoke_binding:
            revoke.stop_if_revoked(settings, cluster.client, loop, status)

        mode = wait_for_start(settings, cluster, loop, reporter)
        ticker.gate_passed(mode)

        payload = intake.wait(mode)
        status.fill(payload)
        reporter.payload_read(payload)

        plan = Plan(payload, settings.namespace or "", settings.waves)
        context = Context(settings, cluster, loop, plan, record, mode)
        fanout = Fanout(context, status)
        final_check = FinalCheck(context, status, fanout, intake)
        if mode is Mode.APPLY:
            Restorer(context, status, fanout).start()
            UpgradeApprover(context, status, partial(locate, context)).start()
            loop.after(1, partial(intake.follow, status))
        fanout.run()
        final_check.run()
        ending = single_pass.ENDINGS[mode]
    except Stopped as stop:
        ending = stop.cause
    except Exception as bug:
        ending = Cause(Reason.INTERNAL_ERROR, describe_bug(bug))
    loop.close()
    if final_check and ending.reason in (Reason.TIMED_OUT, Reason.INSTALL_ENDED):
        final_check.after_deadline()

    verdict = status.verdict(ending, stall=cluster.health.stall if cluster else "")
    has_succeeded = reporter.finished(verdict)
    if not (has_succeeded and cluster):
        return 1
    if mode is Mode.APPLY and settings.success_delay:
        reporter.note(f"delaying the exit by {format_duration(settings.success_delay)}")
        loop.idle(min(settings.success_delay, deadline - loop.now()))
    if settings.revoke_binding and mode is not Mode.DRY_RUN:
        is_settled = revoke.give_up_rights(settings.revoke_binding, cluster.client, loop, reporter, verdict)
        return 0 if is_settled else 1
    return 0


class AbortTicker:
    """Reports progress on each tick, and ends a run that has outlived the install or cannot see it."""

    def __init__(
        self, settings: Settings, cluster: Cluster, loop: Loop, status: StatusMap, reporter: Reporter
    ) -> None:
        self._settings = settings
        self._cluster = cluster
        self._loop = loop
        self._status = status
        self._reporter = reporter
        self._follows_install = False
        self._is_reading = False
        self._blind_ticks = 0  # ClusterVersion was unreadable on this many ticks in a row.
        self._timer = loop.after(settings.abort_interval, self._tick_at_the_gate)

    def gate_passed(self, mode: Mode) -> None:
        self._follows_install = mode is Mode.APPLY and self._settings.gate is Gate.INSTALL
        self._blind_ticks = 0
        self._timer.cancel()
        self._loop.after(self._settings.abort_interval, self._tick)
        if mode is not Mode.APPLY:
            self._give_up_on_long_outage()

    def _tick_at_the_gate(self) -> None:
        self._timer = self._loop.after(self._settings.abort_interval, self._tick_at_the_gate)
        self._reporter.refresh()
        obstacle = self._status.obstacle
        if obstacle and obstacle.reason is Reason.CLUSTER_VERSION_UNREADABLE:
            self._count_blind_tick(obstacle.message)
        else:
            self._blind_ticks = 0

    def _tick(self) -> None:
        self._loop.after(self._settings.abort_interval, self._tick)
        self._reporter.progress()
        if self._follows_install and self._is_reading:
            self._count_blind_tick("no answer since the last tick")
        elif self._follows_install:
            self._is_reading = True
            path = paths.CLUSTER_VERSIONS.path(name=CLUSTER_VERSION)
            self._loop.spawn(partial(self._cluster.client.get, path, timeout=10), self._judge)

    def _judge(self, response: Response) -> None:
        self._is_reading = False
        if not response.found:
            self._count_blind_tick(response.reply.message)
            return
        self._blind_ticks = 0
        if gate.install_is_over(response.body):
            self._follows_install = False
            extension = self._settings.end_condition_extension_time
            self._reporter.note(f"the install is over: working for another {format_duration(extension)}")
            self._loop.after(extension, partial(self._loop.stop, Reason.INSTALL_ENDED, "the install is over"))

    def _count_blind_tick(self, why: str) -> None:
        self._blind_ticks += 1
        if self._blind_ticks >= _MOST_BLIND_TICKS:
            message = f"ClusterVersion was unreadable on {_MOST_BLIND_TICKS} ticks in a row: {why}"
            self._loop.stop(Reason.CLUSTER_VERSION_UNREADABLE, message)

    def _give_up_on_long_outage(self) -> None:
        health = self._cluster.health
        if health.outage and health.down_for > _SINGLE_PASS_PATIENCE:
            self._loop.stop(*health.outage)
        self._loop.after(1, self._give_up_on_long_outage)
