"""Which Subscriptions bring a kind, by the evidence of a plan, a CSV or a PackageManifest."""

from collections.abc import Iterable, Iterator
from enum import Enum, auto
from typing import NamedTuple

from ztp_apply.model.kinds import likely_plurals
from ztp_apply.model.objects import GroupKind, Json, Key, entries_at, key_of, namespace_of, text_at
from ztp_apply.olm.rules import facts as olm
from ztp_apply.olm.rules.subscriptions import OlmView, is_plan_of, wanted_csv


def providers(kind: GroupKind, view: OlmView) -> list[Key]:
    """The cheapest evidence first: plans are at hand, while the others take a request each."""
    subscriptions = view.subscriptions.items()
    return (
        [key for key, s in subscriptions if planned_csv(s, kind, view)]
        or [key for key, s in subscriptions if not has_plan(s, view) and offers(view.package(s), s, kind)]
        or [key for key, s in subscriptions if _owns(_csv_of(s, view), kind)]
    )


def has_plan(subscription: Json, view: OlmView) -> bool:
    """OLM has said what it will install, or has installed it."""
    wanted = wanted_csv(subscription, view)
    return bool(olm.installed_csv_of(subscription)) or any(
        entries_at(plan, "status", "plan") or entries_at(plan, "status", "bundleLookups")
        for plan in view.plans_in(namespace_of(subscription))
        if is_plan_of(subscription, plan) or wanted in olm.planned_csvs(plan)
    )


def planned_csv(subscription: Json, kind: GroupKind, view: OlmView) -> str:
    """The CSV with which a plan brings the kind for this Subscription: its own, or a dependency's."""
    wanted = wanted_csv(subscription, view)
    for plan in view.plans_in(namespace_of(subscription)):
        for csv in _bringers(plan, kind):
            # A dependency has no Subscription until the plan that pulls it in has run.
            if csv == wanted or (is_plan_of(subscription, plan) and not _has_subscriber(plan, csv, view)):
                return csv
    return ""


def offers(package: Json | None, subscription: Json, kind: GroupKind) -> bool:
    channels = entries_at(package, "status", "channels")
    chosen = text_at(subscription, "spec", "channel") or text_at(package, "status", "defaultChannel")
    heads = [channel for channel in channels if channel.get("name") == chosen] or channels
    return any(_owns({"spec": channel.get("currentCSVDesc")}, kind) for channel in heads)


def _bringers(plan: Json, kind: GroupKind) -> list[str]:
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
    return any(wanted_csv(neighbour, view) == csv for neighbour in view.subscriptions_in(namespace_of(plan)))


def _csv_of(subscription: Json, view: OlmView) -> Json | None:
    name = olm.installed_csv_of(subscription) or wanted_csv(subscription, view)
    return view.csv(namespace_of(subscription), name) if name else None


def _owns(csv: Json | None, kind: GroupKind) -> bool:
    crds = entries_at(csv, "spec", "customresourcedefinitions", "owned")
    services = entries_at(csv, "spec", "apiservicedefinitions", "owned")
    owned = [(text_at(crd, "name").partition(".")[2], crd.get("kind")) for crd in crds]
    return kind in owned + [(service.get("group"), service.get("kind")) for service in services]


class Link(Enum):
    PLANNED = auto()  # a plan lists the CRD
    KNOWN = auto()  # the CRD came with its package before, or its PackageManifest lists the kind
    POSSIBLE = auto()  # nothing tells yet what it brings, and it is near


class Arrival(NamedTuple):
    subscription: Json
    link: Link
    csv: str = ""  # if it is planned

    @property
    def key(self) -> Key:
        return key_of(self.subscription)


def arrivals(
    crd: Json, kind: GroupKind, namespace: str, subscriptions: Iterable[Json], view: OlmView
) -> Iterator[Arrival]:
    """`namespace` is that of the resource that is to be created."""
    near = {namespace, *(csv_namespace for csv_namespace, _ in olm.alongside_csvs(crd))}
    for subscription in subscriptions:
        package = olm.package_of(subscription)
        if csv := planned_csv(subscription, kind, view):
            yield Arrival(subscription, Link.PLANNED, csv)
        elif has_plan(subscription, view):
            continue
        elif olm.came_with_package(crd, package):
            yield Arrival(subscription, Link.KNOWN)
        elif manifest := view.package(subscription):
            if offers(manifest, subscription, kind):
                yield Arrival(subscription, Link.KNOWN)
        elif olm.is_named_like(package, kind.group) or namespace_of(subscription) in near:
            yield Arrival(subscription, Link.POSSIBLE)


def will_get_its_csv(subscription: Json, view: OlmView) -> bool:
    """False once its plan has run: a CSV that is missing then was deleted, and OLM does not bring it back."""
    plans = (plan for plan in view.plans_in(namespace_of(subscription)) if is_plan_of(subscription, plan))
    return not olm.installed_csv_of(subscription) and "Complete" not in map(olm.phase_of, plans)
