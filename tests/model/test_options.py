"""Version ranges and waves, as tables."""

import pytest

from ztp_apply.model.options import read_wave
from ztp_apply.model.versions import parse_range, parse_version


@pytest.mark.parametrize(
    ("text", "inside", "outside"),
    [
        (">=4.16 <4.19", "4.16.0-rc.1 4.18.99", "4.15.9 4.19.0-ec.2 4.19.0-0.nightly-2026-01-01"),
        ("<=4.18", "4.18.9 4.9.0", "4.19.0"),
        ("> 4.16", "4.17.0 4.100.0", "4.16.5"),
        (">4.16.2, <5", "4.16.3", "4.16.2 5.0.0"),
        ("1.34", "v1.34.3+k3s1", "v1.35.0"),
    ],
)
def test_version_ranges(text, inside, outside):
    holding = [
        version
        for version in f"{inside} {outside}".split()
        if parse_range(text).includes(parse_version(version))
    ]
    assert holding == inside.split()


@pytest.mark.parametrize("text", ["", "new", "=>4", ">=4.16 || <4.10", ">=4.19 <4.16", "4.x"])
def test_malformed_ranges(text):
    with pytest.raises(ValueError, match="range"):
        parse_range(text)


@pytest.mark.parametrize(
    ("annotation", "source", "wave"),
    [
        ("10", "20-a.yaml", 10),
        (None, "020_a.yaml", 20),
        (None, "3-top/9-sub/1-a.yaml", 3),
        (None, "top/7-a.yaml", 7),
        (None, "a1.yaml", 0),
        (None, "5g-core.yaml", 0),
        (None, "5g/10.yaml", 10),
        ("1.5", "a", None),
    ],
)
def test_waves(annotation, source, wave):
    assert read_wave({"ran.openshift.io/ztp-deploy-wave": annotation} if annotation else {}, source) == wave
