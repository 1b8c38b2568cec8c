"""A run that had to wait checks again before it says Succeeded."""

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


def test_what_has_gone_is_created_again_and_the_check_is_by_kind(paused, api, ns):
    many, secret = [o.configmap(f"c{n}", ns) for n in range(30)], o.obj("v1", "Secret", "s", ns)
    job = paused(*many, secret)
    api.delete(many[7])
    api.delete(secret)
    assert set(job.resume().exits(0).states.values()) == {"Created"}
    assert all(map(api.get, (many[7], secret)))
    assert len([e for e in job.requests("list", "configmaps") if "name" not in e["objectRef"]]) == 3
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
    job.resume().reaches(reason, "w")
    assert job.result["result"] == "Running"


def test_what_was_ready_has_to_be_ready_still(paused, site, api, ns):
    def set_ready(status):
        api.set_status(widget, {"conditions": [{"type": "Ready", "status": status, "message": "its words"}]})

    api.create(o.crd(site.group))
    api.create(widget := o.widget(site.group, "w", ns))
    set_ready("True")
    job = paused(widget, ZTP_WAIT="ready")
    job.reaches("Unchanged", "w")
    set_ready("False")
    job.resume().reaches("NotReady", "w")
    assert "its words" in job.rows["w"]["message"]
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


def test_a_check_that_fails_is_no_success(paused, proxy, ns):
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


def test_a_payload_that_changes_meanwhile_is_told_at_once_and_left_to_the_retry(paused, site, ns):
    job = paused(o.configmap("first", ns))
    site.payload(o.configmap("second", ns))
    eventually(lambda: "delete this pod" in job.result["summary"])
    assert job.resume().exits(1).result["reason"] == "PayloadChanged"
    assert site.start().exits(0).states == {"second": "Created"}


def test_a_payload_that_is_only_deleted_meanwhile_is_a_warning(paused, api, ns):
    job = paused(o.configmap("first", ns))
    api.delete(o.configmap("ztp-post-provision", ns))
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
    job.reaches("BeingDeleted", "early")
    assert "its owner has gone" in job.rows["early"]["message"]
    with plane.controllers("garbage-collector-controller"):
        job.exits(0)
    assert [api.get(x)["metadata"]["ownerReferences"][0]["uid"] for x in (early, later)] == [uid, uid]


def test_a_cached_wait_expires(site, api, proxy, ns):
    broken = proxy.inject("GET /api/v1/secrets\\?", faults.refuse(500, "InternalError", "no"), times=10**6)
    job = site.apply(o.configmap("c", ns), ZTP_OWNER=f"v1/Secret/{ns}/owner", via=proxy, command=DRIVEN)
    job.reaches("OwnerMissing")
    eventually(lambda: len(broken.hits) > 2)
    api.create(o.obj("v1", "Secret", "owner", ns))
    job.hurry_until(lambda: api.get(o.configmap("c", ns)), step=10).exits(0)


def test_a_role_that_may_only_get_namespaces_sees_one_going(paused, plane, api):
    account = plane.account([o.rule("", "configmaps namespaces", "create get patch")])
    home = api.create(o.namespace(o.unique("home")))
    job = paused(o.configmap("c", home["metadata"]["name"]), account=account)
    api.delete(home)
    job.resume().reaches("NamespaceTerminating", "c")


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


def test_an_owner_that_goes_just_after_its_own_check_is_created_again(paused, api, proxy, ns):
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


def write_as(api, manager, obj, patch):
    api.request("PATCH", f"{api.path(obj)}?fieldManager={manager}", patch, "application/merge-patch+json")


@pytest.mark.parametrize("policy", ["merge", "delete"])
def test_what_is_undone_is_mended_once_and_then_fails_naming_who(site, api, proxy, ns, policy):
    def undo():
        theirs = o.configmap("c", ns, data={"key": "theirs"})
        path = f"{api.path(theirs)}?fieldManager=rival&force=true"
        api.request("PATCH", path, theirs, "application/apply-patch+yaml")

    def undo_before_each_check(proxy, request):
        undo()
        faults.relay(proxy, request)

    undo()
    ours = o.configmap("c", ns, annotations={"ztp-apply/on-existing": policy})
    job = site.apply(ours, o.configmap("waiter", late := o.unique("late")), via=proxy)
    job.reaches("NamespaceMissing").reaches(f"{policy.title()}d", "c")
    proxy.inject(r"GET /api/v1/configmaps\?", undo_before_each_check, times=100)
    api.create(o.namespace(late))
    assert job.exits(1).reasons["c"] == "Reverted"
    assert job.rows["c"]["message"].startswith("rival has ")
    assert len([write for write in job.writes() if write[0] in ("update", "delete")]) == 2


def test_a_field_that_acm_has_corrected_since_is_left_to_it(site, api, ns):
    api.create(live := o.configmap("c", ns, data={"nic": "old"}))
    write_as(api, "config-policy-controller", live, {"data": {"nic": "from an earlier policy"}})
    ours = o.configmap("c", ns, data={"nic": "ens1", "vlan": "1"})
    job = site.apply(ours, o.configmap("waiter", late := o.unique("late")), ZTP_ON_EXISTING="merge")
    job.reaches("NamespaceMissing").reaches("Merged", "c")
    assert api.get(live)["data"]["nic"] == "ens1"
    write_as(api, "config-policy-controller", live, {"data": {"nic": "ens2"}})
    write_as(api, "rival", live, {"data": {"vlan": "2"}})
    api.create(o.namespace(late))
    for run in (job.exits(0), site.start(ZTP_ON_EXISTING="merge").exits(0)):
        assert (run.warnings, api.get(live)["data"]) == ({"c": ["Superseded"]}, {"nic": "ens2", "vlan": "1"})


@pytest.mark.parametrize("name", ["task", None])
def test_anothers_job_that_has_finished_and_gone_stays_done(site, plane, api, ns, name):
    task = api.create(o.batch_job("task", ns, {"completions": 0}))
    complete = {"conditions": [{"type": "Complete", "status": "True"}]}
    awaited = o.obj("batch/v1", "Job", name, ns, {"ztp-apply/wait": "status"}, status=complete)
    with plane.controllers("job-controller"):
        job = site.apply(awaited, o.configmap("waiter", late := o.unique("late"))).reaches("Unchanged")
    api.delete(task)
    api.create(o.namespace(late))
    job.exits(0)
    site.start().exits(0)


def test_an_error_in_the_check_of_a_manifest_without_a_name_is_asked_again(site, api, proxy, ns):
    api.create(o.obj("v1", "Secret", "s", ns))
    nameless = o.obj("v1", "Secret", None, ns, {"ztp-apply/on-missing": "wait"})
    job = site.apply(nameless, o.configmap("waiter", late := o.unique("late")), via=proxy).reaches(
        "Unchanged"
    )
    errors = proxy.inject("GET .*/secrets", faults.refuse(500, "InternalError", "no leader"), times=2)
    api.create(o.namespace(late))
    assert (job.exits(0).said("no longer"), len(errors.hits)) == ([], 2)


def test_a_timeout_still_warns_of_subscriptions(site, olm_objects, ns):
    job = site.apply(
        o.subscription("op", ns), o.configmap("c", "never-there"), command=DRIVEN, ZTP_TIMEOUT="1h"
    )
    job.reaches("NamespaceMissing").reaches("Created").advance(3600)
    assert job.exits(1).warnings == {"op": ["OperatorGroupMissing"]}
