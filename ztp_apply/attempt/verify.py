"""The last look at the objects of one kind: are they all still there, and still done?"""

from collections.abc import Iterator
from dataclasses import replace
from enum import Enum, auto
from typing import NamedTuple

from ztp_apply.attempt import wave_copies
from ztp_apply.attempt.create import removes_itself
from ztp_apply.attempt.owners import owners_are_gone
from ztp_apply.done.wait import for_any, is_awaited, outstanding
from ztp_apply.kube import paths
from ztp_apply.kube.client import FROM_CACHE, METADATA, METADATA_LIST
from ztp_apply.kube.rules.replies import Response
from ztp_apply.kube.transport import JSON
from ztp_apply.model.objects import (
    CONFIG_MAP,
    JOB,
    POD,
    SECRET,
    Json,
    Key,
    is_terminating,
    key_of,
    name_of,
    uid_of,
)
from ztp_apply.model.options import OnMissing
from ztp_apply.model.outcome import Cause, Outcome, Reason, failed, requeued
from ztp_apply.state.context import Context
from ztp_apply.state.row import Placed
from ztp_apply.state.target import Target

_PAGE = 500
_WHOLE_PAGE = 50
_PAGE_WEIGHT = 8 * 2**20


class _Sighting(NamedTuple):
    key: Key
    live: Json | None  # None: the Job may not read it


class Finding(Enum):
    STANDS = auto()
    NO_LONGER_DONE = auto()
    LOST = auto()  # gone, going, or replaced by another of its name
    UNSEEN = auto()  # the Job may not read it


def recheck(targets: list[Target]) -> list[Finding] | Outcome:
    """For targets of one resource, in their order. An Outcome says that the look has to be repeated."""
    if not targets[0].manifest.name:
        outcomes = list(map(for_any, targets))
        found = [
            Finding.STANDS if outcome.state.succeeded else Finding.NO_LONGER_DONE for outcome in outcomes
        ]
        return next((outcome for outcome in outcomes if outcome.is_unanswered), found)
    by_key = {(target.namespace, target.manifest.name): target for target in targets}
    findings = dict.fromkeys(by_key, Finding.LOST)
    for sighting in _sightings(targets):
        if isinstance(sighting, Outcome):
            return sighting
        key, live = sighting
        if key in by_key:
            finding = _judge(by_key[key], live) if live else Finding.UNSEEN
            if isinstance(finding, Outcome):
                return finding
            findings[key] = finding
    doomed = _doomed(targets)
    if isinstance(doomed, Outcome):
        return doomed
    return [
        Finding.LOST if t.namespace in doomed else findings[t.namespace, t.manifest.name] for t in targets
    ]


def follow_up(target: Target, finding: Finding, before: Outcome) -> Outcome:
    """The row's new outcome. One that is pending asks for another attempt."""
    state = target.state
    if finding is Finding.UNSEEN:
        warning = Cause(
            Reason.NOT_COMPARED, "the Job may not read it, so it has not seen that it is still there"
        )
        return replace(before, warnings=tuple(dict.fromkeys((*before.warnings, warning))))
    if finding is Finding.NO_LONGER_DONE:
        return requeued("it was done, and no longer is")
    if finding is Finding.STANDS:
        return before
    copies = [*wave_copies.earlier_copies(target.context, target.manifest), target.manifest]
    is_ours = any(copy.options.on_missing is OnMissing.CREATE for copy in copies)
    if is_ours and target.manifest.group_kind in (JOB, POD):
        has_ended = any(is_awaited(copy) and target.context.state(copy).has_run for copy in copies)
        if has_ended or any(map(removes_itself, copies)):
            return before
        return failed(Reason.DISAPPEARED, "it has gone, and is not created again as it may have run")
    if state.was_lost:
        return failed(Reason.DISAPPEARED, "it has gone for the second time")
    state.reset()
    state.was_lost = True
    return requeued("it has gone, or is going")


def _judge(target: Target, live: Json) -> Finding | Outcome:
    written = target.state.written
    if not written or uid_of(live) != written.uid or is_terminating(live):
        return Finding.LOST
    if going := owners_are_gone(target, live):
        return Finding.LOST if going.reason is Reason.BEING_DELETED else going
    if is_awaited(target.manifest) and (wait := outstanding(target, Placed(written, live))):
        return wait if wait.is_unanswered else Finding.NO_LONGER_DONE
    return Finding.STANDS


def _sightings(targets: list[Target]) -> Iterator[_Sighting | Outcome]:
    """The objects of this kind that exist, others' included. An Outcome says that some are not known."""
    first = targets[0]
    has_status = first.manifest.group_kind not in (CONFIG_MAP, SECRET)
    needs_body = has_status and any(is_awaited(target.manifest) for target in targets)
    if len(targets) > 1:
        for page in _pages(targets, needs_body):
            if page.reply.status in (403, 405):
                break  # the right to get may be all that the Job has
            if page.found:
                yield from (_Sighting(key_of(item), item) for item in page.items)
            elif page.unknown:
                yield page.wait()
        else:
            return
    doubts = []  # all are asked first, so that a denial of all is believed after one round
    for target in targets:
        response = target.client.get(target.path, accept=JSON if needs_body else METADATA)
        if response.unknown:
            doubts.append(response.wait())
        elif not response.absent:
            yield _Sighting(
                (target.namespace, target.manifest.name), response.body if response.found else None
            )
    yield from doubts


def _pages(targets: list[Target], needs_body: bool) -> Iterator[Response]:
    first, namespaces = targets[0], {target.namespace for target in targets}
    path = first.resource.path(first.namespace if len(namespaces) == 1 else "")
    if not needs_body:
        return first.client.pages(path, accept=METADATA_LIST, size=_PAGE)
    heaviest = max(target.manifest.weight for target in targets)
    return first.client.pages(path, size=max(1, min(_WHOLE_PAGE, _PAGE_WEIGHT // heaviest)))


def _doomed(targets: list[Target]) -> set[str] | Outcome:
    """The namespaces in which this kind's objects are on their way out; "" for a cluster-scoped kind."""
    first = targets[0]
    namespaces = {target.namespace for target in targets}
    if first.resource.crd_name:
        crds = _terminating(first.context, paths.CRDS, {first.resource.crd_name})
        if crds:
            return crds if isinstance(crds, Outcome) else namespaces
    return _terminating(first.context, paths.NAMESPACES, namespaces) if first.namespace else set()


def _terminating(context: Context, resource: paths.Resource, names: set[str]) -> set[str] | Outcome:
    """Those of `names` that are being deleted. One list serves every kind that asks."""

    def list_all() -> set[str] | Outcome | None:
        found = set[str]()
        query = FROM_CACHE if resource is paths.CRDS else None
        for page in context.client.pages(resource.collection, query, METADATA_LIST):
            if not page.found:
                return page.wait() if page.unknown and page.reply.status != 403 else None
            found.update(name_of(item) for item in page.items if is_terminating(item))
        return found

    listed = context.cache.get(("terminating", resource), list_all)
    if listed is not None:
        return listed if isinstance(listed, Outcome) else listed & names
    responses = {name: context.client.get(resource.path(name=name), accept=METADATA) for name in names}
    if unknown := next((response for response in responses.values() if response.unknown), None):
        return unknown.wait()
    return {name for name, response in responses.items() if response.found and is_terminating(response.body)}
