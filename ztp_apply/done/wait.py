"""What is still awaited once the object is on the cluster. By default that is only a CRD's establishment."""

from dataclasses import dataclass, replace
from functools import partial

from ztp_apply.done import jobs, node, soak
from ztp_apply.done.node import MACHINE_CONFIGS, POOLS
from ztp_apply.done.rules import openshift, pools, workloads
from ztp_apply.done.rules.declared import closeness, pattern, shortfall
from ztp_apply.done.rules.readiness import established, readiness
from ztp_apply.done.rules.verdict import NOT_OBSERVED, READY, Progress, is_behind
from ztp_apply.existing.crd_upgrade import await_new_schema
from ztp_apply.kube.paths import Resource
from ztp_apply.model.matching import first_mismatch
from ztp_apply.model.objects import (
    CRD,
    JOB,
    POD,
    SUBSCRIPTION,
    Json,
    is_terminating,
    is_true,
    mapping_at,
    name_of,
    text_at,
    uid_of,
)
from ztp_apply.model.options import OnMissing, Wait
from ztp_apply.model.outcome import Outcome, Pace, Reason, State, Topic, failed, waiting
from ztp_apply.olm import resources
from ztp_apply.olm.approve import approve_first_install
from ztp_apply.payload.manifest import Manifest
from ztp_apply.state.history import Placed, Written
from ztp_apply.state.target import Target

_STORAGE_CLASSES = Resource("storage.k8s.io/v1", "storageclasses", namespaced=False)
_THROUGH_POOLS = pools.GENERATORS | {pools.MACHINE_CONFIG}

_PAGE = 50
# In a busy namespace every event calls for a search, so each search is followed by a rest.
_SHORTEST_REST = 0.25
_REST_PER_SECOND_SEARCHED = 5


def is_awaited(manifest: Manifest) -> bool:
    """It is not done just by being there, so it can also stop being done."""
    return manifest.options.wait is not Wait.NONE or bool(manifest.options.soak)


def await_done(target: Target, placed: Placed) -> Outcome:
    return outstanding(target, placed) or placed.written.outcome()


def resume_wait(target: Target, written: Written) -> Outcome:
    """Never creates again: an object that has gone meanwhile is not brought back."""
    live = target.live()
    if isinstance(live, Outcome):
        return live
    if live and uid_of(live) == written.uid:
        return await_done(target, Placed(written, live))
    if target.manifest.group_kind != JOB:
        return _gone(target)
    last = jobs.last_state(target, written.uid)
    if isinstance(last, Outcome):
        return last
    return _verdict_of_going_job(target, last) or written.outcome()


def outstanding(target: Target, placed: Placed) -> Outcome | None:
    kind, live = target.manifest.group_kind, placed.live
    if is_terminating(live):
        return _verdict_of_going_job(target, live) if kind == JOB else _gone(target)
    outcome = None
    if kind == CRD:
        outcome = _crd_served(target, live, was_merged=placed.written.state is State.MERGED)
    elif kind == SUBSCRIPTION and target.context.settings.approve_install_plans:
        outcome = approve_first_install(target, live)
    outcome = outcome or unmet(target, live)
    target.history.has_run = not outcome and (kind == JOB or text_at(live, "status", "phase") == "Succeeded")
    if outcome:
        return soak.interrupt(target, outcome)
    return soak.remaining(target, live, partial(seems_met, target.manifest))


def _verdict_of_going_job(target: Target, job: Json) -> Outcome | None:
    """A Job's TTL starts deleting it as soon as it has ended. Its verdict is final, and needs no soak."""
    outcome = unmet(target, job)
    if outcome and outcome.state is State.WAITING:
        return _gone(target)
    if target.manifest.options.soak and not outcome and not is_true(job, "Complete"):
        return _gone(target)
    target.history.has_run = not outcome
    return outcome


def _gone(target: Target) -> Outcome:
    if target.manifest.options.on_missing is OnMissing.CREATE:
        return failed(Reason.DISAPPEARED, "it was deleted before it became ready")
    target.history.start_over()
    return waiting(Reason.NOT_CREATED_YET, "it was deleted, and is awaited anew")


def _crd_served(target: Target, crd: Json, was_merged: bool) -> Outcome | None:
    verdict = established(crd)
    if verdict != READY:
        return waiting(Reason.NOT_ESTABLISHED, verdict.message, target.topic)
    return await_new_schema(target, crd) if was_merged else None


def unmet(target: Target, live: Json) -> Outcome | None:
    options, kind = target.manifest.options, target.manifest.group_kind
    if options.wait is Wait.NONE:
        return None
    if kind == pools.POOL and pools.is_paused(live):
        node.warn_of_pause(target, name_of(live))
    outcome = _declared_status(target, live) if options.wait is Wait.STATUS else _ready(target, live)
    if not outcome and kind == pools.POOL:
        outcome = node.await_fresh_status(target, live)
    if outcome and outcome.topics:  # the object itself may change or go, whatever else it waits for
        return replace(outcome, topics=tuple(dict.fromkeys((target.topic, *outcome.topics))))
    return outcome


