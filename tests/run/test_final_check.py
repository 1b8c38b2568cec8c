"""A run that had to wait looks again before it says Succeeded."""

import threading

import pytest

from tests.lab import objects as o
from tests.lab import proxy as faults
from tests.lab.job import DRIVEN
from tests.lab.waiting import eventually

HOLD = ["example.com/hold"]


@pytest.fixture
def paused(site, api):
    """Starts a run whose other objects are done while one waits. `job.resume()` ends that wait."""

    def start(*objects, **options):
        late = o.unique("late")
        job = site.apply(*objects, o.configmap("waiter", late), **options)
        job.reaches("NamespaceMissing", "waiter")
        if "ZTP_WAIT" not in options:
            job.reaches("Created", times=len(objects))
        job.resume = lambda: api.create(o.namespace(late)) and job
        return job

    return start


def test_what_has_gone_is_created_again_and_the_look_is_by_kind(paused, api, ns):
    many, secret = [o.configmap(f"c{n}", ns) for n in range(30)], o.obj("v1", "Secret", "s", ns)
    job = paused(*many, secret)
    api.delete(many[7])
    api.delete(secret)
    assert set(job.resume().exits(0).states.values()) == {"Created"}
    assert all(map(api.get, (many[7], secret)))
    assert len(job.requests("list", "configmaps")) == 3
    assert [e for e in job.requests("get", "configmaps") if e["objectRef"]["name"].startswith("c")] == []


def test_but_only_once(paused, api, proxy, ns):
    def delete_again(proxy, request):
        with proxy.upstream(request) as (response, headers):
            api.delete(secret)
            request.reply(response.status, response.read(), headers)

    job = paused(secret := o.obj("v1", "Secret", "s", ns), via=proxy)
    proxy.inject("^POST .*/secrets", delete_again, times=10)
    api.delete(secret)
    assert job.resume().exits(1).reasons["s"] == "Disappeared"
    assert job.writes().count(("create", "secrets", "s")) == 2


@pytest.mark.parametrize("what", ["object", "namespace", "kind"])
def test_what_is_going_is_not_done(paused, site, api, what):
    home = api.create(o.namespace(o.unique("home")))
    definition = api.create(o.crd(site.group, finalizers=HOLD))
    job = paused(widget := o.widget(site.group, "w", home["metadata"]["name"], finalizers=HOLD))
    api.delete({"object": widget, "namespace": home, "kind": definition}[what])
    reason = {"object": "BeingDeleted", "namespace": "NamespaceTerminating", "kind": "KindTerminating"}[what]
    job.resume().says("/w: waiting", reason)
    assert not job.said("Succeeded")


def test_what_was_ready_has_to_be_ready_still(paused, site, api, ns):
    def set_ready(status):
        api.set_status(widget, {"conditions": [{"type": "Ready", "status": status, "message": "its words"}]})

    api.create(o.crd(site.group))
    api.create(widget := o.widget(site.group, "w", ns))
    set_ready("True")
    job = paused(widget, ZTP_WAIT="ready")
    job.reaches("Unchanged", "w")
    set_ready("False")
    job.resume().says("/w: waiting, NotReady", "its words")
    set_ready("True")
    job.exits(0)


@pytest.mark.parametrize(("spec", "code"), [({"ttlSecondsAfterFinished": 0}, 0), ({}, 1)])
def test_a_job_is_never_run_twice(paused, api, ns, spec, code):
    job = paused(task := o.batch_job("task", ns, spec))
    api.delete(task)
    assert job.resume().exits(code).reasons["task"] == ("Disappeared" if code else "Created")
    assert not api.get(task)


@pytest.mark.parametrize("was_stored", [True, False])
def test_nor_after_a_create_that_went_unanswered(site, api, proxy, ns, was_stored):
    def run_unheard(proxy, request):
        if was_stored:
            with proxy.upstream(request):
                api.delete(task)
        request.close_connection = True

    task = o.batch_job("task", ns, {"ttlSecondsAfterFinished": 0})
    proxy.inject("^POST .*/jobs", run_unheard)
    job = site.apply(task, via=proxy).exits(0)
    assert job.writes() == [("create", "jobs", "task")]
    assert bool(api.get(task)) != was_stored


def test_a_look_that_fails_is_no_success(paused, proxy, ns):
    job = paused(o.obj("v1", "Secret", "s", ns), via=proxy, command=DRIVEN, ZTP_TIMEOUT="1h")
    broken = proxy.inject("^GET .*/secrets", faults.refuse(500, "InternalError", "no leader"), times=10**6)
    job.resume()
    eventually(lambda: len(broken.hits) > 1)
    job.advance(3600)
    assert (job.exits(1).status["reason"], job.status["endedBy"]) == ("ServerError", "TimedOut")


def test_a_role_that_may_not_list_or_read_still_ends(paused, plane, ns):
    account = plane.account([o.rule("", "configmaps", "create get patch"), o.rule("", "secrets", "create")])
    job = paused(o.configmap("c", ns), o.obj("v1", "Secret", "s", ns), account=account)
    assert job.resume().exits(0).warnings == {"s": ["NotCompared"]}


