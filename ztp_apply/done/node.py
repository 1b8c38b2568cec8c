"""Node configuration is done when the pools that it is meant for are."""

from collections.abc import Callable
from functools import partial

from ztp_apply.done.recent import recent
from ztp_apply.done.renders import MACHINE_CONFIGS, POOLS, node_manifests, pending_render
from ztp_apply.done.rules import pools
from ztp_apply.done.rules.pools import MACHINE_CONFIG, PERFORMANCE_PROFILE, POOL, Pool
from ztp_apply.done.rules.verdict import READY
from ztp_apply.kube.client import METADATA
from ztp_apply.model.objects import Json, is_true, mapping_at, name_of
from ztp_apply.model.options import Management, OnMissing
from ztp_apply.model.outcome import Mode, Outcome, Reason, waiting
from ztp_apply.payload.manifest import Manifest
from ztp_apply.target.context import Context
from ztp_apply.target.target import Target


def await_pools(target: Target, live: Json) -> Outcome | None:
    """For a MachineConfig, or something that generates one and says that it has."""
    kind = target.manifest.group_kind
    if kind == MACHINE_CONFIG:
        return _await_each(target, lambda pool: pool.picks(live), name_of(live))
    if kind != PERFORMANCE_PROFILE:
        selector = mapping_at(live, "spec", "machineConfigPoolSelector")
        return _await_each(target, lambda pool: pools.selects(selector, pool.labels))
    name = pools.profile_config(live)
    look = target.client.look(MACHINE_CONFIGS.path(name=name), accept=METADATA)
    if look.absent:
        message = f"its MachineConfig {name} does not exist yet"
        return waiting(Reason.NOT_READY, message, MACHINE_CONFIGS.topic(name=name))
    if not look.found:
        return look.wait()
    return _await_each(target, lambda pool: pool.picks(look.body), name)


def await_fresh_status(target: Target, live: Json) -> Outcome | None:
    """For a pool that seems to be as awaited. An Updated=True that is about to end does not count."""
    pool = pools.read_pool(live)
    if pool.is_paused or not is_true(live, "Updated"):
        return None
    if (verdict := pools.is_current(live)) != READY:
        return waiting(Reason.NOT_READY, verdict.message, target.topic)
    context = target.context
    unwritten = (m for m in node_manifests(context) if _is_due(target, m))
    first = next((m for m in unwritten if pools.is_meant_for(pool, m.group_kind, m.body())), None)
    return _after(context, first) if first else pending_render(context, pool)


def warn_of_pause(target: Target, name: str) -> None:
    target.warn(Reason.POOL_PAUSED, f"MachineConfigPool {name} is paused, so its nodes are not updated")


def _await_each(target: Target, is_its: Callable[[Pool], bool], config: str = "") -> Outcome | None:
    context = target.context
    declared = context.shared("declared pools", partial(_declared_pools, context))
    if first := next((manifest for manifest in declared if _is_due(target, manifest)), None):
        return _after(context, first)  # it may pick this one, or end a pause
    writes = [context.history(manifest).wrote_at for manifest in declared]
    found = recent(context, "pools", writes, partial(_list_pools, context))
    if isinstance(found, Outcome):
        return found
    its_pools = list(filter(is_its, found))
    for pool in its_pools:
        if pool.is_paused:
            warn_of_pause(target, pool.name)
    waits = (_await_pool(context, pool, config) for pool in its_pools if not pool.is_paused)
    return next(filter(None, waits), None)


def _await_pool(context: Context, pool: Pool, config: str) -> Outcome | None:
    title, topic = f"MachineConfigPool {pool.name}", POOLS.topic(name=pool.name)
    if pool.verdict != READY:
        return waiting(Reason.NOT_READY, f"{title}: {pool.verdict.message}", topic)
    if config and config not in pool.sources:
        return waiting(Reason.NOT_READY, f"{title} does not list MachineConfig {config} yet", topic)
    return pending_render(context, pool)


def _list_pools(context: Context) -> list[Pool] | Outcome:
    look = context.client.list(POOLS.collection)
    if look.found:
        return list(map(pools.read_pool, look.items))
    return [] if look.absent else look.wait()


def _declared_pools(context: Context) -> list[Manifest]:
    return [m for m in context.payload.manifests if m.group_kind == POOL and m.name and not m.verdict]


def _is_due(target: Target, other: Manifest) -> bool:
    """It is to be written before the target's wave is over, or a dry run has only pretended to."""
    context, options = target.context, other.options
    history = context.history(other)
    if context.mode is not Mode.APPLY:
        return history.was_rehearsed
    if history.written or history.has_ended or context.has_failure:
        return False
    is_only_observed = options.on_missing is OnMissing.WAIT and not options.on_existing.merges
    is_removed_at_the_end = options.management is Management.REMOVED
    is_in_wave = not context.settings.waves or other.wave == target.manifest.wave
    return is_in_wave and not is_only_observed and not is_removed_at_the_end


def _after(context: Context, other: Manifest) -> Outcome:
    verb = "is still to be written" if context.mode is Mode.APPLY else "would change"
    return waiting(Reason.NOT_READY, f"{other.title} {verb} first")
