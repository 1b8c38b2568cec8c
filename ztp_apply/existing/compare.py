"""This step decides about an object that exists: it is kept, it fails on a difference, or it is merged.

All three start alike. `work_out` merges the declared fields into the live object locally. If that changes
nothing, the object matches and no request is needed. Otherwise `ask` sends the changed sections as a dry run,
as only the server knows what its defaults and webhooks make of them. The result is a Preview, whose changes
are the real differences. `keep` reports them, `fail` fails on them, and `merge` writes the object as an
update of the version that was read, so that nobody else's write is lost.
"""

from contextlib import suppress
from dataclasses import dataclass, replace

from tenacity import Retrying, retry_if_exception_type, stop_after_attempt

from ztp_apply.existing.rules import difference, managers
from ztp_apply.existing.rules.acm import Comparison
from ztp_apply.existing.rules.declaration import Declaration, declaration
from ztp_apply.existing.rules.difference import Change, as_patch, changed_sections, changes, in_words
from ztp_apply.existing.rules.merging import Schema, merged, needs_schema, with_changed_lists, without_echoes
from ztp_apply.kube import paths
from ztp_apply.kube.rules import writes
from ztp_apply.kube.rules.replies import Absent, Refused, Reply, reason_for
from ztp_apply.model import objects
from ztp_apply.model.kinds import is_built_in
from ztp_apply.model.matching import first_mismatch
from ztp_apply.model.objects import Json, dig, uid_of
from ztp_apply.model.options import REPLACE, OnExisting
from ztp_apply.model.outcome import SERVER_TROUBLE, Blocked, Mode, Reason, State, failed, waiting
from ztp_apply.payload.manifest import Manifest
from ztp_apply.payload.plan import Layer
from ztp_apply.state.row import Stored, stored
from ztp_apply.state.target import Target

# `keep` bears this many server faults before it does without an answer. A single pass bears fewer, as it
# fails a row after a few tries.
_FAULTS_BORNE = {Mode.APPLY: 10, Mode.VERIFY_ONLY: 3, Mode.DRY_RUN: 3}
_ASK_AGAIN_WITHIN = 0.5

# A busy object is written between two of its changes. Each try follows the last at once, and has no dry
# run in it, so the gap that it needs is no longer than the write itself.
_TRIES = 12
_BOOKKEEPING = {("status",), *(("metadata", k) for k in ("generation", "managedFields", "resourceVersion"))}
_EXTEND_ROUNDS = 3  # A merge under `extend` is repeated this often before it counts as never settling.
_HAS_CHANGED = waiting(Reason.CONFLICT, "it has changed since it was read, so the merge is made again")

Paths = frozenset[tuple[str, ...]]


class _UpdateConflict(Blocked):
    """An update has met a conflict, and can be repeated without a new preview."""


@dataclass
class _UnansweredDryRuns:
    count: int = 0


@dataclass(frozen=True)
class Preview:
    """A preview is what the server says that a merge would do to the live object."""

    live: Json
    wanted: Json  # This is the merged object as it is sent.
    stored: Json  # This is what the server would store, or `wanted` if it has refused.
    changes: list[Change]
    refusal: Reply | None = None  # This is set if the server has refused the merged object itself.


def compare(target: Target, live: Json) -> Stored | Preview:
    """Return a Preview for a merge to write, or the final result under any other policy."""
    policy = target.manifest.options.on_existing
    overruled = _declaration(target.layers[-1], live).overruled if target.layers else ()
    fields = objects.listing(list(overruled))
    if fields:
        target.warn(Reason.FIELD_KEPT, f"the cluster's own value stays, as the platform sets it: {fields}")
    if policy is OnExisting.KEEP:
        return _keep(target, live)
    answer = preview(target, live)
    if answer.changes and not policy.merges:
        raise Blocked(failed(Reason.FIELDS_DIFFER, f"it exists, and differs in {in_words(answer.changes)}"))
    return answer if policy.merges else unchanged(live)


def undone(target: Target, live: Json) -> list[Change]:
    """Return the declared fields that the object no longer has, for the final check."""
    try:
        answer = preview(target, live)
        options = target.manifest.options
        ignores_order = options.on_existing.follows_acm and not options.is_strict
        if ignores_order and all(_is_reordered(change.path[0], answer) for change in answer.changes):
            return []
        return [change for change in answer.changes if not (answer.refusal and change.is_doubtful)]
    except Blocked as obstacle:
        if obstacle.outcome.reason not in (Reason.FORBIDDEN, Reason.CANNOT_CHECK_YET):
            raise
    # No dry run is to be had, so only the changes that are certain count.
    possible = _possible_changes(target, live, work_out(target, live))
    return [change for change in possible if not change.is_doubtful]


