"""Mistakes in one object that do not stop it from being read."""

import heapq
import re
from collections.abc import Iterator
from typing import Any

from ztp_apply.model import kinds, names
from ztp_apply.model.objects import (
    CONFIG_MAP,
    CRD,
    NAMESPACE,
    SECRET,
    SUBSCRIPTION,
    FieldPath,
    Json,
    dig,
    format_path,
    mapping_at,
)
from ztp_apply.payload import limits
from ztp_apply.payload.findings import Code, Level, Remark
from ztp_apply.payload.manifest import Manifest
from ztp_apply.payload.shape import Problem, type_name

_VARIABLE = r"\$[A-Za-z_][A-Za-z0-9_-]*|\$\{[A-Za-z_][A-Za-z0-9_-]*\}"
_PLACEHOLDER = re.compile(rf"{_VARIABLE}|<[A-Za-z][A-Za-z_ -]*>|(?i:change|replace)[-_]?(?i:me)")
_PLACEHOLDER_IN_NAME = re.compile(rf"{_VARIABLE}|<[^<>]+>|\{{\{{")
_HUB_TEMPLATE = re.compile(r"\{\{-?\s*hub\s")
_MAY_HOLD_EITHER = re.compile(rb'\$|<|\{\{|(?i:change|replace)[-_]?(?i:me)"')
# Here $NAME is for a shell or for Prometheus' relabelling to expand.
_EXPANDED_LATER = {"command", "args", "replacement"}
_POLICY_GROUP = "policy.open-cluster-management.io"
_FREE_FORM_NAMES = ("rbac.authorization.k8s.io", "certificates.k8s.io", "user.openshift.io")
_LABEL_MAPS = (("metadata", "labels"), ("matchLabels",), ("nodeSelector",))
_LABEL_RULE = "use up to 63 lower-case letters, digits and '-'"
_WORD_RULE = "up to 63 letters, digits, '-', '_' and '.'"


def first_few(remarks: Iterator[Remark]) -> list[Remark]:
    """Errors are kept before warnings."""
    return heapq.nsmallest(limits.REMARKS, remarks, key=lambda remark: remark.level is not Level.ERROR)


def unfilled(manifest: Manifest, obj: Json) -> Iterator[Remark]:
    """Templates and placeholders that nothing filled in. Values are never quoted: they may be secret."""
    if not _MAY_HOLD_EITHER.search(manifest.encoded):
        return
    in_policy = manifest.group_kind.group == _POLICY_GROUP
    for path, value in _fields(obj, ()):
        key, text = str(path[-1]), value if isinstance(value, str) else ""
        if _HUB_TEMPLATE.search(key) or _HUB_TEMPLATE.search(text):
            if not in_policy:
                what = "holds a {{hub ... hub}} template, which only a Policy resolves"
                yield Remark(path, Level.ERROR, f"{format_path(path)} {what}", Code.UNFILLED_TEMPLATE)
        elif _is_label(manifest, path, value) and _PLACEHOLDER_IN_NAME.search(key):
            yield Remark(path, Level.ERROR, f"label key {key!r} holds a placeholder", Code.PLACEHOLDER)
        elif _is_name(path) and _PLACEHOLDER_IN_NAME.search(text):
            yield Remark(
                path, Level.ERROR, f"{format_path(path)} holds a placeholder: {text!r}", Code.PLACEHOLDER
            )
        elif _PLACEHOLDER.fullmatch(text.strip()) and not _EXPANDED_LATER.intersection(path):
            yield Remark(
                path, Level.WARNING, f"{format_path(path)} looks like a placeholder", Code.PLACEHOLDER
            )


def bound_to_fail(manifest: Manifest, obj: Json) -> Iterator[Remark]:
    """What the server or OLM would trip over. The Job leaves these to them; `check` tells in advance."""
    yield from (Remark(path, Level.ERROR, text, Code.INVALID_NAME) for path, text in _bad_names(manifest))
    yield from (
        Remark(path, Level.ERROR, text, Code.INVALID_LABEL) for path, text in _bad_labels(manifest, obj)
    )
    if manifest.group_kind in (CONFIG_MAP, SECRET):
        yield from (Remark(path, Level.ERROR, text, Code.INVALID_DATA) for path, text in bad_data(obj))
    if manifest.group_kind == SUBSCRIPTION and dig(obj, "spec", "installPlanApproval") == "Manual":
        advice = "nothing installs until its plan is approved (see ZTP_APPROVE_INSTALL_PLANS)"
        yield Remark(
            ("spec", "installPlanApproval"),
            Level.WARNING,
            f"approval is Manual: {advice}",
            Code.MANUAL_APPROVAL,
        )


