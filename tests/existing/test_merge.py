"""ZTP_ON_EXISTING=merge and =fail, on a real server: what is set, what is kept, and what is refused."""

import pytest

from tests.lab import objects as o
from tests.lab import proxy as faults
from tests.lab.stand_ins.install import CLUSTER_VERSION

MERGE = {"ZTP_ON_EXISTING": "merge"}


def test_fail_makes_a_difference_a_failure_and_the_annotation_wins(site, api, ns):
    for name in ("same", "other", "excused"):
        api.create(o.configmap(name, ns))
    job = site.apply(
        o.configmap("same", ns, annotations={"ztp-apply/on-existing": "fail"}),
        o.configmap("other", ns, data={"key": "new"}),
        o.configmap("excused", ns, data={"key": "new"}, annotations={"ztp-apply/on-existing": "keep"}),
        ZTP_ON_EXISTING="fail",
    ).exits(1)
    assert job.states == {"same": "Unchanged", "other": "Failed", "excused": "Differs"}
    assert "data.key" in job.rows["other"]["message"]


def test_a_malformed_annotation_fails_its_object_only(site, ns):
    job = site.apply(
        o.configmap("bad", ns, annotations={"ztp-apply/on-existing": "replace"}), o.configmap("good", ns)
    )
    assert job.exits(1).reasons == {"bad": "BadAnnotation", "good": "Created"}


def test_declared_fields_are_set_and_everything_else_is_kept(site, api, ns):
    containers = [
        {"name": "main", "image": "app:1", "env": [{"name": "THEIRS", "value": "1"}]},
        {"name": "sidecar", "image": "s"},
    ]
    template = o.pod_template("app", containers=containers, nodeSelector={"theirs": "yes"})
    before = api.create(
        o.workload("Deployment", "app", ns, {"template": template, "replicas": 3}, labels={"theirs": "yes"})
    )
    ours = {
        "containers": [{"name": "main", "image": "app:2", "env": [{"name": "OURS", "value": "\U0001f600"}]}],
        "nodeSelector": {"ours": "yes"},
    }
    partial = o.obj(
        "apps/v1",
        "Deployment",
        "app",
        ns,
        labels={"ours": "yes", "theirs": None},
        spec={"replicas": None, "template": {"spec": ours}},
    )
    job = site.apply(partial, **MERGE).exits(0)

    after = api.get(before)
    pod = after["spec"]["template"]["spec"]
    assert job.states == {"app": "Merged"}
    assert after["metadata"]["labels"] == {"ours": "yes", "theirs": "yes"}
    assert after["spec"]["replicas"] == 3
    assert pod["nodeSelector"] == {"ours": "yes", "theirs": "yes"}
    assert {c["name"]: c["image"] for c in pod["containers"]} == {"main": "app:2", "sidecar": "s"}
    assert {e["name"]: e["value"] for e in pod["containers"][0]["env"]} == {
        "THEIRS": "1",
        "OURS": "\U0001f600",
    }
    assert "ztp-apply/created-by" not in after["metadata"].get("annotations", {})
    (creator,) = before["metadata"]["managedFields"]
    managers = {entry["manager"] for entry in after["metadata"]["managedFields"]}
    assert managers == {creator["manager"], "ztp-apply"}

    rerun = site.start(**MERGE).exits(0)
    assert rerun.states == {"app": "Unchanged"}
    assert not rerun.requests("update")
    assert api.get(before) == after


@pytest.mark.parametrize("unknown", [{}, {"typo": 1}])
def test_a_custom_resources_keyed_lists_follow_its_schema(site, api, ns, unknown):
    entry = {
        "type": "object",
        "required": ["id"],
        "properties": {"id": {"type": "string"}, "count": {"type": "integer"}},
    }
    keyed = {
        "type": "array",
        "items": entry,
        "x-kubernetes-list-type": "map",
        "x-kubernetes-list-map-keys": ["id"],
    }
    api.create(
        o.crd(
            site.group,
            schema=o.spec_schema({"keyed": keyed, "plain": {"type": "array", "items": {"type": "string"}}}),
        )
    )
    before = api.create(
        o.widget(
            site.group,
            "w",
            ns,
            spec={"keyed": [{"id": "a", "count": 1}, {"id": "b", "count": 1}], "plain": ["x", "y"]},
        )
    )
    site.apply(
        o.widget(site.group, "w", ns, spec={"keyed": [{"id": "b", "count": 2, **unknown}], "plain": ["z"]}),
        ZTP_VALIDATE="warn",
        **MERGE,
    ).exits(0)
    assert api.get(before)["spec"] == {
        "keyed": [{"id": "a", "count": 1}, {"id": "b", "count": 2}],
        "plain": ["z"],
    }


def test_an_atomic_map_inside_a_keyed_entry_keeps_its_other_keys(site, api, webhook, ns):
    ours = webhook.definition("", "secrets", ns)
    selector = ours["namespaceSelector"] | {"matchExpressions": [{"key": "theirs", "operator": "Exists"}]}
    frame = o.obj("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", webhook.name)
    before = api.create(frame | {"webhooks": [ours | {"namespaceSelector": selector}]})
    site.apply(frame | {"webhooks": [ours | {"timeoutSeconds": 5}]}, **MERGE).exits(0)
    assert api.get(before)["webhooks"] == [before["webhooks"][0] | {"timeoutSeconds": 5}]


def test_a_partial_merge_does_not_trip_over_what_it_leaves_alone(site, api, ns):
    twice = [
        {"name": "main", "image": "app", "env": [{"name": "A", "value": "1"}, {"name": "A", "value": "2"}]}
    ]
    before = api.create(
        o.workload("Deployment", "app", ns, {"template": o.pod_template("app", containers=twice)})
    )
    site.apply(o.obj("apps/v1", "Deployment", "app", ns, spec={"replicas": 3}), **MERGE).exits(0)
    assert api.get(before)["spec"] == before["spec"] | {"replicas": 3}


