"""Approves the first install of a payload's Subscription, and with ztp-apply/approve its upgrades."""

import logging
from collections.abc import Iterator

from ztp_apply.kube import paths
from ztp_apply.kube.client import METADATA_LIST
from ztp_apply.kube.rules import writes
from ztp_apply.kube.rules.replies import Denied, outcome_of, reason_for
from ztp_apply.model.objects import SUBSCRIPTION, Json, listing, name_of, resource_version_of, text_at
from ztp_apply.model.outcome import Blocked, Reason, waiting
from ztp_apply.olm.reader import install_topics
from ztp_apply.olm.rules import facts as olm
from ztp_apply.olm.rules.approval import Action, Decision, NamespaceView, Pin, decide
from ztp_apply.payload.manifest import Manifest
from ztp_apply.state.context import Context
from ztp_apply.state.target import Target

log = logging.getLogger(__name__)


def approve_plan(target: Target, subscription: Json) -> None:
    """Returns once there is nothing (more) that the Job may approve."""
    context, namespace = target.context, target.namespace
    installed, may_upgrade = olm.installed_csv_of(subscription), target.manifest.options.approves_upgrades
    if not (may_upgrade or context.settings.approve_install_plans):
        return
    if installed and not (may_upgrade and olm.current_csv_of(subscription) not in ("", installed)):
        return
    declared = context.for_this_version(context.plan.wanted(SUBSCRIPTION))
    own = [manifest for manifest in declared if context.plan.namespace_of(manifest) == namespace]
    is_manual = olm.is_manual(subscription) or any(olm.is_manual(manifest.body()) for manifest in own)
    pins = context.cache.get("pins", lambda: tuple(_pins(context)))
    try:  # all is read afresh, with the CSVs last: an approval must not rest on a cache
        neighbours = list(target.client.items(paths.SUBSCRIPTIONS.path(namespace)))
        if is_manual := is_manual or any(map(olm.is_manual, neighbours)):
            subscription = next((s for s in neighbours if name_of(s) == target.manifest.name), subscription)
            _act(target, decide(subscription, _view(target, own, neighbours, pins)))
    except Denied as denial:  # only a warning: the Subscription itself is in place, as the payload asks
        if is_manual:
            message = "its InstallPlan needs approval, which the Job has no right to give"
            target.warn(Reason.APPROVAL_REQUIRED, f"{message}: {denial.outcome.message}")


def _view(
    target: Target, own: list[Manifest], subscriptions: list[Json], pins: tuple[Pin, ...]
) -> NamespaceView:
    namespace = target.namespace
    return NamespaceView(
        subscriptions,
        list(target.client.items(paths.INSTALL_PLANS.path(namespace))),
        list(target.client.items(paths.CSVS.path(namespace), accept=METADATA_LIST)),
        frozenset(manifest.name for manifest in own),
        any(olm.is_manual(manifest.body()) for manifest in own),
        pins,
        frozenset(manifest.name for manifest in own if manifest.options.approves_upgrades),
    )


def _pins(context: Context) -> Iterator[Pin]:
    """A Subscription that is refused or left to others still says which version is meant."""
    subscriptions = (m for m in context.plan.manifests if m.group_kind == SUBSCRIPTION)
    for manifest in context.for_this_version(m for m in subscriptions if not m.options.deletes):
        if csv := text_at(body := manifest.body(), "spec", "startingCSV"):
            yield Pin(*context.plan.key_of(manifest), olm.package_of(body), csv)


def _act(target: Target, decision: Decision) -> None:
    topics = install_topics(target.namespace)
    if decision.action is Action.WAIT:
        subject = target.subject(subscription=target.manifest.name)
        raise Blocked(waiting(Reason.SUBSCRIPTION_PENDING, decision.message, *topics, subject=subject))
    if decision.action is Action.REFUSE:
        raise Blocked(waiting(Reason.APPROVAL_REFUSED, decision.message, *topics))
    if plan := decision.plan:
        patch = {"metadata": {"resourceVersion": resource_version_of(plan)}, "spec": {"approved": True}}
        write = writes.merge_patch(paths.INSTALL_PLANS.path(target.namespace, name_of(plan)), patch)
        reply = target.send(write, f"the approval of {olm.plan_title(plan)} is still due")
        response = target.client.classify(write.method, write.path, reply)
        if not reply.ok:
            raise response.error() if reason_for(reply) is Reason.FORBIDDEN else Blocked(outcome_of(reply))
        verb = "would approve" if target.state.was_dry_run else "approved"
        log.info("%s %s, which installs %s", verb, olm.plan_title(plan), listing(olm.planned_csvs(plan)))
