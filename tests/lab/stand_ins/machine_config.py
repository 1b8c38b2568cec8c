"""A stand-in machine config operator, with the part of the node tuning operator that feeds it.

Like the real one, it leaves a pool saying Updated=True for a while after a MachineConfig has changed, and
after a failed render. While a KubeletConfig of a pool is refused or unread, it renders nothing for that pool.
"""

import hashlib
import json
import threading
import time
from dataclasses import dataclass
from functools import partial

import urllib3

from tests.lab import objects as o
from tests.lab.api import ApiError

GROUP = "machineconfiguration.openshift.io"
V1, PERFORMANCE = f"{GROUP}/v1", "performance.openshift.io/v2"
ROLE = f"{GROUP}/role"
KINDS = {
    "MachineConfigPool": V1,
    "MachineConfig": V1,
    "KubeletConfig": V1,
    "ContainerRuntimeConfig": V1,
    "PerformanceProfile": PERFORMANCE,
}
_SUFFIXES = {"KubeletConfig": "kubelet", "ContainerRuntimeConfig": "containerruntime"}
BAD_KERNEL = "turbo"  # a kernelType that the render refuses
REFUSED = {"clusterDomain": "example.com"}  # in a KubeletConfig
_SINCE = "2026-01-01T00:00:00Z"


@dataclass(frozen=True)
class Delays:
    render: float = 5  # from a change of a MachineConfig to the pool's spec
    status: float = 5  # from the pool's spec to its status
    update: float = 1  # the nodes' reboot, which really takes minutes


QUICK = Delays(0.05, 0.05, 0.05)


def pool_label(role):
    return {f"pools.operator.{GROUP}/{role}": ""}


def pool(role, paused=False, **extra):
    spec = {"machineConfigSelector": {"matchLabels": {ROLE: role}}, "paused": paused}
    return o.obj(V1, "MachineConfigPool", role, labels=pool_label(role), spec=spec, **extra)


def machine_config(name, role, *kernel_arguments, **extra):
    spec = {"kernelArguments": list(kernel_arguments)}
    return o.obj(V1, "MachineConfig", name, labels={ROLE: role}, spec=spec, **extra)


def install_crds(api):
    """Schemaless ones, where the published ones are not there already."""
    for kind, api_version in KINDS.items():
        group, version = api_version.split("/")
        api.ensure(o.crd(group, kind, (version,), scope="Cluster"))


