"""`ztp-apply check` and the rest of the command line, run as a user runs them. No cluster."""

import json
import subprocess
import sys

import pytest

from tests.lab import objects as o
from tests.lab.demo import MANIFESTS
from tests.lab.job import COMMAND
from ztp_apply import __version__
from ztp_apply.payload.loader import LoadRules
from ztp_apply.settings import VARIABLES
from ztp_apply.tools.check.check import check

HUB = '{{hub fromConfigMap "" "site" "vlan" hub}}'
GROUP = o.operator_group("ns")


def run(*arguments, stdin="", command=COMMAND, cwd=None, **env):
    options = {"input": stdin, "capture_output": True, "text": True, "cwd": cwd}
    result = subprocess.run([*command, *map(str, arguments)], env={"HOME": "/nonexistent"} | env, **options)
    assert "Traceback" not in result.stderr
    return result


def wave(number):
    return {"ran.openshift.io/ztp-deploy-wave": number}


@pytest.fixture
def findings(tmp_path):
    def of(*objects):
        (tmp_path / "in.yaml").write_text(o.to_yaml(*objects))
        found, _ = check([str(tmp_path)], LoadRules(), "ztp-post-provision")
        return [f"{finding.level}: {finding.message}" for finding in found]

    return of


@pytest.mark.parametrize(
    ("objects", "level", "words"),
    [
        ([o.configmap("Upper_Case", "ns")], "error", "the name is invalid"),
        ([o.namespace("has.dots")], "error", "the name is invalid"),
        ([o.obj("v1", "Service", "5g-core", "ns")], "error", "start with a letter"),
        ([o.configmap("c", "ns", data={"a b": ""})], "error", "a key of data is invalid"),
        ([o.widget("a.b", "w", "ns", spec={HUB: 1})], "error", "holds a {{hub"),
        (
            [o.widget("a.b", "w", "ns", spec={"nodeSelector": {"role/$mcp": ""}})],
            "error",
            "holds a placeholder",
        ),
        ([o.widget("a.b", "w", "ns", spec={"metadata": {"labels": {"v": 1.5}}})], "error", "is a number"),
        (
            [o.configmap("ztp-post-provision", "ns", labels={"v": 1}, data={"a": o.to_yaml(GROUP)})],
            "error",
            "is a number",
        ),
        (
            [{"kind": "List", "items": [o.configmap("ztp-post-provision", "ns", data={"a": "["})]}],
            "error",
            "not valid",
        ),
        ([o.configmap("c", "Bad")], "error", "the namespace is invalid"),
        ([o.configmap("c", None)], "error", "no metadata.namespace"),
        ([o.configmap("c", "ns", labels={"a b": "c"})], "error", "label key 'a b' is invalid"),
        ([o.configmap("c", "ns", labels={"a": "b c"})], "error", "the value of label 'a' is invalid"),
        ([o.configmap("$networkName", "ns")], "error", "metadata.name holds a placeholder"),
        ([o.configmap("c", "ns", labels={"role/$mcp": ""})], "error", "holds a placeholder"),
        ([o.configmap("c", "ns", data={"vlan": f"id {HUB}"})], "error", "data.vlan holds a {{hub"),
        ([GROUP, o.operator_group("ns", "second")], "error", "a second OperatorGroup"),
        ([o.configmap("c", "ns", data={"a": "x" * 2**20, "b": "x"})], "error", "over the limit of 1 MiB"),
        ([o.configmap("c", "ns", annotations={"ztp-apply/cluster-version": "~4"})], "error", "takes a range"),
        ([o.configmap("c", "ns", annotations=wave("first"))], "error", "takes a whole number"),
        ([o.configmap("c", "ns", annotations={"ztp-apply/wiat": "ready"})], "warning", "is unknown"),
        ([o.subscription("s", "ns")], "warning", "no OperatorGroup"),
        ([GROUP, o.subscription("s", "ns", "Manual")], "warning", "approval is Manual"),
        (
            [o.widget("a.b", "w", "ns", spec={"nic": ["$interface"]})],
            "warning",
            "spec.nic[0] looks like a placeholder",
        ),
        (
            [o.namespace("ns", annotations=wave("2")), o.configmap("c", "ns")],
            "warning",
            "needs Namespace ns from the later",
        ),
        (
            [o.crd("a.b", annotations=wave("10")), o.widget("a.b", "w", "ns", annotations=wave("9"))],
            "warning",
            "later wave 10",
        ),
    ],
)
def test_a_mistake_is_found_once(findings, objects, level, words):
    (finding,) = findings(*objects)
    assert finding.startswith(level)
    assert words in finding


