"""CRD upgrades: what one could do to stored resources, and the scratch copy in which the server tries it."""

import copy
import hashlib
import json
from typing import Any, NamedTuple

from ztp_apply.kube.paths import Resource
from ztp_apply.model.objects import FieldPath, Json, dig, entries_at, mapping_at, name_of, text_at
from ztp_apply.model.options import PREFIX
from ztp_apply.olm.rules.facts import alongside_csvs

_FRAME = ("apiVersion", "kind", "metadata")  # never pruned
_UNLISTED = "ztp-apply-probe"  # stands for any key that a schema does not list

LABEL = "ztp-apply/scratch-of"
_OPEN: Json = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
_NOT_COPIED = (PREFIX, "kubectl.kubernetes.io/")


class Trial(NamedTuple):
    """The existing resources, as they are in one version, against the new schema of another."""

    source: str
    destination: str
    validates: bool  # storage only prunes; a client's write is validated too


def is_managed_by_olm(crd: Json) -> bool:
    labels = mapping_at(crd, "metadata", "labels")
    is_a_component = any(key.startswith("operators.coreos.com/") for key in labels)
    return is_a_component or labels.get("olm.managed") == "true" or bool(alongside_csvs(crd))


def collection(crd: Json, version: str, namespace: str = "") -> str:
    spec = crd["spec"]
    resource = Resource(f"{spec['group']}/{version}", spec["names"]["plural"], spec["scope"] == "Namespaced")
    return resource.path(namespace)


def served_versions(crd: Json) -> list[str]:
    return [text_at(v, "name") for v in entries_at(crd, "spec", "versions") if v.get("served")]


def stored_versions(crd: Json) -> list[str]:
    return list(dict.fromkeys([*(dig(crd, "status", "storedVersions") or []), _storage_version(crd)]))


def schemas(crd: Json) -> dict[str, Json]:
    """By version. A CRD from before v1 may switch pruning off as a whole."""
    keeps_all = dig(crd, "spec", "preserveUnknownFields")
    extra = {"x-kubernetes-preserve-unknown-fields": True} if keeps_all else {}
    versions = entries_at(crd, "spec", "versions")
    return {text_at(v, "name"): mapping_at(v, "schema", "openAPIV3Schema") | extra for v in versions}


def dropped_stored_versions(live: Json, wanted: Json) -> list[str]:
    return [version for version in stored_versions(live) if version not in schemas(wanted)]


def trials(live: Json, wanted: Json) -> list[Trial]:
    before, after, stored = served_versions(live), served_versions(wanted), stored_versions(live)
    old, new, storage = schemas(live), schemas(wanted), _storage_version(wanted)
    # A resource is pruned by its stored version's schema whenever it is read, be that version served or not.
    pruned = [(version, version) for version in stored]
    validated = [(version, version) for version in after if version in before]
    if not _has_webhook(wanted):  # so every version shows the stored fields as they are
        for source in stored:
            if _has_webhook(live) or storage != _storage_version(live):
                pruned.append((source, storage))
            if _has_webhook(live):
                validated += [(source, version) for version in after]
            elif source in before and source not in after:
                validated += [(source, version) for version in ([storage] if storage in after else after)]
    verdicts = dict.fromkeys(pruned, False) | dict.fromkeys(validated, True)
    return [
        Trial(source, destination, validates)
        for (source, destination), validates in verdicts.items()
        if source != destination or old[source] != new[source]
    ]


def readable_as(live: Json, version: str) -> str:
    """The served version that shows resources as they are in `version`; "" if none does."""
    served = served_versions(live)
    if version in served:
        return version
    return served[0] if served and not _has_webhook(live) else ""


def stops_serving(live: Json, wanted: Json) -> bool:
    return bool(served_versions(live)) and not served_versions(wanted)


def relies_on_a_new_webhook(live: Json, wanted: Json) -> bool:
    """The stored resources could then be listed only through a webhook that has converted none so far."""
    is_new = _webhook_address(live) != _webhook_address(wanted)
    return is_new and needs_conversion(wanted | {"status": {"storedVersions": stored_versions(live)}})


def needs_conversion(crd: Json) -> bool:
    """Some of its resources can be read only through its webhook."""
    is_served = bool(served_versions(crd))
    return _has_webhook(crd) and is_served and stored_versions(crd) != [readable_version(crd)]


def readable_version(crd: Json) -> str:
    """The storage version, or else the first that is served."""
    storage, served = _storage_version(crd), served_versions(crd)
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
    """It has a spec, or other content if its kind has no spec, and not one value of that would be left."""
    keys = ["spec"] if "spec" in resource else resource.keys() - {*_FRAME, "status"}
    content = {key: resource[key] for key in keys if resource[key] not in (None, {}, [])}
    return bool(content) and not _keeps_a_value(content, schema)


