"""What the installer's render makes of a set of manifests, each of which is valid by itself.

The render is stricter than a running cluster. It takes one KubeletConfig and one ContainerRuntimeConfig for
each pool, and it needs each pool among its manifests. It also gets objects that the installers make for
themselves. If two have one name, the first boot gets both and the cluster only one, and the node degrades.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from ztp_apply.model import matching
from ztp_apply.model.objects import Json, dig, entries_at, mapping_at, name_of, namespace_of, text_at

_ROLE = "machineconfiguration.openshift.io/role"
_TUNING_NAMESPACE = "openshift-cluster-node-tuning-operator"
_CONTROL_PLANE = ("node-role.kubernetes.io/master", "node-role.kubernetes.io/control-plane")
_PROFILE_INCLUDE = re.compile(r"(?m)(?:^\s*include\s*=|,)\s*openshift-node-performance-([\w.-]+)")
MIRROR_LISTS = ("imageDigestMirrors", "imageTagMirrors", "repositoryDigestMirrors")
# A disconnected install's own mirror set has these, and allows contacting them.
_RELEASE_SOURCES = (
    "quay.io/openshift-release-dev/ocp-release",
    "quay.io/openshift-release-dev/ocp-v4.0-art-dev",
)
_DEFAULT_POOLS = [
    {
        "kind": "MachineConfigPool",
        "metadata": {
            "name": role,
            "labels": {
                f"pools.operator.machineconfiguration.openshift.io/{role}": "",
                "machineconfiguration.openshift.io/mco-built-in": "",
            },
        },
        "spec": {
            "machineConfigSelector": {"matchLabels": {_ROLE: role}},
            "nodeSelector": {"matchLabels": {f"node-role.kubernetes.io/{role}": ""}},
        },
    }
    for role in ("master", "worker")
]
DEFAULT_POOLS = ("master", "worker")

_ROLE_NAME = "(master|worker|arbiter)"
# By kind, the names that are not the user's to create.
_NAMES_OF_THE_INSTALL = {
    "MachineConfig": (
        # The OpenShift installer makes these.
        rf"99-{_ROLE_NAME}-(ssh|fips|chrony|multipath|routes|disable-hyperthreading|enable-powersmt)",
        rf"99-(dual-stack|installer-ignition)-{_ROLE_NAME}",
        r"01-disk-setup-.+",
        # The assisted installer makes these, some of them for the operators that it can install.
        rf"50-{_ROLE_NAME}s-(chrony-configuration|iscsi-nic-reapply|enable-schedstats)",
        r"50-master-dnsmasq-configuration",
        rf"{_ROLE_NAME}-(tpm|tang).*",
        rf"99-assisted-installer-{_ROLE_NAME}-ssh",
        rf"99-amdgpu-module-blacklist-{_ROLE_NAME}",
        rf"99-openshift-machineconfig-{_ROLE_NAME}-psi-karg",
        # The machine config, tuning and network operators make these.
        rf"0[02]-{_ROLE_NAME}",
        r"01-.+-(container-runtime|kubelet|cpu-partitioning)",
        r"[0-9]{2}-.+-generated-.+",
        r"(rendered|10-prebuiltimage-osimageurl|50-nto|50-performance)-.+",
        r"50-.+-auto-sizing-disabled",
        rf"80-ipsec-{_ROLE_NAME}-extensions",
    ),
    "ImageContentSourcePolicy": (r"image-policy(-[0-9]+)?",),
    "ImageDigestMirrorSet": (r"image-digest-mirror(-[0-9]+)?",),
    "KubeletConfig": (r"performance-.+",),
    "MachineConfigPool": (_ROLE_NAME,),
    "Tuned": (r"default|rendered|openshift-node-performance-.+",),
}


def is_made_by_the_install(kind: str, name: str) -> bool:
    """Return True if an installer or one of the platform's operators may make an object of this name."""
    return any(re.fullmatch(pattern, name) for pattern in _NAMES_OF_THE_INSTALL.get(kind, ()))


def objections(objects: Sequence[Json], may_be_single_node: bool) -> list[str]:
    """Return each reason for which the render would fail on these manifests, or would misapply them."""
    own = [obj for obj in objects if obj.get("kind") == "MachineConfigPool"]
    pools = [*(pool for pool in _DEFAULT_POOLS if name_of(pool) not in map(name_of, own)), *own]
    found = [*_on_pools(objects, pools), *_on_mirrors(objects)]
    for tuned in (obj for obj in objects if obj.get("kind") == "Tuned"):
        found += _on_tuned(tuned, objects, may_be_single_node)
    return found


def needs(obj: Json, pool: Json) -> bool:
    """Return True if the node configuration is for this custom pool. One for all workers needs no pool."""
    if obj["kind"] == "MachineConfig":
        labels = mapping_at(obj, "metadata", "labels")
        is_default = labels.get(_ROLE) in DEFAULT_POOLS
        return not is_default and _picks(dig(pool, "spec", "machineConfigSelector"), labels)
    return bool(_pools_of(obj, [pool]))


