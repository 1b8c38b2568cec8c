"""Killed after any of its writes, whatever else is wrong, the Job makes the writes of an unbroken run."""

import itertools
import os
from random import Random

import pytest

from tests.lab import objects as o
from tests.lab import proxy as faults
from tests.lab.site import Site
from tests.lab.soak.copies import draw_copies
from tests.lab.waiting import eventually
from tests.record.payloads import FOR_EVER, SERVER_ERROR, STATUS_READS, STATUS_WRITES, WAVES, in_wave, latch

EVENTS = ["nothing else", "status writes fail", "status reads fail", "payload is corrected"]


def draw_payload(api, rng, ns):
    """Gives the manifests, and each object's data in the end."""
    objects = [draw_copies(rng, f"object-{n}", ns) for n in range(2)]
    found = o.configmap("found", ns, labels={"awaited": "yes"})
    for existing in filter(None, (found, *(copies.before for copies in objects))):
        api.create(existing)
    manifests = [
        in_wave(0, o.configmap(None, ns, labels={"awaited": "yes"}), on_missing="wait"),
        in_wave(1, found, on_existing="delete"),
        *(manifest for copies in objects for manifest in copies.manifests),
    ]
    return manifests, {copies.manifests[0]["metadata"]["name"]: copies.data for copies in objects}


def is_write(line):
    return not line.startswith("GET") and "dryRun" not in line


def run_until_killed(site, proxy, manifests, event, number):
    """Gives False if the run has had fewer writes than that. Those of the status count too."""
    writes, has_struck = itertools.count(1), []

    def strike(proxy, request):
        has_struck.append(True)
        if event == "status writes fail":  # The Job goes on for as long as it can without them.
            proxy.inject(STATUS_WRITES, SERVER_ERROR, times=FOR_EVER)
            faults.relay(proxy, request)
        else:
            faults.lose_reply(proxy, request)
            eventually(lambda: site.jobs)[0].process.kill()

    proxy.choose = lambda line: strike if is_write(line) and next(writes) == number else None
    is_draft = event == "payload is corrected"
    draft = [*manifests[::-1], in_wave(9, latch(site.ns, "typo"))]
    job = site.apply(*(draft if is_draft else manifests), via=proxy, ZTP_MAX_WORKERS=1, **WAVES)
    eventually(
        lambda: (
            not job.is_running
            or job.has_decided
            or job.said("ProgressNotRecorded")
            or job.said("typo: waiting")
        )
    )
    job.kill()
    proxy.heal()
    return bool(has_struck)


def retry(site, proxy, manifests, event):
    if event == "status reads fail":
        proxy.inject(STATUS_READS, SERVER_ERROR, times=3)
    site.apply(*manifests, via=proxy, **WAVES).exits(0)


@pytest.mark.parametrize("event", EVENTS)
@pytest.mark.parametrize("seed", range(int(os.environ.get("LAB_KILL_SEEDS", 1))))
def test_killed_after_any_write_it_makes_the_writes_of_an_unbroken_run(plane, api, seed, event):
    account = plane.account()
    site = Site(plane, account)
    unbroken = site.apply(*draw_payload(api, Random(seed), site.ns)[0], **WAVES).exits(0).stored_writes()
    for number in itertools.count(1):
        site = Site(plane, account)
        manifests, end_state = draw_payload(api, Random(seed), site.ns)
        with faults.Proxy(plane) as proxy:
            has_struck = run_until_killed(site, proxy, manifests, event, number)
            retry(site, proxy, manifests, event)
        assert {
            name: (api.get(o.configmap(name, site.ns)) or {}).get("data") for name in end_state
        } == end_state
        assert site.jobs[0].stored_writes() == unbroken, f"struck at write {number}"
        if not has_struck:
            assert number > len(unbroken) > 0
            break
