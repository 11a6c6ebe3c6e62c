"""Normalization of returns, which makes several environments comparable."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from tune.study.model.run_record import RunRecord

NORMALIZATION_RUNS = 2


class ReturnScale(NamedTuple):
    center: float
    """The defaults' mean final return."""
    spread: float
    """The range of the defaults' evaluations."""

    def normalize_return(self, value: float) -> float:
        # Nearly linear within one spread and logarithmic beyond, so that no environment dominates the mean.
        return math.asinh((value - self.center) / self.spread)

    def get_slope(self, value: float) -> float:
        """The derivative of `normalize_return`, by which a standard error at `value` scales."""
        return 1 / math.hypot(value - self.center, self.spread)


def get_return_key(env_id: str) -> str:
    """The key of one environment's raw return in a run's diagnostics."""
    return f"return/{env_id}"


def measure_scale(key: str, runs: Sequence[RunRecord]) -> ReturnScale:
    curves = [[details[key] for details in run.details] for run in runs if run.details]
    values = [value for curve in curves for value in curve]
    center = fmean(curve[-1] for curve in curves)
    return ReturnScale(center, max(values) - min(values) or abs(center) or 1.0)
