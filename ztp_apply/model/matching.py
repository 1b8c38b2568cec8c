"""Whether a live value has all that is declared; quantities; label selectors."""

import math
import re
from collections import Counter, deque
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

from ztp_apply.model.objects import FieldPath, Json, entries_at, mapping_at, text_at

_FACTORS = {
    **{suffix: Fraction(1000) ** power for power, suffix in enumerate(["n", "u", "m", "", *"kMGTPE"], -3)},
    **{f"{prefix}i": Fraction(1024) ** power for power, prefix in enumerate("KMGTPE", 1)},
}
_QUANTITY = re.compile(
    r"([-+]?(?:[0-9]{1,30}\.?[0-9]{0,30}|\.[0-9]{1,30}))(?:[eE]([-+]?[0-9]{1,2})|(\w{0,2}))"
)


def first_mismatch(declared: Any, live: Any) -> FieldPath | None:
    """The path, in `declared`, of the first field that does not match; None if all do. () is a mismatch."""
    if isinstance(declared, dict):
        if not isinstance(live, dict):
            return ()
        for key, value in declared.items():
            if (path := first_mismatch(value, live.get(key))) is not None:
                return (key, *path)
        return None
    if isinstance(declared, list):
        return _in_list(declared, live if isinstance(live, list) else [])
    return None if _scalar_matches(declared, live) else ()


def counterpart(entry: Any, live: Any) -> Any:
    """The entry of a live list that has the same name, or else the same type, as conditions do."""
    for key in ("name", "type"):
        if (identity := text_at(entry, key)) and isinstance(live, list):
            return next((other for other in live if text_at(other, key) == identity), None)
    return None


def _scalar_matches(declared: Any, live: Any) -> bool:
    if declared is None:
        return live is None or isinstance(live, dict)
    if live is None:  # servers leave out a zero or a false
        return not isinstance(declared, str) and not declared
    if isinstance(live, dict | list):
        return False
    return as_text(declared) == as_text(live) or same_quantity(declared, live)


def as_text(scalar: Any) -> str:
    """ACM compares what Go would print, so 1 equals "1", and true equals "true" but not "True"."""
    if isinstance(scalar, bool):
        return str(scalar).lower()
    return str(int(scalar) if isinstance(scalar, float) and scalar.is_integer() else scalar)


def _in_list(declared: list[Any], live: list[Any]) -> FieldPath | None:
    """Each declared entry needs a live entry of its own, in any order."""
    scalars = Counter(as_text(entry) for entry in live if not isinstance(entry, dict | list))
    pairing = _Pairing(declared, live)
    for index, entry in enumerate(declared):
        if isinstance(entry, dict | list):
            if not pairing.add(index):
                return (index, *(first_mismatch(entry, counterpart(entry, live)) or ()))
        elif scalars[as_text(entry)]:
            scalars[as_text(entry)] -= 1
        else:
            return (index,)
    return None


class _Pairing:
    """A bipartite matching, so that a vague entry does not use up the only one that a precise entry fits."""

    def __init__(self, declared: list[Any], live: list[Any]) -> None:
        self._declared, self._live = declared, live
        self._holder: dict[int, int] = {}  # a live position, and the declared entry that has it
        self._named: dict[str, list[int]] = {}
        for position, entry in enumerate(live):
            self._named.setdefault(text_at(entry, "name"), []).append(position)

    def add(self, index: int) -> bool:
        """Searches breadth first for a chain of moves that ends at a free position."""
        seen = set[int]()
        chains = deque[tuple[int, dict[int, int]]]([(index, {})])
        while chains:
            mover, moves = chains.popleft()
            for position in self._fits(mover):
                if position not in self._holder:
                    self._holder.update(moves | {position: mover})
                    return True
                if position not in seen:
                    seen.add(position)
                    chains.append((self._holder[position], moves | {position: mover}))
        return False

    def _fits(self, index: int) -> Iterator[int]:
        entry, size = self._declared[index], len(self._live)
        name = text_at(entry, "name")
        # Lists are mostly in the same order, so the search starts at the same place.
        for position in self._named.get(name, []) if name else ((index + n) % size for n in range(size)):
            other = self._live[position]
            if type(other) is type(entry) and first_mismatch(entry, other) is None:
                yield position


def same_quantity(declared: object, live: object) -> bool:
    one, other = parse_quantity(declared), parse_quantity(live)
    if one is None or other is None:
        return False
    return other in (one, Fraction(math.ceil(one * 1000), 1000))  # resource lists round up to 1m


def parse_quantity(value: object) -> Fraction | None:
    found = _QUANTITY.fullmatch(str(value).strip())
    if not found:
        return None
    factor = Fraction(10) ** int(found[2]) if found[2] else _FACTORS.get(found[3])
    return None if factor is None else Fraction(found[1]) * factor


def selects(selector: Json, labels: Json) -> bool:
    """An empty selector matches everything."""
    has_labels = mapping_at(selector, "matchLabels").items() <= labels.items()
    expressions = entries_at(selector, "matchExpressions")
    return has_labels and all(_expression_matches(entry, labels) for entry in expressions)


def _expression_matches(expression: Json, labels: Json) -> bool:
    key, values = text_at(expression, "key"), expression.get("values")
    is_in = key in labels and isinstance(values, list) and labels[key] in values
    results = {"In": is_in, "NotIn": not is_in, "Exists": key in labels, "DoesNotExist": key not in labels}
    return results.get(text_at(expression, "operator"), False)
