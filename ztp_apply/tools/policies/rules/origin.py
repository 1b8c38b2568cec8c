"""Which Policies a site gets, and which of them stand behind each manifest."""

from dataclasses import dataclass, fields
from enum import StrEnum
from typing import NamedTuple

from ztp_apply.payload.manifest import Manifest


class PolicyState(StrEnum):
    """What becomes of one of a site's Policies. The values are part of `plan`'s JSON."""

    BUNDLED = "bundled"
    PARTLY_BUNDLED = "partly bundled"
    LEFT_TO_ACM = "left to ACM"
    ONLY_REPORTS = "only reports"
    DISABLED = "disabled"


class PolicySummary(NamedTuple):
    """One of the Policies that a site gets."""

    namespace: str
    name: str
    state: PolicyState


class Origin(NamedTuple):
    """A Policy that asks for an object."""

    namespace: str
    name: str
    has_dependencies: bool = False  # The object may be written only once other Policies are compliant.


@dataclass(frozen=True, slots=True)
class PolicyManifest(Manifest):
    """A manifest that was taken out of one or more Policies."""

    origins: tuple[Origin, ...] = ()


def with_origins(manifest: Manifest, origins: tuple[Origin, ...]) -> Manifest:
    """Return the manifest in a form from which `origins_of` can tell its Policies."""
    if not origins:
        return manifest
    values = {field.name: getattr(manifest, field.name) for field in fields(Manifest)}
    return PolicyManifest(**values, origins=origins)


def origins_of(manifest: Manifest) -> tuple[Origin, ...]:
    """Return the Policies that ask for the manifest. A plain manifest has none."""
    return manifest.origins if isinstance(manifest, PolicyManifest) else ()
