"""The local parts of a merge: what is sent to the server, and what is put back into its answer."""

import json
from typing import Any

from ztp_apply.model.objects import FieldPath, Json, format_path


def overlay(live: Any, declared: Any) -> Any:
    """`live` with the declared fields set. Lists are replaced whole."""
    if isinstance(live, dict) and isinstance(declared, dict):
        return live | {key: overlay(live.get(key), value) for key, value in declared.items()}
    return declared


def without_unknown(value: Any, warnings: tuple[str, ...], path: FieldPath = ()) -> Any:
    """`value` without the fields that the server's warnings call unknown."""
    if isinstance(value, list):
        return [without_unknown(entry, warnings, (*path, index)) for index, entry in enumerate(value)]
    if not isinstance(value, dict):
        return value
    return {
        key: without_unknown(child, warnings, (*path, key))
        for key, child in value.items()
        if f'unknown field "{format_path((*path, key))}"' not in warnings
    }


def without_lists(value: Json) -> Json:
    return {
        key: without_lists(child) if isinstance(child, dict) else child
        for key, child in value.items()
        if not isinstance(child, list)
    }


def restore_atomic_maps(live: Any, applied: Any, owned: Json) -> Any:
    """An apply replaces an atomic map, such as a selector, whole; this puts its other keys back.

    `owned` is the apply's fieldsV1, which tells which lists are keyed and by what.
    """
    if isinstance(live, dict) and isinstance(applied, dict):
        if not owned:
            return overlay(live, applied)
        fields = {step[2:]: inner for step, inner in owned.items() if step.startswith("f:")}
        return applied | {
            key: restore_atomic_maps(live[key], applied[key], inner)
            for key, inner in fields.items()
            if key in live and key in applied
        }
    if isinstance(live, list) and isinstance(applied, list):
        for step, inner in owned.items():
            if step.startswith("k:"):
                key = json.loads(step[2:]).items()
                before = next((entry for entry in live if key <= entry.items()), None)
                applied = [restore_atomic_maps(before, e, inner) if key <= e.items() else e for e in applied]
    return applied
