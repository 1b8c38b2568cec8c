"""Manifests that build on an earlier write: one object in several waves, and resources of a new schema."""

from ztp_apply.model.objects import Json, with_metadata
from ztp_apply.model.options import Wait
from ztp_apply.model.outcome import Mode, Outcome, Reason, State, skipped, waiting
from ztp_apply.payload.manifest import Manifest
from ztp_apply.state.context import Context, outside_version_range
from ztp_apply.state.target import Target

Paths = tuple[tuple[str, ...], ...]


def out_of_turn(context: Context, manifest: Manifest) -> Outcome | None:
    """A pass that writes nothing sees one state of the object, and not the one of each wave."""
    for other in context.plan.copies(manifest):
        if (gate := outside_version_range(context, other)) and gate.state is State.WAITING:
            return gate  # which copies count is not known yet
    if context.mode is Mode.DRY_RUN:
        earlier = (copy for copy in context.plan.copies(manifest) if copy.wave < manifest.wave)
        if copy := next((copy for copy in earlier if context.state(copy).was_dry_run), None):
            return waiting(Reason.CANNOT_CHECK_YET, f"wave {copy.wave} would change it first")
    if context.mode is Mode.VERIFY_ONLY:
        for copy in later_copies(context, manifest):
            awaits_another_status = manifest.options.wait is copy.options.wait is Wait.STATUS
            if copy.options.deletes or manifest.options.deletes or awaits_another_status:
                return skipped(Reason.SUPERSEDED, f"wave {copy.wave} has the last word on it")
    return None


def without_later_fields(target: Target) -> Target:
    """On a retry the object has what later waves gave it. To a wave that only compares, that is fine."""
    if target.manifest.options.on_existing.merges and target.context.mode is not Mode.VERIFY_ONLY:
        return target
    body = target.declared
    for copy in later_copies(target.context, target.manifest):
        if copy.options.on_existing.merges:
            body = without_fields_of(body, copy.body(), target.manifest.options.replace)
    return target.declaring(body)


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


def earlier_copies(context: Context, manifest: Manifest) -> list[Manifest]:
    """Those that have had their say in this run. It asks the cluster nothing."""
    return [c for c in context.plan.copies(manifest) if c.wave < manifest.wave and context.state(c).has_ended]


def later_copies(context: Context, manifest: Manifest) -> list[Manifest]:
    return [
        copy
        for copy in context.plan.copies(manifest)
        if copy.wave > manifest.wave and not outside_version_range(context, copy)
    ]


def without_fields_of(earlier: Json, later: Json, replaced: Paths) -> Json:
    """A field that `earlier` replaces whole goes whole, if `later` adds to it."""
    identity = {key: earlier["metadata"][key] for key in ("name", "namespace") if key in earlier["metadata"]}
    frame = {"apiVersion": earlier["apiVersion"], "kind": earlier["kind"]}
    return with_metadata(_remainder(earlier, later, replaced, ()) | frame, **identity)


def _remainder(earlier: Json, later: Json, replaced: Paths, path: tuple[str, ...]) -> Json:
    left = {}
    for key, value in earlier.items():
        if later.get(key) is None:
            left[key] = value
        elif isinstance(value, dict) and isinstance(later[key], dict) and (*path, key) not in replaced:
            rest = _remainder(value, later[key], replaced, (*path, key))
            if rest:
                left[key] = rest
    return left
