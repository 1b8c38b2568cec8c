"""The installer gets only what is known to be safe there, and what is known to be invalid is an error."""

import json

import pytest

from tests.lab import objects as o
from tests.lab.demo import IMAGE
from tests.tools import node_configuration as n
from tests.tools.bundles import Bundle, Repository, bundle, files_in, reference, run
from tests.tools.policies import cluster_instance, configuration, placed, policy

FILE = {"path": "/etc/a.conf", "mode": 0o644, "contents": {"source": "data:,on"}}
UNIT = "[Unit]\n# A comment\n\n[Service]\nExecStart=/bin/a \\\n  --flag\n"
KUBELET = "kubeletconfig.experimental"
NEVER = {"mirrorSourcePolicy": "NeverContactSource"}
BUILDS_ON_DU = n.tuned(include="openshift-node-performance-du")

# The objects, and for the last one why it stays in the payload, if it does.
SPLITS = [
    ([n.profile(), n.kubelet_config(role="worker"), n.runtime_config(), BUILDS_ON_DU], ""),
    ([n.profile(), n.kubelet_config()], "one KubeletConfig for the pool master"),
    ([n.kubelet_config(), n.profile()], "one KubeletConfig for the pool master"),
    ([n.kubelet_config("a"), n.kubelet_config("b")], "one KubeletConfig"),
    ([n.runtime_config("a"), n.runtime_config("b")], "one ContainerRuntimeConfig"),
    ([n.profile("a"), n.profile("b")], "one KubeletConfig"),
    ([n.profile(role="edge")], "no pool for PerformanceProfile du"),
    ([n.profile(role="control-plane")], "no pool"),
    ([n.pool(), n.profile(role="edge"), n.runtime_config(role="edge")], ""),
    ([n.pool(), n.machine_config(role="edge")], ""),
    ([n.kubelet_config(systemReserved={"cpu": 1}), n.with_files(FILE | {"mode": 0o755})], ""),
    (
        [n.pool(), n.kubelet_config(role="edge"), n.profile(role="edge")],
        "one KubeletConfig for the pool edge",
    ),
    ([n.pool(nodeSelector={}), n.machine_config(role="edge"), n.profile()], "several pools match"),
    ([n.mirror_set("a"), n.mirror_set("b", **NEVER)], "may disagree on the mirrorSourcePolicy"),
    ([n.mirror_set("a", **NEVER), n.mirror_set("b", source="*.example.com")], ""),
    ([n.with_files(FILE, FILE | {"path": "/etc/b", "contents": {"source": "data:;base64,b24="}})], ""),
    ([n.kubelet_config(memorySwap={"swapBehavior": 1})], "kubeletConfig.memorySwap is not known"),
    (
        [n.machine_config(extensions=["zfs"], config={"ignition": {"version": "3.2.0"}})],
        "extensions[0] is not",
    ),
]
NOT_ON_THE_LIST = [
    ([n.with_unit(UNIT, FILE)], ""),
    ([n.with_files(FILE, version="3.4.0")], ""),
    ([n.with_files(FILE | {"filesystem": "root"}, version="2.2.0")], ""),
    ([n.with_files(FILE, version="3.5.0")], "unless it is 3.4.0 or earlier"),
    ([n.with_files(FILE | {"mode": 644})], "at most 0777"),
    ([n.with_files(FILE | {"path": "/usr/bin/a"})], "below /etc"),
    ([n.with_files(FILE | {"path": "/etc/systemd/system/kubelet.service"})], "list it under systemd.units"),
    ([n.with_files(FILE | {"user": {"id": 0}})], "user.id is not known"),
    ([n.with_files(FILE | {"append": []})], "files[0].append is not known"),
    ([n.with_files(FILE | {"user": {"name": "nobody-yet"}})], "user.name is not known"),
    ([n.with_files(FILE | {"contents": {"source": "https://example.com/a"}})], "a plain data: URL"),
    ([n.with_files(FILE | {"contents": {"source": "data:,on", "compression": "gzip"}})], "whole gzip data"),
    ([n.kubelet_config(imageMinimumGCAge="1h30m")], ""),
    ([n.kubelet_config(imageMinimumGCAge="9999999h")], "a plain duration"),
    ([n.kubelet_config(imageMinimumGCAge=None)], "without a value"),
    ([n.kubelet_config(evictionHard={"memory.available": "5%"})], ""),
    ([n.profile(annotations={KUBELET: '{"evictionHard": {"memory.available": "5%"}}'})], "a plain quantity"),
    ([n.profile(annotations={KUBELET: '{"systemReserved": {"memory": "11GB"}}'})], "a plain quantity"),
    ([n.with_files(FILE | {"filesystem": "root", "path": "/etc//a"}, version="2.2.0")], "with no //"),
    ([n.machine_config(osImageURL="example.com/os")], "spec.osImageURL is not known"),
    ([n.profile(hugepages={"defaultHugepagesSize": "32M"})], "one of 2M, 1G"),
]
NAMES_OF_THE_INSTALL = [
    ([obj], "may make an object of this name")
    for obj in (
        n.machine_config("99-master-ssh", config={"passwd": {"users": [{"name": "core"}]}}),
        n.machine_config("50-masters-chrony-configuration"),
        n.machine_config("99-worker-generated-kubelet"),
        n.machine_config("50-performance-du"),
        n.mirror_set("image-digest-mirror"),
        n.kubelet_config("performance-du"),
    )
]
# The render itself takes these, but the bootstrap would go wrong after it.
AFTER_THE_RENDER = [
    ([n.tuned("worker")], "a single node's bootstrap would apply it"),
    ([n.tuned(namespace="default")], "is not in the namespace"),
    ([BUILDS_ON_DU], "includes the PerformanceProfile du"),
    ([n.profile() | {"apiVersion": "performance.openshift.io/v1"}], "renders only v2"),
]
FAULTS = [
    (n.profile(cpu=None), "spec.cpu is required"),
    (n.profile(cpu={"reserved": "0-1,32", "isolated": "2-32"}), "overlap, as in CPU 32"),
    (n.profile(nodeSelector={"a/master": "", "a/worker": ""}), "must be a mapping with one label"),
    (n.profile(cpu={"reserved": 0, "isolated": "1-3"}), "spec.cpu.reserved must be a list of CPUs"),
    (n.profile(cpu={"reserved": "0-1", "isolated": "7-2"}), "spec.cpu.isolated must be"),
    (n.profile(realTimeKernel={"enabled": "yes"}), "spec.realTimeKernel.enabled must be true or false"),
    (n.profile(hugepages={"pages": [{"size": "1G", "count": "4"}]}), "pages[0].count must be a whole number"),
    (n.profile(annotations={KUBELET: '{"maxPods": "many"}'}), "maxPods must be"),
    (n.profile(annotations={KUBELET: '{"a": '}), "must be a mapping"),
    (n.profile(workloadHints={"highPowerConsumption": True, "perPodPowerManagement": True}), "exclude each"),
    (n.kubelet_config(maxPods="500"), "maxPods must be a whole number"),
    (n.kubelet_config(clusterDomain="example.com"), "must be left out"),
    (n.kubelet_config(cgroupDriver=[]), "must be left out"),
    (n.runtime_config(pidsLimit=5), "pidsLimit must be 0, or 20 or more"),
    (n.runtime_config(logSizeMax="1Ki"), "above 8Ki"),
    (n.machine_config(kernelType="rt"), "kernelType must be one of"),
    (n.machine_config(kernelArguments="quiet"), "kernelArguments must be a list"),
    (n.machine_config(config={"storage": {}}), "spec.config.ignition is required"),
    (n.with_files(FILE, version="4.0.0"), "ignition.version must be"),
    (n.with_files(FILE | {"path": "etc/a"}), "an absolute path"),
    (n.with_files(FILE | {"mode": "0644"}), "mode must be a number"),
    (n.with_files(FILE | {"contents": {"source": "data:;base64,b24"}}), "source must be a URL"),
    (n.with_files(FILE | {"contents": {"source": "data:,two words"}}), "source must be a URL"),
    (n.with_files(FILE, FILE), "has /etc/a.conf twice"),
    (n.with_files(FILE | {"mode": 644}, version="3.4.0"), "an octal one needs its leading zero"),
    (n.with_files(FILE | {"mode": 644, "filesystem": "root"}, version="2.2.0"), "needs its leading zero"),
    (n.with_files(FILE, version="2.2.0"), "filesystem is required"),
    (n.with_files(FILE | {"path": "/etc//a"}), "an absolute path"),
    (n.with_files(FILE | {"user": {"id": 0, "name": "root"}}), "an id or a name, not both"),
    (n.with_files({"path": "/etc/a", "overwrite": True}), "source is required"),
    (n.with_files(FILE | {"mode": 644, "surprise": 1}, version="3.4.0"), "needs its leading zero"),
    (n.with_unit("[Service]\nExecStart=/bin/a \\ \n  --flag\n"), "line 3 is not KEY=VALUE"),
    (n.with_unit("[Service] Type=simple\n"), "line 1 is not KEY=VALUE"),
    (n.with_unit(UNIT, FILE | {"path": "/etc/systemd/system/a.service"}), "is where a unit"),
    (n.profile(cpu={"reserved": "0-1", "isolated": "2-7", "offlined": "7"}), "overlap, as in CPU 7"),
    (n.profile(hugepages={"pages": [{"size": "1G", "count": 4}]}), "defaultHugepagesSize is required"),
    (n.profile(hugepages={"defaultHugepagesSize": "1Gi"}), "defaultHugepagesSize must be one of"),
    (n.profile(hugepages={"defaultHugepagesSize": "1G", "pages": [{"size": "1G"}] * 2}), "an earlier entry"),
    (n.profile(numa={"topologyPolicy": "strict"}), "topologyPolicy must be one of"),
    (n.profile(net={"devices": [{"deviceID": "0x159b"}]}), "needs a vendorID"),
    (n.profile(realTimeKernel={"enabled": True}, workloadHints={"realTime": False}), "must not be false"),
    (n.profile(hardwareTuning={"isolatedCpuFreq": 2500000}), "reservedCpuFreq is required"),
    (n.mirror_set(source="https://registry.example.com"), "a registry or repository"),
]


