"""Whatever happens: exit 0 only if everything succeeded, nothing created twice, and no hang."""

import itertools
import re
import signal
import sys
import threading

import pytest

from tests.lab import objects as o
from tests.lab import proxy as faults
from tests.lab.job import DRIVEN
from tests.lab.site import Site
from tests.lab.soak.creates import created_twice
from tests.lab.stand_ins.install import Install
from tests.lab.waiting import eventually


def test_the_server_is_killed_and_restarted_in_every_phase(fresh_plane):
    """No status can be written during an outage, so this test follows the log, whose length it checks too."""
    plane = fresh_plane
    api = plane.api
    install = Install(api)
    site = Site(plane, plane.account())
    restarts = itertools.count(1)
    many = [o.configmap(f"c{n}", site.ns) for n in range(1500)]

    def restart():
        count = next(restarts)
        plane.kill_server()
        job.says("the API server is not usable", times=count)
        plane.start_server()
        job.says("the API server is back", times=count)

    install.begin()
    job = site.start_gated(ZTP_MAX_WORKERS=4)
    job.reaches("WaitingForStart")
    restart()
    install.packageserver()
    job.reaches("ConfigMapMissing")
    restart()
    site.payload(*(o.widget(site.group, f"w{n}", site.ns) for n in range(60)), *many)
    eventually(lambda: api.get(many[20]))
    assert not api.get(many[-1])
    restart()
    eventually(lambda: len(job.said(": created")) + len(job.said(": unchanged")) == len(many))
    job.logs("NoProvider", times=60)
    lines_before = len(job.lines)
    restart()
    api.create(o.crd(site.group))
    job.exits(0)

    assert len(api.list("v1", "ConfigMap", site.ns)) == len(many) + 2
    assert len(job.said("ConfigMap", "waiting")) < 15
    assert len(job.lines) - lines_before < 60 + 15, job.lines[lines_before:]


def test_misleading_first_answers_are_not_final(site, api, proxy, ns):
    api.create(o.crd(site.group))
    denial = 'widgets is forbidden: User "job" cannot create resource "widgets"'
    answers = [
        proxy.inject(f"GET /apis/{site.group}/v1$", faults.plain(503, "starting", retry_after=5), times=2),
        proxy.inject("GET .*ztp-post-provision", faults.refuse(403, "Forbidden", denial)),
        proxy.inject("(POST|PATCH) .*widgets", faults.refuse(403, "Forbidden", denial), times=3),
        proxy.inject("(POST|PATCH) .*widgets", faults.plain(404, "404 page not found"), times=2),
    ]
    job = site.apply(o.widget(site.group, "w", ns), via=proxy, ZTP_REJECT_TIMEOUT="0s").exits(0)
    assert job.states == {"w": "Created"}
    assert all(len(answer.hits) == answer.times for answer in answers)


@pytest.mark.parametrize(
    "fault",
    [
        faults.drop,
        faults.lose_reply,
        faults.truncate,
        faults.plain(200, "<html>a captive portal</html>"),
        faults.plain(200, "{}"),
        faults.plain(400, "Bad Request"),
        faults.plain(502, "Bad Gateway"),
        faults.refuse(401, "Unauthorized", "Unauthorized"),
        faults.refuse(500, "InternalError", "etcdserver: leader changed"),
    ],
    ids=["dropped", "lost", "truncated", "html", "empty", "400", "502", "401", "500"],
)
def test_one_bad_reply_to_each_kind_of_request_is_survived(site, api, proxy, ns, fault):
    patterns = [
        "GET .*ztp-post-provision",
        "GET /api/v1$",
        "^POST",
        "GET /api/v1/namespaces\\?",
        "watch=true",
    ]
    injections = [proxy.inject(pattern, fault) for pattern in patterns]
    wanted = o.configmap("now", ns), o.configmap("later", late := o.unique("late"))
    job = site.apply(*wanted, via=proxy, ZTP_REJECT_TIMEOUT="0s", ZTP_MAX_WORKERS=1)
    eventually(lambda: all(injection.hits for injection in injections), lambda: job.log)
    api.create(o.namespace(late))
    job.exits(0)
    assert all(map(api.get, wanted))


def test_a_dripping_body_is_given_up_on(site, proxy, ns):
    dripped = proxy.inject("^POST", faults.drip)
    job = site.apply(o.configmap("c", ns), via=proxy, command=DRIVEN)
    eventually(lambda: dripped.hits)
    assert job.hurry_until(lambda: job.said("too slowly")).exits(0).states == {"c": "Created"}


def test_a_half_open_watch_is_noticed(site, api, proxy):
    silent = proxy.inject("/namespaces\\?.*watch=true", faults.half_open)
    job = site.apply(o.configmap("c", late := o.unique("late")), via=proxy, command=DRIVEN)
    eventually(lambda: silent.hits)
    api.create(o.namespace(late))
    job.advance(60)  # past the watch's end, and short of the row's own timer
    assert job.wait(patience=25) == 0


