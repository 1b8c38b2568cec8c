"""Works out the live object with the declared fields set, and nothing else changed.

Mappings are merged key by key. What becomes of a list depends on the policy. With `merge`, the kind's OpenAPI
schema says whether entries are paired by a key or the list is set whole. With `extend` and `exact`, ACM's
rules in acm.py apply. No function here changes its arguments.
"""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, Self

from ztp_apply.existing.rules.acm import Comparison
from ztp_apply.existing.rules.declaration import Declaration, is_empty_selector
from ztp_apply.existing.rules.difference import same
from ztp_apply.model.matching import counterpart, first_mismatch
from ztp_apply.model.objects import FieldPath, GroupKind, Json, dig, entries_at, mapping_at, text_at, without
from ztp_apply.model.options import OnExisting

# A CRD does not spell out metadata, which is the same for every kind.
_METADATA = {
    "properties": {
        "finalizers": {"x-kubernetes-list-type": "set"},
        "ownerReferences": {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["uid"]},
    }
}


@dataclass(frozen=True, slots=True)
class Schema:
    """One node of an OpenAPI schema. Where nothing is known it is empty, and every list is set whole."""

    node: Json = field(default_factory=dict)
    definitions: Json = field(default_factory=dict)

    @classmethod
    def from_document(cls, definitions: Json, kind: GroupKind, version: str) -> Self | None:
        """Return the schema of that kind among an OpenAPI document's definitions, if it is there."""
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
        node = mapping_at(self.node, "properties", key) or mapping_at(self.node, "additionalProperties")
        return self._resolved(node)

    @property
    def is_keyed(self) -> bool:
        """True if this list is merged entry by entry, and not set whole."""
        list_type = self.node.get("x-kubernetes-list-type")
        if list_type:
            return bool(list_type != "atomic")
        return "merge" in text_at(self.node, "x-kubernetes-patch-strategy")  # Older servers say only this.

    def identities(self, entries: list[Any]) -> list[str]:
        """Return a text for each entry of a keyed list, which is equal for entries with the same key.

        A key that is left out has its default, as a port's protocol does.
        """
        patch_key = text_at(self.node, "x-kubernetes-patch-merge-key")
        keys = self.node.get("x-kubernetes-list-map-keys") or ([patch_key] if patch_key else [])
        if not keys:
            return [json.dumps(entry, sort_keys=True) for entry in entries]
        defaults = {key: self.items.child(key).node.get("default") for key in keys}

        def part(entry: Any, key: str) -> Any:
            return defaults[key] if dig(entry, key) in (None, "") else entry[key]

        return [json.dumps([part(entry, key) for key in keys]) for entry in entries]

    def _resolved(self, node: Json) -> "Schema":
        """Return the schema of a child node, with any $ref followed."""
        first_of_all = next(iter(entries_at(node, "allOf")), None)
        reference = text_at(node, "$ref") or text_at(first_of_all, "$ref")
        definition = mapping_at(self.definitions, reference.rpartition("/")[2])
        return Schema(definition | node, self.definitions)


def merged(live: Json, declared: Declaration, schema: Schema, policy: OnExisting = OnExisting.MERGE) -> Json:
    """Return the live object with the declaration merged into it.

    `merge` goes by the schema, `extend` by the rules of ACM's musthave, and `exact` by those of mustonlyhave.
    """
    if not policy.follows_acm:
        wanted = _SchemaMerge(declared.replaced).value(live, declared.fields, schema, ())
        return _without_removed_fields(wanted, declared)
    comparison = Comparison(declared.replaced, has_gap=declared.has_string_data)
    wanted = _without_removed_fields(comparison.merged(declared.fields, live), declared)
    are_same = (comparison.is_equivalent(wanted.get(key), live.get(key)) for key in declared.fields)
    if wanted.keys() == live.keys() and all(are_same) and not comparison.has_gap:
        return live  # ACM would report it Compliant.
    # Once ACM writes anything, it writes each value as it is declared.
    wanted = Comparison(declared.replaced, keeps_namesakes=True).merged(declared.fields, live)
    return _without_removed_fields(wanted, declared)


def _without_removed_fields(wanted: Json, declared: Declaration) -> Json:
    """Return the object without each field that is to be replaced and that the manifest does not have."""
    for path in declared.replaced:
        if dig(declared.fields, *path) is None:
            wanted = without(wanted, path)
    return wanted


