"""Splits a site's manifests between the installer and the Job's payload.

Node configuration that the installer renders into the first boot costs no reboot. But what the installer
refuses costs the whole install, so an object goes there only if all of this holds:

- Its fields and values are on the list of those that are known to be safe (`node_fields`).
- No installer and no operator makes an object of its name, and no earlier wave writes to it.
- The render takes it together with everything else that the installer gets (`render`).

An object that is known to be invalid is an error. Any other stays in the payload, with a note that says why.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from ztp_apply.model import kinds, options
from ztp_apply.model.kinds import NODE_CONFIGURATION, ROLLS_THE_NODE
from ztp_apply.model.objects import GroupKind, Json, dig, kind_of, mapping_at, name_of, with_metadata
from ztp_apply.model.options import OnExisting, OnMissing, Wait
from ztp_apply.payload.findings import Code, Finding, Level, Remark
from ztp_apply.payload.manifest import Manifest
from ztp_apply.tools.hub.rules.clusters import SiteCluster
from ztp_apply.tools.policies.rules.external import has_content
from ztp_apply.tools.policies.rules.origin import origins_of
from ztp_apply.tools.reuse import MOST_KEPT
from ztp_apply.tools.shipping import node_fields, render
from ztp_apply.tools.shipping.demands import changes_anything
from ztp_apply.tools.shipping.shapes import Flaw, Severity

_POOL = GroupKind("machineconfiguration.openshift.io", "MachineConfigPool")
_TUNED = GroupKind("tuned.openshift.io", "Tuned")

# The status that each plain manifest of node configuration declares, by its kind and name.
Statuses = dict[tuple[GroupKind, str], Json]


@dataclass
class Split:
    """Which of a site's objects the installer gets, and which the Job."""

    installer: list[Json] = field(default_factory=list)
    payload: list[tuple[int, Json]] = field(default_factory=list)  # Each object comes with its wave.
    notes: list[Finding] = field(default_factory=list)
    routine_notes: list[Finding] = field(default_factory=list)  # Those that only say what the installer gets.
    faults: list[tuple[Manifest, Remark]] = field(default_factory=list)
    rendered: list[Manifest] = field(default_factory=list)  # The manifests that `installer` was made from.


def wanted_status(obj: Json) -> Statuses:
    """Return the status that a plain manifest of node configuration asks for. An export asks for none."""
    is_export = dig(obj, "metadata", "uid") or dig(obj, "metadata", "resourceVersion")
    has_own_wait = options.WAIT in mapping_at(obj, "metadata", "annotations")
    if kind_of(obj) not in NODE_CONFIGURATION or is_export or has_own_wait:
        return {}
    return {(kind_of(obj), name_of(obj)): mapping_at(obj, "status")}


def all_in_payload(manifests: list[Manifest]) -> Split:
    """Return the split in which the installer gets nothing."""
    return Split(payload=[(manifest.wave, as_shipped(manifest)) for manifest in manifests])


def invalid_values(manifests: list[Manifest], cluster: SiteCluster | None) -> list[tuple[Manifest, Remark]]:
    """Return the values in node configuration that OpenShift refuses, whoever applies them."""
    return [
        (manifest, _fault(flaw))
        for manifest in manifests
        if _is_for_nodes(manifest) and not manifest.options.deletes
        for flaw in _flaws(manifest, cluster)
        if flaw.severity is Severity.INVALID
    ]


def split(
    manifests: list[Manifest],
    statuses: Statuses,
    default_namespace: str,
    extra_manifests: Sequence[Json],
    cluster: SiteCluster | None,
) -> Split:
    """Return the split that gives the installer all that is known to be safe there."""
    installer = _Installer(default_namespace, extra_manifests, cluster)
    installer.offer_all(manifests)
    result = Split(faults=invalid_values(manifests, cluster) + installer.faults)
    stubs = []
    for manifest in manifests:
        taken = installer.taken.get(id(manifest))
        if not taken and id(manifest) not in installer.shipped_already:
            result.payload.append((manifest.wave, as_shipped(manifest)))
            why = installer.kept_back.get(id(manifest)) or _why_it_rolls_the_node(manifest)
            if why:
                result.notes.append(_note(manifest, f"stays in the payload, and may cost a reboot: {why}"))
            continue
        message = "goes to the installer" if taken else "is among the cluster's own extra manifests"
        stub = _stub(manifest, statuses.get((manifest.group_kind, manifest.name), {}))
        stubs.append((manifest.wave, stub))
        if "status" in stub or manifest.options.soak or manifest.options.wait is Wait.READY:
            result.payload.append((manifest.wave, stub))
            message += ", and the Job waits for it"
        note = _note(manifest, message)
        result.notes.append(note)
        if taken:
            result.installer.append(taken)
            result.rendered.append(manifest)
            result.routine_notes.append(note)
    result.payload = result.payload or stubs  # The Job would take an empty payload for a lost one.
    return result