def mirror_entries(obj: Json) -> list[Json]:
    """Return the entries of any of the three kinds of mirror set."""
    return [entry for field in MIRROR_LISTS for entry in entries_at(obj, "spec", field)]


def _picks(selector: object, labels: Json) -> bool:
    """Return True if the selector picks these labels. An empty one picks no pool and no MachineConfig."""
    return isinstance(selector, dict) and any(selector.values()) and matching.selects(selector, labels)


def _pools_of(obj: Json, pools: list[Json]) -> list[Json]:
    """Return the pools to which a KubeletConfig, ContainerRuntimeConfig or PerformanceProfile applies."""
    if obj.get("kind") == "PerformanceProfile":
        nodes = mapping_at(obj, "spec", "nodeSelector")
        # To the tuning operator, an empty selector picks every node.
        selectors = [(pool, dig(pool, "spec", "nodeSelector")) for pool in pools]
        return [pool for pool, each in selectors if isinstance(each, dict) and matching.selects(each, nodes)]
    selector = dig(obj, "spec", "machineConfigPoolSelector")
    return [pool for pool in pools if _picks(selector, mapping_at(pool, "metadata", "labels"))]


def _on_pools(objects: Sequence[Json], pools: list[Json]) -> Iterator[str]:
    """Yield the objections to an object that has no pool, or shares one with another of its kind."""
    for pool in pools:
        selector = dig(pool, "spec", "machineConfigSelector")
        if not any(_picks(selector, {_ROLE: role}) for role in DEFAULT_POOLS):
            yield f"the pool {name_of(pool)} does not select the workers' MachineConfigs"
    taken: dict[tuple[str, str], str] = {}
    for obj in objects:
        kind = text_at(obj, "kind")
        if kind not in ("ContainerRuntimeConfig", "KubeletConfig", "PerformanceProfile"):
            continue
        title = f"{kind} {name_of(obj)}"
        chosen = _pools_of(obj, pools)
        if kind == "PerformanceProfile" and len(chosen) > 1:
            yield f"several pools match the nodeSelector of {title}"
        elif kind == "PerformanceProfile" and chosen:
            # A profile becomes a KubeletConfig for the pools with these labels.
            labels = dig(obj, "spec", "machineConfigPoolSelector") or dig(chosen[0], "metadata", "labels")
            kubelet = {"spec": {"machineConfigPoolSelector": {"matchLabels": labels}}}
            kind = "KubeletConfig"
            chosen = _pools_of(kubelet, pools)
        if not chosen:
            yield f"the installer has no pool for {title}"
        for name in map(name_of, chosen):
            first = taken.setdefault((kind, name), title)
            if first != title:
                also = ", which counts as one" if first.startswith("PerformanceProfile") else ""
                yield f"the installer takes one {kind} for the pool {name}, and has {first}{also}"


def _on_mirrors(objects: Sequence[Json]) -> Iterator[str]:
    """Yield an objection for each source that one mirror set allows contacting and another forbids."""
    never_contacted = defaultdict(set, {source: {False} for source in _RELEASE_SOURCES})
    for entry in (entry for obj in objects for entry in mirror_entries(obj)):
        source = text_at(entry, "source")
        is_never = entry.get("mirrorSourcePolicy") == "NeverContactSource"
        never_contacted[source].add(is_never)
        if len(never_contacted[source]) > 1 or (is_never and source in (entry.get("mirrors") or ())):
            yield f"the installer's mirrors may disagree on the mirrorSourcePolicy of {source}"


def _on_tuned(tuned: Json, objects: Sequence[Json], may_be_single_node: bool) -> Iterator[str]:
    """Yield the objections to a Tuned. A single node's bootstrap applies its first recommendation."""
    title = f"Tuned {name_of(tuned)}"
    if namespace_of(tuned) != _TUNING_NAMESPACE:
        yield f"{title} is not in the namespace {_TUNING_NAMESPACE}"
    present = [name_of(obj) for obj in objects if obj.get("kind") == "PerformanceProfile"]
    for profile in entries_at(tuned, "spec", "profile"):
        for included in _PROFILE_INCLUDE.findall(text_at(profile, "data")):
            if not any(f"-{included}".endswith(f"-{name}") for name in present):
                yield f"{title} includes the PerformanceProfile {included}, which the installer does not get"
    recommended = [
        entry for entry in entries_at(tuned, "spec", "recommend") if type(entry.get("priority")) is int
    ]
    first = min(recommended, key=lambda entry: entry["priority"], default=None)
    if first and may_be_single_node:
        if not _is_for_the_control_plane(first):
            yield f"{title} is not for the control plane, but a single node's bootstrap would apply it"
        if first.get("profile") not in (each.get("name") for each in entries_at(tuned, "spec", "profile")):
            yield f"{title} recommends a profile that it does not define"


def _is_for_the_control_plane(recommendation: Json) -> bool:
    labels = mapping_at(recommendation, "machineConfigLabels")
    if labels:
        return labels == {_ROLE: "master"}
    matches = entries_at(recommendation, "match")
    return not matches or any(m.get("label") in _CONTROL_PLANE and not m.get("match") for m in matches)
