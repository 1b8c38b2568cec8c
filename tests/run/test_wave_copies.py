"""One object in two waves."""

from tests.lab import objects as o

WAVES = {"ZTP_WAVES": "true"}


def in_wave(number, ns, policy, **data):
    annotations = {"ran.openshift.io/ztp-deploy-wave": str(number), "ztp-apply/on-existing": policy}
    return o.configmap("pool", ns, annotations=annotations, data=data)


def states(job):
    return [row["reason"] for row in sorted(job.status["objects"], key=lambda row: row["source"])]


def test_it_is_applied_in_turn_and_a_retry_ends_the_same(site, api, install, ns):
    api.create(pool := o.configmap("pool", ns, data={"paused": "yes"}))
    site.payload(in_wave(200, ns, "merge", paused="no", first="1"), in_wave(201, ns, "merge", paused="yes"))
    dry_run = site.start("--dry-run", **WAVES).exits(0)
    assert dry_run.said("would merge")
    assert dry_run.said("cannot check yet: wave 200 would change it first")
    for _ in range(2):
        assert states(site.start(**WAVES).exits(0)) == ["Merged", "Merged"]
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
