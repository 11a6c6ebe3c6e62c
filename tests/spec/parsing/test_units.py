import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tune.spec.parsing.units import format_count, format_duration, parse_count, parse_duration


@pytest.mark.parametrize("text", [100000, 1e5, "100000", "1e5", "100k", "100K", "0.1M", "100_000", " 100k "])
def test_parse_count_formats(text):
    assert parse_count(text) == 100_000


@pytest.mark.parametrize("text", ["", "k", "1.5", "nan", "inf", "1e999999999", "1e-999999999", "ten", True])
def test_parse_count_invalid(text):
    with pytest.raises(ValueError, match="whole number"):
        parse_count(text)


@settings(derandomize=True, max_examples=50)
@given(st.integers(0, 9999), st.sampled_from([1, 100, 1000, 100_000]))
def test_count_round_trip(number, scale):
    assert parse_count(format_count(number * scale).replace(",", "")) == number * scale


@pytest.mark.parametrize(
    ("text", "seconds"), [("30m", 1800), ("1h30m", 5400), ("90", 90), ("0.5s", 0.5), (7, 7)]
)
def test_duration_round_trip(text, seconds):
    assert parse_duration(text) == parse_duration(format_duration(seconds)) == seconds
