"""Policies that override each other from wave to wave, and their bundle for a hub."""

from tests.lab import objects as o
from tests.tools.bundles import Bundle, bundle
from tests.tools.policies import entry, policy

NOTHING_SHIPS = "no object to ship"
ENFORCED_ONCE = {"evaluationInterval": {"compliant": "never"}, "namespaceSelector": {}}


def settings(name="settings", namespace="default", **data):
    return o.configmap(name, namespace, data=data)


def gone(obj):
    return entry(obj, "mustnothave")


def in_waves(*waves):
    """Return a Policy `wN` for each wave N, from 1 on. Each also has an object of its own, to be seen by."""
    return [
        policy(*contents, settings(f"only-{number}", a="1"), name=f"w{number}", wave=str(number))
        for number, contents in enumerate(waves, start=1)
    ]


def bundled(tmp_path, objects, *arguments):
    (tmp_path / "in.yaml").write_text(o.to_yaml(*objects))
    ran = bundle("--site", "du-1", tmp_path / "in.yaml", *arguments)
    return ran, Bundle(o.from_yaml(ran.stdout.decode())[0]["data"]) if ran.code == 0 else None


def wave_of(obj):
    return int(obj["metadata"]["annotations"]["ztp-apply/wave"])


def waves_in(made):
    return sorted(set(map(wave_of, made.payload)))