def _is_reordered(field: str | int, answer: Preview) -> bool:
    return Comparison().is_equivalent(answer.stored.get(str(field)), answer.live.get(str(field)))


def _keep(target: Target, live: Json) -> Stored:
    """Leave the object as it is, and report whether it differs.

    The server is asked only if a merge would change something, and the row succeeds even without an answer.
    """
    roughly = merged(live, _declaration(target.layers[0], live), Schema())
    possible = _possible_changes(target, live, roughly)
    if not possible:
        return unchanged(live)  # Nothing differs even with every list set whole, so no schema is needed.
    found: list[Change] = []
    try:
        wanted = work_out(target, live)
        possible = _possible_changes(target, live, wanted)
        if possible:
            # These certain changes are reported if the server does not answer.
            found = [change for change in possible if not change.is_doubtful]
            found = ask(target, live, wanted).changes
    except Blocked as obstacle:
        _ask_again_if_it_may_help(target, obstacle)
        if not found:
            message = f"left as it is; it may differ in {in_words(possible)}, which the server has not said"
            return stored(live, State.SKIPPED, Reason.NOT_COMPARED, f"{message}: {obstacle.outcome.message}")
    message = f"left as it is, though it differs in {in_words(found)}"
    return stored(live, State.DIFFERS, Reason.FIELDS_DIFFER, message) if found else unchanged(live)


def _possible_changes(target: Target, live: Json, wanted: Json) -> list[Change]:
    """Return the changes that a merge may make, as far as can be told without the server."""
    found = _changes(target, live, wanted, changed_sections(live, wanted))
    if is_built_in(target.manifest.group_kind.group):
        return [change for change in found if not change.is_only_spelling]
    return found


def _changes(target: Target, live: Json, after: Json, sections: list[tuple[str, ...]]) -> list[Change]:
    """Return the changes in those sections. Only to ACM does a stored null differ from an absent field."""
    minds_nulls = target.manifest.options.on_existing.follows_acm
    return [c for c in changes(live, after, sections) if minds_nulls or (c.old, c.new) != (None, None)]


def _ask_again_if_it_may_help(target: Target, obstacle: Blocked) -> None:
    """Raise the obstacle if another attempt may get an answer, and is worth waiting for.

    A strict run cannot do without the answer, which may name an unknown field.
    """
    context = target.context
    state = target.state
    if obstacle.outcome.is_tentative or obstacle.outcome.reason is Reason.CONFLICT:
        raise obstacle
    if obstacle.outcome.reason in SERVER_TROUBLE:
        unanswered = state.memo(_UnansweredDryRuns)
        unanswered.count += 1
        if target.is_strict or unanswered.count <= _FAULTS_BORNE[context.mode]:
            raise obstacle.amended(retry_by=context.loop.now() + _ASK_AGAIN_WITHIN)


def unchanged(live: Json) -> Stored:
    return stored(live, State.UNCHANGED, Reason.ALREADY_EXISTS)


def _declaration(layer: Layer, live: Json, more_replaced: Paths = frozenset()) -> Declaration:
    """Return what the layer declares, and which of its fields are replaced whole."""
    options = layer.manifest.options
    whole = layer.manifest.body() if options.replace else {}
    # What is left of a field after a later wave has had its say is not all that the field should contain.
    intact = [path for path in options.replace if dig(whole, *path) == dig(layer.body, *path)]
    if options.on_existing is OnExisting.EXACT and layer.body.keys() < layer.manifest.body().keys():
        options = replace(options, on_existing=OnExisting.MERGE)
    return declaration(layer.body, live, replace(options, replace=(*intact, *more_replaced)))


def work_out(target: Target, live: Json, more_replaced: Paths = frozenset()) -> Json:
    """Return the live object with each of the target's layers merged into it."""
    wanted = live
    for layer in target.layers:
        declared = _declaration(layer, wanted, more_replaced)
        policy = layer.manifest.options.on_existing
        is_by_schema = not policy.follows_acm and needs_schema(wanted, declared)
        wanted = merged(wanted, declared, schema_of(target) if is_by_schema else Schema(), policy)
        if policy is not OnExisting.KEEP and managers.ACM in managers.writers(live):
            acms = managers.with_acms_fields(wanted, live)
            left = in_words(changes(acms, wanted, changed_sections(acms, wanted)))
            if left and yields_to_acm(target, layer.manifest, live):
                target.warn(Reason.SUPERSEDED, f"left as ACM's policy controller has set it since: {left}")
                wanted = acms
    return wanted