class StandInMachineConfig:
    """Clear `may_generate`, `may_render` or `may_update` to hold that step for as long as a test needs."""

    def __init__(self, api, delays=None, roles=("master", "worker")):
        """It makes the pools of `roles`, as updated ones, and looks after every pool."""
        self._api, self._delays, self._roles = api, delays or Delays(), roles
        self.may_generate, self.may_render, self.may_update = (threading.Event() for _ in range(3))
        self._stopped, self._changed = threading.Event(), threading.Event()
        self._due, self._errors = {}, []
        self.release()

    def __enter__(self):
        install_crds(self._api)
        for role in self._roles:
            self._api.ensure(machine_config(f"00-{role}", role))
            self._api.ensure(pool(role))
        self._generate()
        for role in self._roles:  # as the installer leaves them
            self._render(role)
            self._report(role, is_updated=True)
        for kind, api_version in KINDS.items():
            path = self._api.collection(api_version, kind)
            self._api.follow(path, lambda _: self._changed.set(), self._stopped)
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stopped.set()
        self._thread.join()
        assert not self._errors, self._errors

    def release(self):
        for gate in (self.may_generate, self.may_render, self.may_update):
            gate.set()
        self._changed.set()

    def is_settled(self, role):
        """The pool's nodes have all that its MachineConfigs say now."""
        live = self._api.get(pool(role))
        return live.get("status", {}).get("configuration") == self._configuration(live)

    def _run(self):
        while not self._stopped.wait(0.02):
            try:
                if self._changed.is_set():
                    self._changed.clear()
                    self._plan()
                for key, (due, gate, step) in list(self._due.items()):
                    if due <= time.monotonic() and (gate is None or gate.is_set()):
                        del self._due[key]
                        step()
                        self._changed.set()
            except (ApiError, urllib3.exceptions.HTTPError) as error:
                if getattr(error, "status", 500) in (400, 422):
                    self._errors.append(error)
                self._changed.set()

    def _after(self, key, delay, gate, step):
        self._due.setdefault(key, (time.monotonic() + delay, gate, step))

    def _plan(self):
        if self._unobserved():
            self._after("generate", 0, self.may_generate, self._generate)
        for live in self._list("MachineConfigPool"):
            role, spec, status = live["metadata"]["name"], live["spec"], live.get("status", {})
            is_stale = spec.get("configuration") != self._configuration(live)
            if self._render_error(live) != _render_error_in(live):
                self._after(
                    (role, "status"), self._delays.render, self.may_render, partial(self._report, role)
                )
            elif is_stale and not (self._render_error(live) or self._is_blocked(role)):
                self._after(
                    (role, "render"), self._delays.render, self.may_render, partial(self._render, role)
                )
            if status.get("observedGeneration") != live["metadata"]["generation"]:
                self._after((role, "status"), self._delays.status, None, partial(self._report, role))
            elif status.get("configuration") != spec.get("configuration") and not spec.get("paused"):
                update = partial(self._update, role, live["metadata"]["generation"])
                self._after((role, "update"), self._delays.update, self.may_update, update)

    def _list(self, kind):
        return self._api.list(KINDS[kind], kind)

    def _configuration(self, live):
        picked = [
            c for c in self._list("MachineConfig") if _selects(live["spec"]["machineConfigSelector"], c)
        ]
        # An empty field renders to the same configuration as an absent one.
        content = [{k: v for k, v in c["spec"].items() if v} for c in picked]
        digest = hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:32]
        source = [{"apiVersion": V1, "kind": "MachineConfig", "name": c["metadata"]["name"]} for c in picked]
        return {"name": f"rendered-{live['metadata']['name']}-{digest}", "source": source}

    def _render_error(self, live):
        picked = (
            c for c in self._list("MachineConfig") if _selects(live["spec"]["machineConfigSelector"], c)
        )
        is_bad = any(config["spec"].get("kernelType") == BAD_KERNEL for config in picked)
        return f"Failed to render configuration: kernelType={BAD_KERNEL} is invalid" if is_bad else ""

    def _is_blocked(self, role):
        configs = (g for kind in _SUFFIXES for g in self._list(kind) if role in self._roles_of(g))
        return any(_is_refused(config) or not _is_observed(config) for config in configs)

    def _render(self, role):
        if (live := self._api.get(pool(role))) and not (self._render_error(live) or self._is_blocked(role)):
            path = f"{self._api.path(live)}?fieldManager=machine-config-controller"
            patch = {"spec": {"configuration": self._configuration(live)}}
            self._api.request("PATCH", path, patch, "application/merge-patch+json")

    def _update(self, role, generation):
        live = self._api.get(pool(role))
        if live and live["metadata"]["generation"] == generation:
            self._report(role, is_updated=True)

    def _report(self, role, is_updated=False):
        if not (live := self._api.get(pool(role))):
            return
        wanted, reached = (
            live["spec"].get("configuration", {}),
            live.get("status", {}).get("configuration", {}),
        )
        is_updated = bool(wanted) and (is_updated or wanted["name"] == reached.get("name"))
        is_updating = not is_updated and not live["spec"].get("paused")
        conditions = [
            _condition("Updated", is_updated),
            _condition("Updating", is_updating, f"All nodes are updating to {wanted.get('name')}"),
            _condition("RenderDegraded", bool(error := self._render_error(live)), error),
            _condition("Degraded", bool(error)),
        ]
        status = {
            "observedGeneration": live["metadata"]["generation"],
            "conditions": conditions,
            "machineCount": 1,
            "updatedMachineCount": int(is_updated),
            "unavailableMachineCount": int(is_updating),
            "degradedMachineCount": 0,
        }
        self._api.set_status(live, status | ({"configuration": wanted} if is_updated else {}))

    def _unobserved(self):
        """Generators whose MachineConfigs do not have their present spec."""
        made = {
            argument for c in self._list("MachineConfig") for argument in c["spec"].get("kernelArguments", [])
        }
        generators = (g for kind in ("PerformanceProfile", *_SUFFIXES) for g in self._list(kind))
        unread = (g for g in generators if not (_is_refused(g) and _is_observed(g)))
        return [g for g in unread if _fingerprint(g) not in made and self._roles_of(g)]

    def _roles_of(self, generator):
        selector = generator["spec"].get("machineConfigPoolSelector", {})
        if generator["kind"] == "PerformanceProfile":
            selector = {"matchLabels": selector}
        return [p["metadata"]["name"] for p in self._list("MachineConfigPool") if _selects(selector, p)]

    def _generate(self):
        for generator in self._unobserved():
            kind, metadata = generator["kind"], generator["metadata"]
            if kind in _SUFFIXES and not generator.get("status") and not _is_refused(generator):
                self._api.patch(generator, {"metadata": {"annotations": None}})
            for role in () if _is_refused(generator) else self._roles_of(generator):
                if kind == "PerformanceProfile":
                    self._api.ensure(machine_config(f"50-nto-{role}", role, "tuned"))
                    name = f"50-performance-{metadata['name']}"
                else:
                    name = f"99-{role}-generated-{_SUFFIXES[kind]}-{metadata['name']}"
                self._api.create(machine_config(name, role, _fingerprint(generator)))
            if kind == "PerformanceProfile":  # no observedGeneration, and Available before the reboot
                status = {"conditions": [_condition("Available", True), _condition("Degraded", False)]}
            else:
                refusal = _condition("Failure", False) | {
                    "message": "Error: clusterDomain is not allowed to be set"
                }
                latest = refusal if _is_refused(generator) else _condition("Success", True)
                status = {"observedGeneration": metadata["generation"], "conditions": [latest]}
            self._api.set_status(generator, status)


def _is_refused(generator):
    return REFUSED.items() <= generator["spec"].get("kubeletConfig", {}).items()


def _is_observed(generator):
    return generator.get("status", {}).get("observedGeneration") == generator["metadata"]["generation"]


def _render_error_in(live):
    conditions = live.get("status", {}).get("conditions", [])
    return "".join(c.get("message", "") for c in conditions if c["type"] == "RenderDegraded")


def _fingerprint(generator):
    return f"{generator['metadata']['uid']}={generator['metadata']['generation']}"


def _condition(kind, holds, message=""):
    return {
        "type": kind,
        "status": str(holds),
        "message": message if holds else "",
        "lastTransitionTime": _SINCE,
    }


def _selects(selector, obj):
    labels = obj["metadata"].get("labels", {})
    wanted = {key: [value] for key, value in selector.get("matchLabels", {}).items()}
    wanted |= {entry["key"]: entry["values"] for entry in selector.get("matchExpressions", [])}  # only In
    return bool(wanted) and all(labels.get(key) in values for key, values in wanted.items())
