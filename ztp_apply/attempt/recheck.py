"""The last look at the objects of one kind: are they all still there, and still done?"""

from collections.abc import Iterator
from dataclasses import replace
from enum import Enum, auto

from ztp_apply.attempt.owner import owners_are_gone
from ztp_apply.attempt.run_once import removes_itself
from ztp_apply.done.nameless import await_any
from ztp_apply.done.ready import is_awaited, outstanding
from ztp_apply.kube import paths
from ztp_apply.kube.client import METADATA, METADATA_LIST
from ztp_apply.kube.rules.looks import Look
from ztp_apply.kube.transport import JSON
from ztp_apply.model.kinds import is_built_in
from ztp_apply.model.objects import JOB, POD, Json, is_terminating, name_of, namespace_of, uid_of
from ztp_apply.model.options import OnMissing, Wait
from ztp_apply.model.outcome import Cause, Outcome, Reason, State, failed
from ztp_apply.target.context import Context
from ztp_apply.target.history import Placed
from ztp_apply.target.target import Target

_FULL_PAGE = 50


class Finding(Enum):
    STANDS = auto()
    NO_LONGER_DONE = auto()
    LOST = auto()  # gone, going, or replaced by another of its name
    UNSEEN = auto()  # the Job may not read it


def recheck(targets: list[Target]) -> list[Finding] | Outcome:
    """For targets of one resource, in their order. An Outcome says that the look has to be repeated."""
    if not targets[0].manifest.name:
        return [Finding.STANDS if await_any(t).state.succeeded else Finding.NO_LONGER_DONE for t in targets]
    is_doomed = _doomed(targets)
    if isinstance(is_doomed, Outcome):
        return is_doomed
    by_key = {(target.namespace, target.manifest.name): target for target in targets}
    findings = dict.fromkeys(by_key, Finding.LOST)
    for key, live in _sightings(targets):
        if isinstance(live, Outcome):
            return live
        if key in by_key and key[0] not in is_doomed:
            finding = _judge(by_key[key], live) if live else Finding.UNSEEN
            if isinstance(finding, Outcome):
                return finding
            findings[key] = finding
    return [findings[target.namespace, target.manifest.name] for target in targets]


def follow_up(target: Target, finding: Finding, before: Outcome) -> Outcome:
    """The row's new outcome. One that is pending asks for another attempt."""
    history = target.history
    if finding is Finding.UNSEEN:
        warning = Cause(
            Reason.NOT_COMPARED, "the Job may not read it, so it has not seen that it is still there"
        )
        return replace(before, warnings=tuple(dict.fromkeys((*before.warnings, warning))))
    if finding is Finding.NO_LONGER_DONE:
        return Outcome(State.PENDING, Reason.QUEUED, "it was done, and no longer is")
    if finding is Finding.STANDS:
        return before
    is_ours = target.manifest.options.on_missing is OnMissing.CREATE
    if is_ours and target.manifest.group_kind in (JOB, POD):
        has_ended = target.manifest.options.wait is not Wait.NONE and history.has_run
        if has_ended or removes_itself(target):
            return before
        return failed(Reason.DISAPPEARED, "it has gone, and is not created again as it may have run")
    if history.was_lost:
        return failed(Reason.DISAPPEARED, "it has gone for the second time")
    history.written, history.warnings, history.done_since, history.was_lost = None, (), None, True
    return Outcome(State.PENDING, Reason.QUEUED, "it has gone, or is going")


def _judge(target: Target, live: Json) -> Finding | Outcome:
    written = target.history.written
    if not written or uid_of(live) != written.uid or is_terminating(live):
        return Finding.LOST
    if going := owners_are_gone(target, live):
        return Finding.LOST if going.reason is Reason.BEING_DELETED else going
    if is_awaited(target.manifest) and outstanding(target, Placed(written, live)):
        return Finding.NO_LONGER_DONE
    return Finding.STANDS


def _sightings(targets: list[Target]) -> Iterator[tuple[tuple[str, str], Json | Outcome | None]]:
    """Live objects by namespace and name, others' included. None stands for one that may not be read."""
    first, is_whole = targets[0], any(is_awaited(target.manifest) for target in targets)
    if len(targets) > 1:
        namespace = first.namespace if len({target.namespace for target in targets}) == 1 else ""
        accept, size = (JSON, _FULL_PAGE) if is_whole else (METADATA_LIST, 10 * _FULL_PAGE)
        for page in first.client.pages(first.resource.path(namespace), accept=accept, size=size):
            if page.reply.status in (403, 405):
                break  # the right to get may be all that the Job has
            if page.found:
                yield from (((namespace_of(item), name_of(item)), item) for item in page.items)
            elif page.unknown:
                yield ("", ""), page.wait()
        else:
            return
    looks = [(t, t.client.look(t.path, accept=JSON if is_whole else METADATA)) for t in targets]
    for target, look in looks:
        if not look.absent:
            yield (target.namespace, target.manifest.name), _sighting(look)


def _sighting(look: Look) -> Json | Outcome | None:
    if look.found:
        return look.body
    return None if look.denied else look.wait()


def _doomed(targets: list[Target]) -> set[str] | Outcome:
    """The namespaces in which this kind's objects are on their way out; "" for a cluster-scoped kind."""
    first, group = targets[0], targets[0].manifest.group_kind.group
    crds = set[str]() if is_built_in(group) else _terminating(first.context, paths.CRDS)
    if isinstance(crds, Outcome):
        return crds
    if f"{first.resource.plural}.{group}" in crds:
        return {target.namespace for target in targets}
    return _terminating(first.context, paths.NAMESPACES) if first.namespace else set()


def _terminating(context: Context, resource: paths.Resource) -> set[str] | Outcome:
    def ask() -> set[str] | Outcome:
        found = set[str]()
        for page in context.client.pages(resource.collection, accept=METADATA_LIST):
            if not page.found:
                return page.wait() if page.unknown else found
            found.update(name_of(item) for item in page.items if is_terminating(item))
        return found

    return context.once(("terminating", resource), ask)