class _Installer:
    """What the installer takes of a site's manifests. Its tables know a manifest by its `id`."""

    def __init__(
        self, default_namespace: str, extra_manifests: Sequence[Json], cluster: SiteCluster | None
    ) -> None:
        self._default_namespace = default_namespace
        self._extra_manifests = extra_manifests
        self._cluster = cluster
        self._custom_pools: list[Manifest] = []
        self.taken: dict[int, Json] = {}
        self.kept_back: dict[int, str] = {}  # Why each one stays in the payload.
        self.shipped_already: set[int] = set()  # The cluster's own extra manifests have these.
        self.faults: list[tuple[Manifest, Remark]] = []

    def offer_all(self, manifests: list[Manifest]) -> None:
        """Offer each object in the order in which the Job would write it."""
        first_copies: dict[tuple[GroupKind, str, str], Manifest] = {}
        for manifest in sorted(filter(_is_for_nodes, manifests), key=lambda manifest: manifest.wave):
            key = manifest.group_kind, self._namespace_of(manifest), manifest.name
            if first_copies.setdefault(key, manifest) is not manifest and manifest.group_kind != _POOL:
                self.kept_back[id(manifest)] = "an earlier wave has it too"
        created = [each for each in first_copies.values() if each.options.on_missing is OnMissing.CREATE]
        known_pools = {name_of(obj) for obj in self._extra_manifests if kind_of(obj) == _POOL}
        known_pools.update(render.DEFAULT_POOLS)
        self._custom_pools = [m for m in created if m.group_kind == _POOL and m.name not in known_pools]
        # A Tuned builds on the PerformanceProfiles, so it comes last.
        for manifest in sorted(created, key=lambda manifest: manifest.group_kind == _TUNED):
            why = "" if manifest.group_kind == _POOL else self._offer(manifest)
            if why:
                self.kept_back[id(manifest)] = why

    def _offer(self, manifest: Manifest) -> str:
        """Take the object along with the custom pools that it needs, or return why it stays."""
        if why := self._why_never(manifest):
            return why
        obj = self._body(manifest)
        for theirs in self._extra_manifests:
            if name_of(theirs) == manifest.name and kind_of(theirs) == manifest.group_kind:
                return self._compare_with_extra_manifest(manifest, obj, theirs)
        untaken = [pool for pool in self._custom_pools if id(pool) not in self.taken]
        pools = [pool for pool in untaken if render.needs(obj, pool.body())]
        if not self._has_valid_fields(manifest):
            return ""
        if why := self._why_unknown(manifest):
            return why
        for pool in pools:
            if not self._has_valid_fields(pool):
                return ""
            if why := self._why_never(pool) or self._why_unknown(pool):
                return f"its pool {pool.name} stays too, as {why}"
        offered = {id(each): self._body(each) for each in (*pools, manifest)}
        if why := self._new_objection(list(offered.values())):
            return why
        self.taken |= offered
        return ""

    def _why_never(self, manifest: Manifest) -> str:
        """Return why the installer cannot get this object whatever its fields are, or ""."""
        if manifest.options.deletes:
            return "an installer cannot delete"
        if manifest.options.versions:
            return "an installer cannot choose by cluster-version"
        if any(origin.has_dependencies for origin in origins_of(manifest)):
            return "its Policy has dependencies, which an installer cannot wait for"
        if render.is_made_by_the_install(manifest.kind, manifest.name):
            return "an installer or an operator may make an object of this name"
        capability = kinds.capability_for(manifest.group_kind)
        if self._cluster and self._cluster.lacks(capability):
            return f"the cluster lacks the capability {capability}"
        return ""

    def _has_valid_fields(self, manifest: Manifest) -> bool:
        """Return True if the object can be created as it stands. Record each missing field as a fault."""
        flaws = _flaws(manifest, self._cluster)
        self.faults += [(manifest, _fault(flaw)) for flaw in flaws if flaw.severity is Severity.INCOMPLETE]
        return all(flaw.severity is Severity.UNKNOWN for flaw in flaws)

    def _why_unknown(self, manifest: Manifest) -> str:
        return next((flaw.message for flaw in _flaws(manifest, self._cluster)), "")

    def _new_objection(self, offered: list[Json]) -> str:
        """Return an objection that the render would have only with the offered objects, or ""."""
        may_be_single_node = not self._cluster or self._cluster.is_single_node is not False
        present = [*self._extra_manifests, *self.taken.values()]
        after = render.objections([*present, *offered], may_be_single_node)
        before = render.objections(present, may_be_single_node) if after else []
        return next((each for each in after if after.count(each) > before.count(each)), "")

    def _compare_with_extra_manifest(self, manifest: Manifest, ours: Json, theirs: Json) -> str:
        """Record an object that the extra manifests have too, or return why the Job must still write it."""
        has_same_labels = mapping_at(ours, "metadata", "labels") == mapping_at(theirs, "metadata", "labels")
        has_same_effect = node_fields.effect(ours.get("spec")) == node_fields.effect(theirs.get("spec"))
        if not (has_same_labels and has_same_effect):
            message = "the cluster's own extra manifests have it too, and the two differ; make them agree"
            self.faults.append((manifest, Remark((), Level.ERROR, message, Code.DUPLICATE)))
            return ""
        if ours.get("spec") != theirs.get("spec"):
            return "the cluster's own extra manifests have it too, but spell its Ignition another way"
        our_annotations = mapping_at(ours, "metadata", "annotations").items()
        if not our_annotations <= mapping_at(theirs, "metadata", "annotations").items():
            return "the cluster's own extra manifests have it too, but without its annotations"
        self.shipped_already.add(id(manifest))
        return ""

    def _namespace_of(self, manifest: Manifest) -> str:
        """Return the object's namespace. Of all node configuration, only a Tuned has one."""
        return (manifest.namespace or self._default_namespace) if manifest.group_kind == _TUNED else ""

    def _body(self, manifest: Manifest) -> Json:
        obj = manifest.body()
        obj["metadata"].pop("namespace", None)
        namespace = self._namespace_of(manifest)
        return with_metadata(obj, namespace=namespace) if namespace else obj


