import pytest

from ztp_apply.model.duration import parse_duration
from ztp_apply.settings import VARIABLES, Owner, read_settings


def settings(**environ):
    found, errors = read_settings(environ, {})
    assert errors == []
    return found


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("0", 0),
        ("60s", 60),
        ("1h2m3.5s", 3723.5),
        ("1.5m", 90),
        (".5s", 0.5),
        ("5.s", 5),
        ("300ms", 0.3),
        ("-1s", -1),
    ],
)
def test_go_durations(text, seconds):
    assert parse_duration(text) == pytest.approx(seconds)


@pytest.mark.parametrize("text", ["", "60", "60saaa", "s", "1d", "1 s", "1e3s", ".s", "1s\n", "9999999h"])
def test_what_go_refuses_is_no_duration(text):
    with pytest.raises(ValueError, match=r".*"):
        parse_duration(text)


def test_limits_depend_on_the_gate():
    assert (settings().timeout, settings().reject_timeout, settings().abort_interval) == (None, None, 30)
    assert (settings(ZTP_GATE="none").timeout, settings(ZTP_GATE="none").reject_timeout) == (1800, 120)
    assert settings(ZTP_GATE="none", ZTP_TIMEOUT="0").timeout is None


def test_the_success_delay_follows_the_extension_unless_set():
    assert settings(END_CONDITION_EXTENSION_TIME="60s").success_delay == 60
    assert settings(END_CONDITION_EXTENSION_TIME="60s", ZTP_SUCCESS_DELAY="0s").success_delay == 0


def test_a_flag_wins_over_its_variable():
    assert read_settings({"ZTP_MAX_WORKERS": "2"}, {"max_workers": "3"})[0].max_workers == 3


@pytest.mark.parametrize(
    "name", [v.name for v in VARIABLES if v.name.startswith("ZTP_") and v.parse is not str]
)
def test_a_malformed_value_names_its_variable_and_what_it_takes(name):
    (error,) = read_settings({name: "-?"}, {})[1]
    assert error.startswith(f"{name} takes ")


@pytest.mark.parametrize(
    "environ",
    [
        {"ZTP_MAX_WORKERS": "0"},
        {"ZTP_ABORT_INTERVAL": "0s"},
        {"ZTP_TIMEOUT": "-1s"},
        {"ZTP_STATUS_CONFIGMAP": "ztp-post-provision"},
    ]
    + [
        {"ZTP_OWNER": text}
        for text in ("v1/ConfigMap", "ConfigMap/ns/name", "v1/ConfigMap/a/b/c", "v1/ConfigMap//x")
    ],
)
def test_values_that_make_no_sense(environ):
    assert len(read_settings(environ, {})[1]) == 1


@pytest.mark.parametrize(
    ("text", "owner"),
    [
        ("v1/Namespace/x", Owner("v1", "Namespace", "", "x")),
        ("v1/ConfigMap/ns/x", Owner("v1", "ConfigMap", "ns", "x")),
        ("a.b/v1/Site/x", Owner("a.b/v1", "Site", "", "x")),
        ("batch/v1/Job/ns/x", Owner("batch/v1", "Job", "ns", "x")),
    ],
)
def test_owners(text, owner):
    assert settings(ZTP_OWNER=text).owner == owner
