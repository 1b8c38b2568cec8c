"""Works out what a CRD upgrade could do to stored resources, and builds the scratch CRD that tests it.

`trials` lists the pairs of versions in which the upgrade could prune or invalidate an existing resource. The
server itself is the judge of each: crd_check.py creates a scratch copy of the CRD, with the new schemas in a
group of its own, and dry-runs a create of each resource there. The functions from `digest` on build that
copy.
"""

import copy
import hashlib
import json
from typing import Any, NamedTuple

from ztp_apply.kube.paths import Resource
from ztp_apply.model.objects import (
    FRAME_FIELDS,
    TYPE_AND_METADATA,
    FieldPath,
    Json,
    dig,
    entries_at,
    mapping_at,
    name_of,
    text_at,
)
from ztp_apply.model.options import PREFIX
from ztp_apply.olm.rules.facts import alongside_csvs

_UNLISTED = "ztp-apply-probe"  # It stands for any key that a schema does not list.

LABEL = "ztp-apply/scratch-of"
_KEEPS_EVERYTHING: Json = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
_NOT_COPIED = (PREFIX, "kubectl.kubernetes.io/")


class Trial(NamedTuple):
    """A test of the existing resources, as they are in one version, against the new schema of another."""

    source: str
    destination: str
    validates: bool  # Storage only prunes, but a client's write is validated too.


def is_managed_by_olm(crd: Json) -> bool:
    labels = mapping_at(crd, "metadata", "labels")
    is_a_component = any(key.startswith("operators.coreos.com/") for key in labels)
    return is_a_component or labels.get("olm.managed") == "true" or bool(alongside_csvs(crd))


def collection(crd: Json, version: str, namespace: str = "") -> str:
    """Return the path that lists the CRD's resources in that version."""
    spec = crd["spec"]
    resource = Resource(f"{spec['group']}/{version}", spec["names"]["plural"], spec["scope"] == "Namespaced")
    return resource.path(namespace)


def served_versions(crd: Json) -> list[str]:
    return [text_at(v, "name") for v in entries_at(crd, "spec", "versions") if v.get("served")]


def stored_versions(crd: Json) -> list[str]:
    """Return the versions in which resources may be stored: the status's, and the storage version."""
    return list(dict.fromkeys([*(dig(crd, "status", "storedVersions") or []), _storage_version(crd)]))


def schemas(crd: Json) -> dict[str, Json]:
    """Return the schema of each version. A CRD from before v1 may switch pruning off for all of them."""
    keeps_all = dig(crd, "spec", "preserveUnknownFields")
    extra = {"x-kubernetes-preserve-unknown-fields": True} if keeps_all else {}
    versions = entries_at(crd, "spec", "versions")
    return {text_at(v, "name"): mapping_at(v, "schema", "openAPIV3Schema") | extra for v in versions}


def dropped_stored_versions(live: Json, wanted: Json) -> list[str]:
    """Return the versions in which resources may be stored, and which the upgrade removes."""
    return [version for version in stored_versions(live) if version not in schemas(wanted)]


def trials(live: Json, wanted: Json) -> list[Trial]:
    """Return the trials that the upgrade calls for. A version whose schema stays the same needs none."""
    served_before = served_versions(live)
    served_after = served_versions(wanted)
    stored = stored_versions(live)
    storage = _storage_version(wanted)
    # A resource is pruned by its stored version's schema whenever it is read, be that version served or not.
    pruned = [(version, version) for version in stored]
    validated = [(version, version) for version in served_after if version in served_before]
    if not _has_webhook(wanted):  # Then every version shows the stored fields as they are.
        for source in stored:
            if _has_webhook(live) or storage != _storage_version(live):
                pruned.append((source, storage))
            if _has_webhook(live):
                validated += [(source, version) for version in served_after]
            elif source in served_before and source not in served_after:
                successors = [storage] if storage in served_after else served_after
                validated += [(source, version) for version in successors]
    pairs = dict.fromkeys(pruned, False) | dict.fromkeys(validated, True)
    old_schemas = schemas(live)
    new_schemas = schemas(wanted)
    return [
        Trial(source, destination, validates)
        for (source, destination), validates in pairs.items()
        if source != destination or old_schemas[source] != new_schemas[source]
    ]


