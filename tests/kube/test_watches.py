"""When a shared watch announces its first list."""

import threading
from types import SimpleNamespace

import pytest

from tests.lab import proxy as faults
from tests.lab.waiting import PATIENCE
from ztp_apply.kube import paths
from ztp_apply.kube.cluster import Cluster
from ztp_apply.loop import Loop
from ztp_apply.model.outcome import Reason, Topic

QUICK = Topic(paths.NODES.collection)
SLOW = Topic(paths.QUOTAS.collection)


@pytest.fixture
def started(plane, proxy):
    """Start two watches on a clock that stands still. One has listed, and the other's list is held up."""
    run = SimpleNamespace(now=0, release=threading.Event(), announced=[])
    proxy.inject(f"GET {SLOW.collection}", faults.held_until(run.release))
    run.loop = Loop(lambda: run.now)
    watchdog = threading.Timer(PATIENCE, run.loop.stop, (Reason.TIMED_OUT, "the test has hung"))
    watchdog.start()
    kubeconfig = str(plane.kubeconfig(plane.account().token, proxy.url))
    watches = Cluster(SimpleNamespace(kubeconfig=kubeconfig, context=None, max_workers=1), run.loop).watches
    watches.listeners.append(lambda topic: topic.name or run.announced.append(topic))
    quick = watches.ensure(QUICK.collection)
    watches.ensure(SLOW.collection)
    run.loop.run_until(lambda: quick.listed)
    yield run
    run.release.set()
    watchdog.cancel()


def test_watches_that_start_together_are_announced_together(started):
    assert started.announced == []
    started.release.set()
    started.loop.run_until(lambda: started.announced)
    assert started.announced == [QUICK, SLOW]


def test_a_list_that_hangs_holds_the_others_up_only_for_a_moment(started):
    started.now += 0.1
    started.loop.run_until(lambda: started.announced)
    assert started.announced == [QUICK]
    started.release.set()
    started.loop.run_until(lambda: started.announced == [QUICK, SLOW])
