"""Finds what the server or OLM would refuse in a manifest, without asking them.

`check` reports all of it. The Job leaves these checks to the server wherever it can, and makes them itself
only for a manifest that the server does not get to judge, such as a deletion of a misspelt kind.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from ztp_apply.model import kinds, names, objects
from ztp_apply.model.names import suggestion
from ztp_apply.model.objects import SECRET, GroupKind, Json, dig, mapping_at
from ztp_apply.model.options import Management, OnMissing
from ztp_apply.payload import limits
from ztp_apply.payload.findings import Code, Level, Remark
from ztp_apply.payload.lint import PLACEHOLDER_IN_NAME, is_label
from ztp_apply.payload.manifest import Manifest
from ztp_apply.payload.shape import Problem, type_name

_FREE_FORM_NAMES = ("rbac.authorization.k8s.io", "certificates.k8s.io", "user.openshift.io")
_LABEL_RULE = "use up to 63 lower-case letters, digits and '-'"
_WORD_RULE = "up to 63 letters, digits, '-', '_' and '.'"
_ETCD_BYTES = 3 * limits.MIB // 2
_ANNOTATION_BYTES = 256 * 1024
_WORKLOAD = "spec.selector spec.template.spec.containers"
# The server cannot create a built-in kind without these fields.
_REQUIRED = {
    **{GroupKind("apps", kind): _WORKLOAD for kind in ("DaemonSet", "Deployment", "ReplicaSet")},
    GroupKind("apps", "StatefulSet"): "spec.selector spec.template",
    objects.JOB: "spec.template.spec.containers",
    GroupKind("batch", "CronJob"): "spec.schedule spec.jobTemplate.spec.template.spec.containers",
    objects.POD: "spec.containers",
    GroupKind("", "Service"): "spec",
    GroupKind("", "PersistentVolume"): "spec.accessModes spec.capacity",
    GroupKind("", "PersistentVolumeClaim"): "spec.accessModes spec.resources",
    objects.CRD: "spec.group spec.names spec.scope spec.versions",
    GroupKind("autoscaling", "HorizontalPodAutoscaler"): "spec.maxReplicas spec.scaleTargetRef",
    GroupKind("node.k8s.io", "RuntimeClass"): "handler",
    GroupKind("rbac.authorization.k8s.io", "ClusterRoleBinding"): "roleRef",
    GroupKind("rbac.authorization.k8s.io", "RoleBinding"): "roleRef",
    GroupKind("storage.k8s.io", "StorageClass"): "provisioner",
}
_TOP_LEVEL = {
    objects.CONFIG_MAP: frozenset({"apiVersion", "kind", "metadata", "data", "binaryData", "immutable"}),
    SECRET: frozenset({"apiVersion", "kind", "metadata", "data", "stringData", "immutable", "type"}),
}
_BUILT_IN = kinds.CLUSTER_SCOPED | kinds.NAMESPACED
_KINDS_BY_GROUP = {group: [kind for other, kind in _BUILT_IN if other == group] for group, _ in _BUILT_IN}
PARTIAL_ADVICE = "if someone else makes the object, annotate it ztp-apply/on-missing: wait"


def may_be_partial(manifest: Manifest) -> bool:
    """Return True if the manifest is merged, awaited, deleted or left alone, and so need not be whole."""
    chosen = manifest.options
    is_created = chosen.management is Management.MANAGED and chosen.on_missing is OnMissing.CREATE
    return not is_created or chosen.deletes or chosen.on_existing.merges


def bound_to_fail(manifest: Manifest, obj: Json, is_whole: bool) -> Iterator[Remark]:
    """Yield the remarks on one object. `is_whole` says that the server must create it as it stands."""
    kind = manifest.group_kind
    bad_names = list(_bad_names(manifest))
    yield from _errors(Code.INVALID_NAME, bad_names)
    yield from _errors(Code.INVALID_LABEL, _bad_labels(kind, obj))
    if manifest.options.deletes and kinds.is_never_deleted(kind, manifest.name):
        message = (
            "OpenShift never allows this object to be deleted, so the Job would wait until its timeout; "
            "set its fields instead"
        )
        yield Remark((), Level.ERROR, message, Code.NEVER_DELETED)
    newer = kinds.replacement_for(manifest.api_version, manifest.kind)
    if newer:
        message = f"Kubernetes no longer serves it as {manifest.api_version}; use {newer}"
        level = Level.WARNING if manifest.options.versions else Level.ERROR  # It may be for an old cluster.
        yield Remark(("apiVersion",), level, message, Code.REMOVED_API)
    elif not bad_names and is_whole:
        yield from _errors(Code.MISSING_FIELD, _missing(kind, obj))
    if kind in (objects.CONFIG_MAP, SECRET):
        yield from bad_data(obj)
    elif len(manifest.encoded) > _ETCD_BYTES:
        message = f"it takes {len(manifest.encoded):,} bytes, and etcd stores at most 1.5 MiB by default"
        yield Remark((), Level.WARNING, message, Code.TOO_LARGE)
    loses_nothing = manifest.options.only_warns or manifest.options.deletes
    for remark in (*_unknown_fields(kind, obj), *_misspelt(kind, obj)):
        is_tolerated = loses_nothing and remark.code is Code.UNKNOWN_FIELD
        yield remark._replace(level=Level.WARNING) if is_tolerated else remark
    annotations = objects.annotations_of(obj)
    if sum(len(f"{key}{value or ''}".encode()) for key, value in annotations.items()) > _ANNOTATION_BYTES:
        message = "its annotations are over the limit of 256 KiB"
        yield Remark(("metadata", "annotations"), Level.ERROR, message, Code.TOO_LARGE)
    if kind == objects.SUBSCRIPTION and manifest.options.approves_upgrades:
        if dig(obj, "spec", "startingCSV"):
            message = (
                "its upgrades are approved, so it will not stay at its startingCSV; to keep it there, "
                "declare neither AtLatestKnown nor ztp-apply/approve: upgrades"
            )
            yield Remark(("spec", "startingCSV"), Level.WARNING, message, Code.PIN_UPGRADED)
    elif kind == objects.SUBSCRIPTION and dig(obj, "spec", "installPlanApproval") == "Manual":
        message = (
            "approval is Manual: nothing installs until its plan is approved (see ZTP_APPROVE_INSTALL_PLANS)"
        )
        yield Remark(("spec", "installPlanApproval"), Level.WARNING, message, Code.MANUAL_APPROVAL)


def first_error(manifest: Manifest) -> Remark | None:
    """Return the first error that `check` finds in a manifest that may be partial."""
    remarks = bound_to_fail(manifest, manifest.body(), is_whole=False)
    return next((remark for remark in remarks if remark.level is Level.ERROR), None)


def second_operator_groups(manifests: list[Manifest], default: str) -> Iterator[tuple[Manifest, str]]:
    """Yield each OperatorGroup that would share its namespace with another, and a message."""
    last_copies: dict[tuple[str, str, object], Manifest] = {}
    for group in sorted(manifests, key=lambda manifest: manifest.wave):
        if group.group_kind == objects.OPERATOR_GROUP and group.name and not group.verdict:
            last_copies[group.namespace or default, group.name, group.options.versions] = group
    earlier: dict[str, list[Manifest]] = defaultdict(list)
    for (namespace, name, _), group in last_copies.items():
        if group.options.deletes:
            continue
        other = next((m for m in earlier[namespace] if m.name != name and m.can_apply_with(group)), None)
        if other:
            why = "a second OperatorGroup: OLM installs nothing in a namespace with two"
            yield group, f"{why}; the other is {other.name} at {other.place}"
        earlier[namespace].append(group)


def bad_data(obj: Json) -> Iterator[Remark]:
    """Yield the errors in the keys, the types and the size of a ConfigMap or a Secret."""
    size = 0
    encoded = "data" if obj.get("kind") == SECRET.kind else "binaryData"
    for section in ("data", "binaryData", "stringData"):
        if not isinstance(obj.get(section), dict | None):
            message = f"{section} must be a mapping, not {type_name(obj[section])}"
            yield Remark((section,), Level.ERROR, message, Code.INVALID_DATA)
        for key, value in mapping_at(obj, section).items():
            if not names.is_data_key(key) and "{{" not in key:
                message = f"a key of {section} is invalid: {names.DATA_KEY_RULE}"
                yield Remark((section, key), Level.ERROR, message, Code.INVALID_DATA)
            if isinstance(value, str):
                size += len(value.rstrip("=\n")) * 3 // 4 if section == encoded else len(value.encode())
            elif value is not None:
                advice = "start it with |" if isinstance(value, dict | list) else "put it in quotes"
                message = f"{section}.{key} is {type_name(value)}; it must be text, so {advice}"
                yield Remark((section, key), Level.ERROR, message, Code.INVALID_DATA)
    if size > limits.MIB:
        yield Remark(
            (), Level.ERROR, f"its data takes {size:,} bytes, over the limit of 1 MiB", Code.TOO_LARGE
        )


def _errors(code: Code, problems: Iterable[Problem]) -> Iterator[Remark]:
    return (Remark(path, Level.ERROR, message, code) for path, message in problems)


def _missing(kind: GroupKind, obj: Json) -> Iterator[Problem]:
    absent = [field for field in _REQUIRED.get(kind, "").split() if not dig(obj, *field.split("."))]
    if absent:
        yield (
            tuple(absent[0].split(".")),
            f"it cannot be created without {', '.join(absent)}; {PARTIAL_ADVICE}",
        )


def _unknown_fields(kind: GroupKind, obj: Json) -> Iterator[Remark]:
    """Yield the unknown fields that take no schema to tell.

    In a Secret such a key may be a value, so it is not named.
    """
    unknown: list[tuple[str, ...]] = [
        ("metadata", k) for k in obj["metadata"] if k not in names.METADATA_FIELDS
    ]
    if kind in _TOP_LEVEL:
        unknown += [(key,) for key in obj if key not in _TOP_LEVEL[kind]]
    for path in unknown:
        known = names.METADATA_FIELDS if len(path) > 1 else _TOP_LEVEL[kind]
        field = "a field" if kind == SECRET else ".".join(path)
        message = f"{field} is unknown, and the server would drop it{suggestion(path[-1], known)}"
        yield Remark(path, Level.ERROR, message, Code.UNKNOWN_FIELD)


def _misspelt(kind: GroupKind, obj: Json) -> Iterator[Remark]:
    """Yield the typos in a kind, a group or a required field.

    A workload whose spec or template is misspelt would pass for somebody else's, and be awaited.
    """
    meant = "" if kind in _BUILT_IN else names.typo_of(kind.kind, _KINDS_BY_GROUP.get(kind.group, ()))
    if meant:
        message = f"there is no kind {kind.kind}; did you mean {meant}?"
        yield Remark(("kind",), Level.ERROR, message, Code.UNKNOWN_KIND)
    groups = (group for group, name in _BUILT_IN if name == kind.kind)
    group = "" if kind in _BUILT_IN else names.typo_of(kind.group, groups)
    if group:
        message = f"there is no {kind.kind} in the group {kind.group}; did you mean {group}?"
        yield Remark(("apiVersion",), Level.ERROR, message, Code.UNKNOWN_KIND)
    fields = () if kind in _TOP_LEVEL else ("spec", "status", *_REQUIRED.get(kind, "").split())
    paths = {
        tuple(field.split(".")[: depth + 1]) for field in fields for depth in range(field.count(".") + 1)
    }
    for *above, wanted in sorted(paths):
        siblings = mapping_at(obj, *above)
        key = "" if wanted in siblings else names.typo_of(wanted, siblings)
        if key:
            message = (
                f"{'.'.join([*above, key])} is unknown, and the server would drop it; did you mean {wanted}?"
            )
            yield Remark((*above, key), Level.ERROR, message, Code.UNKNOWN_FIELD)


def _bad_names(manifest: Manifest) -> Iterator[Problem]:
    """Yield an invalid name or namespace, unless it has a placeholder, which has a finding already."""
    name = manifest.name
    namespace = manifest.namespace
    group, kind = manifest.group_kind
    if (group, kind) == ("", "Service"):
        is_valid = names.is_dns_label(name) and name[0].isalpha()
        rule = f"{_LABEL_RULE}, and start with a letter"
    elif manifest.group_kind == objects.NAMESPACE:
        is_valid = names.is_dns_label(name)
        rule = _LABEL_RULE
    else:
        is_free_form = group in _FREE_FORM_NAMES or (":" in name and group.endswith(".openshift.io"))
        is_valid = is_free_form or names.is_dns_subdomain(name)
        rule = "use up to 253 lower-case letters, digits, '-' and '.'"
    if name and not is_valid and not PLACEHOLDER_IN_NAME.search(name):
        yield ("metadata", "name"), f"the name is invalid: {rule}"
    is_used = namespace and manifest.group_kind not in kinds.CLUSTER_SCOPED
    if is_used and not names.is_dns_label(namespace) and not PLACEHOLDER_IN_NAME.search(namespace):
        yield ("metadata", "namespace"), f"the namespace is invalid: {_LABEL_RULE}"


def _bad_labels(kind: GroupKind, obj: Json) -> Iterator[Problem]:
    """Yield the invalid labels and annotation keys, less those with a placeholder."""
    key_rule = f"use an optional domain/ and {_WORD_RULE}"
    for key in objects.annotations_of(obj):
        if not names.is_label_key(key.lower()) and "{{" not in key:
            yield ("metadata", "annotations", key), f"annotation key {key!r} is invalid: {key_rule}"
    for path, value in objects.walk(obj):
        if not is_label(kind, path, value):
            continue
        key = str(path[-1])
        if not names.is_label_key(key) and not PLACEHOLDER_IN_NAME.search(key):
            yield path, f"label key {key!r} is invalid: {key_rule}"
        if not isinstance(value, str | None):
            yield path, f"the value of label {key!r} is {type_name(value)}; put it in quotes"
        elif value and not names.is_label_value(value) and not PLACEHOLDER_IN_NAME.search(value):
            yield path, f"the value of label {key!r} is invalid: use {_WORD_RULE}"