def probe_field(old: Json, new: Json, path: FieldPath = ()) -> ProbeField | None:
    if "items" in old and "items" in new:
        return probe_field(mapping_at(old, "items"), mapping_at(new, "items"), (*path, 0))
    if any(schema.get("type", "object") != "object" for schema in (old, new)):
        return None
    is_resource = not path or any(schema.get("x-kubernetes-embedded-resource") for schema in (old, new))
    for key in (*mapping_at(new, "properties"), *mapping_at(old, "properties"), _UNLISTED):
        before, after = _child(old, key), _child(new, key)
        if before == after or (is_resource and key in _FRAME):
            continue
        if before is None or after is None:
            return ProbeField((*path, key), is_new=before is None)
        if found := probe_field(before, after, (*path, key)):
            return found
    return None


def holding(path: FieldPath) -> Any:
    """The smallest value that has something at `path`."""
    if not path:
        return 0
    return [holding(path[1:])] if isinstance(path[0], int) else {path[0]: holding(path[1:])}


def _child(schema: Json, key: str) -> Json | None:
    """None if the key is pruned."""
    if key in mapping_at(schema, "properties"):
        return mapping_at(schema, "properties", key)
    if schema.get("additionalProperties"):
        return mapping_at(schema, "additionalProperties")
    return _OPEN if schema.get("x-kubernetes-preserve-unknown-fields") else None


def _keeps_a_value(value: Any, schema: Json) -> bool:
    if value and isinstance(value, dict):
        children = ((child, _child(schema, key)) for key, child in value.items())
        return any(inner is not None and _keeps_a_value(child, inner) for child, inner in children)
    if value and isinstance(value, list):
        return any(_keeps_a_value(entry, mapping_at(schema, "items") or schema) for entry in value)
    return True


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


def label_for(payload_id: str) -> str:
    """A run clears away its own payload's copies only, as another payload's Job may be using one."""
    return hashlib.sha256(payload_id.encode()).hexdigest()[:16]


def group_for(crd: Json) -> str:
    """The same in every run, so that there is never more than one copy of a CRD."""
    return f"{digest(name_of(crd))}.scratch.ztp-apply.invalid"


def name_for(crd: Json) -> str:
    return f"{text_at(crd, 'spec', 'names', 'plural')}.{group_for(crd)}"


def version_for(content: Json) -> str:
    """Named after what it holds, so that a copy with an earlier run's schema cannot answer for it."""
    return f"s{digest(content)}"


def with_schemas(crd: Json, schemas: list[Json], payload_id: str) -> Json:
    by_version = {version_for(schema): copy.deepcopy(schema) for schema in schemas}
    for schema in by_version.values():  # it may pin the real group
        mapping_at(schema, "properties", "apiVersion").pop("enum", None)
    return _copy(crd, by_version, payload_id)


def with_conversion(crd: Json, payload_id: str) -> Json:
    conversion = mapping_at(crd, "spec", "conversion")
    scratch = _copy(crd, {version_for(conversion): _OPEN}, payload_id)
    return scratch | {"spec": scratch["spec"] | {"conversion": conversion}}


def of_resource(resource: Json, api_version: str) -> Json:
    return resource | {"apiVersion": api_version, "metadata": _metadata(resource, name_of(resource))}


def _copy(crd: Json, schemas: dict[str, Json], payload_id: str) -> Json:
    """Cluster-scoped, so no namespace has a say; no subresources, so the status is checked too."""
    metadata = _metadata(crd, name_for(crd))
    metadata["labels"][LABEL] = label_for(payload_id)
    # A storage version can never be taken out again, so it is one that stays the same.
    versions = [
        {"name": name, "served": True, "storage": name == "v1", "schema": {"openAPIV3Schema": schema}}
        for name, schema in ({"v1": _OPEN} | schemas).items()
    ]
    names = {key: crd["spec"]["names"][key] for key in ("plural", "kind")}
    spec = {"group": group_for(crd), "names": names, "scope": "Cluster", "versions": versions}
    return {"apiVersion": crd["apiVersion"], "kind": crd["kind"], "metadata": metadata, "spec": spec}


def _metadata(original: Json, name: str) -> Json:
    """An admission policy may want a label or an annotation on everything."""
    metadata: Json = {"name": name}
    for section in ("labels", "annotations"):
        entries = mapping_at(original, "metadata", section).items()
        metadata[section] = {key: value for key, value in entries if not key.startswith(_NOT_COPIED)}
    return metadata
