"""A Job of the payload never runs twice. The tests play its controllers, so that they choose when it ends."""

import json

import pytest

from tests.lab import objects as o
from tests.lab import proxy as faults
from tests.lab.waiting import eventually
from tests.record.payloads import (
    FOR_EVER,
    SERVER_ERROR,
    STATUS_WRITES,
    WAVES,
    end,
    finish,
    in_wave,
    latch,
    task,
)

EVENTS_LOST = ("^GET .*/jobs\\?.*fieldSelector.*watch=true", faults.watch_error(410, "Expired"), FOR_EVER)


def runs(site):
    return [name for verb, name in site.jobs[0].stored_writes() if verb == "create"]


def kill_at(site, proxy, pattern, is_stored):
    def kill(proxy, request):
        if is_stored:
            faults.lose_reply(proxy, request)
        eventually(lambda: site.jobs)[0].process.kill()
        request.close_connection = True

    proxy.inject(pattern, kill)


def test_its_create_waits_for_the_record(site, api, proxy, ns):
    proxy.inject(STATUS_WRITES, SERVER_ERROR, times=FOR_EVER)
    job = site.apply(task(ns), via=proxy)
    job.logs("ProgressNotRecorded", "task")
    assert job.writes() == []
    proxy.heal()
    assert job.exits(0).stored_writes() == [("create", "task")]


@pytest.mark.parametrize(
    ("result", "code", "reason"), [("Complete", 0, "AlreadyExists"), ("Failed", 1, "JobFailed")]
)
def test_one_that_ends_while_the_pod_is_away_gets_its_verdict(site, api, ns, result, code, reason):
    site.apply(job := task(ns, wait="ready")).reaches("NotReady").kill()
    end(api, job, result)
    for _ in range(2):
        assert site.start().exits(code).reasons == {"task": reason}
    assert runs(site) == ["task"]


def test_it_fails_if_the_server_has_forgotten_its_end(site, api, proxy, ns):
    site.apply(job := task(ns, wait="ready")).reaches("NotReady").kill()
    end(api, job)
    proxy.inject(*EVENTS_LOST)
    row = site.start(via=proxy).exits(1).rows["task"]
    assert (row["reason"], runs(site)) == ("Disappeared", ["task"])
    assert "how it ended cannot be known" in row["message"]


@pytest.mark.parametrize("is_stored", [True, False])
def test_a_kill_at_its_create_leaves_one_run(site, api, proxy, ns, is_stored):
    kill_at(site, proxy, "^POST .*/jobs", is_stored)
    site.apply(job := task(ns), via=proxy).wait()
    if is_stored:
        end(api, job)
    site.start().exits(0)
    assert runs(site) == ["task"]


@pytest.mark.parametrize(("ttl", "code"), [(3600, 0), (0, 1)])
def test_without_events_only_its_ttl_can_show_that_it_never_ran(site, proxy, ns, ttl, code):
    kill_at(site, proxy, "^POST .*/jobs", is_stored=False)
    site.apply(task(ns, ttl=ttl), via=proxy).wait()
    proxy.inject(*EVENTS_LOST)
    site.start(via=proxy).exits(code)
    assert runs(site) == ([] if code else ["task"])


def test_one_that_was_refused_is_known_not_to_have_run(site, api, proxy, ns):
    job = site.apply(task(late := o.unique("late"))).reaches("NamespaceMissing")
    eventually(lambda: "refused" in job.result["record"])
    job.kill()
    api.create(o.namespace(late))
    proxy.inject(*EVENTS_LOST)
    site.start(via=proxy).exits(0)
    assert runs(site) == ["task"]


def test_two_of_one_name_on_one_line_are_two_jobs(site, api, ns):
    jobs = [task(ns), task(late := o.unique("late"))]
    site.payload(**{"list.json": json.dumps({"apiVersion": "v1", "kind": "List", "items": jobs})})
    first = site.start().reaches("Created").reaches("NamespaceMissing")
    first.kill()
    end(api, jobs[0])
    api.create(o.namespace(late))
    site.start().exits(0)
    assert [bool(api.get(job)) for job in jobs] == [False, True]


@pytest.mark.parametrize("second", [{}, {"wait": "ready"}, {"on_existing": "extend", "wait": "ready"}])
def test_a_later_wave_does_not_run_it_again(site, api, ns, second):
    job = task(ns)
    run = site.apply(in_wave(1, job), in_wave(2, latch(ns)), in_wave(3, job, **second), **WAVES)
    run.reaches("NotCreatedYet")
    end(api, job)
    api.create(o.configmap("latch", ns))
    run.exits(0)
    site.start(**WAVES).exits(0)
    assert runs(site) == ["task"]


@pytest.mark.parametrize("ttl", [0, None])
def test_a_corrected_payload_runs_it_again_only_if_its_spec_has_changed(site, api, proxy, ns, ttl):
    job = task(ns, ttl=ttl, wait="ready")
    first = site.apply(job).reaches("NotReady")
    end(api, job)
    first.exits(0)
    proxy.inject(*EVENTS_LOST)
    job["metadata"]["labels"] = {"new": "label"}
    site.apply(o.configmap("new", ns), job, via=proxy).exits(0)
    assert runs(site) == ["new", "task"]
    job["spec"]["backoffLimit"] = 1
    site.apply(job).reaches("NotReady")
    assert runs(site) == ["new", "task", "task"]


def test_deleting_a_failed_job_that_has_no_ttl_asks_for_another_run(site, api, ns):
    first = site.apply(job := task(ns, ttl=None, wait="ready")).reaches("NotReady")
    end(api, job, "Failed")
    assert first.exits(1).reasons == {"task": "JobFailed"}
    second = site.start().reaches("NotReady")
    end(api, job)
    second.exits(0)


@pytest.mark.parametrize(("result", "code"), [("Complete", 0), ("Failed", 1)])
def test_the_end_of_the_job_before_a_correction_is_not_the_corrected_ones(site, api, ns, result, code):
    first = site.apply(job := task(ns, ttl=3600, wait="ready")).reaches("NotReady")
    finish(api, job, result)
    first.exits(code)
    job["spec"]["template"]["spec"]["containers"][0]["image"] = "corrected"
    site.apply(job).exits(code)
    api.delete(job)
    site.start().reaches("NotReady")
    assert runs(site) == ["task", "task"]


def test_a_later_copy_knows_the_run_of_this_versions_variant(site, api, install, ns):
    install.begin()
    other = task(ns, cluster_version="<1.0")
    other["spec"]["backoffLimit"] = 1
    job = task(ns, cluster_version=">=1.0")
    later = in_wave(3, task(ns), wait="ready")
    run = site.apply(in_wave(1, other), in_wave(1, job), in_wave(2, latch(ns)), later, **WAVES)
    run.reaches("NotCreatedYet")
    end(api, job)
    api.create(o.configmap("latch", ns))
    run.exits(0)
    assert runs(site) == ["task"]


def test_after_a_removal_it_runs_again(site, api, ns):
    first = site.apply(job := task(ns, ttl=None, wait="ready")).reaches("NotReady")
    finish(api, job)
    first.exits(0)
    site.start(ZTP_MANAGEMENT_STATE="Removed").exits(0)
    site.start().reaches("NotReady")
    assert runs(site) == ["task", "task"]
