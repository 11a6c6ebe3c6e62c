"""Number formats with enough digits to keep different values distinct."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from tune.display.text import format_value

_MAX_DIGITS = 17
"""Enough to distinguish any two floats."""


def make_distinct_formatter(
    values: Iterable[Any], format_item: Callable[[Any], str] = format_value
) -> Callable[[Any], str]:
    """Returns `format_item`, extended by the digits that each float needs to differ from other `values`."""
    texts = {value: format_item(value) for value in values if isinstance(value, float)}
    ambiguous = list(texts)
    for digits in range(5, _MAX_DIGITS + 1):
        counts = Counter(texts[value] for value in ambiguous)
        ambiguous = [value for value in ambiguous if counts[texts[value]] > 1]
        texts |= {value: f"{value:,.{digits}g}" for value in ambiguous}
    return lambda value: texts[value] if isinstance(value, float) and value in texts else format_item(value)
