"""Policies as plain manifests. What the Job makes of those is in test_bundle_install.py."""

import copy
from collections import deque

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.lab import objects as o
from tests.tools.bundles import check
from tests.tools.policies import API, WAVE, configuration, dependency, entry, policy
from ztp_apply.payload.findings import Level
from ztp_apply.payload.loader import LoadRules, load_parsed, parse
from ztp_apply.payload.sources import Source
from ztp_apply.tools.policies.rules.origin import Origin, origins_of
from ztp_apply.tools.policies.unwrap import PolicyUnwrapper

SETTINGS = o.configmap("settings", "ns")
READY = {"phase": "Ready"}
HUB = '{{hub fromConfigMap "" "site" "vlan" hub}}'
EXTEND, AWAIT = {"on-existing": "extend"}, {"on-existing": "extend", "on-missing": "wait"}
NAMELESS = {"apiVersion": "a.b/v1", "kind": "Widget", "metadata": {"namespace": "ns"}, "status": READY}
UPGRADE = o.obj(
    "config.openshift.io/v1", "ClusterVersion", "version", spec={"desiredUpdate": {"force": True}}
)


def unwrap(*objects, text=None, templates_allowed=False, is_key=False):
    source = Source("in.yaml", (text or o.to_yaml(*objects)).encode(), is_key=is_key)
    items = PolicyUnwrapper(templates_allowed, lambda _: False).rewrite(parse(deque([source]), offline=True))
    return load_parsed(items, LoadRules(offline=True))


def clean(*objects):
    payload = unwrap(*objects)
    assert [f for f in payload.findings if f.level is Level.ERROR] == []
    return payload.manifests


def instructions(manifest):
    return {
        key.removeprefix("ztp-apply/"): value
        for key, value in manifest.instructions
        if key not in ("ztp-apply/wave", "ztp-apply/validate")
    }


def annotated(obj, **words):
    annotations = {f"ztp-apply/{key.replace('_', '-')}": value for key, value in words.items()}
    return obj | {"metadata": obj["metadata"] | {"annotations": annotations}}


def selecting(obj=None, **selector):
    return configuration(obj or o.configmap("c", None), namespaceSelector=selector)


@pytest.mark.parametrize(
    ("given_entry", "expected"),
    [
        (SETTINGS, EXTEND),
        (o.obj("nmstate.io/v1", "NMState", "nmstate", spec={}, status=READY), EXTEND | {"wait": "status"}),
        (
            o.subscription("op", "ns", status={"state": "AtLatestKnown"}),
            EXTEND | {"wait": "status", "approve": "upgrades"},
        ),
        (
            entry(annotated(o.namespace("ns")), metadataComplianceType="mustonlyhave"),
            EXTEND | {"replace": "metadata.annotations"},
        ),
        (entry(SETTINGS, "MustHave", objectSelector={}), EXTEND),
        (o.widget("a.b", "w", "ns", status=READY), EXTEND | {"wait": "status"}),
        (o.widget("a.b", "w", "ns", status={}), EXTEND),
        (o.obj("v1", "ServiceAccount", "collector", "ns"), EXTEND),
        (o.namespace("ns", status={"phase": "Active"}), EXTEND | {"wait": "status"}),
        (o.obj("operator.openshift.io/v1", "KubeDescheduler", "cluster", "ns", spec={"a": 1}), EXTEND),
        (o.obj("machineconfiguration.openshift.io/v1", "MachineConfigPool", "du", spec={"a": 1}), EXTEND),
        (o.workload("DaemonSet", "d", "ns"), EXTEND),
        (o.obj("a.b/v1", "Widget", "w", "ns", {WAVE: "7"}, status=READY), AWAIT | {"wait": "status"}),
        (NAMELESS, {"on-missing": "wait", "wait": "status"}),
        (o.obj("apps/v1", "DaemonSet", "d", "ns"), AWAIT),
        (o.obj("apps/v1", "Deployment", "d", "ns", spec={"replicas": 1}), AWAIT),
        (o.obj("operator.openshift.io/v1", "Network", "cluster", spec={"a": 1}), AWAIT),
        (o.obj("operator.openshift.io/v1", "IngressController", "default", "ns", spec={"a": 1}), AWAIT),
        (o.obj("machineconfiguration.openshift.io/v1", "MachineConfigPool", "worker", spec={"a": 1}), AWAIT),
        (UPGRADE | {"spec": {"channel": "stable"}}, AWAIT),
        (annotated(UPGRADE, on_existing="extend"), AWAIT),
        (
            entry(o.obj("apps/v1", "DaemonSet", "d", "ns", status=READY), "mustnothave"),
            {"on-existing": "delete"},
        ),
        (entry(SETTINGS, "mustonlyhave"), {"on-existing": "exact"}),
        (
            entry(o.widget("a.b", "w", "ns", labels={"a": "b"}, annotations={"c": "d"}), "mustonlyhave"),
            {"on-existing": "exact", "replace": "metadata.labels,metadata.annotations"},
        ),
        (
            entry(
                o.widget("a.b", "w", "ns", labels={"a": "b"}),
                "mustonlyhave",
                metadataComplianceType="musthave",
            ),
            {"on-existing": "exact"},
        ),
        (
            entry(o.namespace("ns", labels={"a": "b"}), metadataComplianceType="mustonlyhave"),
            EXTEND | {"replace": "metadata.labels"},
        ),
        (entry(annotated(SETTINGS, on_existing="keep"), "mustonlyhave"), {"on-existing": "keep"}),
        (annotated(o.widget("a.b", "w", "ns", status=READY), wait="none"), EXTEND | {"wait": "none"}),
        (
            annotated(
                o.obj("config.openshift.io/v1", "Proxy", "cluster", spec={"a": 1}), on_missing="create"
            ),
            EXTEND | {"on-missing": "create"},
        ),
    ],
)
def test_an_object_gets_the_annotations_that_ask_for_the_same(given_entry, expected):
    (manifest,) = clean(policy(given_entry, wave="10"))
    assert (instructions(manifest), manifest.wave) == (expected, 10)


