"""The final check of one kind: it lists the kind once, and gives each row's object to the verifier.

`recheck` runs on a thread of its own, and returns what the verifier has raised for each row. `follow_up` then
decides on the main thread what becomes of the row: what was undone is mended once, and then fails.
"""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from ztp_apply.attempt.verify import Gone, Reverted, verify
from ztp_apply.done import jobs, search, soak
from ztp_apply.done.kinds import waiter_for
from ztp_apply.done.waiter import StatusWaiter
from ztp_apply.kube import paths
from ztp_apply.kube.client import FROM_CACHE, METADATA, METADATA_LIST
from ztp_apply.kube.rules.replies import Refused
from ztp_apply.kube.transport import JSON
from ztp_apply.model.objects import CONFIG_MAP, JOB, POD, SECRET, Json, Key, is_terminating, key_of, name_of
from ztp_apply.model.options import OnMissing
from ztp_apply.model.outcome import Blocked, NothingToDo, Outcome, Reason, ask_all, failed, requeued
from ztp_apply.state.context import Context
from ztp_apply.state.target import Target

_WHOLE_PAGE = 50
_PAGE_WEIGHT = 8 * 2**20

Lapse = Blocked | None  # Why a row that had succeeded no longer does, if that is so.


def recheck(targets: list[Target]) -> list[Lapse]:
    """Return the lapse of each of these targets, which share one resource. Raise if there is no answer."""
    if not targets[0].manifest.name:
        return [_lapse(target, partial(_find_match, target)) for target in targets]
    has_status = targets[0].manifest.group_kind not in (CONFIG_MAP, SECRET)
    needs_body = has_status and (
        any(target.manifest.is_awaited for target in targets) or _are_compared(targets)
    )
    lapses = _by_list(targets, needs_body) or ask_all(partial(_by_get, needs_body), targets)
    doomed = _doomed_namespaces(targets)
    for index, target in enumerate(targets):
        if target.namespace in doomed and not target.manifest.options.deletes:
            lapses[index] = Gone("it is being deleted with its namespace or its CRD")
    return lapses


def follow_up(target: Target, lapse: Lapse, before: Outcome) -> Outcome:
    """Return the row's new outcome. One that is pending asks for another attempt."""
    state = target.state
    if lapse is None:
        news = [w for w in target.warnings if w.reason in (Reason.NOT_COMPARED, Reason.SUPERSEDED)]
        warnings = tuple(dict.fromkeys((*before.warnings, *news)))
        return before if warnings == before.warnings else replace(before, warnings=warnings)
    if not isinstance(lapse, Gone | Reverted):
        return requeued("it was done, and no longer is")
    if isinstance(lapse, Gone) and target.manifest.group_kind in (JOB, POD):
        copies = (*target.copies.earlier, target.manifest, *target.copies.later)
        if waiter_for(target.manifest).has_finished(target) or any(map(jobs.removes_itself, copies)):
            return before
        if any(copy.options.on_missing is OnMissing.CREATE for copy in copies):
            return failed(Reason.DISAPPEARED, "it has gone, and is not created again as it may have run")
    if state.was_mended and isinstance(lapse, Gone):
        return failed(Reason.DISAPPEARED, "it has gone for the second time")
    if state.was_mended:
        return failed(Reason.REVERTED, f"{lapse.outcome.message}, after the Job had mended it once")
    state.reset()
    state.was_mended = True
    return requeued("it has gone, or is going" if isinstance(lapse, Gone) else lapse.outcome.message)


def _are_compared(targets: list[Target]) -> bool:
    """Return True for a few merged custom resources, which would each need a GET after a list of metadata.

    Their operators write to them, so their resourceVersions seldom show that they are as the Job left them.
    """
    are_few = bool(targets[0].resource.crd_name) and len(targets) <= _WHOLE_PAGE
    return are_few and any(target.manifest.options.on_existing.merges for target in targets)


def _by_list(targets: list[Target], needs_body: bool) -> list[Lapse]:
    """Return nothing for a single object, and where the right to get may be all that the Job has."""
    if len(targets) == 1:
        return []
    first = targets[0]
    indexes: dict[Key, list[int]] = defaultdict(list)
    for index, target in enumerate(targets):
        indexes[target.namespace, target.manifest.name].append(index)
    path = first.resource.path(first.namespace if len({t.namespace for t in targets}) == 1 else "")
    pages = first.client.pages(path, accept=METADATA_LIST)
    if needs_body:
        heaviest = max(target.manifest.weight for target in targets)
        pages = first.client.pages(path, size=max(1, min(_WHOLE_PAGE, _PAGE_WEIGHT // heaviest)))
    found: dict[int, Lapse] = {}
    for page in pages:
        if page.reply.status in (403, 405):
            return []
        for live in [] if page.absent else page.items:
            for index in indexes.get(key_of(live), ()):
                found[index] = _verified(targets[index], live)
    return [found[index] if index in found else _verified(each, None) for index, each in enumerate(targets)]


def _by_get(needs_body: bool, target: Target) -> Lapse:
    response = target.client.get(target.path, accept=JSON if needs_body else METADATA)
    if response.denied:
        target.warn(Reason.NOT_COMPARED, "the Job may not read it, so it has not seen that it is still there")
        return None
    return _verified(target, response.body_or_none)


def _verified(target: Target, live: Json | None) -> Lapse:
    return _lapse(target, partial(verify, target, waiter_for(target.manifest), live))


def _find_match(target: Target) -> None:
    waiter = waiter_for(target.manifest)
    assert isinstance(waiter, StatusWaiter)
    if not waiter.has_finished(target):
        search.await_match(target, waiter)


def _lapse(target: Target, check: Callable[[], object]) -> Lapse:
    """Run the check. To the final check any obstacle is an answer, except for the server's silence."""
    try:
        with suppress(NothingToDo):
            check()
    except Blocked as obstacle:
        if obstacle.outcome.is_unanswered:
            raise
        if target.manifest.options.soak:
            soak.restart_after(target.state, obstacle.outcome)
        return obstacle.with_traceback(None)  # Its frames would keep the listed objects in memory.
    return None


def _doomed_namespaces(targets: list[Target]) -> set[str]:
    """Return the namespaces in which this kind's objects are on their way out; "" is the cluster's scope."""
    first = targets[0]
    namespaces = {target.namespace for target in targets}
    if first.resource.crd_name and _terminating(first.context, paths.CRDS, {first.resource.crd_name}):
        return namespaces
    return _terminating(first.context, paths.NAMESPACES, namespaces) if first.namespace else set()


def _terminating(context: Context, resource: paths.Resource, names: set[str]) -> set[str]:
    """Return those of the named objects that are being deleted. One list serves every kind that asks."""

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
