"""Which sites need a person, and with what cause."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.lab import hub
from tests.lab.stand_ins.profiles import read
from tests.tools.site_reports import FAILED, NOW, SUCCEEDED, ago, job, report, stamp
from ztp_apply.model.objects import walk
from ztp_apply.tools.fleet.rules import views
from ztp_apply.tools.formats.manifest_work import TALM_JOB

NO_STATUS = {"available": "False"}
RUNS = {"active": 1, "ready": 1}
PENDING = {"active": 1, "ready": 0}
PAST_DEADLINE = {"failedAt": stamp(1), "failure": "DeadlineExceeded"}
OUT_OF_RETRIES = {"failedAt": stamp(1), "failure": "BackoffLimitExceeded", "failed": 11}
COMPLETE = {"completedAt": stamp(1)}


def running(minutes, reason="NotReady"):
    return {"result": "Running", "reason": reason, "message": "waiting", "since": stamp(minutes)}


def interrupted(minutes):
    return running(minutes) | {"result": "Failed"}


def outcome(**facts):
    """Return the site's result, reason and standing, and whether `--stuck-for 30m` fires."""
    site = report(**facts)
    fires = "fires" if site.is_stuck(1800, NOW) else "quiet"
    return f"{site.diagnosis.result} {site.diagnosis.reason} {site.standing} {fires}"


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        ({"imported": None}, "Unknown NotReported Silent quiet"),
        ({"imported": 29}, "Unknown NotReported Silent quiet"),
        ({"imported": 30}, "Unknown NotReported Silent fires"),
        ({"imported": 30, "connected": 1}, "Unknown NotReported Silent fires"),
        ({"imported": 30, "offline": 1}, "Unknown NotReported Silent fires"),
        ({"imported": 45, "created": 43, "offline": 1}, "Unknown NotReported Silent fires"),
        ({"work_created": 2}, "Unknown NotReported Silent quiet"),
        ({"work_created": None}, "Unknown NoManifestWork NotTracked quiet"),
        ({"reason": "AllSucceeded"}, "Unknown NotReported Silent fires"),
        ({"result": "succeeded"}, "Unknown UnknownResult Silent fires"),
        (NO_STATUS, "Unknown NoStatus Silent fires"),
        (NO_STATUS | SUCCEEDED, "Unknown NoStatus Silent fires"),
    ],
)
def test_silence_counts_from_the_import(facts, expected):
    assert outcome(**facts) == expected


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        (SUCCEEDED | {"offline": 99}, "Succeeded AllSucceeded Finished quiet"),
        (FAILED | {"since": stamp(0)}, "Failed CatalogUnavailable InTrouble fires"),
        (running(30), "Running NotReady UnderWay fires"),
        (running(29), "Running NotReady UnderWay quiet"),
        (running(29, "Degraded"), "Running Degraded InTrouble quiet"),
        (running(10) | {"offline": 5}, "Running NotReady Offline quiet"),
        (running(-600) | {"offline": 30}, "Running NotReady Offline fires"),
        ({"result": "Running", "reason": "Applying", "heard": 29}, "Running Applying UnderWay quiet"),
        ({"result": "Running", "reason": "Applying", "heard": 30}, "Running Applying UnderWay fires"),
    ],
)
def test_a_site_with_a_status_is_stuck_if_failed_unmoved_or_offline(facts, expected):
    assert outcome(**facts) == expected


@pytest.mark.parametrize(
    ("of_the_job", "expected"),
    [
        ({"available": "False"}, "Unknown JobMissing Silent fires"),
        ({"available": "False"} | RUNS, "Unknown JobMissing Silent fires"),
        ({"available": "Unknown"}, "Unknown NoStatus Silent fires"),
        ({}, "Unknown PodNotCreated Silent fires"),
        (PENDING, "Unknown PodNotStarted Silent fires"),
        (PENDING | {"failed": 3}, "Unknown PodFailing Silent fires"),
        (RUNS, "Unknown NoStatus Silent fires"),
        (COMPLETE, "Unknown NoStatus Silent fires"),
        (PAST_DEADLINE, "Failed DeadlineExceeded InTrouble fires"),
        (OUT_OF_RETRIES, "Failed BackoffLimitExceeded InTrouble fires"),
    ],
)
def test_the_job_tells_why_there_is_no_status(of_the_job, expected):
    assert outcome(**NO_STATUS, job=job(**of_the_job)) == expected


