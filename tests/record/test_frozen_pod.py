"""A pod freezes just after it has found the record its own, and thaws when a newer pod has gone on.

No proxy is in between, as it is the real server's clock that has to hold the frozen create back.
"""

import signal
import sys
from pathlib import Path

import pytest

from tests.lab import objects as o
from tests.lab.waiting import eventually
from tests.record.payloads import WAVES, end, in_wave, task, uid

_FREEZE_AFTER_FIRST_CHECK = """
import signal
from ztp_apply.cli import main
from ztp_apply.report.configmap import StatusConfigMap
check, freezes = StatusConfigMap.is_still_ours, [signal.SIGSTOP]
def check_and_freeze(self):
    answer = check(self)
    if freezes:
        signal.raise_signal(freezes.pop())
    return answer
StatusConfigMap.is_still_ours = check_and_freeze
main()
"""
FREEZES = (sys.executable, "-c", _FREEZE_AFTER_FIRST_CHECK)


def frozen(site, *manifests):
    pod = site.apply(*manifests, command=FREEZES, **WAVES)
    eventually(lambda: "T (stopped)" in Path(f"/proc/{pod.process.pid}/status").read_text(), "the freeze")
    return pod


def thaw(pod):
    pod.process.send_signal(signal.SIGCONT)
    pod.exits(1)


def test_its_create_does_not_run_a_job_again(site, api, ns):
    older = frozen(site, job := task(ns, wait="ready"))
    newer = site.start(**WAVES).reaches("AwaitingTurn").reaches("NotReady")
    end(api, job)
    newer.exits(0)
    thaw(older)
    assert (api.get(job), older.stored_writes()) == (None, [("create", "task")])


@pytest.mark.parametrize("is_made_by_another", [False, True])
def test_its_create_does_not_bring_back_what_a_later_wave_has_deleted(site, api, ns, is_made_by_another):
    passing = o.configmap("passing", ns)
    older = frozen(site, in_wave(1, passing), in_wave(2, passing, on_existing="delete"))
    if is_made_by_another:
        api.create(passing)
    site.start(**WAVES).exits(0)
    thaw(older)
    assert uid(api, passing) is None


def test_a_create_that_lands_while_the_newer_pod_waits_is_the_only_one(site, api, ns):
    older = frozen(site, job := task(ns, wait="ready"))
    newer = site.start(**WAVES).reaches("AwaitingTurn")
    older.process.send_signal(signal.SIGCONT)
    newer.reaches("NotReady")
    end(api, job)
    newer.exits(0)
    assert older.exits(1).stored_writes() == [("create", "task")]
