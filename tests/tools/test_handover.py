"""On the way to a hub, the Job plays a prefix of what TALM would, and TALM then ends where it would alone."""

import pytest

from tests.lab import objects as o
from tests.lab.stand_ins import machine_config as mco
from tests.tools import node_configuration as n
from tests.tools.bundles import Bundle, Repository, bundle, files_in, reference
from tests.tools.overrides import NOTHING_SHIPS, bundled, gone, in_waves, settings, waves_in
from tests.tools.policies import cluster_instance, entry, placed, policy
from tests.tools.talm_model import after_talm, after_the_job, as_policy, random_site


def for_the_hub(tmp_path, objects, *arguments):
    """Many of these Policies race, which is refused by default. The bundle's end is the subject here."""
    return bundled(tmp_path, objects, "--allow-secrets", "--allow-races", *arguments)


def widget(**fields):
    return o.widget("a.example.com", "w", "default", **fields)


def conditions(**statuses):
    return {"conditions": [{"type": name, "status": status} for name, status in statuses.items()]}


PAUSED = settings(paused="true")
RESUMED = settings(paused="false")
SECRET = o.obj("v1", "Secret", "login", "default")
ANY_SETTINGS = {
    "apiVersion": "v1",
    "kind": "ConfigMap",
    "metadata": {"namespace": "default"},
    "data": {"a": "1"},
}
OVERRIDES = {
    "a value": (settings(a="1"), settings(a="2")),
    "a label": (widget(labels={"a": "1"}), widget(labels={"a": "2"})),
    "an annotation": (widget(annotations={"a": "1"}), widget(annotations={"a": "2"})),
    "a named entry": (
        widget(spec={"l": [{"name": "a", "n": 1}]}),
        widget(spec={"l": [{"name": "a", "n": 2}]}),
    ),
    "false": (widget(spec={"paused": True}), widget(spec={"paused": False})),
    "a deletion": (settings(a="1"), gone(settings())),
    "a recreation": (gone(settings()), settings(a="1")),
    "what mustonlyhave removes": (settings(a="1"), entry(settings(b="1"), "mustonlyhave")),
    "what mustonlyhave forbids": (entry(settings(a="1"), "mustonlyhave"), settings(b="1")),
    "its Namespace": (settings(namespace="apps", a="1"), gone(o.namespace("apps"))),
    "its CRD": (widget(spec={"a": 1}), gone(o.crd("a.example.com"))),
    "a Secret's other spelling": (SECRET | {"data": {"a": "MQ=="}}, SECRET | {"stringData": {"a": "2"}}),
}
OVERRIDES_OF_A_WAIT = {
    "an object without a name": (ANY_SETTINGS, settings(a="2")),
    "a status": (widget(status=conditions(Updating="True")), widget(status=conditions(Updating="False"))),
}
AGREEMENTS = {
    "the same": (settings(a="1"), settings(a="1")),
    "another key": (settings(a="1"), settings(b="2")),
    "another namespace": (settings(a="1"), settings(namespace="kube-public", a="2")),
    "another entry": (widget(spec={"l": [{"name": "a"}]}), widget(spec={"l": [{"name": "b"}]})),
    "an equal quantity": (widget(spec={"size": "1Gi"}), widget(spec={"size": "1024Mi"})),
    "two deletions": (gone(settings()), gone(settings())),
    "a Secret's other spelling": (SECRET | {"data": {"a": "MQ=="}}, SECRET | {"stringData": {"a": "1"}}),
    "another condition": (widget(status=conditions(A="True")), widget(status=conditions(B="False"))),
}


def note_on_the_end(ran):
    (note,) = [line for line in ran.stderr.splitlines() if "[LeftToACM]" in line]
    return note


@pytest.mark.parametrize("change", OVERRIDES)
def test_the_bundle_ends_before_a_policy_that_a_later_one_overrides(tmp_path, change):
    earlier, later = OVERRIDES[change]
    ran, made = for_the_hub(tmp_path, in_waves([], [earlier], [], [later], []))
    assert waves_in(made) == [1]
    assert all(
        words in note_on_the_end(ran) for words in ("note:", "before wave 2", "Policy w2", "Policy w4")
    )


