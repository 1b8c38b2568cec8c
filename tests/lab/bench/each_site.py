"""`bundle --each-site` for a repository of 3,500 sites, against one call for each, and as a fleet grows."""

import copy
import shutil

from tests.lab import objects as o
from tests.lab.bench.contenders import Run
from tests.lab.control_plane import ControlPlane
from tests.lab.demo import IMAGE, REPOSITORY
from tests.lab.job import COMMAND
from tests.lab.site import SHARED_DATA
from tests.lab.stand_ins.profiles import read
from tests.tools.policies import cluster_instance, placed, policy

SITES = 3500
EXAMPLE_FILES = ("namespace", "placement", "policies", "values")
SAMPLE = 20  # single calls, whose time is scaled up to all the sites


def site_names(count):
    return [f"site-{number:04}" for number in range(count)]


def write_repository(folder, count):
    """Write a fleet in which every site has values of its own. Return the flags that its Policies need."""
    if SHARED_DATA.is_dir():
        ran = SHARED_DATA / "repos/ran"
        objects = read(ran / "policies.yaml", ran / "values.yaml")
        cluster = read(ran / "clusters.yaml")[0]
        flags = [
            "--exclude=ConfigMap/cluster-monitoring-config",
            "--exclude=SriovFecClusterConfig/fec-config",
        ]
    else:
        objects = read(*(REPOSITORY / f"policies/{name}.yaml" for name in EXAMPLE_FILES))
        cluster = read(REPOSITORY / "clusters/du-1.yaml")[-1]
        flags = []
    model = cluster["spec"]["clusterName"]
    names = site_names(count)
    for data in (obj["data"] for obj in objects if obj["kind"] == "ConfigMap"):
        for key, value in copy.copy(data).items():
            for number, name in enumerate(names if model in key else ()):
                data[key.replace(model, name)] = str(number + 1) if value.isdigit() else value
    (folder / "clusters").mkdir(parents=True)
    (folder / "policies.yaml").write_text(o.to_yaml(*objects))
    for name in names:
        (folder / f"clusters/{name}.yaml").write_text(o.to_yaml(cluster).replace(model, name))
    return flags


def write_policy_for_each_site(folder, count):
    """Write a fleet with one common Policy, and a Policy, a Placement and a binding for each site."""
    (folder / "clusters").mkdir(parents=True)
    objects = placed(policy(o.namespace("common"), name="common"), du="")
    for name in site_names(count):
        own = o.configmap("site", "common", data={"name": name})
        objects += placed(policy(own, name=name, wave="2"), sites=name)
        cluster = cluster_instance(name, {"du": "", "sites": name})
        (folder / f"clusters/{name}.yaml").write_text(o.to_yaml(cluster))
    (folder / "policies.yaml").write_text(o.to_yaml(*objects))


def measured(plane, folder, *arguments, code=0):
    command = [*COMMAND, "bundle", "--image", IMAGE, folder / "policies.yaml", *arguments]
    run = Run(plane, lambda *_: (command, {}))
    return {"s": run.finish(code), "MiB": run.peak_mib}


def whole_fleet(plane, folder, *arguments, code=0):
    places = ["--clusters", folder / "clusters", "--each-site", folder / "bundles"]
    return measured(plane, folder, *places, *arguments, code=code)


def each_site():
    """Measure a first run, a review of a new image for every site, and a call for each site."""
    with ControlPlane() as plane:
        folder = plane.folder / "fleet"
        flags = write_repository(folder, SITES)
        first = whole_fleet(plane, folder, *flags)
        assert len(list((folder / "bundles").iterdir())) == SITES + 1
        review = whole_fleet(plane, folder, *flags, "--check", "--image", IMAGE[:-4] + "1234", code=1)
        # Each call reads only its own cluster, which is the best that a script can do.
        calls = [
            measured(plane, folder, *flags, "--clusters", folder / f"clusters/{name}.yaml", "--site", name)
            for name in site_names(SAMPLE)
        ]
    one_by_one = {
        "s": sum(call["s"] for call in calls) * SITES / SAMPLE,
        "MiB": max(call["MiB"] for call in calls),
    }
    return {"ztp_apply": [first], "a call for each site": [one_by_one], "--check of a new image": [review]}


def policy_for_each_site():
    """Measure fleets of growing size. If growth is linear, the time for a site does not rise."""
    results = {}
    with ControlPlane() as plane:
        for count in (SITES // 10, SITES, 10_000):
            folder = plane.folder / "fleet"
            write_policy_for_each_site(folder, count)
            figures = whole_fleet(plane, folder)
            assert len(list((folder / "bundles").iterdir())) == count + 1
            results[f"{count:,} sites"] = [figures | {"ms a site": 1000 * figures["s"] / count}]
            shutil.rmtree(folder)
    return results


def past_the_limits():
    """Measure how soon a hub's input is refused."""
    inputs = {"600 MiB": b"#" * 600 * 2**20, "300,000 objects": b"---\nkind: Policy\n" * 300_000}
    results = {}
    with ControlPlane() as plane:
        folder = plane.folder / "fleet"
        write_policy_for_each_site(folder, 1)
        for name, data in inputs.items():
            (folder / "policies.yaml").write_bytes(data)
            results[name] = [whole_fleet(plane, folder, code=1)]
    return results
