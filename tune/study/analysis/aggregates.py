"""Interquartile means and probabilities of improvement, with stratified bootstrap intervals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

BOOTSTRAP_SAMPLES = 2000

type Scores = Mapping[str, Sequence[float]]
"""Each seed's signed score, by environment."""


@dataclass(frozen=True)
class InterquartileMean:
    name: str
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Improvement:
    """The probability that a run of `first` beats a run of `second` in a random environment."""

    first: str
    second: str
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Aggregate:
    """Results across environments. In each, 0 is the worst held-out run and 1 the best."""

    envs: list[str]
    interquartile_means: list[InterquartileMean]
    """The highest first."""
    improvements: list[Improvement]


def compute_interquartile_mean(scores_by_env: Sequence[np.ndarray]) -> np.ndarray:
    """The mean of the middle half along the last axis. Every environment has the same total weight."""
    weights = np.concatenate([np.full(each.shape, 1 / each.shape[-1]) for each in scores_by_env], -1)
    scores = np.concatenate(scores_by_env, -1)
    order = np.argsort(scores, -1)
    quantiles = np.take_along_axis(weights, order, -1).cumsum(-1) / len(scores_by_env)
    inner_weights = np.diff(quantiles.clip(0.25, 0.75), axis=-1, prepend=0.25)
    return 2 * (inner_weights * np.take_along_axis(scores, order, -1)).sum(-1)


def compute_improvement_probability(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The fraction of pairs of runs, along the last axis, that `first` wins. A tie counts half."""
    return (1 + np.sign(first[..., :, None] - second[..., None, :]).mean((-2, -1))) / 2


def aggregate_scores(scores: Mapping[str, Scores]) -> Aggregate:
    """Aggregates `scores`, in which every name has the same environments."""
    envs, rng = sorted(next(iter(scores.values()))), np.random.default_rng(0)
    samples: dict[str, list[np.ndarray]] = {name: [] for name in sorted(scores)}
    """By name, for each environment: the normalized scores in row 0, and a resample in each other row."""
    for env in envs:
        pooled = np.concatenate([each[env] for each in scores.values()])
        for name, rows in samples.items():
            values = (np.array(scores[name][env]) - pooled.min()) / (np.ptp(pooled) or 1)
            rows.append(np.vstack([values, rng.choice(values, (BOOTSTRAP_SAMPLES, len(values)))]))
    means = [InterquartileMean(n, *_summarize_rows(compute_interquartile_mean(samples[n]))) for n in samples]
    means.sort(key=lambda mean: -mean.value)
    improvements = []
    for first, second in combinations((mean.name for mean in means), 2):
        by_env = list(map(compute_improvement_probability, samples[first], samples[second], strict=True))
        improvements.append(Improvement(first, second, *_summarize_rows(np.mean(by_env, 0))))
    return Aggregate(envs, means, improvements)


def _summarize_rows(statistics: np.ndarray) -> tuple[float, float, float]:
    """The statistic of the data, and the 95% percentile interval of its resamples."""
    low, high = np.quantile(statistics[1:], [0.025, 0.975])
    return float(statistics[0]), float(low), float(high)
