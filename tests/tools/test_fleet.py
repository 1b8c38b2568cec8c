"""`ztp-apply fleet` and its ManifestWork, with the lab as a hub."""

import json
import subprocess

import pytest

from tests.lab import objects as o
from tests.lab import proxy as faults
from tests.lab.demo import MANIFESTS
from tests.lab.hub import CRDS, cluster_deployment, job, managed_cluster, timestamp, work
from tests.lab.job import COMMAND
from tests.lab.stand_ins.profiles import read
from tests.lab.waiting import eventually
from tests.tools.bundles import bundle
from tests.tools.site_reports import FAILED, SUCCEEDED

OF_AN_OLD_JOB = {"object": "", "since": None, "progress": "", "seconds": None}
MAY_LIST = [
    o.rule("cluster.open-cluster-management.io", "managedclusters", "list"),
    o.rule("work.open-cluster-management.io", "manifestworks", "list"),
    o.rule("hive.openshift.io", "clusterdeployments", "list"),
]


def feedback(*arguments):
    ran = bundle("--site", "du-1", "--feedback", MANIFESTS / "examples/payload.yaml", *arguments)
    return o.from_yaml(ran.stdout)[1]


def watched_by(manifest_work):
    """Return the objects that it names, having checked that the agent only reads each."""
    manifests = manifest_work["spec"]["workload"]["manifests"]
    for manifest, config in zip(manifests, manifest_work["spec"]["manifestConfigs"], strict=True):
        group, resource = {"ConfigMap": ("", "configmaps"), "Job": ("batch", "jobs")}[manifest["kind"]]
        assert config["resourceIdentifier"] == {"group": group, "resource": resource} | manifest["metadata"]
        assert config["updateStrategy"] == {"type": "ReadOnly"}
    return manifests


def test_a_bundles_manifestwork_only_reads_the_job_and_its_status():
    printed = feedback("--set", "ZTP_STATUS_CONFIGMAP=result", "--set", "CONFIGMAP_NAMESPACE=day-one")
    (shipped_job,) = read(MANIFESTS.parent / "job.yaml")
    assert printed["metadata"] == {"name": "ztp-apply-status", "namespace": "du-1"}
    assert watched_by(printed) == [
        o.obj("v1", "ConfigMap", "result", "day-one"),
        o.obj("batch/v1", "Job", shipped_job["metadata"]["name"], "day-one"),
    ]


def without_a_hub(*arguments):
    command = [*COMMAND, "fleet", *arguments]
    return subprocess.run(command, env={"HOME": "/nonexistent"}, capture_output=True, text=True)


def test_talms_route_gets_its_manifestwork_without_a_bundle_or_a_hub():
    (printed,) = json.loads(without_a_hub("--print-manifestwork", "--site", "du-1").stdout)["items"]
    assert printed["metadata"] == {"name": "ztp-apply-status", "namespace": "du-1"}
    assert watched_by(printed) == [
        o.obj("v1", "ConfigMap", "ztp-apply-status", "ztp-profile"),
        o.obj("batch/v1", "Job", "ztp-profile-install-accelerator", "ztp-profile"),
        o.obj("batch/v1", "Job", "ztp-apply", "ztp-profile"),
    ]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--stuck-for", "30"], "takes a duration with a unit"),
        (["--site", "a,metadata.name=b"], "takes the name of a ManagedCluster"),
        (["--site", ""], "takes the name of a ManagedCluster"),
        (["--print-manifestwork", "--stuck-for", "1m"], "not allowed with --stuck-for"),
        (["--print-manifestwork", "--site", "a", "--selector", "b"], "not both"),
        (["--print-manifestwork", "--site", "a", "--status-configmap="], "not empty"),
    ],
)
def test_bad_flags_are_refused(arguments, words):
    result = without_a_hub(*arguments)
    assert (result.returncode, result.stdout) == (1, "")
    assert words in result.stderr


