"""Parsing and formatting of counts such as `100k` and durations such as `30m`."""

import re
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal, DecimalException
from typing import Any

import pytimeparse2

_MULTIPLIERS = {"k": "e3", "m": "e6", "b": "e9"}
_MAX_COUNT = 10**18


def parse_count(value: Any) -> int:
    """Parses an integer written as `100000`, `1e5` or `100k`, or raises `ValueError`."""
    text = str(value).strip().lower()
    if text[-1:] in _MULTIPLIERS:
        text = text[:-1] + _MULTIPLIERS[text[-1]]
    with suppress(DecimalException):
        if abs(number := Decimal(text)) <= _MAX_COUNT and number == int(number):
            return int(number)
    raise ValueError("Input should be a whole number, such as 100000, 1e5 or 100k")


def parse_duration(value: Any) -> float:
    """Returns a duration in seconds, or raises `ValueError`. A number without a unit is in seconds."""
    if isinstance(value, timedelta):
        return value.total_seconds()
    if type(value) in (int, float):
        return value
    if match := re.fullmatch(r"(\d+):(\d\d)", str(value).strip()):
        raise ValueError(f"Input is ambiguous: write {match[1]}h{match[2]}m or {match[1]}m{match[2]}s")
    if (duration := pytimeparse2.parse(str(value))) is None:
        raise ValueError("Input should be a duration, such as 90s, 30m or 1h30m")
    return parse_duration(duration)


def format_count(count: int) -> str:
    """Formats `count` exactly, with the suffix `k` or `M` where one decimal suffices."""
    for suffix, size in (("M", 10**6), ("k", 10**3)):
        if count >= size and count % (size // 10) == 0:
            return f"{count / size:g}{suffix}"
    return f"{count:,}"


def format_duration(seconds: float) -> str:
    """Formats `seconds` as `1.5s`, `45s`, `2m05s` or `1h30m`."""
    if seconds < 9.95:
        return f"{seconds:.1f}s"
    minutes, remainder = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}h{minutes:02}m" if hours else f"{minutes}m{remainder:02}s" if minutes else f"{remainder}s"