def bundled(tmp_path, objects, *arguments):
    (tmp_path / "in.yaml").write_text(o.to_yaml(o.configmap("settings", "default"), *objects))
    ran = bundle("--directory", tmp_path / "out", tmp_path / "in.yaml", *arguments)
    return ran, Bundle(files_in(tmp_path / "out")) if ran.code == 0 else None


def titles(objects):
    return sorted(f"{obj['kind']} {obj['metadata']['name']}" for obj in objects)


@pytest.mark.parametrize(
    ("objects", "why"), SPLITS + NOT_ON_THE_LIST + NAMES_OF_THE_INSTALL + AFTER_THE_RENDER
)
def test_an_object_goes_only_if_it_is_safe_there(tmp_path, objects, why):
    ran, made = bundled(tmp_path, objects)
    assert titles(made.objects[4:-1]) == titles(objects[:-1] if why else objects)
    assert titles(made.payload[1:]) == titles(objects[-1:] if why else [])
    assert (why in ran.stderr, "may cost a reboot" in ran.stderr) == (True, bool(why))


@pytest.mark.parametrize(("obj", "words"), FAULTS)
def test_what_the_render_would_fail_on_is_an_error(tmp_path, obj, words):
    ran, _ = bundled(tmp_path, [policy(obj)])
    assert (ran.code, words in ran.stderr) == (1, True), ran.stderr


