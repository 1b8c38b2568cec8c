"""Packs objects into files, and files into the hub's ConfigMap, within the installers' limits."""

import base64
import gzip
import hashlib
import io
import json
import re
from collections import defaultdict
from collections.abc import Iterable

from ztp_apply.model.objects import (
    Json,
    mapping_at,
    name_of,
    namespace_of,
    with_metadata,
)
from ztp_apply.payload.findings import RefusedError
from ztp_apply.payload.limits import MIB, TOTAL_BYTES
from ztp_apply.settings import Settings
from ztp_apply.tools.formats.text import to_yaml, to_yaml_reusing

Files = dict[str, str]

# The names sort in the order in which a live API server can take them.
PREFIX = "ztp-apply-"
NAMESPACE_FILE = f"{PREFIX}00-namespace.yaml"
ACCOUNT_FILE = f"{PREFIX}10-service-account.yaml"
BINDING_FILE = f"{PREFIX}20-cluster-admin.yaml"
PAYLOAD_FILE = f"{PREFIX}30-payload.yaml"
NODE_PREFIX = f"{PREFIX}40-"
JOB_FILE = f"{PREFIX}90-job.yaml"

BUNDLE_SUFFIX = "-ztp-apply"

_INSTALLER_FILE = re.compile(rf"{PREFIX}[0-9]0-.+\.yaml")
_WAVE_KEY = re.compile(r"([0-9]{5,18})-wave\.yaml(\.gz)?")
# Older image-based operators stop at 30 characters.
_SHORT_NAMES = {ACCOUNT_FILE: f"{PREFIX}10-account.yaml", BINDING_FILE: f"{PREFIX}20-binding.yaml"}
# The Lifecycle Agent may apply the files again. Without this it would replace the Job, which is immutable.
APPLY_TYPE = {"lca.openshift.io/apply-type": "merge"}
# An agent-based image has room for about 256 KiB, compressed, and the installer's own files take some.
_AGENT_IMAGE_BYTES = 200 * 1024
_LONGEST_STEM = 180
# A client-side apply keeps a copy in an annotation. Some room is left for what Argo CD adds.
_CLIENT_SIDE_BYTES = 256 * 1024 - 2048


def heading(file_name: str) -> str:
    """Return the first line, by which `bundle` knows a file of its own. A renamed copy is the user's."""
    return f"# {file_name}: written by ztp-apply bundle, which replaces or removes it on its next run."


def bundle_name(site: str) -> str:
    """Return the name of the site's ConfigMap on the hub."""
    return site + BUNDLE_SUFFIX


def is_installer_file(file_name: str) -> bool:
    """Return True if the name is that of a file inside a bundle, not of a site's file for the hub."""
    return bool(_INSTALLER_FILE.fullmatch(file_name))


def wave_of_key(key: str) -> int | None:
    """Return the wave that a key of the payload holds, or None if the key is not named for one."""
    found = _WAVE_KEY.fullmatch(key)
    return int(found[1]) if found else None


def as_file(file_name: str, objects: list[Json]) -> str:
    """Return the text of a file that has these objects."""
    return f"{heading(file_name)}\n{to_yaml(objects)}"


def as_files(objects: dict[str, Json], is_image_based: bool) -> Files:
    """Return a file for each object, in the form that this kind of installer needs."""
    if is_image_based:
        objects = {
            _SHORT_NAMES.get(name, name): with_metadata(
                obj, annotations=mapping_at(obj, "metadata", "annotations") | APPLY_TYPE
            )
            for name, obj in objects.items()
        }
    files = {}
    for file_name, obj in objects.items():
        write = to_yaml if file_name == PAYLOAD_FILE else to_yaml_reusing  # Each site has its own payload.
        files[file_name] = f"{heading(file_name)}\n{write([obj])}"
    return files


def file_names(frame_files: Iterable[str], for_installer: list[Json], is_image_based: bool) -> set[str]:
    """Return the names of all files of a bundle."""
    names = {*frame_files, PAYLOAD_FILE, *map(node_file_name, for_installer), JOB_FILE}
    return {_SHORT_NAMES.get(name, name) for name in names} if is_image_based else names


