"""The pure rules, as tables."""

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from ztp_apply.done.rules.readiness import readiness
from ztp_apply.existing.rules.difference import changes, differences
from ztp_apply.existing.rules.merging import overlay
from ztp_apply.kube.rules.replies import Reply, may_hide_existing, reason_for
from ztp_apply.model.objects import GroupKind
from ztp_apply.model.options import read_wave
from ztp_apply.model.versions import parse_range, parse_version
from ztp_apply.run.rules import gates


def flow(text):
    return yaml.safe_load(f"{{{text}}}")


@pytest.mark.parametrize(
    ("status", "message", "reason", "worth_a_look"),
    [
        (404, 'namespaces "x" not found', "NamespaceMissing", False),
        (404, None, "KindNotServed", False),
        (403, 'widgets is forbidden: User "u" cannot create resource "widgets"', "Forbidden", True),
        (403, "create not allowed while custom resource definition is terminating", "KindTerminating", False),
        (405, "create not allowed while custom resource definition is terminating", "KindTerminating", False),
        (403, "x is forbidden: exceeded quota: q, requested: count/x=1", "QuotaExceeded", True),
        (403, "pods is forbidden: error looking up service account ns/default", "DependencyMissing", True),
        (403, 'pods "p" is forbidden: violates PodSecurity "restricted"', "AdmissionDenied", True),
        (
            422,
            "x is forbidden: ValidatingAdmissionPolicy 'p' with binding 'b' denied request",
            "AdmissionDenied",
            True,
        ),
        (404, 'admission webhook "w" denied the request: namespaces "x" not found', "AdmissionDenied", True),
        (500, 'Internal error occurred: failed calling webhook "w": timeout', "WebhookUnavailable", True),
        (500, "resourceVersion should not be set on objects to be created", "Invalid", True),
        (500, "etcdserver: request is too large", "Invalid", True),
        (500, "etcdserver: request timed out", "ServerError", True),
        (422, 'x is invalid: Invalid value: "failed calling webhook "w""', "Invalid", True),
        (400, "cannot unmarshal number into Go struct field", "Invalid", True),
        (400, None, "ServerError", True),
        (409, "already exists", "Conflict", True),
        (401, "Unauthorized", "Unauthorized", False),
        (429, None, "Throttled", False),
        (503, None, "ServerError", False),
        (0, None, "ServerUnreachable", False),
    ],
)
def test_replies_are_classified_by_cause(status, message, reason, worth_a_look):
    reply = Reply(status, {"kind": "Status", "message": message}) if message else Reply(status, text="plain")
    assert (reason_for(reply), may_hide_existing(reply)) == (reason, worth_a_look)


@pytest.mark.parametrize(
    ("status", "is_over"),
    [(None, False), ({}, False), ({"conditions": None}, False)]
    + [
        ({"conditions": [{"type": "Progressing", "status": s}]}, s != "True")
        for s in ("True", "False", "Unknown")
    ],
)
def test_the_install_is_over_when_progressing_is_present_and_not_true(status, is_over):
    assert gates.install_is_over({"status": status}) == is_over


@pytest.mark.parametrize(
    ("api_version", "declared", "live", "paths"),
    [
        ("v1", "data: {a: '1000m'}", "data: {a: '1'}", ["data.a"]),
        ("v1", "data: {a: ''}", "data: {}", ["data.a"]),
        ("v1", "data: {a: null}", "data: {a: x}", []),
        ("v1", "metadata: {labels: {a: ''}}", "metadata: {}", ["metadata.labels.a"]),
        ("v1", "metadata: {finalizers: [b]}", "metadata: {finalizers: [a, b]}", []),
        ("v1", "metadata: {annotations: {ztp-apply/wait: ready}}", "metadata: {}", []),
        ("v1", "automountServiceAccountToken: false", "", ["automountServiceAccountToken"]),
        ("v1", "spec: {hostNetwork: false, args: []}", "spec: {}", []),
        ("v1", "spec: {hostNetwork: false}", "spec: {hostNetwork: true}", ["spec.hostNetwork"]),
        (
            "v1",
            "spec: {hard: {cpu: 1000m, memory: 1Gi}}",
            "spec: {hard: {cpu: '1', memory: 1G}}",
            ["spec.hard.memory"],
        ),
        (
            "v1",
            "spec: {env: [{name: b, value: x}]}",
            "spec: {env: [{name: a}, {name: b, value: z}]}",
            ["spec.env[0].value"],
        ),
        ("v1", "spec: {env: [{name: c}]}", "spec: {env: [{name: a}]}", ["spec.env[0]"]),
        ("v1", "spec: {args: [a, b]}", "spec: {args: [a, b, c]}", ["spec.args"]),
        ("v1", "spec: {args: []}", "spec: {args: [a]}", ["spec.args"]),
        ("a.b/v1", "spec: {enabled: false}", "spec: {}", ["spec.enabled"]),
        ("a.b/v1", "spec: {enabled: true}", "spec: {enabled: 1}", ["spec.enabled"]),
        ("a.b/v1", "spec: {a: {b: 1}}", "spec: {a: text}", ["spec.a"]),
    ],
)
def test_differences(api_version, declared, live, paths):
    frame = {"apiVersion": api_version, "kind": "Thing"}
    assert differences(frame | flow(declared), frame | flow(live)) == paths


trees = st.recursive(
    st.booleans() | st.integers(0, 2) | st.sampled_from(["", "a"]),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["a", "name", "port", "limits"]), inner)
    ),
)


@given(trees, trees, st.sampled_from(["v1", "a.b/v1"]), st.booleans())
def test_after_an_overlay_nothing_differs(declared, live, api_version, strict):
    declared, live = ({"apiVersion": api_version, "kind": "Thing", "spec": spec} for spec in (declared, live))
    merged = overlay(live, declared)
    assert differences(declared, merged, strict=strict) == []
    assert changes(merged, overlay(merged, declared)) == []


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


@pytest.mark.parametrize(
    ("text", "inside", "outside"),
    [
        (">=4.16 <4.19", "4.16.0-rc.1 4.18.99", "4.15.9 4.19.0-ec.2 4.19.0-0.nightly-2026-01-01"),
        ("<=4.18", "4.18.9 4.9.0", "4.19.0"),
        ("> 4.16", "4.17.0 4.100.0", "4.16.5"),
        (">4.16.2, <5", "4.16.3", "4.16.2 5.0.0"),
        ("1.34", "v1.34.3+k3s1", "v1.35.0"),
    ],
)
def test_version_ranges(text, inside, outside):
    holding = [
        version
        for version in f"{inside} {outside}".split()
        if parse_range(text).holds(parse_version(version))
    ]
    assert holding == inside.split()


@pytest.mark.parametrize("text", ["", "new", "=>4", ">=4.16 || <4.10", ">=4.19 <4.16", "4.x"])
def test_malformed_ranges(text):
    with pytest.raises(ValueError, match="range"):
        parse_range(text)


@pytest.mark.parametrize(
    ("annotation", "source", "wave"),
    [
        ("10", "20-a.yaml", 10),
        (None, "020_a.yaml", 20),
        (None, "3-top/9-sub/1-a.yaml", 3),
        (None, "top/7-a.yaml", 7),
        (None, "a1.yaml", 0),
        ("1.5", "a", None),
    ],
)
def test_waves(annotation, source, wave):
    assert read_wave({"ran.openshift.io/ztp-deploy-wave": annotation} if annotation else {}, source) == wave
