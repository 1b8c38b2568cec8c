"""Keep, fail and merge agree on what differs, and a merge damages nothing that others have set."""

import base64
import itertools
from typing import NamedTuple

import pytest

from tests.lab import objects as o
from tests.lab import proxy as faults
from tests.lab.job import DRIVEN
from tests.lab.soak.plan import instruct

MERGE = {"ZTP_ON_EXISTING": "merge", "ZTP_REJECT_TIMEOUT": "1ms"}
ROLE_REF = {"apiGroup": o.RBAC, "kind": "Role", "name": "r"}
SCC = "openshift.io/sa.scc.uid-range"
READ_AND_CREATE = [o.rule("*", "*", "get list watch create"), o.rule("", "configmaps", "patch")]


class Case(NamedTuple):
    live: dict
    fields: dict  # the manifest's
    changes: object = None  # what the merge must do to the live object, and no more

    @property
    def name(self):
        return self.live["metadata"]["name"]

    @property
    def manifest(self):
        metadata = {
            key: value for key, value in self.live["metadata"].items() if key in ("name", "namespace")
        }
        frame = {key: self.live[key] for key in ("apiVersion", "kind")}
        return frame | self.fields | {"metadata": metadata | self.fields.get("metadata", {})}


def deployment(name, ns, strategy=None, **pod):
    return o.workload("Deployment", name, ns, {"template": o.pod_template(name, **pod), "strategy": strategy})


def in_pod(**pod):
    return {"spec": {"template": {"spec": pod}}}


def main(**fields):
    return [{"name": "main", "image": "app:1"} | fields]


def pod_of(workload):
    return workload["spec"]["template"]["spec"]


def annotated(**instructions):
    return {
        "metadata": {"annotations": {f"ztp-apply/{k.replace('_', '-')}": v for k, v in instructions.items()}}
    }


def binding(name, ns, *users):
    subjects = [{"kind": "User", "name": user} for user in users]
    return o.obj(f"{o.RBAC}/v1", "RoleBinding", name, ns, roleRef=ROLE_REF, subjects=subjects)


def content(live):
    kept = {key: live["metadata"].get(key) for key in ("uid", "labels", "annotations")}
    return live | {"metadata": kept, "status": None}


def assert_merges(site, api, cases, **env):
    before = {case.name: api.create(case.live) for case in cases}
    job = site.apply(*(case.manifest for case in cases), **MERGE | env).exits(0)
    assert job.states == {case.name: "Merged" if case.changes else "Unchanged" for case in cases}
    for case in cases:
        if case.changes:
            case.changes(before[case.name])
        assert content(api.get(case.live)) == content(before[case.name])
    rerun = site.start(**MERGE | env).exits(0)
    assert set(rerun.states.values()) == {"Unchanged"}
    assert not rerun.requests("update")
    return rerun


def real_differences(site, api, ns):
    rule = o.rule("", "secrets", "get")
    terms = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "a", "operator": "Exists"}]}]}
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}
    modes = {"type": "array", "items": {"type": "string"}, "default": ["default"]}
    atomic = o.spec_schema(
        {"modes": modes, "note": {"type": "string"}}, **{"x-kubernetes-map-type": "atomic"}
    )
    api.create(o.crd(site.group, schema=atomic))
    twice = [{"name": "A", "value": "1"}, {"name": "A", "value": "2"}]
    one_app = {"podSelector": {"matchLabels": {"app": "a"}}}
    bounded, unbounded = (
        o.crd(site.group, "Gadget", schema=o.spec_schema({"size": {"type": "integer"} | bound}))
        for bound in ({"maximum": 3}, {})
    )
    return [
        Case(
            o.obj(f"{o.RBAC}/v1", "Role", "narrower", ns, rules=[rule | {"resourceNames": ["one"]}]),
            {"rules": [rule]},
            lambda live: live.update(rules=[rule]),
        ),
        Case(bounded, unbounded, lambda live: live["spec"].update(versions=unbounded["spec"]["versions"])),
        Case(
            o.obj("networking.k8s.io/v1", "NetworkPolicy", "one-app", ns, spec=one_app),
            {"spec": {"podSelector": {}}},
            lambda live: live["spec"].update(podSelector={}),
        ),
        Case(binding("extra", ns, "a", "b"), binding("extra", ns, "a"), lambda live: live["subjects"].pop()),
        Case(
            deployment("pinned", ns, affinity=affinity),
            {"spec": {"replicas": 3}},
            lambda live: live["spec"].update(replicas=3),
        ),
        Case(
            o.widget(site.group, "atomic", ns, spec={"modes": ["theirs"]}),
            {"spec": {"note": "ours"}},
            lambda live: live["spec"].update(note="ours"),
        ),
        Case(
            deployment("env-twice", ns, containers=main(env=twice)),
            in_pod(containers=main(image="app:2")),
            lambda live: pod_of(live)["containers"][0].update(image="app:2"),
        ),
        Case(
            deployment("recreate", ns),
            {"spec": {"strategy": {"type": "Recreate"}}} | annotated(replace="spec.strategy"),
            lambda live: live["spec"].update(strategy={"type": "Recreate"}),
        ),
    ]


