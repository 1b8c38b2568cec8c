"""The fields of node configuration, as the installer's render needs them. It decodes them into Go's types,
and one value that does not fit fails the whole install.
"""

import base64
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote_to_bytes

from ztp_apply.model.matching import parse_quantity
from ztp_apply.model.objects import FieldPath, Json, dig, entries_at, format_path, mapping_at, text_at
from ztp_apply.payload.shape import Problem, type_name


@dataclass(frozen=True)
class _Rule:
    wanted: str
    holds: Callable[[Any], object]


def _text(wanted: str, pattern: str) -> _Rule:
    return _Rule(wanted, lambda value: isinstance(value, str) and re.fullmatch(pattern, value, re.DOTALL))


def _one_of(*choices: str) -> _Rule:
    return _Rule(f"one of {', '.join(filter(None, choices))}", lambda value: value in choices)


def _between(least: int, most: int, wanted: str = "") -> _Rule:
    wanted = wanted or f"a whole number from {least} to {most}"
    return _Rule(wanted, lambda value: type(value) is int and least <= value <= most)


def _are_cpus(text: Any) -> bool:
    parts = [re.fullmatch(r"([0-9]+)(?:-([0-9]+))?", part) for part in str(text).split(",")]
    return isinstance(text, str) and all(part and int(part[1]) <= int(part[2] or part[1]) for part in parts)


def _is_log_size(value: Any) -> bool:
    size = parse_quantity(value)
    return size is not None and not 0 < size <= 8192


def _is_source(url: Any) -> bool:
    is_elsewhere = isinstance(url, str) and re.fullmatch(r"((https?|tftp|s3|gs|arn):\S+)?", url)
    return bool(is_elsewhere) or _data_in(url) is not None


def _data_in(url: Any) -> bytes | None:
    if not (found := re.fullmatch(r"data:[^,\s]*?(;base64)?,((?:[!-$&-~]|%[0-9A-Fa-f]{2})*)", str(url))):
        return None
    data = unquote_to_bytes(found[2])
    try:
        return base64.b64decode(data, validate=True) if found[1] else data
    except ValueError:
        return None


