"""Quantile regression (Dabney et al., 2018). Arrays have the axes [atom, batch]."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

_UNROLL = 5


def _sum_over_atoms(function: Callable[..., Any], *arrays: Array) -> Any:
    """Sums `function` over the first axis of `arrays`.

    Broadcasting would materialize several [atom, atom, batch] arrays, which exceed a CPU's cache.
    """
    zeros = optax.tree.zeros_like(jax.eval_shape(function, *(array[0] for array in arrays)))
    return jax.lax.scan(
        lambda total, row: (optax.tree.add(total, function(*row)), None), zeros, arrays, unroll=_UNROLL
    )[0]


def select_smallest(atoms: Array, count: ArrayLike) -> Array:
    """Returns a mask of the `count` smallest atoms in each column. Of equal atoms, the first is smaller.

    Pairwise comparisons vectorize over the batch, unlike a sort, and `count` may be traced.
    """
    indices = jnp.arange(len(atoms))

    def precedes(atom: Array, index: Array) -> Array:
        return jnp.where(index < indices[:, None], atom <= atoms, atom < atoms).astype(int)

    return _sum_over_atoms(precedes, atoms, indices) < count


def compute_quantile_huber_loss(atoms: Array, fractions: Array, targets: Array, weights: Array) -> Array:
    """Returns the mean loss of `atoms`, the quantiles at `fractions` of the distribution of `targets`.

    `weights` are the probabilities of `targets`, and the Huber threshold is 1. Only `atoms` has a gradient.
    """
    constants, fractions = jax.lax.stop_gradient(atoms), fractions[:, None]

    def compute_loss_and_gradient(target: Array, weight: Array) -> tuple[Array, Array]:
        errors = constants - target
        slopes = jnp.clip(errors, -1, 1)
        gradients = weight * jnp.where(errors > 0, 1 - fractions, fractions) * slopes
        return gradients * (errors - slopes / 2), gradients

    losses, gradients = _sum_over_atoms(compute_loss_and_gradient, *jax.lax.stop_gradient((targets, weights)))
    # The second term is zero. It supplies the gradient without a backward pass through the loop.
    return jnp.mean(losses + gradients * (atoms - constants))
