"""The loader turns sources into manifests. The Job and `check` share it, so they cannot disagree."""

import hashlib
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from ztp_apply.model import kinds, redact
from ztp_apply.model.kinds import KUSTOMIZE_GROUP
from ztp_apply.model.objects import FieldPath, Json, text_at
from ztp_apply.model.outcome import Cause, Reason, failed
from ztp_apply.payload import duplicates, faults, limits, secrets, shape
from ztp_apply.payload.documents import Document, DocumentReader
from ztp_apply.payload.findings import Code, Finding, Level, Remark
from ztp_apply.payload.manifest import Manifest, Payload, first_warnings
from ztp_apply.payload.reading import LoadRules, Reading, read_object
from ztp_apply.payload.sources import Source

__all__ = ["Inspect", "LoadRules", "findings_on", "load", "load_parsed", "parse", "remember_secrets"]

Inspect = Callable[[Manifest, Document, FieldPath], None]

ReadObject = Callable[[Json, Document, FieldPath, LoadRules], Reading]

Items = Iterable[Document | Finding]

# This finds an apiVersion key: in YAML at the start of a line or after a byte order mark, or in JSON.
_STARTS_MANIFEST = re.compile(rb'(?:^|[\r\xbf\xfe\xff])apiVersion:|"apiVersion"\s*:', re.MULTILINE)

_REPLACEMENT_CHARACTER = "\ufffd".encode()
_DAMAGED_TEXT = Remark(
    (), Level.ERROR, "it holds bytes that are not UTF-8; save the file as UTF-8", Code.NOT_UTF8
)
# The server would store an object with any of these findings, but not as its author has meant it.
_DOUBTFUL_TEXT = (
    Code.NOT_RENDERED,
    Code.NOT_UTF8,
    Code.PLACEHOLDER,
    Code.REPEATED_KEY,
    Code.UNFILLED_TEMPLATE,
    Code.UNKNOWN_ANNOTATION,
)


def load(sources: list[Source], rules: LoadRules) -> Payload:
    """Return the payload that the sources hold. Raise PayloadRefusedError if it is past a limit.

    Every other problem is reported, and fails only its own object.
    """
    digest = _digest(sources)
    items = parse(deque(sources), rules.offline)
    del sources  # Without this reference, each source is freed once it is read.
    return replace(load_parsed(items, rules), digest=digest)


def load_parsed(
    items: Iterable[Document | Finding],
    rules: LoadRules,
    inspect: Inspect | None = None,
    read: ReadObject = read_object,
) -> Payload:
    """Load documents that are parsed already, as the desk commands unwrap Policies first.

    `inspect` shows them where each manifest is, and `read` lets them read once what many sites share.
    """
    builder = _PayloadBuilder(rules, inspect, read)
    for item in items:
        if isinstance(item, Finding):
            builder.note(item)
        else:
            builder.add(item)
        del item  # Otherwise it would stay in memory while the next one is parsed.
    return builder.payload()


def findings_on(
    manifest: Manifest, document: Document, path: FieldPath, remarks: list[Remark]
) -> list[Finding]:
    """Return the remarks on the manifest at `path` as findings, each with its line and the object's title."""
    hidden = secrets.slipped_in(manifest.body()) if remarks else set()
    return [_titled(manifest, finding) for finding in _located(document, path, remarks, hidden)]


def parse(
    sources: deque[Source], offline: bool, bounds: limits.InputLimits = limits.PAYLOAD
) -> Iterator[Document | Finding]:
    """Yield the documents of each source, and the findings on its text. This empties `sources`."""
    reader = DocumentReader(bounds)
    while sources:
        source = sources.popleft()
        items = sifted(source, reader.read(source), offline)
        if items is None:
            continue
        is_empty = True
        for item in items:
            if isinstance(item, Document):
                is_empty = is_empty and not any(item.objects())
            elif item.code is not Code.NOT_UTF8:
                is_empty = False
            yield item
            del item
        if is_empty:
            yield Finding(source.place(), Level.WARNING, "it holds no object", Code.EMPTY_FILE)


def remember_secrets(document: Document) -> None:
    """Have the values of the document's Secrets hidden in every later message."""
    if secrets.may_be_in(document.text):
        for secret in secrets.nested_in(document.value):
            redact.remember_secret(secret)


def _digest(sources: list[Source]) -> str:
    """Return the payload's hash. A kustomization counts only if it is a key of the ConfigMap."""
    digest = hashlib.sha256()
    for source in (source for source in sources if source.is_key or not source.is_kustomization):
        name = source.name.encode(errors="replace")
        digest.update(b"%d:%b%d:" % (len(source.name), name, len(source.data)))
        digest.update(source.data)
    return f"sha256:{digest.hexdigest()}"


