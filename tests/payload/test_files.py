"""Files as people save and export them, and what stands beside manifests in a folder."""

import base64
import gzip
import json

import pytest

from tests.lab import objects as o
from tests.payload.test_loader import HEAD, ONLY_WARNS, findings, read
from ztp_apply.payload import limits
from ztp_apply.payload.limits import PayloadRefusedError
from ztp_apply.payload.loader import LoadRules, load
from ztp_apply.payload.sources import SourceReader

LISTING = "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\nresources: [a.yaml]\n"
WORKFLOW = "on: push\njobs:\n  a:\n    run: |\n      apiVersion: v1\n      kind: Pod\n      metadata: {}\n"


def named(name):
    return HEAD.replace("name: c", f"name: {name}")


def outline(payload):
    rows = [manifest.verdict.reason if manifest.verdict else manifest.name for manifest in payload.manifests]
    return rows + [warning.reason for warning in payload.warnings]


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("site.yaml.gz", gzip.compress(HEAD.encode(), mtime=0), ["c"]),
        ("site.JSON.GZ", gzip.compress(json.dumps(o.configmap("c", "ns")).encode()), ["c"]),
        (".yamllint.yaml", "rules: {}\n", []),
        (".github/workflows/ci.yml", WORKFLOW, []),
        (".ci/kind.yaml", "apiVersion: kind.x-k8s.io/v1alpha4\nkind: Cluster\n", []),
        ("._a.yaml", b"\0\5\26\7Mac OS X", []),
        (".empty.yaml", "", []),
        (".hidden.yaml", HEAD, ["c"]),
        ("..hidden.yaml", HEAD, ["c"]),
        (".broken.yaml", HEAD + "data: [\n", ["Unreadable"]),
        ("kustomization.yaml", LISTING, []),
        ("kustomization.yaml", LISTING + "namespace: other\n", ["Unreadable"]),
        ("Kustomization", "resources: [../base]\n", ["Unreadable"]),
        ("site.yaml.txt", HEAD, ["PayloadWarning"]),
        ("README.md", HEAD, []),
        ("render.sh", f"#!/bin/sh\ncat <<EOF\n{HEAD}EOF\n", []),
        ("render.yaml", "", ["EmptyFile"]),
        ("list.yaml", "apiVersion: v1\nkind: List\nitems: []\n", ["EmptyFile"]),
    ],
)
def test_a_file_beside_a_manifest(tmp_path, name, content, expected):
    (tmp_path / "z.yaml").write_text(named("z"))
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    assert sorted(outline(load(SourceReader().directory(tmp_path), LoadRules()))) == sorted([*expected, "z"])


def test_keys_are_sifted_as_files_are():
    data = {"kustomization.yaml": LISTING, ".yamllint": "rules: {}", "kustomization.yml": HEAD}
    assert outline(load(SourceReader().configmap({"data": data}), LoadRules())) == ["c"]


@pytest.mark.parametrize("end", ["\r", "\r\n", "\r\r\n", "\n"])
def test_every_document_is_read_whatever_ends_its_lines(end):
    text = f"--- # site\n{named('a')}data:\n  k: |\n    one\n    two\n--- # more\n{named('b')}"
    first, second = read(text.replace("\n", end)).manifests
    assert (first.body()["data"], second.name, second.place.line) == ({"k": "one\ntwo\n"}, "b", 12)


@pytest.mark.parametrize("end", ["\x85", "\u2028"])
def test_a_comment_after_a_separator_ends_where_yaml_ends_it(end):
    assert outline(read(f"--- # site\n{HEAD}".replace("\n", end))) == ["c"]


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        (HEAD + 'spec: "it\\\'s"\n', 6, "write ' without one"),
        (HEAD + "spec: {k: x:}\n", 6, "ends in a colon needs quotes"),
        ("\n// the site\n" + json.dumps(o.configmap("c", "ns")), 2, "JSON has no // or /* comments"),
        ('{"kind": "A",\n"size": 1 // was 2\n}', 2, "JSON has no // or /* comments"),
        (HEAD.encode("utf-16")[:-1], None, "UTF-16 text is damaged"),
        (f"{HEAD}--- !a\n{named('b')}  labels: {{a: 1}}\n", 12, "is a number"),
        (HEAD + "spec: " + "x" * limits.OBJECT_BYTES, 1, "over the API server's limit of 3 MiB"),
        (HEAD + "#" * limits.DOCUMENT_BYTES, 1, "over its limit of 8 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_what_cannot_be_read_is_explained(text, line, words):
    (finding,) = findings(text)
    assert finding.startswith(f"f0.yaml:{line}: error" if line else "f0.yaml: error")
    assert words in finding


def test_a_payload_that_grows_as_json_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "ENCODED_BYTES", limits.MIB)
    with pytest.raises(PayloadRefusedError, match="as JSON"):
        read(HEAD + 'spec: "' + "\\0" * 200_000 + '"')


