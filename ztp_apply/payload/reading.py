"""From one parsed object to its manifest, with all that there is to remark on it."""

import json
from dataclasses import dataclass, field, replace

from ztp_apply.model import options
from ztp_apply.model.objects import CRD, GroupKind, Json, group_of, mapping_at, name_of, namespace_of, text_at
from ztp_apply.model.options import Management, OnExisting, OnMissing, Options, Wait
from ztp_apply.model.outcome import Reason, failed, skipped
from ztp_apply.payload import lint, shape
from ztp_apply.payload.declared import declared, generated_name
from ztp_apply.payload.findings import Code, Level, Place, Remark
from ztp_apply.payload.manifest import Manifest

Reading = tuple[Manifest, list[Remark]]

_encode = json.JSONEncoder(separators=(",", ":")).encode


@dataclass(frozen=True)
class LoadRules:
    defaults: Options = field(default_factory=Options)
    namespace: str = ""
    waves: bool = False
    offline: bool = False  # also report what the Job leaves to the server


def read_object(obj: Json, place: Place, source: str, rules: LoadRules) -> Reading:
    api_version, kind = text_at(obj, "apiVersion"), text_at(obj, "kind")
    annotations = mapping_at(obj, "metadata", "annotations")
    texts = {key: value for key, value in annotations.items() if isinstance(value, str | None)}
    is_stub = shape.is_status_stub(obj)
    chosen, malformed = options.read_options(GroupKind(group_of(api_version), kind), texts, rules.defaults)
    chosen, contradictions = options.fit_options(chosen, obj, is_stub)
    malformed = contradictions | malformed
    manifest = Manifest(place, api_version, kind, namespace_of(obj), name_of(obj), options=chosen)

    is_awaited = chosen.on_missing is OnMissing.WAIT
    is_deleted = chosen.on_existing is OnExisting.DELETE or (chosen.removed_by_annotation and manifest.name)
    if is_stub and not (is_awaited or is_deleted or malformed):
        message = "has only a status, so it is a policy's check and nothing to create"
        advice = f"to wait for it, annotate it {options.WAIT}: status"
        manifest = replace(manifest, verdict=skipped(Reason.STATUS_ONLY, message))
        return manifest, [Remark((), Level.WARNING, f"skipped: it {message}; {advice}", Code.STATUS_ONLY)]
    may_be_nameless = is_awaited or options.ON_MISSING in malformed or (is_stub and not is_deleted)
    if problems := list(shape.problems(obj, needs_name=not may_be_nameless)):
        return _failing(manifest, Reason.UNREADABLE, Code.UNREADABLE, problems)

    wave = options.read_wave(annotations, source)
    if wave is None and (rules.waves or rules.offline):
        malformed[options.WAVE] = "takes a whole number"
    body = declared(obj)
    if not manifest.name and not may_be_nameless:
        body["metadata"]["name"] = generated_name(body)
    manifest = _completed(manifest, obj, body, wave or 0)
    remarks = _remarks(manifest, body, rules.offline)
    if malformed:
        problems = [(("metadata", "annotations", k), f"annotation {k} {why}") for k, why in malformed.items()]
        manifest, errors = _failing(manifest, Reason.BAD_ANNOTATION, Code.BAD_ANNOTATION, problems)
        return manifest, remarks + errors
    if not manifest.name and chosen.management is Management.REMOVED:
        verdict = skipped(Reason.NOT_CREATED_HERE, "it has no name, so there is nothing to remove")
        manifest = replace(manifest, verdict=verdict)
    return manifest, remarks


def _completed(manifest: Manifest, obj: Json, body: Json, wave: int) -> Manifest:
    annotations = mapping_at(obj, "metadata", "annotations")
    is_status_awaited = manifest.options.wait is Wait.STATUS or not name_of(body)
    defines = None
    if manifest.group_kind == CRD and text_at(body, "spec", "names", "kind"):
        defines = GroupKind(text_at(body, "spec", "group"), text_at(body, "spec", "names", "kind"))
    return replace(
        manifest,
        name=name_of(body),
        encoded=_encode(body).encode(),
        encoded_status=_encode(mapping_at(obj, "status")).encode() if is_status_awaited else b"{}",
        instructions=tuple((key, annotations[key]) for key in options.ANNOTATIONS if key in annotations),
        wave=wave,
        defines=defines,
    )


def _remarks(manifest: Manifest, body: Json, offline: bool) -> list[Remark]:
    remarks = lint.first_few(lint.unfilled(manifest, body))
    if offline:
        remarks += lint.first_few(lint.bound_to_fail(manifest, body))
    else:
        remarks = [remark._replace(level=Level.WARNING) for remark in remarks]
    return remarks + [
        Remark(
            ("metadata", "annotations", key),
            Level.WARNING,
            f"annotation {key} is unknown",
            Code.UNKNOWN_ANNOTATION,
        )
        for key in mapping_at(body, "metadata", "annotations")
        if key.startswith(options.PREFIX)
    ]


def _failing(manifest: Manifest, reason: Reason, code: Code, problems: list[shape.Problem]) -> Reading:
    verdict = failed(reason, "; ".join(message for _, message in problems))
    return replace(manifest, verdict=verdict), [Remark(p, Level.ERROR, text, code) for p, text in problems]
