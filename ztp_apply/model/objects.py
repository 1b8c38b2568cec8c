"""Tolerant accessors for Kubernetes objects, which are plain dicts everywhere."""

import json
from collections import UserDict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

Json = dict[str, Any]
FieldPath = tuple[str | int, ...]

FIELD_MANAGER = "ztp-apply"
CREATED_BY = "ztp-apply/created-by"
# The annotations by which a token Secret names its ServiceAccount.
_ACCOUNT_NAME = "kubernetes.io/service-account.name"
ACCOUNT_UID = "kubernetes.io/service-account.uid"
TOKEN_TYPE = "kubernetes.io/service-account-token"
POLICY_GROUP = "policy.open-cluster-management.io"

compact_json = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, check_circular=False).encode

Key = tuple[str, str]  # namespace and name
Objects = Mapping[Key, Json]


class GroupKind(NamedTuple):
    group: str
    kind: str


NAMESPACE = GroupKind("", "Namespace")
SECRET = GroupKind("", "Secret")
CONFIG_MAP = GroupKind("", "ConfigMap")
SERVICE_ACCOUNT = GroupKind("", "ServiceAccount")
POD = GroupKind("", "Pod")
JOB = GroupKind("batch", "Job")
CRD = GroupKind("apiextensions.k8s.io", "CustomResourceDefinition")
CLUSTER_VERSION = GroupKind("config.openshift.io", "ClusterVersion")
SUBSCRIPTION = GroupKind("operators.coreos.com", "Subscription")
OPERATOR_GROUP = GroupKind("operators.coreos.com", "OperatorGroup")
EXTENSION = GroupKind("olm.operatorframework.io", "ClusterExtension")
CSV = GroupKind("operators.coreos.com", "ClusterServiceVersion")
CATALOG_SOURCE = GroupKind("operators.coreos.com", "CatalogSource")
POLICY = GroupKind(POLICY_GROUP, "Policy")


def group_of(api_version: str) -> str:
    return api_version.rpartition("/")[0]


def version_of(api_version: str) -> str:
    return api_version.rpartition("/")[2]


def dig(value: Any, *path: str) -> Any:
    """The value at `path`, or None where the path is missing or runs into something else."""
    for key in path:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def text_at(value: Any, *path: str) -> str:
    found = dig(value, *path)
    return found if isinstance(found, str) else ""


def mapping_at(value: Any, *path: str) -> Json:
    found = dig(value, *path)
    return found if isinstance(found, dict) else {}


def entries_at(value: Any, *path: str) -> list[Json]:
    found = dig(value, *path)
    return [entry for entry in found if isinstance(entry, dict)] if isinstance(found, list) else []


def walk(value: Any, path: FieldPath = ()) -> Iterator[tuple[FieldPath, Any]]:
    """Every field and list entry below the value, parents first."""
    for step, child in value.items() if isinstance(value, dict) else enumerate(value):
        yield (*path, step), child
        if isinstance(child, dict | list):
            yield from walk(child, (*path, step))


def condition(obj: Json | None, condition_type: str) -> Json:
    """The status condition of that type; empty if there is none. A boolean status counts as its word."""
    found = next((c for c in entries_at(obj, "status", "conditions") if c.get("type") == condition_type), {})
    return found | {"status": str(found["status"])} if isinstance(found.get("status"), bool) else found


def is_true(obj: Json | None, condition_type: str) -> bool:
    return condition(obj, condition_type).get("status") == "True"


def kind_of(obj: Json) -> GroupKind:
    return GroupKind(group_of(text_at(obj, "apiVersion")), text_at(obj, "kind"))


def kind_defined_by(crd: Json) -> GroupKind:
    return GroupKind(text_at(crd, "spec", "group"), text_at(crd, "spec", "names", "kind"))


def name_of(obj: Json) -> str:
    return text_at(obj, "metadata", "name")


def namespace_of(obj: Json) -> str:
    return text_at(obj, "metadata", "namespace")


def key_of(obj: Json) -> tuple[str, str]:
    return namespace_of(obj), name_of(obj)


def uid_of(obj: Json | None) -> str:
    return text_at(obj, "metadata", "uid")


def resource_version_of(obj: Json) -> str:
    return text_at(obj, "metadata", "resourceVersion")


def labels_of(obj: Json) -> Json:
    return mapping_at(obj, "metadata", "labels")


def annotations_of(obj: Json) -> Json:
    return mapping_at(obj, "metadata", "annotations")


def owners_of(obj: Json) -> list[Json]:
    return entries_at(obj, "metadata", "ownerReferences")


def account_of(obj: Json) -> Json:
    """The ServiceAccount that a Secret's annotations name, as an owner reference. Empty if there is none."""
    name, uid = (text_at(obj, "metadata", "annotations", key) for key in (_ACCOUNT_NAME, ACCOUNT_UID))
    return {"apiVersion": "v1", "kind": SERVICE_ACCOUNT.kind, "name": name, "uid": uid} if name else {}


def is_terminating(obj: Json) -> bool:
    return bool(dig(obj, "metadata", "deletionTimestamp"))


def with_metadata(obj: Json, **fields: Any) -> Json:
    return {**obj, "metadata": {**mapping_at(obj, "metadata"), **fields}}


def without(obj: Json, path: tuple[str, ...]) -> Json:
    """A copy that lacks the field at `path`."""
    if path[-1] not in mapping_at(obj, *path[:-1]):
        return obj
    if len(path) == 1:
        return {key: child for key, child in obj.items() if key != path[0]}
    return obj | {path[0]: without(obj[path[0]], path[1:])}


def title(kind: str, namespace: str, name: str) -> str:
    """How every message names an object."""
    return f"{kind} {namespace}/{name}" if namespace else f"{kind} {name}"


def format_path(path: FieldPath) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).removeprefix(".")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listing(names: list[str], most: int = 8) -> str:
    """Names for a message: the first few, and a count of the rest."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


class Store(UserDict[Key, Any]):
    """Holds each as JSON, a fraction of the size of its dicts, and parses it anew for whoever asks."""

    def __getitem__(self, key: Key) -> Any:
        return json.loads(self.data[key])

    def __setitem__(self, key: Key, obj: Json) -> None:
        self.data[key] = compact_json(obj)
