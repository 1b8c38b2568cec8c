"""One run under seeded random faults, with the promise checked after it."""

import signal
import time
from collections import Counter
from random import Random

from tests.lab import objects as o
from tests.lab import proxy as faults
from tests.lab.site import Site

REQUEST_FAULTS = {
    "dropped request": faults.drop,
    "lost reply": faults.lose_reply,
    "truncated reply": faults.truncate,
    "200 in plain text": faults.plain(200, "hello"),
    "401": faults.refuse(401, "Unauthorized", "Unauthorized"),
    "403": faults.refuse(403, "Forbidden", 'it is forbidden: User "job" cannot do that'),
    "429": faults.plain(429, "Too many requests", retry_after=1),
    "500": faults.refuse(500, "InternalError", "etcdserver: leader changed"),
    "503": faults.plain(503, "unavailable", retry_after=5),
}
WATCH_FAULTS = {
    "410 in a watch": faults.watch_error(410, "Expired"),
    "504 in a watch": faults.watch_error(504, "Timeout"),
}
DISASTERS = {"none": 8, "cut connections": 3, "freeze": 2, "restart": 2, "kill -9": 3, "SIGTERM": 2}


def soak_once(plane, install, seed, tally):
    """The seed fixes the payload, the order of events and the fault rate; thread timing still varies."""
    rng, api, account = Random(seed), plane.api, plane.account()
    site, own, late = Site(plane, account), o.unique("own"), o.unique("late")
    definitions = o.crd(site.group), o.crd(site.group, "Gadget")
    named = [o.namespace(own), definitions[0], api.create(o.configmap("existing", site.ns))]
    for n in range(rng.randint(5, 40)):
        kind, namespace = rng.choice(["Widget", "Gadget", "ConfigMap"]), rng.choice([site.ns, own, late])
        custom = o.widget(site.group, f"o{n}", namespace) | {"kind": kind}
        named.append(o.configmap(f"o{n}", namespace) if kind == "ConfigMap" else custom)
    generated = o.obj("v1", "Secret", None) | {"metadata": {"generateName": "once-", "namespace": own}}
    is_hopeless = rng.random() < 0.15
    payload = [*named, generated, *[o.configmap("Invalid", site.ns)] * is_hopeless]
    rng.shuffle(payload)
    (disaster,) = rng.choices(list(DISASTERS), list(DISASTERS.values()))
    tally[f"disaster: {disaster}"] += 1

    def check(code):
        assert code in (0, 1), f"exit code {code}"
        if code == 0:
            assert not is_hopeless, "exit 0 with an invalid manifest"
            for obj in named:
                live = api.get(obj)
                assert live, f"exit 0 without {obj['metadata']}"
                assert obj["kind"] in ("Namespace", "CustomResourceDefinition") or all(
                    live.get(field) == obj.get(field) for field in ("spec", "data")
                )
            assert len(api.list("v1", "Secret", own)) == 1, "the generated name made a twin, or nothing"

    install.reset()
    install.begin()
    start = plane.audit_position()
    with faults.Proxy(plane) as proxy:
        proxy.choose = random_faults(Random(rng.random()), rng.choice([0.05, 0.15, 0.3]), tally)
        job = site.start_gated(via=proxy, ZTP_REJECT_TIMEOUT="0s", ZTP_MAX_WORKERS=rng.choice([1, 4, 16]))
        job.says("ztp-apply")
        events = [
            install.packageserver,
            lambda: site.payload(*payload),
            lambda: api.create(o.namespace(late)),
            lambda: api.create(definitions[1]),
        ]
        rng.shuffle(events)
        events.insert(rng.randint(1, 4), lambda: strike(disaster, plane, proxy, job))
        for event in events:
            event()
            time.sleep(rng.uniform(0, 0.3))  # part of the scenario, not a wait for anything
        code = job.wait()
    if disaster != "kill -9":
        check(code)
    if disaster in ("kill -9", "SIGTERM"):
        check(code := site.start_gated(ZTP_REJECT_TIMEOUT="0s").wait())
    assert code == is_hopeless, f"it gave up:\n{site.jobs[-1].log}"
    created = (
        e["objectRef"] for e in plane.requests_by(account, start) if e["responseStatus"]["code"] == 201
    )
    twice = [key for key, count in Counter((r["resource"], r["name"]) for r in created).items() if count > 1]
    assert not twice, f"created twice: {twice}"
    for definition in definitions:
        api.delete(definition)


def random_faults(rng, rate, tally):
    def choose(line):
        if rng.random() >= rate:
            return None
        name, fault = rng.choice(
            list((REQUEST_FAULTS | (WATCH_FAULTS if "watch=true" in line else {})).items())
        )
        tally[f"fault: {name}"] += 1
        return fault

    return choose


def strike(disaster, plane, proxy, job):
    if disaster == "cut connections":
        proxy.cut_connections()
    elif disaster == "freeze":
        with plane.frozen():
            time.sleep(1)
    elif disaster == "restart":
        plane.kill_server()
        plane.start_server()
    elif disaster != "none":
        job.process.send_signal(signal.SIGKILL if disaster == "kill -9" else signal.SIGTERM)
