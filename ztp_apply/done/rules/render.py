"""Finds reasons to doubt a MachineConfigPool that says it is updated.

Node configuration reaches a pool in steps. An operator generates a MachineConfig from an input, such as a
PerformanceProfile or a mirror set, and the machine config operator then renders the pool. All that time the
pool says Updated=True. Each step leaves evidence, in a list of sources or in a timestamp, and `obstacles`
yields one for each step whose evidence is missing. A step that changes nothing leaves none, so such an
obstacle passes after some seconds.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from ztp_apply.done.rules import openshift, pools
from ztp_apply.done.rules.pools import KUBELET_CONFIG, PERFORMANCE_PROFILE, RUNTIME_CONFIG, Pool
from ztp_apply.done.rules.verdict import READY, Obstacle, ReadinessState, is_behind, settling, under_way
from ztp_apply.existing.rules.managers import changed_at, last_written
from ztp_apply.model import matching
from ztp_apply.model.objects import Json, dig, is_true, kind_of, mapping_at, name_of

# The operator renders 5 s after a change, and has generated a MachineConfig within 6 s in every recording.
RENDERED_WITHIN = 15
_LONGEST_BACKOFF = 90  # This is the operator's pause after a render that it refused again and again.
_TUNED_REPORTS_WITHIN = 3
# The MachineConfig that is generated from each kind has this in its name. For others it is _REGISTRIES.
_GENERATED_NAMES = {
    "APIServer": "generated-kubelet",
    "ContainerRuntimeConfig": "generated-containerruntime",
    "FeatureGate": "generated-kubelet",
    "KubeletConfig": "generated-kubelet",
    "Node": "generated-kubelet",
    "PerformanceProfile": "50-",
    "Tuned": "50-nto-",
}
_REGISTRIES = "generated-registries"


@dataclass(frozen=True)
class RenderInputs:
    """The objects that bear on a pool's next render.

    Read them in the order of the fields, which is that of cause and effect. A change then cannot move on
    unseen between two reads.
    """

    inputs: list[Json]  # These are the payload's, and every KubeletConfig and ContainerRuntimeConfig.
    tuned_profiles: list[Json]
    nodes: dict[str, Json]  # These are each node's labels, by its name.
    machine_configs: list[Json]  # Their metadata is enough.
    declared_configs: frozenset[str]  # These are the names of the payload's MachineConfigs.
    now: float  # It is by the server's clock.


def blocks_render(pool: Pool, obj: Json) -> bool:
    """Return True if the object is a KubeletConfig or ContainerRuntimeConfig that holds up the pool.

    While the operator has refused one of those, or not read it yet, it renders nothing and does not say so.
    """
    selector = dig(obj, "spec", "machineConfigPoolSelector")
    is_a_config = kind_of(obj) in (KUBELET_CONFIG, RUNTIME_CONFIG) and isinstance(selector, dict)
    return is_a_config and matching.selects(selector, pool.labels) and openshift.node_config(obj) != READY


def obstacles(pool: Pool, around: RenderInputs, was_blocked: bool) -> Iterator[Obstacle]:
    """Yield each reason why the pool may still be about to change.

    `was_blocked` says that a config has held up the pool, so that a render may be in the operator's backoff.
    """
    configs = list(filter(pool.picks, around.machine_configs))
    for obj in around.inputs:
        if blocks_render(pool, obj):
            yield _blocked_by(obj)
    for obj in around.inputs:
        if pools.is_meant_for(pool, kind_of(obj), obj):
            yield from _input_obstacles(pool, obj, configs, around.now)
    for profile in around.tuned_profiles:
        labels = around.nodes.get(name_of(profile))
        if labels is None or matching.selects(pool.node_selector, labels):
            yield from _tuned_obstacles(profile, around.now)
    for config in configs:
        title = f"MachineConfig {name_of(config)}"
        if name_of(config) not in pool.sources:
            yield Obstacle(under_way(f"does not list {title} yet"))
        elif not pool.has_rendered(config) and was_blocked:
            words = f"may not have been rendered since {title} changed, as a refused config was in the way"
            yield settling(words, config, around.now, around.now, _LONGEST_BACKOFF)
        elif not pool.has_rendered(config):
            yield _just_changed(title, config, around.now)
    gone = (around.declared_configs & pool.sources) - set(map(name_of, around.machine_configs))
    if gone:
        yield Obstacle(under_way(f"still lists MachineConfig {min(gone)}, which is gone"))


def _blocked_by(config: Json) -> Obstacle:
    verdict = openshift.node_config(config)
    title = f"{kind_of(config).kind} {name_of(config)}"
    if verdict.progress is ReadinessState.UNDER_WAY:
        return Obstacle(verdict.within(f"does not have the MachineConfig from {title} yet"))
    return Obstacle(verdict.within(f"is not rendered while {title} is refused"))


def _input_obstacles(pool: Pool, obj: Json, configs: list[Json], now: float) -> Iterator[Obstacle]:
    """Yield the obstacles of an input whose MachineConfig may not have been generated yet."""
    kind = kind_of(obj)
    title = f"{kind.kind} {name_of(obj)}"
    if kind == PERFORMANCE_PROFILE and not is_true(obj, "Degraded"):  # A degraded one generates nothing.
        is_listed = pools.profile_config(obj) in pool.sources
        if not is_listed or is_true(obj, "Progressing"):
            yield Obstacle(under_way(f"does not have the MachineConfig from {title} yet"))
    name_part = _GENERATED_NAMES.get(kind.kind, _REGISTRIES)
    generated_at = max((changed_at(config) for config in configs if name_part in name_of(config)), default=0)
    if not 0 < changed_at(obj) <= generated_at:
        yield _just_changed(title, obj, now)


def _tuned_obstacles(profile: Json, now: float) -> Iterator[Obstacle]:
    """Yield the obstacles of a node's TuneD Profile.

    TuneD works out the kernel arguments, and only then does its operator update their MachineConfig.
    """
    title = f"Profile {name_of(profile)}"
    applied_at = last_written(profile, "f:status", "f:observedGeneration")
    if is_behind(profile, mapping_at(profile, "status")):
        yield Obstacle(under_way(f"waits for TuneD to apply {title}, which may change the kernel arguments"))
    elif applied_at:
        words = f"may not have been rendered since TuneD applied {title}"
        yield settling(words, profile, applied_at, now, _TUNED_REPORTS_WITHIN)


def _just_changed(title: str, obj: Json, now: float) -> Obstacle:
    words = f"may not have been rendered since {title} changed"
    return settling(words, obj, changed_at(obj), now, RENDERED_WITHIN)
