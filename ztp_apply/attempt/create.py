"""Creates the object, or finds that it exists. A create needs no GET first, so it is one request."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from ztp_apply.attempt import preflight
from ztp_apply.attempt.owners import owner_reference
from ztp_apply.done import jobs
from ztp_apply.kube.client import METADATA_LIST
from ztp_apply.kube.rules import writes
from ztp_apply.kube.rules.replies import Reply, Response, may_hide_existing, outcome_of, reason_for
from ztp_apply.model import objects
from ztp_apply.model.objects import FieldPath, Json, with_metadata
from ztp_apply.model.options import ANNOTATIONS, OnExisting, Wait
from ztp_apply.model.outcome import Mode, Outcome, Reason, State, failed, skipped, waiting
from ztp_apply.state.row import Placed, placed
from ztp_apply.state.target import Target, dry_run, send

_DUE = "it does not exist"


class Exists(NamedTuple):
    live: Json
    namespace_is_active: bool = False  # the server has shown that already


def create(target: Target) -> Placed | Exists | Outcome:
    owner = owner_reference(target)
    if isinstance(owner, Outcome):
        return unless_it_exists(target, owner)
    if preflight.namespace_has_quota(target):
        response = target.get()
        if response.found and preflight.namespace_is_active(target) is not False:
            return Exists(response.body)
        if response.unknown and not response.is_unconfirmed:
            return target.unanswered(response)
    if earlier := earlier_run(target):
        return earlier
    body, settings = with_owner(target.declared, owner), target.context.settings
    body = marked(body, {objects.CREATED_BY: settings.payload_id} if settings.mark_created else {})
    reply = _apply_to_new_kind(target, body) or send(target, writes.create(target.collection, body), _DUE)
    if isinstance(reply, Outcome):
        return unless_it_exists(target, reply)
    if reply.ok and objects.name_of(reply.body) == target.manifest.name:
        return placed(reply.body, State.CREATED, Reason.CREATED)
    if reason_for(reply) not in (Reason.SERVER_UNREACHABLE, Reason.SERVER_ERROR):
        target.state.sent_since = ""  # so nothing was stored
    if reply.body.get("reason") == "AlreadyExists":
        return _it_exists(target, reply)
    if may_hide_existing(reply):
        # Of these refusals, only validation is sure to come after the namespace's admission.
        return unless_it_exists(target, target.refused(reply), namespace_is_active=reply.status == 422)
    return target.refused(reply)


def _apply_to_new_kind(target: Target, body: Json) -> Reply | None:
    """The server sleeps 2 s on a POST to a brand-new CRD, but not on an apply. None leaves it to a POST.

    Apply reads null differently from POST, so a body that may hold one does not take the short cut.
    Under some schemas an apply drops an unknown field and says nothing, so a strict one is dry run first.
    """
    if not preflight.delays_posts(target) or b"null" in target.manifest.encoded:
        return None
    write = writes.apply(target.path, with_metadata(body, resourceVersion=writes.CREATE_ONLY))
    if target.is_strict:
        trial = dry_run(target, write)
        if isinstance(trial, Outcome) or not trial.ok or any(dropped_fields(body, trial.body)):
            return None
    reply = send(target, write, _DUE)
    if isinstance(reply, Outcome):
        return None
    if reply.ok:
        for path in dropped_fields(body, reply.body):
            target.warn(Reason.UNKNOWN_FIELD, f'unknown field "{objects.format_path(path)}"')
    exists = reply.status == 409 and reply.body.get("reason") == "Conflict"
    return reply if reply.status in (201, 429) or exists else None


def unless_it_exists(
    target: Target, obstacle: Outcome, namespace_is_active: bool = False
) -> Exists | Outcome:
    """Whatever stands in the way of a create does not matter if the object is there."""
    if not target.resource.can_be_read:
        return obstacle
    response = target.get()
    if response.found:
        return Exists(response.body, namespace_is_active)
    if response.reply.not_found:
        return obstacle
    if response.denied and obstacle.reason not in (Reason.NOT_IN_PLACE, Reason.NOT_CREATED_YET):
        return obstacle
    return target.unanswered(response)


def _it_exists(target: Target, refusal: Reply) -> Exists | Outcome:
    if not target.resource.can_be_read:
        return skipped(Reason.ALREADY_EXISTS, "it exists, and its kind cannot be read back")
    response = target.get()
    if response.found:
        return Exists(response.body, namespace_is_active=True)
    if "object is being deleted" in refusal.message:
        return waiting(Reason.BEING_DELETED, refusal.message)
    if response.reply.not_found:
        return replace(target.refused(refusal), message="it existed, and has gone since")
    return _not_compared(target, response) or target.unanswered(response)


def _not_compared(target: Target, response: Response) -> Outcome | None:
    """That it exists is all that the defaults ask for."""
    options = target.manifest.options
    asks_for_more = (
        options.on_existing is not OnExisting.KEEP or options.wait is not Wait.NONE or options.soak
    )
    if response.denied and not asks_for_more and not target.manifest.defines:
        return skipped(Reason.NOT_COMPARED, f"it exists, but cannot be compared: {response.reply.message}")
    return None


def earlier_run(target: Target) -> Placed | Outcome | None:
    """A Job with a TTL removes itself, so after a create whose reply was lost it may be absent and have run.

    None if it is safe to create. The collection's resourceVersion is then noted, to replay its events from.
    """
    state = target.state
    if target.context.mode is not Mode.APPLY or not jobs.removes_itself(target.manifest):
        return None
    listing = target.client.get(target.collection, {"limit": 1}, METADATA_LIST)
    if listing.unknown:
        return listing.wait()
    if state.sent_since and (result := _replay(target)):
        return result
    state.sent_at = target.context.loop.now()
    state.sent_since = objects.resource_version_of(listing.body) if listing.found else "unknown"
    return None


def _replay(target: Target) -> Placed | Outcome | None:
    live = target.live()
    if isinstance(live, Outcome):
        return live
    ttl = objects.dig(target.declared, "spec", "ttlSecondsAfterFinished")
    if not live and isinstance(ttl, int) and target.context.loop.now() - target.state.sent_at < ttl:
        return None  # too soon to have removed itself
    last_state = live or _last_event(target)
    if isinstance(last_state, dict):
        return placed(last_state, State.CREATED, Reason.CREATED)
    return last_state


def _last_event(target: Target) -> Json | Outcome | None:
    unknown = failed(Reason.DISAPPEARED, "its create went unanswered, and it may have run and removed itself")
    if target.state.sent_since == "unknown":
        return unknown
    last_state = None
    for state in target.client.replay(target.collection, target.manifest.name, target.state.sent_since):
        if isinstance(state, Reply):
            return unknown if state.status == 410 else outcome_of(state)
        last_state = state
    return last_state


def with_owner(body: Json, owner: Json | None) -> Json:
    owners = objects.entries_at(body, "metadata", "ownerReferences")
    is_new = owner and all(other.get("uid") != owner["uid"] for other in owners)
    return with_metadata(body, ownerReferences=[*owners, owner]) if is_new else body


def marked(declared: Json, mark: dict[str, str]) -> Json:
    annotations = objects.mapping_at(declared, "metadata", "annotations") | mark
    body = with_metadata(declared, annotations=annotations) if annotations else dict(declared)
    if body["kind"] == "ImageStreamTag" and isinstance(
        repeated := objects.dig(body, "tag", "annotations"), dict
    ):
        # OpenShift refuses a tag whose annotations differ from the object's own.
        kept = {key: value for key, value in repeated.items() if key not in ANNOTATIONS}
        body["tag"] = body["tag"] | {"annotations": kept | mark}
    return body


def dropped_fields(sent: Any, stored: Any, path: FieldPath = ()) -> Iterator[FieldPath]:
    if isinstance(sent, dict) and isinstance(stored, dict):
        for key, value in sent.items():
            if key not in stored:
                yield (*path, key)
            elif (*path, key) != ("metadata",):  # where the server drops what is empty
                yield from dropped_fields(value, stored[key], (*path, key))
    elif isinstance(sent, list) and isinstance(stored, list) and len(sent) == len(stored):
        for index, pair in enumerate(zip(sent, stored, strict=True)):
            yield from dropped_fields(pair[0], pair[1], (*path, index))
