"""What to do about an object that exists: keep it, fail on a difference, or merge."""

from ztp_apply.attempt.context import Placed, Target, placed
from ztp_apply.attempt.crd_upgrade import upgrade_crd
from ztp_apply.attempt.merge import merge, preview
from ztp_apply.objects import CRD, Json, is_terminating, listing
from ztp_apply.outcome import Mode, Outcome, Reason, State, failed, waiting
from ztp_apply.rules import crds
from ztp_apply.rules.difference import changes, differences
from ztp_apply.rules.options import OnExisting


def handle_existing(target: Target, live: Json) -> Placed | Outcome:
    if is_terminating(live):
        return waiting(
            Reason.BEING_DELETED, "it is being deleted, and will be created once gone", target.topic
        )
    policy, is_crd = target.manifest.options.on_existing, target.manifest.group_kind == CRD
    unchanged = placed(live, State.UNCHANGED, Reason.ALREADY_EXISTS)
    may_merge = policy is OnExisting.MERGE and target.context.mode is not Mode.LOOK
    declared = crds.without_dummy_ca(target.declared, live) if is_crd else target.declared
    fields = differences(declared, live, strict=may_merge)
    if not fields:
        return unchanged
    if policy is OnExisting.KEEP:
        return placed(
            live,
            State.DIFFERS,
            Reason.FIELDS_DIFFER,
            f"left as it is, though it differs in {listing(fields)}",
        )
    if policy is OnExisting.MERGE and is_crd and crds.is_managed_by_olm(live):
        return placed(live, State.SKIPPED, Reason.MANAGED_BY_OLM, "OLM manages this CRD, so it is left alone")
    if may_merge:
        return upgrade_crd(target, live) if is_crd else merge(target, live)

    # A false difference would fail the run, so the server confirms it, where a request is allowed.
    if target.context.mode is not Mode.LOOK and (merged := preview(target, live)).ok:
        fields = changes(live, merged.body)
    if not fields:
        return unchanged
    if policy is OnExisting.MERGE:
        return waiting(Reason.NOT_IN_PLACE, f"a merge is still due for {listing(fields)}")
    return failed(Reason.FIELDS_DIFFER, f"it exists, and differs in {listing(fields)}")
