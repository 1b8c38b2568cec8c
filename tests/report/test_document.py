"""The verdict, and the status ConfigMap's format."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ztp_apply.model.outcome import Cause, Outcome, Reason, State
from ztp_apply.payload.findings import Place
from ztp_apply.payload.manifest import Manifest, Payload
from ztp_apply.report.document import Conditions, Snapshot, render
from ztp_apply.report.earlier import EarlierStatus
from ztp_apply.report.summary import Wave, timeline
from ztp_apply.status import Span, StatusMap

RELEASED = Path(__file__).with_name("status-v1.json")
TIMED_OUT = Cause(Reason.TIMED_OUT, "too late")


def status_of(*outcomes):
    status = StatusMap()
    status.is_confirmed = True
    manifests = [
        Manifest(Place(f"key-{n}", 1), "v1", "ConfigMap", "ns", f"c{n}") for n in range(len(outcomes))
    ]
    status.fill(Payload(manifests, [], "sha256:0", {}))
    for index, outcome in enumerate(outcomes):
        status.record(index, outcome)
    return status


def rendered(status):
    verdict, conditions = status.verdict(TIMED_OUT), Conditions()
    conditions.set("Succeeded", str(verdict.succeeded), verdict.cause, 60)
    return render(Snapshot(0, 60, verdict.cause, verdict, "sha256:0", conditions.snapshot(), status.rows))


@given(st.lists(st.sampled_from(State), max_size=6))
def test_success_needs_every_row(states):
    verdict = status_of(*(Outcome(state, Reason.QUEUED) for state in states)).verdict(TIMED_OUT)
    assert verdict.succeeded == {"Pending", "Waiting", "Failed"}.isdisjoint(states)


def test_no_payload_is_no_success():
    assert StatusMap().verdict(TIMED_OUT) == (False, TIMED_OUT, TIMED_OUT)


@pytest.mark.parametrize(
    ("rows", "reason"),
    [
        ("Waiting:Forbidden Waiting:Forbidden Failed:Invalid", "Invalid"),
        ("Waiting:KindNotServed Waiting:KindNotServed Waiting:Forbidden", "Forbidden"),
        ("Waiting:Forbidden Waiting:ApprovalRequired Waiting:ApprovalRequired", "ApprovalRequired"),
        ("Waiting:ApprovalRefused Waiting:ApprovalRequired Waiting:ApprovalRequired", "ApprovalRefused"),
        ("Created:Created Pending:Queued", "TimedOut"),
    ],
)
def test_the_runs_reason_is_the_cause_rather_than_its_symptoms(rows, reason):
    outcomes = (Outcome(State(row.split(":")[0]), Reason(row.split(":")[1])) for row in rows.split())
    assert status_of(*outcomes).verdict(TIMED_OUT).cause.reason == reason


def test_a_transition_time_moves_only_with_the_status():
    conditions, times = Conditions(), []
    for now, status, reason in [
        (0, "False", Reason.FORBIDDEN),
        (60, "False", Reason.THROTTLED),
        (120, "True", Reason.STARTED),
    ]:
        conditions.set("Started", status, Cause(reason, ""), now)
        times.append(conditions.snapshot()[0]["lastTransitionTime"][-6:])
    assert times == ["00:00Z", "00:00Z", "02:00Z"]


def test_the_worst_case_fits_a_configmap():
    data = rendered(status_of(*[Outcome(State.WAITING, Reason.INVALID, '\U0001f600"\x00' * 1000)] * 10_000))
    assert sum(len(text.encode()) for text in data.values()) < 2**20
    assert json.loads(data["status.json"])["omittedObjects"] > 0


def test_format_version_1_stays_as_released():
    """Pipelines parse this. Keys may be added to it; none may go or change its meaning."""
    status = status_of(Outcome(State.CREATED, Reason.CREATED), Outcome(State.WAITING, Reason.FORBIDDEN, "no"))
    released = json.loads(RELEASED.read_text())
    assert only_keys_of(released, json.loads(rendered(status)["status.json"])) == released


def only_keys_of(model, value):
    if isinstance(model, dict):
        return {key: only_keys_of(model[key], value[key]) for key in model}
    if isinstance(model, list):
        return [only_keys_of(*pair) for pair in zip(model, value, strict=True)]
    return value


def test_a_released_status_is_read_whole():
    earlier = EarlierStatus.read({"status.json": RELEASED.read_text()})
    early_end = Snapshot(0, 60, TIMED_OUT, None, None, [], [])
    kept, released = (
        json.loads(render(earlier.merge_into(early_end))["status.json"]),
        json.loads(RELEASED.read_text()),
    )
    for key in ("objects", "counts", "payloadHash"):
        assert only_keys_of(released[key], kept[key]) == released[key]


def test_success_needs_the_final_check():
    status = status_of(Outcome(State.CREATED, Reason.CREATED))
    status.is_confirmed = False
    assert status.verdict(TIMED_OUT) == (False, TIMED_OUT, TIMED_OUT)


def test_a_wall_clock_that_has_stepped_back_between_tries_gives_no_negative_time():
    def snapshot(start, end):
        waves = (Wave(1, Span(start + 1, end), "ConfigMap ns/c"),)
        verdict = StatusMap().verdict(TIMED_OUT)
        return Snapshot(
            start, start + 9, TIMED_OUT, verdict, "a", [], [], waves=waves, whole=Span(start, start + 9)
        )

    data = render(EarlierStatus.read(render(snapshot(7200, None))).merge_into(snapshot(3600, 3605)))
    (wave,) = json.loads(data["status.json"])["waves"]
    assert (data["seconds"], wave["startTime"][11:], wave["endTime"][11:]) == ("9", "01:00:01Z", "01:00:05Z")


def test_the_timeline_has_a_bar_for_each_wave_with_its_slowest_object():
    waves = [Wave(2, Span(60, 180), "Subscription ns/s"), Wave(10, Span(180, None), "MachineConfigPool du")]
    assert timeline(waves, Span(0, None), now=300, tries=2) == [
        "TIMELINE: 5m, in 2 tries",
        "start    |######                        |       1m  waiting to start, and reading the payload",
        "wave 2   |      ############            |       2m  Subscription ns/s",
        "wave 10  |                  ###########>|       2m  MachineConfigPool du",
    ]