def test_the_published_crd_takes_the_manifestwork_whole(plane, shared_data, ns):
    (crd,) = read(*(shared_data / "crds/hub").iterdir())
    crd["spec"]["group"] = group = f"{ns}.example.com"  # beside the lab's own
    plane.api.create(crd | {"metadata": {"name": f"manifestworks.{group}"}})
    printed = feedback() | {"apiVersion": f"{group}/v1", "metadata": {"name": "w", "namespace": ns}}
    assert plane.api.create(printed)  # an apply, which refuses an unknown field


class StagedFleet:
    """Some sites on the lab's hub. A label of their own keeps them apart from other tests' sites."""

    def __init__(self, plane):
        self.plane = plane
        self.label = o.unique("fleet")
        self.account = plane.account(MAY_LIST)

    def add(self, name, reported=None, available="True", labels=None):
        site = f"{self.label}-{name}"
        self.plane.api.create(managed_cluster(site, available, {self.label: name} | (labels or {})))
        self.plane.api.create(o.namespace(site))
        self.plane.api.create(work(site, "another", **SUCCEEDED))
        if reported is not None:
            self.plane.api.create(work(site, **reported))
        return site

    def site(self, name):
        (entry,) = json.loads(self.fleet("--site", name, "-o", "json").stdout)["sites"]
        return entry

    def fleet(self, *arguments, selector="", via=None, account=None):
        kubeconfig = self.plane.kubeconfig((account or self.account).token, via and via.url)
        command = [*COMMAND, "fleet", f"--selector={self.label}{selector}", *arguments]
        return subprocess.run(command, env={"KUBECONFIG": str(kubeconfig)}, capture_output=True, text=True)


@pytest.fixture(scope="module")
def hub(plane):
    for crd in CRDS:
        plane.api.ensure(crd)
    hub = StagedFleet(plane)
    hub.add("good", SUCCEEDED)
    hub.add("away", SUCCEEDED, available="Unknown")
    hub.add("bad", FAILED)
    hub.add("new", {}, available=None)
    hub.add("silent")
    hub.add("itself", labels={"local-cluster": "true"})
    return hub


def test_the_whole_fleet_from_three_lists(plane, hub):
    since = plane.audit_position()
    result = hub.fleet("--output", "json")
    found = json.loads(result.stdout)
    sites = {site.pop("name").removeprefix(f"{hub.label}-"): site for site in found["sites"]}
    assert (result.returncode, found["counts"]) == (1, {"Failed": 1, "Unknown": 2, "Succeeded": 2})
    assert list(sites) == ["away", "bad", "good", "new", "silent"]
    assert sites["away"].items() >= (SUCCEEDED | OF_AN_OLD_JOB | {"online": False}).items()
    assert sites["bad"].items() >= (FAILED | OF_AN_OLD_JOB | {"online": True}).items()
    assert found["standings"] == {"InTrouble": 1, "Silent": 1, "Finished": 2, "NotTracked": 1}
    assert (sites["new"]["reason"], sites["silent"]["reason"]) == ("NotReported", "NoManifestWork")
    requests = [event["requestURI"] for event in plane.requests_by(hub.account, since)]
    assert all("limit=" in uri for uri in requests)
    assert all("ztp-apply-status" in uri for uri in requests if "manifestworks" in uri)


@pytest.mark.parametrize(
    ("selector", "code", "words"),
    [
        (" in (good,away)", 0, "2 sites: 2 Succeeded (1 offline)"),
        ("=itself", 1, "no sites"),
        ("=&", 1, "cannot list"),
    ],
)
def test_exit_0_needs_sites_that_all_succeeded(plane, hub, selector, code, words):
    result = hub.fleet(selector=selector)
    assert (result.returncode, words in result.stdout + result.stderr) == (code, True), result


@pytest.mark.parametrize(
    ("selector", "duration", "code", "words"),
    [
        ("", "30m", 1, "1 site: 1 Failed"),
        (" in (good,new,silent)", "0s", 0, "none of 3 sites has failed"),
    ],
)
def test_an_alert_fires_only_for_what_is_stuck(plane, hub, selector, duration, code, words):
    result = hub.fleet("--stuck-for", duration, selector=selector)
    assert (result.returncode, words in result.stdout + result.stderr) == (code, True), result


