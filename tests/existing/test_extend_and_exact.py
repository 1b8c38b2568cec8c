"""on-existing: extend and exact, which follow ACM's musthave and mustonlyhave, on a real server."""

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
from tests.lab.soak.plan import instruct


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
        ZTP_VALIDATE="warn",
        ZTP_ON_EXISTING=None,
    )
    assert {event["objectRef"]["name"] for event in rerun.requests("patch")} == {
        "app",
        "ztp-apply-status",
    }
    assert rerun.said("NonCompliant: it appends an entry to spec.template.spec.tolerations each time")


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


def test_extend_merges_as_often_as_acm_would_and_loses_no_entry(site, api, ns):
    api.create(o.crd(site.group))
    ports = {"ports": [{"port": 80, "protocol": "TCP"}]}
    peers = {"from": [{"podSelector": {}}]}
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


def test_extend_sends_nothing_that_a_dry_run_has_made_up(site, api, ns):
    live = api.create(o.obj("v1", "Service", "s", ns, spec={"type": "ExternalName", "externalName": "a.b"}))
    spec = {"type": "ClusterIP", "ports": [{"port": 80}], "publishNotReadyAddresses": False}
    site.apply(o.obj("v1", "Service", "s", ns, spec=spec), **MERGE | {"ZTP_ON_EXISTING": "extend"}).exits(0)
    assert api.get(live)["spec"]["type"] == "ClusterIP"


def test_another_order_is_not_undone_to_the_final_check(site, api, ns):
    theirs, ours = ({"key": key, "operator": "Exists"} for key in "az")
    live = api.create(deployment("app", ns, tolerations=[theirs]))
    change = o.obj("apps/v1", "Deployment", "app", ns, **in_pod(tolerations=[ours], hostNetwork=False))
    job = site.apply(instruct(change, on_existing="extend"), o.configmap("last", f"{ns}-late"))
    job.reaches("Merged", "app")
    api.patch(live, in_pod(tolerations=[theirs, ours]))
    api.create(o.namespace(f"{ns}-late"))
    assert len(job.exits(0).requests("update")) == 1
