"""Policies, bundled and installed: exit 0 when they are all compliant, and no sooner."""

import json
import re
from pathlib import Path

from tests.lab import installer
from tests.lab import objects as o
from tests.lab.demo import CLOCK_OPERATOR, CLOCK_PROFILE, MACHINE_CONFIG_CRD, REPOSITORY
from tests.lab.job import DRIVEN
from tests.lab.stand_ins.install import CLUSTER_VERSION, Install
from tests.lab.stand_ins.olm import StandInOlm
from tests.lab.stand_ins.ran_site import SITE, RanSite
from tests.lab.waiting import eventually
from tests.tools.bundles import bundle, reference
from tests.tools.compliance import violations
from tests.tools.policies import entry, policy

BINDING = o.obj(f"{o.RBAC}/v1", "ClusterRoleBinding", "ztp-apply")


def install_bundle(plane, folder, *paths):
    ran = bundle("--directory", folder, *paths)
    assert ran.code == 0, ran.stderr
    installer.create_files(plane, folder)
    return installer.start_job(plane)


def unfinished(job):
    rows = job.status.get("objects", [])
    return sorted(row["kind"] for row in rows if row["state"] in ("Waiting", "Pending", "Failed"))


def comes_down_to(job, api, policies, *kinds):
    """Both the Job and ACM find nothing else wanting."""
    eventually(lambda: unfinished(job) == sorted(kinds), lambda: f"only {kinds} in:\n{job.log}")
    assert (sorted(violations(api, policies)), job.is_running) == (sorted(kinds), True)


def test_the_ran_references_single_node_site(fresh_plane, shared_data, tmp_path):
    api, left_out = fresh_plane.api, ("ConfigMap", "SriovFecClusterConfig")
    assert bundle("--each-site", tmp_path, *reference(shared_data)).code == 0
    with RanSite(api, shared_data) as site:
        site.nodes.may_update.clear()
        site.may_sync.clear()
        installer.create_files(
            fresh_plane, installer.unpack(tmp_path / f"{SITE}.yaml", tmp_path / "openshift")
        )
        job = installer.start_job(fresh_plane, command=DRIVEN)
        site.install.open_gate()
        job.hurry_until(lambda: unfinished(job) == ["MachineConfigPool", "SriovNetworkNodeState"])
        assert sorted(violations(api, site.policies)) == sorted([*unfinished(job), *left_out])
        site.install.finish()
        site.nodes.release()
        job.hurry_until(lambda: unfinished(job) == ["SriovNetworkNodeState"])
        site.may_sync.set()
        job.hurry_until().exits(0)
        assert sorted(violations(api, site.policies)) == sorted(left_out)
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
    example = re.sub("{{hub.*hub}}", "0000:51:00.0", (REPOSITORY / "policies/policies.yaml").read_text())
    policies = [*o.from_yaml(example), *more]
    (tmp_path / "all.yaml").write_text(o.to_yaml(*policies))

    with StandInOlm(api, [CLOCK_OPERATOR]):
        job = install_bundle(fresh_plane, tmp_path / "openshift", tmp_path / "all.yaml")
        install.packageserver()  # and no install is running, as after an image-based one
        comes_down_to(job, api, policies, "ClockProfile")
        assert api.get(BINDING)
        api.set_status(CLOCK_PROFILE, {"state": "Locked"})
        job.exits(0)
    assert violations(api, policies) == []
    assert api.get(extended)["spec"]["ports"] == [{"name": "a", "mine": 1, "number": 1}, {"name": "b"}]
    assert api.get(exact)["metadata"]["labels"] == {"ours": "1"}
    assert not api.get(BINDING)


def test_a_released_bundle_still_installs(fresh_plane, tmp_path):
    """Release 406429e wrote the file, from its example Policies."""
    api, install = fresh_plane.api, Install(fresh_plane.api, [MACHINE_CONFIG_CRD])
    api.create(o.catalog_source("site-mirror"))
    api.create(unwanted := o.configmap("legacy-ntp", "default"))
    released = Path(__file__).with_name("bundle-406429e.yaml")
    with StandInOlm(api, [CLOCK_OPERATOR]):
        installer.create_files(fresh_plane, installer.unpack(released, tmp_path / "openshift"))
        job = installer.start_job(fresh_plane)
        install.packageserver()
        eventually(lambda: api.get(CLOCK_PROFILE), lambda: f"a ClockProfile in:\n{job.log}")
        api.set_status(CLOCK_PROFILE, {"state": "Locked"})
        job.exits(0)
    assert [wave["wave"] for wave in job.status["waves"]] == [2, 10, 10000]
    assert "ztp-apply/created-by" in api.get(CLOCK_PROFILE)["metadata"]["annotations"]
    assert (api.get(unwanted), api.get(BINDING)) == (None, None)


def test_kubectl_takes_the_hubs_configmap_and_each_value_in_it_as_written(plane, ns, tmp_path):
    values = {"kernelArguments": ["y", "1e3", "0o17", "089", "0000:51:00.0", "a\n\n", "a \nb", "😀"]}
    markup = o.configmap("markup", ns, data={"text": "<&>\n" * 15_000})  # five times as long in Go's JSON
    kernel = o.obj("machineconfiguration.openshift.io/v1", "MachineConfig", "values", spec=values)
    (tmp_path / "in.json").write_text(json.dumps(markup) + json.dumps(kernel))
    applied = plane.kubectl("apply", "-f", "-", stdin=bundle("--site", ns, tmp_path).stdout)
    assert applied.returncode == 0, applied.stderr
    files = plane.api.get(o.configmap(f"{ns}-ztp-apply", ns))["data"]
    text = files["ztp-apply-40-machineconfig_values.yaml"].encode()
    parsed = plane.kubectl("patch", "--local", "-f", "-", "--type=merge", "-p", "{}", "-ojson", stdin=text)
    assert json.loads(parsed.stdout) == kernel


def test_a_site_without_olm_gets_its_plain_default_and_outlives_a_clean_up(fresh_plane, tmp_path):
    api = fresh_plane.api
    install = Install(api, [o.crd("config.openshift.io", "Scheduler", scope="Cluster")])
    scheduler = o.obj("config.openshift.io/v1", "Scheduler", "cluster", spec={"mastersSchedulable": True})
    clean_up = policy(entry(BINDING, "mustnothave"), wave=None, remediationAction="enforce")
    (tmp_path / "in.yaml").write_text(o.to_yaml(scheduler, clean_up))
    job = install_bundle(fresh_plane, tmp_path / "openshift", tmp_path / "in.yaml")
    install.begin()
    api.set_status(CLUSTER_VERSION, {"capabilities": {"knownCapabilities": ["OperatorLifecycleManager"]}})
    eventually(lambda: unfinished(job) == ["Scheduler"], lambda: f"a wait for the default in:\n{job.log}")
    api.create(scheduler | {"spec": {"mastersSchedulable": False, "profile": "LowNodeUtilization"}})
    job.exits(0)
    assert api.get(scheduler)["spec"] == {"mastersSchedulable": True, "profile": "LowNodeUtilization"}
