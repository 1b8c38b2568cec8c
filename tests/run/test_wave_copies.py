"""One object in several waves: one end state, which a retry never goes back from."""

from tests.lab import objects as o
from tests.lab.soak.plan import instruct

WAVES = {"ZTP_WAVES": "true"}


def in_wave(number, ns, policy, **data):
    annotations = {"ran.openshift.io/ztp-deploy-wave": str(number), "ztp-apply/on-existing": policy}
    return o.configmap("pool", ns, annotations=annotations, data=data)


def states(job):
    return [row["reason"] for row in sorted(job.status["objects"], key=lambda row: row["source"])]


def test_it_is_applied_in_turn_and_a_retry_does_not_go_back(site, api, install, ns):
    api.create(pool := o.configmap("pool", ns, data={"paused": "yes"}))
    site.payload(in_wave(200, ns, "merge", paused="no", first="1"), in_wave(201, ns, "merge", paused="yes"))
    dry_run = site.start("--dry-run", **WAVES).exits(0)
    assert dry_run.said("would merge")
    assert dry_run.said("cannot check yet: wave 200 would change it first")
    for expected in ("Merged", "AlreadyExists"):
        assert states(site.start(**WAVES).exits(0)) == [expected] * 2
        assert api.get(pool)["data"] == {"paused": "yes", "first": "1"}

    install.finish()
    assert site.start_gated(**WAVES).exits(0).writes() == []
    api.patch(pool, {"data": {"first": None}})
    assert site.start_gated(**WAVES).exits(1).said("a merge is still due", "data.first")


def test_a_later_waves_change_does_not_fail_the_earlier_one_on_a_retry(site, api, ns):
    site.payload(in_wave(1, ns, "fail", size="1", kind="a"), in_wave(2, ns, "merge", size="2"))
    assert states(site.start(**WAVES).exits(0)) == ["Created", "Merged"]
    assert states(site.start(**WAVES).exits(0)) == ["AlreadyExists", "AlreadyExists"]
    assert api.get(o.configmap("pool", ns))["data"] == {"size": "2", "kind": "a"}


def test_what_a_later_wave_deletes_is_not_brought_back(site, api, install, ns):
    site.payload(in_wave(1, ns, "keep"), in_wave(2, ns, "delete"), o.configmap("c", late := o.unique("late")))
    job = site.start(**WAVES)
    job.reaches("NamespaceMissing")
    api.create(o.namespace(late))
    assert states(job.exits(0)) == ["Created", "Deleted", "Created"]
    assert not api.get(o.configmap("pool", ns))
    install.finish()
    assert states(site.start_gated(**WAVES).exits(0)) == ["Superseded", "AlreadyAbsent", "AlreadyExists"]


def test_without_waves_it_is_a_duplicate(site, ns):
    job = site.apply(in_wave(1, ns, "merge", a="1"), in_wave(2, ns, "merge", a="2")).exits(1)
    assert (job.reasons, job.writes()) == ({"pool": "Duplicate"}, [])


def test_one_that_has_gone_is_created_again_from_every_wave(site, api, ns):
    last = o.configmap("c", late := o.unique("late"), annotations={"ran.openshift.io/ztp-deploy-wave": "3"})
    job = site.apply(in_wave(1, ns, "keep", first="1"), in_wave(2, ns, "merge", second="2"), last, **WAVES)
    job.reaches("NamespaceMissing")
    api.delete(pool := o.configmap("pool", ns))
    api.create(o.namespace(late))
    job.exits(0)
    assert api.get(pool)["data"] == {"first": "1", "second": "2"}


def test_a_later_wave_may_add_to_what_an_earlier_one_replaces(site, install, ns):
    first = in_wave(1, ns, "merge", first="1")
    first["metadata"]["annotations"]["ztp-apply/replace"] = "data"
    site.apply(first, in_wave(2, ns, "merge", second="2"), **WAVES).exits(0)
    install.finish()
    assert states(site.start_gated(**WAVES).exits(0)) == ["AlreadyExists", "AlreadyExists"]


def widget_in(wave, site, valid=None, **spec):
    annotations = {"ztp-apply/wave": str(wave), "ztp-apply/on-existing": "merge"}
    widget = o.widget(site.group, "w", site.ns, annotations=annotations, spec=spec)
    return instruct(widget, wait="status") | {"status": validity(valid)} if valid else widget


def validity(status, **more):
    return {"conditions": [{"type": "Valid", "status": status}], **more}


def test_an_earlier_copys_wait_lasts_to_the_end_and_needs_a_current_status(site, api):
    api.create(o.crd(site.group))
    api.create(live := widget_in(1, site, size=1) | {"status": validity("True", observedGeneration=1)})
    job = site.apply(widget_in(10, site, "True", size=1), widget_in(100, site, size=2), **WAVES)
    job.logs("NotReady", naming="generation")
    job.kill()
    retry = site.start(**WAVES).reaches("NotReady")
    api.set_status(live, validity("False", observedGeneration=2))
    retry.reaches("NotAsDeclared")
    api.set_status(live, validity("True", observedGeneration=2))
    retry.exits(0)
    assert job.stored_writes() == [("update", "w")]


def test_a_later_copy_may_declare_another_status(site, api):
    api.create(o.crd(site.group))
    api.create(live := widget_in(1, site, size=1) | {"status": validity("True")})
    job = site.apply(widget_in(1, site, "True", size=1), widget_in(2, site, "False", size=2), **WAVES)
    job.reaches("NotAsDeclared")
    api.set_status(live, validity("False"))
    job.exits(0)
    site.start(**WAVES).exits(0)


def test_a_retry_does_not_wait_in_an_earlier_wave_for_what_a_later_one_is_to_bring(site, api, ns):
    api.create(o.crd(site.group))
    api.create(live := widget_in(1, site, size=1) | {"status": validity("True")})
    later = o.configmap("later", late := o.unique("late"), annotations={"ztp-apply/wave": "2"})
    site.apply(widget_in(1, site, "True", size=1), later, **WAVES).reaches("NamespaceMissing").kill()
    api.set_status(live, validity("False"))
    api.create(o.namespace(late))
    retry = site.start(**WAVES).reaches("Created", "later").reaches("NotAsDeclared")
    api.set_status(live, validity("True"))
    assert [retry.exits(0).status[key] for key in ("tries", "result")] == [2, "Succeeded"]


def test_copies_may_spell_their_version_and_a_cluster_scoped_kinds_namespace_differently(site, api, ns):
    api.create(o.crd(site.group, versions=("v1", "v2"), scope="Cluster"))
    second = widget_in(2, site, size=2) | {"apiVersion": f"{site.group}/v2"}
    del second["metadata"]["namespace"]
    site.apply(widget_in(1, site, size=1, kept=1), second, **WAVES).exits(0)
    assert site.start(**WAVES).exits(0).stored_writes() == []
    assert api.get(second)["spec"] == {"size": 2, "kept": 1}


def test_a_rerun_creates_what_is_missing_and_a_deleted_status_starts_afresh(site, api, ns):
    copies = in_wave(1, ns, "delete"), in_wave(2, ns, "merge", a="1"), in_wave(3, ns, "merge", b="2")
    site.apply(*copies, **WAVES).exits(0)
    api.delete(copies[0])
    assert states(site.start(**WAVES).exits(0)) == ["Superseded", "Created", "Merged"]
    api.delete(o.configmap("ztp-apply-status", ns))
    job = site.start(**WAVES).exits(0)
    assert (states(job)[:3], job.status["tries"]) == (["Deleted", "Created", "Merged"], 1)
