"""`soak`: done only once it has been seen done for that long."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from ztp_apply.kube.client import METADATA_LIST
from ztp_apply.kube.rules.replies import Reply, reason_for
from ztp_apply.model.duration import format_duration
from ztp_apply.model.objects import Json, name_of, resource_version_of
from ztp_apply.model.options import Wait
from ztp_apply.model.outcome import SERVER_TROUBLE, Mode, Outcome, Reason, State, Topic, waiting
from ztp_apply.state.context import SoakState
from ztp_apply.state.target import Target

_MARK_EVERY = 60  # the server keeps the events of a busy kind for 75 s


def restart(target: Target) -> None:
    if target.state.soak:
        target.state.soak.since = None


def note(target: Target, outcome: Outcome) -> None:
    """Any other wait starts the soak again. No answer from the server is no news of the object."""
    if outcome.state is State.WAITING and outcome.reason is not Reason.SOAKING and not outcome.is_unanswered:
        restart(target)


def remaining(
    target: Target, live: Json, is_done: Callable[[Json], bool], topics: Sequence[Topic]
) -> Outcome | None:
    """For an object that is done now. If it was not, however briefly, the soak starts again.

    `is_done` judges the states that it has had since the last attempt.
    """
    if not target.manifest.options.soak:
        return None
    soak = target.state.soak = target.state.soak or SoakState()
    version = resource_version_of(live)
    has_changed = soak.since is not None and soak.replay_from and version != soak.seen
    if has_changed and _has_lapsed(target, live, soak.replay_from, is_done):
        restart(target)
    is_start = soak.since is None
    outcome = time_left(target, *topics)
    if not outcome or not _can_lapse_unseen(target):
        soak.replay_from = ""
        return outcome
    now = target.context.loop.now()
    if is_start or now - soak.marked_at > _MARK_EVERY / 2:
        soak.replay_from, soak.marked_at = _current_version(target, live), now
    elif version != soak.seen:
        soak.replay_from = version
    soak.seen = version
    return replace(outcome, retry_by=min(outcome.retry_by, now + _MARK_EVERY))


def time_left(target: Target, *topics: Topic) -> Outcome | None:
    """For an object that is done, or absent as it should be."""
    if not (seconds := target.manifest.options.soak):
        return None
    soak = target.state.soak = target.state.soak or SoakState()
    now = target.context.loop.now()
    if soak.since is None:
        soak.since, soak.starts = now, soak.starts + 1
    if now >= soak.since + seconds:
        return None
    again = f" again after lapse {soak.starts - 1}" if soak.starts > 1 else ""
    message = f"it is done{again}, and has to stay so for {format_duration(seconds)}"
    return waiting(Reason.SOAKING, message, *topics, retry_by=soak.since + seconds)


def _can_lapse_unseen(target: Target) -> bool:
    """One that only has to exist cannot: it would have another UID."""
    manifest = target.manifest
    asks_for_a_state = manifest.options.wait is not Wait.NONE or not manifest.name
    return asks_for_a_state and target.context.mode is not Mode.DRY_RUN


def _current_version(target: Target, live: Json) -> str:
    query = {"fieldSelector": f"metadata.name={name_of(live)}"}
    response = target.client.get(target.collection, query, METADATA_LIST)
    listed = list(map(resource_version_of, response.items)) if response.found else []
    return resource_version_of(response.body if listed == [resource_version_of(live)] else live)


def _has_lapsed(target: Target, live: Json, since: str, is_done: Callable[[Json], bool]) -> bool:
    """Lost events count as a lapse. Without the right to watch, the attempts' own reads have to do."""
    for state in target.client.replay(target.collection, name_of(live), since):
        if isinstance(state, Reply):
            if state.status != 410 and reason_for(state) in SERVER_TROUBLE:
                raise target.refused(state)
            return state.status == 410
        if resource_version_of(state) == resource_version_of(live):
            break
        if not is_done(state):
            return True
    return False
