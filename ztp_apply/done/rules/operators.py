"""Readiness of the kinds that a site's add-on operators bring."""

from ztp_apply.done.rules import sriov, verdict
from ztp_apply.done.rules.verdict import READY, Other, Readiness, Rule, has_value
from ztp_apply.kube import paths
from ztp_apply.model.objects import GroupKind, Json, condition, dig, entries_at, mapping_at, name_of, text_at


def _network_policy(live: Json) -> Readiness:
    """One that selects no node has nothing to do, and is never Available."""
    if text_at(condition(live, "Available"), "reason") == "NoMatchingNode":
        return READY
    return verdict.first_unready(verdict.lacks_condition(live, "Degraded"), verdict.rolled_out(live))


def _ceph(live: Json) -> Readiness:
    """An external cluster is Connected. HEALTH_WARN is lasting on a single node, so it does not count."""
    if text_at(live, "status", "ceph", "health") == "HEALTH_ERR":
        details = mapping_at(live, "status", "ceph", "details")
        return verdict.degraded("its health is HEALTH_ERR", ", ".join(details))
    phase = text_at(live, "status", "phase")
    is_up = phase == "Connected" or (not phase and text_at(live, "status", "state") == "Created")
    return READY if is_up else has_value(live, "phase", "Ready")


def _storage_cluster(live: Json) -> Readiness:
    has_phase = text_at(live, "status", "phase") or not condition(live, "Available")
    return has_value(live, "phase", "Ready") if has_phase else verdict.rolled_out(live)


def _nodes(config: Json) -> list[Other]:
    is_unmatched = entries_at(config, "spec", "recommend") and not dig(config, "status", "matchList")
    return [Other(paths.NODES, "", "")] if is_unmatched else []


def _ptp_config(live: Json, nodes: Json | None = None) -> Readiness:
    """Its status lists the nodes that it is recommended to, and stays empty if there is none."""

    def picks(match: Json, node: Json) -> bool:
        label = text_at(match, "nodeLabel").partition("=")[0]
        return match.get("nodeName") == name_of(node) or label in mapping_at(node, "metadata", "labels")

    matches = [each for entry in entries_at(live, "spec", "recommend") for each in entries_at(entry, "match")]
    known = entries_at(nodes, "items")
    is_due = _nodes(live) and (not known or any(picks(match, node) for match in matches for node in known))
    return verdict.under_way("its operator has not matched it to its nodes yet") if is_due else READY


RULES = {
    sriov.NODE_STATE: Rule(
        lambda live: has_value(live, "syncStatus", "Succeeded", "lastSyncError"), stands_alone=True
    ),
    **{
        GroupKind("ceph.rook.io", kind): Rule(_ceph, stands_alone=True)
        for kind in ("CephBlockPool", "CephCluster", "CephFilesystem", "CephObjectStore")
    },
    GroupKind("lvm.topolvm.io", "LVMCluster"): Rule(lambda live: has_value(live, "state", "Ready")),
    GroupKind("metallb.io", "MetalLB"): Rule(verdict.rolled_out),
    GroupKind("nmstate.io", "NodeNetworkConfigurationPolicy"): Rule(_network_policy, stands_alone=True),
    GroupKind("oadp.openshift.io", "DataProtectionApplication"): Rule(
        lambda live: verdict.has_condition(live, "Reconciled")
    ),
    GroupKind("ocs.openshift.io", "StorageCluster"): Rule(_storage_cluster),
    GroupKind("ptp.openshift.io", "PtpConfig"): Rule(_ptp_config, needs=_nodes),
    GroupKind("velero.io", "BackupStorageLocation"): Rule(lambda live: has_value(live, "phase", "Available")),
}
