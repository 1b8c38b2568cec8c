"""Policies, bundled and installed: exit 0 when they are all compliant, and no sooner."""

import json

from tests.lab import installer
from tests.lab import objects as o
from tests.lab.demo import CLOCK_OPERATOR, CLOCK_PROFILE, MACHINE_CONFIG_CRD, MANIFESTS
from tests.lab.stand_ins import machine_config as mco
from tests.lab.stand_ins.install import Install
from tests.lab.stand_ins.olm import StandInOlm
from tests.lab.stand_ins.profiles import published_profile, read
from tests.lab.waiting import eventually
from tests.tools.bundles import bundle
from tests.tools.compliance import violations
from tests.tools.policies import entry, policy

BINDING = o.obj(f"{o.RBAC}/v1", "ClusterRoleBinding", "ztp-apply")


def install_bundle(plane, folder, *paths):
    ran = bundle("--directory", folder, *paths)
    assert ran.code == 0, ran.stderr
    installer.create_files(plane, folder)
    return installer.start_job(plane)


def comes_down_to(job, api, policies, *kinds):
    """Both the Job and ACM find nothing else wanting."""

    def unfinished():
        rows = job.status.get("objects", [])
        return sorted(row["kind"] for row in rows if row["state"] in ("Waiting", "Pending", "Failed"))

    eventually(lambda: unfinished() == sorted(kinds), lambda: f"only {kinds}, not {unfinished()}:\n{job.log}")
    assert (sorted(violations(api, policies)), job.is_running) == (sorted(kinds), True)


