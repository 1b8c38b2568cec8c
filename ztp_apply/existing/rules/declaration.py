"""Works out what a manifest declares about an object that already exists.

A manifest is written for a create, so parts of it are no statement about the live object: a placeholder for a
CA that gets injected, an empty field that asks the cluster to choose, or a blank that a generator left.
`declaration` first brings the manifest into the form in which the server stores it. It then gives each
placeholder its live value, drops the blanks, and copies in what the platform has added. The result can be
merged, or set whole, without undoing the cluster's own work.
"""

import base64
import re
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from typing import Any

from ztp_apply.model import objects
from ztp_apply.model.kinds import is_built_in
from ztp_apply.model.objects import FRAME_FIELDS, SECRET, FieldPath, GroupKind, Json, dig, mapping_at, text_at
from ztp_apply.model.options import DEPLOY_WAVE, PREFIX, OnExisting, Options
from ztp_apply.model.redact import LAST_APPLIED

# Generators and templates leave these empty. Any other empty mapping may switch something on, as emptyDir.
_MEANINGLESS_IF_EMPTY = frozenset(
    {"affinity", "annotations", "labels", "limits", "metadata", "requests", "resources", "securityContext"}
)
_GENERATED_SECRETS = ("imagePullSecrets", "secrets")
_MCO = "machineconfiguration.openshift.io"
# Their operator replaces all annotations when it first takes one up.
_LOSE_ANNOTATIONS = (GroupKind(_MCO, "ContainerRuntimeConfig"), GroupKind(_MCO, "KubeletConfig"))

_CLUSTER_ROLE = GroupKind("rbac.authorization.k8s.io", "ClusterRole")
_NODE = GroupKind("", "Node")
_SERVICE = GroupKind("", "Service")

# For these fields of the spec, an empty value asks the cluster to choose.
_ASSIGNED = {
    objects.CLUSTER_VERSION: ("clusterID",),
    GroupKind("", "PersistentVolume"): ("claimRef",),
    GroupKind("", "PersistentVolumeClaim"): ("volumeName",),
    GroupKind("route.openshift.io", "Route"): ("host",),
    objects.NAMESPACE: ("finalizers",),
    objects.POD: ("nodeName", "priorityClassName", "serviceAccount", "serviceAccountName"),
    _NODE: ("podCIDR", "podCIDRs", "providerID"),
    _SERVICE: ("clusterIP", "clusterIPs", "healthCheckNodePort", "ipFamilies"),
}
# The platform adds entries for node conditions to these lists of the spec.
_NODE_CONDITION_LISTS = {objects.POD: "tolerations", _NODE: "taints"}
_BASE64_SECTIONS = {SECRET: "data", objects.CONFIG_MAP: "binaryData"}
_INJECTED_KEY = re.compile(r".*\.crt|tls\.key")
_DUMMY_BUNDLES = ("", "Cg==", "XG4=")  # These decode to nothing, a newline, and a backslash with an n.
# These annotations hold for one cluster only, so an export's are wrong.
_CLUSTERS_OWN_ANNOTATIONS = (
    "deployment.kubernetes.io/revision",
    "deprecated.daemonset.template.generation",
    "openshift.io/internal-registry-pull-secret-ref",
    "openshift.io/sa.scc.",
    "pv.kubernetes.io/",
)


@dataclass(frozen=True)
class Declaration:
    """The fields that a manifest sets on an existing object, and which of them it sets whole."""

    fields: Json  # It is empty if the manifest only names the object.
    replaced: frozenset[tuple[str, ...]] = (
        frozenset()
    )  # These are set whole, or removed if `fields` lacks them.
    overruled: tuple[str, ...] = ()  # These are declared, and yet keep the platform's value.
    has_string_data: bool = False  # No live Secret has stringData, so ACM then always goes by a dry run.


def declaration(manifest: Json, live: Json, options: Options) -> Declaration:
    """Return what the manifest declares about the live object. Neither of them is changed."""
    kind = objects.kind_of(manifest)
    stored = _as_stored(kind, manifest)
    if kind in _LOSE_ANNOTATIONS and not options.on_existing.merges:
        stored["metadata"].pop("annotations", None)
    if options.on_existing.follows_acm:
        stored["metadata"] = _metadata_for_acm(stored["metadata"], live, options)
    fields = _resolve_placeholders(kind, stored, live, (), keeps_blanks=options.on_existing.follows_acm)
    replaced = {("data",) if kind == SECRET and path == ("stringData",) else path for path in options.replace}
    if options.on_existing is OnExisting.EXACT:
        spared = {*FRAME_FIELDS, *(_GENERATED_SECRETS if kind == objects.SERVICE_ACCOUNT else ())}
        replaced |= {(key,) for key in (stored.keys() - FRAME_FIELDS) | (live.keys() - spared)}
    if kind == objects.CRD and text_at(fields, "spec", "conversion", "strategy") == "None":
        replaced.add(("spec", "conversion"))  # The strategy None allows no webhook beside it.
    if ("metadata", "annotations") in replaced:
        fields.setdefault("metadata", {}).setdefault("annotations", {})
    if not options.has_own_wave and kind != objects.POLICY:  # On a Policy, the hub reads it.
        _keep_deploy_wave(fields, live, ("metadata", "annotations") in replaced)
    overruled = keep_what_it_added(kind, fields, live)
    return Declaration(fields, frozenset(replaced), tuple(overruled), "stringData" in manifest)


