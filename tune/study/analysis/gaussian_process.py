"""Gaussian-process regression on a grid, with a product kernel that models interactions."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

LENGTH_SCALES = (0.15, 0.4, 1.2)
"""In units of a hyperparameter's range."""
NOISE_RATIOS = (0.002, 0.01, 0.05, 0.25, 1.5)
"""The candidates for the noise variance, relative to the signal's."""


@dataclass(frozen=True)
class Factor:
    """One hyperparameter's factor of the kernel."""

    table: np.ndarray
    """The covariance between its grid points. The last row and column are for trials where it is inactive."""
    indices: np.ndarray
    """Each trial's row in `table`."""

    def get_covariance(self) -> np.ndarray:
        """The covariance between the trials."""
        return self.table[self.indices][:, self.indices]


def build_factors(positions: np.ndarray, indices: np.ndarray, is_categorical: bool) -> list[Factor]:
    """The candidate factors for grid points at `positions` in [0, 1]: Matérn 3/2 plus a constant."""
    distances = math.sqrt(3) * np.abs(positions[:, None] - positions)
    kernels = [(1 + distances / scale) * np.exp(-distances / scale) for scale in LENGTH_SCALES]
    # An inactive trial gets the mean over the grid, so that a condition's effect is not credited to this.
    averaging = np.vstack([np.eye(len(positions)), np.full(len(positions), 1 / len(positions))])
    return [
        Factor((1 + averaging @ kernel @ averaging.T) / 2, indices)
        for kernel in ([np.eye(len(positions))] if is_categorical else kernels)
    ]


class GaussianProcess:
    """A fit of `scores` under the product of `factors`, at the most likely noise and signal variances."""

    def __init__(self, factors: Mapping[str, Factor], scores: np.ndarray) -> None:
        self.factors, self._offset, self._centered = dict(factors), scores.mean(), scores - scores.mean()
        identity = np.eye(len(scores))
        kernel = math.prod((f.get_covariance() for f in factors.values()), start=np.ones_like(identity))
        fits = [self._fit_covariance(kernel + ratio * identity) for ratio in NOISE_RATIOS]
        self.log_likelihood, self._variance, self._cholesky = max(fits, key=lambda fit: fit[0])

    def _fit_covariance(self, covariance: np.ndarray) -> tuple[float, float, np.ndarray]:
        cholesky = np.linalg.cholesky(covariance)
        variance = float(np.mean(_solve_lower(cholesky, self._centered) ** 2))
        log_likelihood = -len(cholesky) / 2 * math.log(variance) - np.log(cholesky.diagonal()).sum()
        return float(log_likelihood), variance, cholesky

    def predict_effect(self, name: str, references: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The posterior mean and covariance along the grid of `name`.

        The other hyperparameters are averaged over their values in the trials at the indices `references`.
        """
        others = [factor.get_covariance() for key, factor in self.factors.items() if key != name]
        weights = math.prod(others, start=np.ones_like(self._cholesky))[references].mean(0)
        factor = self.factors[name]
        cross = _solve_lower(self._cholesky, (factor.table[:-1, factor.indices] * weights).T)
        mean = self._offset + cross.T @ _solve_lower(self._cholesky, self._centered)
        prior = factor.table[:-1, :-1] * weights[references].mean()
        return mean, self._variance * (prior - cross.T @ cross)


def _solve_lower(matrix: np.ndarray, values: np.ndarray) -> np.ndarray:
    from scipy.linalg import solve_triangular

    return solve_triangular(matrix, values, lower=True, check_finite=False)
