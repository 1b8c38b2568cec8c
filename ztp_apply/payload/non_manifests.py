"""Files and keys that stand among manifests and are none: hidden files, and kustomize's."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from ztp_apply.model.kinds import KUSTOMIZE_GROUP
from ztp_apply.model.objects import text_at
from ztp_apply.payload.documents import Document
from ztp_apply.payload.findings import Code, Finding, Level
from ztp_apply.payload.sources import Source

Items = Iterable[Document | Finding]

# At the start of a line, or after a byte order mark.
_STARTS_MANIFEST = re.compile(rb'(?:^|[\r\xbf\xfe\xff])apiVersion:|"apiVersion"\s*:', re.MULTILINE)


def sifted(source: Source, items: Items, offline: bool) -> Items | None:
    """What counts of the source's documents, or None if it is skipped as no part of the payload."""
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
        if not (
            _has_manifest(items) or (is_broken and _STARTS_MANIFEST.search(source.data.replace(b"\0", b"")))
        ):
            return None
    return items


def _has_manifest(items: Items) -> bool:
    objects = (obj for item in items if isinstance(item, Document) for _, obj in item.objects())
    return any(
        text_at(obj, "kind") and "metadata" in obj and KUSTOMIZE_GROUP not in text_at(obj, "apiVersion")
        for obj in objects
    )


def _on_kustomization(source: Source, items: Items, offline: bool) -> Iterator[Finding]:
    advice = "render the folder first, with kustomize build"
    if not all(isinstance(item, Document) and _only_lists_files(item.value) for item in items):
        level = Level.ERROR if offline else Level.WARNING
        message = f"skipped: it is a kustomization, and nothing that it does is honoured; {advice}"
        yield Finding(source.place(), level, message, Code.NOT_RENDERED)
    elif offline:
        message = f"skipped: it is a kustomization, and every manifest is read, listed or not; {advice}"
        yield Finding(source.place(), Level.WARNING, message, Code.NOT_RENDERED)


def _only_lists_files(kustomization: Any) -> bool:
    if not isinstance(kustomization, dict) or kustomization.keys() - {"apiVersion", "kind", "resources"}:
        return False
    return not re.search(r"\.\./|://|github\.com", str(kustomization.get("resources")))
