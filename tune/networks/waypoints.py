"""An LSTM encoder-decoder that predicts the waypoints of a path from its endpoints."""

import haiku as hk
import jax.numpy as jnp
from jax import Array

from tune.networks.torsos import apply_output_layer

HIDDEN_SIZE = 32
LOG_STD_RANGE = (-4.0, 2.0)


def make_waypoint_network(count: int) -> hk.Transformed:
    """Builds a network: (start, goal) -> mean and log std of `count` waypoints, each [row, point, axis]."""

    def forward(start: Array, goal: Array) -> tuple[Array, Array]:
        encoder, decoder = hk.LSTM(HIDDEN_SIZE, "encoder"), hk.LSTM(HIDDEN_SIZE, "decoder")
        _, state = hk.static_unroll(encoder, jnp.stack([start, goal]), encoder.initial_state(len(start)))
        # The decoder reads the straight line and predicts the offset of real paths from it.
        line = jnp.linspace(start, goal, count + 2)[1:-1]
        features, _ = hk.static_unroll(decoder, line, state)
        offset, log_std = jnp.split(apply_output_layer(features, 2 * start.shape[-1]), 2, axis=-1)
        return (line + offset).swapaxes(0, 1), jnp.clip(log_std, *LOG_STD_RANGE).swapaxes(0, 1)

    return hk.without_apply_rng(hk.transform(forward))
