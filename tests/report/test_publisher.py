"""The status ConfigMap under faults, retries and two pods at once."""

import re
import time

import pytest

from tests.lab import objects as o
from tests.lab import proxy as faults
from tests.lab.job import DRIVEN, STILL, patched
from tests.lab.waiting import eventually


def test_the_final_write_outlasts_a_spell_of_errors(site, proxy, ns):
    errors = proxy.inject("ztp-apply-status", faults.refuse(500, "InternalError", "no leader"), times=25)
    assert site.apply(o.configmap("c", ns), via=proxy).exits(0).result["result"] == "Succeeded"
    assert len(errors.hits) == 25


def test_it_is_written_again_if_deleted_during_a_stuck_run(site, api, ns):
    job = site.apply(o.configmap("c", "never-there"), ZTP_ABORT_INTERVAL="200ms")
    eventually(lambda: job.states == {"c": "Waiting"})
    assert (job.result["result"], job.result["reason"]) == ("Running", "NamespaceMissing")
    assert job.result["message"].startswith("ConfigMap never-there/c: namespace never-there does not exist")
    api.delete(o.configmap("ztp-apply-status", ns))
    eventually(lambda: job.states == {"c": "Waiting"})


@pytest.mark.parametrize("stalled", ["GET .*ztp-post-provision", "GET /api/v1$"])
def test_a_retry_that_is_cut_short_keeps_the_earlier_rows(site, proxy, ns, stalled):
    first = site.apply(o.configmap("good", ns), o.configmap("Invalid", ns), ZTP_REJECT_TIMEOUT="0s").exits(1)
    before = first.status
    held = proxy.inject(stalled, lambda proxy, _: proxy.closing.wait(), times=100)
    retry = site.start(via=proxy, command=STILL)
    eventually(lambda: held.hits)
    retry.advance(1)  # any longer, and the stall itself is the news
    eventually(lambda: retry.result["result"] == "Running")
    retry.process.terminate()
    after = retry.exits(1).status
    assert (after["result"], after["reason"], after["endedBy"]) == ("Failed", "Invalid", "Interrupted")
    assert [after[key] for key in ("objects", "counts", "payloadHash")] == [
        before[key] for key in ("objects", "counts", "payloadHash")
    ]


def test_an_old_pod_does_not_write_over_a_newer_ones_result(site, ns):
    old = site.apply(o.configmap("c", "never-there"), command=STILL)
    old.hurry_until(lambda: old.states == {"c": "Waiting"})
    result = site.apply(o.configmap("c", ns)).exits(0).result
    old.process.terminate()
    assert old.exits(1).result == result
    assert old.said("a newer run has written the status")


def test_a_status_from_the_future_is_replaced(site, api, ns):
    """NTP can step the clock back between two pods."""
    mark = {"ztp-apply/run-started": str(time.time() + 3600)}
    api.create(o.configmap("ztp-apply-status", ns, annotations=mark, data={"status.json": "[]"}))
    assert site.apply(o.configmap("c", ns)).exits(0).result["result"] == "Succeeded"


BROKEN_INTERIM_WRITE = patched({"report.publisher.Publisher._write_interim": "type(None)"})


def test_a_bug_in_an_interim_write_does_not_end_the_run(site, api):
    job = site.apply(o.configmap("c", late := o.unique("late")), command=BROKEN_INTERIM_WRITE)
    job.says("cannot write the status ConfigMap", "unexpected TypeError")
    api.create(o.namespace(late))
    assert job.exits(0).result["result"] == "Succeeded"


def test_a_timeout_inside_a_stall_says_that_requests_go_unanswered(site, proxy, ns):
    stalled = proxy.inject("^POST", lambda proxy, _: proxy.closing.wait())
    job = site.apply(o.configmap("c", ns), via=proxy, command=STILL, ZTP_TIMEOUT="1h")
    eventually(lambda: stalled.hits)
    job.advance(3600)
    status = job.exits(1).status
    assert (status["reason"], status["endedBy"]) == ("ServerUnreachable", "TimedOut")
    assert "requests go unanswered" in status["message"]


def test_a_run_without_a_payload_does_not_claim_the_earlier_ones_work(site, ns):
    site.apply(o.configmap("c", ns)).exits(0)
    job = site.start(ZTP_MANIFEST_DIR="/nonexistent").exits(1)
    assert (job.status["reason"], job.rows, job.status["payloadHash"]) == ("PayloadRefused", {}, None)


def test_a_success_stays_until_a_retry_sees_something_against_it(site, api, install, proxy, ns):
    succeeded = site.apply(settings := o.configmap("c", ns)).exits(0).result
    install.finish()
    proxy.inject("/configmaps/c\\b|^POST", faults.plain(429, "Too many requests"), times=10**6)
    assert site.start_gated(via=proxy).exits(1).result == succeeded
    api.delete(settings)
    assert site.start_gated().exits(1).result["reason"] == "NotInPlace"


def test_times_carry_over_a_retry_and_the_short_keys_name_the_cause(site, api, ns):
    waves = [
        o.configmap("a", ns),
        o.configmap("b", late := o.unique("late"), annotations={"ztp-apply/wave": "5"}),
    ]
    first = site.apply(*waves, ZTP_WAVES="true", command=DRIVEN).reaches("NamespaceMissing")
    before, stuck = first.status, first.result
    assert [stuck.get(key) for key in ("object", "progress", "seconds")] == [
        f"ConfigMap {late}/b",
        "1/2",
        None,
    ]
    assert [(w["wave"], bool(w["endTime"])) for w in before["waves"]] == [(0, True), (5, False)]
    first.kill()
    retry = site.start(ZTP_WAVES="true")
    eventually(lambda: (retry.status["tries"], retry.result["reason"]) == (2, "NamespaceMissing"))
    api.create(o.namespace(late))
    after = retry.exits(0).status
    assert (after["firstStartTime"], after["waves"][0]) == (before["startTime"], before["waves"][0])
    assert after["waves"][1]["startTime"] == before["waves"][1]["startTime"]
    assert all(row["startTime"] <= row["endTime"] for row in (*after["objects"], *after["waves"]))
    assert re.search(rf"(?m)^wave 5 +\|[ #]+\| +\S+  ConfigMap {late}/b$", retry.result["summary"])
    assert retry.result["seconds"].isdigit()
