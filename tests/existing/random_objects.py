"""Seeded random objects: built-in kinds from recipes, and custom resources from their CRD's schema."""

import base64
import re

from tests.lab import objects as o

WORDS = ("a", "b", "c")
TEXTS = (*WORDS, "1", "a.b", "a/b", "1h", "1Gi", "0-1", "10.0.0.0/8", "10.0.0.1", "https://a.b", "a.b/c:d")
FORMATS = {"date-time": "2024-01-01T00:00:00Z", "byte": "YQ==", "duration": "1h0m0s"}


class Dice:
    def __init__(self, random):
        self.random, self.pick = random, lambda *choices: random.choice(choices)

    def some(self, **fields):
        return {key: value for key, value in fields.items() if self.random.random() < 0.5}

    def words(self):
        return self.random.sample(WORDS, self.random.randint(1, 2))

    def each(self, make):
        return [make(word) for word in self.words()]

    def texts(self, *values):
        return {word: self.pick(*values or WORDS) for word in self.words()}

    def number(self):
        return self.random.randint(1, 3)

    def part(self, value):
        """Some of its fields. An entry of a list stays whole."""
        if not isinstance(value, dict) or not value:
            return value
        keys = [key for key in value if self.random.random() < 0.6] or [self.pick(*value)]
        return {key: self.part(value[key]) for key in keys}

    def selector(self):
        expressions = self.each(lambda key: {"key": key, "operator": "In", "values": self.words()})
        return {"matchLabels": self.texts()} | self.some(matchExpressions=expressions)

    def container(self, name):
        ports = self.each(lambda word: {"containerPort": ord(word)} | self.some(protocol="UDP"))
        return {"name": name, "image": f"app:{self.number()}"} | self.some(
            args=self.words(),
            env=self.each(lambda word: {"name": word, "value": self.pick("<&>", "\U0001f600", "1")}),
            ports=ports,
            resources={"limits": self.some(memory=self.pick("1Gi", "2Gi")) | {"cpu": str(self.number())}},
            securityContext={"runAsUser": self.number() - 1},
        )

    def pod(self, **extra):
        terms = self.each(lambda key: {"matchExpressions": [{"key": key, "operator": "Exists"}]})
        required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
        spec = {"containers": self.each(self.container), **extra} | self.some(
            affinity={"nodeAffinity": required},
            nodeSelector=self.texts(),
            tolerations=self.each(lambda key: {"key": key, "operator": "Exists"}),
            volumes=self.each(lambda name: {"name": name, "configMap": {"name": self.pick(*WORDS)}}),
        )
        return {"metadata": {"labels": {"app": "x"}}, "spec": spec}

    def workload(self, **extra):
        spec = {"selector": {"matchLabels": {"app": "x"}}, "template": self.pod()}
        return {"spec": spec | self.some(minReadySeconds=self.number(), **extra)}

    def built_in(self):
        """The fields of one object of each kind."""
        rules = self.each(lambda word: o.rule("", word, "get") | self.some(resourceNames=self.words()))
        peers = self.each(lambda _: {"podSelector": self.selector()})
        ports = self.each(
            lambda word: {"name": word, "port": ord(word)} | self.some(targetPort=self.number())
        )
        job = {"spec": {"template": self.pod(restartPolicy="Never")}}
        secret = self.texts(*(base64.b64encode(word.encode()).decode() for word in WORDS))
        scaled = {"apiVersion": "apps/v1", "kind": "Deployment", "name": self.pick(*WORDS)}
        return {
            "v1 ConfigMap": {"data": self.texts("", "1", "1000m")}
            | self.some(immutable=self.pick(True, False)),
            "v1 Secret": {"data": secret},
            "v1 Service": {"spec": {"clusterIP": "None", "ports": ports} | self.some(selector=self.texts())},
            "v1 ServiceAccount": {"secrets": self.each(lambda name: {"name": name})}
            | self.some(
                imagePullSecrets=self.each(lambda name: {"name": name}),
                automountServiceAccountToken=self.pick(True, False),
            ),
            "v1 PodTemplate": {"template": self.pod()},
            "apps/v1 Deployment": self.workload(replicas=self.number() - 1),
            "apps/v1 DaemonSet": self.workload(),
            "apps/v1 StatefulSet": self.workload(serviceName=self.pick(*WORDS)),
            "batch/v1 CronJob": {"spec": {"schedule": f"{self.number()} * * * *", "jobTemplate": job}},
            "autoscaling/v2 HorizontalPodAutoscaler": {
                "spec": {"scaleTargetRef": scaled, "maxReplicas": 2 + self.number()}
                | self.some(minReplicas=self.number())
            },
            "policy/v1 PodDisruptionBudget": {
                "spec": {"selector": self.selector(), self.pick("minAvailable", "maxUnavailable"): 1}
            },
            "networking.k8s.io/v1 NetworkPolicy": {
                "spec": {"podSelector": self.selector()} | self.some(ingress=[{"from": peers}])
            },
            f"{o.RBAC}/v1 Role": {"rules": rules},
            f"{o.RBAC}/v1 RoleBinding": {
                "roleRef": {"apiGroup": o.RBAC, "kind": "Role", "name": self.pick("a", "a", "b")},
                "subjects": self.each(lambda name: {"kind": "User", "name": name}),
            },
        }

    def from_schema(self, schema, eagerness=0.6):
        """Only likely to be valid, as it knows no CEL. None if it finds no value."""
        kind = schema.get("type", "string")
        if enum := [value for value in schema.get("enum", ()) if value not in ("", None)]:
            return self.pick(*enum)
        if kind == "object":
            return self._mapping(schema, eagerness)
        if kind == "array":
            return self._list(schema, eagerness)
        if kind == "boolean":
            return self.pick(True, False)
        if kind in ("integer", "number"):
            return min(int(schema.get("minimum", 0)) + self.number(), int(schema.get("maximum", 2**30)))
        if schema.get("format") in FORMATS:
            return FORMATS[schema["format"]]
        fitting = [text for text in TEXTS if _fits(schema.get("pattern", ""), text)]
        return self.pick(*fitting[:3]) if fitting else None

    def _mapping(self, schema, eagerness):
        properties = schema.get("properties") or {}
        if not properties:
            inner = schema.get("additionalProperties")
            if inner or schema.get("x-kubernetes-preserve-unknown-fields"):
                properties = dict.fromkeys(self.words(), inner if isinstance(inner, dict) else {})
                eagerness = 1
        fields = {
            key: self.from_schema(inner, eagerness * 0.7)
            for key, inner in properties.items()
            if key in schema.get("required", ()) or self.random.random() < eagerness
        }
        return {key: value for key, value in fields.items() if value is not None} or None

    def _list(self, schema, eagerness):
        keys = schema.get("x-kubernetes-list-map-keys")
        made = (self.from_schema(schema["items"], eagerness) for _ in self.words())
        entries = {str([e.get(key) for key in keys] if keys else e): e for e in made if e is not None}
        return list(entries.values())[: schema.get("maxItems")] or None


def _fits(pattern, text):
    try:
        return re.search(pattern.replace("[[:", "[\\[:"), text)
    except re.error:  # Go's syntax
        return False
