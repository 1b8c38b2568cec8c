"""Works out a merge, and asks the server what it would change. Every policy decides by this answer."""

from dataclasses import dataclass, replace

from ztp_apply.existing.rules import refusals
from ztp_apply.existing.rules.declaration import Declaration, declaration
from ztp_apply.existing.rules.difference import Change, as_patch, changed_sections, changes
from ztp_apply.existing.rules.merging import merged, needs_schema, without_echoes
from ztp_apply.existing.rules.schema import Schema
from ztp_apply.existing.schemas import schema_of
from ztp_apply.kube.rules import writes
from ztp_apply.kube.rules.replies import Reply, reason_for
from ztp_apply.model.objects import Json, dig, uid_of
from ztp_apply.model.options import OnExisting
from ztp_apply.model.outcome import Outcome, Reason, waiting
from ztp_apply.target.act import rehearse
from ztp_apply.target.target import Target


@dataclass(frozen=True)
class Preview:
    live: Json
    wanted: Json  # as it is sent
    stored: Json  # as the server would store it; `wanted` if it has refused
    changes: list[Change]
    refusal: Reply | None = None  # of the merged object itself


def declaration_of(target: Target, live: Json) -> Declaration:
    paths = target.manifest.options.replace
    whole = target.manifest.body() if paths else {}
    # What is left of a field after a later wave has had its say is not all that the field should hold.
    intact = tuple(path for path in paths if dig(whole, *path) == dig(target.declared, *path))
    return declaration(target.declared, live, intact)


def work_out(target: Target, live: Json, declared: Declaration) -> Json | Outcome:
    extend = target.manifest.options.on_existing is OnExisting.EXTEND
    schema = schema_of(target) if not extend and needs_schema(live, declared) else Schema()
    return schema if isinstance(schema, Outcome) else merged(live, declared, schema, extend)


def preview(target: Target, live: Json, declared: Declaration) -> Preview | Outcome:
    """An Outcome if the server has not said."""
    wanted = work_out(target, live, declared)
    if isinstance(wanted, Outcome):
        return wanted
    result = ask(target, live, wanted)
    if isinstance(result, Preview) and target.manifest.options.on_existing is OnExisting.EXTEND:
        shorter = without_echoes(live, wanted, result.stored)
        if shorter != wanted:
            return ask(target, live, shorter)
    return result


def ask(target: Target, live: Json, wanted: Json) -> Preview | Outcome:
    sections, known = changed_sections(live, wanted), len(target.warnings)
    reply = rehearse(target, writes.json_patch(target.path, as_patch(wanted, sections)))
    # Any other warning may be about what the live object holds.
    target.warnings[known:] = [w for w in target.warnings[known:] if w.reason is Reason.UNKNOWN_FIELD]
    if isinstance(reply, Outcome):
        return reply
    look = target.client.believe("PATCH", target.path, reply)
    if look.is_doubted and reason_for(reply) is Reason.FORBIDDEN:
        return look.wait()
    if reply.not_found or (reply.ok and uid_of(reply.body) != uid_of(live)):
        return waiting(Reason.CONFLICT, "it existed, and has gone since")
    if reply.ok:
        return Preview(live, wanted, reply.body, changes(live, reply.body, sections))
    if not refusals.is_about_the_object(reply):
        return target.refused(reply)
    refusal = refusals.without_the_object(reply)
    return Preview(live, wanted, wanted, changes(live, wanted, sections), refusal)


def paths_to_replace(target: Target, live: Json, declared: Declaration, refusal: Reply) -> list[str]:
    """The fields that are invalid through what the merge keeps: set exactly, they draw no complaint."""
    paths = refusals.replaceable_around(refusal, declared.fields) - declared.replaced
    if not paths:
        return []
    trial = preview(target, live, replace(declared, replaced=declared.replaced | paths))
    if isinstance(trial, Outcome):
        return []
    remaining = refusals.complaints(trial.refusal) if trial.refusal else set()
    return [] if refusals.complaints(refusal) <= remaining else sorted(map(".".join, paths))
