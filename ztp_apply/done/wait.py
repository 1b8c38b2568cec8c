"""What is still awaited once the object is on the cluster. By default that is only a CRD's establishment."""

from dataclasses import replace
from functools import partial

from ztp_apply.done import jobs, node, soak
from ztp_apply.done.node import MACHINE_CONFIGS, POOLS
from ztp_apply.done.rules import pools, sriov
from ztp_apply.done.rules.declared import closeness, complaint, is_outdated, matches, pattern, shortfall
from ztp_apply.done.rules.readiness import established, has_rule, needs, readiness
from ztp_apply.done.rules.verdict import NOT_OBSERVED, READY, Progress
from ztp_apply.existing.crd_upgrade import await_upgrade
from ztp_apply.model import kinds, objects
from ztp_apply.model.objects import JOB, Json, is_terminating, name_of, uid_of
from ztp_apply.model.options import OnMissing, Wait
from ztp_apply.model.outcome import Blocked, Outcome, Reason, State, Topic, failed, waiting
from ztp_apply.olm.approve import approve_plan
from ztp_apply.payload.manifest import Manifest
from ztp_apply.state.context import SearchState, Written
from ztp_apply.state.target import Target

_PAGE, _BULKY_PAGE = 50, 10
# In a busy namespace every event calls for a search, so each search is followed by a rest.
_SHORTEST_REST = 0.25
_REST_PER_SECOND_SEARCHED = 5
_REST_IN_ADVANCE = 0.5  # a quiet spell counts as rest, so the end of a short burst is seen at once


def is_awaited(manifest: Manifest) -> bool:
    """It is not done just by being there, so it can also stop being done."""
    return manifest.options.wait is not Wait.NONE or bool(manifest.options.soak)


def resume(target: Target, written: Written) -> Outcome:
    """Never creates again: an object that has gone meanwhile is not brought back."""
    live = target.live()
    if live and uid_of(live) == written.uid:
        return outstanding(target, live) or written.outcome()
    if target.manifest.group_kind != JOB:
        return _gone(target)
    return _verdict_of_going_job(target, jobs.last_state(target, written.uid)) or written.outcome()


def outstanding(target: Target, live: Json) -> Outcome | None:
    """None once the object is done."""
    kind = target.manifest.group_kind
    if is_terminating(live):
        return _verdict_of_going_job(target, live) if kind == JOB else _gone(target)
    target.state.is_through = False
    if kind == objects.CRD:
        _await_served(target, live)
    elif kind == objects.SUBSCRIPTION:
        approve_plan(target, live)
    target.state.is_through = True
    outcome = unmet(target, live)
    target.state.has_run = not outcome and jobs.has_finished(kind, live)
    if outcome:
        return outcome
    return soak.remaining(target, live, partial(seems_met, target.manifest), topics_of(target, live))


def _verdict_of_going_job(target: Target, job: Json) -> Outcome | None:
    """A Job's TTL starts deleting it as soon as it has ended. Its verdict is final, and needs no soak."""
    outcome = unmet(target, job)
    if outcome and outcome.state is State.WAITING:
        return _gone(target)
    if target.manifest.options.soak and not outcome and not objects.is_true(job, "Complete"):
        return _gone(target)
    target.state.has_run = not outcome
    return outcome


def _gone(target: Target) -> Outcome:
    if target.manifest.options.on_missing is OnMissing.CREATE:
        return failed(Reason.DISAPPEARED, "it was deleted before it became ready")
    target.state.reset()
    return waiting(Reason.NOT_CREATED_YET, "it was deleted, and is awaited anew")


def _await_served(target: Target, crd: Json) -> None:
    if (verdict := established(crd)) != READY:
        raise Blocked(waiting(Reason.NOT_ESTABLISHED, verdict.message, target.topic))
    if target.manifest.options.on_existing.merges:
        await_upgrade(target, crd)


def unmet(target: Target, live: Json) -> Outcome | None:
    options, kind = target.manifest.options, target.manifest.group_kind
    if options.wait is Wait.NONE:
        return None
    if kind == pools.POOL and pools.is_paused(live):
        node.warn_of_pause(target, name_of(live))
    outcome = _declared_status(target, live) if options.wait is Wait.STATUS else _ready(target, live)
    if not outcome and kind == pools.POOL:
        outcome = node.await_fresh_status(target, live)
    elif not outcome and kind == sriov.NODE_STATE:
        outcome = node.await_sriov(target, live)
    if outcome and outcome.state is State.WAITING:
        outcome = replace(outcome, subject=target.olm_subject(name_of(live)))
    if outcome and outcome.topics:  # the object itself may change or go, whatever else it waits for
        return replace(outcome, topics=tuple(dict.fromkeys((target.topic, *outcome.topics))))
    return outcome


def seems_met(manifest: Manifest, state: Json) -> bool:
    """By the object alone, for a state that is already past."""
    if manifest.options.wait is Wait.STATUS:
        return matches(manifest, {"status": manifest.declared_status()}, state)
    options = manifest.options
    return options.wait is Wait.NONE or readiness(manifest.group_kind, state, options.wait_condition) == READY


def topics_of(target: Target, live: Json) -> tuple[Topic, ...]:
    """All that could end its being done."""
    kind, is_plain_ready = target.manifest.group_kind, _is_plain_ready(target.manifest)
    own = target.resource.topic(target.namespace, name_of(live))
    if kind == pools.POOL or (is_plain_ready and kind in pools.INPUTS):
        return own, POOLS.topic(), MACHINE_CONFIGS.topic()
    others = needs(kind, live) if is_plain_ready else ()
    return own, *(resource.topic(namespace, name) for resource, namespace, name in others)


