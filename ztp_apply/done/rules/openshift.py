"""Readiness of the kinds that OpenShift itself brings, OLM's among them."""

from ztp_apply.done.rules import pools, workloads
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
    is_behind,
    lacks_condition,
    rolled_out,
    under_way,
)
from ztp_apply.kube import paths
from ztp_apply.model import objects
from ztp_apply.model.objects import GroupKind, Json, condition, mapping_at, text_at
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
        for entry in objects.entries_at(config, "status", "conditions")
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
    routers = objects.entries_at(live, "status", "ingress")
    verdicts = [has_condition({"status": router}, "Admitted") for router in routers]
    if READY in verdicts:
        return READY
    return degraded(verdicts[0].message) if verdicts else under_way("no router has admitted it yet")


def _deployment_config(live: Json) -> Readiness:
    """At 0 replicas it says Available=False."""
    progressing = condition(live, "Progressing")
    is_rolling = progressing.get("reason") in _ROLLING_OUT
    rollout = under_way("it is rolling out", explained(progressing)) if is_rolling else READY
    counted = {"updatedReplicas": objects.dig(live, "status", "replicas")} | mapping_at(live, "status")
    # A test deployment scales down again.
    spec = {"replicas": 0} if objects.dig(live, "spec", "test") else mapping_at(live, "spec")
    return first_unready(workloads.deployment(live | {"spec": spec, "status": counted}), rollout)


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
}