def _metadata_for_acm(metadata: Json, live: Json, options: Options) -> Json:
    """Return the metadata that ACM compares: labels and annotations, less kubectl's copy of the object."""
    sections = ("labels", "annotations", *(path[1] for path in options.replace if path[0] == "metadata"))
    compared = {key: copy(metadata[key]) for key in sections if metadata.get(key) is not None}
    if "annotations" in compared:
        _take_live_value(compared["annotations"], objects.annotations_of(live), LAST_APPLIED)
    return compared


def _keep_deploy_wave(fields: Json, live: Json, are_annotations_replaced: bool) -> None:
    """Leave the live deploy-wave annotation as it is. Here it only gives the Job's order."""
    annotations = objects.annotations_of(fields)
    if are_annotations_replaced:
        _take_live_value(annotations, objects.annotations_of(live), DEPLOY_WAVE)
    elif annotations.pop(DEPLOY_WAVE, None) is not None and not annotations:
        del fields["metadata"]["annotations"]
        if not fields["metadata"]:
            del fields["metadata"]


def is_empty_selector(key: str | int, value: Any) -> bool:
    """Return True for an empty label selector.

    It selects everything, whereas an absent one selects nothing or leaves the live one as it is.
    """
    is_selector = isinstance(key, str) and (key == "selector" or key.endswith("Selector"))
    if not (is_selector and isinstance(value, dict)):
        return False
    return all(part in ("matchLabels", "matchExpressions") and not value[part] for part in value)


def _as_stored(kind: GroupKind, manifest: Json) -> Json:
    """Return the manifest's content and metadata as the server stores them, with stringData in data."""
    fields = {key: value for key, value in manifest.items() if key not in FRAME_FIELDS}
    fields["metadata"] = dict(manifest["metadata"])
    for key in ("name", "namespace"):
        fields["metadata"].pop(key, None)
    section = _BASE64_SECTIONS.get(kind, "")
    encoded = _texts(fields.get(section))
    if encoded:  # The base64 may be wrapped over several lines.
        fields[section] = {key: "".join(text.split()) for key, text in encoded.items()}
    plain = _texts(fields.get("stringData"))
    if kind == SECRET and plain is not None and isinstance(fields.get("data"), dict | None):
        del fields["stringData"]
        fields["data"] = mapping_at(fields, "data") | {
            key: base64.b64encode(text.encode(errors="replace")).decode() for key, text in plain.items()
        }
    return fields


def _texts(section: Any) -> dict[str, str] | None:
    """Return a mapping of texts without its nulls, or None for anything else, which the server refuses."""
    if not isinstance(section, dict) or not all(isinstance(text, str | None) for text in section.values()):
        return None
    return {key: text for key, text in section.items() if text is not None}


def _resolve_placeholders(kind: GroupKind, value: Any, live: Any, path: FieldPath, keeps_blanks: bool) -> Any:
    """Return a copy of `value` with live values for its placeholders, and without its blanks unless kept."""
    if isinstance(value, list):
        entries = live if isinstance(live, list) else []
        named = {text_at(entry, "name"): entry for entry in entries}
        return [
            _resolve_placeholders(
                kind, entry, _counterpart(entry, named, entries[n : n + 1]), (*path, n), keeps_blanks
            )
            for n, entry in enumerate(value)
        ]
    if not isinstance(value, dict):
        return value
    settled: Json = {}
    parent = live if isinstance(live, dict) else {}
    for key, child in value.items():
        if is_placeholder(kind, (*path, key), child, parent.get(key)):
            _take_live_value(settled, parent, key)
            continue
        settled[key] = _resolve_placeholders(kind, child, parent.get(key), (*path, key), keeps_blanks)
        if not keeps_blanks and _declares_nothing(child, settled[key], live, (*path, key)):
            del settled[key]
    return settled


def _declares_nothing(value: Any, settled: Any, live_parent: Any, path: FieldPath) -> bool:
    """Return True for a null or an empty mapping that says nothing about the live object.

    Inside something new, an empty mapping is kept, so that it is stored as a create would store it.
    """
    key = str(path[-1])
    has_parent = isinstance(live_parent, dict)
    if value is None:
        return not (has_parent and key in live_parent and live_parent[key] is None)
    if settled != {} or is_empty_selector(key, settled):
        return False
    is_absent = has_parent and key not in live_parent
    return path == ("metadata",) or (is_absent and (bool(value) or key in _MEANINGLESS_IF_EMPTY))


