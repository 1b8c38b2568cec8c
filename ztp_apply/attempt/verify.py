"""The final check of the objects of one kind: is each still present or absent, as declared, and done?"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from enum import Enum, auto
from typing import NamedTuple

from ztp_apply.attempt import owners
from ztp_apply.attempt.rules import end_state
from ztp_apply.done import jobs, wait
from ztp_apply.existing import compare
from ztp_apply.existing.rules import managers
from ztp_apply.existing.rules.difference import in_words
from ztp_apply.kube import paths
from ztp_apply.kube.client import FROM_CACHE, METADATA, METADATA_LIST
from ztp_apply.kube.rules.replies import Response
from ztp_apply.kube.transport import JSON
from ztp_apply.model import objects
from ztp_apply.model.objects import CONFIG_MAP, JOB, POD, SECRET, Json, Key, is_terminating, key_of, name_of
from ztp_apply.model.options import OnExisting, OnMissing
from ztp_apply.model.outcome import Outcome, Reason, State, failed, requeued
from ztp_apply.state.context import Context
from ztp_apply.state.row import Placed, Written
from ztp_apply.state.target import Target

_PAGE = 500
_WHOLE_PAGE = 50
_PAGE_WEIGHT = 8 * 2**20


class _Sighting(NamedTuple):
    key: Key
    live: Json | None  # None: the Job may not read it


class Seen(Enum):
    AS_IT_WAS = auto()
    NO_LONGER_DONE = auto()
    LOST = auto()  # gone, going, or replaced by another of its name
    REVERTED = auto()  # its fields were changed, or it is back after its deletion
    NOTHING = auto()  # the Job may not read it


class Finding(NamedTuple):
    seen: Seen
    words: str = ""  # who has reverted what


def recheck(targets: list[Target]) -> list[Finding] | Outcome:
    """For targets of one resource, in their order. An Outcome says that the check has to be repeated."""
    if not targets[0].manifest.name:
        outcomes = list(map(wait.for_any, targets))
        seen = (Seen.AS_IT_WAS if each.state.succeeded else Seen.NO_LONGER_DONE for each in outcomes)
        return next((outcome for outcome in outcomes if outcome.is_unanswered), list(map(Finding, seen)))
    findings = [Finding(Seen.AS_IT_WAS if t.manifest.options.deletes else Seen.LOST) for t in targets]
    by_key: dict[Key, list[int]] = defaultdict(list)
    for index, target in enumerate(targets):
        by_key[target.namespace, target.manifest.name].append(index)
    for sighting in _sightings(targets):
        if isinstance(sighting, Outcome):
            return sighting
        for index in by_key.get(sighting.key, ()):
            finding = _judge(targets[index], sighting.live) if sighting.live else Finding(Seen.NOTHING)
            if isinstance(finding, Outcome):
                return finding
            findings[index] = finding
    doomed = _doomed(targets)
    if isinstance(doomed, Outcome):
        return doomed
    return [
        Finding(Seen.LOST) if target.namespace in doomed and not target.manifest.options.deletes else finding
        for target, finding in zip(targets, findings, strict=True)
    ]


def follow_up(target: Target, finding: Finding, before: Outcome) -> Outcome:
    """The row's new outcome. One that is pending asks for another attempt: what is undone is mended once."""
    state = target.state
    if finding.seen is Seen.NOTHING:
        target.warn(Reason.NOT_COMPARED, "the Job may not read it, so it has not seen that it is still there")
    if finding.seen in (Seen.AS_IT_WAS, Seen.NOTHING):
        news = [w for w in target.warnings if w.reason in (Reason.NOT_COMPARED, Reason.SUPERSEDED)]
        warnings = tuple(dict.fromkeys((*before.warnings, *news)))
        return before if warnings == before.warnings else replace(before, warnings=warnings)
    if finding.seen is Seen.NO_LONGER_DONE:
        return requeued("it was done, and no longer is")
    if finding.seen is Seen.LOST and target.manifest.group_kind in (JOB, POD):
        copies = (*target.copies.earlier, target.manifest, *target.copies.later)
        if any(wait.is_awaited(c) and target.context.state(c).has_run for c in copies) or any(
            map(jobs.removes_itself, copies)
        ):
            return before
        if any(copy.options.on_missing is OnMissing.CREATE for copy in copies):
            return failed(Reason.DISAPPEARED, "it has gone, and is not created again as it may have run")
    if state.was_mended and finding.seen is Seen.LOST:
        return failed(Reason.DISAPPEARED, "it has gone for the second time")
    if state.was_mended:
        return failed(Reason.REVERTED, f"{finding.words}, after the Job had mended it once")
    state.reset()
    state.was_mended = True
    return requeued(finding.words or "it has gone, or is going")


def _judge(target: Target, live: Json) -> Finding | Outcome:
    written = target.state.written
    if target.manifest.options.deletes:
        return Finding(
            Seen.REVERTED, f"{next(iter(managers.writers(live)), 'somebody')} has created it again"
        )
    if not written or objects.uid_of(live) != written.uid or is_terminating(live):
        return Finding(Seen.LOST)
    if going := owners.owners_are_gone(target, live):
        return Finding(Seen.LOST) if going.reason is Reason.BEING_DELETED else going
    if reverted := _reverted_fields(target, live, written):
        return reverted
    if wait.is_awaited(target.manifest) and (outcome := wait.outstanding(target, Placed(written, live))):
        return outcome if outcome.is_unanswered else Finding(Seen.NO_LONGER_DONE)
    return Finding(Seen.AS_IT_WAS)


def _reverted_fields(target: Target, sighted: Json, written: Written) -> Finding | Outcome | None:
    """Under keep, a difference is no fault. An object that nobody has written since is not compared."""
    is_untouched = objects.resource_version_of(sighted) == written.version
    if target.manifest.options.on_existing is OnExisting.KEEP or written.state is State.SKIPPED:
        return None
    if is_untouched and not (target.copies.earlier and written.state is State.CREATED):
        return None
    body = owners.with_live_uids(target)
    is_only_metadata = sighted.get("kind") != target.manifest.kind
    live = target.live() if is_only_metadata else sighted
    if isinstance(live, Outcome):
        return live
    if live is None or isinstance(body, Outcome):
        return body if isinstance(body, Outcome) and body.is_unanswered else Finding(Seen.LOST)
    target.layers = end_state.layers(target.manifest, body, target.copies)
    found = compare.undone(target, live)
    if not found or isinstance(found, Outcome):
        return found if isinstance(found, Outcome) else None
    return Finding(
        Seen.REVERTED, f"{managers.last_writer(live, found[0].path)} has changed {in_words(found)}"
    )


def _sightings(targets: list[Target]) -> Iterator[_Sighting | Outcome]:
    """The objects of this kind that exist, others' included. An Outcome says that some are not known."""
    first = targets[0]
    has_status = first.manifest.group_kind not in (CONFIG_MAP, SECRET)
    needs_body = has_status and any(wait.is_awaited(target.manifest) for target in targets)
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
    unanswered = []  # all are asked first, so that a denial of all is final after one round
    for target in targets:
        response = target.client.get(target.path, accept=JSON if needs_body else METADATA)
        if response.unknown:
            unanswered.append(response.wait())
        elif not response.absent:
            yield _Sighting(
                (target.namespace, target.manifest.name), response.body if response.found else None
            )
    yield from unanswered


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
