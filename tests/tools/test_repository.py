"""From a repository's Policies and clusters to every site's bundle."""

import json
import subprocess

import pytest

from tests.lab import hub
from tests.lab import objects as o
from tests.lab.demo import IMAGE
from tests.lab.job import COMMAND
from tests.lab.stand_ins.profiles import read
from tests.lab.stand_ins.ran_site import declared_in
from tests.tools.bundles import Bundle, Repository, bundle, files_in, reference, run
from tests.tools.policies import cluster_instance, configuration, placed, policy

VLAN = '{{hub fromConfigMap "" "values" (printf "%s-vlan" .ManagedClusterName) hub}}'
VALUES = o.configmap("values", "hub", data={"du-1-vlan": "140", "du-2-vlan": "150"})
NETWORK = o.configmap("network", "default", data={"vlan": VLAN})
POLICIES = [
    o.namespace("hub"),
    VALUES,
    *placed(policy(NETWORK, name="common"), du=""),
    *placed(policy(o.configmap("coast", "default"), name="west"), zone="west"),
]
DU_1, DU_2 = cluster_instance("du-1", {"du": "", "zone": "west"}), cluster_instance("du-2", {"du": ""})


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path).write(POLICIES, [DU_1, DU_2])


def contents(made):
    return {obj["metadata"]["name"]: obj.get("data") for obj in made.payload}


def listed(repository):
    return read(repository.out / "kustomization.yaml")[0]["resources"]


def test_each_site_gets_its_own_policies_and_values_and_nothing_else(repository):
    assert repository.each_site("--feedback").stderr == f"bundled 2 sites in {repository.out}\n"
    assert contents(repository.bundle_of("du-1")) == {"network": {"vlan": "140"}, "coast": {"key": "value"}}
    assert contents(repository.bundle_of("du-2")) == {"network": {"vlan": "150"}}
    assert listed(repository) == ["du-1.yaml", "du-2.yaml"]
    printed = repository.run("bundle", "--site", "du-2", "--feedback").stdout
    assert printed == (repository.out / "du-2.yaml").read_bytes()


def test_kustomize_builds_the_folder(repository, plane):
    repository.each_site()
    built = o.from_yaml(plane.kubectl("kustomize", repository.out).stdout)
    assert [obj["metadata"]["name"] for obj in built] == ["du-1-ztp-apply", "du-2-ztp-apply"]


def test_a_directory_needs_one_cluster(repository):
    assert "pick one with --site" in repository.run("bundle", "--directory", repository.out).stderr
    assert "did you mean du-1?" in repository.run("bundle", "--site", "du-11").stderr
    assert repository.run("bundle", "--directory", repository.out, "--site", "du-2").code == 0
    assert contents(Bundle(files_in(repository.out))) == {"network": {"vlan": "150"}}


def test_a_site_with_an_error_keeps_its_file(repository):
    repository.write([*POLICIES], [DU_1, DU_2]).each_site()
    before = files_in(repository.out)
    (repository.out / "mine.yaml").write_text("mine")
    values = VALUES | {"data": {"du-3-vlan": "160"}}
    clusters = [DU_1, *(cluster_instance(f"du-{n}", {"du": ""}) for n in (3, 4))]
    ran = repository.write([values, *POLICIES[2:]], clusters).each_site("--prune")
    error, summary = ran.stderr.splitlines()
    assert '"du-1-vlan" is not in ConfigMap hub/values' in error
    assert error.endswith("(2 sites: du-1, du-4) [TemplateValueMissing]")
    assert (ran.code, summary.endswith("for their findings: du-1, du-4")) == (1, True)
    assert sorted(files_in(repository.out)) == ["du-1.yaml", "du-3.yaml", "kustomization.yaml", "mine.yaml"]
    assert files_in(repository.out)["du-1.yaml"] == before["du-1.yaml"]
    assert listed(repository) == ["du-1.yaml", "du-3.yaml"]


@pytest.mark.parametrize("name", ["du-2.yaml", "kustomization.yaml"])
def test_a_file_of_the_users_is_in_the_way(repository, name):
    repository.out.mkdir()
    (repository.out / name).write_text("mine")
    assert f"has {name}, which bundle did not write" in repository.each_site().stderr
    assert files_in(repository.out) == {name: "mine"}


