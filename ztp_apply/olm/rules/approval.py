"""Which InstallPlan may be approved: a first install, and never one that carries an upgrade."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from ztp_apply.model.objects import Json, listing, mapping_at, name_of, namespace_of, text_at, title
from ztp_apply.olm.rules import facts as olm


@dataclass(frozen=True)
class NamespaceView:
    subscriptions: list[Json]
    plans: list[Json]
    csvs: list[Json]  # metadata is enough
    payload_subscriptions: frozenset[str]
    payload_has_manual: bool  # counts even before that Subscription is created


class Action(Enum):
    DONE = auto()
    WAIT = auto()
    APPROVE = auto()
    REFUSE = auto()


class Decision(NamedTuple):
    action: Action
    message: str = ""
    plan: Json | None = None


def decide(subscription: Json, view: NamespaceView) -> Decision:
    has_manual = view.payload_has_manual or any(map(olm.is_manual, view.subscriptions))
    if not has_manual or not _is_new(subscription, view):
        return Decision(Action.DONE)
    current = _current_csv(subscription)
    own = next((plan for plan in view.plans if name_of(plan) == olm.plan_name_of(subscription)), None)
    own_is_pending = own is not None and olm.awaits_approval(own)
    for plan in view.plans:
        # A plan that has ended without leaving the CSV is from an install that was removed since.
        is_stale = own_is_pending and olm.phase_of(plan) in ("Complete", "Failed")
        if olm.is_approved(plan) and current in olm.planned_csvs(plan) and not is_stale:
            return Decision(Action.DONE)
    if own is None or not own_is_pending or not current:
        return Decision(Action.WAIT, "OLM has not made an InstallPlan to approve yet")
    if unwanted := [why for csv in olm.planned_csvs(own) if (why := _objection(csv, own, view))]:
        plan_title = title("InstallPlan", namespace_of(own), name_of(own))
        return Decision(
            Action.REFUSE, f"{plan_title} is not approved, as it also installs {listing(unwanted)}"
        )
    return Decision(Action.APPROVE, plan=own)


def _current_csv(subscription: Json) -> str:
    return text_at(subscription, "status", "currentCSV")


def _is_new(subscription: Json, view: NamespaceView) -> bool:
    """installedCSV alone would not do: it lags, and a recreated Subscription has none."""
    return not text_at(subscription, "status", "installedCSV") and not any(
        olm.belongs_to_package(csv, olm.package_of(subscription)) for csv in view.csvs
    )


def _objection(csv: str, plan: Json, view: NamespaceView) -> str:
    """Why installing this CSV is not ours to approve; empty if it is."""
    originals = (live for live in view.csvs if "olm.copiedFrom" not in mapping_at(live, "metadata", "labels"))
    if csv in map(name_of, originals):
        return ""
    subscribers = [subscription for subscription in view.subscriptions if _current_csv(subscription) == csv]
    for subscription in subscribers:
        if not _is_new(subscription, view):
            return f"{csv} (an upgrade of Subscription {name_of(subscription)})"
    if any(name_of(subscription) in view.payload_subscriptions for subscription in subscribers):
        return ""
    if any(step.get("resolving") == csv for step in olm.steps(plan, "Subscription")):
        return ""
    return f"{csv} (not a first install from this payload, nor a dependency of one)"
