import base64
import gzip
import io
import json
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.lab import objects as o
from ztp_apply.model.options import Options, Validation
from ztp_apply.payload import limits
from ztp_apply.payload.limits import PayloadRefusedError
from ztp_apply.payload.loader import LoadRules, load
from ztp_apply.payload.sources import Source, SourceReader

ONLY_WARNS = Options(validation=Validation.WARN)
HEAD = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: c\n  namespace: ns\n"


def read(*texts, **rules):
    sources = [
        Source(f"f{n}.yaml", text if isinstance(text, bytes) else text.encode())
        for n, text in enumerate(texts)
    ]
    return load(sources, LoadRules(**rules))


def findings(*texts, **rules):
    return [f"{f.place}: {f.level}: {f.message}" for f in read(*texts, **rules).findings]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("0000:51:00.0", "0000:51:00.0"),
        ("52:54:00:12:34:56", "52:54:00:12:34:56"),
        ("2024-01-01", "2024-01-01"),
        ("y", True),
        ("0o17", 15),
        ("089", 89),
        ("1e3", 1000),
        ("1.0", 1),
        ("4.10", 4.1),
        ("{1.0: a, 3.14159265358979: b, 1e6: c}", {"1": "a", "3.1415927": "b", "1e+06": "c"}),
        ("|\n  text", "text\n"),
    ],
)
def test_scalars_mean_what_they_mean_to_kubectl(text, value):
    assert json.dumps(read(f"{HEAD}spec: {text}").manifests[0].body()["spec"]) == json.dumps(value)


@pytest.mark.parametrize(
    "text",
    [
        f"---\n\ufeff{HEAD}",
        f"%YAML 1.1\n---\n{HEAD}",
        f"--- {json.dumps(o.configmap('c', 'ns'))}",
        f"{HEAD}...\n",
    ],
)
def test_some_valid_yaml_that_kubectl_trips_over_is_read_too(text):
    assert [(m.title, m.verdict) for m in read(text).manifests] == [("ConfigMap ns/c", None)]


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        (HEAD.replace("apiVersion", "apiversion"), 1, "apiVersion is missing: found 'apiversion'"),
        (HEAD.replace("  name", "\tname", 1), 4, "a tab is used for indentation"),
        (HEAD + "  labels:\n    release: 4.16\n", 7, "the value of label 'release' is a number"),
        (HEAD + "  annotations:\n    enabled: yes\n", 7, "annotation 'enabled' is a boolean"),
        (HEAD.replace("ConfigMap", "configmap"), 2, "kind is case-sensitive: write ConfigMap"),
        (HEAD.replace("ConfigMap", "ConfigMap."), 2, "kind must be a single word"),
        ("apiVersion: v1\nkind: list\nmetadata: {name: a}\nitems: []\n", 2, "write List"),
        (HEAD.replace(": v1", ":\u00a0v1"), 1, "a no-break space"),
        (f"```yaml\n{HEAD}", 1, "a Markdown code fence"),
        (HEAD + "  labels: [a]\n", 6, "metadata.labels must be a mapping, not a list"),
        (HEAD.replace(": c", ": 123"), 4, "metadata.name must be text, not a number; put it in quotes"),
        (HEAD.replace(": c", ": .."), 4, "metadata.name may not be"),
        (HEAD.replace(": ns", ": a/b"), 5, "metadata.namespace may not be"),
        (HEAD.replace(": v1", ": ../v1?x"), 1, "apiVersion must be a version or group/version"),
        (HEAD.replace("  name: c\n", ""), 3, "metadata.name is missing"),
        (f"# top\n---\n{HEAD}---\n\n- a list\n", 10, "found a list"),
        (HEAD + 'data:\n  a: "never closed\n  b: 1\n', 7, "found unexpected end of stream"),
        (HEAD + "data:\n  a: {{ template }}\n", 7, "unquoted {{ template }}"),
        (HEAD + "spec: !x%C0%80 y\n", 6, "%-escape that is not UTF-8"),
        (HEAD + "spec: .inf\n", 6, "no infinity"),
        (HEAD + "spec: &a [*a]\n", 6, "an alias to itself"),
        (HEAD + "spec: {<<: 1}\n", 6, "<< takes a mapping"),
        (HEAD + "spec: !!int x\n", 6, "does not fit its !!int tag"),
        (HEAD + "...\n" + HEAD, 7, "put a --- line before it"),
        (HEAD.encode("utf-16-le"), 1, "UTF-16 needs a byte order mark"),
        ("apiVersion: v1\nkind: List\nitems:\n- kind: A\n  apiVersion: v1\n", 4, "metadata is missing"),
        ('{\n"apiVersion": "v1", "kind": "A",\n"metadata": {"name": 1}}', 3, "metadata.name must be text"),
        (HEAD + "  annotations:\n    ztp-apply/wait: soon\n", 7, "takes one of: none, ready, condition=Type"),
    ],
)
def test_an_error_gives_the_place_and_the_cause(text, line, words):
    (finding,) = findings(text)
    assert finding.startswith(f"f0.yaml:{line}: error: ")
    assert words in finding


