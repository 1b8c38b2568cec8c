"""The record in memory and as text: its keys, its size, and that it never shrinks."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.lab import objects as o
from tests.record.payloads import in_wave, plan_of
from ztp_apply.model.outcome import Blocked, Reason
from ztp_apply.record.record import MOST_BYTES, Record
from ztp_apply.record.rules.marks import Keys, Mark, Stage, digest
from ztp_apply.record.rules.stored import StoredRecord
from ztp_apply.record.rules.undoing import undoes

DONE = Mark(Stage.DONE)
KEYS = ["CD8Rkph30d", "n424_H6FqE", "mPrCCyifJj", "_qjL8czm8D"]
MARKS = st.dictionaries(
    st.integers(0, 20).map(digest),
    st.builds(Mark, st.sampled_from(Stage), st.sampled_from(["", "7"]), st.sampled_from([0, 1700000000])),
)


def loaded(text=None):
    record = Record(lambda: 0, is_kept=True)
    record.load({"record": text} if text else {})
    return record


def stored_marks(record):
    return StoredRecord.parse(record.draft().text).marks


def test_the_keys_stay_as_released():
    """A stored record means nothing if they change."""
    job = in_wave(2, o.batch_job("task", "ns"), wait="ready")
    plan = plan_of(in_wave(1, o.configmap("c", "ns"), on_existing="delete"), job)
    keys, (deletion, job) = Keys(plan), plan.manifests
    assert [keys.of_write(deletion), keys.of_write(job), keys.of_wait(job), keys.of_run(job)] == KEYS


def test_equal_copies_in_two_waves_have_keys_of_their_own():
    claim = o.configmap("c", "ns")
    plan = plan_of(*(in_wave(n, claim, on_existing="delete" if n % 2 else "keep") for n in range(4)))
    assert len(set(map(Keys(plan).of_write, plan.manifests))) == 4


@given(MARKS, MARKS)
def test_no_try_shrinks_it(earlier, own):
    record = Record(lambda: 0, is_kept=True)
    for key, mark in own.items():
        record.put(key, mark)
    record.load({"record": StoredRecord(earlier).text()})
    stored = stored_marks(record)
    assert stored.keys() == earlier.keys() | own.keys()
    assert all(
        stored[key].stage is not Stage.BEGUN for key, mark in earlier.items() if mark.stage is not Stage.BEGUN
    )


def test_the_largest_payload_fits_and_a_full_record_keeps_what_it_has():
    first = loaded()
    for number in range(2 * 25_000):  # A write and a wait for each object.
        first.put(digest(number), DONE)
    assert len(stored_marks(first)) == 50_000
    second = loaded(first.draft().text)
    keys = [digest("corrected", number) for number in range(50_000)]
    for key in keys:
        second.put(key, DONE)
    with pytest.raises(Blocked):  # The reserve takes the mark that a write needs.
        second.await_saved(keys[-1:])
    second.saved(second.draft())
    second.await_saved(keys[-1:])
    with pytest.raises(Blocked) as full:
        second.await_saved(keys)
    assert full.value.outcome.reason is Reason.PROGRESS_NOT_RECORDED
    assert stored_marks(second).keys() > stored_marks(first).keys()
    assert len(second.draft().text) < MOST_BYTES + 100


def test_a_mark_that_was_made_during_a_write_is_not_saved_by_it():
    record = loaded()
    draft = record.draft()
    record.put("key", DONE)
    record.saved(draft)
    with pytest.raises(Blocked):
        record.await_saved(["key"])
    assert json.loads(record.draft().text)["marks"] == {"done": "key"}


@pytest.mark.parametrize(
    ("earlier", "later", "expected"),
    [
        ("delete a=1", "keep a=1", True),
        ("keep a=1", "delete a=1", True),
        ("delete a=1", "delete a=1", False),
        ("merge a=1", "merge a=2", True),
        ("merge a=1", "extend b=2", False),
        ("exact a=1", "merge b=2", True),
        ("merge a=1", "exact b=2", True),
        ("exact a=1", "exact a=1", False),
        ("keep a=1", "merge a=2", False),
        ("merge a=1", "keep a=2", False),
    ],
)
def test_which_copies_undo_each_other(earlier, later, expected):
    def copy(wave, words):
        policy, field = words.split()
        return in_wave(wave, o.configmap("c", "ns", data=dict([field.split("=")])), on_existing=policy)

    first, second = plan_of(copy(1, earlier), copy(2, later)).manifests
    assert undoes(second, first) is expected
