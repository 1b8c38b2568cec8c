"""Delays the create of a custom resource until its operator's admission webhook is registered.

OLM serves a CRD seconds before it registers the webhook, and a resource that is created in that gap is
neither validated nor defaulted. The CRD's annotations name the CSVs that came with it, and each CSV declares
its webhooks, so the create waits for those. If the CRD was there before its operator, the create first
waits for the Subscriptions that may bring one. Once the webhook is registered, the API server itself refuses
creates until it serves, and `requeue_on_webhook_change` has them tried again at the right moment.
"""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from math import inf

from ztp_apply.kube import paths
from ztp_apply.kube.client import METADATA_LIST
from ztp_apply.kube.rules.replies import Denied
from ztp_apply.model import kinds, objects
from ztp_apply.model.objects import Json, Key, namespace_of
from ztp_apply.model.outcome import Blocked, Mode, Outcome, Reason, Topic, waiting
from ztp_apply.olm.reader import OlmReader, install_topics
from ztp_apply.olm.rules import facts as olm
from ztp_apply.olm.rules.providers import Arrival, Link, arrivals, will_get_its_csv
from ztp_apply.olm.rules.subscriptions import IN_PROGRESS, OlmView, title_of, why_unfinished
from ztp_apply.state.target import Target

_ADMISSION = "admissionregistration.k8s.io/v1"
_LONGEST_GUESS = 60  # A Subscription may delay a create for this many seconds without evidence.

# An endpoint is announced a moment before the node routes to it, so quick tries follow each change.
_QUICK_FOR = 1.5
_QUICK_PAUSE = 0.2


def await_webhooks(target: Target, crd: Json) -> None:
    """Raise Blocked while a webhook for this resource is still to come, if the Job may read OLM."""
    context = target.context
    until = [paths.CRDS.topic(name=objects.name_of(crd))]
    operators = context.cache.get(("operators", target.resource), partial(_operators, target, crd), until)
    if operators is not None and _may_get_an_operator(target, crd, operators):
        key = "arrivals", target.resource, target.namespace, context.plan.wave_of(target.manifest)
        context.cache.get(key, partial(_await_arrivals, target, crd, operators), until)


def _operators(target: Target, crd: Json) -> list[Json] | None:
    """Wait for the webhooks of the CSVs that the CRD names, and return those CSVs, or None if denied."""
    with suppress(Denied):
        named = (_csv(target, key) for key in olm.alongside_csvs(crd))
        csvs = [csv for csv in named if csv]
        for csv in csvs:
            _await_webhooks_of(target, csv)
        return csvs
    return None


def _csv(target: Target, key: Key) -> Json | None:
    """Return a CSV unless it is retired. An absence is asked afresh, as its event may be behind the CRD's."""
    reader = OlmReader(target.context)
    csv = reader.csv(*key) or reader.read_csv(*key)
    return None if csv is None or olm.is_retired(csv) else csv


def _await_webhooks_of(target: Target, csv: Json) -> None:
    """Raise Blocked until this CSV's webhooks for the resource would see its create."""
    group, version = target.resource.api_version.split("/")
    for definition in olm.expected_webhooks(csv, group, version, target.resource.plural):
        webhook = objects.text_at(definition, "generateName")
        if olm.is_skipped_while_down(definition):
            raise _held(target, csv, f"has succeeded, as its webhook {webhook} is skipped while it is down")
        configurations = paths.Resource(_ADMISSION, olm.CONFIGURATIONS[definition["type"]], False)
        selector = f"olm.owner={objects.name_of(csv)},olm.owner.namespace={namespace_of(csv)}"
        owned = target.client.get(configurations.collection, {"labelSelector": selector}, METADATA_LIST)
        if owned.unknown and owned.reply.status != 400:  # A 400 says that the name is no label value.
            raise owned.error()
        if not olm.is_registered(definition, owned.items if owned.found else []):
            raise _held(target, csv, f"has registered its webhook {webhook}", configurations.topic())


def _held(target: Target, csv: Json, until: str, *topics: Topic) -> Blocked:
    """Return the wait for a CSV. `until` completes the message."""
    key = objects.key_of(csv)
    message = f"held until {objects.title('ClusterServiceVersion', *key)} {until}"
    subject = target.subject(csv=key)._replace(namespace="")
    topics = paths.CSVS.topic(*key), *topics
    return Blocked(waiting(Reason.WEBHOOK_NOT_REGISTERED, message, *topics, subject=subject))


# The CRD can be there before its operator: an earlier install has left it, or someone has applied it.