def yields_to_acm(target: Target, manifest: Manifest, live: Json) -> bool:
    """Return True if the Job has applied the manifest before, and ACM has written to the object too.

    ACM may have enforced a corrected Policy since, so the write is unsafe to repeat, and needs the record.
    """
    writers = managers.writers(live)
    if managers.ACM not in writers:
        return False
    progress = target.context.progress
    progress.record.await_loaded()
    was_cut_short = objects.FIELD_MANAGER in writers and progress.began_in_earlier_try(manifest)
    return progress.was_applied(manifest) or was_cut_short


def preview(target: Target, live: Json, more_replaced: Paths = frozenset()) -> Preview:
    """Work out the merge, and return what the server says that it would change."""
    wanted = work_out(target, live, more_replaced)
    result = ask(target, live, wanted)
    if _is_only_defaulted(target, result):
        target.warn(Reason.FIELD_KEPT, f"set by the cluster, and immutable: {in_words(result.changes)}")
        return Preview(live, live, live, [])
    return (
        _extended_until_stable(target, result)
        if target.manifest.options.on_existing is OnExisting.EXTEND
        else result
    )


def _extended_until_stable(target: Target, first: Preview) -> Preview:
    """Repeat the merge until it changes nothing more, as ACM does, and return that preview.

    An entry that fits several others can put that off.
    """
    live = first.live
    last = first
    for _ in range(_EXTEND_ROUNDS):
        if last.refusal or not last.changes:
            return last
        again = with_changed_lists(last.wanted, last.stored, work_out(target, last.stored))
        if again == last.wanted:
            return last
        following = ask(target, live, again)
        if following.refusal or following.changes == last.changes:
            return last
        last = following
    shorter = without_echoes(live, first.wanted, first.stored)
    lists = in_words(changes(first.stored, last.stored, changed_sections(live, first.wanted)))
    message = f"ACM will report this object NonCompliant: it appends an entry to {lists} each time"
    target.warn(Reason.FIELD_KEPT, message)
    return ask(target, live, shorter)


def _is_only_defaulted(target: Target, preview: Preview) -> bool:
    """Return True if the object is ours, and differs only in immutable fields that the server has added.

    A Job, a Pod or a claim that this Job has created cannot be rid of those.
    """
    if not (preview.refusal and difference.is_immutable(preview.refusal)):
        return False
    declared = _declaration(target.layers[-1], preview.live)
    is_ours = bool(declared.replaced) and objects.FIELD_MANAGER in managers.writers(preview.live)
    return is_ours and first_mismatch(declared.fields, preview.live) is None


def ask(target: Target, live: Json, wanted: Json) -> Preview:
    """Dry run the sections in which `wanted` differs from the live object, and return the preview."""
    sections = changed_sections(live, wanted)
    known = len(target.warnings)
    if not sections:
        return Preview(live, wanted, live, [])
    reply = target.dry_run(writes.json_patch(target.path, as_patch(wanted, sections)))
    # Any other warning may be about what the live object holds.
    target.warnings[known:] = [w for w in target.warnings[known:] if w.reason is Reason.UNKNOWN_FIELD]
    response = target.client.classify("PATCH", target.path, reply)
    if response.is_unconfirmed and reason_for(reply) is Reason.FORBIDDEN:
        raise response.error()
    if reply.not_found or (reply.ok and uid_of(reply.body) != uid_of(live)):
        raise Blocked(waiting(Reason.CONFLICT, "it existed, and has gone since"))
    if reply.ok:
        return Preview(live, wanted, reply.body, _changes(target, live, reply.body, sections))
    if not difference.is_about_the_object(reply):
        raise target.refused(reply)
    refusal = difference.without_the_object(reply)
    return Preview(live, wanted, wanted, changes(live, wanted, sections), refusal)


def paths_to_replace(target: Target, live: Json, refusal: Reply) -> list[str]:
    """Return the fields that are invalid through what the merge keeps, and valid if they are replaced."""
    declared = _declaration(target.layers[-1], live)
    paths = difference.replaceable_around(refusal, declared.fields) - declared.replaced
    with suppress(Blocked):
        if paths:
            trial = preview(replace(target, layers=target.layers[-1:]), live, frozenset(paths))
            if not trial.refusal or difference.complaints(refusal) - difference.complaints(trial.refusal):
                return sorted(map(".".join, paths))
    return []


