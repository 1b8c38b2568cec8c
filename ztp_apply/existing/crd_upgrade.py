"""This step merges a CRD, unless that would make stored resources unreadable, invalid or empty."""

from dataclasses import dataclass

from ztp_apply.existing import compare
from ztp_apply.existing.compare import Preview
from ztp_apply.existing.crd_check import Check, Scratch
from ztp_apply.existing.rules import crds
from ztp_apply.existing.rules.crds import ProbeField, holding, probe_field
from ztp_apply.existing.rules.difference import in_words
from ztp_apply.kube.client import METADATA_LIST
from ztp_apply.kube.discovery import not_served
from ztp_apply.kube.rules import writes
from ztp_apply.kube.rules.replies import outcome_of, reason_for
from ztp_apply.model.objects import Json, format_path, kind_defined_by, listing, uid_of
from ztp_apply.model.outcome import SERVER_TROUBLE, Blocked, Mode, Reason, State, failed, waiting
from ztp_apply.state.row import Stored, stored
from ztp_apply.state.target import Target

# Where no field tells the two schemas apart, the server gets this many seconds to take up the new one.
_SETTLING = 2
_NOT_YET = waiting(Reason.NOT_ESTABLISHED, "the server is not known to use its new schema yet")


@dataclass
class CrdUpgrade:
    """This memo holds what one attempt at merging a CRD leaves for the next."""

    scratch: Scratch | None = None
    check: Check | None = None
    # This is set before the write, whose reply may be lost, and the old schema with it.
    is_sent: bool = False
    awaits_schema: bool = False
    version: str = ""
    probe_field: ProbeField | None = None


def upgrade(target: Target, preview: Preview) -> Stored:
    """Merge a CRD once its stored resources are known to survive the new schemas."""
    memo = target.state.memo(CrdUpgrade)
    memo.scratch = memo.scratch or Scratch(target.context, crds.name_for(preview.live))
    try:
        return _upgrade(target, preview, memo, memo.scratch)
    finally:  # These go with every outcome of the row, whatever ends a later attempt.
        target.state.warnings = memo.scratch.warnings
        target.warnings += memo.scratch.warnings


def _upgrade(target: Target, preview: Preview, upgrade: CrdUpgrade, scratch: Scratch) -> Stored:
    live = preview.live
    if not preview.changes or crds.is_managed_by_olm(live):
        scratch.remove()
        upgrade.check = None
        if preview.changes:
            message = (
                f"OLM manages this CRD, so it is left alone, though it differs in {in_words(preview.changes)}"
            )
            if not target.manifest.options.only_warns:
                raise Blocked(failed(Reason.MANAGED_BY_OLM, message))
            return stored(live, State.SKIPPED, Reason.MANAGED_BY_OLM, message)
        if upgrade.is_sent and target.state.wrote_at:
            return stored(live, State.MERGED, Reason.MERGED, "the reply to its merge was lost")
        return compare.unchanged(live)
    obstacle = _objection(target, preview)
    if obstacle:
        scratch.remove()
        raise obstacle
    if not (upgrade.check and _is_valid_for(upgrade.check, preview)):
        upgrade.check = Check(live, preview.stored)
    upgrade.check.run(target.client, scratch)
    scratch.remove()
    if upgrade.check.violations:
        message = f"existing resources do not survive it: {'; '.join(upgrade.check.violations)}"
        raise Blocked(failed(Reason.UNSAFE_CRD_UPGRADE, message))
    pruned = upgrade.check.pruned
    if pruned and target.refuses_loss:
        upgrade.check = None  # The next attempt checks again, as the resources may have been corrected.
    for words, name in pruned.items():
        target.warn(Reason.FIELDS_PRUNED, f"the new schema prunes a field of {name}: {words}")
    target.check_nothing_is_lost()
    _expect_new_schema(upgrade, live, preview.stored)
    result = compare.merge(target, preview)
    upgrade.check = None
    return result


