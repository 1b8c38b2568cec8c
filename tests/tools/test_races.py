"""Where ACM has no single end state, a bundle changes the odds, so `bundle` stops."""

from collections import Counter

import pytest

from tests.lab import objects as o
from tests.tools.bundles import Repository, bundle, reference, run
from tests.tools.overrides import ENFORCED_ONCE, NOTHING_SHIPS, bundled, gone, settings, waves_in
from tests.tools.policies import cluster_instance, configuration, placed, policy
from tests.tools.talm_model import after_the_job, as_policy, possible_ends, random_site

ONE = settings(a="1")
TWO = settings(a="2")
OWN = settings("own", a="1")
ANY_NAME = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": "default"}}


def after_a_first_wave(*waves, spec=ENFORCED_ONCE):
    """Return an unrelated Policy `w1`, and a Policy `wN` for each further wave N."""
    return [
        policy(configuration(*contents, name=f"c{number}", **spec), name=f"w{number}", wave=str(number))
        for number, contents in enumerate([[settings("first", a="1")], *waves], start=1)
    ]


def lines_with(code, ran):
    return [line for line in ran.stderr.splitlines() if f"[{code}]" in line]


def on_platform(**data):
    return settings(namespace="openshift-config", **data)


SET_BACK = ([ONE], [TWO], [ONE])
RACES = {
    "a value that is set back": SET_BACK,
    "a value that the server may default": ([settings(b="1")], [TWO], [ONE]),
    "objects from two waves": ([ONE], [OWN, TWO], [OWN, ONE]),
    "a recreation": ([ONE], [gone(ONE)], [ONE]),
    "a deletion alone": ([], [ONE], [gone(ONE)]),
    "a deleted Namespace": (
        [o.namespace("apps"), settings(namespace="apps", a="1")],
        [gone(o.namespace("apps")), OWN],
        [settings(namespace="apps", a="1")],
    ),
    "what the platform may have": ([], [on_platform(a="2")], [on_platform(a="1")]),
    "a wait beside the value": ([ONE], [TWO], [ONE, ANY_NAME]),
}
NO_RACES = {
    "an override": ([ONE], [TWO]),
    "three values": ([ONE], [TWO], [settings(a="3")]),
    "a value that is set back, beside an object of its own": ([ONE], [TWO], [ONE, OWN]),
    "a deletion beside an object of its own": ([ONE], [gone(ONE), OWN]),
    "a value that a later wave repeats": ([ONE], [TWO], [TWO]),
    "statuses that differ": [[on_platform(a="1") | {"status": {"phase": phase}}] for phase in "AB"],
}


@pytest.mark.parametrize("case", RACES)
def test_a_policy_that_talm_might_skip_is_refused(tmp_path, case):
    ran, _ = bundled(tmp_path, after_a_first_wave(*RACES[case]))
    (error,) = [
        line
        for line in lines_with("PolicyRace", ran)
        if "w3 (wave 3) may win over Policy w4" in line and "as Policy w4" in line
    ]
    assert (ran.code, ran.stdout) == (1, b"")
    assert all(words in error for words in ("in.yaml:", "error:", "--allow-races"))


def test_a_policy_that_talm_might_not_wait_for_is_refused(tmp_path):
    ran, _ = bundled(tmp_path, after_a_first_wave([on_platform(a="1")], [on_platform(a="2"), OWN]))
    assert (ran.code, "as Policy w2 can be Compliant" in ran.stderr) == (1, True)


@pytest.mark.parametrize("case", NO_RACES)
def test_policies_with_a_single_end_state_get_no_finding(tmp_path, case):
    ran, _ = bundled(tmp_path, after_a_first_wave(*NO_RACES[case]), "--strict")
    assert ran.code == 0, ran.stderr


def test_a_race_ships_with_a_warning_where_the_user_allows_it(tmp_path):
    ran, made = bundled(tmp_path, after_a_first_wave(*SET_BACK), "--allow-races")
    (warning,) = lines_with("PolicyRace", ran)
    assert (waves_in(made), "warning:" in warning) == ([1], True)


