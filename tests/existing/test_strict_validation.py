"""Unknown fields and strict validation, for objects that may exist already."""

import pytest

from tests.lab import objects as o
from tests.lab.soak.plan import instruct


def test_an_unknown_field_of_an_existing_object_is_told_in_every_mode(site, api, ns):
    """No create is sent for these, so only the comparison can find it."""
    names = ("keep", "fail", "merge", "extend")
    for name in names:
        api.create(o.configmap(name, ns))
    site.payload(
        *(
            o.configmap(
                n, ns, typo=1, annotations={"ztp-apply/on-existing": n, "ztp-apply/on-missing": "wait"}
            )
            for n in names
        )
    )
    assert site.start(ZTP_REJECT_TIMEOUT="0s").exits(1).reasons == dict.fromkeys(names, "UnknownField")
    job = site.start(ZTP_VALIDATE="warn").exits(0)
    assert set(job.states.values()) == {"Unchanged"}
    assert job.warnings == {name: ["UnknownField"] for name in names}
    assert site.start(ZTP_STRICT="true").exits(1).reasons == dict.fromkeys(names, "UnknownField")


@pytest.mark.parametrize("exists", [False, True])
def test_a_strict_object_fails_on_an_unknown_field_before_it_is_stored(site, api, ns, exists):
    api.create(o.crd(site.group, schema=o.spec_schema({"size": {"type": "integer"}})))
    widget = o.widget(site.group, "w", ns)
    before = api.create(widget) if exists else None
    typo = instruct(widget | {"spec": {"size": 2, "sise": 2}}, on_existing="extend", validate="strict")
    assert (site.apply(typo).exits(1).reasons, api.get(widget)) == ({"w": "UnknownField"}, before)


@pytest.mark.parametrize("name", ["w", None])
def test_a_strict_status_matches_only_as_acm_compares(site, api, ns, name):
    api.create(o.crd(site.group))
    live = api.create(o.widget(site.group, "w", ns, status={"size": 1}))
    awaited = instruct(o.obj(live["apiVersion"], "Widget", name, ns, status={"size": "1"}), wait="status")
    site.apply(awaited).exits(0)
    job = site.apply(instruct(awaited, validate="strict"))
    (row,) = job.reaches("NotAsDeclared").rows.values()
    assert "quoted number" in row["message"]
    api.set_status(live, {"size": "1"})
    job.exits(0)