def test_a_broken_file_of_clusters_writes_and_removes_nothing(repository):
    repository.each_site()
    before = files_in(repository.out)
    (repository.write(clusters=[DU_1]).clusters / "du-2.yaml").write_text("a: [")
    ran = repository.each_site()
    assert (ran.code, "du-2.yaml:1: error" in ran.stderr, files_in(repository.out)) == (1, True, before)


def test_bundles_may_live_among_the_clusters_but_not_among_the_policies(repository):
    repository.out = repository.clusters / "bundles"
    assert (repository.each_site().code, repository.each_site().code) == (0, 0)
    repository.out = repository.policies / "bundles"
    assert "is within the input" in repository.each_site().stderr


def test_an_exclude_that_matches_in_no_site_is_a_warning(repository):
    ran = repository.each_site("--exclude", "ConfigMap/cost")
    assert ("did you mean ConfigMap/coast?" in ran.stderr, ran.code) == (True, 0)
    assert repository.each_site("--exclude", "ConfigMap/coast").code == 0
    assert list(contents(repository.bundle_of("du-1"))) == ["network"]
    assert repository.run("bundle", "--site", "du-2", "--exclude", "ConfigMap/coast").code == 0


@pytest.mark.parametrize(
    ("cluster", "level", "code"),
    [
        (cluster_instance("du-2", {"core": ""}), "error", "NotPlaced"),
        (cluster_instance("du-2", {"du": True}), "error", "BadCluster"),
        (cluster_instance("du-2", {"du": None}), "error", "BadCluster"),
        (cluster_instance("du-2", {"du": ""}, installConfigOverrides="{"), "error", "BadCluster"),
    ],
)
def test_check_covers_every_cluster(repository, cluster, level, code):
    (found,) = repository.write(clusters=[DU_1, cluster]).findings()
    assert (found["level"], found["code"], found["sites"]) == (level, code, ["du-2"])
    assert repository.findings("--site", "du-1") == []


def test_a_finding_about_each_cluster_is_said_once(repository):
    clusters = [cluster_instance(f"s{n}", {"zone": "east"}) for n in range(5)]
    lines = repository.write(clusters=clusters).each_site().stderr.splitlines()
    (line,) = [line for line in lines if "[NotPlaced]" in line]
    assert line.endswith("(5 sites: s0, s1, s2 and 2 more) [NotPlaced]")


def test_a_managed_cluster_adds_to_its_cluster_instance(repository):
    identity = o.configmap(
        "id", "default", data={"id": '{{hub index .ManagedClusterLabels "clusterID" hub}}'}
    )
    repository.write(placed(policy(identity), du=""), [DU_2])
    assert "--exclude ConfigMap/default/id" in repository.each_site().stderr
    repository.write(clusters=[DU_2, hub.managed_cluster("du-2", labels={"clusterID": "abc"})]).each_site()
    assert contents(repository.bundle_of("du-2")) == {"id": {"id": "abc"}}


@pytest.mark.parametrize(
    "value",
    ['{{hub fromSecret "" "login" "password" hub}}', '{{ fromClusterClaim "id" }}', "{{hub now hub}}"],
)
def test_the_flag_in_an_error_leaves_the_object_to_acm(repository, value):
    bad = o.configmap("bad", "default", data={"a": value})
    ran = repository.write([VALUES, *placed(policy(NETWORK, bad))]).each_site()
    assert (ran.code, "--exclude ConfigMap/default/bad (2 sites" in ran.stderr) == (1, True)
    assert repository.each_site("--exclude", "ConfigMap/default/bad").code == 0
    assert list(contents(repository.bundle_of("du-1"))) == ["network"]


def test_a_raw_template_makes_several_objects(repository):
    raw = """{{hub range $key, $vlan := (lookup "v1" "ConfigMap" "" "values").data hub}}
- complianceType: musthave
  objectDefinition:
    apiVersion: v1
    kind: ConfigMap
    metadata: {name: "{{hub $key hub}}", namespace: default}
    data: {vlan: "{{hub $vlan hub}}"}
{{hub end hub}}
"""
    repository.write([VALUES, *placed(policy(configuration(**{"object-templates-raw": raw})))]).each_site()
    made = contents(repository.bundle_of("du-1"))
    assert made == {"du-1-vlan": {"vlan": "140"}, "du-2-vlan": {"vlan": "150"}}