def seems_met(manifest: Manifest, state: Json) -> bool:
    """By the object alone, for a state that is already past."""
    if manifest.options.wait is Wait.STATUS:
        return not shortfall({"status": manifest.declared_status()}, state)
    options = manifest.options
    return options.wait is Wait.NONE or readiness(manifest.group_kind, state, options.wait_condition) == READY


def topics_of(target: Target, live: Json) -> tuple[Topic, ...]:
    """All that could end its being done."""
    kind, is_plain_ready = target.manifest.group_kind, _is_plain_ready(target.manifest)
    own = target.resource.topic(target.namespace, name_of(live))
    if kind == pools.POOL or (is_plain_ready and kind in _THROUGH_POOLS):
        return own, POOLS.topic(), MACHINE_CONFIGS.topic()
    if is_plain_ready and kind == SUBSCRIPTION:
        return own, resources.CSVS.topic(target.namespace, _csv_of(live))
    return (own,)


def _is_plain_ready(manifest: Manifest) -> bool:
    return manifest.options.wait is Wait.READY and not manifest.options.wait_condition


def _declared_status(target: Target, live: Json) -> Outcome | None:
    if words := shortfall({"status": target.manifest.declared_status()}, live):
        verdict = readiness(target.manifest.group_kind, live)
        if verdict.progress is Progress.FAILED:
            return _failure(target, live, f"{verdict.message}; {words}")
        return waiting(Reason.NOT_AS_DECLARED, words, target.topic)
    written = target.history.written
    if written and written.state is State.MERGED and is_behind(live, mapping_at(live, "status")):
        return waiting(Reason.NOT_READY, NOT_OBSERVED.message, target.topic)
    return None


def _ready(target: Target, live: Json) -> Outcome | None:
    kind, is_plain = target.manifest.group_kind, _is_plain_ready(target.manifest)
    if is_plain and kind == SUBSCRIPTION:
        return _operator_installed(target, live)
    verdict = readiness(kind, live, target.manifest.options.wait_condition)
    if verdict.progress is Progress.FAILED:
        return _failure(target, live, verdict.message)
    if verdict == READY:
        return node.await_pools(target, live) if is_plain and kind in _THROUGH_POOLS else None
    outcome = waiting(Reason.NOT_READY, verdict.message, target.topic)
    if is_plain and kind == workloads.CLAIM and workloads.may_await_consumer(live):
        return _unless_bound_on_use(target, text_at(live, "spec", "storageClassName"), outcome)
    return outcome


def _failure(target: Target, live: Json, message: str) -> Outcome:
    if not target.manifest.name:  # one of many, and another may still come
        return waiting(Reason.NOT_READY, message, target.topic)
    if target.manifest.group_kind == JOB:
        return failed(Reason.JOB_FAILED, message + jobs.log_tail(target, live))
    if target.manifest.group_kind == POD:
        return failed(Reason.POD_FAILED, message + jobs.pod_log_tail(target, live))
    return failed(Reason.OPERATOR_FAILED, message)


def _unless_bound_on_use(target: Target, storage_class: str, pending: Outcome) -> Outcome | None:
    """Such a claim is as far as it gets without a pod, which may be in a later wave or in no payload."""
    if not storage_class:
        return pending
    response = target.client.get(_STORAGE_CLASSES.path(name=storage_class))
    if response.absent:
        message = f"{pending.message}: its StorageClass {storage_class} does not exist yet"
        return waiting(Reason.NOT_READY, message, _STORAGE_CLASSES.topic(name=storage_class))
    if not response.found:
        return response.wait()
    return None if response.body.get("volumeBindingMode") == "WaitForFirstConsumer" else pending


def _csv_of(subscription: Json) -> str:
    # An upgrade that awaits approval does not make the installed version unready.
    return text_at(subscription, "status", "installedCSV") or text_at(subscription, "status", "currentCSV")


def _operator_installed(target: Target, subscription: Json) -> Outcome | None:
    name, subject = _csv_of(subscription), target.subject(subscription=name_of(subscription))
    if not name:
        return waiting(Reason.NOT_READY, "OLM has not chosen its CSV yet", target.topic, subject=subject)
    csv = target.client.get(resources.CSVS.path(target.namespace, name))
    if not (csv.found or csv.absent):
        return csv.wait()
    verdict = openshift.csv_succeeded(name, csv.body if csv.found else None)
    if verdict == READY:
        return None
    topic = resources.CSVS.topic(target.namespace, name)
    return waiting(Reason.NOT_READY, verdict.message, topic, subject=subject)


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
        return _matches(wanted, state) and seems_met(manifest, state)

    done = Outcome(State.UNCHANGED, Reason.ALREADY_EXISTS, f"{search.name} matches")
    return soak.remaining(target, found, holds) or done


def _matches(wanted: Json, live: Json) -> bool:
    return not is_terminating(live) and first_mismatch(wanted, live) is None


def _same_again(target: Target, wanted: Json, search: _Search) -> Json | None:
    if not search.name or search.miss:
        return None
    response = target.client.get(target.resource.path(target.namespace, search.name))
    is_done = response.found and _matches(wanted, response.body) and not unmet(target, response.body)
    return response.body if is_done else None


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
                if not (outcome := unmet(target, live)):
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
