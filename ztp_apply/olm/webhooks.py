"""Operators' admission webhooks: a create waits until OLM has registered one, and until that serves."""

from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import TypeVar

from ztp_apply.kube import paths
from ztp_apply.kube.client import METADATA_LIST
from ztp_apply.model.objects import (
    OPERATOR_GROUP,
    SUBSCRIPTION,
    Json,
    Key,
    key_of,
    name_of,
    namespace_of,
    text_at,
    title,
    with_metadata,
)
from ztp_apply.model.outcome import Mode, Outcome, Reason, State, Topic, waiting
from ztp_apply.olm import declared, resources
from ztp_apply.olm.reader import NoAnswerError, reader_of
from ztp_apply.olm.rules import diagnosis, facts
from ztp_apply.olm.rules import facts as olm
from ztp_apply.olm.rules.facts import service_namespace
from ztp_apply.olm.rules.providers import Arrival, Link, arrivals, will_get_its_csv
from ztp_apply.olm.rules.subscriptions import IN_PROGRESS, OlmView, title_of, why_unfinished
from ztp_apply.state.context import Context
from ztp_apply.state.target import Target

T = TypeVar("T")

_ADMISSION = "admissionregistration.k8s.io/v1"
_LONGEST_GUESS = 60  # seconds for which a Subscription may hold a create without evidence

# An endpoint is announced a moment before the node routes to it, so quick tries follow each change.
_QUICK_FOR, _QUICK_PAUSE = 1.5, 0.2
_COLLECTIONS = (resources.CSVS.collection, resources.ENDPOINT_SLICES.collection)
_CONVERSION = "(conversion)"


def webhook_hold(target: Target, crd: Json) -> Outcome | None:
    def once(question: Hashable, ask: Callable[[], T | Outcome]) -> T | Outcome | None:
        return target.context.once(
            question, partial(_unless_denied, ask), paths.CRDS.topic(name=name_of(crd))
        )

    operators = once(("operators", target.resource), partial(_operators, target, crd))
    if operators is None or isinstance(operators, Outcome):
        return operators
    if not _may_get_an_operator(target, crd, operators):
        return None
    wave = target.manifest.wave if target.context.settings.waves else 0
    question = "arrivals", target.resource, target.namespace, wave
    return once(question, partial(_await_arrivals, target, crd, operators))


def _unless_denied(ask: Callable[[], T]) -> T | Outcome | None:
    """Without the right to read OLM there is no hold."""
    try:
        return ask()
    except NoAnswerError as error:
        return None if error.response.denied else error.response.wait()


def _operators(target: Target, crd: Json) -> list[Json] | Outcome:
    """The CSVs that the CRD names, once none of them calls for a hold."""
    csvs = [csv for key in olm.alongside_csvs(crd) if (csv := _csv(target, key))]
    for csv in csvs:
        if hold := _await_webhooks(target, csv):
            return hold
    return csvs


def _csv(target: Target, key: Key) -> Json | None:
    """An absence is asked about afresh, as the CSV's event may be behind the CRD's."""
    csv = reader_of(target.context).csv(*key, trust_absence=False)
    if csv is None or facts.is_retired(csv):
        return None
    operator_namespaces(target).add(key[0])
    return csv


def _await_webhooks(target: Target, csv: Json) -> Outcome | None:
    group, version = target.resource.api_version.split("/")
    for definition in facts.expected_webhooks(csv, group, version, target.resource.plural):
        webhook = text_at(definition, "generateName")
        if facts.is_skipped_while_down(definition):
            return _held(target, csv, f"has succeeded, as its webhook {webhook} is skipped while it is down")
        configurations = paths.Resource(_ADMISSION, facts.CONFIGURATIONS[definition["type"]], False)
        selector = {"labelSelector": f"olm.owner={name_of(csv)},olm.owner.namespace={namespace_of(csv)}"}
        owned = target.client.list(configurations.collection, selector, METADATA_LIST)
        if owned.unknown and owned.reply.status != 400:  # a name that is no label value
            return owned.wait()
        if not facts.is_registered(definition, owned.items if owned.found else []):
            return _held(target, csv, f"has registered its webhook {webhook}", configurations.topic())
    return None


def _held(target: Target, csv: Json, until: str, *topics: Topic) -> Outcome:
    key = key_of(csv)
    message = f"held until {title('ClusterServiceVersion', *key)} {until}"
    subject = target.subject(csv=key)._replace(namespace="")
    return waiting(
        Reason.WEBHOOK_NOT_REGISTERED, message, resources.CSVS.topic(*key), *topics, subject=subject
    )


# The CRD can be there before its operator: an earlier install has left it, or someone has applied it.


