"""Differences and merging, as tables and properties."""

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from ztp_apply.existing.rules.difference import changes, differences
from ztp_apply.existing.rules.merging import overlay


def flow(text):
    return yaml.safe_load(f"{{{text}}}")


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
