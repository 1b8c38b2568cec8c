"""Keep, fail and merge agree on what differs, and a merge damages nothing that others have set."""

import base64
import itertools

from tests.existing.cases import (
    MERGE,
    Case,
    annotated,
    assert_merges,
    binding,
    deployment,
    in_pod,
    main,
    pod_of,
)
from tests.lab import objects as o
from tests.lab import proxy as faults
from tests.lab.job import DRIVEN

SCC = "openshift.io/sa.scc.uid-range"
READ_AND_CREATE = [o.rule("*", "*", "get list watch create"), o.rule("", "configmaps", "patch")]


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


def test_keep_fail_and_merge_agree_on_what_differs(site, plane, api, ns):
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
    job.reaches("Forbidden", "extra")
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


def test_a_dry_run_that_gets_no_answer_is_asked_for_again(site, api, proxy, ns):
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
    busy = deployment("busy", ns)
    calls = itertools.count(1)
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


def test_an_object_with_stored_nulls_does_not_differ_from_its_own_manifest(site, api, ns):
    api.create(o.crd(site.group))
    spec = {"rows": [{"name": "x", "a": None}, {"name": "x", "b": 2}], "grid": [[{"a": None, "b": 1}]]}
    site.apply(o.widget(site.group, "w", ns, spec=spec)).exits(0)
    for policy in ("keep", "fail", "merge"):
        assert site.start(ZTP_ON_EXISTING=policy).exits(0).states == {"w": "Unchanged"}
