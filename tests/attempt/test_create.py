"""The default path: wait for the payload, create what is absent, leave the rest alone."""

import signal
import threading

import pytest

from tests.lab import objects as o
from tests.lab.job import DRIVEN
from tests.lab.proxy import held_until, refuse
from tests.lab.waiting import eventually


def test_created_objects_carry_the_manager_and_the_mark_and_nothing_else(site, plane, api, ns):
    job = site.apply(settings := o.configmap("settings", ns)).exits(0)  # aztp panics on any v1 object
    metadata = api.get(settings)["metadata"]
    assert metadata["annotations"] == {"ztp-apply/created-by": site.mark}
    assert [entry["manager"] for entry in metadata["managedFields"]] == ["ztp-apply"]
    assert not {"labels", "ownerReferences", "finalizers"} & metadata.keys()
    assert plane.url in job.lines[0]
    assert job.says("created").split(maxsplit=2)[2] == f"ConfigMap {ns}/settings: created"


def test_empty_variables_mean_the_defaults(site, api, ns):
    api.ensure(o.namespace("ztp-profile"))
    payload = o.configmap(
        "ztp-post-provision", "ztp-profile", data={"a": o.to_yaml(o.configmap("settings", ns))}
    )
    api.create(payload)
    job = site.start(CONFIGMAP_NAME="", CONFIGMAP_NAMESPACE="").exits(0)
    api.delete(payload)
    assert job.states == {"settings": "Created"}


def test_it_waits_for_the_configmap_and_reads_it_once(site, api, ns):
    job = site.start()
    message = job.reaches("ConfigMapMissing").status["message"]
    assert message == f"waiting for the payload: ConfigMap {ns}/ztp-post-provision does not exist"
    site.payload(o.widget(site.group, "first", ns))
    job.reaches("NoProvider", "first")
    site.payload(o.configmap("second", ns))
    api.create(o.crd(site.group))
    assert job.exits(1).states == {"first": "Created"}


def test_a_forbidden_configmap_is_not_called_absent(site, plane, ns):
    account = plane.account([])
    site.payload(o.configmap("settings", ns))
    job = site.start(account=account)
    job.says("waiting for the payload", 'cannot get resource "configmaps"')
    plane.grant(account, [o.rule("", "configmaps", "get create")])
    job.exits(0)
    assert not job.said("does not exist")


@pytest.mark.parametrize("data", [{}, {"comment": "# nothing here\n", "blank": ""}])
def test_an_empty_payload_is_success_with_a_warning(site, data):
    site.payload(**data)
    assert site.start().exits(0).said("WARNING", "the payload is empty")


def test_every_document_of_a_value_is_created(site, ns):
    site.payload(both=o.to_yaml(o.configmap("one", ns), o.configmap("two", ns)))
    assert site.start().exits(0).states == {"one": "Created", "two": "Created"}


def test_an_unreadable_key_fails_by_name_and_the_rest_is_applied(site, ns):
    site.payload(o.configmap("good", ns), **{"broken.yaml": "kind: [unclosed\n"})
    job = site.start().exits(1)
    assert job.states == {"good": "Created", "broken.yaml": "Failed"}
    assert job.said("unfinished: broken.yaml:1: failed, Unreadable: not valid YAML")


def test_an_existing_object_is_left_alone_and_its_difference_told(site, api, ns):
    before = api.create(o.configmap("settings", ns, data={"key": "theirs"}))
    job = site.apply(o.configmap("settings", ns, data={"key": "ours"})).exits(0)
    assert api.get(before) == before
    assert job.states == {"settings": "Differs"}
    assert job.said("differs in data.key")


def test_an_object_being_deleted_is_awaited_and_created(site, api, ns):
    old = api.create(o.configmap("settings", ns, finalizers=["example.com/hold"]))
    api.delete(old)
    job = site.apply(o.configmap("settings", ns))
    job.reaches("BeingDeleted")
    api.patch(old, {"metadata": {"finalizers": None}})
    assert job.exits(0).states == {"settings": "Created"}
    assert api.get(old)["metadata"]["uid"] != old["metadata"]["uid"]


def test_an_object_in_a_terminating_namespace_is_not_present(site, api):
    doomed = api.create(o.namespace(name := o.unique("doomed")))
    settings = api.create(o.configmap("settings", name))
    api.delete(doomed)
    job = site.apply(o.configmap("settings", name))
    job.reaches("NamespaceTerminating")
    api.delete(settings)
    api.request("PUT", f"{api.path(doomed)}/finalize", api.get(doomed) | {"spec": {"finalizers": []}})
    eventually(lambda: not api.get(doomed))
    api.create(o.namespace(name))
    assert job.exits(0).states == {"settings": "Created"}


