"""What to do about an object that exists: keep it, fail on a difference, or merge."""

import itertools
from dataclasses import replace

from ztp_apply.existing import merge
from ztp_apply.existing.crd_upgrade import upgrade_crd
from ztp_apply.existing.preview import Preview, ask, declaration_of, preview, work_out
from ztp_apply.existing.rules.declaration import Declaration
from ztp_apply.existing.rules.difference import Change, changed_sections, changes, in_words
from ztp_apply.existing.rules.merging import merged
from ztp_apply.existing.rules.schema import Schema
from ztp_apply.model.kinds import is_built_in
from ztp_apply.model.objects import CRD, Json, is_terminating, listing
from ztp_apply.model.options import OnExisting
from ztp_apply.model.outcome import SERVER_TROUBLE, Mode, Outcome, Reason, State, failed, waiting
from ztp_apply.target.history import Placed, placed
from ztp_apply.target.target import Target

# Before keep does without the server's answer. A single pass fails a row after a few tries.
_FAULTS_BORNE = {Mode.APPLY: 10, Mode.LOOK: 3, Mode.DRY_RUN: 3}
_ASK_AGAIN_WITHIN = 0.5


def handle_existing(target: Target, live: Json) -> Placed | Outcome:
    if is_terminating(live):
        message = "it is being deleted, and will be created once gone"
        return waiting(Reason.BEING_DELETED, message, target.topic)
    policy, declared = target.manifest.options.on_existing, declaration_of(target, live)
    if declared.overruled:
        fields = listing(list(declared.overruled))
        target.warn(Reason.FIELD_KEPT, f"the cluster's own value stays, as the platform sets it: {fields}")
    if declared.is_empty:
        return _unchanged(live)
    if policy is OnExisting.KEEP:
        return _keep(target, live, declared)
    answer = preview(target, live, declared)
    if isinstance(answer, Outcome):
        return answer
    if policy.merges and target.manifest.group_kind == CRD:
        return upgrade_crd(target, answer)
    if not answer.changes:
        return _unchanged(live)
    if policy is OnExisting.FAIL:
        return failed(Reason.FIELDS_DIFFER, f"it exists, and differs in {in_words(answer.changes)}")
    return merge.refused(target, live, answer.refusal) if answer.refusal else merge.write(target, answer)


def _keep(target: Target, live: Json, declared: Declaration) -> Placed | Outcome:
    """Asks only if the merge is not the live object itself, and succeeds even without an answer."""
    if not (doubts := _doubts(target, live, merged(live, declared, Schema()))):
        return _unchanged(live)  # even with every list set whole, so no schema is needed
    wanted = work_out(target, live, declared)
    if isinstance(wanted, Outcome):
        return _unanswered(target, live, [], doubts, wanted)
    if not (doubts := _doubts(target, live, wanted)):
        return _unchanged(live)
    answer = ask(target, live, wanted)
    if isinstance(answer, Preview):
        return _differs(live, answer.changes) if answer.changes else _unchanged(live)
    return _unanswered(target, live, [c for c in doubts if not c.is_doubtful], doubts, answer)


def _doubts(target: Target, live: Json, wanted: Json) -> list[Change]:
    found = changes(live, wanted, changed_sections(live, wanted))
    if is_built_in(target.manifest.group_kind.group):
        return [change for change in found if not change.is_only_spelling]
    return found


def _unanswered(
    target: Target, live: Json, plain: list[Change], doubts: list[Change], obstacle: Outcome
) -> Placed | Outcome:
    if obstacle.reason in (Reason.QUEUED, Reason.CONFLICT):
        return obstacle
    if obstacle.reason in SERVER_TROUBLE and _may_ask_again(target):
        return replace(obstacle, retry_by=target.context.loop.now() + _ASK_AGAIN_WITHIN)
    if plain:
        return _differs(live, plain)
    message = f"left as it is; it may differ in {in_words(doubts)}, which the server has not said"
    return placed(live, State.SKIPPED, Reason.NOT_COMPARED, f"{message}: {obstacle.message}")


def _may_ask_again(target: Target) -> bool:
    """A strict run cannot do without the answer, which may name an unknown field."""
    context = target.context
    faults = context.shared(("unanswered", id(target.manifest)), itertools.count)
    return context.settings.strict or next(faults) < _FAULTS_BORNE[context.mode]


def _differs(live: Json, found: list[Change]) -> Placed:
    message = f"left as it is, though it differs in {in_words(found)}"
    return placed(live, State.DIFFERS, Reason.FIELDS_DIFFER, message)


def _unchanged(live: Json) -> Placed:
    return placed(live, State.UNCHANGED, Reason.ALREADY_EXISTS)
