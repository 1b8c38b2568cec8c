"""An attempt reports an outcome: a state, a stable reason code, and what to wait for."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from enum import Enum, StrEnum, auto
from typing import Any, NamedTuple, Self, TypeVar

A = TypeVar("A")
T = TypeVar("T")


class _CamelCase(StrEnum):
    """Each member gets its own name in CamelCase as its value, as Kubernetes spells reasons."""

    @staticmethod
    def _generate_next_value_(name: str, start: int, count: int, last_values: list[str]) -> str:
        return name.title().replace("_", "")


class State(_CamelCase):
    PENDING = auto()
    WAITING = auto()
    CREATED = auto()
    UNCHANGED = auto()
    DIFFERS = auto()
    MERGED = auto()
    DELETED = auto()
    SKIPPED = auto()
    FAILED = auto()

    @property
    def succeeded(self) -> bool:
        return self not in (State.PENDING, State.WAITING, State.FAILED)


class Reason(_CamelCase):
    """Pipelines group sites by these codes: never rename one. Each is in docs/troubleshooting.md."""

    # These are about the run as a whole.
    WAITING_FOR_START = auto()
    STARTED = auto()
    CONFIG_MAP_MISSING = auto()
    PAYLOAD_READ = auto()
    PAYLOAD_REFUSED = auto()
    APPLYING = auto()
    ALL_SUCCEEDED = auto()
    FINISHED = auto()
    INSTALL_ENDED = auto()
    LATE_START = auto()
    CLUSTER_VERSION_UNREADABLE = auto()
    TIMED_OUT = auto()
    INTERRUPTED = auto()
    BAD_CONFIGURATION = auto()
    INTERNAL_ERROR = auto()

    # These go with a success.
    CREATED = auto()
    ALREADY_EXISTS = auto()
    FIELDS_DIFFER = auto()
    MERGED = auto()
    DELETED = auto()
    ALREADY_ABSENT = auto()
    NOT_COMPARED = auto()
    STATUS_ONLY = auto()
    UNMANAGED = auto()
    NOT_CREATED_HERE = auto()
    REMOVAL_NEEDS_ANNOTATION = auto()
    OUTSIDE_VERSION_RANGE = auto()
    MANAGED_BY_OLM = auto()
    WOULD_CREATE = auto()
    WOULD_MERGE = auto()
    WOULD_DELETE = auto()
    CANNOT_CHECK_YET = auto()
    REMOVAL_REFUSED = auto()
    SUPERSEDED = auto()

    # These say why a row has not been attempted yet.
    QUEUED = auto()
    IN_FLIGHT = auto()
    AWAITING_TURN = auto()
    EARLIER_STEP_FAILED = auto()

    # These come from the server's replies.
    SERVER_UNREACHABLE = auto()
    SERVER_ERROR = auto()
    THROTTLED = auto()
    UNAUTHORIZED = auto()
    FORBIDDEN = auto()
    CONFLICT = auto()
    KIND_NOT_SERVED = auto()
    KIND_TERMINATING = auto()
    NAMESPACE_MISSING = auto()
    NAMESPACE_TERMINATING = auto()
    DEPENDENCY_MISSING = auto()
    QUOTA_EXCEEDED = auto()
    WEBHOOK_UNAVAILABLE = auto()
    ADMISSION_DENIED = auto()
    INVALID = auto()

    # These are the other waits.
    BEING_DELETED = auto()
    NOT_ESTABLISHED = auto()
    NOT_READY = auto()
    DEGRADED = auto()
    NOT_AS_DECLARED = auto()
    NOT_CREATED_YET = auto()
    SOAKING = auto()
    OWNER_MISSING = auto()
    VERSION_UNKNOWN = auto()
    WEBHOOK_NOT_REGISTERED = auto()

    # These are about OLM.
    OPERATOR_GROUP_MISSING = auto()
    OPERATOR_GROUP_AMBIGUOUS = auto()
    INSTALL_PLAN_FAILED = auto()
    OPERATOR_FAILED = auto()
    OPERATOR_INSTALLING = auto()
    APPROVAL_REQUIRED = auto()
    APPROVAL_REFUSED = auto()
    CATALOG_UNAVAILABLE = auto()
    RESOLUTION_FAILED = auto()
    BUNDLE_UNPACK_FAILED = auto()
    BUNDLE_UNPACKING = auto()
    SUBSCRIPTION_PENDING = auto()
    NO_PROVIDER = auto()
    PLATFORM_PENDING = auto()
    CAPABILITY_DISABLED = auto()

    # These go with a failure.
    UNREADABLE = auto()
    DUPLICATE = auto()
    BAD_ANNOTATION = auto()
    NAMESPACE_REQUIRED = auto()
    NOT_IN_PLACE = auto()
    IMMUTABLE_FIELD = auto()
    UNSAFE_CRD_UPGRADE = auto()
    JOB_FAILED = auto()
    POD_FAILED = auto()
    DISAPPEARED = auto()
    REVERTED = auto()

    # These are warnings.
    UNKNOWN_FIELD = auto()
    FIELDS_PRUNED = auto()
    EMPTY_PAYLOAD = auto()
    EMPTY_FILE = auto()
    SERVER_WARNING = auto()
    PAYLOAD_WARNING = auto()
    PAYLOAD_CHANGED = auto()
    PROGRESS_NOT_RECORDED = auto()
    FIELD_KEPT = auto()
    OWNER_NOT_SET = auto()
    POOL_PAUSED = auto()
    SCRATCH_CRD_LEFT = auto()
    BINDING_NOT_REVOKED = auto()


# These say something about the server, nothing about the object.
SERVER_TROUBLE = frozenset(
    {Reason.SERVER_UNREACHABLE, Reason.SERVER_ERROR, Reason.THROTTLED, Reason.UNAUTHORIZED}
)
# A healthy site passes through these. With any other reason, a run is in trouble.
UNDER_WAY = frozenset(
    {
        Reason.APPLYING,
        Reason.BEING_DELETED,
        Reason.BUNDLE_UNPACKING,
        Reason.KIND_NOT_SERVED,
        Reason.NOT_AS_DECLARED,
        Reason.NOT_CREATED_YET,
        Reason.NOT_ESTABLISHED,
        Reason.NOT_READY,
        Reason.OPERATOR_INSTALLING,
        Reason.PLATFORM_PENDING,
        Reason.SOAKING,
        Reason.SUBSCRIPTION_PENDING,
        Reason.WAITING_FOR_START,
        Reason.WEBHOOK_NOT_REGISTERED,
    }
)
# The first two fail their object unless it has `validate: warn`. The others fail only a ZTP_STRICT run.
LOST_DATA = frozenset({Reason.UNKNOWN_FIELD, Reason.FIELDS_PRUNED, Reason.EMPTY_PAYLOAD, Reason.EMPTY_FILE})


class Mode(Enum):
    APPLY = auto()
    VERIFY_ONLY = auto()  # A late start makes one pass that only reads.
    DRY_RUN = auto()  # A dry run makes one pass with server-side dry runs.


class Pace(Enum):
    """A pace says when a waiting manifest is tried again if nothing wakes it first."""

    BACKOFF = auto()  # It is tried again soon, and then less and less often.
    WATCHED = auto()  # An event will wake it, so the timer is only a safety net.
    REJECTED = auto()  # It is tried again slowly, until the reject timeout.


class Topic(NamedTuple):
    """A topic names objects that can change. An empty name or namespace stands for all of them."""

    collection: str
    namespace: str = ""
    name: str = ""
    needs_watch: bool = True  # This is False if the Job announces the change itself, as for a new kind.


class Subject(NamedTuple):
    """A subject is what a waiting manifest asks the OLM diagnosis about. Many manifests share one."""

    group: str
    kind: str
    namespace: str
    subscription: str = ""  # The manifest is this Subscription.
    operator: str = ""  # The manifest is this Operator, which is named after a package and a namespace.
    csv: tuple[str, str] | None = None  # This CSV, by namespace and name, is known to be in the way.
    webhook: str = ""  # This webhook could not be called.


class Cause(NamedTuple):
    reason: Reason
    message: str


@dataclass(frozen=True, slots=True)
class Outcome:
    state: State
    reason: Reason
    message: str = ""
    pace: Pace = Pace.BACKOFF
    topics: tuple[Topic, ...] = ()
    retry_after: float = 0  # The next attempt waits at least this many seconds, whatever happens.
    # The next attempt comes by this time on the loop's clock, even if nothing happens.
    retry_by: float = float("inf")
    subject: Subject | None = None
    warnings: tuple[Cause, ...] = ()
    namespace: str | None = None  # The object lives here. This is None until discovery has told its scope.
    # If a webhook is in the way, this is the namespace of its Service, or "" if that is unknown.
    webhook_namespace: str | None = None
    is_tentative: bool = False  # The attempt has learnt nothing yet, so it does not count as a try.

    @property
    def is_unanswered(self) -> bool:
        """Return True if the outcome says nothing about the object, as the server has not answered."""
        return self.is_tentative or self.reason in SERVER_TROUBLE


class Blocked(Exception):
    """A step cannot go on, so the attempt ends with this wait or failure.

    This is the one way to say "not yet": no step returns a wait.
    """

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome

    def amended(self, before: str = "", **fields: Any) -> Self:
        """Change fields of the outcome, and put `before` in front of its message."""
        fields.setdefault("message", before + self.outcome.message)
        self.outcome = replace(self.outcome, **fields)
        return self


class NothingToDo(Exception):
    """A step finds that the manifest needs no more work, so the attempt ends early with this success."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


