"""Readiness of the kinds of an OpenShift site: the platform's, OLM's, and those of its add-on operators."""

from ztp_apply.done.rules import pools, sriov, workloads
from ztp_apply.done.rules.verdict import (
    NOT_OBSERVED,
    READY,
    Other,
    Progress,
    Readiness,
    Rule,
    degraded,
    explained,
    first_unready,
    has_condition,
    has_value,
    is_behind,
    lacks_condition,
    rolled_out,
    under_way,
)
from ztp_apply.kube import paths
from ztp_apply.model import objects
from ztp_apply.model.objects import GroupKind, Json, condition, dig, entries_at, mapping_at, name_of, text_at
from ztp_apply.model.outcome import Reason
from ztp_apply.olm.rules.facts import catalog_trouble, csv_errors

_ROLLING_OUT = ("NewReplicationControllerCreated", "ReplicationControllerUpdated")
_FINAL_REASONS = ("Blocked", "InvalidConfiguration", "ProgressDeadlineExceeded")


def _csv_name(subscription: Json) -> str:
    # An upgrade that awaits approval does not make the installed version unready.
    return text_at(subscription, "status", "installedCSV") or text_at(subscription, "status", "currentCSV")


def _its_csv(subscription: Json) -> list[Other]:
    name = _csv_name(subscription)
    return [Other(paths.CSVS, objects.namespace_of(subscription), name)] if name else []


def _subscription(live: Json, *csvs: Json | None) -> Readiness:
    if not (name := _csv_name(live)):
        return under_way("OLM has not chosen its CSV yet")
    return first_unready(*(csv_succeeded(name, csv) for csv in csvs))


def csv_succeeded(name: str, csv: Json | None) -> Readiness:
    phase = text_at(csv, "status", "phase")
    if phase == "Succeeded":
        return READY
    if csv and csv_errors(csv):  # its phase goes round in a cycle, and the diagnosis adds the error
        return under_way(f"its CSV {name} has failed")
    return under_way(f"its CSV {name} is {phase or 'not installed yet'}", text_at(csv, "status", "message"))


def latest_attempt(config: Json) -> Json:
    """Of a KubeletConfig or ContainerRuntimeConfig, whose conditions are a log. Empty if none is current."""
    if is_behind(config, mapping_at(config, "status")):
        return {}
    # Some releases report a failure as Failure=False, with the error as its message.
    attempts = [
        entry
        for entry in entries_at(config, "status", "conditions")
        if entry.get("type") != "Failure" or entry.get("status") == "True" or entry.get("message")
    ]
    return attempts[-1] if attempts else {}


def node_config(live: Json) -> Readiness:
    latest = latest_attempt(live)
    if not latest:
        return under_way("no Success condition for this generation yet")
    if latest.get("type") in ("Success", "Accepted") and latest.get("status") == "True":
        return READY
    return degraded(f"its last condition is {latest.get('type')}={latest.get('status')}", explained(latest))


def _is_sound(live: Json, wanted: str) -> Readiness:
    """The tuning operator's kinds always say whether they are Degraded."""
    is_known = has_condition(live, "Degraded", "False")
    return first_unready(lacks_condition(live, "Degraded"), has_condition(live, wanted), is_known)


def _performance_profile(live: Json) -> Readiness:
    verdict = _is_sound(live, "Available")
    return READY if verdict == READY else verdict.within(after=explained(condition(live, "Progressing")))


def _cluster_extension(live: Json) -> Readiness:
    """Installed stays True through a failed upgrade, so Progressing has the verdict."""
    progressing, installed = condition(live, "Progressing"), has_condition(live, "Installed")
    if is_behind(live, progressing):
        return NOT_OBSERVED
    if progressing.get("reason") in _FINAL_REASONS:
        return Readiness(Progress.FAILED, explained(progressing))
    if progressing.get("reason") == "Succeeded":
        return installed
    words = f"Progressing: {explained(progressing)}" if progressing else "no Progressing condition yet"
    return under_way("; ".join(filter(None, (words, installed.message))))


def _cluster_catalog(live: Json) -> Readiness:
    is_wanted = text_at(live, "spec", "availabilityMode") != "Unavailable"
    verdict = has_condition(live, "Serving", "True" if is_wanted else "False")
    progress = explained(condition(live, "Progressing"))
    return READY if verdict == READY else under_way(verdict.message, progress)


def _catalog_source(live: Json) -> Readiness:
    state = text_at(live, "status", "connectionState", "lastObservedState")
    if state == "READY":
        return READY
    words = explained(mapping_at(live, "status"))
    if not state:
        return under_way("its connection is not tried yet, not READY", words)
    return degraded(f"it {catalog_trouble(live)}", words)._replace(own_reason=Reason.CATALOG_UNAVAILABLE)


