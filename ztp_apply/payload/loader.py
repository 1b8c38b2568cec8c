"""From sources to manifests. The Job and `check` share this, so they cannot disagree."""

import hashlib
import json
from dataclasses import dataclass, field, replace
from typing import Any

from ztp_apply.model import kinds, options, redact
from ztp_apply.model.objects import (
    CRD,
    CREATED_BY,
    FieldPath,
    GroupKind,
    Json,
    entries_at,
    mapping_at,
    name_of,
    namespace_of,
    text_at,
    with_metadata,
)
from ztp_apply.model.outcome import Reason, failed, skipped
from ztp_apply.payload import duplicates, limits, lint, shape
from ztp_apply.payload.documents import Document, DocumentReader
from ztp_apply.payload.findings import Finding, Level
from ztp_apply.payload.manifest import Manifest, Payload
from ztp_apply.payload.sources import Source

_SERVER_OWNED = frozenset(
    {
        "creationTimestamp",
        "deletionGracePeriodSeconds",
        "deletionTimestamp",
        "generation",
        "managedFields",
        "resourceVersion",
        "selfLink",
        "uid",
    }
)


@dataclass(frozen=True)
class LoadRules:
    defaults: options.Options = field(default_factory=options.Options)
    namespace: str = ""
    waves: bool = False
    offline: bool = False  # also report what the Job leaves to the server


def load(sources: list[Source], rules: LoadRules) -> Payload:
    """Every problem is reported, and fails only its own object. Raises PayloadRefusedError past a limit."""
    loading, reader, digest = _Loading(rules), DocumentReader(), hashlib.sha256()
    for source in sources:
        digest.update(
            b"%d:%b%d:" % (len(source.name), source.name.encode(errors="replace"), len(source.data))
        )
        digest.update(source.data)
        for item in reader.read(source):
            if isinstance(item, Finding):
                loading.note(item)
            else:
                if b"Secret" in item.text:
                    _remember_secrets(item.value)
                for path, value in item.objects():
                    loading.add(item, path, value)
    manifests, findings = duplicates.resolve(loading.without_stray_namespaces(), rules.namespace)
    definitions = {m.defines: m for m in manifests if m.defines and not m.verdict}
    return Payload(manifests, loading.findings + findings, f"sha256:{digest.hexdigest()}", definitions)


