"""Output layers and action distributions, selected by the action space."""

from functools import partial
from typing import NamedTuple

import haiku as hk
import jax.numpy as jnp
from jax import Array

from tune.envs.spaces import Spaces
from tune.networks.torsos import Layer, apply_output_layer
from tune.ops.distributions import Bernoulli, Categorical, Distribution, Gaussian, Mixed


class Head(NamedTuple):
    """An output layer and the distribution that it parameterizes."""

    layer: Layer
    """features -> the parameters of `distribution`. Call it inside a Haiku transform."""
    distribution: Distribution


def make_head(spaces: Spaces, initial_log_std: float = 0.0) -> Head:
    """Returns the head for the action space of `spaces`."""
    continuous_size = spaces.action_size - len(spaces.choices)

    def apply_gaussian_layer(features: Array) -> Array:
        mean = apply_output_layer(features, continuous_size)
        # Learned, but independent of the state.
        log_std = hk.Bias(bias_dims=[-1], b_init=lambda shape, _: jnp.full(shape, initial_log_std, float))
        return jnp.concatenate([mean, log_std(jnp.zeros_like(mean))], axis=-1)

    if spaces.action_kind == "Box":
        return Head(apply_gaussian_layer, Gaussian())
    if spaces.action_kind == "MultiBinary":
        return Head(partial(apply_output_layer, size=spaces.action_size), Bernoulli())
    apply_logit_layer = partial(apply_output_layer, size=len(spaces.choices) * max(spaces.choices))
    if not continuous_size:
        return Head(apply_logit_layer, Categorical(spaces.choices))

    def apply_mixed_layer(features: Array) -> Array:
        return jnp.concatenate([apply_gaussian_layer(features), apply_logit_layer(features)], axis=-1)

    return Head(apply_mixed_layer, Mixed(continuous_size, Categorical(spaces.choices)))