@pytest.mark.parametrize(
    ("status", "of_the_job", "expected"),
    [
        (running(5), RUNS, "Running NotReady UnderWay quiet"),
        (running(5), PENDING, "Running PodNotRunning InTrouble quiet"),
        (running(30), {"failed": 1}, "Running PodNotRunning InTrouble fires"),
        (running(30), {"available": "False"}, "Running JobMissing InTrouble fires"),
        (running(5), PAST_DEADLINE, "Failed DeadlineExceeded InTrouble fires"),
        (running(5), OUT_OF_RETRIES, "Failed BackoffLimitExceeded InTrouble fires"),
        (running(99), COMPLETE, "Succeeded JobCompleted FinishedWithWarnings quiet"),
        (FAILED, OUT_OF_RETRIES, "Failed CatalogUnavailable InTrouble fires"),
        (SUCCEEDED, OUT_OF_RETRIES, "Succeeded AllSucceeded Finished quiet"),
        (SUCCEEDED, {"available": "False"}, "Succeeded AllSucceeded Finished quiet"),
        # A reboot fails a try, and Kubernetes starts the next one.
        (interrupted(5), {"failed": 1}, "Failed NotReady UnderWay quiet"),
        (interrupted(30), {"failed": 1}, "Failed NotReady UnderWay fires"),
        (interrupted(5), OUT_OF_RETRIES, "Failed NotReady InTrouble fires"),
        (FAILED | {"since": stamp(0)}, RUNS, "Failed CatalogUnavailable InTrouble fires"),
        # A rerun under another name writes the status after the first Job has ended.
        (running(0), PAST_DEADLINE, "Running NotReady UnderWay quiet"),
        (FAILED | {"since": stamp(0)}, COMPLETE, "Failed CatalogUnavailable InTrouble fires"),
    ],
)
def test_the_job_corrects_a_status_that_its_pod_could_not(status, of_the_job, expected):
    assert outcome(**status, job=job(**of_the_job)) == expected


