"""Keys that a mapping has twice. A parser knows only the mapping, so their paths are found afterwards."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from ztp_apply.model.objects import FieldPath, Json
from ztp_apply.payload.findings import Code, Level, Remark


class RepeatedKey(NamedTuple):
    mapping: Json
    key: str
    line: int = 0


def remarks_on(document: Any, repeats: list[RepeatedKey]) -> list[Remark]:
    """A mapping that was itself overwritten is no longer in the document, and gets the empty path."""
    if not repeats:
        return []
    wanted = {id(repeat.mapping) for repeat in repeats}
    paths = {id(mapping): path for path, mapping in _mappings(document, ()) if id(mapping) in wanted}
    remarks = []
    for mapping, key, line in repeats:
        if id(mapping) in paths:
            path, what = (*paths[id(mapping)], key), f"the key {key!r}"
        else:  # nothing tells any more whether it was a Secret's
            path, what = (), "a key"
        message = f"{what} appears twice; the last one wins"
        remarks.append(Remark(path, Level.WARNING, message, Code.REPEATED_KEY, line))
    return remarks


def _mappings(value: Any, path: FieldPath) -> Iterator[tuple[FieldPath, Json]]:
    if isinstance(value, dict):
        yield path, value
    if isinstance(value, dict | list):
        for step, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _mappings(child, (*path, step))
