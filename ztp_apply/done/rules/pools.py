"""Machine config pools: when one is updated, and which node configuration is meant for it."""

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

# What the machine config operator reads, itself or through the tuning operator.
INPUTS = kinds.NODE_CONFIGURATION | kinds.ROLLS_THE_NODE
_FAILURES = ("RenderDegraded", "NodeDegraded", "Degraded")  # Degraded itself often has no message


@dataclass(frozen=True, slots=True)
class Pool:
    """What is needed of a live pool."""

    name: str
    labels: Json
    selector: Json
    node_selector: Json
    is_paused: bool
    verdict: Readiness
    sources: frozenset[str]  # the MachineConfigs that its nodes have
    rendered_at: float  # this and the next are by the server's clock, and 0 if unknown
    touched_at: float

    def picks(self, machine_config: Json) -> bool:
        return selects(self.selector, objects.labels_of(machine_config))

    def has_rendered(self, obj: Json) -> bool:
        """It is known to have been rendered since the object's spec last changed."""
        if number(obj, "metadata", "generation") == 1:  # to list it is proof, unless it had a namesake
            return not self.touched_at or self.touched_at >= changed_at(obj)
        return 0 < changed_at(obj) < self.rendered_at


def read_pool(live: Json) -> Pool:
    sources = objects.entries_at(live, "status", "configuration", "source")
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
    updated = verdict.has_condition(pool, "Updated")
    if updated != READY:
        updated = under_way(updated.message, explained(objects.condition(pool, "Updating")))
    observed = READY if verdict.is_observed(pool) else verdict.NOT_OBSERVED
    return verdict.first_unready(failure(pool), observed, updated, is_current(pool))


def failure(pool: Json) -> Readiness:
    """After a failed render a pool still says Updated=True."""
    return verdict.first_unready(*(verdict.lacks_condition(pool, name) for name in _FAILURES))


def asks_for_unrest(wanted_condition: str, declared_status: Json) -> bool:
    """The manifest waits for the pool to be in the middle of something, and not to be done."""
    declared = {"status": declared_status}
    unrest = ("Updating", *_FAILURES)
    is_wanted = (wanted_condition == name or objects.is_true(declared, name) for name in unrest)
    return any(is_wanted) or objects.condition(declared, "Updated").get("status") == "False"


def is_current(pool: Json) -> Readiness:
    """Its status trails its spec, and says Updated=True meanwhile."""
    if verdict.is_behind(pool, mapping_at(pool, "status")):
        return verdict.NOT_OBSERVED
    wanted, reached = (objects.text_at(pool, part, "configuration", "name") for part in ("spec", "status"))
    if wanted and wanted != reached:
        return under_way(f"its nodes have {reached or 'no configuration'}, not {wanted}")
    return READY


def is_meant_for(pool: Pool, kind: GroupKind, obj: Json) -> bool:
    """Of node configuration, live or declared. Where it does not say, it may be meant for any pool."""
    if kind == MACHINE_CONFIG:
        return name_of(obj) in pool.sources or pool.picks(obj)
    selector = mapping_at(obj, "spec", "machineConfigPoolSelector")
    if kind == PERFORMANCE_PROFILE:
        if profile_config(obj) in pool.sources:
            return True
        selector = {"matchLabels": selector or _labels_of_role(obj)}
    return not any(selector.values()) or selects(selector, pool.labels)


def profile_config(profile: Json) -> str:
    return f"50-performance-{name_of(profile)}"


def selects(selector: Json, labels: Json) -> bool:
    """A label selector. To the machine config operator, an empty one selects nothing."""
    is_empty = not (mapping_at(selector, "matchLabels") or objects.entries_at(selector, "matchExpressions"))
    return not is_empty and matching.selects(selector, labels)


def _labels_of_role(profile: Json) -> Json:
    """Without a pool selector, a profile goes to the pool of its nodes' role."""
    role = next(iter(mapping_at(profile, "spec", "nodeSelector")), "").rpartition("/")[2]
    if role in ("master", "worker"):
        return {f"pools.operator.{_GROUP}/{role}": ""}
    return {f"{_GROUP}/role": role} if role else {}
