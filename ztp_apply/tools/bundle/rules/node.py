"""Node configuration is the installer's: rendered into the first boot, it costs no reboot."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ztp_apply.model import options
from ztp_apply.model.kinds import NODE_CONFIGURATION
from ztp_apply.model.objects import GroupKind, Json, dig, kind_of, mapping_at, name_of, with_metadata
from ztp_apply.model.options import Management, OnExisting, OnMissing, Wait
from ztp_apply.payload.findings import Code, Finding, Level
from ztp_apply.payload.manifest import Manifest

GOES_TO_THE_INSTALLER = "goes to the installer"
_TUNED = GroupKind("tuned.openshift.io", "Tuned")

Statuses = dict[tuple[GroupKind, str], Json]


@dataclass
class Split:
    installer: list[Json] = field(default_factory=list)
    payload: list[tuple[int, Json]] = field(default_factory=list)  # each with its wave
    notes: list[Finding] = field(default_factory=list)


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
    extra_manifests: Sequence[Json] = (),
    is_single_node: bool | None = None,
) -> Split:
    first: dict[tuple[GroupKind, str, str], Manifest] = {}
    for manifest in sorted((m for m in manifests if _is_written(m)), key=lambda m: m.wave):
        first.setdefault((manifest.group_kind, manifest.namespace, manifest.name), manifest)
    result = Split()
    for manifest in manifests:
        if not _is_written(manifest):
            result.payload.append((manifest.wave, as_shipped(manifest)))
            continue
        is_first = first[manifest.group_kind, manifest.namespace, manifest.name] is manifest
        if why := _why_not_the_installers(manifest, is_first):
            result.payload.append((manifest.wave, as_shipped(manifest)))
            message = f"stays in the payload, and may cost a reboot: {why}"
        else:
            namespace = (manifest.namespace or default_namespace) if manifest.group_kind == _TUNED else ""
            result.installer.append(_in_namespace(manifest.body(), namespace))
            message = GOES_TO_THE_INSTALLER
            if awaited := _awaited(manifest, statuses.get((manifest.group_kind, manifest.name), {})):
                result.payload.append((manifest.wave, awaited))
                message += ", and the Job waits for it"
        result.notes.append(
            Finding(manifest.place, Level.NOTE, f"{manifest.title}: {message}", Code.NODE_CONFIGURATION)
        )
    return result


def _is_written(manifest: Manifest) -> bool:
    chosen = manifest.options
    is_ours = chosen.on_missing is OnMissing.CREATE and chosen.management is not Management.UNMANAGED
    return manifest.group_kind in NODE_CONFIGURATION and is_ours


def _why_not_the_installers(manifest: Manifest, is_first: bool) -> str:
    if manifest.options.deletes:
        return "an installer cannot delete"
    if manifest.options.versions:
        return "an installer cannot choose by cluster-version"
    return "" if is_first else "an earlier wave has it too"


def _in_namespace(obj: Json, namespace: str) -> Json:
    metadata = {key: value for key, value in obj["metadata"].items() if key != "namespace"}
    return obj | {"metadata": metadata | ({"namespace": namespace} if namespace else {})}


def _awaited(manifest: Manifest, plain_status: Json) -> Json | None:
    """What is left of it for the Job: its name, and what to wait for."""
    shipped = as_shipped(manifest)
    status = shipped.get("status") or plain_status
    if not (status or manifest.options.soak or manifest.options.wait is Wait.READY):
        return None
    kept = (options.WAIT, options.SOAK, options.WAVE)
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
