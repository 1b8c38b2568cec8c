"""Checks a PerformanceProfile as the tuning operator's webhook does. The installer runs no webhook."""

import re
from collections.abc import Iterator
from itertools import combinations, product
from typing import Any

from ztp_apply.model.objects import Json, dig, entries_at, mapping_at, text_at
from ztp_apply.tools.shipping import shapes
from ztp_apply.tools.shipping.shapes import INT32, LABELS, Flaw, Required, Rule, SafeIf, matching, one_of

_CPU_SETS = ("reserved", "isolated", "offlined", "shared")
_MOST_CPUS = 8192
# The sizes of huge pages, by the architecture and the kernel's page size.
_HUGE_PAGES = {
    ("x86_64", "4k"): ("2M", "1G"),
    ("aarch64", "4k"): ("64k", "2M", "32M", "1G"),
    ("aarch64", "64k"): ("2M", "512M", "16G"),
}


def _cpu_ranges(text: Any) -> list[range] | None:
    """Return the ranges of a list of CPUs such as "0-1,32", or None if it is not one."""
    if not isinstance(text, str):
        return None
    ranges = []
    for part in text.split(",") if text else ():
        found = re.fullmatch(r"([0-9]{1,9})(?:-([0-9]{1,9}))?", part)
        cpus = range(int(found[1]), int(found[2] or found[1]) + 1) if found else None
        if not cpus or cpus.stop > _MOST_CPUS:
            return None
        ranges.append(cpus)
    return ranges


_CPU_LIST = 'a list of CPUs in quotes, such as "0-1,32-33"'
_SOME_CPUS = Required(Rule(_CPU_LIST, _cpu_ranges))
_ANY_CPUS = Rule(_CPU_LIST, lambda text: _cpu_ranges(text) is not None)
_ONE_LABEL = Rule("a mapping with one label", lambda value: LABELS.holds(value) and len(value) <= 1)
_PCI_ID = matching('hexadecimal text, such as "0x8086"', r"0x[0-9a-fA-F]{1,4}")
_FREQUENCY = Required(shapes.between(1, 2**31 - 1, "a frequency in kHz"))

SPEC: Json = {
    "additionalKernelArgs": [SafeIf(str, matching("one plain argument", r"[-\w.,:=/+@]+"))],
    "cpu": Required(
        {
            "isolated": _SOME_CPUS,
            "reserved": _SOME_CPUS,
            "offlined": _ANY_CPUS,
            "shared": _ANY_CPUS,
            "balanceIsolated": bool,
        }
    ),
    "globallyDisableIrqLoadBalancing": bool,
    "hardwareTuning": {"isolatedCpuFreq": _FREQUENCY, "reservedCpuFreq": _FREQUENCY},
    "hugepages": {
        "defaultHugepagesSize": str,
        "pages": [{"count": INT32, "node": INT32, "size": Required(str)}],
    },
    "kernelPageSize": one_of("4k", "64k"),
    "machineConfigLabel": _ONE_LABEL,
    "machineConfigPoolSelector": _ONE_LABEL,
    "net": {
        "userLevelNetworking": bool,
        "devices": [{"interfaceName": matching("a name", r".+"), "vendorID": _PCI_ID, "deviceID": _PCI_ID}],
    },
    "nodeSelector": Required(_ONE_LABEL),
    "numa": {"topologyPolicy": one_of("none", "best-effort", "restricted", "single-numa-node")},
    "realTimeKernel": {"enabled": bool},
    "workloadHints": {
        "highPowerConsumption": bool,
        "mixedCpus": SafeIf(bool, Rule("false", lambda value: not value)),  # It needs a feature gate.
        "perPodPowerManagement": bool,
        "realTime": bool,
    },
}


def flaws_between_fields(spec: Json, architecture: str) -> Iterator[Flaw]:
    """Yield what the webhook refuses in a spec of the right shape. The architecture may be unknown."""
    yield from _overlaps(mapping_at(spec, "cpu"))
    yield from _page_flaws(spec, architecture)
    yield from _hint_flaws(spec)
    can_be_derived = any("/" in key for key in mapping_at(spec, "nodeSelector"))
    if not can_be_derived and None in (spec.get("machineConfigLabel"), spec.get("machineConfigPoolSelector")):
        yield shapes.incomplete(
            ("spec", "nodeSelector"), "needs a key such as node-role.kubernetes.io/worker"
        )
    for index, device in enumerate(entries_at(spec, "net", "devices")):
        if device.get("deviceID") and not device.get("vendorID"):
            yield shapes.invalid(("spec", "net", "devices", index), "has a deviceID, and so needs a vendorID")


def _overlaps(cpu: Json) -> Iterator[Flaw]:
    for one, other in combinations(_CPU_SETS, 2):
        for ours, theirs in product(_cpu_ranges(cpu.get(one)) or (), _cpu_ranges(cpu.get(other)) or ()):
            first = max(ours.start, theirs.start)
            if first in ours and first in theirs:
                yield shapes.invalid(("spec", "cpu", one), f"and spec.cpu.{other} overlap, as in CPU {first}")
                break


def _page_flaws(spec: Json, architecture: str) -> Iterator[Flaw]:
    kernel_pages = text_at(spec, "kernelPageSize") or "4k"
    is_known = (architecture, "4k") in _HUGE_PAGES
    if is_known and (architecture, kernel_pages) not in _HUGE_PAGES:
        yield shapes.invalid(("spec", "kernelPageSize"), f"must be 4k on {architecture}")
        return
    if kernel_pages == "64k" and dig(spec, "realTimeKernel", "enabled"):
        yield shapes.invalid(("spec", "kernelPageSize"), "must be 4k with the real-time kernel")
    elif kernel_pages == "64k" and not is_known:
        yield shapes.unknown(("spec", "kernelPageSize"), "unless the cluster's cpuArchitecture is aarch64")

    at = ("spec", "hugepages")
    pages = entries_at(spec, "hugepages", "pages")
    default_size = dig(spec, "hugepages", "defaultHugepagesSize")
    if pages and default_size is None:
        yield shapes.incomplete((*at, "defaultHugepagesSize"), "is required, as there are pages")
    valid = _HUGE_PAGES[architecture if is_known else "aarch64", kernel_pages]
    size = SafeIf(one_of(*valid), one_of(*(valid if is_known else _HUGE_PAGES["x86_64", "4k"])))
    if default_size is not None:
        yield from shapes.flaws_of(default_size, size, (*at, "defaultHugepagesSize"))
    seen = set()
    for index, page in enumerate(pages):
        if page.get("size") is not None:
            yield from shapes.flaws_of(page["size"], size, (*at, "pages", index, "size"))
        identity = page.get("size"), page.get("node")
        if identity in seen:
            yield shapes.invalid((*at, "pages", index), "has the size and the node of an earlier entry")
        seen.add(identity)


def _hint_flaws(spec: Json) -> Iterator[Flaw]:
    at = ("spec", "workloadHints")
    hints = mapping_at(spec, "workloadHints")
    if hints.get("highPowerConsumption") and hints.get("perPodPowerManagement"):
        yield shapes.invalid(
            at, "has highPowerConsumption and perPodPowerManagement, which exclude each other"
        )
    if hints.get("realTime") is False and dig(spec, "realTimeKernel", "enabled"):
        yield shapes.invalid((*at, "realTime"), "must not be false with the real-time kernel")
    if hints.get("mixedCpus") and not dig(spec, "cpu", "shared"):
        yield shapes.incomplete(("spec", "cpu", "shared"), "is required with mixedCpus")
