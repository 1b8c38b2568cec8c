"""The node's waits: for the pools that node configuration is meant for, and for SR-IOV's daemon.

These kinds go on reporting an old success for a while after a change. So each waiter first waits for the
object's own status, then for the payload's other writes that bear on it, and then looks for evidence that
the status is about the present configuration. `rules/render.py` and `rules/sriov.py` weigh that evidence.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache, partial
from itertools import chain

from ztp_apply.done.rules import openshift, pools, render, sriov
from ztp_apply.done.rules.pools import MACHINE_CONFIG, Pool
from ztp_apply.done.rules.verdict import READY, Obstacle, first_unready, has_condition, under_way
from ztp_apply.done.waiter import StatusWaiter, awaits_readiness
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
_RENDER_TOPICS = (POOLS.topic(), MACHINE_CONFIGS.topic())
_FRESH_FOR = 1


class NodeConfigurationWaiter(StatusWaiter):
    """Node configuration is ready only once the pools that it is meant for are updated."""

    def await_status(self, target: Target, live: Json) -> None:
        super().await_status(target, live)
        if not awaits_readiness(target.manifest):
            return
        kind = target.manifest.group_kind
        if kind == MACHINE_CONFIG:
            _await_pools(target, lambda pool: pool.picks(live), name_of(live))
        elif kind == pools.PERFORMANCE_PROFILE:
            config = _await_machine_config(target, pools.profile_config(live))
            _await_pools(target, lambda pool: pool.picks(config), name_of(config))
        else:
            _await_pools(target, lambda pool: pools.is_meant_for(pool, kind, live))

    def topics(self, target: Target, live: Json) -> tuple[Topic, ...]:
        own = super().topics(target, live)
        return (own[0], *_RENDER_TOPICS) if awaits_readiness(target.manifest) else own


class PoolWaiter(StatusWaiter):
    """A pool that seems to be as awaited, in whatever way, may be about to change its status."""

    def await_status(self, target: Target, live: Json) -> None:
        pool = pools.read_pool(live)
        manifest = target.manifest
        if pool.is_paused:
            _warn_of_pause(target, pool.name)
        super().await_status(target, live)
        if pools.asks_for_unrest(manifest.options.wait_condition, manifest.declared_status()):
            return
        verdict = pools.failure(live)
        if not pool.is_paused:
            updated = has_condition(live, "Updated") if condition(live, "Updated") else READY
            verdict = first_unready(verdict, updated, pools.is_current(live))
        if verdict != READY:
            raise Blocked(waiting(verdict.reason, verdict.message, target.topic))
        inputs = _node_manifests(target.context)
        _await_writes(target, (m for m in inputs if pools.is_meant_for(pool, m.group_kind, m.body())))
        _await_render(target.context, pool)

    def resources_to_watch(self, target: Target) -> tuple[Resource, ...]:
        return target.resource, MACHINE_CONFIGS

    def topics(self, target: Target, live: Json) -> tuple[Topic, ...]:
        return (target.resource.topic(name=name_of(live)), *_RENDER_TOPICS)


class SriovWaiter(StatusWaiter):
    """A SriovNetworkNodeState says Succeeded before any policy, and for some seconds after one."""

    def await_status(self, target: Target, live: Json) -> None:
        super().await_status(target, live)
        if text_at(live, "status", "syncStatus") != "Succeeded":
            return
        context = target.context
        api_version = target.resource.api_version
        _await_writes(target, context.plan.of_kind(sriov.NODE_POLICY))
        reader = _Reader(context)
        policies = reader.all(api_version, sriov.NODE_POLICY.kind, target.namespace)
        states = cache(partial(reader.all, api_version, sriov.NODE_STATE.kind, target.namespace))
        obstacles = list(sriov.obstacles(live, policies, cache(reader.node_labels), states, reader.now))
        _await_obstacles(context, obstacles, "", [target.topic, *reader.topics])

    def resources_to_watch(self, target: Target) -> tuple[Resource, ...]:
        policies = target.context.cluster.discovery.peek(target.resource.api_version, sriov.NODE_POLICY.kind)
        return (target.resource, policies) if policies else (target.resource,)


def await_first_render(target: Target) -> None:
    """Hold a write of node configuration until the cluster has made its first own render.

    The nodes boot with the installer's render, and the pool degrades if the cluster's first one differs.
    """
    if target.context.mode is Mode.APPLY:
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


def _await_machine_config(target: Target, name: str) -> Json:
    """Return the metadata of a MachineConfig that an operator generates."""
    response = target.client.get(MACHINE_CONFIGS.path(name=name), accept=METADATA)
    if response.absent:
        message = f"its MachineConfig {name} does not exist yet"
        raise Blocked(waiting(Reason.NOT_READY, message, MACHINE_CONFIGS.topic(name=name)))
    return response.body


def _warn_of_pause(target: Target, name: str) -> None:
    target.warn(Reason.POOL_PAUSED, f"MachineConfigPool {name} is paused, so its nodes are not updated")


def _await_pools(target: Target, is_meant: Callable[[Pool], bool], config: str = "") -> None:
    """Wait for each pool that the object is meant for, and for it to list the MachineConfig `config`."""
    context = target.context
    # One of the payload's pools may select this object, or end a pause.
    _await_writes(target, context.plan.of_kind(pools.POOL))
    listed = context.cache.get(POOLS, partial(_list_pools, context), [POOLS.topic()], _FRESH_FOR)
    meant = [pool for pool in listed if is_meant(pool)]
    for pool in meant:
        if pool.is_paused:
            _warn_of_pause(target, pool.name)
    for pool in meant:
        _await_pool(context, pool, config)


def _await_pool(context: Context, pool: Pool, config: str) -> None:
    title = f"MachineConfigPool {pool.name}"
    topic = POOLS.topic(name=pool.name)
    if pool.verdict != READY:
        raise Blocked(waiting(pool.verdict.reason, f"{title}: {pool.verdict.message}", topic))
    if not config or config in pool.sources:
        _await_render(context, pool)
        return
    topics: tuple[Topic, ...] = ()
    try:
        _await_render(context, pool)
    except Blocked as obstacle:
        if obstacle.outcome.reason is not Reason.NOT_READY:  # A fault says more than the missing config.
            raise
        topics = obstacle.outcome.topics
    raise Blocked(
        waiting(Reason.NOT_READY, f"{title} does not list MachineConfig {config} yet", topic, *topics)
    )


def _list_pools(context: Context) -> list[Pool]:
    with suppress(Absent):
        return list(map(pools.read_pool, context.client.items(POOLS.collection)))
    return []


def _await_writes(target: Target, others: Iterable[Manifest]) -> None:
    """Wait until those of the other manifests that belong to the target's wave are written."""
    for other in others:
        if _is_due(target, other):
            verb = "would change" if target.context.state(other).was_dry_run else "is still to be written"
            raise Blocked(waiting(Reason.NOT_READY, f"{other.title} {verb} first"))