@pytest.mark.parametrize(
    "objects",
    [
        [n.pool(), n.machine_config(role="worker")],
        [n.pool(roles=["edge"]), n.profile(role="edge")],
        [policy(n.pool(), annotations={"ztp-apply/cluster-version": ">=4.18"}), n.profile(role="edge")],
    ],
)
def test_a_pool_stays_unless_something_that_goes_needs_it(tmp_path, objects):
    _, made = bundled(tmp_path, objects)
    assert not {"MachineConfigPool", "PerformanceProfile"} & set(made.kinds)


def test_with_crds_the_installers_objects_must_be_whole(tmp_path):
    schema = o.spec_schema({"kernelArguments": {"type": "array", "items": {"type": "string"}}})
    schema["properties"]["spec"]["required"] = ["config"]
    (crds := tmp_path / "crds.yaml").write_text(
        o.to_yaml(o.crd(n.MCO, "MachineConfig", scope="Cluster", schema=schema))
    )
    ran, _ = bundled(tmp_path, [policy(n.machine_config())], "--crds", crds)
    assert "error: MachineConfig 99-kernel: spec.config is required" in ran.stderr


@pytest.mark.parametrize("kind", ["Image", "Node", "APIServer", "FeatureGate", "ClusterImagePolicy"])
def test_another_object_that_rolls_the_node_gets_a_note(tmp_path, kind):
    ran, made = bundled(tmp_path, [policy(o.obj("config.openshift.io/v1", kind, "cluster", spec={"a": 1}))])
    assert f"note: {kind} cluster: stays in the payload, and may cost a reboot" in ran.stderr
    assert kind not in made.kinds


