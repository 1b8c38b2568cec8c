"""`check --crds`: the CRDs at some paths and in the payload, and each custom resource against its own."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from ztp_apply.model import objects
from ztp_apply.model.kinds import is_built_in
from ztp_apply.model.names import typo_of
from ztp_apply.model.objects import GroupKind, Json
from ztp_apply.payload.findings import Code, Finding, Level, Place, Remark
from ztp_apply.payload.manifest import Manifest
from ztp_apply.tools.inputs.paths import read_leniently
from ztp_apply.tools.validation.rules.schema import SchemaValidator


class Definitions:
    """The CRDs against which custom resources are validated."""

    def __init__(self) -> None:
        self.by_kind: dict[GroupKind, Json] = {}
        self._schemas: dict[tuple[str, str], SchemaValidator] = {}

    def read(self, path: str) -> Iterator[Finding]:
        """Add the CRDs at a path, and yield the findings on it.

        Other objects there are passed over, so that an operator's whole bundle can be named.
        """
        is_found = False
        for item in read_leniently(path):
            if isinstance(item, Finding):
                is_found = True
                yield replace(item, message=f"--crds: {item.message}", code=Code.SCHEMAS_UNAVAILABLE)
            else:
                for _, obj in item.objects():
                    is_found |= self.add(obj)
        if not is_found:
            yield Finding(
                Place(path), Level.WARNING, "--crds: there is no CRD here", Code.SCHEMAS_UNAVAILABLE
            )

    def including(self, crds: Iterable[Json]) -> "Definitions":
        """Return these definitions with a payload's own CRDs, which win."""
        result = Definitions()
        result.by_kind = dict(self.by_kind)
        has_own = [result.add(crd) for crd in crds]
        return result if any(has_own) else self

    def add(self, obj: Json) -> bool:
        """Add a CRD in place of an earlier one for its kind. Return False if it is no CRD with versions."""
        if not (objects.kind_of(obj) == objects.CRD and objects.entries_at(obj, "spec", "versions")):
            return False
        self.by_kind[objects.kind_defined_by(obj)] = obj
        return True

    def remarks(self, manifest: Manifest, is_whole: bool) -> Iterator[Remark]:
        """Yield what its CRD refuses in a manifest. Only one that `is_whole` needs every required field."""
        group, kind = manifest.group_kind
        crd = self.by_kind.get(manifest.group_kind)
        if crd is None:
            meant = typo_of(kind, (known.kind for known in self.by_kind if known.group == group))
            if meant:
                message = f"there is no kind {kind}; did you mean {meant}?"
                yield Remark(("kind",), Level.ERROR, message, Code.UNKNOWN_KIND)
            elif not is_built_in(group):
                yield Remark(
                    (), Level.NOTE, "not validated, as no CRD was given for its kind", Code.NO_SCHEMA
                )
            return
        served = {
            objects.text_at(v, "name"): v
            for v in objects.entries_at(crd, "spec", "versions")
            if v.get("served")
        }
        version = objects.version_of(manifest.api_version)
        if version not in served:
            message = f"its CRD does not serve {version}, but {', '.join(served) or 'no version'}"
            yield Remark(("apiVersion",), Level.ERROR, message, Code.VERSION_NOT_SERVED)
            return
        open_api = objects.mapping_at(served[version], "schema", "openAPIV3Schema")
        if not open_api or manifest.options.deletes:
            return
        key = manifest.api_version, manifest.kind
        if key not in self._schemas:
            self._schemas[key] = SchemaValidator(open_api)
        yield from self._schemas[key].remarks(manifest.body(), is_complete=is_whole)
        status = manifest.declared_status()
        if status:  # A field that the server prunes would be awaited in vain.
            yield from self._schemas[key].remarks({"status": status}, is_complete=False)
