"""The final check of the objects of one kind: is each still present or absent, as declared, and done?"""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from enum import Enum, auto
from functools import partial
from typing import NamedTuple, TypeVar

from ztp_apply.attempt import owners
from ztp_apply.attempt.rules import end_state
from ztp_apply.done import jobs, search, soak
from ztp_apply.done.kinds import waiter_for
from ztp_apply.done.waiter import StatusWaiter
from ztp_apply.existing import compare
from ztp_apply.existing.rules import managers
from ztp_apply.existing.rules.difference import in_words
from ztp_apply.kube import paths
from ztp_apply.kube.client import FROM_CACHE, METADATA, METADATA_LIST
from ztp_apply.kube.rules.replies import Refused
from ztp_apply.kube.transport import JSON
from ztp_apply.model import objects
from ztp_apply.model.objects import CONFIG_MAP, JOB, POD, SECRET, Json, Key, is_terminating, key_of, name_of
from ztp_apply.model.options import OnExisting, OnMissing
from ztp_apply.model.outcome import Blocked, Outcome, Reason, State, ask_all, failed, or_outcome, requeued
from ztp_apply.state.context import Context
from ztp_apply.state.row import Written
from ztp_apply.state.target import Target

T = TypeVar("T")

_WHOLE_PAGE = 50
_PAGE_WEIGHT = 8 * 2**20


class Seen(Enum):
    AS_IT_WAS = auto()
    NO_LONGER_DONE = auto()
    LOST = auto()  # gone, going, or replaced by another of its name
    REVERTED = auto()  # its fields were changed, or it is back after its deletion
    NOTHING = auto()  # the Job may not read it


class Finding(NamedTuple):
    seen: Seen
    words: str = ""  # who has reverted what


def recheck(targets: list[Target]) -> list[Finding]:
    """For targets of one resource, in their order."""
    if not targets[0].manifest.name:
        found = (_answered(_find_match, t) for t in targets)
        return [
            Finding(Seen.NO_LONGER_DONE if isinstance(each, Outcome) else Seen.AS_IT_WAS) for each in found
        ]
    has_status = targets[0].manifest.group_kind not in (CONFIG_MAP, SECRET)
    needs_body = has_status and any(target.manifest.is_awaited for target in targets)
    findings = _by_list(targets, needs_body) or ask_all(partial(_by_get, needs_body), targets)
    doomed = _doomed(targets)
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
        if waiter_for(target.manifest).has_finished(target) or any(map(jobs.removes_itself, copies)):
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


def _by_list(targets: list[Target], needs_body: bool) -> list[Finding]:
    """Empty for a single object, and where the right to get may be all that the Job has."""
    if len(targets) == 1:
        return []
    first, findings = targets[0], [_judge(target, None) for target in targets]
    by_key: dict[Key, list[int]] = defaultdict(list)
    for index, target in enumerate(targets):
        by_key[target.namespace, target.manifest.name].append(index)
    path = first.resource.path(first.namespace if len({t.namespace for t in targets}) == 1 else "")
    pages = first.client.pages(path, accept=METADATA_LIST)
    if needs_body:
        heaviest = max(target.manifest.weight for target in targets)
        pages = first.client.pages(path, size=max(1, min(_WHOLE_PAGE, _PAGE_WEIGHT // heaviest)))
    for page in pages:
        if page.reply.status in (403, 405):
            return []
        for live in () if page.absent else page.items:
            for index in by_key.get(key_of(live), ()):
                findings[index] = _judge(targets[index], live)
    return findings


def _by_get(needs_body: bool, target: Target) -> Finding:
    response = target.client.get(target.path, accept=JSON if needs_body else METADATA)
    return Finding(Seen.NOTHING) if response.denied else _judge(target, response.body_or_none)


def _judge(target: Target, live: Json | None) -> Finding:
    written = target.state.written
    if target.manifest.options.deletes:
        who = next(iter(managers.writers(live or {})), "somebody")
        return Finding(Seen.REVERTED, f"{who} has created it again") if live else Finding(Seen.AS_IT_WAS)
    if not (live and written and objects.uid_of(live) == written.uid):
        return Finding(Seen.LOST)
    if is_terminating(live) or owners.owners_are_gone(target, live):
        return Finding(Seen.LOST)
    if reverted := _reverted_fields(target, live, written):
        return reverted
    outstanding = _answered(_is_done, target, live) if target.manifest.is_awaited else None
    return Finding(Seen.NO_LONGER_DONE if outstanding else Seen.AS_IT_WAS)


def _find_match(target: Target) -> None:
    waiter = waiter_for(target.manifest)
    assert isinstance(waiter, StatusWaiter)
    if not waiter.has_finished(target):
        search.await_match(target, waiter)


def _is_done(target: Target, live: Json) -> None:
    waiter = waiter_for(target.manifest)
    waiter.finish_writing(target, live)
    waiter.await_done(target, live)


def _answered(step: Callable[..., T], target: Target, *arguments: object) -> T | Outcome:
    """To the final check any obstacle is an answer, but for the server's silence."""
    result = or_outcome(step, target, *arguments)
    if isinstance(result, Outcome):
        if result.is_unanswered:
            raise Blocked(result)
        soak.restart_after(target.state, result)
    return result


def _reverted_fields(target: Target, sighted: Json, written: Written) -> Finding | None:
    """Under keep, a difference is no fault. An object that nobody has written since is not compared."""
    is_untouched = objects.resource_version_of(sighted) == written.version
    if target.manifest.options.on_existing is OnExisting.KEEP or written.state is State.SKIPPED:
        return None
    if is_untouched and not (target.copies.earlier and written.state is State.CREATED):
        return None
    is_only_metadata = sighted.get("kind") != target.manifest.kind
    live = target.live() if is_only_metadata else sighted
    missing_owner = _answered(owners.bind_uids, target)
    if live is None or missing_owner:
        return Finding(Seen.LOST)
    target.layers = end_state.layers(target.manifest, target.declared, target.copies, target.was_applied)
    if not (found := compare.undone(target, live)):
        return None
    who = managers.last_writer(live, found[0].path)
    return Finding(Seen.REVERTED, f"{who} has changed {in_words(found)}")


def _doomed(targets: list[Target]) -> set[str]:
    """The namespaces in which this kind's objects are on their way out; "" for a cluster-scoped kind."""
    first, namespaces = targets[0], {target.namespace for target in targets}
    if first.resource.crd_name and _terminating(first.context, paths.CRDS, {first.resource.crd_name}):
        return namespaces
    return _terminating(first.context, paths.NAMESPACES, namespaces) if first.namespace else set()


def _terminating(context: Context, resource: paths.Resource, names: set[str]) -> set[str]:
    """Those of `names` that are being deleted. One list serves every kind that asks."""

    def by_list() -> set[str] | None:
        query = FROM_CACHE if resource is paths.CRDS else None
        with suppress(Refused):
            items = context.client.items(resource.collection, query, METADATA_LIST)
            return {name_of(item) for item in items if is_terminating(item)}
        return None

    def by_get(name: str) -> str:
        response = context.client.get(resource.path(name=name), accept=METADATA)
        return name if not response.denied and is_terminating(response.body_or_none or {}) else ""

    listed = context.cache.get(("terminating", resource), by_list)
    return names.intersection(ask_all(by_get, names) if listed is None else listed)
