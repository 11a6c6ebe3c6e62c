"""Compiled loops whose length may be traced."""

from collections.abc import Callable
from typing import Any

import jax
import optax
from jax import Array
from jax.typing import ArrayLike


def run_loop(start: ArrayLike, stop: ArrayLike, body: Callable[[Array, Any], tuple], state: Any) -> Any:
    """Runs `state, metrics = body(index, state)` for each index from `start` up to `stop`.

    Returns the final state and metrics. The metrics are zero if there is no iteration.
    """
    body = jax.jit(body)  # Traced once, for both the shapes and the loop.
    zeros = optax.tree.zeros_like(jax.eval_shape(body, jax.numpy.int32(0), state)[1])
    bounds = jax.numpy.int32(start), jax.numpy.int32(stop)
    return jax.lax.fori_loop(*bounds, lambda index, carry: body(index, carry[0]), (state, zeros))
