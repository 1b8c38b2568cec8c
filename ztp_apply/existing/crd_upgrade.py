"""Merges a CRD, unless that would make stored resources unreadable, invalid or empty."""

from dataclasses import dataclass, replace

from ztp_apply.existing import compare
from ztp_apply.existing.compare import Preview
from ztp_apply.existing.crd_check import Check, Scratch
from ztp_apply.existing.rules import crds
from ztp_apply.existing.rules.crds import ProbeField, holding, probe_field
from ztp_apply.existing.rules.difference import in_words
from ztp_apply.kube.discovery import Unserved
from ztp_apply.kube.paths import Resource
from ztp_apply.kube.rules import writes
from ztp_apply.kube.rules.replies import outcome_of, reason_for
from ztp_apply.model.objects import GroupKind, Json, format_path, kind_defined_by, listing, uid_of
from ztp_apply.model.outcome import SERVER_TROUBLE, Mode, Outcome, Reason, State, failed, waiting
from ztp_apply.state.context import Context, not_served
from ztp_apply.state.history import Placed, placed
from ztp_apply.state.target import Target

_SETTLING = 2  # seconds, where no field tells the two schemas apart
_NOT_YET = waiting(Reason.NOT_ESTABLISHED, "the server is not known to use its new schema yet")


@dataclass
class _Upgrade:
    """What one attempt leaves for the next."""

    scratch: Scratch
    check: Check | None = None


def upgrade_crd(target: Target, preview: Preview) -> Placed | Outcome:
    context, history = target.context, target.history
    upgrade = context.shared(
        ("CRD upgrade", id(target.manifest)),
        lambda: _Upgrade(Scratch(context, history, crds.name_for(preview.live))),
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
        verdict = compare.write(target, preview)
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


@dataclass
class _Switch:
    is_expected: bool = False
    is_due: bool = False
    version: str = ""
    probe_field: ProbeField | None = None


def expect_new_schema(target: Target, live: Json, wanted: Json) -> None:
    """Before the write, whose reply may be lost, and the old schema with it."""
    switch, old, new = _switch(target), crds.schemas(live), crds.schemas(wanted)
    switch.is_expected, switch.is_due, switch.probe_field = True, live["spec"] != wanted["spec"], None
    for version in crds.served_versions(wanted):
        if version in crds.served_versions(live) and not switch.probe_field:
            switch.version, switch.probe_field = version, probe_field(old[version], new[version])


def is_expected(target: Target) -> bool:
    return _switch(target).is_expected


def await_new_schema(target: Target, crd: Json) -> Outcome | None:
    """For an established CRD that this run has merged."""
    context, switch = target.context, _switch(target)
    kind = kind_defined_by(crd)
    for version in crds.served_versions(crd):
        answer = context.cluster.discovery.lookup(f"{kind.group}/{version}", kind.kind, fresh=True)
        if isinstance(answer, Unserved):
            return not_served(f"{kind.group}/{version}", kind.kind, answer)
    namespace = _namespaces_by_kind(context).get(kind)
    if namespace is None or not switch.is_due:  # nothing in the payload is waiting
        return None
    if obstacle := _probe(target, crd, switch, namespace):
        return obstacle
    switch.is_due = False
    return None


def _probe(target: Target, crd: Json, switch: _Switch, namespace: str) -> Outcome | None:
    if switch.probe_field:
        spec = crd["spec"]
        api_version = f"{spec['group']}/{switch.version}"
        resource = Resource(api_version, spec["names"]["plural"], spec["scope"] == "Namespaced")
        # The unknown field in its metadata has it refused at once, so no webhook ever sees it.
        frame = {"apiVersion": api_version, "kind": spec["names"]["kind"], "metadata": {"probe": 0}}
        write = writes.create(resource.path(namespace), holding(switch.probe_field.path) | frame)
        reply = target.client.send(write, dry_run=True, strict=True)
        if reason_for(reply) in SERVER_TROUBLE:
            return outcome_of(reply)
        if reason_for(reply) is Reason.UNKNOWN_FIELD:
            is_known = f'unknown field "{format_path(switch.probe_field.path)}"' not in reply.message
            return None if is_known == switch.probe_field.is_new else _NOT_YET
    settled_at = (target.history.wrote_at or 0) + _SETTLING
    left = settled_at - target.context.loop.now()
    return replace(_NOT_YET, retry_after=left, retry_by=settled_at) if left > 0 else None


def _switch(target: Target) -> _Switch:
    return target.context.shared(("new schema", id(target.manifest)), _Switch)


def _namespaces_by_kind(context: Context) -> dict[GroupKind, str]:
    """A namespace in which the payload has that kind, and so one where the Job may create it."""

    def index() -> dict[GroupKind, str]:
        return {m.group_kind: context.namespace_for(m) for m in context.payload.manifests}

    return context.shared("a namespace for each kind", index)
