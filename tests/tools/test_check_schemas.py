"""`check --crds`, with the real API server as the judge of what is valid."""

import json
import sys
from collections import Counter
from random import Random

import pytest

from tests.lab import objects as o
from tests.lab.api import ApiError
from tests.lab.waiting import eventually
from tests.tools.bundles import check
from tests.tools.policies import policy

PORT = {
    "type": "object",
    "required": ["name", "mode"],
    "properties": {"name": {"type": "string"}, "mode": {"type": "string", "default": "a"}},
}
ADDRESS = {"type": "string", "oneOf": [{"format": "ipv4"}, {"format": "ipv6"}]}
SCHEMA = o.spec_schema(
    {
        "numVfs": {"type": "integer", "minimum": 0, "exclusiveMinimum": True},
        "vlan": {"type": "integer", "maximum": 4096},
        "deviceType": {"type": "string", "enum": ["netdevice", "vfio-pci"]},
        "resource": {"type": "string", "pattern": r"^\w+$", "maxLength": 8},
        "posix": {"type": "string", "pattern": r"^[[:alpha:]]\p{L}*$"},
        "address": ADDRESS,
        "size": {"x-kubernetes-int-or-string": True, "anyOf": [{"type": "integer"}, {"type": "string"}]},
        "maybe": {"type": "string", "nullable": True},
        "ports": {"type": "array", "items": PORT, "minItems": 1},
        "byName": {"type": "object", "additionalProperties": PORT},
        "free": o.OPEN_SCHEMA | {"properties": {"typed": PORT}},
        "anything": {"x-kubernetes-preserve-unknown-fields": True},
        "embedded": {"type": "object", "x-kubernetes-embedded-resource": True, "properties": {"spec": PORT}},
    },
    required=["numVfs"],
)
ODDITIES = [
    None,
    "eight",
    "",
    "a",
    "::1",
    "10.0.0.1",
    "\u00e9",
    0,
    -1,
    1,
    5000,
    1.5,
    True,
    [],
    {},
    ["a"],
    [None],
    {"a": "b"},
]


@pytest.fixture
def findings(tmp_path):
    def of(*objects, crds=None):
        crds = [o.crd("a.b", schema=SCHEMA)] if crds is None else crds
        (tmp_path / "crds.json").write_text(json.dumps({"kind": "List", "items": crds}))
        (tmp_path / "in.yaml").write_text(o.to_yaml(*objects))
        return check(tmp_path / "in.yaml", [tmp_path / "crds.json"])[0]

    return of


@pytest.mark.parametrize(
    ("spec", "line", "code", "words"),
    [
        ({"numVfs": "eight"}, 7, "InvalidValue", "spec.numVfs must be a whole number, not text"),
        (
            {"numVfs": 8, "vlanID": 140},
            8,
            "UnknownField",
            "spec.vlanID is unknown, and the server would drop it; did you mean vlan?",
        ),
        ({"vlan": 1}, 6, "MissingField", "spec.numVfs is required"),
        ({"numVfs": None}, 7, "MissingField", "spec.numVfs is required"),
        ({"numVfs": 0}, 7, "InvalidValue", "must be above 0"),
        ({"numVfs": 1, "vlan": 4097}, 8, "InvalidValue", "must be at most 4096"),
        ({"numVfs": 1, "deviceType": "vfio"}, 8, "InvalidValue", 'one of "netdevice", "vfio-pci"'),
        ({"numVfs": 1, "deviceType": 1}, 8, "InvalidValue", "put it in quotes"),
        ({"numVfs": 1, "resource": "a-b"}, 8, "InvalidValue", "must match"),
        ({"numVfs": 1, "ports": [{"name": "a"}, {}]}, 10, "MissingField", "spec.ports[1].name is required"),
        ({"numVfs": 1, "free": {"x": 1, "typed": {"name": "a", "x": 1}}}, 12, "UnknownField", "free.typed.x"),
    ],
)
def test_a_mistake_is_an_error_at_its_line(findings, spec, line, code, words):
    (finding,) = findings(o.widget("a.b", "w", "ns", spec=spec))
    assert (finding.place.line, finding.level, finding.code) == (line, "error", code)
    assert words in finding.message


@pytest.mark.parametrize(
    "instruction", [{"ztp-apply/on-existing": "extend"}, {"ztp-apply/on-missing": "wait"}]
)
def test_a_partial_manifest_need_not_be_complete_but_must_be_right(findings, instruction):
    widget = o.widget("a.b", "w", "ns", annotations=instruction, spec={"vlan": "one"})
    assert [finding.code for finding in findings(widget)] == ["InvalidValue"]


def test_the_payloads_own_crd_wins_wherever_it_stands(findings):
    newer = o.crd("a.b", schema=o.spec_schema({"vlanID": {"type": "integer"}}))
    assert findings(o.widget("a.b", "w", "ns", spec={"vlanID": 1}), newer) == []


def test_in_a_policy_only_the_templates_are_not_judged(findings):
    template = '{{hub printf "%s/x" .ManagedClusterName hub}}'
    spec = {"numVfs": template, "vlanID": template, "vlan": "one"}
    secret = o.obj("v1", "Secret", template, "ns", data={"a": template})
    found = findings(policy(o.widget("a.b", template, "ns", spec=spec), secret))
    assert [finding.code for finding in found] == ["UnknownField", "InvalidValue"]


