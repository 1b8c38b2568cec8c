"""Operators' admission webhooks: a create waits until OLM has registered one, and until that serves."""

from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from math import inf
from typing import TypeVar

from ztp_apply.kube import paths
from ztp_apply.kube.client import METADATA_LIST
from ztp_apply.model import kinds, objects
from ztp_apply.model.objects import Json, Key, namespace_of
from ztp_apply.model.outcome import Mode, Outcome, Reason, Topic, waiting
from ztp_apply.olm import resources
from ztp_apply.olm.reader import NoAnswerError, Reader
from ztp_apply.olm.rules import facts as olm
from ztp_apply.olm.rules.providers import Arrival, Link, arrivals, will_get_its_csv
from ztp_apply.olm.rules.subscriptions import IN_PROGRESS, OlmView, title_of, why_unfinished
from ztp_apply.state.context import for_this_version
from ztp_apply.state.target import Target

T = TypeVar("T")

_ADMISSION = "admissionregistration.k8s.io/v1"
_LONGEST_GUESS = 60  # seconds for which a Subscription may delay a create without evidence

# An endpoint is announced a moment before the node routes to it, so quick tries follow each change.
_QUICK_FOR, _QUICK_PAUSE = 1.5, 0.2


def await_webhooks(target: Target, crd: Json) -> Outcome | None:
    def once(question: Hashable, ask: Callable[[], T | Outcome]) -> T | Outcome | None:
        return target.context.cache.get(
            question, partial(_unless_denied, ask), [paths.CRDS.topic(name=objects.name_of(crd))]
        )

    operators = once(("operators", target.resource), partial(_operators, target, crd))
    if operators is None or isinstance(operators, Outcome):
        return operators
    if not _may_get_an_operator(target, crd, operators):
        return None
    wave = target.context.plan.wave_of(target.manifest)
    question = "arrivals", target.resource, target.namespace, wave
    return once(question, partial(_await_arrivals, target, crd, operators))


def _unless_denied(ask: Callable[[], T]) -> T | Outcome | None:
    """Without the right to read OLM nothing is delayed."""
    try:
        return ask()
    except NoAnswerError as error:
        return None if error.response.denied else error.response.wait()


def _operators(target: Target, crd: Json) -> list[Json] | Outcome:
    """The CSVs that the CRD names, once none of them calls for a wait."""
    csvs = [csv for key in olm.alongside_csvs(crd) if (csv := _csv(target, key))]
    for csv in csvs:
        if wait := _await_webhooks(target, csv):
            return wait
    return csvs


def _csv(target: Target, key: Key) -> Json | None:
    """An absence is asked about afresh, as the CSV's event may be behind the CRD's."""
    csv = Reader(target.context).csv(*key, trust_absence=False)
    return None if csv is None or olm.is_retired(csv) else csv


def _await_webhooks(target: Target, csv: Json) -> Outcome | None:
    group, version = target.resource.api_version.split("/")
    for definition in olm.expected_webhooks(csv, group, version, target.resource.plural):
        webhook = objects.text_at(definition, "generateName")
        if olm.is_skipped_while_down(definition):
            return _held(target, csv, f"has succeeded, as its webhook {webhook} is skipped while it is down")
        configurations = paths.Resource(_ADMISSION, olm.CONFIGURATIONS[definition["type"]], False)
        selector = {
            "labelSelector": f"olm.owner={objects.name_of(csv)},olm.owner.namespace={namespace_of(csv)}"
        }
        owned = target.client.list(configurations.collection, selector, METADATA_LIST)
        if owned.unknown and owned.reply.status != 400:  # a name that is no label value
            return owned.wait()
        if not olm.is_registered(definition, owned.items if owned.found else []):
            return _held(target, csv, f"has registered its webhook {webhook}", configurations.topic())
    return None


def _held(target: Target, csv: Json, until: str, *topics: Topic) -> Outcome:
    key = objects.key_of(csv)
    message = f"held until {objects.title('ClusterServiceVersion', *key)} {until}"
    subject = target.subject(csv=key)._replace(namespace="")
    return waiting(Reason.WEBHOOK_NOT_REGISTERED, message, paths.CSVS.topic(*key), *topics, subject=subject)


# The CRD can be there before its operator: an earlier install has left it, or someone has applied it.


def _may_get_an_operator(target: Target, crd: Json, operators: list[Json]) -> bool:
    """Decided without a request, as it is asked of every custom kind."""
    subscriptions = target.context.plan.wanted(objects.SUBSCRIPTION)
    if operators:  # the webhook of an install elsewhere may cover only that one's namespaces
        return target.namespace not in map(namespace_of, operators) and any(
            target.context.plan.namespace_of(manifest) == target.namespace for manifest in subscriptions
        )
    if olm.has_marks_of_olm(crd):
        return True
    return bool(subscriptions) and kinds.capability_for(target.manifest.group_kind) is None