class _PayloadBuilder:
    """The builder collects manifests and findings document by document, within the limits of a payload."""

    def __init__(self, rules: LoadRules, inspect: Inspect | None, read: ReadObject) -> None:
        self._read = read
        self._rules = rules
        self._inspect = inspect
        self._manifests: list[Manifest] = []
        self._encoded_bytes = 0
        self._cluster_scoped = set(kinds.CLUSTER_SCOPED)
        self._findings: list[Finding] = []
        self._not_utf8: set[str] = set()  # These are the names of the sources that are not UTF-8.
        self._warnings: tuple[Cause, ...] = ()  # These warnings are about no single object.

    def note(self, finding: Finding) -> None:
        """Record a finding that is about no single object. An error becomes a failed row of its own."""
        finding = replace(finding, message=redact.clean(finding.message, limits.MESSAGE))
        if finding.code is Code.NOT_UTF8:
            self._not_utf8.add(finding.place.source)
        if finding.code is Code.NOT_RENDERED and self._rules.defaults.only_warns:
            finding = replace(finding, level=Level.WARNING)
        self._record([finding])
        if finding.level is Level.ERROR:
            self._keep(Manifest(finding.place, verdict=failed(Reason.UNREADABLE, finding.message)))
        elif finding.level is Level.WARNING:
            self._warnings = first_warnings([*self._warnings, finding.as_warning()], limits.PAYLOAD_WARNINGS)

    def add(self, document: Document) -> None:
        """Add each of the document's objects, with the repeated keys that lie inside it."""
        remember_secrets(document)
        unclaimed = document.repeats
        for path, value in document.objects():
            if not isinstance(value, dict):
                message = f"expected an object with apiVersion and kind, found {shape.type_name(value)}"
                self.note(Finding(document.place(path), Level.ERROR, message))
                continue
            own = [repeat for repeat in unclaimed if repeat.path[: len(path)] == path]
            unclaimed = [repeat for repeat in unclaimed if repeat not in own]
            self._add_object(document, path, value, own)
        for repeat in unclaimed:  # These keys are repeated in a List's own fields.
            self.note(document.finding(repeat))

    def payload(self) -> Payload:
        """Apply the rules that span several objects, number the rows, and return the payload."""
        rules = self._rules
        manifests = [
            replace(m, namespace="") if m.namespace and m.group_kind in self._cluster_scoped else m
            for m in self._manifests
        ]
        manifests, findings = duplicates.resolve(manifests, rules.namespace, rules.waves or rules.offline)
        manifests = [replace(manifest, row=row) for row, manifest in enumerate(manifests)]
        if not rules.offline:  # `check` reports this among its findings on several objects.
            for group, message in list(faults.second_operator_groups(manifests, rules.namespace)):
                if not group.options.only_warns:
                    manifests[group.row] = replace(
                        group, verdict=failed(Reason.OPERATOR_GROUP_AMBIGUOUS, message)
                    )
        definitions = {m.defines: m for m in manifests if m.defines and not m.verdict}
        empty = [] if manifests else [Cause(Reason.EMPTY_PAYLOAD, "the payload is empty")]
        warnings = first_warnings([*empty, *self._warnings], limits.PAYLOAD_WARNINGS)
        return Payload(manifests, self._findings + findings, "", definitions, warnings)

    def _add_object(self, document: Document, path: FieldPath, obj: Json, repeats: list[Remark]) -> None:
        manifest, remarks = self._read(obj, document, path, self._rules)
        if manifest.defines and text_at(obj, "spec", "scope") == "Cluster":
            self._cluster_scoped.add(manifest.defines)
        if _REPLACEMENT_CHARACTER in manifest.encoded and manifest.place.source in self._not_utf8:
            remarks = [*remarks, _DAMAGED_TEXT]
        if remarks or repeats:
            hidden = secrets.slipped_in(obj)
            repeated = [_printable(document.finding(repeat), hidden) for repeat in repeats]
            repeated = [_as_validated(manifest, finding) for finding in repeated]
            found = [_as_validated(manifest, each) for each in _located(document, path, remarks, hidden)]
            manifest = self._with_findings(manifest, repeated + found)
            self._record(repeated + [_titled(manifest, finding) for finding in found])
        if self._inspect and not manifest.verdict:
            self._inspect(manifest, document, path)
        self._keep(manifest)

    def _with_findings(self, manifest: Manifest, findings: list[Finding]) -> Manifest:
        """Return the manifest with its warnings. For the Job an error fails it; `check` looks further."""
        warnings = [finding.as_warning() for finding in findings if finding.level is Level.WARNING]
        manifest = manifest.warned(*(warnings[:1] if self._has_too_many_findings else warnings))
        errors = [finding for finding in findings if finding.level is Level.ERROR]
        if not errors or self._rules.offline or (manifest.verdict and not manifest.verdict.state.succeeded):
            return manifest
        reason = Reason.UNKNOWN_FIELD if errors[0].code is Code.REPEATED_KEY else Reason.UNREADABLE
        message = "; ".join(dict.fromkeys(finding.message for finding in errors))
        return replace(manifest, verdict=failed(reason, redact.shorten(message, limits.MESSAGE)))

    @property
    def _has_too_many_findings(self) -> bool:
        return len(self._findings) >= limits.JOB_FINDINGS and not self._rules.offline

    def _record(self, findings: list[Finding]) -> None:
        if not self._has_too_many_findings:
            self._findings += findings

    def _keep(self, manifest: Manifest) -> None:
        """Add a manifest. Raise PayloadRefusedError if that takes the payload past a limit."""
        self._manifests.append(manifest)
        self._encoded_bytes += len(manifest.encoded) + len(manifest.encoded_status)
        if len(self._manifests) > limits.OBJECTS:
            raise limits.PayloadRefusedError(limits.PAYLOAD.too_many)
        if self._encoded_bytes > limits.ENCODED_BYTES:
            most = limits.ENCODED_BYTES // limits.MIB
            raise limits.PayloadRefusedError(f"as JSON, the payload is past its limit of {most} MiB")


