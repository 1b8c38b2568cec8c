"""A payload in the making: its manifests, what is to become of each, and what others do meanwhile."""

import json

from tests.lab import objects as o
from tests.lab.soak import bodies
from tests.lab.soak.judge import WAVE, Claim

DONE = ("Created", "AlreadyExists", "Merged", "FieldsDiffer", "NotCompared")  # right or wrong


def annotate(manifest, annotations):
    metadata = manifest["metadata"]
    return manifest | {"metadata": metadata | {"annotations": metadata.get("annotations", {}) | annotations}}


def instruct(manifest, **instructions):
    return annotate(manifest, {f"ztp-apply/{key.replace('_', '-')}": v for key, v in instructions.items()})


def store(api, obj):
    """`Api.create` sends a custom resource as YAML, in which the server refuses an escaped emoji."""
    if obj["kind"] != "Gizmo":
        return api.create(obj)
    return api.request("POST", api.collection(obj["apiVersion"], "Gizmo", obj["metadata"]["namespace"]), obj)


class Plan:
    """A script is a generator that plays somebody else on the cluster, and is given its `Api`.

    It yields {name: reasons}, to wait until those objects' rows have one of those reasons.
    """

    def __init__(self, rng, site, settings):
        self.rng, self.site, self.settings = rng, site, settings
        self.namespaces = [site.ns]  # those that exist sooner or later
        self.makers = list(bodies.ANY)
        self.owner = None
        self.scripts = []
        self.arrivals = []  # objects that somebody else creates at some time
        self.typos = []  # (claim, fields): what a draft of the payload has in place of that claim's own
        self._groups = []
        self._names = 0

    @property
    def claims(self):
        return [claim for group in self._groups for claim in group]

    @property
    def is_hopeless(self):
        return any(claim.state == "Failed" for claim in self.claims)

    def name(self, word):
        """Unique on the cluster, and no prefix of another."""
        self._names += 1
        return f"{word}-{self._names:02}-{self.site.ns}"

    def body(self, word, namespace=None, makers=None):
        namespace = namespace or self.rng.choice(self.namespaces)
        manifest = self.rng.choice(makers or self.makers)(self.rng, self.name(word), namespace)
        manifest["metadata"]["labels"] = bodies.labels(self.rng)
        is_custom = manifest["apiVersion"].partition("/")[0].endswith(".example.com")
        if is_custom or manifest["kind"] in ("Deployment", "DaemonSet"):  # no operator or pod runs here
            return instruct(manifest, wait="none")
        return manifest

    def create(self, *manifests, wave=None):
        self.add(*(Claim(manifest, "Created") for manifest in manifests), wave=wave)

    def add(self, *claims, wave=None):
        """These stay in this order, and in one wave."""
        if self.settings.get("ZTP_WAVES"):
            wave = self.rng.randint(0, 2) if wave is None else wave
            for claim in claims:
                claim.manifest = annotate(claim.manifest, {WAVE: str(wave)})
        self._groups.append(claims)

    def latch(self):
        """A claim that keeps the run waiting until a script creates its object."""
        body = o.configmap(self.name("latch"), self.site.ns)
        return Claim(instruct(body, on_missing="wait"), "Unchanged"), body

    def render(self):
        """The payload ConfigMap's data, with the groups shuffled into each other."""
        turns = [iterator for group in self._groups for iterator in [iter(group)] * len(group)]
        self.rng.shuffle(turns)
        data = {}
        for index, claim in enumerate(map(next, turns)):
            is_json = self.rng.random() < 0.3
            claim.source = f"object-{index:03}.{'json' if is_json else 'yaml'}"
            claim.owner = self.owner if self._may_own(claim.manifest) else None
            written = self._without_default_namespace(claim.manifest)
            data[claim.source] = json.dumps(written) if is_json else o.to_yaml(written)
        return data

    def draft_of(self, data):
        """The payload before its correction: with typos, in other files, and with a wait that never ends."""
        data = data | {claim.source: o.to_yaml(claim.manifest | fields) for claim, fields in self.typos}
        never = instruct(o.configmap(self.name("never"), self.site.ns), on_missing="wait", wave="9")
        return {f"draft-{key.partition('.')[0]}.yaml": text for key, text in data.items()} | {
            "z.yaml": o.to_yaml(never)
        }

    def _without_default_namespace(self, manifest):
        implied = "namespace", self.settings.get("ZTP_NAMESPACE")
        return manifest | {"metadata": dict(pair for pair in manifest["metadata"].items() if pair != implied)}

    def _may_own(self, manifest):
        if not self.owner or manifest["metadata"].get("name") == self.owner["metadata"]["name"]:
            return False
        return self.owner["metadata"].get("namespace") in (None, manifest["metadata"].get("namespace"))
