"""The annotation ztp-apply/exclude, and --exclude, leave a Policy or its objects to ACM."""

import json

import pytest

from tests.lab import objects as o
from tests.tools.bundles import Repository, run
from tests.tools.policies import API, binding, cluster_instance, dependency, placed, placement, policy

EXCLUDE = "ztp-apply/exclude"
A, B = (o.configmap(name, "default") for name in "ab")
UPGRADE = o.obj("config.openshift.io/v1", "ClusterVersion", "version", spec={"desiredUpdate": {"a": 1}})
BASE = policy(o.configmap("base", "default"), name="base")


def excluding(value, *objects, **fields):
    return policy(*objects, annotations={EXCLUDE: value}, **fields)


def dependent(name, on):
    return policy(o.configmap(name, "default"), name=name, dependencies=[dependency(on)])


@pytest.fixture(params=["with clusters", "without"])
def plan(request, tmp_path):
    """Return a function that plans Policies beside BASE, and gives the run, its objects and their states."""

    def planned(*policies, flags=()):
        repository = Repository(tmp_path).write(placed(BASE, *policies), [cluster_instance("du-1")])
        if request.param == "without":
            ran = run("plan", "-ojson", repository.policies, *flags)
        else:
            ran = repository.run("plan", "-ojson", *flags)
        result = json.loads(ran.stdout or '{"waves": [], "policies": []}')
        names = [obj["name"] for wave in result["waves"] for obj in wave["objects"] if obj["name"] != "base"]
        return ran, names, [each["state"] for each in result["policies"][1:]]

    return planned


@pytest.mark.parametrize(
    ("value", "names", "state"),
    [
        ("true", [], "left to ACM"),
        ("Policy/p", [], "left to ACM"),
        ("ConfigurationPolicy/p-config", [], "left to ACM"),
        ("ClusterVersion/version", ["a", "b"], "partly bundled"),
        (" configmap/default/a,\nClusterVersion/version, ", ["b"], "partly bundled"),
    ],
)
def test_the_annotation_leaves_all_or_some_to_acm(plan, value, names, state):
    ran, shipped, states = plan(excluding(value, A, B, UPGRADE))
    assert (ran.code, shipped, states) == (0, names, [state])
    assert ("left to ACM" in ran.stderr, "warning" in ran.stderr) == (True, False)


def test_it_concerns_only_its_own_policy(plan):
    _, shipped, _ = plan(excluding("ConfigMap/a", A, B), policy(A, name="q"))
    assert shipped == ["b", "a"]


@pytest.mark.parametrize(
    ("first", "flags", "names", "cause"),
    [
        (excluding("true", A), [], [], "Policy p, which is excluded"),
        (excluding("ConfigMap/a", A, B), [], ["b"], "Policy p, whose ConfigMap default/a is excluded"),
        (excluding("true", o.obj(API, "OperatorPolicy", "x")), [], [], "Policy p, which is excluded"),
        (policy(A), ["--exclude", "Policy/p"], [], "Policy p, which is excluded"),
        (policy(A, B), ["--exclude", "ConfigMap/a"], ["b"], "Policy p, whose ConfigMap default/a"),
    ],
)
def test_what_depends_on_it_is_left_out_too(plan, first, flags, names, cause):
    ran, shipped, states = plan(first, dependent("q", "p"), dependent("r", "q"), flags=flags)
    assert (ran.code, shipped, states[1:]) == (0, names, ["left to ACM"] * 2)
    assert f"note: Policy r: left to ACM: it depends on {cause}" in ran.stderr


@pytest.mark.parametrize(
    ("given", "flags"), [(excluding("ConfigMap/aa", A), []), (policy(A), ["--exclude", "ConfigMap/aa"])]
)
def test_an_exclusion_that_matches_nothing_is_a_warning(plan, given, flags):
    ran, shipped, _ = plan(given, flags=flags)
    (line,) = [line for line in ran.stderr.splitlines() if "warning" in line]
    assert (ran.code, shipped) == (0, ["a"])
    assert "ConfigMap/aa matches nothing; did you mean ConfigMap/a?" in line


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (excluding("yes", A), 'takes "true" in quotes, or KIND/NAME'),
        (excluding("ConfigMap/a ConfigMap/b ConfigMap/c", A), "with commas between"),
        (excluding("ConfigMap/a\nConfigMap/b", A, B), "with commas between"),
        (policy(o.configmap("a", "default", annotations={EXCLUDE: "true"})), "counts only on the Policy"),
    ],
)
def test_an_annotation_that_would_have_no_effect_is_an_error(plan, given, words):
    ran, _, _ = plan(given)
    assert (ran.code, words in ran.stderr) == (1, True)


def test_the_placement_of_a_policy_that_is_acms_need_not_be_decided(tmp_path):
    some = placement(numberOfClusters=1)
    upgrade = excluding("true", UPGRADE)
    objects = [*placed(BASE), upgrade, some, binding(some, upgrade)]
    assert Repository(tmp_path).write(objects, [cluster_instance("du-1")]).each_site().code == 0


def test_a_wait_for_any_object_of_an_excluded_kind_is_a_warning(plan):
    nameless = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"namespace": "default"}}
    ran, _, _ = plan(
        excluding("true", o.workload("Deployment", "web", "default")), policy(nameless, name="q")
    )
    assert "any Deployment in default: the Job may wait in vain" in ran.stderr
