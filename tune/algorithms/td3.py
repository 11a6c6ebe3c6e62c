"""Twin delayed DDPG (Fujimoto, van Hoof and Meger, 2018). The delay is the core's `policy_delay`."""

import jax
import jax.numpy as jnp
from jax import Array

from tune.algorithms.actor_critic import Critics, Variant, actor_critic
from tune.algorithms.agent import Agent, Params
from tune.algorithms.ddpg import deterministic
from tune.data.rollout import Batch
from tune.envs.spaces import Spaces
from tune.spec.configs.off_policy import SmoothedConfig, TD3Config


def sample_smoothed_action(config: SmoothedConfig, outputs: Array, key: Array) -> Array:
    """Returns the action plus clipped Gaussian noise (target policy smoothing)."""
    noise = config.target_noise * jax.random.normal(key, outputs.shape)
    noise = jnp.clip(noise, -config.target_noise_clip, config.target_noise_clip)
    return jnp.clip(jnp.tanh(outputs) + noise, -1, 1)


def make_td3_variant(config: TD3Config, spaces: Spaces) -> Variant:
    """Returns TD3's `Variant`, which bootstraps from the minimum of two critics."""

    def next_value(outputs: Array, dual: Params, critics: Critics, batch: Batch, key: Array) -> Array:
        return critics(sample_smoothed_action(config, outputs, key)).min(0)

    return deterministic(config, spaces)._replace(n_critics=2, next_value=next_value)


def td3(config: TD3Config, spaces: Spaces) -> Agent:
    """Builds the TD3 agent."""
    return actor_critic(config, spaces, make_td3_variant(config, spaces))