@pytest.mark.parametrize(("status", "reason"), [(410, "Expired"), (504, "Timeout")])
def test_what_arrives_during_a_watchs_error_is_not_missed(site, api, proxy, status, reason):
    def arrive_unseen(proxy, request):
        api.create(o.namespace(late))
        faults.watch_error(status, reason)(proxy, request)

    late = o.unique("late")
    error = proxy.inject("/namespaces\\?.*watch=true", arrive_unseen)
    site.apply(o.configmap("c", late), via=proxy).exits(0)
    assert error.hits


@pytest.mark.parametrize("pattern", ["^POST", "GET /api/v1$", "GET .*ztp-post-provision"])
def test_retry_after_is_honoured(site, proxy, ns, pattern):
    throttled = proxy.inject(pattern, faults.plain(429, "Too many requests", retry_after=2))
    site.apply(o.configmap("c", ns), via=proxy).exits(0)
    _, retried_at = [at for at, line in proxy.seen if re.search(pattern, line)][:2]
    assert retried_at - throttled.hits[0] >= 2


def test_a_frozen_server_is_outlasted(site, plane, api, ns):
    job = site.apply(o.configmap("c", late := o.unique("late")), ZTP_ABORT_INTERVAL="200ms")
    job.reaches("NamespaceMissing")
    with plane.frozen():
        # With the same status it would take over, and the first Job would stop.
        frozen_from_the_start = site.start(ZTP_STATUS_CONFIGMAP="second")
        frozen_from_the_start.logs("ServerUnreachable")
        job.ticks(job.ticks() + 2)
    api.create(o.namespace(late))
    job.exits(0)
    frozen_from_the_start.exits(0)


def test_sigterm_does_not_wait_for_a_frozen_server(site, plane, proxy, ns):
    posted = proxy.inject("^POST", faults.held_until(release := threading.Event()))
    job = site.apply(o.configmap("c", ns), via=proxy)
    eventually(lambda: posted.hits)
    with plane.frozen():
        release.set()
        job.process.send_signal(signal.SIGTERM)
        assert job.wait(patience=20) == 1  # well under a request's timeout; the benchmark measures it
    assert job.said(f"unfinished: ConfigMap {ns}/c: pending, InFlight")
    assert job.said("cannot write the status ConfigMap")


def test_a_forbidden_watch_degrades_to_polling(site, plane, api, ns):
    account = plane.account([o.rule(f",{site.group}", "configmaps widgets", "get create patch")])
    job = site.start(account=account)
    job.reaches("ConfigMapMissing")
    site.payload(o.widget(site.group, "w", ns), o.configmap("c", late := o.unique("late")))
    job.reaches("Waiting", "w")
    job.reaches("NamespaceMissing", "c")
    api.create(o.crd(site.group))
    api.create(o.namespace(late))
    job.exits(0)


def test_polling_by_list_costs_no_request_per_waiting_manifest(site, plane, api):
    account = plane.account([o.rule("", "configmaps namespaces", "get list create patch")])
    late = o.unique("late")
    job = site.apply(*(o.configmap(f"c{n}", late) for n in range(30)), account=account)
    job.reaches("NamespaceMissing", times=30)
    eventually(lambda: len(job.requests("list", "namespaces")) > 6)
    assert len(job.writes()) <= 30 + 16
    api.create(o.namespace(late))
    job.exits(0)


def test_a_forbidden_create_names_the_verb_and_the_resource(site, plane, ns):
    account = plane.account([o.rule("", "configmaps", "*")])
    job = site.apply(o.obj("v1", "ServiceAccount", "robot", ns), account=account)
    assert 'cannot create resource "serviceaccounts"' in job.reaches("Forbidden").rows["robot"]["message"]
    plane.grant(account, [o.rule("", "serviceaccounts", "create")])
    job.exits(0)


def test_an_object_that_cannot_be_read_is_not_called_unchanged(site, plane, api, ns):
    account = plane.account([o.rule("", "configmaps", "*"), o.rule("", "secrets", "create")])
    job = site.apply(api.create(o.obj("v1", "Secret", "there", ns)), account=account).exits(0)
    assert (job.states, job.reasons) == ({"there": "Skipped"}, {"there": "NotCompared"})


def test_a_hanging_webhook_delays_no_other_kind(site, api, webhook, ns):
    webhook.guard(o.obj("v1", "Secret", "example", ns))
    release = threading.Event()
    webhook.judge = lambda _: release.wait(60) and None
    job = site.apply(
        *(o.obj("v1", "Secret", f"s{n}", ns) for n in range(40)), o.configmap("c", late := o.unique("late"))
    )
    job.reaches("NamespaceMissing")
    eventually(lambda: len(webhook.reviewed) >= 8)
    api.create(o.namespace(late))
    job.reaches("Created", "c")
    assert {state for name, state in job.states.items() if name != "c"} == {"Pending"}
    release.set()
    job.exits(0)


