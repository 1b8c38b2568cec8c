"""Decides which InstallPlan the Job may approve for a Subscription.

OLM makes one plan for a whole namespace, so approving it can also install or upgrade other operators.
Each CSV in a plan is therefore judged by itself. It must be installed already, or be a first install from
this payload at its startingCSV, a dependency of one, or an upgrade that the payload asks to approve. One
objection refuses the whole plan.
"""

from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from ztp_apply.model import objects
from ztp_apply.model.objects import Json, name_of, text_at
from ztp_apply.olm.rules import facts as olm


class Pin(NamedTuple):
    """A startingCSV that the payload gives for a package."""

    namespace: str
    subscription: str
    package: str
    csv: str


@dataclass(frozen=True)
class NamespaceView:
    """What one namespace holds of OLM's objects, and what the payload asks for there."""

    subscriptions: list[Json]
    plans: list[Json]
    csvs: list[Json]  # Their metadata is enough.
    payload_subscriptions: frozenset[str]
    payload_has_manual: bool  # This counts even before that Subscription is created.
    pins: tuple[Pin, ...] = ()  # These are from every wave and namespace.
    upgradable: frozenset[str] = frozenset()  # These Subscriptions have their upgrades approved.


class Action(Enum):
    """What the Job is to do about a Subscription's InstallPlan. DONE means that nothing needs approval."""

    DONE = auto()
    WAIT = auto()
    APPROVE = auto()
    REFUSE = auto()


class Decision(NamedTuple):
    """An action, with the message of a wait or a refusal, or with the plan to approve."""

    action: Action
    message: str = ""
    plan: Json | None = None


class _Objection(NamedTuple):
    """A CSV that the Job may not install, and what the user can do about it."""

    what: str
    remedy: str


NO_PLAN_YET = "OLM has not made an InstallPlan to approve yet"
_OWN_NAMESPACE = "delete this Subscription and rerun with it in a namespace of its own, or approve by hand"


def decide(subscription: Json, view: NamespaceView) -> Decision:
    """Return whether to approve a plan for this Subscription, to wait, to refuse, or to do nothing."""
    has_manual = view.payload_has_manual or any(map(olm.is_manual, view.subscriptions))
    current = olm.current_csv_of(subscription)
    is_upgrade = name_of(subscription) in view.upgradable and current != olm.installed_csv_of(subscription)
    if not has_manual or not (is_upgrade or _is_new(subscription, view)):
        return Decision(Action.DONE)
    own = next((plan for plan in view.plans if name_of(plan) == olm.plan_name_of(subscription)), None)
    own_is_pending = own is not None and olm.awaits_approval(own)
    for plan in view.plans:
        # A plan that has ended without leaving the CSV is from an install that was removed since.
        is_stale = own_is_pending and olm.phase_of(plan) in ("Complete", "Failed")
        if olm.is_approved(plan) and current in olm.planned_csvs(plan) and not is_stale:
            return Decision(Action.DONE)
    if own is None or not own_is_pending or not current:
        return Decision(Action.WAIT, NO_PLAN_YET)
    if _lists_a_lagging_neighbour(own, view):
        return Decision(Action.WAIT, "OLM has not yet set installPlanRef on all of the plan's Subscriptions")
    for plan in (own, *_successors(own, current, view)):
        if not _objections(plan, view):
            return Decision(Action.APPROVE, plan=plan)
    objections = _objections(own, view)
    what = objects.listing([objection.what for objection in objections])
    remedies = dict.fromkeys(objection.remedy for objection in objections)
    message = f"{olm.plan_title(own)} is not approved, as it installs {what}: {'; '.join(remedies)}"
    return Decision(Action.REFUSE, message)


def _lists_a_lagging_neighbour(plan: Json, view: NamespaceView) -> bool:
    """Return True if the plan is also for a payload Subscription whose status does not say so yet.

    OLM updates a plan's Subscriptions one by one. Until then, that CSV would seem to be from outside.
    """
    owners = {owner.get("uid") for owner in objects.owners_of(plan)}
    return any(
        objects.uid_of(neighbour) in owners and name_of(neighbour) in view.payload_subscriptions
        for neighbour in view.subscriptions
        if not olm.current_csv_of(neighbour) and _is_new(neighbour, view)
    )