# A shape is a type, a rule, a list of one shape, or a mapping of shapes. There, * stands for every key,
# and a key that ends in ! is required.
_LABELS = {"*": str}
_OPERATOR = _one_of("In", "NotIn", "Exists", "DoesNotExist")
_SELECTOR = {
    "matchLabels": _LABELS,
    "matchExpressions": [{"key!": str, "operator!": _OPERATOR, "values": [str]}],
}
_QUANTITY = _Rule("a quantity, such as 8Mi", lambda value: parse_quantity(value) is not None)
_DURATION = _text("a duration, such as 5s", r"0|([0-9.]+(ns|us|ms|s|m|h))+")
_UNSET = _Rule("left out, as OpenShift sets it", lambda value: not value)
_INT32 = _between(0, 2**31 - 1, "a whole number")
_CPUS = _Rule('a list of CPUs in quotes, such as "0-1,32-33"', _are_cpus)
_REPOSITORY = r"[A-Za-z0-9]([A-Za-z0-9.-]*[A-Za-z0-9])?(:[0-9]+)?(/[a-z0-9]([a-z0-9._-]*[a-z0-9])?)*"
_MIRRORS = [
    {
        "source!": _text("a registry or repository, with no tag", rf"\*(\.[A-Za-z0-9-]+)+|{_REPOSITORY}"),
        "mirrors": [_text("a registry or repository, with no tag", _REPOSITORY)],
        "mirrorSourcePolicy": _one_of("", "NeverContactSource", "AllowContactingSource"),
    }
]
_NODE = {
    "path!": _text("an absolute path", "/.*"),
    "overwrite": bool,
    "mode": _between(0, 0o7777, "a number up to 07777"),
    **{owner: {"id": int, "name": str} for owner in ("user", "group")},
}
_CONTENTS = {
    "source": _Rule("a URL, such as data:;base64,...", _is_source),
    "compression": _one_of("", "gzip"),
}
_UNIT = r".+\.(service|socket|device|mount|automount|swap|target|path|timer|snapshot|slice|scope)"
_IGNITION = {
    "ignition!": {"version!": _text('"2.2.0", or "3.0.0" to "3.5.0"', r"2\.2\.0|3\.[0-5]\.0")},
    "passwd": {"users": [{"name!": str, "sshAuthorizedKeys": [str], "passwordHash": str}]},
    "storage": {
        "files": [_NODE | {"contents": _CONTENTS}],
        "directories": [_NODE],
        "links": [_NODE | {"target!": str, "hard": bool}],
    },
    "systemd": {
        "units": [
            {
                "name!": _text("a unit's name, such as my.service", _UNIT),
                "enabled": bool,
                "mask": bool,
                "contents": str,
                "dropins": [{"name!": _text("a name that ends in .conf", r".+\.conf"), "contents": str}],
            }
        ]
    },
}
_KUBELET: Json = {
    field: shape
    for shape, fields in (
        (str, "apiVersion kind containerLogMaxSize cpuManagerPolicy memoryManagerPolicy reservedSystemCPUs"),
        (str, "tlsMinVersion topologyManagerPolicy topologyManagerScope"),
        (bool, "cpuCFSQuota failSwapOn protectKernelDefaults serializeImagePulls"),
        (
            _INT32,
            "containerLogMaxFiles eventRecordQPS imageGCHighThresholdPercent imageGCLowThresholdPercent",
        ),
        (_INT32, "kubeAPIBurst kubeAPIQPS maxPods podsPerCore registryBurst registryPullQPS"),
        (int, "podPidsLimit"),
        (_LABELS, "cpuManagerPolicyOptions evictionHard evictionSoft evictionSoftGracePeriod kubeReserved"),
        (_LABELS, "systemReserved topologyManagerPolicyOptions"),
        ([str], "allowedUnsafeSysctls tlsCipherSuites"),
        (_DURATION, "cpuManagerReconcilePeriod evictionPressureTransitionPeriod imageMinimumGCAge"),
        (_DURATION, "nodeStatusReportFrequency nodeStatusUpdateFrequency"),
        (_DURATION, "shutdownGracePeriod shutdownGracePeriodCriticalPods"),
        (_UNSET, "cgroupDriver clusterDNS clusterDomain featureGates staticPodPath"),
    )
    for field in fields.split()
}
_MATCH = {"label!": str, "value": str, "type": _one_of("node", "pod"), "match": [dict]}
_SPECS: dict[str, Json] = {
    "ContainerRuntimeConfig": {
        "machineConfigPoolSelector": _SELECTOR,
        "containerRuntimeConfig!": {
            "defaultRuntime": _one_of("", "crun", "runc"),
            "logLevel": _one_of("", "fatal", "panic", "error", "warn", "info", "debug", "trace"),
            "logSizeMax": _Rule("a quantity above 8Ki", _is_log_size),
            "overlaySize": _QUANTITY,
            "pidsLimit": _Rule(
                "0, or 20 or more", lambda value: value == 0 or _between(20, 2**63).holds(value)
            ),
        },
    },
    "ImageContentSourcePolicy": {"repositoryDigestMirrors": _MIRRORS},
    "ImageDigestMirrorSet": {"imageDigestMirrors": _MIRRORS},
    "ImageTagMirrorSet": {"imageTagMirrors": _MIRRORS},
    "KubeletConfig": {
        "machineConfigPoolSelector": _SELECTOR,
        "autoSizingReserved": bool,
        "logLevel": _between(1, 10),
        # This one is read as YAML, which takes a number for text.
        "kubeletConfig": {field: dict if shape is _LABELS else shape for field, shape in _KUBELET.items()},
        "tlsSecurityProfile": {"type": str, "custom": {"ciphers": [str], "minTLSVersion": str}},
    },
    "MachineConfig": {
        "config": _IGNITION,
        "extensions": [str],
        "fips": bool,
        "kernelArguments": [str],
        "kernelType": _one_of("", "default", "realtime", "64k-pages"),
        "osImageURL": str,
    },
    "MachineConfigPool": {
        "machineConfigSelector": _SELECTOR,
        "nodeSelector": _SELECTOR,
        "maxUnavailable": _Rule("a number or a percentage", lambda value: type(value) in (int, str)),
        "paused": bool,
    },
    "PerformanceProfile": {
        "additionalKernelArgs": [str],
        "cpu!": {
            "isolated!": _CPUS,
            "reserved!": _CPUS,
            "offlined": str,
            "shared": str,
            "balanceIsolated": bool,
        },
        "globallyDisableIrqLoadBalancing": bool,
        "hardwareTuning": {"*": int},
        "hugepages": {"defaultHugepagesSize": str, "pages": [{"count": _INT32, "node": _INT32, "size": str}]},
        "kernelPageSize": str,
        "machineConfigLabel": _LABELS,
        "machineConfigPoolSelector": _LABELS,
        "net": {"userLevelNetworking": bool, "devices": [_LABELS]},
        "nodeSelector!": _LABELS,
        "numa": {"topologyPolicy": str},
        "realTimeKernel": {"enabled": bool},
        "workloadHints": {"*": bool},
    },
    "Tuned": {
        "profile": [{"name!": str, "data!": str}],
        "recommend": [
            {
                "priority!": _INT32,
                "profile!": str,
                "machineConfigLabels": _LABELS,
                "match": [_MATCH],
                "operand": dict,
            }
        ],
    },
}
_VERSIONS = {"ImageContentSourcePolicy": "v1alpha1", "PerformanceProfile": "v2"}
_EXTENSIONS = ("ipsec", "kerberos", "kernel-devel", "sandboxed-containers", "sysstat", "usbguard", "wasm")
_KUBELET_ANNOTATION = ("metadata", "annotations", "kubeletconfig.experimental")
_SPELLING = ("ignition", "filesystem", "overwrite")
_TYPES = {str: "text", bool: "true or false", int: "a whole number", dict: "a mapping", list: "a list"}


