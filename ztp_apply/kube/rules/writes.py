"""Describes a write as a value, so that one place can decide on it and another send it or dry-run it."""

import re
from dataclasses import dataclass, field
from typing import Any

from ztp_apply.model.objects import FIELD_MANAGER, Json, compact_json

CREATE_ONLY = "1"  # No stored object has this resourceVersion, so an apply with it can only create.

_APPLY_PATCH = "application/apply-patch+yaml"
# An apply patch is parsed as YAML, which refuses or alters these characters unless they are escaped.
# JSON's own way to escape everything is no use, because YAML refuses its surrogate pairs.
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
        """Return the request's query parameters. The empty ones are not sent."""
        if self.method == "DELETE":
            return {"dryRun": "All" if dry_run else ""}
        return {
            "fieldManager": self.manager,
            "dryRun": "All" if dry_run else "",
            "force": "true" if self.force else "",
            "fieldValidation": "Strict" if strict else "",
        }

    def encoded(self, dry_run: bool) -> bytes:
        """Return the request's body."""
        body = self.body
        if dry_run and self.method == "DELETE":
            # The server reads a delete's options from its body. The query is there for the audit log.
            body = body | {"dryRun": ["All"]}
        text = compact_json(body)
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
    """Return a server-side apply."""
    return Write("PATCH", path, body, _APPLY_PATCH, manager, force)


def delete(path: str, uid: str) -> Write:
    """Return a delete of the object with that UID, so that one which was created again is left alone."""
    return Write("DELETE", path, {"preconditions": {"uid": uid}, "propagationPolicy": "Background"})
