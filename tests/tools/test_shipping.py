"""What a bundle leaves out, reduces or changes, so that it harms neither the Job, the site nor a secret."""

import json

import pytest

from tests.lab import objects as o
from tests.tools.bundles import Bundle, Repository, bundle, files_in, run
from tests.tools.policies import cluster_instance, entry, placed, policy

PASSWORD = "hunter2-hunter2"
SECRET = o.obj("v1", "Secret", "login", "default", stringData={"password": PASSWORD})
LAST_APPLIED = {"kubectl.kubernetes.io/last-applied-configuration": json.dumps(SECRET)}
EMPTIED_SECRET = o.obj("v1", "Secret", "login", "default", LAST_APPLIED)
SETTINGS = o.configmap("settings", "default")
BINDING = o.obj(f"{o.RBAC}/v1", "ClusterRoleBinding", "ztp-apply")
NO_EGRESS = {"podSelector": {}, "policyTypes": ["Egress"]}
OPERATOR_HUB = o.obj(
    "config.openshift.io/v1", "OperatorHub", "cluster", spec={"disableAllDefaultSources": True}
)


def for_the_hub(tmp_path, objects, *arguments):
    (tmp_path / "in.yaml").write_text(o.to_yaml(SETTINGS, *objects))
    ran = bundle("--site", "du-1", tmp_path / "in.yaml", *arguments)
    return ran, Bundle(o.from_yaml(ran.stdout.decode())[0]["data"]) if ran.code == 0 else None


def annotated(obj, **instructions):
    annotations = {f"ztp-apply/{key.replace('_', '-')}": value for key, value in instructions.items()}
    return obj | {"metadata": obj["metadata"] | {"annotations": annotations}}


def names_in(made):
    return [obj["metadata"]["name"] for obj in made.payload]


HARMFUL = {
    "its binding": entry(BINDING, "mustnothave"),
    "its Namespace": entry(o.namespace("ztp-profile"), "mustnothave"),
    "its account": entry(o.obj("v1", "ServiceAccount", "ztp-apply", "ztp-profile"), "mustnothave"),
    "itself": entry(o.obj("batch/v1", "Job", "ztp-apply", "ztp-profile"), "mustnothave"),
    "its payload": entry(o.configmap("ztp-post-provision", "ztp-profile"), "mustnothave"),
    "its role": entry(o.obj(f"{o.RBAC}/v1", "ClusterRole", "cluster-admin"), "mustnothave"),
    "other subjects": entry(BINDING | {"subjects": []}, "mustonlyhave"),
    "a node selector": entry(o.namespace("ztp-profile", annotations={"openshift.io/node-selector": "a=b"})),
    "its own success": entry(o.configmap("ztp-apply-status", "ztp-profile", data={"result": "Succeeded"})),
    "its own end": entry(o.obj("batch/v1", "Job", "ztp-apply", "ztp-profile", status={"succeeded": 1})),
    "a quota": entry(o.obj("v1", "ResourceQuota", "q", "ztp-profile", spec={"hard": {"pods": "0"}})),
    "no egress": entry(o.obj("networking.k8s.io/v1", "NetworkPolicy", "deny", "ztp-profile", spec=NO_EGRESS)),
}


@pytest.mark.parametrize("harm", HARMFUL)
@pytest.mark.parametrize("terms", [{"wave": "5"}, {"wave": None, "remediationAction": "enforce"}])
def test_what_would_disable_the_job_is_left_to_acm(tmp_path, harm, terms):
    ran, made = for_the_hub(tmp_path, [policy(HARMFUL[harm], name="clean-up", **terms)])
    assert names_in(made) == ["settings"]
    assert "note: Policy clean-up: " in next(line for line in ran.stderr.splitlines() if "LeftToACM" in line)


@pytest.mark.parametrize(
    "harmless",
    [
        o.namespace("ztp-profile"),
        o.namespace("ztp-profile", labels={"pod-security.kubernetes.io/enforce": "restricted"}),
        o.configmap("neighbour", "ztp-profile"),
        o.obj("networking.k8s.io/v1", "NetworkPolicy", "deny", "ztp-profile", spec={"podSelector": {}}),
    ],
)
def test_what_does_the_job_no_harm_ships(tmp_path, harmless):
    _, made = for_the_hub(tmp_path, [policy(harmless)])
    assert names_in(made) == ["settings", harmless["metadata"]["name"]]


def test_the_guard_moves_with_the_job(tmp_path):
    deletions = [entry(o.namespace(name), "mustnothave") for name in ("ztp-profile", "elsewhere")]
    _, made = for_the_hub(tmp_path, [policy(*deletions)], "--set", "CONFIGMAP_NAMESPACE=elsewhere")
    assert names_in(made) == ["settings", "ztp-profile"]


