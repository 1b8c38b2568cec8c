"""`check --crds`: the CRDs at some paths and in the payload, and each custom resource against its own."""

from collections.abc import Iterator

from ztp_apply.model.objects import (
    CRD,
    GroupKind,
    Json,
    entries_at,
    kind_defined_by,
    kind_of,
    mapping_at,
    text_at,
    version_of,
)
from ztp_apply.payload import limits, non_manifests
from ztp_apply.payload.documents import DocumentReader
from ztp_apply.payload.findings import Code, Finding, Level, Place, Remark
from ztp_apply.payload.manifest import Manifest
from ztp_apply.payload.sources import SourceReader
from ztp_apply.tools.check.rules.objects import may_be_partial
from ztp_apply.tools.check.rules.schema import Schema
from ztp_apply.tools.inputs.paths import read_path

# `kubectl get crd -o yaml` of a whole cluster is one document, and larger than any payload's.
_MOST_BYTES = 256 * limits.MIB
_BOUNDS = limits.DocumentLimits(_MOST_BYTES, 20_000_000)


class Definitions:
    def __init__(self) -> None:
        self.by_kind: dict[GroupKind, Json] = {}
        self._schemas: dict[tuple[str, str], Schema] = {}

    def read(self, path: str) -> Iterator[Finding]:
        """Other objects there are passed over, so that an operator's whole bundle can be named."""
        reader, is_found = DocumentReader(_BOUNDS), False
        try:
            for source in read_path(SourceReader(_MOST_BYTES), path):
                for item in non_manifests.sifted(source, reader.read(source), offline=False) or ():
                    if not isinstance(item, Finding):
                        for _, obj in item.objects():
                            is_found |= self.add(obj)
                    elif item.level is Level.ERROR:
                        is_found = True
                        yield Finding(
                            item.place, item.level, f"--crds: {item.message}", Code.SCHEMAS_UNAVAILABLE
                        )
        except limits.PayloadRefusedError as error:
            yield Finding(Place(path), Level.ERROR, f"--crds: {error}", Code.SCHEMAS_UNAVAILABLE)
        else:
            if not is_found:
                yield Finding(
                    Place(path), Level.WARNING, "--crds: there is no CRD here", Code.SCHEMAS_UNAVAILABLE
                )

    def add(self, obj: Json) -> bool:
        """Whether it is a CRD with versions. It takes the place of an earlier one for its kind."""
        if not (kind_of(obj) == CRD and entries_at(obj, "spec", "versions")):
            return False
        self.by_kind[kind_defined_by(obj)] = obj
        return True

    def remarks(self, manifest: Manifest) -> Iterator[Remark]:
        crd = self.by_kind.get(manifest.group_kind)
        if crd is None:
            return
        served = {text_at(v, "name"): v for v in entries_at(crd, "spec", "versions") if v.get("served")}
        version = version_of(manifest.api_version)
        if version not in served:
            message = f"its CRD does not serve {version}, but {', '.join(served) or 'no version'}"
            yield Remark(("apiVersion",), Level.ERROR, message, Code.VERSION_NOT_SERVED)
            return
        open_api = mapping_at(served[version], "schema", "openAPIV3Schema")
        if not open_api or manifest.options.deletes:
            return
        key = manifest.api_version, manifest.kind
        if key not in self._schemas:
            self._schemas[key] = Schema(open_api)
        yield from self._schemas[key].remarks(manifest.body(), is_complete=not may_be_partial(manifest))
        if status := manifest.declared_status():  # a field that the server prunes would be awaited in vain
            yield from self._schemas[key].remarks({"status": status}, is_complete=False)