def _as_validated(manifest: Manifest, finding: Finding) -> Finding:
    """Make a finding about lost or unfinished text an error, or under `validate: warn` a warning."""
    if manifest.options.only_warns and finding.code in _DOUBTFUL_TEXT:
        return replace(finding, level=Level.WARNING)
    return replace(finding, level=Level.ERROR) if finding.code is Code.REPEATED_KEY else finding


def _located(
    document: Document, path: FieldPath, remarks: Iterable[Remark], hidden: set[str]
) -> list[Finding]:
    """Return the remarks that can be judged as findings, each with its line."""
    judged = (remark for remark in remarks if _is_judged(document, path + remark.path, remark.code))
    return [_printable(document.finding(remark, path), hidden) for remark in judged]


def _is_judged(document: Document, path: FieldPath, code: Code) -> bool:
    """Return True if the remark does not rest on a value that a template has yet to fill in.

    A misspelt field is misspelt whatever its value turns out to be.
    """
    if code is Code.UNKNOWN_FIELD and "{{" not in str(path[-1]):
        return document.judges(path[:-1])
    return document.judges(path)


def _printable(finding: Finding, hidden: set[str]) -> Finding:
    """Return the finding with its message shortened, and without the hidden values.

    Messages name keys, which can be of any length, and in a Secret can be a value that slipped.
    """
    message = redact.scrub(finding.message, hidden) if hidden else finding.message
    return replace(finding, message=redact.shorten(message, limits.MESSAGE))


def _titled(manifest: Manifest, finding: Finding) -> Finding:
    if manifest.title == str(manifest.place):
        return finding
    return replace(finding, message=f"{manifest.title}: {finding.message}")


def sifted(source: Source, items: Items, offline: bool) -> Items | None:
    """Return what counts of the source's documents, or None if the source is no part of the payload."""
    if source.skipped:
        return [Finding(source.place(), Level.WARNING, f"skipped: {source.skipped}", Code.SKIPPED_FILE)]
    if source.is_kustomization:
        items = list(items)
        if not (source.is_key and _has_manifest(items)):
            return list(_on_kustomization(source, items, offline)) or None
    elif source.is_hidden:
        if source.problem:
            return [Finding(source.place(), Level.WARNING, f"skipped: {source.problem}", Code.SKIPPED_FILE)]
        items = list(items)
        is_broken = any(isinstance(item, Finding) and item.level is Level.ERROR for item in items)
        is_meant = is_broken and _STARTS_MANIFEST.search(source.data.replace(b"\0", b""))
        if not (is_meant or _has_manifest(items)):
            return None
    return items


def _has_manifest(items: Items) -> bool:
    objects = (obj for item in items if isinstance(item, Document) for _, obj in item.objects())
    return any(
        text_at(obj, "kind") and "metadata" in obj and KUSTOMIZE_GROUP not in text_at(obj, "apiVersion")
        for obj in objects
    )


def _on_kustomization(source: Source, items: Items, offline: bool) -> Iterator[Finding]:
    """Yield an error for a kustomization that does more than list files, or else a warning when offline."""
    advice = "render the folder first, with kustomize build"
    if not all(isinstance(item, Document) and _only_lists_files(item.value) for item in items):
        message = f"skipped: it is a kustomization, and nothing that it does is honoured; {advice}"
        yield Finding(source.place(), Level.ERROR, message, Code.NOT_RENDERED)
    elif offline:
        message = f"skipped: it is a kustomization, and every manifest is read, listed or not; {advice}"
        yield Finding(source.place(), Level.WARNING, message, Code.NOT_RENDERED)


def _only_lists_files(kustomization: Any) -> bool:
    if not isinstance(kustomization, dict) or kustomization.keys() - {"apiVersion", "kind", "resources"}:
        return False
    return not re.search(r"\.\./|://|github\.com", str(kustomization.get("resources")))
