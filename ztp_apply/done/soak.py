"""The annotation `soak`: an object is done only once it has been done for that long without a lapse.

An attempt sees the object only now and then, and a lapse may lie between two attempts. So the soak
remembers a resourceVersion, and each attempt has the server replay the object's states since then.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ztp_apply.kube.client import METADATA_LIST
from ztp_apply.kube.rules.replies import Reply, reason_for
from ztp_apply.model.duration import format_duration
from ztp_apply.model.objects import Json, name_of, resource_version_of
from ztp_apply.model.options import Wait
from ztp_apply.model.outcome import SERVER_TROUBLE, Blocked, Outcome, Reason, State, Topic, waiting
from ztp_apply.state.context import Context
from ztp_apply.state.row import RowState
from ztp_apply.state.target import Target

_MARK_EVERY = 60  # The server keeps the events of a busy kind for 75 s.


@dataclass(slots=True)
class _Soak:
    since: float | None = None  # When the object was first seen done, with no lapse after that.
    starts: int = 0
    seen: str = ""  # The object's resourceVersion at the last attempt.
    replay_from: str = ""  # A version that the server still remembers; the object's own may be too old.
    marked_at: float = 0


def restart(state: RowState) -> None:
    state.memo(_Soak).since = None


def restart_after(state: RowState, outcome: Outcome) -> None:
    """Start the soak again after any other wait. A request without an answer is no news of the object."""
    if outcome.state is State.WAITING and outcome.reason is not Reason.SOAKING and not outcome.is_unanswered:
        restart(state)


def await_time(context: Context, state: RowState, seconds: float, *topics: Topic) -> None:
    """Wait until that many seconds have passed since the soak started. The first call starts it."""
    soak = state.memo(_Soak)
    now = context.loop.now()
    if soak.since is None:
        soak.since = now
        soak.starts += 1
    if now < soak.since + seconds:
        again = f" again after lapse {soak.starts - 1}" if soak.starts > 1 else ""
        message = f"it is done{again}, and has to stay so for {format_duration(seconds)}"
        raise Blocked(waiting(Reason.SOAKING, message, *topics, retry_by=soak.since + seconds))


def await_no_lapse(
    target: Target, live: Json, was_done: Callable[[Json], bool], topics: Sequence[Topic]
) -> None:
    """Soak an object that is done now. `was_done` judges each state that it had since the last attempt."""
    soak = target.state.memo(_Soak)
    has_changed = soak.since is not None and soak.replay_from and resource_version_of(live) != soak.seen
    if has_changed and _has_lapsed(target, live, soak.replay_from, was_done):
        restart(target.state)
    is_start = soak.since is None
    try:
        await_time(target.context, target.state, target.manifest.options.soak, *topics)
    except Blocked as soaking:
        if not _can_lapse_unseen(target):
            raise
        _remember_version(target, live, soak, is_start)
        next_mark = target.context.loop.now() + _MARK_EVERY
        raise soaking.amended(retry_by=min(soaking.outcome.retry_by, next_mark)) from None
    soak.replay_from = ""


def _can_lapse_unseen(target: Target) -> bool:
    """Return False for an object that only has to exist: after a lapse it would have another UID."""
    manifest = target.manifest
    asks_for_a_state = manifest.options.wait is not Wait.NONE or not manifest.name
    return asks_for_a_state and not target.context.settings.dry_run


def _remember_version(target: Target, live: Json, soak: _Soak, is_start: bool) -> None:
    now = target.context.loop.now()
    version = resource_version_of(live)
    if is_start or now - soak.marked_at > _MARK_EVERY / 2:
        soak.replay_from = _current_version(target, live)
        soak.marked_at = now
    elif version != soak.seen:
        soak.replay_from = version
    soak.seen = version


def _current_version(target: Target, live: Json) -> str:
    """Return the collection's resourceVersion if the object is still as given, else the object's own."""
    query = {"fieldSelector": f"metadata.name={name_of(live)}"}
    response = target.client.get(target.collection, query, METADATA_LIST)
    listed = [resource_version_of(item) for item in response.items] if response.found else []
    return resource_version_of(response.body if listed == [resource_version_of(live)] else live)


def _has_lapsed(target: Target, live: Json, since: str, was_done: Callable[[Json], bool]) -> bool:
    """Return True if the object was not done at some time, or if the server has lost its events.

    Without the right to watch, the attempts' own reads have to do.
    """
    for state in target.client.replay(target.collection, name_of(live), since):
        if isinstance(state, Reply):
            if state.status != 410 and reason_for(state) in SERVER_TROUBLE:
                raise target.refused(state)
            return state.status == 410
        if resource_version_of(state) == resource_version_of(live):
            break
        if not was_done(state):
            return True
    return False
