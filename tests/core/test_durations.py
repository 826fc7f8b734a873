import pytest
from hypothesis import given
from hypothesis import strategies as st

from rollsure.core import durations
from rollsure.core.errors import InputError

SECONDS = {
    "0": 0,
    "-0s": 0,
    "+45s": 45,
    "1m30s": 90,
    "30s1m": 90,
    "1.5h": 5400,
    ".5s": 0.5,
    "1.m": 60,
    "1m5ms": 60.005,
    "1us1\N{MICRO SIGN}s1\N{GREEK SMALL LETTER MU}s": 3e-6,
    "1.9ns": 1e-9,
    "2562047h": 2562047 * 3600,
}
REFUSED = {
    "30": "30s",
    "2d": "48h",
    "-5s": "minus",
    "2562048h": "292 years",
    **dict.fromkeys(("", "s", ".s", "5 m", "5M", "5min", "1m30", "1e3s", "1m-5s", "٣s"), "1m30s"),
}


@pytest.mark.parametrize(("text", "seconds"), SECONDS.items())
def test_a_go_duration_is_read(text, seconds):
    assert durations.parse(text) == seconds


@pytest.mark.parametrize(("text", "fix"), REFUSED.items())
def test_anything_else_is_refused_with_a_fix(text, fix):
    with pytest.raises(InputError) as raised:
        durations.parse(text)
    assert fix in raised.value.fix


def test_a_negative_duration_is_read_where_the_caller_has_a_meaning_for_it():
    assert durations.parse("-1m", signed=True) == -60


@pytest.mark.parametrize(
    ("seconds", "text"),
    [
        *[(0, "0s"), (0.25, "250ms"), (0.9999, "1s"), (3.14, "3.1s"), (45, "45s"), (59.97, "1m")],
        *[(90, "1m30s"), (600, "10m"), (3605, "1h5s"), (-2, "-2s"), (float("inf"), "forever")],
    ],
)
def test_a_duration_is_rounded_for_reading(seconds, text):
    assert durations.to_text(seconds) == text


@given(st.integers(0, 10**9))
def test_whole_seconds_survive_being_written(seconds):
    assert durations.parse(durations.to_text(seconds)) == seconds


@given(st.text("0123456789.+-hmsun _e") | st.text())
def test_any_text_is_a_duration_or_an_input_error(text):
    try:
        assert durations.parse(text) >= 0
    except InputError as error:
        assert error.fix
