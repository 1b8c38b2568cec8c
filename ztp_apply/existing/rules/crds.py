"""What changes between two versions of a CRD, and the scratch copy that lets the server judge the change."""

import base64
import copy
from typing import NamedTuple

from ztp_apply.existing.rules.difference import comparable
from ztp_apply.existing.rules.merging import overlay
from ztp_apply.model.objects import Json, dig, entries_at, mapping_at, text_at, with_metadata
from ztp_apply.olm.rules.facts import alongside_csvs

SCRATCH_LABEL = "ztp-apply/scratch-of"
_CLIENT_CONFIG = ("spec", "conversion", "webhook", "clientConfig")


def is_managed_by_olm(crd: Json) -> bool:
    labels = mapping_at(crd, "metadata", "labels")
    has_label = labels.get("olm.managed") == "true" or any(
        k.startswith("operators.coreos.com/") for k in labels
    )
    return has_label or bool(alongside_csvs(crd))


def served_versions(crd: Json) -> dict[str, Json]:
    return {text_at(v, "name"): v for v in entries_at(crd, "spec", "versions") if v.get("served")}


def without_dummy_ca(declared: Json, live: Json) -> Json:
    """Generators leave an empty or a dummy caBundle for an injector to replace; the injected one stays."""
    if text_at(live, *_CLIENT_CONFIG, "caBundle") and not _is_certificate(
        text_at(declared, *_CLIENT_CONFIG, "caBundle")
    ):
        declared = copy.deepcopy(declared)
        mapping_at(declared, *_CLIENT_CONFIG).pop("caBundle", None)
    return declared


def upgraded(live: Json, declared: Json) -> Json:
    wanted: Json = overlay(live, comparable(without_dummy_ca(declared, live)))
    for shared in ("finalizers", "ownerReferences"):  # a CRD's only lists that others add to
        if theirs := dig(live, "metadata", shared):
            added = [entry for entry in wanted["metadata"][shared] if entry not in theirs]
            wanted = with_metadata(wanted, **{shared: theirs + added})
    if text_at(wanted, "spec", "conversion", "strategy") == "None":  # which allows no webhook beside it
        return wanted | {"spec": wanted["spec"] | {"conversion": {"strategy": "None"}}}
    return wanted


def dropped_stored_versions(live: Json, wanted: Json) -> list[str]:
    kept = {text_at(version, "name") for version in entries_at(wanted, "spec", "versions")}
    return [version for version in dig(live, "status", "storedVersions") or [] if version not in kept]


class Trial(NamedTuple):
    """Existing resources, read in one version and tried against the new schema of another."""

    read_as: str
    tried_as: str


def trials(live: Json, wanted: Json) -> list[Trial]:
    """Each version that both serve and whose schema changes, and the way into a new storage version."""
    before, after = served_versions(live), served_versions(wanted)
    found = [Trial(v, v) for v in after if v in before and after[v].get("schema") != before[v].get("schema")]
    old, new = _storage_version(live), _storage_version(wanted)
    if old != new and old in before and text_at(wanted, "spec", "conversion", "strategy") != "Webhook":
        found.append(Trial(old, new))
    return found


def _storage_version(crd: Json) -> str:
    return next(text_at(v, "name") for v in entries_at(crd, "spec", "versions") if v.get("storage"))


def scratch_copy(wanted: Json, versions: list[str], group: str, label: str) -> Json:
    """Only the schemas. Cluster-scoped, so no namespace has a say; no subresources, so status is checked."""
    names = {key: wanted["spec"]["names"][key] for key in ("plural", "kind")}
    schemas = {version["name"]: copy.deepcopy(version["schema"]) for version in wanted["spec"]["versions"]}
    for schema in schemas.values():  # a schema may pin the real group
        mapping_at(schema, "openAPIV3Schema", "properties", "apiVersion").pop("enum", None)
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{names['plural']}.{group}", "labels": {SCRATCH_LABEL: label}},
        "spec": {
            "group": group,
            "names": names,
            "scope": "Cluster",
            "versions": [
                {
                    "name": name,
                    "served": True,
                    "storage": name == versions[0],
                    "schema": schemas[name],
                }
                for name in versions
            ],
        },
    }


def scratch_resource(resource: Json, api_version: str) -> Json:
    return resource | {"apiVersion": api_version, "metadata": {"name": resource["metadata"]["name"]}}


def _is_certificate(bundle: str) -> bool:
    try:
        return b"-----BEGIN CERTIFICATE-----" in base64.b64decode(bundle)
    except ValueError:
        return False
