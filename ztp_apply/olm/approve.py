"""Approves the first install of a payload's Subscription, and with ztp-apply/approve its upgrades."""

import logging

from ztp_apply.kube import paths
from ztp_apply.kube.client import METADATA_LIST
from ztp_apply.kube.rules import writes
from ztp_apply.kube.rules.replies import Response, outcome_of, reason_for
from ztp_apply.model.objects import SUBSCRIPTION, Json, listing, name_of, resource_version_of, text_at
from ztp_apply.model.outcome import Outcome, Reason, waiting
from ztp_apply.olm import resources
from ztp_apply.olm.rules import facts as olm
from ztp_apply.olm.rules.approval import Action, NamespaceView, Pin, decide
from ztp_apply.state.context import Context, for_this_version
from ztp_apply.state.target import Target, send

log = logging.getLogger(__name__)


def approve_plan(target: Target, subscription: Json) -> Outcome | None:
    """None once there is nothing (more) that the Job may approve."""
    installed, may_upgrade = olm.installed_csv_of(subscription), target.manifest.options.approves_upgrades
    if not (may_upgrade or target.context.settings.approve_install_plans):
        return None
    if installed and not (may_upgrade and olm.current_csv_of(subscription) not in ("", installed)):
        return None
    view = _view(target, subscription)
    if not isinstance(view, NamespaceView):
        return view
    subscription = next((s for s in view.subscriptions if name_of(s) == target.manifest.name), subscription)
    decision = decide(subscription, view)
    topics = [
        resource.topic(target.namespace)
        for resource in (resources.SUBSCRIPTIONS, resources.INSTALL_PLANS, paths.CSVS)
    ]
    if decision.action is Action.WAIT:
        subject = target.subject(subscription=target.manifest.name)
        return waiting(Reason.SUBSCRIPTION_PENDING, decision.message, *topics, subject=subject)
    if decision.action is Action.REFUSE:
        return waiting(Reason.APPROVAL_REFUSED, decision.message, *topics)
    return _approve(target, decision.plan) if decision.plan else None


def _approve(target: Target, plan: Json) -> Outcome | None:
    checked_version = resource_version_of(plan)
    patch = {"metadata": {"resourceVersion": checked_version}, "spec": {"approved": True}}
    write = writes.merge_patch(resources.INSTALL_PLANS.path(target.namespace, name_of(plan)), patch)
    reply = send(target, write, f"the approval of {olm.plan_title(plan)} is still due")
    if isinstance(reply, Outcome):
        return reply
    answer = target.client.classify(write.method, write.path, reply)
    if reply.ok:
        verb = "would approve" if target.state.was_dry_run else "approved"
        log.info("%s %s, which installs %s", verb, olm.plan_title(plan), listing(olm.planned_csvs(plan)))
        return None
    if reason_for(reply) is not Reason.FORBIDDEN:
        return outcome_of(reply)
    return _without_an_answer(target, answer, is_manual=True)


def _view(target: Target, subscription: Json) -> NamespaceView | Outcome | None:
    """Read afresh, with the CSVs last: an approval must not rest on a cache. None if none is to be made."""
    context, client, namespace = target.context, target.client, target.namespace
    manifests = for_this_version(context, context.plan.wanted(SUBSCRIPTION))
    if isinstance(manifests, Outcome):
        return manifests
    own = [manifest for manifest in manifests if context.plan.namespace_of(manifest) == namespace]
    declares_manual = any(olm.is_manual(manifest.body()) for manifest in own)

    subscriptions = client.list(resources.SUBSCRIPTIONS.path(namespace))
    if not subscriptions.found:
        return _without_an_answer(target, subscriptions, declares_manual or olm.is_manual(subscription))
    if not declares_manual and not any(map(olm.is_manual, subscriptions.items)):
        return None
    plans = client.list(resources.INSTALL_PLANS.path(namespace))
    if not plans.found:
        return _without_an_answer(target, plans, is_manual=True)
    csvs = client.list(paths.CSVS.path(namespace), accept=METADATA_LIST)
    if not csvs.found:
        return _without_an_answer(target, csvs, is_manual=True)
    names = frozenset(manifest.name for manifest in own)
    pins = context.cache.get("pins", lambda: _pins(context))
    if isinstance(pins, Outcome):
        return pins
    upgradable = frozenset(manifest.name for manifest in own if manifest.options.approves_upgrades)
    return NamespaceView(
        subscriptions.items, plans.items, csvs.items, names, declares_manual, pins, upgradable
    )


def _without_an_answer(target: Target, response: Response, is_manual: bool) -> Outcome | None:
    """A missing right is a warning: the Subscription itself is in place, as the payload asks."""
    if not response.denied:
        return response.wait()
    if is_manual:
        message = (
            f"its InstallPlan needs approval, which the Job has no right to give: {response.reply.message}"
        )
        target.warn(Reason.APPROVAL_REQUIRED, message)
    return None


def _pins(context: Context) -> tuple[Pin, ...] | Outcome:
    """A Subscription that is refused or left to others still says which version is meant."""
    subscriptions = (m for m in context.plan.manifests if m.group_kind == SUBSCRIPTION)
    manifests = for_this_version(context, [m for m in subscriptions if not m.options.deletes])
    if isinstance(manifests, Outcome):
        return manifests
    pins = []
    for manifest in manifests:
        body = manifest.body()
        if csv := text_at(body, "spec", "startingCSV"):
            pins.append(Pin(*context.plan.key_of(manifest), olm.package_of(body), csv))
    return tuple(pins)
