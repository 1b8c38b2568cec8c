"""What may be blamed for a missing kind, and in which words."""

import json

import pytest

from tests.lab import objects as o
from tests.olm.builders import (
    CATALOG,
    GROUP,
    NOT_PULLED,
    SERVING,
    WIDGET,
    cluster_catalog,
    conditions,
    csv,
    diagnose,
    extension,
    history,
    package_manifest,
    plan,
    sub,
    view_of,
)
from ztp_apply.kube.rules.replies import Reply, webhook_namespace
from ztp_apply.model.objects import GroupKind
from ztp_apply.model.outcome import Cause, Reason, Subject
from ztp_apply.olm.rules.diagnosis import says_the_same
from ztp_apply.olm.rules.providers import arrivals
from ztp_apply.olm.rules.subscriptions import why_it_cannot_install

A, B = (sub(name, plan="p", currentCSV=f"{name}.v1") for name in "ab")
ROUTE = Subject("route.openshift.io", "Route", "ns")
REGISTRY = Subject("imageregistry.operator.openshift.io", "Config", "")
DESCHEDULER = Subject("operator.openshift.io", "KubeDescheduler", "ns")
MONITOR = Subject("monitoring.coreos.com", "ServiceMonitor", "ns")


def test_a_plan_that_does_not_list_the_kind_clears_its_subscription():
    assert diagnose(GROUP, CATALOG, B, plan("p", "b.v1")).reason == "NoProvider"


def test_a_young_subscription_elsewhere_may_still_bring_it():
    assert diagnose(o.operator_group("far"), CATALOG, o.subscription("b", "far")) is None


def test_nothing_is_concluded_from_a_partial_view():
    assert diagnose(is_whole=False) is None


@pytest.mark.parametrize(
    "spec",
    [
        {"customresourcedefinitions": {"owned": [{"name": "widgets.a.example.com", "kind": "Widget"}]}},
        {"apiservicedefinitions": {"owned": [{"group": "a.example.com", "kind": "Widget"}]}},
    ],
)
def test_a_csv_that_lists_the_kind_is_evidence(spec):
    cause = diagnose(GROUP, CATALOG, sub("b", installedCSV="b.v1"), csv("b.v1", "Failed", spec=spec))
    assert cause.reason == "OperatorFailed"
    assert cause.message.startswith("Subscription ns/b")


def test_a_bundle_that_is_not_unpacked_yet_is_evidence_too():
    properties = {"properties": [{"type": "olm.gvk", "value": {"group": "a.example.com", "kind": "Widget"}}]}
    packed = plan("p", "b.v1")
    packed["status"] |= {
        "plan": [],
        "bundleLookups": [{"identifier": "b.v1", "properties": json.dumps(properties)}],
    }
    assert diagnose(GROUP, CATALOG, B, packed).message.startswith("Subscription ns/b")


def test_a_webhook_of_nobodys_is_not_put_down_to_a_stuck_subscription():
    assert diagnose(sub("b"), subject=WIDGET._replace(webhook="policy.example.com")) is None


def capabilities(*enabled, known=("ImageRegistry", "Console")):
    stated = {"knownCapabilities": known} | ({"enabledCapabilities": enabled} if enabled else {})
    return {"status": {"capabilities": stated}}


@pytest.mark.parametrize(
    ("subject", "cluster_version", "reason", "words"),
    [
        (ROUTE, capabilities(), "PlatformPending", "OpenShift itself brings Route"),
        (ROUTE, None, "PlatformPending", "may not be OpenShift"),
        (REGISTRY, capabilities("Console"), "CapabilityDisabled", "ImageRegistry"),
        (REGISTRY, capabilities(), "CapabilityDisabled", "ImageRegistry"),
        (REGISTRY, capabilities("ImageRegistry"), "PlatformPending", "has not yet"),
        (REGISTRY, capabilities(known=["Console"]), "PlatformPending", "needs the capability ImageRegistry"),
        (REGISTRY, {}, "PlatformPending", "needs the capability ImageRegistry"),
        (MONITOR, capabilities(), "PlatformPending", "ServiceMonitor"),
        (MONITOR, None, "OperatorGroupMissing", "likely cause"),
        (DESCHEDULER, capabilities(), "OperatorGroupMissing", "likely cause"),
    ],
)
def test_the_platforms_kinds_beside_a_stuck_subscription(subject, cluster_version, reason, words):
    cause = diagnose(sub("b"), subject=subject, cluster_version=lambda: cluster_version)
    assert cause.reason == reason
    assert words in cause.message


