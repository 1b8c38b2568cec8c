"""The scratch copy of a CRD: its new schemas in a group of their own, where the server can judge by them."""

import copy
import hashlib
import json

from ztp_apply.model.objects import Json, mapping_at, name_of, text_at
from ztp_apply.model.options import PREFIX

LABEL = "ztp-apply/scratch-of"
_OPEN: Json = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
_NOT_COPIED = (PREFIX, "kubectl.kubernetes.io/")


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
