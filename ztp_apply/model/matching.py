"""Decides whether a live value has all that is declared, and compares quantities and label selectors.

The live value may have more: other fields, and other list entries in any order. Scalars are compared loosely,
as ACM does it.
"""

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
    """Return the path in `declared` of the first field that does not match, or None if all do.

    The empty path says that the value itself does not match, so compare the result with None.
    """
    if isinstance(declared, dict):
        if not isinstance(live, dict):
            return ()
        for key, value in declared.items():
            path = first_mismatch(value, live.get(key))
            if path is not None:
                return (key, *path)
        return None
    if isinstance(declared, list):
        return _first_mismatch_in_list(declared, live if isinstance(live, list) else [])
    return None if _scalar_matches(declared, live) else ()


def counterpart(entry: Any, live: Any) -> Any:
    """Return the live list's entry with the same name, or else with the same type, as conditions have."""
    for key in ("name", "type"):
        identity = text_at(entry, key)
        if identity and isinstance(live, list):
            return next((other for other in live if text_at(other, key) == identity), None)
    return None


def _scalar_matches(declared: Any, live: Any) -> bool:
    if declared is None:
        return live is None or isinstance(live, dict)
    if live is None:  # Servers leave out a zero or a false.
        return not isinstance(declared, str) and not declared
    if isinstance(live, dict | list):
        return False
    return as_text(declared) == as_text(live) or same_quantity(declared, live)


def as_text(scalar: Any) -> str:
    """Return a scalar as Go prints it.

    ACM compares these texts, so 1 equals "1", and true equals "true" but not "True".
    """
    if isinstance(scalar, bool):
        return str(scalar).lower()
    return str(int(scalar) if isinstance(scalar, float) and scalar.is_integer() else scalar)


def _first_mismatch_in_list(declared: list[Any], live: list[Any]) -> FieldPath | None:
    """Return the path of the first declared entry that has no live entry of its own, in any order."""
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
    """Gives each declared list entry a live entry of its own.

    This is a bipartite matching: a vague entry moves on if it holds the only one that a precise entry fits.
    """

    def __init__(self, declared: list[Any], live: list[Any]) -> None:
        self._declared = declared
        self._live = live
        self._holder: dict[int, int] = {}  # This maps a live position to the declared entry that has it.
        self._named: dict[str, list[int]] = {}
        for position, entry in enumerate(live):
            self._named.setdefault(text_at(entry, "name"), []).append(position)

    def add(self, index: int) -> bool:
        """Find a live position for the declared entry, and return False if there is none.

        The search goes breadth first, for a chain of moves by earlier entries that ends at a free position.
        """
        seen = set[int]()
        chains = deque[tuple[int, dict[int, int]]]([(index, {})])
        while chains:
            mover, moves = chains.popleft()
            for position in self._matching_positions(mover):
                if position not in self._holder:
                    self._holder.update(moves | {position: mover})
                    return True
                if position not in seen:
                    seen.add(position)
                    chains.append((self._holder[position], moves | {position: mover}))
        return False

    def _matching_positions(self, index: int) -> Iterator[int]:
        """Yield the positions of the live entries that match the declared one."""
        entry = self._declared[index]
        size = len(self._live)
        name = text_at(entry, "name")
        # Lists are mostly in the same order, so the search starts at the same place.
        in_turn = ((index + offset) % size for offset in range(size))
        for position in self._named.get(name, []) if name else in_turn:
            other = self._live[position]
            if type(other) is type(entry) and first_mismatch(entry, other) is None:
                yield position


def same_quantity(declared: object, live: object) -> bool:
    """Return True if both are quantities, and the live one is the declared one as the server stores it."""
    wanted = parse_quantity(declared)
    stored = parse_quantity(live)
    if wanted is None or stored is None:
        return False
    rounded_up = Fraction(math.ceil(wanted * 1000), 1000)  # The server rounds resource lists up to 1m.
    return stored in (wanted, rounded_up)


def parse_quantity(value: object) -> Fraction | None:
    """Return the amount of a Kubernetes quantity such as 500m or 1Gi, or None if it is not one."""
    found = _QUANTITY.fullmatch(str(value).strip())
    if not found:
        return None
    number, exponent, suffix = found.groups()
    factor = Fraction(10) ** int(exponent) if exponent else _FACTORS.get(suffix)
    return None if factor is None else Fraction(number) * factor


def selects(selector: Json, labels: Json) -> bool:
    """Return True if the label selector matches the labels. An empty selector matches everything."""
    has_labels = mapping_at(selector, "matchLabels").items() <= labels.items()
    expressions = entries_at(selector, "matchExpressions")
    return has_labels and all(_expression_matches(entry, labels) for entry in expressions)


def _expression_matches(expression: Json, labels: Json) -> bool:
    key = text_at(expression, "key")
    values = expression.get("values")
    is_in = key in labels and isinstance(values, list) and labels[key] in values
    results = {"In": is_in, "NotIn": not is_in, "Exists": key in labels, "DoesNotExist": key not in labels}
    return results.get(text_at(expression, "operator"), False)
