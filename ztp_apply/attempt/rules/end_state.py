"""These rules work out an object's end state from all its copies: its presence, its fields and its waits.

A copy always works towards the state after the latest copy that has begun, and so never goes back.
"""

from dataclasses import replace
from itertools import takewhile
from typing import Any

from ztp_apply.done.rules.readiness import readiness
from ztp_apply.done.rules.verdict import READY
from ztp_apply.model.matching import counterpart
from ztp_apply.model.objects import Json, compact_json, condition, mapping_at, with_metadata
from ztp_apply.model.options import Wait, declares_status
from ztp_apply.payload.manifest import Manifest
from ztp_apply.payload.plan import Copies, Layer


def arranged(
    manifest: Manifest, others: list[Manifest], position: int, begun: int, was_applied: bool
) -> Copies:
    """Sort an object's other copies into the earlier ones, the later ones that count, and those to come.

    The manifest stands before `others[position]`, and the first `begun` of the others have begun. Once a
    copy was applied it leaves its fields to the later merges, which may have been corrected since.
    """
    end = max(position, begun)
    if was_applied and manifest.options.deletes:
        end = len(others)
    elif was_applied and manifest.options.on_existing.merges:
        end += len(list(takewhile(lambda copy: not copy.options.deletes, others[end:])))
    return Copies(tuple(others[:position]), tuple(others[position:end]), tuple(others[end:]))


def superseded_by(manifest: Manifest, copies: Copies, is_served: bool, was_applied: bool) -> Manifest | None:
    """Return the later copy after which this one has nothing left to do.

    One of the two deletes the object, or the later one is in the version that has replaced this one's.
    A deletion that was never applied is a correction, and `delete.py` decides on it.
    """
    is_past_deletion = manifest.options.deletes and was_applied
    deleting = (copy for copy in copies.later if copy.options.deletes or is_past_deletion)
    moved = (copy for copy in copies.later if not is_served and copy.api_version != manifest.api_version)
    return next(deleting, None) or next(moved, None)


def with_remaining_wait(manifest: Manifest, copies: Copies) -> Manifest:
    """Return the manifest with what is left of its wait after the later copies.

    A wait lasts to the end of the run, unless a later copy declares a status that contradicts it.
    """
    status = manifest.declared_status()
    options = manifest.options
    later = [copy.declared_status() for copy in copies.later if copy.options.wait is Wait.STATUS]
    if not later or options.wait is Wait.NONE:
        return manifest
    if options.wait is Wait.STATUS:
        for other in later:
            status = _status_left(status, other)
        if declares_status({"status": status}):
            return replace(manifest, encoded_status=compact_json(status).encode())
    elif not any(_contradicts(manifest, {"status": other}) for other in later):
        return manifest
    return replace(manifest, options=replace(options, wait=Wait.NONE, wait_condition="", soak=0))


def _contradicts(manifest: Manifest, declared: Json) -> bool:
    """Return True if an object with the declared status would not satisfy the manifest's wait."""
    wanted = manifest.options.wait_condition
    if wanted:
        return condition(declared, wanted).get("status") not in (None, "True")
    return readiness(manifest.group_kind, declared) != READY


def _status_left(earlier: Json, later: Json) -> Json:
    """Return the part of the earlier status about which the later one says nothing."""
    left: Json = {}
    for key, value in earlier.items():
        rest: Any = None
        if key not in later:
            left[key] = value
        elif isinstance(value, dict) and isinstance(later[key], dict):
            rest = _status_left(value, later[key])
        elif isinstance(value, list):  # Conditions of other types remain.
            rest = [each for each in value if counterpart(each, value) and not counterpart(each, later[key])]
        if rest:
            left[key] = rest
    return left


def layers(manifest: Manifest, body: Json, copies: Copies, was_applied: bool) -> list[Layer]:
    """Return what this copy compares with the live object, in the order in which it is merged.

    The latest merge in each apiVersion makes the earlier ones with it, in one write. So does a copy that was
    corrected after a later one began. Where that cannot be, a copy leaves out what a later one merges.
    """
    if not manifest.options.on_existing.merges:
        later = takewhile(lambda copy: not copy.options.deletes, (*copies.later, *copies.to_come))
        return [
            _without_later_fields(Layer(manifest, body), [c for c in later if c.options.on_existing.merges])
        ]
    earlier = list(takewhile(lambda copy: not copy.options.deletes, reversed(copies.earlier)))[::-1]
    merges = [copy for copy in (*earlier, manifest, *copies.later) if copy.options.on_existing.merges]
    own = [copy for copy in merges if copy.api_version == manifest.api_version]
    if own[-1] is not manifest and was_applied:
        return []
    return [
        _without_later_fields(
            Layer(copy, body if copy is manifest else with_metadata(copy.body(), ownerReferences=None)),
            [other for other in merges[merges.index(copy) :] if other not in own],
        )
        for copy in own
    ]


def _without_later_fields(layer: Layer, later: list[Manifest]) -> Layer:
    """Return the layer without the fields that the later copies declare."""
    manifest, body = layer
    frame = {"apiVersion": body["apiVersion"], "kind": body["kind"]}
    for copy in later:
        body = _fields_left(body, copy.body(), manifest.options.replace + copy.options.replace, ())
    return Layer(manifest, body | frame | {"metadata": mapping_at(body, "metadata")})


def _fields_left(
    earlier: Json, later: Json, replaced: tuple[tuple[str, ...], ...], path: tuple[str, ...]
) -> Json:
    """Return the earlier fields that the later copy does not set. One that either replaces goes whole."""
    left = {}
    for key, value in earlier.items():
        if later.get(key) is None and (key not in later or (*path, key) not in replaced):
            left[key] = value
        elif isinstance(value, dict) and isinstance(later[key], dict) and (*path, key) not in replaced:
            rest = _fields_left(value, later[key], replaced, (*path, key))
            left |= {key: rest} if rest else {}
    return left
