"""Kronecker-factored curvature (Martens and Grosse, 2015) of a Haiku network.

A layer's block of the Fisher matrix is taken as the Kronecker product of two second moments: of the layer's
inputs, and of the gradients at its outputs. Each use of shared weights, at another pixel or time step, counts
as another row of both (Grosse and Martens, 2016). The layers may be `Linear` and `Bias`.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import haiku as hk
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from tune.spec.stored_keys import declare_stored_keys

Params = Any


@declare_stored_keys("inputs", "gradients")
class Factors(NamedTuple):
    """The two Kronecker factors of one layer."""

    inputs: Array
    """Its last row and column belong to the bias, whose input is 1."""
    gradients: Array


type Curvature = dict[str, Factors]
"""The factors of each layer, by layer name."""


def _to_matrix(layer: dict[str, Array]) -> Array:
    return jnp.concatenate([layer[name].reshape(-1, layer["b"].size) for name in "wb" if name in layer])


def _to_layer(matrix: Array, template: dict[str, Array]) -> dict[str, Array]:
    parts = {"w": matrix[:-1], "b": matrix[-1]}
    return {name: parts[name].reshape(value.shape) for name, value in template.items()}


def make_zero_curvature(params: Params) -> Curvature:
    """Returns zero factors for each layer of `params`."""
    shapes = {name: _to_matrix(layer).shape for name, layer in params.items()}
    return {name: Factors(*(jnp.zeros((size, size)) for size in shape)) for name, shape in shapes.items()}


@jax.custom_vjp
def _record_factors(outputs: Array, inputs: Array, accumulator: Factors) -> Array:
    """Returns `outputs` unchanged. The gradient of `accumulator` is the two sums of outer products.

    Reverse-mode differentiation then propagates them out of any loop, and sums them over a layer's uses.
    """
    return outputs


def _record_factors_backward(inputs: Array, gradient: Array) -> tuple[Array, None, Factors]:
    inputs = jnp.concatenate([inputs, jnp.ones((*inputs.shape[:-1], 1))], axis=-1)
    rows = (x.reshape(-1, x.shape[-1]) for x in (inputs, gradient))
    return gradient, None, Factors(*(x.T @ x for x in rows))


_record_factors.defvjp(lambda outputs, inputs, accumulator: (outputs, inputs), _record_factors_backward)


def _intercept_layer(sums: Curvature, call: Callable, args: Any, kwargs: Any, context: Any) -> Array:
    outputs, layer = call(*args, **kwargs), context.module
    if context.method_name != "__call__" or layer.module_name not in sums:
        return outputs
    if not isinstance(layer, hk.Linear | hk.Bias):
        raise TypeError(f"K-FAC supports only Linear and Bias layers, got {layer.module_name}.")
    inputs = args[0] if isinstance(layer, hk.Linear) else args[0][..., :0]
    return _record_factors(outputs, inputs, sums[layer.module_name])


def estimate_curvature(log_likelihoods: Callable[[Params], Array], params: Params) -> Curvature:
    """Estimates the curvature of the mean of `log_likelihoods`, evaluated at samples of the network."""

    def sum_likelihoods(sums: Curvature) -> tuple[Array, int]:
        with hk.intercept_methods(partial(_intercept_layer, sums)):
            values = log_likelihoods(params)
        return values.sum(), values.size

    sums, sample_count = jax.grad(sum_likelihoods, has_aux=True)(make_zero_curvature(params))
    # a[-1, -1] sums the squared bias input, 1, so it is the row count.
    return {name: Factors(a / a[-1, -1], g / sample_count) for name, (a, g) in sums.items()}


def invert_curvature(curvature: Curvature, damping: ArrayLike) -> Curvature:
    """Inverts each factor, with `damping` split between the two in proportion to their magnitudes."""

    def invert_factor(factor: Array, shift: Array) -> Array:
        identity = jnp.eye(len(factor))
        # The floor keeps rounding errors from making the matrix indefinite.
        shift = jnp.maximum(shift, 1e-6 * jnp.trace(factor))
        return jax.scipy.linalg.solve(factor + shift * identity, identity, assume_a="pos")

    def invert_pair(inputs: Array, gradients: Array) -> Factors:
        balance = jnp.sqrt(jnp.diag(inputs).mean() / (jnp.diag(gradients).mean() + 1e-12))
        root = jnp.sqrt(damping)
        return Factors(invert_factor(inputs, root * balance), invert_factor(gradients, root / balance))

    return {name: invert_pair(*factors) for name, factors in curvature.items()}


def precondition_gradient(inverses: Curvature, gradient: Params) -> Params:
    """Multiplies `gradient` by the inverse curvature."""
    return {
        name: _to_layer(inverses[name].inputs @ _to_matrix(layer) @ inverses[name].gradients, layer)
        for name, layer in gradient.items()
    }
