"""A model of a cluster, of ACM and of TALM. A cluster maps the name of each ConfigMap to its data."""

import json
import random
from dataclasses import dataclass

from tests.tools.overrides import ENFORCED_ONCE, settings, wave_of
from tests.tools.policies import configuration, entry, policy

PLATFORMS_OWN = "df"  # A fresh cluster may have these ConfigMaps, with any data.


@dataclass
class ModelPolicy:
    name: str
    wave: int
    job_wave: int
    demands: list  # Each is a compliance type, a name and data.
    is_enforced_once: bool = False


def meets(cluster, compliance, name, data):
    if compliance == "mustnothave" or name not in cluster:
        return (compliance == "mustnothave") == (name not in cluster)
    return data == cluster[name] if compliance == "mustonlyhave" else data.items() <= cluster[name].items()


def enforced(cluster, compliance, name, data):
    others = {key: value for key, value in cluster.items() if key != name}
    kept = cluster.get(name, {}) if compliance == "musthave" else {}
    return others if compliance == "mustnothave" else others | {name: kept | data}


def after_talm(cluster, policies, has_status_in_time):
    """TALM skips each Policy that it knows to be Compliant at the import, and enforces the rest in order."""
    skipped = [p for p in policies if has_status_in_time and all(meets(cluster, *d) for d in p.demands)]
    for each in sorted(policies, key=lambda each: each.wave):
        for demand in [] if each in skipped else each.demands:
            cluster = enforced(cluster, *demand)
    return cluster


def possible_ends(cluster, policies, has_status_in_time):
    """Return each end that TALM can reach, however slowly any status travels or is renewed."""

    def is_compliant(each, state):
        return all(meets(state, *demand) for demand in each.demands)

    ends, visited = set(), set()

    def explore(now, waiting, seen_compliant, enforcing):
        # A Policy that has once been Compliant may still look so at its turn.
        seen_compliant |= {each.name for each in waiting if is_compliant(each, now)}
        key = json.dumps([now, len(waiting), sorted(seen_compliant), enforcing], sort_keys=True)
        if key in visited:
            return
        visited.add(key)
        for demand in enforcing:  # What is still enforced may be written again at any moment.
            explore(enforced(now, *demand), waiting, seen_compliant, enforcing)
        if not waiting:
            ends.add(json.dumps(now, sort_keys=True))
            return
        each, *rest = waiting
        if each.name in seen_compliant:
            explore(now, rest, seen_compliant, enforcing)
            # Or TALM orders it enforced, and goes on as it hears that old answer. The write comes later.
            explore(now, rest, seen_compliant, enforcing + each.demands)
        for demand in each.demands:
            now = enforced(now, *demand)
            seen_compliant |= {other.name for other in rest if is_compliant(other, now)}
        explore(now, rest, seen_compliant, enforcing + ([] if each.is_enforced_once else each.demands))

    needed = [each for each in policies if not (has_status_in_time and is_compliant(each, cluster))]
    explore(cluster, sorted(needed, key=lambda each: each.wave), frozenset(), [])
    return ends


def after_the_job(cluster, payload):
    compliances = {"extend": "musthave", "exact": "mustonlyhave", "delete": "mustnothave"}
    for obj in sorted(payload, key=wave_of):
        compliance = compliances[obj["metadata"]["annotations"]["ztp-apply/on-existing"]]
        cluster = enforced(cluster, compliance, obj["metadata"]["name"], obj.get("data"))
    return cluster


def random_site(seed):
    rng = random.Random(seed)
    names = "cdefgh"[: rng.randint(2, 6)]

    def data():
        return {key: rng.choice("12") for key in rng.sample("ab", rng.randint(1, 2))}

    def demands():
        compliances = ["musthave"] * 4 + ["mustonlyhave", "mustnothave"]
        return [(rng.choice(compliances), name, data()) for name in rng.sample(names, rng.randint(1, 2))]

    waves = list(range(1, rng.randint(3, 7)))
    job_waves = rng.sample(waves, len(waves)) if rng.random() < 0.2 else waves
    policies = [
        ModelPolicy(f"w{wave}", wave, job, demands()) for wave, job in zip(waves, job_waves, strict=True)
    ]
    excluded = [f"--exclude=Policy/{rng.choice(policies).name}"] if rng.random() < 0.2 else []
    fresh = {name: data() for name in names if name in PLATFORMS_OWN and rng.random() < 0.6}
    for each in policies:
        each.is_enforced_once = rng.random() < 0.8
        if rng.random() < 0.6:  # An object of its own keeps a Policy NonCompliant until its turn.
            each.demands.append(("musthave", f"only-{each.name}", {"a": "1"}))
    if rng.random() < 0.7:  # An unrelated first wave leaves something to ship before any override.
        policies.insert(0, ModelPolicy("w0", 0, 0, [("musthave", "first", {"a": "1"})]))
    return fresh, policies, excluded


def as_policy(model):
    entries = [
        entry(settings(name, "openshift-config" if name in PLATFORMS_OWN else "default", **data), compliance)
        for compliance, name, data in model.demands
    ]
    annotations = {"ztp-apply/wave": str(model.job_wave)} if model.job_wave != model.wave else {}
    spec = ENFORCED_ONCE if model.is_enforced_once else {}
    template = configuration(*entries, name=f"{model.name}-config", **spec)
    return policy(template, name=model.name, wave=str(model.wave), annotations=annotations)