FLAKY_THREADS = """
import itertools, threading
from ztp_apply.cli import main
start, count = threading.Thread.start, itertools.count()
def flaky(thread):
    if next(count) % 3 != 2:
        raise RuntimeError("can't start new thread")
    start(thread)
threading.Thread.start = flaky
main()
"""


def test_a_thread_that_cannot_start_loses_no_manifest(site, api, ns):
    payload = [o.widget(site.group, "w", ns), *(o.configmap(f"c{n}", ns) for n in range(30))]
    job = site.apply(*payload, command=(sys.executable, "-c", FLAKY_THREADS))
    job.reaches("Waiting", "w")
    api.create(o.crd(site.group))
    job.exits(0)
    assert all(map(api.get, payload))
    assert len(job.said("cannot start a thread")) == 1


@pytest.mark.parametrize("requests_before_the_kill", [1, 3, 6, 10, 16])
def test_a_rerun_after_kill_9_reaches_the_same_end(site, api, proxy, requests_before_the_kill):
    own = o.unique("own")
    killed = threading.Event()
    generated = o.configmap(None, own) | {"metadata": {"generateName": "once-", "namespace": own}}
    named = [o.namespace(own), o.crd(site.group), *(o.widget(site.group, f"w{n}", own) for n in range(8))]
    requests = itertools.count(1)

    def kill_after_the_server_has_acted(proxy, request):
        with proxy.upstream(request):
            eventually(site.jobs.copy)[0].process.kill()
            killed.set()

    proxy.choose = lambda _: next(requests) == requests_before_the_kill and kill_after_the_server_has_acted
    site.apply(generated, *named, via=proxy)
    eventually(killed.is_set)
    assert set(site.start().exits(0).states.values()) <= {"Created", "Unchanged"}
    assert all(
        api.get(obj)["metadata"]["annotations"] == {"ztp-apply/created-by": site.mark} for obj in named
    )
    assert len(api.list("v1", "ConfigMap", own)) == 1
    assert not created_twice(site.jobs[0].requests(), generated=["once-"])


def test_a_late_start_gives_up_on_a_server_that_stays_away(site, install, proxy, ns):
    def go_away(proxy, request):
        proxy.choose = lambda _: faults.drop
        faults.relay(proxy, request)

    install.finish()
    site.payload(o.configmap("c", ns))
    proxy.inject("GET .*ztp-post-provision", go_away)
    job = site.start_gated(via=proxy, command=DRIVEN)
    job.logs("ServerUnreachable")
    assert "ServerUnreachable" in job.hurry_until(lambda: not job.is_running).exits(1).lines[-1]


def test_a_restart_that_answers_429_is_an_outage(site, api, proxy):
    job = site.apply(o.configmap("c", late := o.unique("late")), via=proxy)
    job.reaches("NamespaceMissing")
    for words in ("is shutting down", "hasn't been fully initialized"):
        fault = faults.plain(429, f"The apiserver {words}, please try again later.", retry_after=5)
        proxy.choose = lambda _, fault=fault: fault
        seen = len(proxy.seen)
        proxy.cut_connections()
        job.logs("ServerUnreachable")
        eventually(lambda seen=seen: sum(line == "GET /api" for _, line in proxy.seen[seen:]) > 2)
    assert not job.said("is back")
    proxy.heal()
    api.create(o.namespace(late))
    assert not job.exits(0).said("Throttled")


def test_a_conversion_webhook_that_is_down_is_named_as_such(site, plane, api, ns):
    definition = o.crd(site.group, versions=("v1", "v2"))
    webhook = {"conversionReviewVersions": ["v1"], "clientConfig": {"url": f"{plane.url}/nothing-here"}}
    definition["spec"]["conversion"] = {"strategy": "Webhook", "webhook": webhook}
    api.create(definition)
    job = site.apply(o.widget(site.group, "w", ns) | {"apiVersion": f"{site.group}/v2"})
    assert job.reaches("Waiting", "w").reasons == {"w": "WebhookUnavailable"}
    api.delete(definition)


FEW_THREADS = """
import threading
from ztp_apply.cli import main
start = threading.Thread.start
def limited(thread):
    if threading.active_count() >= 20:
        raise RuntimeError("can't start new thread")
    start(thread)
threading.Thread.start = limited
main()
"""


def test_watches_leave_threads_for_the_workers(site, api, ns):
    kinds = [f"Kind{letter}" for letter in "ABCDEFGHIJKLMNOPQRSTUVWX"]
    definitions = [o.crd(site.group, kind) for kind in kinds]
    awaited = {"ztp-apply/wait": "condition=Up"}
    widgets = [o.widget(site.group, kind.lower(), ns, annotations=awaited) | {"kind": kind} for kind in kinds]
    job = site.apply(*definitions, *widgets, command=(sys.executable, "-c", FEW_THREADS))
    job.reaches("NotReady", times=24)
    for widget in widgets:
        api.set_status(widget, {"conditions": [{"type": "Up", "status": "True"}]})
    assert job.exits(0).said("cannot start a thread")
    for definition in definitions:
        api.delete(definition)
