import tracemalloc
from copy import copy

from tests.lab import objects as o
from ztp_apply.model.objects import Store


def test_neither_a_reader_nor_a_later_event_changes_a_copy():
    store = Store()
    store["ns", "a"], store["ns", "b"] = {"text": "\U0001f600 \ud800"}, {}
    earlier = copy(store)
    earlier["ns", "a"].clear()
    del store["ns", "b"]
    assert (dict(earlier), list(store)) == (
        {("ns", "a"): {"text": "\U0001f600 \ud800"}, ("ns", "b"): {}},
        [("ns", "a")],
    )


def test_an_object_takes_little_more_than_its_text():
    store = Store()
    tracemalloc.start()
    for number in range(1000):
        store["ns", f"op-{number}"] = o.subscription(f"op-{number}", "ns")
    size, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert size / len(store) < 600
