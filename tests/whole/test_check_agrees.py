"""What `check` calls an error, the Job does not call a success."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from tests.lab import objects as o
from tests.lab.job import COMMAND
from tests.lab.soak.plan import instruct

MANUAL = Path(__file__).parents[2] / "docs" / "check.md"
# These are about Policies, clusters, bundles or flags, none of which the Job reads.
ONLY_AT_A_DESK = re.compile(
    "(Policy|Placement|Template).*|NotPlaced|BadCluster|SchemasUnavailable|SecretInBundle|OwnOutput"
    "|LeftToACM|NodeConfiguration"
)


def deleted(manifest):
    return instruct(manifest, on_existing="delete")


def samples(ns, group):
    """Gives each code's payloads, as files or objects. Most have a fault that the server would miss."""
    plain = o.configmap("c", ns)
    text = o.to_yaml(plain)
    existing = o.configmap("existing", ns)
    return {
        "Unreadable": [{"a.yaml": "a: ["}],
        "PayloadRefused": [{"a.yaml": "---\n".join(["{}\n"] * 25_001)}],
        "TooLarge": [[existing | {"data": {"key": "x" * (2**20 + 1)}}]],
        "NotRendered": [{"a.yaml": text, "kustomization.yaml": "namePrefix: x-\nresources: [a.yaml]\n"}],
        "Encrypted": [[o.obj("v1", "Secret", "s", ns, stringData={"key": "$ocm_encrypted:abc"})]],
        "NotUTF8": [{"a.yaml": text.replace("value", "caf\xe9").encode("latin-1")}],
        "RepeatedKey": [{"a.yaml": text + "data: {other: value}\n"}],
        "Duplicate": [[plain, plain | {"data": {"key": "other"}}]],
        "BadAnnotation": [[instruct(plain, wait="soon")], [instruct(plain, wave="first")]],
        "UnknownAnnotation": [[instruct(plain, on_exsting="delete")]],
        "UnfilledTemplate": [[plain | {"data": {"key": '{{hub fromConfigMap "" "a" "b" hub}}'}}]],
        "Placeholder": [[deleted(o.configmap("$name", ns))]],
        "RemovedAPI": [[deleted(o.obj("batch/v1beta1", "CronJob", "c", ns))]],
        "InvalidName": [[deleted(o.configmap("Upper", ns))]],
        "InvalidLabel": [[o.configmap("existing", ns, labels={"key": "no spaces"})]],
        "InvalidData": [[existing | {"data": {"no spaces": "value"}}]],
        "MissingField": [[o.obj("apps/v1", "Deployment", "d", ns, spec={"replicas": 1})]],
        "UnknownField": [[plain | {"date": {}}], [o.widget(group, "w", ns, spec={"typo": 1})]],
        "InvalidValue": [[o.widget(group, "w", ns, spec={"size": "large"})]],
        "VersionNotServed": [[o.widget(group, "w", ns) | {"apiVersion": f"{group}/v2"}]],
        "NamespaceRequired": [[o.configmap("c", None)]],
        "OperatorGroupAmbiguous": [[o.operator_group(ns, "one"), o.operator_group(ns, "two")]],
        "NeverDeleted": [[deleted(o.obj("config.openshift.io/v1", "Scheduler", "cluster"))]],
        "UnknownKind": [[deleted(o.obj("v1", "ConfigMapp", "c", ns))]],
    }


CASES = [(code, index) for code, payloads in samples("", "").items() for index in range(len(payloads))]


def test_every_code_that_can_be_an_error_has_a_sample():
    rows = re.findall(r"(?m)^\| `(\w+)` \| (?:error|warning|note) \|.*", MANUAL.read_text())
    lines = {code: re.search(rf"(?m)^\| `{code}` \|.*", MANUAL.read_text())[0] for code in rows}
    errors = {code for code, line in lines.items() if "| error |" in line or "An error" in line}
    assert {code for code in errors if not ONLY_AT_A_DESK.fullmatch(code)} == samples("", "").keys()


@pytest.mark.parametrize(("code", "index"), CASES)
def test_the_job_does_not_succeed(site, api, ns, tmp_path, code, index):
    crd = o.crd(site.group, schema=o.spec_schema({"size": {"type": "integer"}}))
    (tmp_path / "crd.yaml").write_text(o.to_yaml(crd))
    sample = samples(ns, site.group)[code][index]
    files = sample if isinstance(sample, dict) else {"a.yaml": o.to_yaml(*sample)}
    (payload := tmp_path / "payload").mkdir()
    for name, content in files.items():
        (payload / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    check = [*COMMAND, "check", "--output=json", f"--crds={tmp_path / 'crd.yaml'}", payload]
    findings = json.loads(subprocess.run(check, capture_output=True).stdout)["findings"]
    assert code in [finding["code"] for finding in findings if finding["level"] == "error"]

    api.create(o.configmap("existing", ns))
    if site.group in str(sample):
        api.create(crd)
    job = site.start(ZTP_MANIFEST_DIR=payload, ZTP_REJECT_TIMEOUT="0s")
    if code == "VersionNotServed":  # It waits until its timeout, as the CRD may still change.
        job.reaches("Waiting", "w").process.terminate()
    assert job.exits(1).result["result"] == "Failed"
