"""Node configuration is the installer's: rendered into the first boot, it costs no reboot."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ztp_apply.model import kinds, options
from ztp_apply.model.kinds import NODE_CONFIGURATION, ROLLS_THE_NODE
from ztp_apply.model.objects import GroupKind, Json, dig, kind_of, mapping_at, name_of, with_metadata
from ztp_apply.model.options import Management, OnExisting, OnMissing, Wait
from ztp_apply.payload.findings import Code, Finding, Level, Remark
from ztp_apply.payload.manifest import Manifest
from ztp_apply.tools.bundle.rules import node_fields, render
from ztp_apply.tools.hub.rules.clusters import Cluster
from ztp_apply.tools.policies.rules.external import has_content

GOES_TO_THE_INSTALLER = "goes to the installer"
_POOL = GroupKind("machineconfiguration.openshift.io", "MachineConfigPool")
_TUNED = GroupKind("tuned.openshift.io", "Tuned")

Statuses = dict[tuple[GroupKind, str], Json]


@dataclass
class Split:
    installer: list[Json] = field(default_factory=list)
    payload: list[tuple[int, Json]] = field(default_factory=list)  # each with its wave
    notes: list[Finding] = field(default_factory=list)
    faults: list[tuple[Manifest, Remark]] = field(default_factory=list)
    rendered: list[Manifest] = field(default_factory=list)  # what `installer` was made from


def wanted_status(obj: Json) -> Statuses:
    """The status that a plain manifest of node configuration declares. An export's is only a record."""
    is_export = dig(obj, "metadata", "uid") or dig(obj, "metadata", "resourceVersion")
    has_own_wait = options.WAIT in mapping_at(obj, "metadata", "annotations")
    if kind_of(obj) not in NODE_CONFIGURATION or is_export or has_own_wait:
        return {}
    return {(kind_of(obj), name_of(obj)): mapping_at(obj, "status")}


def all_in_payload(manifests: list[Manifest]) -> Split:
    return Split(payload=[(manifest.wave, as_shipped(manifest)) for manifest in manifests])


def split(
    manifests: list[Manifest],
    statuses: Statuses,
    default_namespace: str,
    extra_manifests: Sequence[Json],
    cluster: Cluster | None,
) -> Split:
    """An object goes to the installer only if it is known to be safe there, beside all else that goes."""
    installer, result = _Installer(manifests, default_namespace, extra_manifests, cluster), Split()
    result.faults = installer.faults
    stubs = []
    for manifest in manifests:
        why = installer.kept_back.get(id(manifest))
        if obj := installer.taken.get(id(manifest)):
            result.installer.append(obj)
            result.rendered.append(manifest)
        if obj or id(manifest) in installer.shipped_already:
            message = GOES_TO_THE_INSTALLER if obj else "is among the cluster's own extra manifests"
            stub = _stub(manifest, statuses.get((manifest.group_kind, manifest.name), {}))
            stubs.append((manifest.wave, stub))
            if "status" in stub or manifest.options.soak or manifest.options.wait is Wait.READY:
                result.payload.append(stubs[-1])
                message += ", and the Job waits for it"
        else:
            result.payload.append((manifest.wave, as_shipped(manifest)))
            if manifest.group_kind in ROLLS_THE_NODE and _is_changed(manifest):
                why = "the installer makes its own, or has not been shown to take it"
            if not why:
                continue
            message = f"stays in the payload, and may cost a reboot: {why}"
        result.notes.append(
            Finding(manifest.place, Level.NOTE, f"{manifest.title}: {message}", Code.NODE_CONFIGURATION)
        )
    result.payload = result.payload or stubs  # an empty payload would pass for a lost one
    return result


