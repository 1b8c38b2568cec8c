"""Dependencies between Policies become the order of the Job's waves."""

import json
import random

import pytest

from tests.lab import installer
from tests.lab import objects as o
from tests.lab.stand_ins.install import Install
from tests.tools.bundles import Repository, bundle
from tests.tools.policies import (
    cluster_instance,
    configuration,
    dependency,
    entry,
    placed,
    policy,
    policy_set,
)
from tests.tools.test_policies import clean, unwrap
from ztp_apply.payload.findings import Level

EXCLUDE = "ztp-apply/exclude"
READY = {"phase": "Ready"}


def step(name, *needs, objects=(), **fields):
    """Return a Policy that ACM enforces. It has a ConfigMap of its own name, unless it is given objects."""
    fields = {"wave": None, "remediationAction": "enforce"} | fields
    dependencies = [dependency(need) if isinstance(need, str) else need for need in needs]
    return policy(
        *(objects or [o.configmap(name, "default")]), name=name, dependencies=dependencies, **fields
    )


def waved(name, wave, *needs, **fields):
    return step(name, *needs, wave=str(wave), remediationAction="inform", **fields)


def report(name, *objects):
    return step(name, objects=objects, remediationAction="inform")


def waves_of(*objects):
    return {manifest.name: manifest.wave for manifest in clean(*objects)}


@pytest.mark.parametrize(
    ("policies", "waves"),
    [
        ([step("b", "a"), step("a")], {"a": 0, "b": 1}),
        ([step("a", wave="2"), step("b", "a", wave="1")], {"a": 0, "b": 1}),
        ([step("a"), step("b", "a"), step("c", "a"), step("d", "b", "c")], {"a": 0, "b": 1, "c": 1, "d": 2}),
        ([waved("a", 1), waved("b", 10, "a")], {"a": 1, "b": 10}),
        ([waved("a", 1), waved("b", 1, "a"), waved("c", 2), waved("d", 9)], {"a": 1, "b": 2, "c": 3, "d": 9}),
        ([waved("a", 5), step("b", "a"), waved("c", 10, "b")], {"a": 5, "b": 6, "c": 10}),
        ([step("du-4.20"), step("b", "hub.du-4.20")], {"du-4.20": 0, "b": 1}),
        ([step("du-4.20"), step("b", dependency("du-4.20", namespace="hub"))], {"du-4.20": 0, "b": 1}),
        ([step("a"), step("b", dependency("a-config", "ConfigurationPolicy"))], {"a": 0, "b": 1}),
        (
            [step("a"), step("b", "a"), policy_set("s", "a", "b"), step("c", dependency("s", "PolicySet"))],
            {"a": 0, "b": 1, "c": 2},
        ),
        ([step("a"), step("b", "a", objects=[configuration()]), step("c", "b")], {"a": 0, "c": 1}),
    ],
)
def test_an_object_comes_after_all_that_it_depends_on(policies, waves):
    assert waves_of(*policies) == waves


def test_the_templates_of_one_policy_are_ordered_by_their_extra_dependencies():
    ordered = step("p", objects=[configuration(o.configmap(name, "default"), name=name) for name in "ba"])
    ordered["spec"]["policy-templates"][0]["extraDependencies"] = [dependency("a", "ConfigurationPolicy")]
    assert waves_of(ordered) == {"a": 0, "b": 1}


def test_a_sites_copies_depend_on_each_other_by_their_full_names():
    labels = {"policy.open-cluster-management.io/cluster-name": "du-1"}
    copies = [step("root.b", "root.a", labels=labels), step("root.a", labels=labels)]
    assert waves_of(*copies) == {"root.a": 0, "root.b": 1}


def test_a_status_is_awaited_before_what_depends_on_it_and_not_in_the_last_wave():
    new = o.catalog_source("new") | {"status": READY}
    old = entry(o.catalog_source("old"), "mustnothave")
    manifests = clean(step("a", objects=[new]), step("b", "a", objects=[old]), waved("last", 100))
    steps = [(manifest.name, manifest.wave, manifest.options.wait) for manifest in manifests]
    assert steps == [("new", 0, "status"), ("old", 1, "none"), ("last", 100, "none")]


def test_a_policy_that_only_reports_is_awaited_if_another_depends_on_it():
    gate = report("gate", o.obj("config.openshift.io/v1", "ClusterOperator", "dns", status=READY))
    awaited, written = clean(gate, step("b", "gate"))
    assert (awaited.options.on_missing, awaited.options.on_existing) == ("wait", "keep")
    assert (awaited.wave, written.wave) == (0, 1)


def test_an_operator_that_comes_later_by_a_dependency_holds_up_nothing():
    first = step("a", objects=[o.subscription("one", "ns"), o.widget("a.b", "w", "ns")])
    second = step("b", "a", objects=[o.subscription("two", "ns")])
    assert waves_of(first, second) == {"one": 0, "w": 0, "two": 1}


def test_a_policy_with_no_dependency_still_waits_for_its_namespace():
    late = step("b", "a", objects=[o.namespace("ns")])
    assert waves_of(step("a"), late, step("c", objects=[o.configmap("c", "ns")])) == {"a": 0, "ns": 1, "c": 1}


def test_a_plain_manifest_keeps_its_place_among_waves_that_move_up():
    plain = o.configmap("plain", "default", annotations={"ztp-apply/wave": "2"})
    policies = [waved("a", 1), waved("b", 1, "a"), waved("c", 3)]
    assert waves_of(plain, *policies) == {"a": 1, "b": 2, "plain": 3, "c": 4}


