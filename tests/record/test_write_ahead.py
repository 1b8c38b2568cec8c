"""A write that is unsafe to repeat waits for the record. Every other write goes on without it."""

import json
import re
import signal
import threading

import pytest

from tests.lab import objects as o
from tests.lab import proxy as faults
from tests.lab.job import DRIVEN
from tests.lab.waiting import PATIENCE, eventually
from tests.record.payloads import (
    FOR_EVER,
    FORBIDDEN,
    SERVER_ERROR,
    STATUS_READS,
    STATUS_WRITES,
    WAVES,
    in_wave,
    latch,
    replaced_claim,
    uid,
)


@pytest.fixture
def claim(api, ns):
    """The old object, which the payload replaces."""
    return api.create(o.configmap("claim", ns, data={"key": "old"}))


@pytest.fixture
def half_done(site, api, ns, claim):
    """A try has replaced the claim, and was killed in wave 3. Gives the new claim's UID."""
    site.apply(*replaced_claim(ns), **WAVES).reaches("NotCreatedYet").kill()
    assert uid(api, claim) not in (None, claim["metadata"]["uid"])
    return uid(api, claim)


def finish(job, api, ns):
    api.create(o.configmap("latch", ns))
    return job.exits(0)


@pytest.mark.parametrize(
    ("fault", "remedy"), [(SERVER_ERROR, "check the API server"), (FORBIDDEN, "grant the Job get")]
)
def test_it_waits_while_the_status_cannot_be_written(site, api, proxy, ns, claim, fault, remedy):
    proxy.inject(STATUS_WRITES, fault, times=FOR_EVER)
    job = site.apply(*replaced_claim(ns), in_wave(1, o.configmap("lasting", ns)), via=proxy, **WAVES)
    job.says("claim: ", "ProgressNotRecorded", remedy)
    eventually(lambda: api.get(o.configmap("lasting", ns)))
    assert api.get(claim) == claim
    proxy.heal()
    finish(job, api, ns)


def test_a_wait_without_a_name_holds_the_wave_that_takes_its_match_away(site, api, proxy, ns, claim):
    proxy.inject(STATUS_WRITES, SERVER_ERROR, times=FOR_EVER)
    nameless = in_wave(1, o.configmap(None, ns, data=claim["data"]), on_missing="wait")
    deletion = in_wave(2, o.configmap("claim", ns), on_existing="delete")
    job = site.apply(nameless, deletion, via=proxy, **WAVES)
    job.logs("ProgressNotRecorded", naming="any ConfigMap")
    assert api.get(claim) == claim
    proxy.heal()
    job.exits(0)


def test_a_retry_that_cannot_tell_whether_it_took_the_match_away_says_so(site, api, proxy, ns, claim):
    nameless = in_wave(1, o.configmap(None, ns, data=claim["data"]), on_missing="wait")
    deletion = in_wave(2, o.configmap("claim", ns), on_existing="delete")
    site.apply(nameless, deletion, **WAVES).exits(0)
    proxy.inject(STATUS_READS, FORBIDDEN, times=FOR_EVER)
    retry = site.start(via=proxy, **WAVES)
    retry.says("any ConfigMap", "ProgressNotRecorded", "grant the Job get")
    proxy.heal()
    retry.exits(0)


def test_the_final_check_does_not_wait_for_it(site, api, proxy, ns, claim):
    def let_no_more_through(proxy, request):
        proxy.inject(STATUS_WRITES, SERVER_ERROR, times=FOR_EVER)
        faults.relay(proxy, request)

    proxy.inject(f"^POST .*/{ns}/configmaps", let_no_more_through)
    delete, create, _ = replaced_claim(ns)
    job = site.apply(delete, create, via=proxy, **WAVES)
    eventually(lambda: job.has_decided, lambda: job.log)
    proxy.heal()
    job.exits(0)


def test_the_later_copy_waits_too(site, api, proxy, ns, claim):
    def break_the_status(proxy, request):
        proxy.inject(STATUS_WRITES, SERVER_ERROR, times=FOR_EVER)
        faults.relay(proxy, request)

    proxy.inject("^DELETE", break_the_status)
    job = site.apply(*replaced_claim(ns), via=proxy, **WAVES)
    job.logs("ProgressNotRecorded", "claim")
    job.kill()
    assert not api.get(claim)
    finish(site.start(**WAVES), api, ns)
    assert job.stored_writes() == [("create", "claim"), ("delete", "claim")]


def test_two_merges_of_one_field_wait_but_merges_that_agree_do_not(site, api, proxy, ns):
    def merge(wave, name, **data):
        return in_wave(wave, o.configmap(name, ns, data=data), on_existing="merge")

    proxy.inject("ztp-apply-status", FORBIDDEN, times=FOR_EVER)
    site.apply(merge(1, "agreed", a="1"), merge(2, "agreed", a="1", b="2"), via=proxy, **WAVES).exits(0)
    job = site.apply(merge(1, "changed", a="1"), merge(2, "changed", a="2"), via=proxy, **WAVES)
    job.logs("ProgressNotRecorded", "changed")
    assert job.writes() == []


@pytest.mark.parametrize("fault", [SERVER_ERROR, FORBIDDEN, faults.drip])
def test_a_payload_of_lasting_objects_never_waits_for_it(site, api, proxy, ns, fault):
    proxy.inject("ztp-apply-status", fault, times=FOR_EVER)
    objects = [in_wave(1, o.configmap("first", ns)), in_wave(2, o.batch_job("kept", ns))]
    site.apply(*objects, via=proxy, **WAVES)
    eventually(lambda: all(map(api.get, objects)))