def _counterpart(entry: Any, named: Json, at_its_place: list[Any]) -> Any:
    """Return the live entry with the same name, or else the one at the same index if its scalars agree."""
    name = text_at(entry, "name")
    if name:
        return named.get(name)
    if not (isinstance(entry, dict) and at_its_place):
        return None
    scalars = ((key, value) for key, value in entry.items() if value and not isinstance(value, dict | list))
    return at_its_place[0] if all(dig(at_its_place[0], key) == value for key, value in scalars) else None


def is_placeholder(kind: GroupKind, path: FieldPath, value: Any, live: Any) -> bool:
    """Return True if the value only holds a place for one that the cluster fills in."""
    key = str(path[-1])
    if key == "caBundle" and isinstance(value, str):
        # A custom resource may keep something else under this name.
        only_live_is_real = is_built_in(kind.group) and _is_certificate(live) and not _is_certificate(value)
        return only_live_is_real or value.strip() in _DUMMY_BUNDLES
    if kind in (objects.CONFIG_MAP, SECRET) and path[:-1] == ("data",):
        return isinstance(value, str) and not value.strip() and bool(_INJECTED_KEY.fullmatch(key))
    if kind == _SERVICE and key == "nodePort":
        return bool(value == 0)
    return value == "" and len(path) == 3 and path[0] == "spec" and path[1] in _ASSIGNED.get(kind, ())


def keep_what_it_added(kind: GroupKind, fields: Json, live: Json) -> list[str]:
    """Write the platform's part of `live` into `fields`, and return the declared fields that gave way."""
    overruled = _keep_annotations(mapping_at(fields, "metadata").get("annotations"), live)
    spec = fields.get("spec")
    if isinstance(spec, dict):
        for key in _ASSIGNED.get(kind, ()):
            if not spec.get(key):
                _take_live_value(spec, mapping_at(live, "spec"), key)
        if kind in _NODE_CONDITION_LISTS:
            _keep_node_conditions(spec, mapping_at(live, "spec"), _NODE_CONDITION_LISTS[kind])
    if kind == objects.SERVICE_ACCOUNT:
        is_generated = re.compile(rf"{re.escape(objects.name_of(live))}-dockercfg-[a-z0-9]{{5}}").fullmatch
        for key in _GENERATED_SECRETS:
            _keep_entries(fields, live, key, lambda entry: is_generated(text_at(entry, "name")))
    if kind == _CLUSTER_ROLE and "rules" in fields and (live | fields).get("aggregationRule"):
        if fields["rules"] and fields["rules"] != live.get("rules"):
            overruled.append("rules")
        _take_live_value(fields, live, "rules")
    if kind == SECRET and live.get("type") == objects.TOKEN_TYPE:
        for key in ("namespace", "token"):
            if dig(fields, "data", key) == "":
                _take_live_value(fields["data"], mapping_at(live, "data"), key)
    return overruled


def _keep_annotations(declared: Any, live: Json) -> list[str]:
    """Write the cluster's and this Job's own annotations into `declared`, and return those that gave way."""
    if not isinstance(declared, dict):
        return []
    overruled = []
    for key, value in objects.annotations_of(live).items():
        if key.startswith(_CLUSTERS_OWN_ANNOTATIONS):
            if declared.get(key) and declared[key] != value:
                overruled.append(f"metadata.annotations.{key}")
            declared[key] = value
        elif key.startswith(PREFIX):  # This is the Job's mark, or an instruction stored in the past.
            declared.setdefault(key, value)
    return overruled


def _keep_node_conditions(declared: Json, live: Json, key: str) -> None:
    """Keep the taints or tolerations for node conditions, unless the manifest has one for that condition.

    Admission and the node controller add them.
    """
    own = {text_at(entry, "key") for entry in objects.entries_at(declared, key)}

    def is_the_platforms(entry: Any) -> bool:
        return text_at(entry, "key").startswith("node.kubernetes.io/") and entry["key"] not in own

    _keep_entries(declared, live, key, is_the_platforms)


def _keep_entries(declared: Json, live: Json, key: str, is_the_platforms: Callable[[Any], object]) -> None:
    """Replace the platform's entries in a declared list by the live ones.

    They keep their places, so that a rerun moves nothing.
    """
    if not isinstance(declared.get(key), list) or not any(
        map(is_the_platforms, objects.entries_at(live, key))
    ):
        return
    entries = [entry for entry in declared[key] if not is_the_platforms(entry)]
    for index, entry in enumerate(live[key]):
        if is_the_platforms(entry):
            entries.insert(index, entry)
    declared[key] = entries


def _take_live_value(declared: Json, live: Json, key: str) -> None:
    """Give the key its live value in `declared`, or remove it if it has none."""
    declared.pop(key, None)
    if key in live:
        declared[key] = live[key]


def _is_certificate(bundle: Any) -> bool:
    try:
        return isinstance(bundle, str) and b"-----BEGIN CERTIFICATE-----" in base64.b64decode(bundle)
    except ValueError:
        return False
