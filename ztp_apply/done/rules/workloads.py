"""Readiness rules for Kubernetes' own kinds."""

from ztp_apply.done.rules.verdict import (
    NOT_OBSERVED,
    READY,
    Dependency,
    Readiness,
    ReadinessRule,
    ReadinessState,
    degraded,
    explained,
    has_condition,
    has_value,
    is_observed,
    number,
    under_way,
    unready,
)
from ztp_apply.kube.paths import Resource
from ztp_apply.model.objects import JOB, POD, GroupKind, Json, condition, dig, entries_at, is_true, text_at

_STORAGE_CLASSES = Resource("storage.k8s.io/v1", "storageclasses", namespaced=False)


def _storage_class(claim: Json) -> list[Dependency]:
    """Ask for the StorageClass of a Pending claim that no pod uses. Only it tells if binding is to come."""
    is_asked_for = text_at(claim, "metadata", "annotations", "volume.kubernetes.io/selected-node")
    is_pending = text_at(claim, "status", "phase") == "Pending" and not text_at(claim, "spec", "volumeName")
    name = text_at(claim, "spec", "storageClassName")
    return [Dependency(_STORAGE_CLASSES, "", name)] if name and is_pending and not is_asked_for else []


def _claim(live: Json, *classes: Json | None) -> Readiness:
    """A PersistentVolumeClaim is ready once it is Bound, or only waits for its first consumer."""
    verdict = has_value(live, "phase", "Bound")
    if None in classes:
        name = text_at(live, "spec", "storageClassName")
        return under_way(verdict.message, f"its StorageClass {name} does not exist yet")
    # Such a claim is as far as it gets without a pod, which may be in a later wave or in no payload.
    return READY if any(dig(c, "volumeBindingMode") == "WaitForFirstConsumer" for c in classes) else verdict


def _rollout(live: Json, unit: str, wanted: int, updated: int, available: int) -> Readiness:
    """Return READY once the controller has seen the spec, and enough pods are updated and available."""
    if not is_observed(live):
        return NOT_OBSERVED
    for word, count in (("updated", updated), ("available", available)):
        if count < wanted:
            return under_way(f"{count} of {wanted} {unit} {word}")
    return READY


def deployment(live: Json) -> Readiness:
    """A Deployment is ready once it is rolled out and its old replicas are gone."""
    updated = number(live, "status", "updatedReplicas")
    wanted = number(live, "spec", "replicas", default=1)
    verdict = _rollout(live, "replicas", wanted, updated, number(live, "status", "availableReplicas"))
    old = number(live, "status", "replicas") - updated
    if verdict == READY and old > 0:
        verdict = under_way(f"{old} old replicas still running")
    if verdict == READY:
        return READY
    if dig(live, "spec", "paused") is True:
        return under_way("it is paused", verdict.message)
    if is_true(live, "ReplicaFailure"):
        return degraded(verdict.message, "ReplicaFailure", explained(condition(live, "ReplicaFailure")))
    progressing = condition(live, "Progressing")
    if progressing.get("status") == "False":
        return unready(text_at(progressing, "reason"), verdict.message, explained(progressing))
    return verdict


def _daemon_set(live: Json) -> Readiness:
    wanted = number(live, "status", "desiredNumberScheduled")
    updated = wanted if _updates_on_delete(live) else number(live, "status", "updatedNumberScheduled")
    return _rollout(live, "pods", wanted, updated, number(live, "status", "numberAvailable"))


def _stateful_set(live: Json) -> Readiness:
    """A StatefulSet is ready once it is rolled out, apart from the replicas that a partition keeps back."""
    wanted = number(live, "spec", "replicas", default=1)
    kept_back = number(live, "spec", "updateStrategy", "rollingUpdate", "partition")
    updated = wanted if _updates_on_delete(live) else number(live, "status", "updatedReplicas") + kept_back
    verdict = _rollout(live, "replicas", wanted, updated, number(live, "status", "availableReplicas"))
    surplus = number(live, "status", "replicas") - wanted
    return under_way(f"{surplus} replicas still to go") if verdict == READY and surplus > 0 else verdict


def _updates_on_delete(live: Json) -> bool:
    return text_at(live, "spec", "updateStrategy", "type") == "OnDelete"


def _job(live: Json) -> Readiness:
    if is_true(live, "Failed"):
        return Readiness(ReadinessState.FAILED, explained(condition(live, "Failed")))
    if is_true(live, "Complete"):
        return READY
    if is_true(live, "Suspended"):
        return under_way("it is Suspended")
    counts = (f"{number(live, 'status', word)} {word}" for word in ("active", "succeeded", "failed"))
    return under_way("not Complete yet", ", ".join(counts))


def _pod(live: Json) -> Readiness:
    """A Pod is ready once it is Ready or has succeeded."""
    phase = text_at(live, "status", "phase")
    if phase == "Succeeded":
        return READY
    if phase == "Failed":
        words = ("its phase is Failed", explained(live["status"]), _container_trouble(live))
        return Readiness(ReadinessState.FAILED, ": ".join(filter(None, words)))
    verdict = has_condition(live, "Ready")
    if verdict == READY:
        return READY
    trouble = _container_trouble(live) or explained(condition(live, "PodScheduled"))
    return unready(trouble, verdict.message, trouble)


def container_statuses(pod: Json) -> list[Json]:
    return entries_at(pod, "status", "initContainerStatuses") + entries_at(pod, "status", "containerStatuses")


def _container_trouble(pod: Json) -> str:
    """Describe the first container that has failed or is waiting. The result is empty if there is none."""
    for container in container_statuses(pod):
        name = text_at(container, "name")
        exit_code = dig(container, "state", "terminated", "exitCode")
        if exit_code:
            reason = text_at(container, "state", "terminated", "reason") or "no reason given"
            return f"container {name} exited with {exit_code} ({reason})"
        waiting = dig(container, "state", "waiting")
        if waiting:
            return f"container {name}: {explained(waiting)}"
    return ""


RULES = {
    GroupKind("apps", "Deployment"): ReadinessRule(deployment),
    GroupKind("apps", "DaemonSet"): ReadinessRule(_daemon_set),
    GroupKind("apps", "StatefulSet"): ReadinessRule(_stateful_set),
    GroupKind("apiregistration.k8s.io", "APIService"): ReadinessRule(
        lambda live: has_condition(live, "Available")
    ),
    GroupKind("", "PersistentVolumeClaim"): ReadinessRule(_claim, needs=_storage_class),
    JOB: ReadinessRule(_job),
    POD: ReadinessRule(_pod, stands_alone=True),  # One that has succeeded says Ready=False.
}
