"""Manifests that build on an earlier write: one object in several waves, and resources of a new schema."""

from collections import defaultdict

from ztp_apply.attempt.rules.overriding import without_fields_of
from ztp_apply.model.options import Management, Wait
from ztp_apply.model.outcome import Mode, Outcome, Reason, State, skipped, waiting
from ztp_apply.payload.manifest import Manifest
from ztp_apply.state.context import Context, outside_version_range
from ztp_apply.state.target import Target


def out_of_turn(context: Context, manifest: Manifest) -> Outcome | None:
    """A pass that writes nothing sees one state of the object, and not the one of each wave."""
    for other in _copies(context, manifest):
        if (gate := outside_version_range(context, other)) and gate.state is State.WAITING:
            return gate  # which copies count is not known yet
    if context.mode is Mode.DRY_RUN:
        earlier = (copy for copy in _copies(context, manifest) if copy.wave < manifest.wave)
        if copy := next((copy for copy in earlier if context.history(copy).was_dry_run), None):
            return waiting(Reason.CANNOT_CHECK_YET, f"wave {copy.wave} would change it first")
    if context.mode is Mode.VERIFY_ONLY:
        for copy in later_copies(context, manifest):
            awaits_another_status = manifest.options.wait is copy.options.wait is Wait.STATUS
            if copy.options.deletes or manifest.options.deletes or awaits_another_status:
                return skipped(Reason.SUPERSEDED, f"wave {copy.wave} has the last word on it")
    return None


def leave_to_later_copies(target: Target) -> None:
    """On a retry the object has what later waves gave it. To a wave that only compares, that is fine."""
    if target.manifest.options.on_existing.merges and target.context.mode is not Mode.VERIFY_ONLY:
        return
    for copy in later_copies(target.context, target.manifest):
        if copy.options.on_existing.merges:
            remainder = without_fields_of(target.declared, copy.body(), target.manifest.options.replace)
            target.declared.clear()
            target.declared.update(remainder)


def unless_rehearsal_is_to_blame(target: Target, outcome: Outcome) -> Outcome:
    """A dry run judges a resource by the schema that the real run would have replaced by then."""
    context = target.context
    if context.mode is not Mode.DRY_RUN or outcome.reason not in (Reason.INVALID, Reason.UNKNOWN_FIELD):
        return outcome
    crd = context.payload.definitions.get(target.manifest.group_kind)
    if crd is None or not crd.options.on_existing.merges:
        return outcome
    if (written := context.history(crd).written) and written.state is not State.MERGED:
        return outcome
    return waiting(
        Reason.CANNOT_CHECK_YET, f"the payload upgrades its CRD, and until then: {outcome.message}"
    )


def earlier_copies(context: Context, manifest: Manifest) -> list[Manifest]:
    """Those that have had their say in this run. It asks the cluster nothing."""
    return [c for c in _copies(context, manifest) if c.wave < manifest.wave and context.history(c).has_ended]


def later_copies(context: Context, manifest: Manifest) -> list[Manifest]:
    return [
        copy
        for copy in _copies(context, manifest)
        if copy.wave > manifest.wave and not outside_version_range(context, copy)
    ]


def _copies(context: Context, manifest: Manifest) -> list[Manifest]:
    if not (context.settings.waves and manifest.name):
        return []

    def identity(of: Manifest) -> tuple[object, ...]:
        return of.group_kind, context.namespace_for(of), of.name

    def index() -> dict[tuple[object, ...], list[Manifest]]:
        copies = defaultdict(list)
        for other in context.payload.manifests:
            if not other.verdict and other.options.management is not Management.UNMANAGED:
                copies[identity(other)].append(other)
        return {key: found for key, found in copies.items() if len(found) > 1}

    return context.shared("copies", index).get(identity(manifest), [])