def test_the_du_policies(fresh_plane, shared_data, tmp_path):
    api, path = fresh_plane.api, shared_data / "du-sno/site.policies.yaml"
    policies, du = read(path)[0]["items"], published_profile(shared_data, "full")
    templates = [
        p["spec"]["policy-templates"][0]["objectDefinition"]["spec"]["object-templates"] for p in policies
    ]
    declared = [template["objectDefinition"] for listed in templates for template in listed]
    by_kind = {obj["kind"]: obj for obj in declared}
    node_states = o.crd("sriovnetwork.openshift.io", "SriovNetworkNodeState")
    install = Install(api, [*du.platform_crds, *read(*(shared_data / "crds/node").iterdir()), node_states])
    lifecycle = "openshift-operator-lifecycle-manager"
    unwanted = o.configmap("collect-profiles-config", lifecycle)
    for obj in (*du.preinstalled, o.namespace(lifecycle), unwanted):
        api.create(obj)

    with StandInOlm(api, du.packages), mco.StandInMachineConfig(api, mco.QUICK) as nodes:
        nodes.may_update.clear()
        job = install_bundle(fresh_plane, tmp_path / "openshift", path)
        install.open_gate()
        selector = {"labelSelector": {}}  # which the CRD requires
        for operator in (obj for obj in declared if obj["kind"] == "Operator"):
            namespace = operator["metadata"]["name"].partition(".")[2]
            installed = ("operators.coreos.com/v1alpha1", "ClusterServiceVersion", namespace)
            eventually(lambda installed=installed: api.list(*installed), lambda: job.log)
            api.create(operator | {"status": {"components": operator["status"]["components"] | selector}})
        forwarder = by_kind["ClusterLogForwarder"]
        eventually(lambda: api.get(forwarder), lambda: job.log)
        assert not api.get(by_kind["SriovNetwork"])  # of a later wave
        valid = {"reason": "Valid", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"}
        api.set_status(forwarder, {"conditions": [forwarder["status"]["conditions"][0] | valid]})
        install.finish()
        comes_down_to(job, api, policies, "DaemonSet", "MachineConfigPool", "SriovNetworkNodeState")

        node_state = by_kind["SriovNetworkNodeState"]
        node_state = node_state | {"metadata": node_state["metadata"] | {"name": "node-0"}}
        api.create(node_state | {"status": {"syncStatus": "InProgress"}})
        api.create(o.workload("DaemonSet", "linuxptp-daemon", "openshift-ptp"))
        nodes.release()
        comes_down_to(job, api, policies, "SriovNetworkNodeState")

        api.set_status(node_state, node_state["status"])
        job.exits(0)
    assert violations(api, policies) == []
    assert not api.get(BINDING)
    theirs = {
        "daemonsets",
        "machineconfigpools",
        "operators",
        "performanceprofiles",
        "sriovnetworknodestates",
    }
    assert [write for write in job.writes() if write[1] in theirs] == []


def test_the_example_policies_and_each_compliance_type(fresh_plane, tmp_path):
    api, install = fresh_plane.api, Install(fresh_plane.api, [MACHINE_CONFIG_CRD, o.crd("a.example.com")])
    tags = {"ports": [{"name": "a", "number": 1}], "paused": True}
    login = o.obj("v1", "Secret", "login", "default", type="Opaque", data={"user": "bmV3"})
    for obj in (
        o.configmap("legacy-ntp", "default"),
        o.catalog_source("site-mirror"),
        o.configmap(
            "exact", "default", data={"extra": "1"}, binaryData={"more": "MQ=="}, labels={"theirs": "1"}
        ),
        o.widget(
            "a.example.com", "extended", "default", spec={"ports": [{"name": "a", "mine": 1}, {"name": "b"}]}
        ),
        login | {"data": {"user": "b2xk", "stale": "b2xk"}},
    ):
        api.create(obj)
    extended = o.widget("a.example.com", "extended", "default", spec=tags)
    exact = o.configmap("exact", "default", labels={"ours": "1"})
    more = [
        policy(
            entry(exact, "mustonlyhave"), entry(login, "mustonlyhave"), wave=None, remediationAction="enforce"
        ),
        policy(extended | {"spec": {"ports": tags["ports"]}}, name="first", wave="20"),
        policy(extended | {"spec": {"paused": True}}, name="same-wave", wave="20"),
        policy(extended | {"spec": {"size": 2}}, name="later", wave="21"),
    ]
    (tmp_path / "more.yaml").write_text(o.to_yaml(*more))
    policies = [*read(example := MANIFESTS / "examples/policies.yaml"), *more]

    with StandInOlm(api, [CLOCK_OPERATOR]):
        job = install_bundle(fresh_plane, tmp_path / "openshift", example, tmp_path / "more.yaml")
        install.packageserver()  # and no install is running, as after an image-based one
        comes_down_to(job, api, policies, "ClockProfile")
        assert api.get(BINDING)
        api.set_status(CLOCK_PROFILE, {"state": "Locked"})
        job.exits(0)
    assert violations(api, policies) == []
    assert api.get(extended)["spec"]["ports"] == [{"name": "a", "mine": 1, "number": 1}, {"name": "b"}]
    assert api.get(exact)["metadata"]["labels"] == {"ours": "1"}
    assert not api.get(BINDING)


def test_kubectl_takes_the_hubs_configmap_and_each_value_in_it_as_written(plane, ns, tmp_path):
    values = {
        f"v{n}": v for n, v in enumerate(["y", "1e3", "0o17", "089", "0000:51:00.0", "a\n\n", "a \nb", "😀"])
    }
    markup = o.configmap(
        "markup", ns, data={"text": "<&>\n" * 15_000}
    )  # which Go's JSON makes five times as long
    kernel = o.obj("machineconfiguration.openshift.io/v1", "MachineConfig", "values", spec=values)
    (tmp_path / "in.json").write_text(json.dumps(markup) + json.dumps(kernel))
    applied = plane.kubectl("apply", "-f", "-", stdin=bundle("--site", ns, tmp_path).stdout)
    assert applied.returncode == 0, applied.stderr
    files = plane.api.get(o.configmap(f"{ns}-ztp-apply", ns))["data"]
    text = files["ztp-apply-40-machineconfig_values.yaml"].encode()
    parsed = plane.kubectl("patch", "--local", "-f", "-", "--type=merge", "-p", "{}", "-ojson", stdin=text)
    assert json.loads(parsed.stdout) == kernel
