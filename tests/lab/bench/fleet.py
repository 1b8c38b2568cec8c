"""`ztp-apply fleet` on a hub of 3,500 sites, against `kubectl get` of the same ManifestWorks."""

import json
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

from tests.lab import hub
from tests.lab import objects as o
from tests.lab.bench.contenders import Run
from tests.lab.control_plane import ControlPlane
from tests.lab.job import COMMAND
from ztp_apply.tools.formats.manifest_work import manifest_work

SITES = 3500
OTHER_WORK_BYTES = 30_000


def ztp_apply(plane, account, *_):
    return [*COMMAND, "fleet", "--output=json"], {"KUBECONFIG": plane.kubeconfig(account.token)}


def kubectl_get(plane, account, *_):
    ours = ["manifestworks", "--all-namespaces", "--field-selector=metadata.name=ztp-apply-status"]
    return [*plane.kubectl_command(plane.kubeconfig(account.token)), "get", *ours, "--output=json"], {}


def add_site(api, number):
    name = f"site-{number:04}"
    reported = {"result": "Succeeded", "reason": "AllSucceeded", "message": "37 of 37 done (30 created)"}
    job = hub.job(completedAt=hub.timestamp(), ready=0)
    other = o.configmap("addon", "default", data={"blob": "x" * OTHER_WORK_BYTES})
    for obj in (
        o.namespace(name),
        hub.managed_cluster(name, labels={f"label-{n}": "value" for n in range(20)}),
        hub.cluster_deployment(name),
        hub.work(name, job=job, **reported) | manifest_work(name, "ztp-profile", "ztp-apply-status"),
        hub.work(name, "addon") | {"spec": {"workload": {"manifests": [other]}}},
    ):
        api.request("POST", api.collection(obj["apiVersion"], obj["kind"], name), obj)


def fleet(rounds):
    """One dict of figures per round, by contender."""
    results = defaultdict(list)
    with ControlPlane() as plane:
        for crd in hub.CRDS:
            # Without the status subresource, one request stores an object with its status.
            versions = [version | {"subresources": {}} for version in crd["spec"]["versions"]]
            plane.api.create(crd | {"spec": crd["spec"] | {"versions": versions}})
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda number: add_site(plane.api, number), range(SITES)))
        for _ in range(rounds):
            for contender, key in ((ztp_apply, "sites"), (kubectl_get, "items")):
                run = Run(plane, contender)
                results[contender.__name__].append({"s": run.finish(), "MiB": run.peak_mib})
                assert len(json.loads(run.log.read_bytes())[key]) == SITES
    return results
