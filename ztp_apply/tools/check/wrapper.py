"""Lets `check` look inside the manifest of a post-provision ConfigMap."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

from ztp_apply.model.objects import FieldPath, Json, mapping_at, name_of, text_at
from ztp_apply.payload import lint, shape
from ztp_apply.payload.documents import Document, DocumentReader
from ztp_apply.payload.findings import Finding, Level
from ztp_apply.payload.sources import Source, SourceReader

_ALONE_WITHIN = 20  # documents and findings to read before a ConfigMap counts as alone in its file


def unwrap(reader: SourceReader, source: Source, name: str, guess: bool) -> Iterator[Source | Finding]:
    """The source itself, or the keys of the ConfigMap in it that is called `name`, or that `guess` finds."""
    # Most files are no such thing, and need not be parsed twice to tell.
    is_plain = b"\0" not in source.data
    is_named = not is_plain or name.encode() in source.data
    guess &= not is_plain or source.data.count(b"kind") > 1 or b".gz" in source.data
    reading = DocumentReader().read(source) if not is_plain or b"ConfigMap" in source.data else iter(())
    items = list(islice(reading, None if is_named else _ALONE_WITHIN * guess))
    objects = [(item, *found) for item in items if isinstance(item, Document) for found in item.objects()]
    wrappers = [found for found in objects if _is_wrapper(found[2], name, guess and len(objects) == 1)]
    if not wrappers:
        yield source
        return
    # What stands beside the ConfigMap, such as its Namespace, is not part of the payload.
    yield from (item for item in items if isinstance(item, Finding))
    for wrapper in wrappers:
        yield from _open(reader, *wrapper)


def _open(
    reader: SourceReader, document: Document, path: FieldPath, configmap: Json
) -> Iterator[Source | Finding]:
    for field, message in (*shape.problems(configmap), *lint.bad_data(configmap)):
        advice = "; gzip it into binaryData" if message.endswith("MiB") else ""
        yield Finding(
            document.place(path + field), Level.ERROR, f"the payload's ConfigMap: {message}{advice}"
        )
    rows = document.text.split(b"\n")
    for inner in reader.configmap(configmap):
        section = "data" if inner.name in mapping_at(configmap, "data") else "binaryData"
        key = document.place((*path, section, inner.name))
        row = key.line - document.lines_above
        is_literal = section == "data" and re.search(
            rb":\s+\|[-+0-9]*\s*(#.*)?$", b"".join(rows[row - 1 : row])
        )
        yield replace(inner, origin=key, lines_match_origin=bool(is_literal))


def _is_wrapper(obj: Any, name: str, guess: bool) -> bool:
    if text_at(obj, "kind") != "ConfigMap":
        return False
    are_manifests = [
        *(
            re.search(r"(?m)^kind:", str(t)) and re.search(r"(?m)^(metadata|items):", str(t))
            for t in mapping_at(obj, "data").values()
        ),
        *(re.search(r"\.(ya?ml|json)\.gz$", key) for key in mapping_at(obj, "binaryData")),
    ]
    return name_of(obj) == name or (guess and 2 * sum(map(bool, are_manifests)) > len(are_manifests))
