"""Accessors for Kubernetes objects, which are plain dicts everywhere.

Objects come from users' files and from any controller, so a field may be missing or have the wrong type.
The accessors then return an empty value, and never raise.
"""

import json
from collections import UserDict
from collections.abc import Iterator, Mapping
from functools import lru_cache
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

# Every object has these top-level fields, whatever its schema says. The API server never prunes them.
TYPE_AND_METADATA = frozenset({"apiVersion", "kind", "metadata"})
# The top-level fields around an object's content. All others, such as spec and data, are the content.
FRAME_FIELDS = TYPE_AND_METADATA | {"status"}

compact_json = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, check_circular=False).encode

Key = tuple[str, str]  # An object's namespace and name.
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
    """Return the API group of an apiVersion, which is empty for the core group."""
    return api_version.rpartition("/")[0]


def version_of(api_version: str) -> str:
    return api_version.rpartition("/")[2]


def dig(value: Any, *path: str) -> Any:
    """Return the value at `path`, or None if a step is missing or is not a mapping."""
    for key in path:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def text_at(value: Any, *path: str) -> str:
    """Return the string at `path`, or an empty one."""
    for key in path:  # This is `dig`, written out because no function is called more often.
        if not isinstance(value, dict):
            return ""
        value = value.get(key)
    return value if isinstance(value, str) else ""


def mapping_at(value: Any, *path: str) -> Json:
    """Return the mapping at `path`, or an empty one."""
    found = dig(value, *path)
    return found if isinstance(found, dict) else {}


def entries_at(value: Any, *path: str) -> list[Json]:
    """Return the mappings in the list at `path`. Entries of any other type are left out."""
    found = dig(value, *path)
    return [entry for entry in found if isinstance(entry, dict)] if isinstance(found, list) else []


def walk(value: Any, path: FieldPath = ()) -> Iterator[tuple[FieldPath, Any]]:
    """Yield the path and value of every field and list entry below `value`, parents first."""
    children = value.items() if isinstance(value, dict) else enumerate(value)
    for step, child in children:
        yield (*path, step), child
        if isinstance(child, dict | list):
            yield from walk(child, (*path, step))


def condition(obj: Json | None, condition_type: str) -> Json:
    """Return the status condition of that type, or an empty mapping.

    A boolean status is turned into the string "True" or "False".
    """
    for entry in entries_at(obj, "status", "conditions"):
        if entry.get("type") == condition_type:
            status = entry.get("status")
            return entry | {"status": str(status)} if isinstance(status, bool) else entry
    return {}


def is_true(obj: Json | None, condition_type: str) -> bool:
    """Return True if the object has a status condition of that type whose status is True."""
    return condition(obj, condition_type).get("status") == "True"


@lru_cache(maxsize=512)  # It is asked for many times for each object, and there are few kinds.
def group_kind(api_version: str, kind: str) -> GroupKind:
    """Return the kind with its API group."""
    return GroupKind(group_of(api_version), kind)


def kind_of(obj: Json) -> GroupKind:
    return group_kind(text_at(obj, "apiVersion"), text_at(obj, "kind"))


def kind_defined_by(crd: Json) -> GroupKind:
    return GroupKind(text_at(crd, "spec", "group"), text_at(crd, "spec", "names", "kind"))


def name_of(obj: Json) -> str:
    return text_at(obj, "metadata", "name")


def namespace_of(obj: Json) -> str:
    return text_at(obj, "metadata", "namespace")


def key_of(obj: Json) -> Key:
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


def is_token(obj: Json) -> bool:
    """Return True if the object is a Secret of the type that holds a ServiceAccount's token."""
    return obj.get("type") == TOKEN_TYPE and kind_of(obj) == SECRET


def account_of(obj: Json) -> Json:
    """Return the ServiceAccount that a Secret's annotations name, or an empty mapping.

    The result has the form of an owner reference, because the token controller deletes a token Secret with
    its ServiceAccount, as the garbage collector would with an owner.
    """
    name = text_at(obj, "metadata", "annotations", _ACCOUNT_NAME)
    if not name:
        return {}
    uid = text_at(obj, "metadata", "annotations", ACCOUNT_UID)
    return {"apiVersion": "v1", "kind": SERVICE_ACCOUNT.kind, "name": name, "uid": uid}


def is_terminating(obj: Json) -> bool:
    return bool(dig(obj, "metadata", "deletionTimestamp"))


def with_metadata(obj: Json, **fields: Any) -> Json:
    """Return a shallow copy of the object with these metadata fields set."""
    return {**obj, "metadata": {**mapping_at(obj, "metadata"), **fields}}


def without(obj: Json, path: tuple[str, ...]) -> Json:
    """Return the object without the field at `path`. The original is not changed."""
    if path[-1] not in mapping_at(obj, *path[:-1]):
        return obj
    if len(path) == 1:
        return {key: child for key, child in obj.items() if key != path[0]}
    return obj | {path[0]: without(obj[path[0]], path[1:])}


def title(kind: str, namespace: str, name: str) -> str:
    """Return the words by which every message names an object, such as "ConfigMap default/site"."""
    return f"{kind} {namespace}/{name}" if namespace else f"{kind} {name}"


def format_path(path: FieldPath) -> str:
    """Return a field path as Kubernetes writes it, such as "spec.ports[0].name"."""
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).removeprefix(".")


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, such as "1 object" or "2,000 objects"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listing(names: list[str], most: int = 8) -> str:
    """Return the first few names for a message, and a count of the rest."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


class Store(UserDict[Key, Any]):
    """A mapping that holds each object as JSON text, which takes a fraction of the memory of its dicts.

    Each lookup parses the text again, so the caller gets a copy of its own.
    """

    def __getitem__(self, key: Key) -> Any:
        return json.loads(self.data[key])

    def __setitem__(self, key: Key, obj: Json) -> None:
        self.data[key] = compact_json(obj)
