"""The node's waits: for the pools that node configuration is meant for, and for SR-IOV's daemon."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain

from ztp_apply.done.rules import openshift, pools, render, sriov
from ztp_apply.done.rules.pools import MACHINE_CONFIG, Pool
from ztp_apply.done.rules.verdict import READY, Obstacle, first_unready, has_condition, under_way
from ztp_apply.kube import paths
from ztp_apply.kube.client import FROM_CACHE, METADATA, METADATA_LIST
from ztp_apply.kube.paths import Resource
from ztp_apply.kube.rules.replies import Absent, Denied, Refused
from ztp_apply.kube.transport import JSON
from ztp_apply.model.objects import Json, condition, is_true, mapping_at, name_of, text_at
from ztp_apply.model.options import OnMissing
from ztp_apply.model.outcome import Blocked, Mode, Outcome, Reason, State, Topic, waiting
from ztp_apply.payload.manifest import Manifest
from ztp_apply.state.context import Context
from ztp_apply.state.target import Target

_MCO = "machineconfiguration.openshift.io/v1"
POOLS = Resource(_MCO, "machineconfigpools", namespaced=False)
MACHINE_CONFIGS = Resource(_MCO, "machineconfigs", namespaced=False)
_FRESH_FOR = 1


def await_first_render(target: Target) -> None:
    """The nodes boot with the installer's render. The pool degrades if the cluster's first own differs."""
    if target.manifest.group_kind in pools.INPUTS and target.context.mode is Mode.APPLY:
        target.context.cache.get("first render", partial(_first_render, target.context))


def _first_render(context: Context) -> None:
    try:
        listed = context.client.items(POOLS.collection, FROM_CACHE)
        unrendered = {name_of(pool) for pool in listed if not text_at(pool, "spec", "configuration", "name")}
    except Refused:  # without pools, or the right to see them, there is nothing to wait for
        if context.cluster.health.is_stable:
            return
        raise
    for name in sorted(unrendered & {"master", "worker"}):
        with suppress(Absent, Denied):
            if is_true(context.client.get(paths.CLUSTER_VERSIONS.path(name="version")).body, "Progressing"):
                message = f"the cluster has not made its first own render of MachineConfigPool {name} yet"
                topics = POOLS.topic(), paths.CLUSTER_VERSIONS.topic()
                raise Blocked(waiting(Reason.PLATFORM_PENDING, message, *topics))


def await_pools(target: Target, live: Json) -> Outcome | None:
    """For node configuration that is ready as far as it can tell itself."""
    kind = target.manifest.group_kind
    if kind == MACHINE_CONFIG:
        return _await_each(target, lambda pool: pool.picks(live), name_of(live))
    if kind != pools.PERFORMANCE_PROFILE:
        return _await_each(target, lambda pool: pools.is_meant_for(pool, kind, live))
    name = pools.profile_config(live)
    response = target.client.get(MACHINE_CONFIGS.path(name=name), accept=METADATA)
    if response.absent:
        message = f"its MachineConfig {name} does not exist yet"
        return waiting(Reason.NOT_READY, message, MACHINE_CONFIGS.topic(name=name))
    config = response.body
    return _await_each(target, lambda pool: pool.picks(config), name)


def await_fresh_status(target: Target, live: Json) -> Outcome | None:
    """For a pool that seems to be as awaited, in whatever way. Its status may be about to change."""
    pool, manifest = pools.read_pool(live), target.manifest
    if pool.is_paused or pools.asks_for_unrest(manifest.options.wait_condition, manifest.declared_status()):
        return None
    updated = has_condition(live, "Updated") if condition(live, "Updated") else READY
    if (verdict := first_unready(pools.failure(live), updated, pools.is_current(live))) != READY:
        return waiting(verdict.reason, verdict.message, target.topic)
    context = target.context
    unwritten = (m for m in _node_manifests(context) if _is_due(target, m))
    first = next((m for m in unwritten if pools.is_meant_for(pool, m.group_kind, m.body())), None)
    return _after(context, first) if first else _pending_render(context, pool)


def await_sriov(target: Target, state: Json) -> Outcome | None:
    """For a node state that seems to be as awaited."""
    context, api_version = target.context, target.resource.api_version
    if text_at(state, "status", "syncStatus") != "Succeeded":
        return None
    if first := next((m for m in context.plan.of_kind(sriov.NODE_POLICY) if _is_due(target, m)), None):
        return _after(context, first)
    reader = _Reader(context)
    policies = reader.all(api_version, sriov.NODE_POLICY.kind, target.namespace)
    states = reader.all(api_version, sriov.NODE_STATE.kind, target.namespace) if policies else []
    labels = reader.node_labels().get(name_of(state)) if policies else None
    found = sriov.obstacles(state, policies, labels, states, reader.now)
    return _first_obstacle(context, found, "", [target.topic, *reader.topics])


def warn_of_pause(target: Target, name: str) -> None:
    target.warn(Reason.POOL_PAUSED, f"MachineConfigPool {name} is paused, so its nodes are not updated")


def _await_each(target: Target, is_its: Callable[[Pool], bool], config: str = "") -> Outcome | None:
    context = target.context
    declared = context.plan.of_kind(pools.POOL)
    if first := next((manifest for manifest in declared if _is_due(target, manifest)), None):
        return _after(context, first)  # it may pick this one, or end a pause
    found = context.cache.get(POOLS, partial(_list_pools, context), [POOLS.topic()], _FRESH_FOR)
    its_pools = list(filter(is_its, found))
    for pool in its_pools:
        if pool.is_paused:
            warn_of_pause(target, pool.name)
    waits = (_await_pool(context, pool, config) for pool in its_pools if not pool.is_paused)
    return next(filter(None, waits), None)


def _await_pool(context: Context, pool: Pool, config: str) -> Outcome | None:
    title, topic = f"MachineConfigPool {pool.name}", POOLS.topic(name=pool.name)
    if pool.verdict != READY:
        return waiting(pool.verdict.reason, f"{title}: {pool.verdict.message}", topic)
    pending = _pending_render(context, pool)
    if config and config not in pool.sources and not (pending and pending.reason is not Reason.NOT_READY):
        message = f"{title} does not list MachineConfig {config} yet"
        return waiting(Reason.NOT_READY, message, topic, *(pending.topics if pending else ()))
    return pending


def _list_pools(context: Context) -> list[Pool]:
    with suppress(Absent):
        return list(map(pools.read_pool, context.client.items(POOLS.collection)))
    return []


def _is_due(target: Target, other: Manifest) -> bool:
    """It is to be written before the target's wave is over, or a dry run has only pretended to."""
    context, options = target.context, other.options
    state = context.state(other)
    if context.mode is not Mode.APPLY:
        return state.was_dry_run
    if state.written or state.has_ended or context.has_failure:
        return False
    is_only_observed = options.on_missing is OnMissing.WAIT and not options.on_existing.merges
    is_in_wave = not context.settings.waves or other.wave == target.manifest.wave
    return is_in_wave and not is_only_observed and not other.is_removal