def readable_as(live: Json, version: str) -> str:
    """Return the served version that shows resources as they are in `version`, or an empty string."""
    served = served_versions(live)
    if version in served:
        return version
    return served[0] if served and not _has_webhook(live) else ""


def stops_serving(live: Json, wanted: Json) -> bool:
    """Return True if the upgrade leaves no version served."""
    return bool(served_versions(live)) and not served_versions(wanted)


def relies_on_a_new_webhook(live: Json, wanted: Json) -> bool:
    """Return True if stored resources could then be listed only through a webhook that is untried so far."""
    is_new = _webhook_address(live) != _webhook_address(wanted)
    return is_new and needs_conversion(wanted | {"status": {"storedVersions": stored_versions(live)}})


def needs_conversion(crd: Json) -> bool:
    """Return True if some of the CRD's resources can be read only through its conversion webhook."""
    is_served = bool(served_versions(crd))
    return _has_webhook(crd) and is_served and stored_versions(crd) != [readable_version(crd)]


def readable_version(crd: Json) -> str:
    """Return the storage version if it is served, and otherwise the first that is."""
    storage = _storage_version(crd)
    served = served_versions(crd)
    return storage if storage in served else served[0]


def _storage_version(crd: Json) -> str:
    return next(text_at(v, "name") for v in entries_at(crd, "spec", "versions") if v.get("storage"))


def _has_webhook(crd: Json) -> bool:
    return text_at(crd, "spec", "conversion", "strategy") == "Webhook"


def _webhook_address(crd: Json) -> object:
    config = mapping_at(crd, "spec", "conversion", "webhook", "clientConfig")
    return config.get("url"), config.get("service")


class ProbeField(NamedTuple):
    """A field that only one of two schemas knows, and so shows which of them the server is using."""

    path: FieldPath
    is_new: bool


def is_emptied(resource: Json, schema: Json) -> bool:
    """Return True if the schema would prune every value of the resource's spec.

    For a resource without a spec, all of its content counts.
    """
    keys = ["spec"] if "spec" in resource else resource.keys() - FRAME_FIELDS
    content = {key: resource[key] for key in keys if resource[key] not in (None, {}, [])}
    return bool(content) and not _keeps_a_value(content, schema)


def probe_field(old: Json, new: Json, path: FieldPath = ()) -> ProbeField | None:
    """Return a field that one of the two schemas keeps and the other prunes, if there is one."""
    if "items" in old and "items" in new:
        return probe_field(mapping_at(old, "items"), mapping_at(new, "items"), (*path, 0))
    if any(schema.get("type", "object") != "object" for schema in (old, new)):
        return None
    is_resource = not path or any(schema.get("x-kubernetes-embedded-resource") for schema in (old, new))
    for key in (*mapping_at(new, "properties"), *mapping_at(old, "properties"), _UNLISTED):
        before = _field_schema(old, key)
        after = _field_schema(new, key)
        if before == after or (is_resource and key in TYPE_AND_METADATA):
            continue
        if before is None or after is None:
            return ProbeField((*path, key), is_new=before is None)
        found = probe_field(before, after, (*path, key))
        if found:
            return found
    return None


def holding(path: FieldPath) -> Any:
    """Return the smallest value that has something at `path`."""
    if not path:
        return 0
    return [holding(path[1:])] if isinstance(path[0], int) else {path[0]: holding(path[1:])}


