"""What all attempts of a run share."""

from collections.abc import Hashable, Iterable

from ztp_apply.kube import paths
from ztp_apply.kube.cluster import Cluster
from ztp_apply.loop import Loop
from ztp_apply.model.objects import text_at
from ztp_apply.model.outcome import Blocked, Mode, Reason, waiting
from ztp_apply.model.versions import Version, parse_version
from ztp_apply.payload.manifest import Manifest
from ztp_apply.payload.plan import REMOVALS, Plan
from ztp_apply.settings import Settings
from ztp_apply.state.cache import Cache
from ztp_apply.state.row import RowState
from ztp_apply.status import Record


class Progress:
    """How far the payload has got, in this try and in earlier ones. Only the main thread changes it."""

    def __init__(self, plan: Plan, record: Record, mode: Mode) -> None:
        self._plan, self._record = plan, record
        self._begun_earlier = max(record.begun, default=-REMOVALS)
        self.begun = self._begun_earlier  # the latest turn that has begun
        if mode is Mode.VERIFY_ONLY or (record.ended and record.ended.issuperset(plan.waves)):
            self.begun = REMOVALS

    def had_ended(self, turn: float) -> bool:
        return turn in self._record.ended

    def had_begun(self, manifest: Manifest) -> bool:
        return self._plan.turn_of(manifest) <= self._begun_earlier

    def had_succeeded(self, manifest: Manifest) -> bool:
        return manifest.row in self._record.succeeded or self.had_ended(self._plan.turn_of(manifest))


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
        self._version: Version | None = None
        self._deadlines: dict[Hashable, float] = {}

    def state(self, manifest: Manifest) -> RowState:
        return self._states[manifest.row]

    def deadline(self, key: Hashable, seconds: float) -> float:
        """That long after the first time that anybody asked about this key."""
        return self._deadlines.setdefault(key, self.loop.now() + seconds)

    def for_this_version(self, manifests: Iterable[Manifest]) -> list[Manifest]:
        """Those that ztp-apply/cluster-version does not rule out."""
        return [m for m in manifests if not m.options.versions or m.options.versions.includes(self.version())]

    def version(self) -> Version:
        self._version = self._version or self.cache.get("version", self._read_version)
        return self._version

    def _read_version(self) -> Version:
        """Falling back to Kubernetes' 1.x on OpenShift would skip every object meant for its 4.x."""
        if resource := self.cluster.discovery.peek(paths.CLUSTER_VERSIONS.api_version, "ClusterVersion"):
            live = self.client.get(resource.path(name="version")).body_or_none
            text, topics = text_at(live, "status", "desired", "version"), [resource.topic(name="version")]
            message = "ClusterVersion has no status.desired.version yet"
        else:
            text, topics = text_at(self.client.get("/version").body, "gitVersion"), []
            message = "the server does not tell its version"
        if version := parse_version(text):
            return version
        raise Blocked(waiting(Reason.VERSION_UNKNOWN, message, *topics))
