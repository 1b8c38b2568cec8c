"""`make bench`: the same work for each contender in turn, on the lab. docs/performance.md has the method."""

import argparse
import gzip
import os
import time
from collections import defaultdict
from datetime import datetime
from random import Random
from statistics import median

from tests.lab import objects as o
from tests.lab.bench import each_site as repository
from tests.lab.bench import fleet as hub
from tests.lab.bench import growth, ran
from tests.lab.bench.contenders import Run, aztp, kubectl_create, kubectl_loop, with_kubeconfig, ztp_apply
from tests.lab.control_plane import ControlPlane
from tests.lab.job import COMMAND
from tests.lab.site import SHARED_DATA, Site
from tests.lab.stand_ins.install import Install
from tests.lab.stand_ins.olm import StandInOlm
from tests.lab.stand_ins.profiles import made_up_profile, published_profile
from tests.lab.waiting import eventually

AZTP = [aztp] if os.environ.get("AZTP_BIN") else []


def report(title, results):
    """Medians, with each one's range. `results` maps a name to one dict of figures per round."""
    print(f"\n{title}")
    medians = {}
    for name, rounds in results.items():
        columns = {key: [figures[key] for figures in rounds] for key in rounds[0]}
        medians[name] = {key: median(values) for key, values in columns.items()}
        cells = (f"{key} {median(v):.4g} ({min(v):.4g}-{max(v):.4g})" for key, v in columns.items())
        print(f"  {name:34}{'   '.join(cells)}", flush=True)
    return medians


def ratios(medians, key):
    ours = medians["ztp_apply"][key]
    print(
        f"  ratio of {key}: "
        + ", ".join(f"{ours / m[key]:.3g} of {name}" for name, m in medians.items() if name != "ztp_apply")
    )


def resources(group, namespace, count):
    spec = {"description": "x" * 400, "ports": [{"name": f"port-{n}", "number": n} for n in range(4)]}
    return [o.widget(group, f"widget-{n}", namespace, spec=spec | {"index": n}) for n in range(count)]


def site(rounds, name="hub"):
    results, has_data = defaultdict(list), SHARED_DATA.is_dir()
    for number in range(rounds):
        for contender in (ztp_apply, kubectl_loop, *AZTP):
            profile = published_profile(SHARED_DATA, name) if has_data else made_up_profile()
            results[contender.__name__].append(one_site(contender, profile, Random(number)))
    medians = report(
        f"Site: the {name if has_data else 'made-up'} profile, {len(profile.objects)} objects", results
    )
    ratios(medians, "lost s")
    ratios(medians, "requests")


def whole_site(rounds):
    site(rounds, "full")


def ran_site(rounds):
    if not SHARED_DATA.is_dir():
        print("\nThe RAN reference is not in ../shared/data")
        return
    results = defaultdict(list)
    for number in range(rounds):
        for contender in (ztp_apply, ran.kubectl_script):
            results[contender.__name__].append(ran.one_site(contender, Random(number)))
    ratios(report("The RAN reference's single-node site", results), "lost s")


def one_site(contender, profile, rng):
    for package, delay in zip(profile.packages, (2, 4, 6, 7), strict=True):
        package.delay = delay + rng.random()  # so that no poller is always lucky, or always unlucky
    with ControlPlane() as plane:
        install = profile.prepare(plane.api)
        install.begin()
        install.packageserver("False")
        (manifests := plane.folder / "site.yaml").write_text(o.to_yaml(*profile.objects))
        with StandInOlm(plane.api, profile.packages, approves_manual_plans=True) as olm:
            run = Run(plane, contender, manifests=manifests, gated=True)
            time.sleep(5 + rng.random())
            opened_at = time.time()
            install.packageserver()
            run.finish()
        requests = run.requests()
    stored = (
        e
        for e in requests
        if e["responseStatus"]["code"] == 201 and e["objectRef"]["resource"] == "subscriptions"
    )
    to_subscriptions = (
        max(datetime.fromisoformat(e["stageTimestamp"]).timestamp() for e in stored) - opened_at
    )
    to_exit = run.ended_at - max(olm.crd_created_at.values())
    lost = {"lost s": to_subscriptions + to_exit, "gate s": to_subscriptions, "exit s": to_exit}
    return lost | {"requests": len(requests)} | own_cost(contender, run)


def own_cost(contender, run):
    if contender is kubectl_loop:
        return {}  # Only the loop's shell is seen.
    return {"CPU s": run.cpu, "MiB": run.peak_mib}


def bulk(rounds):
    results = defaultdict(list)
    with ControlPlane() as plane:
        Install(plane.api).open_gate()
        plane.api.create(o.crd("bulk.example.com"))
        time.sleep(3)  # past the hold on a new CRD
        for _ in range(rounds):
            for contender in (ztp_apply, with_kubeconfig, kubectl_create, kubectl_loop, *AZTP):
                place = Site(plane, None)
                place.payload(*(objects := resources("bulk.example.com", place.ns, 1000)))
                (manifests := plane.folder / "bulk.yaml").write_text(o.to_yaml(*objects))
                figures = one_bulk(plane, contender, place.ns, manifests)
                assert len(plane.api.list("bulk.example.com/v1", "Widget", place.ns)) == 1000
                results[contender.__name__].append(figures)
        medians = report("1,000 custom resources", results)
        ratios(medians, "s")
        ten_thousand = [behind_a_late_crd(plane) for _ in range(min(rounds, 1))]
    seconds = report("10,000 from a directory, behind a late CRD", {"ztp_apply": ten_thousand})["ztp_apply"][
        "s"
    ]
    print(f"  {seconds / medians['ztp_apply']['s']:.3g} times the 1,000")


