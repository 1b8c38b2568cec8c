"""What `bundle --each-site` adds to a folder, leaves and removes, over the life of a fleet."""

import fcntl
import json
import os
import pty
import signal
import subprocess

import pytest

from tests.lab import hub
from tests.lab import objects as o
from tests.lab.demo import IMAGE
from tests.lab.job import COMMAND
from tests.lab.stand_ins.profiles import read
from tests.lab.waiting import eventually
from tests.tools.bundles import Repository, files_in
from tests.tools.policies import cluster_instance, placed, policy
from ztp_apply.payload import limits

BY_TAG = ("--image", "registry.example.com/ztp-apply:1")


def policies(text="a"):
    return placed(policy(o.configmap("common", "default", data={"text": text})), du="")


def site(name, **spec):
    return cluster_instance(name, {"du": ""}, **spec)


def installed(name, **spec):
    """A site that was installed with no bundle."""
    return site(name, **{"extraManifestsRefs": [{"name": "its-own"}], **spec})


def listed(repository):
    return read(repository.out / "kustomization.yaml")[0]["resources"]


def command(repository):
    places = ["--clusters", repository.clusters, "--each-site", repository.out, repository.policies]
    return [*COMMAND, "bundle", "--image", IMAGE, *places]


@pytest.fixture
def empty(tmp_path):
    return Repository(tmp_path).write(policies(), [site("du-1"), site("du-2")])


@pytest.fixture
def bundled(empty):
    assert empty.each_site().code == 0
    return empty


def test_an_installed_fleet_gets_one_note_and_a_folder_that_kustomize_builds(empty, plane):
    faulty = [
        cluster_instance("unplaced", extraManifestsRefs=[]),
        cluster_instance("bad-label", {"du": True}, extraManifestsRefs=None),
        installed("bad-overrides", installConfigOverrides="{"),
        installed("Bad_Name"),
    ]
    ran = empty.write(clusters=[installed("old"), *faulty]).each_site("--strict", "--prune")
    note, _ = ran.stderr.splitlines()
    assert (ran.code, ran.stdout, listed(empty)) == (0, b"add kustomization.yaml\n", [])
    assert "note: no bundle for 4 ClusterInstances" in note
    assert plane.kubectl("kustomize", empty.out).returncode == 0
    assert empty.run("check", "--strict").code == 0


def test_a_site_that_names_no_bundle_gets_one_on_request(empty):
    ran = empty.write(clusters=[site("du-1"), installed("old")]).each_site("--site", "old")
    assert (ran.code, listed(empty), "warning: spec.extraManifestsRefs lacks" in ran.stderr) == (
        0,
        ["old.yaml"],
        True,
    )
    assert empty.run("bundle", "--site", "old").stdout == (empty.out / "old.yaml").read_bytes()


def test_a_managed_cluster_cannot_name_a_bundle_and_so_gets_one(empty):
    imported = [hub.managed_cluster(name, labels={"du": ""}) for name in ("alone", "old")]
    empty.write(clusters=[*imported, installed("old")]).each_site()
    assert listed(empty) == ["alone.yaml"]


@pytest.mark.parametrize(
    "spec",
    [
        {"extraManifestsRefs": [{"name": "du-2-ztp-aply"}]},
        {"extraManifestsRefs": [{"name": "du-1-ztp-apply"}]},
        {"extraManifestsRefs": ["du-2-ztp-apply"]},
        {"extraManifestsRefs": {"name": "du-2-ztp-apply"}},
        {"extraManifestsRefs": None, "extraManifestRefs": [{"name": "du-2-ztp-apply"}]},
    ],
)
def test_a_slip_in_naming_the_bundle_is_a_warning_and_loses_nothing(bundled, spec):
    ran = bundled.write(clusters=[site("du-1"), site("du-2", **spec)]).each_site("--prune")
    assert "warning: it seems to want a bundle" in ran.stderr
    assert listed(bundled) == ["du-1.yaml", "du-2.yaml"]


@pytest.mark.parametrize("order", [1, -1])
def test_two_copies_that_disagree_on_opting_in_are_an_error(empty, order):
    ran = empty.write(clusters=[site("du-1"), installed("du-1")][::order]).each_site()
    assert (ran.code, "[Duplicate]" in ran.stderr) == (1, True)


@pytest.mark.parametrize(
    "cluster", [installed("du-2"), site("renamed", extraManifestsRefs=[{"name": "du-2-ztp-apply"}])]
)
def test_a_bundle_that_the_hub_may_still_need_is_not_pruned(bundled, cluster):
    assert bundled.write(clusters=[site("du-1"), cluster]).each_site("--prune").code == 0
    assert listed(bundled) == ["du-1.yaml", "du-2.yaml"]


