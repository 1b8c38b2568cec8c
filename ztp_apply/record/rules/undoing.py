"""Which copies of an object undo each other, so that playing them again would take the site backwards."""

from typing import Any

from ztp_apply.model.objects import Json, without
from ztp_apply.model.options import DEPLOY_WAVE, OnExisting
from ztp_apply.payload.manifest import Manifest
from ztp_apply.payload.plan import Copies


def needs_record(manifest: Manifest, copies: Copies) -> bool:
    """Return True if this copy undoes an earlier one, or a later one undoes it."""
    undoes_earlier = any(undoes(manifest, earlier) for earlier in copies.earlier)
    return undoes_earlier or any(undoes(later, manifest) for later in (*copies.later, *copies.to_come))


def undoes(later: Manifest, earlier: Manifest) -> bool:
    """Return True if repeating `earlier` could change what `later` has left, or wait for it in vain."""
    if later.options.deletes or earlier.options.deletes:
        return later.options.deletes != earlier.options.deletes
    if disagree(earlier.declared_status(), later.declared_status()):
        return True
    if not (earlier.options.on_existing.merges and later.options.on_existing.merges):
        return False
    if removes_fields(earlier) or removes_fields(later):
        return _fields(earlier) != _fields(later)
    return disagree(_fields(earlier), _fields(later))


def changes_match(later: Manifest, pattern: Manifest) -> bool:
    """Return True if `later` could make its object stop matching a manifest without a name."""
    if later.options.deletes or disagree(pattern.declared_status(), later.declared_status()):
        return True
    if not later.options.on_existing.merges:
        return False
    return removes_fields(later) or disagree(without(_fields(pattern), ("metadata", "name")), _fields(later))


def removes_fields(manifest: Manifest) -> bool:
    return manifest.options.on_existing is OnExisting.EXACT or bool(manifest.options.replace)


def disagree(one: Any, other: Any) -> bool:
    """Return True if both declare a field, with different values. A list counts as one value."""
    if isinstance(one, dict) and isinstance(other, dict):
        return any(disagree(one[key], other[key]) for key in one.keys() & other.keys())
    return bool(one != other)


def _fields(manifest: Manifest) -> Json:
    body = without(manifest.body(), ("metadata", "namespace"))
    if manifest.options.has_own_wave:
        return body
    return without(body, ("metadata", "annotations", DEPLOY_WAVE))  # As an instruction it is never merged.
