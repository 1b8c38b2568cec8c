"""A result is reused only for the very same arguments."""

from ztp_apply.tools.reuse import MOST_KEPT, content_key, reused


def test_only_the_very_same_argument_gets_the_earlier_result():
    copy = reused(dict)
    obj = {"a": 1}
    assert copy(obj) is copy(obj)
    assert copy({"a": True})["a"] is True


def test_an_object_that_gets_the_id_of_a_freed_one_gets_its_own_result():
    numbers = range(3 * MOST_KEPT)
    assert [content_key([number]) for number in numbers] == [f"[{number}]" for number in numbers]


def test_the_result_that_was_used_longest_ago_goes_first():
    copy = reused(dict)
    common = {}
    rare = {}
    first_of_common = copy(common)
    first_of_rare = copy(rare)
    for _ in range(MOST_KEPT):
        copy({})
        assert copy(common) is first_of_common
    assert copy(rare) is not first_of_rare
