"""Hyperparameter importance: how much of the trials' ranks each hyperparameter explains."""

import numpy as np

from tune.spec.search_space.dimensions import Dimension, Range
from tune.study.model.history import History
from tune.study.search.observations import Observation, Observations

MIN_TRIALS, MAX_TRIALS = 10, 1000
"""A larger study is subsampled evenly."""
CHANCE_PENALTY = 2
"""A hyperparameter's gain is reduced by this multiple of a random one's expected gain, as in AIC."""
FALSE_DISCOVERY_RATE = 0.05
"""The probability that a step of the regression adds a hyperparameter although none has an effect."""
_EPSILON = 1e-8


def compute_importances(history: History) -> dict[str, float]:
    """Each hyperparameter's fraction, largest first, by stepwise regression of the trials' ranks.

    A sampler concentrates its later, better trials in every dimension, so any hyperparameter looks important
    in isolation. Here each is credited only with what the previous ones left unexplained. Pruned and failed
    trials are included by rank, since omitting them would hide the cause of their poor scores.
    """
    sample = dict(list(history.trials.items())[:: len(history.trials) // (MAX_TRIALS + 1) + 1])
    finished = [
        observation
        for observation in Observations(History(history.spec, sample)).get_current()
        if observation.rank_key
    ]
    if len(finished) < MIN_TRIALS:
        return {}
    rank_keys = [observation.rank_key for observation in finished if observation.rank_key]
    ranks_by_key = {key: rank for rank, key in enumerate(sorted(rank_keys))}
    ranks = np.array([ranks_by_key[key] for key in rank_keys], float)
    searched = history.spec.space.searched
    gains = _fit_stepwise(
        ranks, {name: _build_design_columns(name, searched[name], finished) for name in searched}
    )
    total = sum(gains.values())
    if not total:
        return {}
    return {name: gains.get(name, 0) / total for name in sorted(searched, key=lambda n: -gains.get(n, 0))}


def _build_design_columns(name: str, dimension: Dimension, trials: list[Observation]) -> np.ndarray:
    """A parabola along a range, or a level for each choice.

    Centred where the name is active and zero elsewhere, so that its condition's effect is not its own.
    """
    active = np.array([name in observation.point for observation in trials])
    positions = np.array(
        [dimension.to_unit(observation.point[name]) for observation in trials if name in observation.point]
    )[:, None]
    values = positions ** [1, 2] if isinstance(dimension, Range) else positions == np.unique(positions)
    columns = np.zeros((len(trials), values.shape[1]))
    columns[active] = values - values.sum(0) / max(1, len(values))
    return columns


def _fit_stepwise(ranks: np.ndarray, columns: dict[str, np.ndarray]) -> dict[str, float]:
    """Adds the hyperparameter that explains most of the residuals, while one does better than chance."""
    residuals, dof, gains = ranks - ranks.mean(), len(ranks) - 1, dict[str, float]()
    while columns:
        bases = {name: _compute_basis(each) for name, each in columns.items()}
        results = {name: _compute_gain(residuals, basis, dof) for name, basis in bases.items()}
        best = max(results, key=lambda name: results[name])
        if results[best] < _EPSILON or not _is_significant(residuals, bases[best], dof, len(columns)):
            break
        gains[best], basis = results[best], bases[best]
        residuals, dof = residuals - basis @ (basis.T @ residuals), dof - basis.shape[1]
        columns = {name: each - basis @ (basis.T @ each) for name, each in columns.items() if name != best}
    return gains


def _compute_basis(columns: np.ndarray) -> np.ndarray:
    vectors, sizes, _ = np.linalg.svd(columns, full_matrices=False)
    return vectors[:, sizes > _EPSILON]


def _is_significant(residuals: np.ndarray, basis: np.ndarray, dof: int, candidate_count: int) -> bool:
    """An F test, with a Bonferroni correction for having chosen the best of `candidate_count`."""
    from scipy.special import betainc

    unexplained = max(0.0, 1 - float(np.sum((basis.T @ residuals) ** 2) / (residuals @ residuals)))
    p_value = betainc((dof - basis.shape[1]) / 2, basis.shape[1] / 2, unexplained)
    return bool(p_value * candidate_count < FALSE_DISCOVERY_RATE)


def _compute_gain(residuals: np.ndarray, basis: np.ndarray, dof: int) -> float:
    column_count, explained = basis.shape[1], float(np.sum((basis.T @ residuals) ** 2))
    if column_count >= dof:
        return 0.0
    return explained - CHANCE_PENALTY * column_count * (float(residuals @ residuals) - explained) / (
        dof - column_count
    )
