"""The forms that a payload comes in, run end to end."""

import base64
import gzip
import json

from tests.lab import objects as o
from tests.lab.demo import MANIFESTS


def test_binary_data_plain_gzipped_and_utf16(site, ns):
    big = [o.configmap(f"big{n}", ns, data={"key": "x" * 700_000}) for n in range(2)]
    texts = {
        "plain": o.to_yaml(o.configmap("plain", ns)).encode(),
        "windows": o.to_yaml(o.configmap("windows", ns)).replace("\n", "\r\n").encode("utf-16"),
        "over-1-MiB.yaml.gz": gzip.compress(o.to_yaml(*big).encode()),
    }
    as_list = json.dumps({"apiVersion": "v1", "kind": "List", "items": [o.configmap("listed", ns)]})
    site.store(
        {
            "data": {"any_KEY.txt": as_list},
            "binaryData": {k: base64.b64encode(v).decode() for k, v in texts.items()},
        }
    )
    assert site.start().exits(0).states == dict.fromkeys(
        ["plain", "windows", "big0", "big1", "listed"], "Created"
    )


def test_a_directory_takes_the_place_of_the_configmap(site, api, ns, tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/c.YML").write_text(o.to_yaml(settings := o.configmap("c", ns)))
    job = site.start(ZTP_MANIFEST_DIR=tmp_path, CONFIGMAP_NAME="from-image").exits(0)
    assert job.rows["c"]["source"] == "sub/c.YML"
    assert api.get(settings)["metadata"]["annotations"] == {"ztp-apply/created-by": f"{ns}/from-image"}


def test_a_missing_directory_is_an_error_without_waiting_for_the_gate(site):
    job = site.start_gated(ZTP_MANIFEST_DIR=MANIFESTS / "nonesuch").exits(1)
    assert "nonesuch: cannot read the directory: No such file" in job.lines[-1]
    assert job.result["reason"] == "PayloadRefused"


def test_namespaces_are_settled_by_scope(site, api, ns):
    api.create(o.crd(site.group, scope="Cluster"))
    site.payload(o.widget(site.group, "stray", "never-there"), o.configmap("homeless", None))
    job = site.start().exits(1)
    assert job.reasons == {"stray": "Created", "homeless": "NamespaceRequired"}
    assert (job.rows["stray"]["namespace"], "ZTP_NAMESPACE" in job.rows["homeless"]["message"]) == ("", True)
    assert site.start(ZTP_NAMESPACE=ns).exits(0).rows["homeless"]["namespace"] == ns


def test_copies_that_differ_fail_even_behind_stray_namespaces(site, api, ns):
    api.create(o.crd(site.group, scope="Cluster"))
    job = site.apply(
        o.widget(site.group, "twin", "a"), o.widget(site.group, "twin", "b", spec={"size": 2})
    ).exits(1)
    assert job.said("Duplicate", "object-00000.yaml:1", "object-00001.yaml:1")
    assert job.writes() == []


def test_warnings_do_not_stop_the_job(site, ns):
    unfilled = o.configmap(
        "unfilled", ns, data={"a": "$networkName", "b": '{{hub fromConfigMap "" "x" "y" hub}}'}
    )
    stub = o.obj("operators.coreos.com/v1", "Operator", "check", status={"components": {"refs": []}})
    job = site.apply(unfilled, unfilled, stub, ZTP_VALIDATE="warn").exits(0)
    assert job.states == {"unfilled": "Created", "check": "Skipped"}
    for words in (
        "data.a looks like a placeholder",
        "data.b holds a {{hub",
        "identical",
        "has only a status",
    ):
        assert job.said("WARNING", words)