def test_a_secret_beside_the_policies_does_not_ship(repository):
    secret = o.obj("v1", "Secret", "login", "hub", stringData={"password": "hunter2-hunter2"})
    ran = repository.write([*POLICIES, secret]).each_site()
    assert (ran.code, "[HubObject]" in ran.stderr) == (0, True)
    assert "hunter2" not in json.dumps(files_in(repository.out)) + ran.stderr


def essence(obj):
    """All but the Job's instructions."""
    metadata = dict(obj["metadata"])
    annotations = metadata.pop("annotations", {})
    kept = {k: v for k, v in annotations.items() if not k.startswith(("ztp-apply/", "ran.openshift.io/ztp"))}
    return json.dumps(obj | {"metadata": metadata, "annotations": kept}, sort_keys=True)


def test_the_ran_reference_gives_what_acms_hub_gives(shared_data, tmp_path):
    assert bundle("--each-site", tmp_path, *reference(shared_data)).code == 0
    for path in (shared_data / "repos/ran/expected").iterdir():
        made = Bundle(read(tmp_path / path.name)[0]["data"])
        excluded = ("cluster-monitoring-config", "fec-config")
        expected = [obj for obj in declared_in(read(path)) if obj["metadata"].get("name") not in excluded]
        shipped = [*made.objects[4:-1], *made.payload]
        assert len(shipped) == len(expected)
        assert set(map(essence, expected)) - set(map(essence, shipped)) <= {
            essence(obj) for obj in expected if obj["metadata"].get("name") == "collect-profiles-config"
        }


def test_the_published_values_lack_keys_that_acm_would_pass_over(shared_data):
    folder = shared_data / "repos/ran"
    paths = [folder / "clusters.yaml", folder / "policies.yaml", folder / "values.published.yaml"]
    printed = run("check", "--clusters", *paths).stdout.decode()
    assert '"zone-1-cluster-log-fwd-outputs-url" is not in ConfigMap' in printed


def test_the_core_reference_bundles(shared_data, tmp_path):
    assert (
        bundle(
            "--each-site",
            tmp_path,
            "--site=example-standard",
            "--allow-secrets",
            *reference(shared_data, "core"),
        ).code
        == 0
    )
    assert "ClusterVersion" not in [
        obj["kind"] for obj in Bundle(read(tmp_path / "example-standard.yaml")[0]["data"]).payload
    ]


@pytest.mark.parametrize(
    ("change", "level", "code"),
    [
        ({"kind": "ClusterInstanse"}, "error", "BadCluster"),
        ({"kind": "Clusterinstance"}, "error", "BadCluster"),
        ({"apiVersion": "v1alpha1"}, "error", "BadCluster"),
        ({"apiVersion": "ran.openshift.io/v1", "kind": "SiteConfig"}, "warning", "NotRendered"),
    ],
)
def test_a_cluster_that_cannot_be_read_as_one_is_not_lost_in_silence(repository, change, level, code):
    (found,) = repository.write(clusters=[DU_1, DU_2 | change]).findings()
    assert (found["level"], found["code"]) == (level, code)


def test_the_hub_itself_is_no_site(repository):
    assert repository.write(clusters=[DU_1, hub.managed_cluster("local-cluster")]).each_site().code == 0
    assert listed(repository) == ["du-1.yaml"]


def test_a_wait_for_an_excluded_object_is_a_warning(repository):
    anyone = o.obj("v1", "ConfigMap", "", "default", data={"vlan": "140"})
    del anyone["metadata"]["name"]
    repository.write([VALUES, *placed(policy(NETWORK, anyone, o.namespace("other")))])
    excluded = ["--exclude", "ConfigMap/network"]
    (warning,) = (found for found in repository.findings(*excluded) if found["level"] != "note")
    assert warning["message"].endswith("add --exclude ConfigMap/")
    assert repository.run("check", "--strict", *excluded, "--exclude", "ConfigMap/").code == 0


