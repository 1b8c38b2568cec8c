"""`ztp-apply plan`."""

import json
import re

import pytest

from tests.lab import objects as o
from tests.tools.bundles import Repository, reference, run
from tests.tools.policies import cluster_instance, entry, placed, policy
from ztp_apply.payload.loader import LoadRules, load
from ztp_apply.payload.sources import Source

KERNEL = o.obj("machineconfiguration.openshift.io/v1", "MachineConfig", "99-kernel", spec={"fips": True})
VALID = {"conditions": [{"type": "Valid", "status": "True"}]}
SECRET = o.obj("v1", "Secret", "login", "ns", stringData={"password": "hunter2-hunter2"})
POLICIES = placed(
    policy(KERNEL, o.namespace("ns"), entry(o.configmap("old", "default"), "mustnothave"), name="first"),
    policy(
        o.configmap("a", "ns"),
        o.configmap("b", "ns"),
        SECRET,
        o.obj("config.openshift.io/v1", "Scheduler", "cluster", spec={"mastersSchedulable": True}),
        name="second",
        wave="10",
    ),
    policy(
        o.obj("config.openshift.io/v1", "ClusterOperator", "dns", status=VALID),
        name="last",
        wave="20",
        annotations={"ran.openshift.io/soak-seconds": "30"},
    ),
    policy(o.namespace("other"), name="report", wave=None),
)
TEXT = """\
du-1: 1 object for the installer, 7 for the Job
Policies
  bundled          first, second, last
  only reports     report
Installer, from first
  render           MachineConfig 99-kernel
Wave 1, from first
  delete           ConfigMap default/old
  create or merge  Namespace ns
Wave 10, from second
  create or merge  ConfigMap ns/{a, b}
                   Secret ns/login
  merge            Scheduler cluster
Wave 20, from last
  await            ClusterOperator dns; until Valid=True; soaking for 30s
"""


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path).write(POLICIES, [cluster_instance("du-1")])


def test_it_shows_the_installers_share_and_then_each_wave(repository):
    assert repository.run("plan").stdout.decode() == TEXT


def test_a_bundle_has_the_plan_of_its_input(repository):
    repository.each_site("--allow-secrets")
    without_policies = re.sub(r"du-1: |Policies\n(  .*\n)+|, from .*", "", TEXT)
    assert run("plan", repository.out / "du-1.yaml").stdout.decode() == without_policies


def test_json_is_for_programs(repository):
    plan = json.loads(repository.run("plan", "-ojson").stdout)
    assert (plan["site"], plan["settings"]["ZTP_WAVES"]) == ("du-1", "true")
    assert [obj["name"] for obj in plan["installer"]] == ["99-kernel"]
    (awaited,) = plan["waves"][-1]["objects"]
    assert (awaited["action"], awaited["status"], awaited["soakSeconds"]) == ("await", VALID, 30)
    assert awaited["policies"] == [{"namespace": "hub", "name": "last"}]
    assert plan["installer"][0]["policies"] == [{"namespace": "hub", "name": "first"}]
    assert plan["policies"][-1] == {"namespace": "hub", "name": "report", "state": "only reports"}


def test_yaml_is_a_payload_with_every_object_and_no_secret(repository):
    ran = repository.run("plan", "-oyaml")
    manifests = load([Source("site.yaml", ran.stdout)], LoadRules(waves=True)).manifests
    waves = {"99-kernel": 1, "ns": 1, "old": 1, "a": 10, "b": 10, "login": 10, "cluster": 10, "dns": 20}
    assert {manifest.name: manifest.wave for manifest in manifests if not manifest.verdict} == waves
    assert (b"hunter2" in ran.stdout, "Secret ns/login: its secret values are masked" in ran.stderr) == (
        False,
        True,
    )


def test_an_error_prints_no_plan(repository):
    ran = repository.write(placed(policy(o.configmap("Bad_Name", "default")))).run("plan")
    assert (ran.code, ran.stdout, "[InvalidName]" in ran.stderr) == (1, b"", True)


def test_a_du_site_fits_one_screen(shared_data):
    lines = run("plan", "--site", "example-ai-sno", *reference(shared_data)).stdout.decode().splitlines()
    assert 20 < len(lines) <= 45
    assert max(map(len, lines)) <= 120


def test_it_shows_where_the_bundle_ends_unless_there_is_no_hub(repository):
    first, second = (o.configmap("c", "default", data={"a": value}) for value in "12")
    unrelated = policy(o.configmap("other", "default"), name="unrelated")
    repository.write(
        placed(unrelated, policy(first, name="first", wave="2"), policy(second, name="second", wave="3"))
    )
    text = repository.run("plan").stdout.decode()
    assert "  left to ACM      first, second\n" in text
    assert "Left to TALM, from wave 2\n  Policies         first, second\n  because          with Conf" in text
    cut = json.loads(repository.run("plan", "-ojson").stdout)["leftToTALM"]
    assert (cut["fromWave"], cut["policies"]) == (2, ["first", "second"])
    whole = json.loads(repository.run("plan", "-ojson", "--no-hub").stdout)
    assert (whole["leftToTALM"], len(whole["waves"])) == (None, 3)