BROKEN = "Failed", "InstallComponentFailed", "the Deployment is invalid"
CYCLE = [
    BROKEN,
    ("Pending", "NeedsReinstall", "missing deployment"),
    ("InstallReady", "AllRequirementsMet", ""),
]
STARTING = "Installing", "InstallWaiting", "waiting"


def of_csv(*states):
    installing = csv("a.v1") | {"status": history(*states)}
    return diagnose(GROUP, CATALOG, A, plan("p", "a.v1", phase="Complete"), installing)


def test_a_cycling_csv_has_one_cause_in_every_phase():
    (cause,) = {of_csv(*(CYCLE * 3)[:length]) for length in range(1, 10)}
    assert cause.reason == "OperatorFailed"
    assert cause.message.endswith("InstallComponentFailed: the Deployment is invalid")


@pytest.mark.parametrize(
    "past", [[BROKEN, ("Succeeded", "InstallSucceeded", "")], [("Failed", "UnsupportedOperatorGroup", "")]]
)
def test_a_failure_that_was_mended_is_forgotten(past):
    assert of_csv(*past, STARTING).reason == "OperatorInstalling"


def test_the_resolvers_constraints_in_another_order_are_no_news():
    first, shuffled, other = (Cause(Reason.RESOLUTION_FAILED, m) for m in ("a: b, c", "a: c, b", "a: c, d"))
    assert says_the_same(first, shuffled)
    assert not says_the_same(first, other)


UNREFERENCED = [
    ("ResolutionFailed", "clusterserviceversion a.v1 exists and is not referenced by a subscription")
]


@pytest.mark.parametrize(
    ("subscription", "subject"),
    [(sub("a", conditions=UNREFERENCED), WIDGET), (sub("a"), WIDGET._replace(csv=("ns", "a.v1")))],
)
def test_the_csv_of_a_failed_install_is_in_the_way_of_the_next(subscription, subject):
    cause = diagnose(GROUP, CATALOG, subscription, csv("a.v1", "Pending"), subject=subject)
    assert cause.reason == "ResolutionFailed"
    assert "ns/a.v1 is not referenced by a Subscription, and is in the way: delete it" in cause.message


def test_a_leftover_csv_that_has_been_deleted_is_not_blamed():
    assert diagnose(GROUP, CATALOG, sub("a", conditions=UNREFERENCED)).reason == "SubscriptionPending"


def retrying(message, **others):
    return conditions(Progressing=("True", "Retrying", message), **others)


UP, DOWN = (
    cluster_catalog("up", status=SERVING),
    cluster_catalog("down", labels={"a": "b"}, status=NOT_PULLED),
)
NOT_UP = {"key": "olm.operatorframework.io/metadata.name", "operator": "NotIn", "values": ["up"]}


@pytest.mark.parametrize(
    ("fields", "catalogs", "reason", "words"),
    [
        ({}, [UP, DOWN], "OperatorInstalling", "ClusterExtension a is not installed yet"),
        ({}, None, "OperatorInstalling", "ClusterExtension a"),
        (
            {"status": retrying("no bundles found")},
            [UP, DOWN],
            "OperatorFailed",
            "Retrying: no bundles found",
        ),
        ({"status": retrying("no such service account")}, [DOWN], "OperatorFailed", "service account"),
        (
            {"status": conditions(Progressing=("False", "Blocked", "why"))},
            [UP],
            "OperatorFailed",
            "Blocked: why",
        ),
        ({"status": conditions(Installed=("False", "Failed", "why"))}, [UP], "OperatorFailed", "why"),
        ({"status": retrying("no bundles found")}, [DOWN], "CatalogUnavailable", "manifest unknown"),
        (
            {"status": retrying('catalog "down" is not served')},
            [UP, DOWN],
            "CatalogUnavailable",
            "Catalog down",
        ),
        ({}, [], "CatalogUnavailable", "there is no ClusterCatalog"),
        ({"selector": {"matchLabels": {"a": "c"}}}, [UP, DOWN], "CatalogUnavailable", "matches its selector"),
        ({"selector": {"matchExpressions": [NOT_UP]}}, [UP, DOWN], "CatalogUnavailable", "Catalog down"),
        (
            {"selector": {"matchExpressions": [{"key": "a", "operator": "DoesNotExist"}]}},
            [UP, DOWN],
            "OperatorInstalling",
            "not installed yet",
        ),
    ],
)
def test_an_extension_that_is_not_installed_is_a_likely_cause(fields, catalogs, reason, words):
    cause = diagnose(extensions=(extension("a", **fields),), cluster_catalogs=catalogs)
    assert cause.reason == reason
    assert cause.message.startswith("likely cause: ")
    assert words in cause.message


