"""Approves the first InstallPlan of a payload's Subscription, and with ztp-apply/approve its upgrades.

Each call reads the Subscription's namespace afresh, lets `rules/approval.py` decide, and approves at most
one plan. The patch carries the plan's resourceVersion, so a plan that has changed since is not approved.
"""

import logging
from dataclasses import dataclass, field

from ztp_apply.kube import paths
from ztp_apply.kube.client import METADATA_LIST
from ztp_apply.kube.rules import writes
from ztp_apply.kube.rules.replies import Denied, outcome_of, reason_for
from ztp_apply.model.objects import SUBSCRIPTION, Json, listing, name_of, resource_version_of, text_at
from ztp_apply.model.outcome import Blocked, Reason, State, Topic, waiting
from ztp_apply.olm.channel_head import follows_channel, require_upgrade_in_channel
from ztp_apply.olm.reader import install_topics, without_bulk
from ztp_apply.olm.rules import facts as olm
from ztp_apply.olm.rules.approval import NO_PLAN_YET, Action, NamespaceView, Pin, decide
from ztp_apply.payload.manifest import Manifest
from ztp_apply.state.context import Context
from ztp_apply.state.target import Target

log = logging.getLogger(__name__)


@dataclass(slots=True)
class _LastApproval:
    plan: Json = field(default_factory=dict)


def approve_plan(target: Target, subscription: Json) -> None:
    """Approve the Subscription's pending plan, if the Job is asked to. Raise Blocked until it can."""
    if not _may_have_a_plan_to_approve(target, subscription) or _is_seen_approved(target, subscription):
        return
    try:
        _approve_if_manual(target, subscription)
    except Denied as denial:
        raise denial.amended(before="the Job is to approve its InstallPlan, and may not: ") from None


def _may_have_a_plan_to_approve(target: Target, subscription: Json) -> bool:
    installed = olm.installed_csv_of(subscription)
    if not installed:
        return target.context.settings.approve_install_plans or target.manifest.options.approves_upgrades
    has_upgrade = olm.current_csv_of(subscription) not in ("", installed)
    return has_upgrade and follows_channel(target.context, target.manifest)


def _is_seen_approved(target: Target, subscription: Json) -> bool:
    """Return True if the plan for the current CSV is known to be approved, which saves three lists."""
    name = olm.plan_name_of(subscription)
    plan = target.state.memo(_LastApproval).plan
    if name_of(plan) != name:
        plans = target.context.cluster.watches.followed(paths.INSTALL_PLANS.collection) or {}
        plan = plans.get((target.namespace, name), {})
    return olm.is_approved(plan) and olm.current_csv_of(subscription) in olm.planned_csvs(plan)


def _approve_if_manual(target: Target, subscription: Json) -> None:
    """Approve a plan if the namespace needs that. One Manual Subscription makes all its plans Manual."""
    context = target.context
    wanted = context.for_this_version(context.plan.wanted(SUBSCRIPTION))
    declared = [manifest for manifest in wanted if context.plan.namespace_of(manifest) == target.namespace]
    is_manual = any(map(olm.is_manual, [subscription, *(manifest.body() for manifest in declared)]))
    if is_manual and _is_new_to_olm(target, subscription):
        raise _pending(target, NO_PLAN_YET, [target.topic])
    live = list(target.client.items(paths.SUBSCRIPTIONS.path(target.namespace)))
    if not (is_manual or any(map(olm.is_manual, live))):
        return
    subscription = next((each for each in live if name_of(each) == target.manifest.name), subscription)
    upgradable = [manifest for manifest in declared if follows_channel(context, manifest)]
    decision = decide(subscription, _read_namespace(target, live, declared, upgradable))
    if decision.action is Action.WAIT:
        raise _pending(target, decision.message, install_topics(target.namespace))
    if decision.action is Action.REFUSE:
        raise Blocked(waiting(Reason.APPROVAL_REFUSED, decision.message, *install_topics(target.namespace)))
    if decision.plan:
        _check_channels(target, decision.plan, live, upgradable)
        _send_approval(target, decision.plan)


def _is_new_to_olm(target: Target, subscription: Json) -> bool:
    """Return True if this run has created the Subscription, and OLM has not resolved it yet."""
    written = target.state.written
    return written is not None and written.state is State.CREATED and not olm.has_been_resolved(subscription)


def _pending(target: Target, message: str, topics: list[Topic]) -> Blocked:
    """Return the wait for OLM to make or record a plan. The diagnosis adds the cause."""
    subject = target.subject(subscription=target.manifest.name)
    return Blocked(waiting(Reason.SUBSCRIPTION_PENDING, message, *topics, subject=subject))


def _read_namespace(
    target: Target, live: list[Json], declared: list[Manifest], upgradable: list[Manifest]
) -> NamespaceView:
    """Read the plans and then the CSVs from the server, as an approval must not rest on a cache."""
    context = target.context
    pins = context.cache.get("pins", lambda: _pins(context))
    return NamespaceView(
        subscriptions=live,
        plans=list(target.client.items(paths.INSTALL_PLANS.path(target.namespace))),
        csvs=list(target.client.items(paths.CSVS.path(target.namespace), accept=METADATA_LIST)),
        payload_subscriptions=frozenset(manifest.name for manifest in declared),
        payload_has_manual=any(olm.is_manual(manifest.body()) for manifest in declared),
        pins=pins,
        upgradable=frozenset(manifest.name for manifest in upgradable),
    )


def _pins(context: Context) -> tuple[Pin, ...]:
    """Return the payload's startingCSVs, also those of Subscriptions that are refused or left to others."""
    plan = context.plan
    subscriptions = [m for m in plan.manifests if m.group_kind == SUBSCRIPTION and not m.options.deletes]
    pins = []
    for manifest in context.for_this_version(subscriptions):
        body = manifest.body()
        csv = text_at(body, "spec", "startingCSV")
        if csv:
            pins.append(Pin(*plan.key_of(manifest), olm.package_of(body), csv))
    return tuple(pins)


def _check_channels(target: Target, plan: Json, live: list[Json], upgradable: list[Manifest]) -> None:
    """Raise Blocked if the plan would take a Subscription off the channel that the payload gives it."""
    turn_of = target.context.plan.turn_of
    in_force = {
        manifest.name: manifest
        for manifest in upgradable
        if turn_of(manifest) <= turn_of(target.manifest) or target.context.progress.has_begun(manifest)
    }
    for subscription in live:
        manifest = in_force.get(name_of(subscription))
        current = olm.current_csv_of(subscription)
        if manifest and current in olm.planned_csvs(plan) and current != olm.installed_csv_of(subscription):
            require_upgrade_in_channel(target, manifest, subscription)


def _send_approval(target: Target, plan: Json) -> None:
    patch = {"metadata": {"resourceVersion": resource_version_of(plan)}, "spec": {"approved": True}}
    write = writes.merge_patch(paths.INSTALL_PLANS.path(target.namespace, name_of(plan)), patch)
    reply = target.send(write, f"the approval of {olm.plan_title(plan)} is still due")
    response = target.client.classify(write.method, write.path, reply)
    if not reply.ok:
        raise response.error() if reason_for(reply) is Reason.FORBIDDEN else Blocked(outcome_of(reply))
    target.state.memo(_LastApproval).plan = without_bulk(reply.body)
    verb = "would approve" if target.state.was_dry_run else "approved"
    log.info("%s %s, which installs %s", verb, olm.plan_title(plan), listing(olm.planned_csvs(plan)))
