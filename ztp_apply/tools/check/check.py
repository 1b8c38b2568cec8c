"""`ztp-apply check`: everything that can be said about a payload without a cluster."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib.util import find_spec
from typing import NamedTuple

from ztp_apply.model.objects import FieldPath, GroupKind, Json, text_at
from ztp_apply.payload import limits
from ztp_apply.payload.documents import Document
from ztp_apply.payload.findings import Code, Finding, Level, Place
from ztp_apply.payload.lint import first_few
from ztp_apply.payload.loader import LoadRules, Rewrite, findings_on, load
from ztp_apply.payload.manifest import Manifest, Payload
from ztp_apply.payload.sources import Source, SourceReader
from ztp_apply.tools.check.rules.objects import bound_to_fail
from ztp_apply.tools.check.rules.relations import between_objects
from ztp_apply.tools.inputs.paths import STDIN, read_path
from ztp_apply.tools.inputs.wrapper import unwrap
from ztp_apply.tools.policies.unwrap import PolicyUnwrapper

Located = tuple[Manifest, Document, FieldPath]


class Checked(NamedTuple):
    findings: list[Finding]  # in file order
    payload: Payload  # empty if it was refused


def check(
    paths: list[str],
    rules: LoadRules,
    configmap_name: str,
    rewrite: Rewrite | None = None,
    crds: Sequence[str] = (),
) -> Checked:
    """The paths together are one payload. Unless `rewrite` is given, Policies may have templates."""
    reader, sources, findings = SourceReader(), list[Source](), list[Finding]()
    policies, located = PolicyUnwrapper(templates_allowed=True), list[Located]()
    path = ""
    try:
        for path in paths:
            for source in read_path(reader, path):
                for item in unwrap(reader, source, configmap_name, guess=source.is_named or path == "-"):
                    if isinstance(item, Finding):
                        findings.append(item)
                    else:
                        sources.append(item)
        offline = replace(rules, offline=True)
        payload = load(sources, offline, rewrite or policies.rewrite, lambda *found: located.append(found))
    except limits.PayloadRefusedError as error:
        refusal = Finding(
            Place(path), Level.ERROR, str(error).removeprefix(f"{path}: "), Code.PAYLOAD_REFUSED
        )
        return Checked([refusal], Payload([], [], "", {}))
    findings += payload.findings
    for manifest, document, at in located:
        findings += findings_on(manifest, document, at, first_few(bound_to_fail(manifest, manifest.body())))
    definitions = {kind: crd.body() for kind, crd in payload.definitions.items()}
    if crds:
        findings += _against_schemas(crds, definitions, located)
    namespaced = {kind for kind, crd in definitions.items() if text_at(crd, "spec", "scope") == "Namespaced"}
    findings += between_objects(payload.manifests, namespaced, rules.namespace)
    if not payload.manifests:
        findings.append(
            Finding(
                Place(STDIN if path == "-" else path),
                Level.WARNING,
                "the payload is empty",
                Code.EMPTY_PAYLOAD,
            )
        )
    if "ZTP_APPROVE_INSTALL_PLANS" in policies.settings:
        findings = [finding for finding in findings if finding.code is not Code.MANUAL_APPROVAL]
    return Checked(sorted(dict.fromkeys(findings), key=lambda finding: finding.place), payload)


def _against_schemas(
    paths: Sequence[str], definitions: dict[GroupKind, Json], located: list[Located]
) -> Iterator[Finding]:
    """Adds the CRDs at `paths` to the payload's own `definitions`, which win."""
    if not find_spec("jsonschema"):
        message = "--crds needs the extra ztp-apply[schemas]: in its checkout, run pip install '.[schemas]'"
        yield Finding(Place(paths[0]), Level.ERROR, message, Code.SCHEMAS_UNAVAILABLE)
        return
    from ztp_apply.tools.check.crds import Definitions

    known = Definitions()
    for path in paths:
        yield from (f for f in known.read(path) if f.level is Level.ERROR or not definitions)
    for crd in definitions.values():
        known.add(crd)
    definitions |= known.by_kind
    for manifest, document, at in located:
        yield from findings_on(manifest, document, at, first_few(known.remarks(manifest)))