def beside(tmp_path, ours, theirs, **spec):
    refs = [{"name": "du-1-ztp-apply"}, {"name": "extra"}]
    extra = o.configmap("extra", "du-1", data={"all.yaml": o.to_yaml(*theirs)})
    clusters = [cluster_instance("du-1", extraManifestsRefs=refs, **spec), extra]
    repository = Repository(tmp_path).write(placed(policy(o.configmap("c", "default"), *ours)), clusters)
    ran = repository.each_site()
    return ran.stderr, ran.code == 0 and repository.bundle_of("du-1")


OLD_IGNITION = n.with_files(
    FILE | {"filesystem": "root", "contents": {"source": "data:;base64,b24="}}, version="2.2.0"
)
NO_TUNING = json.dumps({"capabilities": {"baselineCapabilitySet": "None"}})


@pytest.mark.parametrize(
    ("ours", "theirs", "spec", "to_installer", "in_payload"),
    [
        (n.profile(role="edge"), [n.pool()], {}, 1, 0),
        (n.profile(), [n.kubelet_config()], {}, 0, 1),
        (n.machine_config(), [n.machine_config()], {}, 0, 0),
        (n.with_files(FILE), [OLD_IGNITION], {}, 0, 1),
        (n.tuned("worker"), [], {"nodes": [{"role": "master"}] * 3}, 1, 0),
        (n.tuned("worker"), [], {"nodes": [{"role": "master"}, {"role": "worker"}]}, 0, 1),
        (n.profile(), [], {"installConfigOverrides": NO_TUNING}, 0, 1),
        (n.profile(), [], {"templateRefs": [{"name": "ibi-cluster-templates-v1"}]}, 0, 1),
        (n.profile(), [], {"nodes": [{"templateRefs": [{"name": "ibi-node-templates-v1"}]}]}, 0, 1),
        (n.profile(kernelPageSize="64k"), [], {"cpuArchitecture": "aarch64"}, 1, 0),
    ],
)
def test_the_cluster_and_its_extra_manifests_count(tmp_path, ours, theirs, spec, to_installer, in_payload):
    _, made = beside(tmp_path, [ours], theirs, **spec)
    assert (len(made.files) - 5, len(made.payload) - 1) == (to_installer, in_payload)


def test_a_copy_among_the_extra_manifests_must_agree(tmp_path):
    said, made = beside(tmp_path, [n.machine_config()], [n.machine_config(kernelArguments=["loud"])])
    assert (made, "have it too, and the two differ" in said) == (False, True)


def test_the_core_reference_has_one_kubelet_config_for_each_pool(shared_data, tmp_path):
    assert bundle("--directory", tmp_path, *reference(shared_data, "core")).code == 0
    assert titles(Bundle(files_in(tmp_path)).objects[4:-1]) == [
        "ImageDigestMirrorSet disconnected-internal-idms",
        "KubeletConfig sizing-master",
        *(f"PerformanceProfile worker-profile-{number}" for number in (1, 2, 3)),
    ]


