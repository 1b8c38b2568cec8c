"""The payload's own Subscriptions, OperatorGroups, catalogs and extensions."""

from ztp_apply.model.objects import GroupKind
from ztp_apply.model.options import Management
from ztp_apply.model.outcome import Outcome, State
from ztp_apply.payload.manifest import Manifest
from ztp_apply.state.context import Context, outside_version_range


def in_payload(context: Context, kind: GroupKind) -> list[Manifest]:
    """Those that are to exist, in any wave and whatever the cluster's version."""

    def find() -> list[Manifest]:
        return [
            manifest
            for manifest in context.payload.manifests
            if manifest.kind == kind.kind
            and manifest.group_kind == kind
            and manifest.name
            and manifest.options.management is Management.MANAGED
            and not (manifest.verdict or manifest.options.deletes)
        ]

    return context.shared(("declared", kind), find)


def for_this_cluster(context: Context, kind: GroupKind) -> list[Manifest] | Outcome:
    return for_this_version(context, in_payload(context, kind))


def for_this_version(context: Context, manifests: list[Manifest]) -> list[Manifest] | Outcome:
    """An Outcome while the cluster's version is needed and not known."""
    found = []
    for manifest in manifests:
        outcome = outside_version_range(context, manifest)
        if outcome is None:
            found.append(manifest)
        elif outcome.state is State.WAITING:
            return outcome
    return found


def key_of(context: Context, manifest: Manifest) -> tuple[str, str]:
    return context.namespace_for(manifest), manifest.name