def _ingress_controller(live: Json) -> Readiness:
    rollout = "DeploymentReplicasAllAvailable"
    replicas = has_condition(live, rollout) if condition(live, rollout) else READY
    return first_unready(rolled_out(live), replicas)


def _route(live: Json) -> Readiness:
    """One router that admits it is enough: with sharding, the others may not."""
    routers = entries_at(live, "status", "ingress")
    verdicts = [has_condition({"status": router}, "Admitted") for router in routers]
    if READY in verdicts:
        return READY
    return degraded(verdicts[0].message) if verdicts else under_way("no router has admitted it yet")


def _deployment_config(live: Json) -> Readiness:
    """At 0 replicas it says Available=False."""
    progressing = condition(live, "Progressing")
    is_rolling = progressing.get("reason") in _ROLLING_OUT
    rollout = under_way("it is rolling out", explained(progressing)) if is_rolling else READY
    counted = {"updatedReplicas": dig(live, "status", "replicas")} | mapping_at(live, "status")
    # A test deployment scales down again.
    spec = {"replicas": 0} if dig(live, "spec", "test") else mapping_at(live, "spec")
    return first_unready(workloads.deployment(live | {"spec": spec, "status": counted}), rollout)


def _network_policy(live: Json) -> Readiness:
    """One that selects no node has nothing to do, and is never Available."""
    if text_at(condition(live, "Available"), "reason") == "NoMatchingNode":
        return READY
    return first_unready(lacks_condition(live, "Degraded"), rolled_out(live))


def _ceph(live: Json) -> Readiness:
    """An external cluster is Connected. HEALTH_WARN is lasting on a single node, so it does not count."""
    if text_at(live, "status", "ceph", "health") == "HEALTH_ERR":
        details = mapping_at(live, "status", "ceph", "details")
        return degraded("its health is HEALTH_ERR", ", ".join(details))
    phase = text_at(live, "status", "phase")
    is_up = phase == "Connected" or (not phase and text_at(live, "status", "state") == "Created")
    return READY if is_up else has_value(live, "phase", "Ready")


def _storage_cluster(live: Json) -> Readiness:
    has_phase = text_at(live, "status", "phase") or not condition(live, "Available")
    return has_value(live, "phase", "Ready") if has_phase else rolled_out(live)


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
    return under_way("its operator has not matched it to its nodes yet") if is_due else READY


RULES = {
    objects.SUBSCRIPTION: Rule(_subscription, needs=_its_csv, stands_alone=True),
    pools.POOL: Rule(pools.is_updated),
    pools.KUBELET_CONFIG: Rule(node_config, stands_alone=True),
    pools.RUNTIME_CONFIG: Rule(node_config, stands_alone=True),
    pools.PERFORMANCE_PROFILE: Rule(_performance_profile),
    GroupKind("apps.openshift.io", "DeploymentConfig"): Rule(_deployment_config, stands_alone=True),
    GroupKind("config.openshift.io", "ClusterOperator"): Rule(rolled_out),
    GroupKind("olm.operatorframework.io", "ClusterCatalog"): Rule(_cluster_catalog),
    GroupKind("olm.operatorframework.io", "ClusterExtension"): Rule(_cluster_extension),
    GroupKind("operator.openshift.io", "IngressController"): Rule(_ingress_controller),
    GroupKind("operators.coreos.com", "CatalogSource"): Rule(_catalog_source),
    GroupKind("route.openshift.io", "Route"): Rule(_route),
    GroupKind("tuned.openshift.io", "Profile"): Rule(lambda live: _is_sound(live, "Applied")),
    sriov.NODE_STATE: Rule(
        lambda live: has_value(live, "syncStatus", "Succeeded", "lastSyncError"), stands_alone=True
    ),
    **{
        GroupKind("ceph.rook.io", kind): Rule(_ceph, stands_alone=True)
        for kind in ("CephBlockPool", "CephCluster", "CephFilesystem", "CephObjectStore")
    },
    GroupKind("lvm.topolvm.io", "LVMCluster"): Rule(lambda live: has_value(live, "state", "Ready")),
    GroupKind("metallb.io", "MetalLB"): Rule(rolled_out),
    GroupKind("nmstate.io", "NodeNetworkConfigurationPolicy"): Rule(_network_policy, stands_alone=True),
    GroupKind("oadp.openshift.io", "DataProtectionApplication"): Rule(
        lambda live: has_condition(live, "Reconciled")
    ),
    GroupKind("ocs.openshift.io", "StorageCluster"): Rule(_storage_cluster),
    GroupKind("ptp.openshift.io", "PtpConfig"): Rule(_ptp_config, needs=_nodes),
    GroupKind("velero.io", "BackupStorageLocation"): Rule(lambda live: has_value(live, "phase", "Available")),
}