def test_a_policys_soak_and_instructions_go_to_each_object():
    annotations = {"ran.openshift.io/soak-seconds": "30", "ztp-apply/cluster-version": ">=4.16"}
    first, second = clean(policy(SETTINGS, annotated(o.namespace("ns"), soak="5s"), annotations=annotations))
    assert (first.options.soak, second.options.soak) == (30, 5)
    assert instructions(first)["cluster-version"] == ">=4.16"


@pytest.mark.parametrize(
    ("left_out", "words"),
    [
        (policy(SETTINGS, disabled=True, remediationAction="enforce"), "disabled"),
        (policy(SETTINGS, wave=None), "only reports"),
        (policy(configuration(SETTINGS, remediationAction="enforce"), wave=None), "only reports"),
        (policy(configuration(SETTINGS, remediationAction="InformOnly")), "only reported on"),
        (policy(o.obj(API, "OperatorPolicy", "x"), wave=None), "only reports"),
    ],
)
def test_what_is_not_enforced_is_named_in_a_note(left_out, words):
    payload = unwrap(left_out)
    (note,) = payload.findings
    assert (payload.manifests, note.level) == ([], Level.NOTE)
    assert note.message.startswith("Policy p: ")
    assert words in note.message


def test_inform_only_in_a_wave_is_awaited_and_never_written():
    (manifest,) = clean(policy(configuration(o.namespace("ns"), remediationAction="InformOnly")))
    assert instructions(manifest) == {"on-existing": "keep", "on-missing": "wait"}


@pytest.mark.parametrize("step", [1, -1])
def test_an_enforced_template_is_merged_though_another_only_reports_on_its_object(step):
    check = configuration(o.obj("a.b/v1", "Widget", "w", "ns", status=READY), remediationAction="InformOnly")
    (manifest,) = clean(*[policy(check, name="a"), policy(o.widget("a.b", "w", "ns"), name="b")][::step])
    assert instructions(manifest) == EXTEND | {"wait": "status"}


@pytest.mark.parametrize("wave", [None, "0", "50"])
def test_a_policy_that_acm_enforces_at_once_holds_up_no_wave_that_it_needs(wave):
    at_once = o.subscription("op", "ns", "Manual"), o.widget("a.b", "w", "ns"), o.namespace("ns")
    catalog = o.catalog_source("lab") | {"status": {}}
    manifests = clean(
        policy(*at_once, name="a", wave=wave, remediationAction="enforce"),
        policy(catalog, name="b", wave="1"),
        policy(o.operator_group("ns"), name="c", wave="2"),
    )
    assert {m.name: m.wave for m in manifests} == {"ns": 0, "lab": 1, "group": 2, "op": 2, "w": 2}