def _may_get_an_operator(target: Target, crd: Json, operators: list[Json]) -> bool:
    """Return True if an operator may yet come for this CRD. It costs no request, as every kind asks."""
    subscriptions = target.context.plan.wanted(objects.SUBSCRIPTION)
    if operators:  # the webhook of an install elsewhere may cover only that one's namespaces
        is_subscribed = target.namespace in map(target.context.plan.namespace_of, subscriptions)
        return is_subscribed and target.namespace not in map(namespace_of, operators)
    if olm.has_marks_of_olm(crd):
        return True
    return bool(subscriptions) and kinds.capability_for(target.manifest.group_kind) is None


def _await_arrivals(target: Target, crd: Json, operators: list[Json]) -> None:
    """Wait for each Subscription, on the cluster or still to be created, that may bring the operator."""

    def is_another_install(subscription: Json) -> bool:
        is_same = (olm.belongs_to_package(csv, olm.package_of(subscription)) for csv in operators)
        return namespace_of(subscription) == target.namespace and any(is_same)

    coming = _coming(target)
    with suppress(Denied):
        view = OlmReader(target.context).view()
        if view:
            unwritten = (s for key, s in coming.items() if key not in view.subscriptions)
            known = chain(view.subscriptions.values(), unwritten)
            subscriptions = (s for s in known if not operators or is_another_install(s))
            for arrival in arrivals(crd, target.manifest.group_kind, target.namespace, subscriptions, view):
                _await_arrival(target, arrival, view)


def _await_arrival(target: Target, arrival: Arrival, view: OlmView) -> None:
    """Raise Blocked until it is known whether this Subscription brings a webhook, and then for that."""
    namespace, name = arrival.key
    csv = _csv(target, (namespace, arrival.csv)) if arrival.csv else None
    if csv:
        _await_webhooks_of(target, csv)
        return
    if not will_get_its_csv(arrival.subscription, view):
        return
    topics = install_topics(namespace)
    whose = title_of(arrival.subscription)
    if arrival.link is not Link.POSSIBLE and arrival.key in view.subscriptions:
        message = f"held until the CSV of {whose} shows whether it has a webhook for this kind"
        subject = target.subject(subscription=name)._replace(namespace=namespace)
        raise Blocked(waiting(Reason.WEBHOOK_NOT_REGISTERED, message, *topics, subject=subject))
    if arrival.link is Link.POSSIBLE and _is_stuck(target, arrival.subscription, view):
        return
    end = target.context.deadline(("webhook", arrival.key), _LONGEST_GUESS)
    if target.context.loop.now() < end:
        message = f"held for up to {_LONGEST_GUESS}s, in case {whose} brings a webhook for this kind"
        raise Blocked(waiting(Reason.WEBHOOK_NOT_REGISTERED, message, *topics, retry_by=end))


def _is_stuck(target: Target, subscription: Json, view: OlmView) -> bool:
    """Return True if the Subscription cannot install, and the payload does not bring what it lacks."""
    context = target.context
    cause = why_unfinished(subscription, view)
    if cause is None or cause.reason in IN_PROGRESS:
        return False
    if cause.reason is Reason.OPERATOR_GROUP_MISSING:
        groups = context.plan.wanted(objects.OPERATOR_GROUP)
        return namespace_of(subscription) not in map(context.plan.namespace_of, groups)
    catalogs = context.plan.wanted(objects.CATALOG_SOURCE)
    return olm.catalog_of(subscription) not in (context.plan.key_of(catalog) for catalog in catalogs)


def _coming(target: Target) -> dict[Key, Json]:
    """Return the Subscriptions that this run creates no later than the resource's wave."""
    context = target.context
    plan = context.plan
    declared = plan.wanted(objects.SUBSCRIPTION) if context.mode is Mode.APPLY else []
    return {
        plan.key_of(m): objects.with_metadata(m.body(), namespace=plan.namespace_of(m))
        for m in context.for_this_version(declared)
        if plan.wave_of(m) <= plan.wave_of(target.manifest)
    }


def requeue_on_webhook_change(target: Target, outcome: Outcome, crd: Json) -> Outcome:
    """Return the wait of a request that a webhook refused, woken by its operator's CSV or endpoints.

    Some operators make their own default a second after their webhook serves, so a backoff loses the race.
    """
    context = target.context
    operators = {namespace for namespace, _ in olm.alongside_csvs(crd)}
    services = {outcome.webhook_namespace} if outcome.webhook_namespace else set()
    topics = [paths.ENDPOINT_SLICES.topic(namespace) for namespace in sorted(services | operators)]
    with suppress(Blocked):
        if services - operators and OlmReader(context).olm_is_served():
            operators |= services
    topics += [paths.CSVS.topic(namespace) for namespace in sorted(operators)]
    now = context.loop.now()
    if max(map(context.cache.changed_at, topics), default=-inf) > now - _QUICK_FOR:
        outcome = replace(outcome, retry_by=min(outcome.retry_by, now + _QUICK_PAUSE))
    return replace(outcome, topics=(*outcome.topics, *topics))
