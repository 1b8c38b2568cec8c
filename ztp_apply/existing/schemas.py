"""Finds a kind's schema: in its CRD, which is never out of date, or else in the server's OpenAPI document."""

from ztp_apply.existing.rules.schema import Schema
from ztp_apply.kube import paths
from ztp_apply.model.kinds import is_built_in
from ztp_apply.model.objects import Json, entries_at, mapping_at, version_of
from ztp_apply.model.outcome import Outcome, Reason, waiting
from ztp_apply.target.target import Target


def schema_of(target: Target) -> Schema | Outcome:
    # An earlier wave may have upgraded the CRD.
    question = ("schema", target.resource, target.manifest.wave)
    return target.context.once(question, lambda: _from_crd(target) or _from_document(target))


def _from_crd(target: Target) -> Schema | Outcome | None:
    if not target.resource.crd_name:
        return None
    look = target.client.look(paths.CRDS.path(name=target.resource.crd_name))
    if not look.found:
        return None if look.reply.status in (403, 404) else look.wait()
    for version in entries_at(look.body, "spec", "versions"):
        if version.get("name") == version_of(target.resource.api_version):
            return Schema(mapping_at(version, "schema", "openAPIV3Schema"))
    return None


def _from_document(target: Target) -> Schema | Outcome:
    path = f"/openapi/v3{paths.group_version(target.resource.api_version)}"
    unpublished = waiting(
        Reason.DEPENDENCY_MISSING, f"a merge of its lists needs its schema, which is not at {path} yet"
    )

    def ask() -> Json | Outcome:
        look = target.client.look(path)
        if not look.found:
            return unpublished if look.absent else look.wait()
        return mapping_at(look.body, "components", "schemas")

    kind = target.manifest.group_kind
    definitions = target.context.once(path, ask) if is_built_in(kind.group) else ask()
    if isinstance(definitions, Outcome):
        return definitions
    return Schema.from_document(definitions, kind, version_of(target.resource.api_version)) or unpublished