@pytest.mark.parametrize("data", [{"bad key": ""}, {"key": 1}], ids=["invalid", "undecodable"])
def test_nor_is_one_whose_manifest_is_refused(site, api, data):
    doomed = api.create(o.namespace(name := o.unique("doomed")))
    api.create(o.configmap("settings", name))
    api.delete(doomed)
    site.apply(o.configmap("settings", name, data=data)).reaches("NamespaceTerminating")


def test_a_payload_in_the_worst_order_lands_with_one_worker(site, api):
    name = o.unique("own")
    job = site.apply(o.widget(site.group, "w", name), o.crd(site.group), o.namespace(name), ZTP_MAX_WORKERS=1)
    assert set(job.exits(0).states.values()) == {"Created"}


def test_waiting_costs_no_requests_per_manifest(site, api, ns):
    late = o.unique("late")
    widgets = [o.widget(site.group, f"w{n}", ns) for n in range(100)]
    job = site.apply(
        *widgets, *(o.configmap(f"c{n}", late) for n in range(100)), ZTP_MAX_WORKERS=2, command=DRIVEN
    )
    job.reaches("NamespaceMissing", times=100)
    job.reaches("NoProvider", times=100)
    eventually(
        lambda: job.requests("watch", "namespaces") and job.requests("watch", "customresourcedefinitions")
    )
    # Ten minutes on, every row's safety-net timer has fired several times.
    before = len(job.requests())
    for ticks in range(1, 6):
        job.advance(125)
        job.ticks(ticks)
    assert len(job.requests()) - before < 100
    assert len(job.writes()) < 100
    api.create(o.crd(site.group))
    api.create(o.namespace(late))
    assert job.exits(0).status["counts"]["created"] == 200


def test_one_request_per_object(site, ns):
    job = site.apply(*(o.configmap(f"c{n}", ns) for n in range(60))).exits(0)
    assert sorted(job.writes()) == sorted(("create", "configmaps", f"c{n}") for n in range(60))
    reads = [
        event["requestURI"] for event in job.requests("get") if "ztp-apply-status" not in event["requestURI"]
    ]
    assert reads == [f"/api/v1/namespaces/{ns}/configmaps/ztp-post-provision", "/api/v1"]


def test_a_crd_whose_names_clash_is_not_done(site, api):
    first = api.create(o.crd(site.group))
    clashing = o.crd(site.group, "Gadget")
    clashing["spec"]["names"]["shortNames"] = ["widgets"]
    job = site.apply(clashing)
    job.logs("NotEstablished", naming="NamesAccepted")
    api.delete(first)
    assert job.exits(0).states == {f"gadgets.{site.group}": "Created"}


def test_a_kind_whose_deletion_is_held_up_takes_no_new_object(site, api, ns):
    definition = api.create(o.crd(site.group, finalizers=["example.com/hold"]))
    api.delete(definition)
    eventually(lambda: api.get(definition)["metadata"]["finalizers"] == ["example.com/hold"])
    job = site.apply(o.widget(site.group, "w", ns))
    job.reaches("KindTerminating")
    assert job.writes() == []
    api.patch(definition, {"metadata": {"finalizers": None}})
    eventually(lambda: not api.get(definition))
    api.create(o.crd(site.group))
    job.exits(0)


def test_a_quota_is_not_charged_for_what_exists(site, api, ns):
    accounts = [o.obj("v1", "ServiceAccount", f"a{n}", ns) for n in range(20)]
    for account in accounts[:12]:
        api.create(account)
    hard, used = ({"count/serviceaccounts": str(count)} for count in (20, 12))
    quota = o.obj("v1", "ResourceQuota", "q", ns, spec={"hard": hard}, status={"hard": hard, "used": used})
    api.create(quota)
    job = site.apply(*accounts).exits(0)
    assert not job.said("QuotaExceeded")
    assert api.get(quota)["status"]["used"] == hard


@pytest.mark.parametrize("name", ["...", "a b?c#d", "system:.hidden"])
def test_an_odd_name_is_found_again(site, api, name):
    role = o.obj(f"{o.RBAC}/v1", "ClusterRole", name)
    site.apply(role).exits(0)
    assert site.start().exits(0).states == {name: "Unchanged"}
    api.delete(role)


def test_a_version_that_was_removed_names_its_successor(site, ns):
    job = site.apply(o.obj("policy/v1beta1", "PodDisruptionBudget", "b", ns))
    job.says("KindNotServed", "policy/v1 has")


