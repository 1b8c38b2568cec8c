"""Lint finds what a tool that did not run has left in a manifest, and instructions for other tools."""

import heapq
import re
from collections.abc import Iterable, Iterator
from typing import Any

from ztp_apply.model import objects
from ztp_apply.model.kinds import KUSTOMIZE_GROUP
from ztp_apply.model.objects import POLICY_GROUP, FieldPath, GroupKind, Json, format_path
from ztp_apply.payload import limits, secrets
from ztp_apply.payload.findings import Code, Level, Remark

_VARIABLE = r"\$[A-Za-z_][A-Za-z0-9_-]*|\$\{[A-Za-z_][A-Za-z0-9_-]*\}"
_WHOLE_PLACEHOLDER = re.compile(
    rf"{_VARIABLE}|<[A-Za-z][A-Za-z_ -]*>|(?i:change|replace)[-_]?(?i:me)|\{{\{{ +[a-z_]+ +\}}\}}"
)
# These count only in a value without spaces. In a script, a profile or a web page they are intended.
_PARTIAL_PLACEHOLDER = re.compile(
    r"\$\{[A-Za-z_]\w*\}|(?:^|[-/:@])\$[A-Za-z_]\w+(?:[-./:]|$)|(?:^|[-./:@=])<[A-Za-z][\w.:-]*>(?:[-./:@]|$)"
)
PLACEHOLDER_IN_NAME = re.compile(rf"{_VARIABLE}|<[^<>]+>|\{{\{{")
_HUB_TEMPLATE = re.compile(r"\{\{-?\s*hub\s")
_POLICY_FUNCTIONS = "fromSecret|fromConfigMap|fromClusterClaim|copySecretData|copyConfigMapData|lookup"
_LEFT_BEHIND = (
    (_HUB_TEMPLATE, "a {{hub ... hub}} template, which only a Policy resolves"),
    (
        re.compile(rf'\{{\{{[^{{}}]{{0,200}}?\b(?:{_POLICY_FUNCTIONS}) +["`$]'),
        "a {{ ... }} template with a function that only a Policy resolves",
    ),
    (re.compile(re.escape(secrets.OCM_ENCRYPTED)), "an $ocm_encrypted value, which only a Policy decrypts"),
    (re.compile("<no value>"), "<no value>, which a template leaves where it lacks a value"),
)
_HELM_TEMPLATE = re.compile(r"\{\{[^{}]{0,200}?\.(?:Values|Release|Chart)\.")
# Whatever the patterns above match holds one of these signs, which are quick to look for.
_SIGNS = ("$", "<", "{{", *(f"{verb}{joint}me" for verb in ("change", "replace") for joint in ("", "-", "_")))
# Here $NAME is for a shell or for Prometheus' relabelling to expand.
_EXPANDED_LATER = {"command", "args", "replacement"}
_TEMPLATE = GroupKind("template.openshift.io", "Template")
_LABEL_MAPS = (("metadata", "labels"), ("matchLabels",), ("nodeSelector",))

_GENERATORS = {
    GroupKind(POLICY_GROUP, "PolicyGenerator"),
    GroupKind("ran.openshift.io", "PolicyGenTemplate"),
    GroupKind("ran.openshift.io", "SiteConfig"),
    GroupKind(KUSTOMIZE_GROUP, "Kustomization"),
    GroupKind(KUSTOMIZE_GROUP, "Component"),
}
_LIKE_ANY_OTHER = "the object is created at install, like any other"
_FOREIGN_INSTRUCTIONS = {
    "argocd.argoproj.io/hook": f"Argo CD's hooks are not honoured: {_LIKE_ANY_OTHER}",
    "argocd.argoproj.io/sync-wave": "Argo CD's waves are not honoured: use ztp-apply/wave",
    "config.kubernetes.io/depends-on": "dependencies are not honoured: use ztp-apply/wave",
    "config.kubernetes.io/local-config": f"kustomize's mark is not honoured: {_LIKE_ANY_OTHER}",
    "helm.sh/hook": f"Helm's hooks are not honoured: {_LIKE_ANY_OTHER}",
    "kapp.k14s.io/change-rule": "kapp's order is not honoured: use ztp-apply/wave",
}


def first_few(remarks: Iterable[Remark]) -> list[Remark]:
    """Return as many remarks as one object may have. Errors are kept before warnings."""
    return heapq.nsmallest(limits.REMARKS, remarks, key=lambda remark: remark.level is not Level.ERROR)


