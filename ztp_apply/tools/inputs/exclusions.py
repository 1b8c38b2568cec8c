"""--exclude: objects that the user ships another way."""

from collections.abc import Iterator, Sequence
from typing import Any

from ztp_apply.model.names import suggestion
from ztp_apply.model.objects import name_of, namespace_of, text_at
from ztp_apply.payload.findings import Code, Finding, Level, Place, RefusedError
from ztp_apply.payload.manifest import Manifest
from ztp_apply.tools.policies.rules.object_template import title_of

_PLACE = Place("--exclude")


class Exclusions:
    def __init__(self, patterns: Sequence[str]) -> None:
        for pattern in patterns:
            if pattern.count("/") not in (1, 2) or pattern.startswith("/"):
                raise RefusedError(f"--exclude takes KIND/NAME or KIND/NAMESPACE/NAME, not {pattern!r}")
        self._patterns = {_normal(pattern): pattern for pattern in patterns}
        self._seen: dict[str, str] = {}  # every pattern that would have matched something
        self._left_out: dict[str, None] = {}  # their titles, in order
        self._gone_here: set[tuple[str, str]] = set()  # the kinds and namespaces of those of the present site

    def begin_site(self) -> None:
        self._gone_here.clear()

    def matches(self, obj: Any) -> bool:
        if not self._patterns:
            return False
        kind, name = text_at(obj, "kind"), name_of(obj)
        forms = {_normal(form): form for form in (f"{kind}/{name}", f"{kind}/{namespace_of(obj)}/{name}")}
        self._seen |= forms
        if is_match := any(form in self._patterns for form in forms):
            self._left_out[title_of(obj)] = None
            self._gone_here.add((kind, namespace_of(obj)))
        return is_match

    def notes(self) -> list[Finding]:
        return [Finding(_PLACE, Level.NOTE, f"{title}: left out", Code.EXCLUDED) for title in self._left_out]

    def on_waits(self, manifests: list[Manifest]) -> Iterator[Finding]:
        """A manifest without a name may be waiting for the very object that was left out."""
        gone = self._gone_here - {(m.kind, m.namespace) for m in manifests if m.name}
        for manifest in (m for m in manifests if not m.name and (m.kind, m.namespace) in gone):
            message = f"the Job may wait in vain, as one is excluded; add --exclude {manifest.kind}/"
            yield Finding(manifest.place, Level.WARNING, f"{manifest.title}: {message}", Code.EXCLUDED)

    @property
    def all_matched(self) -> bool:
        return self._patterns.keys() <= self._seen.keys()

    def errors(self) -> Iterator[Finding]:
        """A pattern that matches nothing is an error: with a typo in it, the object would ship twice."""
        for form, pattern in self._patterns.items():
            if form not in self._seen:
                hint = suggestion(pattern, self._seen.values())
                yield Finding(_PLACE, Level.ERROR, f"{pattern} matches nothing{hint}", Code.EXCLUDED)


def _normal(pattern: str) -> str:
    kind, _, rest = pattern.partition("/")
    return f"{kind.lower()}/{rest}"