def needs_schema(live: Json, declared: Declaration) -> bool:
    """Return True if a declared list differs from a live one. Only then does the merge need the schema."""

    def has_such_a_list(old: Any, new: Any, path: tuple[str, ...]) -> bool:
        if path in declared.replaced or path == ("metadata",):
            return False
        if isinstance(old, dict) and isinstance(new, dict):
            return any(has_such_a_list(old.get(key), value, (*path, key)) for key, value in new.items())
        return isinstance(old, list) and isinstance(new, list) and bool(old) and not same(old, new)

    return has_such_a_list(live, declared.fields, ())


def with_changed_lists(sent: Any, stored: Any, again: Any) -> Any:
    """Return `sent`, with each list that a second merge (`again`) of the `stored` object changes.

    Only the lists are taken, because the rest of a dry run's answer may be made up.
    """
    if all(isinstance(value, dict) for value in (sent, stored, again)):
        return {key: with_changed_lists(sent[key], stored.get(key), again.get(key)) for key in sent}
    return again if isinstance(again, list) and again != stored else sent


def without_echoes(live: Any, sent: Any, answer: Any) -> Any:
    """Return `sent` without the added entries that the server turns into ones that the list has already.

    An entry with an unknown or an empty field never matches its stored form, and would be added by every run.
    """
    if all(isinstance(value, dict) for value in (live, sent, answer)):
        return {key: without_echoes(live.get(key), value, answer.get(key)) for key, value in sent.items()}
    if not (all(isinstance(value, list) for value in (live, sent, answer)) and len(sent) == len(answer)):
        return sent
    kept = dict(enumerate(answer))
    for index, entry in enumerate(sent):
        if entry != answer[index] and not text_at(entry, "name"):
            others = [stored for n, stored in kept.items() if n != index and stored in live]
            if first_mismatch([answer[index]], others) is None:
                del kept[index]
    if len(kept) < len(sent) and Comparison().is_equivalent(list(kept.values()), live):
        return live  # Not even their order changes.
    return [without_echoes(counterpart(sent[n], live), sent[n], stored) for n, stored in kept.items()]


@dataclass(frozen=True)
class _SchemaMerge:
    """Merges by the schema. The fields in `replaced` are set whole."""

    replaced: frozenset[tuple[str, ...]]

    def value(self, live: Any, declared: Any, schema: Schema, path: FieldPath) -> Any:
        if path in self.replaced or (path and is_empty_selector(path[-1], declared)):
            return declared
        if isinstance(live, dict) and isinstance(declared, dict):
            result = dict(live)
            for key, value in declared.items():
                inner = schema.metadata if (*path, key) == ("metadata",) else schema.child(key)
                result[key] = self.value(live.get(key), value, inner, (*path, key))
            return result
        if isinstance(live, list) and isinstance(declared, list) and schema.is_keyed:
            return self._keyed(live, declared, schema, path)
        return declared

    def _keyed(self, live: list[Any], declared: list[Any], schema: Schema, path: FieldPath) -> list[Any]:
        """Merge a keyed list.

        Live entries keep their order. A new one goes before the one that follows it in the manifest.
        """
        places = _pair(schema.identities(live), schema.identities(declared))
        slots = [[entry] for entry in live]  # Each has a live entry, and the new ones that go before it.
        new = []
        for index, entry in enumerate(declared):
            place = places.get(index)
            if place is None:
                new.append(entry)
            else:
                slots[place] = [*new, self.value(live[place], entry, schema.items, (*path, index))]
                new = []
        return [entry for slot in slots for entry in slot] + new


def _pair(live: list[str], declared: list[str]) -> dict[int, int]:
    """Return the live index for the index of each declared entry whose key the live list has.

    If the live list repeats a key more often, its last entries count, as they do in a container's env.
    """
    live_indexes = _indexes_by_identity(live)
    places: dict[int, int] = {}
    for identity, indexes in _indexes_by_identity(declared).items():
        places.update(zip(indexes, live_indexes[identity][-len(indexes) :], strict=False))
    return places


def _indexes_by_identity(identities: list[str]) -> dict[str, list[int]]:
    indexes: dict[str, list[int]] = defaultdict(list)
    for index, identity in enumerate(identities):
        indexes[identity].append(index)
    return indexes