def unrendered(kind: GroupKind) -> Iterator[Remark]:
    """Yield an error if the kind is input for kustomize, which no cluster serves."""
    if kind in _GENERATORS:
        advice = "render it first, with kustomize build"
        message = f"a {kind.kind} is input for kustomize, not for a cluster; {advice}"
        yield Remark(("kind",), Level.ERROR, message, Code.NOT_RENDERED)


def foreign_instructions(obj: Json) -> Iterator[Remark]:
    """Yield a warning for each annotation that instructs another tool, as the Job does not honour it."""
    for key, value in objects.annotations_of(obj).items():
        if key in _FOREIGN_INSTRUCTIONS and value != "false":
            message = f"annotation {key}: {_FOREIGN_INSTRUCTIONS[key]}"
            yield Remark(("metadata", "annotations", key), Level.WARNING, message, Code.FOREIGN_INSTRUCTION)


def unfilled(kind: GroupKind, obj: Json, encoded: bytes) -> Iterator[Remark]:
    """Yield a remark on each template or placeholder that nothing has filled in.

    Only names and labels are quoted, as any other value may be secret.
    """
    if kind == objects.SECRET:
        yield from _unfilled_behind_base64(obj)
    if not _is_suspect(encoded.decode()):  # This spares most objects the walk.
        return
    # A Policy resolves its templates, and a CRD only describes them.
    resolves_templates = kind.group == POLICY_GROUP or kind == objects.CRD
    for path, value in objects.walk(obj):
        key = str(path[-1])
        text = value if isinstance(value, str) else ""
        if not (_is_suspect(text) or _is_suspect(key)):
            continue
        what = _left_behind(key) or _left_behind(text)
        if what:
            if not resolves_templates:
                yield Remark(path, Level.ERROR, f"{format_path(path)} holds {what}", Code.UNFILLED_TEMPLATE)
        elif is_label(kind, path, value) and PLACEHOLDER_IN_NAME.search(key):
            yield Remark(path, Level.ERROR, f"label key {key!r} holds a placeholder", Code.PLACEHOLDER)
        elif _is_name(path) and PLACEHOLDER_IN_NAME.search(text):
            message = f"{format_path(path)} holds a placeholder: {text!r}"
            yield Remark(path, Level.ERROR, message, Code.PLACEHOLDER)
        elif kind != _TEMPLATE and not _EXPANDED_LATER.intersection(path) and _is_placeholder(text.strip()):
            message = f"{format_path(path)} looks like a placeholder"
            yield Remark(path, Level.WARNING, message, Code.PLACEHOLDER)


def is_label(kind: GroupKind, path: FieldPath, value: Any) -> bool:
    """Return True if the field is a label of the object, of a template or of a selector.

    Schemas and policies only describe labels, so in them only the object's own count.
    """
    if path[:-1] == ("metadata", "labels"):
        return True
    if isinstance(value, dict | list) or kind == objects.CRD or kind.group == POLICY_GROUP:
        return False
    return any(path[-1 - len(ending) : -1] == ending for ending in _LABEL_MAPS)


def _unfilled_behind_base64(secret: Json) -> Iterator[Remark]:
    for key, value in objects.mapping_at(secret, "data").items():
        what = _left_behind(secrets.decoded(value) or "")
        if what:
            yield Remark(("data", key), Level.ERROR, f"data.{key} holds {what}", Code.UNFILLED_TEMPLATE)


def _is_suspect(text: str) -> bool:
    lowered = text.lower()
    return any(sign in lowered for sign in _SIGNS)


def _left_behind(text: str) -> str:
    """Return a description of the unresolved template in the text, or "" if it has none."""
    return next((what for pattern, what in _LEFT_BEHIND if pattern.search(text)), "")


def _is_placeholder(text: str) -> bool:
    if _WHOLE_PLACEHOLDER.fullmatch(text) or _HELM_TEMPLATE.search(text):
        return True
    is_code = re.search(r"\s|\$\{f:", text)  # "${f:" calls a function of Tuned.
    return not is_code and bool(_PARTIAL_PLACEHOLDER.search(text))


def _is_name(path: FieldPath) -> bool:
    return path in (("metadata", "name"), ("metadata", "namespace")) or path[:2] == ("metadata", "labels")