def test_a_template_decides_where_its_policy_does_not():
    templates = (
        configuration(SETTINGS, remediationAction="Enforce"),
        configuration(o.namespace("other"), name="b"),
    )
    payload = unwrap(policy(*templates, wave=None, remediationAction=None))
    assert [m.name for m in payload.manifests] == ["settings"]
    assert [f.level for f in payload.findings] == [Level.NOTE]


def test_placement_is_left_out_with_a_note_but_its_override_counts():
    subjects = [{"kind": "PolicySet", "name": "set"}]
    overrides = {"remediationAction": "enforce"}
    binding = o.obj(API, "PlacementBinding", "b", "hub", subjects=subjects, bindingOverrides=overrides)
    members = o.obj(API, "PolicySet", "set", "hub", spec={"policies": ["p"]})
    payload = unwrap(policy(SETTINGS, wave=None), binding, members)
    assert [m.name for m in payload.manifests] == ["settings"]
    assert [f.level for f in payload.findings] == [Level.NOTE] * 2
    assert [m.kind for m in clean(binding)] == ["PlacementBinding"]


@pytest.mark.parametrize(
    ("refused", "code", "words"),
    [
        (
            policy(SETTINGS | {"data": {"a": HUB}}),
            "PolicyTemplate",
            "ns/settings: data.a holds a template; only the hub",
        ),
        (policy(SETTINGS | {"data": {"{{ .Key }}": ""}}), "PolicyTemplate", "write the value out"),
        (policy(configuration(**{"object-templates-raw": "{{ range x }}"})), "PolicyTemplate", "-raw holds"),
        (policy(SETTINGS | {"data": {"a": "$ocm_encrypted:aGk="}}), "PolicyEncrypted", "ns/settings: data.a"),
        (policy(o.obj(API, "OperatorPolicy", "ptp")), "PolicyUnsupported", "OperatorPolicy ptp: only a"),
        (policy(o.obj(API, "CertificatePolicy", "c")), "PolicyUnsupported", "--exclude"),
        (policy(UPGRADE), "PolicyUnsupported", "would start an upgrade"),
        (policy(entry(NAMELESS, "mustnothave")), "PolicyUnsupported", "name the object"),
        (policy(entry(NAMELESS, objectSelector={})), "PolicySelector", "objectSelector"),
        (policy(o.configmap("c", None)), "PolicySelector", "give it metadata.namespace"),
        (
            policy(o.obj("ptp.openshift.io/v1", "PtpConfig", "c", spec={"a": 1})),
            "PolicySelector",
            "PtpConfig c",
        ),
        (policy(o.widget("a.b", "w", None), o.crd("a.b")), "PolicySelector", "Widget w"),
        (policy(entry(annotated(SETTINGS, on_existing="merge"), "mustnothave")), "PolicyConflict", "remove"),
        (policy(SETTINGS, entry(SETTINGS, "mustnothave")), "PolicyConflict", "a later wave"),
        (policy(SETTINGS, SETTINGS | {"data": {"key": "2"}}), "PolicyConflict", "another data.key"),
        (policy(entry(SETTINGS, "shouldhave")), "PolicyMalformed", "complianceType takes one of"),
        (policy(SETTINGS) | {"kind": "POLICY"}, "PolicyMalformed", "write kind: Policy"),
        (policy(SETTINGS) | {"apiVersion": "v1"}, "PolicyMalformed", "and apiVersion"),
        (policy(SETTINGS, wave="soon"), "PolicyMalformed", "a whole number"),
        (policy(SETTINGS, remediationAction="enforced"), "PolicyMalformed", "inform or enforce"),
        (policy(SETTINGS, disabled="true"), "PolicyMalformed", "true or false"),
        (policy(configuration(**{"object-templates": {}})), "PolicyMalformed", "must be a list"),
        (policy(configuration(objectTemplates=[])), "PolicyMalformed", "did you mean object-templates?"),
        (policy(SETTINGS | {"data": {"a": "{{ x }}"}}), "PolicyTemplate", "--exclude ConfigMap/ns/settings"),
        (policy(selecting(include=["du-*"])), "PolicySelector", "list them by name"),
        (policy(selecting(include=["a"], matchLabels={"b": "c"})), "PolicySelector", "--exclude ConfigMap/c"),
    ],
)
def test_what_cannot_be_carried_over_is_an_error(refused, code, words):
    (error,) = unwrap(refused).findings
    assert (error.level, error.code) == (Level.ERROR, code)
    assert error.message.startswith("Policy p: ")
    assert words in error.message


