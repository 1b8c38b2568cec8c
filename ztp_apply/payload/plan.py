"""The payload as one run reads it: each manifest's namespace and wave, and the indexes that attempts need."""

from collections import defaultdict
from typing import NamedTuple

from ztp_apply.model.objects import JOB, POD, GroupKind, Json, Key
from ztp_apply.model.options import Management
from ztp_apply.payload.manifest import Manifest, Payload

REMOVALS = float("inf")


class Copies(NamedTuple):
    """The other manifests of one manifest's object, in order."""

    earlier: tuple[Manifest, ...] = ()
    later: tuple[Manifest, ...] = ()  # those whose turn has begun, in this try or an earlier one
    to_come: tuple[Manifest, ...] = ()


class Layer(NamedTuple):
    """The fields that one copy contributes to a merge."""

    manifest: Manifest
    body: Json


class Plan:
    """Built once, on the main thread. Nothing changes it, so any thread may read it."""

    def __init__(self, payload: Payload, default_namespace: str, has_waves: bool) -> None:
        self.manifests, self.definitions = payload.manifests, payload.definitions
        self.default_namespace, self.has_waves = default_namespace, has_waves
        self.turns = sorted({self.turn_of(manifest) for manifest in self.manifests if not manifest.verdict})
        self.waves = [turn for turn in self.turns if turn != REMOVALS]
        self._by_kind: dict[GroupKind, list[Manifest]] = defaultdict(list)
        self._by_name: dict[str, list[Manifest]] = defaultdict(list)
        for manifest in sorted((m for m in self.manifests if m.name and not m.verdict), key=self.wave_of):
            self._by_kind[manifest.group_kind].append(manifest)
            if len(self.turns) > 1:
                self._by_name[manifest.name].append(manifest)
        quotas = self.of_kind(GroupKind("", "ResourceQuota"))
        self.namespaces_with_quota = frozenset(map(self.namespace_of, quotas))
        # A payload that only creates, in one wave, is retried alike with a record of its progress or without.
        self.needs_record = len(self.turns) > 1 or not all(map(_only_creates, self.manifests))

    def namespace_of(self, manifest: Manifest) -> str:
        """Should its kind be namespaced."""
        return manifest.namespace or self.default_namespace

    def key_of(self, manifest: Manifest) -> Key:
        return self.namespace_of(manifest), manifest.name

    def wave_of(self, manifest: Manifest) -> int:
        return manifest.wave if self.has_waves else 0

    def turn_of(self, manifest: Manifest) -> float:
        """When it is applied: in its wave, but a removal after all waves."""
        return REMOVALS if manifest.is_removal and self.has_waves else self.wave_of(manifest)

    def of_kind(self, kind: GroupKind) -> list[Manifest]:
        """The readable manifests that have a name, by wave."""
        return self._by_kind.get(kind, [])

    def wanted(self, kind: GroupKind) -> list[Manifest]:
        """Those that are to exist, in any wave and whatever the cluster's version."""
        managed = (m for m in self.of_kind(kind) if m.options.management is Management.MANAGED)
        return [manifest for manifest in managed if not manifest.options.deletes]

    def namesakes(self, kind: GroupKind, name: str) -> list[Manifest]:
        """By wave. Empty for a payload with one turn, where nothing comes earlier or later."""
        return [manifest for manifest in self._by_name.get(name, ()) if manifest.group_kind == kind]

    def copies(self, manifest: Manifest, is_namespaced: bool) -> list[Manifest]:
        """The manifests of the same object in other turns, in order, whatever version they name it in."""
        found = (
            other
            for other in self.namesakes(manifest.group_kind, manifest.name)
            if self.turn_of(other) != self.turn_of(manifest)
            and other.options.management is not Management.UNMANAGED
            and not (is_namespaced and self.namespace_of(other) != self.namespace_of(manifest))
        )
        return sorted(found, key=self.turn_of)


def _only_creates(manifest: Manifest) -> bool:
    options = manifest.options
    return not (options.on_existing.merges or options.deletes or manifest.group_kind in (JOB, POD))