def _may_get_an_operator(target: Target, crd: Json, operators: list[Json]) -> bool:
    """Decided without a request, as it is asked of every custom kind."""
    subscriptions = declared.in_payload(target.context, SUBSCRIPTION)
    if operators:  # the webhook of an install elsewhere may cover only that one's namespaces
        return target.namespace not in map(namespace_of, operators) and any(
            target.context.namespace_for(manifest) == target.namespace for manifest in subscriptions
        )
    if olm.has_marks_of_olm(crd):
        return True
    return bool(subscriptions) and not diagnosis.is_platforms(target.manifest.group_kind)


def _await_arrivals(target: Target, crd: Json, operators: list[Json]) -> Outcome | None:
    coming = _coming(target)
    if isinstance(coming, Outcome):
        return coming
    if (view := reader_of(target.context).view()) is None:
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
        if hold := _await_arrival(target, arrival, view):
            return hold
    return None


def _await_arrival(target: Target, arrival: Arrival, view: OlmView) -> Outcome | None:
    namespace, name = arrival.key
    if arrival.csv and (csv := _csv(target, (namespace, arrival.csv))):
        return _await_webhooks(target, csv)
    if not will_get_its_csv(arrival.subscription, view):
        return None
    topics = [r.topic(namespace) for r in (resources.SUBSCRIPTIONS, resources.INSTALL_PLANS, resources.CSVS)]
    whose = title_of(arrival.subscription)
    if arrival.link is not Link.POSSIBLE and arrival.key in view.subscriptions:
        message = f"held until the CSV of {whose} shows whether it has a webhook for this kind"
        subject = target.subject(subscription=name)._replace(namespace=namespace)
        return waiting(Reason.WEBHOOK_NOT_REGISTERED, message, *topics, subject=subject)
    if arrival.link is Link.POSSIBLE and _is_stuck(target, arrival.subscription, view):
        return None
    now = target.context.loop.now()
    ends_at = target.context.shared(("guess", arrival.key), lambda: now + _LONGEST_GUESS)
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
        groups = declared.in_payload(context, OPERATOR_GROUP)
        return namespace_of(subscription) not in map(context.namespace_for, groups)
    catalogs = declared.in_payload(context, resources.CATALOG_SOURCE)
    return olm.catalog_of(subscription) not in (declared.key_of(context, catalog) for catalog in catalogs)


def _coming(target: Target) -> dict[Key, Json] | Outcome:
    """The Subscriptions that this run creates no later than the resource. A later wave's would never come."""
    context = target.context
    manifests = declared.for_this_cluster(context, SUBSCRIPTION) if context.mode is Mode.APPLY else []
    if isinstance(manifests, Outcome):
        return manifests
    return {
        declared.key_of(context, m): with_metadata(m.body(), namespace=context.namespace_for(m))
        for m in manifests
        if not context.settings.waves or m.wave <= target.manifest.wave
    }


def operator_namespaces(target: Target) -> set[str]:
    """Where the webhook hold has seen an operator of this kind."""
    return target.context.shared(("operator namespaces", target.resource), set)


def requeue_on_webhook_change(target: Target, outcome: Outcome) -> Outcome:
    """The same outcome, with topics beside its backoff if a webhook is in the way."""
    is_uncallable = outcome.reason is Reason.WEBHOOK_UNAVAILABLE
    is_denied = outcome.reason is Reason.ADMISSION_DENIED and outcome.message.startswith("admission webhook")
    if outcome.state is not State.WAITING or not (is_uncallable or is_denied):
        return outcome
    operators = operator_namespaces(target).copy()
    services = {service_namespace(outcome.message)} - {""} if is_uncallable else set()
    topics = [resources.ENDPOINT_SLICES.topic(namespace) for namespace in sorted(services | operators)]
    with suppress(NoAnswerError):
        if services - operators and reader_of(target.context).olm_is_served():
            operators |= services
    topics += [resources.CSVS.topic(namespace) for namespace in sorted(operators)]

    subject = outcome.subject
    if subject and not subject.webhook:  # without a name, the diagnosis would take the kind for missing
        subject = subject._replace(webhook=_CONVERSION)
    if _changed_just_now(target.context, topics):
        outcome = replace(outcome, retry_by=min(outcome.retry_by, target.context.loop.now() + _QUICK_PAUSE))
    return replace(outcome, topics=(*outcome.topics, *topics), subject=subject)


def _changed_just_now(context: Context, topics: list[Topic]) -> bool:
    def listen() -> dict[Topic, float]:
        changed_at: dict[Topic, float] = {}

        def on_event(topic: Topic) -> None:
            if topic.name and topic.collection in _COLLECTIONS:
                changed_at[topic._replace(name="")] = context.loop.now()

        context.cluster.watches.listeners.append(on_event)
        return changed_at

    changed_at, since = context.shared("webhook changes", listen), context.loop.now() - _QUICK_FOR
    return any(changed_at.get(topic, since) > since for topic in topics)