def test_an_extension_whose_upgrade_fails_is_installed():
    upgrading = extension("a", status=retrying("why", Installed=("True", "Succeeded", "")))
    assert diagnose(extensions=(upgrading,), cluster_catalogs=[UP]).reason == "NoProvider"


def test_the_suspect_that_is_named_like_the_group_comes_first():
    extensions = extension("logging", status=retrying("why")), extension("ptp-operator", "far")
    cause = diagnose(subject=Subject("ptp.openshift.io", "PtpConfig", "ns"), extensions=extensions)
    assert cause.reason == "OperatorInstalling"
    assert cause.message.endswith("also unfinished: ClusterExtension logging (OperatorFailed)")


AUTOMATIC = sub("a", "Automatic")
STALE = sub(
    "a",
    "Automatic",
    conditions=[("ResolutionFailed", "error using catalogsource openshift-marketplace/lab: x")],
)
FAILING = o.catalog_source("lab", "TRANSIENT_FAILURE")
LAB = {("openshift-marketplace", "lab")}


@pytest.mark.parametrize(
    ("objects", "new_catalogs", "reason"),
    [
        ([AUTOMATIC, GROUP, CATALOG], set(), None),
        ([AUTOMATIC, CATALOG], set(), "OperatorGroupMissing"),
        ([AUTOMATIC, GROUP], set(), "CatalogUnavailable"),
        ([AUTOMATIC, GROUP, FAILING], set(), "CatalogUnavailable"),
        ([AUTOMATIC, GROUP, FAILING], LAB, None),
        ([AUTOMATIC, GROUP, o.catalog_source("lab", "CONNECTING")], set(), None),
        ([STALE, GROUP, CATALOG], set(), None),
        (
            [sub("a", conditions=[("ResolutionFailed", "no such channel")]), GROUP, CATALOG],
            LAB,
            "ResolutionFailed",
        ),
        ([sub("a"), GROUP, CATALOG], set(), "ApprovalRequired"),
        ([AUTOMATIC, sub("b"), GROUP, CATALOG], set(), "ApprovalRequired"),
        ([A, plan("p", "a.v1"), GROUP, CATALOG], set(), "ApprovalRequired"),
        ([A, plan("p", "a.v1", phase="Installing"), GROUP, CATALOG], set(), None),
        ([A, csv("a.v1", "Installing"), GROUP, CATALOG], set(), None),
        ([A, csv("a.v1", "Failed"), GROUP, CATALOG], set(), "OperatorFailed"),
        (
            [sub("a", plan="p", currentCSV="a.v2", installedCSV="a.v1"), plan("p", "a.v2"), csv("a.v1")],
            set(),
            None,
        ),
    ],
)
def test_only_what_cannot_install_as_things_stand_is_warned_of(objects, new_catalogs, reason):
    cause = why_it_cannot_install(objects[0], view_of(*objects), new_catalogs)
    assert (cause and cause.reason) == reason


FAR = o.subscription("x", "far")
LEFT_BY_X = {"annotations": {"operatorframework.io/installed-alongside-1": "gone/x.v1.0.0"}}


@pytest.mark.parametrize(
    ("objects", "marks", "package", "link"),
    [
        ([A, plan("p", "a.v1")], {}, None, "PLANNED"),
        ([B, plan("p", "b.v1", "a.v1", dependency="a.v1")], {}, None, "PLANNED"),
        ([B, plan("p", "b.v1")], {}, None, None),
        ([FAR], LEFT_BY_X, None, "KNOWN"),
        ([FAR], {"labels": {"operators.coreos.com/x.gone": ""}}, None, "KNOWN"),
        ([FAR], {}, package_manifest("a.example.com"), "KNOWN"),
        ([FAR], {}, None, None),
        ([sub("x")], {}, None, "POSSIBLE"),
        ([sub("x")], {}, package_manifest("x.example.com"), None),
    ],
)
def test_which_subscription_brings_an_operator_for_a_crd_that_is_there(objects, marks, package, link):
    kind = GroupKind("a.example.com", "Widget")
    view = view_of(*objects, package=package)
    found = arrivals({"metadata": marks}, kind, "ns", objects[:1], view)
    assert [arrival.link.name for arrival in found] == ([link] if link else [])


@pytest.mark.parametrize(
    ("url", "namespace"),
    [("ptp-service.openshift-ptp.svc:443/v?timeout=10s", "openshift-ptp"), ("hook.example.com/svc", "")],
)
def test_the_service_of_a_webhook_that_cannot_be_called(url, namespace):
    message = f'failed calling webhook "v": Post "https://{url}": EOF'
    assert webhook_namespace(Reply(500, {"message": message})) == namespace
