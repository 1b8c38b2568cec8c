"""`bundle --each-site` for a repository of 3,500 sites, against one call for each."""

import copy

from tests.lab import objects as o
from tests.lab.bench.contenders import Run
from tests.lab.control_plane import ControlPlane
from tests.lab.demo import IMAGE, REPOSITORY
from tests.lab.job import COMMAND
from tests.lab.site import SHARED_DATA
from tests.lab.stand_ins.profiles import read

SITES = 3500
SAMPLE = 20  # single calls, whose time is scaled up to all the sites


def write_repository(folder):
    """Every site has values of its own. Returns the flags that the Policies need."""
    if SHARED_DATA.is_dir():
        ran = SHARED_DATA / "repos/ran"
        objects, cluster = read(ran / "policies.yaml", ran / "values.yaml"), read(ran / "clusters.yaml")[0]
        flags = [
            "--exclude=ConfigMap/cluster-monitoring-config",
            "--exclude=SriovFecClusterConfig/fec-config",
        ]
    else:
        objects, flags = read(*(REPOSITORY / "policies").iterdir()), []
        (cluster,) = read(REPOSITORY / "clusters/du-1.yaml")
    model, names = cluster["spec"]["clusterName"], [f"site-{number:04}" for number in range(SITES)]
    for data in (obj["data"] for obj in objects if obj["kind"] == "ConfigMap"):
        for key, value in copy.copy(data).items():
            for number, name in enumerate(names if model in key else ()):
                data[key.replace(model, name)] = str(number + 1) if value.isdigit() else value
    (folder / "policies.yaml").write_text(o.to_yaml(*objects))
    (folder / "clusters").mkdir()
    for name in names:
        (folder / f"clusters/{name}.yaml").write_text(o.to_yaml(cluster).replace(model, name))
    return flags


def each_site():
    with ControlPlane() as plane:
        folder = plane.folder
        flags = write_repository(folder)

        def bundle(*arguments):
            command = [*COMMAND, "bundle", "--image", IMAGE, *flags, folder / "policies.yaml", *arguments]
            run = Run(plane, lambda *_: (command, {}))
            return run.finish(), run.peak_mib

        seconds, memory = bundle("--clusters", folder / "clusters", "--each-site", folder / "bundles")
        assert len(list((folder / "bundles").iterdir())) == SITES + 1
        # Each call reads only its own cluster, which is the best that a script can do.
        names = [f"site-{number:04}" for number in range(SAMPLE)]
        calls = [bundle("--clusters", folder / f"clusters/{name}.yaml", "--site", name) for name in names]
    one_by_one = {"s": sum(s for s, _ in calls) * SITES / SAMPLE, "MiB": max(mib for _, mib in calls)}
    return {"ztp_apply": [{"s": seconds, "MiB": memory}], "a call for each site": [one_by_one]}
