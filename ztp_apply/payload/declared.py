"""What a manifest means to store: no status, no instructions, nothing that a server filled in."""

import hashlib
import json

from ztp_apply.model import names, options
from ztp_apply.model.objects import (
    ACCOUNT_UID,
    CREATED_BY,
    JOB,
    SECRET,
    GroupKind,
    Json,
    dig,
    mapping_at,
    with_metadata,
)

_NEVER_STORED = frozenset({CREATED_BY, *options.ANNOTATIONS})
_ANNOTATIONS = ("metadata", "annotations")
_VOLUME, _CLAIM = GroupKind("", "PersistentVolume"), GroupKind("", "PersistentVolumeClaim")
_BOUND_BY_CONTROLLER = "pv.kubernetes.io/bound-by-controller"
# With these, another cluster's controllers would take a claim for lost, or delete a token Secret.
_WRITTEN_BY_CONTROLLERS = {
    _CLAIM: (_BOUND_BY_CONTROLLER, "pv.kubernetes.io/bind-completed", "volume.kubernetes.io/selected-node"),
    SECRET: (ACCOUNT_UID,),
    GroupKind("apps", "Deployment"): ("deployment.kubernetes.io/revision",),
    GroupKind("apps", "DaemonSet"): ("deprecated.daemonset.template.generation",),
}
_JOB_UID_LABELS = ("controller-uid", "batch.kubernetes.io/controller-uid")
_JOB_LABELS = (*_JOB_UID_LABELS, "job-name", "batch.kubernetes.io/job-name")
_JOB_LABEL_MAPS = (
    ("metadata", "labels"),
    ("spec", "selector", "matchLabels"),
    ("spec", "template", "metadata", "labels"),
)


def declared(obj: Json) -> Json:
    metadata = {
        key: value
        for key, value in mapping_at(obj, "metadata").items()
        if key not in names.SERVER_OWNED_METADATA
    }
    if annotations := metadata.get("annotations"):
        metadata["annotations"] = {k: v for k, v in annotations.items() if k not in _NEVER_STORED}
        if not metadata["annotations"]:
            del metadata["annotations"]
    return {key: value for key, value in obj.items() if key != "status"} | {"metadata": metadata}


def generated_name(body: Json) -> str:
    """From the content, as a name that the server picks would differ after a restart, and make a twin."""
    annotations = {
        k: v for k, v in mapping_at(body, "metadata", "annotations").items() if k != options.DEPLOY_WAVE
    }
    content = json.dumps(with_metadata(body, annotations=annotations), sort_keys=True)
    suffix = hashlib.sha256(content.encode()).hexdigest()[:10]
    prefix: str = body["metadata"]["generateName"]
    return prefix[: 63 - len(suffix)] + suffix


def without_allocations(kind: GroupKind, body: Json) -> Json:
    """An export, less what tied it to its old cluster. Only mappings on the way to a change are copied."""
    annotations = mapping_at(body, "metadata", "annotations")
    paths: list[tuple[str, ...]] = [(*_ANNOTATIONS, key) for key in _WRITTEN_BY_CONTROLLERS.get(kind, ())]
    if kind == JOB and not dig(body, "spec", "manualSelector") and _has_generated_labels(body):
        paths += [(*labels, key) for labels in _JOB_LABEL_MAPS for key in _JOB_LABELS]
    elif kind == _VOLUME:  # with the old UID it would count as released, and might be wiped
        paths += [("spec", "claimRef", "uid"), ("spec", "claimRef", "resourceVersion")]
    elif kind == _CLAIM and _BOUND_BY_CONTROLLER in annotations:
        paths.append(("spec", "volumeName"))
    elif kind == SECRET and ACCOUNT_UID in annotations:  # a token that only the old cluster accepts
        paths += [("data", key) for key in ("token", "ca.crt", "service-ca.crt", "namespace")]
    for path in paths:
        body = _without(body, path)
    return body


def _has_generated_labels(job: Json) -> bool:
    return any(key in mapping_at(job, *path) for path in _JOB_LABEL_MAPS for key in _JOB_UID_LABELS)


def _without(mapping: Json, path: tuple[str, ...]) -> Json:
    """A mapping that this empties goes too."""
    key, below = path[0], path[1:]
    if path[-1] not in mapping_at(mapping, *path[:-1]):
        return mapping
    if below and (rest := _without(mapping[key], below)):
        return mapping | {key: rest}
    return {name: value for name, value in mapping.items() if name != key}
