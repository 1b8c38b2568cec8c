"""`wait: status`, `on-missing: wait`, manifests without a name, and `soak`."""

import threading

import pytest

from tests.lab import objects as o
from tests.lab import proxy as faults
from tests.lab.job import DRIVEN
from tests.lab.waiting import eventually
from ztp_apply.done.rules.declared import shortfall

STATUS = {"ztp-apply/wait": "status"}
OTHERS = {"ztp-apply/on-missing": "wait"}
SOAK = {"ztp-apply/soak": "10m"}
SYNCED = {"sync": "Succeeded"}
BUSY = {"sync": "InProgress"}


@pytest.fixture
def widget(site, api, ns):
    api.create(o.crd(site.group))
    return lambda name, **extra: o.widget(site.group, name, ns, **extra)


def without(obj, key):
    return {k: v for k, v in obj.items() if k != key}


def nameless(obj):
    return obj | {"metadata": without(obj["metadata"], "name")}


UPDATED = {"type": "Updated", "status": "True"}
NOT_UPDATED = {"type": "Updated", "status": "False"}


@pytest.mark.parametrize(
    ("declared", "live", "message"),
    [
        (
            {"conditions": [UPDATED]},
            {"conditions": [{"type": "Other"}, NOT_UPDATED | {"reason": "Draining", "message": "0 of 1"}]},
            'condition Updated is "False", not "True" (Draining: 0 of 1)',
        ),
        (
            {"conditions": [UPDATED]},
            {"conditions": [NOT_UPDATED]},
            'condition Updated is "False", not "True"',
        ),
        ({"conditions": [UPDATED]}, {}, "condition Updated is not reported yet"),
        (
            {"conditions": [UPDATED | {"reason": "Done"}]},
            {"conditions": [UPDATED]},
            'the reason of condition Updated is absent, not "Done"',
        ),
        (
            {"inputConditions": [UPDATED]},
            {"inputConditions": [NOT_UPDATED]},
            'condition Updated in status.inputConditions is "False", not "True"',
        ),
        ({"conditions": [{"status": "True"}]}, {}, 'status.conditions has no entry like {"status": "True"}'),
        (
            {"ports": [{"name": "a", "up": True}]},
            {"ports": [{"name": "a", "up": False}]},
            "status.ports[0].up is false, not true (a)",
        ),
    ],
)
def test_a_condition_is_named_by_its_type(declared, live, message):
    assert shortfall({"status": declared}, {"status": live}) == message


def test_a_declared_status_is_awaited_and_never_written(site, api, widget):
    wanted = {"conditions": [{"type": "Valid", "status": "True"}], "errors": 0, "size": "1Gi"}
    job = site.apply(one := widget("one", annotations=STATUS, status=wanted))
    job.reaches("NotAsDeclared", "one")
    assert "status is absent" in job.rows["one"]["message"]
    assert "status" not in api.get(one)
    other = {"type": "Other", "status": "True"}
    api.set_status(one, {"conditions": [other, {"type": "Valid", "status": "False", "message": "no output"}]})
    job.logs("NotAsDeclared", naming="no output")
    api.set_status(one, {"conditions": [other, {"type": "Valid", "status": "True"}], "size": "1024Mi"})
    assert job.exits(0).states == {"one": "Created"}
    assert len(job.writes()) == 1


def test_the_status_from_before_a_merge_does_not_count(site, api, widget):
    api.create(one := widget("one", status=SYNCED | {"observedGeneration": 1}))
    job = site.apply(
        widget("one", annotations=STATUS, spec={"size": 2}, status=SYNCED), ZTP_ON_EXISTING="merge"
    )
    job.reaches("NotReady", "one")
    assert "has not seen this generation" in job.rows["one"]["message"]
    api.set_status(one, {"observedGeneration": 2})
    assert job.exits(0).states == {"one": "Merged"}