def _successors(own: Json, csv: str, view: NamespaceView) -> list[Json]:
    """Return the newer pending plans that list this CSV.

    A second Subscription in the namespace causes a new plan for both, while the first keeps its old one.
    """
    newer = (plan for plan in view.plans if _generation(plan) > _generation(own))
    return [plan for plan in newer if olm.awaits_approval(plan) and csv in olm.planned_csvs(plan)]


def _generation(plan: Json) -> int:
    return int(objects.dig(plan, "spec", "generation") or 0)


def _is_new(subscription: Json, view: NamespaceView) -> bool:
    """Return True if no version of the Subscription's package is installed in its namespace.

    installedCSV alone would not do, as it lags, and a recreated Subscription has none.
    """
    is_there = any(olm.belongs_to_package(csv, olm.package_of(subscription)) for csv in view.csvs)
    return not (is_there or olm.installed_csv_of(subscription))


def _objections(plan: Json, view: NamespaceView) -> list[_Objection]:
    """Return an objection for each CSV that the plan would install and the Job may not approve."""
    installed = {name_of(csv) for csv in view.csvs if "olm.copiedFrom" not in objects.labels_of(csv)}
    objections = (_objection(csv, plan, view) for csv in olm.planned_csvs(plan) if csv not in installed)
    return [objection for objection in objections if objection]


def _objection(csv: str, plan: Json, view: NamespaceView) -> _Objection | None:
    """Return why the Job may not approve the install of this CSV, or None if it may."""
    subscribers = [s for s in view.subscriptions if olm.current_csv_of(s) == csv]
    for subscription in subscribers:
        if not _is_new(subscription, view):
            if name_of(subscription) in view.upgradable:
                return None
            return _Objection(f"{csv} (an upgrade of Subscription {name_of(subscription)})", _OWN_NAMESPACE)
    ours = {name_of(subscription) for subscription in subscribers} & view.payload_subscriptions
    pins = _pins_on(csv, plan, subscribers, view, only_here=bool(ours))
    if pins and csv not in (pin.csv for pin in pins):
        return _Objection(f"{csv} (the payload pins {pins[0].csv})", _remedy(pins[0], plan, view))
    if ours or any(step.get("resolving") == csv for step in olm.steps(plan, "Subscription")):
        return None
    what = f"{csv} (not a first install from this payload, nor a dependency of one)"
    return _Objection(what, _OWN_NAMESPACE)


def _pins_on(
    csv: str, plan: Json, subscribers: list[Json], view: NamespaceView, only_here: bool
) -> list[Pin]:
    """Return the payload's startingCSVs for this CSV's package, preferring those in the plan's namespace.

    A pin in another namespace binds a dependency too, as both installs would share the CRDs.
    """
    namespace = objects.namespace_of(plan)
    names = set(map(name_of, subscribers))
    packages = _packages_of(csv, plan) | set(map(olm.package_of, subscribers))

    def is_for_it(pin: Pin) -> bool:
        if pin.namespace == namespace and pin.subscription in names:
            return True
        if packages and pin.package:
            return pin.package in packages
        return olm.csv_stem(csv) in (pin.package, olm.csv_stem(pin.csv))

    pins = list(filter(is_for_it, view.pins))
    here = [pin for pin in pins if pin.namespace == namespace]
    return here if here or only_here else pins


def _packages_of(csv: str, plan: Json) -> set[str]:
    """Return the packages that the plan itself says this CSV belongs to."""
    found = {
        text_at(olm.json_in(text_at(step, "resource", "manifest")), "spec", "name")
        for step in olm.steps(plan, "Subscription")
        if step.get("resolving") == csv
    }
    for lookup in objects.entries_at(plan, "status", "bundleLookups"):
        if lookup.get("identifier") == csv:
            found |= olm.packages_in(text_at(lookup, "properties"))
    return found - {""}


def _remedy(pin: Pin, plan: Json, view: NamespaceView) -> str:
    """Return what the user can do about a plan that installs another version than the pin."""
    namespace = objects.namespace_of(plan)
    live = next((s for s in view.subscriptions if name_of(s) == pin.subscription), None)
    if pin.namespace != namespace or live is None:
        return (
            f"put Subscription {pin.subscription} in namespace {namespace}, "
            "in the same wave as the operator that needs it, and rerun"
        )
    if olm.current_csv_of(live) in ("", pin.csv):
        return f"wait for OLM to make a plan for {pin.csv}"
    return f"delete Subscription {namespace}/{pin.subscription} and that plan, and rerun"