def _is_due(target: Target, other: Manifest) -> bool:
    """Return True if `other` is to be written before the target's wave ends, or was only dry run."""
    context = target.context
    state = context.state(other)
    if context.mode is not Mode.APPLY:
        return state.was_dry_run
    if state.written or not state.phase.has_writes_left or context.has_failure:
        return False
    is_only_observed = other.options.on_missing is OnMissing.WAIT and not other.options.on_existing.merges
    is_in_wave = context.plan.wave_of(other) == context.plan.wave_of(target.manifest)
    return is_in_wave and not is_only_observed and not other.is_removal


def _node_manifests(context: Context) -> list[Manifest]:
    return [manifest for kind in sorted(pools.INPUTS) for manifest in context.plan.of_kind(kind)]


def _await_render(context: Context, pool: Pool) -> None:
    """Wait until the pool has rendered all its configuration.

    Nothing is cached here: the evidence must be newer than the pool's status that it is to vouch for.
    """
    manifests = _node_manifests(context)
    reader = _Reader(context)
    inputs = [*reader.all(_MCO, pools.KUBELET_CONFIG.kind), *reader.all(_MCO, pools.RUNTIME_CONFIG.kind)]
    listed = (MACHINE_CONFIG, pools.KUBELET_CONFIG, pools.RUNTIME_CONFIG)
    inputs += filter(None, (reader.get(m) for m in manifests if m.group_kind not in listed))
    profiles = reader.all("tuned.openshift.io/v1", "Profile")
    around = render.RenderInputs(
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
    topics = [POOLS.topic(name=pool.name), *reader.topics]
    _await_obstacles(
        context, chain(found, _own_writes(context, pool)), f"MachineConfigPool {pool.name} ", topics
    )


def _own_writes(context: Context, pool: Pool) -> Iterator[Obstacle]:
    """Yield the Job's own recent changes, as a deletion or a removed field leaves no timestamp behind."""
    for manifest in _node_manifests(context):
        state = context.state(manifest)
        if state.wrote_at is None or (state.written and state.written.state is State.CREATED):
            continue
        if pools.is_meant_for(pool, manifest.group_kind, manifest.body()):
            words = under_way(f"may not have been rendered since {manifest.title} changed")
            seconds = state.wrote_at + render.RENDERED_WITHIN - context.loop.now()
            yield Obstacle(words, seconds, (manifest.row, state.wrote_at))


def _await_obstacles(
    context: Context, obstacles: Iterable[Obstacle], title: str, topics: list[Topic]
) -> None:
    """Wait for the first obstacle that lasts, or else for the longest of those that time will end."""
    latest = context.loop.now()
    longest: Outcome | None = None
    for verdict, seconds, change in obstacles:
        if change is None:
            raise Blocked(waiting(verdict.reason, title + verdict.message, *topics))
        deadline = context.deadline(change, seconds)
        if deadline > latest:
            latest = deadline
            longest = waiting(verdict.reason, title + verdict.message, *topics, retry_by=deadline)
    if longest:
        raise Blocked(longest)


class _Reader:
    """Reads what bears on a status. A kind that is not served, or that the Job may not read, has nothing."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._discovery = context.cluster.discovery
        self.topics: list[Topic] = []
        self.now = 0.0  # by the server's clock

    def all(self, api_version: str, kind: str, namespace: str = "", accept: str = JSON) -> list[Json]:
        resource = self._discovery.peek(api_version, kind)
        if not resource:
            return []
        self.topics.append(resource.topic(namespace))
        return self._list(resource.path(namespace), accept, is_needed=kind == MACHINE_CONFIG.kind)

    def get(self, manifest: Manifest) -> Json | None:
        resource = self._discovery.peek(manifest.api_version, manifest.kind)
        if not resource:
            return None
        namespace = self._context.plan.namespace_of(manifest) if resource.namespaced else ""
        self.topics.append(resource.topic(namespace, manifest.name))
        return self._context.client.get(resource.path(namespace, manifest.name)).body_or_none

    def node_labels(self) -> dict[str, Json]:
        """Return each node's labels. Nodes report their status all the time, so they are not watched."""
        nodes = self._list(paths.NODES.collection, METADATA_LIST, is_needed=False)
        return {name_of(node): mapping_at(node, "metadata", "labels") for node in nodes}

    def _list(self, path: str, accept: str, is_needed: bool) -> list[Json]:
        items = []
        for page in self._context.client.pages(path, accept=accept):
            self.now = page.reply.served_at or self.now
            items += [] if page.absent or (page.denied and not is_needed) else page.items
        return items