def _field_schema(schema: Json, key: str) -> Json | None:
    """Return the schema of an object's field, or None if the field is pruned."""
    if key in mapping_at(schema, "properties"):
        return mapping_at(schema, "properties", key)
    if schema.get("additionalProperties"):
        return mapping_at(schema, "additionalProperties")
    return _KEEPS_EVERYTHING if schema.get("x-kubernetes-preserve-unknown-fields") else None


def _keeps_a_value(value: Any, schema: Json) -> bool:
    """Return True if anything is left of the value once the schema has pruned it."""
    if value and isinstance(value, dict):
        children = ((child, _field_schema(schema, key)) for key, child in value.items())
        return any(inner is not None and _keeps_a_value(child, inner) for child, inner in children)
    if value and isinstance(value, list):
        return any(_keeps_a_value(entry, mapping_at(schema, "items") or schema) for entry in value)
    return True


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


def label_for(payload_id: str) -> str:
    """Return the value of the label on a payload's scratch CRDs.

    A run clears away only its own payload's, as another payload's Job may be using one.
    """
    return hashlib.sha256(payload_id.encode()).hexdigest()[:16]


def group_for(crd: Json) -> str:
    """Return the scratch CRD's group. It is the same in every run, so a CRD never has two copies."""
    return f"{digest(name_of(crd))}.scratch.ztp-apply.invalid"


def name_for(crd: Json) -> str:
    """Return the scratch CRD's name."""
    return f"{text_at(crd, 'spec', 'names', 'plural')}.{group_for(crd)}"


def version_for(content: Json) -> str:
    """Return a version name that depends on the content, so that an earlier run's schema cannot answer."""
    return f"s{digest(content)}"


def with_schemas(crd: Json, schemas: list[Json], payload_id: str) -> Json:
    """Return a scratch CRD that has a version for each of the schemas."""
    by_version = {version_for(schema): copy.deepcopy(schema) for schema in schemas}
    for schema in by_version.values():  # An enum of apiVersions would pin the real group.
        mapping_at(schema, "properties", "apiVersion").pop("enum", None)
    return _scratch_crd(crd, by_version, payload_id)


def with_conversion(crd: Json, payload_id: str) -> Json:
    """Return a scratch CRD that uses the CRD's conversion webhook, to see whether it answers."""
    conversion = mapping_at(crd, "spec", "conversion")
    scratch = _scratch_crd(crd, {version_for(conversion): _KEEPS_EVERYTHING}, payload_id)
    return scratch | {"spec": scratch["spec"] | {"conversion": conversion}}


def of_resource(resource: Json, api_version: str) -> Json:
    """Return a copy of the resource that can be created in the scratch CRD."""
    return resource | {"apiVersion": api_version, "metadata": _metadata(resource, name_of(resource))}


def _scratch_crd(crd: Json, schemas: dict[str, Json], payload_id: str) -> Json:
    """Return a scratch CRD with these schemas, by version.

    It is cluster-scoped, so no namespace has a say. It has no subresources, so the status is checked too.
    """
    metadata = _metadata(crd, name_for(crd))
    metadata["labels"][LABEL] = label_for(payload_id)
    # A storage version can never be taken out again, so it is one that stays the same.
    versions = [
        {"name": name, "served": True, "storage": name == "v1", "schema": {"openAPIV3Schema": schema}}
        for name, schema in ({"v1": _KEEPS_EVERYTHING} | schemas).items()
    ]
    names = {key: crd["spec"]["names"][key] for key in ("plural", "kind")}
    spec = {"group": group_for(crd), "names": names, "scope": "Cluster", "versions": versions}
    return {"apiVersion": crd["apiVersion"], "kind": crd["kind"], "metadata": metadata, "spec": spec}


def _metadata(original: Json, name: str) -> Json:
    """Return metadata with the original's labels and annotations, which an admission policy may demand."""
    metadata: Json = {"name": name}
    for section in ("labels", "annotations"):
        entries = mapping_at(original, "metadata", section).items()
        metadata[section] = {key: value for key, value in entries if not key.startswith(_NOT_COPIED)}
    return metadata
