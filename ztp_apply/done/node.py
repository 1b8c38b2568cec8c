"""Node configuration is done when the pools that it is meant for are."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from email.utils import parsedate_to_datetime
from functools import partial

from ztp_apply.done.rules import openshift, pools
from ztp_apply.done.rules.pools import GENERATORS, MACHINE_CONFIG, PERFORMANCE_PROFILE, POOL, Pool
from ztp_apply.done.rules.verdict import READY
from ztp_apply.kube import paths
from ztp_apply.kube.client import FROM_CACHE, METADATA, METADATA_LIST
from ztp_apply.kube.discovery import Unserved
from ztp_apply.kube.paths import Resource
from ztp_apply.kube.rules.replies import Response
from ztp_apply.model import kinds
from ztp_apply.model.objects import Json, dig, is_true, mapping_at, name_of, text_at, uid_of
from ztp_apply.model.options import Management, OnMissing
from ztp_apply.model.outcome import Mode, Outcome, Reason, State, Topic, waiting
from ztp_apply.payload.manifest import Manifest
from ztp_apply.state.context import Context
from ztp_apply.state.target import Target

POOLS = Resource("machineconfiguration.openshift.io/v1", "machineconfigpools", namespaced=False)
MACHINE_CONFIGS = Resource("machineconfiguration.openshift.io/v1", "machineconfigs", namespaced=False)

# The operator renders 5 s after a change. One that renders to the same configuration leaves no trace,
# so a pool that has not moved for this long is taken to have nothing to do.
_RENDERED_WITHIN = 15
_FRESH_FOR = 1


def await_first_render(target: Target) -> Outcome | None:
    """The nodes boot with the installer's render. The pool degrades if the cluster's first own differs."""
    context = target.context
    if target.manifest.group_kind not in kinds.NODE_CONFIGURATION | kinds.ROLLS_THE_NODE:
        return None
    if context.mode is not Mode.APPLY:
        return None
    return context.cache.get("first render", partial(_first_render, context))


def _first_render(context: Context) -> Outcome | None:
    listing = context.client.list(POOLS.collection, FROM_CACHE)
    if not listing.found:  # without pools, or the right to see them, there is nothing to wait for
        return (
            None
            if listing.reply.status in (403, 404) and context.cluster.health.is_stable
            else listing.wait()
        )
    own = (pool for pool in listing.items if name_of(pool) in ("master", "worker"))
    if not (names := [name_of(pool) for pool in own if not text_at(pool, "spec", "configuration", "name")]):
        return None
    version = context.client.get(paths.CLUSTER_VERSIONS.path(name="version"))
    if version.unknown:
        return version.wait()
    if not (version.found and is_true(version.body, "Progressing")):
        return None
    message = f"the cluster has not made its first own render of MachineConfigPool {names[0]} yet"
    return waiting(Reason.PLATFORM_PENDING, message, POOLS.topic(), paths.CLUSTER_VERSIONS.topic())


def await_pools(target: Target, live: Json) -> Outcome | None:
    """For a MachineConfig, or something that generates one and says that it has."""
    kind = target.manifest.group_kind
    if kind == MACHINE_CONFIG:
        return _await_each(target, lambda pool: pool.picks(live), name_of(live))
    if kind != PERFORMANCE_PROFILE:
        selector = mapping_at(live, "spec", "machineConfigPoolSelector")
        return _await_each(target, lambda pool: pools.selects(selector, pool.labels))
    name = pools.profile_config(live)
    response = target.client.get(MACHINE_CONFIGS.path(name=name), accept=METADATA)
    if response.absent:
        message = f"its MachineConfig {name} does not exist yet"
        return waiting(Reason.NOT_READY, message, MACHINE_CONFIGS.topic(name=name))
    if not response.found:
        return response.wait()
    return _await_each(target, lambda pool: pool.picks(response.body), name)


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
    declared = context.plan.of_kind(POOL)
    if first := next((manifest for manifest in declared if _is_due(target, manifest)), None):
        return _after(context, first)  # it may pick this one, or end a pause
    found = context.cache.get(POOLS, partial(_list_pools, context), [POOLS.topic()], _FRESH_FOR)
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
    response = context.client.list(POOLS.collection)
    if response.found:
        return list(map(pools.read_pool, response.items))
    return [] if response.absent else response.wait()


def _is_due(target: Target, other: Manifest) -> bool:
    """It is to be written before the target's wave is over, or a dry run has only pretended to."""
    context, options = target.context, other.options
    state = context.state(other)
    if context.mode is not Mode.APPLY:
        return state.was_dry_run
    if state.written or state.has_ended or context.has_failure:
        return False
    is_only_observed = options.on_missing is OnMissing.WAIT and not options.on_existing.merges
    is_removed_at_the_end = options.management is Management.REMOVED
    is_in_wave = not context.settings.waves or other.wave == target.manifest.wave
    return is_in_wave and not is_only_observed and not is_removed_at_the_end


def _after(context: Context, other: Manifest) -> Outcome:
    verb = "is still to be written" if context.mode is Mode.APPLY else "would change"
    return waiting(Reason.NOT_READY, f"{other.title} {verb} first")