class _Loading:
    def __init__(self, rules: LoadRules) -> None:
        self._rules = rules
        self._manifests: list[Manifest] = []
        self._cluster_scoped = set(kinds.CLUSTER_SCOPED)
        self.findings: list[Finding] = []

    def note(self, finding: Finding) -> None:
        self.findings.append(finding)
        if finding.level is Level.ERROR:
            self._keep(Manifest(finding.place, verdict=failed(Reason.UNREADABLE, finding.message)))

    def add(self, document: Document, path: FieldPath, obj: Any) -> None:
        if not isinstance(obj, dict):
            message = f"expected an object with apiVersion and kind, found {shape.type_name(obj)}"
            self.note(Finding(document.place(path), Level.ERROR, message))
            return
        namespace, name = namespace_of(obj), name_of(obj)
        manifest = Manifest(
            document.place(path), text_at(obj, "apiVersion"), text_at(obj, "kind"), namespace, name
        )
        if shape.is_status_stub(obj):
            message = "has only a status, so it is a policy's check and nothing to create"
            manifest = replace(manifest, verdict=skipped(Reason.STATUS_ONLY, message))
            remarks = [lint.Remark((), Level.WARNING, f"skipped: it {message}")]
        elif problems := list(shape.problems(obj)):
            manifest, remarks = _failing(manifest, Reason.UNREADABLE, problems)
        else:
            manifest, remarks = self._complete(manifest, _declared(obj), document.source.name)
        subject = f"{manifest.title}: " if manifest.kind and manifest.name else ""
        self.findings += [
            Finding(document.place(path + r.path), r.level, subject + r.message) for r in remarks
        ]
        self._keep(manifest)

    def without_stray_namespaces(self) -> list[Manifest]:
        return [
            replace(m, namespace="") if m.namespace and m.group_kind in self._cluster_scoped else m
            for m in self._manifests
        ]

    def _complete(self, manifest: Manifest, obj: Json, source: str) -> tuple[Manifest, list[lint.Remark]]:
        annotations = mapping_at(obj, "metadata", "annotations")
        chosen, malformed = options.read_options(manifest.group_kind, annotations, self._rules.defaults)
        wave = options.read_wave(annotations, source)
        if wave is None and (self._rules.waves or self._rules.offline):
            malformed[options.WAVE] = "takes a whole number"
        encoded = json.dumps(obj, separators=(",", ":")).encode()
        manifest = replace(
            manifest, name=obj["metadata"]["name"], encoded=encoded, options=chosen, wave=wave or 0
        )
        if manifest.group_kind == CRD:
            defined = GroupKind(text_at(obj, "spec", "group"), text_at(obj, "spec", "names", "kind"))
            manifest = replace(manifest, defines=defined)
            if text_at(obj, "spec", "scope") == "Cluster":
                self._cluster_scoped.add(defined)

        remarks = lint.first_few(lint.unfilled(manifest, obj))
        if self._rules.offline:
            remarks += lint.first_few(lint.bound_to_fail(manifest, obj))
        else:
            remarks = [remark._replace(level=Level.WARNING) for remark in remarks]
        remarks += [
            lint.Remark(("metadata", "annotations", key), Level.WARNING, f"annotation {key} is unknown")
            for key in annotations
            if key.startswith(options.PREFIX) and key not in options.ANNOTATIONS
        ]
        if malformed:
            problems: list[shape.Problem] = [
                (("metadata", "annotations", key), f"annotation {key} {why}")
                for key, why in malformed.items()
            ]
            manifest, errors = _failing(manifest, Reason.BAD_ANNOTATION, problems)
            remarks += errors
        return manifest, remarks

    def _keep(self, manifest: Manifest) -> None:
        self._manifests.append(manifest)
        if len(self._manifests) > limits.OBJECTS:
            raise limits.PayloadRefusedError(limits.TOO_MANY)


def _failing(
    manifest: Manifest, reason: Reason, problems: list[shape.Problem]
) -> tuple[Manifest, list[lint.Remark]]:
    verdict = failed(reason, "; ".join(message for _, message in problems))
    return replace(manifest, verdict=verdict), [lint.Remark(p, Level.ERROR, text) for p, text in problems]


def _declared(obj: Json) -> Json:
    """What the author means to create: no status, nothing that a server or an earlier run filled in."""
    metadata = {key: value for key, value in obj["metadata"].items() if key not in _SERVER_OWNED}
    if CREATED_BY in mapping_at(metadata, "annotations"):
        metadata["annotations"] = {k: v for k, v in metadata["annotations"].items() if k != CREATED_BY}
    declared = {key: value for key, value in obj.items() if key != "status"} | {"metadata": metadata}
    if not metadata.get("name"):
        # A name that the server picks would differ after a restart, and make a twin.
        # Instructions are left out, so that annotating it Removed still names the same object.
        instructions = (*options.ANNOTATIONS, options.WAVE)
        annotations = {k: v for k, v in mapping_at(metadata, "annotations").items() if k not in instructions}
        content = json.dumps(with_metadata(declared, annotations=annotations), sort_keys=True)
        suffix = hashlib.sha256(content.encode()).hexdigest()[:10]
        metadata["name"] = metadata["generateName"][: 63 - len(suffix)] + suffix
    return declared


def _remember_secrets(value: Any) -> None:
    """Secrets nested in lists, policies and templates count too."""
    if text_at(value, "kind") == "SecretList":  # whose items need not repeat their kind
        for secret in entries_at(value, "items"):
            redact.remember_secret(secret)
    elif text_at(value, "kind") == "Secret":
        redact.remember_secret(value)
    elif isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            _remember_secrets(child)
