"""What a custom kind's CRD says about creating it right now. Decided once per kind."""

import time
from datetime import datetime
from email.utils import parsedate_to_datetime

from ztp_apply.kube import paths
from ztp_apply.kube.client import JSON, METADATA
from ztp_apply.kube.rules.replies import Reply, classify
from ztp_apply.model.kinds import is_built_in
from ztp_apply.model.objects import condition, text_at
from ztp_apply.model.outcome import Outcome
from ztp_apply.olm.webhook_hold import webhook_hold
from ztp_apply.target.context import Target

_POST_HOLD = 2  # the server sleeps on a POST until the CRD has been established for this long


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
    if holds_for_webhooks and (hold := webhook_hold(target, crd.body)):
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
