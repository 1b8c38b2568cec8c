"""Sets the declared fields of an existing object and keeps all others.

Only the server knows which lists are keyed, so it works out the merge, as a dry-run apply by a
field manager that owns nothing and so drops nothing. The result is then written as a plain update.
"""

from dataclasses import replace

from ztp_apply.existing.rules.difference import changes, comparable
from ztp_apply.existing.rules.merging import overlay, restore_atomic_maps, without_lists, without_unknown
from ztp_apply.kube.rules.replies import Reply, is_about_immutable_field
from ztp_apply.model.objects import Json, entries_at, listing, mapping_at, text_at, with_metadata
from ztp_apply.model.outcome import Outcome, Reason, State, failed
from ztp_apply.target.context import Placed, Target, placed

_PREVIEW_MANAGER = "ztp-apply-preview"


def merge(target: Target, live: Json) -> Placed | Outcome:
    merged = preview(target, live)
    if not merged.ok:
        return refused_update(target, merged)
    if not changes(live, merged.body):
        return placed(live, State.UNCHANGED, Reason.ALREADY_EXISTS)
    return update(target, live, merged.body)


def preview(target: Target, live: Json) -> Reply:
    """The object as it would be after the merge."""
    declared = comparable(target.declared)
    # Live values go along, so that a partial atomic map is still valid.
    surroundings = {key: live[key] for key in declared if key in live and key != "metadata"}
    patch = overlay(without_lists(surroundings), declared)
    patch = with_metadata(patch, resourceVersion=text_at(live, "metadata", "resourceVersion"))
    reply = target.client.apply(target.path, patch, force=True, preview_as=_PREVIEW_MANAGER)
    if "field not declared in schema" in reply.message:
        # Apply refuses unknown fields, which a create only warns about. An update names them all.
        warnings = target.client.replace(target.path, overlay(live, declared), dry_run=True).warnings
        target.warnings += warnings
        reply = target.client.apply(
            target.path, without_unknown(patch, warnings), force=True, preview_as=_PREVIEW_MANAGER
        )
    target.warnings += reply.warnings
    managers = entries_at(reply.body, "metadata", "managedFields")
    owned = next((mapping_at(m, "fieldsV1") for m in managers if m.get("manager") == _PREVIEW_MANAGER), None)
    return replace(reply, body=restore_atomic_maps(live, reply.body, owned)) if owned else reply


def update(target: Target, live: Json, merged: Json) -> Placed | Outcome:
    """Writes `merged` only if the object is still the `live` one that it was made from."""
    fields = listing(changes(live, merged))
    if target.is_dry_run:
        return placed(live, State.MERGED, Reason.WOULD_MERGE, f"it differs in {fields}")
    metadata = {key: value for key, value in mapping_at(merged, "metadata").items() if key != "managedFields"}
    metadata["resourceVersion"] = text_at(live, "metadata", "resourceVersion")
    reply = target.client.replace(target.path, merged | {"metadata": metadata})
    target.warnings += reply.warnings
    if not reply.ok:
        return refused_update(target, reply)
    return placed(reply.body, State.MERGED, Reason.MERGED, f"set {fields}")


def refused_update(target: Target, reply: Reply) -> Outcome:
    if is_about_immutable_field(reply):
        return failed(Reason.IMMUTABLE_FIELD, reply.message)
    return target.refused(reply)