def test_all_errors_are_reported_and_spoil_nothing_else():
    payload = read(f"a: [\n---\n{HEAD}---\nkind: 1\n", "\tx: 1")
    assert [bool(manifest.verdict) for manifest in payload.manifests] == [True, False, True, True]
    assert len(payload.findings) == 5


def test_a_repeated_key_is_an_error_but_an_overridden_merge_is_not():
    assert findings(HEAD + "data: &d\n  a: '1'\n  a: '2'\nx: {<<: *d, a: '3'}\n") == [
        "f0.yaml:8: error: the key 'a' appears twice; the last one wins"
    ]


def test_an_export_loses_only_what_the_server_filled_in():
    filled = "  uid: u\n  resourceVersion: '5'\n  managedFields: []\n  finalizers: [f]\n"
    assert read(f"{HEAD}{filled}data: {{}}\nstatus: {{a: 1}}\n").manifests[0].body() == o.configmap(
        "c", "ns", finalizers=["f"], data={}
    )


def test_a_generated_name_depends_on_the_content_alone():
    text = HEAD.replace("name: c", f"generateName: {'p' * 70}-")
    first, again, other = (
        read(t).manifests[0].name for t in (text, f"# moved\n{text}  uid: u\n", text + "data: {}\n")
    )
    assert first == again != other
    assert len(first) == 63
    assert read(text + "  annotations: {ztp-apply/management-state: Removed}\n").manifests[0].name == first


@pytest.mark.parametrize(
    ("obj", "is_skipped"),
    [
        (o.obj("operators.coreos.com/v1", "Operator", "x", status={"a": 1}), True),
        (o.obj("v1", "Node", None, status={"a": 1}, spec=None), True),
        (o.obj("v1", "ServiceAccount", "x", "ns", status={}), False),
        (o.configmap("x", "ns", status={"a": 1}), False),
        (o.namespace("x", status={"phase": "Active"}), False),
        (o.obj("operators.coreos.com/v1", "OperatorGroup", "x", "ns", status={"namespaces": [""]}), False),
    ],
)
def test_only_a_policys_status_check_is_skipped(obj, is_skipped):
    verdict = read(o.to_yaml(obj)).manifests[0].verdict
    assert (verdict and verdict.state) == ("Skipped" if is_skipped else None)


def variant(versions, value):
    return o.to_yaml(
        o.configmap("c", "ns", data={"v": value}, annotations={"ztp-apply/cluster-version": versions})
    )


@pytest.mark.parametrize(
    ("texts", "verdicts", "levels"),
    [
        ((HEAD, HEAD + "status: {}\n"), [None], ["warning"]),
        ((HEAD, HEAD + "data: {}\n"), ["Duplicate"], ["error"]),
        ((HEAD, HEAD.replace("  namespace: ns\n", "data: {}\n")), ["Duplicate"], ["error"]),
        ((HEAD, HEAD.replace(": ns", ": other") + "data: {}\n"), [None, None], []),
        (
            (o.to_yaml(o.namespace("x")), o.to_yaml(o.obj("v1", "Namespace", "x", "stray"))),
            [None],
            ["warning"],
        ),
        ((variant("<4.17", "a"), variant(">=4.17", "b")), [None, None], []),
        ((variant("<=4.17", "a"), variant(">=4.17", "b")), ["Duplicate"], ["error"]),
    ],
)
def test_the_same_object_twice(texts, verdicts, levels):
    payload = read(*texts, namespace="ns")
    assert [m.verdict and m.verdict.reason for m in payload.manifests] == verdicts
    assert [f.level for f in payload.findings] == levels
    assert all("f0.yaml:1" in f.message and f.place.source == "f1.yaml" for f in payload.findings)


