"""Looks inside the manifest of a payload's ConfigMap, and of a ConfigMap that ships one."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ztp_apply.model.objects import FieldPath, Json, mapping_at, name_of, namespace_of, text_at, title
from ztp_apply.payload import limits, shape
from ztp_apply.payload.documents import Document, DocumentReader
from ztp_apply.payload.faults import bad_data
from ztp_apply.payload.findings import Code, Finding, Level, Remark
from ztp_apply.payload.sources import Source, SourceReader
from ztp_apply.tools.formats.manifest_work import WORK_NAME
from ztp_apply.tools.policies.rules.policy import is_meant_as_policy

Found = tuple[Document, FieldPath, Json]

_MAY_HOLD_ONE = re.compile(rb"ConfigMap|Secret|\0")  # UTF-16 must be parsed to tell.
# The sections of each kind that can carry a payload, and whether their values are base64.
_SECTIONS = {"ConfigMap": {"data": False, "binaryData": True}, "Secret": {"stringData": False, "data": True}}


def unwrap(reader: SourceReader, source: Source, name: str, guess: bool) -> Iterator[Source | Finding]:
    """Yield the keys of the ConfigMap called `name`, or the source itself if it has no such ConfigMap.

    With `guess`, a lone ConfigMap of manifests counts whatever its name.
    """
    items, objects = _parse(source)
    wrappers = [found for found in objects if _carries(found[2], name)]
    if not wrappers and guess and len(objects) == 1 and _is_mostly_manifests(objects[0][2]):
        wrappers = objects
    if not wrappers:
        yield source
        return
    yield from (item for item in items if isinstance(item, Finding))
    for document, path, obj in objects:
        is_expected = text_at(obj, "kind") == "Namespace" or name_of(obj) == WORK_NAME
        if not (source.is_key or is_expected) and all(obj is not w[2] for w in wrappers):
            what = title(text_at(obj, "kind"), namespace_of(obj), name_of(obj))
            message = f"{what}: left out: it stands beside the payload's ConfigMap, not in it"
            level = Level.ERROR if is_meant_as_policy(obj) else Level.NOTE
            yield Finding(document.place(path), level, message, Code.SKIPPED_FILE)
    for document, path, wrapper in wrappers:
        yield from _faults(document, path, wrapper)
        for key in _keys(reader, document, path, wrapper):
            if name_of(wrapper) == name:
                yield key
            else:
                yield from unwrap(reader, key, name, guess=False)


def _parse(source: Source) -> tuple[list[Document | Finding], list[Found]]:
    items = list(DocumentReader().read(source)) if _MAY_HOLD_ONE.search(source.data) else []
    documents = [item for item in items if isinstance(item, Document)]
    return items, [(document, *found) for document in documents for found in document.objects()]


def _carries(obj: Any, name: str) -> bool:
    """Return True for the payload's ConfigMap or Secret, and for extra manifests that have it as a file."""
    if text_at(obj, "kind") not in _SECTIONS:
        return False
    texts = mapping_at(obj, "data").values() if obj["kind"] == "ConfigMap" else ()
    files = (Source("", text.encode()) for text in texts if isinstance(text, str) and name in text)
    return name_of(obj) == name or any(_carries(inner, name) for f in files for _, _, inner in _parse(f)[1])


def _is_mostly_manifests(obj: Any) -> bool:
    texts = mapping_at(obj, "data")
    packed = mapping_at(obj, "binaryData")
    manifests = [text for text in texts.values() if _is_manifest(str(text))]
    manifests += [key for key in packed if re.search(r"\.(ya?ml|json)\.gz$", key)]
    return text_at(obj, "kind") == "ConfigMap" and len(manifests) > (len(texts) + len(packed)) / 2


def _is_manifest(text: str) -> bool:
    return bool(re.search(r"(?m)^kind:", text) and re.search(r"(?m)^(metadata|items):", text))


def _faults(document: Document, path: FieldPath, wrapper: Json) -> Iterator[Finding]:
    """Yield what the API server would refuse in the ConfigMap or Secret itself."""
    remarks = [Remark(field, Level.ERROR, text, Code.UNREADABLE) for field, text in shape.problems(wrapper)]
    for remark in [*remarks, *bad_data(wrapper)][: limits.REMARKS]:
        advice = "; gzip it into binaryData" if remark.code is Code.TOO_LARGE else ""
        message = f"the payload's {wrapper['kind']}: {remark.message}{advice}"
        yield document.finding(remark._replace(message=message), path)
    yield from (document.finding(repeat) for repeat in document.repeats if repeat.path[: len(path)] == path)


def _keys(reader: SourceReader, document: Document, path: FieldPath, wrapper: Json) -> list[Source]:
    keys = []
    for section, is_base64 in _SECTIONS[wrapper["kind"]].items():
        for key, value in mapping_at(wrapper, section).items():
            field = (*path, section, key)
            lines_match = (
                document.source.lines_match_origin and not is_base64 and document.holds_literal(field)
            )
            source = reader.key(key, value, is_base64)
            keys.append(replace(source, origin=document.place(field), lines_match_origin=lines_match))
    return sorted(keys, key=lambda source: source.name)
