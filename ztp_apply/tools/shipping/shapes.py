"""A small language for lists of allowed fields and values, and the comparison of a value with such a list.

A shape is one of these:

- A type, such as `str`, or a `Rule` on a single value.
- A list of one shape, which every entry must have.
- A mapping from each allowed key to its shape. `Required` marks a key that must be there, and the key
  `ANY_KEY` stands for every key. Any other key is not known to be safe.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple

from ztp_apply.model import names
from ztp_apply.model.objects import FieldPath, Json, format_path
from ztp_apply.payload.shape import type_name

ANY_KEY = "*"
_TYPE_NAMES = {str: "text", bool: "true or false", int: "a whole number", dict: "a mapping", list: "a list"}


class Severity(Enum):
    INVALID = auto()  # OpenShift refuses it, from the installer or from anyone else.
    INCOMPLETE = auto()  # OpenShift refuses it, unless it is merged into an object that has the rest.
    UNKNOWN = auto()  # Nothing shows that the installer takes it.


class Flaw(NamedTuple):
    """A reason for which the installer must not get an object. The message never quotes a file's content."""

    severity: Severity
    path: FieldPath
    message: str


def invalid(path: FieldPath, problem: str) -> Flaw:
    return Flaw(Severity.INVALID, path, f"{format_path(path)} {problem}")


def incomplete(path: FieldPath, problem: str = "is required") -> Flaw:
    return Flaw(Severity.INCOMPLETE, path, f"{format_path(path)} {problem}")


def unknown(path: FieldPath, condition: str = "") -> Flaw:
    message = f"{format_path(path)} is not known to be safe at the install"
    return Flaw(Severity.UNKNOWN, path, f"{message} {condition}" if condition else message)


@dataclass(frozen=True)
class Rule:
    """A test of one value. A value that fails it is invalid."""

    wanted: str  # Completes the sentence "The field must be ...".
    holds: Callable[[Any], object]


@dataclass(frozen=True)
class SafeIf:
    """A shape, of whose valid values only those that pass the rule are known to be safe."""

    shape: Any
    rule: Rule


@dataclass(frozen=True)
class Required:
    """The shape of a field that a whole object must have."""

    shape: Any


def matching(wanted: str, pattern: str) -> Rule:
    """Return the rule for text that matches the pattern as a whole."""
    compiled = re.compile(pattern, re.DOTALL | re.ASCII)
    return Rule(wanted, lambda value: isinstance(value, str) and compiled.fullmatch(value))


def one_of(*choices: str) -> Rule:
    named = [choice for choice in choices if choice]
    wanted = f"one of {', '.join(named)}" if len(named) > 1 else "".join(named) or "empty"
    return Rule(wanted, lambda value: value in choices)


def between(least: int, most: int, wanted: str = "") -> Rule:
    wanted = wanted or f"a whole number from {least} to {most}"
    return Rule(wanted, lambda value: type(value) is int and least <= value <= most)


def _are_labels(value: Any) -> bool:
    return isinstance(value, dict) and all(
        names.is_label_key(key) and isinstance(text, str) and names.is_label_value(text)
        for key, text in value.items()
    )


INT32 = between(0, 2**31 - 1, "a whole number")
LABELS = Rule("a mapping of valid labels, each with text as its value", _are_labels)


def flaws_of(value: Any, shape: Any, path: FieldPath = ()) -> Iterator[Flaw]:
    """Yield each way in which the value differs from the shape."""
    if isinstance(shape, Required):
        yield from flaws_of(value, shape.shape, path)
    elif isinstance(shape, SafeIf):
        flaws = list(flaws_of(value, shape.shape, path))
        yield from flaws
        if not flaws and not shape.rule.holds(value):
            yield unknown(path, f"unless it is {shape.rule.wanted}")
    elif isinstance(shape, Rule):
        if not shape.holds(value):
            yield invalid(path, f"must be {shape.wanted}")
    else:
        wanted = shape if isinstance(shape, type) else type(shape)
        has_the_type = type(value) is wanted
        if not has_the_type:
            yield invalid(path, f"must be {_TYPE_NAMES[wanted]}, not {type_name(value)}")
        elif isinstance(shape, list):
            for index, entry in enumerate(value):
                yield from flaws_of(entry, shape[0], (*path, index))
        elif isinstance(shape, dict):
            yield from _flaws_of_mapping(value, shape, path)


def _flaws_of_mapping(mapping: Json, shape: Json, path: FieldPath) -> Iterator[Flaw]:
    """Yield the flaws of a mapping. As in Go, a null counts as an absent field."""
    for key, inner in shape.items():
        if isinstance(inner, Required) and mapping.get(key) is None:
            yield incomplete((*path, key))
    for key, value in mapping.items():
        inner = shape.get(key, shape.get(ANY_KEY))
        if inner is None:
            yield unknown((*path, key))
        elif value is not None:
            yield from flaws_of(value, inner, (*path, key))
