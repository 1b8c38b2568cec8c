"""Finds all that can be said about one site's payload without a cluster.

The payload is loaded with the Job's own loader, which tells the checker where each manifest stands in the
user's files. Each manifest is then checked by itself, wave by wave, and last the payload as a whole.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from ztp_apply.model import kinds
from ztp_apply.model.objects import FieldPath, GroupKind, key_of, kind_of, text_at
from ztp_apply.model.options import OnMissing
from ztp_apply.payload import lint, loader
from ztp_apply.payload.documents import Document
from ztp_apply.payload.faults import may_be_partial
from ztp_apply.payload.findings import Code, Finding, Level, Place, Remark
from ztp_apply.payload.manifest import Manifest
from ztp_apply.tools.policies.part import Part
from ztp_apply.tools.validation import shared_work
from ztp_apply.tools.validation.rules.prerequisites import RestOfSite, is_made_by_the_platform, unmet
from ztp_apply.tools.validation.rules.relations import between_objects

if TYPE_CHECKING:
    from ztp_apply.tools.validation.crds import Definitions


class Checker:
    """The findings on one payload. Making one loads that, and raises PayloadRefusedError past a limit."""

    def __init__(self, items: Iterable[Document | Finding], rules: loader.LoadRules) -> None:
        self._namespace = rules.namespace
        self._located: dict[tuple[Place, bytes], tuple[Manifest, Document, FieldPath]] = {}
        self.payload = loader.load_parsed(items, rules, self._locate, shared_work.read_once)
        self.findings = list(self.payload.findings)

    def check(
        self, schemas: "Definitions | None", around: RestOfSite, rendered: Sequence[Manifest] = ()
    ) -> None:
        """Add the findings on the loaded payload.

        The manifests in `rendered` go to the installer, which creates them as they stand.
        """
        manifests = self.payload.manifests
        definitions = {kind: crd.body() for kind, crd in self.payload.definitions.items()}
        if schemas:
            schemas = shared_work.with_own_crds(schemas, tuple(self.payload.definitions.values()))
            definitions = schemas.by_kind
        whole = {(manifest.place, manifest.encoded) for manifest in rendered}
        made = {(kind_of(obj), *key_of(obj)) for obj in around.objects}
        for key, (manifest, document, _) in sorted(self._located.items(), key=lambda item: item[1][0].wave):
            is_whole = key in whole or not may_be_partial(manifest)
            is_from_policy = isinstance(document, Part) and bool(document.origins)
            is_first = is_from_policy and _is_first_to_make_it(manifest, made)
            remarks = shared_work.remarks_on(manifest, schemas, is_whole or is_first)
            if remarks:
                self.remark(manifest, remarks if is_whole else _as_if_it_exists(remarks))
            made.add((manifest.group_kind, manifest.namespace, manifest.name))
        namespaced = {
            kind for kind, crd in definitions.items() if text_at(crd, "spec", "scope") == "Namespaced"
        }
        self.findings += between_objects(manifests, namespaced, self._namespace)
        if around.cluster is None and self._is_whole_site():
            around = replace(around, is_all_known=True)
        self.findings += unmet(manifests, around, self._namespace)

    def remark(self, manifest: Manifest, remarks: Iterable[Remark]) -> None:
        """Add remarks on a manifest's fields, each with its line in the user's file."""
        _, document, path = self._located[manifest.place, manifest.encoded]
        self.findings += loader.findings_on(manifest, document, path, lint.first_few(remarks))

    def _is_whole_site(self) -> bool:
        """Return True if the payload has Policies, which without --clusters are all that the site gets."""
        documents = (document for _, document, _ in self._located.values())
        return any(isinstance(document, Part) and document.is_of_whole_site for document in documents)

    def _locate(self, manifest: Manifest, document: Document, path: FieldPath) -> None:
        """Remember where a manifest stands."""
        self._located[manifest.place, manifest.encoded] = manifest, document, path


def _is_first_to_make_it(manifest: Manifest, made: set[tuple[GroupKind, str, str]]) -> bool:
    """Return True if a manifest that merges is likely to find no object, and so to create one.

    That is not likely for a name under which an operator makes its own default.
    """
    is_created = manifest.options.on_missing is OnMissing.CREATE and not manifest.options.deletes
    is_known = (manifest.group_kind, manifest.namespace, manifest.name) in made
    is_built_in = kinds.is_built_in(manifest.group_kind.group)
    is_platforms = (
        is_built_in and manifest.namespace != "default" and is_made_by_the_platform(manifest.namespace)
    )
    return is_created and not (is_known or is_platforms or manifest.name in ("cluster", "default"))


def _as_if_it_exists(remarks: list[Remark]) -> Iterator[Remark]:
    """Yield the remarks with a missing field as a warning, since a merge into an object needs none."""
    for remark in remarks:
        yield remark._replace(level=Level.WARNING) if remark.code is Code.MISSING_FIELD else remark
