"""What all attempts of a run share, and what one attempt at a manifest leaves for the next."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from ztp_apply.kube import paths
from ztp_apply.kube.cluster import Cluster
from ztp_apply.loop import Loop
from ztp_apply.model.objects import Json, resource_version_of, text_at, uid_of
from ztp_apply.model.outcome import Blocked, Cause, Mode, Outcome, Reason, State, waiting
from ztp_apply.model.versions import Version, parse_version
from ztp_apply.payload.manifest import Manifest
from ztp_apply.payload.plan import REMOVALS, Plan
from ztp_apply.settings import Settings
from ztp_apply.state.cache import Cache
from ztp_apply.status import Record

if TYPE_CHECKING:
    from ztp_apply.existing.crd_upgrade import CrdUpgrade


class Written(NamedTuple):
    """The write is behind us, or none was needed: later attempts only wait, and then report this."""

    state: State
    reason: Reason
    message: str
    uid: str
    version: str = ""  # the resourceVersion that was last seen to have the declared fields

    def outcome(self) -> Outcome:
        return Outcome(self.state, self.reason, self.message)


class Placed(NamedTuple):
    """The object is on the cluster."""

    written: Written
    live: Json


def placed(live: Json, state: State, reason: Reason, message: str = "") -> Placed:
    return Placed(Written(state, reason, message, uid_of(live), resource_version_of(live)), live)


@dataclass(slots=True)
class SoakState:
    since: float | None = None  # when the object was first seen done, without a lapse since
    starts: int = 0
    seen: str = ""  # the object's resourceVersion at the last attempt
    replay_from: str = ""  # a version that the server still remembers; the object's own may be too old
    marked_at: float = 0


@dataclass(slots=True)
class SearchState:
    """Of a manifest without a name."""

    name: str = ""  # of the object that matched last
    uid: str = ""
    miss: Outcome | None = None  # the last search's, if it found none
    rests_until: float = 0


@dataclass(slots=True)
class RowState:
    """While an attempt at the row runs, only that changes this. At other times only the main thread does."""

    written: Written | None = None
    is_through: bool = False  # all its writes are, and only its wait is left
    warnings: tuple[Cause, ...] = ()  # those that came with the write
    soak: SoakState | None = None
    search: SearchState | None = None
    crd_upgrade: "CrdUpgrade | None" = None
    unanswered_dry_runs: int = 0
    # The rest outlasts a reset.
    wrote_at: float | None = None  # when a write was last sent that may have changed the cluster
    was_dry_run: bool = False  # the write was only tried
    sent_since: str = ""  # the collection's resourceVersion before a create whose result is not known
    sent_at: float = 0
    has_run: bool = False  # it is a Job or a Pod, and was seen at its successful end
    has_ended: bool = False  # the row has had a final outcome
    was_mended: bool = False  # the final check has found it undone once

    def reset(self) -> None:
        """The object has gone or was changed, so the next attempt starts from the top."""
        self.written = self.soak = self.search = self.crd_upgrade = None
        self.warnings, self.unanswered_dry_runs, self.is_through = (), 0, False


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