def bad_data(obj: Json) -> Iterator[Problem]:
    """The keys and the size of a ConfigMap or a Secret."""
    size, encoded = 0, "data" if obj.get("kind") == SECRET.kind else "binaryData"
    for section in ("data", "binaryData", "stringData"):
        for key, value in mapping_at(obj, section).items():
            if not re.fullmatch(r"[-._A-Za-z0-9]{1,253}", key) and not _HUB_TEMPLATE.search(key):
                yield (section, key), f"a key of {section} is invalid: use letters, digits, '-', '_' and '.'"
            if isinstance(value, str):
                size += len(value.rstrip("=\n")) * 3 // 4 if section == encoded else len(value.encode())
    if size > limits.MIB:
        yield (), f"its data takes {size:,} bytes, over the limit of 1 MiB"


def _bad_names(manifest: Manifest) -> Iterator[Problem]:
    """Those with a placeholder are left to `unfilled`, here and below."""
    name, namespace = manifest.name, manifest.namespace
    group, kind = manifest.group_kind
    if (group, kind) == ("", "Service"):
        is_valid, rule = (
            names.is_dns_label(name) and name[:1].isalpha(),
            f"{_LABEL_RULE}, and start with a letter",
        )
    elif manifest.group_kind == NAMESPACE:
        is_valid, rule = names.is_dns_label(name), _LABEL_RULE
    else:
        is_free_form = group in _FREE_FORM_NAMES or (":" in name and group.endswith(".openshift.io"))
        is_valid = is_free_form or names.is_dns_subdomain(name)
        rule = "use up to 253 lower-case letters, digits, '-' and '.'"
    if name and not is_valid and not _PLACEHOLDER_IN_NAME.search(name):
        yield ("metadata", "name"), f"the name is invalid: {rule}"
    is_used = namespace and manifest.group_kind not in kinds.CLUSTER_SCOPED
    if is_used and not names.is_dns_label(namespace) and not _PLACEHOLDER_IN_NAME.search(namespace):
        yield ("metadata", "namespace"), f"the namespace is invalid: {_LABEL_RULE}"


def _bad_labels(manifest: Manifest, obj: Json) -> Iterator[Problem]:
    key_rule = f"use an optional domain/ and {_WORD_RULE}"
    for key in mapping_at(obj, "metadata", "annotations"):
        if not names.is_label_key(key.lower()) and not _HUB_TEMPLATE.search(key):
            yield ("metadata", "annotations", key), f"annotation key {key!r} is invalid: {key_rule}"
    for path, value in _fields(obj, ()):
        if not _is_label(manifest, path, value):
            continue
        key = str(path[-1])
        if not names.is_label_key(key) and not _PLACEHOLDER_IN_NAME.search(key):
            yield path, f"label key {key!r} is invalid: {key_rule}"
        if not isinstance(value, str | None):
            yield path, f"the value of label {key!r} is {type_name(value)}; put it in quotes"
        elif value and not names.is_label_value(value) and not _PLACEHOLDER_IN_NAME.search(value):
            yield path, f"the value of label {key!r} is invalid: use {_WORD_RULE}"


def _is_label(manifest: Manifest, path: FieldPath, value: Any) -> bool:
    """The object's own labels, or a template's or selector's. Schemas and policies only describe some."""
    if path[:-1] == ("metadata", "labels"):
        return True
    if (
        isinstance(value, dict | list)
        or manifest.group_kind == CRD
        or manifest.group_kind.group == _POLICY_GROUP
    ):
        return False
    return any(path[-1 - len(ending) : -1] == ending for ending in _LABEL_MAPS)


def _is_name(path: FieldPath) -> bool:
    return path in (("metadata", "name"), ("metadata", "namespace")) or path[:2] == ("metadata", "labels")


def _fields(value: Any, path: FieldPath) -> Iterator[tuple[FieldPath, Any]]:
    if isinstance(value, dict | list):
        for step, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield (*path, step), child
            yield from _fields(child, (*path, step))
