"""OLM's misleading states, on fixtures of the project's own."""

import pytest

from tests.lab import objects as o
from tests.olm.builders import CATALOG, GROUP, csv, diagnose, of_kind, plan, sub
from ztp_apply.model.outcome import Subject
from ztp_apply.olm.rules.approval import NamespaceView, decide
from ztp_apply.olm.rules.facts import expected_webhooks, is_registered

NEW = sub("a", plan="p", currentCSV="a.v1")
STALE = sub(
    "a", plan="p", currentCSV="a.v1", conditions=[("BundleUnpacking", ""), ("InstallPlanPending", "")]
)
BAD_SIBLING = [
    (
        "ResolutionFailed",
        "no operators found in the catalog referenced by subscription b, subscription b exists",
    )
]
OTHER_CATALOG = [("ResolutionFailed", "error using catalogsource far/away: failed to list bundles")]


@pytest.mark.parametrize(
    ("objects", "reason", "words"),
    [
        (
            [NEW, plan("p", "a.v1", phase="Failed"), csv("a.v1", "Pending")],
            "InstallPlanFailed",
            "ns/p failed: why",
        ),
        (
            [NEW, plan("p", "a.v1", phase="Complete"), csv("a.v1", "Failed")],
            "OperatorFailed",
            "is Failed: its words",
        ),
        (
            [STALE, plan("p", "a.v1", phase="Complete"), csv("a.v1", "Installing")],
            "OperatorInstalling",
            "its words",
        ),
        ([STALE, plan("p", "a.v1"), plan("q", "a.v1", phase="Installing")], "OperatorInstalling", "ns/q"),
        ([STALE, plan("p", "a.v1")], "ApprovalRequired", "InstallPlan ns/p"),
        (
            [sub("b", plan="p", currentCSV="b.v1"), plan("p", "b.v1", "a.v1")],
            "ApprovalRequired",
            "Subscription ns/b",
        ),
        (
            [sub("a", conditions=OTHER_CATALOG), o.catalog_source("lab", "IDLE")],
            "CatalogUnavailable",
            "is IDLE",
        ),
        ([sub("a", conditions=OTHER_CATALOG)], "ResolutionFailed", "another catalog, CatalogSource far/away"),
        (
            [sub("a", conditions=BAD_SIBLING), sub("b", conditions=BAD_SIBLING)],
            "ResolutionFailed",
            "sibling Subscription ns/b",
        ),
        ([sub("a", conditions=BAD_SIBLING)], "ResolutionFailed", "since its sibling b was deleted"),
        (
            [sub("a", conditions=[("BundleUnpacking", ""), ("BundleUnpackFailed", "late")])],
            "BundleUnpackFailed",
            "late",
        ),
        ([sub("a", conditions=[("BundleUnpacking", "")])], "BundleUnpacking", "likely"),
        ([sub("a")], "SubscriptionPending", "likely"),
        ([sub("b", currentCSV="b.v1"), csv("b.v1")], "NoProvider", "Widget in a.example.com"),
    ],
)
def test_the_first_cause_that_applies(objects, reason, words):
    cause = diagnose(GROUP, CATALOG, *objects)
    assert cause.reason == reason
    assert words in cause.message


def test_an_installed_provider_is_not_blamed_for_its_stale_conditions():
    assert diagnose(GROUP, CATALOG, STALE, plan("p", "a.v1"), csv("a.v1"), sub("b")) is None


def test_a_subscription_elsewhere_is_never_suspected():
    elsewhere = o.subscription("a", "far")
    assert diagnose(elsewhere).reason == "NoProvider"
    assert "far/a" not in diagnose(elsewhere).message
    assert "far/a" not in diagnose(elsewhere, sub("b")).message


UPGRADING = sub("b", plan="old", currentCSV="b.v2", installedCSV="b.v1")


