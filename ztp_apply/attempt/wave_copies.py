"""Manifests that build on an earlier write: one object in several waves, and resources of a new schema."""

from ztp_apply.model.outcome import Mode, Outcome, Reason, State, skipped, waiting
from ztp_apply.payload.manifest import Manifest
from ztp_apply.payload.plan import REMOVALS, Copies
from ztp_apply.state.context import Context, for_this_version
from ztp_apply.state.target import Target


def copies_of(context: Context, manifest: Manifest, is_namespaced: bool) -> Copies | Outcome:
    """An Outcome while it is not known which of them count."""
    plan = context.plan
    others = for_this_version(context, plan.copies(manifest, is_namespaced))
    if isinstance(others, Outcome):
        return others
    own, begun = plan.turn_of(manifest), max(plan.turn_of(manifest), context.progress.begun)
    copies = Copies(
        tuple(copy for copy in others if plan.turn_of(copy) < own),
        tuple(copy for copy in others if own < plan.turn_of(copy) <= begun),
        tuple(copy for copy in others if begun < plan.turn_of(copy)),
    )
    if unwritten := next((copy for copy in copies.earlier if context.state(copy).was_dry_run), None):
        return waiting(Reason.CANNOT_CHECK_YET, f"wave {unwritten.wave} would change it first")
    return copies


def superseded(context: Context, later: Manifest) -> Outcome:
    who = "its removal" if context.plan.turn_of(later) == REMOVALS else f"wave {later.wave}"
    return skipped(Reason.SUPERSEDED, f"{who} has the last word on it")


def unless_dry_run_is_to_blame(target: Target, outcome: Outcome) -> Outcome:
    """A dry run judges a resource by the schema that the real run would have replaced by then."""
    context = target.context
    if context.mode is not Mode.DRY_RUN or outcome.reason not in (Reason.INVALID, Reason.UNKNOWN_FIELD):
        return outcome
    crd = context.plan.definitions.get(target.manifest.group_kind)
    if crd is None or not crd.options.on_existing.merges:
        return outcome
    if (written := context.state(crd).written) and written.state is not State.MERGED:
        return outcome
    return waiting(
        Reason.CANNOT_CHECK_YET, f"the payload upgrades its CRD, and until then: {outcome.message}"
    )
