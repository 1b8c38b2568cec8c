"""A corrected payload keeps the progress of what has not changed, and applies what has."""

import pytest

from tests.lab import objects as o
from tests.lab.soak.judge import WAVE
from tests.lab.soak.plan import annotate, instruct
from tests.record.payloads import WAVES, in_wave, latch, replaced_claim, uid


@pytest.fixture
def corrected(site, api, ns):
    """Runs a payload until its last wave waits, and then its correction to the end. Gives the retry."""

    def run(first, second, **env):
        site.apply(*first, in_wave(9, latch(ns, "typo")), **WAVES).reaches("NotCreatedYet", "typo").kill()
        api.create(o.configmap("latch", ns))
        return site.apply(*second, in_wave(9, latch(ns)), **WAVES, **env).exits(0)

    return run


def merge(wave, ns, **data):
    return in_wave(wave, o.configmap("c", ns, data=data), on_existing="merge")


@pytest.mark.parametrize("env", [{}, {"ZTP_WAIT": "ready", "ZTP_ON_EXISTING": "merge"}])
def test_a_typo_in_a_later_wave_or_a_setting_repeats_no_deletion(corrected, api, ns, env):
    api.create(o.configmap("claim", ns))
    claim = replaced_claim(ns)[:2]
    assert corrected(claim, claim, **env).stored_writes() == []


def test_nor_does_moving_the_waves_or_the_files(corrected, ns):
    delete, create, _ = replaced_claim(ns)
    assert corrected([delete, create], [in_wave(7, create), in_wave(5, delete)]).stored_writes() == []


def test_nor_a_correction_of_the_new_object_itself(corrected, api, ns):
    delete, create, _ = replaced_claim(ns)
    better = in_wave(2, create | {"data": {"key": "better"}}, on_existing="merge")
    assert corrected([delete, create], [delete, better]).stored_writes() == [("update", "claim")]
    assert api.get(create)["data"] == {"key": "better"}


def test_a_corrected_later_merge_does_not_pass_through_the_earlier_value(corrected, api, ns):
    first = merge(1, ns, a="1")
    retry = corrected([first, merge(2, ns, a="2")], [first, merge(2, ns, a="3")])
    assert (retry.stored_writes(), api.get(first)["data"]) == ([("update", "c")], {"a": "3"})


def test_a_corrected_earlier_merge_is_applied_in_its_own_wave_without_going_back(corrected, api, ns):
    later = merge(3, ns, a="2")
    needs_it = in_wave(2, o.configmap(None, ns, data={"b": "right"}), on_missing="wait")
    retry = corrected(
        [merge(1, ns, a="1", b="typo"), later], [merge(1, ns, a="1", b="right"), needs_it, later]
    )
    assert (retry.stored_writes(), api.get(later)["data"]) == ([("update", "c")], {"a": "2", "b": "right"})


def test_dropping_the_later_copy_is_a_correction(corrected, api, ns):
    delete, create, _ = replaced_claim(ns)
    first = merge(1, ns, a="1")
    corrected([delete, create, first, merge(2, ns, a="2")], [delete, first])
    assert (api.get(create), api.get(first)["data"]) == (None, {"a": "1"})


@pytest.mark.parametrize("was_there", [True, False])
def test_a_new_deletion_takes_the_old_object_but_not_the_payloads_own(corrected, api, ns, was_there):
    delete, create, _ = replaced_claim(ns)
    if was_there:
        api.create(o.configmap("claim", ns, data={"key": "old"}))
    expected = [("create", "claim"), ("delete", "claim")] if was_there else []
    assert corrected([create], [delete, create]).stored_writes() == expected
    assert api.get(create)["data"] == create["data"]


def test_a_corrected_wait_holds_the_next_wave(site, api, ns):
    api.create(o.crd(site.group))
    widget = in_wave(1, o.widget(site.group, "w", ns))
    site.apply(widget, in_wave(2, latch(ns)), **WAVES).reaches("NotCreatedYet").kill()
    made = uid(api, widget)
    new = in_wave(2, o.configmap("new", ns))
    retry = site.apply(in_wave(1, widget, wait="condition=Ready"), new, **WAVES).reaches("NotReady")
    assert retry.reasons["new"] == "AwaitingTurn"
    api.set_status(widget, {"conditions": [{"type": "Ready", "status": "True"}]})
    retry.exits(0)
    assert uid(api, widget) == made


def test_setting_the_default_namespace_repeats_no_deletion(corrected, ns):
    role = o.obj(f"{o.RBAC}/v1", "ClusterRole", ns)
    copies = [in_wave(1, role, on_existing="delete"), in_wave(2, role)]
    assert corrected(copies, copies, ZTP_NAMESPACE=ns).stored_writes() == []


def test_renumbering_talms_waves_does_not_go_back(corrected, ns):
    def copies(*waves):
        manifests = (instruct(o.configmap("c", ns, data={"a": a}), on_existing="merge") for a in "12")
        return [
            annotate(manifest, {WAVE: str(wave)}) for manifest, wave in zip(manifests, waves, strict=True)
        ]

    assert corrected(copies(1, 2), copies(3, 4)).stored_writes() == []


def test_nor_does_a_correction_of_every_copy(corrected, api, ns):
    retry = corrected(
        [merge(1, ns, a="1"), merge(2, ns, a="2")], [merge(1, ns, a="1", b="1"), merge(2, ns, a="2", b="1")]
    )
    assert (retry.stored_writes(), api.get(merge(1, ns))["data"]) == ([("update", "c")], {"a": "2", "b": "1"})


@pytest.mark.parametrize("skip", [{"cluster_version": "<1.0"}, {"management_state": "Unmanaged"}])
def test_a_manifest_that_was_only_skipped_has_made_no_progress(site, api, install, ns, skip):
    install.begin()
    api.create(o.configmap("claim", ns, data={"key": "old"}))
    delete, create, _ = replaced_claim(ns)
    site.apply(instruct(delete, **skip), create, **WAVES).exits(0)
    site.apply(delete, create, **WAVES).exits(0)
    assert api.get(create)["data"] == create["data"]
