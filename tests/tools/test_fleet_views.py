"""How `ztp-apply fleet` groups and shows sites."""

from tests.tools.site_reports import FAILED, NOW, SUCCEEDED, job, report, stamp
from ztp_apply.tools.fleet.rules import views


def running(name, reason, minutes, **more):
    return report(name, result="Running", reason=reason, since=stamp(minutes), **more)


def test_people_see_the_largest_problem_first_and_a_sites_text_as_text():
    differs = {"warnings": "FieldsDiffer", "firstWarning": "ConfigMap a/b: differs"}
    sites = [
        *(report(f"good-{n}", **SUCCEEDED, seconds=str(600 + 60 * n)) for n in range(9)),
        report("odd", result="Failed", reason="Bad\x1b[2J", message="one\nSucceeded: 9 sites\u202e"),
        running("stuck-0", "Degraded", 5, message="no NIC", object="A a", offline=1),
        running("stuck-1", "Degraded", 95, message="no NIC", object="A a"),
        running("other", "Degraded", -3, object="B b"),
        running("busy", "NotReady", 2),
        running("away", "NotReady", 50, offline=45),
        report("differs", **SUCCEEDED, **differs),
        report("paused", **SUCCEEDED, warnings="PoolPaused"),
        report("rescued", **FAILED, ztp_done=5),
        report("mute"),
        report("old", work_created=None),
    ]
    assert views.fleet_as_lines(sites, NOW) == [
        "20 sites: 2 Failed, 2 Unknown, 5 Running, 11 Succeeded (2 offline)",
        "",
        "IN TROUBLE",
        "Running, Degraded, A a: 2 sites (1 offline), for 5m to 1h35m",
        "  stuck-0: no NIC",
        "  stuck-0 (offline), stuck-1",
        "Failed, Bad\\x1b[2J: 1 site, for 1h40m",
        "  odd: one\\nSucceeded: 9 sites\\u202e",
        "Running, Degraded, B b: 1 site, for 0s",
        "  other",
        "",
        "OFFLINE IN MID-RUN",
        "Running, NotReady: 1 site (1 offline), for 50m",
        "  away (offline)",
        "",
        "NOT HEARD FROM",
        "Unknown, NotReported: 1 site, for 2h",
        "  mute: the site's agent has not reported yet",
        "",
        "ON THEIR WAY",
        "Running, NotReady: 1 site, for 2m",
        "  busy",
        "",
        "FINISHED WITH WARNINGS",
        "Succeeded, FieldsDiffer: 1 site",
        "  differs: ConfigMap a/b: differs",
        "Succeeded, PoolPaused: 1 site",
        "  paused: 2 of 2 done",
        "",
        "FINISHED BY TALM",
        "Failed, CatalogUnavailable: 1 site",
        "  rescued: no catalog",
        "",
        "FINISHED",
        "Succeeded, AllSucceeded: 9 sites; median 14m, slowest 18m (good-8)",
        "  good-0: 2 of 2 done",
        "  good-0, good-1, good-2, good-3, good-4 and 4 more",
        "",
        "NOT TRACKED",
        "Unknown, NoManifestWork: 1 site",
        "  old: it has no ManifestWork ztp-apply-status",
    ]


def test_sites_with_one_fault_share_a_group_whatever_is_their_own():
    def group_sizes(*messages):
        sites = [running(f"du-{chr(97 + n)}", "Degraded", 5, message=text) for n, text in enumerate(messages)]
        headings = [line for line in views.fleet_as_lines(sites, NOW) if line.startswith("Running, ")]
        return [int(heading.split()[2]) for heading in headings]

    assert group_sizes(
        "plan ns/install-bcdfg failed on du-a.example.com: a, b, 10.0.0.1 (3 of 9 done; the rest: 6 Queued)",
        "plan ns/install-x7k2p failed on du-b.example.com: b, a, 10.0.0.2 (4 of 9 done; the rest: 5 Await...",
        "plan ns/install-x7k2p failed on du-c.example.com: no such channel",
    ) == [2, 1]
    assert group_sizes(*"abcdefghijk") == [3] + [1] * 8


def test_one_site_whose_node_never_reboots():
    site = running(
        "du-1",
        "NotAsDeclared",
        42,
        object="MachineConfigPool master",
        message='condition Updated is "False", not "True"',
        progress="36/37",
        job=job(active=1, ready=1, failed=1),
        deployed=150,
        ztp_done=500,
    )
    *facts, next_step = views.site_as_lines(site, NOW)
    assert facts == [
        "Site:          du-1",
        "Standing:      UnderWay",
        "Result:        Running",
        "Reason:        NotAsDeclared",
        "Object:        MachineConfigPool master",
        'Message:       condition Updated is "False", not "True"',
        "Unmoved since: 2027-01-15T07:18:00Z (42m ago)",
        "Progress:      36/37",
        "Job:           ztp-apply is Running, 1 failed pod",
        "Install began: 2027-01-15T05:30:00Z (2h30m ago)",
        "Imported:      2027-01-15T06:00:00Z (2h ago)",
        "Connection:    online since 2027-01-15T06:00:00Z (2h ago)",
        "Last change:   2027-01-15T07:18:00Z (42m ago)",
        "ztp-done:      left over from an earlier install; TALM does not start until the label is removed",
    ]
    assert "machine-config-daemon" in next_step
