"""What `ztp-apply bundle` writes, prints and refuses. No cluster."""

import base64
import json
import random
import re
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.lab import objects as o
from tests.lab.demo import IMAGE, MANIFESTS
from tests.lab.job import COMMAND
from tests.lab.stand_ins.profiles import read
from tests.tools.bundles import Bundle, bundle, files_in
from tests.tools.node_configuration import profile
from tests.tools.policies import API, WAVE, entry, policy
from ztp_apply.payload.documents import DocumentReader
from ztp_apply.payload.loader import LoadRules, load
from ztp_apply.payload.sources import Source, SourceReader
from ztp_apply.tools.formats.text import to_yaml

SETTINGS = o.configmap("settings", "ns")
SECRET = o.obj("v1", "Secret", "login", "ns", stringData={"password": "hunter2-hunter2"})
KERNEL = o.obj("machineconfiguration.openshift.io/v1", "MachineConfig", "99-kernel", spec={"fips": True})
AVAILABLE = {"conditions": [{"type": "Available", "status": "True"}]}
PROFILE = profile() | {"status": AVAILABLE}
FRAME = ["Namespace", "ServiceAccount", "ClusterRoleBinding"]


class Desk:
    def __init__(self, folder):
        self.site, self.out = folder / "site", folder / "out"
        self.site.mkdir()

    def write(self, *objects, name="in.yaml"):
        (self.site / name).parent.mkdir(exist_ok=True)
        (self.site / name).write_text(o.to_yaml(*objects))
        return self

    def bundle(self, *arguments):
        self.ran = bundle("--directory", self.out, self.site, *arguments)
        assert self.ran.code == 0, self.ran.stderr
        return Bundle(files_in(self.out))

    def refusal(self, *arguments, **options):
        before = self.out.exists() and files_in(self.out)
        ran = bundle("--directory", self.out, self.site, *arguments, **options)
        assert (ran.code, ran.stdout, self.out.exists() and files_in(self.out)) == (1, b"", before)
        return ran.stderr


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path).write(SETTINGS)


