"""What a manifest declares and how it is merged, as tables and properties."""

import base64
import copy
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from ztp_apply.existing.rules.declaration import declaration
from ztp_apply.existing.rules.difference import changed_sections, changes
from ztp_apply.existing.rules.merging import Schema, merged
from ztp_apply.model.matching import first_mismatch
from ztp_apply.model.objects import format_path
from ztp_apply.model.options import OnExisting, Options
from ztp_apply.model.redact import LAST_APPLIED

CERT = base64.b64encode(b"-----BEGIN CERTIFICATE-----").decode()
BY_NAME = {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]}
SCHEMA = Schema(
    {
        "properties": {
            "env": BY_NAME,
            "webhooks": BY_NAME,
            "old": {"x-kubernetes-patch-strategy": "merge", "x-kubernetes-patch-merge-key": "id"},
            "ports": {
                "x-kubernetes-list-type": "map",
                "x-kubernetes-list-map-keys": ["port", "protocol"],
                "items": {"allOf": [{"$ref": "#/components/schemas/Port"}]},
            },
        }
    },
    {"Port": {"properties": {"protocol": {"default": "TCP"}}}},
)
THING = "a.b/v1 Thing"
HOOKS = "admissionregistration.k8s.io/v1 ValidatingWebhookConfiguration"
CLUSTER_ROLE = "rbac.authorization.k8s.io/v1 ClusterRole"
WAVE = "metadata: {annotations: {ran.openshift.io/ztp-deploy-wave: '1'}}"


def build(kind, text):
    fields = yaml.safe_load(f"{{{text}}}")
    metadata = {"name": "x"} | fields.get("metadata", {})
    return dict(zip(("apiVersion", "kind"), kind.split(), strict=True)) | fields | {"metadata": metadata}


def merge(kind, live, manifest, replace="", extend=False):
    live, paths = build(kind, live), tuple(tuple(path.split(".")) for path in replace.split())
    return merge_objects(live, build(kind, manifest), extend, paths)


def merge_objects(live, manifest, extend, paths=()):
    options = Options(OnExisting.EXTEND if extend else OnExisting.MERGE, replace=paths)
    return merged(live, declaration(manifest, live, options), SCHEMA, options.on_existing)


@pytest.mark.parametrize(
    ("kind", "live", "manifest"),
    [
        (THING, "spec: {resources: {limits: {cpu: 1}}}", "spec: {resources: {}}"),
        (THING, "spec: {podSelector: {matchLabels: {a: b}}}", "spec: {podSelector: null}"),
        (THING, "spec: [{resources: {}, a: null}]", "spec: [{resources: {}, a: null}]"),
        (THING, "spec: {caBundle: abc}", "spec: {caBundle: Cg==}"),
        (THING, "", WAVE),
        (THING, "metadata: {finalizers: [a, b]}", "metadata: {finalizers: [b]}"),
        (HOOKS, f"webhooks: [{{name: a, caBundle: {CERT}}}]", "webhooks: [{name: a, caBundle: $CA}]"),
        (HOOKS, "webhooks: [{name: a}]", "webhooks: [{name: a, caBundle: ''}]"),
        (CLUSTER_ROLE, "aggregationRule: {a: 1}, rules: [{verbs: [get]}]", "rules: []"),
        ("v1 ConfigMap", "data: {service-ca.crt: PEM}", "data: {service-ca.crt: ''}"),
        ("v1 Secret", "data: {tls.key: YQ==, a: Yg==}", "data: {tls.key: ''}, stringData: {a: b}"),
        ("v1 Secret", "data: {a: YWJj}", 'data: {a: "YW\\nJj\\n"}'),
        ("v1 Service", "spec: {clusterIP: 10.0.0.1}", "spec: {clusterIP: '', clusterIPs: []}"),
        ("v1 Service", "ports: [{port: 1, nodePort: 3}]", "ports: [{port: 1, nodePort: 0}]"),
        ("v1 PersistentVolumeClaim", "spec: {volumeName: pv}", "spec: {volumeName: ''}"),
        ("route.openshift.io/v1 Route", "spec: {host: a.b}", "spec: {host: ''}"),
        (
            "v1 ServiceAccount",
            "imagePullSecrets: [{name: ours}, {name: x-dockercfg-abcde}]",
            "imagePullSecrets: [{name: x-dockercfg-other}, {name: ours}]",
        ),
        (
            "v1 Pod",
            "spec: {tolerations: [{key: ours}, {key: node.kubernetes.io/not-ready}]}",
            "spec: {tolerations: [{key: ours}]}",
        ),
    ],
)
@pytest.mark.parametrize("extend", [False, True])
def test_it_declares_nothing_new(kind, live, manifest, extend):
    assert merge(kind, live, manifest, extend=extend) == build(kind, live)