def faults(obj: Json) -> Iterator[Problem]:
    """What the render would fail on. Values are not quoted, as a file's may be secret."""
    yield from _unlike(_SPECS[obj["kind"]], obj.get("spec") or {}, ("spec",))
    spec = mapping_at(obj, "spec")
    hints = mapping_at(spec, "workloadHints")
    if hints.get("highPowerConsumption") and hints.get("perPodPowerManagement"):
        yield ("spec", "workloadHints"), "highPowerConsumption and perPodPowerManagement exclude each other"
    if spec.get("autoSizingReserved") and dig(spec, "kubeletConfig", "systemReserved"):
        yield ("spec", "autoSizingReserved"), "autoSizingReserved and systemReserved exclude each other"
    if obj["kind"] == "PerformanceProfile":
        yield from _unlike(_KUBELET, _kubelet_settings(obj), _KUBELET_ANNOTATION)
    if text_at(spec, "config", "ignition", "version").startswith("3."):
        for section, field, key in (("storage", "files", "path"), ("systemd", "units", "name")):
            names = Counter(text_at(entry, key) for entry in entries_at(spec, "config", section, field))
            for name in (name for name, count in names.items() if count > 1):
                yield ("spec", "config", section, field), f"spec.config has {name} twice"


def doubt(obj: Json) -> str:
    """Why the render might fail on an object that has no known fault. Empty if there is no such reason."""
    kind = obj["kind"]
    if not obj["apiVersion"].endswith(f"/{(version := _VERSIONS.get(kind, 'v1'))}"):
        return f"the installer renders only {version}"
    if unknown := mapping_at(_kubelet_settings(obj)).keys() - _KUBELET.keys():
        return f"bundle cannot check the kubelet's setting {min(unknown)}"
    extensions = dig(obj, "spec", "extensions")
    if isinstance(extensions, list) and (unknown := set(map(str, extensions)).difference(_EXTENSIONS)):
        return f"the installer may not know the extension {min(unknown)}"
    return ""


def effect(spec: Any) -> Any:
    """A MachineConfig's spec, less what only tells how its Ignition is spelt."""
    if isinstance(spec, list):
        return list(map(effect, spec))
    if isinstance(spec, dict):
        return {key: effect(value) for key, value in spec.items() if key not in _SPELLING and value != {}}
    return spec if (data := _data_in(spec)) is None else data


def _kubelet_settings(obj: Json) -> Any:
    if obj["kind"] != "PerformanceProfile":
        return dig(obj, "spec", "kubeletConfig")
    text = text_at(obj, *_KUBELET_ANNOTATION)
    try:
        return json.loads(text or "{}")
    except (ValueError, RecursionError):
        return text


def _unlike(shape: Any, value: Any, path: FieldPath) -> Iterator[Problem]:
    wanted = type(shape) if isinstance(shape, dict | list) else shape
    if isinstance(shape, _Rule):
        if not shape.holds(value):
            yield path, f"{format_path(path)} must be {shape.wanted}"
    elif type(value) is not wanted:
        yield path, f"{format_path(path)} must be {_TYPES[wanted]}, not {type_name(value)}"
    elif isinstance(shape, list):
        for index, entry in enumerate(value):
            yield from _unlike(shape[0], entry, (*path, index))
    elif isinstance(shape, dict) and isinstance(value, dict):
        for field, inner in shape.items():
            for key in value if field == "*" else [field.removesuffix("!")]:
                if value.get(key) is not None and not (value[key] == {} and inner is _IGNITION):
                    yield from _unlike(inner, value[key], (*path, key))
                elif field.endswith("!"):
                    yield (*path, key), f"{format_path((*path, key))} is required"
