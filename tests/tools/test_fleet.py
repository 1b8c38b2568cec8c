"""`ztp-apply fleet`, with the lab as a hub."""

import json
import subprocess
import time

import pytest

from tests.lab import objects as o
from tests.lab import proxy as faults
from tests.lab.demo import MANIFESTS
from tests.lab.hub import CLUSTER_CRD, WORK_CRD, managed_cluster, work
from tests.lab.job import COMMAND
from tests.lab.stand_ins.profiles import read
from tests.tools.bundles import bundle
from ztp_apply.tools.fleet.rules import views
from ztp_apply.tools.fleet.rules.sites import Report, Result, Site, report_in

SUCCEEDED = {"result": "Succeeded", "reason": "AllSucceeded", "message": "2 of 2 done"}
FAILED = {"result": "Failed", "reason": "CatalogUnavailable", "message": "no catalog"}
OF_AN_OLD_JOB = {"object": "", "since": None, "progress": "", "seconds": None}
MAY_LIST = [
    o.rule("cluster.open-cluster-management.io", "managedclusters", "list"),
    o.rule("work.open-cluster-management.io", "manifestworks", "list"),
]


@pytest.mark.parametrize(
    ("reported", "expected"),
    [
        (work("a", **FAILED), ("Failed", "CatalogUnavailable")),
        (work("a", result="Running"), ("Running", "")),
        (work("a"), ("Unknown", "NotReported")),
        (work("a", reason="AllSucceeded"), ("Unknown", "NotReported")),
        (work("a", result="succeeded"), ("Unknown", "UnknownResult")),
        (work("a", available="False", **SUCCEEDED), ("Unknown", "NoStatus")),
        (
            work("a") | {"status": {"resourceStatus": {"manifests": [7, {"statusFeedback": []}]}}},
            ("Unknown", "NotReported"),
        ),
    ],
)
def test_only_a_reported_success_is_one(reported, expected):
    assert report_in(reported)[:2] == expected


def test_the_states_of_a_real_work_agent(shared_data):
    reports = {path.stem: report_in(*read(path)) for path in (shared_data / "hub-states").glob("*.yaml")}
    assert {state: report[:2] for state, report in reports.items()} == {
        "not-imported": ("Unknown", "NotReported"),
        "no-status-yet": ("Unknown", "NoStatus"),
        "running": ("Running", "Applying"),
        "failed": ("Failed", "KindNotServed"),
        "succeeded": ("Succeeded", "AllSucceeded"),
    }
    assert reports["succeeded"].message == "Succeeded: 2 of 2 done (2 created)"


NOW = 7200


def site(name, result, reason, message="", minutes=None, online=True, **more):
    since = None if minutes is None else time.strftime("%FT%TZ", time.gmtime(NOW - 60 * minutes))
    return Site(name, Report(Result(result), reason, message, since=since, **more), online)


def test_people_see_the_largest_problem_first_and_a_sites_text_as_text():
    sites = [site(f"good-{n}", "Succeeded", "AllSucceeded", seconds=600 + 60 * n) for n in range(9)]
    sites += [site("odd", "Failed", "Bad\x1b[2J", "one\nSucceeded: 9 sites\u202e")]
    sites += [
        site(f"stuck-{n}", "Running", "Degraded", "no NIC", 5 + 90 * n, n > 0, object="A a") for n in (0, 1)
    ]
    sites += [
        site("other", "Running", "Degraded", minutes=-3, object="B b"),
        site("busy", "Running", "NotReady"),
    ]
    assert views.as_lines(sites, NOW) == [
        "14 sites: 1 Failed, 4 Running, 9 Succeeded (1 offline)",
        "",
        "IN TROUBLE",
        "Running, Degraded, A a: 2 sites (1 offline), for 5m to 1h35m",
        "  stuck-0: no NIC",
        "  stuck-0 (offline), stuck-1",
        "Failed, Bad\\x1b[2J: 1 site",
        "  odd: one\\nSucceeded: 9 sites\\u202e",
        "Running, Degraded, B b: 1 site, for 0s",
        "  other",
        "",
        "ON THEIR WAY",
        "Running, NotReady: 1 site",
        "  busy",
        "",
        "FINISHED",
        "Succeeded, AllSucceeded: 9 sites; median 14m, slowest 18m (good-8)",
        "  good-0, good-1, good-2, good-3, good-4 and 4 more",
    ]


@pytest.mark.parametrize(
    ("result", "minutes", "is_stuck"),
    [
        ("Failed", 0, True),
        ("Running", 30, True),
        ("Running", 29, False),
        ("Running", None, False),
        ("Succeeded", 99, False),
    ],
)
def test_stuck_is_failed_or_unmoved_for_that_long(result, minutes, is_stuck):
    assert site("a", result, "NotReady", minutes=minutes).is_stuck(1800, NOW) == is_stuck


