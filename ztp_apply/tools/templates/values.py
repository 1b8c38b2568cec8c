"""What a template computes with: JSON's types, and the few that Go or a desk must tell apart from them."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from ztp_apply.model.objects import Json

STEPS = 200_000  # One ConfigurationPolicy may take so many for one site.
LENGTH = 1024 * 1024  # No text or list may be longer.
DEPTH = 40  # Blocks, parentheses and data may nest so deep.

INT64 = range(-(2**63), 2**63)
_INTEGER = re.compile(r"[-+]?(0x(_?[0-9a-f])+|0b(_?[01])+|0o(_?[0-7])+|(0)(_?[0-7])*|[1-9](_?[0-9])*)", re.I)


class TemplateError(Exception):
    """The hub would fail too, or a desk cannot know what it would give."""


class MissingValueError(TemplateError):
    """A value is absent, and the template does not handle that."""


class LimitError(TemplateError):
    """The template runs away."""


@dataclass(frozen=True)
class Missing:
    """An absent value, or anything computed from one. It may be tested, but never printed."""

    cause: str
    value: Any = None  # Go has this in its place.


@dataclass(frozen=True)
class Struct:
    """The dot that a template starts with. Unlike a dict, it has only these fields."""

    fields: Json


@dataclass(frozen=True)
class Unordered:
    """A dict's keys or values, which Go lists in a random order."""

    items: list[Any]

    def __len__(self) -> int:
        return len(self.items)


class Int64(int):
    """Sprig's arithmetic gives Go's int64, which a function that takes an int refuses."""


class Strings(list[str]):
    """Go's []string, which sortAlpha sorts in place."""


class Sourced(str):
    """Text that knows which key it was read from, so that an error can name the key and not the text."""

    source: str


@dataclass(frozen=True, eq=False)
class View(Mapping[str, Any]):
    """A read-only dict that has a name for errors, and that a desk may know only in part."""

    name: str
    entries: Mapping[str, Any]
    unknown: frozenset[str] = field(default_factory=frozenset)  # Only the hub can tell these keys.
    is_of_strings: bool = False  # It is a map[string]string, which Sprig's dict functions refuse.
    unknown_prefix: str = ""  # Only the hub can tell the keys that start with this, either.
    # Each entry is wrapped once, as a loop may read a long list again and again at the cost of one step.
    _wrapped: dict[str, Any] = field(default_factory=dict, init=False)

    def __getitem__(self, key: str) -> Any:
        is_unknown = key in self.unknown or (self.unknown_prefix and key.startswith(self.unknown_prefix))
        if is_unknown and key not in self.entries:
            raise TemplateError(f'"{key}" in {self.name} exists only on the hub, after import')
        if key not in self._wrapped:
            self._wrapped[key] = self._named(key, self.entries[key])
        return self._wrapped[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._whole())

    def __len__(self) -> int:
        return len(self._whole())

    def __bool__(self) -> bool:
        return bool(self.entries) or len(self) > 0

    def _whole(self) -> Mapping[str, Any]:
        """Return all entries. Raise TemplateError if only the hub knows some of them."""
        unknown = self.unknown.difference(self.entries)
        if unknown:
            raise TemplateError(
                f'the template reads all of {self.name}, where "{min(unknown)}" exists only on the hub, '
                "after import"
            )
        return self.entries

    def _named(self, key: str, value: Any) -> Any:
        """Return an entry's value, wrapped so that an error can say where it came from."""
        if isinstance(value, str):
            text = Sourced(value)
            text.source = f'"{key}" in {self.name}'
            return text
        if isinstance(value, dict):
            return View(f"{self.name}'s {key}", value)
        if isinstance(value, list):
            return [self._named(key, item) for item in value]
        return Int64(value) if type(value) is int else value


# Go's nil map and nil slice act as empty ones, but equal nil, and are null in JSON.
NIL_DICT = View("an absent dict", {})
NIL_LIST: list[Any] = []


class Budget:
    """Counts work rather than time, so that a template passes or fails on every machine alike."""

    def __init__(self) -> None:
        self._left = STEPS

    def spend(self, steps: int = 1) -> None:
        """Charge for some steps. Raise LimitError once the budget is used up."""
        self._left -= steps
        if self._left < 0:
            raise LimitError(f"the hub templates take more than the limit of {STEPS:,} steps")

    def spend_on(self, value: Any) -> None:
        """Charge for the length of a text, a list or a dict."""
        if isinstance(value, str | list | dict | Unordered):
            check_length(len(value))
            self.spend(len(value) // (100 if isinstance(value, str) else 10))


def check_length(length: int) -> None:
    """Raise LimitError if a text or a list of this length is too long."""
    if length > LENGTH:
        raise LimitError(f"a text or list is longer than the limit of {LENGTH:,}")


def check_depth(depth: int) -> None:
    """Raise LimitError if this depth of nesting is too deep."""
    if depth > DEPTH:
        raise LimitError(f"the nesting is deeper than the limit of {DEPTH} levels")


def present(value: Any) -> Any:
    """Return the value, for a use that does not handle a missing one. Raise MissingValueError if it is."""
    if isinstance(value, Missing):
        raise MissingValueError(value.cause)
    return value


def tested(value: Any) -> Any:
    """Return the value, for a use that handles a missing one, such as `if` or `default`.

    That covers a value that is still empty, and the result of a comparison. It does not cover "-vlan", which
    printf has made of a missing value.
    """
    if isinstance(value, Missing) and (not value.value or value.value is True):
        return value.value
    return present(value)


def absent(mapping: Mapping[str, Any], key: str, instead: Any = None) -> Missing:
    """Return the missing value for a key that the dict lacks. Go has `instead` in its place."""
    return Missing(f'"{key}" is not in {mapping.name if isinstance(mapping, View) else "the dict"}', instead)


def is_of_strings(value: Any) -> bool:
    """Return True for a dict that is a map[string]string in Go."""
    return isinstance(value, View) and value.is_of_strings


def is_integer(value: Any) -> bool:
    """Return True for a whole number. Python counts a boolean as one, and Go does not."""
    return isinstance(value, int) and not isinstance(value, bool)


def kind_of(value: Any) -> str:
    """Return the name of the value's type, for a message."""
    for kinds, name in _KINDS:
        if isinstance(value, kinds):
            return name
    return "nil"


_KINDS: tuple[tuple[type, str], ...] = (
    (str, "text"),
    (bool, "a boolean"),
    (int, "a whole number"),
    (float, "a float"),
    (list, "a list"),
    (Mapping, "a dict"),
    (Unordered, "a list in random order (sort it with sortAlpha)"),
    (Struct, "the whole context"),
)


def parse_integer(text: str) -> int | None:
    """Return the number as Go reads it, where 0x10 is 16 and 010 is 8, or None if it is none."""
    found = _INTEGER.fullmatch(text) if len(text) < 100 else None
    if not found:
        return None
    number = int(text, 8 if found[5] else 0)
    return number if number in INT64 else None
