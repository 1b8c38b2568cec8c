"""Valid manifests with random content, in the form in which the server stores them."""

from base64 import b64encode

from tests.lab import objects as o

GIZMOS = "soak.example.com"  # a group that is there before any run
_TEXT, _NUMBER = {"type": "string"}, {"type": "integer"}
_PORT = {"type": "object", "required": ["name"], "properties": {"name": _TEXT, "number": _NUMBER}}
TYPED_SCHEMA = o.spec_schema(
    {
        "size": _NUMBER,
        "mode": _TEXT | {"default": "auto"},
        "tags": {"type": "array", "items": _TEXT},
        "limits": {"type": "object", "additionalProperties": _TEXT},
        "ports": {
            "type": "array",
            "items": _PORT,
            "x-kubernetes-list-type": "map",
            "x-kubernetes-list-map-keys": ["name"],
        },
    }
)
TYPED_SCHEMA["properties"]["status"] = o.OPEN_SCHEMA

_WORDS = ("alpha", "bravo", "delta", "eth0", "ptp4l", "du", "fronthaul", "vf")
_TEXTS = (
    *_WORDS,
    *("0644", "true", "2024-01-01", "0000:51:00.0", "52:54:00:12:34:56", "a: b # c", " padded ", "{x}"),
    *("two\nlines\n", 'a "quote" and a \\', "привет", "📡", "100%", "tab\there", "next\x85line"),
)


def texts(rng):
    return {key: rng.choice(_TEXTS) for key in rng.sample(_WORDS, rng.randint(1, 4))}


def labels(rng):
    return {f"example.com/{key}": rng.choice(_WORDS) for key in rng.sample(_WORDS, rng.randint(1, 3))}


def tree(rng, depth=3):
    return {key: _value(rng, depth - 1) for key in rng.sample(_WORDS, rng.randint(1, 3))}


def _value(rng, depth):
    if depth and rng.random() < 0.3:
        return tree(rng, depth)
    if depth and rng.random() < 0.3:
        return [_value(rng, depth - 1) for _ in range(rng.randint(0, 3))]
    return rng.choice([rng.choice(_TEXTS), rng.randint(-5, 5), 2**53 + 1, 0.25, True, False, "", {}])


def typed_spec(rng):
    ports = [{"name": name, "number": rng.randint(1, 9999)} for name in rng.sample(_WORDS, 2)]
    return {"size": rng.randint(1, 99), "tags": rng.sample(_WORDS, 2), "limits": texts(rng), "ports": ports}


def pod_spec(rng):
    def container(name):
        env = [{"name": key.upper(), "value": value} for key, value in texts(rng).items()]
        image = f"example.com/{name}:{rng.randint(1, 99)}"
        return {"name": name, "image": image, "env": env, "args": rng.sample(_WORDS, 2)}

    return {"containers": [container(name) for name in rng.sample(_WORDS, rng.randint(1, 2))]}


def gizmo(rng, name, ns):
    return o.obj(f"{GIZMOS}/v1", "Gizmo", name, ns, spec=typed_spec(rng))


def configmap(rng, name, ns):
    binary = {"blob": b64encode(rng.randbytes(20)).decode()}
    return o.configmap(name, ns, data=texts(rng), binaryData=binary)


def secret(rng, name, ns):
    data = {"key": b64encode(rng.randbytes(20)).decode()}
    return o.obj("v1", "Secret", name, ns, data=data, stringData={"password": rng.randbytes(8).hex()})


def service_account(rng, name, ns):
    return o.obj("v1", "ServiceAccount", name, ns, imagePullSecrets=[{"name": rng.choice(_WORDS)}])


def service(rng, name, ns):
    ports = [{"name": "main", "port": rng.randint(1, 9999), "targetPort": rng.choice(["http", 8080])}]
    return o.obj("v1", "Service", name, ns, spec={"selector": labels(rng), "ports": ports})


def role(rng, name, ns):
    rules = [o.rule("", resource, "get list") for resource in rng.sample(["pods", "events", "services"], 2)]
    return o.obj(f"{o.RBAC}/v1", "Role", name, ns, rules=rules)


def role_binding(rng, name, ns):
    subjects = [{"apiGroup": o.RBAC, "kind": "Group", "name": group} for group in rng.sample(_WORDS, 2)]
    role_ref = {"apiGroup": o.RBAC, "kind": "Role", "name": "reader"}
    return o.obj(f"{o.RBAC}/v1", "RoleBinding", name, ns, roleRef=role_ref, subjects=subjects)


def cluster_role(rng, name, ns):
    return o.obj(f"{o.RBAC}/v1", "ClusterRole", name, rules=role(rng, name, ns)["rules"])


def network_policy(rng, name, ns):
    ingress = [{"from": [{"ipBlock": {"cidr": f"10.{rng.randint(0, 255)}.0.0/16"}}]}]
    spec = {"podSelector": rng.choice([{}, {"matchLabels": labels(rng)}]), "ingress": ingress}
    return o.obj("networking.k8s.io/v1", "NetworkPolicy", name, ns, spec=spec)


def workload(rng, name, ns):
    kind, template = rng.choice(["Deployment", "DaemonSet"]), o.pod_template(name, **pod_spec(rng))
    return o.workload(kind, name, ns, {"template": template, "minReadySeconds": rng.randint(1, 99)})


def cron_job(rng, name, ns):
    job = {"spec": {"template": o.pod_template(name, restartPolicy="Never", **pod_spec(rng))}}
    spec = {"schedule": f"{rng.randint(0, 59)} * * * *", "jobTemplate": job}
    return o.obj("batch/v1", "CronJob", name, ns, spec=spec)


ANY = (
    *(configmap, secret, service_account, service, role, role_binding),
    *(cluster_role, network_policy, workload, cron_job, gizmo),
)