@pytest.mark.parametrize("spec", [{}, {"object-templates-raw": ""}, {"object-templates-raw": "# none\n"}])
def test_a_configuration_policy_may_hold_nothing(spec):
    assert clean(policy(configuration(**spec))) == []


@pytest.mark.parametrize(
    ("template", "namespaces"),
    [
        (selecting(include=["default"]), ["default"]),
        (selecting(include=["a", "kube-b", "c", "a"], exclude=["kube-*"]), ["a", "c"]),
        (selecting(o.widget("a.b", "w", None), include=["a"]), ["a"]),
        (selecting(SETTINGS, include=["a", "b"]), ["ns"]),
        (selecting(o.namespace("ns"), include=["a", "b"]), [""]),
        (selecting(o.obj("config.openshift.io/v1", "APIServer", "cluster"), include=["a", "b"]), [""]),
    ],
)
def test_an_object_with_no_namespace_goes_to_each_that_the_selector_names(template, namespaces):
    assert [manifest.namespace for manifest in clean(policy(template))] == namespaces


def test_what_stands_in_a_root_policys_namespace_is_the_hubs():
    beside = [o.namespace("hub"), o.obj("v1", "Secret", "login", "hub"), o.configmap("plain", "ns")]
    payload = unwrap(*beside, policy(SETTINGS))
    assert [m.name for m in payload.manifests] == ["plain", "settings"]
    assert [(f.level, f.code) for f in payload.findings] == [("warning", "HubObject")] * 2
    copy = policy(SETTINGS, labels={"policy.open-cluster-management.io/cluster-name": "hub"})
    assert len(clean(*beside, copy)) == 4


@pytest.mark.parametrize(("other", "warnings"), [("du", 0), ("cu", 1)])
def test_placements_that_differ_are_a_warning(other, warnings):
    rules = [
        o.obj(
            "apps.open-cluster-management.io/v1", "PlacementRule", f"r{n}", "hub", spec={"clusters": [name]}
        )
        for n, name in enumerate([{"name": "du"}, {"name": other}])
    ]
    found = [f for f in unwrap(policy(SETTINGS), *rules).findings if f.level is Level.WARNING]
    assert ["give --clusters" in finding.message for finding in found] == [True] * warnings


def test_the_copies_of_two_sites_are_refused():
    label = "policy.open-cluster-management.io/cluster-name"
    (error,) = unwrap(*(policy(SETTINGS, labels={label: site}) for site in "ab")).findings
    assert "several sites (a, b)" in error.message


def test_two_policies_of_one_wave_make_one_manifest_and_of_two_waves_two():
    one = o.widget("a.b", "w", "ns", spec={"ports": [{"name": "a", "x": 1}], "tags": ["a"]})
    two = o.widget(
        "a.b", "w", "ns", spec={"ports": [{"name": "b"}, {"name": "a", "z": 2}], "tags": ["a", "b"]}
    )
    (both,) = clean(policy(one), policy(two | {"status": READY}, name="q"))
    assert both.body()["spec"] == {
        "ports": [{"name": "a", "x": 1, "z": 2}, {"name": "b"}],
        "tags": ["a", "b"],
    }
    assert both.declared_status() == READY
    assert [m.wave for m in clean(policy(one, wave="200"), policy(two, name="q", wave="201"))] == [200, 201]


def test_a_policy_with_no_wave_acts_as_early_as_it_can_and_holds_up_no_wave():
    at_once = policy(
        o.configmap("early", "default"),
        o.configmap("in-namespace", "ns"),
        o.widget("a.b", "of-operator", "default"),
        o.obj("apps/v1", "DaemonSet", "observed", "default"),
        o.catalog_source("catalog"),
        name="at-once",
        wave=None,
        remediationAction="enforce",
    )
    waves = {"1": o.namespace("ns"), "2": o.subscription("op", "ns"), "9": SETTINGS}
    manifests = clean(at_once, *(policy(obj, name=f"p{n}", wave=n) for n, obj in waves.items()))
    assert [(m.name, m.wave, m.options.wait) for m in manifests[:6]] == [
        ("early", 0, "none"),
        ("in-namespace", 1, "none"),
        ("of-operator", 2, "none"),
        ("observed", 9, "none"),
        ("catalog", 0, "none"),
        ("catalog", 9, "status"),
    ]


