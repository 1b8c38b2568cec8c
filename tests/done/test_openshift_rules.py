"""What is done on OpenShift, as tables."""

from pathlib import Path

import pytest

from tests.done.test_readiness_rules import flow
from ztp_apply.done.rules import openshift, pools
from ztp_apply.done.rules.readiness import readiness
from ztp_apply.model.objects import GroupKind

GROUPS = {
    "Deployment": "apps",
    "Pod": "",
    "PersistentVolume": "",
    "PersistentVolumeClaim": "",
    "APIService": "apiregistration.k8s.io",
    "ClusterCatalog": "olm.operatorframework.io",
    "ClusterExtension": "olm.operatorframework.io",
    "CephCluster": "ceph.rook.io",
    "ClusterOperator": "config.openshift.io",
    "DataProtectionApplication": "oadp.openshift.io",
    "DeploymentConfig": "apps.openshift.io",
    "IngressController": "operator.openshift.io",
    "MetalLB": "metallb.io",
    "NodeNetworkConfigurationPolicy": "nmstate.io",
    "PtpConfig": "ptp.openshift.io",
    "Route": "route.openshift.io",
    "StatefulSet": "apps",
    "KubeletConfig": "machineconfiguration.openshift.io",
    "LVMCluster": "lvm.topolvm.io",
    "MachineConfigPool": "machineconfiguration.openshift.io",
    "PerformanceProfile": "performance.openshift.io",
    "Profile": "tuned.openshift.io",
    "SriovNetworkNodeState": "sriovnetwork.openshift.io",
    "StorageCluster": "ocs.openshift.io",
}
ROWS = Path(__file__).with_name("done-table.txt").read_text().splitlines()


def parse_condition(text):
    kind, _, rest = text.partition("=")
    found = dict(zip(("status", "reason", "message", "observedGeneration"), rest.split("/"), strict=False))
    return {"type": kind} | {key: int(value) if value.isdigit() else value for key, value in found.items()}


@pytest.mark.parametrize("row", [row for row in ROWS if not row.startswith("#")])
def test_the_done_table(row):
    kind, spec, status, conditions, expected = (cell.strip() for cell in row.split("|"))
    status = {"conditions": list(map(parse_condition, conditions.split()))} | flow(status)
    live = {"metadata": {"generation": 2}, "spec": flow(spec), "status": status}
    verdict = readiness(GroupKind(GROUPS.get(kind, "a.b"), kind), live)
    progress = next(
        (word for word in ("READY", "FAILED", "DEGRADED") if expected.startswith(word)), "UNDER_WAY"
    )
    assert verdict.progress.name == progress
    assert verdict.message.count(expected.removeprefix(progress).strip()) == 1


@pytest.mark.parametrize(
    ("selector", "selected"),
    [
        ("", False),
        ("matchLabels: {role: worker}", True),
        ("matchLabels: {role: worker, other: ''}", False),
        ("matchExpressions: [{key: role, operator: In, values: [worker, infra]}]", True),
        ("matchExpressions: [{key: role, operator: NotIn, values: [worker]}]", False),
        ("matchExpressions: [{key: other, operator: NotIn, values: [x]}]", True),
        ("matchExpressions: [{key: role, operator: Exists}, {key: other, operator: DoesNotExist}]", True),
        ("matchLabels: {role: worker}, matchExpressions: [{key: other, operator: Exists}]", False),
    ],
)
def test_selectors(selector, selected):
    assert pools.selects(flow(selector), {"role": "worker"}) == selected


@pytest.mark.parametrize(
    ("generation", "changed", "rendered", "expected"),
    [(1, 10, 10, True), (1, 11, 10, False), (2, 10, 11, True), (2, 10, 10, False), (2, None, 11, False)],
)
def test_a_render_counts_only_if_it_came_after_the_change(generation, changed, rendered, expected):
    def written(second):
        time = f"2026-01-01T00:00:{second}Z"
        managers = [{"time": time, "fieldsV1": {"f:spec": {"f:configuration": {"f:name": {}}}}}]
        return {"managedFields": managers, "creationTimestamp": time} if second else {}

    config = {"metadata": written(changed) | {"generation": generation}}
    assert pools.read_pool({"metadata": written(rendered)}).has_rendered(config) == expected


@pytest.mark.parametrize("phase", ["Failed", "Pending", "InstallReady"])
def test_a_failing_csv_reads_the_same_all_round_its_cycle(phase):
    status = {"phase": phase, "conditions": [{"phase": "Failed", "reason": "InstallCheckFailed"}]}
    assert openshift.csv_succeeded("app.v1", {"status": status}).message == "its CSV app.v1 has failed"
