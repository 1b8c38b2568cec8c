"""What a manifest's `wait` still lacks, on one live object and on those that it depends on."""

from dataclasses import replace

from ztp_apply.done import jobs, node
from ztp_apply.done.renders import MACHINE_CONFIGS, POOLS
from ztp_apply.done.rules import openshift, pools, workloads
from ztp_apply.done.rules.declared import shortfall
from ztp_apply.done.rules.readiness import readiness
from ztp_apply.done.rules.verdict import NOT_OBSERVED, READY, Progress, is_behind
from ztp_apply.kube.paths import Resource
from ztp_apply.model.objects import JOB, POD, SUBSCRIPTION, Json, mapping_at, name_of, text_at
from ztp_apply.model.options import Wait
from ztp_apply.model.outcome import Outcome, Reason, State, Topic, failed, waiting
from ztp_apply.olm import resources
from ztp_apply.payload.manifest import Manifest
from ztp_apply.target.target import Target

_STORAGE_CLASSES = Resource("storage.k8s.io/v1", "storageclasses", namespaced=False)
_THROUGH_POOLS = pools.GENERATORS | {pools.MACHINE_CONFIG}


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
    look = target.client.look(_STORAGE_CLASSES.path(name=storage_class))
    if look.absent:
        message = f"{pending.message}: its StorageClass {storage_class} does not exist yet"
        return waiting(Reason.NOT_READY, message, _STORAGE_CLASSES.topic(name=storage_class))
    if not look.found:
        return look.wait()
    return None if look.body.get("volumeBindingMode") == "WaitForFirstConsumer" else pending


def _csv_of(subscription: Json) -> str:
    # An upgrade that awaits approval does not make the installed version unready.
    return text_at(subscription, "status", "installedCSV") or text_at(subscription, "status", "currentCSV")


def _operator_installed(target: Target, subscription: Json) -> Outcome | None:
    name, subject = _csv_of(subscription), target.subject(subscription=name_of(subscription))
    if not name:
        return waiting(Reason.NOT_READY, "OLM has not chosen its CSV yet", target.topic, subject=subject)
    csv = target.client.look(resources.CSVS.path(target.namespace, name))
    if not (csv.found or csv.absent):
        return csv.wait()
    verdict = openshift.csv_succeeded(name, csv.body if csv.found else None)
    if verdict == READY:
        return None
    topic = resources.CSVS.topic(target.namespace, name)
    return waiting(Reason.NOT_READY, verdict.message, topic, subject=subject)
