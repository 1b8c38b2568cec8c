"""Which CSV is the head of a Subscription's channel, and which pending CSV leads there."""

import pytest

from tests.olm.builders import sub
from ztp_apply.olm.rules.channels import differing_field, leads_to_head, why_not_at_head
from ztp_apply.olm.rules.subscriptions import why_no_next_plan


def channel(name, *versions):
    entries = [{"name": f"a.v{version}", "version": version} for version in reversed(versions)]
    return {"name": name, "currentCSV": entries[0]["name"], "entries": entries}


CHANNELS = [channel("stable", "1.0.0", "1.9.0"), channel("fast", "1.9.0", "1.10.0"), channel("next", "2.0.0")]
PACKAGE = {"status": {"channels": CHANNELS}}


def following(name, version=""):
    subscription = sub("a", currentCSV=f"a.v{version}")
    subscription["spec"]["channel"] = name
    return subscription


@pytest.mark.parametrize(
    ("name", "version", "reason"),
    [
        ("stable", "1.9.0", None),
        ("stable", "1.0.0", "SubscriptionPending"),
        ("fast", "1.9.0", "SubscriptionPending"),
        ("next", "1.9.0", "SubscriptionPending"),
        ("stable", "2.0.0", "SubscriptionPending"),
        ("stabel", "1.9.0", "ResolutionFailed"),
        # With no channel named, OLM upgrades along any of them.
        ("", "1.9.0", "SubscriptionPending"),
        ("", "1.10.0", None),
        ("", "0.1.0", "SubscriptionPending"),
    ],
)
def test_only_the_head_is_done(name, version, reason):
    cause = why_not_at_head(following(name, version), PACKAGE)
    assert (cause and cause.reason) == reason


@pytest.mark.parametrize(
    ("name", "version", "leads"),
    [
        ("stable", "1.9.0", True),
        ("next", "1.10.0", True),
        ("stable", "1.10.0", False),
        ("next", "0.1.0", False),
        ("stabel", "1.0.0", False),
    ],
)
def test_a_pending_csv_leads_to_the_head_if_it_is_in_the_channel_or_older(name, version, leads):
    assert leads_to_head(following(name, version), PACKAGE) is leads


def test_a_channel_without_entries_refuses_nothing():
    package = {"status": {"channels": [{"name": "stable", "currentCSV": "a.v2.0.0"}]}}
    assert leads_to_head(following("stable", "1.0.0"), package)


@pytest.mark.parametrize(("other", "field"), [("stable", ""), ("", ""), ("fast", "channel")])
def test_a_field_that_is_left_out_is_no_difference(other, field):
    assert differing_field(following("stable"), following(other)) == field


@pytest.mark.parametrize(
    ("condition", "message", "reason"),
    [
        (
            "ResolutionFailed",
            "clusterserviceversion a.v1.0 exists and is not referenced by a subscription",
            None,
        ),
        ("ResolutionFailed", "bundle a.v3 requires an operator with package: b", "ResolutionFailed"),
        ("BundleUnpackFailed", "DeadlineExceeded", "BundleUnpackFailed"),
    ],
)
def test_what_keeps_olm_from_the_next_step_is_named(condition, message, reason):
    cause = why_no_next_plan(sub("a", conditions=[(condition, message)], currentCSV="a.v2.0"))
    assert (cause and cause.reason) == reason
