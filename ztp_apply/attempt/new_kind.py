"""What a custom kind's CRD says about creating it right now. Decided once per kind."""

import time
from datetime import datetime
from email.utils import parsedate_to_datetime

from ztp_apply.attempt.context import Target
from ztp_apply.kube import paths
from ztp_apply.kube.client import JSON, METADATA, METADATA_LIST
from ztp_apply.objects import Json, condition, entries_at, text_at, title
from ztp_apply.outcome import Outcome, Reason, Topic, waiting
from ztp_apply.rules import olm_webhooks
from ztp_apply.rules.kinds import is_built_in
from ztp_apply.rules.olm_objects import alongside_csvs
from ztp_apply.rules.replies import Reply, classify

_POST_HOLD = 2  # the server sleeps on a POST until the CRD has been established for this long
_ADMISSION = "admissionregistration.k8s.io/v1"


def clear_kind(target: Target) -> float | Outcome:
    """A wait for the operator's webhook, or else the monotonic time until which the server holds POSTs."""
    if is_built_in(target.manifest.group_kind.group):
        return 0.0
    return target.context.once(target.resource, lambda: _examine(target))


def _examine(target: Target) -> float | Outcome:
    path = paths.CRDS.path(name=f"{target.resource.plural}.{target.manifest.group_kind.group}")
    # A whole CRD can be a megabyte, and only a brand-new one has anything of use beyond its metadata.
    is_new = target.context.cluster.discovery.arrived_late(target.resource.api_version, target.manifest.kind)
    crd = target.client.get(path, accept=JSON if is_new else METADATA)
    holds_for_webhooks = target.context.settings.wait_for_webhooks
    if not crd.ok:
        return (
            classify(crd)
            if holds_for_webhooks and not (crd.not_found or target.context.is_off_limits(crd))
            else 0.0
        )
    for namespace, name in alongside_csvs(crd.body) if holds_for_webhooks else ():
        if hold := _webhook_hold(target, namespace, name):
            return hold
    if not is_new and _age(crd, text_at(crd.body, "metadata", "creationTimestamp")) < _POST_HOLD + 1:
        crd = target.client.get(path)
    age = _age(crd, text_at(condition(crd.body, "Established"), "lastTransitionTime"))
    return time.monotonic() + _POST_HOLD - age


def _age(reply: Reply, timestamp: str) -> float:
    """By the server's clock, which the Date header gives in whole seconds and ours may refine."""
    try:
        served_at = parsedate_to_datetime(reply.date).timestamp()
        now = time.time() if 0 <= time.time() - served_at < 1.5 else served_at
        return max(0, now - datetime.fromisoformat(timestamp).timestamp())
    except ValueError:
        return float("inf")


def _webhook_hold(target: Target, namespace: str, name: str) -> Outcome | None:
    csv = target.client.get(paths.CSVS.path(namespace, name))
    if not csv.ok:
        return None if csv.not_found or target.context.is_off_limits(csv) else classify(csv)
    group, version = target.resource.api_version.split("/")
    for definition in olm_webhooks.expected_webhooks(csv.body, group, version, target.resource.plural):
        configurations = paths.Resource(_ADMISSION, olm_webhooks.CONFIGURATIONS[definition["type"]], False)
        selector = {"labelSelector": f"olm.owner={name},olm.owner.namespace={namespace}"}
        owned = target.client.list(configurations.collection, selector, METADATA_LIST)
        if not owned.ok and owned.status != 400 and not target.context.is_off_limits(owned):
            return classify(owned)
        if not olm_webhooks.is_registered(definition, entries_at(owned.body, "items")):
            return _held(target, (namespace, name), definition, configurations.topic())
    return None


def _held(target: Target, csv: tuple[str, str], definition: Json, registration: Topic) -> Outcome:
    webhook = text_at(definition, "generateName")
    message = f"held until {title('ClusterServiceVersion', *csv)} has registered its webhook {webhook}"
    subject = target.subject(csv=csv)._replace(namespace="")
    return waiting(
        Reason.WEBHOOK_NOT_REGISTERED, message, paths.CSVS.topic(*csv), registration, subject=subject
    )