def _after(context: Context, other: Manifest) -> Outcome:
    verb = "is still to be written" if context.mode is Mode.APPLY else "would change"
    return waiting(Reason.NOT_READY, f"{other.title} {verb} first")


def _node_manifests(context: Context) -> list[Manifest]:
    return [manifest for kind in sorted(pools.INPUTS) for manifest in context.plan.of_kind(kind)]


def _pending_render(context: Context, pool: Pool) -> Outcome | None:
    """Nothing of it is cached: the answer must be newer than the pool's status that it is to vouch for."""
    manifests, reader = _node_manifests(context), _Reader(context)
    inputs = [*reader.all(_MCO, pools.KUBELET_CONFIG.kind), *reader.all(_MCO, pools.RUNTIME_CONFIG.kind)]
    listed = (MACHINE_CONFIG, pools.KUBELET_CONFIG, pools.RUNTIME_CONFIG)
    inputs += filter(None, (reader.get(m) for m in manifests if m.group_kind not in listed))
    profiles = reader.all("tuned.openshift.io/v1", "Profile")
    around = render.Surroundings(
        inputs,
        profiles,
        reader.node_labels() if profiles else {},
        reader.all(_MCO, MACHINE_CONFIG.kind, accept=METADATA_LIST),
        frozenset(m.name for m in manifests if m.group_kind == MACHINE_CONFIG),
        reader.now,
    )
    if any(render.blocks_render(pool, obj) and openshift.latest_attempt(obj) for obj in inputs):
        context.blocked_pools.add(pool.name)
    deletes_a_config = any(m.options.deletes and m.group_kind in listed[1:] for m in manifests)
    found = render.obstacles(pool, around, deletes_a_config or pool.name in context.blocked_pools)
    title, topics = f"MachineConfigPool {pool.name} ", [POOLS.topic(name=pool.name), *reader.topics]
    return _first_obstacle(context, chain(found, _own_writes(context, pool)), title, topics)


