"""Per-step surrogate objectives. All have the same gradient at the behavior policy."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array

type Surrogate = Callable[[Array, Array], Array]
"""(log(current probability / behavior probability), advantage) -> objective."""


def compute_score_surrogate(log_ratio: Array, advantage: Array) -> Array:
    """The log-probability times the advantage, minus a constant (Williams, 1992)."""
    return log_ratio * advantage


def compute_ratio_surrogate(log_ratio: Array, advantage: Array) -> Array:
    """The importance-weighted advantage (Schulman et al., 2015)."""
    return jnp.exp(log_ratio) * advantage


def make_clipped_surrogate(clip_eps: float) -> Surrogate:
    """PPO's objective, with no gain from a ratio beyond 1 +- `clip_eps` (Schulman et al., 2017)."""

    def compute_surrogate(log_ratio: Array, advantage: Array) -> Array:
        ratio = jnp.exp(log_ratio)
        return jnp.minimum(ratio * advantage, jnp.clip(ratio, 1 - clip_eps, 1 + clip_eps) * advantage)

    return compute_surrogate
