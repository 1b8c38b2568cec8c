"""Approval never installs a version other than the payload's startingCSV."""

import json

import pytest

from tests.lab import objects as o
from tests.lab.job import DRIVEN
from tests.lab.stand_ins.olm import V1ALPHA1, Package, StandInOlm
from tests.lab.waiting import eventually
from tests.olm.builders import of_kind, plan, sub
from tests.olm.waits import waits_with
from ztp_apply.olm.rules.approval import NamespaceView, Pin, decide

APPROVE = {"ZTP_APPROVE_INSTALL_PLANS": "true"}
VERSIONS = ("1.0.0", "1.1.0")
APP = sub("app", plan="p", currentCSV="app.v1.1.0")
LIB = Pin("ns", "lib", "lib", "lib.v1.0.0")


def with_dependency(csv, package=None):
    found = plan("p", "app.v1.1.0", csv, dependency=csv)
    if package:
        found["status"]["plan"][-1]["resource"]["manifest"] = json.dumps({"spec": {"name": package}})
    return found


def decision(*objects, pins=()):
    listed = (list(of_kind(objects, kind).values()) for kind in ("Subscription", "InstallPlan"))
    return decide(objects[0], NamespaceView(*listed, [], frozenset({"app", "lib"}), False, pins))


@pytest.mark.parametrize(
    ("own_plan", "pin", "remedy"),
    [
        (
            plan("p", "app.v1.1.0"),
            Pin("ns", "app", "app", "app.v1.0.0"),
            "delete Subscription ns/app and that",
        ),
        (plan("p", "app.v1.1.0"), Pin("ns", "app", "", "renamed.v1.0.0"), "delete Subscription ns/app"),
        (plan("p", "app.v1.1.0"), Pin("ns", "app", "app", "app.v1.1.0"), None),
        (plan("p", "app.v1.1.0"), Pin("far", "app", "app", "app.v1.0.0"), None),
        (with_dependency("lib.v1.1.0"), LIB, "in the same wave"),
        (with_dependency("lib.v1.1.0"), LIB._replace(namespace="far"), "in namespace ns"),
        (with_dependency("odd-name.7", "lib"), LIB, "in the same wave"),
        (with_dependency("lib.v1.1.0", "other"), LIB, None),
        (with_dependency("lib-extras.v1.1.0"), LIB, None),
        (with_dependency("lib.v1.0.0"), LIB, None),
    ],
)
def test_what_a_pin_refuses(own_plan, pin, remedy):
    found = decision(APP, own_plan, pins=(pin,))
    assert found.action.name == ("REFUSE" if remedy else "APPROVE")
    assert (remedy or "") in found.message


@pytest.mark.parametrize(("generation", "approved"), [(3, "q"), (1, None)])
def test_only_a_newer_plan_takes_the_place_of_a_refused_one(generation, approved):
    own = with_dependency("lib.v1.1.0")
    other = plan("q", "app.v1.1.0", "lib.v1.0.0")
    own["spec"]["generation"] = 2
    other["spec"]["generation"] = generation
    found = decision(APP, sub("lib", currentCSV="lib.v1.0.0"), own, other, pins=(LIB,))
    assert (found.plan and found.plan["metadata"]["name"]) == approved


def test_a_neighbour_whose_status_lags_is_not_taken_for_a_stranger():
    lib = sub("lib")
    both = plan("p", "app.v1.1.0", "lib.v1.0.0")
    lib["metadata"]["uid"] = "1"
    both["metadata"]["ownerReferences"] = [{"uid": "1"}]
    assert decision(APP, lib, both).action.name == "WAIT"


def pinned(package, ns, **extra):
    subscription = o.subscription(package, ns, "Manual", **extra)
    subscription["spec"]["startingCSV"] = f"{package}.v1.0.0"
    return subscription


def installed(api, ns):
    return {csv["metadata"]["name"] for csv in api.list(V1ALPHA1, "ClusterServiceVersion", ns)}