def bomb(step):
    return HEAD + "a0: &a0 {k: vvvvvvvv}\n" + "".join(f"a{n}: &a{n} {step(n - 1)}\n" for n in range(1, 200))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (HEAD + "spec: " + "[" * 100_000, "nesting is deeper"),
        ('{"a":' * 100_000, "nesting is deeper"),
        ('{"a":' * 200 + "1" + "}" * 200, "nesting is deeper"),
        (bomb(lambda n: f"[*a{n}]"), "nesting is deeper"),
        (bomb(lambda n: f"[*a{n}, *a{n}]"), "aliases expand to more"),
        (bomb(lambda n: f"{{<<: [*a{n}, *a{n}]}}"), "aliases expand to more"),
        (HEAD + "spec: [" + "a," * limits.NODES + "]", "keys and values"),
        ('{"a": [' + "{}," * limits.NODES + "{}]}", "keys and values"),
    ],
    ids=[
        "deep",
        "deep json",
        "fairly deep json",
        "deep by alias",
        "alias bomb",
        "merge bomb",
        "wide",
        "wide json",
    ],
)
def test_a_document_past_a_limit_is_refused(text, words):
    (finding,) = findings(text)
    assert words in finding


def test_large_json_that_is_cut_off_inside_a_string_is_an_error():
    embedded = json.dumps(o.configmap("c", "ns", data={"a": '{"k":1},' * 200_000}))
    (finding,) = findings(embedded[:-100])
    assert "unexpected end of stream" in finding


def test_repeated_findings_are_capped():
    assert len(findings(HEAD + "data:\n" + "  a: b\n" * 1000)) == limits.REMARKS


def test_punctuation_inside_json_strings_does_not_count_as_values():
    assert findings(json.dumps(o.configmap("c", "ns", data={"a": "," * (limits.NODES + 1)}))) == []


@pytest.mark.parametrize(
    "text",
    ["kind: A\n---\n" * 251, "kind: List\nitems: [" + "1," * 251 + "]", "{}" * 251],
    ids=["yaml", "list", "json"],
)
def test_too_many_objects_refuse_the_payload(text, monkeypatch):
    monkeypatch.setattr(limits, "OBJECTS", 250)
    with pytest.raises(PayloadRefusedError, match="more than 25,000 objects"):
        read(text)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_too_many_bytes_refuse_the_payload(pack):
    reader, half = SourceReader(), pack(b"#" * (limits.TOTAL_BYTES // 2 + 1))
    reader.stream("first", io.BytesIO(half))
    with pytest.raises(PayloadRefusedError, match=r"second.* past its limit of 32 MiB"):
        reader.stream("second", io.BytesIO(half))


def test_damaged_gzip_fails_its_key():
    cut = base64.b64encode(gzip.compress(HEAD.encode())[:-6]).decode()
    (source,) = SourceReader().configmap({"binaryData": {"cut.gz": cut}})
    assert "damaged" in load([source], LoadRules()).manifests[0].verdict.message


def test_a_directory_is_read_in_sorted_order_without_its_clutter(tmp_path):
    for name in ("b.yml", "a/z.JSON", "a/kustomization.yaml", "README.md", "..2026_01_01/c.Yaml"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(HEAD)
    (tmp_path / "..data").symlink_to("..2026_01_01")
    (tmp_path / "c.Yaml").symlink_to("..data/c.Yaml")
    (tmp_path / "a/loop").symlink_to(tmp_path)
    (tmp_path / "dangling.yaml").symlink_to("nowhere")
    os.mkfifo(tmp_path / "pipe.yaml")
    found = {
        source.name: bool(source.problem)
        for source in SourceReader().directory(tmp_path)
        if not source.is_kustomization
    }
    assert list(found.items()) == [
        ("a/z.JSON", False),
        ("b.yml", False),
        ("c.Yaml", False),
        ("dangling.yaml", True),
    ]


fragments = (
    st.sampled_from(HEAD.splitlines(keepends=True))
    | st.sampled_from([*"{}[]:,-&*!|>?#%'\"\t\n\r 1\0\x85\ufeff", "---\n", "...\n", "<<: ", "&a ", "*a"])
    | st.sampled_from(["kind: List\n", "kind: Secret\n", "items:\n", "items: [", "!!binary "])
    | st.sampled_from(["  labels: ", "  annotations: ", "status: ", "data: "])
)


@settings(max_examples=600)
@given(st.lists(fragments, max_size=25).map("".join) | st.binary(max_size=40), st.booleans())
def test_any_text_gives_manifests_or_findings_and_never_an_exception(text, offline):
    payload = read(text, offline=offline)
    failed = [m for m in payload.manifests if m.verdict and not m.verdict.state.succeeded]
    assert len(failed) <= sum(finding.level == "error" for finding in payload.findings)
