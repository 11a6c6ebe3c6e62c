"""Confidence intervals from a small number of seeds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, variance

type Interval = tuple[float, float]


@dataclass(frozen=True)
class Sample:
    tails: Sequence[Sequence[float]]
    """Each seed's last few evaluations. The very last is its score."""

    @cached_property
    def scores(self) -> list[float]:
        return [tail[-1] for tail in self.tails]

    @cached_property
    def mean(self) -> float:
        return fmean(self.scores)

    @cached_property
    def variance(self) -> float:
        """Between seeds. They count as varying at least as much as they did over their last few evaluations.

        Five RL runs often end close together by chance, and a plain t interval is then far too narrow.
        `benchmarks/search/intervals.py` measures both.
        """
        latest_first = [variance(scores) for scores in zip(*map(reversed, self.tails), strict=False)]
        return max(latest_first[0], fmean(latest_first))

    @property
    def squared_error(self) -> float:
        """Of the mean."""
        return self.variance / len(self.tails)


def compute_welch_margin(
    variances: Sequence[float],
    counts: Sequence[int],
    level: float = 0.025,
    min_dof: float = 1,
    max_dof: float = math.inf,
) -> float:
    """The half-width of Welch's interval at the one-sided `level`. For one sample it is Student's."""
    from scipy.special import stdtrit

    terms = [value / count for value, count in zip(variances, counts, strict=True)]
    if not (total := sum(terms)):
        return 0.0
    dof = 1 / sum((term / total) ** 2 / (count - 1) for term, count in zip(terms, counts, strict=True))
    return -float(stdtrit(min(max(dof, min_dof), max_dof), level)) * math.sqrt(total)


def compute_mean_interval(sample: Sample) -> Interval:
    """The 95% interval of `sample.mean`."""
    margin = compute_welch_margin([sample.variance], [len(sample.tails)])
    return sample.mean - margin, sample.mean + margin


def compute_difference_interval(first: Sample, second: Sample) -> Interval:
    """The 95% interval of `first.mean - second.mean`, for a single look."""
    margin = compute_welch_margin([first.variance, second.variance], [len(first.tails), len(second.tails)])
    return first.mean - second.mean - margin, first.mean - second.mean + margin