def node_file_name(obj: Json) -> str:
    """Return a file name that every installer takes, and that no other object gets."""
    stem = "_".join(filter(None, (obj["kind"].lower(), namespace_of(obj), name_of(obj))))
    safe = re.sub(r"[^-a-z0-9._]", "-", stem)[:_LONGEST_STEM]
    suffix = "" if safe == stem else "_" + hashlib.sha256(stem.encode()).hexdigest()[:10]
    return f"{NODE_PREFIX}{safe}{suffix}.yaml"


def payload_texts(objects: list[tuple[int, Json]], waves: bool) -> Files:
    """Return the payload's keys. A key's number is the wave of each of its objects that names none."""
    by_key = defaultdict(list)
    for wave, obj in objects:
        by_key[f"{max(wave, 0):05}-wave.yaml" if waves else "manifests.yaml"].append(obj)
    texts = {key: to_yaml_reusing(by_key[key]) for key in sorted(by_key)}
    if _size(texts) > TOTAL_BYTES:
        raise RefusedError(f"as YAML, the payload is past the Job's limit of {TOTAL_BYTES // MIB} MiB")
    return texts


def payload_object(texts: Files, settings: Settings, is_secret: bool, compressed: bool) -> Json:
    """Return the ConfigMap or Secret that brings the payload's keys to the Job."""
    if compressed:
        section = "data" if is_secret else "binaryData"
        keys = {f"{key}.gz": _gzipped(text) for key, text in texts.items()}
    else:
        section = "stringData" if is_secret else "data"
        keys = texts
    return {
        "apiVersion": "v1",
        "kind": "Secret" if is_secret else "ConfigMap",
        "metadata": {"name": settings.configmap_name, "namespace": settings.configmap_namespace},
        section: keys,
    }


def excess(files: Files, for_hub: bool) -> str:
    """Return in words what is too large, or nothing if the files fit."""
    sizes = {name: len(text.encode()) for name, text in files.items()}
    largest = max(sizes, key=sizes.__getitem__)
    if sizes[largest] > MIB:
        return f"{largest} takes {sizes[largest]:,} bytes, and an installer takes files of up to 1 MiB"
    if for_hub and _size(files) > MIB:
        return f"the files take {_size(files):,} bytes, and the hub's ConfigMap holds 1 MiB"
    return ""


def fits_client_side_apply(files: Files) -> bool:
    """Return True if the annotation of a plain `kubectl apply` can hold a ConfigMap of these files."""
    if _size(files) < _CLIENT_SIDE_BYTES // 8:  # No character grows that much by being escaped.
        return True
    text = json.dumps(files, ensure_ascii=False)
    escapes = sum(map(text.count, "<>&"))  # Go writes each as \u00XX.
    return len(text.encode()) + 5 * escapes <= _CLIENT_SIDE_BYTES


def fits_agent_image(files: Files) -> bool:
    """Return True if the files fit an agent-based image, which has them as base64 in a compressed file."""
    return len(gzip.compress(base64.b64encode("".join(files.values()).encode()))) <= _AGENT_IMAGE_BYTES


def hub_configmap(site: str, namespace: str, files: Files) -> Json:
    """Return the ConfigMap that a ClusterInstance names in its extraManifestsRefs."""
    metadata: Json = {"name": bundle_name(site), "namespace": namespace}
    if not fits_client_side_apply(files):
        metadata["annotations"] = {"argocd.argoproj.io/sync-options": "ServerSideApply=true"}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": files}


def _size(files: Files) -> int:
    return sum(len(name) + len(text.encode()) for name, text in files.items())


def _gzipped(text: str) -> str:
    buffer = io.BytesIO()
    # The header that gzip.compress writes differs between versions of Python.
    with gzip.GzipFile(fileobj=buffer, mode="wb", mtime=0) as zipped:
        zipped.write(text.encode())
    return base64.b64encode(buffer.getvalue()).decode()
