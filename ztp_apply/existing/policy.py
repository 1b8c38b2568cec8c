"""What to do about an object that exists: keep it, fail on a difference, or merge."""

from ztp_apply.existing.crd_upgrade import upgrade_crd
from ztp_apply.existing.merge import merge, preview
from ztp_apply.existing.rules import crds
from ztp_apply.existing.rules.difference import changes, differences
from ztp_apply.kube.rules.replies import reason_for
from ztp_apply.model.objects import CRD, Json, is_terminating, listing
from ztp_apply.model.options import OnExisting
from ztp_apply.model.outcome import SERVER_TROUBLE, Outcome, Reason, State, failed, waiting
from ztp_apply.target.history import Placed, placed
from ztp_apply.target.target import Target


def handle_existing(target: Target, live: Json) -> Placed | Outcome:
    if is_terminating(live):
        message = "it is being deleted, and will be created once gone"
        return waiting(Reason.BEING_DELETED, message, target.topic)
    policy, is_crd = target.manifest.options.on_existing, target.manifest.group_kind == CRD
    declared = crds.without_dummy_ca(target.declared, live) if is_crd else target.declared
    fields = differences(declared, live, strict=policy is not OnExisting.KEEP)
    if not fields:
        return placed(live, State.UNCHANGED, Reason.ALREADY_EXISTS)
    if policy is OnExisting.KEEP:
        message = f"left as it is, though it differs in {listing(fields)}"
        return placed(live, State.DIFFERS, Reason.FIELDS_DIFFER, message)
    if policy is OnExisting.MERGE and is_crd and crds.is_managed_by_olm(live):
        return placed(live, State.SKIPPED, Reason.MANAGED_BY_OLM, "OLM manages this CRD, so it is left alone")
    if policy.merges:
        return upgrade_crd(target, live) if is_crd else merge(target, live)
    return _fail_if_confirmed(target, live, differences(declared, live))


def _fail_if_confirmed(target: Target, live: Json, plain_differences: list[str]) -> Placed | Outcome:
    """A false difference would fail the run, so the server's dry run decides where it can."""
    merged = preview(target, live)
    if isinstance(merged, Outcome):
        return merged
    if not merged.ok and reason_for(merged) in (*SERVER_TROUBLE, Reason.CONFLICT):
        return target.refused(merged)
    fields = changes(live, merged.body) if merged.ok else plain_differences
    if not fields:
        return placed(live, State.UNCHANGED, Reason.ALREADY_EXISTS)
    return failed(Reason.FIELDS_DIFFER, f"it exists, and differs in {listing(fields)}")
