"""The live object with the declared fields set, and nothing else changed. No argument is altered."""

import json
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

from ztp_apply.existing.rules.declaration import Declaration, is_empty_selector
from ztp_apply.existing.rules.difference import same
from ztp_apply.model.matching import as_text, counterpart, first_mismatch, is_equivalent
from ztp_apply.model.objects import FieldPath, GroupKind, Json, dig, entries_at, mapping_at, text_at
from ztp_apply.model.options import OnExisting

_AS_ACM = (OnExisting.EXTEND, OnExisting.EXACT)
_IDENTITY = ("kind", "namespace")  # beside the name, in a reference to an object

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
        node = mapping_at(self.node, "properties", key) or mapping_at(self.node, "additionalProperties")
        return self._resolved(node)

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


def merged(live: Json, declared: Declaration, schema: Schema, policy: OnExisting = OnExisting.MERGE) -> Json:
    """`merge` goes by the schema's rules, `extend` by those of ACM's musthave, `exact` by mustonlyhave's."""
    lenient = _Merge(declared.replaced, policy, keeps_equivalents=True)
    if policy in _AS_ACM and same(_merged(live, declared, schema, lenient), live):
        return live  # ACM is content. Once it writes anything, it writes each value as it is declared
    return _merged(live, declared, schema, _Merge(declared.replaced, policy))


def _merged(live: Json, declared: Declaration, schema: Schema, merge: "_Merge") -> Json:
    result: Json = merge.value(live, declared.fields, schema, ())
    for path in declared.replaced:
        if dig(declared.fields, *path) is None and path[-1] in mapping_at(result, *path[:-1]):
            result = _without(result, path)
    return result


def needs_schema(live: Json, declared: Declaration) -> bool:
    """Only a list that differs from a live one raises the question of what becomes of the live entries."""

    def has_such_a_list(old: Any, new: Any, path: tuple[str, ...]) -> bool:
        if path in declared.replaced or path == ("metadata",):
            return False
        if isinstance(old, dict) and isinstance(new, dict):
            return any(has_such_a_list(old.get(key), value, (*path, key)) for key, value in new.items())
        return isinstance(old, list) and isinstance(new, list) and bool(old) and not same(old, new)

    return has_such_a_list(live, declared.fields, ())


def without_echoes(live: Any, sent: Any, answer: Any) -> Any:
    """`sent` without the added entries that the server turns into ones that the list has already.

    An entry with an unknown or an empty field never matches its stored form, and would be added by every run.
    """
    if all(isinstance(value, dict) for value in (live, sent, answer)):
        return {key: without_echoes(live.get(key), value, answer.get(key)) for key, value in sent.items()}
    if not (all(isinstance(value, list) for value in (live, sent, answer)) and len(sent) == len(answer)):
        return sent
    kept = [
        without_echoes(counterpart(entry, live), entry, stored)
        for entry, stored in zip(sent, answer, strict=True)
        if entry == stored
        or entry in live
        or text_at(entry, "name")
        or first_mismatch([stored], live) is not None
    ]
    return live if is_equivalent(kept, live) and not is_equivalent(sent, live) else kept


@dataclass(frozen=True)
class _Merge:
    replaced: frozenset[tuple[str, ...]]
    policy: OnExisting
    keeps_equivalents: bool = False

    def value(self, live: Any, declared: Any, schema: Schema, path: FieldPath) -> Any:
        if path in self.replaced or (path and is_empty_selector(path[-1], declared)):
            return self._whole(live, declared)
        if isinstance(live, dict) and isinstance(declared, dict):
            result = dict(live)
            for key, value in declared.items():
                inner = schema.metadata if (*path, key) == ("metadata",) else schema.child(key)
                result[key] = self.value(live.get(key), value, inner, (*path, key))
            return result
        if isinstance(live, list) and isinstance(declared, list):
            if self.policy in _AS_ACM:
                is_compliant = is_equivalent(self._extended(live, declared, path, _has_its_name), live)
                return live if is_compliant else self._extended(live, declared, path, _names_the_same)
            if schema.is_keyed:
                return self._keyed(live, declared, schema, path)
        return self._whole(live, declared)

    def _whole(self, live: Any, declared: Any) -> Any:
        return live if self.keeps_equivalents and is_equivalent(declared, live) else declared

    def _keyed(self, live: list[Any], declared: list[Any], schema: Schema, path: FieldPath) -> list[Any]:
        """Live entries keep their order. A new one goes before the one that follows it in the manifest."""
        places = _pair(schema.identities(live), schema.identities(declared))
        slots, new = [[entry] for entry in live], []
        for index, entry in enumerate(declared):
            if (place := places.get(index)) is None:
                new.append(entry)
            else:
                slots[place], new = [*new, self.value(live[place], entry, schema.items, (*path, index))], []
        return [entry for slot in slots for entry in slot] + new

    def _extended(
        self, live: list[Any], declared: list[Any], path: FieldPath, is_same: Callable[[Any, Any], bool]
    ) -> list[Any]:
        """In ACM's order: the declared entries, each merged into its live one, then the other live ones."""
        unpaired: dict[str, list[int]] = defaultdict(list)
        for index, entry in enumerate(declared):
            unpaired[_sort_of(entry)].append(index)
        result, rest = list(declared), []
        for entry in live:
            for index in unpaired[_sort_of(entry)]:
                both = self.value(entry, declared[index], Schema(), (*path, index))
                adds_nothing = is_equivalent(both, entry) or is_equivalent(entry, both)
                if adds_nothing or is_same(declared[index], entry):
                    result[index] = both
                    unpaired[_sort_of(entry)].remove(index)
                    break
            else:
                rest.append(entry)
        return result + rest


def _sort_of(entry: Any) -> str:
    """Only entries of one sort can be paired."""
    return text_at(entry, "name") if isinstance(entry, dict | list) else f"={as_text(entry)}"


def _has_its_name(declared: Any, _: Any) -> bool:
    return bool(text_at(declared, "name"))


def _names_the_same(declared: Any, live: Any) -> bool:
    """ACM would overwrite a binding's subject with its namesake from another namespace. Both can stay."""
    clashes = (
        text_at(declared, key) not in ("", text_at(live, key)) for key in _IDENTITY if text_at(live, key)
    )
    return _has_its_name(declared, live) and not any(clashes)


def _pair(live: list[str], declared: list[str]) -> dict[int, int]:
    """The live place of each declared entry that has one. Of repeated keys the last counts, as in env."""
    places: dict[str, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for side, identities in enumerate((declared, live)):
        for index, identity in enumerate(identities):
            places[identity][side].append(index)
    return {
        index: place
        for ours, theirs in places.values()
        for index, place in zip(ours, theirs[-len(ours) :], strict=False)
    }


def _without(value: Json, path: tuple[str, ...]) -> Json:
    if len(path) == 1:
        return {key: child for key, child in value.items() if key != path[0]}
    return value | {path[0]: _without(value[path[0]], path[1:])}
