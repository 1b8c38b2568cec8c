"""The wait of a manifest without a name: some object of its kind has to match it, and be done.

A search lists the collection a page at a time. In a busy namespace every event calls for a new search, so
each search is followed by a rest, during which the last result stands.
"""

from contextlib import suppress
from dataclasses import dataclass, replace

from ztp_apply.done import soak
from ztp_apply.done.rules import declared
from ztp_apply.done.waiter import StatusWaiter
from ztp_apply.model import kinds
from ztp_apply.model.objects import Json, is_terminating, name_of, uid_of
from ztp_apply.model.outcome import Blocked, Outcome, Reason, waiting
from ztp_apply.state.target import Target

_PAGE = 50
_BULKY_PAGE = 10
_SHORTEST_REST = 0.25
_REST_PER_SECOND_SEARCHED = 5
_REST_IN_ADVANCE = 0.5  # A quiet spell counts as rest, so the end of a short burst is seen at once.


class NoMatch(Blocked):
    """The whole collection was searched, and no object in it matches and is done."""


@dataclass(slots=True)
class _Search:
    name: str = ""  # Of the object that matched last.
    uid: str = ""
    miss: Outcome | None = None  # The last search's outcome, if it found nothing.
    rests_until: float = 0


def await_match(target: Target, waiter: StatusWaiter) -> Json:
    """Return an object that matches the manifest, is done, and has soaked."""
    search = target.state.memo(_Search)
    manifest = target.manifest
    wanted = declared.pattern(manifest)
    rest = search.rests_until - target.context.loop.now()
    if search.miss and rest > 0:
        raise Blocked(replace(search.miss, retry_after=rest, retry_by=search.rests_until))
    found = _last_match(target, waiter, search, wanted) or _search_and_rest(target, waiter, search, wanted)
    if uid_of(found) != search.uid:
        soak.restart(target.state)
    search.name = name_of(found)
    search.uid = uid_of(found)

    def was_done(past: Json) -> bool:
        return _matches(target, wanted, past) and waiter.was_done(manifest, past)

    if manifest.options.soak:
        soak.await_no_lapse(target, found, was_done, waiter.topics(target, found))
    return found


def _matches(target: Target, wanted: Json, live: Json) -> bool:
    return not is_terminating(live) and declared.matches(target.manifest, wanted, live)


def _last_match(target: Target, waiter: StatusWaiter, search: _Search, wanted: Json) -> Json | None:
    """Return the object that matched last if it still does, which saves a list."""
    if not search.name or search.miss:
        return None
    response = target.client.get(target.resource.path(target.namespace, search.name))
    if response.found and _matches(target, wanted, response.body):
        with suppress(Blocked):
            waiter.await_state(target, response.body)
            return response.body
    return None


def _search_and_rest(target: Target, waiter: StatusWaiter, search: _Search, wanted: Json) -> Json:
    now = target.context.loop.now
    started_at = now()
    search.miss = None
    try:
        return _search(target, waiter, wanted)
    except NoMatch as miss:
        search.miss = miss.outcome
        rest = max(_SHORTEST_REST, (now() - started_at) * _REST_PER_SECOND_SEARCHED)
        search.rests_until = max(search.rests_until, now() - _REST_IN_ADVANCE) + rest
        raise


def _search(target: Target, waiter: StatusWaiter, wanted: Json) -> Json:
    """Return the first object that matches and is done. NoMatch tells of the one that comes nearest."""
    unready: Outcome | None = None
    nearest: Json | None = None
    size = _BULKY_PAGE if target.manifest.group_kind in kinds.BULKY else _PAGE
    best_score = -1
    for page in target.client.pages(target.collection, size=size):
        if not page.found:
            raise target.unanswered(page)
        for live in page.items:
            if _matches(target, wanted, live):
                try:
                    waiter.await_state(target, live)
                    return live
                except Blocked as obstacle:
                    if obstacle.outcome.is_unanswered:
                        raise
                    unready = unready or obstacle.amended(f"{name_of(live)}: ").outcome
            elif not is_terminating(live):
                score = declared.closeness(wanted, live)
                if score > best_score:
                    nearest = live
                    best_score = score
    raise NoMatch(unready or _no_match(target, waiter, wanted, nearest))


def _no_match(target: Target, waiter: StatusWaiter, wanted: Json, nearest: Json | None) -> Outcome:
    if nearest is None:
        message = "none exists yet, and it is not this Job's to create"
        return waiting(Reason.NOT_CREATED_YET, message, target.topic)
    outcome = waiter.not_as_declared(target, nearest, declared.shortfall(wanted, nearest))
    message = f"none matches yet; the nearest is {name_of(nearest)}: {outcome.message}"
    return replace(outcome, message=message, subject=target.olm_subject(name_of(nearest)))
