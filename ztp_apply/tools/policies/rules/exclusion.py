"""The patterns by which --exclude and the annotation ztp-apply/exclude leave objects to ACM."""

import shlex
from collections.abc import Iterable, Iterator
from typing import Any

from ztp_apply.model.names import suggestion
from ztp_apply.model.objects import Json, annotations_of, name_of, namespace_of, text_at
from ztp_apply.payload.findings import Code
from ztp_apply.tools.policies.rules.policy import EXCLUDE, NotCarriedError, is_meant_as_policy

FORMS = "KIND/NAME or KIND/NAMESPACE/NAME"
ANNOTATION_PATH = ("metadata", "annotations", EXCLUDE)


class Patterns:
    """Matches objects against patterns, and remembers which patterns have matched nothing so far."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self._patterns = {_with_lower_kind(pattern): pattern for pattern in patterns}
        self._seen: dict[str, str] = {}  # These patterns would have matched something.

    def matches(self, obj: Any) -> bool:
        """Return True if a pattern names the object."""
        if not self._patterns:
            return False
        kind = text_at(obj, "kind")
        spellings = (f"{kind}/{name_of(obj)}", f"{kind}/{namespace_of(obj)}/{name_of(obj)}")
        forms = {_with_lower_kind(spelling): spelling for spelling in spellings}
        self._seen |= forms
        return any(form in self._patterns for form in forms)

    @property
    def have_all_matched(self) -> bool:
        return self._patterns.keys() <= self._seen.keys()

    def on_unmatched(self) -> Iterator[str]:
        """Yield a message for each pattern that has matched nothing."""
        for form, pattern in self._patterns.items():
            if form not in self._seen:
                yield f"{pattern} matches nothing{suggestion(pattern, self._seen.values())}"


def is_pattern(text: str) -> bool:
    """Return True if the text has one of the two forms. The name is empty for an object that has none."""
    return text.count("/") in (1, 2) and not text.startswith("/")


def excludes_all(policy: Json) -> bool:
    """Return True if the Policy's annotation leaves all of it to ACM."""
    return text_at(policy, *ANNOTATION_PATH).strip().lower() == "true"


def patterns_of(policy: Json) -> Patterns:
    """Return the patterns in the Policy's annotation. Raise NotCarriedError if it is malformed."""
    text = annotations_of(policy).get(EXCLUDE, "")
    if isinstance(text, str):
        if text.strip().lower() in ("true", "false"):
            return Patterns([])
        patterns = [word.strip() for word in text.split(",") if word.strip()]
        if all(is_pattern(pattern) and len(pattern.split()) == 1 for pattern in patterns):
            return Patterns(patterns)
    message = f'annotation {EXCLUDE} takes "true" in quotes, or {FORMS} with commas between several'
    raise NotCarriedError(Code.BAD_ANNOTATION, ANNOTATION_PATH, message)


def refuse_misplaced(obj: Json, below: tuple[str, ...] = ()) -> None:
    """Raise NotCarriedError if a template or an object has the annotation, as it would ship all the same."""
    if EXCLUDE in annotations_of(obj):
        message = f"the annotation {EXCLUDE} counts only on the Policy; remove it, {advice(obj)}"
        raise NotCarriedError(Code.BAD_ANNOTATION, (*below, *ANNOTATION_PATH), message)


def advice(obj: Json) -> str:
    """Return the end of an error about a template, an object or a whole Policy: how to leave it to ACM."""
    pattern = "/".join([text_at(obj, "kind"), *filter(None, [namespace_of(obj)]), name_of(obj)])
    value = "true" if is_meant_as_policy(obj) else pattern
    return (
        f'or leave it to ACM: annotate the Policy with {EXCLUDE}: "{value}" '
        f"(under policyAnnotations in a PolicyGenerator), or give --exclude {shlex.quote(pattern)}"
    )


def _with_lower_kind(pattern: str) -> str:
    kind, _, rest = pattern.partition("/")
    return f"{kind.lower()}/{rest}"
