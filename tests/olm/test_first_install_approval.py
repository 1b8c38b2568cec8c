"""ZTP_APPROVE_INSTALL_PLANS approves the payload's first installs, and nothing else."""

import pytest

from tests.lab import objects as o
from tests.lab.proxy import relay
from tests.lab.stand_ins.olm import V1ALPHA1, Package, StandInOlm
from tests.olm.waits import waits_with

pytestmark = pytest.mark.usefixtures("olm_objects")
APPROVE = {"ZTP_APPROVE_INSTALL_PLANS": "true"}


def plans(api, ns):
    return api.list(V1ALPHA1, "InstallPlan", ns)


def test_a_first_install_is_approved_and_the_subscription_stays_manual(site, api, ns, package):
    manual = o.subscription("widgets", ns, "Manual")
    with StandInOlm(api, [package]):
        job = site.apply(manual, o.operator_group(ns), o.widget(site.group, "w", ns), **APPROVE).exits(0)
    assert api.get(manual)["spec"]["installPlanApproval"] == "Manual"
    assert job.said("approved InstallPlan", "widgets.v1.0.0")


def test_an_automatic_neighbour_of_a_manual_one_is_seen_through(site, api, ns, package):
    with StandInOlm(api, [package, Package("gadgets", [])]):
        payload = (
            o.subscription("gadgets", ns),
            o.subscription("widgets", ns, "Manual"),
            o.operator_group(ns),
        )
        site.apply(*payload, **APPROVE).exits(0)
    approved = {
        csv
        for p in plans(api, ns)
        if p["spec"]["approved"]
        for csv in p["spec"]["clusterServiceVersionNames"]
    }
    assert approved == {"widgets.v1.0.0", "gadgets.v1.0.0"}


def test_an_automatic_subscription_alone_does_not_wait_for_olm(site, ns):
    assert site.apply(o.subscription("widgets", ns), **APPROVE).exits(0).states == {"widgets": "Created"}


def test_a_strangers_first_install_in_the_plan_is_refused(site, api, ns, package):
    api.create(o.subscription("stranger", ns, "Manual"))
    manual = o.subscription("widgets", ns, "Manual")
    api.create(manual)
    api.create(o.operator_group(ns))
    with StandInOlm(api, [package, Package("stranger", [])]):
        job = site.apply(manual, **APPROVE)
        waits_with(job, "ApprovalRefused", "stranger.v1.0.0")
    assert not job.requests("patch", "installplans")


def test_a_plan_that_changes_after_the_check_is_not_approved(site, api, proxy, ns, package):
    def add_an_upgrade_first(proxy, request):
        names = ["widgets.v1.0.0", "neighbour.v2.0.0"]
        api.patch(plans(api, ns)[0], {"spec": {"clusterServiceVersionNames": names}})
        relay(proxy, request)

    proxy.inject("PATCH .*installplans", add_an_upgrade_first)
    with StandInOlm(api, [package]):
        job = site.apply(o.subscription("widgets", ns, "Manual"), o.operator_group(ns), via=proxy, **APPROVE)
        waits_with(job, "ApprovalRefused", "neighbour.v2.0.0")
    assert not plans(api, ns)[0]["spec"]["approved"]


def test_a_rerun_leaves_a_pending_upgrade_alone(site, api, ns, package):
    manual = o.subscription("widgets", ns, "Manual")
    with StandInOlm(api, [package]):
        site.apply(manual, o.operator_group(ns), ZTP_WAIT="ready", **APPROVE).exits(0)
    spec = {"approval": "Manual", "approved": False, "clusterServiceVersionNames": ["widgets.v2.0.0"]}
    upgrade = api.create(
        o.obj(V1ALPHA1, "InstallPlan", "upgrade", ns, spec=spec, status={"phase": "RequiresApproval"})
    )
    for installed in ("widgets.v1.0.0", None):  # the field can lag, or be lost with the Subscription
        api.set_status(
            manual,
            {
                "currentCSV": "widgets.v2.0.0",
                "installedCSV": installed,
                "installPlanRef": {"name": "upgrade"},
            },
        )
        site.start(**APPROVE).exits(0)
    assert api.get(upgrade) == upgrade