def no_differences(plane, ns):
    certificate = base64.b64encode(plane.certificates.ca.read_bytes()).decode()

    def hooks(bundle):
        config = {"url": "https://127.0.0.1:1", "caBundle": bundle}
        hook = {"clientConfig": config, "sideEffects": "None", "admissionReviewVersions": ["v1"]}
        return {"webhooks": [{"name": "a.example.com"} | hook]}

    def webhook(name):
        kind = "ValidatingWebhookConfiguration"
        return o.obj("admissionregistration.k8s.io/v1", kind, f"{ns}-{name}", **hooks(certificate))

    aggregated = {"aggregationRule": {"clusterRoleSelectors": [{"matchLabels": {ns: "yes"}}]}}
    pull = [{"name": "ours"}, {"name": "puller-dockercfg-x7k2p"}]
    limited = main(resources={"limits": {"cpu": "1"}})
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    wave = {"metadata": {"annotations": {"ran.openshift.io/ztp-deploy-wave": "10"}}}
    return [
        Case(
            o.obj(
                f"{o.RBAC}/v1", "ClusterRole", f"{ns}-all", rules=[o.rule("", "pods", "get")], **aggregated
            ),
            aggregated | {"rules": []},
        ),
        Case(webhook("newline"), hooks("Cg==")),
        Case(webhook("blank"), hooks("")),
        Case(o.configmap("waved", ns), {"data": {"key": "value"}} | wave),
        Case(
            o.configmap("instructed", ns, annotations={"ztp-apply/wait": "ready"}),
            annotated(wait="none"),
        ),
        Case(o.configmap("trust", ns, data={"ca-bundle.crt": "PEM"}), {"data": {"ca-bundle.crt": ""}}),
        Case(
            o.obj("v1", "ServiceAccount", "puller", ns, imagePullSecrets=pull), {"imagePullSecrets": pull[:1]}
        ),
        Case(deployment("limited", ns, containers=limited), in_pod(containers=main(resources={}))),
        Case(
            deployment("respelt", ns, containers=limited),
            in_pod(containers=main(resources={"limits": {"cpu": "1000m"}}), hostNetwork=False, volumes=[]),
        ),
        Case(
            o.obj("v1", "PersistentVolumeClaim", "bound", ns, spec=claim | {"volumeName": "pv"}),
            {"spec": claim | {"volumeName": ""}},
        ),
        Case(
            o.namespace(f"{ns}-export", annotations={SCC: "1000/10"}),
            {"metadata": {"annotations": {SCC: "2000/10"}}},
        ),
    ]


def test_all_policies_agree_on_what_differs(site, plane, api, ns):
    cases = real_differences(site, api, ns) + no_differences(plane, ns)
    rerun = assert_merges(site, api, cases)
    assert {name for name, reasons in rerun.warnings.items() if "FieldKept" in reasons} == {f"{ns}-export"}

    for case in cases:
        if case.changes:
            version = {"resourceVersion": api.get(case.live)["metadata"]["resourceVersion"]}
            api.request("PUT", api.path(case.live), case.live | {"metadata": case.live["metadata"] | version})
    for policy, code, state in (("keep", 0, "Differs"), ("fail", 1, "Failed")):
        job = site.start(ZTP_ON_EXISTING=policy).exits(code)
        assert job.states == {case.name: state if case.changes else "Unchanged" for case in cases}


