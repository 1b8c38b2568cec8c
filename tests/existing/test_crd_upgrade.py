"""Merging a CRD must not strand or invalidate its resources."""

import base64
import copy
import itertools
import json
import threading

import pytest

from tests.lab import objects as o
from tests.lab import proxy as faults
from tests.lab.api import ApiError
from tests.lab.job import DRIVEN, STILL
from tests.lab.stand_ins.webhook import Converter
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
        site.group,
        versions=("v1", "v2"),
        schema=o.spec_schema(SIZE_AND_NOTE | {"colour": {"type": "string"}}),
    )
    new["spec"]["names"] |= {"shortNames": [site.ns], "categories": ["all"]}
    coloured = o.widget(site.group, "coloured", ns, spec={"colour": "red"})
    job = site.apply(coloured, new, **MERGE).exits(0)
    assert job.states == {"coloured": "Created", old["metadata"]["name"]: "Merged"}
    assert api.serves(f"{site.group}/v2", "Widget")
    assert api.get(coloured)["spec"] == {"colour": "red"}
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


def test_every_page_is_checked_and_a_failed_request_is_repeated_where_it_stood(site, api, proxy, old):
    for n in range(60):
        api.create(o.widget(site.group, f"filler-{n}", "default"))
    tried, count = [], itertools.count(1)

    def throttle_some(proxy, request):
        if next(count) % 15 == 0:
            return faults.plain(429, "Too many requests")(proxy, request)
        tried.append(json.loads(request.body)["metadata"]["name"])
        return faults.relay(proxy, request)

    proxy.inject("POST /apis/[^/]*scratch", throttle_some, times=1000)
    proxy.inject("GET .*widgets.*continue=", faults.plain(503, "unavailable"))
    bounded = o.crd(site.group, schema=o.spec_schema({"size": {"type": "integer", "maximum": 10}}))
    assert site.apply(bounded, via=proxy, **MERGE).exits(1).said("Widget default/zz-large")
    after_the_first = [name for name in tried if name != "filler-0"]  # which waits for the copy to be served
    assert len(after_the_first) == len(set(after_the_first)) == 61


def test_every_version_served_by_both_is_checked(site, api, old):
    both = o.crd(site.group, versions=("v1", "v2"), schema=o.spec_schema(SIZE_AND_NOTE))
    api.patch(old, {"spec": both["spec"]})
    eventually(lambda: api.serves(f"{site.group}/v2", "Widget"))
    both = copy.deepcopy(both)
    both["spec"]["versions"][1]["schema"] = {
        "openAPIV3Schema": o.spec_schema({"size": {"type": "integer", "maximum": 10}})
    }
    assert site.apply(both, **MERGE).exits(1).said("Widget default/zz-large (v2)")


def test_a_new_storage_version_that_prunes_is_refused_in_time(site, api, old):
    new = o.crd(site.group, versions=("v2", "v1"), schema=o.spec_schema(SIZE_AND_NOTE))
    new["spec"]["versions"][0]["schema"] = {"openAPIV3Schema": o.spec_schema(SIZE)}
    job = site.apply(new, ZTP_REJECT_TIMEOUT="1s", **MERGE).exits(1)
    assert job.said("failed, FieldsPruned", "small (v2)", "spec.note")
    assert scratch_copies(api) == []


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
    assert set(site.apply(o.crd(site.group), **MERGE).exits(1).reasons.values()) == {"ManagedByOlm"}
    assert set(site.start(ZTP_VALIDATE="warn", **MERGE).exits(0).states.values()) == {"Skipped"}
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


def versions(group, kind, *described, **spec):
    """Each version is its name, its flags and the fields of its spec."""
    crd = o.crd(group, kind)
    crd["spec"] |= spec
    crd["spec"]["versions"] = [
        {
            "name": name,
            "served": "served" in flags,
            "storage": "storage" in flags,
            "schema": {"openAPIV3Schema": o.spec_schema(fields) if fields else {"type": "object"}},
        }
        for name, flags, fields in described
    ]
    return crd


def conversion(url, **client):
    webhook = {"conversionReviewVersions": ["v1"], "clientConfig": {"url": url, **client}}
    return {"conversion": {"strategy": "Webhook", "webhook": webhook}}


def with_a_resource(site, api, crd, **extra):
    kind = crd["spec"]["names"]["kind"]
    created = api.create(crd)
    api.create(o.obj(f"{site.group}/v1", kind, "one", site.ns, spec={"size": 1, "note": "n"}, **extra))
    return created


