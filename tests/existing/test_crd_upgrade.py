"""Merging a CRD must not strand or invalidate its resources."""

import base64
import copy
import threading

import pytest

from tests.lab import objects as o
from tests.lab import proxy as faults
from tests.lab.waiting import eventually

MERGE = {"ZTP_ON_EXISTING": "merge"}
SIZE = {"size": {"type": "integer"}}
SIZE_AND_NOTE = SIZE | {"note": {"type": "string"}}


@pytest.fixture
def old(site, api, ns):
    api.create(o.crd(site.group, schema=o.spec_schema(SIZE_AND_NOTE)))
    api.create(o.widget(site.group, "small", ns, spec={"size": 1, "note": "hello"}))
    api.create(o.widget(site.group, "zz-large", "default", spec={"size": 100}))
    return api.get(o.crd(site.group))


def scratch_copies(api):
    return api.list(
        "apiextensions.k8s.io/v1", "CustomResourceDefinition", query="labelSelector=ztp-apply/scratch-of"
    )


def test_a_compatible_one_is_applied_before_its_new_resources(site, api, old, ns):
    new = o.crd(
        site.group, versions=("v1", "v2"), schema=o.spec_schema(SIZE | {"colour": {"type": "string"}})
    )
    new["spec"]["names"] |= {"shortNames": [site.ns], "categories": ["all"]}
    coloured = o.widget(site.group, "coloured", ns, spec={"colour": "red"})
    job = site.apply(coloured, new, **MERGE).exits(0)
    assert job.states == {"coloured": "Created", old["metadata"]["name"]: "Merged"}
    assert api.serves(f"{site.group}/v2", "Widget")
    assert api.get(coloured)["spec"] == {"colour": "red"}
    assert job.said("prunes", f"Widget {ns}/small", "spec.note")
    assert scratch_copies(api) == []


@pytest.mark.parametrize(
    ("schema", "words"),
    [
        (o.spec_schema({"size": {"type": "integer", "maximum": 10}}), "less than or equal to 10"),
        (o.spec_schema(SIZE_AND_NOTE, required=["note"]), "spec.note: Required"),
        (
            o.spec_schema(
                SIZE, **{"x-kubernetes-validations": [{"rule": "self.size < 50", "message": "too big"}]}
            ),
            "too big",
        ),
    ],
    ids=["bound", "required", "cel"],
)
def test_a_schema_that_an_existing_resource_fails_is_refused(site, api, old, schema, words):
    job = site.apply(o.crd(site.group, schema=schema), **MERGE).exits(1)
    assert job.said("UnsafeCrdUpgrade", "Widget default/zz-large", words)
    assert api.get(old) == old
    assert scratch_copies(api) == []


def test_every_page_is_checked(site, api, old):
    for n in range(520):
        api.create(o.widget(site.group, f"filler-{n}", "default"))
    job = site.apply(
        o.crd(site.group, schema=o.spec_schema({"size": {"type": "integer", "maximum": 10}})), **MERGE
    )
    assert job.exits(1).said("Widget default/zz-large")


def test_every_version_served_by_both_is_checked(site, api, old):
    both = o.crd(site.group, versions=("v1", "v2"), schema=o.spec_schema(SIZE_AND_NOTE))
    api.patch(old, {"spec": both["spec"]})
    eventually(lambda: api.serves(f"{site.group}/v2", "Widget"))
    both = copy.deepcopy(both)
    both["spec"]["versions"][1]["schema"] = {
        "openAPIV3Schema": o.spec_schema({"size": {"type": "integer", "maximum": 10}})
    }
    assert site.apply(both, **MERGE).exits(1).said("Widget default/zz-large (v2)")


def test_a_new_storage_version_that_prunes_draws_a_warning(site, api, old):
    new = o.crd(site.group, versions=("v2", "v1"), schema=o.spec_schema(SIZE_AND_NOTE))
    new["spec"]["versions"][0]["schema"] = {"openAPIV3Schema": o.spec_schema(SIZE)}
    assert site.apply(new, **MERGE).exits(0).said("prunes", "small (v2)", "spec.note")


def test_others_finalizers_stay_and_a_pinned_api_version_is_no_violation(site, api, old):
    api.patch(old, {"metadata": {"finalizers": ["example.com/theirs"]}})
    schema = o.spec_schema(SIZE_AND_NOTE)
    schema["properties"]["apiVersion"] = {"type": "string", "enum": [f"{site.group}/v1"]}
    site.apply(o.crd(site.group, schema=schema, finalizers=["example.com/ours"]), **MERGE).exits(0)
    assert api.get(old)["metadata"]["finalizers"] == ["example.com/theirs", "example.com/ours"]


def test_dropping_a_stored_version_is_refused(site, api, old):
    job = site.apply(o.crd(site.group, versions=("v2",)), **MERGE).exits(1)
    assert job.said("UnsafeCrdUpgrade", "stored version v1")
    assert api.get(old) == old


def test_one_that_olm_manages_is_left_alone(site, api, old):
    managed = api.patch(old, {"metadata": {"labels": {"olm.managed": "true"}}})
    assert set(site.apply(o.crd(site.group), **MERGE).exits(0).reasons.values()) == {"ManagedByOlm"}
    assert api.get(old) == managed


def test_an_injected_ca_bundle_is_kept(site, plane, api):
    def with_bundle(crd, bundle):
        webhook = {
            "conversionReviewVersions": ["v1"],
            "clientConfig": {"url": "https://127.0.0.1:1/convert", "caBundle": bundle},
        }
        return crd | {"spec": crd["spec"] | {"conversion": {"strategy": "Webhook", "webhook": webhook}}}

    injected = base64.b64encode(plane.certificates.ca.read_bytes()).decode()
    old = api.create(with_bundle(o.crd(site.group), injected))
    job = site.apply(with_bundle(o.crd(site.group, schema=o.spec_schema(SIZE)), "Cg=="), **MERGE).exits(0)
    assert set(job.states.values()) == {"Merged"}
    assert api.get(old)["spec"]["conversion"]["webhook"]["clientConfig"]["caBundle"] == injected


def test_a_crd_that_changes_during_the_check_is_checked_again(site, api, proxy, old):
    def store_another_version_first(proxy, request):
        api.patch(
            old,
            {"spec": o.crd(site.group, versions=("v9", "v1"), schema=o.spec_schema(SIZE_AND_NOTE))["spec"]},
        )
        faults.relay(proxy, request)

    proxy.inject("^PUT (?!.*dryRun)", store_another_version_first)
    assert site.apply(o.crd(site.group), via=proxy, **MERGE).exits(1).said("stored version v9")


def test_the_next_merge_run_removes_a_crashed_runs_scratch_copy(site, api, proxy, old, ns):
    checking = proxy.inject("POST /apis/[^/]*scratch", faults.held_until(release := threading.Event()))
    new = o.crd(site.group)
    new["spec"]["names"] |= {"shortNames": [site.ns], "categories": ["all"]}
    job = site.apply(new, via=proxy, **MERGE)
    eventually(lambda: checking.hits)
    job.kill()
    release.set()
    (leftover,) = scratch_copies(api)
    assert not {"shortNames", "categories"} & leftover["spec"]["names"].keys()
    site.apply(o.configmap("unrelated", ns), **MERGE).exits(0)
    assert scratch_copies(api) == []