@pytest.mark.parametrize("change", OVERRIDES_OF_A_WAIT)
def test_the_bundle_ends_before_a_wave_that_breaks_what_an_earlier_one_only_awaits(tmp_path, change):
    earlier, later = OVERRIDES_OF_A_WAIT[change]
    ran, made = for_the_hub(tmp_path, in_waves([earlier], [], [later], []))
    assert waves_in(made) == [1, 2]
    assert all(
        words in note_on_the_end(ran) for words in ("note:", "before wave 3", "Policy w3", "Policy w1")
    )


def test_a_policy_that_is_left_to_acm_still_overrides(tmp_path):
    policies = in_waves([], [settings(a="1")], [settings(a="2")])
    ran, made = for_the_hub(tmp_path, policies, "--exclude=Policy/w3")
    assert waves_in(made) == [1]
    assert "not wait for Policy w2, which would then undo Policy w3" in note_on_the_end(ran)


@pytest.mark.parametrize("change", AGREEMENTS)
def test_waves_that_agree_all_ship(tmp_path, change):
    ran, made = for_the_hub(tmp_path, in_waves(*([each] for each in AGREEMENTS[change])))
    assert (waves_in(made), "[LeftToACM]" in ran.stderr) == ([1, 2], False)


def test_without_a_hub_every_wave_ships(tmp_path):
    (tmp_path / "in.yaml").write_text(o.to_yaml(*in_waves([settings(a="1")], [settings(a="2")])))
    assert bundle("--directory", tmp_path / "out", tmp_path / "in.yaml").code == 0
    assert waves_in(Bundle(files_in(tmp_path / "out"))) == [1, 2]


def test_the_job_does_not_make_a_policy_compliant_that_talm_must_enforce_later(tmp_path):
    _, made = for_the_hub(tmp_path, in_waves([], [PAUSED], [RESUMED], [PAUSED]))
    assert waves_in(made) == [1]


def restoring(earlier, *later):
    """Return Policies of which the third only undoes the second."""
    return [*in_waves([], [earlier]), policy(*later, name="w3", wave="3")]


def on_platform(**data):
    return settings(namespace="openshift-config", **data)


def paused_pool(name, is_paused):
    return o.obj(mco.V1, "MachineConfigPool", name, spec={"paused": is_paused})


MET_BY_A_FRESH_CLUSTER = {
    "a deletion": (settings(a="1"), gone(settings())),
    "a platform default": (paused_pool("master", True), paused_pool("master", False)),
    "an object in the platform's namespace": (on_platform(a="1"), on_platform(a="2")),
    "a Policy with a status": (on_platform(a="1"), on_platform(a="2") | {"status": {"a": "b"}}),
    "a label of the platform's namespace": [
        o.namespace("openshift-config", labels={"a": value}) for value in "12"
    ],
    "a label of the namespace default": [o.namespace("default", labels={"a": value}) for value in "12"],
    "the default ServiceAccount": [
        o.obj("v1", "ServiceAccount", "default", "default", automountServiceAccountToken=value)
        for value in (False, True)
    ],
}
NOT_MET_BY_A_FRESH_CLUSTER = {
    "the user's object": (settings(a="1"), settings(a="2")),
    "an operator's kind": (widget(spec={"a": 1}), widget(spec={"a": 2})),
    "the user's pool": (paused_pool("edge", True), paused_pool("edge", False)),
    "a deletion beside a new object": (settings(a="1"), gone(settings()), settings("new", a="1")),
}


@pytest.mark.parametrize("case", MET_BY_A_FRESH_CLUSTER)
def test_the_job_does_not_break_a_policy_that_talm_alone_might_skip(tmp_path, case):
    ran, made = for_the_hub(tmp_path, restoring(*MET_BY_A_FRESH_CLUSTER[case]))
    assert waves_in(made) == [1]
    assert all(
        words in note_on_the_end(ran) for words in ("before wave 2", "Policy w2", "TALM enforce Policy w3")
    )
    assert "as Policy w3 can be Compliant" in ran.stderr


