"""Which deletions would take an object along: those of its namespace, its CRD, or all of its owners."""

from collections.abc import Mapping
from typing import NamedTuple

from ztp_apply.model.objects import CRD, NAMESPACE, GroupKind

_PROJECTS = (
    GroupKind("project.openshift.io", "Project"),
    GroupKind("project.openshift.io", "ProjectRequest"),
)
CONTAINERS = (NAMESPACE, CRD, *_PROJECTS)


class Identity(NamedTuple):
    kind: GroupKind
    namespace: str
    name: str

    @property
    def aliases(self) -> list["Identity"]:
        """A Project is a Namespace, seen through another API."""
        if self.kind == NAMESPACE or self.kind in _PROJECTS:
            return [Identity(kind, "", self.name) for kind in (NAMESPACE, *_PROJECTS)]
        return [self]


class Ties(NamedTuple):
    """What one object's life hangs on."""

    containers: tuple[Identity, ...] = ()  # it goes with any of these
    owners: tuple[Identity, ...] = ()  # it is collected once all of these have gone


def costs(
    staying: list[Identity], going: set[Identity], ties: Mapping[Identity, Ties]
) -> dict[Identity, Identity]:
    """For each of `going` that would take one of `staying` along, the first such object."""
    threats: dict[Identity, set[Identity]] = {identity: set() for identity in ties}
    has_grown = True
    while has_grown:  # once for each link of the longest chain; owners may form a cycle
        has_grown = False
        for identity, (containers, owners) in ties.items():
            found = _through(containers, going, threats) + _through_all(owners, going, threats)
            if not threats[identity].issuperset(found):
                threats[identity].update(found)
                has_grown = True
    first: dict[Identity, Identity] = {}
    for identity in staying:
        twins = going.intersection(identity.aliases)
        for threat in (threats.get(identity, set()) | twins) - {identity}:
            first.setdefault(threat, identity)
    return first


def _through(
    others: tuple[Identity, ...], going: set[Identity], threats: Mapping[Identity, set[Identity]]
) -> list[Identity]:
    direct = [alias for other in others for alias in other.aliases if alias in going]
    return direct + [threat for other in others for threat in threats.get(other, ())]


def _through_all(
    owners: tuple[Identity, ...], going: set[Identity], threats: Mapping[Identity, set[Identity]]
) -> list[Identity]:
    is_orphaned = all(_through((owner,), going, threats) for owner in owners)
    return _through(owners, going, threats) if is_orphaned else []