def _is_plain_ready(manifest: Manifest) -> bool:
    return manifest.options.wait is Wait.READY and not manifest.options.wait_condition


def _as_unmet(target: Target, live: Json, words: str) -> Outcome:
    """The wait for a status that is not as declared, with what the object itself says is wrong."""
    kind = target.manifest.group_kind
    verdict = complaint(kind, target.manifest.declared_status(), live)
    if verdict.progress is Progress.FAILED:
        return _failure(target, live, f"{verdict.message}; {words}")
    if verdict.progress is Progress.DEGRADED:
        return waiting(verdict.reason, f"{verdict.message}; {words}", target.topic)
    is_news = kind != objects.SUBSCRIPTION and verdict.message.rpartition(": ")[2] not in words
    return waiting(Reason.NOT_AS_DECLARED, f"{words}; {verdict.message}" if is_news else words, target.topic)


def _declared_status(target: Target, live: Json) -> Outcome | None:
    if not matches(target.manifest, wanted := {"status": target.manifest.declared_status()}, live):
        return _as_unmet(target, live, shortfall(wanted, live))
    if is_outdated(target.manifest.declared_status(), live):
        return waiting(Reason.NOT_READY, NOT_OBSERVED.message, target.topic)
    return None


def _ready(target: Target, live: Json) -> Outcome | None:
    kind, is_plain = target.manifest.group_kind, _is_plain_ready(target.manifest)
    needed = needs(kind, live) if is_plain else ()
    others = [target.client.get(resource.path(*key)).body_or_none for resource, *key in needed]
    verdict = readiness(kind, live, target.manifest.options.wait_condition, others)
    if verdict.progress is Progress.FAILED:
        return _failure(target, live, verdict.message)
    if verdict != READY:
        return waiting(verdict.reason, verdict.message, *topics_of(target, live))
    if is_plain and kind in pools.INPUTS:
        return node.await_pools(target, live)
    if not (live.get("status") or has_rule(kind) or kinds.is_built_in(kind.group)):
        target.remark = "taken as ready only because it has no status"
    return None


def _failure(target: Target, live: Json, message: str) -> Outcome:
    if not target.manifest.name:  # one of many, and another may still come
        return waiting(Reason.DEGRADED, message, target.topic)
    if target.manifest.group_kind == JOB:
        return failed(Reason.JOB_FAILED, message + jobs.log_tail(target, live))
    if target.manifest.group_kind == objects.POD:
        return failed(Reason.POD_FAILED, message + jobs.pod_log_tail(target, live))
    return failed(Reason.OPERATOR_FAILED, message)


def for_any(target: Target) -> Outcome:
    """For a manifest without a name: some object has to match it, and be done."""
    search = target.state.search = target.state.search or SearchState()
    manifest, wanted = target.manifest, pattern(target.manifest)
    if search.miss and (rest := search.rests_until - target.context.loop.now()) > 0:
        return replace(search.miss, retry_after=rest, retry_by=search.rests_until)
    found = _same_again(target, search, wanted) or _search(target, search, wanted)
    if search.miss:
        return jobs.RAN_BEFORE if jobs.has_run_before(target) else search.miss
    if uid_of(found) != search.uid:
        soak.restart(target)
    target.state.has_run = jobs.has_finished(manifest.group_kind, found)
    search.name, search.uid = name_of(found), uid_of(found)

    def still_matches(state: Json) -> bool:
        return _matches(manifest, wanted, state) and seems_met(manifest, state)

    done = Outcome(State.UNCHANGED, Reason.ALREADY_EXISTS, f"{search.name} matches")
    return soak.remaining(target, found, still_matches, topics_of(target, found)) or done


def _matches(manifest: Manifest, wanted: Json, live: Json) -> bool:
    return not is_terminating(live) and matches(manifest, wanted, live)


def _same_again(target: Target, search: SearchState, wanted: Json) -> Json | None:
    if not search.name or search.miss:
        return None
    response = target.client.get(target.resource.path(target.namespace, search.name))
    is_same = response.found and _matches(target.manifest, wanted, response.body)
    return response.body if is_same and not unmet(target, response.body) else None


def _search(target: Target, search: SearchState, wanted: Json) -> Json:
    """A page at a time. If none is done, the result is empty, and the row's `miss` is about the nearest."""
    now = target.context.loop.now
    started_at, nearest, score, search.miss = now(), None, -1, None
    unready: Outcome | None = None
    size = _BULKY_PAGE if target.manifest.group_kind in kinds.BULKY else _PAGE
    for page in target.client.pages(target.collection, size=size):
        if not page.found:
            raise target.unanswered(page)
        for live in page.items:
            if _matches(target.manifest, wanted, live):
                if not (outcome := unmet(target, live)):
                    return live
                unready = unready or replace(outcome, message=f"{name_of(live)}: {outcome.message}")
            elif not is_terminating(live) and (own_score := closeness(wanted, live)) > score:
                nearest, score = live, own_score
    if nearest and not unready:
        outcome = _as_unmet(target, nearest, shortfall(wanted, nearest))
        message = f"none matches yet; the nearest is {name_of(nearest)}: {outcome.message}"
        unready = replace(outcome, message=message, subject=target.olm_subject(name_of(nearest)))
    message = "none exists yet, and it is not this Job's to create"
    search.miss = unready or waiting(Reason.NOT_CREATED_YET, message, target.topic)
    rest = max(_SHORTEST_REST, (now() - started_at) * _REST_PER_SECOND_SEARCHED)
    search.rests_until = max(search.rests_until, now() - _REST_IN_ADVANCE) + rest
    return {}
