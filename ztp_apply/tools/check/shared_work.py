"""Reads and checks once an object that many sites share.

Of a site's few dozen objects, usually only two or three differ from the next site's. Reading an object, and
checking it by itself, depend on nothing but that object and its place. So the latest results are kept, keyed
by content. Whatever depends on the site's other objects is worked out for each site.
"""

import json
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING

from ztp_apply.model.objects import FieldPath, Json
from ztp_apply.payload.documents import Document
from ztp_apply.payload.findings import Place, Remark
from ztp_apply.payload.manifest import Manifest
from ztp_apply.payload.reading import LoadRules, Reading, read_object
from ztp_apply.tools.check.rules.objects import bound_to_fail
from ztp_apply.tools.policies.part import Part

if TYPE_CHECKING:
    from ztp_apply.tools.check.crds import Definitions

# Together these bound the memory that the results take.
_MOST_KEPT = 1024
_LARGEST_KEPT = 32 * 1024  # characters of JSON


@dataclass(frozen=True)
class _Occurrence:
    """An object of a Policy, which equals any other that must give the same manifest."""

    as_json: str
    place: Place
    file_name: str  # It can give the wave.
    rules: LoadRules
    part: Part = field(compare=False)


def read_once(obj: Json, document: Document, path: FieldPath, rules: LoadRules) -> Reading:
    """Return what `read_object` would. Only a Policy's objects can recur, so no other is kept."""
    if isinstance(document, Part) and document.origins and not document.has_templates:
        as_json = json.dumps(obj)
        if len(as_json) <= _LARGEST_KEPT:
            return _read(_Occurrence(as_json, document.place(), document.source.name, rules, document))
    return read_object(obj, document, path, rules)


@lru_cache(maxsize=_MOST_KEPT)
def _read(occurrence: _Occurrence) -> Reading:
    return read_object(occurrence.part.value, occurrence.part, (), occurrence.rules)


def remarks_on(manifest: Manifest, schemas: "Definitions | None", is_whole: bool) -> list[Remark]:
    """Return what the server would refuse in the manifest. With `is_whole`, it is created as it stands."""
    check = _kept_remarks if len(manifest.encoded) <= _LARGEST_KEPT else _remarks
    return check(manifest, schemas, is_whole)


def _remarks(manifest: Manifest, schemas: "Definitions | None", is_whole: bool) -> list[Remark]:
    remarks = list(bound_to_fail(manifest, manifest.body(), is_whole))
    if schemas:
        remarks += schemas.remarks(manifest, is_whole)
    return remarks


_kept_remarks = lru_cache(maxsize=_MOST_KEPT)(_remarks)


@lru_cache(maxsize=16)
def with_own_crds(schemas: "Definitions", crds: tuple[Manifest, ...]) -> "Definitions":
    """Return the schemas with a payload's own, as the same object for all sites that have the same CRDs."""
    return schemas.including(crd.body() for crd in crds)