@pytest.mark.parametrize(
    ("group", "phase", "reason"),
    [("a", "Succeeded", "NoProvider"), ("a", "Failed", "NoProvider"), ("b", "Failed", "OperatorFailed")],
)
def test_a_pending_upgrade_neither_hides_a_fault_nor_takes_the_blame(group, phase, reason):
    objects = GROUP, CATALOG, UPGRADING, plan("old", "b.v2"), csv("b.v1", phase)
    assert diagnose(*objects, subject=Subject(f"{group}.example.com", "Widget", "ns")).reason == reason


@pytest.mark.parametrize(
    ("objects", "action"),
    [
        ([NEW, plan("p", "a.v1")], "APPROVE"),
        ([sub("a")], "WAIT"),
        ([NEW, plan("p", "a.v1", phase="Planning") | {"spec": {"approved": False}}], "WAIT"),
        ([sub("a", "Automatic")], "DONE"),
        ([sub("a", "Automatic"), sub("stranger")], "WAIT"),
        ([NEW, plan("p", "a.v1"), plan("q", "a.v1", "b.v1", phase="Installing")], "DONE"),
        ([NEW, plan("p", "a.v1"), plan("from-a-removed-install", "a.v1", phase="Complete")], "APPROVE"),
        ([sub("a", plan="p", currentCSV="a.v2", installedCSV="a.v1"), plan("p", "a.v2")], "DONE"),
        ([sub("a", plan="p", currentCSV="a.v2"), plan("p", "a.v2"), csv("a.v1")], "DONE"),
        ([NEW, plan("p", "a.v1", "b.v1"), sub("b", currentCSV="b.v1")], "APPROVE"),
        ([NEW, plan("p", "a.v1", "b.v1"), UPGRADING, csv("b.v1")], "APPROVE"),
        ([NEW, plan("p", "a.v1", "b.v2"), UPGRADING, csv("b.v1")], "REFUSE"),
        ([NEW, plan("p", "a.v1", "b.v2", dependency="b.v2"), UPGRADING, csv("b.v1")], "REFUSE"),
        ([NEW, plan("p", "a.v1", "d.v1", dependency="d.v1")], "APPROVE"),
        ([NEW, plan("p", "a.v1", "d.v1")], "REFUSE"),
        ([NEW, plan("p", "a.v1", "d.v1"), csv("d.v1", labels={"olm.copiedFrom": "far"})], "REFUSE"),
    ],
)
def test_approval(objects, action):
    kinds = ("Subscription", "InstallPlan", "ClusterServiceVersion")
    view = NamespaceView(*(list(of_kind(objects, kind).values()) for kind in kinds), frozenset("ab"), False)
    assert decide(objects[0], view).action.name == action


@pytest.mark.parametrize(
    ("change", "is_expected"),
    [
        ({}, True),
        ({"apiGroups": ["*"], "resources": ["*"], "operations": ["*"]}, True),
        ({"apiVersions": ["v2"]}, True),
        ({"resources": ["widgets/*"]}, True),
        ({"operations": ["UPDATE"]}, False),
        ({"resources": ["widgets/status"]}, False),
        ({"apiGroups": ["b.example.com"]}, False),
    ],
)
def test_which_webhooks_cover_a_create(change, is_expected):
    rule = {
        "apiGroups": ["a.example.com"],
        "apiVersions": ["v1"],
        "resources": ["widgets"],
        "operations": ["CREATE"],
    }
    installing = csv(
        "a.v1",
        "Installing",
        spec={"webhookdefinitions": [{"type": "MutatingAdmissionWebhook", "rules": [rule | change]}]},
    )
    assert bool(expected_webhooks(installing, "a.example.com", "v1", "widgets")) == is_expected


def test_another_webhook_of_the_same_operator_does_not_count_as_registered():
    other = {"metadata": {"labels": {"olm.webhook-description-generate-name": "other"}}}
    assert not is_registered({"generateName": "ours"}, [other])
    assert is_registered({"generateName": "other"}, [other])
