"""The record as the status ConfigMap stores it, under the key `record`. docs/status.md has the format."""

import json
from collections import defaultdict
from typing import NamedTuple, Self

from ztp_apply.model.objects import Json, compact_json
from ztp_apply.record.rules.marks import Mark, Stage

_VERSION = 1
_GROUP_BYTES = 24  # For the quotes, the stage and the separators around a mark's details.


class StoredRecord(NamedTuple):
    marks: dict[str, Mark]
    inherited: Json | None = None  # See `inherited.py`.

    @classmethod
    def parse(cls, text: str) -> Self:
        """Raise ValueError for text that is damaged, or from a later release."""
        try:
            stored = json.loads(text)
            if stored["version"] != _VERSION:
                raise ValueError(text)
            marks = {key: _parse_mark(mark) for mark, keys in stored["marks"].items() for key in keys.split()}
            return cls(marks, stored.get("inherited"))
        except (AttributeError, KeyError, TypeError) as error:
            raise ValueError(text) from error

    def text(self) -> str:
        keys: dict[Mark, list[str]] = defaultdict(list)
        for key, mark in self.marks.items():
            keys[mark].append(key)
        marks = {_mark_text(mark): " ".join(group) for mark, group in keys.items()}
        inherited = {"inherited": self.inherited} if self.inherited else {}
        return compact_json({"version": _VERSION, "marks": marks, **inherited})


def size_of(key: str, mark: Mark | None) -> int:
    """Return at least the bytes that a mark adds to the text."""
    if mark is None:
        return 0
    has_details = mark.since or mark.sent_at
    return len(key) + 1 + (len(mark.since) + _GROUP_BYTES if has_details else 0)


def _mark_text(mark: Mark) -> str:
    return f"{mark.stage}/{mark.since}/{mark.sent_at}" if mark.since or mark.sent_at else mark.stage


def _parse_mark(text: str) -> Mark:
    if "/" not in text:
        return Mark(Stage(text))
    stage, since, sent_at = text.split("/")
    return Mark(Stage(stage), since, int(sent_at))