def test_extend_adds_and_never_removes(site, api, ns):
    theirs, ours = ({"key": key, "operator": "Exists"} for key in ("theirs", "ours"))
    env = [{"name": "A", "value": "1"}, {"name": "B", "value": "1"}]
    extend = annotated(on_existing="extend")

    def extended(live):
        pod_of(live)["tolerations"].insert(0, ours)
        pod_of(live)["containers"][0].update(args=["-b", "-a"], env=[{"name": "B", "value": "2"}, env[0]])

    rerun = assert_merges(
        site,
        api,
        [
            Case(
                deployment("app", ns, containers=main(args=["-a"], env=env), tolerations=[theirs]),
                in_pod(
                    containers=main(args=["-b"], env=[{"name": "B", "value": "2"}]),
                    tolerations=[ours | {"value": "", "typo": 1}],  # neither is stored
                )
                | extend,
                extended,
            ),
            Case(binding("more", ns, "a", "b"), {"subjects": [{"kind": "User", "name": "b"}]} | extend),
            Case(o.configmap("only-named", ns), extend),
        ],
        ZTP_ON_EXISTING=None,
    )
    assert {event["objectRef"]["name"] for event in rerun.requests("patch")} == {
        "app",
        "ztp-apply-status",
    }
    assert rerun.said("ACM would add an entry to spec.template.spec.tolerations again and again")