def test_the_bundle_of_an_absent_site_stays_until_it_is_pruned(bundled):
    before = files_in(bundled.out)
    ran = bundled.write(clusters=[site("du-1")]).each_site()
    assert (ran.code, ran.stdout, files_in(bundled.out)) == (0, b"", before)
    assert ran.stderr.endswith("lacks their sites: du-2\n")
    ran = bundled.each_site("--prune", "--check")
    assert (ran.code, ran.stdout, files_in(bundled.out)) == (1, b"remove the bundle (site du-2)\n", before)
    assert bundled.each_site("--prune").code == 0
    assert (list(files_in(bundled.out)), listed(bundled)) == (
        ["du-1.yaml", "kustomization.yaml"],
        ["du-1.yaml"],
    )


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("du-2.yaml", ""),
        ("du-2.yaml", "# nothing yet\n---\n"),
        ("du-2.yaml", "a: ["),
        ("du-2.yaml", "version https://git-lfs.github.com/spec/v1\n"),
        ("du-2.yaml", o.to_yaml(site("du-2")).partition("kind:")[0]),
        ("du-2.yaml", o.to_yaml(site("du-2")).partition("spec:")[0]),
        ("du-2.yaml.orig", o.to_yaml(site("du-2"))),
        ("du-2.yaml", o.to_yaml(site("du-2") | {"kind": "ClusterInstanse"})),
        ("du-2.yaml", o.to_yaml(site("du-2", clusterName="DU 2"))),
        ("du-3.yaml", o.to_yaml(cluster_instance("du-3", {"du": True}))),
    ],
)
def test_nothing_is_pruned_after_a_fault_in_the_clusters(bundled, name, text):
    before = files_in(bundled.out)
    (bundled.write(clusters=[site("du-1")]).clusters / name).write_text(text)
    ran = bundled.each_site("--prune", "--ignore=EmptyFile,SkippedFile,BadCluster")
    assert (ran.code, name in ran.stderr, files_in(bundled.out)) == (1, True, before)


def test_a_bundle_that_the_user_took_over_stays_listed(bundled):
    path = bundled.out / "du-2.yaml"
    path.write_text(path.read_text().partition("\n")[2])
    assert bundled.write(clusters=[site("du-1"), site("du-3")]).each_site("--prune").code == 0
    assert (path.exists(), listed(bundled)) == (True, ["du-1.yaml", "du-2.yaml", "du-3.yaml"])


def test_a_kustomization_with_a_merge_conflict_is_made_anew(bundled):
    path = bundled.out / "kustomization.yaml"
    path.write_text(path.read_text().replace("- du-2.yaml", "<<<<<<< HEAD\n- du-2.yaml\n=======\n>>>>>>> b"))
    assert bundled.each_site("--check").code == 1
    assert bundled.write(clusters=[site("du-1")]).each_site().stdout == b"change kustomization.yaml\n"
    assert listed(bundled) == ["du-1.yaml", "du-2.yaml"]


def test_neither_command_takes_the_folder_of_the_other(bundled, tmp_path):
    before = files_in(bundled.out)
    ran = bundled.run("bundle", "--site", "du-1", "--directory", bundled.out)
    assert (ran.code, "bundle --each-site wrote" in ran.stderr, files_in(bundled.out)) == (1, True, before)
    bundled.out = tmp_path / "openshift"
    bundled.run("bundle", "--site", "du-1", "--directory", bundled.out)
    before = files_in(bundled.out)
    ran = bundled.each_site("--prune")
    assert (ran.code, "bundle --directory wrote" in ran.stderr, files_in(bundled.out)) == (1, True, before)


def test_what_a_killed_run_left_is_hidden_from_git_and_gone_after_the_next(empty):
    empty.write(clusters=[site(f"s{number}") for number in range(2000)])
    with subprocess.Popen(command(empty)) as process:
        eventually(lambda: any(empty.out.glob(".ztp-apply-*/s0.yaml")))
        process.send_signal(signal.SIGKILL)
    (staging,) = empty.out.iterdir()
    assert (staging / ".gitignore").read_text() == "*\n"
    (mine := empty.out / ".ztp-apply-settings").mkdir()
    (mine / "notes.yaml").write_text("mine")
    assert empty.write(clusters=[site("du-1")]).each_site().code == 0
    assert sorted(path.name for path in empty.out.iterdir()) == [mine.name, "du-1.yaml", "kustomization.yaml"]


def test_a_second_run_does_not_disturb_one_that_is_writing(bundled):
    (staging := bundled.out / ".ztp-apply-abcd1234").mkdir()
    descriptor = os.open(bundled.out, os.O_RDONLY)
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    ran = bundled.each_site()
    os.close(descriptor)
    assert (ran.code, "another bundle command is writing" in ran.stderr, staging.exists()) == (1, True, True)