def test_a_kind_that_goes_and_comes_back_is_waited_for(site, api):
    definition = api.create(o.crd(site.group))
    job = site.apply(o.widget(site.group, "w", late := o.unique("late")))
    job.reaches("NamespaceMissing")
    api.delete(definition)
    eventually(lambda: not api.serves(f"{site.group}/v1", "Widget"))
    api.create(o.namespace(late))
    job.reaches("NoProvider", "w")
    api.create(o.crd(site.group))
    job.exits(0)


def test_an_invalid_manifest_is_reported_at_once_and_fails_after_the_reject_timeout(site, ns):
    bad = o.obj("v1", "Service", "typo", ns, spec={"ports": [{"port": 99999}]})
    job = site.apply(bad, o.configmap("good", ns), ZTP_REJECT_TIMEOUT="1s").exits(1)
    assert job.said(
        f"Service {ns}/typo: waiting, Invalid", "must be between 1 and 65535", "object-00000.yaml:1"
    )
    assert job.states == {"typo": "Failed", "good": "Created"}


def test_an_invalid_manifest_passes_once_its_crd_changes(site, install, api, ns):
    install.open_gate()
    definition = api.create(o.crd(site.group, schema=o.spec_schema({"size": {"type": "string"}})))
    site.payload(o.widget(site.group, "w", ns))
    job = site.start_gated()
    job.reaches("Invalid")
    api.patch(definition, {"spec": o.crd(site.group)["spec"]})
    job.exits(0)


def test_existing_objects_that_answer_422_or_403_are_found(site, api, ns):
    service = api.create(o.obj("v1", "Service", "fixed", ns, spec={"ports": [{"port": 80}]}))
    api.create(o.workload("Deployment", "partial", ns))
    api.create(o.obj("v1", "Secret", "counted", ns))
    full = {"hard": {"count/secrets": "1"}, "used": {"count/secrets": "1"}}
    api.create(o.obj("v1", "ResourceQuota", "full", ns, spec={"hard": full["hard"]}, status=full))
    job = site.apply(
        o.obj(
            "v1",
            "Service",
            "fixed",
            ns,
            spec={"ports": [{"port": 80}], "clusterIP": service["spec"]["clusterIP"]},
        ),
        o.obj("apps/v1", "Deployment", "partial", ns, spec={"replicas": 1}),
        o.obj("v1", "Secret", "counted", ns),
    ).exits(0)
    assert set(job.states.values()) == {"Unchanged"}


@pytest.mark.parametrize("code", [400, 403, 409, 500])
def test_a_webhook_denial_is_retried_whatever_its_code(site, webhook, ns, code):
    webhook.guard(secret := o.obj("v1", "Secret", "denied", ns))
    webhook.judge = lambda _: {"code": code, "message": "no NICs found yet"}
    job = site.apply(secret, ZTP_REJECT_TIMEOUT="0s")
    job.reaches("AdmissionDenied", "denied")
    assert "no NICs found yet" in job.rows["denied"]["message"]
    webhook.judge = lambda _: None
    assert job.exits(0).states == {"denied": "Created"}


def test_an_export_is_created_and_unknown_fields_are_shown(site, api, ns):
    export = api.create(o.workload("Deployment", "exported", ns)) | {"status": {"replicas": 3}}
    api.delete(export)
    job = site.apply(export, o.configmap("typo", ns, dta={}, status={}), ZTP_VALIDATE="warn").exits(0)
    assert job.said(f'ConfigMap {ns}/typo: unknown field "dta"')
    assert not job.said('unknown field "status"')
    assert api.get(export)["metadata"]["uid"] != export["metadata"]["uid"]


def test_live_workers_are_bounded(site, proxy, ns):
    held = proxy.inject("^POST", held_until(release := threading.Event()), times=100)
    job = site.apply(
        *(o.configmap(f"c{n}", ns) for n in range(9)),
        via=proxy,
        ZTP_MAX_WORKERS=3,
        ZTP_ABORT_INTERVAL="100ms",
    )
    eventually(lambda: len(held.hits) >= 3)
    job.ticks(job.ticks() + 3)
    assert len(held.hits) == 3
    release.set()
    job.exits(0)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_gives_the_summary_and_exit_1(site, ns, number):
    job = site.apply(o.configmap("stuck", "never-there"))
    job.reaches("NamespaceMissing")
    job.process.send_signal(number)
    job.exits(1)
    assert job.said("unfinished: ConfigMap never-there/stuck: waiting, NamespaceMissing")
    assert f"ended by Interrupted: got {number.name}" in job.lines[-1]