def test_a_crd_also_tells_the_versions_and_the_scope(findings):
    found = findings(o.obj("a.b/v2", "Widget", "w", "ns"), o.widget("a.b", "x", None, spec={"numVfs": 1}))
    assert [finding.code for finding in found] == ["VersionNotServed", "NamespaceRequired"]


def test_nothing_passes_unvalidated_in_silence(findings, monkeypatch):
    widget = o.widget("a.b", "w", "ns")
    said = [(f.level, f.code) for f in findings(widget, crds=[])]
    assert said == [("note", "NoSchema"), ("warning", "SchemasUnavailable")]
    monkeypatch.setitem(sys.modules, "jsonschema", None)
    (finding,) = findings(widget)
    assert (finding.level, "pip install '.[schemas]'" in finding.message) == ("error", True)


@pytest.mark.parametrize(
    "field",
    [None, "integer", {"minimum": "1"}, {"required": True}, {"type": ["a"]}, {"pattern": 1}, {"allOf": 1}],
)
def test_a_malformed_schema_is_no_crash(findings, field):
    found = findings(o.widget("a.b", "w", "ns"), o.crd("a.b", schema=o.spec_schema({"size": field})))
    assert {finding.code for finding in found} <= {"SchemasUnavailable"}


def test_the_du_profile_fits_the_published_crds(shared_data):
    policies = str(shared_data / "du-sno/site.policies.yaml")
    findings, payload = check(policies, crds=[str(shared_data / "crds")])
    assert ([f.code for f in findings], len(payload) > 30) == (["NoSchema"], True)


def sample(schema, random, slips):
    """A value that mostly fits the schema."""
    if random.random() < slips:
        return random.choice(ODDITIES)
    if "enum" in schema:
        return random.choice(schema["enum"])
    if schema.get("type") == "array":
        return [
            sample(schema["items"], random, slips)
            for _ in range(random.randint(schema.get("minItems", 0), 2 + schema.get("minItems", 0)))
        ]
    if schema.get("type") != "object":
        fitting = {"integer": [schema.get("minimum", 0) + 1], "number": [1, 1.5], "boolean": [True, False]}
        return random.choice(fitting.get(schema.get("type"), ["a", "1", "10.0.0.1"]))
    fields = schema.get("properties", {})
    chosen = [key for key in schema.get("required", []) if key in fields and random.random() > slips]
    chosen += random.sample(sorted(fields), min(3, len(fields)))
    value = {key: sample(fields[key], random, slips) for key in chosen}
    if isinstance(others := schema.get("additionalProperties"), dict) or random.random() < slips:
        value["other"] = sample(others if isinstance(others, dict) else {}, random, slips)
    if schema.get("x-kubernetes-embedded-resource"):
        value |= {"apiVersion": "v1", "kind": "A", "metadata": {"name": "a"}}
    return value


def without_cel(value):
    """So that the server refuses only for what a schema says, and accepts more."""
    if isinstance(value, dict):
        return {key: without_cel(entry) for key, entry in value.items() if key != "x-kubernetes-validations"}
    return list(map(without_cel, value)) if isinstance(value, list) else value


def verdicts(api, site, findings, schemas, each):
    """How often the server and `check` accept a sample. It fails if only the server does."""
    random, crds, samples = Random(0), [], []
    for index, schema in enumerate(schemas):
        crds.append(o.crd(site.group, f"Kind{index}x", schema=without_cel(schema)))
        api.request("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", crds[-1])
        for n in range(each):
            spec = sample(schema["properties"]["spec"], random, random.choice([0, 0.1, 0.2]))
            samples.append(o.obj(f"{site.group}/v1", f"Kind{index}x", f"n{n}", site.ns, spec=spec))
    eventually(
        lambda: all(api.serves(f"{site.group}/v1", crd["spec"]["names"]["kind"]) for crd in crds), "the CRDs"
    )
    schema_codes = ("InvalidValue", "MissingField", "UnknownField")
    refusals = {
        f.message.partition(":")[0]: f for f in findings(*samples, crds=crds) if f.code in schema_codes
    }
    tally = Counter()
    try:
        for obj in samples:
            refusal = refusals.get(f"{obj['kind']} {site.ns}/{obj['metadata']['name']}")
            try:
                collection = api.collection(obj["apiVersion"], obj["kind"], site.ns)
                api.request("POST", f"{collection}?dryRun=All&fieldValidation=Strict", obj)
            except ApiError as error:
                if error.status not in (400, 422):
                    raise
                tally["both refuse" if refusal else "only the server refuses"] += 1
            else:
                assert not refusal, obj
                tally["both accept"] += 1
    finally:
        for crd in crds:
            api.delete(crd)
    return tally


def test_it_never_refuses_what_the_server_accepts(api, site, findings):
    tally = verdicts(api, site, findings, [SCHEMA], 300)
    assert min(tally["both accept"], tally["both refuse"]) > 60


def test_nor_on_the_published_crds(api, site, findings, shared_data):
    paths = [
        path
        for folder in ("operators", "platform")
        for path in sorted((shared_data / "crds" / folder).rglob("*.yaml"))
    ]
    versions = [crd["spec"]["versions"][-1] for path in paths for crd in o.from_yaml(path.read_text())]
    specs = [version["schema"]["openAPIV3Schema"].get("properties", {}).get("spec") for version in versions]
    schemas = [{"type": "object", "properties": {"spec": spec}} for spec in specs if spec]
    tally = verdicts(api, site, findings, schemas, 15)
    assert min(tally["both accept"], tally["both refuse"]) > 60
