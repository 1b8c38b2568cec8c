"""What controllers fill in and add. A manifest's stand-in for that declares nothing, and a merge keeps it."""

import base64
import re
from collections.abc import Callable
from typing import Any

from ztp_apply.model.kinds import is_built_in
from ztp_apply.model.objects import (
    CLUSTER_VERSION,
    CONFIG_MAP,
    NAMESPACE,
    POD,
    SECRET,
    SERVICE_ACCOUNT,
    TOKEN_TYPE,
    FieldPath,
    GroupKind,
    Json,
    dig,
    entries_at,
    mapping_at,
    name_of,
    text_at,
)
from ztp_apply.model.options import DEPLOY_WAVE, PREFIX

_CLUSTER_ROLE = GroupKind("rbac.authorization.k8s.io", "ClusterRole")
_NODE = GroupKind("", "Node")
_SERVICE = GroupKind("", "Service")

# Fields of the spec for which an empty value asks the cluster to choose.
_ASSIGNED = {
    CLUSTER_VERSION: ("clusterID",),
    GroupKind("", "PersistentVolume"): ("claimRef",),
    GroupKind("", "PersistentVolumeClaim"): ("volumeName",),
    GroupKind("route.openshift.io", "Route"): ("host",),
    NAMESPACE: ("finalizers",),
    POD: ("nodeName", "priorityClassName", "serviceAccount", "serviceAccountName"),
    _NODE: ("podCIDR", "podCIDRs", "providerID"),
    _SERVICE: ("clusterIP", "clusterIPs", "healthCheckNodePort", "ipFamilies"),
}
_INJECTED_KEY = re.compile(r".*\.crt|tls\.key")
_DUMMY_BUNDLES = ("", "Cg==", "XG4=")  # nothing, a newline, and a backslash with an n
# Values that hold for one cluster only, so an export's are wrong.
_CLUSTERS_OWN_ANNOTATIONS = (
    "deployment.kubernetes.io/revision",
    "deprecated.daemonset.template.generation",
    "openshift.io/internal-registry-pull-secret-ref",
    "openshift.io/sa.scc.",
    "pv.kubernetes.io/",
)


def is_placeholder(kind: GroupKind, path: FieldPath, value: Any, live: Any) -> bool:
    key = str(path[-1])
    if key == "caBundle" and isinstance(value, str):
        # A custom resource may keep something else under this name.
        is_outdone = is_built_in(kind.group) and _is_certificate(live) and not _is_certificate(value)
        return is_outdone or value.strip() in _DUMMY_BUNDLES
    if kind in (CONFIG_MAP, SECRET) and path[:-1] == ("data",):
        return isinstance(value, str) and not value.strip() and bool(_INJECTED_KEY.fullmatch(key))
    if kind == _SERVICE and key == "nodePort":
        return bool(value == 0)
    return value == "" and len(path) == 3 and path[0] == "spec" and path[1] in _ASSIGNED.get(kind, ())


def keep_what_it_added(kind: GroupKind, fields: Json, live: Json) -> list[str]:
    """Writes the platform's part of `live` into `fields`, and names the declared values that gave way."""
    overruled = _keep_annotations(mapping_at(fields, "metadata").get("annotations"), live)
    if isinstance(spec := fields.get("spec"), dict):
        for key in _ASSIGNED.get(kind, ()):
            if not spec.get(key):
                _take(spec, mapping_at(live, "spec"), key)
        if conditions := {POD: "tolerations", _NODE: "taints"}.get(kind):
            _keep_node_conditions(spec, mapping_at(live, "spec"), conditions)
    if kind == SERVICE_ACCOUNT:
        is_generated = re.compile(rf"{re.escape(name_of(live))}-dockercfg-[a-z0-9]{{5}}").fullmatch
        for key in ("imagePullSecrets", "secrets"):
            _keep_entries(fields, live, key, lambda entry: is_generated(text_at(entry, "name")))
    if kind == _CLUSTER_ROLE and "rules" in fields and (live | fields).get("aggregationRule"):
        if fields["rules"] and fields["rules"] != live.get("rules"):
            overruled.append("rules")
        _take(fields, live, "rules")
    if kind == SECRET and live.get("type") == TOKEN_TYPE:
        for key in ("namespace", "token"):
            if dig(fields, "data", key) == "":
                _take(fields["data"], mapping_at(live, "data"), key)
    return overruled


def _keep_annotations(declared: Any, live: Json) -> list[str]:
    if not isinstance(declared, dict):
        return []
    overruled = []
    for key, value in mapping_at(live, "metadata", "annotations").items():
        if key.startswith(_CLUSTERS_OWN_ANNOTATIONS):
            if declared.get(key) and declared[key] != value:
                overruled.append(f"metadata.annotations.{key}")
            declared[key] = value
        elif (
            key.startswith(PREFIX) or key == DEPLOY_WAVE
        ):  # this Job's mark, and instructions stored in the past
            declared.setdefault(key, value)
    return overruled


def _keep_node_conditions(declared: Json, live: Json, key: str) -> None:
    """Admission and the node controller add these, where the manifest has none for that condition."""
    own = {text_at(entry, "key") for entry in entries_at(declared, key)}

    def is_theirs(entry: Any) -> bool:
        return text_at(entry, "key").startswith("node.kubernetes.io/") and entry["key"] not in own

    _keep_entries(declared, live, key, is_theirs)


def _keep_entries(declared: Json, live: Json, key: str, is_theirs: Callable[[Any], object]) -> None:
    """Of the platform's entries, the live ones count. They keep their places, so a rerun moves nothing."""
    if not isinstance(declared.get(key), list) or not any(map(is_theirs, entries_at(live, key))):
        return
    entries = [entry for entry in declared[key] if not is_theirs(entry)]
    for index, entry in enumerate(live[key]):
        if is_theirs(entry):
            entries.insert(index, entry)
    declared[key] = entries


def _take(declared: Json, live: Json, key: str) -> None:
    declared.pop(key, None)
    if key in live:
        declared[key] = live[key]


def _is_certificate(bundle: Any) -> bool:
    try:
        return isinstance(bundle, str) and b"-----BEGIN CERTIFICATE-----" in base64.b64decode(bundle)
    except ValueError:
        return False
