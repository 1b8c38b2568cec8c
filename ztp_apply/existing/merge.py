"""Sets the declared fields of an existing object and keeps all others.

Only the server knows which lists are keyed, so it works out the merge, as a dry-run apply by a
field manager that owns nothing and so drops nothing. The result is then written as a plain update.
"""

import re
from dataclasses import replace

from ztp_apply.existing.rules.difference import changes, comparable
from ztp_apply.existing.rules.merging import overlay, restore_atomic_maps, without_lists, without_unknown
from ztp_apply.kube.rules import writes
from ztp_apply.kube.rules.replies import Reply, reason_for
from ztp_apply.model.objects import Json, entries_at, listing, mapping_at, text_at, with_metadata
from ztp_apply.model.outcome import Outcome, Reason, State, failed
from ztp_apply.target.act import carry_out, rehearse
from ztp_apply.target.history import Placed, placed
from ztp_apply.target.target import Target

_PREVIEW_MANAGER = "ztp-apply-preview"
_IMMUTABLE = re.compile(
    r"immutable|may not change|cannot change|updates to .* are forbidden|may not be updated"
)


def merge(target: Target, live: Json) -> Placed | Outcome:
    merged = preview(target, live)
    if isinstance(merged, Outcome):
        return merged
    if not merged.ok:
        return refused_update(target, merged)
    if not changes(live, merged.body):
        return placed(live, State.UNCHANGED, Reason.ALREADY_EXISTS)
    return update(target, live, merged.body)


def preview(target: Target, live: Json) -> Reply | Outcome:
    """The object as it would be after the merge."""
    declared = comparable(target.declared)
    # Live values go along, so that a partial atomic map is still valid.
    surroundings = {key: live[key] for key in declared if key in live and key != "metadata"}
    patch = overlay(without_lists(surroundings), declared)
    patch = with_metadata(patch, resourceVersion=text_at(live, "metadata", "resourceVersion"))
    reply = rehearse(target, writes.apply(target.path, patch, force=True, manager=_PREVIEW_MANAGER))
    if isinstance(reply, Reply) and "field not declared in schema" in reply.message:
        # Apply refuses unknown fields, which a create only warns about. An update names them all.
        named = rehearse(target, writes.update(target.path, overlay(live, declared)))
        patch = without_unknown(patch, named.warnings if isinstance(named, Reply) else ())
        reply = rehearse(target, writes.apply(target.path, patch, force=True, manager=_PREVIEW_MANAGER))
    if isinstance(reply, Outcome):
        return reply
    managers = entries_at(reply.body, "metadata", "managedFields")
    owned = next((mapping_at(m, "fieldsV1") for m in managers if m.get("manager") == _PREVIEW_MANAGER), None)
    return replace(reply, body=restore_atomic_maps(live, reply.body, owned)) if owned else reply


def update(target: Target, live: Json, merged: Json) -> Placed | Outcome:
    """Writes `merged` only if the object is still the `live` one that it was made from."""
    fields = listing(changes(live, merged))
    metadata = {key: value for key, value in mapping_at(merged, "metadata").items() if key != "managedFields"}
    metadata["resourceVersion"] = text_at(live, "metadata", "resourceVersion")
    write = writes.update(target.path, merged | {"metadata": metadata})
    reply = carry_out(target, write, f"a merge is still due for {fields}")
    if isinstance(reply, Outcome):
        return reply
    if not reply.ok:
        return refused_update(target, reply)
    message = f"it differs in {fields}" if target.history.was_rehearsed else f"set {fields}"
    return placed(reply.body, State.MERGED, Reason.MERGED, message)


def refused_update(target: Target, reply: Reply) -> Outcome:
    if reason_for(reply) is Reason.INVALID and _IMMUTABLE.search(reply.message):
        return failed(Reason.IMMUTABLE_FIELD, reply.message)
    return target.refused(reply)