def _is_for_nodes(manifest: Manifest) -> bool:
    """Return True if the Job would write the manifest, and it is node configuration or a pool."""
    kind = manifest.group_kind
    return (
        (kind in NODE_CONFIGURATION or kind == _POOL) and bool(manifest.name) and changes_anything(manifest)
    )


def _flaws(manifest: Manifest, cluster: SiteCluster | None) -> tuple[Flaw, ...]:
    return node_fields.flaws(manifest.encoded, cluster.architecture if cluster else "")


def _fault(flaw: Flaw) -> Remark:
    return Remark(flaw.path, Level.ERROR, f"{flaw.message}; OpenShift would refuse it", Code.INVALID_VALUE)


def _note(manifest: Manifest, message: str) -> Finding:
    return Finding(manifest.place, Level.NOTE, f"{manifest.title}: {message}", Code.NODE_CONFIGURATION)


def _why_it_rolls_the_node(manifest: Manifest) -> str:
    """Return why the installer does not get another kind of object that rolls the node, or ""."""
    if manifest.group_kind not in ROLLS_THE_NODE or not changes_anything(manifest):
        return ""
    is_changed = manifest.options.deletes or has_content(manifest.body())
    return "the installer makes its own, or has not been shown to take it" if is_changed else ""


def _stub(manifest: Manifest, plain_status: Json) -> Json:
    """Return what the Job gets of an object that the installer creates: its name, and what to wait for."""
    shipped = as_shipped(manifest)
    kept = (options.WAIT, options.SOAK, options.WAVE, options.DEPLOY_WAVE)
    annotations = {k: v for k, v in mapping_at(shipped, "metadata", "annotations").items() if k in kept}
    annotations |= {options.ON_MISSING: OnMissing.WAIT.value, options.ON_EXISTING: OnExisting.KEEP.value}
    identity = {key: value for key, value in shipped["metadata"].items() if key in ("name", "namespace")}
    stub = {"apiVersion": manifest.api_version, "kind": manifest.kind, "metadata": identity}
    status = shipped.get("status") or plain_status
    if status:
        stub["status"] = status
        annotations[options.WAIT] = Wait.STATUS.value
    return with_metadata(stub, annotations=annotations)


def as_shipped(manifest: Manifest) -> Json:
    """Return the object from which the Job's loader makes this same manifest."""
    return _as_shipped(manifest.encoded, manifest.instructions, manifest.encoded_status)


@lru_cache(maxsize=MOST_KEPT)
def _as_shipped(encoded: bytes, instructions: tuple[tuple[str, str], ...], encoded_status: bytes) -> Json:
    """Return the very same object to every site that has this manifest, so that it is written out once."""
    obj: Json = json.loads(encoded)
    if instructions:
        annotations = mapping_at(obj, "metadata", "annotations") | dict(instructions)
        obj = with_metadata(obj, annotations=annotations)
    status = json.loads(encoded_status)
    return obj | {"status": status} if status else obj