def test_the_ran_reference_gives_the_installer_all_its_node_configuration(shared_data, tmp_path):
    assert bundle("--site", "example-ai-sno", "--directory", tmp_path, *reference(shared_data)).code == 0
    assert Bundle(files_in(tmp_path)).kinds[4:-1] == ["ImageDigestMirrorSet", "PerformanceProfile", "Tuned"]


def test_an_invalid_value_is_an_error_on_an_image_based_site_too(tmp_path):
    ran, _ = bundled(tmp_path, [n.profile(cpu={"reserved": "0-3", "isolated": "2-7"})], "--image-based")
    assert (ran.code, "overlap, as in CPU 2" in ran.stderr) == (1, True)


def test_image_based_files_are_short_and_merged(tmp_path):
    ran, made = bundled(tmp_path, [n.mirror_set(source=IMAGE.partition("/")[0])], "--image-based")
    assert max(map(len, made.files)) <= 30
    assert {obj["metadata"]["annotations"]["lca.openshift.io/apply-type"] for obj in made.objects} == {
        "merge"
    }
    assert "comes too late for the Job's own image" in ran.stderr


def test_image_based_files_can_be_applied_twice(plane, ns, tmp_path):
    """As the Lifecycle Agent does: it creates each, or for that annotation patches it."""
    bundled(
        tmp_path,
        [],
        "--image-based",
        "--set",
        f"CONFIGMAP_NAMESPACE={ns}-2",
        "--exclude=ClusterRoleBinding/ztp-apply",
    )
    for path in sorted((tmp_path / "out").iterdir()):
        assert plane.kubectl("create", "-f", path).returncode == 0
        again = plane.kubectl("patch", "-f", path, "--type=merge", "--patch-file", path)
        assert again.returncode == 0, again.stderr


def test_a_payload_is_never_empty(tmp_path):
    (tmp_path / "in.yaml").write_text(o.to_yaml(n.machine_config()))
    assert bundle("--directory", tmp_path / "out", tmp_path / "in.yaml").code == 0
    (stub,) = Bundle(files_in(tmp_path / "out")).payload
    assert ("spec" in stub, stub["metadata"]["annotations"]["ztp-apply/on-missing"]) == (False, "wait")


def test_a_secret_in_a_kept_policys_text_makes_the_payload_a_secret(tmp_path):
    secret = o.obj("v1", "Secret", "login", "default", stringData={"password": "hunter2-hunter2"})
    raw = o.to_yaml([{"complianceType": "musthave", "objectDefinition": secret}])
    kept = policy(configuration(**{"object-templates-raw": raw}), name="kept")
    ran, made = bundled(tmp_path, [policy(configuration(kept))])
    assert (made.carrier["kind"], "[SecretInBundle]" in ran.stderr) == ("Secret", True)
    assert b"hunter2" not in run("plan", "-oyaml", tmp_path / "in.yaml").stdout


def ways_in(files):
    objects = Bundle(files).objects
    hub = o.configmap("du-1-ztp-apply", "du-1", data=files)
    return {
        "its files": files,
        "one of its files": {name: text for name, text in files.items() if "-40-" in name},
        "one stream": {"all.yaml": "---\n".join(files.values())},
        "without its comments": {"all.yaml": o.to_yaml(*objects)},
        "its payload alone": {"all.yaml": o.to_yaml(objects[3])},
        "the hub's ConfigMap": {"hub.json": json.dumps(hub)},
        "inside a Policy": {"policy.yaml": o.to_yaml(policy(hub, name="wrapped"))},
    }


def test_it_never_reads_its_own_output(tmp_path):
    policies = [policy(n.machine_config(), o.namespace("ns"))]
    _, made = bundled(tmp_path, policies)
    for way, files in ways_in(made.files).items():
        (folder := tmp_path / way).mkdir()
        for name, text in (files | {"new.yaml": o.to_yaml(*policies)}).items():
            (folder / name).write_text(text)
        ran = bundle("--site", "du-1", folder)
        assert (ran.code, ran.stdout, "[OwnOutput]" in ran.stderr) == (1, b"", True), way
