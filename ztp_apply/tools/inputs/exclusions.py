"""--exclude: objects that the user ships another way."""

from collections.abc import Iterator, Sequence
from typing import Any

from ztp_apply.model.objects import namespace_of, text_at
from ztp_apply.payload.findings import Code, Finding, Level, Place, RefusedError
from ztp_apply.payload.manifest import Manifest
from ztp_apply.tools.policies.rules import exclusion
from ztp_apply.tools.policies.rules.object_template import ObjectTemplate
from ztp_apply.tools.policies.rules.policy import title_of

_PLACE = Place("--exclude")


class Exclusions:
    """The patterns of one command line, and what they have matched on all its sites."""

    def __init__(self, patterns: Sequence[str]) -> None:
        for pattern in patterns:
            if not exclusion.is_pattern(pattern):
                raise RefusedError(f"--exclude takes {exclusion.FORMS}, not {pattern!r}")
        self._patterns = exclusion.Patterns(patterns)
        self._left_out: dict[str, None] = {}  # The titles of what was left out, in order.
        self._gone_here: set[tuple[str, str]] = set()  # Their kinds and namespaces, on the present site.

    def begin_site(self) -> None:
        """Forget what was left out of the site before."""
        self._gone_here.clear()

    def matches(self, obj: Any) -> bool:
        """Return True if the object is to be left out, and remember it for the notes."""
        if not self._patterns.matches(obj):
            return False
        self._left_out[title_of(obj)] = None
        self._gone_here.add(_kind_and_namespace(obj))
        return True

    def notes(self) -> list[Finding]:
        """Return a note for each object that was left out."""
        return [Finding(_PLACE, Level.NOTE, f"{title}: left out", Code.EXCLUDED) for title in self._left_out]

    def on_waits(self, manifests: list[Manifest], left_out: list[ObjectTemplate]) -> Iterator[Finding]:
        """Yield a warning for each manifest with no name that may wait for an object that was left out.

        `left_out` has the objects of Policies, which an annotation may have excluded too.
        """
        named = {(manifest.kind, manifest.namespace) for manifest in manifests if manifest.name}
        gone = self._gone_here.union(_kind_and_namespace(each.obj) for each in left_out) - named
        for manifest in manifests:
            if not manifest.name and (manifest.kind, manifest.namespace) in gone:
                message = f"the Job may wait in vain, as one is excluded; add --exclude {manifest.kind}/"
                yield Finding(manifest.place, Level.WARNING, f"{manifest.title}: {message}", Code.EXCLUDED)

    @property
    def all_matched(self) -> bool:
        return self._patterns.have_all_matched

    def on_unmatched(self) -> Iterator[Finding]:
        """Yield a warning for each pattern that matches nothing: it has a typo, or its object is gone."""
        for message in self._patterns.on_unmatched():
            yield Finding(_PLACE, Level.WARNING, message, Code.EXCLUDED)


def _kind_and_namespace(obj: Any) -> tuple[str, str]:
    return text_at(obj, "kind"), namespace_of(obj)
