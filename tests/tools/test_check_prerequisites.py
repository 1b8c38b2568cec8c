"""`check` says what would wait for ever."""

import json

import pytest

from tests.lab import objects as o
from tests.tools import node_configuration as n
from tests.tools.bundles import Repository, bundle, check, reference, run
from tests.tools.policies import cluster_instance, entry, placed, policy

PTP_CONFIG = o.obj("ptp.openshift.io/v1", "PtpConfig", "du", "ns", spec={"profile": []})
CONSOLE = o.obj("operator.openshift.io/v1", "Console", "cluster", spec={"managementState": "Removed"})
STORAGE = o.obj("operator.openshift.io/v1", "Storage", "cluster", spec={"logLevel": "Debug"})
HUB = o.obj("config.openshift.io/v1", "OperatorHub", "cluster", spec={"disableAllDefaultSources": True})
DEPLOYMENT = o.workload("Deployment", "web", "default")
FEW = {"baselineCapabilitySet": "None", "additionalEnabledCapabilities": ["OperatorLifecycleManager"]}


def operator(package, source="redhat-operators"):
    spec = {"name": package, "source": source, "sourceNamespace": "openshift-marketplace"}
    return [o.namespace("ns"), o.operator_group("ns"), o.subscription(package, "ns") | {"spec": spec}]


def catalog(name):
    return o.obj(
        "operators.coreos.com/v1alpha1", "CatalogSource", name, "openshift-marketplace", spec={"a": 1}
    )


def found(tmp_path, objects, crds=()):
    (tmp_path / "in.yaml").write_text(o.to_yaml(*objects))
    (tmp_path / "crds.yaml").write_text(o.to_yaml(*crds))
    findings, _ = check(tmp_path / "in.yaml", [tmp_path / "crds.yaml"] if crds else [])
    return [f"{finding.level} {finding.code}: {finding.message}" for finding in findings]


@pytest.mark.parametrize(
    ("objects", "start", "words"),
    [
        (
            [o.namespace("site-a"), o.configmap("c", "site-aa")],
            "warning NamespaceMissing",
            "did you mean site-a?",
        ),
        ([o.namespace("a"), o.configmap("c", "openshift-ptp")], "warning NamespaceMissing", "nothing makes"),
        ([policy(o.configmap("c", "ns"))], "warning NamespaceMissing", "nothing makes its namespace"),
        ([policy(o.namespace("ns"), PTP_CONFIG)], "warning KindNotServed", "ptp-operator would"),
        ([policy(*operator("a", "mirror"))], "warning CatalogMissing", "nothing makes the catalog"),
        ([*operator("sriov-fec"), PTP_CONFIG], "warning KindNotServed", "ptp-operator would"),
        ([catalog("mirror"), *operator("a", "miror")], "warning CatalogMissing", "/mirror?"),
        ([HUB, *operator("a")], "warning CatalogMissing", "the OperatorHub disables"),
        ([o.obj("policy/v1beta1", "PodSecurityPolicy", "p")], "error RemovedAPI", "Pod Security admission"),
        (
            [policy(entry(o.obj("config.openshift.io/v1", "Scheduler", "cluster"), "mustnothave"))],
            "error NeverDeleted",
            "set its fields instead",
        ),
        ([o.obj("v1", "ConfigMpa", "c", "ns")], "error UnknownKind", "did you mean ConfigMap?"),
        ([o.obj("app/v1", "Deployment", "d", "ns")], "error UnknownKind", "did you mean apps?"),
        (
            [policy(o.obj("apps/v1", "Deployment", "web", "default", spce={"a": 1}))],
            "error UnknownField",
            "spec?",
        ),
        ([policy(DEPLOYMENT | {"spec": {"tempalte": {"a": 1}}})], "error UnknownField", "mean template?"),
        (
            [policy(o.obj("storage.k8s.io/v1", "StorageClass", "a", parameters={}))],
            "warning MissingField",
            "prov",
        ),
    ],
)
def test_what_nothing_brings_is_found(tmp_path, objects, start, words):
    (finding,) = found(tmp_path, objects)
    assert (finding.startswith(start), words in finding) == (True, True), finding


