"""From sources to manifests. The Job and `check` share this, so they cannot disagree."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from ztp_apply.model import kinds, redact
from ztp_apply.model.objects import FieldPath, Json, entries_at, text_at
from ztp_apply.model.outcome import Cause, Reason, failed
from ztp_apply.payload import duplicates, limits, shape
from ztp_apply.payload.documents import Document, DocumentReader
from ztp_apply.payload.findings import Code, Finding, Level, Remark
from ztp_apply.payload.manifest import Manifest, Payload, first_warnings
from ztp_apply.payload.reading import LoadRules, read_object
from ztp_apply.payload.sources import Source

__all__ = ["LoadRules", "Rewrite", "load"]


Rewrite = Callable[[Iterable[Document | Finding]], Iterable[Document | Finding]]


def load(sources: list[Source], rules: LoadRules, rewrite: Rewrite | None = None) -> Payload:
    """Every problem is reported, and fails only its own object. Raises PayloadRefusedError past a limit.

    The desk tools pass a `rewrite` that unwraps Policies.
    """
    loading, items = _Loading(rules), _parsed(sources)
    for item in rewrite(items) if rewrite else items:
        if isinstance(item, Finding):
            loading.note(item)
        else:
            loading.add(item)
    return loading.payload(_digest(sources))


def _parsed(sources: list[Source]) -> Iterator[Document | Finding]:
    reader = DocumentReader()
    for source in sources:
        is_empty = True
        for item in reader.read(source):
            if is_empty:
                is_empty = (
                    not any(item.objects()) if isinstance(item, Document) else item.level is not Level.ERROR
                )
            yield item
        if is_empty:
            yield Finding(source.place(), Level.WARNING, "it holds no object", Code.EMPTY_FILE)


def _digest(sources: list[Source]) -> str:
    digest = hashlib.sha256()
    for source in sources:
        digest.update(
            b"%d:%b%d:" % (len(source.name), source.name.encode(errors="replace"), len(source.data))
        )
        digest.update(source.data)
    return f"sha256:{digest.hexdigest()}"


class _Loading:
    def __init__(self, rules: LoadRules) -> None:
        self._rules = rules
        self._manifests: list[Manifest] = []
        self._cluster_scoped = set(kinds.CLUSTER_SCOPED)
        self._findings: list[Finding] = []
        self._warnings: list[Cause] = []  # about no one object

    def payload(self, digest: str) -> Payload:
        rules = self._rules
        manifests = [
            replace(m, namespace="") if m.namespace and m.group_kind in self._cluster_scoped else m
            for m in self._manifests
        ]
        manifests, findings = duplicates.resolve(manifests, rules.namespace, rules.waves or rules.offline)
        definitions = {m.defines: m for m in manifests if m.defines and not m.verdict}
        empty = [] if manifests else [Cause(Reason.EMPTY_PAYLOAD, "the payload is empty")]
        warnings = first_warnings(empty + self._warnings, limits.PAYLOAD_WARNINGS)
        return Payload(manifests, self._findings + findings, digest, definitions, warnings)

    def note(self, finding: Finding) -> None:
        self._findings.append(finding)
        if finding.level is Level.ERROR:
            self._keep(Manifest(finding.place, verdict=failed(Reason.UNREADABLE, finding.message)))
        elif finding.level is Level.WARNING:
            self._warnings.append(finding.as_warning())

    def add(self, document: Document) -> None:
        if b"Secret" in document.text:
            _remember_secrets(document.value)
        unclaimed = document.repeats
        for path, value in document.objects():
            if not isinstance(value, dict):
                message = f"expected an object with apiVersion and kind, found {shape.type_name(value)}"
                self.note(Finding(document.place(path), Level.ERROR, message))
                continue
            own = [repeat for repeat in unclaimed if repeat.path[: len(path)] == path]
            unclaimed = [repeat for repeat in unclaimed if repeat not in own]
            self._add_object(document, path, value, own)
        for repeat in unclaimed:  # in a List's own fields
            self.note(document.finding(repeat))

    def _add_object(self, document: Document, path: FieldPath, obj: Json, repeats: list[Remark]) -> None:
        manifest, remarks = read_object(obj, document.place(path), document.source.name, self._rules)
        if manifest.defines and text_at(obj, "spec", "scope") == "Cluster":
            self._cluster_scoped.add(manifest.defines)
        remarks = [remark for remark in remarks if document.judges(path + remark.path)]
        if remarks or repeats:
            repeated, found = (
                [document.finding(r) for r in repeats],
                [document.finding(r, path) for r in remarks],
            )
            subject = "" if manifest.title == str(manifest.place) else f"{manifest.title}: "
            self._findings += repeated + [replace(f, message=subject + f.message) for f in found]
            manifest = manifest.warned(
                *(f.as_warning() for f in repeated + found if f.level is Level.WARNING)
            )
        self._keep(manifest)

    def _keep(self, manifest: Manifest) -> None:
        self._manifests.append(manifest)
        if len(self._manifests) > limits.OBJECTS:
            raise limits.PayloadRefusedError(limits.TOO_MANY)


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
