"""`ztp-apply check` and the rest of the command line, run as a user runs them. No cluster."""

import base64
import json
import re
import subprocess
import sys
import textwrap

import pytest

from tests.lab import objects as o
from tests.lab.demo import MANIFESTS
from tests.lab.job import COMMAND
from tests.tools.bundles import check
from tests.tools.policies import policy
from ztp_apply import __version__
from ztp_apply.payload.findings import Code
from ztp_apply.settings import VARIABLES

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
        found, _ = check(tmp_path)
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
        ([o.configmap("c", "ns", annotations={"ztp-apply/wiat": "ready"})], "error", "is unknown"),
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


def value(text):
    return o.configmap("c", "ns", data={"a": text})


def annotated(key, text):
    return o.configmap("c", "ns", annotations={key: text})


def secret(text):
    return o.obj("v1", "Secret", "s", "ns", data={"a": base64.b64encode(text.encode()).decode()})


@pytest.mark.parametrize(
    ("obj", "code", "words"),
    [
        (o.obj("policy.open-cluster-management.io/v1", "PolicyGenerator", "g"), "NotRendered", "render it"),
        (o.obj("ran.openshift.io/v1", "PolicyGenTemplate", "g", "ns"), "NotRendered", "render it"),
        (
            {"apiVersion": "kustomize.config.k8s.io/v1beta1", "kind": "Kustomization"},
            "NotRendered",
            "render it",
        ),
        (value("<registry.example.com:8443>/oadp"), "Placeholder", "data.a"),
        (value("https://<host>:8443"), "Placeholder", "data.a"),
        (value("${SITE}-du"), "Placeholder", "data.a"),
        (value("du-$SITE.example.com"), "Placeholder", "data.a"),
        (value("site: {{ .Values.site }}"), "Placeholder", "data.a"),
        (value("CHANGE_ME"), "Placeholder", "data.a"),
        (value("changeme\n"), "Placeholder", "data.a"),
        (value('{{ fromSecret "ns" "s" "k" | base64dec }}'), "UnfilledTemplate", "only a Policy"),
        (value('{{ (lookup "v1" "Node" "" "n").spec }}'), "UnfilledTemplate", "only a Policy"),
        (value("server <no value>\niburst\n"), "UnfilledTemplate", "<no value>"),
        (secret("password=<no value>"), "UnfilledTemplate", "<no value>"),
        (secret("$ocm_encrypted:eA=="), "Encrypted", "policy controller"),
        (value(140), "InvalidData", "data.a is a number"),
        (value({"b": 1}), "InvalidData", "start it with |"),
        (o.obj("policy/v1beta1", "PodDisruptionBudget", "p", "ns"), "RemovedAPI", "use policy/v1"),
        (annotated("argocd.argoproj.io/hook", "PostSync"), "ForeignInstruction", "not honoured"),
        (annotated("argocd.argoproj.io/sync-wave", "2"), "ForeignInstruction", "not honoured"),
        (annotated("helm.sh/hook", "pre-delete"), "ForeignInstruction", "not honoured"),
        (annotated("config.kubernetes.io/local-config", "true"), "ForeignInstruction", "not honoured"),
        (annotated("note", "x" * 2**18), "TooLarge", "256 KiB"),
        (o.obj("apps/v1", "DaemonSet", "d", "ns"), "MissingField", "on-missing: wait"),
        (o.widget("a.b", "w", "ns", spec={"a": "x" * 3_500_000}), "TooLarge", "3 MiB"),
        (o.widget("a.b", "w", "ns", spec={"a": "x" * 2_000_000}), "TooLarge", "1.5 MiB"),
        (o.configmap("c", "ns", Data={}), "UnknownField", "did you mean data?"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_finding_has_its_code(tmp_path, obj, code, words):
    (tmp_path / "in.json").write_text(json.dumps(obj))
    (finding,), _ = check(tmp_path)
    assert finding.code == code
    assert words in finding.message


@pytest.mark.parametrize(
    "obj",
    [
        o.obj("apps/v1", "DaemonSet", "d", "ns", {"ztp-apply/on-missing": "wait"}),
        o.obj("apps/v1", "Deployment", "d", "ns", {"ztp-apply/on-existing": "merge"}, spec={"replicas": 3}),
        o.obj("batch/v1", "Job", "j", "ns", {"ztp-apply/on-existing": "delete"}),
        o.obj("isindir.github.com/v1alpha3", "SopsSecret", "s", "ns", sops={"version": "3.9.0"}),
        o.obj("template.openshift.io/v1", "Template", "t", "ns", objects=[{"name": "${NAME}-db"}]),
        value("(?P<name>[a-z]+)$"),
        value("<b>bold</b>"),
        value("{{ lookup('env', 'HOME') }} and {{pod}}"),
        value("$2y$10$abcdefghijklmnopqrstuv"),
    ],
)
def test_no_false_alarm_on_what_only_looks_wrong(findings, obj):
    assert findings(obj) == []


def test_an_operator_group_in_two_waves_is_one(findings):
    assert findings(*(GROUP | {"metadata": GROUP["metadata"] | {"annotations": wave(n)}} for n in "12")) == []


@pytest.mark.parametrize(("more", "level"), [("", "warning"), ("namePrefix: du-\n", "error")])
def test_a_folder_with_a_kustomization_has_to_be_rendered(findings, tmp_path, more, level):
    (tmp_path / "kustomization.yaml").write_text(f"resources: [in.yaml]\n{more}")
    (finding,) = findings(GROUP)
    assert finding.startswith(level)
    assert "render the folder first" in finding


def literal(name, key, text):
    head = f"apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}, namespace: ns}}\ndata:\n  {key}: |\n"
    return head + textwrap.indent(text, "    ")


def test_it_reads_a_payload_inside_extra_manifests(tmp_path):
    inner = literal("ztp-post-provision", "a.yaml", o.to_yaml(o.configmap("Bad_Name", "ns")))
    (tmp_path / "hub.yaml").write_text(text := literal("extra-manifests", "payload.yaml", inner))
    (finding,), payload = check(tmp_path)
    assert (finding.code, len(payload)) == ("InvalidName", 1)
    assert text.splitlines()[finding.place.line - 1].strip() == "name: Bad_Name"


def test_a_key_that_the_payloads_configmap_repeats_is_found(tmp_path):
    text = literal("ztp-post-provision", "a.yaml", o.to_yaml(GROUP))
    (tmp_path / "in.yaml").write_text(text + text[text.index("  a.yaml") :])
    (finding,), _ = check(tmp_path)
    assert finding.code == "RepeatedKey"


def test_it_looks_into_policies_and_does_not_judge_a_template(findings):
    objects = [o.configmap(HUB, "ns", labels={"a": HUB}), o.configmap("Bad_Name", "ns")]
    (finding,) = findings(policy(*objects))
    assert finding.startswith("error: ConfigMap ns/Bad_Name: the name is invalid")


def test_ignore_silences_a_code_in_text_and_json():
    text = o.to_yaml(o.subscription("s", "ns", "Manual"))
    result = run("check", "--strict", "--ignore", "ManualApproval", "-", stdin=text)
    assert (result.returncode, result.stdout.count("\n")) == (1, 1)
    assert result.stdout.endswith(" [OperatorGroupMissing]\n")
    result = run(
        "check", "--strict", "-o", "json", "--ignore", "ManualApproval,OperatorGroupMissing", "-", stdin=text
    )
    assert (result.returncode, json.loads(result.stdout)["findings"]) == (0, [])


@pytest.mark.parametrize(
    ("setting", "manifest", "code"),
    [
        ("--namespace=ns", o.configmap("a", None), "NamespaceRequired"),
        (
            "--on-existing=merge",
            o.obj("apps/v1", "Deployment", "a", "ns", spec={"replicas": 3}),
            "MissingField",
        ),
        ("--wait=status", o.obj("a.b/v1", "Widget", "a", "ns", status={"phase": "Ready"}), "StatusOnly"),
    ],
)
def test_a_setting_of_the_job_settles_a_finding(setting, manifest, code):
    text = o.to_yaml(manifest)
    assert run("check", "-", stdin=text).stdout.endswith(f" [{code}]\n")
    assert run("check", "--strict", setting, "-", stdin=text).returncode == 0


def test_the_payloads_configmap_is_opened_by_the_name_that_the_job_has():
    payload = o.configmap("mine", "ns", data={"a.yaml": o.to_yaml(o.namespace("Bad_Name"))})
    text = o.to_yaml(o.namespace("ns"), payload)
    assert run("check", "-", stdin=text).stdout == ""
    assert "Namespace Bad_Name" in run("check", "--configmap-name=mine", "-", stdin=text).stdout


@pytest.mark.parametrize(
    ("arguments", "variable", "is_approved"),
    [
        ("--approve-install-plans site", "false", True),
        ("--approve-install-plans -", "false", True),
        ("site --approve-install-plans", "false", True),
        ("--approve-install-plans True site", "false", True),
        ("--approve-install-plans false site", "true", False),
        ("--approve-install-plans=false site", "true", False),
        ("site", "true", True),
    ],
)
def test_a_manual_plan_that_the_job_approves_is_no_finding(tmp_path, arguments, variable, is_approved):
    text = o.to_yaml(o.operator_group("ns"), o.subscription("s", "ns", "Manual"))
    (tmp_path / "site").mkdir()
    (tmp_path / "site/in.yaml").write_text(text)
    result = run("check", *arguments.split(), stdin=text, cwd=tmp_path, ZTP_APPROVE_INSTALL_PLANS=variable)
    assert result.stderr.startswith("2 objects, 0 errors")
    assert ("[ManualApproval]" not in result.stdout) == is_approved


@pytest.mark.parametrize("is_pinned", [True, False])
@pytest.mark.parametrize("wants_latest", [True, False])
def test_a_starting_csv_beside_approved_upgrades_is_a_warning(is_pinned, wants_latest):
    subscription = o.subscription("s", "ns", "Manual")
    if is_pinned:
        subscription["spec"]["startingCSV"] = "s.v1.0.0"
    if wants_latest:
        subscription["status"] = {"state": "AtLatestKnown"}
    result = run("check", "-", stdin=o.to_yaml(policy(GROUP, subscription)))
    assert result.returncode == 0
    assert ("[PinUpgraded]" in result.stdout) == (is_pinned and wants_latest)


@pytest.mark.parametrize(
    ("redirect", "words"),
    [(">&-", "standard output is closed"), (">/dev/full", "No space left"), ("", "\\u0436")],
)
def test_standard_output_may_be_closed_full_or_not_utf8(redirect, words):
    shell = ("/bin/sh", "-c", f'exec "$0" check - {redirect}', *COMMAND)
    result = run(stdin=o.to_yaml(o.configmap("\u0436", "ns")), command=shell, PYTHONIOENCODING="ascii")
    assert (result.returncode, "unexpected" in result.stderr) == (1, False)
    assert words in result.stdout + result.stderr


def test_the_manual_lists_exactly_the_codes():
    manual = (MANIFESTS.parent / "docs/check.md").read_text()
    assert sorted(re.findall(r"(?m)^\| `([A-Z]\w+)` \|", manual)) == sorted(Code)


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
    result = run(
        "check", "--strict", "--ignore=ManualApproval", shared_data / f"du-sno/{profile}.configmap.yaml"
    )
    assert result.returncode == 0
    assert result.stderr.startswith(f"{count} objects, 0 errors")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--nonesuch"], "unrecognized arguments"),
        (["--timeout"], "expected one argument"),
        (["--gate", "ajar"], "--gate (ZTP_GATE) takes one of: install, olm, none"),
        (["check", "--ignore", "manualapproval", "-"], "did you mean ManualApproval"),
        (["check"], "required: PATH"),
        (["check", "/nonexistent.yaml"], "/nonexistent.yaml: error: cannot be read"),
        ([], "no credentials"),
    ],
)
def test_usage_errors_exit_1(arguments, words):
    result = run(*arguments)
    assert result.returncode == 1
    assert words in result.stdout + result.stderr


@pytest.mark.parametrize("command", [[], ["fleet"]], ids=["the Job", "fleet"])
@pytest.mark.parametrize("pod", [{}, {"KUBERNETES_SERVICE_HOST": "127.0.0.1"}], ids=["at a desk", "in a pod"])
def test_a_missing_kubeconfig_is_named_as_the_cause(tmp_path, command, pod):
    result = run(*command, "--kubeconfig", tmp_path / "typo", **pod)
    assert result.returncode == 1
    assert f"no credentials: kubeconfig {tmp_path}/typo does not exist" in result.stderr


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