def feedback(*arguments):
    ran = bundle("--site", "du-1", "--feedback", MANIFESTS / "examples/payload.yaml", *arguments)
    return o.from_yaml(ran.stdout)[1]


def test_the_manifestwork_only_reads_the_status_that_the_job_writes():
    printed = feedback("--set", "ZTP_STATUS_CONFIGMAP=result", "--set", "CONFIGMAP_NAMESPACE=day-one")
    (configuration,), (manifest,) = (
        printed["spec"]["manifestConfigs"],
        printed["spec"]["workload"]["manifests"],
    )
    assert printed["metadata"] == {"name": "ztp-apply-status", "namespace": "du-1"}
    assert manifest == o.obj("v1", "ConfigMap", "result", "day-one")
    assert (
        configuration["resourceIdentifier"] == {"group": "", "resource": "configmaps"} | manifest["metadata"]
    )
    assert configuration["updateStrategy"] == {"type": "ReadOnly"}
    paths = configuration["feedbackRules"][0]["jsonPaths"]
    assert {path["name"]: path["path"] for path in paths} == {
        key: f".data.{key}" for key in FAILED | OF_AN_OLD_JOB
    }


def test_the_published_crd_takes_the_manifestwork_whole(plane, shared_data, ns):
    (crd,) = read(*(shared_data / "crds/hub").iterdir())
    crd["spec"]["group"] = group = f"{ns}.example.com"  # beside the lab's own
    plane.api.create(crd | {"metadata": {"name": f"manifestworks.{group}"}})
    printed = feedback() | {"apiVersion": f"{group}/v1", "metadata": {"name": "w", "namespace": ns}}
    assert plane.api.create(printed)  # an apply, which refuses an unknown field


class Hub:
    def __init__(self, plane):
        self.plane, self.label, self.account = plane, o.unique("fleet"), plane.account(MAY_LIST)

    def add(self, name, reported=None, available="True", labels=None):
        site = f"{self.label}-{name}"
        self.plane.api.create(managed_cluster(site, available, {self.label: name} | (labels or {})))
        self.plane.api.create(o.namespace(site))
        self.plane.api.create(work(site, "another", **SUCCEEDED))
        if reported is not None:
            self.plane.api.create(work(site, **reported))

    def fleet(self, *arguments, selector="", via=None, account=None):
        kubeconfig = self.plane.kubeconfig((account or self.account).token, via and via.url)
        command = [*COMMAND, "fleet", f"--selector={self.label}{selector}", *arguments]
        return subprocess.run(command, env={"KUBECONFIG": str(kubeconfig)}, capture_output=True, text=True)


@pytest.fixture(scope="module")
def hub(plane):
    for crd in (CLUSTER_CRD, WORK_CRD):
        plane.api.ensure(crd)
    hub = Hub(plane)
    hub.add("good", SUCCEEDED)
    hub.add("away", SUCCEEDED, available="Unknown")
    hub.add("bad", FAILED)
    hub.add("new", {}, available="False")
    hub.add("silent")
    hub.add("itself", labels={"local-cluster": "true"})
    return hub


def test_the_whole_fleet_from_two_lists(plane, hub):
    since = plane.audit_position()
    result = hub.fleet("--output", "json")
    found = json.loads(result.stdout)
    sites = {site.pop("name").removeprefix(f"{hub.label}-"): site for site in found["sites"]}
    assert (result.returncode, found["counts"]) == (1, {"Failed": 1, "Unknown": 2, "Succeeded": 2})
    assert list(sites) == ["away", "bad", "good", "new", "silent"]
    assert (sites["away"], sites["bad"]) == (
        SUCCEEDED | OF_AN_OLD_JOB | {"online": False},
        FAILED | OF_AN_OLD_JOB | {"online": True},
    )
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
        (" in (good,silent)", "30m", 0, "none of 2 sites has failed"),
        ("", "30", 1, "takes a duration with a unit"),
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


def test_sites_with_one_fault_share_a_group_whatever_is_their_own():
    def groups(*messages):
        sites = [site(f"du-{chr(97 + n)}", "Running", "Degraded", text) for n, text in enumerate(messages)]
        return [
            line.rpartition(": ")[2] for line in views.as_lines(sites, NOW) if line.startswith("Running, ")
        ]

    assert groups(
        "plan ns/install-bcdfg failed on du-a.example.com: a, b, 10.0.0.1 (3 of 9 done; the rest: 6 Queued)",
        "plan ns/install-x7k2p failed on du-b.example.com: b, a, 10.0.0.2 (4 of 9 done; the rest: 5 Await...",
        "plan ns/install-x7k2p failed on du-c.example.com: no such channel",
    ) == ["2 sites", "1 site"]
    assert groups(*"abcdefghijk") == ["3 sites"] + ["1 site"] * 8
