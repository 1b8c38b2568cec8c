"""What the Job knows goes into the status, and ZTP_STRICT makes lost data a failure."""

import pytest

from tests.lab import objects as o

SCHEMA = o.spec_schema({"vlan": {"type": "integer"}})


def repeated_key(ns):
    return o.to_yaml(o.configmap("twice", ns)) + "  key: again\n"


def test_warnings_are_in_the_status_the_summary_and_the_termination_message(site, api, ns):
    api.create(o.crd(site.group, schema=SCHEMA))
    site.payload(
        o.widget(site.group, "typo", ns, spec={"vlanID": 140}),
        o.widget(site.group, "hundreds", ns, spec={f"f{n}": n for n in range(300)}),
        o.obj("v1", "Endpoints", "deprecated", ns),
        o.configmap("clean", ns),
        twice=repeated_key(ns),
        empty="",
    )
    job = site.start(ZTP_TYPO="1", ZTP_VALIDATE="warn").exits(0)
    assert job.warnings == {
        "typo": ["UnknownField"],
        "hundreds": ["UnknownField"] * 21,
        "deprecated": ["ServerWarning"],
        "twice": ["UnknownField"],
        None: ["BadConfiguration", "EmptyFile"],
    }
    assert set(job.states.values()) == {"Created"}
    assert job.status["counts"]["warnings"] == 26
    for text in (job.result["summary"], job.termination_message):
        assert text.startswith("Succeeded: 5 of 5 done (5 created); 26 warnings\n")
        assert f'Widget {ns}/typo: warning, UnknownField: unknown field "spec.vlanID"' in text
    assert job.result["message"] == "Succeeded: 5 of 5 done (5 created); 26 warnings"


def test_a_warning_outlasts_the_wait_that_follows_it(site, api, ns):
    api.create(o.crd(site.group, schema=o.spec_schema({}) | {"x-kubernetes-preserve-unknown-fields": True}))
    widget = o.widget(site.group, "w", ns, annotations={"ztp-apply/wait": "condition=Up"})
    job = site.apply(widget, ZTP_VALIDATE="warn")
    job.reaches("NotReady")
    api.set_status(widget, {"conditions": [{"type": "Up", "status": "True"}]})
    assert job.exits(0).warnings == {"w": ["UnknownField"]}


@pytest.mark.parametrize("strict", [{"ZTP_STRICT": "true"}, {"arguments": ["--strict"]}])
def test_strict_fails_the_object_before_anything_is_stored(site, api, ns, strict):
    lossy = o.widget(site.group, "typo", ns, spec={"vlanID": 140}), o.configmap("core", ns, dta={})
    fine = o.obj("v1", "Endpoints", "deprecated", ns), o.crd(site.group, schema=SCHEMA)
    site.payload(*lossy, *fine, twice=repeated_key(ns))
    job = site.start(*strict.get("arguments", ()), ZTP_STRICT=strict.get("ZTP_STRICT")).exits(1)
    failed = {name: row["reason"] for name, row in job.rows.items() if row["state"] != "Created"}
    assert failed == dict.fromkeys(["typo", "core", "twice"], "UnknownField")
    assert not any(map(api.get, (*lossy, o.configmap("twice", ns))))


def test_strict_fails_on_a_rerun_and_a_late_start_too(site, install, ns):
    site.apply(o.configmap("typo", ns, dta={"a": "b"}), ZTP_VALIDATE="warn").exits(0)
    assert site.start(ZTP_STRICT="true").exits(1).reasons == {"typo": "UnknownField"}
    install.finish()
    assert site.start_gated(ZTP_STRICT="true").exits(1).reasons == {"typo": "UnknownField"}


@pytest.mark.parametrize(("count", "reason"), [(0, "EmptyPayload"), (1, "EmptyFile")])
def test_strict_fails_a_run_with_empty_input(site, ns, count, reason):
    site.payload(*[o.configmap("c", ns)] * count, **({"rendered.yaml": ""} if count else {}))
    job = site.start(ZTP_STRICT="true").exits(1)
    assert (job.result["result"], job.result["reason"]) == ("Failed", reason)