def schema_of(target: Target) -> Schema:
    """Return the kind's schema, which says how its lists merge."""
    # An earlier wave may have upgraded the CRD.
    question = ("schema", target.resource, target.manifest.wave)
    return target.context.cache.get(
        question, lambda: _schema_from_crd(target) or _schema_from_openapi(target)
    )


def _schema_from_crd(target: Target) -> Schema | None:
    if not target.resource.crd_name:
        return None
    with suppress(Refused):
        crd = target.client.get(paths.CRDS.path(name=target.resource.crd_name)).body
        for version in objects.entries_at(crd, "spec", "versions"):
            if version.get("name") == objects.version_of(target.resource.api_version):
                return Schema(objects.mapping_at(version, "schema", "openAPIV3Schema"))
    return None


def _schema_from_openapi(target: Target) -> Schema:
    kind = target.manifest.group_kind
    api_version = target.resource.api_version
    path = f"/openapi/v3{paths.group_version(api_version)}"

    def fetch() -> Json:
        return objects.mapping_at(target.client.get(path).body, "components", "schemas")

    with suppress(Absent):
        definitions = target.context.cache.get(path, fetch) if is_built_in(kind.group) else fetch()
        schema = Schema.from_document(definitions, kind, objects.version_of(api_version))
        if schema:
            return schema
    message = f"a merge of its lists needs its schema, which is not at {path} yet"
    raise Blocked(waiting(Reason.DEPENDENCY_MISSING, message))


def merge(target: Target, preview: Preview) -> Stored:
    """Write what the server has previewed, as an update of the very version that it was made from.

    After a conflict the object is read again, and the update is repeated at once.
    """
    if not preview.changes:
        return unchanged(preview.live)
    if preview.refusal:
        raise refused(target, preview.live, preview.refusal)
    fields = in_words(preview.changes)
    wanted = preview.wanted

    def update() -> Stored:
        nonlocal wanted
        metadata = {key: value for key, value in wanted["metadata"].items() if key != "managedFields"}
        reply = target.send(writes.update(target.path, wanted | {"metadata": metadata}))
        if reply.ok:
            message = f"it differs in {fields}" if target.state.was_dry_run else f"set {fields}"
            return stored(reply.body, State.MERGED, Reason.MERGED, message)
        if reason_for(reply) is not Reason.CONFLICT:
            raise refused(target, preview.live, reply)
        wanted = _merge_for_current_version(target, preview)
        if not wanted:
            raise Blocked(_HAS_CHANGED)
        raise _UpdateConflict(_HAS_CHANGED)

    retrying = Retrying(
        retry=retry_if_exception_type(_UpdateConflict),
        stop=stop_after_attempt(_TRIES),
        sleep=lambda _: None,  # Even a sleep of no time would let other threads delay the write.
        reraise=True,
    )
    return retrying(update)


def _merge_for_current_version(target: Target, preview: Preview) -> Json:
    """Return the merge for the object as it is now, or an empty mapping if that takes a new preview."""
    live = target.live()
    if not live or uid_of(live) != uid_of(preview.live) or objects.is_terminating(live):
        return {}
    moved = set(changed_sections(preview.live, live)) - _BOOKKEEPING
    # A CRD's upgrade check is valid only for one spec and its stored versions.
    if target.manifest.group_kind == objects.CRD:
        stored = ("status", "storedVersions")
        if moved or dig(live, *stored) != dig(preview.live, *stored):
            return {}
    if not moved:
        wanted = preview.wanted | ({"status": live["status"]} if "status" in live else {})
        return objects.with_metadata(wanted, resourceVersion=objects.resource_version_of(live))
    made_by_others = changes(preview.live, live, list(moved))
    if all(change in made_by_others for change in preview.changes):
        return {}  # Another pod, or ACM, has made the same merge, so a new preview may find nothing to write.
    # Under extend, only the server can say which entries are new.
    return {} if target.manifest.options.on_existing is OnExisting.EXTEND else work_out(target, live)


def refused(target: Target, live: Json, reply: Reply) -> Blocked:
    """Return the obstacle for a refused merge, with advice if replacing some fields would mend it."""
    if difference.is_immutable(reply):
        return Blocked(failed(Reason.IMMUTABLE_FIELD, reply.message))
    obstacle = target.refused(reply)
    paths = paths_to_replace(target, live, reply) if obstacle.outcome.reason is Reason.INVALID else []
    if paths:
        advice = f'the merge keeps fields that do not fit; {REPLACE}: "{", ".join(paths)}" would drop them'
        return obstacle.amended(f"{advice}: ")
    return obstacle
