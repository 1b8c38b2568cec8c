"""The run, from the start condition to the exit code."""

import time
from functools import partial

from ztp_apply.kube import paths
from ztp_apply.kube.cluster import Cluster
from ztp_apply.kube.credentials import CredentialsError
from ztp_apply.kube.rules.replies import Reply
from ztp_apply.loop import Loop, Stopped, describe_bug
from ztp_apply.model.duration import format_duration
from ztp_apply.model.outcome import Cause, Mode, Reason
from ztp_apply.report.reporter import Reporter
from ztp_apply.run.fanout import Fanout
from ztp_apply.run.gate import CLUSTER_VERSION, wait_for_start
from ztp_apply.run.intake import Intake
from ztp_apply.run.rules import gates, single_pass
from ztp_apply.settings import Gate, Settings
from ztp_apply.status import StatusMap
from ztp_apply.target.context import Context

_MOST_BLIND_TICKS = 20
_SINGLE_PASS_PATIENCE = 15  # seconds of outage after which a run that never waits gives up


def run(settings: Settings, loop: Loop) -> int:
    """Wait for the start condition, read the payload, fan out the workers, and decide: 0 or 1."""
    began, status, mode = time.monotonic(), StatusMap(), Mode.APPLY
    reporter = Reporter(settings, status, loop)
    if settings.timeout:
        message = f"ZTP_TIMEOUT of {format_duration(settings.timeout)} has passed"
        loop.after(settings.timeout, partial(loop.stop, Reason.TIMED_OUT, message))
    try:
        cluster = Cluster(settings, loop)
        reporter.connected(cluster)
        intake = Intake(settings, cluster, loop, reporter)

        mode = wait_for_start(settings, cluster, loop, reporter)
        AbortTicker(settings, cluster, loop, reporter).start(mode)

        payload = intake.wait(mode)
        status.fill(payload)
        reporter.payload_read(payload)

        Fanout(Context(settings, cluster, payload, mode), status, loop).run()
        if mode is Mode.LOOK:
            reporter.recall_earlier_causes()
        ending = single_pass.ENDINGS.get(mode, Cause(Reason.FINISHED, "nothing is left to try"))
    except Stopped as stop:
        ending = stop.cause
    except CredentialsError as error:
        ending = Cause(Reason.BAD_CONFIGURATION, str(error))
    except Exception as bug:
        ending = Cause(Reason.INTERNAL_ERROR, describe_bug(bug))
    loop.close()

    verdict = status.verdict(ending)
    reporter.finished(verdict)
    if verdict.succeeded and mode is Mode.APPLY and settings.success_delay:
        reporter.note(f"delaying the exit by {format_duration(settings.success_delay)}")
        time_left = began + (settings.timeout or float("inf")) - time.monotonic()
        loop.idle(min(settings.success_delay, time_left))
    return 0 if verdict.succeeded else 1


class AbortTicker:
    """Reports progress on each tick, and ends a run that has outlived the install."""

    def __init__(self, settings: Settings, cluster: Cluster, loop: Loop, reporter: Reporter) -> None:
        self._settings, self._cluster, self._loop, self._reporter = settings, cluster, loop, reporter
        self._follows_install = self._is_reading = False
        self._blind_ticks = 0

    def start(self, mode: Mode) -> None:
        self._follows_install = mode is Mode.APPLY and self._settings.gate is Gate.INSTALL
        self._loop.after(self._settings.abort_interval, self._tick)
        if mode is not Mode.APPLY:
            self._give_up_on_long_outage()

    def _tick(self) -> None:
        self._loop.after(self._settings.abort_interval, self._tick)
        self._reporter.progress()
        if self._follows_install and self._is_reading:
            self._count_blind_tick("no answer since the last tick")
        elif self._follows_install:
            self._is_reading = True
            path = paths.CLUSTER_VERSIONS.path(name=CLUSTER_VERSION)
            self._loop.spawn(partial(self._cluster.client.get, path, timeout=10), self._judge)

    def _judge(self, reply: Reply) -> None:
        self._is_reading = False
        if not reply.ok:
            self._count_blind_tick(reply.message)
            return
        self._blind_ticks = 0
        if gates.install_is_over(reply.body):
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
        link = self._cluster.link
        if link.outage and link.down_for > _SINGLE_PASS_PATIENCE:
            self._loop.stop(*link.outage)
        self._loop.after(1, self._give_up_on_long_outage)
