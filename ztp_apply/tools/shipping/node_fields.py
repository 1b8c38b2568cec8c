"""The fields and values of node configuration that the installer is known to take.

The installer decodes each manifest into Go's types, renders it, and then creates it. One value that does not
fit fails the whole install. So this module lists what is allowed, and everything else is a flaw.
"""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from ztp_apply.model import names
from ztp_apply.model.matching import parse_quantity
from ztp_apply.model.objects import FieldPath, Json, annotations_of, dig, entries_at, mapping_at, version_of
from ztp_apply.tools.shipping import ignition, performance_profile, render, shapes
from ztp_apply.tools.shipping.shapes import (
    ANY_KEY,
    INT32,
    LABELS,
    Flaw,
    Required,
    Rule,
    SafeIf,
    Severity,
    between,
    matching,
    one_of,
)


def _is_quantity(value: Any) -> bool:
    return type(value) in (int, str) and parse_quantity(value) is not None


def _is_log_size(value: Any) -> bool:
    return _is_quantity(value) and not 0 < (parse_quantity(value) or 0) <= 8192


def _is_expression(expression: Json) -> bool:
    return bool(expression.get("values")) == (expression["operator"] in ("In", "NotIn"))


_EXPRESSION = {
    "key": Required(Rule("a label's key", lambda key: isinstance(key, str) and names.is_label_key(key))),
    "operator": Required(one_of("In", "NotIn", "Exists", "DoesNotExist")),
    "values": [Rule("a label's value", lambda text: isinstance(text, str) and names.is_label_value(text))],
}
_SELECTOR = {
    "matchLabels": LABELS,
    "matchExpressions": [
        SafeIf(_EXPRESSION, Rule("In or NotIn with values, or else has none", _is_expression))
    ],
}
_QUANTITY = Rule("a quantity, such as 8Mi", _is_quantity)
_PLAIN_SIZE = Rule(
    "a plain size, such as 8Mi", lambda value: re.fullmatch(r"[0-9]+([KMGT]i|[kMGT])?", str(value))
)
_PLAIN_QUANTITY = Rule(
    "a plain quantity, such as 500m or 1Gi",
    lambda value: re.fullmatch(r"[0-9]+(\.[0-9]+)?([KMGT]i|[mkMGT])?", str(value)),
)
_DURATION = SafeIf(
    matching("a duration, such as 5s", r"[-+]?(0|([0-9.]+(ns|us|µs|ms|s|m|h))+)"),
    # A longer one might not fit Go's 64 bits.
    matching("a plain duration, such as 1h30m", r"0|(\d{1,5}(\.\d+)?(ns|us|ms|s|m|h)){1,3}"),
)

_HOST_PART = r"[A-Za-z0-9]([-A-Za-z0-9]*[A-Za-z0-9])?"
_REPOSITORY = rf"{_HOST_PART}(\.{_HOST_PART})*(:\d+)?(/[a-z0-9]+(([._]|__|-+)[a-z0-9]+)*)*"
_REPOSITORY_WANTED = "a registry or repository, with no tag"
_MIRROR = {
    "source": Required(matching(_REPOSITORY_WANTED, rf"\*(\.{_HOST_PART})+|{_REPOSITORY}")),
    "mirrors": SafeIf(
        [matching(_REPOSITORY_WANTED, _REPOSITORY)],
        Rule("a list of different mirrors", lambda mirrors: len(set(mirrors)) == len(mirrors)),
    ),
}
_MIRROR_WITH_POLICY = _MIRROR | {"mirrorSourcePolicy": one_of("NeverContactSource", "AllowContactingSource")}


def _set_by_openshift(empty: Any) -> Rule:
    """Return the rule for a setting that may only be left out, or be the empty value of its type."""
    return Rule("left out, as OpenShift sets it", lambda value: value == empty)


