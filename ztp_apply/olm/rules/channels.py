"""Rules about a Subscription's channel: where its head is, and which CSVs are on the way there.

A Subscription cannot tell whether it is at the head. OLM writes `AtLatestKnown` as soon as the current
CSV exists, so also between two steps of an upgrade, and it has no observedGeneration. The package's
PackageManifest names the head of each channel, so these rules take it from there.
"""

from ztp_apply.model.objects import Json, entries_at, listing, text_at
from ztp_apply.model.outcome import Cause, Reason
from ztp_apply.model.versions import Version, parse_version
from ztp_apply.olm.rules import facts as olm

# Together, these fields of a Subscription's spec say which channel it follows.
_CHANNEL_FIELDS = ("name", "channel", "source", "sourceNamespace")


def differing_field(one: Json, other: Json) -> str:
    """Return a field by which two Subscriptions follow different channels, or "" if there is none.

    A field that either of them leaves out is no difference.
    """
    for field in _CHANNEL_FIELDS:
        values = {text_at(one, "spec", field), text_at(other, "spec", field)}
        if len(values - {""}) == 2:
            return field
    return ""


def why_not_at_head(subscription: Json, package: Json) -> Cause | None:
    """Return why the Subscription's current CSV is not the head of its channel, or None if it is."""
    channels = _channels_of(subscription, package)
    if not channels:
        return _unknown_channel(subscription, package)
    current = olm.current_csv_of(subscription)
    ahead = [channel for channel in channels if _head_of(channel) != current]
    leading_on = [channel for channel in ahead if current in _csvs_in(channel)]
    if leading_on:
        return Cause(Reason.SUBSCRIPTION_PENDING, _awaiting_upgrade(current, leading_on[0]))
    if len(ahead) < len(channels):
        return None
    # A skipRange can lead into the channel from outside, and only OLM's resolver knows whether one does.
    advice = f"if that lasts, the channel has no upgrade path from {current}"
    return Cause(Reason.SUBSCRIPTION_PENDING, f"{_awaiting_upgrade(current, ahead[0])}; {advice}")


def leads_to_head(subscription: Json, package: Json) -> bool:
    """Return True if the Subscription's current CSV is in its channel, or older than the channel's head.

    OLM keeps a pending InstallPlan when the channel changes. Such a plan may be for a version past the
    new head, and an operator cannot be downgraded.
    """
    current = olm.current_csv_of(subscription)
    version = _version_of(current, package)
    for channel in _channels_of(subscription, package):
        # The package server of OpenShift 4.12 and earlier lists no entries.
        if current in _csvs_in(channel) or not entries_at(channel, "entries"):
            return True
        head_version = _version_of(_head_of(channel), package)
        if version and head_version and version < head_version:
            return True
    return False


def _channels_of(subscription: Json, package: Json) -> list[Json]:
    """Return the channels that OLM upgrades the Subscription from: the one that it names, or else all."""
    named = text_at(subscription, "spec", "channel")
    channels = entries_at(package, "status", "channels")
    return [channel for channel in channels if named in ("", channel.get("name"))]


def _head_of(channel: Json) -> str:
    return text_at(channel, "currentCSV")


def _csvs_in(channel: Json) -> list[str]:
    return [text_at(entry, "name") for entry in entries_at(channel, "entries")]


def _version_of(csv: str, package: Json) -> Version | None:
    for channel in entries_at(package, "status", "channels"):
        for entry in entries_at(channel, "entries"):
            if entry.get("name") == csv:
                return parse_version(text_at(entry, "version"))
    return None


def _awaiting_upgrade(current: str, channel: Json) -> str:
    head = f"the head of channel {text_at(channel, 'name')} is {_head_of(channel)}"
    return f"{head}, and OLM has not offered an upgrade from {current} yet"


def _unknown_channel(subscription: Json, package: Json) -> Cause:
    wanted = text_at(subscription, "spec", "channel")
    offered = [text_at(channel, "name") for channel in entries_at(package, "status", "channels")]
    message = f"package {olm.package_of(subscription)} has no channel {wanted}; it has {listing(offered)}"
    return Cause(Reason.RESOLUTION_FAILED, message)
