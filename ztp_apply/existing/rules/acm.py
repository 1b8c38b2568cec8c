"""Compares and merges as ACM's policy controller does, quirks included.

ACM merges the declared value into the live one, and reports the object Compliant if the result is equivalent
to the live value. Equivalence is loose: scalars are compared as Go prints them, quantities by their amount,
and lists in any order. If a declared field is absent from the live object, ACM also asks the server for a dry
run. The tests hold the real controller's verdicts.
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

from ztp_apply.model.matching import as_text, parse_quantity
from ztp_apply.model.objects import FieldPath, Json, text_at


@dataclass
class Comparison:
    """One run of ACM's comparison. It notes in `has_gap` whether ACM would ask for a dry run."""

    replaced: frozenset[tuple[str, ...]] = frozenset()  # These paths are under mustonlyhave.
    is_nameless: bool = False  # Without a name, an absent field passes for an empty one.
    # ACM would overwrite a binding's subject with its namesake from another namespace. Both can stay.
    keeps_namesakes: bool = False
    has_gap: bool = False  # A declared field is absent, so ACM goes by a dry run of the merge.

    def merged(self, declared: Any, live: Any, path: FieldPath = ()) -> Any:
        """Return the live value with the declared one merged into it. Neither argument is changed."""
        if path in self.replaced:
            return declared
        if isinstance(declared, dict) and isinstance(live, dict):
            self.has_gap |= not declared.keys() <= live.keys()
            return live | {k: self.merged(value, live.get(k), (*path, k)) for k, value in declared.items()}
        if isinstance(declared, list) and isinstance(live, list):
            return self._merged_list(declared, live, path)
        # A null removes anything but a mapping within a mapping.
        if declared is None and isinstance(live, dict) and len(path) > 1:
            return live
        return declared

    def _merged_list(self, declared: list[Any], live: list[Any], path: FieldPath) -> list[Any]:
        """Return the declared entries, each merged into the first live one that fits, then the others."""
        unpaired: dict[str, list[int]] = defaultdict(list)
        for index, entry in enumerate(declared):
            unpaired[_pairing_key(entry)].append(index)
        result = list(declared)
        only_live = []
        has_gap = False
        for entry in _grouped_by_print(live):
            is_mapping = isinstance(entry, dict)
            candidates = unpaired[_pairing_key(entry)]
            if is_mapping:
                candidates = sorted({*candidates, *unpaired[""]})
            for index in candidates:
                trial = replace(self, has_gap=False)
                both = trial.merged(declared[index], entry, (*path, index)) if is_mapping else declared[index]
                if trial.is_equivalent(both, entry) or self._is_same_named_entry(declared[index], entry):
                    result[index] = both
                    unpaired[_pairing_key(declared[index])].remove(index)
                    if is_mapping:
                        has_gap = trial.has_gap  # In ACM, only the last pair of mappings counts.
                    break
            else:
                only_live.append(entry)
        self.has_gap |= has_gap
        return result + only_live

    def _is_same_named_entry(self, declared: Any, live: Any) -> bool:
        """Return True if two entries that were paired by name are one entry, however else they differ."""
        if self.keeps_namesakes:
            for key in ("kind", "namespace"):
                ours = text_at(declared, key)
                theirs = text_at(live, key)
                if ours and theirs and ours != theirs:
                    return False
        return bool(text_at(declared, "name"))

    def is_equivalent(self, merged: Any, live: Any) -> bool:
        """Return True if ACM sees no change in a top-level field, or in a list entry that is being paired."""
        if isinstance(merged, dict):
            return isinstance(live, dict) and self._same_fields(merged, live, self.is_nameless)
        if isinstance(merged, list):
            return self._same_entries(live, merged) if isinstance(live, list) else not merged and live is None
        if self.is_nameless and None in (merged, live):
            return not (merged or live)
        return _printed(merged) == _printed(live)

    def _same_fields(self, merged: Json, live: Json, is_lenient: bool) -> bool:
        """Compare two mappings. With `is_lenient`, an absent mapping passes for an empty one."""

        def is_same(key: str) -> bool:
            value = merged[key]
            other = live.get(key)
            if isinstance(value, dict):
                if isinstance(other, dict):
                    return self._same_fields(value, other, is_lenient)
                return is_lenient and not value
            if isinstance(value, list):
                return self._same_entries(value, other) if isinstance(other, list) else not value
            quantity = parse_quantity(value) if isinstance(value, str) else None
            if quantity is not None:
                return isinstance(other, str) and parse_quantity(other) == quantity
            if other is None and not isinstance(value, str | None):  # Servers leave out a zero or false.
                self.has_gap = True
                return not value
            return _printed(value) == _printed(other)

        return len(merged) >= len(live) and all(map(is_same, merged))

    def _same_entries(self, merged: list[Any], live: list[Any]) -> bool:
        """Compare two lists in any order."""

        def is_same(one: Any, other: Any) -> bool:
            if isinstance(other, dict):
                return isinstance(one, dict) and self._same_fields(one, other, is_lenient=True)
            return _printed(one) == _printed(other)

        def in_order(entries: list[Any]) -> list[Any]:
            return sorted(entries, key=lambda entry: _printed(entry, sorts_lists=True))

        return len(merged) == len(live) and all(map(is_same, in_order(merged), in_order(live)))


def matches(declared: Json, live: Json, is_nameless: bool = False) -> bool:
    """Return True if ACM would find a match in what it cannot enforce: a status, or a nameless object."""
    comparison = Comparison(is_nameless=is_nameless)
    merged = comparison.merged(declared, live)
    return all(comparison.is_equivalent(merged[key], live.get(key)) for key in declared)


def _grouped_by_print(entries: list[Any]) -> list[Any]:
    """Return the entries as ACM sees them: those that print alike are repeats of the first of them."""
    groups: dict[str, list[Any]] = defaultdict(list)
    for entry in entries:
        groups[_printed(entry)].append(entry)
    return [group[0] for group in groups.values() for _ in group]


def _pairing_key(entry: Any) -> str:
    """Return the key by which list entries are paired: a mapping's name, if any, or a scalar's value.

    A mapping can be paired only with one of its name, or one without a name.
    """
    return text_at(entry, "name") if isinstance(entry, dict | list) else f"={_printed(entry)}"


def _printed(value: Any, sorts_lists: bool = False) -> str:
    """Return the value as Go's fmt.Sprint prints it."""
    if isinstance(value, dict):
        fields = [f"{key}:{_printed(value[key], sorts_lists)}" for key in sorted(value)]
        return f"map[{' '.join(fields)}]"
    if isinstance(value, list):
        entries = [_printed(entry, sorts_lists) for entry in value]
        return f"[{' '.join(sorted(entries) if sorts_lists else entries)}]"
    return "<nil>" if value is None else as_text(value)