@pytest.mark.parametrize("fault", [SERVER_ERROR, FORBIDDEN])
def test_a_retry_that_cannot_read_it_waits_and_leaves_it_whole(site, api, proxy, ns, claim, half_done, fault):
    proxy.inject(STATUS_READS, fault, times=FOR_EVER)
    before = site.jobs[0].result
    retry = site.start(via=proxy, command=DRIVEN, **WAVES)
    retry.logs("ProgressNotRecorded", "claim")
    retry.advance(600)
    seen = len(proxy.seen)
    eventually(lambda: len(proxy.seen) > seen + 2)
    assert retry.result == before
    proxy.heal()
    finish(retry, api, ns)
    assert uid(api, claim) == half_done


@pytest.mark.parametrize(
    "trouble",
    [{"CONFIGMAP_NAME": "missing", "ZTP_TIMEOUT": "1s"}, {"ZTP_MANIFEST_DIR": "/nonexistent"}],
    ids=["no ConfigMap", "no folder"],
)
def test_a_try_without_the_payload_keeps_the_record(site, api, ns, claim, half_done, trouble):
    site.start(**trouble).exits(1)
    finish(site.start(**WAVES), api, ns)
    assert uid(api, claim) == half_done


def test_so_does_a_try_with_another_payload(site, api, ns, claim, half_done):
    site.apply(o.configmap("other", ns)).exits(0)
    finish(site.apply(*replaced_claim(ns), **WAVES), api, ns)
    assert uid(api, claim) == half_done


@pytest.mark.parametrize("text", ["{", json.dumps({"version": 2})])
def test_a_record_that_cannot_be_understood_is_kept_until_it_is_mended(site, api, ns, claim, half_done, text):
    status = o.configmap("ztp-apply-status", ns)
    whole = api.get(status)["data"]["record"]
    api.patch(status, {"data": {"record": text}})
    retry = site.start(ZTP_ABORT_INTERVAL="200ms", **WAVES).reaches("ProgressNotRecorded")
    assert retry.result["record"] == text
    api.patch(status, {"data": {"record": whole}})
    finish(retry, api, ns)
    assert uid(api, claim) == half_done


def test_turning_the_status_off_starts_afresh(site, api, ns, claim, half_done):
    api.create(o.configmap("latch", ns))
    site.start(ZTP_STATUS_CONFIGMAP="", **WAVES).exits(0)
    assert uid(api, claim) not in (None, half_done)


def test_a_status_that_is_deleted_during_the_run_is_written_again_first(site, api, ns, claim):
    job = site.apply(in_wave(0, latch(ns, "start")), *replaced_claim(ns), **WAVES).reaches("NotCreatedYet")
    api.delete(o.configmap("ztp-apply-status", ns))
    api.create(o.configmap("start", ns))
    job.reaches("NotCreatedYet", "latch").kill()
    made = uid(api, claim)
    finish(site.start(**WAVES), api, ns)
    assert uid(api, claim) == made


def test_an_older_pod_writes_nothing_after_a_newer_one_has_taken_over(site, api, proxy, ns, claim):
    api.create(o.configmap("latch", ns))
    slow_read = proxy.inject("^GET .*/configmaps/claim", faults.held_until(go_on := threading.Event()))
    old = site.apply(*replaced_claim(ns), via=proxy, **WAVES)
    eventually(lambda: slow_read.hits)
    old.process.send_signal(signal.SIGSTOP)
    result = site.start(**WAVES).exits(0).result
    made = uid(api, claim)
    go_on.set()
    old.process.send_signal(signal.SIGCONT)
    assert "a newer pod has taken over" in old.exits(1).termination_message
    assert (uid(api, claim), old.result) == (made, result)


def test_an_older_pod_does_not_create_on_a_stale_answer(site, api, proxy, ns):
    """The server has said that the record is the old pod's, but that answer arrives after the takeover."""

    def answer_late(proxy, request):
        with proxy.upstream(request) as (response, headers):
            has_asked.set()
            go_on.wait(PATIENCE)
            request.reply(response.status, response.read(), headers)

    has_asked, go_on, helper = threading.Event(), threading.Event(), o.configmap("helper", ns)
    proxy.choose = lambda line: answer_late if re.search(STATUS_READS, line) and api.get(status) else None
    status = o.configmap("ztp-apply-status", ns)
    copies = in_wave(1, helper), in_wave(2, helper, on_existing="delete")
    old = site.apply(*copies, via=proxy, command=DRIVEN, **WAVES)
    eventually(has_asked.is_set)
    old.process.send_signal(signal.SIGSTOP)
    site.start(**WAVES).exits(0)
    old.advance(10)
    go_on.set()
    old.process.send_signal(signal.SIGCONT)
    old.exits(1)
    assert old.stored_writes() == [("create", "helper"), ("delete", "helper")]


def test_another_jobs_status_is_no_retry(site, api, ns):
    """Two Jobs with payloads of their own may have been given one status. Both still apply theirs."""
    first = site.apply(latch(ns), ZTP_ABORT_INTERVAL="200ms").reaches("NotCreatedYet")
    api.create(o.configmap("second", ns, data={"c.yaml": o.to_yaml(o.configmap("c", ns))}))
    result = site.start(CONFIGMAP_NAME="second").exits(0).result
    assert finish(first, api, ns).result == result