def test_a_refusal_is_named_for_its_cause(site, api, ns):
    from_field = [{"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}]
    priority = o.obj("scheduling.k8s.io/v1", "PriorityClass", ns, value=1)
    cases = [
        Case(deployment("immutable-cache", ns), in_pod(containers=main(imagePullPolicy="immutable"))),
        Case(deployment("recreate", ns), {"spec": {"strategy": {"type": "Recreate"}}}),
        Case(
            deployment("from", ns, containers=main(env=[{"name": "A", "value": "1"}])),
            in_pod(containers=main(env=from_field)),
        ),
        Case(o.obj("v1", "Secret", "mistyped", ns, stringData={"theirs": "abc"}), {"immutable": "yes"}),
        Case(priority, {"value": 2}),
    ]
    before = [api.create(case.live) for case in cases]
    job = site.apply(*(case.manifest for case in cases), **MERGE).exits(1)
    assert job.reasons == {case.name: "Invalid" for case in cases} | {ns: "ImmutableField"}
    assert {name for name, row in job.rows.items() if "ztp-apply/replace" in row["message"]} == {
        "recreate",
        "from",
    }
    assert job.said('ztp-apply/replace: "spec.strategy"')
    assert job.said('ztp-apply/replace: "spec.template.spec.containers"')
    assert "YWJj" not in job.log
    assert list(map(api.get, before)) == before

    advised = Case(cases[2].live, cases[2].fields | annotated(replace="spec.template.spec.containers"))
    site.apply(advised.manifest, **MERGE).exits(0)
    assert "value" not in pod_of(api.get(advised.live))["containers"][0]["env"][0]


def test_without_the_right_to_ask_only_keep_succeeds(site, plane, api, ns):
    limited = deployment("same", ns, containers=main(resources={"limits": {"cpu": "1000m"}}))
    doubtful = deployment("doubtful", ns, hostNetwork=False)
    defaulted = o.obj(
        "v1", "LimitRange", "defaulted", ns, spec={"limits": [{"type": "Container", "max": {"cpu": "1"}}]}
    )
    same = binding("as-declared", ns, "a"), limited, doubtful, defaulted
    for live in (binding("extra", ns, "a", "b"), *same):
        api.create(live)
    site.payload(binding("extra", ns, "a"), *same)
    account = plane.account([*READ_AND_CREATE, o.rule(o.RBAC, "roles", "bind")])
    job = site.start(account=account).exits(0)
    assert job.reasons == {
        "extra": "FieldsDiffer",
        "as-declared": "AlreadyExists",
        "same": "AlreadyExists",
        "doubtful": "NotCompared",
        "defaulted": "NotCompared",
    }
    assert {event["objectRef"]["name"] for event in job.requests("patch")} - {"ztp-apply-status"} == {
        "extra",
        "doubtful",
        "defaulted",
    }
    job = site.start(account=account, ZTP_ON_EXISTING="fail")
    job.says("RoleBinding", "extra", "Forbidden")
    assert job.is_running


def test_a_late_start_fails_what_the_run_before_it_failed(site, api, install, ns):
    tolerations = [{"key": key, "operator": "Exists"} for key in ("ours", "extra")]
    api.create(
        o.batch_job(
            "job", ns, {"template": o.pod_template("job", restartPolicy="Never", tolerations=tolerations)}
        )
    )
    install.finish()
    site.payload(o.obj("batch/v1", "Job", "job", ns, **in_pod(tolerations=tolerations[:1])))
    assert site.start_gated(**MERGE).exits(1).reasons == {"job": "ImmutableField"}


def test_an_unknown_field_of_an_existing_object_is_told_in_every_mode(site, api, ns):
    """No create is sent for these, so only the comparison can find it."""
    names = ("keep", "fail", "merge", "extend")
    for name in names:
        api.create(o.configmap(name, ns))
    site.payload(
        *(
            o.configmap(
                n, ns, typo=1, annotations={"ztp-apply/on-existing": n, "ztp-apply/on-missing": "wait"}
            )
            for n in names
        )
    )
    job = site.start().exits(0)
    assert set(job.states.values()) == {"Unchanged"}
    assert job.warnings == {name: ["UnknownField"] for name in names}
    assert site.start(ZTP_STRICT="true").exits(1).reasons == dict.fromkeys(names, "UnknownField")


def test_a_preview_that_gets_no_answer_is_asked_for_again(site, api, proxy, ns):
    api.create(deployment("app", ns))
    proxy.inject("GET /openapi", faults.plain(503, "unavailable"), times=2)
    proxy.inject("PATCH .*dryRun", faults.refuse(500, "InternalError", "etcd is slow"), times=2)
    change = o.obj("apps/v1", "Deployment", "app", ns, **in_pod(containers=main()))
    assert site.apply(change, via=proxy, **MERGE).exits(0).states == {"app": "Merged"}


def test_keep_asks_again_after_a_fault_and_at_last_does_without(site, api, proxy, ns):
    doubtful = [deployment(name, ns, hostNetwork=False) for name in ("passing", "lasting")]
    for live in doubtful:
        api.create(live)
    broken = faults.refuse(500, "InternalError", "etcd is slow")
    proxy.inject("PATCH .*/passing", faults.refuse(403, "Forbidden", 'User "job" cannot patch'))
    proxy.inject("PATCH .*/passing", broken)
    proxy.inject("PATCH .*/lasting", broken, times=float("inf"))
    job = site.apply(*doubtful, via=proxy, command=DRIVEN).hurry_until().exits(0)
    assert job.reasons == {"passing": "AlreadyExists", "lasting": "NotCompared"}


def test_a_status_that_changes_in_every_gap_of_a_slow_attempt_does_not_starve_it(site, api, webhook, ns):
    """The status moves during the dry run and during most writes, as under a slow webhook."""
    busy, calls = deployment("busy", ns), itertools.count(1)
    webhook.guard(busy)
    api.create(busy)

    def move_the_status(_):
        if (call := next(calls)) % 7:
            api.set_status(busy, {"collisionCount": call})

    webhook.judge = move_the_status
    change = o.obj("apps/v1", "Deployment", "busy", ns, spec={"replicas": 3})
    job = site.apply(change, **MERGE).exits(0)
    assert api.get(busy)["spec"]["replicas"] == 3
    assert not job.said("Conflict")


def test_exact_leaves_what_the_server_has_added_to_its_own_job_pod_and_claim(site, api, ns):
    api.create(o.obj("v1", "ServiceAccount", "default", ns))
    room = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    objects = (
        o.batch_job("job", ns),
        o.obj("v1", "Pod", "pod", ns, spec=o.pod_template("pod")["spec"]),
        o.obj("v1", "PersistentVolumeClaim", "claim", ns, spec=room),
    )
    site.apply(*(instruct(obj, on_existing="exact") for obj in objects)).exits(0)
    assert set(site.start().exits(0).states.values()) == {"Unchanged"}


@pytest.mark.parametrize("exists", [False, True])
def test_a_strict_object_fails_on_an_unknown_field_before_it_is_stored(site, api, ns, exists):
    api.create(o.crd(site.group, schema=o.spec_schema({"size": {"type": "integer"}})))
    widget = o.widget(site.group, "w", ns)
    before = api.create(widget) if exists else None
    typo = instruct(widget | {"spec": {"size": 2, "sise": 2}}, on_existing="extend", validate="strict")
    assert (site.apply(typo).exits(1).reasons, api.get(widget)) == ({"w": "UnknownField"}, before)


def test_extend_merges_as_often_as_acm_would_and_loses_no_entry(site, api, ns):
    api.create(o.crd(site.group))
    ports, peers = {"ports": [{"port": 80, "protocol": "TCP"}]}, {"from": [{"podSelector": {}}]}
    spec = {"podSelector": {}, "ingress": [peers, ports]}
    rules = api.create(o.obj("networking.k8s.io/v1", "NetworkPolicy", "rules", ns, spec=spec))
    widget = api.create(o.widget(site.group, "w", ns, spec={"list": [{"a": 1}, {"b": 2}]}))
    vague = (
        o.obj(rules["apiVersion"], rules["kind"], "rules", ns, spec={"ingress": [{}, {"from": None}]}),
        o.widget(site.group, "w", ns, spec={"list": [{"a": 1}, {}, {"a": 1}]}),
    )
    job = site.apply(*vague, ZTP_ON_EXISTING="extend").exits(0)
    assert job.states == {"rules": "Unchanged", "w": "Merged"}
    assert api.get(widget)["spec"]["list"] == [{"a": 1}] * 3 + [{"b": 2}]
    assert site.start(ZTP_ON_EXISTING="extend").exits(0).requests("update") == []


@pytest.mark.parametrize("name", ["w", None])
def test_a_strict_status_matches_only_as_acm_compares(site, api, ns, name):
    api.create(o.crd(site.group))
    live = api.create(o.widget(site.group, "w", ns, status={"size": 1}))
    awaited = instruct(o.obj(live["apiVersion"], "Widget", name, ns, status={"size": "1"}), wait="status")
    site.apply(awaited).exits(0)
    job = site.apply(instruct(awaited, validate="strict"))
    job.says("NotAsDeclared", "quoted number")
    api.set_status(live, {"size": "1"})
    job.exits(0)


def test_extend_sends_nothing_that_a_dry_run_has_made_up(site, api, ns):
    live = api.create(o.obj("v1", "Service", "s", ns, spec={"type": "ExternalName", "externalName": "a.b"}))
    spec = {"type": "ClusterIP", "ports": [{"port": 80}], "publishNotReadyAddresses": False}
    site.apply(o.obj("v1", "Service", "s", ns, spec=spec), **MERGE | {"ZTP_ON_EXISTING": "extend"}).exits(0)
    assert api.get(live)["spec"]["type"] == "ClusterIP"


def test_an_object_with_stored_nulls_does_not_differ_from_its_own_manifest(site, api, ns):
    api.create(o.crd(site.group))
    spec = {"rows": [{"name": "x", "a": None}, {"name": "x", "b": 2}], "grid": [[{"a": None, "b": 1}]]}
    site.apply(o.widget(site.group, "w", ns, spec=spec)).exits(0)
    for policy in ("keep", "fail", "merge"):
        assert site.start(ZTP_ON_EXISTING=policy).exits(0).states == {"w": "Unchanged"}


def test_another_order_is_not_undone_to_the_final_check(site, api, ns):
    theirs, ours = ({"key": key, "operator": "Exists"} for key in "az")
    live = api.create(deployment("app", ns, tolerations=[theirs]))
    change = o.obj("apps/v1", "Deployment", "app", ns, **in_pod(tolerations=[ours], hostNetwork=False))
    job = site.apply(instruct(change, on_existing="extend"), o.configmap("last", f"{ns}-late"))
    job.reaches("Merged", "app")
    api.patch(live, in_pod(tolerations=[theirs, ours]))
    api.create(o.namespace(f"{ns}-late"))
    assert len(job.exits(0).requests("update")) == 1
