"""These rules find the deletions that take an object along: of its namespace, its CRD, or all its owners."""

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
        """Return each identity of this object, as a Project is a Namespace seen through another API."""
        if self.kind == NAMESPACE or self.kind in _PROJECTS:
            return [Identity(kind, "", self.name) for kind in (NAMESPACE, *_PROJECTS)]
        return [self]


class Ties(NamedTuple):
    """Ties are the objects on which one object's life depends."""

    containers: tuple[Identity, ...] = ()  # It is deleted with any of these.
    owners: tuple[Identity, ...] = ()  # It is collected once all of these have gone.


def costs(
    staying: list[Identity], going: set[Identity], ties: Mapping[Identity, Ties]
) -> dict[Identity, Identity]:
    """Map each object of `going` that would take one of `staying` along to the first such object."""
    threats: dict[Identity, set[Identity]] = {identity: set() for identity in ties}
    has_grown = True
    while has_grown:  # There is one round for each link of the longest chain. Owners may form a cycle.
        has_grown = False
        for identity, (containers, owners) in ties.items():
            found = _threats_via_any(containers, going, threats) + _threats_via_all(owners, going, threats)
            if not threats[identity].issuperset(found):
                threats[identity].update(found)
                has_grown = True
    first: dict[Identity, Identity] = {}
    for identity in staying:
        twins = going.intersection(identity.aliases)
        for threat in (threats.get(identity, set()) | twins) - {identity}:
            first.setdefault(threat, identity)
    return first


def _threats_via_any(
    others: tuple[Identity, ...], going: set[Identity], threats: Mapping[Identity, set[Identity]]
) -> list[Identity]:
    """Return the deletions that remove any of the others, directly or by what is known of their ties."""
    direct = [alias for other in others for alias in other.aliases if alias in going]
    return direct + [threat for other in others for threat in threats.get(other, ())]


def _threats_via_all(
    owners: tuple[Identity, ...], going: set[Identity], threats: Mapping[Identity, set[Identity]]
) -> list[Identity]:
    """Return the deletions that remove the owners, but none if one owner stays."""
    is_orphaned = all(_threats_via_any((owner,), going, threats) for owner in owners)
    return _threats_via_any(owners, going, threats) if is_orphaned else []