def _objection(target: Target, preview: Preview) -> Blocked | None:
    """Return an obstacle to the merge that needs no check of the stored resources, if there is one."""
    dropped = crds.dropped_stored_versions(preview.live, preview.wanted)
    if dropped:
        message = f"it would drop the stored version {listing(dropped)} (see the CRD's status.storedVersions)"
        return Blocked(failed(Reason.UNSAFE_CRD_UPGRADE, message))
    if preview.refusal:
        return compare.refused(target, preview.live, preview.refusal)
    if target.context.mode is not Mode.APPLY:
        message = f"it differs in {in_words(preview.changes)}, and checking its resources takes a scratch CRD"
        return Blocked(waiting(Reason.CANNOT_CHECK_YET, message))
    return None


def _is_valid_for(check: Check, preview: Preview) -> bool:
    """Return True if the check was made for the same CRD, stored versions and specs as the preview."""

    def essence(live: Json, wanted: Json) -> object:
        return uid_of(live), crds.stored_versions(live), live["spec"], wanted["spec"]

    return essence(check.live, check.wanted) == essence(preview.live, preview.stored)


def _expect_new_schema(upgrade: CrdUpgrade, live: Json, wanted: Json) -> None:
    """Note that the merge is about to be sent, and find a field that tells the two schemas apart."""
    old = crds.schemas(live)
    new = crds.schemas(wanted)
    upgrade.is_sent = True
    upgrade.awaits_schema = live["spec"] != wanted["spec"]
    upgrade.probe_field = None
    for version in crds.served_versions(wanted):
        if version in crds.served_versions(live) and not upgrade.probe_field:
            upgrade.version = version
            upgrade.probe_field = probe_field(old[version], new[version])


def await_upgrade(target: Target, crd: Json) -> None:
    """Wait until a merged, established CRD's resources can be read, and keep their new fields."""
    context = target.context
    upgrade = target.state.memo(CrdUpgrade)
    kind = kind_defined_by(crd)
    for version in crds.served_versions(crd) if upgrade.is_sent else ():
        if not context.cluster.discovery.lookup(f"{kind.group}/{version}", kind.kind, fresh=True):
            raise Blocked(not_served(f"{kind.group}/{version}", kind.kind))
    users = context.plan.of_kind(kind) if upgrade.awaits_schema else []
    if users:
        # The Job may create its kind in a namespace where the payload has one.
        _await_schema(target, crd, upgrade, context.plan.namespace_of(users[-1]))
        upgrade.awaits_schema = False
    if crds.needs_conversion(crd) and not crds.is_managed_by_olm(crd):
        # Only a real conversion shows that a webhook works. A list in the storage version converts the rest.
        collection = crds.collection(crd, crds.readable_version(crd))
        for page in target.client.pages(collection, accept=METADATA_LIST):
            if page.unknown:
                raise page.error().amended("its resources cannot be read: ")


def _await_schema(target: Target, crd: Json, upgrade: CrdUpgrade, namespace: str) -> None:
    """Wait until the server uses the new schema.

    The server does not say when it does, so it is shown a field that only one of the two schemas has.
    """
    field = upgrade.probe_field
    if field:
        group, kind = kind_defined_by(crd)
        # The unknown field in its metadata has it refused at once, so no webhook ever sees it.
        frame = {"apiVersion": f"{group}/{upgrade.version}", "kind": kind, "metadata": {"probe": 0}}
        write = writes.create(crds.collection(crd, upgrade.version, namespace), holding(field.path) | frame)
        reply = target.client.send(write, dry_run=True, strict=True)
        if reason_for(reply) in SERVER_TROUBLE:
            raise Blocked(outcome_of(reply))
        if reason_for(reply) is Reason.UNKNOWN_FIELD:
            if (f'unknown field "{format_path(field.path)}"' in reply.message) == field.is_new:
                raise Blocked(_NOT_YET)
            return
    settled_at = (target.state.wrote_at or 0) + _SETTLING
    left = settled_at - target.context.loop.now()
    if left > 0:
        raise Blocked(_NOT_YET).amended(retry_after=left, retry_by=settled_at)
