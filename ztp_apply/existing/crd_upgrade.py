"""Merges a CRD, unless that would strand or invalidate resources that exist."""

from ztp_apply.existing.merge import refused_update, update
from ztp_apply.existing.rules import crds
from ztp_apply.existing.rules.difference import changes
from ztp_apply.existing.scratch import ScratchCrd, sweep_leftovers
from ztp_apply.kube.client import METADATA_LIST
from ztp_apply.kube.paths import Resource
from ztp_apply.kube.rules import writes
from ztp_apply.kube.rules.replies import classify, reason_for
from ztp_apply.model.objects import Json, entries_at, listing, name_of, namespace_of, text_at, title
from ztp_apply.model.outcome import Mode, Outcome, Reason, State, failed, waiting
from ztp_apply.target.act import rehearse
from ztp_apply.target.history import Placed, placed
from ztp_apply.target.target import Target

_ENOUGH_VIOLATIONS = 5


def upgrade_crd(target: Target, live: Json) -> Placed | Outcome:
    wanted = crds.upgraded(live, target.declared)
    if dropped := crds.dropped_stored_versions(live, wanted):
        return failed(Reason.UNSAFE_CRD_UPGRADE, f"it would drop the stored version {listing(dropped)}")
    reply = rehearse(target, writes.update(target.path, wanted))
    if isinstance(reply, Outcome):
        return reply
    if not reply.ok:
        return refused_update(target, reply)
    wanted = reply.body
    if not (fields := changes(live, wanted)):
        return placed(live, State.UNCHANGED, Reason.ALREADY_EXISTS)
    if target.context.mode is not Mode.APPLY:
        message = f"it differs in {listing(fields)}, and checking its resources takes a scratch CRD"
        return waiting(Reason.CANNOT_CHECK_YET, message)
    return _objection(target, live, wanted) or update(target, live, wanted)


def _objection(target: Target, live: Json, wanted: Json) -> Outcome | None:
    sweep_leftovers(target.context)
    trials = crds.trials(live, wanted)
    if not trials:
        return None
    sample = target.client.look(_collection(live, trials[0].read_as), {"limit": 1}, METADATA_LIST)
    if not sample.found:
        return sample.wait()
    if not entries_at(sample.body, "items"):
        return None
    with ScratchCrd(target.context, wanted, sorted({trial.tried_as for trial in trials})) as scratch:
        return scratch.create() or _try_resources(target, scratch, live, trials)


def _collection(crd: Json, version: str) -> str:
    spec = crd["spec"]
    return Resource(f"{spec['group']}/{version}", spec["names"]["plural"], namespaced=False).collection


def _try_resources(
    target: Target, scratch: ScratchCrd, live: Json, trials: list[crds.Trial]
) -> Outcome | None:
    violations: list[str] = []
    pruned: dict[str, str] = {}  # the server's warning: the first resource that drew it
    for read_as, version in trials:
        for page in target.client.pages(_collection(live, read_as)):
            if not page.found:
                return page.wait()
            for resource in entries_at(page.body, "items"):
                name = title(text_at(resource, "kind"), namespace_of(resource), name_of(resource))
                name += f" ({version})"
                reply = scratch.try_create(resource, version)
                pruned |= {w: name for w in reply.warnings if "unknown field" in w and w not in pruned}
                if not reply.ok and reason_for(reply) is not Reason.INVALID:
                    return classify(reply)
                if not reply.ok and read_as == version:  # storage only prunes; it does not validate
                    violations.append(
                        f"{name}: {reply.message.partition(' is invalid: ')[2] or reply.message}"
                    )
                if len(violations) == _ENOUGH_VIOLATIONS:
                    return _unsafe([*violations, "the rest were not checked"])
    for words, name in pruned.items():
        target.warn(Reason.FIELDS_PRUNED, f"the new schema prunes a field of {name}: {words}")
    return _unsafe(violations) if violations else None


def _unsafe(violations: list[str]) -> Outcome:
    return failed(
        Reason.UNSAFE_CRD_UPGRADE, f"existing resources fail the new schema: {'; '.join(violations)}"
    )
