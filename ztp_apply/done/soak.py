"""`soak`: done only once it has been seen done for that long."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from ztp_apply.done import wait
from ztp_apply.kube.client import METADATA_LIST
from ztp_apply.kube.rules.replies import Reply, reason_for
from ztp_apply.kube.transport import JSON
from ztp_apply.model.duration import format_duration
from ztp_apply.model.objects import Json, name_of, resource_version_of
from ztp_apply.model.options import Wait
from ztp_apply.model.outcome import SERVER_TROUBLE, Mode, Outcome, Reason, State, Topic, waiting
from ztp_apply.state.target import Target

_MARK_EVERY = 60  # the server keeps the events of a busy kind for 75 s


@dataclass
class SoakState:
    """How far an object's states have been followed."""

    seen: str = ""  # its own version
    replay_from: str = ""  # a version that the server still remembers; its own may be too old
    marked_at: float = 0
    starts: int = 0


def interrupt(target: Target, outcome: Outcome) -> Outcome:
    """For an outcome that is not success. No answer from the server is no news of the object."""
    if outcome.reason not in (*SERVER_TROUBLE, Reason.QUEUED):
        target.history.done_since = None
    return outcome


def remaining(target: Target, live: Json, holds: Callable[[Json], bool]) -> Outcome | None:
    """For an object that is done now. `holds` judges the states that it has had since the last look."""
    if not target.manifest.options.soak:
        return None
    history, trail = target.history, _trail(target)
    if history.done_since is not None and trail.replay_from and resource_version_of(live) != trail.seen:
        has_lapsed = _has_lapsed(target, live, trail.replay_from, holds)
        if isinstance(has_lapsed, Outcome):
            return has_lapsed
        if has_lapsed:
            history.done_since = None
    is_start = history.done_since is None
    outcome = _time_left(target, *wait.topics_of(target, live))
    if not outcome or not _can_lapse_unseen(target):
        trail.replay_from = ""
        return outcome
    now = target.context.loop.now()
    if is_start or now - trail.marked_at > _MARK_EVERY / 2:
        trail.replay_from, trail.marked_at = _current_version(target, live), now
    elif resource_version_of(live) != trail.seen:
        trail.replay_from = resource_version_of(live)
    trail.seen = resource_version_of(live)
    return replace(outcome, retry_by=min(outcome.retry_by, now + _MARK_EVERY))


def after_deletion(target: Target, outcome: Outcome) -> Outcome:
    """An object that is to be absent must stay so. One that comes back is deleted again."""
    if not target.manifest.options.soak or target.history.was_dry_run:
        return outcome
    if outcome.state is not State.DELETED:
        return interrupt(target, outcome)
    live = target.live()
    if isinstance(live, Outcome):
        return live
    if live:
        target.history.written = None
        return interrupt(target, waiting(Reason.NOT_READY, "it has come back"))
    return _time_left(target, target.topic) or outcome


def _time_left(target: Target, *topics: Topic) -> Outcome | None:
    history, soak, now = target.history, target.manifest.options.soak, target.context.loop.now()
    if history.done_since is None:
        history.done_since = now
        _trail(target).starts += 1
    ends_at = history.done_since + soak
    if now >= ends_at:
        return None
    lapses = _trail(target).starts - 1
    again = f" again after lapse {lapses}" if lapses else ""
    message = f"it is done{again}, and has to stay so for {format_duration(soak)}"
    return replace(waiting(Reason.SOAKING, message, *topics), retry_by=ends_at)


def _trail(target: Target) -> SoakState:
    return target.context.shared(("soak", id(target.manifest)), SoakState)


def _only(live: Json) -> dict[str, str | int]:
    return {"fieldSelector": f"metadata.name={name_of(live)}"}


def _can_lapse_unseen(target: Target) -> bool:
    """One that only has to exist cannot: it would have another UID."""
    manifest = target.manifest
    asks_for_a_state = manifest.options.wait is not Wait.NONE or not manifest.name
    return asks_for_a_state and target.context.mode is not Mode.DRY_RUN


def _current_version(target: Target, live: Json) -> str:
    response = target.client.get(target.collection, _only(live), METADATA_LIST)
    is_as_seen = response.found and list(map(resource_version_of, response.items)) == [
        resource_version_of(live)
    ]
    return resource_version_of(response.body if is_as_seen else live)


def _has_lapsed(target: Target, live: Json, since: str, holds: Callable[[Json], bool]) -> bool | Outcome:
    """Replays events that have happened already, so it does not wait. Lost events count as a lapse."""
    query = _only(live) | {"resourceVersion": since}
    for event in target.client.watch(target.collection, query, JSON, seconds=1):
        if isinstance(event, Reply):
            if reason_for(event) in SERVER_TROUBLE:
                return target.refused(event)
            return event.status == 410  # without the right to watch, looks have to do
        if event.get("type") == "ERROR":
            return True
        if event.get("type") == "BOOKMARK":
            continue
        if resource_version_of(event["object"]) == resource_version_of(live):
            break
        if not holds(event["object"]):
            return True
    return False