class TestBrandNewKind:
    """The server holds a POST for 2 s on a new CRD, so a create-only apply is sent in its place."""

    def arrive(self, site, api, job):
        job.reaches("Waiting")
        api.create(
            o.crd(site.group, schema=o.spec_schema({"size": {"type": "integer"}, "text": {"type": "string"}}))
        )

    def test_odd_text_survives_whichever_request_is_used(self, site, api, ns):
        text = "\U0001f600 \x7f \x85 \u2028 \ufeff \uffff \x00 / <&> 1e3"
        job = site.apply(widget := o.widget(site.group, "w", ns, spec={"text": text}))
        self.arrive(site, api, job)
        job.exits(0)
        assert api.get(widget)["spec"] == {"text": text}
        assert api.get(widget)["metadata"]["annotations"] == {"ztp-apply/created-by": site.mark}

    @pytest.mark.parametrize("validate", ["default", "warn"])
    def test_the_apply_can_never_change_an_existing_object(self, site, api, proxy, ns, validate):
        proxy.inject("GET .*customresourcedefinitions/", just_established)
        api.create(o.crd(site.group))
        before = api.create(o.widget(site.group, "w", ns))
        changed = o.widget(site.group, "w", ns, spec={"size": 1, "added": True})
        job = site.apply(changed, via=proxy, ZTP_VALIDATE=validate).exits(0)
        assert job.writes() == ([("patch", "widgets", "w")] if validate == "warn" else [])  # By its dry run.
        assert api.get(before) == before
        assert job.states == {"w": "Differs"}

    def test_the_apply_gets_past_a_terminating_namespace_and_the_job_does_not(self, site, api, proxy):
        proxy.inject("GET .*customresourcedefinitions/", just_established)
        api.create(o.crd(site.group))
        doomed = api.create(o.namespace(name := o.unique("doomed")))
        api.create(widget := o.widget(site.group, "w", name))
        api.delete(doomed)
        job = site.apply(widget, via=proxy, ZTP_VALIDATE="warn")
        job.reaches("NamespaceTerminating")
        assert eventually(job.writes)[0] == ("patch", "widgets", "w")

    def test_anything_unexpected_falls_back_to_post(self, site, api, proxy, ns):
        proxy.inject("GET .*customresourcedefinitions/", just_established)
        refused = proxy.inject("PATCH .*widgets", refuse(500, "", "surprise"))
        api.create(o.crd(site.group))
        job = site.apply(o.widget(site.group, "w", ns), via=proxy).exits(0)
        assert len(refused.hits) == 1
        assert job.writes() == [("create", "widgets", "w")]

    def test_a_field_that_the_apply_drops_in_silence_is_noticed(self, site, api, proxy, ns):
        proxy.inject("GET .*customresourcedefinitions/", just_established, times=10)
        api.create(
            o.crd(site.group, schema=o.spec_schema({}) | {"x-kubernetes-preserve-unknown-fields": True})
        )
        job = site.apply(o.widget(site.group, "w", ns), via=proxy, ZTP_VALIDATE="warn").exits(0)
        assert (job.writes(), job.warnings) == ([("patch", "widgets", "w")], {"w": ["UnknownField"]})
        strict = site.apply(widget := o.widget(site.group, "strict", ns), via=proxy, ZTP_REJECT_TIMEOUT="0s")
        assert (strict.exits(1).reasons, api.get(widget)) == ({"strict": "UnknownField"}, None)

    def test_an_older_crd_gets_a_plain_post(self, site, api, ns):
        api.create(o.crd(site.group))
        path = api.collection(f"{site.group}/v1", "Widget", ns)
        api.request("POST", path, o.widget(site.group, "outlasts-the-window", ns))
        assert site.apply(o.widget(site.group, "w", ns)).exits(0).writes() == [("create", "widgets", "w")]


def just_established(proxy, request):
    """The real CRD, in a reply whose clock is far behind, so the test does not race the 2 s window."""
    with proxy.upstream(request) as (response, headers):
        headers = [
            (name, "Thu, 01 Jan 2015 00:00:00 GMT" if name == "Date" else value) for name, value in headers
        ]
        request.reply(response.status, response.read(), headers)


def test_an_error_on_the_list_of_quotas_is_not_remembered(site, proxy, ns):
    proxy.inject("GET /api/v1/resourcequotas", refuse(500, "InternalError", "no leader"))
    job = site.apply(*(o.configmap(f"c{n}", ns) for n in range(20)), via=proxy, ZTP_MAX_WORKERS=1).exits(0)
    assert len([e for e in job.requests("get", "configmaps") if e["objectRef"]["name"].startswith("c")]) == 1


def test_the_mark_can_be_left_out(site, api, ns):
    site.apply(settings := o.configmap("c", ns), ZTP_MARK_CREATED="false").exits(0)
    assert "annotations" not in api.get(settings)["metadata"]
