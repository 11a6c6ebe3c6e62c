"""Feedforward and recurrent networks over consecutive steps, with leading axes [time, row]."""

from typing import Any, NamedTuple

import haiku as hk
import jax
import jax.numpy as jnp
from jax import Array

from tune.envs.spaces import Observation
from tune.networks.torsos import Architecture, Layer

LECUN_UNIFORM = hk.initializers.VarianceScaling(1.0, "fan_in", "uniform")


class SequenceOutput(NamedTuple):
    """The result of a forward pass over consecutive steps."""

    outputs: Array
    features: Array
    """The input of the output layer."""
    recurrent_state: Array
    """The state after each step, before the reset at the end of an episode."""


def merge_rows(tree: Any) -> Any:
    """Reshapes each leaf from [time, row, ...] to [time x row, ...]."""
    return jax.tree.map(lambda x: x.reshape(x.shape[0] * x.shape[1], *x.shape[2:]), tree)


def reset_recurrent_state(state: Array, done: Array) -> Array:
    """Zeroes `state` where `done` is true."""
    return jnp.where(done[..., None], 0, state)


def apply_gru(inputs: Array, state: Array, done: Array) -> Array:
    """Returns the GRU state after each step (Cho et al., 2014).

    Unlike `hk.GRU`, it consists of linear layers, which K-FAC supports, and it projects all inputs at once.
    """
    size = 3 * state.shape[-1]
    state_layer = hk.Linear(size, w_init=LECUN_UNIFORM, name="gru_memory")

    def step(state: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
        x, h = jnp.split(row[0], 3, axis=-1), jnp.split(state_layer(state), 3, axis=-1)
        # The bias of 1 favors the old state, so that early inputs persist until training can use them.
        reset, keep = jax.nn.sigmoid(x[0] + h[0]), jax.nn.sigmoid(x[1] + h[1] + 1)
        state = keep * state + (1 - keep) * jnp.tanh(x[2] + reset * h[2])
        return reset_recurrent_state(state, row[1]), state

    input_layer = hk.Linear(size, w_init=LECUN_UNIFORM, name="gru_input")
    return hk.scan(step, state, (input_layer(inputs), done))[1]


def make_sequence_network(architecture: Architecture, output_layer: Layer) -> hk.Transformed:
    """Builds a network: (observation, initial recurrent state, done) -> `SequenceOutput`.

    A recurrent state of width 0 omits the GRU.
    """

    def unroll(observation: Observation, state: Array, done: Array) -> SequenceOutput:
        features = architecture.encode_observation(merge_rows(observation))
        features = architecture.apply_hidden_layers(features, LECUN_UNIFORM)
        states = jnp.zeros((done.size, 0))
        if state.shape[-1]:
            states = merge_rows(apply_gru(features.reshape(*done.shape, -1), state, done))
            features = jnp.concatenate([features, states], axis=-1)
        flat = output_layer(features), features, states
        return SequenceOutput(*(x.reshape(*done.shape, x.shape[-1]) for x in flat))

    return hk.without_apply_rng(hk.transform(unroll))