def noise(name, size):
    text = base64.b64encode(random.Random(name).randbytes(size * 3 // 4)).decode()
    return o.configmap(name, "ns", data={"blob": text})


def filler(name, size):
    return o.configmap(name, "ns", data={"text": "the same line\n" * (size // 14)})


def test_it_ships_subfolders_with_the_job_and_rbac_of_the_repository(desk):
    made = desk.write(o.namespace("ns"), name="sub/folder.yml").bundle()
    assert made.kinds == [*FRAME, "ConfigMap", "Job"]
    assert made.payload == [SETTINGS, o.namespace("ns")]
    assert made.objects[:3] == read(*sorted(MANIFESTS.glob("*.yaml")))
    (job,) = read(MANIFESTS.parent / "job.yaml")
    job["spec"]["activeDeadlineSeconds"] = 4 * 3600
    container = job["spec"]["template"]["spec"]["containers"][0]
    shipped = {entry["name"]: entry["value"] for entry in container["env"]}
    assert made.env == shipped | {"ZTP_GATE": "olm", "ZTP_TIMEOUT": "2h", "ZTP_REVOKE_BINDING": "ztp-apply"}
    container |= {"image": IMAGE, "env": made.pod["containers"][0]["env"]}
    assert made.job == job
    assert desk.ran.stderr.startswith("bundled 2 objects")


def test_the_hub_configmap_has_the_same_files_from_standard_input_whatever_the_environment(desk):
    objects = [policy(SETTINGS, KERNEL, o.configmap("ünicode".encode().hex(), "ns", data={"a": "é😀"}))]
    files = desk.write(*objects).bundle().files
    environment = {
        "ZTP_GATE": "nonsense",
        "CONFIGMAP_NAME": "other",
        "LC_ALL": "C",
        "PYTHONIOENCODING": "ascii",
    }
    command = [*COMMAND, "bundle", "--image", IMAGE, "--site", "du-1", "-"]
    printed = subprocess.run(
        command, input=o.to_yaml(*objects).encode(), capture_output=True, env=environment
    )
    assert o.from_yaml(printed.stdout) == [o.configmap("du-1-ztp-apply", "du-1", data=files)]
    assert printed.stdout == bundle("--site", "du-1", desk.site).stdout


def test_file_names_obey_the_assisted_installer(desk):
    names = ["a" * 250, "a" * 249 + "b", "a.b", "a-b"]
    made = desk.write(*(KERNEL | {"metadata": {"name": name}} for name in names)).bundle()
    assert made.kinds.count("MachineConfig") == len(names)
    assert all(re.fullmatch(r"[a-z][-a-z0-9._]{1,240}\.yaml", name) for name in made.files)


def test_the_job_reads_the_manifests_that_were_checked(desk):
    desk.write(o.namespace("ns", annotations={"ztp-apply/soak": "1s", WAVE: "-1"}), name="30-first.yaml")
    task = o.batch_job("", "ns") | {"metadata": {"generateName": "task-", "namespace": "ns"}}
    awaited = o.widget("a.b", "w", "ns", annotations={"ztp-apply/wait": "status"}, status=AVAILABLE)
    desk.write(task, awaited, name="20-later/in.yaml")
    rules = LoadRules(waves=True)

    def essence(sources):
        manifests = load(sources, rules).manifests
        return sorted((m.wave, m.name, m.body(), m.options, m.declared_status()) for m in manifests)

    shipped = SourceReader().configmap(desk.bundle("--set", "ZTP_WAVES=true").carrier)
    assert essence(shipped) == essence(SourceReader().directory(desk.site))


TRICKY = st.sampled_from(
    ["y", "N", "1e3", "0o17", "089", "12:30", "2024-01-01", "<<", "=", "~", "", "1_0", ".5"]
)
PIECES = st.sampled_from(
    ["a", " ", "\n", "\t", "\r", "\x85", "\u2028", "\ufeff", "---", "...", "#", "😀", "\x7f"]
)
TEXTS = TRICKY | st.lists(PIECES, max_size=6).map("".join) | st.text(max_size=5)
NUMBERS = st.sampled_from([0, -1, 2**62, 1.5, 1e-07, 1e300, True, None])


@given(st.dictionaries(TEXTS, TEXTS | NUMBERS | st.lists(TEXTS, max_size=2), max_size=4))
def test_every_reader_gets_the_same_values_back(values):
    obj = o.widget("a.b", "w", "ns", spec=values)
    text = to_yaml([obj, obj])
    assert [document.value for document in DocumentReader().read(Source("", text.encode()))] == [obj, obj]
    assert o.from_yaml(text) == [obj, obj]
    assert o.from_yaml(to_yaml([SETTINGS | {"data": {"key": text}}]))[0]["data"] == {"key": text}


def test_a_rerun_replaces_its_own_files_and_no_others(desk):
    first = desk.write(KERNEL, name="node.yaml").bundle().files
    (stale,) = (name for name in first if "kernel" in name)
    mine = {"ztp-apply-40-my-copy.yaml": first[stale], "99-mine.yaml": o.to_yaml(KERNEL)}
    for name, text in mine.items():
        (desk.out / name).write_text(text)
    (desk.out / stale).write_bytes(first.pop(stale).replace("\n", "\r\n").encode())  # as Git may check it out
    (desk.site / "node.yaml").unlink()
    assert desk.bundle().files == first | mine


@pytest.mark.parametrize("is_link", [False, True])
def test_a_file_that_it_did_not_write_is_in_the_way(desk, tmp_path, is_link):
    desk.bundle()
    job = desk.out / "ztp-apply-90-job.yaml"
    if is_link:
        job.symlink_to(job.rename(tmp_path / job.name))
    else:
        job.write_text("mine")
    assert f"has {job.name}, which bundle did not write" in desk.write(o.namespace("new")).refusal()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--set", "ZTP_TIMEOUT=2"], "ZTP_TIMEOUT takes a duration"),
        (["--set", "ZTP_TIMEOUT"], "takes NAME=VALUE"),
        (["--set", "ZTP_TIMOUT=2h"], "did you mean ZTP_TIMEOUT?"),
        (["--set", "ZTP_ON_EXISTING=delete"], "an annotation only"),
        (["--set", "END_CONDITION_EXTENSION_TIME=soon"], "takes a duration"),
        (["--set", "ZTP_MANIFEST_DIR=/x"], "the payload that the bundle ships"),
        (["--exclude", "settings"], "takes KIND/NAME"),
        (["--exclude", "configmap/ns/settings"], "no object to ship"),
        (["--feedback"], "needs --site"),
        (["--site", "du-1"], "not allowed with"),
        (["--image", "registry.example.com/ztp apply"], "--image takes"),
        (["--image", "ztp-apply@sha256:abc"], "--image takes"),
        (["--directory", ""], "a path is empty"),
        (["--directory", "/dev/null"], "not a directory"),
        (["absent.yaml"], "absent.yaml: error"),
    ],
)
def test_a_bad_argument_is_refused(desk, arguments, words):
    assert words in desk.refusal(*arguments)


def test_an_error_leaves_the_last_bundle_and_prints_no_configmap(desk):
    desk.bundle()
    assert "in.yaml:4: error" in desk.write(o.configmap("Bad_Name", "ns")).refusal()
    assert (bundle("--site", "du-1", desk.site).stdout, bundle("--site", "DU/1", desk.site).code) == (b"", 1)


def test_it_will_not_write_into_its_own_input(desk):
    assert "is within the input" in desk.refusal("--directory", desk.site / "out")


def test_one_object_in_two_waves_needs_waves(desk):
    desk.write(SETTINGS | {"data": {"key": "2"}}, name="2-again.yaml")
    assert "with ZTP_WAVES=true" in desk.refusal()
    assert len(desk.bundle("--set", "ZTP_WAVES=true").payload) == 2


@pytest.mark.parametrize(("timeout", "deadline"), [("45m", 5400), ("0", None), ("", 3600), ("0.2s", 1)])
def test_the_deadline_is_twice_the_timeout(desk, timeout, deadline):
    assert desk.bundle("--set", f"ZTP_TIMEOUT={timeout}").job["spec"].get("activeDeadlineSeconds") == deadline


def test_the_users_settings_win_and_move_what_they_name(desk):
    chosen = {
        "ZTP_APPROVE_INSTALL_PLANS": "false",
        "CONFIGMAP_NAME": "mine",
        "CONFIGMAP_NAMESPACE": "day-one",
    }
    desk.write(policy(o.operator_group("ns"), o.subscription("op", "ns", "Manual")))
    assert desk.bundle().env["ZTP_APPROVE_INSTALL_PLANS"] == "true"
    assert "Manual" not in desk.ran.stderr
    made = desk.bundle(*(f"--set={name}={value}" for name, value in chosen.items()))
    assert made.env | chosen | {"ZTP_WAVES": "true"} == made.env
    assert made.carrier["metadata"] == {"name": "mine", "namespace": "day-one"}
    assert "ztp-profile" not in json.dumps(made.objects)
    assert "Manual" in desk.ran.stderr


@pytest.mark.parametrize(
    "wrap", [policy, lambda *objects: {"apiVersion": "v1", "kind": "List", "items": objects}]
)
def test_node_configuration_goes_to_the_installer_and_its_status_is_awaited(desk, wrap):
    made = desk.write(json.loads(json.dumps(wrap(KERNEL, PROFILE)))).bundle()
    assert made.kinds == [*FRAME, "ConfigMap", "MachineConfig", "PerformanceProfile", "Job"]
    assert [obj["spec"] for obj in made.objects[4:6]] == [KERNEL["spec"], PROFILE["spec"]]
    assert not re.search("ztp-apply/|status", json.dumps(made.objects[4:6]))
    (awaited,) = load(SourceReader().configmap(made.carrier), LoadRules()).manifests
    assert (awaited.name, awaited.declared_status(), "spec" in awaited.body()) == ("du", AVAILABLE, False)
    assert (awaited.options.on_missing, awaited.options.wait) == ("wait", "status")

    made = desk.bundle("--image-based")
    assert made.kinds == [*FRAME, "ConfigMap", "Job"]
    assert [obj["spec"] for obj in made.payload] == [KERNEL["spec"], PROFILE["spec"]]


@pytest.mark.parametrize(
    ("objects", "to_installer", "in_payload"),
    [
        ([policy(entry(KERNEL, "mustnothave"))], 0, 1),
        ([policy({key: value for key, value in PROFILE.items() if key != "spec"})], 0, 1),
        ([policy(KERNEL, annotations={"ztp-apply/cluster-version": ">=4.18"})], 0, 1),
        ([policy(KERNEL | {"spec": {"fips": False}}, name="later", wave="2"), policy(KERNEL)], 1, 1),
        ([PROFILE | {"metadata": {"name": "export", "uid": "1"}}], 1, 0),
    ],
)
def test_what_an_installer_cannot_do_stays_with_the_job(desk, objects, to_installer, in_payload):
    made = desk.write(*objects, name="node.yaml").bundle()
    assert (len(made.files) - 5, len(made.payload) - 1) == (to_installer, in_payload)
    assert all(obj["spec"].get("fips", True) for obj in made.objects[4:-1])


def test_exclude_leaves_out_an_object_with_its_errors(desk):
    templated = o.configmap("templated", "ns", data={"a": "{{ .x }}"})
    desk.write(
        policy(templated, KERNEL), policy(o.obj(API, "OperatorPolicy", "ptp"), name="q"), name="p.yaml"
    )
    assert "there are 2 errors" in desk.refusal()
    names = ["ConfigMap/templated", "machineconfig/99-kernel", "OperatorPolicy/ptp", "Namespace/ztp-profile"]
    made = desk.bundle(*(f"--exclude={name}" for name in names))
    assert (made.kinds, made.payload) == ([*FRAME[1:], "ConfigMap", "Job"], [SETTINGS])
    assert desk.ran.stderr.count("left out") == 4
    assert desk.bundle("--exclude=Policy/p", "--exclude=Policy/q").payload == [SETTINGS]


@pytest.mark.parametrize(
    "holder", [SECRET, policy(SECRET), o.widget("a.b", "w", "ns", spec={"of": [SECRET]})]
)
def test_a_payload_with_a_secret_ships_as_a_secret(desk, holder):
    made = desk.write(holder).bundle()
    (volume,), (mount,) = made.pod["volumes"], made.pod["containers"][0]["volumeMounts"]
    assert made.kinds == [*FRAME, "Secret", "Job"]
    assert volume["secret"]["secretName"] == made.carrier["metadata"]["name"]
    assert (mount["name"], mount["mountPath"]) == (volume["name"], made.env["ZTP_MANIFEST_DIR"])
    assert (desk.out / "ztp-apply-30-payload.yaml").stat().st_mode & 0o077 == 0
    assert "the bundle itself shows it" in desk.ran.stderr
    assert "hunter2" not in desk.ran.stderr


@pytest.mark.parametrize(
    "mention",
    [
        o.widget("a.b", "w", "ns", spec={"from": {"kind": "Secret", "name": "login"}}),
        o.crd("a.b", schema=o.spec_schema({"kind": {"enum": ["Secret"]}, "stringData": {"type": "object"}})),
    ],
    ids=["a reference", "a schema"],
)
def test_a_payload_that_only_mentions_a_secret_stays_a_configmap(desk, mention):
    assert desk.write(mention).bundle().kinds == [*FRAME, "ConfigMap", "Job"]
    assert "the bundle itself shows it" not in desk.ran.stderr


@pytest.mark.parametrize("image", ["ztp-apply", "localhost:5000/a/ztp-apply:0.2", "[fd00::1]:5000/ztp-apply"])
def test_an_image_by_tag_is_a_warning(desk, image):
    assert desk.bundle("--image", image).pod["containers"][0]["image"] == image
    assert "named by tag" in desk.ran.stderr


def test_a_plain_resource_ahead_of_a_policys_operator_is_a_warning(desk):
    desk.write(
        policy(o.operator_group("ns"), o.subscription("op", "ns")), o.widget("a.b", "w", "ns")
    ).bundle()
    assert "would wait in vain" in desk.ran.stderr


def test_the_payload_is_compressed_only_when_it_must_be(desk):
    assert "data" in desk.write(filler("a", 500_000)).bundle().carrier
    (hub,) = o.from_yaml(bundle("--site", "du-1", desk.site).stdout)
    assert "binaryData" in Bundle(hub["data"]).carrier  # or a client-side apply would fail
    objects = [filler("a", 600_000), filler("b", 600_000)]
    made = desk.write(*objects).bundle()
    assert (list(made.carrier["binaryData"]), made.payload) == (["manifests.yaml.gz"], objects)


def test_a_payload_that_cannot_fit_is_refused(desk):
    large = bundle("--site", "du-1", desk.write(noise("a", 600_000)).site)
    assert (large.code, "--server-side" in large.stderr) == (0, True)
    assert (desk.bundle().kinds[-1], "an agent-based image holds" in desk.ran.stderr) == ("Job", True)
    assert (
        "even with the payload compressed" in desk.write(noise("a", 600_000), noise("b", 600_000)).refusal()
    )


def test_node_configuration_counts_towards_the_hubs_limit(desk):
    desk.write(
        *(
            KERNEL | {"metadata": {"name": name}, "spec": {"kernelArguments": ["a" * 600_000]}}
            for name in "ab"
        )
    ).bundle()
    assert "the hub's ConfigMap holds 1 MiB" in bundle("--site", "du-1", desk.site).stderr


def test_a_full_standard_output_is_an_error(desk):
    with open("/dev/full", "wb") as full:  # noqa: PTH123
        command = [*COMMAND, "bundle", "--image", IMAGE, "--site", "du-1", desk.site]
        result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (result.returncode, result.stderr) == (
        1,
        "ztp-apply bundle: error: standard output: No space left on device\n",
    )


def test_a_blank_status_that_is_awaited_ships_as_the_job_can_read_it(desk):
    desk.write(policy(o.widget("a.b", "w", "ns", status={"phases": []}))).bundle()
    text = o.to_yaml(*Bundle(files_in(desk.out)).payload)
    (manifest,) = load([Source("payload.yaml", text.encode())], LoadRules()).manifests
    assert (manifest.verdict, manifest.options.wait) == (None, "none")
