"""A manifest without a name: done when any one object of its kind, in its namespace, matches it."""

from dataclasses import dataclass, replace

from ztp_apply.done import awaited, soak
from ztp_apply.done.rules.declared import closeness, pattern, shortfall
from ztp_apply.model.matching import first_mismatch
from ztp_apply.model.objects import Json, is_terminating, name_of, uid_of
from ztp_apply.model.outcome import Outcome, Pace, Reason, State, waiting
from ztp_apply.target.target import Target

_PAGE = 50
# In a busy namespace every event calls for a search, so each search is followed by a rest.
_SHORTEST_REST = 0.25
_REST_PER_SECOND_SEARCHED = 5


@dataclass
class _Search:
    name: str = ""  # of the object that matched last
    uid: str = ""
    miss: Outcome | None = None  # the last search's, if it found none
    rests_until: float = 0


def await_any(target: Target) -> Outcome:
    manifest = target.manifest
    wanted = pattern(manifest.group_kind, target.declared, manifest.declared_status())
    search = target.context.shared(("any", id(manifest)), _Search)
    found = _same_again(target, wanted, search) or _search_after_rest(target, wanted, search)
    if isinstance(found, Outcome):
        return soak.interrupt(target, found)
    if uid_of(found) != search.uid:
        search.name, search.uid, target.history.done_since = name_of(found), uid_of(found), None

    def holds(state: Json) -> bool:
        return _matches(wanted, state) and awaited.seems_met(manifest, state)

    done = Outcome(State.UNCHANGED, Reason.ALREADY_EXISTS, f"{search.name} matches")
    return soak.remaining(target, found, holds) or done


def _matches(wanted: Json, live: Json) -> bool:
    return not is_terminating(live) and first_mismatch(wanted, live) is None


def _same_again(target: Target, wanted: Json, search: _Search) -> Json | None:
    if not search.name or search.miss:
        return None
    look = target.client.look(target.resource.path(target.namespace, search.name))
    is_done = look.found and _matches(wanted, look.body) and not awaited.unmet(target, look.body)
    return look.body if is_done else None


def _search_after_rest(target: Target, wanted: Json, search: _Search) -> Json | Outcome:
    now = target.context.loop.now
    started_at = now()
    if search.miss and (rest := search.rests_until - started_at) > 0:
        return replace(search.miss, retry_after=rest, retry_by=search.rests_until)
    found = _search(target, wanted)
    search.miss = found if isinstance(found, Outcome) and found.pace is Pace.WATCHED else None
    search.rests_until = now() + max(_SHORTEST_REST, (now() - started_at) * _REST_PER_SECOND_SEARCHED)
    return found


def _search(target: Target, wanted: Json) -> Json | Outcome:
    """A page at a time. Of those that fall short, only the nearest is remembered."""
    unready: Outcome | None = None
    nearest, score = None, -1
    for page in target.client.pages(target.collection, size=_PAGE):
        if not page.found:
            return target.unanswered(page)
        for live in page.items:
            if _matches(wanted, live):
                if not (outcome := awaited.unmet(target, live)):
                    return live
                unready = unready or replace(outcome, message=f"{name_of(live)}: {outcome.message}")
            elif not is_terminating(live) and (own_score := closeness(wanted, live)) > score:
                nearest, score = live, own_score
    if unready:
        return unready
    if nearest:
        message = f"none matches yet; the nearest is {name_of(nearest)}: {shortfall(wanted, nearest)}"
        return waiting(Reason.NOT_AS_DECLARED, message, target.topic)
    return waiting(
        Reason.NOT_CREATED_YET, "none exists yet, and it is not this Job's to create", target.topic
    )