def _kubelet_settings_shape(amount: Any) -> Json:
    """Return the shape of the kubelet's settings, in which `amount` is that of a value such as "500m"."""
    amounts = {ANY_KEY: amount}
    quantities = {ANY_KEY: SafeIf(amount, _PLAIN_QUANTITY)}
    return {
        "allowedUnsafeSysctls": [str],
        "apiVersion": SafeIf(str, one_of("kubelet.config.k8s.io/v1beta1")),
        "cgroupDriver": _set_by_openshift(""),
        "clusterDNS": _set_by_openshift([]),
        "clusterDomain": _set_by_openshift(""),
        "containerLogMaxFiles": INT32,
        "containerLogMaxSize": SafeIf(str, _PLAIN_SIZE),
        "cpuCFSQuota": bool,
        "cpuManagerPolicy": SafeIf(str, one_of("none", "static")),
        "cpuManagerPolicyOptions": amounts,
        "cpuManagerReconcilePeriod": _DURATION,
        "eventRecordQPS": INT32,
        "evictionHard": amounts,
        "evictionPressureTransitionPeriod": _DURATION,
        "evictionSoft": amounts,
        "evictionSoftGracePeriod": amounts,
        "featureGates": _set_by_openshift({}),
        "imageGCHighThresholdPercent": between(0, 100),
        "imageGCLowThresholdPercent": between(0, 100),
        "imageMinimumGCAge": _DURATION,
        "kind": SafeIf(str, one_of("KubeletConfiguration")),
        "kubeAPIBurst": INT32,
        "kubeAPIQPS": INT32,
        "kubeReserved": quantities,
        "maxPods": INT32,
        "memoryManagerPolicy": SafeIf(str, one_of("None", "Static")),
        "nodeStatusReportFrequency": _DURATION,
        "nodeStatusUpdateFrequency": _DURATION,
        "podPidsLimit": between(-1, 2**63 - 1, "a whole number"),
        "podsPerCore": INT32,
        "protectKernelDefaults": bool,
        "registryBurst": INT32,
        "registryPullQPS": INT32,
        "reservedSystemCPUs": str,
        "serializeImagePulls": bool,
        "shutdownGracePeriod": _DURATION,
        "shutdownGracePeriodCriticalPods": _DURATION,
        "systemReserved": quantities,
        "tlsCipherSuites": [str],
        "tlsMinVersion": str,
        "topologyManagerPolicy": SafeIf(str, one_of("none", "best-effort", "restricted", "single-numa-node")),
        "topologyManagerPolicyOptions": amounts,
        "topologyManagerScope": SafeIf(str, one_of("container", "pod")),
    }


# A KubeletConfig's settings are read as YAML, which takes a number for text. A profile's are read as JSON.
_SETTINGS_AS_YAML = _kubelet_settings_shape(
    Rule("text or a number", lambda value: type(value) in (str, int, float))
)
_SETTINGS_AS_JSON = _kubelet_settings_shape(str) | {
    # The tuning operator adds this to the reserved memory, and so cannot take a percentage.
    "evictionHard": {ANY_KEY: str, "memory.available": SafeIf(str, _PLAIN_QUANTITY)}
}
_KUBELET_ANNOTATION = "kubeletconfig.experimental"

_MATCH: Json = {"label": Required(str), "value": str, "type": one_of("node", "pod")}
_SPECS: dict[str, Json] = {
    "ContainerRuntimeConfig": {
        "machineConfigPoolSelector": _SELECTOR,
        "containerRuntimeConfig": Required(
            {
                "defaultRuntime": SafeIf(one_of("", "crun", "runc"), one_of("crun", "runc")),
                "logLevel": one_of("", "fatal", "panic", "error", "warn", "info", "debug", "trace"),
                "logSizeMax": SafeIf(Rule("a quantity above 8Ki", _is_log_size), _PLAIN_SIZE),
                "overlaySize": SafeIf(_QUANTITY, _PLAIN_SIZE),
                "pidsLimit": Rule(
                    "0, or 20 or more",
                    lambda value: type(value) is int and (value == 0 or 20 <= value < 2**63),
                ),
            }
        ),
    },
    "ImageContentSourcePolicy": {"repositoryDigestMirrors": [_MIRROR]},
    "ImageDigestMirrorSet": {"imageDigestMirrors": [_MIRROR_WITH_POLICY]},
    "ImageTagMirrorSet": {"imageTagMirrors": [_MIRROR_WITH_POLICY]},
    "KubeletConfig": {
        "machineConfigPoolSelector": _SELECTOR,
        "autoSizingReserved": bool,
        "logLevel": SafeIf(between(0, 10), between(1, 10)),
        "kubeletConfig": _SETTINGS_AS_YAML,
    },
    "MachineConfig": {
        "config": dict,  # The module `ignition` has the rest.
        "extensions": [
            SafeIf(str, one_of("ipsec", "kerberos", "sandboxed-containers", "sysstat", "usbguard"))
        ],
        "fips": bool,
        "kernelArguments": [str],
        "kernelType": SafeIf(
            one_of("", "default", "realtime", "64k-pages"), one_of("", "default", "realtime")
        ),
        "osImageURL": SafeIf(str, one_of("")),
    },
    "MachineConfigPool": {
        "machineConfigSelector": _SELECTOR,
        "nodeSelector": _SELECTOR,
        "maxUnavailable": Rule(
            "a number or a percentage", lambda value: INT32.holds(value) or matching("", r"\d+%").holds(value)
        ),
        "paused": bool,
    },
    "PerformanceProfile": performance_profile.SPEC,
    "Tuned": {
        "managementState": SafeIf(str, one_of("Managed")),
        "profile": [{"name": Required(str), "data": Required(str)}],
        "recommend": [
            {
                "priority": Required(INT32),
                "profile": Required(str),
                "machineConfigLabels": LABELS,
                "match": [_MATCH | {"match": [_MATCH]}],
                "operand": {"debug": bool, "tunedConfig": {"reapply_sysctl": bool}, "verbosity": INT32},
            }
        ],
    },
}
_METADATA = {
    "name": Required(
        Rule("a DNS subdomain", lambda name: isinstance(name, str) and names.is_dns_subdomain(name))
    ),
    "namespace": str,
    "labels": LABELS,
    "annotations": {ANY_KEY: str},
}
_RENDERED_VERSIONS = {"ImageContentSourcePolicy": "v1alpha1", "PerformanceProfile": "v2"}
# These annotations tell an operator that it made the object, or change how it renders.
_OPERATORS_ANNOTATIONS = ("machineconfiguration.openshift.io/", "performance.openshift.io/")
_IGNITION_SPELLING = ("ignition", "filesystem", "overwrite")