@pytest.mark.parametrize("position", [1, 2])
def test_of_two_jobs_the_one_that_exists_counts(position):
    work = hub.work("du-1", heard_at=ago(100), job=job(available="False"), **NO_STATUS)
    work["status"]["resourceStatus"]["manifests"].insert(position, job(name=TALM_JOB, **PENDING))
    assert f"the pod of Job {TALM_JOB} has not started" in report(work=work).diagnosis.message


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        (FAILED, "Failed CatalogUnavailable FinishedByTalm quiet"),
        (running(99) | {"offline": 40}, "Running NotReady FinishedByTalm quiet"),
        (NO_STATUS | {"job": job(**PENDING)}, "Unknown PodNotStarted FinishedByTalm quiet"),
        (SUCCEEDED, "Succeeded AllSucceeded Finished quiet"),
        ({"work_created": None}, "Unknown NoManifestWork NotTracked quiet"),
    ],
)
def test_ztp_done_ends_the_alarm(facts, expected):
    assert outcome(**facts, ztp_done=50) == expected


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        # The old install joined 120 minutes ago, and last reported 100 minutes ago.
        (SUCCEEDED | {"deployed": 1}, "Unknown Reinstalled Silent quiet"),
        (FAILED | {"deployed": 80, "offline": 75}, "Unknown Reinstalled Silent quiet"),
        (FAILED | {"created": 80, "imported": None}, "Unknown Reinstalled Silent quiet"),
        (SUCCEEDED | {"deployed": 80, "connected": 29}, "Unknown Reinstalled Silent quiet"),
        (SUCCEEDED | {"deployed": 80, "connected": 30}, "Unknown Reinstalled Silent fires"),
        (SUCCEEDED | {"deployed": 80, "heard": 5}, "Succeeded AllSucceeded Finished quiet"),
        (SUCCEEDED | {"deployed": 80, "since": stamp(5)}, "Succeeded AllSucceeded Finished quiet"),
        (SUCCEEDED | {"deployed": 80, "job": job(5, **PENDING)}, "Unknown NotReported Silent quiet"),
        (running(5) | {"deployed": 80, "job": job(**COMPLETE)}, "Running NotReady UnderWay quiet"),
        (FAILED | {"deployed": 80, "heard": 5, "ztp_done": 90}, "Failed CatalogUnavailable InTrouble fires"),
        # A hub that is restored from a backup creates every object anew, and hears the same result again.
        (
            SUCCEEDED | {"created": 9, "deployed": 9, "work_created": 10, "heard": 5, "since": stamp(999)},
            "Succeeded AllSucceeded Finished quiet",
        ),
        (
            FAILED | {"created": 9, "deployed": 9, "heard": 5, "ztp_done": 999},
            "Failed CatalogUnavailable FinishedByTalm quiet",
        ),
    ],
)
def test_nothing_of_an_earlier_install_is_taken_for_the_new_one(facts, expected):
    assert outcome(**facts) == expected


@pytest.mark.parametrize(
    ("keys", "warnings"),
    [
        ({"warnings": "FieldsDiffer,PoolPaused"}, ("FieldsDiffer", "PoolPaused")),
        # Release 0.2 has only the headline.
        ({"message": "Succeeded: 3 of 3 done (1 differs, 2 created)"}, ("FieldsDiffer",)),
        ({"message": "Succeeded: 3 of 3 done (3 created); 1 warning"}, ("Warning",)),
        ({"message": "Succeeded: 3 of 3 done (3 differs); 2 warnings"}, ("FieldsDiffer", "Warning")),
    ],
)
def test_a_success_with_warnings_stands_apart_and_pages_nobody(keys, warnings):
    assert report(**SUCCEEDED | keys).warnings == warnings
    assert outcome(**SUCCEEDED | keys) == "Succeeded AllSucceeded FinishedWithWarnings quiet"


def test_the_states_of_a_real_work_agent(shared_data):
    sites = {path.stem: report(work=read(path)[0]) for path in (shared_data / "hub-states").glob("*.yaml")}
    assert {state: site.diagnosis[:2] for state, site in sites.items()} == {
        "not-imported": ("Unknown", "NotReported"),
        "no-status-yet": ("Unknown", "NoStatus"),
        "running": ("Running", "Applying"),
        "failed": ("Failed", "KindNotServed"),
        "succeeded": ("Succeeded", "AllSucceeded"),
    }
    assert sites["succeeded"].diagnosis.message == "Succeeded: 2 of 2 done (2 created)"


@given(st.data())
def test_no_malformed_report_is_a_crash_or_a_success(data):
    work = hub.work("du-1", heard_at=ago(9), job=job(**PAST_DEADLINE), **running(5))
    *parents, last = data.draw(st.sampled_from([path for path, _ in walk(work["status"])]))
    holder = work["status"]
    for step in parents:
        holder = holder[step]
    odd = [None, 7, "", "\x1b[2J", "9999-12-31T23:59:59-23:00", "0001-01-01T00:00:00", [], [7], {}]
    holder[last] = data.draw(st.sampled_from(odd))
    site = report(work=work)
    assert views.fleet_as_json([site])["sites"][0]["result"] != "Succeeded"
    assert all(
        line.isprintable() for line in views.site_as_lines(site, NOW) + views.fleet_as_lines([site], NOW)
    )