def test_what_others_make_is_awaited_and_then_handled_as_usual(site, api, widget):
    job = site.apply(
        widget("kept", annotations=OTHERS, spec={"size": 2}),
        widget("merged", annotations=OTHERS | {"ztp-apply/on-existing": "merge"}, spec={"size": 2}),
        without(widget("observed", annotations=OTHERS | STATUS, status=SYNCED), "spec"),
    )
    job.reaches("NotCreatedYet", times=3)
    for name in ("kept", "merged", "observed"):
        api.create(widget(name))
    job.reaches("NotAsDeclared", "observed")
    api.set_status(widget("observed"), SYNCED)
    assert job.exits(0).states == {"kept": "Differs", "merged": "Merged", "observed": "Unchanged"}
    assert [name for _, _, name in job.writes()] == ["merged"]


def test_one_that_its_operator_replaces_is_awaited_anew(site, api, widget):
    api.create(one := widget("one"))
    annotations = OTHERS | STATUS | {"ztp-apply/on-existing": "merge"}
    job = site.apply(widget("one", annotations=annotations, spec={"size": 2}, status=SYNCED))
    job.reaches("NotAsDeclared")
    api.delete(one)
    job.reaches("NotCreatedYet")
    api.create(one | {"status": SYNCED})
    job.exits(0)
    assert api.get(one)["spec"] == {"size": 2}


def test_without_a_name_any_one_must_match_all_that_is_declared(site, api, widget):
    annotations = OTHERS | {"ran.openshift.io/ztp-deploy-wave": "5"}
    job = site.apply(nameless(widget("", annotations=annotations, labels={"nic": "a"}, status=SYNCED)))
    job.reaches("NotCreatedYet")
    api.create(o.widget(site.group, "elsewhere", "default", labels={"nic": "a"}, status=SYNCED))
    for number in range(55):  # more than a page
        api.create(widget(f"far-{number}", spec={"size": 2}, labels={"nic": "b"}))
    api.create(near := widget("near", labels={"nic": "a"}, status=BUSY))
    job.logs("NotAsDeclared", naming="InProgress")
    assert job.said("near: status.sync")
    api.set_status(near, SYNCED)
    assert job.exits(0).writes() == []


def test_a_nameless_secret_matches_by_value_and_shows_none(site, api, ns):
    secret = o.obj("v1", "Secret", "token", ns, stringData={"key": "old"})
    api.create(secret)
    job = site.apply(nameless(o.obj("v1", "Secret", "", ns, OTHERS, stringData={"key": "new"})))
    (row,) = job.reaches("NotAsDeclared").rows.values()
    assert row["message"].endswith("the nearest is token: data.key differs")
    api.patch(secret, {"stringData": {"key": "new"}})
    job.exits(0)


def test_a_nameless_manifest_honours_ready(site, api, widget):
    api.create(widget("broken", status={"state": "Failed"}))
    job = site.apply(nameless(widget("", annotations=OTHERS | {"ztp-apply/wait": "ready"})))
    (row,) = job.reaches("Degraded").rows.values()
    assert "broken: its state is Failed" in row["message"]
    api.create(widget("sound", status={"state": "Ready"}))
    (row,) = job.exits(0).rows.values()
    assert "sound matches" in row["message"]


@pytest.mark.parametrize("is_seen", [True, False], ids=["at a look", "between two looks"])
def test_a_lapse_starts_a_soak_again(site, api, proxy, widget, ns, is_seen):
    api.create(one := widget("one", status=SYNCED))
    awaited = widget("one", annotations=OTHERS | STATUS | SOAK, status=SYNCED)
    clocks = (o.configmap(f"at-{n}", ns, annotations={"ztp-apply/soak": f"{n}s"}) for n in (500, 700))
    job = site.apply(awaited, nameless(awaited), *clocks, command=DRIVEN, via=proxy)
    job.reaches("Soaking", times=4)
    job.advance(500)
    job.reaches("Created", "at-500")
    if is_seen:
        api.set_status(one, BUSY)
        job.reaches("NotAsDeclared", times=2)
        api.set_status(one, SYNCED)
    else:
        proxy.inject("GET .*/widgets/one", faults.held_until(recovered := threading.Event()), times=1000)
        api.set_status(one, BUSY)
        api.set_status(one, SYNCED)
        recovered.set()
    job.says("waiting, Soaking", "done again", times=2)
    job.advance(200)
    job.reaches("Created", "at-700")
    eventually(lambda: sorted(job.reasons.values()) == ["Created", "Created", "Soaking", "Soaking"])
    job.hurry_until(step=25).exits(0)


