"""A write as a value: decided in one place, and sent, dry run or only reported in another."""

import re
from dataclasses import dataclass, field
from typing import Any

from ztp_apply.model.objects import FIELD_MANAGER, Json, compact_json

CREATE_ONLY = "1"  # no stored object has this resourceVersion, so an apply with it can only create

_APPLY_PATCH = "application/apply-patch+yaml"
# An apply patch is parsed as YAML, which refuses or alters these raw, and refuses surrogate escapes.
_UNSAFE_IN_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


@dataclass(frozen=True, slots=True)
class Write:
    method: str
    path: str
    body: Any = field(repr=False)
    content_type: str = "application/json"
    manager: str = FIELD_MANAGER
    force: bool = False

    def query(self, dry_run: bool, strict: bool) -> dict[str, str]:
        query = {"dryRun": "All" if dry_run else ""}
        if self.method == "DELETE":
            return query
        force, validation = "true" if self.force else "", "Strict" if strict else ""
        return {"fieldManager": self.manager, **query, "force": force, "fieldValidation": validation}

    def encoded(self, dry_run: bool) -> bytes:
        # For a delete the body decides; the query is there for the audit log.
        says_dry_run = dry_run and self.method == "DELETE"
        text = compact_json(self.body | {"dryRun": ["All"]} if says_dry_run else self.body)
        if self.content_type == _APPLY_PATCH:
            text = _UNSAFE_IN_YAML.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
        return text.encode(errors="replace")


def create(collection: str, body: Json) -> Write:
    return Write("POST", collection, body)


def update(path: str, body: Json) -> Write:
    return Write("PUT", path, body)


def merge_patch(path: str, patch: Json) -> Write:
    return Write("PATCH", path, patch, "application/merge-patch+json")


def json_patch(path: str, steps: list[Json]) -> Write:
    return Write("PATCH", path, steps, "application/json-patch+json")


def apply(path: str, body: Json, force: bool = False, manager: str = FIELD_MANAGER) -> Write:
    return Write("PATCH", path, body, _APPLY_PATCH, manager, force)


def delete(path: str, uid: str) -> Write:
    return Write("DELETE", path, {"preconditions": {"uid": uid}, "propagationPolicy": "Background"})