def node_manifests(context: Context) -> list[Manifest]:
    return [manifest for kind in sorted(kinds.NODE_CONFIGURATION) for manifest in context.plan.of_kind(kind)]


def pending_render(context: Context, pool: Pool) -> Outcome | None:
    served = (context.cluster.discovery.peek(m.api_version, m.kind) for m in node_manifests(context))
    inputs = {MACHINE_CONFIGS, *(resource for resource in served if isinstance(resource, Resource))}
    until = [resource.topic() for resource in (POOLS, *inputs)]
    return context.cache.get(("render", pool.name), partial(_survey, context, pool), until, _FRESH_FOR)


def _survey(context: Context, pool: Pool) -> Outcome | None:
    """In the order of cause and effect, so that nothing moves on unseen between two of the looks."""
    for check in (_generators, _machine_configs, _own_writes):
        if outcome := next(filter(None, check(context, pool)), None):
            return outcome
    return None


def _generators(context: Context, pool: Pool) -> Iterator[Outcome | None]:
    """The payload's profiles and the like, whose MachineConfigs may be still to come."""
    for manifest in node_manifests(context):
        if manifest.group_kind not in GENERATORS:
            continue
        resource = context.cluster.discovery.peek(manifest.api_version, manifest.kind)
        if isinstance(resource, Unserved):
            yield resource.error.wait() if resource.error else None
            continue
        response = context.client.get(resource.path(name=manifest.name))
        if not response.found:
            yield None if response.absent else response.wait()
        elif pools.is_meant_for(pool, manifest.group_kind, response.body):
            topic = resource.topic(name=manifest.name)
            if not _has_generated(pool, manifest, response.body):
                yield _wait(pool, f"is yet to get what {manifest.title} configures", topic)
            elif (
                manifest.group_kind == PERFORMANCE_PROFILE
                and dig(response.body, "metadata", "generation") != 1
            ):
                # Its status does not say which generation it is about.
                yield _just_changed(context, pool, manifest.title, response.body, response)


def _has_generated(pool: Pool, manifest: Manifest, live: Json) -> bool:
    """Also if its operator has refused it, as nothing comes of it then."""
    if manifest.group_kind != PERFORMANCE_PROFILE:
        return bool(openshift.latest_attempt(live))
    is_listed = pools.profile_config(live) in pool.sources
    return is_true(live, "Degraded") or (is_listed and not is_true(live, "Progressing"))


def _machine_configs(context: Context, pool: Pool) -> Iterator[Outcome | None]:
    unseen = {m.name for m in node_manifests(context) if m.group_kind == MACHINE_CONFIG} & pool.sources
    for page in context.client.pages(MACHINE_CONFIGS.collection, accept=METADATA_LIST):
        if not page.found:
            yield None if page.absent else page.wait()
            return
        unseen -= set(map(name_of, page.items))
        for config in filter(pool.picks, page.items):
            title = f"MachineConfig {name_of(config)}"
            if name_of(config) in pool.sources:
                yield _just_changed(context, pool, title, config, page)
            else:
                yield _wait(pool, f"does not list {title} yet", MACHINE_CONFIGS.topic(name=name_of(config)))
    if unseen:
        yield _wait(pool, f"still lists MachineConfig {min(unseen)}, which is gone")


def _own_writes(context: Context, pool: Pool) -> Iterator[Outcome | None]:
    """These leave no timestamp behind if they only remove something."""
    for manifest in node_manifests(context):
        state, kind = context.state(manifest), manifest.group_kind
        is_new = state.written and state.written.state is State.CREATED
        will_be_listed = is_new and kind in (MACHINE_CONFIG, PERFORMANCE_PROFILE)
        if state.wrote_at is None or will_be_listed:
            continue
        if pools.is_meant_for(pool, kind, manifest.body()):
            yield _until(context, pool, manifest.title, state.wrote_at + _RENDERED_WITHIN)


def _just_changed(context: Context, pool: Pool, title: str, obj: Json, response: Response) -> Outcome | None:
    """By the server's timestamps, which also tell of others' writes and of an earlier run's."""
    if pool.has_rendered(obj):
        return None

    change = ("changed", uid_of(obj), dig(obj, "metadata", "generation"))
    seconds = _RENDERED_WITHIN - _age(response, pools.changed_at(obj))
    return _until(context, pool, title, context.deadline(change, seconds))


def _age(response: Response, changed_at: float) -> float:
    """What is unknown counts as just now."""
    if not (changed_at and response.reply.date):
        return 0
    return max(0, parsedate_to_datetime(response.reply.date).timestamp() - changed_at)


def _until(context: Context, pool: Pool, title: str, deadline: float) -> Outcome | None:
    if context.loop.now() >= deadline:
        return None
    outcome = _wait(pool, f"may not have been rendered since {title} changed")
    return replace(outcome, retry_by=deadline)


def _wait(pool: Pool, words: str, *topics: Topic) -> Outcome:
    message = f"MachineConfigPool {pool.name} {words}"
    return waiting(Reason.NOT_READY, message, POOLS.topic(name=pool.name), *topics)
