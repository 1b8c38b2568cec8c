"""Everything that can be said about one site's payload without a cluster."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from ztp_apply.model.objects import FieldPath, text_at
from ztp_apply.payload import lint, loader
from ztp_apply.payload.documents import Document
from ztp_apply.payload.findings import Finding, Place, Remark
from ztp_apply.payload.manifest import Manifest
from ztp_apply.tools.check.rules.objects import bound_to_fail
from ztp_apply.tools.check.rules.relations import between_objects

if TYPE_CHECKING:
    from ztp_apply.tools.check.crds import Definitions


class Checker:
    """Loads the payload as the Job would. Raises PayloadRefusedError past a limit."""

    def __init__(self, items: Iterable[Document | Finding], rules: loader.LoadRules) -> None:
        self._namespace = rules.namespace
        self._located: dict[tuple[Place, bytes], tuple[Manifest, Document, FieldPath]] = {}
        self.payload = loader.load_parsed(items, rules, self._locate)
        self.findings = list(self.payload.findings)

    def check(self, schemas: "Definitions | None") -> None:
        definitions = {kind: crd.body() for kind, crd in self.payload.definitions.items()}
        if schemas:
            schemas = schemas.including(definitions.values())
            definitions = schemas.by_kind
        for manifest, _, _ in self._located.values():
            self.remark(manifest, bound_to_fail(manifest, manifest.body()))
            if schemas:
                self.remark(manifest, schemas.remarks(manifest))
        namespaced = {
            kind for kind, crd in definitions.items() if text_at(crd, "spec", "scope") == "Namespaced"
        }
        self.findings += between_objects(self.payload.manifests, namespaced, self._namespace)

    def remark(self, manifest: Manifest, remarks: Iterable[Remark]) -> None:
        """Adds remarks on a manifest's fields, each with its line in the user's file."""
        _, document, path = self._located[manifest.place, manifest.encoded]
        self.findings += loader.findings_on(manifest, document, path, lint.first_few(remarks))

    def _locate(self, manifest: Manifest, document: Document, path: FieldPath) -> None:
        self._located[manifest.place, manifest.encoded] = manifest, document, path