V1, OTHER = ("v1", "served storage", SIZE_AND_NOTE), {"other": {"type": "integer"}}


def test_whatever_would_empty_or_hide_stored_resources_is_refused(site, api, proxy):
    none, hook = {"conversion": {"strategy": "None"}}, conversion(proxy.url)
    refused = {
        "Stub": ([V1], {}, [("v1", "", None), ("v2", "served storage", SIZE_AND_NOTE)], {}),
        "Renamed": ([V1], {}, [("v1", "served storage", OTHER)], {}),
        "Moved": ([V1], {}, [("v1", "served", SIZE_AND_NOTE), ("v2", "served storage", OTHER)], {}),
        "Hidden": ([V1], {}, [("v1", "storage", SIZE_AND_NOTE), ("v2", "served", OTHER)], {}),
        "Unserved": ([V1], {}, [("v1", "storage", SIZE_AND_NOTE)], {}),
        "Unconverted": ([V1, ("v2", "served", OTHER)], hook, [V1, ("v2", "served", OTHER)], none),
    }
    allowed = {
        "Retired": ([V1], {}, [("v1", "", SIZE_AND_NOTE), ("v2", "served storage", SIZE_AND_NOTE)], {}),
    }
    before, payload = {}, []
    for kind, (old, old_spec, new, new_spec) in (refused | allowed).items():
        with_a_resource(site, api, versions(site.group, kind, *old))
        payload.append(versions(site.group, kind, *new, **new_spec))
        before[kind] = api.patch(payload[-1], {"spec": old_spec})
    job = site.apply(*payload, **MERGE).exits(1)
    for kind, crd in before.items():
        assert job.reasons[crd["metadata"]["name"]] == ("Merged" if kind in allowed else "UnsafeCrdUpgrade")
        assert (api.get(crd)["spec"] == crd["spec"]) == (kind in refused)
    assert job.warnings == {}


def test_storage_does_not_move_behind_a_webhook_until_that_answers(site, plane, api):
    with faults.Proxy(plane) as gone:
        address = gone.url
    old = with_a_resource(site, api, versions(site.group, "Widget", V1))
    moved = [("v1", "served", SIZE_AND_NOTE), ("v2", "served storage", OTHER)]
    job = site.apply(versions(site.group, "Widget", *moved, **conversion(address)), **MERGE)
    (row,) = job.reaches("WebhookUnavailable").rows.values()
    assert "does not answer" in row["message"]
    job.kill()
    assert api.get(old)["spec"] == old["spec"]
    with Converter(plane) as converter:
        bundle = base64.b64encode(plane.certificates.ca.read_bytes()).decode()
        crd = versions(site.group, "Widget", *moved, **conversion(converter.url, caBundle=bundle))
        job = site.apply(crd, **MERGE).reaches("WebhookUnavailable")
        converter.result = "Failure"
        job.says("its resources cannot be read")  # to take the call is not yet to convert
        converter.result = "Success"
        job.exits(0)
        api.patch(old, {"spec": {"conversion": {"strategy": "None", "webhook": None}}})
    assert scratch_copies(api) == []


def test_lost_fields_are_a_refusal_when_strict_and_a_warning_if_asked(site, api, old):
    name = old["metadata"]["name"]
    site.payload(o.crd(site.group, schema=o.spec_schema(SIZE)))
    assert site.start(ZTP_STRICT="true", **MERGE).exits(1).reasons == {name: "FieldsPruned"}
    assert api.get(old) == old
    assert site.start(ZTP_VALIDATE="warn", **MERGE).exits(0).warnings == {name: ["FieldsPruned"]}


def test_new_resources_keep_the_fields_that_their_crds_have_just_gained(site, api, ns):
    kinds = [f"Kind{letter}" for letter in "abcdefgh"]
    for kind in kinds:
        api.create(o.crd(site.group, kind, schema=o.spec_schema(SIZE)))
    crds = [o.crd(site.group, kind, schema=o.spec_schema(SIZE_AND_NOTE)) for kind in kinds]
    resources = [o.obj(f"{site.group}/v1", kind, kind.lower(), ns, spec={"note": "new"}) for kind in kinds]
    site.apply(*resources, *crds, **MERGE).exits(0)
    assert [api.get(resource)["spec"] for resource in resources] == [{"note": "new"}] * len(kinds)


