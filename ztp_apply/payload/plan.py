"""The payload as one run reads it: each manifest's namespace and wave, and the indexes that attempts need."""

from collections import defaultdict
from typing import NamedTuple

from ztp_apply.model.objects import JOB, POD, GroupKind, Json, Key
from ztp_apply.model.options import Management
from ztp_apply.payload.manifest import Manifest, Payload

REMOVALS = float("inf")  # The turn of the removals, which follows all waves.


class Copies(NamedTuple):
    """The other manifests of one manifest's object, in the order of their turns."""

    earlier: tuple[Manifest, ...] = ()
    # These later copies count already: their turn has begun in some try, or this copy has left the object
    # to them. See `end_state.arranged`.
    later: tuple[Manifest, ...] = ()
    to_come: tuple[Manifest, ...] = ()


class Layer(NamedTuple):
    """The fields that one copy contributes to a merge."""

    manifest: Manifest
    body: Json


class Plan:
    """It is built once, on the main thread. Nothing changes it, so any thread may read it."""

    def __init__(self, payload: Payload, default_namespace: str, has_waves: bool) -> None:
        self.manifests = payload.manifests
        self.definitions = payload.definitions
        self.digest = payload.digest
        self.default_namespace = default_namespace
        self.has_waves = has_waves
        readable = [manifest for manifest in self.manifests if not manifest.verdict]
        self.turns = sorted(set(map(self.turn_of, readable)))
        self.waves = [turn for turn in self.turns if turn != REMOVALS]
        self._by_kind: dict[GroupKind, list[Manifest]] = defaultdict(list)
        # These two stay empty for a payload with one turn, where nothing comes earlier or later.
        self._by_name: dict[tuple[GroupKind, str], list[Manifest]] = defaultdict(list)
        self._by_key: dict[tuple[GroupKind, Key], list[Manifest]] = defaultdict(list)
        for manifest in sorted((m for m in readable if m.name), key=self.wave_of):
            self._by_kind[manifest.group_kind].append(manifest)
            if len(self.turns) > 1:
                self._by_name[manifest.group_kind, manifest.name].append(manifest)
                self._by_key[manifest.group_kind, self.key_of(manifest)].append(manifest)
        quotas = self.of_kind(GroupKind("", "ResourceQuota"))
        self.namespaces_with_quota = frozenset(map(self.namespace_of, quotas))

    def namespace_of(self, manifest: Manifest) -> str:
        """Return the manifest's namespace, or the default one. A cluster-scoped kind ignores it."""
        return manifest.namespace or self.default_namespace

    def key_of(self, manifest: Manifest) -> Key:
        """Return the object's namespace and name. The record has its own keys, in `record/rules/marks.py`."""
        return self.namespace_of(manifest), manifest.name

    def wave_of(self, manifest: Manifest) -> int:
        return manifest.wave if self.has_waves else 0

    def turn_of(self, manifest: Manifest) -> float:
        """Return when the manifest is applied: in its wave, or for a removal after all waves."""
        return REMOVALS if manifest.is_removal and self.has_waves else self.wave_of(manifest)

    def is_recorded(self, manifest: Manifest) -> bool:
        """Return False for a lasting object in a payload with one turn, which any try creates alike."""
        options = manifest.options
        if len(self.turns) > 1 or options.on_existing.merges or options.deletes:
            return True
        return manifest.group_kind in (JOB, POD)

    def of_kind(self, kind: GroupKind) -> list[Manifest]:
        """Return the readable manifests of that kind that have a name, by wave."""
        return self._by_kind.get(kind, [])

    def wanted(self, kind: GroupKind) -> list[Manifest]:
        """Return the manifests of that kind whose objects are to exist, in any wave and any version."""
        managed = (m for m in self.of_kind(kind) if m.options.management is Management.MANAGED)
        return [manifest for manifest in managed if not manifest.options.deletes]

    def namesakes(self, kind: GroupKind, name: str, namespace: str | None = None) -> list[Manifest]:
        """Return the manifests of that kind and name by wave: in that namespace, or else in any."""
        if namespace is None:
            return self._by_name.get((kind, name), [])
        return self._by_key.get((kind, (namespace, name)), [])

    def copies(self, manifest: Manifest, is_namespaced: bool) -> list[Manifest]:
        """Return the manifests of the same object in other turns, in order, whatever their apiVersion."""
        namespace = self.namespace_of(manifest) if is_namespaced else None
        found = (
            other
            for other in self.namesakes(manifest.group_kind, manifest.name, namespace)
            if self.turn_of(other) != self.turn_of(manifest)
            and other.options.management is not Management.UNMANAGED
        )
        return sorted(found, key=self.turn_of)
