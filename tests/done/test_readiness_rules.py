"""Readiness, as a table."""

import pytest
import yaml

from ztp_apply.done.rules.readiness import readiness
from ztp_apply.model.objects import GroupKind


def flow(text):
    return yaml.safe_load(f"{{{text}}}")


ROLLED = "observedGeneration: 2, replicas: 3, updatedReplicas: 3, availableReplicas: 3"


@pytest.mark.parametrize(
    ("kind", "spec", "status", "progress", "words"),
    [
        ("Deployment", "replicas: 3", ROLLED, "READY", ""),
        ("Deployment", "replicas: 3", f"{ROLLED}, observedGeneration: 1", "UNDER_WAY", "this generation"),
        (
            "Deployment",
            "replicas: 3",
            f"{ROLLED}, updatedReplicas: 1",
            "UNDER_WAY",
            "1 of 3 replicas updated",
        ),
        ("Deployment", "replicas: 3", f"{ROLLED}, replicas: 4", "UNDER_WAY", "1 old replicas"),
        ("Deployment", "replicas: 0", "observedGeneration: 2", "READY", ""),
        (
            "StatefulSet",
            "replicas: 3, updateStrategy: {rollingUpdate: {partition: 2}}",
            f"{ROLLED}, updatedReplicas: 1",
            "READY",
            "",
        ),
        (
            "StatefulSet",
            "replicas: 3",
            f"{ROLLED}, availableReplicas: 2",
            "UNDER_WAY",
            "2 of 3 replicas available",
        ),
        (
            "DaemonSet",
            "",
            "observedGeneration: 2, desiredNumberScheduled: 1, updatedNumberScheduled: 1",
            "UNDER_WAY",
            "0 of 1 pods",
        ),
        (
            "Job",
            "",
            "succeeded: 1, conditions: [{type: SuccessCriteriaMet, status: 'True'}]",
            "UNDER_WAY",
            "1 succeeded",
        ),
        ("Job", "", "failed: 3, conditions: [{type: Complete, status: 'True'}]", "READY", ""),
        ("Job", "", "conditions: [{type: Failed, status: 'True', message: late}]", "FAILED", "late"),
        ("Pod", "", "phase: Pending", "UNDER_WAY", "no Ready condition"),
        ("Widget", "", "", "READY", ""),
        (
            "Widget",
            "",
            "conditions: [{type: Ready, status: 'True', observedGeneration: 1}]",
            "UNDER_WAY",
            "earlier generation",
        ),
    ],
)
def test_readiness(kind, spec, status, progress, words):
    group = {"Job": "batch", "Pod": "", "Widget": "a.b"}.get(kind, "apps")
    verdict = readiness(
        GroupKind(group, kind), {"metadata": {"generation": 2}, "spec": flow(spec), "status": flow(status)}
    )
    assert verdict.progress.name == progress
    assert words in verdict.message
