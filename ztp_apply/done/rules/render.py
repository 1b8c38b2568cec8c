"""What stands between node configuration and a pool that says it is updated.

The path is: an input, such as a profile or a mirror set; the MachineConfig that an operator generates from
it; the pool's render. Each step has evidence, but for one that changes nothing, which only time can show.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from ztp_apply.done.rules import openshift, pools
from ztp_apply.done.rules.pools import KUBELET_CONFIG, PERFORMANCE_PROFILE, RUNTIME_CONFIG, Pool
from ztp_apply.done.rules.verdict import READY, Obstacle, Progress, is_behind, settling, under_way
from ztp_apply.existing.rules.managers import changed_at, last_written
from ztp_apply.model import matching
from ztp_apply.model.objects import Json, dig, is_true, kind_of, mapping_at, name_of

# The operator renders 5 s after a change, and has generated a MachineConfig within 6 s in every recording.
RENDERED_WITHIN = 15
_LONGEST_BACKOFF = 90  # of a render that was refused again and again
_TUNED_REPORTS_WITHIN = 3
# A word in the name of the MachineConfig that is generated from each kind. The others go into `registries`.
_GENERATES = {
    "APIServer": "generated-kubelet",
    "ContainerRuntimeConfig": "generated-containerruntime",
    "FeatureGate": "generated-kubelet",
    "KubeletConfig": "generated-kubelet",
    "Node": "generated-kubelet",
    "PerformanceProfile": "50-",
    "Tuned": "50-nto-",
}


@dataclass(frozen=True)
class Surroundings:
    """Read in this order, which is that of cause and effect, so that nothing moves on unseen in between."""

    inputs: list[Json]  # the payload's, and every KubeletConfig and ContainerRuntimeConfig
    tuned_profiles: list[Json]
    nodes: dict[str, Json]  # their labels
    machine_configs: list[Json]  # metadata is enough
    declared_configs: frozenset[str]  # the names of the payload's MachineConfigs
    now: float  # by the server's clock


def blocks_render(pool: Pool, obj: Json) -> bool:
    """The operator renders nothing for a pool while one of these is refused or unread, and says nothing."""
    selector = dig(obj, "spec", "machineConfigPoolSelector")
    is_a_config = kind_of(obj) in (KUBELET_CONFIG, RUNTIME_CONFIG) and isinstance(selector, dict)
    return is_a_config and matching.selects(selector, pool.labels) and openshift.node_config(obj) != READY


def obstacles(pool: Pool, around: Surroundings, was_blocked: bool) -> Iterator[Obstacle]:
    """With `was_blocked`, a render may still be in the operator's backoff."""
    configs = list(filter(pool.picks, around.machine_configs))
    for obj in around.inputs:
        if blocks_render(pool, obj):
            verdict, title = openshift.node_config(obj), f"{kind_of(obj).kind} {name_of(obj)}"
            if verdict.progress is Progress.UNDER_WAY:
                yield Obstacle(verdict.within(f"is yet to get what {title} configures"))
            else:
                yield Obstacle(verdict.within(f"is not rendered while {title} is refused"))
    for obj in around.inputs:
        if pools.is_meant_for(pool, kind_of(obj), obj):
            yield from _of_input(pool, obj, configs, around.now)
    for profile in around.tuned_profiles:
        labels = around.nodes.get(name_of(profile))
        if labels is None or matching.selects(pool.node_selector, labels):
            yield from _of_tuned_profile(profile, around.now)
    for config in configs:
        title = f"MachineConfig {name_of(config)}"
        if name_of(config) not in pool.sources:
            yield Obstacle(under_way(f"does not list {title} yet"))
        elif not pool.has_rendered(config) and was_blocked:
            words = f"may not have been rendered since {title} changed, as a refused config was in the way"
            yield settling(words, config, around.now, around.now, _LONGEST_BACKOFF)
        elif not pool.has_rendered(config):
            yield _just_changed(title, config, around.now)
    if gone := (around.declared_configs & pool.sources) - set(map(name_of, around.machine_configs)):
        yield Obstacle(under_way(f"still lists MachineConfig {min(gone)}, which is gone"))


def _of_input(pool: Pool, obj: Json, configs: list[Json], now: float) -> Iterator[Obstacle]:
    kind = kind_of(obj)
    title, word = f"{kind.kind} {name_of(obj)}", _GENERATES.get(kind.kind, "generated-registries")
    if kind == PERFORMANCE_PROFILE and not is_true(obj, "Degraded"):  # else nothing comes of it
        is_listed = pools.profile_config(obj) in pool.sources
        if not is_listed or is_true(obj, "Progressing"):
            yield Obstacle(under_way(f"is yet to get what {title} configures"))
    generated_at = max((changed_at(config) for config in configs if word in name_of(config)), default=0)
    if not 0 < changed_at(obj) <= generated_at:
        yield _just_changed(title, obj, now)


def _of_tuned_profile(profile: Json, now: float) -> Iterator[Obstacle]:
    """TuneD works out the kernel arguments, and only then does its operator update their MachineConfig."""
    title = f"Profile {name_of(profile)}"
    if is_behind(profile, mapping_at(profile, "status")):
        yield Obstacle(under_way(f"waits for TuneD to apply {title}, which may change the kernel arguments"))
    elif applied_at := last_written(profile, "f:status", "f:observedGeneration"):
        words = f"may not have been rendered since TuneD applied {title}"
        yield settling(words, profile, applied_at, now, _TUNED_REPORTS_WITHIN)


def _just_changed(title: str, obj: Json, now: float) -> Obstacle:
    words = f"may not have been rendered since {title} changed"
    return settling(words, obj, changed_at(obj), now, RENDERED_WITHIN)
