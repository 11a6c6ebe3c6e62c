"""Chooses the length of a study's runs from learning curves of the defaults."""

import math
from collections.abc import Sequence
from statistics import fmean, stdev

from tune.spec.schedule import TAIL_LENGTH
from tune.study.model.scoring import smooth_series

MAX_STUDY_SECONDS = 780.0
"""The training time of a study whose runs were lengthened, so that the command ends within 15 minutes."""
MIN_RUN_COUNT, CHECK_RUN_COUNT = 36, 16
"""The full runs that such a study must still hold, and the final check's part of them."""
MIN_ROUND_COUNT = 12
"""However many workers there are, this many runs must fit one after another."""
MIN_FACTOR, MAX_FACTOR = 1.5, 10
"""The range of a pilot run's length, relative to the algorithm's default."""
GAIN_FRACTION = 0.9
"""A run is long enough once the defaults have made this fraction of their gain."""

type Curves = Sequence[Sequence[float]]
"""For each seed, the signed score at each evaluation."""


def count_required_rounds(worker_count: int, budget: int | None) -> float:
    """The duration of a sufficient study, in run lengths."""
    return max(max(MIN_RUN_COUNT, (budget or 0) + CHECK_RUN_COUNT) / worker_count, MIN_ROUND_COUNT)


def choose_pilot_steps(default_steps: int, seconds_per_step: float, max_run_seconds: float) -> int | None:
    """The longest affordable length, to two significant digits. `None` if it is hardly above the default."""
    steps = min(max_run_seconds / max(seconds_per_step, 1e-12), MAX_FACTOR * default_steps)
    return int(float(f"{steps:.2g}")) if steps >= MIN_FACTOR * default_steps else None


def _summarize_end(curves: Curves) -> tuple[float, float]:
    """The final level of `curves`, and the standard error of a smoothed point of their mean."""
    tails = [score for curve in curves for score in curve[-TAIL_LENGTH:]]
    return fmean(tails), stdev(tails) / math.sqrt(2 * len(curves)) if len(tails) > 1 else 0.0


def shows_learning(curves: Curves, initial_score: float) -> bool:
    level, error = _summarize_end(curves)
    return level - initial_score > 2 * error


def find_sufficient_evaluation(curves: Curves, initial_score: float) -> int:
    """The index of the first evaluation at which the mean curve is near its final level."""
    level, error = _summarize_end(curves)
    threshold = level - max((1 - GAIN_FRACTION) * (level - initial_score), error)
    means = smooth_series([fmean(scores) for scores in zip(*curves, strict=True)])
    return next((index for index, mean in enumerate(means) if mean >= threshold), len(means) - 1)
