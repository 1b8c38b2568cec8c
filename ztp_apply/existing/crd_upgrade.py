"""Merges a CRD, unless that would make stored resources unreadable, invalid or empty."""

from dataclasses import dataclass

from ztp_apply.existing import merge
from ztp_apply.existing.crd_check import Check
from ztp_apply.existing.crd_served import expect_new_schema, is_expected
from ztp_apply.existing.preview import Preview
from ztp_apply.existing.rules import crds, scratch_copy
from ztp_apply.existing.rules.difference import in_words
from ztp_apply.existing.scratch import Scratch
from ztp_apply.model.objects import Json, listing, uid_of
from ztp_apply.model.outcome import Mode, Outcome, Reason, State, failed, waiting
from ztp_apply.target.history import Placed, placed
from ztp_apply.target.target import Target


@dataclass
class _Upgrade:
    """What one attempt leaves for the next."""

    scratch: Scratch
    check: Check | None = None


def upgrade_crd(target: Target, preview: Preview) -> Placed | Outcome:
    context, history = target.context, target.history
    upgrade = context.shared(
        ("CRD upgrade", id(target.manifest)),
        lambda: _Upgrade(Scratch(context, history, scratch_copy.name_for(preview.live))),
    )
    verdict = _without_a_check(target, preview)
    if not verdict:
        if not (upgrade.check and _is_of(upgrade.check, preview)):
            upgrade.check = Check(preview.live, preview.stored)
        if obstacle := upgrade.check.run(target.client, upgrade.scratch):
            return obstacle
    if obstacle := upgrade.scratch.remove():
        return obstacle
    if not verdict and upgrade.check:
        verdict = _objection(target, upgrade.check)
    if not verdict:
        expect_new_schema(target, preview.live, preview.stored)
        verdict = merge.write(target, preview)
    if isinstance(verdict, Placed):
        upgrade.check = None
        target.warnings += history.warnings  # a copy that could not be removed
    return verdict


def _without_a_check(target: Target, preview: Preview) -> Placed | Outcome | None:
    live = preview.live
    if not preview.changes:
        if is_expected(target) and target.history.wrote_at:
            return placed(live, State.MERGED, Reason.MERGED, "the reply to its merge was lost")
        return placed(live, State.UNCHANGED, Reason.ALREADY_EXISTS)
    if crds.is_managed_by_olm(live):
        return placed(live, State.SKIPPED, Reason.MANAGED_BY_OLM, "OLM manages this CRD, so it is left alone")
    if dropped := crds.dropped_stored_versions(live, preview.wanted):
        message = f"it would drop the stored version {listing(dropped)} (see the CRD's status.storedVersions)"
        return failed(Reason.UNSAFE_CRD_UPGRADE, message)
    if preview.refusal:
        return merge.refused(target, live, preview.refusal)
    if target.context.mode is not Mode.APPLY:
        message = f"it differs in {in_words(preview.changes)}, and checking its resources takes a scratch CRD"
        return waiting(Reason.CANNOT_CHECK_YET, message)
    return None


def _is_of(check: Check, preview: Preview) -> bool:
    def essence(live: Json, wanted: Json) -> object:
        return uid_of(live), crds.stored_versions(live), live["spec"], wanted["spec"]

    return essence(check.live, check.wanted) == essence(preview.live, preview.stored)


def _objection(target: Target, check: Check) -> Outcome | None:
    if check.violations:
        message = f"existing resources do not survive it: {'; '.join(check.violations)}"
        return failed(Reason.UNSAFE_CRD_UPGRADE, message)
    for words, name in check.pruned.items():
        target.warn(Reason.FIELDS_PRUNED, f"the new schema prunes a field of {name}: {words}")
    return target.strict_failure()