def test_a_harmless_change_and_the_last_look_leave_a_soak_alone(site, api, widget):
    api.create(one := widget("one", status=SYNCED))
    job = site.apply(widget("one", annotations=STATUS | SOAK, status=SYNCED), command=DRIVEN)
    job.reaches("Soaking")
    job.advance(500)
    api.set_status(one, {"heartbeat": 1})
    job.advance(101)
    job.exits(0)


def test_a_slow_request_does_not_put_off_the_end_of_a_soak(site, api, proxy, widget):
    api.create(widget("one", status=SYNCED))
    soaked = widget("one", annotations=STATUS | SOAK, status=SYNCED)
    job = site.apply(soaked, command=DRIVEN, via=proxy, ZTP_TIMEOUT="655s")
    job.reaches("Soaking")
    eventually(lambda: any("watch=true" in line for _, line in proxy.seen))
    answered = threading.Event()
    slow = proxy.inject(r"/widgets\?fieldSelector=[^&]*$", faults.held_until(answered))
    job.advance(500)
    eventually(lambda: slow.hits)
    job.advance(101)
    answered.set()
    job.exits(0)


def test_a_change_whose_events_are_lost_starts_a_soak_again(site, api, proxy, widget):
    api.create(one := widget("one", status=SYNCED))
    proxy.inject("widgets.*fieldSelector.*watch=true", faults.drop)
    proxy.inject("widgets.*fieldSelector.*watch=true", faults.watch_error(410, "Expired"))
    job = site.apply(widget("one", annotations=STATUS | SOAK, status=SYNCED), via=proxy)
    job.reaches("Soaking")
    api.set_status(one, {"heartbeat": 1})
    job.says("Soaking", "done again")


def test_what_is_deleted_must_stay_away_for_its_soak(site, api, ns):
    api.create(unwanted := o.configmap("unwanted", ns, annotations={"ztp-apply/created-by": site.mark}))
    annotations = SOAK | {"ztp-apply/on-existing": "delete"}
    job = site.apply(o.configmap("unwanted", ns, annotations=annotations), command=DRIVEN)
    job.reaches("Soaking")
    api.create(unwanted)
    job.says("Soaking", "done again")
    job.advance(601)
    assert (job.exits(0).states, api.get(unwanted)) == ({"unwanted": "Deleted"}, None)


def test_a_dry_run_and_a_late_start_honour_them_all(site, api, install, widget):
    api.create(one := widget("one", status=BUSY))
    api.create(soaked := widget("soaked", status=SYNCED))
    site.payload(
        widget("one", annotations=STATUS, status=SYNCED),
        absent := widget("absent", annotations=OTHERS),
        nameless(widget("", annotations=OTHERS, status={"nodes": 1})),
        widget("soaked", annotations=STATUS | SOAK, status=SYNCED),
    )
    dry_run = site.start(ZTP_DRY_RUN="true").exits(0)
    assert (len(dry_run.said("skipped, CannotCheckYet")), dry_run.writes()) == (4, [])
    install.finish()
    late = site.start_gated(command=DRIVEN)
    late.reaches("Soaking")
    api.set_status(soaked, BUSY)
    assert list(late.exits(1).reasons.values()) == ["NotInPlace"] * 4
    api.create(absent)
    api.set_status(one, SYNCED | {"nodes": 1})
    api.set_status(soaked, SYNCED)
    late = site.start_gated(command=DRIVEN)
    late.reaches("Soaking")
    late.advance(601)
    assert late.exits(0).writes() == []