@lru_cache(maxsize=1024)  # Most sites of a fleet have the same node configuration.
def flaws(encoded: bytes, architecture: str) -> tuple[Flaw, ...]:
    """Return each reason for which the installer must not get the manifest that has this JSON."""
    obj = json.loads(encoded)
    kind = obj["kind"]
    version = _RENDERED_VERSIONS.get(kind, "v1")
    if version_of(obj["apiVersion"]) != version:
        return (Flaw(Severity.UNKNOWN, ("apiVersion",), f"the installer renders only {version}"),)
    shape = {"apiVersion": str, "kind": str, "metadata": _METADATA, "spec": Required(_SPECS[kind])}
    found = list(shapes.flaws_of(obj, shape))
    if not any(flaw.severity is Severity.INVALID for flaw in found):
        found += _flaws_between_fields(obj, architecture)
    return tuple(found)


def _flaws_between_fields(obj: Json, architecture: str) -> Iterator[Flaw]:
    spec = mapping_at(obj, "spec")
    for key in annotations_of(obj):
        if key.startswith(_OPERATORS_ANNOTATIONS):
            yield shapes.unknown(("metadata", "annotations", key))
    if obj["kind"] == "MachineConfig" and spec.get("config") is not None:
        yield from ignition.flaws(spec["config"])
    if obj["kind"] == "PerformanceProfile":
        yield from performance_profile.flaws_between_fields(spec, architecture)
        yield from _kubelet_annotation_flaws(obj)
    if spec.get("autoSizingReserved") and dig(spec, "kubeletConfig", "systemReserved"):
        yield shapes.invalid(("spec", "autoSizingReserved"), "and systemReserved exclude each other")
    yield from _null_settings(spec.get("kubeletConfig"), ("spec", "kubeletConfig"))
    for field in render.MIRROR_LISTS:
        for index, entry in enumerate(entries_at(spec, field)):
            if not entry.get("mirrors"):
                yield shapes.unknown(("spec", field, index), "without mirrors")


def _kubelet_annotation_flaws(profile: Json) -> Iterator[Flaw]:
    path: FieldPath = ("metadata", "annotations", _KUBELET_ANNOTATION)
    try:
        settings = json.loads(annotations_of(profile).get(_KUBELET_ANNOTATION, "{}") or "")
    except (ValueError, RecursionError):
        yield shapes.invalid(path, "must be a mapping in JSON")
    else:
        yield from shapes.flaws_of(settings, _SETTINGS_AS_JSON, path)
        yield from _null_settings(settings, path)


def _null_settings(settings: Any, path: FieldPath) -> Iterator[Flaw]:
    """Yield a flaw for each kubelet setting without a value, as the render cannot decode a null duration."""
    for key, value in mapping_at(settings).items():
        if value is None:
            yield shapes.unknown((*path, key), "without a value")


def effect(spec: Any) -> Any:
    """Return a MachineConfig's spec without the differences in how Ignition's versions spell one thing."""
    if isinstance(spec, list):
        return [effect(entry) for entry in spec]
    if isinstance(spec, dict):
        return {
            key: effect(value) for key, value in spec.items() if key not in _IGNITION_SPELLING and value != {}
        }
    data = ignition.data_in(spec)
    return spec if data is None else data
