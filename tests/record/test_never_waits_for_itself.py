"""No wait of the Job's is for something that only the Job itself could go on to do."""

import pytest

from tests.lab import objects as o
from tests.lab.job import DRIVEN
from tests.lab.soak.plan import instruct
from tests.lab.waiting import eventually
from tests.record.payloads import WAVES, in_wave, latch


def ready(status):
    return {"conditions": [{"type": "Ready", "status": status}]}


@pytest.fixture
def widget(site, api, ns):
    api.create(o.crd(site.group))
    api.create(o.widget(site.group, "w", ns, status=ready("True")))
    return in_wave(1, o.widget(site.group, "w", ns), wait="condition=Ready")


def test_a_mend_in_a_finished_wave_does_not_bring_back_its_other_waits(site, api, ns, widget):
    mended, last = in_wave(1, o.configmap("mended", ns)), in_wave(4, o.configmap("last", ns))
    site.apply(widget, mended, in_wave(3, latch(ns)), last, **WAVES).reaches("NotCreatedYet").kill()
    api.delete(mended)
    api.set_status(widget, ready("False"))
    api.create(o.configmap("latch", ns))
    retry = site.start(**WAVES).reaches("Created", "last").reaches("NotReady", "w")
    api.set_status(widget, ready("True"))
    assert retry.exits(0).states["mended"] == "Created"


def test_what_is_created_again_holds_the_next_wave_only_for_a_while(site, api, ns, widget):
    last = in_wave(4, o.configmap("last", ns))
    site.apply(widget, in_wave(3, latch(ns)), last, **WAVES).reaches("NotCreatedYet").kill()
    api.delete(widget)
    api.create(o.configmap("latch", ns))
    retry = site.start(command=DRIVEN, **WAVES).reaches("NotReady", "w")
    assert not api.get(last)
    retry.hurry_until(lambda: api.get(last), step=10)
    api.set_status(widget, ready("True"))
    retry.exits(0)


def test_a_failure_ends_a_retry_whose_earlier_wave_waits_for_a_later_one(site, api, ns, widget):
    site.apply(widget, in_wave(2, latch(ns)), **WAVES).reaches("NotCreatedYet").kill()
    api.set_status(widget, ready("False"))
    retry = site.apply(widget, in_wave(2, o.configmap("Invalid", ns)), ZTP_REJECT_TIMEOUT="0s", **WAVES)
    assert retry.exits(1).result["reason"] == "Invalid"


@pytest.mark.parametrize("how", ["deleted", "changed", "with its owner"])
def test_a_later_wave_may_take_away_what_was_awaited_without_a_name(site, plane, api, ns, how):
    owner = api.create(o.configmap("owner", ns))
    found = o.configmap("found", ns, data={"state": "awaited"})
    reference = {"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": owner["metadata"]["uid"]}
    api.create(found | {"metadata": found["metadata"] | {"ownerReferences": [reference]}})
    later = {
        "deleted": in_wave(2, found, on_existing="delete"),
        "changed": in_wave(2, found | {"data": {"state": "past"}}, on_existing="merge"),
        "with its owner": in_wave(2, o.configmap("owner", ns), on_existing="delete"),
    }[how]
    nameless = in_wave(1, o.configmap(None, ns, data=found["data"]), on_missing="wait")
    job = site.apply(nameless, later, in_wave(3, latch(ns)), **WAVES).reaches("NotCreatedYet", "latch")
    if how == "with its owner":  # As the garbage collector would.
        api.delete(found)
    api.create(o.configmap("latch", ns))
    job.exits(0)
    site.start(**WAVES).exits(0)


def test_but_an_unrelated_deletion_does_not_end_that_wait(site, api, ns):
    found = api.create(o.configmap("found", ns, data={"state": "awaited"}))
    nameless = in_wave(1, o.configmap(None, ns, data=found["data"]), on_missing="wait")
    other = in_wave(2, o.configmap("other", ns), on_existing="delete")
    job = site.apply(nameless, other, in_wave(3, latch(ns)), **WAVES).reaches("NotCreatedYet", "latch")
    api.delete(found)
    api.create(o.configmap("latch", ns))
    job.reaches("NotAsDeclared")


def test_a_deletion_soaks_even_while_its_kind_is_missing(site, api, ns):
    widget = o.widget(site.group, "w", ns)
    job = site.apply(instruct(widget, on_existing="delete", soak="1h"), command=DRIVEN).reaches("Soaking")
    api.create(o.crd(site.group))
    api.create(widget)
    eventually(lambda: not api.get(widget))
    assert job.hurry_until(step=600).exits(0).reasons == {"w": "Deleted"}


def test_what_follows_a_deleted_webhook_does_not_wait_for_its_soak(site, api, ns):
    hook = api.create(o.obj("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", ns))
    gone = instruct(o.obj(hook["apiVersion"], hook["kind"], ns), on_existing="delete", soak="1h")
    job = site.apply(gone, o.configmap("setting", ns)).reaches("Soaking").reaches("Created", "setting")
    assert [verb for verb, _, _ in job.writes()] == ["delete", "create"]


def test_its_own_catalog_is_put_back_for_a_subscription(site, api, olm_objects, ns):
    catalog = o.catalog_source(ns)
    subscription = in_wave(2, o.subscription("op", ns, source=ns), wait="ready")
    job = site.apply(in_wave(1, catalog), in_wave(1, o.operator_group(ns)), subscription, **WAVES)
    job.reaches("CatalogUnavailable")
    api.delete(catalog)
    eventually(lambda: api.get(catalog))
    api.delete(o.operator_group(ns))
    eventually(lambda: api.get(o.operator_group(ns)))
    api.delete(o.operator_group(ns))
    assert job.exits(1).reasons["group"] == "Disappeared"


@pytest.mark.parametrize("needed", ["kind", "owner"])
def test_so_is_whatever_else_a_later_wave_misses(site, api, ns, needed):
    own = o.crd(site.group) if needed == "kind" else o.configmap("owner", ns)
    user = o.widget(site.group, "user", ns) if needed == "kind" else o.configmap("user", ns)
    if needed == "owner":
        reference = {"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": "from-afar"}
        user["metadata"]["ownerReferences"] = [reference]
    job = site.apply(in_wave(1, own), in_wave(2, latch(ns)), in_wave(3, user), **WAVES).reaches(
        "NotCreatedYet"
    )
    api.delete(own)
    eventually(lambda: not api.get(own))
    api.create(o.configmap("latch", ns))
    assert job.exits(0).states["user"] == "Created"


def test_nor_does_the_same_wait_in_a_later_wave_count_as_done(site, api, ns):
    found = api.create(o.configmap("found", ns, data={"state": "awaited"}))
    nameless = instruct(o.configmap(None, ns, data=found["data"]), on_missing="wait")
    deletion = in_wave(2, o.configmap("found", ns), on_existing="delete")
    job = site.apply(in_wave(1, nameless), deletion, in_wave(3, nameless), **WAVES).reaches("NotAsDeclared")
    api.create(o.configmap("another", ns, data=found["data"]))
    job.exits(0)
