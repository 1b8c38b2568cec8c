"""Which fields the server has dropped without a word."""

from collections.abc import Iterator
from typing import Any

from ztp_apply.model.objects import FieldPath


def dropped_fields(sent: Any, stored: Any, path: FieldPath = ()) -> Iterator[FieldPath]:
    if isinstance(sent, dict) and isinstance(stored, dict):
        for key, value in sent.items():
            if key not in stored:
                yield (*path, key)
            elif (*path, key) != ("metadata",):  # where the server drops what is empty
                yield from dropped_fields(value, stored[key], (*path, key))
    elif isinstance(sent, list) and isinstance(stored, list) and len(sent) == len(stored):
        for index, pair in enumerate(zip(sent, stored, strict=True)):
            yield from dropped_fields(pair[0], pair[1], (*path, index))
