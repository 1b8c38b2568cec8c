"""What an object's other copies leave for one copy to do, as tables."""

import json

import pytest

from ztp_apply.attempt.rules import end_state
from ztp_apply.model.options import OnExisting, Options, Wait
from ztp_apply.payload.findings import Place
from ztp_apply.payload.manifest import Manifest
from ztp_apply.payload.plan import Copies


def copy(wave, policy="merge", spec=None, status=None, version="v1", **options):
    """Return one wave's copy of the same Widget."""
    api_version = f"example.com/{version}"
    body = {"apiVersion": api_version, "kind": "Widget", "metadata": {"name": "w"}, "spec": spec or {}}
    return Manifest(
        Place("all.yaml", wave),
        api_version,
        "Widget",
        name="w",
        encoded=json.dumps(body).encode(),
        encoded_status=json.dumps(status or {}).encode(),
        options=Options(OnExisting(policy), **options),
        wave=wave,
    )


def conditions(**statuses):
    return {"conditions": [{"type": name, "status": status} for name, status in statuses.items()]}


@pytest.mark.parametrize(
    ("policy", "begun", "was_applied", "later", "to_come"),
    [
        ("merge", 0, False, [], [3, 4, 5]),
        ("merge", 2, False, [3], [4, 5]),
        ("merge", 0, True, [3], [4, 5]),  # An applied merge yields to later merges, up to a deletion.
        ("merge", 3, True, [3, 4, 5], []),
        ("keep", 0, True, [], [3, 4, 5]),
        ("delete", 0, False, [], [3, 4, 5]),
        ("delete", 0, True, [3, 4, 5], []),
    ],
)
def test_which_later_copies_count(policy, begun, was_applied, later, to_come):
    others = [copy(1), copy(3), copy(4, "delete"), copy(5)]
    copies = end_state.arranged(copy(2, policy), others, 1, begun, was_applied)
    assert [[each.wave for each in group] for group in copies] == [[1], later, to_come]


@pytest.mark.parametrize(
    ("policy", "later", "is_served", "was_applied", "is_superseded"),
    [
        ("merge", copy(2), True, True, False),
        ("merge", copy(2, "delete"), True, False, True),
        ("delete", copy(2), True, True, True),
        ("delete", copy(2), True, False, False),  # A deletion that was never applied is a correction.
        ("merge", copy(2, version="v2"), True, True, False),
        ("merge", copy(2, version="v2"), False, True, True),
        ("merge", copy(2), False, True, False),
    ],
)
def test_a_deletion_or_a_new_version_supersedes_a_copy(policy, later, is_served, was_applied, is_superseded):
    found = end_state.superseded_by(copy(1, policy), Copies(later=(later,)), is_served, was_applied)
    assert found == (later if is_superseded else None)


def test_a_deletion_that_is_still_to_come_supersedes_nothing():
    assert end_state.superseded_by(copy(1), Copies(to_come=(copy(2, "delete"),)), True, True) is None


@pytest.mark.parametrize(
    ("earlier", "later", "left"),
    [
        ({"a": 1}, {"b": 2}, {"a": 1}),
        ({"a": 1, "b": 1}, {"b": 2}, {"a": 1}),
        ({"sync": {"a": 1, "b": 1}}, {"sync": {"b": 2}}, {"sync": {"a": 1}}),
        (conditions(Valid="True", Synced="True"), conditions(Synced="False"), conditions(Valid="True")),
    ],
)
def test_a_declared_status_is_awaited_less_what_a_later_one_declares(earlier, later, left):
    copies = Copies(later=(copy(2, status=later, wait=Wait.STATUS),))
    remaining = end_state.with_remaining_wait(copy(1, status=earlier, wait=Wait.STATUS), copies)
    assert (remaining.options.wait, remaining.declared_status()) == (Wait.STATUS, left)


@pytest.mark.parametrize(
    ("wait", "later_status", "lasts"),
    [
        ({"wait": Wait.STATUS, "status": {"a": 1}}, {"a": 2}, False),
        ({"wait": Wait.READY}, conditions(Ready="True"), True),
        ({"wait": Wait.READY}, conditions(Ready="False"), False),
        ({"wait": Wait.READY, "wait_condition": "Synced"}, conditions(Ready="False"), True),
        ({"wait": Wait.READY, "wait_condition": "Synced"}, conditions(Synced="False"), False),
    ],
)
def test_a_wait_and_its_soak_last_unless_a_later_status_contradicts_them(wait, later_status, lasts):
    manifest = copy(1, soak=30, **wait)
    copies = Copies(later=(copy(2, status=later_status, wait=Wait.STATUS),))
    remaining = end_state.with_remaining_wait(manifest, copies)
    assert remaining.options == (manifest.options if lasts else Options(OnExisting.MERGE))


FIRST = {"a": 1, "b": 1}
SECOND = {"b": 2}

# Each case has a copy, its other copies, whether it was applied, and the wave and spec of each layer.
LAYERS = {
    "a lone merge": (copy(1, spec=FIRST), Copies(), False, [(1, FIRST)]),
    "the latest merge makes the earlier ones too": (
        copy(2, spec=SECOND),
        Copies(earlier=(copy(1, spec=FIRST),)),
        True,
        [(1, FIRST), (2, SECOND)],
    ),
    "but not those before a deletion": (
        copy(3, spec=SECOND),
        Copies(earlier=(copy(1, spec=FIRST), copy(2, "delete"))),
        False,
        [(3, SECOND)],
    ),
    "an applied merge leaves all to a later one": (
        copy(1, spec=FIRST),
        Copies(later=(copy(2, spec=SECOND),)),
        True,
        [],
    ),
    "a corrected merge makes the later one too": (
        copy(1, spec=FIRST),
        Copies(later=(copy(2, spec=SECOND),)),
        False,
        [(1, FIRST), (2, SECOND)],
    ),
    "a merge leaves out what another version merges later": (
        copy(1, spec=FIRST),
        Copies(later=(copy(2, spec=SECOND, version="v2"),)),
        True,
        [(1, {"a": 1})],
    ),
    "keep leaves out what a merge is still to set": (
        copy(1, "keep", FIRST),
        Copies(to_come=(copy(2, spec=SECOND),)),
        False,
        [(1, {"a": 1})],
    ),
    "but not what follows a deletion": (
        copy(1, "keep", FIRST),
        Copies(to_come=(copy(2, "delete"), copy(3, spec=SECOND))),
        False,
        [(1, FIRST)],
    ),
    "a field that is replaced later goes whole": (
        copy(1, "keep", {"a": 1, "map": {"x": 1}}),
        Copies(to_come=(copy(2, spec={"map": {"y": 2}}, replace=(("spec", "map"),)),)),
        False,
        [(1, {"a": 1})],
    ),
}


@pytest.mark.parametrize(("manifest", "copies", "was_applied", "expected"), LAYERS.values(), ids=LAYERS)
def test_what_a_copy_compares_with_the_live_object(manifest, copies, was_applied, expected):
    layers = end_state.layers(manifest, manifest.body(), copies, was_applied)
    assert [(layer.manifest.wave, layer.body["spec"]) for layer in layers] == expected
