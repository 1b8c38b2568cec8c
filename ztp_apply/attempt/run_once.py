"""A Job with a TTL removes itself. After a create whose reply was lost, it may be absent and have run."""

from ztp_apply.kube.client import METADATA_LIST
from ztp_apply.kube.rules.replies import Reply, classify, reason_for
from ztp_apply.kube.transport import JSON
from ztp_apply.model.objects import JOB, Json, dig, resource_version_of
from ztp_apply.model.outcome import Mode, Outcome, Reason, State, failed
from ztp_apply.payload.manifest import Manifest
from ztp_apply.target.history import Placed, placed
from ztp_apply.target.target import Target


def removes_itself(manifest: Manifest) -> bool:
    return manifest.group_kind == JOB and dig(manifest.body(), "spec", "ttlSecondsAfterFinished") is not None


def earlier_run(target: Target) -> Placed | Outcome | None:
    """None if it is safe to create. The collection's version is then noted, to replay its events from."""
    history = target.history
    if target.context.mode is not Mode.APPLY or not removes_itself(target.manifest):
        return None
    listing = target.client.look(target.collection, {"limit": 1}, METADATA_LIST)
    if listing.unknown:
        return listing.wait()
    if history.sent_since and (result := _replay(target)):
        return result
    history.sent_at = target.context.loop.now()
    history.sent_since = resource_version_of(listing.body) if listing.found else "unknown"
    return None


def note_refusal(target: Target, reply: Reply) -> None:
    if reason_for(reply) not in (Reason.SERVER_UNREACHABLE, Reason.SERVER_ERROR):
        target.history.sent_since = ""


def _replay(target: Target) -> Placed | Outcome | None:
    live = target.live()
    if isinstance(live, Outcome):
        return live
    ttl = dig(target.declared, "spec", "ttlSecondsAfterFinished")
    if not live and isinstance(ttl, int) and target.context.loop.now() - target.history.sent_at < ttl:
        return None  # too soon to have removed itself
    last_state = live or _last_event(target)
    if isinstance(last_state, dict):
        return placed(last_state, State.CREATED, Reason.CREATED)
    return last_state


def _last_event(target: Target) -> Json | Outcome | None:
    unknown = failed(Reason.DISAPPEARED, "its create went unanswered, and it may have run and removed itself")
    if target.history.sent_since == "unknown":
        return unknown
    query = {
        "resourceVersion": target.history.sent_since,
        "fieldSelector": f"metadata.name={target.manifest.name}",
    }
    last_state = None
    for event in target.client.watch(target.collection, query, JSON, seconds=1):
        if isinstance(event, Reply):
            return classify(event)
        if event.get("type") == "ERROR":
            is_forgotten = event["object"].get("code") == 410
            return unknown if is_forgotten else classify(Reply(500, event["object"]))
        if event.get("type") != "BOOKMARK":
            last_state = event["object"]
    return last_state