@pytest.mark.parametrize(
    ("policies", "words"),
    [
        ([step("a", "b"), step("b", "c"), step("c", "a")], "Policy a -> Policy b -> Policy c -> Policy a"),
        ([step("a", "a")], "a circle: Policy a -> Policy a"),
        ([step("first"), step("b", "frist")], "called hub.frist, so ACM would hold it Pending; did you mean"),
        ([step("du-4.20"), step("b", "du-4.20")], "no enabled Policy called du-4.20"),
        ([step("a", disabled=True), step("b", "a")], "no enabled Policy called hub.a"),
        ([step("a"), step("b", dependency("a", compliance="NonCompliant"))], "compliance: Compliant"),
        ([step("a"), step("b", dependency("a", apiVersion="v1"))], "only with apiVersion"),
        ([step("b", dependency("s", "PolicySet"))], "PolicySet s, which is not in the input"),
        ([waved("a", 10), waved("b", 1, "a")], "in wave 1, but depends on Policy a of the later wave 10"),
        ([waved("a", 10), step("m", "a"), waved("b", 1, "m")], "depends on Policy a of the later wave"),
        ([report("a", o.configmap("c", "ns")), step("b", "a")], "only reports on ConfigMap ns/c"),
        ([policy(o.namespace("ns"), dependencies="a")], "dependencies must be a list"),
    ],
)
def test_a_dependency_that_cannot_be_met_is_an_error_that_says_which(policies, words):
    (error,) = [finding for finding in unwrap(*policies).findings if finding.level is Level.ERROR]
    assert (error.code, words in error.message) == ("PolicyDependency", True), error.message
    assert f'{EXCLUDE}: "true" (under policyAnnotations in a PolicyGenerator)' in error.message


def test_the_dependencies_of_a_policy_that_is_left_out_do_not_matter():
    unneeded = step("r", "absent", remediationAction="inform")
    assert waves_of(step("a"), unneeded, step("x", "x", annotations={EXCLUDE: "true"})) == {"a": 0}


def test_a_job_without_waves_is_refused_as_it_would_lose_the_order(tmp_path):
    (tmp_path / "in.yaml").write_text(o.to_yaml(step("a"), step("b", "a")))
    ran = bundle("--site", "du-1", "--set", "ZTP_WAVES=false", tmp_path)
    assert (ran.code, "[PolicyDependency]" in ran.stderr) == (1, True)


def test_a_policy_set_is_resolved_with_clusters_too(tmp_path):
    policies = [*placed(step("a"), step("b", dependency("s", "PolicySet"))), policy_set("s", "a")]
    repository = Repository(tmp_path).write(policies, [cluster_instance("du-1")])
    waves = json.loads(repository.run("plan", "-ojson").stdout)["waves"]
    assert [[obj["name"] for obj in wave["objects"]] for wave in waves] == [["a"], ["b"]]


def test_the_job_deletes_nothing_before_its_dependency_is_compliant_even_on_a_retry(fresh_plane, tmp_path):
    api = fresh_plane.api
    install = Install(api, [o.crd("a.example.com")])
    old = api.create(o.configmap("old", "default"))
    new = o.widget("a.example.com", "new", "default")
    policies = [
        step("b", "a", objects=[entry(old, "mustnothave")]),
        step("a", objects=[new | {"status": READY}]),
    ]
    (tmp_path / "in.yaml").write_text(o.to_yaml(*policies))
    assert bundle("--directory", tmp_path / "out", tmp_path / "in.yaml").code == 0
    installer.create_files(fresh_plane, tmp_path / "out")
    install.open_gate()
    first = installer.start_job(fresh_plane)
    first.reaches("NotAsDeclared")
    first.kill()
    retry = installer.start_job(fresh_plane)
    retry.logs("NotAsDeclared")
    assert api.get(old)
    api.set_status(api.get(new), READY)
    retry.exits(0)
    assert not api.get(old)


@pytest.mark.parametrize("seed", range(200))
def test_any_graph_with_no_circle_keeps_its_dependencies_and_talms_order(seed):
    """The Policies also need each other's namespaces and operators at random, against their dependencies."""
    rng = random.Random(seed)
    needs = {}
    talm_waves = {}
    policies = []
    for number in range(8):
        name = f"p{number}"
        needs[name] = rng.sample(sorted(needs), min(number, rng.randrange(3)))
        namespace = f"p{rng.randrange(8)}"
        extra = rng.choice([o.subscription(name, namespace), o.widget("a.b", name, namespace, status=READY)])
        objects = [o.namespace(name), extra]
        if rng.random() < 0.4:
            talm_waves[name] = number // 2
            policies.append(waved(name, talm_waves[name], *needs[name], objects=objects))
        else:
            policies.append(step(name, *needs[name], objects=objects))
    rng.shuffle(policies)
    waves = {name: [] for name in needs}
    for manifest in clean(*policies):
        waves[manifest.name].append(manifest.wave)
    assert all(len(own) >= 2 for own in waves.values())
    pairs = [(earlier, name) for name in needs for earlier in needs[name]]
    pairs += [(a, b) for a in talm_waves for b in talm_waves if talm_waves[a] < talm_waves[b]]
    assert [(a, b) for a, b in pairs if max(waves[a]) >= min(waves[b])] == []