def test_a_plain_manifest_that_would_disable_the_job_is_an_error(tmp_path):
    ran, _ = for_the_hub(tmp_path, [annotated(BINDING, on_existing="delete")])
    assert (ran.code, "error: ClusterRoleBinding ztp-apply: the Job cannot run" in ran.stderr) == (1, True)


@pytest.mark.parametrize(
    ("kind", "name", "code"), [("Scheduler", "cluster", 1), ("ImageTagMirrorSet", "old", 0)]
)
def test_a_deletion_that_openshift_never_allows_is_an_error(tmp_path, kind, name, code):
    ran, _ = for_the_hub(
        tmp_path, [policy(entry(o.obj("config.openshift.io/v1", kind, name), "mustnothave"))]
    )
    assert (ran.code, "[NeverDeleted]" in ran.stderr) == (code, bool(code))


@pytest.mark.parametrize("secret", [SECRET, EMPTIED_SECRET])
@pytest.mark.parametrize("wrap", [policy, dict])
def test_a_secrets_values_reach_a_hub_only_if_allowed(tmp_path, secret, wrap):
    ran, _ = for_the_hub(tmp_path, [wrap(secret)])
    assert PASSWORD not in ran.stdout.decode() + ran.stderr
    assert (ran.code, "--allow-secrets [SecretInBundle]" in ran.stderr) == (1, True)
    ran, made = for_the_hub(tmp_path, [wrap(secret)], "--allow-secrets")
    assert (made.carrier["kind"], "warning: Secret default/login" in ran.stderr) == ("Secret", True)
    assert PASSWORD.encode() not in run("plan", "-oyaml", tmp_path / "in.yaml").stdout


def test_each_site_writes_no_secret_unasked(tmp_path):
    repository = Repository(tmp_path).write(placed(policy(SECRET)), [cluster_instance("du-1")])
    assert repository.each_site().code == 1
    assert PASSWORD not in "".join(files_in(repository.out).values())
    assert repository.each_site("--allow-secrets").code == 0
    assert repository.bundle_of("du-1").payload[0]["stringData"] == SECRET["stringData"]


def test_a_secret_without_values_needs_no_leave(tmp_path):
    ran, made = for_the_hub(tmp_path, [o.obj("v1", "Secret", "filled-in-later", "default")])
    assert (made.carrier["kind"], "SecretInBundle" in ran.stderr) == ("ConfigMap", False)


@pytest.mark.parametrize("instruction", [{"on_existing": "delete"}, {"management_state": "Removed"}])
def test_an_object_that_is_only_deleted_ships_as_a_name(tmp_path, instruction):
    ran, made = for_the_hub(tmp_path, [annotated(SECRET, **instruction)])
    assert made.payload[1] == annotated(o.obj("v1", "Secret", "login", "default"), **instruction)
    assert PASSWORD not in ran.stdout.decode()


@pytest.mark.parametrize(
    ("obj", "arguments", "instructions"),
    [
        (OPERATOR_HUB, [], {"on_existing": "extend", "on_missing": "wait"}),
        (OPERATOR_HUB, ["--image-based"], {"on_existing": "extend", "on_missing": "wait"}),
        (annotated(OPERATOR_HUB, on_existing="keep"), [], {"on_existing": "keep"}),
        (OPERATOR_HUB, ["--set", "ZTP_ON_EXISTING=merge"], {"on_missing": "wait"}),
        (OPERATOR_HUB | {"metadata": {"name": "another"}}, [], {}),
    ],
)
def test_a_plain_manifest_for_a_platform_default_is_merged_into_it(tmp_path, obj, arguments, instructions):
    _, made = for_the_hub(tmp_path, [obj], *arguments)
    assert (
        made.payload[1]["metadata"].get("annotations", {})
        == annotated(obj, **instructions)["metadata"]["annotations"]
    )


def test_a_plain_cluster_version_starts_no_upgrade_unasked(tmp_path):
    spec = {"desiredUpdate": {"version": "4.21.0"}}
    ran, _ = for_the_hub(tmp_path, [o.obj("config.openshift.io/v1", "ClusterVersion", "version", spec=spec)])
    assert (ran.code, "would start an upgrade" in ran.stderr) == (1, True)


def test_a_site_of_another_architecture_gets_a_note(tmp_path):
    clusters = [
        cluster_instance(name, cpuArchitecture=arch) for name, arch in (("a", "x86_64"), ("b", "aarch64"))
    ]
    ran = Repository(tmp_path).write(placed(policy(SETTINGS)), clusters).each_site()
    (note,) = [line for line in ran.stderr.splitlines() if "[ImageArchitecture]" in line]
    assert (ran.code, "linux/arm64 (site b)" in note) == (0, True)


def test_the_jobs_pod_is_pinned_to_restricted_v2(tmp_path):
    _, made = for_the_hub(tmp_path, [])
    assert (
        made.job["spec"]["template"]["metadata"]["annotations"]["openshift.io/required-scc"]
        == "restricted-v2"
    )
