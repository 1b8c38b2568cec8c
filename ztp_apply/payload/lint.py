"""Mistakes in one object that do not stop it from being read."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from ztp_apply.objects import CONFIG_MAP, SECRET, SUBSCRIPTION, FieldPath, Json, dig, format_path, mapping_at
from ztp_apply.payload import limits
from ztp_apply.payload.findings import Level
from ztp_apply.payload.manifest import Manifest
from ztp_apply.rules import kinds, names


class Remark(NamedTuple):
    path: FieldPath
    level: Level
    message: str


_VARIABLE = r"\$[A-Za-z_][A-Za-z0-9_-]*|\$\{[A-Za-z_][A-Za-z0-9_-]*\}"
_PLACEHOLDER = re.compile(rf"{_VARIABLE}|<[A-Za-z][A-Za-z_ -]*>|(?i:change|replace)[-_]?(?i:me)")
_PLACEHOLDER_IN_NAME = re.compile(rf"{_VARIABLE}|<[^<>]+>|\{{\{{")
_HUB_TEMPLATE = re.compile(r"\{\{-?\s*hub\s")
_MAY_HOLD_EITHER = re.compile(rb'\$|<|\{\{|(?i:change|replace)[-_]?(?i:me)"')
# Here $NAME is for a shell or for Prometheus' relabelling to expand.
_EXPANDED_LATER = {"command", "args", "replacement"}
_POLICY_GROUP = "policy.open-cluster-management.io"
_FREE_FORM_NAMES = ("rbac.authorization.k8s.io", "certificates.k8s.io", ".openshift.io")


def unfilled(manifest: Manifest, obj: Json) -> Iterator[Remark]:
    """Templates and placeholders that nothing filled in. Values are never quoted: they may be secret."""
    if not _MAY_HOLD_EITHER.search(manifest.encoded):
        return
    in_policy = manifest.group_kind.group == _POLICY_GROUP
    for path, text in _texts(obj, ()):
        if _HUB_TEMPLATE.search(text):
            if not in_policy:
                what = "holds a {{hub ... hub}} template, which only a Policy resolves"
                yield Remark(path, Level.ERROR, f"{format_path(path)} {what}")
        elif _is_name(path) and _PLACEHOLDER_IN_NAME.search(text):
            yield Remark(path, Level.ERROR, f"{format_path(path)} holds a placeholder: {text!r}")
        elif _PLACEHOLDER.fullmatch(text.strip()) and not _EXPANDED_LATER.intersection(path):
            yield Remark(path, Level.WARNING, f"{format_path(path)} looks like a placeholder")
    for key in mapping_at(obj, "metadata", "labels"):
        if _PLACEHOLDER_IN_NAME.search(key):
            yield Remark(("metadata", "labels", key), Level.ERROR, f"label key {key!r} holds a placeholder")


def bound_to_fail(manifest: Manifest, obj: Json) -> Iterator[Remark]:
    """What the server or OLM would trip over. The Job leaves these to them; `check` tells in advance."""
    for path, text, is_valid, rule in _named_things(manifest, obj):
        if not is_valid and not _PLACEHOLDER_IN_NAME.search(text):
            yield Remark(path, Level.ERROR, rule)
    if manifest.group_kind in (CONFIG_MAP, SECRET) and (size := stored_size(obj)) > limits.MIB:
        yield Remark((), Level.ERROR, f"its data takes {size:,} bytes, over the limit of 1 MiB")
    if manifest.group_kind == SUBSCRIPTION and dig(obj, "spec", "installPlanApproval") == "Manual":
        advice = "nothing installs until its plan is approved (see ZTP_APPROVE_INSTALL_PLANS)"
        yield Remark(("spec", "installPlanApproval"), Level.WARNING, f"approval is Manual: {advice}")


def stored_size(obj: Json) -> int:
    """The bytes that the server counts against a ConfigMap's or a Secret's limit."""
    encoded = "data" if obj.get("kind") == SECRET.kind else "binaryData"
    return sum(
        len(value.rstrip("=\n")) * 3 // 4 if section == encoded else len(value.encode())
        for section in ("data", "binaryData", "stringData")
        for value in mapping_at(obj, section).values()
        if isinstance(value, str)
    )


def _named_things(manifest: Manifest, obj: Json) -> Iterator[tuple[FieldPath, str, bool, str]]:
    name, namespace = manifest.name, manifest.namespace
    group, kind = manifest.group_kind
    label_rule = "use up to 63 lower-case letters, digits and '-'"
    if (group, kind) in (("", "Namespace"), ("", "Service")):
        yield ("metadata", "name"), name, names.is_dns_label(name), f"the name is invalid: {label_rule}"
    elif not (":" in name and group.endswith(_FREE_FORM_NAMES)) and group != _FREE_FORM_NAMES[0]:
        rule = "the name is invalid: use up to 253 lower-case letters, digits, '-' and '.'"
        yield ("metadata", "name"), name, names.is_dns_subdomain(name), rule
    if namespace and manifest.group_kind not in kinds.CLUSTER_SCOPED:
        rule = f"the namespace is invalid: {label_rule}"
        yield ("metadata", "namespace"), namespace, names.is_dns_label(namespace), rule
    word_rule = "up to 63 letters, digits, '-', '_' and '.'"
    for section in ("labels", "annotations"):
        for key, value in mapping_at(obj, "metadata", section).items():
            path = ("metadata", section, key)
            rule = f"{section[:-1]} key {key!r} is invalid: use an optional domain/ and {word_rule}"
            if section == "annotations":  # no other rule looks at these keys, so none is let off
                yield path, "", names.is_label_key(key.lower()), rule
                continue
            yield path, key, names.is_label_key(key), rule
            rule = f"the value of label {key!r} is invalid: use {word_rule}"
            yield path, value or "", names.is_label_value(value or ""), rule


def _is_name(path: FieldPath) -> bool:
    return path in (("metadata", "name"), ("metadata", "namespace")) or path[:2] == ("metadata", "labels")


def _texts(value: Any, path: FieldPath) -> Iterator[tuple[FieldPath, str]]:
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, dict | list):
        for step, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _texts(child, (*path, step))
