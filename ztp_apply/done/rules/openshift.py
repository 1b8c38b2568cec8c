"""Readiness rules for the kinds of an OpenShift site: the platform's, OLM's, and add-on operators'."""

from ztp_apply.done.rules import pools, sriov, workloads
from ztp_apply.done.rules.verdict import (
    NOT_OBSERVED,
    READY,
    Dependency,
    Readiness,
    ReadinessRule,
    ReadinessState,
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
    """Return the name of the installed CSV, or else of the one that OLM is about to install.

    An upgrade that awaits approval does not make the installed version unready.
    """
    return text_at(subscription, "status", "installedCSV") or text_at(subscription, "status", "currentCSV")


def _its_csv(subscription: Json) -> list[Dependency]:
    name = _csv_name(subscription)
    return [Dependency(paths.CSVS, objects.namespace_of(subscription), name)] if name else []


def _subscription(live: Json, *csvs: Json | None) -> Readiness:
    """A Subscription is ready once its CSV has succeeded."""
    name = _csv_name(live)
    if not name:
        return under_way("OLM has not chosen its CSV yet")
    return first_unready(*(csv_succeeded(name, csv) for csv in csvs))


def csv_succeeded(name: str, csv: Json | None) -> Readiness:
    """Return READY if the CSV of that name, which is None while it is absent, is in phase Succeeded."""
    phase = text_at(csv, "status", "phase")
    if phase == "Succeeded":
        return READY
    if csv and csv_errors(csv):  # Its phase goes round in a cycle, and the diagnosis adds the error.
        return under_way(f"its CSV {name} has failed")
    return under_way(f"its CSV {name} is {phase or 'not installed yet'}", text_at(csv, "status", "message"))


def latest_attempt(config: Json) -> Json:
    """Return the newest condition of a KubeletConfig or ContainerRuntimeConfig, whose conditions are a log.

    The result is empty if the operator has not reported on the current generation.
    """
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
    """A KubeletConfig or ContainerRuntimeConfig is ready if the operator's latest attempt succeeded."""
    latest = latest_attempt(live)
    if not latest:
        return under_way("no Success condition for this generation yet")
    if latest.get("type") in ("Success", "Accepted") and latest.get("status") == "True":
        return READY
    return degraded(f"its last condition is {latest.get('type')}={latest.get('status')}", explained(latest))


def _tuning_condition(live: Json, wanted: str) -> Readiness:
    """Require the condition and Degraded=False. The tuning operator always reports Degraded."""
    is_not_degraded = has_condition(live, "Degraded", "False")
    return first_unready(lacks_condition(live, "Degraded"), has_condition(live, wanted), is_not_degraded)


def _performance_profile(live: Json) -> Readiness:
    verdict = _tuning_condition(live, "Available")
    return READY if verdict == READY else verdict.within(after=explained(condition(live, "Progressing")))


def _cluster_extension(live: Json) -> Readiness:
    """A ClusterExtension goes by Progressing, because Installed stays True through a failed upgrade."""
    progressing = condition(live, "Progressing")
    installed = has_condition(live, "Installed")
    if is_behind(live, progressing):
        return NOT_OBSERVED
    if progressing.get("reason") in _FINAL_REASONS:
        return Readiness(ReadinessState.FAILED, explained(progressing))
    if progressing.get("reason") == "Succeeded":
        return installed
    words = f"Progressing: {explained(progressing)}" if progressing else "no Progressing condition yet"
    return under_way("; ".join(filter(None, (words, installed.message))))


def _cluster_catalog(live: Json) -> Readiness:
    """A ClusterCatalog is ready once it is Serving, or has stopped serving if its spec asks for that."""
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
        return under_way("its lastObservedState is not set yet, not READY", words)
    return degraded(f"it {catalog_trouble(live)}", words)._replace(own_reason=Reason.CATALOG_UNAVAILABLE)


def _ingress_controller(live: Json) -> Readiness:
    rollout = "DeploymentReplicasAllAvailable"
    replicas = has_condition(live, rollout) if condition(live, rollout) else READY
    return first_unready(rolled_out(live), replicas)


def _route(live: Json) -> Readiness:
    """A Route is ready once one router has admitted it. With sharding, the others may never do so."""
    routers = entries_at(live, "status", "ingress")
    verdicts = [has_condition({"status": router}, "Admitted") for router in routers]
    if READY in verdicts:
        return READY
    return degraded(verdicts[0].message) if verdicts else under_way("no router has admitted it yet")


def _deployment_config(live: Json) -> Readiness:
    """A DeploymentConfig is judged as a Deployment, because at 0 replicas it says Available=False."""
    progressing = condition(live, "Progressing")
    is_rolling = progressing.get("reason") in _ROLLING_OUT
    rollout = under_way("it is rolling out", explained(progressing)) if is_rolling else READY
    status = {"updatedReplicas": dig(live, "status", "replicas")} | mapping_at(live, "status")
    # A test deployment scales down again.
    spec = {"replicas": 0} if dig(live, "spec", "test") else mapping_at(live, "spec")
    return first_unready(workloads.deployment(live | {"spec": spec, "status": status}), rollout)


def _nmstate_policy(live: Json) -> Readiness:
    """An NMState policy that selects no node is ready: it has nothing to do, and is never Available."""
    if text_at(condition(live, "Available"), "reason") == "NoMatchingNode":
        return READY
    return first_unready(lacks_condition(live, "Degraded"), rolled_out(live))


def _ceph(live: Json) -> Readiness:
    """A Ceph resource is ready in phase Ready, or Connected if its cluster is external.

    HEALTH_WARN never ends on a single node, so only HEALTH_ERR counts against it.
    """
    if text_at(live, "status", "ceph", "health") == "HEALTH_ERR":
        details = mapping_at(live, "status", "ceph", "details")
        return degraded("its health is HEALTH_ERR", ", ".join(details))
    phase = text_at(live, "status", "phase")
    is_up = phase == "Connected" or (not phase and text_at(live, "status", "state") == "Created")
    return READY if is_up else has_value(live, "phase", "Ready")


def _storage_cluster(live: Json) -> Readiness:
    has_phase = text_at(live, "status", "phase") or not condition(live, "Available")
    return has_value(live, "phase", "Ready") if has_phase else rolled_out(live)


def _nodes_if_unmatched(config: Json) -> list[Dependency]:
    """Ask for the list of Nodes if the PtpConfig recommends profiles and has matched no node yet."""
    is_unmatched = entries_at(config, "spec", "recommend") and not dig(config, "status", "matchList")
    return [Dependency(paths.NODES, "", "")] if is_unmatched else []


def _ptp_config(live: Json, nodes: Json | None = None) -> Readiness:
    """A PtpConfig is ready once its status lists the nodes that it matches, or if it matches none."""

    def selects(match: Json, node: Json) -> bool:
        label = text_at(match, "nodeLabel").partition("=")[0]
        return match.get("nodeName") == name_of(node) or label in mapping_at(node, "metadata", "labels")

    matches = [each for entry in entries_at(live, "spec", "recommend") for each in entries_at(entry, "match")]
    known_nodes = entries_at(nodes, "items")
    should_match = not known_nodes or any(selects(match, node) for match in matches for node in known_nodes)
    if _nodes_if_unmatched(live) and should_match:
        return under_way("its operator has not matched it to its nodes yet")
    return READY


RULES = {
    objects.SUBSCRIPTION: ReadinessRule(_subscription, needs=_its_csv, stands_alone=True),
    pools.POOL: ReadinessRule(pools.is_updated),
    pools.KUBELET_CONFIG: ReadinessRule(node_config, stands_alone=True),
    pools.RUNTIME_CONFIG: ReadinessRule(node_config, stands_alone=True),
    pools.PERFORMANCE_PROFILE: ReadinessRule(_performance_profile),
    GroupKind("apps.openshift.io", "DeploymentConfig"): ReadinessRule(_deployment_config, stands_alone=True),
    GroupKind("config.openshift.io", "ClusterOperator"): ReadinessRule(rolled_out),
    GroupKind("olm.operatorframework.io", "ClusterCatalog"): ReadinessRule(_cluster_catalog),
    GroupKind("olm.operatorframework.io", "ClusterExtension"): ReadinessRule(_cluster_extension),
    GroupKind("operator.openshift.io", "IngressController"): ReadinessRule(_ingress_controller),
    GroupKind("operators.coreos.com", "CatalogSource"): ReadinessRule(_catalog_source),
    GroupKind("route.openshift.io", "Route"): ReadinessRule(_route),
    GroupKind("tuned.openshift.io", "Profile"): ReadinessRule(
        lambda live: _tuning_condition(live, "Applied")
    ),
    sriov.NODE_STATE: ReadinessRule(
        lambda live: has_value(live, "syncStatus", "Succeeded", "lastSyncError"), stands_alone=True
    ),
    **{
        GroupKind("ceph.rook.io", kind): ReadinessRule(_ceph, stands_alone=True)
        for kind in ("CephBlockPool", "CephCluster", "CephFilesystem", "CephObjectStore")
    },
    GroupKind("lvm.topolvm.io", "LVMCluster"): ReadinessRule(lambda live: has_value(live, "state", "Ready")),
    GroupKind("metallb.io", "MetalLB"): ReadinessRule(rolled_out),
    GroupKind("nmstate.io", "NodeNetworkConfigurationPolicy"): ReadinessRule(
        _nmstate_policy, stands_alone=True
    ),
    GroupKind("oadp.openshift.io", "DataProtectionApplication"): ReadinessRule(
        lambda live: has_condition(live, "Reconciled")
    ),
    GroupKind("ocs.openshift.io", "StorageCluster"): ReadinessRule(_storage_cluster),
    GroupKind("ptp.openshift.io", "PtpConfig"): ReadinessRule(_ptp_config, needs=_nodes_if_unmatched),
    GroupKind("velero.io", "BackupStorageLocation"): ReadinessRule(
        lambda live: has_value(live, "phase", "Available")
    ),
}
