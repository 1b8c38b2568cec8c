"""Small, valid node configuration."""

from tests.lab import objects as o

MCO = "machineconfiguration.openshift.io"
ROLE = f"{MCO}/role"
TUNING = "openshift-cluster-node-tuning-operator"


def pool_selector(role):
    key = f"pools.operator.{MCO}/{role}"
    return {"matchLabels": {key: ""}}


def machine_config(name="99-kernel", role="master", **spec):
    spec = spec or {"kernelArguments": ["quiet"]}
    return o.obj(f"{MCO}/v1", "MachineConfig", name, labels={ROLE: role}, spec=spec)


def with_files(*files, version="3.2.0"):
    return machine_config(config={"ignition": {"version": version}, "storage": {"files": list(files)}})


def with_unit(contents, *files):
    config = with_files(*files)["spec"]["config"]
    return machine_config(
        config=config | {"systemd": {"units": [{"name": "a.service", "contents": contents}]}}
    )


def kubelet_config(name="pods", role="master", **settings):
    spec = {"machineConfigPoolSelector": pool_selector(role), "kubeletConfig": settings or {"maxPods": 500}}
    return o.obj(f"{MCO}/v1", "KubeletConfig", name, spec=spec)


def runtime_config(name="crun", role="master", **settings):
    settings = settings or {"defaultRuntime": "crun"}
    spec = {"machineConfigPoolSelector": pool_selector(role), "containerRuntimeConfig": settings}
    return o.obj(f"{MCO}/v1", "ContainerRuntimeConfig", name, spec=spec)


def profile(name="du", role="master", annotations=None, **spec):
    base = {
        "cpu": {"reserved": "0-1", "isolated": "2-7"},
        "nodeSelector": {f"node-role.kubernetes.io/{role}": ""},
    }
    spec = {key: value for key, value in (base | spec).items() if value is not None}
    return o.obj("performance.openshift.io/v2", "PerformanceProfile", name, None, annotations, spec=spec)


def pool(name="edge", roles=("worker", "edge"), **spec):
    base = {
        "machineConfigSelector": {
            "matchExpressions": [{"key": ROLE, "operator": "In", "values": list(roles)}]
        },
        "nodeSelector": {"matchLabels": {f"node-role.kubernetes.io/{name}": ""}},
    }
    return o.obj(
        f"{MCO}/v1", "MachineConfigPool", name, labels=pool_selector(name)["matchLabels"], spec=base | spec
    )


def tuned(role="master", include="openshift-node", namespace=TUNING):
    spec = {
        "profile": [{"name": "patch", "data": f"[main]\ninclude={include}\n"}],
        "recommend": [{"machineConfigLabels": {ROLE: role}, "priority": 19, "profile": "patch"}],
    }
    return o.obj("tuned.openshift.io/v1", "Tuned", "patch", namespace, spec=spec)


def mirror_set(name="mirror", source="registry.example.com/apps", **entry):
    mirrors = [{"source": source, "mirrors": ["mirror.example.com:5000/apps"]} | entry]
    return o.obj("config.openshift.io/v1", "ImageDigestMirrorSet", name, spec={"imageDigestMirrors": mirrors})
