"""Which Subscriptions are about to bring an operator for a CRD that is on the cluster already."""

from collections.abc import Iterable, Iterator
from enum import Enum, auto
from typing import NamedTuple

from ztp_apply.model.objects import GroupKind, Json, key_of, namespace_of
from ztp_apply.model.store import Key
from ztp_apply.olm.rules import facts as olm
from ztp_apply.olm.rules.providers import has_plan, offers, planned_csv
from ztp_apply.olm.rules.subscriptions import OlmView, is_plan_of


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
        elif olm.is_named_like(package, kind.group) or namespace_of(subscription) in (
            namespace,
            *(csv_namespace for csv_namespace, _ in olm.alongside_csvs(crd)),
        ):
            yield Arrival(subscription, Link.POSSIBLE)


def will_get_its_csv(subscription: Json, view: OlmView) -> bool:
    """False once its plan has run: a CSV that is missing then was deleted, and OLM does not bring it back."""
    plans = (plan for plan in view.plans_in(namespace_of(subscription)) if is_plan_of(subscription, plan))
    return not olm.installed_csv_of(subscription) and "Complete" not in map(olm.phase_of, plans)
