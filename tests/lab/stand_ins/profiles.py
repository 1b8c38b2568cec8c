"""Whole sites: the published DU profiles, and one of the same shape that needs no outside data."""

from dataclasses import dataclass

from tests.lab import objects as o
from tests.lab.stand_ins.install import Install
from tests.lab.stand_ins.olm import Package


@dataclass(frozen=True)
class Profile:
    platform_crds: list
    preinstalled: list
    configmap: dict
    packages: list

    @property
    def objects(self):
        return [obj for text in self.configmap["data"].values() for obj in o.from_yaml(text)]

    def prepare(self, api):
        """A cluster as it is just before OLM comes up."""
        install = Install(api, self.platform_crds)
        for obj in sorted(
            [o.namespace("ztp-profile"), *self.preinstalled], key=lambda x: x["kind"] != "Namespace"
        ):
            api.create({key: value for key, value in obj.items() if key != "status"})
        api.create(self.configmap)
        return install


def read(*paths):
    return [obj for path in paths for obj in o.from_yaml(path.read_text())]


def published_profile(data, name):
    preinstalled = [
        o.namespace("openshift-monitoring"),
        o.namespace("openshift-cluster-node-tuning-operator"),
        o.obj("config.openshift.io/v1", "OperatorHub", "cluster", spec={}),
        o.obj("operator.openshift.io/v1", "Network", "cluster", spec={}),
        *(read(data / "du-sno/hub.preinstalled.yaml") if name == "hub" else []),
    ]
    (configmap,) = read(data / f"du-sno/{name}.configmap.yaml")
    packages = [
        Package(d.name, read(*sorted(d.iterdir()))) for d in sorted((data / "crds/operators").iterdir())
    ]
    return Profile(read(*(data / "crds/platform").iterdir()), preinstalled, configmap, packages)


def made_up_profile():
    """19 objects: four operators with two resources each, and three of the platform's kinds."""
    names = ["disks", "logs", "nics", "timing"]
    objects = [o.widget("platform.example.com", f"setting-{n}", None) for n in range(3)]
    for name in names:
        objects += [o.operator_group(name), o.subscription(name, name)]
        objects += [o.widget(f"{name}.example.com", f"config-{n}", name) for n in range(2)]
    data = {f"object-{n:02}.yaml": o.to_yaml(obj) for n, obj in enumerate(objects)}
    return Profile(
        [o.crd("platform.example.com", scope="Cluster")],
        [*map(o.namespace, names), o.catalog_source("lab")],
        o.configmap("ztp-post-provision", "ztp-profile", data=data),
        [Package(name, [o.crd(f"{name}.example.com")]) for name in names],
    )