class _Installer:
    """Offers the installer each object in the order in which the Job would write it."""

    def __init__(
        self, manifests: list[Manifest], namespace: str, extra: Sequence[Json], cluster: Cluster | None
    ) -> None:
        self._namespace, self._extra, self._cluster = namespace, extra, cluster
        # These three are by the manifest's id.
        self.taken: dict[int, Json] = {}
        self.kept_back: dict[int, str] = {}
        self.shipped_already: set[int] = set()
        self.faults: list[tuple[Manifest, Remark]] = []
        first: dict[tuple[GroupKind, str, str], Manifest] = {}
        for manifest in sorted(filter(_is_created, manifests), key=lambda manifest: manifest.wave):
            key = manifest.group_kind, manifest.namespace, manifest.name
            if first.setdefault(key, manifest) is not manifest and manifest.group_kind != _POOL:
                self.kept_back[id(manifest)] = "an earlier wave has it too"
        known = {name_of(obj) for obj in extra if kind_of(obj) == _POOL}.union(render.DEFAULT_POOLS)
        self._pools = [m for m in first.values() if m.group_kind == _POOL and m.name not in known]
        # A Tuned builds on the PerformanceProfiles.
        for manifest in sorted(first.values(), key=lambda manifest: manifest.group_kind == _TUNED):
            if manifest.group_kind != _POOL and (why := self._offer(manifest)):
                self.kept_back[id(manifest)] = why

    def _offer(self, manifest: Manifest) -> str:
        """Takes the object along with its custom pools, or says why not."""
        if why := self._why_never(manifest):
            return why
        obj = self._body(manifest)
        if theirs := next((o for o in self._extra if _identity(o) == _identity(obj)), None):
            return self._beside_its_copy(manifest, obj, theirs)
        pools = [m for m in self._pools if id(m) not in self.taken and render.needs(obj, m.body())]
        for pool in pools:
            if why := self._why_never(pool):
                return f"its pool {pool.name} stays too, as {why}"
        offered = {id(each): self._body(each) for each in (*pools, manifest)}
        faults = [
            (each, Remark(path, Level.ERROR, f"{text}; the install would fail on it", Code.INVALID_VALUE))
            for each in (*pools, manifest)
            for path, text in node_fields.faults(offered[id(each)])
        ]
        if faults:
            self.faults += faults
            return ""
        may_be_single = not self._cluster or self._cluster.is_single_node is not False
        present = [*self._extra, *self.taken.values()]
        before = render.objections(present, may_be_single)
        after = render.objections([*present, *offered.values()], may_be_single)
        if objection := next((each for each in after if after.count(each) > before.count(each)), ""):
            return objection
        self.taken |= offered
        return ""

    def _why_never(self, manifest: Manifest) -> str:
        if manifest.options.deletes:
            return "an installer cannot delete"
        if manifest.options.versions:
            return "an installer cannot choose by cluster-version"
        if self._cluster and self._cluster.lacks(capability := kinds.capability_for(manifest.group_kind)):
            return f"the cluster lacks the capability {capability}"
        return node_fields.doubt(manifest.body())

    def _beside_its_copy(self, manifest: Manifest, ours: Json, theirs: Json) -> str:
        labels = [mapping_at(obj, "metadata", "labels") for obj in (ours, theirs)]
        specs = [node_fields.effect(obj.get("spec")) for obj in (ours, theirs)]
        annotations = mapping_at(ours, "metadata", "annotations").items()
        if labels[0] != labels[1] or specs[0] != specs[1]:
            message = "the cluster's own extra manifests have it too, and the two differ; make them agree"
            self.faults.append((manifest, Remark((), Level.ERROR, message, Code.DUPLICATE)))
            return ""
        if ours.get("spec") != theirs.get("spec"):
            return "the cluster's own extra manifests have it too, but spell its Ignition another way"
        if not annotations <= mapping_at(theirs, "metadata", "annotations").items():
            return "the cluster's own extra manifests have it too, but without its annotations"
        self.shipped_already.add(id(manifest))
        return ""

    def _body(self, manifest: Manifest) -> Json:
        namespace = (manifest.namespace or self._namespace) if manifest.group_kind == _TUNED else ""
        return _in_namespace(manifest.body(), namespace)


def _identity(obj: Json) -> tuple[GroupKind, str]:
    return kind_of(obj), name_of(obj)


def _is_created(manifest: Manifest) -> bool:
    chosen = manifest.options
    is_ours = chosen.on_missing is OnMissing.CREATE and chosen.management is not Management.UNMANAGED
    return is_ours and (manifest.group_kind in NODE_CONFIGURATION or manifest.group_kind == _POOL)


def _is_changed(manifest: Manifest) -> bool:
    chosen = manifest.options
    is_written = chosen.on_missing is OnMissing.CREATE or chosen.on_existing.merges
    return chosen.deletes or (is_written and has_content(manifest.body()))


def _in_namespace(obj: Json, namespace: str) -> Json:
    metadata = {key: value for key, value in obj["metadata"].items() if key != "namespace"}
    return obj | {"metadata": metadata | ({"namespace": namespace} if namespace else {})}


def _stub(manifest: Manifest, plain_status: Json) -> Json:
    """What is left of it for the Job: its name, and what to wait for."""
    shipped = as_shipped(manifest)
    status = shipped.get("status") or plain_status
    kept = (options.WAIT, options.SOAK, options.WAVE, options.DEPLOY_WAVE)
    annotations = {k: v for k, v in mapping_at(shipped, "metadata", "annotations").items() if k in kept}
    annotations |= {options.ON_MISSING: OnMissing.WAIT.value, options.ON_EXISTING: OnExisting.KEEP.value}
    identity = {key: value for key, value in shipped["metadata"].items() if key in ("name", "namespace")}
    stub = {"apiVersion": manifest.api_version, "kind": manifest.kind, "metadata": identity}
    if status:
        stub["status"], annotations[options.WAIT] = status, Wait.STATUS.value
    return with_metadata(stub, annotations=annotations)


def as_shipped(manifest: Manifest) -> Json:
    """The text from which the Job reads this same manifest."""
    obj = manifest.body()
    if manifest.instructions:
        annotations = mapping_at(obj, "metadata", "annotations") | dict(manifest.instructions)
        obj = with_metadata(obj, annotations=annotations)
    status = manifest.declared_status()
    return obj | {"status": status} if status else obj
