from collections import Counter

from tests.lab.soak.scenario import soak_once
from tests.lab.stand_ins.install import Install


def test_a_short_soak_keeps_the_promise(fresh_plane):
    install, tally = Install(fresh_plane.api), Counter()
    for seed in range(12):
        soak_once(fresh_plane, install, seed, tally)
    assert any(name.startswith("fault: ") for name in tally)
