"""`ztp-apply check`: everything that can be said about a payload without a cluster."""

import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ztp_apply.model import kinds
from ztp_apply.model.objects import NAMESPACE, OPERATOR_GROUP, SUBSCRIPTION, text_at
from ztp_apply.payload import limits
from ztp_apply.payload.findings import Code, Finding, Level, Place
from ztp_apply.payload.loader import LoadRules, Rewrite, load
from ztp_apply.payload.manifest import Manifest, Payload
from ztp_apply.payload.sources import Source, SourceReader
from ztp_apply.tools.check.wrapper import unwrap


class Checked(NamedTuple):
    findings: list[Finding]  # in file order
    payload: Payload  # empty if it was refused


def check(paths: list[str], rules: LoadRules, configmap_name: str, rewrite: Rewrite | None = None) -> Checked:
    """The paths together are one payload."""
    reader, sources, findings = SourceReader(), list[Source](), list[Finding]()
    path = ""
    try:
        for path in paths:
            for source in _read(reader, path):
                is_named_directly = source.place().source in (path, "<stdin>")
                for item in unwrap(reader, source, configmap_name, is_named_directly):
                    if isinstance(item, Finding):
                        findings.append(item)
                    else:
                        sources.append(item)
        payload = load(sources, replace(rules, offline=True), rewrite)
    except limits.PayloadRefusedError as error:
        message = str(error).removeprefix(f"{path}: ")
        return Checked(
            [Finding(Place(path), Level.ERROR, message, Code.PAYLOAD_REFUSED)], Payload([], [], "", {})
        )
    usable = [m for m in payload.manifests if not m.verdict and not m.options.deletes]
    findings += payload.findings
    findings += _missing_namespaces(payload, usable, rules.namespace)
    findings += _operator_groups(usable, rules.namespace)
    findings += _late_prerequisites(payload, usable, rules.namespace)
    if not payload.manifests:
        findings.append(Finding(Place(path), Level.WARNING, "the payload is empty", Code.EMPTY_PAYLOAD))
    return Checked(sorted(findings, key=lambda finding: finding.place), payload)


def _read(reader: SourceReader, path: str) -> list[Source]:
    if path == "-":
        return [reader.stream("<stdin>", sys.stdin.buffer)]
    if Path(path).is_dir():
        return [replace(s, origin=Place(str(Path(path, s.name)))) for s in reader.directory(Path(path))]
    return [replace(reader.file(Path(path).name, Path(path)), origin=Place(path))]


def _missing_namespaces(payload: Payload, manifests: list[Manifest], default: str) -> Iterator[Finding]:
    namespaced = kinds.NAMESPACED | {
        kind
        for kind, crd in payload.definitions.items()
        if text_at(crd.body(), "spec", "scope") == "Namespaced"
    }
    for manifest in manifests:
        if manifest.group_kind in namespaced and not (manifest.namespace or default):
            message = f"{manifest.title}: it has no metadata.namespace, and ZTP_NAMESPACE is not set"
            yield Finding(manifest.place, Level.ERROR, message)


def _operator_groups(manifests: list[Manifest], default: str) -> Iterator[Finding]:
    groups: dict[str, list[Manifest]] = defaultdict(list)
    for group in (m for m in manifests if m.group_kind == OPERATOR_GROUP):
        earlier = groups[group.namespace or default]
        if other := next((m for m in earlier if m.can_apply_with(group)), None):
            message = (
                f"OLM installs nothing in a namespace with two; the other is {other.name} at {other.place}"
            )
            yield Finding(group.place, Level.ERROR, f"{group.title}: a second OperatorGroup: {message}")
        earlier.append(group)
    for subscription in (m for m in manifests if m.group_kind == SUBSCRIPTION):
        namespace = subscription.namespace or default
        if namespace not in groups and namespace != "openshift-operators":  # which OpenShift gives one
            message = "the payload has no OperatorGroup for its namespace, and OLM needs exactly one"
            yield Finding(subscription.place, Level.WARNING, f"{subscription.title}: {message}")


def _late_prerequisites(payload: Payload, manifests: list[Manifest], default: str) -> Iterator[Finding]:
    namespaces = {m.name: m for m in manifests if m.group_kind == NAMESPACE}
    for user in manifests:
        namespace = "" if user.group_kind in kinds.CLUSTER_SCOPED else user.namespace or default
        for needed in (namespaces.get(namespace), payload.definitions.get(user.group_kind)):
            if needed and needed.wave > user.wave:
                message = (
                    f"{user.title}: it is in wave {user.wave} but needs {needed.title} from the later "
                    f"wave {needed.wave}, so with ZTP_WAVES it would wait in vain"
                )
                yield Finding(user.place, Level.WARNING, message)
