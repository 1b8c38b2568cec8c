"""Reads the few facts that `fleet` needs from a ManagedCluster."""

from typing import NamedTuple

from ztp_apply.model.duration import parse_timestamp
from ztp_apply.model.objects import Json, condition, entries_at, labels_of, mapping_at, name_of, text_at
from ztp_apply.tools.hub.rules.clusters import is_hub

_ZTP_DONE = "ztp-done"


class ManagedCluster(NamedTuple):
    """A site as the hub's registry has it. Times are seconds since 1970, or 0 if they are not known."""

    name: str
    is_hub: bool
    created_at: float
    joined_at: float
    is_online: bool
    connection_changed_at: float  # When it last came online, or went offline.
    has_ztp_done: bool  # TALM sets this label once every Policy is compliant.
    ztp_done_by: float  # The label was set at this time or before.

    def is_finished_by_talm(self, install_began_at: float) -> bool:
        """Return True if it has `ztp-done`, unless that label is left over from an earlier install."""
        # A label that is older than its object came with it from the hub's backup, and still holds.
        is_left_over = self.created_at <= self.ztp_done_by < install_began_at
        return self.has_ztp_done and not is_left_over


def read_managed_cluster(cluster: Json) -> ManagedCluster:
    available = condition(cluster, "ManagedClusterConditionAvailable")
    joined = condition(cluster, "ManagedClusterJoined")
    return ManagedCluster(
        name=name_of(cluster),
        is_hub=is_hub(cluster),
        created_at=parse_timestamp(text_at(cluster, "metadata", "creationTimestamp")),
        joined_at=_transition_time(joined) if joined.get("status") == "True" else 0,
        is_online=available.get("status") == "True",
        connection_changed_at=_transition_time(available),
        has_ztp_done=_ZTP_DONE in labels_of(cluster),
        ztp_done_by=_last_write_by_owner_of(cluster, _ZTP_DONE),
    )


def _transition_time(found: Json) -> float:
    return parse_timestamp(text_at(found, "lastTransitionTime"))


def _last_write_by_owner_of(cluster: Json, label: str) -> float:
    """Return when the field manager that set the label last changed the object. A label has no other date."""
    times = [
        parse_timestamp(text_at(entry, "time"))
        for entry in entries_at(cluster, "metadata", "managedFields")
        if f"f:{label}" in mapping_at(entry, "fieldsV1", "f:metadata", "f:labels")
    ]
    return max(times, default=0)
