"""Whether a pool is about to be rendered anew. Until it has been, it goes on saying Updated=True."""

from collections.abc import Iterator
from dataclasses import replace
from email.utils import parsedate_to_datetime
from functools import partial

from ztp_apply.done.recent import recent
from ztp_apply.done.rules import openshift, pools
from ztp_apply.done.rules.pools import GENERATORS, MACHINE_CONFIG, PERFORMANCE_PROFILE, Pool
from ztp_apply.kube.client import METADATA_LIST
from ztp_apply.kube.discovery import Unserved
from ztp_apply.kube.paths import Resource
from ztp_apply.kube.rules.looks import Look
from ztp_apply.model.objects import Json, dig, is_true, name_of, uid_of
from ztp_apply.model.outcome import Outcome, Reason, State, Topic, waiting
from ztp_apply.payload.manifest import Manifest
from ztp_apply.target.context import Context

POOLS = Resource("machineconfiguration.openshift.io/v1", "machineconfigpools", namespaced=False)
MACHINE_CONFIGS = Resource("machineconfiguration.openshift.io/v1", "machineconfigs", namespaced=False)

# The operator renders 5 s after a change. One that renders to the same configuration leaves no trace,
# so a pool that has not moved for this long is taken to have nothing to do.
_RENDERED_WITHIN = 15


def node_manifests(context: Context) -> list[Manifest]:
    def index() -> list[Manifest]:
        named = (m for m in context.payload.manifests if m.name and not m.verdict)
        return [m for m in named if m.group_kind in pools.NODE_CONFIGURATION]

    return context.shared("node configuration", index)


def pending_render(context: Context, pool: Pool) -> Outcome | None:
    writes = [context.history(manifest).wrote_at for manifest in node_manifests(context)]
    return recent(context, ("render", pool.name), (pool.version, writes), partial(_survey, context, pool))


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
        look = context.client.look(resource.path(name=manifest.name))
        if not look.found:
            yield None if look.absent else look.wait()
        elif pools.is_meant_for(pool, manifest.group_kind, look.body):
            topic = resource.topic(name=manifest.name)
            if not _has_generated(pool, manifest, look.body):
                yield _wait(pool, f"is yet to get what {manifest.title} configures", topic)
            elif manifest.group_kind == PERFORMANCE_PROFILE and dig(look.body, "metadata", "generation") != 1:
                # Its status does not say which generation it is about.
                yield _just_changed(context, pool, manifest.title, look.body, look)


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
        history, kind = context.history(manifest), manifest.group_kind
        is_new = history.written and history.written.state is State.CREATED
        will_be_listed = is_new and kind in (MACHINE_CONFIG, PERFORMANCE_PROFILE)
        if history.wrote_at is None or will_be_listed:
            continue
        if pools.is_meant_for(pool, kind, manifest.body()):
            yield _until(context, pool, manifest.title, history.wrote_at + _RENDERED_WITHIN)


def _just_changed(context: Context, pool: Pool, title: str, obj: Json, look: Look) -> Outcome | None:
    """By the server's timestamps, which also tell of others' writes and of an earlier run's."""
    if pool.has_rendered(obj):
        return None

    def deadline() -> float:
        return context.loop.now() + _RENDERED_WITHIN - _age(look, pools.changed_at(obj))

    change = ("changed", uid_of(obj), dig(obj, "metadata", "generation"))
    return _until(context, pool, title, context.shared(change, deadline))


def _age(look: Look, changed_at: float) -> float:
    """What is unknown counts as just now."""
    if not (changed_at and look.reply.date):
        return 0
    return max(0, parsedate_to_datetime(look.reply.date).timestamp() - changed_at)


def _until(context: Context, pool: Pool, title: str, deadline: float) -> Outcome | None:
    if context.loop.now() >= deadline:
        return None
    outcome = _wait(pool, f"may not have been rendered since {title} changed")
    return replace(outcome, retry_by=deadline)


def _wait(pool: Pool, words: str, *topics: Topic) -> Outcome:
    message = f"MachineConfigPool {pool.name} {words}"
    return waiting(Reason.NOT_READY, message, POOLS.topic(name=pool.name), *topics)
