"""Advantages from returns, without a critic.

Each `Baseline` takes `returns`, `time` (the step number within the episode) and `mask` (true for the valid
returns), all of one shape, and `features`, which has one more axis.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

RIDGE = 1e-3
TIME_SCALE = 100

type Baseline = Callable[[Array, Array, Array, Array], Array]


def standardize(values: Array, mask: Array | None = None) -> Array:
    """Shifts and scales `values` to zero mean and unit variance over the entries where `mask` is true."""
    return jnp.nan_to_num((values - values.mean(where=mask)) / (values.std(where=mask) + 1e-8))


def subtract_time_mean(returns: Array, time: Array, mask: Array, features: Array) -> Array:
    """Subtracts the mean return at the same time step of all episodes."""
    index = (time % len(time)).astype(int)
    total, count = (jnp.zeros(len(time)).at[index].add(mask * x) for x in (returns, 1.0))
    return returns - (total / jnp.maximum(count, 1))[index]


def subtract_ridge_fit(returns: Array, time: Array, mask: Array, features: Array) -> Array:
    """Subtracts a ridge regression on `features`, their squares and a cubic in `time` (Duan et al., 2016)."""
    powers = jnp.stack([(time / TIME_SCALE) ** power for power in range(4)], axis=-1)
    design = jnp.concatenate([features, features**2, powers], axis=-1).reshape(returns.size, -1)
    masked = mask.reshape(-1, 1) * design
    gram = masked.T @ masked
    # Each column is penalized in its own scale, which keeps the system well conditioned in float32.
    penalty = jnp.diag(RIDGE * jnp.diag(gram) + 1e-8)
    weights = jax.scipy.linalg.solve(gram + penalty, masked.T @ returns.ravel(), assume_a="pos")
    return returns - (design @ weights).reshape(returns.shape)


BASELINES: dict[str, Baseline] = {
    "none": lambda returns, time, mask, features: returns,
    "standardized": lambda returns, time, mask, features: standardize(returns, mask),
    "time": subtract_time_mean,
    "ridge": subtract_ridge_fit,
}