@pytest.mark.parametrize(
    "objects",
    [
        [o.configmap("part-of-a-site", "ns"), PTP_CONFIG],
        [o.namespace("a"), o.configmap("c", "openshift-monitoring"), o.configmap("c", "kube-system")],
        [*operator("ptp-operator"), PTP_CONFIG],
        [*operator("unheard-of"), PTP_CONFIG],
        [*operator("sriov-fec"), o.crd("ptp.openshift.io", "PtpConfig"), PTP_CONFIG],
        [catalog("mirror"), *operator("a")],
        operator("a", "made-elsewhere"),
        [policy(o.namespace("{{hub .ManagedClusterName hub}}"), o.configmap("c", "du-1"))],
    ],
)
def test_what_something_else_may_bring_is_no_alarm(tmp_path, objects):
    assert found(tmp_path, objects) == []


def test_the_given_crds_tell_a_slip_from_a_kind_with_no_schema(tmp_path):
    objects = [PTP_CONFIG | {"kind": "PtpConfg"}, PTP_CONFIG | {"kind": "PtpOperatorConfig"}]
    slip, other = found(tmp_path, objects, [o.crd("ptp.openshift.io", "PtpConfig")])
    assert (slip.startswith("error UnknownKind"), slip.endswith("did you mean PtpConfig?")) == (True, True)
    assert other.startswith("note NoSchema")


def test_an_object_in_a_policy_must_be_whole_unless_something_else_makes_it(tmp_path):
    schema = o.spec_schema({"size": {"type": "integer"}, "color": {"type": "string"}})
    schema["properties"]["spec"]["required"] = ["size"]
    crds, part = (
        [o.crd("a.b", schema=schema)],
        policy(o.widget("a.b", "w", "default", spec={"color": "red"}), wave="2"),
    )
    (finding,) = [each for each in found(tmp_path, [part], crds) if "KindNotServed" not in each]
    assert finding.startswith("warning MissingField: Widget default/w: spec.size is required")
    whole = policy(o.widget("a.b", "w", "default", spec={"size": 1}), name="q")
    assert [each for each in found(tmp_path, [part, whole], crds) if "KindNotServed" not in each] == []


def on_a_small_cluster(tmp_path, *objects):
    cluster = cluster_instance("du-1", installConfigOverrides=json.dumps({"capabilities": FEW}))
    return Repository(tmp_path).write(placed(policy(*objects)), [cluster])


@pytest.mark.parametrize(
    ("objects", "code"),
    [
        ([HUB], "CapabilityDisabled"),
        ([o.obj("operator.openshift.io/v1", "Storage", "cluster")], "CapabilityDisabled"),
        (operator("a"), "CatalogMissing"),
        ([o.configmap("c", "ns")], "NamespaceMissing"),
    ],
)
def test_a_cluster_instance_tells_what_there_is(tmp_path, objects, code):
    assert [finding["code"] for finding in on_a_small_cluster(tmp_path, *objects).findings()] == [code]


def test_a_default_that_the_platform_will_not_make_is_created(tmp_path):
    repository = on_a_small_cluster(tmp_path, CONSOLE, STORAGE)
    (wave,) = json.loads(repository.run("plan", "-ojson").stdout)["waves"]
    assert ([step["action"] for step in wave["objects"]], repository.findings()) == (
        ["create or merge"] * 2,
        [],
    )


@pytest.mark.parametrize("target", ["--directory", "--site"])
def test_a_bundle_is_checked_with_its_jobs_settings(tmp_path, target):
    manual = o.subscription("op", "ns", "Manual")
    awaited = n.profile() | {"status": {"conditions": [{"type": "Available", "status": "True"}]}}
    (tmp_path / "in.yaml").write_text(o.to_yaml(policy(o.operator_group("ns"), manual, awaited)))
    where = tmp_path / "out" if target == "--directory" else "du-1"
    if printed := bundle(target, where, "--set", "CONFIGMAP_NAME=mine", tmp_path / "in.yaml").stdout:
        (tmp_path / "out").write_bytes(printed)
    ran = run("check", "--strict", tmp_path / "out")
    assert (ran.code, ran.stdout, ran.stderr) == (0, b"", "3 objects, 0 errors, 0 warnings\n")
    assert run("check", "--strict", "--approve-install-plans=false", tmp_path / "out").code == 1


def test_the_ran_sites_pass_strictly_but_for_the_fec_object(shared_data):
    arguments = ["--strict", "--crds", shared_data / "crds", *reference(shared_data)]
    assert run("check", *arguments).code == 0
    printed = run("check", *arguments[:-1]).stdout.decode()
    assert ("[NamespaceMissing]" in printed, "sriov-fec would" in printed) == (True, True)
