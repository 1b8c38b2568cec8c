import itertools
import random

import pytest
import yaml

from ztp_apply.model.matching import first_mismatch

CONDITIONS = "[{type: Updating, status: 'False'}, {type: Updated, status: 'True', reason: Done}]"


@pytest.mark.parametrize(
    ("declared", "live", "path"),
    [
        ("{a: 1}", "{a: 1, b: 2}", None),
        ("{a: 1, b: {c: 2}, d: 3}", "{a: 1, b: {c: 3}}", ("b", "c")),
        ("{a: 0, b: false, c: 0.0, d: []}", "{}", None),
        ("{a: 1}", "{}", ("a",)),
        ("{a: true}", "{}", ("a",)),
        ("{a: ''}", "{}", ("a",)),
        ("{a: {}}", "{}", ("a",)),
        ("{status: {ready: false}}", "{}", ("status",)),
        ("{a: 1}", "null", ()),
        ("{a: null, b: null}", "{b: {c: 1}}", None),
        ("{a: null}", "{a: x}", ("a",)),
        ("{a: 1Gi, b: 500m, c: 2}", "{a: 1024Mi, b: '0.5', c: 2000m}", None),
        ("{a: 1Gi}", "{a: 1G}", ("a",)),
        ("{a: 1, b: 'true', c: 2.0}", "{a: '1', b: true, c: 2}", None),
        ("{a: true}", "{a: 'True'}", ("a",)),
        ("{a: true}", "{a: 1}", ("a",)),
        ("{a: 0}", "{a: false}", ("a",)),
        ("{a: x}", "{a: [x]}", ("a",)),
        ("{a: [x]}", "{a: x}", ("a", 0)),
        ("[b, a]", "[a, b, c]", None),
        ("[a, d]", "[a, b, c]", (1,)),
        ("[a, a]", "[a, b]", (1,)),
        ("[1Gi]", "[1024Mi]", (0,)),
        ("[0]", "[]", (0,)),
        ("[[]]", "[x]", (0,)),
        ("[{type: Updated, status: 'True'}]", CONDITIONS, None),
        ("[{type: Updating, status: 'True'}]", CONDITIONS, (0, "status")),
        ("[{type: Degraded, status: 'False'}]", CONDITIONS, (0,)),
        ("[{name: b, v: [1]}]", "[{name: a, v: [1]}, {name: b, v: [2]}]", (0, "v", 0)),
        ("[{name: a, v: 2}]", "[{name: a, v: 1}, {name: a, v: 2}]", None),
        ("[{a: 1}, {b: 2}]", "[{a: 1, b: 2}]", (1,)),
        ("[{a: 1}, {a: 1, b: 2}]", "[{a: 1, b: 2}, {a: 1}]", None),
    ],
)
def test_musthave(declared, live, path):
    assert first_mismatch(yaml.safe_load(declared), yaml.safe_load(live)) == path


def test_lists_match_if_any_order_of_the_live_entries_does():
    rng = random.Random(1)

    def entries(count, keys):
        return [dict.fromkeys(rng.sample("abcd", rng.randint(*keys)), "x") for _ in range(count)]

    verdicts = set()
    for _ in range(400):
        declared, live = entries(4, (0, 2)), entries(rng.randint(3, 5), (1, 3))
        expected = any(
            all(one.keys() <= other.keys() for one, other in zip(declared, order, strict=True))
            for order in itertools.permutations(live, len(declared))
        )
        assert (first_mismatch(declared, live) is None) == expected, (declared, live)
        verdicts.add(expected)
    assert verdicts == {True, False}
