"""Merges a CRD, unless that would make stored resources unreadable, invalid or empty."""

from dataclasses import dataclass, replace

from ztp_apply.existing import compare
from ztp_apply.existing.compare import Preview
from ztp_apply.existing.crd_check import Check, Scratch
from ztp_apply.existing.rules import crds
from ztp_apply.existing.rules.crds import ProbeField, holding, probe_field
from ztp_apply.existing.rules.difference import in_words
from ztp_apply.kube.client import METADATA_LIST
from ztp_apply.kube.discovery import Unserved
from ztp_apply.kube.paths import Resource
from ztp_apply.kube.rules import writes
from ztp_apply.kube.rules.replies import outcome_of, reason_for
from ztp_apply.model.objects import Json, format_path, kind_defined_by, listing, uid_of
from ztp_apply.model.outcome import SERVER_TROUBLE, Mode, Outcome, Reason, State, failed, waiting
from ztp_apply.state.context import not_served
from ztp_apply.state.row import Placed, placed
from ztp_apply.state.target import Target

_SETTLING = 2  # seconds, where no field tells the two schemas apart
_NOT_YET = waiting(Reason.NOT_ESTABLISHED, "the server is not known to use its new schema yet")


@dataclass
class CrdUpgrade:
    """What one attempt at merging a CRD leaves for the next."""

    scratch: Scratch
    check: Check | None = None
    is_sent: bool = False  # noted before the write, whose reply may be lost, and the old schema with it
    awaits_schema: bool = False
    version: str = ""
    probe_field: ProbeField | None = None


def upgrade(target: Target, preview: Preview) -> Placed | Outcome:
    state = target.state
    state.crd_upgrade = state.crd_upgrade or CrdUpgrade(Scratch(target.context, crds.name_for(preview.live)))
    result = _upgrade(target, preview, state.crd_upgrade)
    # They go with every outcome of the row, whatever ends a later attempt.
    state.warnings = state.crd_upgrade.scratch.warnings
    target.warnings += state.warnings
    return result


def _upgrade(target: Target, preview: Preview, upgrade: CrdUpgrade) -> Placed | Outcome:
    verdict = _without_a_check(target, preview, upgrade)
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
        _expect_new_schema(upgrade, preview.live, preview.stored)
        verdict = compare.merge(target, preview)
    if isinstance(verdict, Placed):
        upgrade.check = None
    return verdict


def _without_a_check(target: Target, preview: Preview, upgrade: CrdUpgrade) -> Placed | Outcome | None:
    live = preview.live
    if not preview.changes:
        if upgrade.is_sent and target.state.wrote_at:
            return placed(live, State.MERGED, Reason.MERGED, "the reply to its merge was lost")
        return placed(live, State.UNCHANGED, Reason.ALREADY_EXISTS)
    if crds.is_managed_by_olm(live):
        return placed(live, State.SKIPPED, Reason.MANAGED_BY_OLM, "OLM manages this CRD, so it is left alone")
    if dropped := crds.dropped_stored_versions(live, preview.wanted):
        message = f"it would drop the stored version {listing(dropped)} (see the CRD's status.storedVersions)"
        return failed(Reason.UNSAFE_CRD_UPGRADE, message)
    if preview.refusal:
        return compare.refused(target, live, preview.refusal)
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


def _expect_new_schema(upgrade: CrdUpgrade, live: Json, wanted: Json) -> None:
    old, new = crds.schemas(live), crds.schemas(wanted)
    upgrade.is_sent, upgrade.awaits_schema, upgrade.probe_field = True, live["spec"] != wanted["spec"], None
    for version in crds.served_versions(wanted):
        if version in crds.served_versions(live) and not upgrade.probe_field:
            upgrade.version, upgrade.probe_field = version, probe_field(old[version], new[version])


def await_upgrade(target: Target, crd: Json) -> Outcome | None:
    """For an established CRD that merges. Its resources must be readable, and keep their new fields."""
    context, upgrade, kind = target.context, target.state.crd_upgrade, kind_defined_by(crd)
    if upgrade and upgrade.is_sent:
        for version in crds.served_versions(crd):
            answer = context.cluster.discovery.lookup(f"{kind.group}/{version}", kind.kind, fresh=True)
            if isinstance(answer, Unserved):
                return not_served(f"{kind.group}/{version}", kind.kind, answer)
    if upgrade and upgrade.awaits_schema and (users := context.plan.of_kind(kind)):
        # The Job may create its kind in a namespace where the payload has one.
        if obstacle := _probe(target, crd, upgrade, context.plan.namespace_of(users[-1])):
            return obstacle
        upgrade.awaits_schema = False
    return (
        _await_conversion(target, crd)
        if crds.needs_conversion(crd) and not crds.is_managed_by_olm(crd)
        else None
    )


def _await_conversion(target: Target, crd: Json) -> Outcome | None:
    """Only a real conversion shows that a webhook works. A list in the storage version converts the rest."""
    spec, version = crd["spec"], crds.readable_version(crd)
    resource = Resource(f"{spec['group']}/{version}", spec["names"]["plural"], namespaced=False)
    for page in target.client.pages(resource.collection, accept=METADATA_LIST):
        if page.unknown:
            failure = page.wait()
            return replace(failure, message=f"its resources cannot be read: {failure.message}")
    return None


def _probe(target: Target, crd: Json, upgrade: CrdUpgrade, namespace: str) -> Outcome | None:
    """The server does not say when it takes a new schema into use, so it is shown a field that one lacks."""
    if upgrade.probe_field:
        spec = crd["spec"]
        api_version = f"{spec['group']}/{upgrade.version}"
        resource = Resource(api_version, spec["names"]["plural"], spec["scope"] == "Namespaced")
        # The unknown field in its metadata has it refused at once, so no webhook ever sees it.
        frame = {"apiVersion": api_version, "kind": spec["names"]["kind"], "metadata": {"probe": 0}}
        write = writes.create(resource.path(namespace), holding(upgrade.probe_field.path) | frame)
        reply = target.client.send(write, dry_run=True, strict=True)
        if reason_for(reply) in SERVER_TROUBLE:
            return outcome_of(reply)
        if reason_for(reply) is Reason.UNKNOWN_FIELD:
            is_known = f'unknown field "{format_path(upgrade.probe_field.path)}"' not in reply.message
            return None if is_known == upgrade.probe_field.is_new else _NOT_YET
    settled_at = (target.state.wrote_at or 0) + _SETTLING
    left = settled_at - target.context.loop.now()
    return replace(_NOT_YET, retry_after=left, retry_by=settled_at) if left > 0 else None
