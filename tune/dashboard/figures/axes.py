"""The searched hyperparameters as the axes of figures."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tune.dashboard.figures.style import build_axis, escape_label
from tune.dashboard.figures.trials import Trials
from tune.display.precision import make_distinct_formatter
from tune.spec.search_space.dimensions import Choices, Dimension, Range
from tune.study.model.run_record import RunRecord


@dataclass(frozen=True)
class ParameterAxis:
    """One hyperparameter as an axis."""

    name: str
    index: int
    dimension: Dimension
    values: dict[int, Any]
    """The sampled, in-range values by trial number. A choice is represented by its index."""

    def get_value(self, run: RunRecord) -> Any:
        """The coordinate of `run` on this axis."""
        return self.values[run.trial]

    @property
    def slug(self) -> str:
        """A unique name for use in a figure's id."""
        return f"{self.index + 1}-{re.sub(r'[^A-Za-z0-9]+', '-', self.name)[:40]}"

    @property
    def value_range(self) -> Range:
        """The numeric range, or the range of the choices' indices."""
        if isinstance(self.dimension, Range):
            return self.dimension
        return Range(low=0, high=len(self.dimension.choices) - 1, type="int")

    @property
    def labels(self) -> list[str]:
        """The choices' tick labels; empty for a numeric range."""
        choices = self.dimension.choices if isinstance(self.dimension, Choices) else []
        return [escape_label(label, 24) for label in map(make_distinct_formatter(choices), choices)]

    def to_coordinate(self, value: Any) -> Any:
        """The coordinate of one of the dimension's values."""
        return self.dimension.choices.index(value) if isinstance(self.dimension, Choices) else value

    def get_limits(self) -> tuple[float, float]:
        """The ends of the axis, which for a log axis are exponents of ten."""
        bounds = self.value_range
        low, high = (math.log10(end) if bounds.log else end for end in (bounds.low, bounds.high))
        margin = 0.45 if self.labels else (high - low) / 20 or 0.5
        return low - margin, high + margin

    def build_axis(self, **options: Any) -> dict[str, Any]:
        """The Plotly axis."""
        bounds, (low, high) = self.value_range, self.get_limits()
        axis = build_axis(self.name, type="log" if bounds.log else "linear", range=[low, high], **options)
        if self.labels:
            return axis | {"tickvals": list(range(len(self.labels))), "ticktext": self.labels}
        if bounds.log and high - low >= 1:
            ticks = _compute_log_ticks(low, high)
            return axis | {"tickvals": ticks, "ticktext": [f"{tick:g}" for tick in ticks]}
        return axis | ({"dtick": 1} if bounds.type == "int" and not bounds.log and high - low < 7 else {})


def _compute_log_ticks(low: float, high: float) -> list[float]:
    powers = range(math.ceil(low) - (high - low < 2.2), math.ceil(high), 1 + int((high - low) / 6))
    return [mantissa * 10.0**power for power in powers for mantissa in ((1, 3) if high - low < 2.2 else (1,))]


def build_parameter_axes(trials: Trials, importances: Mapping[str, float]) -> list[ParameterAxis]:
    """One axis for each searched hyperparameter, the most important first."""
    space = trials.spec.space
    axes = {name: ParameterAxis(name, i, dim, {}) for i, (name, dim) in enumerate(space.searched.items())}
    has_conditions = any(dimension.when for dimension in space.searched.values())
    for run in trials.all:
        values = space.get_active_values(run.params) if has_conditions else run.params
        for name, value in values.items():
            if name in run.params and name in axes and value in (axis := axes[name]).dimension:
                axis.values[run.trial] = axis.to_coordinate(value)
    return sorted(axes.values(), key=lambda axis: -importances.get(axis.name, 0.0))


def filter_runs(runs: Sequence[RunRecord], *axes: ParameterAxis) -> list[RunRecord]:
    """The runs that have a value on all `axes`."""
    for axis in axes:
        runs = [run for run in runs if run.trial in axis.values]
    return list(runs)
