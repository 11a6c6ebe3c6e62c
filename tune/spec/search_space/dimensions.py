"""The dimensions of a search space: numeric ranges and categorical choices."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from tune.spec.config import Real

GRID_POINTS = 5
"""Number of grid points in a range that has no `step`."""


class _Dimension(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    when: dict[str, Any] = {}
    """The dimension is active only if each of these names has the given value, or one of a list of values."""


def matches_condition(value: Any, expected: Any) -> bool:
    """Returns whether `value` equals `expected` or, if that is a list, one of its items."""
    return value == expected or (isinstance(expected, list) and value in expected)


class Range(_Dimension):
    """A numeric dimension with inclusive bounds, on a linear or logarithmic scale."""

    low: Real
    high: Real
    log: bool = False
    step: Annotated[Real, Field(gt=0)] | None = None
    type: Literal["int", "float"] = "float"

    @model_validator(mode="after")
    def _check_range(self) -> Self:
        if self.low > self.high:
            raise ValueError(
                f"The bounds are reversed: low ({self.low:g}) is greater than high ({self.high:g})"
            )
        if not math.isfinite(self.high - self.low):
            raise ValueError(f"high - low must be finite, got low={self.low:g}, high={self.high:g}")
        if self.log and self.low <= 0:
            raise ValueError(f"A log range must stay above zero, but low is {self.low:g}")
        if self.log and self.step:
            raise ValueError(f"step={self.step:g} cannot be combined with log=true")
        for name, value in (("low", self.low), ("high", self.high), ("step", self.step or 1)):
            if self.type == "int" and value % 1:
                raise ValueError(f"{name} must be an integer in an integer range, got {value:.15g}")
        if self.step and not self._is_on_step(self.high):
            raise ValueError(f"high - low ({self.high - self.low:g}) is not a multiple of step={self.step:g}")
        return self

    @property
    def spacing(self) -> float | None:
        """Distance between adjacent values, or None for a continuous range."""
        return self.step or (1 if self.type == "int" else None)

    def _is_on_step(self, value: float) -> bool:
        return not self.spacing or abs(math.remainder((value - self.low) / self.spacing, 1)) < 1e-8

    def __contains__(self, value: Any) -> bool:
        return type(value) in (int, float) and self.low <= value <= self.high and self._is_on_step(value)

    def _to_scale(self, value: float) -> float:
        return math.log(value) if self.log else value

    def _interpolate(self, low: float, high: float, fraction: float) -> float:
        value = self._to_scale(low) + fraction * (self._to_scale(high) - self._to_scale(low))
        return self.round_value(math.exp(value) if self.log else value)

    def round_value(self, value: float) -> float:
        """Returns the nearest value that the range contains."""
        if self.spacing:
            value = float(f"{self.low + round((value - self.low) / self.spacing) * self.spacing:.15g}")
        value = min(max(value, self.low), self.high)
        return round(value) if self.type == "int" else value

    def from_unit(self, fraction: float) -> float:
        """Maps `fraction` in [0, 1] to a value. Discrete values get intervals of equal size."""
        margin = (self.spacing or 0) / 2
        return self._interpolate(self.low - margin, self.high + margin, fraction)

    def to_unit(self, value: float) -> float:
        """Returns the position of `value` between `low` (0) and `high` (1), on the range's scale."""
        width = self._to_scale(self.high) - self._to_scale(self.low)
        return (self._to_scale(value) - self._to_scale(self.low)) / width if width else 0.5

    def get_extreme_values(self) -> list[Any]:
        """Returns the values whose validity implies that of all others."""
        return [self.round_value(self.low), self.round_value(self.high)]

    def get_grid_size(self) -> int:
        return round((self.high - self.low) / self.step) + 1 if self.step else GRID_POINTS

    def build_grid(self) -> list[Any]:
        """Returns evenly spaced distinct values, both bounds included."""
        interval_count = max(self.get_grid_size() - 1, 1)
        points = (self._interpolate(self.low, self.high, k / interval_count) for k in range(interval_count))
        values = (self.round_value(float(f"{point:.12g}")) for point in points)
        return list(dict.fromkeys([*values, self.round_value(self.high)]))

    def __str__(self) -> str:
        labels = {"log": self.log, f"step {self.step or 0:.15g}": self.step, "whole": self.type == "int"}
        return ", ".join([f"{self.low:.15g} to {self.high:.15g}", *filter(labels.get, labels)])


class Choices(_Dimension):
    """A categorical dimension. It has the same methods as `Range`."""

    choices: Annotated[list[Any], Field(min_length=1, max_length=1000)]

    @model_validator(mode="after")
    def _check_distinct(self) -> Self:
        for index, choice in enumerate(self.choices):
            if choice in self.choices[:index]:
                raise ValueError(f"The choice {choice!r} is repeated")
        return self

    def __contains__(self, value: Any) -> bool:
        return value in self.choices

    def from_unit(self, fraction: float) -> Any:
        return self.choices[min(int(fraction * len(self.choices)), len(self.choices) - 1)]

    def to_unit(self, value: Any) -> float:
        return (self.choices.index(value) + 0.5) / len(self.choices)

    def get_extreme_values(self) -> list[Any]:
        return self.choices

    def get_grid_size(self) -> int:
        return len(self.choices)

    def build_grid(self) -> list[Any]:
        return self.choices

    def __str__(self) -> str:
        return " | ".join(map(str, self.choices))


type Dimension = Range | Choices
