"""The sequential test of the winner against the defaults, whose error rate allows for repeated looks.

The levels are calibrated by simulation, up to 60 seeds per side: see `benchmarks/search/verdicts.py`.
"""

import math
from dataclasses import dataclass
from statistics import NormalDist

from tune.study.analysis.intervals import Interval, Sample, compute_welch_margin

ALPHA = 0.05
"""The rate of false `better` verdicts, over all looks, that the levels keep below."""
PEAK_LEVEL_FRACTION = 0.18
"""The one-sided level of a single look is at most this fraction of alpha."""
PEAK_SEED_COUNTS = (5, 10)
"""The range of seeds per side in which the level is at its peak."""
MIN_DOF = 2
"""Exact for two seeds per side with equal variances, where Welch's estimate is far too conservative."""
MIN_SEEDS = 4
"""Seeds per side before `better` ends a check. Two-valued scores separate by chance in smaller samples."""
FUTILITY_ERRORS = 1.5
"""A check is futile if the gain, plus this many standard errors, would not be significant at its limit."""
TARGET_POWER = 0.8
MAX_SEEDS_NEEDED = 1000


@dataclass(frozen=True)
class SequentialTest:
    winner: Sample
    defaults: Sample
    sign: float
    """1 if higher scores are better, and -1 otherwise."""
    earlier_winner_count: int = 0
    """The other trials that were checked against the same defaults. Each takes part of alpha."""

    @property
    def _gain(self) -> float:
        return self.sign * (self.winner.mean - self.defaults.mean)

    def _compute_margin(self, seed_count: int | None = None) -> float:
        """The interval's half-width now, or with `seed_count` seeds per side and the same variances."""
        sides = self.winner, self.defaults
        counts = [seed_count or len(side.tails) for side in sides]
        alpha = ALPHA / 2 ** (self.earlier_winner_count + 1) if self.earlier_winner_count else ALPHA
        first, last = PEAK_SEED_COUNTS
        level = alpha * PEAK_LEVEL_FRACTION * min(min(counts) / first, 1, last / min(counts))
        return compute_welch_margin([side.variance for side in sides], counts, level, MIN_DOF)

    def compute_interval(self) -> Interval:
        """The confidence interval of `winner.mean - defaults.mean`."""
        difference, margin = self.winner.mean - self.defaults.mean, self._compute_margin()
        return difference - margin, difference + margin

    def is_decided(self, max_seeds: int) -> bool:
        """True if the winner is better, or is unlikely to be shown better with `max_seeds` per side."""
        if self._gain > self._compute_margin():
            return min(len(self.winner.tails), len(self.defaults.tails)) >= MIN_SEEDS
        error = math.sqrt(self.winner.squared_error + self.defaults.squared_error)
        return self._gain + FUTILITY_ERRORS * error <= self._compute_margin(max_seeds)

    def estimate_seeds_needed(self) -> int | None:
        """Total seeds per side that show the observed gain with probability `TARGET_POWER`.

        `None` if the winner is not ahead. At most `MAX_SEEDS_NEEDED`, which stands for that many or more.
        """
        if self._gain <= 0:
            return None
        allowance = NormalDist().inv_cdf(TARGET_POWER) * math.sqrt(
            self.winner.variance + self.defaults.variance
        )
        counts = range(len(self.winner.tails) + 1, MAX_SEEDS_NEEDED)
        enough = (n for n in counts if self._gain > self._compute_margin(n) + allowance / math.sqrt(n))
        return next(enough, MAX_SEEDS_NEEDED)