def one_bulk(plane, contender, namespace, manifests):
    servers_cpu_before = plane.cpu_seconds()
    run = Run(plane, contender, namespace, manifests)
    figures = {"s": run.finish(), "servers' CPU s": plane.cpu_seconds() - servers_cpu_before}
    requests = run.requests()
    first_write = min(
        datetime.fromisoformat(event["requestReceivedTimestamp"]).timestamp()
        for event in requests
        if event["verb"] in ("create", "patch") and event["objectRef"]["resource"] == "widgets"
    )
    figures |= {"first write s": first_write - run.started_at, "requests": len(requests)}
    return figures | own_cost(contender, run)


def from_directory(plane, place, objects):
    (folder := plane.folder / place.ns).mkdir()
    for number, obj in enumerate(objects):
        (folder / f"{number:05}.yaml").write_text(o.to_yaml(obj))
    run = Run(plane, ztp_apply, place.ns, ZTP_MANIFEST_DIR=folder)
    eventually(lambda: run.log.read_bytes().count(b": waiting, ") >= len(objects))
    return run


def behind_a_late_crd(plane):
    place = Site(plane, None)
    run = from_directory(plane, place, resources(place.group, place.ns, 10_000))
    plane.api.create(o.crd(place.group))
    return {
        "s": run.finish(),
        "requests": len(run.requests()),
        "MiB": run.peak_mib,
        "threads": run.peak_threads,
    }


def idle(_rounds):
    results, minutes = {}, 3
    for count in (20, 600, 10_000):  # from 600 on, the safety-net timers fire at their highest rate
        with ControlPlane() as plane:
            Install(plane.api).open_gate()
            place = Site(plane, None)
            plane.api.create(o.subscription("stuck", place.ns))
            kinds = [o.widget(f"absent-{n % 10}.example.com", f"w{n}", place.ns) for n in range(count // 2)]
            run = from_directory(
                plane, place, kinds + [o.configmap(f"c{n}", f"absent-{n % 10}") for n in range(count // 2)]
            )
            time.sleep(15)
            cpu, position = run.cpu_seconds(), plane.audit_position()
            time.sleep(60 * minutes)
            share = (run.cpu_seconds() - cpu) / (60 * minutes)
            # A watch is logged when it starts and when it ends; only starts count.
            started = [
                e
                for e in run.requests(position)
                if datetime.fromisoformat(e["requestReceivedTimestamp"]).timestamp()
                > time.time() - 60 * minutes
            ]
            results[f"{count:,} waiting"] = [
                {"% of a core": 100 * share, "requests a minute": len(started) / minutes, "MiB": run.peak_mib}
            ]
    report("Waiting for absent kinds and namespaces", results)


def reactions(rounds):
    results = []
    with ControlPlane() as plane:
        for _ in range(rounds):
            place = Site(plane, None)
            place.payload(o.configmap("c", late := o.unique("late")), o.configmap("c", "never-there"))
            run = Run(plane, ztp_apply, place.ns)
            eventually(lambda run=run: b"NamespaceMissing" in run.log.read_bytes())
            plane.kill_server()
            time.sleep(20)
            plane.start_server()
            plane.api.create(o.namespace(late))
            back_at = time.time()
            eventually(lambda run=run: b": created" in run.log.read_bytes())
            resumed = time.time() - back_at
            with plane.frozen():
                signalled_at = time.time()
                run.process.terminate()
                run.finish(code=1)
            results.append(
                {
                    "resumed after a 20 s outage s": resumed,
                    "SIGTERM to exit, server frozen s": run.ended_at - signalled_at,
                }
            )
    report("Reactions", {"ztp_apply": results})


def refusals(rounds):
    head = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: c, namespace: ns}\n"
    inputs = {
        "bytes": b"#" * 2**26,
        "gzip bomb": gzip.compress(b"#" * 2**29),
        "objects": f"{head}---\n".encode() * 100_000,
        "nesting": f"{head}a: {'[' * 10**6}".encode(),
        "values": f"{head}a: [{'{},' * 10**7}]".encode(),
        "JSON values": ('{"a": [' + "{}," * 10**7 + "{}]}").encode(),
        "alias bomb": (
            head + "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))
        ).encode(),
    }
    results = defaultdict(list)
    with ControlPlane() as plane:
        for name, data in [*inputs.items()] * rounds:
            (path := plane.folder / "hostile.yaml").write_bytes(data)
            run = Run(plane, lambda *_, path=path: ([*COMMAND, "check", path], {}))
            results[name].append({"s": run.finish(code=1), "MiB": run.peak_mib})
    report("Refusing a payload past a limit", results)


def large(_rounds):
    report("Payloads near the limits", growth.large_payloads())


def tenfold(_rounds):
    report("Ten times a payload", growth.tenfold())


def crowd(_rounds):
    report("One awaited object, alone and among others of its kind", growth.one_in_a_crowd())


def fleet(rounds):
    ratios(report("A hub of 3,500 sites", hub.fleet(rounds)), "s")


def each_site(_rounds):
    medians = report("Bundles for 3,500 sites", repository.each_site())
    times = medians["a call for each site"]["s"] / medians["ztp_apply"]["s"]
    print(f"  a call for each takes {times:.3g} times as long")
    report("Bundles, with a Policy for each site", repository.policy_for_each_site())
    report("Refusing a hub's input past a limit", repository.past_the_limits())


def main():
    parts = {
        part.__name__: part
        for part in (
            site,
            whole_site,
            ran_site,
            bulk,
            large,
            tenfold,
            crowd,
            idle,
            reactions,
            refusals,
            each_site,
            fleet,
        )
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    for name in options.only:
        parts[name](options.rounds)


if __name__ == "__main__":
    main()