def test_a_list_that_is_refused_gives_no_partial_fleet(plane, hub):
    result = hub.fleet("-o", "json", account=plane.account(MAY_LIST[:1]))
    assert (result.returncode, result.stdout) == (1, "")
    assert "cannot list manifestworks" in result.stderr
    assert "forbidden" in result.stderr


def test_every_page_is_read_and_an_expired_list_starts_over(hub, proxy):
    def two_at_a_time(proxy, request):
        request.path = request.path.replace("limit=500", "limit=2")
        faults.relay(proxy, request)

    expired = proxy.inject("managedclusters.*continue=", faults.refuse(410, "Expired", "too old"))
    proxy.choose = lambda line: two_at_a_time
    found = json.loads(hub.fleet("-o", "json", via=proxy).stdout)
    assert (len(expired.hits), found["counts"]) == (1, {"Failed": 1, "Unknown": 2, "Succeeded": 2})


@pytest.fixture
def empty_hub(plane, hub):
    return StagedFleet(plane)


def test_an_image_that_is_not_mirrored_fires_until_talm_finishes_the_site(api, empty_hub):
    site = empty_hub.add("a", {"available": "False", "job": job(active=1, ready=0)})
    assert empty_hub.fleet("--stuck-for", "1h").returncode == 0
    alert = empty_hub.fleet("--stuck-for", "0s")
    assert alert.returncode == 1
    assert "Unknown, PodNotStarted: 1 site" in alert.stdout
    assert "Next step: Check that the Job's image is in the site's mirror" in alert.stdout
    api.patch(managed_cluster(site), {"metadata": {"labels": {"ztp-done": ""}}})
    eventually(lambda: empty_hub.site(site)["standing"] == "FinishedByTalm")
    assert empty_hub.fleet("--stuck-for", "0s").returncode == 0


def test_a_reinstall_that_keeps_the_managedcluster_voids_its_result_and_its_label(api, empty_hub):
    site = empty_hub.add("a", SUCCEEDED, labels={"ztp-done": ""})
    assert empty_hub.site(site)["standing"] == "Finished"
    first_install = timestamp()
    eventually(lambda: timestamp() > first_install)  # The hub's times are whole seconds.
    api.create(cluster_deployment(site))
    eventually(lambda: empty_hub.site(site)["reason"] == "Reinstalled")
    api.set_status(work(site), work(site, **FAILED)["status"])
    eventually(lambda: empty_hub.site(site)["standing"] == "InTrouble")


def test_a_role_that_may_not_list_clusterdeployments_still_gets_the_fleet(plane, hub):
    result = hub.fleet(selector="=good", account=plane.account(MAY_LIST[:2]))
    assert result.returncode == 0
    assert "a reinstalled site may show its old result" in result.stderr


def test_one_site_with_its_next_step(hub):
    result = hub.fleet("--site", f"{hub.label}-bad")
    assert result.returncode == 1
    assert "Reason:        CatalogUnavailable" in result.stdout
    assert "Next step:     Check that the CatalogSource exists" in result.stdout
    assert hub.fleet("--site", f"{hub.label}-good").returncode == 0


def test_a_mistyped_site_does_not_pass_for_a_healthy_one(hub):
    result = hub.fleet("--site", "nowhere", "--stuck-for", "30m")
    assert (result.returncode, result.stdout) == (1, "")
    assert "the hub has no site nowhere" in result.stderr


def test_each_site_on_talms_route_gets_a_manifestwork_that_kubectl_applies(plane, empty_hub):
    assert "no sites that match" in empty_hub.fleet("--print-manifestwork").stderr
    empty_hub.add("full", labels={"accelerated-ztp": "full"})
    empty_hub.add("partial", labels={"accelerated-ztp": "partial"})
    empty_hub.add("plain")
    printed = empty_hub.fleet("--print-manifestwork").stdout
    assert plane.kubectl("apply", "-f", "-", stdin=printed.encode()).returncode == 0
    sites = json.loads(empty_hub.fleet("-o", "json").stdout)["sites"]
    assert [site["reason"] for site in sites] == ["NotReported", "NotReported", "NoManifestWork"]
