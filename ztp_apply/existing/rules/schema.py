"""What a kind's OpenAPI schema says about its lists: which have entries that can be told apart, and how."""

import json
from dataclasses import dataclass, field
from typing import Any, Self

from ztp_apply.model.objects import GroupKind, Json, dig, entries_at, mapping_at, text_at

# A CRD does not spell out metadata, which is the same for every kind.
_METADATA = {
    "properties": {
        "finalizers": {"x-kubernetes-list-type": "set"},
        "ownerReferences": {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["uid"]},
    }
}


@dataclass(frozen=True, slots=True)
class Schema:
    """One node. Where nothing is known it is empty, and then every list is one value."""

    node: Json = field(default_factory=dict)
    definitions: Json = field(default_factory=dict)

    @classmethod
    def from_document(cls, definitions: Json, kind: GroupKind, version: str) -> Self | None:
        wanted = {"group": kind.group, "version": version, "kind": kind.kind}
        for node in definitions.values():
            if wanted in entries_at(node, "x-kubernetes-group-version-kind"):
                return cls(node, definitions)
        return None

    @property
    def metadata(self) -> "Schema":
        return Schema(_METADATA)

    @property
    def items(self) -> "Schema":
        return self._resolved(mapping_at(self.node, "items"))

    def child(self, key: str) -> "Schema":
        return self._resolved(
            mapping_at(self.node, "properties", key) or mapping_at(self.node, "additionalProperties")
        )

    @property
    def is_keyed(self) -> bool:
        if list_type := self.node.get("x-kubernetes-list-type"):
            return bool(list_type != "atomic")
        return "merge" in text_at(self.node, "x-kubernetes-patch-strategy")  # all that older servers say

    def identities(self, entries: list[Any]) -> list[str]:
        """Of a keyed list's entries. A key that is left out has its default, as a port's protocol does."""
        patch_key = text_at(self.node, "x-kubernetes-patch-merge-key")
        keys = self.node.get("x-kubernetes-list-map-keys") or ([patch_key] if patch_key else [])
        if not keys:
            return [json.dumps(entry, sort_keys=True) for entry in entries]
        defaults = {key: self.items.child(key).node.get("default") for key in keys}

        def part(entry: Any, key: str) -> Any:
            return defaults[key] if dig(entry, key) in (None, "") else entry[key]

        return [json.dumps([part(entry, key) for key in keys]) for entry in entries]

    def _resolved(self, node: Json) -> "Schema":
        reference = text_at(node, "$ref") or text_at(next(iter(entries_at(node, "allOf")), None), "$ref")
        return Schema(mapping_at(self.definitions, reference.rpartition("/")[2]) | node, self.definitions)
