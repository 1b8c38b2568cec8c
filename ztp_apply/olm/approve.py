"""ZTP_APPROVE_INSTALL_PLANS: approves the first install of a payload's Subscription."""

from ztp_apply.kube import paths
from ztp_apply.kube.client import JSON, METADATA_LIST
from ztp_apply.kube.rules.replies import classify
from ztp_apply.model.objects import SUBSCRIPTION, Json, entries_at, listing, name_of, text_at, title
from ztp_apply.model.options import Management
from ztp_apply.model.outcome import Mode, Outcome, Reason, waiting
from ztp_apply.olm.rules import facts as olm
from ztp_apply.olm.rules.approval import Action, NamespaceView, decide
from ztp_apply.payload.manifest import Manifest
from ztp_apply.target.context import Context, Target
from ztp_apply.target.version_gate import outside_version_range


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
        for resource in (paths.SUBSCRIPTIONS, paths.INSTALL_PLANS, paths.CSVS)
    ]
    if decision.action is Action.WAIT:
        subject = target.subject(subscription=target.manifest.name)
        return waiting(Reason.SUBSCRIPTION_PENDING, decision.message, *topics, subject=subject)
    if decision.action is Action.REFUSE:
        return waiting(Reason.APPROVAL_REFUSED, decision.message, *topics)
    return _approve(target, decision.plan) if decision.plan else None


def _approve(target: Target, plan: Json) -> Outcome | None:
    plan_title = title("InstallPlan", target.namespace, name_of(plan))
    if target.context.mode is Mode.LOOK:
        return waiting(Reason.APPROVAL_REQUIRED, f"the approval of {plan_title} is still due")
    checked_version = text_at(plan, "metadata", "resourceVersion")
    patch = {"metadata": {"resourceVersion": checked_version}, "spec": {"approved": True}}
    reply = target.client.merge_patch(paths.INSTALL_PLANS.path(target.namespace, name_of(plan)), patch)
    if not reply.ok:
        return classify(reply)
    target.warnings.append(f"approved {plan_title}, which installs {listing(olm.planned_csvs(plan))}")
    return None


def _view(target: Target) -> NamespaceView | Outcome | None:
    """Read afresh, with the CSVs last: an approval must not rest on a cache. None without the right to."""
    found = []
    for resource, accept in (
        (paths.SUBSCRIPTIONS, JSON),
        (paths.INSTALL_PLANS, JSON),
        (paths.CSVS, METADATA_LIST),
    ):
        reply = target.client.list(resource.path(target.namespace), accept=accept)
        if not reply.ok:
            return None if target.context.is_off_limits(reply) else classify(reply)
        found.append(entries_at(reply.body, "items"))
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