@pytest.mark.parametrize(
    "obj",
    [
        o.widget(
            "tuned.openshift.io",
            "t",
            "ns",
            spec={"data": "${f:cpulist2hex:${isolated}}", "whole": "${f:exec:uname}"},
        ),
        o.configmap(
            "c", "ns", data={"run.sh": 'echo "$HOME" > $OUT\n', "alert": "{{ $labels.pod }}", "price": "$5"}
        ),
        o.widget("a.b", "w", "ns", spec={"args": ["$HOME", "$(POD_NAME)"], "replacement": "${name}"}),
        o.obj("policy.open-cluster-management.io/v1", "Policy", "p", "ns", spec={"vlan": HUB}),
        o.obj("rbac.authorization.k8s.io/v1", "ClusterRole", "system:Special_Role"),
        o.obj("user.openshift.io/v1", "Group", "OCP_Admins"),
        o.crd("a.b", schema=o.spec_schema({"nodeSelector": {"type": "object", "description": "two words"}})),
        o.widget("a.b", "scope-unknown", None),
    ],
)
def test_no_false_alarm(findings, obj):
    assert findings(obj) == []


def test_it_looks_inside_the_configmap_and_points_at_the_files_own_line(tmp_path):
    text = (MANIFESTS / "examples/payload.yaml").read_text().replace("name: fronthaul", "name: $clockName")
    (tmp_path / "site.yaml").write_text(text.replace("name: ztp-post-provision", "name: renamed"))
    line = text.splitlines().index("      name: $clockName") + 1
    result = run("check", "site.yaml", cwd=tmp_path)
    assert result.returncode == 1
    assert result.stdout.startswith(f"site.yaml:{line}: error: ClockProfile timing/$clockName: ")


def test_an_ordinary_configmap_with_a_pod_template_in_it_is_not_opened():
    data = {"pod.yaml": o.to_yaml(o.obj("v1", "Pod", "helper")), "setup": "mkdir -p $VOL_DIR"}
    assert run("check", "--strict", "-", stdin=o.to_yaml(o.configmap("c", "ns", data=data))).returncode == 0


def test_a_payload_too_big_for_its_configmap(findings):
    inner = [o.to_yaml(o.configmap(f"c{n}", "ns", data={"a": "x" * 600_000})) for n in range(2)]
    (finding,) = findings(o.configmap("ztp-post-provision", "ns", data=dict(zip("ab", inner, strict=True))))
    assert "gzip it into binaryData" in finding


def test_warnings_exit_0_unless_strict_and_json_is_one_document():
    text = o.to_yaml(o.subscription("s", "ns"))
    assert run("check", "-", stdin=text).returncode == 0
    result = run("check", "--strict", "-", "--output", "json", stdin=text)
    assert result.returncode == 1
    (finding,) = json.loads(result.stdout)["findings"]
    assert (finding["file"], finding["line"], finding["level"]) == ("<stdin>", 1, "warning")


def test_the_projects_own_manifests_are_clean():
    result = run(
        "check",
        "--strict",
        *MANIFESTS.glob("*.yaml"),
        MANIFESTS / "examples/payload.yaml",
        MANIFESTS.parent / "job.yaml",
    )
    assert (result.returncode, result.stderr) == (0, "9 objects, 0 errors, 0 warnings\n")


@pytest.mark.parametrize(("profile", "count"), [("hub", 19), ("full", 30)])
def test_the_du_profiles_pass(shared_data, profile, count):
    result = run("check", shared_data / f"du-sno/{profile}.configmap.yaml")
    assert result.returncode == 0
    assert result.stderr.startswith(f"{count} objects, 0 errors")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--nonesuch"], "unrecognized arguments"),
        (["--timeout"], "expected one argument"),
        (["--gate", "ajar"], "--gate (ZTP_GATE) takes one of: install, olm, none"),
        (["check"], "required: PATH"),
        (["check", "/nonexistent.yaml"], "/nonexistent.yaml: error: cannot be read"),
        ([], "no credentials"),
    ],
)
def test_usage_errors_exit_1(arguments, words):
    result = run(*arguments)
    assert result.returncode == 1
    assert words in result.stdout + result.stderr


def test_a_broken_kubeconfig_is_not_quoted(tmp_path):
    (tmp_path / "config").write_text('users:\n- user: {token: "very-secret-token\n')
    result = run(KUBECONFIG=str(tmp_path / "config"))
    assert (result.returncode, "not valid YAML" in result.stderr, "very-secret" in result.stderr) == (
        1,
        True,
        False,
    )


def test_help_and_version():
    shown = run("--help")
    assert shown.returncode == 0
    assert [v.name for v in VARIABLES if v.name not in shown.stdout or v.flag not in shown.stdout] == []
    assert (
        run("--version", command=(sys.executable, "-m", "ztp_apply")).stdout == f"ztp-apply {__version__}\n"
    )


def test_start_up_loads_no_typed_api_and_no_asyncio():
    script = (
        "import sys, ztp_apply.main; print([m for m in sys.modules if m == 'asyncio' or '.client.api.' in m])"
    )
    assert run("-c", script, command=(sys.executable,)).stdout == "[]\n"
