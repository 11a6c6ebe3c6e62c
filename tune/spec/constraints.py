"""A bound on one of the user's metrics, as given by `--require`."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass

_PATTERN = re.compile(r"info:\s*(?P<name>[^<>=]*[^<>=\s])\s*(?P<operator>[<>]=)\s*(?P<bound>\S+)")


@dataclass(frozen=True)
class Constraint:
    name: str
    """The key in the environment's `info`, or in the details that a user's function yields."""
    is_lower_bound: bool
    bound: float

    @classmethod
    def parse(cls, text: str) -> Constraint:
        """Raises `ValueError` unless `text` has the form `info:KEY>=X` or `info:KEY<=X`."""
        expected = "Input should be info:KEY>=NUMBER or info:KEY<=NUMBER, in quotes on a command line"
        if not (match := _PATTERN.fullmatch(text.strip())):
            raise ValueError(expected)
        try:
            bound = float(match["bound"])
        except ValueError:
            raise ValueError(f"{expected}, but {match['bound']!r} is not a number") from None
        if not math.isfinite(bound):
            raise ValueError(f"The bound must be finite, got {bound}")
        return cls(match["name"], match["operator"] == ">=", bound)

    @property
    def key(self) -> str:
        return f"info:{self.name}"

    def find_value(self, details: Mapping[str, float]) -> float | None:
        """The metric in one evaluation's `details`, or `None` if they lack it."""
        return details.get(self.key, details.get(self.name))

    def compute_violation(self, value: float | None) -> float:
        """The distance by which `value` misses the bound, relative to the bound. Infinite for `None`."""
        if value is None:
            return math.inf
        distance = self.bound - value if self.is_lower_bound else value - self.bound
        # A mean of values that all equal the bound may differ from it by rounding.
        return 0.0 if distance <= 1e-9 * abs(self.bound) else distance / (abs(self.bound) or 1)

    def is_met(self, value: float | None) -> bool:
        return not self.compute_violation(value)

    def __str__(self) -> str:
        return f"{self.key}{'>=' if self.is_lower_bound else '<='}{self.bound:.15g}"


def parse_constraints(texts: tuple[str, ...]) -> tuple[str, ...]:
    """Returns `texts` in canonical form and order. Raises `ValueError` if no value can meet them all."""
    constraints = sorted(set(map(Constraint.parse, texts)), key=str)
    for lower in constraints:
        for upper in constraints:
            is_pair = lower.name == upper.name and lower.is_lower_bound and not upper.is_lower_bound
            if is_pair and lower.bound > upper.bound:
                raise ValueError(f"{lower} and {upper} cannot both hold")
    return tuple(map(str, constraints))