@pytest.mark.parametrize("case", NOT_MET_BY_A_FRESH_CLUSTER)
def test_a_policy_that_the_fresh_cluster_cannot_meet_is_not_compliant_too_soon(tmp_path, case):
    ran, made = for_the_hub(tmp_path, restoring(*NOT_MET_BY_A_FRESH_CLUSTER[case]))
    assert (waves_in(made), "can be Compliant" in ran.stderr) == ([1], False)


@pytest.mark.parametrize(("installed", "is_met"), [("2", True), ("3", False)])
def test_an_extra_manifest_tells_whether_the_fresh_cluster_meets_a_policy(tmp_path, installed, is_met):
    references = [{"name": "du-1-ztp-apply"}, {"name": "extra"}]
    extra = o.configmap("extra", "du-1", data={"settings.yaml": o.to_yaml(settings(a=installed))})
    repository = Repository(tmp_path).write(
        placed(*restoring(settings(a="1"), settings(a="2"))),
        [cluster_instance("du-1", extraManifestsRefs=references), extra],
    )
    ran = repository.each_site("--allow-races")
    assert (ran.code, "can be Compliant" in ran.stderr) == (0, is_met)


def test_a_seed_image_may_meet_any_policy(tmp_path):
    ran, made = for_the_hub(tmp_path, restoring(settings(a="1"), settings(a="2")), "--image-based")
    assert (waves_in(made), "can be Compliant" in ran.stderr) == ([1], True)


def test_a_status_does_not_keep_talm_from_skipping_a_policy_whose_compliance_is_stale(tmp_path):
    awaited = widget(status=conditions(Ready="True"))
    _, made = for_the_hub(tmp_path, in_waves([], [PAUSED], [RESUMED], [PAUSED, awaited]))
    assert waves_in(made) == [1]


def test_the_job_does_not_override_an_excluded_policy(tmp_path):
    policies = in_waves([], [settings(a="1")], [settings(a="2")])
    ran, made = for_the_hub(tmp_path, policies, "--exclude=Policy/w2")
    assert (waves_in(made), "TALM might skip Policy w3" in ran.stderr) == ([1], True)


def test_the_installer_gets_nothing_from_behind_the_cut(tmp_path):
    _, made = for_the_hub(tmp_path, in_waves([], [settings(a="1")], [settings(a="2")], [n.machine_config()]))
    assert "MachineConfig" not in made.kinds


def test_what_the_installer_gets_counts_as_applied(tmp_path):
    first, second = (n.machine_config(kernelType=kernel) for kernel in ("default", "realtime"))
    _, made = for_the_hub(tmp_path, in_waves([], [first], [second]))
    assert ("MachineConfig" in made.kinds, waves_in(made)) == (False, [1])


def test_a_plain_manifest_behind_the_cut_is_an_error(tmp_path):
    plain = o.configmap("plain", "default", annotations={"ztp-apply/wave": "5"})
    ran, _ = for_the_hub(tmp_path, [*in_waves([settings(a="1")], [settings(a="2")]), plain])
    assert (ran.code, "error: ConfigMap default/plain: nothing would apply it" in ran.stderr) == (1, True)


def test_the_core_reference_ends_before_wave_200(shared_data):
    ran = bundle("--site", "example-standard", "--allow-secrets", *reference(shared_data, "core"))
    assert waves_in(Bundle(o.from_yaml(ran.stdout.decode())[0]["data"]))[-1] == 10
    assert all(words in ran.stderr for words in ("ends before wave 200", "set-maxavailable-22 (wave 201)"))


def test_talm_ends_after_the_job_where_it_would_end_alone(tmp_path):
    outcomes = []
    for seed in range(250):
        fresh, policies, excluded = random_site(seed)
        ran, made = for_the_hub(tmp_path, map(as_policy, policies), *excluded)
        assert made or NOTHING_SHIPS in ran.stderr, ran.stderr
        prepared = after_the_job(fresh, made.payload if made else [])
        for has_status_in_time in (False, True):
            alone = after_talm(fresh, policies, has_status_in_time)
            assert after_talm(prepared, policies, has_status_in_time) == alone, (seed, has_status_in_time)
        outcomes.append("nothing" if not made else "cut" if "ends before" in ran.stderr else "whole")
    assert min(outcomes.count("cut"), outcomes.count("whole")) > 30
