"""How ACM's policy controller compares and merges, quirks included. The tests have the real one's verdicts.

It merges the declared value into the live one, and is content if that gives an equivalent value.
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

from ztp_apply.model.matching import as_text, parse_quantity
from ztp_apply.model.objects import FieldPath, Json, text_at


@dataclass
class Comparison:
    replaced: frozenset[tuple[str, ...]] = frozenset()  # what is under mustonlyhave
    is_nameless: bool = False  # then an absent field passes for an empty one
    # ACM would overwrite a binding's subject with its namesake from another namespace. Both can stay.
    keeps_namesakes: bool = False
    has_gap: bool = False  # a declared field is absent, so that ACM goes by a dry run of the merge

    def merged(self, declared: Any, live: Any, path: FieldPath = ()) -> Any:
        if path in self.replaced:
            return declared
        if isinstance(declared, dict) and isinstance(live, dict):
            self.has_gap |= not declared.keys() <= live.keys()
            return live | {k: self.merged(value, live.get(k), (*path, k)) for k, value in declared.items()}
        if isinstance(declared, list) and isinstance(live, list):
            return self._merged_list(declared, live, path)
        # A null removes anything but a mapping within a mapping.
        return live if declared is None and isinstance(live, dict) and len(path) > 1 else declared

    def _merged_list(self, declared: list[Any], live: list[Any], path: FieldPath) -> list[Any]:
        """The declared entries, each merged into the first live one that it fits; then the rest of those."""
        unpaired: dict[str, list[int]] = defaultdict(list)
        for index, entry in enumerate(declared):
            unpaired[_sort_of(entry)].append(index)
        twins: dict[str, list[Any]] = defaultdict(list)  # to ACM, entries that print alike are the same
        for entry in live:
            twins[_printed(entry)].append(entry)
        result, rest, has_gap = list(declared), [], False
        for entry in (group[0] for group in twins.values() for _ in group):
            sort, is_mapping = _sort_of(entry), isinstance(entry, dict)
            for index in sorted({*unpaired[sort], *unpaired[""]}) if is_mapping else unpaired[sort]:
                trial = replace(self, has_gap=False)
                both = trial.merged(declared[index], entry, (*path, index)) if is_mapping else declared[index]
                if trial.is_equivalent(both, entry) or self._names_the_same(declared[index], entry):
                    result[index], has_gap = both, trial.has_gap if is_mapping else has_gap  # the last counts
                    unpaired[_sort_of(declared[index])].remove(index)
                    break
            else:
                rest.append(entry)
        self.has_gap |= has_gap
        return result + rest

    def _names_the_same(self, declared: Any, live: Any) -> bool:
        identity = ("kind", "namespace") if self.keeps_namesakes else ()
        clashes = (len({text_at(declared, key), text_at(live, key)} - {""}) > 1 for key in identity)
        return bool(text_at(declared, "name")) and not any(clashes)

    def is_equivalent(self, merged: Any, live: Any) -> bool:
        """For a top-level field, or an entry that is being paired."""
        if isinstance(merged, dict):
            return isinstance(live, dict) and self._same_fields(merged, live, self.is_nameless)
        if isinstance(merged, list):
            return self._same_entries(live, merged) if isinstance(live, list) else not merged and live is None
        if self.is_nameless and None in (merged, live):
            return not (merged or live)
        return _printed(merged) == _printed(live)

    def _same_fields(self, merged: Json, live: Json, is_lenient: bool) -> bool:
        def is_same(key: str) -> bool:
            value, other = merged[key], live.get(key)
            if isinstance(value, dict):
                if isinstance(other, dict):
                    return self._same_fields(value, other, is_lenient)
                return is_lenient and not value
            if isinstance(value, list):
                return self._same_entries(value, other) if isinstance(other, list) else not value
            if isinstance(value, str) and (quantity := parse_quantity(value)) is not None:
                return isinstance(other, str) and parse_quantity(other) == quantity
            if other is None and not isinstance(value, str | None):  # servers leave out a zero or a false
                self.has_gap = True
                return not value
            return _printed(value) == _printed(other)

        return len(merged) >= len(live) and all(map(is_same, merged))

    def _same_entries(self, merged: list[Any], live: list[Any]) -> bool:
        def is_same(one: Any, other: Any) -> bool:
            if isinstance(other, dict):
                return isinstance(one, dict) and self._same_fields(one, other, is_lenient=True)
            return _printed(one) == _printed(other)

        in_order = (sorted(entries, key=lambda entry: _printed(entry, True)) for entries in (merged, live))
        return len(merged) == len(live) and all(map(is_same, *in_order))


def matches(declared: Json, live: Json, is_nameless: bool = False) -> bool:
    """For what ACM cannot enforce: a status, or an object without a name."""
    comparison = Comparison(is_nameless=is_nameless)
    merged = comparison.merged(declared, live)
    return all(comparison.is_equivalent(merged[key], live.get(key)) for key in declared)


def _sort_of(entry: Any) -> str:
    """A mapping can be paired only with one of its name, or one without a name."""
    return text_at(entry, "name") if isinstance(entry, dict | list) else f"={_printed(entry)}"


def _printed(value: Any, sorts_lists: bool = False) -> str:
    """As Go prints it."""
    if isinstance(value, dict):
        return f"map[{' '.join(f'{key}:{_printed(value[key], sorts_lists)}' for key in sorted(value))}]"
    if isinstance(value, list):
        entries = [_printed(entry, sorts_lists) for entry in value]
        return f"[{' '.join(sorted(entries) if sorts_lists else entries)}]"
    return "<nil>" if value is None else as_text(value)
