"""What all attempts of a run share."""

from collections.abc import Hashable

from ztp_apply.kube import paths
from ztp_apply.kube.cluster import Cluster
from ztp_apply.kube.discovery import Unserved
from ztp_apply.loop import Loop
from ztp_apply.model.objects import text_at
from ztp_apply.model.outcome import Mode, Outcome, Pace, Reason, State, skipped, waiting
from ztp_apply.model.versions import Version, parse_version
from ztp_apply.payload.manifest import Manifest
from ztp_apply.payload.plan import Plan
from ztp_apply.settings import Settings
from ztp_apply.state.cache import Cache
from ztp_apply.state.progress import Progress
from ztp_apply.state.row import RowState
from ztp_apply.status import Record


class Context:
    def __init__(
        self, settings: Settings, cluster: Cluster, loop: Loop, plan: Plan, record: Record, mode: Mode
    ) -> None:
        self.settings, self.cluster, self.loop, self.mode = settings, cluster, loop, mode
        self.plan, self.progress = plan, Progress(plan, record, mode)
        self.client = cluster.client if mode is Mode.APPLY else cluster.client.without_writes()
        self.cache = Cache(loop.now)
        cluster.watches.listeners.append(self.cache.invalidate)
        self._states = [RowState() for _ in plan.manifests]
        self.has_failure = False  # some row has failed; only the main thread sets this
        self.blocked_pools: set[str] = set()  # a refused config has stopped their render; any thread adds
        # Any thread may set these two, and the first value stands: after an upgrade, a second version
        # could give the run two variants of one object.
        self.cluster_version: Version | None = None
        self._deadlines: dict[Hashable, float] = {}

    def state(self, manifest: Manifest) -> RowState:
        return self._states[manifest.row]

    def deadline(self, key: Hashable, seconds: float) -> float:
        """That long after the first time that anybody asked about this key."""
        return self._deadlines.setdefault(key, self.loop.now() + seconds)


def not_served(api_version: str, kind: str, answer: Unserved) -> Outcome:
    if answer.error:
        failure = answer.error.wait()
        message = f"discovery of {api_version} failed: {failure.message}"
        return Outcome(failure.state, failure.reason, message, Pace.BACKOFF, (answer.topic,))
    return waiting(
        Reason.KIND_NOT_SERVED, f"the server has no kind {kind} in {api_version} yet", answer.topic
    )


def outside_version_range(context: Context, manifest: Manifest) -> Outcome | None:
    wanted = manifest.options.versions
    if wanted is None:
        return None
    version = context.cluster_version or context.cache.get("version", lambda: _cluster_version(context))
    if isinstance(version, Outcome):
        return version
    context.cluster_version = version
    if wanted.includes(version):
        return None
    message = f"the cluster's version, {'.'.join(map(str, version))}, is outside {wanted.text}"
    return skipped(Reason.OUTSIDE_VERSION_RANGE, message)


def for_this_version(context: Context, manifests: list[Manifest]) -> list[Manifest] | Outcome:
    """An Outcome while the cluster's version is needed and not known."""
    found = []
    for manifest in manifests:
        outcome = outside_version_range(context, manifest)
        if outcome is None:
            found.append(manifest)
        elif outcome.state is State.WAITING:
            return outcome
    return found


def _cluster_version(context: Context) -> Version | Outcome:
    """Falling back to Kubernetes' 1.x on OpenShift would skip every object meant for its 4.x."""
    resource = context.cluster.discovery.peek(paths.CLUSTER_VERSIONS.api_version, "ClusterVersion")
    if isinstance(resource, Unserved):
        if resource.error:
            return not_served(paths.CLUSTER_VERSIONS.api_version, "ClusterVersion", resource)
        return _kubernetes_version(context)
    response = context.client.get(resource.path(name="version"))
    if not (response.found or response.absent):
        return response.wait()
    version = (
        parse_version(text_at(response.body, "status", "desired", "version")) if response.found else None
    )
    message = "ClusterVersion has no status.desired.version yet"
    return version or waiting(Reason.VERSION_UNKNOWN, message, resource.topic(name="version"))


def _kubernetes_version(context: Context) -> Version | Outcome:
    response = context.client.get("/version")
    if not response.found:
        return response.wait()
    version = parse_version(text_at(response.body, "gitVersion"))
    return version or waiting(Reason.VERSION_UNKNOWN, "the server does not tell its version")
