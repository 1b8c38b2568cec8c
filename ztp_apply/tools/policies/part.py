"""A value inside a document, which still knows its lines in the user's file."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from ztp_apply.model.objects import FieldPath
from ztp_apply.payload.documents import Document
from ztp_apply.payload.findings import Code, Finding, Level, Place
from ztp_apply.payload.sources import Source
from ztp_apply.tools.policies.rules import templates
from ztp_apply.tools.policies.rules.origin import Origin

# A finding about a Policy is an error, unless its code is here.
_LEVELS = {
    Code.POLICY_SKIPPED: Level.NOTE,
    Code.POLICY_UNPLACED: Level.NOTE,
    Code.POLICY_NOT_HONOURED: Level.WARNING,
    Code.HUB_OBJECT: Level.WARNING,
    Code.PLACEMENT_IGNORED: Level.WARNING,
    Code.REFUSED_BY_HUB: Level.WARNING,
    Code.TEMPLATE_VALUE_CUT: Level.WARNING,
}


@dataclass(kw_only=True)
class Part(Document):
    """A field of a document, which the loader can read as if it were a document of its own."""

    whole: Document
    path: FieldPath
    has_templates: bool = False  # Some of its values are templates that nothing has filled in.
    origins: tuple[Origin, ...] = ()  # The Policies that it was taken out of.
    is_of_whole_site: bool = False  # Its Policies stand for all that the site gets, and hide no object.

    @staticmethod
    def of(whole: Document, path: FieldPath, value: Any) -> "Part":
        """Return the part for a value that stands at `path` in the document."""
        return Part(whole.source, whole.text, whole.lines_above, whole.line, value, whole=whole, path=path)

    @staticmethod
    def sifted(
        items: Iterable[Document | Finding], takes: Callable[["Part"], bool]
    ) -> Iterator[Document | Finding]:
        """Yield the items, less each object for which `takes` returns True."""
        for item in items:
            if isinstance(item, Finding):
                yield item
                continue
            parts = [Part.of(item, path, value) for path, value in item.objects()]
            rest = [part for part in parts if not takes(part)]
            if len(rest) == len(parts):
                yield item
            else:
                yield from map(item.finding, item.repeats)
                yield from rest

    def at(self, *path: str | int) -> "Part":
        """Return the part at a path below this one. Its value is None if a mapping lacks the key."""
        value = self.value
        for step in path:
            if isinstance(step, int):
                value = value[step]
            else:
                value = value.get(step) if isinstance(value, dict) else None
        # This is `dataclasses.replace`, less its checks, which take most of the time of a walk through parts.
        fields: dict[str, Any] = vars(self) | {"path": (*self.path, *path), "value": value}
        return Part(**fields)

    def entries(self) -> Iterator["Part"]:
        """Return a part for each entry of this list."""
        return (self.at(index) for index in range(len(self.value)))

    def as_source(self) -> Source:
        """Return this text as YAML to be read. Only in a literal block are its lines those of the file."""
        lines_match = self.source.lines_match_origin and self.holds_literal(())
        return Source(
            self.source.name, self.value.encode(), origin=self.place(), lines_match_origin=lines_match
        )

    def holds_literal(self, path: FieldPath) -> bool:
        return self.whole.holds_literal((*self.path, *path))

    def objects(self) -> Iterator[tuple[FieldPath, Any]]:
        yield (), self.value

    def place(self, path: FieldPath = ()) -> Place:
        return self.whole.place((*self.path, *path))

    def judges(self, path: FieldPath) -> bool:
        return not (self.has_templates and templates.is_templated(self.value, path))


def finding(part: Part, code: Code, message: str, path: FieldPath = ()) -> Finding:
    """Return a finding about a field of the part, at the level that its code has for Policies."""
    return Finding(part.place(path), _LEVELS.get(code, Level.ERROR), message, code)