@pytest.mark.parametrize(
    ("kind", "live", "manifest", "result"),
    [
        (THING, "spec: {a: 1}", "spec: {b: null, c: {d: null}, resources: {}}", "spec: {a: 1}"),
        (THING, "podSelector: {matchLabels: {a: b}}", "podSelector: {}", "podSelector: {}"),
        (THING, "selector: {matchLabels: {a: b}}", "selector: {matchLabels: null}", "selector: {}"),
        (THING, "spec: {}", "spec: {emptyDir: {}, on_: false}", "spec: {emptyDir: {}, on_: false}"),
        (THING, "spec: {caBundle: a-name}", "spec: {caBundle: other}", "spec: {caBundle: other}"),
        (THING, "args: [a, b]", "args: []", "args: []"),
        (THING, "rules: [{a: 1, names: [x]}]", "rules: [{a: 1}]", "rules: [{a: 1}]"),
        (THING, "old: [{id: a}]", "old: [{id: b}]", "old: [{id: a}, {id: b}]"),
        (
            THING,
            "env: [{name: a}, {name: b}]",
            "env: [{name: c}, {name: b}, {name: a}]",
            "env: [{name: a}, {name: c}, {name: b}]",
        ),
        (
            THING,
            "env: [{name: a, v: 1}, {name: a, v: 2}]",
            "env: [{name: a, v: 3}]",
            "env: [{name: a, v: 1}, {name: a, v: 3}]",
        ),
        (
            THING,
            "ports: [{port: 1, protocol: TCP}, {port: 1, protocol: UDP}]",
            "ports: [{port: 1, v: 1}]",
            "ports: [{port: 1, protocol: TCP, v: 1}, {port: 1, protocol: UDP}]",
        ),
        ("policy.open-cluster-management.io/v1 Policy", "", WAVE, WAVE),
        (CLUSTER_ROLE, "rules: [{verbs: [get]}]", "rules: []", "rules: []"),
        ("v1 ConfigMap", "data: {note: text}", "data: {note: ''}", "data: {note: ''}"),
    ],
)
def test_merge(kind, live, manifest, result):
    assert merge(kind, live, manifest) == build(kind, result)


@pytest.mark.parametrize(
    ("live", "declared", "result"),
    [
        ("[a, b]", "[c, b]", "[c, b, a]"),
        ("[a, b]", "[b, a]", "[a, b]"),
        ("[a]", "[]", "[a]"),
        ("[-v, a]", "[-v, a, -v, b]", "[-v, a, -v, b]"),
        ("[{name: a, x: 1, l: [1]}]", "[{name: a, l: [2]}]", "[{name: a, x: 1, l: [2, 1]}]"),
        ("[{name: a, x: 1}, {name: a, x: 2}]", "[{name: a, x: 1}]", "[{name: a, x: 1}, {name: a, x: 2}]"),
        ("[{x: 1, z: 2}]", "[{x: 1}, {x: 2}]", "[{x: 1, z: 2}, {x: 2}]"),
        ("[{cpu: '1'}]", "[{cpu: 1000m}]", "[{cpu: '1'}]"),
        ("[{x: 1}]", "[{x: 1, stdin: false}]", "[{x: 1, stdin: false}]"),
        ("[{name: a, x: 1}]", "[{x: 1}]", "[{name: a, x: 1}]"),
        ("[{x: 1}]", "[{x: 1, z: null}]", "[{x: 1, z: null}]"),
        ("[{x: 1, z: 2}, {x: 1}]", "[{x: 1}, {x: 1, z: 2}]", "[{x: 1, z: 2}, {x: 1, z: 2}, {x: 1}]"),
        ("[{name: a, x: 1, z: [1]}]", "[{name: a, x: null, z: null}]", "[{name: a, x: null, z: null}]"),
        (
            "[{name: a, namespace: b}]",
            "[{name: a, namespace: c}]",
            "[{name: a, namespace: c}, {name: a, namespace: b}]",
        ),
    ],
)
def test_extend(live, declared, result):
    assert merge(THING, f"l: {live}", f"l: {declared}", extend=True) == build(THING, f"l: {result}")


