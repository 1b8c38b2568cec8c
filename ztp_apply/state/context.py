"""What all attempts of a run share."""

from collections.abc import Hashable, Iterable

from ztp_apply.kube import paths
from ztp_apply.kube.cluster import Cluster
from ztp_apply.loop import Loop
from ztp_apply.model.objects import text_at
from ztp_apply.model.outcome import Blocked, Mode, Reason, waiting
from ztp_apply.model.versions import Version, parse_version
from ztp_apply.payload.manifest import Manifest
from ztp_apply.payload.plan import Plan
from ztp_apply.record.record import Record
from ztp_apply.settings import Settings
from ztp_apply.state.cache import Cache
from ztp_apply.state.progress import Progress
from ztp_apply.state.row import RowState


class Context:
    def __init__(
        self, settings: Settings, cluster: Cluster, loop: Loop, plan: Plan, record: Record, mode: Mode
    ) -> None:
        self.settings = settings
        self.cluster = cluster
        self.loop = loop
        self.mode = mode
        self.plan = plan
        is_late = mode is Mode.VERIFY_ONLY
        self.progress = Progress(plan, record, settings.fingerprint, is_late, self.for_this_version)
        self.client = cluster.client if mode is Mode.APPLY else cluster.client.without_writes()
        self.cache = Cache(loop.now)
        cluster.watches.listeners.append(self.cache.invalidate)
        self._states = [RowState() for _ in plan.manifests]
        self.has_failure = False  # Some row has failed. Only the main thread sets this.
        self.blocked_pools: set[str] = set()  # A refused config has stopped their render. Any thread adds.
        # Any thread may set these two, and the first value stands: after an upgrade, a second version
        # could give the run two variants of one object.
        self._version: Version | None = None
        self._deadlines: dict[Hashable, float] = {}

    def state(self, manifest: Manifest) -> RowState:
        return self._states[manifest.row]

    def deadline(self, key: Hashable, seconds: float) -> float:
        """Return the time that many seconds after the first call with this key."""
        return self._deadlines.setdefault(key, self.loop.now() + seconds)

    def has_deadline(self, key: Hashable) -> bool:
        return key in self._deadlines

    def for_this_version(self, manifests: Iterable[Manifest]) -> list[Manifest]:
        """Return the manifests that ztp-apply/cluster-version does not rule out."""
        return [m for m in manifests if not m.options.versions or m.options.versions.includes(self.version())]

    def version(self) -> Version:
        """Return OpenShift's version, or on another distribution that of Kubernetes."""
        self._version = self._version or self.cache.get("version", self._read_version)
        return self._version

    def _read_version(self) -> Version:
        # On OpenShift, falling back to Kubernetes' 1.x would skip every object that is meant for 4.x.
        resource = self.cluster.discovery.peek(paths.CLUSTER_VERSIONS.api_version, "ClusterVersion")
        if resource:
            live = self.client.get(resource.path(name="version")).body_or_none
            text = text_at(live, "status", "desired", "version")
            message = "ClusterVersion has no status.desired.version yet"
            unknown = waiting(Reason.VERSION_UNKNOWN, message, resource.topic(name="version"))
        else:
            text = text_at(self.client.get("/version").body, "gitVersion")
            unknown = waiting(Reason.VERSION_UNKNOWN, "the server does not tell its version")
        version = parse_version(text)
        if not version:
            raise Blocked(unknown)
        return version