def test_a_payload_that_changes_meanwhile_is_a_warning(paused, site, ns):
    job = paused(o.configmap("first", ns))
    site.payload(o.configmap("second", ns))
    assert job.resume().exits(0).warnings == {None: ["PayloadChanged"]}


def test_an_owner_that_is_made_again_owns_everything_in_the_end(site, plane, api, proxy, ns):
    owner = o.obj(f"{o.RBAC}/v1", "ClusterRole", ns)
    api.create(owner)
    early, later = o.configmap("early", ns), o.configmap("later", late := o.unique("late"))
    job = site.apply(early, later, ZTP_OWNER=f"{o.RBAC}/v1/ClusterRole/{ns}", via=proxy)
    job.reaches("Created", "early")
    job.reaches("NamespaceMissing")
    api.delete(owner)
    uid = api.create(owner)["metadata"]["uid"]
    api.create(o.namespace(late))
    job.says("early: waiting, BeingDeleted", "its owner has gone")
    with plane.controllers("garbage-collector-controller"):
        job.exits(0)
    assert [api.get(x)["metadata"]["ownerReferences"][0]["uid"] for x in (early, later)] == [uid, uid]


def test_a_cached_wait_expires(site, api, proxy, ns):
    broken = proxy.inject("GET /api/v1/secrets\\?", faults.refuse(500, "InternalError", "no"), times=10**6)
    job = site.apply(o.configmap("c", ns), ZTP_OWNER=f"v1/Secret/{ns}/owner", via=proxy, command=DRIVEN)
    job.reaches("OwnerMissing")
    eventually(lambda: len(broken.hits) > 2)
    api.create(o.obj("v1", "Secret", "owner", ns))
    job.hurry_until(lambda: job.said("c: created"), step=10).exits(0)


def test_a_role_that_may_only_get_namespaces_sees_one_going(paused, plane, api):
    account = plane.account([o.rule("", "configmaps namespaces", "create get patch")])
    home = api.create(o.namespace(o.unique("home")))
    job = paused(o.configmap("c", home["metadata"]["name"]), account=account)
    api.delete(home)
    job.resume().says("/c: waiting, NamespaceTerminating")


def wave(number, **more):
    return {"ran.openshift.io/ztp-deploy-wave": str(number), **more}


def test_what_is_created_again_keeps_its_order(paused, api, proxy, ns):
    limits, app = o.obj("v1", "LimitRange", "limits", ns), o.workload("Deployment", "app", ns)
    job = paused(limits, app, via=proxy)
    proxy.inject("^POST .*/limitranges", faults.refuse(500, "InternalError", "no leader"), times=2)
    api.delete(limits)
    api.delete(app)
    names = [name for _, _, name in job.resume().exits(0).writes()]
    assert names[-2:] == ["limits", "app"]


def test_a_kind_that_has_gone_is_brought_back_before_its_objects(site, api, ns):
    widget, gadget = o.widget(site.group, "w", ns), o.widget(site.group, "g", ns) | {"kind": "Gadget"}
    job = site.apply(definition := o.crd(site.group), widget, gadget)
    job.reaches("Created", times=2)
    api.delete(definition)
    eventually(lambda: not api.get(definition))
    api.create(o.crd(site.group, "Gadget"))
    job.exits(0)
    assert api.get(widget)


def test_a_job_that_a_later_wave_only_awaits_is_not_run_twice(site, api, ns):
    task = o.batch_job("task", ns, annotations=wave(-2))
    awaited = o.obj("batch/v1", "Job", "task", ns, wave(-1, **{"ztp-apply/on-missing": "wait"}))
    job = site.apply(task, awaited, o.configmap("c", late := o.unique("late")), ZTP_WAVES="true")
    job.reaches("NamespaceMissing")
    api.delete(task)
    api.create(o.namespace(late))
    assert job.exits(1).writes().count(("create", "jobs", "task")) == 1


def test_an_owner_that_goes_just_after_its_own_look_is_created_again(paused, api, proxy, ns):
    def delete_both_once_seen(proxy, request):
        with proxy.upstream(request) as (response, headers):
            api.delete(owner)
            api.delete(owned)
            seen.set()
            request.reply(response.status, response.read(), headers)

    owner, owned = o.obj("v1", "ServiceAccount", "owner", ns), o.obj("v1", "Secret", "owned", ns)
    reference = {"apiVersion": "v1", "kind": "ServiceAccount", "name": "owner", "uid": "from-afar"}
    owned["metadata"]["ownerReferences"] = [reference]
    job = paused(owner, owned, via=proxy)
    proxy.inject("GET .*/secrets/owned", faults.held_until(seen := threading.Event()))
    proxy.inject("GET .*/serviceaccounts/owner", delete_both_once_seen)
    job.resume().exits(0)
    assert all(map(api.get, (owner, owned)))
