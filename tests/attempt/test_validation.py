"""What `kubectl create` refuses by default, the Job does not store."""

import subprocess

import pytest

from tests.lab import objects as o
from tests.lab.job import DRIVEN
from tests.lab.soak.plan import instruct

AT_ONCE = {"ZTP_REJECT_TIMEOUT": "0s"}


def allow_all_by_typo(ns):
    rule = {"form": [{"podSelector": {"matchLabels": {"app": "friend"}}}]}
    return o.obj(
        "networking.k8s.io/v1", "NetworkPolicy", "p", ns, spec={"podSelector": {}, "ingress": [rule]}
    )


def typed_crd(site, *fields):
    return o.crd(site.group, schema=o.spec_schema({field: {"type": "integer"} for field in fields}))


def test_an_unknown_field_fails_as_under_kubectl(site, plane, api, ns):
    policy = allow_all_by_typo(ns)
    kubectl = [*plane.kubectl_command(plane.admin_kubeconfig), "create", "-f", "-"]
    refusal = subprocess.run(kubectl, input=o.to_yaml(policy), capture_output=True, text=True).stderr
    row = site.apply(policy, **AT_ONCE).exits(1).rows["p"]
    assert (row["state"], row["reason"], api.get(policy)) == ("Failed", "UnknownField", None)
    assert 'unknown field "spec.ingress[0].form"' in row["message"]
    assert 'unknown field "spec.ingress[0].form"' in refusal


@pytest.mark.parametrize("way", ["setting", "annotation"])
def test_validate_warn_stores_it(site, ns, way):
    policy, env = allow_all_by_typo(ns), {"ZTP_VALIDATE": "warn"}
    job = site.apply(policy, **env) if way == "setting" else site.apply(instruct(policy, validate="warn"))
    assert (job.exits(0).states, job.warnings) == ({"p": "Created"}, {"p": ["UnknownField"]})


@pytest.mark.parametrize(
    ("annotation", "env"), [("strict", {"ZTP_VALIDATE": "warn"}), ("warn", {"ZTP_STRICT": "true"})]
)
def test_strict_fails_at_once_whatever_else_is_set(site, ns, annotation, env):
    job = site.apply(instruct(allow_all_by_typo(ns), validate=annotation), ZTP_REJECT_TIMEOUT="1h", **env)
    assert job.exits(1).reasons == {"p": "UnknownField"}


@pytest.mark.parametrize("exists", [False, True])
def test_it_is_retried_as_the_crd_may_still_learn_the_field(site, api, ns, exists):
    api.create(typed_crd(site, "size"))
    if exists:
        api.create(o.widget(site.group, "w", ns))
    widget = o.widget(site.group, "w", ns, spec={"size": 1, "new": 2})
    job = site.apply(widget, ZTP_ON_EXISTING="merge", ZTP_REJECT_TIMEOUT="99h", command=DRIVEN)
    assert job.reaches("UnknownField").states == {"w": "Waiting"}
    api.patch(typed_crd(site), typed_crd(site, "size", "new"))
    job.hurry_until(step=5).exits(0)
    assert api.get(widget)["spec"] == {"size": 1, "new": 2}


def test_a_crd_upgrade_that_prunes_is_not_merged_and_no_later_wave_loses_the_value(site, api, ns):
    api.create(typed_crd(site, "size", "kept"))
    widget = api.create(o.widget(site.group, "w", ns, spec={"size": 1, "kept": 7}))
    upgrade = instruct(typed_crd(site, "size"), wave="1")
    change = instruct(o.widget(site.group, "w", ns, spec={"size": 2}), wave="2")
    job = site.apply(upgrade, change, ZTP_WAVES="true", ZTP_ON_EXISTING="merge", **AT_ONCE).exits(1)
    assert job.reasons == {f"widgets.{site.group}": "FieldsPruned", "w": "EarlierStepFailed"}
    assert api.get(widget)["spec"] == {"size": 1, "kept": 7}


def test_that_upgrade_goes_ahead_once_no_resource_has_the_field(site, api, ns):
    api.create(typed_crd(site, "size", "kept"))
    widget = api.create(o.widget(site.group, "w", ns, spec={"size": 1, "kept": 7}))
    job = site.apply(
        typed_crd(site, "size"), ZTP_ON_EXISTING="merge", ZTP_REJECT_TIMEOUT="99h", command=DRIVEN
    )
    job.reaches("FieldsPruned")
    api.patch(widget, {"spec": {"kept": None}})
    assert set(job.hurry_until().exits(0).states.values()) == {"Merged"}
