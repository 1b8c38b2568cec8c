"""Which Policies stand behind each manifest of a site."""

from dataclasses import dataclass, fields

from ztp_apply.payload.manifest import Manifest


@dataclass(frozen=True)
class Origin:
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
