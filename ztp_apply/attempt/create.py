"""This step creates the object, or finds that it exists.

A create normally needs no GET first, so it is one request: the owners are resolved, the preflight checks
pass, and the POST goes out. The object is read only if something stands in the way, as no obstacle matters if
the object is there already. There are two exceptions. In a namespace with a quota, and for a create that is
fenced, a GET goes first. For a kind whose CRD is brand new, a server-side apply takes the place of the POST.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from ztp_apply.attempt import fence, owners, preflight
from ztp_apply.done.waiter import Waiter
from ztp_apply.kube.rules import writes
from ztp_apply.kube.rules.replies import Denied, Reply, may_hide_existing
from ztp_apply.model import objects
from ztp_apply.model.objects import FieldPath, Json, with_metadata
from ztp_apply.model.options import ANNOTATIONS, OnExisting, Wait
from ztp_apply.model.outcome import Blocked, NothingToDo, Reason, State, skipped, waiting
from ztp_apply.state.row import Stored, stored
from ztp_apply.state.target import Target


class Exists(NamedTuple):
    """The object was there already, so the caller compares it with the manifest."""

    live: Json
    namespace_is_active: bool = False  # This is True if the server has shown that already.


def create(target: Target, waiter: Waiter) -> Stored | Exists:
    """Send the create. Whatever refuses it, the object may exist, which is then the answer."""
    settings = target.context.settings
    try:
        owners.bind_uids(target)
    except Blocked as obstacle:
        # A merge would write a dangling reference too, and without an answer nothing can be compared.
        if obstacle.outcome.is_unanswered or target.manifest.options.on_existing is not OnExisting.KEEP:
            raise
        kept = _existing_or_raise(target, obstacle)
        owners.bind_uids(target, kept.live)
        return kept
    try:
        preflight.check(target, preflight.Verb.CREATE)
        body = _with_owner(target.declared, owners.owner_reference(target))
    except Blocked as obstacle:
        return _existing_or_raise(target, obstacle)
    is_fenced = fence.is_needed(target)
    found = _find_before_fence(target) if is_fenced else _find_before_quota_is_charged(target)
    if found:
        return found
    body = marked(body, {objects.CREATED_BY: settings.payload_id} if settings.mark_created else {})
    try:
        reply = _send(target, waiter, body, is_fenced)
    except Blocked as obstacle:
        return _existing_or_raise(target, obstacle)
    waiter.after_create(target, reply)
    if reply.ok and objects.name_of(reply.body) == target.manifest.name:
        return stored(reply.body, State.CREATED, Reason.CREATED)
    if reply.body.get("reason") == "AlreadyExists":
        return _read_existing(target, reply)
    if may_hide_existing(reply):
        # Of these refusals, only validation is sure to come after the namespace's admission.
        return _existing_or_raise(target, target.refused(reply), namespace_is_active=reply.status == 422)
    raise target.refused(reply)


def _send(target: Target, waiter: Waiter, body: Json, is_fenced: bool) -> Reply:
    """Send the create, after the marks that the fence and the waiter need. One write saves them all."""
    progress = target.context.progress
    if is_fenced:
        progress.begin_create(target.manifest)
    waiter.before_create(target, body)
    if is_fenced:
        progress.await_create_saved(target.manifest)
    reply = _apply_to_new_kind(target, body, is_fenced)
    reply = reply or target.send(writes.create(target.collection, body), is_fenced=is_fenced)
    if is_fenced and reply.ok:
        progress.end_create(target.manifest)
    return reply


def _find_before_fence(target: Target) -> Exists | None:
    """Return the object if it exists. A create that is bound to conflict now might not conflict later."""
    if not target.resource.can_be_read:
        return None
    response = target.get()
    if response.unknown:
        raise target.unanswered(response)
    if not response.found:
        return None
    target.context.progress.end_create(target.manifest)  # This try's own may have lost its reply.
    return Exists(response.body)


def _find_before_quota_is_charged(target: Target) -> Exists | None:
    """Return the object if its namespace has a quota and it exists.

    A quota is charged for five minutes even for a create that conflicts, so there a GET goes first.
    """
    if not preflight.namespace_has_quota(target):
        return None
    response = target.get()
    if response.unknown and not response.is_unconfirmed:
        raise target.unanswered(response)
    return Exists(response.body) if response.found and preflight.namespace_is_active(target) else None


def _apply_to_new_kind(target: Target, body: Json, is_fenced: bool) -> Reply | None:
    """Create an object of a brand-new CRD with an apply. Return None to leave it to a POST.

    The server sleeps 2 s on a POST to such a CRD, but not on an apply. Apply reads null differently from
    POST, so a body that may hold one does not take the short cut. Under some schemas an apply drops an
    unknown field and says nothing, so it is dry run first.
    """
    if not preflight.delays_posts(target) or b"null" in target.manifest.encoded:
        return None
    write = writes.apply(target.path, with_metadata(body, resourceVersion=writes.CREATE_ONLY))
    if target.refuses_loss:
        try:
            trial = target.dry_run(write)
        except Blocked:
            return None
        if _says_it_exists(trial):
            return trial
        if not trial.ok or any(_dropped_fields(body, trial.body)):
            return None
    reply = target.send(write, is_fenced=is_fenced)
    for path in _dropped_fields(body, reply.body) if reply.ok else ():
        target.warn(Reason.UNKNOWN_FIELD, f'unknown field "{objects.format_path(path)}"')
    return reply if reply.status in (201, 429) or _says_it_exists(reply) else None


def _says_it_exists(reply_to_apply: Reply) -> bool:
    return reply_to_apply.status == 409 and reply_to_apply.body.get("reason") == "Conflict"


def _existing_or_raise(target: Target, obstacle: Blocked, namespace_is_active: bool = False) -> Exists:
    """Return the object if it exists, as the obstacle to its create then does not matter, or raise it."""
    try:
        live = target.live() if target.resource.can_be_read else None
        if live:
            return Exists(live, namespace_is_active)
    except Denied:
        if obstacle.outcome.reason is Reason.NOT_CREATED_YET:
            raise
    raise obstacle


def _read_existing(target: Target, refusal: Reply) -> Exists:
    """Return the object that the server has refused to create because it exists."""
    if not target.resource.can_be_read:
        raise NothingToDo(skipped(Reason.ALREADY_EXISTS, "it exists, and its kind cannot be read back"))
    response = target.get()
    options = target.manifest.options
    if response.found:
        return Exists(response.body, namespace_is_active=True)
    if "object is being deleted" in refusal.message:
        raise Blocked(waiting(Reason.BEING_DELETED, refusal.message))
    if response.reply.not_found:
        raise target.refused(refusal).amended(message="it existed, and has gone since")
    # That it exists is all that the defaults ask for.
    is_enough = options.on_existing is OnExisting.KEEP and options.wait is Wait.NONE and not options.soak
    if response.denied and is_enough and not target.manifest.defines:
        message = f"it exists, but cannot be compared: {response.reply.message}"
        raise NothingToDo(skipped(Reason.NOT_COMPARED, message))
    raise target.unanswered(response)


def _with_owner(body: Json, owner: Json | None) -> Json:
    others = objects.owners_of(body)
    is_new = owner and all(other.get("uid") != owner["uid"] for other in others)
    return with_metadata(body, ownerReferences=[*others, owner]) if is_new else body


def marked(declared: Json, mark: dict[str, str]) -> Json:
    """Return a copy of the body with the mark among its annotations."""
    annotations = objects.annotations_of(declared) | mark
    body = with_metadata(declared, annotations=annotations) if annotations else dict(declared)
    repeated = objects.dig(body, "tag", "annotations")
    if body["kind"] == "ImageStreamTag" and isinstance(repeated, dict):
        # OpenShift refuses a tag whose annotations differ from the object's own.
        kept = {key: value for key, value in repeated.items() if key not in ANNOTATIONS}
        body["tag"] = body["tag"] | {"annotations": kept | mark}
    return body


def _dropped_fields(sent: Any, kept: Any, path: FieldPath = ()) -> Iterator[FieldPath]:
    """Yield the path of each field that was sent, and that the server has not kept."""
    if isinstance(sent, dict) and isinstance(kept, dict):
        for key, value in sent.items():
            if key not in kept:
                yield (*path, key)
            # Metadata is left out, as there the server drops what is empty.
            elif (*path, key) != ("metadata",):
                yield from _dropped_fields(value, kept[key], (*path, key))
    elif isinstance(sent, list) and isinstance(kept, list) and len(sent) == len(kept):
        for index, pair in enumerate(zip(sent, kept, strict=True)):
            yield from _dropped_fields(pair[0], pair[1], (*path, index))