def or_outcome(step: Callable[..., T], *arguments: object) -> T | Outcome:
    """Run a step at the top of a thread, and return what it raises as a value for the main thread."""
    try:
        return step(*arguments)
    except (Blocked, NothingToDo) as ending:
        return ending.outcome


def ask_all(step: Callable[[A], T], arguments: Iterable[A]) -> list[T]:
    """Take every step before raising the first obstacle, as each denial takes a second to be final."""
    answers = []
    first = None
    for argument in arguments:
        try:
            answers.append(step(argument))
        except Blocked as obstacle:
            first = first or obstacle
    if first:
        raise first
    return answers


def waiting(reason: Reason, message: str, *topics: Topic, **fields: Any) -> Outcome:
    """Return a wait. A change to one of the topics ends it, and without topics it is retried with backoff."""
    return Outcome(State.WAITING, reason, message, Pace.WATCHED if topics else Pace.BACKOFF, topics, **fields)


def tentative(message: str, *topics: Topic) -> Outcome:
    """Return a wait that is too short to be worth showing: the row still counts as queued."""
    return waiting(Reason.QUEUED, message, *topics, is_tentative=True)


def requeued(message: str) -> Outcome:
    """Return the outcome of a row that had succeeded, and needs another attempt."""
    return Outcome(State.PENDING, Reason.QUEUED, message)


def failed(reason: Reason, message: str) -> Outcome:
    return Outcome(State.FAILED, reason, message)


def skipped(reason: Reason, message: str) -> Outcome:
    return Outcome(State.SKIPPED, reason, message)