def test_a_resource_waits_while_the_server_answers_by_the_old_schema(site, api, proxy, ns):
    api.create(o.crd(site.group, schema=o.spec_schema(SIZE)))
    stale = faults.refuse(400, "BadRequest", 'strict decoding error: unknown field "spec.note"')
    proxy.inject("POST .*/widgets.*dryRun", stale, times=float("inf"))
    widget = o.widget(site.group, "w", ns, spec={"note": "new"})
    job = site.apply(widget, o.crd(site.group, schema=o.spec_schema(SIZE_AND_NOTE)), via=proxy, **MERGE)
    job.reaches("NotEstablished")
    assert "new schema" in job.rows[f"widgets.{site.group}"]["message"]
    assert not api.get(widget)
    proxy.heal()
    assert job.exits(0).states["w"] == "Created"


def test_a_dry_run_cannot_judge_a_resource_that_needs_the_upgrade(site, api, ns):
    old, new = (
        o.crd(site.group, schema=o.spec_schema({"size": {"type": "integer", "enum": sizes}}))
        for sizes in ([1], [1, 2])
    )
    api.create(old)
    job = site.apply(new, o.widget(site.group, "w", ns, spec={"size": 2}), ZTP_DRY_RUN="true", **MERGE)
    assert len(job.exits(0).said("skipped, CannotCheckYet")) >= 2
    assert site.start(command=DRIVEN, **MERGE).hurry_until().exits(0).states["w"] == "Created"


def test_there_is_one_scratch_copy_at_most_and_the_status_names_it(site, plane, api, proxy, old):
    may_not_delete = plane.account([o.rule("*", "*", "get list watch create update patch")])
    checking = proxy.inject("POST /apis/[^/]*scratch", faults.held_until(release := threading.Event()))
    site.payload(o.crd(site.group, schema=o.spec_schema({"size": {"type": "integer", "maximum": 10}})))
    job = site.start(via=proxy, account=may_not_delete, command=STILL, **MERGE)
    job.hurry_until(lambda: checking.hits)
    job.process.terminate()
    job.exits(1)
    release.set()
    (leftover,) = scratch_copies(api)
    assert leftover["metadata"]["name"] in json.dumps(job.status)

    # The copy still has the first run's schema, which the resources fail.
    job = site.apply(o.crd(site.group), account=may_not_delete, **MERGE).exits(0)
    assert job.warnings[old["metadata"]["name"]] == ["ScratchCrdLeft"]
    assert [crd["metadata"]["uid"] for crd in scratch_copies(api)] == [leftover["metadata"]["uid"]]
    api.delete(leftover)
    eventually(lambda: not scratch_copies(api))


def test_the_scratch_copies_carry_the_labels_that_a_policy_wants(site, api):
    labels = {"team": "ran"}
    with_a_resource(site, api, o.crd(site.group, "Labelled", labels=labels), labels=labels)
    rule = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE"]}
    spec = {
        "matchConstraints": {
            "resourceRules": [rule | {"resources": ["labelleds", "customresourcedefinitions"]}]
        },
        "matchConditions": [
            {
                "name": "ours",
                "expression": "object.kind == 'Labelled' || object.metadata.name.startsWith('labelleds.')",
            }
        ],
        "validations": [{"expression": "has(object.metadata.labels) && 'team' in object.metadata.labels"}],
    }
    version, bound = "admissionregistration.k8s.io/v1", {"policyName": site.ns, "validationActions": ["Deny"]}
    api.create(o.obj(version, "ValidatingAdmissionPolicy", site.ns, spec=spec))
    binding = api.create(o.obj(version, "ValidatingAdmissionPolicyBinding", site.ns, spec=bound))

    def is_enforced():
        unlabelled = o.crd("other.example.com", "Labelled")
        try:
            api.request(
                "POST",
                f"{api.collection(unlabelled['apiVersion'], unlabelled['kind'])}?dryRun=All",
                unlabelled,
            )
        except ApiError as error:
            return "ValidatingAdmissionPolicy" in str(error)
        return False

    eventually(is_enforced)
    job = site.apply(o.crd(site.group, "Labelled", schema=o.spec_schema(SIZE_AND_NOTE)), **MERGE).exits(0)
    api.delete(binding)
    assert set(job.states.values()) == {"Merged"}
