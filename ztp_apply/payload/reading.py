"""Reading turns one parsed object into its manifest: what it means to store, and the remarks on it."""

import hashlib
import json
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice

from ztp_apply.model import names, objects, options, redact
from ztp_apply.model.objects import SECRET, FieldPath, GroupKind, Json, mapping_at, name_of
from ztp_apply.model.options import Management, OnExisting, OnMissing, Options, Wait
from ztp_apply.model.outcome import Reason, failed, skipped
from ztp_apply.payload import limits, lint, secrets, shape
from ztp_apply.payload.documents import Document
from ztp_apply.payload.findings import Code, Level, Remark
from ztp_apply.payload.manifest import Manifest

Reading = tuple[Manifest, list[Remark]]

_REASONS = {
    Code.BAD_ANNOTATION: Reason.BAD_ANNOTATION,
    Code.INVALID_DATA: Reason.INVALID,
    Code.TOO_LARGE: Reason.INVALID,
}

_NEVER_STORED = frozenset({objects.CREATED_BY, *options.ANNOTATIONS})
_ANNOTATIONS = ("metadata", "annotations")
_VOLUME = GroupKind("", "PersistentVolume")
_CLAIM = GroupKind("", "PersistentVolumeClaim")
_BOUND_BY_CONTROLLER = "pv.kubernetes.io/bound-by-controller"
# With these, another cluster's controllers would take a claim for lost, or delete a token Secret.
_WRITTEN_BY_CONTROLLERS = {
    _CLAIM: (_BOUND_BY_CONTROLLER, "pv.kubernetes.io/bind-completed", "volume.kubernetes.io/selected-node"),
    SECRET: (objects.ACCOUNT_UID,),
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


@dataclass(frozen=True)
class LoadRules:
    defaults: Options = field(default_factory=Options)
    namespace: str = ""
    waves: bool = False
    # This is True for the desk commands, which do not know whether the Job will have waves.
    offline: bool = False


def read_object(obj: Json, document: Document, path: FieldPath, rules: LoadRules) -> Reading:
    """Return the manifest for the object at `path`, and the remarks on it.

    If reading alone fails or skips the object, the manifest carries that verdict.
    """

    def judged(problems: Iterable[shape.Problem]) -> list[shape.Problem]:
        return list(islice((p for p in problems if document.judges(path + p[0])), limits.REMARKS))

    place = document.place(path)
    frame = objects.text_at(obj, "apiVersion"), objects.text_at(obj, "kind"), objects.namespace_of(obj)
    api_version, kind, namespace = map(sys.intern, frame)  # Thousands of manifests share a few values.
    group_kind = objects.kind_of(obj)
    is_stub = shape.is_status_stub(obj)
    problems = judged(secrets.run_together(obj)) if secrets.is_secret(obj) else []
    if problems:
        return _failed_reading(Manifest(place), Code.UNREADABLE, problems)
    chosen, malformed = options.read_options(group_kind, obj, rules.defaults, is_stub)
    manifest = Manifest(place, api_version, kind, namespace, name_of(obj), options=chosen)
    is_written = chosen.management is Management.MANAGED and not chosen.deletes
    problems = judged(secrets.encrypted(obj)) if is_written else []
    if problems:
        return _failed_reading(manifest, Code.ENCRYPTED, problems)

    is_awaited = chosen.on_missing is OnMissing.WAIT
    is_deleted = chosen.on_existing is OnExisting.DELETE or (chosen.removed_by_annotation and manifest.name)
    if is_stub and not (is_awaited or is_deleted or malformed):
        message = "has only a status, so it is a policy's check and nothing to create"
        advice = f"to wait for it, annotate it {options.WAIT}: status"
        manifest = replace(manifest, verdict=skipped(Reason.STATUS_ONLY, message))
        return manifest, [Remark((), Level.WARNING, f"skipped: it {message}; {advice}", Code.STATUS_ONLY)]
    may_be_nameless = is_awaited or options.ON_MISSING in malformed or (is_stub and not is_deleted)
    problems = judged(shape.problems(obj, needs_name=not may_be_nameless))
    if problems:
        unrendered = [(remark.path, remark.message) for remark in lint.unrendered(group_kind)]
        if unrendered:
            return _failed_reading(manifest, Code.NOT_RENDERED, unrendered)
        return _failed_reading(manifest, Code.UNREADABLE, problems)
    problems = judged(secrets.malformed(obj)) if is_written and group_kind == SECRET else []
    if problems:
        return _failed_reading(manifest, Code.INVALID_DATA, problems)

    wave = options.read_wave(objects.annotations_of(obj), document.source.name)
    if wave is None and (rules.waves or rules.offline or not chosen.only_warns):
        malformed[options.wave_key(obj["metadata"]["annotations"])] = "takes a whole number"
    body = declared(obj)
    if not manifest.name and not may_be_nameless:
        body["metadata"]["name"] = generated_name(body)
    return _with_body(manifest, obj, without_allocations(group_kind, body), wave or 0, malformed, rules)


def _with_body(
    manifest: Manifest, obj: Json, body: Json, wave: int, malformed: dict[str, str], rules: LoadRules
) -> Reading:
    """Return the manifest with its encoded body, its awaited status and its wave, and the remarks on it."""
    encoded = objects.compact_json(body).encode()
    if len(encoded) > limits.OBJECT_BYTES:
        message = f"it takes {len(encoded):,} bytes as JSON, over the API server's limit of 3 MiB"
        return _failed_reading(manifest, Code.TOO_LARGE, [((), message)])
    annotations = objects.annotations_of(obj)
    is_a_pattern = not name_of(body) and options.declares_status(obj)
    # An annotation that asks for the status keeps even a blank one.
    is_awaited = Wait.STATUS in (manifest.options.wait, annotations.get(options.WAIT))
    status = mapping_at(obj, "status") if is_a_pattern or is_awaited else {}
    manifest = replace(
        manifest,
        name=name_of(body),
        encoded=encoded,
        encoded_status=objects.compact_json(status).encode() if status else b"{}",
        instructions=tuple((key, annotations[key]) for key in options.ANNOTATIONS if key in annotations),
        wave=wave,
        defines=_defined_by(body) if manifest.group_kind == objects.CRD else None,
    )
    remarks = lint.first_few(_remarks(manifest, body))
    if malformed:
        problems = [(("metadata", "annotations", k), f"annotation {k} {why}") for k, why in malformed.items()]
        manifest, errors = _failed_reading(manifest, Code.BAD_ANNOTATION, problems)
        return manifest, remarks + errors
    if not manifest.name and manifest.options.management is Management.REMOVED:
        verdict = skipped(Reason.NOT_CREATED_HERE, "it has no name, so there is nothing to remove")
        manifest = replace(manifest, verdict=verdict)
    return manifest, remarks


def _defined_by(crd: Json) -> GroupKind | None:
    """Return the kind that a CRD defines, or None if the manifest only names a CRD to await or delete."""
    defined = objects.kind_defined_by(crd)
    return defined if defined.kind else None


def _remarks(manifest: Manifest, body: Json) -> Iterator[Remark]:
    kind = manifest.group_kind
    yield from lint.unrendered(kind)
    yield from lint.unfilled(kind, body, manifest.encoded)
    if kind == SECRET:
        yield from secrets.doubtful(body)
    yield from lint.foreign_instructions(body)
    for key in objects.annotations_of(body):
        if key.startswith(options.PREFIX) and kind != objects.POLICY:  # A Policy has ztp-apply/exclude.
            path = ("metadata", "annotations", key)
            yield Remark(path, Level.ERROR, f"annotation {key} is unknown", Code.UNKNOWN_ANNOTATION)


def _failed_reading(manifest: Manifest, code: Code, problems: Iterable[shape.Problem]) -> Reading:
    remarks = [Remark(path, Level.ERROR, text, code) for path, text in problems]
    message = redact.shorten("; ".join(dict.fromkeys(r.message for r in remarks)), limits.MESSAGE)
    return replace(manifest, verdict=failed(_REASONS.get(code, Reason.UNREADABLE), message)), remarks


def declared(obj: Json) -> Json:
    """Return the object without its status, the server's own metadata, and the Job's annotations."""
    metadata = {k: v for k, v in mapping_at(obj, "metadata").items() if k not in names.SERVER_OWNED_METADATA}
    annotations = metadata.get("annotations")
    if annotations:
        metadata["annotations"] = {k: v for k, v in annotations.items() if k not in _NEVER_STORED}
        if not metadata["annotations"]:
            del metadata["annotations"]
    return {key: value for key, value in obj.items() if key != "status"} | {"metadata": metadata}


def generated_name(body: Json) -> str:
    """Return a name for a manifest with generateName, from a hash of its content.

    A name that the server picks would differ after a restart, and the object would be created twice.
    """
    annotations = {k: v for k, v in objects.annotations_of(body).items() if k != options.DEPLOY_WAVE}
    content = json.dumps(objects.with_metadata(body, annotations=annotations), sort_keys=True)
    suffix = hashlib.sha256(content.encode()).hexdigest()[:10]
    prefix: str = body["metadata"]["generateName"]
    return prefix[: 63 - len(suffix)] + suffix


def without_allocations(kind: GroupKind, body: Json) -> Json:
    """Return an exported object without what tied it to its old cluster.

    Only the mappings on the way to a change are copied.
    """
    annotations = objects.annotations_of(body)
    paths: list[tuple[str, ...]] = [(*_ANNOTATIONS, key) for key in _WRITTEN_BY_CONTROLLERS.get(kind, ())]
    if kind == objects.JOB and _has_generated_labels(body):
        paths += [(*labels, key) for labels in _JOB_LABEL_MAPS for key in _JOB_LABELS]
    elif kind == _VOLUME:
        # With the old claim's UID, the volume would count as released, and might be wiped.
        paths += [("spec", "claimRef", "uid"), ("spec", "claimRef", "resourceVersion")]
    elif kind == _CLAIM and _BOUND_BY_CONTROLLER in annotations:
        paths.append(("spec", "volumeName"))
    elif kind == SECRET and objects.ACCOUNT_UID in annotations:
        # Only the old cluster accepts this token.
        paths += [("data", key) for key in ("token", "ca.crt", "service-ca.crt", "namespace")]
    for path in paths:
        body = _without(body, path)
    return body


def _has_generated_labels(job: Json) -> bool:
    """Return True if the server has generated the Job's selector and labels from its UID."""
    is_labelled = any(key in mapping_at(job, *path) for path in _JOB_LABEL_MAPS for key in _JOB_UID_LABELS)
    return is_labelled and not objects.dig(job, "spec", "manualSelector")


def _without(mapping: Json, path: tuple[str, ...]) -> Json:
    """Return the mapping without the field at `path`. A mapping that this empties goes too."""
    key = path[0]
    below = path[1:]
    if path[-1] not in mapping_at(mapping, *path[:-1]):
        return mapping
    rest = _without(mapping[key], below) if below else {}
    if rest:
        return mapping | {key: rest}
    return {name: value for name, value in mapping.items() if name != key}
