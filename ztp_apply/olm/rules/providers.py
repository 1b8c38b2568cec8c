"""Finds the Subscriptions that bring a kind, by the evidence of a plan, a CSV or a PackageManifest."""

from collections.abc import Iterable, Iterator
from enum import Enum, auto
from typing import NamedTuple

from ztp_apply.model.kinds import likely_plurals
from ztp_apply.model.objects import GroupKind, Json, Key, entries_at, key_of, namespace_of, text_at
from ztp_apply.olm.rules import facts as olm
from ztp_apply.olm.rules.subscriptions import OlmView, is_plan_of, wanted_csv


def providers(kind: GroupKind, view: OlmView) -> list[Key]:
    """Return the Subscriptions that bring this kind. Plans are asked first, as they cost no request."""

    def by_plan(subscription: Json) -> bool:
        return bool(planned_csv(subscription, kind, view))

    def by_package(subscription: Json) -> bool:
        return not has_plan(subscription, view) and offers(view.package(subscription), subscription, kind)

    def by_csv(subscription: Json) -> bool:
        return _owns(_csv_of(subscription, view), kind)

    for provides in (by_plan, by_package, by_csv):
        found = [key for key, subscription in view.subscriptions.items() if provides(subscription)]
        if found:
            return found
    return []


def has_plan(subscription: Json, view: OlmView) -> bool:
    """Return True if OLM has said what it will install for the Subscription, or has installed it."""
    wanted = wanted_csv(subscription, view)
    return bool(olm.installed_csv_of(subscription)) or any(
        entries_at(plan, "status", "plan") or entries_at(plan, "status", "bundleLookups")
        for plan in view.plans_in(namespace_of(subscription))
        if is_plan_of(subscription, plan) or wanted in olm.planned_csvs(plan)
    )


def planned_csv(subscription: Json, kind: GroupKind, view: OlmView) -> str:
    """Return the CSV with which a plan brings the kind for this Subscription: its own, or a dependency's."""
    wanted = wanted_csv(subscription, view)
    for plan in view.plans_in(namespace_of(subscription)):
        for csv in _csvs_with_kind(plan, kind):
            # A dependency has no Subscription until the plan that pulls it in has run.
            if csv == wanted or (is_plan_of(subscription, plan) and not _has_subscriber(plan, csv, view)):
                return csv
    return ""


def offers(package: Json | None, subscription: Json, kind: GroupKind) -> bool:
    """Return True if the PackageManifest lists the kind at the head of the Subscription's channel."""
    channels = entries_at(package, "status", "channels")
    chosen = text_at(subscription, "spec", "channel") or text_at(package, "status", "defaultChannel")
    heads = [channel for channel in channels if channel.get("name") == chosen] or channels
    return any(_owns({"spec": channel.get("currentCSVDesc")}, kind) for channel in heads)


def _csvs_with_kind(plan: Json, kind: GroupKind) -> list[str]:
    """Return the CSVs of a plan that bring this kind."""
    crd_names = {f"{plural}.{kind.group}" for plural in likely_plurals(kind.kind)}
    found = [
        text_at(step, "resolving")
        for step in olm.steps(plan, "CustomResourceDefinition")
        if text_at(step, "resource", "name") in crd_names
    ]
    for lookup in entries_at(plan, "status", "bundleLookups"):
        apis = olm.properties(text_at(lookup, "properties"), "olm.gvk")
        if any((api.get("group"), api.get("kind")) == kind for api in apis):
            found.append(text_at(lookup, "identifier"))
    return found


def _has_subscriber(plan: Json, csv: str, view: OlmView) -> bool:
    """Return True if a Subscription in the plan's namespace is for this CSV."""
    return any(wanted_csv(neighbour, view) == csv for neighbour in view.subscriptions_in(namespace_of(plan)))


def _csv_of(subscription: Json, view: OlmView) -> Json | None:
    """Return the Subscription's installed CSV, or else the one that it is to get."""
    name = olm.installed_csv_of(subscription) or wanted_csv(subscription, view)
    return view.csv(namespace_of(subscription), name) if name else None


def _owns(csv: Json | None, kind: GroupKind) -> bool:
    """Return True if the CSV owns this kind, as a CRD or as an API service."""
    crds = entries_at(csv, "spec", "customresourcedefinitions", "owned")
    services = entries_at(csv, "spec", "apiservicedefinitions", "owned")
    owned = [(text_at(crd, "name").partition(".")[2], crd.get("kind")) for crd in crds]
    return kind in owned + [(service.get("group"), service.get("kind")) for service in services]


class Link(Enum):
    """How strong the evidence is that a Subscription brings the operator of a CRD."""

    PLANNED = auto()  # An InstallPlan lists the CRD.
    KNOWN = auto()  # The CRD came with its package before, or its PackageManifest lists the kind.
    POSSIBLE = auto()  # Its kinds are not known yet, and its namespace or its name fits.


class Arrival(NamedTuple):
    """A Subscription that may be about to install the operator of a CRD that already exists."""

    subscription: Json
    link: Link
    csv: str = ""  # This is known only if the link is PLANNED.

    @property
    def key(self) -> Key:
        return key_of(self.subscription)


def arrivals(
    crd: Json, kind: GroupKind, namespace: str, subscriptions: Iterable[Json], view: OlmView
) -> Iterator[Arrival]:
    """Yield the Subscriptions that may bring this CRD's operator, for a resource in `namespace`."""
    near = {namespace, *(csv_namespace for csv_namespace, _ in olm.alongside_csvs(crd))}
    for subscription in subscriptions:
        package = olm.package_of(subscription)
        csv = planned_csv(subscription, kind, view)
        if csv:
            yield Arrival(subscription, Link.PLANNED, csv)
        elif has_plan(subscription, view):
            continue
        elif olm.came_with_package(crd, package):
            yield Arrival(subscription, Link.KNOWN)
        else:
            manifest = view.package(subscription)
            is_likely = olm.is_named_like(package, kind.group) or namespace_of(subscription) in near
            if offers(manifest, subscription, kind):
                yield Arrival(subscription, Link.KNOWN)
            elif not manifest and is_likely:
                yield Arrival(subscription, Link.POSSIBLE)


def will_get_its_csv(subscription: Json, view: OlmView) -> bool:
    """Return True until the Subscription's plan has run.

    A CSV that is missing after that was deleted, and OLM does not bring it back.
    """
    plans = (plan for plan in view.plans_in(namespace_of(subscription)) if is_plan_of(subscription, plan))
    return not olm.installed_csv_of(subscription) and "Complete" not in map(olm.phase_of, plans)
