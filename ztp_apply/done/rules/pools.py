"""Decides when a MachineConfigPool is updated, and which node configuration is meant for it."""

from dataclasses import dataclass

from ztp_apply.done.rules import verdict
from ztp_apply.done.rules.verdict import READY, Readiness, explained, number, under_way
from ztp_apply.existing.rules.managers import changed_at, last_written
from ztp_apply.model import kinds, matching, objects
from ztp_apply.model.objects import GroupKind, Json, mapping_at, name_of

_GROUP = "machineconfiguration.openshift.io"
POOL = GroupKind(_GROUP, "MachineConfigPool")
MACHINE_CONFIG = GroupKind(_GROUP, "MachineConfig")
KUBELET_CONFIG = GroupKind(_GROUP, "KubeletConfig")
RUNTIME_CONFIG = GroupKind(_GROUP, "ContainerRuntimeConfig")
PERFORMANCE_PROFILE = GroupKind("performance.openshift.io", "PerformanceProfile")

# The machine config operator reads these kinds, itself or through the tuning operator.
INPUTS = kinds.NODE_CONFIGURATION | kinds.ROLLS_THE_NODE
_FAILURES = ("RenderDegraded", "NodeDegraded", "Degraded")  # Degraded is last, as it often has no message.


@dataclass(frozen=True, slots=True)
class Pool:
    """The facts about a live MachineConfigPool that the waits need."""

    name: str
    labels: Json
    selector: Json
    node_selector: Json
    is_paused: bool
    verdict: Readiness
    # These are the names of the MachineConfigs that its nodes have, or will get at the end of its pause.
    sources: frozenset[str]
    # These times are by the server's clock, and 0 if unknown.
    rendered_at: float  # Its spec.configuration was last written then.
    touched_at: float  # Any of its fields was last written then.

    def picks(self, machine_config: Json) -> bool:
        """Return True if the pool's machineConfigSelector selects the MachineConfig."""
        return selects(self.selector, objects.labels_of(machine_config))

    def has_rendered(self, obj: Json) -> bool:
        """Return True if the pool is known to have been rendered since this MachineConfig changed."""
        if number(obj, "metadata", "generation") == 1:
            # That the pool lists it is proof, unless the entry is that of an earlier object of this name.
            return not self.touched_at or self.touched_at >= changed_at(obj)
        return 0 < changed_at(obj) < self.rendered_at


def read_pool(live: Json) -> Pool:
    sources = objects.entries_at(live, "spec" if is_paused(live) else "status", "configuration", "source")
    return Pool(
        name=name_of(live),
        labels=objects.labels_of(live),
        selector=mapping_at(live, "spec", "machineConfigSelector"),
        node_selector=mapping_at(live, "spec", "nodeSelector"),
        is_paused=is_paused(live),
        verdict=is_updated(live),
        sources=frozenset(objects.text_at(source, "name") for source in sources),
        rendered_at=last_written(live, "f:spec", "f:configuration"),
        touched_at=last_written(live),
    )


def is_paused(pool: Json) -> bool:
    return objects.dig(pool, "spec", "paused") is True


def is_updated(pool: Json) -> Readiness:
    """Return READY if the pool reports no failure, is Updated, and its status is about its present spec.

    A paused pool is still rendered, and can fail at that, but its nodes are not updated.
    """
    if is_paused(pool):
        return failure(pool)
    updated = verdict.has_condition(pool, "Updated")
    if updated != READY:
        updated = under_way(updated.message, explained(objects.condition(pool, "Updating")))
    observed = READY if verdict.is_observed(pool) else verdict.NOT_OBSERVED
    return verdict.first_unready(failure(pool), observed, updated, is_current(pool))


def failure(pool: Json) -> Readiness:
    """Return the pool's reported failure, or READY. After a failed render it still says Updated=True."""
    return verdict.first_unready(*(verdict.lacks_condition(pool, name) for name in _FAILURES))


def asks_for_unrest(wanted_condition: str, declared_status: Json) -> bool:
    """Return True if the manifest waits for the pool to be updating or degraded, and not to be done."""
    declared = {"status": declared_status}
    unrest = ("Updating", *_FAILURES)
    is_wanted = (wanted_condition == name or objects.is_true(declared, name) for name in unrest)
    return any(is_wanted) or objects.condition(declared, "Updated").get("status") == "False"


def is_current(pool: Json) -> Readiness:
    """Return READY if the pool's status has caught up with its spec. Meanwhile it still says Updated=True."""
    if verdict.is_behind(pool, mapping_at(pool, "status")):
        return verdict.NOT_OBSERVED
    wanted = objects.text_at(pool, "spec", "configuration", "name")
    reached = objects.text_at(pool, "status", "configuration", "name")
    if wanted and wanted != reached:
        return under_way(f"its nodes have {reached or 'no configuration'}, not {wanted}")
    return READY


def is_meant_for(pool: Pool, kind: GroupKind, obj: Json) -> bool:
    """Return True if node configuration, live or declared, may change the pool.

    An object that selects no pool may be meant for any.
    """
    if kind == MACHINE_CONFIG:
        return name_of(obj) in pool.sources or pool.picks(obj)
    selector = mapping_at(obj, "spec", "machineConfigPoolSelector")
    if kind == PERFORMANCE_PROFILE:
        if profile_config(obj) in pool.sources:
            return True
        selector = {"matchLabels": selector or _labels_of_role(obj)}
    return not any(selector.values()) or selects(selector, pool.labels)


def profile_config(profile: Json) -> str:
    """Return the name of the MachineConfig that the tuning operator generates from a PerformanceProfile."""
    return f"50-performance-{name_of(profile)}"


def selects(selector: Json, labels: Json) -> bool:
    """Return True if the label selector matches. To the machine config operator, an empty one never does."""
    is_empty = not (mapping_at(selector, "matchLabels") or objects.entries_at(selector, "matchExpressions"))
    return not is_empty and matching.selects(selector, labels)


def _labels_of_role(profile: Json) -> Json:
    """Return the labels of the pool for the profile's node role, where it goes without a pool selector."""
    first_label = next(iter(mapping_at(profile, "spec", "nodeSelector")), "")
    role = first_label.rpartition("/")[2]
    if role in ("master", "worker"):
        return {f"pools.operator.{_GROUP}/{role}": ""}
    return {f"{_GROUP}/role": role} if role else {}