def test_settings_follow_from_the_policies():
    def settings(*objects):
        unwrapper = PolicyUnwrapper(False, lambda _: False)
        list(unwrapper.rewrite(parse(deque([Source("in.yaml", o.to_yaml(*objects).encode())]), offline=True)))
        return sorted(unwrapper.settings)

    assert settings(o.subscription("op", "ns")) == []
    assert settings(policy(SETTINGS)) == ["ZTP_MARK_CREATED", "ZTP_WAVES"]
    assert settings(policy(o.subscription("op", "ns")))[0] == "ZTP_APPROVE_INSTALL_PLANS"


def test_a_policy_in_the_payload_configmap_stays_a_policy():
    assert [m.kind for m in unwrap(policy(SETTINGS), is_key=True).manifests] == ["Policy"]


def test_disabled_templates_are_text():
    alert = SETTINGS | {"data": {"rule": "{{ $labels.pod }} is down"}}
    annotations = {"policy.open-cluster-management.io/disable-templates": "true"}
    assert clean(policy(configuration(alert, annotations=annotations)))[0].body()["data"] == alert["data"]


def test_where_templates_are_allowed_only_the_other_values_are_judged():
    obj = o.configmap(HUB, "ns", labels={"site": HUB, "bad": "$unfilled"}, data="{{ copyConfigMapData }}")
    raw = policy(configuration(**{"object-templates-raw": "{{ range x }}"}), name="raw")
    findings = unwrap(policy(obj), raw, templates_allowed=True).findings
    assert sorted(finding.code for finding in findings) == ["Placeholder", "PolicySkipped"]


@pytest.mark.parametrize("is_raw", [False, True])
def test_a_finding_has_the_line_of_its_field(is_raw):
    text = o.to_yaml(
        {"apiVersion": "v1", "kind": "List", "items": [policy(o.namespace("ns", labels={"v": "$unfilled"}))]}
    )
    if is_raw:
        head, _, rest = text.partition("object-templates:\n")
        text = head + "object-templates-raw: |\n" + "".join(f"  {line}" for line in rest.splitlines(True))
    (error,) = unwrap(text=text).findings
    assert text.splitlines()[error.place.line - 1].strip() == "v: $unfilled"


def paths_in(value, path=()):
    if isinstance(value, dict | list):
        for step, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield (*path, step)
            yield from paths_in(child, (*path, step))


WHOLE = policy(
    entry(
        o.widget("a.b", "w", "ns", annotations={"a": "b"}, labels={"a": "b"}, status=READY), "mustonlyhave"
    ),
    entry(SETTINGS, "mustnothave"),
    annotations={"ztp-apply/exclude": "ConfigMap/other"},
    dependencies=[dependency("p")],
)


@given(
    st.sampled_from(list(paths_in(WHOLE))),
    st.sampled_from([None, 1, True, "x", HUB, [], [1], {}]),
    st.booleans(),
)
def test_any_value_in_any_place_gives_a_finding_or_a_manifest(path, value, templates_allowed):
    broken = parent = copy.deepcopy(WHOLE)
    for step in path[:-1]:
        parent = parent[step]
    parent[path[-1]] = value
    payload = unwrap(broken, templates_allowed=templates_allowed)
    assert payload.findings or payload.manifests


def test_the_du_profile(shared_data):
    site = unwrap(text=(shared_data / "du-sno/site.policies.yaml").read_text())
    assert {f.code for f in site.findings} <= {"ManualApproval"}
    awaited = sorted(m.kind for m in site.manifests if m.options.on_missing == "wait")
    assert awaited == [
        "DaemonSet",
        "MachineConfigPool",
        "Network",
        *["Operator"] * 4,
        "SriovNetworkNodeState",
    ]
    root = (shared_data / "du-sno/root.policies.yaml").read_text()
    assert {f.code for f in unwrap(text=root).findings if f.level is Level.ERROR} == {"PolicyTemplate"}
    assert not [f for f in unwrap(text=root, templates_allowed=True).findings if f.level is Level.ERROR]


def tolerating(**fields):
    return o.workload("Deployment", "d", "ns", {"template": o.pod_template("d", tolerations=[fields])})


