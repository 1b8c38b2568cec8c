"""Deals with an object that a payload has more than once.

Identical copies count as one, with a warning. Copies that differ fail, unless they are for different cluster
versions or, with waves, in different waves. Namesakes in different namespaces may yet be one object, if
discovery says that their kind is cluster-scoped, so each is only marked with its rival.
"""

import hashlib
import json
from collections import defaultdict
from dataclasses import replace

from ztp_apply.model.objects import GroupKind, listing, with_metadata
from ztp_apply.model.outcome import LOST_DATA, Reason, failed
from ztp_apply.payload.findings import Code, Finding, Level
from ztp_apply.payload.manifest import Manifest

# More version variants of one object than this are a mistake, and comparing them all would be slow.
_MOST_VARIANTS = 100


def resolve(
    manifests: list[Manifest], default_namespace: str, waves: bool
) -> tuple[list[Manifest], list[Finding]]:
    """Return the manifests that remain, in their order, and the findings about duplicates."""
    result: dict[int, Manifest] = dict(enumerate(manifests))
    findings: list[Finding] = []
    namesakes: dict[tuple[GroupKind, str, int], list[int]] = defaultdict(list)
    for index, manifest in result.items():
        if manifest.verdict is None and manifest.name:
            namesakes[manifest.group_kind, manifest.name, manifest.wave if waves else 0].append(index)
    for indexes in namesakes.values():
        if len(indexes) == 1:
            continue
        content = {index: _content_digest(manifests[index]) for index in indexes}
        by_namespace: dict[str, list[int]] = defaultdict(list)
        for index in indexes:
            by_namespace[manifests[index].namespace or default_namespace].append(index)
        for copies in by_namespace.values():
            findings += _drop_identical(result, copies, content)
            findings += _fail_differing(result, [index for index in copies if index in result])
        _mark_rivals(result, [index for index in indexes if index in result], content)
    return list(result.values()), findings


def _content_digest(manifest: Manifest) -> str:
    """Return a digest of all that the manifest says, apart from its namespace."""
    body = with_metadata(manifest.body(), namespace=None)
    text = json.dumps([body, manifest.instructions, manifest.declared_status()], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()


def _drop_identical(result: dict[int, Manifest], copies: list[int], content: dict[int, str]) -> list[Finding]:
    """Remove from `result` each copy that repeats an earlier one, which gets the warning."""
    findings = []
    first_with: dict[str, int] = {}
    for index in copies:
        first = first_with.setdefault(content[index], index)
        if first != index:
            copy = result.pop(index)
            message = f"is also at {result[first].place}; the copies are identical and count as one"
            finding = Finding(copy.place, Level.WARNING, f"it {message}", Code.IDENTICAL_COPY)
            findings.append(replace(finding, message=f"{copy.title} {message}"))
            lost = (warning for warning in copy.warnings if warning.reason in LOST_DATA)
            result[first] = result[first].warned(finding.as_warning(), *lost)
    return findings


def _fail_differing(result: dict[int, Manifest], copies: list[int]) -> list[Finding]:
    """Replace the copies that could apply to the same cluster by one manifest that has failed."""
    clashing = [
        index
        for index in copies
        if len(copies) > _MOST_VARIANTS
        or any(other != index and result[index].can_apply_with(result[other]) for other in copies)
    ]
    if not clashing:
        return []
    places = [result[index].place for index in clashing]
    message = f"defined more than once, and the copies differ: {listing([str(place) for place in places])}"
    if len({result[index].wave for index in clashing}) == len(clashing):
        message += "; with ZTP_WAVES=true, each would be applied in its own wave"
    first = replace(result[clashing[0]], verdict=failed(Reason.DUPLICATE, message))
    result[clashing[0]] = first
    for index in clashing[1:]:
        del result[index]
    return [Finding(places[1], Level.ERROR, f"{first.title}: {message}", Code.DUPLICATE)]


def _mark_rivals(result: dict[int, Manifest], namesakes: list[int], content: dict[int, str]) -> None:
    """Give each manifest the place of a namesake that differs and could apply to the same cluster."""
    distinct = list({content[index]: index for index in namesakes}.values())[:_MOST_VARIANTS]
    for index in namesakes:
        rivals = (
            result[other].place
            for other in distinct
            if content[other] != content[index] and result[index].can_apply_with(result[other])
        )
        result[index] = replace(result[index], rival=next(rivals, None))
