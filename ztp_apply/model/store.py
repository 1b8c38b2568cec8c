"""Many objects of one kind, in little memory."""

import json
from collections.abc import Iterator, Mapping

from ztp_apply.model.objects import Json, compact_json

Key = tuple[str, str]  # namespace and name
Objects = Mapping[Key, Json]


class Store(Objects):
    """Holds each as JSON, a fraction of the size of its dicts, and parses it anew for whoever asks."""

    def __init__(self) -> None:
        self._texts: dict[Key, str] = {}

    def __getitem__(self, key: Key) -> Json:
        obj: Json = json.loads(self._texts[key])
        return obj

    def __setitem__(self, key: Key, obj: Json) -> None:
        self._texts[key] = compact_json(obj)

    def __contains__(self, key: object) -> bool:
        return key in self._texts

    def __iter__(self) -> Iterator[Key]:
        return iter(self._texts)

    def __len__(self) -> int:
        return len(self._texts)

    def discard(self, key: Key) -> None:
        self._texts.pop(key, None)

    def copy(self) -> "Store":
        twin = Store()
        twin._texts = self._texts.copy()
        return twin