@pytest.mark.parametrize("excluded", [["w4"], ["w3", "w4"], ["w2", "w3", "w4"]])
def test_excluded_policies_still_race(tmp_path, excluded):
    exclusions = [f"--exclude=Policy/{name}" for name in excluded]
    ran, _ = bundled(tmp_path, after_a_first_wave(*SET_BACK), *exclusions)
    (error,) = lines_with("PolicyRace", ran)
    assert (ran.code, "in.yaml" in error) == (1, True)


def test_nothing_races_without_a_hub_and_plan_shows_a_site_that_does(tmp_path):
    source = tmp_path / "in.yaml"
    source.write_text(o.to_yaml(*after_a_first_wave(*SET_BACK)))
    assert bundle("--strict", "--directory", tmp_path / "out", source).code == 0
    planned = run("plan", source)
    assert (planned.code, len(lines_with("PolicyRace", planned))) == (0, 1)


def test_a_site_that_comes_to_race_keeps_its_earlier_bundle(tmp_path):
    repository = Repository(tmp_path)
    repository.write(placed(*after_a_first_wave([ONE], [TWO])), [cluster_instance("du-1")])
    assert repository.each_site().code == 0
    earlier = repository.bundle_of("du-1").files
    repository.write(placed(*after_a_first_wave(*SET_BACK)), [cluster_instance("du-1")])
    assert (repository.each_site().code, repository.bundle_of("du-1").files) == (1, earlier)


@pytest.mark.parametrize(
    ("interval", "selector"),
    [
        ({}, {}),
        ({"compliant": "watch"}, {}),
        ({"compliant": "10m", "noncompliant": "10s"}, {}),
        ({"compliant": "never"}, {"include": ["*"]}),
        ({"compliant": "never"}, {"matchLabels": {}}),
        ({"compliant": "never", "noncompliant": "10s"}, {"include": ["default"]}),
    ],
)
@pytest.mark.parametrize("status", [{}, {"status": {"phase": "Ready"}}])
def test_a_policy_that_stays_enforced_against_a_later_one_is_refused(tmp_path, interval, selector, status):
    spec = {"evaluationInterval": interval, "namespaceSelector": selector}
    ran, _ = bundled(tmp_path, after_a_first_wave([ONE | status], [TWO], spec=spec))
    (error,) = lines_with("PolicyRace", ran)
    assert ran.code == 1
    assert all(words in error for words in ("error:", "w2 (wave 2) stays enforced", "w3 (wave 3)"))


@pytest.mark.parametrize(("name", "site"), [("ran", "example-ai-sno"), ("core", "example-standard")])
def test_the_references_have_a_single_end_state(shared_data, name, site):
    ran = bundle("--site", site, "--allow-secrets", *reference(shared_data, name))
    assert (ran.code, lines_with("PolicyRace", ran)) == (0, [])


def test_a_bundle_leaves_talm_the_one_end_that_it_has_alone(tmp_path):
    outcomes = Counter()
    for seed in range(250):
        fresh, policies, excluded = random_site(seed)
        ran, made = bundled(tmp_path, map(as_policy, policies), *excluded)
        if not made:
            assert NOTHING_SHIPS in ran.stderr or lines_with("PolicyRace", ran), ran.stderr
            outcomes["refused"] += 1
            continue
        outcomes["cut" if "ends before" in ran.stderr else "whole"] += 1
        prepared = after_the_job(fresh, made.payload)
        for has_status_in_time in (False, True):
            alone = possible_ends(fresh, policies, has_status_in_time)
            with_the_job = possible_ends(prepared, policies, has_status_in_time)
            assert with_the_job == alone, (seed, has_status_in_time)
            assert len(alone) == 1, (seed, has_status_in_time)
    assert min(outcomes[each] for each in ("refused", "cut", "whole")) >= 10, outcomes
