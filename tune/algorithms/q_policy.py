"""A Q-network over discrete actions, with its greedy and exploratory action selection."""

import jax
import jax.numpy as jnp
from jax import Array

from tune.algorithms.agent import ActOutput, Params, TrainingProgress
from tune.envs.spaces import MASK_FIELD, Observation, Spaces
from tune.networks.torsos import Architecture, make_mlp_network
from tune.ops.action_masks import mask_scores, select_valid_indices
from tune.spec.configs.off_policy import QNetworkConfig


def select_q_value(q: Array, action: Array) -> Array:
    """Returns the entry of `q` at each `action`."""
    return (q * jax.nn.one_hot(action, q.shape[-1])).sum(-1)


class QPolicy:
    """Provides the `explore` and `exploit` functions of an `Agent` whose policy is a Q-network."""

    def __init__(self, config: QNetworkConfig, spaces: Spaces) -> None:
        self.config, self.spaces = config, spaces
        self.network = make_mlp_network(Architecture.from_config(config), spaces.choices[0])

    def init(self, key: Array) -> Params:
        return self.network.init(key, self.spaces.make_zero_observation(1))

    def compute_masked_q(self, params: Params, obs: Observation) -> Array:
        """Returns the Q-values, with each invalid action below every valid one."""
        return mask_scores(self.network.apply(params, obs), obs.get(MASK_FIELD))

    def explore(
        self, params: Params, recurrent_state: Array, obs: Observation, key: Array, progress: TrainingProgress
    ) -> ActOutput:
        config, mask, q = self.config, obs.get(MASK_FIELD), self.compute_masked_q(params, obs)
        remaining = jnp.maximum(1 - progress.fraction / config.exploration_fraction, 0)
        if config.exploration == "softmax":
            temperature = config.final_temperature ** (1 - remaining)
            return jax.random.categorical(key, q / temperature)[:, None], recurrent_state
        epsilon = config.final_epsilon + (1 - config.final_epsilon) * remaining
        explore_draw, draw = jax.random.uniform(key, (2, len(q)))
        random = (draw * q.shape[-1]).astype(int) if mask is None else select_valid_indices(draw, mask)
        return jnp.where(explore_draw < epsilon, random, q.argmax(-1))[:, None], recurrent_state

    def exploit(self, params: Params, recurrent_state: Array, obs: Observation) -> ActOutput:
        return self.compute_masked_q(params, obs).argmax(-1, keepdims=True), recurrent_state