def test_a_flood_of_warnings_is_bounded_and_no_object_loses_its_last(monkeypatch):
    monkeypatch.setattr(limits, "JOB_FINDINGS", 10)
    payload = read(
        *(named(f"c{n}") + "data: {a: $a, b: $b, b: $b}\n" for n in range(30)), defaults=ONLY_WARNS
    )
    assert len(payload.findings) < 15
    assert {manifest.warnings[0].reason for manifest in payload.manifests} == {"UnknownField"}


def test_an_export_loses_what_bound_it_to_its_old_cluster():
    bound = {"pv.kubernetes.io/bind-completed": "yes", "pv.kubernetes.io/bound-by-controller": "yes"}
    token = {"kubernetes.io/service-account.name": "a"}
    manual = {"manualSelector": True, "selector": {"matchLabels": {"controller-uid": "mine"}}}
    pairs = [
        (
            o.obj("v1", "PersistentVolumeClaim", "a", "ns", bound, spec={"volumeName": "pvc-1", "b": 1}),
            o.obj("v1", "PersistentVolumeClaim", "a", "ns", spec={"b": 1}),
        ),
        (o.obj("v1", "PersistentVolumeClaim", "b", "ns", spec={"volumeName": "chosen"}),) * 2,
        (
            o.obj("v1", "PersistentVolume", "v", spec={"claimRef": {"name": "a", "uid": "1"}}),
            o.obj("v1", "PersistentVolume", "v", spec={"claimRef": {"name": "a"}}),
        ),
        (
            o.obj(
                "v1",
                "Secret",
                "t",
                "ns",
                token | {"kubernetes.io/service-account.uid": "1"},
                data={"token": "b2xk"},
            ),
            o.obj("v1", "Secret", "t", "ns", token),
        ),
        (o.batch_job("j", "ns", manual),) * 2,
    ]
    exported, expected = zip(*pairs, strict=True)
    assert [manifest.body() for manifest in read(o.to_yaml(*exported)).manifests] == list(expected)


def test_an_exported_job_is_created_again(site, plane, api, ns, tmp_path):
    old = api.create(o.batch_job("exported", ns, {"suspend": True}))
    exported = plane.kubectl("get", "job", "exported", "-n", ns, "-o", "yaml").stdout
    (tmp_path / "job.yaml.gz").write_bytes(
        gzip.compress(exported.replace(b"\n  name: exported", b"\n  name: new"))
    )
    assert site.start(ZTP_MANIFEST_DIR=tmp_path).exits(0).states == {"new": "Created"}
    new = api.get(o.batch_job("new", ns))
    assert (
        list(new["spec"]["selector"]["matchLabels"].values())
        == [new["metadata"]["uid"]]
        != [old["metadata"]["uid"]]
    )


@pytest.mark.parametrize(
    "fields",
    [
        {"stringData": {"password": "ENC[AES256_GCM,data:eA==,type:str]"}, "sops": {"version": "3.9.0"}},
        {"data": {"password": "ENC[AES256_GCM,data:eA==,type:str]"}},
        {"kind": "ENC[AES256_GCM,data:eA==,type:str]", "sops": {"version": "3.9.0"}},
        {"stringData": {"password": "$ocm_encrypted:eA=="}},
        {"data": {"password": base64.b64encode(b"$ocm_encrypted:eA==").decode()}},
    ],
)
def test_ciphertext_is_never_stored_as_a_password(fields):
    payload = read(o.to_yaml(o.obj("v1", "Secret", "s", "ns") | fields))
    assert (outline(payload), payload.findings[0].code) == (["Unreadable"], "Encrypted")