@pytest.mark.parametrize(
    ("flags", "written"),
    [
        (["--site=du-2", "--site=du-3", "--site=du-2"], ["du-2.yaml", "du-3.yaml"]),
        (["--new-only"], ["du-3.yaml", "du-4.yaml"]),
        (["--new-only", "--site=du-2", "--site=du-3"], ["du-3.yaml"]),
    ],
)
def test_part_of_a_fleet_is_redone(bundled, flags, written):
    before = files_in(bundled.out)
    broken = cluster_instance("du-1", {"du": True})
    assert (
        bundled.write(policies("b"), [broken, *(site(f"du-{n}") for n in (2, 3, 4))]).each_site(*flags).code
        == 0
    )
    after = files_in(bundled.out)
    assert [name for name in after if after[name] != before.get(name)] == [*written, "kustomization.yaml"]
    assert listed(bundled) == sorted({"du-1.yaml", "du-2.yaml", *written})


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--each-site=out", "--site=du-1", "--site=du-22"], "did you mean du-2?"),
        (["--each-site=out", "--site=du-1", "--prune"], "--prune is not allowed with --site"),
        (["--each-site=out", "--directory=out"], "not allowed with"),
        (["--each-site=out", "--ignore=ImageByTg"], "did you mean ImageByTag"),
        (["--each-site=/dev/null", "--check"], "not a directory"),
        (["--site=du-1", "--site=du-2"], "repeated only with --each-site"),
        (["--site=du-1", "--check"], "--check needs a folder"),
        (["--site=du-1", "--new-only"], "--new-only needs --each-site"),
        (["--site=du-1", "--directory=out", "--prune"], "--prune needs --each-site"),
    ],
)
def test_flags_that_do_not_fit_are_refused(empty, monkeypatch, flags, words):
    monkeypatch.chdir(empty.out.parent)
    ran = empty.run("bundle", *flags)
    assert (ran.code, words in ran.stderr, ran.stdout, empty.out.exists()) == (1, True, b"", False)


@pytest.mark.parametrize("target", [["--each-site"], ["--site=du-1", "--directory"]])
def test_check_writes_nothing_and_tells_whether_a_run_would(empty, target):
    def run(*flags):
        return empty.run("bundle", *target, empty.out, *flags)

    assert (run("--check").code, empty.out.exists()) == (1, False)
    assert (run().code, run("--check").code) == (0, 0)
    for path in empty.out.iterdir():  # as Git may check them out
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert run("--check").code == 0
    before = files_in(empty.out)
    empty.write(policies("b"))
    foretold = run("--check")
    assert (foretold.code, files_in(empty.out)) == (1, before)
    assert foretold.stdout.startswith(b"change ConfigMap default/common: data.text")
    assert (run().stdout, run("--check").code) == (foretold.stdout, 0)


@pytest.mark.parametrize("target", ["--each-site={}", "--directory={}", "--site=du-1"])
def test_strict_refuses_a_warning_unless_it_is_ignored(empty, target):
    flags = [*BY_TAG, *{"--site=du-1", target.format(empty.out)}, "--strict"]
    ran = empty.run("bundle", *flags)
    assert (ran.code, "[ImageByTag]" in ran.stderr, ran.stdout, empty.out.exists()) == (1, True, b"", False)
    ran = empty.run("bundle", *flags, "--ignore=ImageByTag")
    assert (ran.code, "ImageByTag" in ran.stderr) == (0, False)


def test_under_strict_a_sites_warning_stops_only_that_site(empty):
    empty.write(clusters=[site("du-1"), installed("old")])
    assert (empty.each_site("--strict", "--site=du-1", "--site=old").code, listed(empty)) == (
        1,
        ["du-1.yaml"],
    )


def test_an_error_cannot_be_ignored_into_a_bundle(empty):
    empty.write(placed(policy(o.configmap("Bad_Name", "default"), o.namespace("good")), du=""))
    ran = empty.each_site("--ignore=InvalidName")
    assert (ran.code, "[InvalidName]" in ran.stderr, listed(empty)) == (1, True, [])
    assert "only warnings and notes" in empty.run("bundle", "--site=du-1", "--ignore=InvalidName").stderr


def test_the_hubs_input_may_pass_the_limits_of_one_site(empty):
    (empty.policies / "large.yaml").write_bytes(
        o.to_yaml(o.namespace("hub")).encode() + b"#" * limits.TOTAL_BYTES
    )
    items = [o.namespace(f"n{number}") for number in range(limits.OBJECTS + 1)]
    (empty.policies / "many.json").write_text(
        json.dumps({"apiVersion": "v1", "kind": "List", "items": items})
    )
    assert empty.each_site().code == 0


@pytest.mark.parametrize("folder", ["policies", "clusters"])
def test_the_hubs_input_has_a_limit_of_its_own(empty, folder):
    (getattr(empty, folder) / "many.yaml").write_bytes(b"---\nkind: A\n" * (limits.HUB.objects + 1))
    ran = empty.each_site()
    assert (ran.code, "the hub's input has more than 250,000 objects" in ran.stderr) == (1, True)


def test_only_a_terminal_gets_progress(empty):
    ours, theirs = pty.openpty()
    subprocess.run(command(empty), stderr=theirs, stdout=subprocess.DEVNULL, check=True)
    os.close(theirs)
    shown = b""
    while not shown.endswith(b"\n"):
        shown += os.read(ours, 4096)
    os.close(ours)
    assert b"site 2 of 2\r\x1b[Kbundled 2 sites" in shown
    assert "site 2 of 2" not in empty.each_site().stderr
