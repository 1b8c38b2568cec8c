"""Reads the objects back out of a bundle's text, so that two bundles can be compared.

A bundle nests YAML three deep: the hub's ConfigMap holds the installer's files, and one of those holds the
payload. Most of the inner documents are the same for every site, so each distinct one is parsed once.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from ztp_apply.model.objects import Json, mapping_at, text_at
from ztp_apply.payload import limits
from ztp_apply.payload.documents import Document, DocumentReader
from ztp_apply.payload.sources import Source, SourceReader
from ztp_apply.tools.formats import packing

_SEPARATOR = re.compile(r"^---\n", re.MULTILINE)


class DamagedBundleError(Exception):
    """The text is not as `bundle` wrote it, for instance after a merge conflict."""


class Shipped(NamedTuple):
    """One object of a bundle."""

    destination: str  # in words: the hub, the installer, the payload, or one of its waves
    obj: Json


def in_hub_file(text: str) -> Iterator[Shipped]:
    """Yield the objects of a file of `--each-site`."""
    for obj in objects_in(text):
        files = mapping_at(obj, "data")
        yield Shipped("the hub", _without_contents(obj))
        for name in files:
            yield from in_installer_file(name, text_at(files, name))


def in_installer_file(name: str, text: str) -> Iterator[Shipped]:
    """Yield the objects of a file of `--directory`."""
    if name != packing.PAYLOAD_FILE:
        yield from (Shipped("the installer", obj) for obj in _cached_objects_in(text))
        return
    for carrier in objects_in(text):
        yield Shipped("the installer", _without_contents(carrier))
        for source in _payload_keys(carrier):
            wave = packing.wave_of_key(source.name)
            destination = "the payload" if wave is None else f"wave {wave}"
            for document in _SEPARATOR.split(source.data.decode(errors="replace")):
                yield from (Shipped(destination, obj) for obj in _cached_objects_in(document))


def objects_in(text: str) -> list[Json]:
    """Return the documents of a text. Raise DamagedBundleError unless each is a mapping."""
    objects = []
    for item in DocumentReader().read(Source("", text.encode(errors="replace"))):
        if not isinstance(item, Document) or not isinstance(item.value, dict):
            raise DamagedBundleError
        objects.append(item.value)
    return objects


_cached_objects_in = lru_cache(maxsize=1024)(objects_in)


def _payload_keys(carrier: Json) -> list[Source]:
    """Return the keys of the payload's ConfigMap or Secret, decoded and unzipped."""
    if text_at(carrier, "kind") == "Secret":
        carrier = {"data": carrier.get("stringData"), "binaryData": carrier.get("data")}
    try:
        sources = SourceReader().configmap(carrier)
    except limits.PayloadRefusedError:
        raise DamagedBundleError from None
    if any(source.problem for source in sources):
        raise DamagedBundleError
    return sources


def _without_contents(carrier: Json) -> Json:
    return {key: value for key, value in carrier.items() if key not in ("data", "binaryData", "stringData")}