def test_a_plan_that_was_there_is_refused_and_the_remedy_works(site, api, ns, package, olm_objects):
    package.versions = VERSIONS
    api.create(o.operator_group(ns))
    unpinned = api.create(o.subscription("widgets", ns, "Manual"))
    with StandInOlm(api, [package]):
        (old_plan,) = eventually(lambda: api.list(V1ALPHA1, "InstallPlan", ns))
        job = site.apply(pinned("widgets", ns), *(o.widget(site.group, name, ns) for name in "ab"), **APPROVE)
        waits_with(
            job, "ApprovalRefused", "widgets.v1.1.0 (the payload pins widgets.v1.0.0): delete Subscription"
        )
        expected = {"widgets": "ApprovalRefused", "a": "ApprovalRequired", "b": "ApprovalRequired"}
        eventually(lambda: job.reasons == expected)
        assert (job.result["result"], job.result["reason"]) == ("Running", "ApprovalRefused")
        assert not job.requests("patch", "installplans")
        job.kill()

        api.delete(unpinned)
        api.delete(old_plan)
        site.start(**APPROVE).exits(0)
    assert installed(api, ns) == {"widgets.v1.0.0"}


def test_a_later_waves_pin_binds_a_dependency_and_the_remedy_works(site, api, ns, olm_objects):
    app = o.operator_group(ns), o.subscription("app", ns, "Manual")
    options = APPROVE | {"ZTP_WAVES": "true", "ZTP_WAIT": "ready"}
    with StandInOlm(api, [Package("app", [], requires=("lib",)), Package("lib", [], versions=VERSIONS)]):
        later = {"ran.openshift.io/ztp-deploy-wave": "1"}
        job = site.apply(*app, pinned("lib", ns, annotations=later), **options)
        waits_with(job, "ApprovalRefused", "lib.v1.1.0 (the payload pins lib.v1.0.0)", "in the same wave")
        job.kill()
        assert not installed(api, ns)
        assert not site.apply(*app, pinned("lib", ns), **options).exits(0).warnings
    assert installed(api, ns) == {"app.v1.0.0", "lib.v1.0.0"}


def test_a_pin_on_a_subscription_that_is_left_to_others_binds_too(site, api, ns, olm_objects):
    unmanaged = pinned("lib", ns, annotations={"ztp-apply/management-state": "Unmanaged"})
    with StandInOlm(api, [Package("app", [], requires=("lib",)), Package("lib", [], versions=VERSIONS)]):
        job = site.apply(o.operator_group(ns), o.subscription("app", ns, "Manual"), unmanaged, **APPROVE)
        waits_with(job, "ApprovalRefused", "the payload pins lib.v1.0.0")


def test_upgrades_are_approved_only_by_annotation(site, api, olm_objects, ns):
    subscription = o.subscription("old", ns, "Manual", status={"installedCSV": "old.v3.0.0"})
    subscription["spec"]["startingCSV"] = "old.v1.0.0"
    settings = {"ZTP_WAIT": "status", "ZTP_APPROVE_INSTALL_PLANS": "true"}
    with StandInOlm(api, [Package("old", [], versions=("1.0.0", "2.0.0", "3.0.0"))]):
        job = site.apply(o.operator_group(ns), subscription, **settings)
        waits_with(job, "ApprovalRequired", "the upgrade from old.v1.0.0 to old.v2.0.0")
        job.kill()
        subscription["metadata"]["annotations"] = {"ztp-apply/approve": "upgrades"}
        site.apply(o.operator_group(ns), subscription, **settings).exits(0)


def test_a_wait_for_approval_starts_a_soak_again(site, api, olm_objects, ns, request):
    instructions = {"ztp-apply/wait": "ready", "ztp-apply/soak": "600s", "ztp-apply/approve": "upgrades"}
    subscription = o.subscription("app", ns, "Manual", annotations=instructions)
    spec = {"displayName": "app", "install": {"strategy": "deployment"}}
    api.create(o.operator_group(ns))
    api.create(o.subscription("app", ns, "Manual"))
    api.set_status(
        api.create(o.obj(V1ALPHA1, "ClusterServiceVersion", "app.v1", ns, spec=spec)), {"phase": "Succeeded"}
    )
    status = {"installedCSV": "app.v1", "currentCSV": "app.v1", "lastUpdated": "2026-01-01T00:00:00Z"}
    api.set_status(subscription, status)
    package = Package("app", [], versions=("1",)).manifest(("openshift-marketplace", "lab"), "stable")
    api.create(package)
    request.addfinalizer(lambda: api.delete(package))
    job = site.apply(subscription, command=DRIVEN).reaches("Soaking")
    api.set_status(subscription, status | {"currentCSV": "app.v2"})
    job.reaches("SubscriptionPending")
    job.advance(700)
    api.set_status(subscription, status)
    waits_with(job, "Soaking", "done again after lapse 1")