def _await_arrivals(target: Target, crd: Json, operators: list[Json]) -> Outcome | None:
    coming = _coming(target)
    if isinstance(coming, Outcome):
        return coming
    if (view := Reader(target.context).view()) is None:
        return None
    subscriptions: Iterable[Json] = chain(
        view.subscriptions.values(), (s for key, s in coming.items() if key not in view.subscriptions)
    )
    if operators:
        subscriptions = (
            s
            for s in subscriptions
            if namespace_of(s) == target.namespace
            and any(olm.belongs_to_package(csv, olm.package_of(s)) for csv in operators)
        )
    for arrival in arrivals(crd, target.manifest.group_kind, target.namespace, subscriptions, view):
        if wait := _await_arrival(target, arrival, view):
            return wait
    return None


def _await_arrival(target: Target, arrival: Arrival, view: OlmView) -> Outcome | None:
    namespace, name = arrival.key
    if arrival.csv and (csv := _csv(target, (namespace, arrival.csv))):
        return _await_webhooks(target, csv)
    if not will_get_its_csv(arrival.subscription, view):
        return None
    topics = [r.topic(namespace) for r in (resources.SUBSCRIPTIONS, resources.INSTALL_PLANS, paths.CSVS)]
    whose = title_of(arrival.subscription)
    if arrival.link is not Link.POSSIBLE and arrival.key in view.subscriptions:
        message = f"held until the CSV of {whose} shows whether it has a webhook for this kind"
        subject = target.subject(subscription=name)._replace(namespace=namespace)
        return waiting(Reason.WEBHOOK_NOT_REGISTERED, message, *topics, subject=subject)
    if arrival.link is Link.POSSIBLE and _is_stuck(target, arrival.subscription, view):
        return None
    now = target.context.loop.now()
    ends_at = target.context.deadline(("webhook", arrival.key), _LONGEST_GUESS)
    if now >= ends_at:
        return None
    message = f"held for up to {_LONGEST_GUESS}s, in case {whose} brings a webhook for this kind"
    return replace(waiting(Reason.WEBHOOK_NOT_REGISTERED, message, *topics), retry_by=ends_at)


def _is_stuck(target: Target, subscription: Json, view: OlmView) -> bool:
    """Not if it only lacks what the payload is bringing."""
    context, cause = target.context, why_unfinished(subscription, view)
    if cause is None or cause.reason in IN_PROGRESS:
        return False
    if cause.reason is Reason.OPERATOR_GROUP_MISSING:
        groups = context.plan.wanted(objects.OPERATOR_GROUP)
        return namespace_of(subscription) not in map(context.plan.namespace_of, groups)
    catalogs = context.plan.wanted(resources.CATALOG_SOURCE)
    return olm.catalog_of(subscription) not in (context.plan.key_of(catalog) for catalog in catalogs)


def _coming(target: Target) -> dict[Key, Json] | Outcome:
    """The Subscriptions that this run creates no later than the resource. A later wave's would never come."""
    context = target.context
    manifests = (
        for_this_version(context, context.plan.wanted(objects.SUBSCRIPTION))
        if context.mode is Mode.APPLY
        else []
    )
    if isinstance(manifests, Outcome):
        return manifests
    return {
        context.plan.key_of(m): objects.with_metadata(m.body(), namespace=context.plan.namespace_of(m))
        for m in manifests
        if context.plan.wave_of(m) <= context.plan.wave_of(target.manifest)
    }


def requeue_on_webhook_change(target: Target, outcome: Outcome, crd: Json | None) -> Outcome:
    """Has a request that a webhook refused tried again as soon as its operator or its endpoints change.

    Some operators make their own default a second after their webhook serves, so a backoff loses the race.
    """
    context = target.context
    operators = {namespace for namespace, _ in olm.alongside_csvs(crd or {})}
    services = {outcome.webhook_namespace} if outcome.webhook_namespace else set()
    topics = [resources.ENDPOINT_SLICES.topic(namespace) for namespace in sorted(services | operators)]
    with suppress(NoAnswerError):
        if services - operators and Reader(context).olm_is_served():
            operators |= services
    topics += [paths.CSVS.topic(namespace) for namespace in sorted(operators)]
    now = context.loop.now()
    if max(map(context.cache.changed_at, topics), default=-inf) > now - _QUICK_FOR:
        outcome = replace(outcome, retry_by=min(outcome.retry_by, now + _QUICK_PAUSE))
    return replace(outcome, topics=(*outcome.topics, *topics))
