"""ZTP_APPROVE_INSTALL_PLANS: approves the first install of a payload's Subscription."""

import logging

from ztp_apply.kube.client import METADATA_LIST
from ztp_apply.kube.rules import writes
from ztp_apply.kube.rules.replies import classify
from ztp_apply.kube.transport import JSON
from ztp_apply.model.objects import SUBSCRIPTION, Json, listing, name_of, text_at, title
from ztp_apply.model.options import Management
from ztp_apply.model.outcome import Outcome, Reason, waiting
from ztp_apply.olm import resources
from ztp_apply.olm.rules import facts as olm
from ztp_apply.olm.rules.approval import Action, NamespaceView, decide
from ztp_apply.payload.manifest import Manifest
from ztp_apply.target.act import carry_out
from ztp_apply.target.context import Context
from ztp_apply.target.target import Target
from ztp_apply.target.version_gate import outside_version_range

log = logging.getLogger(__name__)


def approve_first_install(target: Target, subscription: Json) -> Outcome | None:
    """None once there is nothing (more) to approve."""
    if text_at(subscription, "status", "installedCSV"):
        return None
    view = _view(target)
    if not isinstance(view, NamespaceView):
        return view
    subscription = next((s for s in view.subscriptions if name_of(s) == target.manifest.name), subscription)
    decision = decide(subscription, view)
    topics = [
        resource.topic(target.namespace)
        for resource in (resources.SUBSCRIPTIONS, resources.INSTALL_PLANS, resources.CSVS)
    ]
    if decision.action is Action.WAIT:
        subject = target.subject(subscription=target.manifest.name)
        return waiting(Reason.SUBSCRIPTION_PENDING, decision.message, *topics, subject=subject)
    if decision.action is Action.REFUSE:
        return waiting(Reason.APPROVAL_REFUSED, decision.message, *topics)
    return _approve(target, decision.plan) if decision.plan else None


def _approve(target: Target, plan: Json) -> Outcome | None:
    plan_title = title("InstallPlan", target.namespace, name_of(plan))
    checked_version = text_at(plan, "metadata", "resourceVersion")
    patch = {"metadata": {"resourceVersion": checked_version}, "spec": {"approved": True}}
    write = writes.merge_patch(resources.INSTALL_PLANS.path(target.namespace, name_of(plan)), patch)
    reply = carry_out(target, write, f"the approval of {plan_title} is still due")
    if isinstance(reply, Outcome):
        return reply
    if not reply.ok:
        return classify(reply)
    verb = "would approve" if target.history.was_rehearsed else "approved"
    log.info("%s %s, which installs %s", verb, plan_title, listing(olm.planned_csvs(plan)))
    return None


def _view(target: Target) -> NamespaceView | Outcome | None:
    """Read afresh, with the CSVs last: an approval must not rest on a cache. None without the right to."""
    found = []
    for resource, accept in (
        (resources.SUBSCRIPTIONS, JSON),
        (resources.INSTALL_PLANS, JSON),
        (resources.CSVS, METADATA_LIST),
    ):
        look = target.client.list(resource.path(target.namespace), accept=accept)
        if not look.found:
            return look.wait() if look.unknown else None
        found.append(look.items)
    own = _payload_subscriptions(target.context, target.namespace)
    has_manual = any(olm.is_manual(manifest.body()) for manifest in own)
    return NamespaceView(
        found[0], found[1], found[2], frozenset(manifest.name for manifest in own), has_manual
    )


def _payload_subscriptions(context: Context, namespace: str) -> list[Manifest]:
    return [
        manifest
        for manifest in context.payload.manifests
        if manifest.group_kind == SUBSCRIPTION
        and (manifest.namespace or context.settings.namespace) == namespace
        and manifest.options.management is Management.MANAGED
        and not manifest.verdict
        and not outside_version_range(context, manifest)
    ]