def test_fail_asks_the_server_about_what_looks_like_no_difference(site, api, ns):
    role = {"apiGroup": o.RBAC, "kind": "Role", "name": "r"}
    users = [{"apiGroup": o.RBAC, "kind": "User", "name": name} for name in ("ours", "extra")]
    binding = o.obj(f"{o.RBAC}/v1", "RoleBinding", "b", ns, roleRef=role, subjects=users)
    api.create(binding)
    assert (
        site.apply(binding | {"subjects": users[:1]}, ZTP_ON_EXISTING="fail")
        .exits(1)
        .said("differs in subjects")
    )


def test_what_earlier_runs_set_stays_however_it_was_created(site, api, ns):
    def run(spec, *extra):
        return site.apply(
            *extra, o.widget(site.group, "w", ns, spec=spec), o.configmap("c", ns, data=spec), **MERGE
        ).exits(0)

    run({"first": "1"}, o.crd(site.group))  # a brand-new kind: the widget is created by an apply
    run({"second": "2"})
    run({"third": "3"})
    for obj, field in ((o.widget(site.group, "w", ns), "spec"), (o.configmap("c", ns), "data")):
        assert api.get(obj)[field] == {"first": "1", "second": "2", "third": "3"}
        assert api.get(obj)["metadata"]["annotations"] == {"ztp-apply/created-by": site.mark}


def test_an_exports_mark_is_not_merged_in(site, api, ns):
    before = api.create(o.configmap("c", ns))
    site.apply(
        o.configmap("c", ns, data={"a": "b"}, annotations={"ztp-apply/created-by": site.mark}), **MERGE
    ).exits(0)
    assert "annotations" not in api.get(before)["metadata"]


def test_an_unknown_field_is_refused_or_a_warning_as_it_is_on_create(site, api, ns):
    before = api.create(o.configmap("c", ns))
    site.apply(o.configmap("c", ns, data={"a": "b"}, typo=1), ZTP_REJECT_TIMEOUT="0s", **MERGE).exits(1)
    assert api.get(before) == before
    job = site.start(ZTP_VALIDATE="warn", **MERGE).exits(0)
    assert api.get(before)["data"] == {"key": "value", "a": "b"}
    assert job.said('unknown field "typo"')


def test_a_secrets_string_data_is_merged(site, api, ns):
    before = api.create(o.obj("v1", "Secret", "s", ns, stringData={"theirs": "a", "ours": "old"}))
    site.apply(o.obj("v1", "Secret", "s", ns, stringData={"ours": "b"}), **MERGE).exits(0)
    assert api.get(before)["data"] == {"theirs": "YQ==", "ours": "Yg=="}


def test_an_immutable_field_fails_and_nothing_is_recreated(site, api, ns):
    before = [api.create(o.configmap("frozen", ns, immutable=True)), api.create(o.batch_job("job", ns))]
    job = site.apply(
        o.configmap("frozen", ns, data={"key": "new"}),
        o.batch_job("job", ns, {"completionMode": "Indexed", "completions": 2}),
        **MERGE,
    ).exits(1)
    assert set(job.reasons.values()) == {"ImmutableField"}
    assert list(map(api.get, before)) == before


def test_a_change_between_the_look_and_the_write_is_kept(site, api, proxy, ns):
    def someone_else_first(proxy, request):
        api.patch(before, {"data": {"racer": "1"}})
        faults.relay(proxy, request)

    before = api.create(o.configmap("c", ns))
    proxy.inject("^PUT", someone_else_first)
    site.apply(o.configmap("c", ns, data={"ours": "1"}), via=proxy, **MERGE).exits(0)
    assert api.get(before)["data"] == {"key": "value", "racer": "1", "ours": "1"}


@pytest.mark.parametrize(
    ("theirs", "state", "updates"),
    [
        ({"a": "1", "b": "2"}, "Unchanged", 0),
        ({"a": "1", "b": "2", "racer": "3"}, "Unchanged", 0),
        ({"a": "1"}, "Merged", 1),
        ({"a": "1", "b": "other"}, "Merged", 1),
    ],
    ids=["the same merge", "and more", "a part of it", "another value"],
)
def test_a_merge_that_somebody_else_makes_first_is_not_repeated(site, api, proxy, ns, theirs, state, updates):
    def someone_else_first(proxy, request):
        api.patch(before, {"data": theirs})
        faults.relay(proxy, request)

    before = api.create(o.configmap("c", ns))
    proxy.inject("^PUT", someone_else_first)
    ours = {"a": "1", "b": "2"}
    job = site.apply(o.configmap("c", ns, data=ours), via=proxy, **MERGE).exits(0)
    assert job.states == {"c": state}
    assert job.stored_writes().count(("update", "c")) == updates
    assert api.get(before)["data"] == before["data"] | theirs | ours


def test_a_cluster_version_is_merged_only_by_its_own_annotation(site, api, install):
    install.begin()
    upgrade = CLUSTER_VERSION | {"spec": {"desiredUpdate": {"version": "4.19.0"}}}
    assert site.apply(upgrade, **MERGE).exits(0).states == {"version": "Differs"}
    upgrade["metadata"] = {"name": "version", "annotations": {"ztp-apply/on-existing": "merge"}}
    assert site.apply(upgrade).exits(0).states == {"version": "Merged"}
    assert api.get(CLUSTER_VERSION)["spec"]["desiredUpdate"] == {"version": "4.19.0"}