@pytest.mark.parametrize(
    ("obj", "compliance", "words"),
    [
        (o.widget("a.b", "w", "ns", status=READY), "mustonlyhave", "its status may have no other field"),
        (o.widget("a.b", "w", "ns", status=READY), "musthave", None),
        (o.widget("a.b", "w", "ns", status={"phase": ""}), "musthave", "its status is blank"),
        (o.batch_job("j", "ns"), "mustonlyhave", "the server adds fields"),
        (
            tolerating(key="a", value=""),
            "musthave",
            "spec.template.spec.tolerations[0].value",
        ),
        (tolerating(key="a", effect=None), "musthave", "spec.template.spec.tolerations[0].effect"),
        (tolerating(key="a"), "musthave", None),
        (o.widget("a.b", "w", "ns", spec={"l": [{"value": ""}]}), "musthave", None),
        (o.widget("a.b", "w", "ns", spec={"l": [{"a": 1}, {"a": "1"}]}), "musthave", "one entry of spec.l"),
        (annotated(o.widget("a.b", "w", "ns", spec=[1, 2])), "musthave", "order"),
    ],
)
def test_what_acm_may_object_to_after_a_success_is_a_warning(obj, compliance, words):
    findings = unwrap(policy(entry(obj, compliance))).findings
    assert [(f.code, words in f.message) for f in findings] == (
        [("PolicyNotHonoured", True)] if words else []
    )


def test_a_manifest_knows_each_policy_that_asks_for_it(tmp_path):
    at_once = policy(o.namespace("ns"), name="c", wave=None, remediationAction="enforce")
    objects = [policy(SETTINGS, name="a"), policy(SETTINGS, name="b"), at_once, o.configmap("plain", "ns")]
    (tmp_path / "in.yaml").write_text(o.to_yaml(*objects))
    _, manifests = check(tmp_path)
    assert {manifest.name: origins_of(manifest) for manifest in manifests} == {
        "plain": (),
        "settings": (Origin("hub", "a"), Origin("hub", "b")),
        "ns": (Origin("hub", "c"),),
    }


def binding_of(*namespaces):
    subjects = [{"kind": "ServiceAccount", "name": "agent", "namespace": each} for each in namespaces]
    return o.obj("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "b", subjects=subjects)


@pytest.mark.parametrize(
    ("one", "other"), [("ab", "ab"), ("ab", "ba"), ("a", "ab"), ("ab", "b"), ("b", "ab")]
)
def test_entries_of_one_name_are_no_conflict_where_the_policies_agree(one, other):
    (both,) = clean(policy(binding_of(*one)), policy(binding_of(*other), name="q"))
    assert sorted(subject["namespace"] for subject in both.body()["subjects"]) == ["a", "b"]


def test_entries_of_one_name_conflict_where_acm_would_merge_them():
    (error,) = unwrap(policy(binding_of("a")), policy(binding_of("b"), name="q")).findings
    assert (error.code, "subjects[0].namespace" in error.message) == ("PolicyConflict", True)


def test_a_wave_that_the_hub_strips_from_the_copy_enforces_nothing():
    payload = unwrap(policy(SETTINGS, copyPolicyMetadata=False))
    (note,) = payload.findings
    assert (payload.manifests, note.level, "copyPolicyMetadata" in note.message) == ([], Level.NOTE, True)
    assert len(clean(policy(SETTINGS, copyPolicyMetadata=False, remediationAction="enforce"))) == 1


def in_namespace(obj, namespace):
    return obj | {"metadata": obj["metadata"] | {"namespace": namespace}}


@pytest.mark.parametrize(
    ("policies", "words"),
    [
        ([policy(SETTINGS), in_namespace(policy(configuration(SETTINGS)), "b")], "two Policies of one name"),
        ([policy(configuration(SETTINGS), name=name) for name in "ab"], "as Policy a has one of that name"),
        ([policy(configuration(SETTINGS), configuration(SETTINGS))], "ConfigurationPolicy config"),
        ([policy(SETTINGS, name="p" * 60)], "over 62 characters"),
        (
            [policy(configuration(SETTINGS, remediationAction=None), remediationAction=None)],
            "has a remediationAction",
        ),
    ],
)
def test_what_the_hub_refuses_is_a_warning(policies, words):
    (warning,) = unwrap(*policies).findings
    assert (warning.level, warning.code, words in warning.message) == ("warning", "RefusedByHub", True)


def test_a_key_in_a_secrets_file_masks_no_name(tmp_path):
    secret = o.obj("v1", "Secret", "s", "default", stringData={"f": "config:\n  password: hunter2-hunter2\n"})
    templated = o.configmap("monitoring-config", "default", data={"a": "$ocm_encrypted:aGk="})
    (tmp_path / "in.yaml").write_text(o.to_yaml(secret, policy(templated)))
    (error,), _ = check(tmp_path)
    assert "ConfigMap default/monitoring-config: data.a is encrypted" in error.message