@pytest.mark.parametrize(
    ("kind", "paths", "live", "manifest", "result"),
    [
        (THING, "s.a", "s: {a: {x: 1}, b: {x: 1}}", "s: {a: {z: 2}, b: {}}", "s: {a: {z: 2}, b: {x: 1}}"),
        (THING, "metadata.finalizers", *[f"metadata: {{finalizers: [{name}]}}" for name in "abb"]),
        (THING, "env", "env: [{name: a}]", "env: [{name: b}]", "env: [{name: b}]"),
        (THING, "s.a", "s: {a: 1, b: 1}", "s: {a: null}", "s: {b: 1}"),
        ("v1 Secret", "stringData", "data: {a: YQ==}", "stringData: {b: b}", "data: {b: Yg==}"),
        ("v1 ConfigMap", "data", "data: {a: a, ca.crt: PEM}", "data: {ca.crt: ''}", "data: {ca.crt: PEM}"),
        ("v1 Service", "spec", "spec: {clusterIP: ip, a: 1}", "spec: {b: 1}", "spec: {clusterIP: ip, b: 1}"),
        (
            "v1 Namespace",
            "metadata.annotations",
            "metadata: {annotations: {a: a, ztp-apply/created-by: p, openshift.io/sa.scc.mcs: s0}}",
            "metadata: {annotations: {b: b}}",
            "metadata: {annotations: {b: b, ztp-apply/created-by: p, openshift.io/sa.scc.mcs: s0}}",
        ),
    ],
)
@pytest.mark.parametrize("extend", [False, True])
def test_replace(kind, paths, live, manifest, result, extend):
    assert merge(kind, live, manifest, paths, extend) == build(kind, result)


@pytest.mark.parametrize(
    ("live", "manifest", "paths"),
    [
        ("data: {a: '1'}", "data: {a: 1000m}", ["data.a"]),
        ("data: {}", "data: {a: ''}", ["data.a"]),
        ("", "metadata: {labels: {a: ''}}", ["metadata.labels.a"]),
        ("spec: {enabled: 1}", "spec: {enabled: true}", ["spec.enabled"]),
        ("spec: {a: text}", "spec: {a: {b: 1}}", ["spec.a"]),
        ("args: [a, b, c]", "args: [a, b]", ["args"]),
        ("rules: [{a: 1, names: [x]}]", "rules: [{a: 1}]", ["rules[0].names"]),
    ],
)
def test_the_words_for_a_difference(live, manifest, paths):
    before, after = build(THING, live), merge(THING, live, manifest)
    found = changes(before, after, changed_sections(before, after))
    assert [format_path(change.path) for change in found] == paths


trees = st.recursive(
    st.booleans() | st.integers(1, 2) | st.sampled_from(["a", "b"]),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["a", "name", "port"]), inner)
    ),
    max_leaves=12,
)


@given(trees, trees, st.booleans())
def test_what_is_declared_holds_and_a_second_merge_changes_nothing(declared, live, extend):
    manifest, live = (build(THING, "") | {"env": value} for value in (declared, live))
    untouched = copy.deepcopy((manifest, live))
    once = merge_objects(live, manifest, extend)
    assert first_mismatch(manifest, once) is None
    assert merge_objects(once, manifest, extend) == once
    assert (manifest, live) == untouched


@pytest.mark.parametrize("row", Path(__file__).with_name("acm-verdicts.txt").read_text().splitlines()[2:])
def test_nothing_is_written_exactly_where_acm_is_content(row):
    compliance, verdict, live, spec = row.split(" | ")
    live, manifest = build(THING, live[1:-1]), build(THING, f"spec: {spec}")
    options = Options(OnExisting.EXTEND if compliance == "musthave" else OnExisting.EXACT)
    wanted = merged(live, declaration(manifest, live, options), Schema(), options.on_existing)
    assert (not changed_sections(live, wanted)) == (verdict == "Compliant")


@pytest.mark.parametrize(
    ("live", "manifest"),
    [
        ("metadata: {finalizers: [a]}", "metadata: {finalizers: [b]}"),
        ("spec: {podSelector: {matchLabels: {a: b}}}", "spec: {podSelector: {}}"),
        (f"metadata: {{annotations: {{a: b, {LAST_APPLIED}: c}}}}", "metadata: {annotations: {a: b}}"),
    ],
)
def test_extend_leaves_what_acm_does_not_compare(live, manifest):
    exact = "metadata.annotations" if "annotations" in manifest else ""
    assert merge(THING, live, manifest, exact, extend=True) == build(THING, live)
