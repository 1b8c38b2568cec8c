"""How memory and CPU grow with the payload and with the cluster. Each gives one round of figures, by name."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from random import Random

from tests.lab import objects as o
from tests.lab.bench.contenders import Run, ztp_apply
from tests.lab.bench.large_payloads import LARGE_PAYLOADS, REFUSED, tls_secret
from tests.lab.control_plane import ControlPlane
from tests.lab.site import Site
from tests.lab.stand_ins.install import Install
from tests.lab.stand_ins.olm import V1ALPHA1
from tests.lab.waiting import eventually

PATIENCE = 600
AWAITED = {"ztp-apply/wait": "ready"}


def start(plane, place, write, **env):
    (folder := plane.folder / o.unique("payload")).mkdir()
    write(folder)
    return Run(plane, ztp_apply, place.ns, ZTP_MANIFEST_DIR=folder, ZTP_GATE="none", **env)


def holding(objects):
    return lambda folder: (folder / "all.yaml").write_text(o.to_yaml(*objects))


def wait_until_waiting(run, count):
    eventually(lambda: run.log.read_bytes().count(b": waiting, ") >= count, patience=PATIENCE)


def large_payloads():
    results = {}
    for name, write in LARGE_PAYLOADS.items():
        with ControlPlane() as plane:
            place = Site(plane, None)
            plane.api.create(o.crd(place.group))
            run = start(plane, place, lambda folder, w=write, p=place: w(folder, p.ns, p.group))
            results[name] = [{"s": run.finish(code=1 if name in REFUSED else 0), "MiB": run.peak_mib}]
    return results


def tenfold():
    """Each of 200, then 2,000 objects goes through a wait, or none, and the run succeeds."""
    results = {}
    with ControlPlane() as plane:
        for scenario in (created_at_once, secrets_behind_a_namespace, awaited_until_ready, a_quota_each):
            few, many = (scenario(plane, Site(plane, None), count) for count in (200, 2000))
            results[scenario.__name__] = [
                {"CPU s": few.cpu, "tenfold CPU s": many.cpu, "ratio": many.cpu / few.cpu}
            ]
    return results


def created_at_once(plane, place, count):
    run = start(plane, place, holding([o.configmap(f"c{n}", place.ns) for n in range(count)]))
    run.finish()
    return run


def secrets_behind_a_namespace(plane, place, count):
    late, random = o.unique("late"), Random(0)
    run = start(plane, place, holding([tls_secret(f"s{n}", late, random) for n in range(count)]))
    wait_until_waiting(run, count)
    plane.api.create(o.namespace(late))
    run.finish()
    return run


def awaited_until_ready(plane, place, count):
    plane.api.create(o.crd(place.group))
    awaited = {"ztp-apply/wait": "condition=Up"}
    widgets = [o.widget(place.group, f"w{n}", place.ns, annotations=awaited) for n in range(count)]
    run = start(plane, place, holding(widgets))
    wait_until_waiting(run, count)
    for widget in widgets:
        plane.api.set_status(widget, {"conditions": [{"type": "Up", "status": "True"}]})
    run.finish()
    return run


def a_quota_each(plane, place, count):
    names = [f"{place.ns}-{n}" for n in range(count // 4)]
    homes = [
        (
            o.namespace(name),
            o.obj("v1", "ResourceQuota", "q", name),
            o.configmap("a", name),
            o.configmap("b", name),
        )
        for name in names
    ]
    run = start(plane, place, holding([obj for home in homes for obj in home]))
    run.finish()
    return run


def one_in_a_crowd():
    results = {}
    for crowd in (among_jobs, among_subscriptions, among_namespaces):
        with ControlPlane() as plane:
            Install(plane.api)
            for others in (0, 10_000):
                place = Site(plane, None)
                make, finish = crowd(plane.api, place.ns)
                with ThreadPoolExecutor(8) as pool:
                    list(pool.map(plane.api.create, (make(f"other-{n}") for n in range(others))))
                run = start(plane, place, holding([awaited := make(o.unique("own"), annotations=AWAITED)]))
                wait_until_waiting(run, 1)
                eventually(lambda run=run: any(event["verb"] == "watch" for event in run.requests()))
                finish(awaited, run)
                run.finish()
                results[f"{crowd.__name__}, {others:,}"] = [{"MiB": run.peak_mib, "CPU s": run.cpu}]
    return results


def among_jobs(api, namespace):
    def finish(task, _):
        conditions = [{"type": kind, "status": "True"} for kind in ("SuccessCriteriaMet", "Complete")]
        times = dict.fromkeys(["startTime", "completionTime"], "2026-01-01T00:00:00Z")
        api.set_status(task, times | {"conditions": conditions})

    return partial(o.batch_job, namespace=namespace), finish


def among_subscriptions(api, namespace):
    """The diagnosis holds every Subscription, so it gets to explain this one first."""

    def finish(subscription, run):
        eventually(lambda: b"OperatorGroupMissing" in run.log.read_bytes())
        name = subscription["metadata"]["name"]
        api.create(o.obj(V1ALPHA1, "ClusterServiceVersion", name, namespace, status={"phase": "Succeeded"}))
        api.set_status(subscription, {"installedCSV": name})

    return partial(o.subscription, namespace=namespace), finish


def among_namespaces(api, _):
    def make(name, annotations=None):
        return o.namespace(name, annotations=annotations and {"ztp-apply/on-missing": "wait"})

    return make, lambda awaited, _: api.create(o.namespace(awaited["metadata"]["name"]))