def test_check_says_what_bundle_would(repository):
    secret = o.obj("v1", "Secret", "login", "default", stringData={"password": "hunter2-hunter2"})
    found = repository.write(placed(policy(secret))).findings("--exclude", "Namespace/ztp-profile")
    assert sorted((each["level"], each["code"]) for each in found) == [
        ("note", "Excluded"),
        ("warning", "SecretInBundle"),
    ]


def test_waves_that_the_job_would_ignore_are_a_warning(tmp_path):
    waves = (o.configmap(f"c{n}", "default", annotations={"ztp-apply/wave": f"{n}"}) for n in (1, 2))
    (path := tmp_path / "site.yaml").write_text(o.to_yaml(*waves))
    assert "add --set ZTP_WAVES=true [WaveOrder]" in run("plan", path).stderr
    assert run("plan", "--set", "ZTP_WAVES=true", path).stderr == ""


def test_a_wait_for_an_excluded_object_is_a_warning_only_in_the_sites_that_lose_it(repository):
    any_widget = o.obj("a.b/v1", "Widget", None, "ns", status={"phase": "Ready"})
    west = placed(policy(o.widget("a.b", "w", "ns"), name="west"), zone="west")
    repository.write([*placed(policy(any_widget, name="common"), du=""), *west])
    said = repository.each_site("--exclude=Widget/w").stderr
    (line,) = (line for line in said.splitlines() if "may wait in vain" in line)
    assert "(site du-1)" in line


@pytest.mark.parametrize(
    ("key", "flags", "is_clash"),
    [
        ("ztp-apply-90-job.yaml", [], True),
        ("ztp-apply-30-payload.yaml", [], True),
        ("ztp-apply-00-namespace.yaml", [], True),
        ("ztp-apply-00-namespace.yaml", ["--exclude=Namespace/ztp-profile"], False),
        ("ztp-apply-50-mine.yaml", [], False),
    ],
)
def test_the_sites_own_extra_manifests_may_not_have_a_file_name_of_the_bundle(
    repository, key, flags, is_clash
):
    refs = [{"name": "own"}, {"name": "du-2-ztp-apply"}]
    own = o.configmap("own", "du-2", data={key: o.to_yaml(o.namespace("mine"))})
    repository.write(clusters=[cluster_instance("du-2", {"du": ""}, extraManifestsRefs=refs), own])
    errors = [found["code"] for found in repository.findings(*flags) if found["level"] == "error"]
    assert (errors, repository.each_site(*flags).code) == ((["Duplicate"], 1) if is_clash else ([], 0))


def test_a_site_may_not_take_talms_route_as_well(repository):
    refs = [{"name": "du-2-aztp"}, {"name": "du-2-ztp-apply"}]
    repository.write(clusters=[cluster_instance("du-2", {"du": ""}, extraManifestsRefs=refs)])
    errors = [found["code"] for found in repository.findings() if found["level"] == "error"]
    assert (errors, repository.each_site().code) == (["Duplicate"], 1)


def test_a_site_gets_the_same_in_a_fleet_as_in_a_process_of_its_own(repository):
    """Sites share work, so these have values that are equal in Python, or are bad in only some."""
    values = {"s1": "1", "s2": "true", "s3": '"1"', "s4": "1", "s5": "true"}
    value = '{{hub fromConfigMap "" "values" .ManagedClusterName | toLiteral hub}}'
    widget = o.widget("a.b", "w", "default", spec={"value": value})
    labelled = o.configmap("labelled", "default", labels={"site": "a-{{hub .ManagedClusterLabels.tag hub}}"})
    clusters = [cluster_instance(name, {"tag": "" if name > "s3" else "good"}) for name in values]
    repository.write([o.configmap("values", "hub", data=values), *placed(policy(widget, labelled))], clusters)
    assert "(2 sites: s4, s5) [InvalidLabel]" in repository.each_site().stderr
    for name in ("s1", "s2", "s3"):
        places = ["--clusters", repository.clusters, repository.policies]
        alone = subprocess.run(
            [*COMMAND, "bundle", "--image", IMAGE, "--site", name, *places], capture_output=True
        )
        assert alone.stdout == (repository.out / f"{name}.yaml").read_bytes()
