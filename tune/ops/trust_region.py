"""Parameter steps constrained by KL divergence (Kakade, 2001; Schulman et al., 2015)."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.flatten_util import ravel_pytree
from jax.typing import ArrayLike

Params = Any


def solve_natural_gradient(
    compute_outputs: Callable[[Params], Array],
    kl: Callable[[Array, Array], Array],
    params: Params,
    gradient: Params,
    damping: ArrayLike,
    iterations: int,
) -> Params:
    """Solves (Fisher + damping) x = gradient by conjugate gradient, without forming the matrix."""
    flat, unflatten = ravel_pytree(params)
    # Fisher = J' H J, for the network's Jacobian J and the mean KL's Hessian H in the outputs.
    outputs, jacobian = jax.linearize(lambda flat: compute_outputs(unflatten(flat)), flat)
    _, hessian = jax.linearize(jax.grad(lambda other: kl(outputs, other).mean()), outputs)
    transposed = jax.linear_transpose(jacobian, flat)

    @jax.jit
    def multiply_fisher(vector: Array) -> Array:
        return transposed(hessian(jacobian(vector)))[0] + damping * vector

    solution, _ = jax.scipy.sparse.linalg.cg(multiply_fisher, ravel_pytree(gradient)[0], maxiter=iterations)
    return unflatten(solution)


def compute_kl_step_size(direction: Params, gradient: Params, delta: ArrayLike) -> Array:
    """Returns the step size at which `direction` gives a KL divergence of `delta`, to second order."""
    # Since F direction = gradient, this product is the curvature direction' F direction.
    return jnp.sqrt(2 * delta / jnp.maximum(optax.tree.vdot(direction, gradient), 1e-12))


def run_line_search(
    evaluate: Callable[[Params], tuple[Array, Array]],
    params: Params,
    step: Params,
    initial_loss: Array,
    delta: ArrayLike,
    shrink: ArrayLike,
    max_attempts: ArrayLike,
) -> Array:
    """Returns the first fraction of `step` in 1, shrink, shrink^2... that lowers the loss with KL <= `delta`.

    Returns 0 if none of the first `max_attempts` does. `evaluate` maps parameters to the loss and the KL.
    """

    def try_step(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        attempt, _ = carry
        fraction = jnp.float32(shrink) ** attempt
        loss, kl = evaluate(optax.tree.add_scale(params, fraction, step))
        return attempt + 1, jnp.where((loss < initial_loss) & (kl <= delta), fraction, 0)

    start = jnp.int32(0), jnp.float32(0)
    return jax.lax.while_loop(lambda carry: (carry[0] < max_attempts) & (carry[1] == 0), try_step, start)[1]