def _own_writes(context: Context, pool: Pool) -> Iterator[Obstacle]:
    """A deletion leaves no timestamp behind, and nor does a merge that only removes something."""
    for manifest in _node_manifests(context):
        state = context.state(manifest)
        if state.wrote_at is None or (state.written and state.written.state is State.CREATED):
            continue
        if pools.is_meant_for(pool, manifest.group_kind, manifest.body()):
            words = under_way(f"may not have been rendered since {manifest.title} changed")
            seconds = state.wrote_at + render.RENDERED_WITHIN - context.loop.now()
            yield Obstacle(words, seconds, (manifest.row, state.wrote_at))


def _first_obstacle(
    context: Context, found: Iterable[Obstacle], title: str, topics: list[Topic]
) -> Outcome | None:
    """One that lasts goes before those that time will end, and of those the longest."""
    latest, passing = context.loop.now(), None
    for verdict, seconds, change in found:
        wait = partial(waiting, verdict.reason, title + verdict.message, *topics)
        if change is None:
            return wait()
        if (deadline := context.deadline(change, seconds)) > latest:
            latest, passing = deadline, wait(retry_by=deadline)
    return passing


class _Reader:
    """Reads what bears on a status. A kind that is not served, or that the Job may not read, has nothing."""

    def __init__(self, context: Context) -> None:
        self._context, self._discovery = context, context.cluster.discovery
        self.topics: list[Topic] = []
        self.now = 0.0  # by the server's clock

    def all(self, api_version: str, kind: str, namespace: str = "", accept: str = JSON) -> list[Json]:
        if not (resource := self._discovery.peek(api_version, kind)):
            return []
        self.topics.append(resource.topic(namespace))
        return self._list(resource.path(namespace), accept, is_needed=kind == MACHINE_CONFIG.kind)

    def get(self, manifest: Manifest) -> Json | None:
        if not (resource := self._discovery.peek(manifest.api_version, manifest.kind)):
            return None
        namespace = self._context.plan.namespace_of(manifest) if resource.namespaced else ""
        self.topics.append(resource.topic(namespace, manifest.name))
        return self._context.client.get(resource.path(namespace, manifest.name)).body_or_none

    def node_labels(self) -> dict[str, Json]:
        """Nodes report their status all the time, so they are not watched."""
        nodes = self._list(paths.NODES.collection, METADATA_LIST, is_needed=False)
        return {name_of(node): mapping_at(node, "metadata", "labels") for node in nodes}

    def _list(self, path: str, accept: str, is_needed: bool) -> list[Json]:
        items = []
        for page in self._context.client.pages(path, accept=accept):
            self.now = page.reply.served_at or self.now
            items += [] if page.absent or (page.denied and not is_needed) else page.items
        return items
