"""Reads and checks once an object that many sites share.

Of a site's few dozen objects, usually only two or three differ from the next site's. Reading an object, and
checking it by itself, depend on nothing but that object and its place. So the latest results are kept, keyed
by content. Whatever depends on the site's other objects is worked out for each site.
"""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING

from ztp_apply.model.objects import FieldPath, Json
from ztp_apply.payload.documents import Document
from ztp_apply.payload.faults import bound_to_fail
from ztp_apply.payload.findings import Place, Remark
from ztp_apply.payload.manifest import Manifest
from ztp_apply.payload.reading import LoadRules, Reading, read_object
from ztp_apply.tools.policies.part import Part
from ztp_apply.tools.policies.rules.origin import Origin, with_origins
from ztp_apply.tools.reuse import MOST_KEPT, content_key, reused

if TYPE_CHECKING:
    from ztp_apply.tools.validation.crds import Definitions


@dataclass(frozen=True)
class _Occurrence:
    """An object of a Policy, which equals any other that must give the same manifest."""

    as_json: str
    place: Place
    file_name: str  # It can give the wave.
    origins: tuple[Origin, ...]
    has_templates: bool
    rules: LoadRules
    part: Part = field(compare=False)


def read_once(obj: Json, document: Document, path: FieldPath, rules: LoadRules) -> Reading:
    """Return what `read_object` would, with the Policies behind it. Only a Policy's objects can recur."""
    if not isinstance(document, Part) or not document.origins:
        return read_object(obj, document, path, rules)
    return _read(
        _Occurrence(
            content_key(obj),
            document.place(),
            document.source.name,
            document.origins,
            document.has_templates,
            rules,
            document,
        )
    )


@lru_cache(maxsize=MOST_KEPT)
def _read(occurrence: _Occurrence) -> Reading:
    manifest, remarks = read_object(occurrence.part.value, occurrence.part, (), occurrence.rules)
    return with_origins(manifest, occurrence.origins), remarks


@reused
def remarks_on(manifest: Manifest, schemas: "Definitions | None", is_whole: bool) -> list[Remark]:
    """Return what the server would refuse in the manifest. With `is_whole`, it is created as it stands."""
    remarks = list(bound_to_fail(manifest, manifest.body(), is_whole))
    if schemas:
        remarks += schemas.remarks(manifest, is_whole)
    return remarks


@lru_cache(maxsize=16)
def with_own_crds(schemas: "Definitions", crds: tuple[Manifest, ...]) -> "Definitions":
    """Return the schemas with a payload's own, as the same object for all sites that have the same CRDs."""
    return schemas.including(crd.body() for crd in crds)
