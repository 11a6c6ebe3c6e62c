"""Deep deterministic policy gradient (Lillicrap et al., 2016)."""

import jax
import jax.numpy as jnp
from jax import Array

from tune.algorithms.actor_critic import Critics, Variant, actor_critic
from tune.algorithms.agent import ActOutput, Agent, LossOutput, Params, TrainingProgress
from tune.data.rollout import Batch
from tune.envs.spaces import Spaces
from tune.spec.configs.off_policy import DDPGConfig

SATURATION_THRESHOLD = 2.5
"""Beyond this, tanh is within about 1% of its bound and passes almost no gradient."""


def deterministic(config: DDPGConfig, spaces: Spaces) -> Variant:
    """Returns DDPG's `Variant`: one critic, and a deterministic policy with additive exploration noise.

    Args:
        config: A `DDPGConfig` or a subclass of it, which sets the noise and the saturation penalty.
        spaces: The observation and action spaces that the recipe received.

    Returns:
        A `Variant` for `actor_critic`. Override its fields with `_replace`.

    Example:
        Three critics, with a `next_value` function that combines them:

            variant = deterministic(config, spaces)._replace(n_critics=3, next_value=next_value)
    """

    def explore(outputs: Array, noise: Array, key: Array, progress: TrainingProgress) -> ActOutput:
        """Adds noise whose stationary variance is independent of its correlation.

        Gaussian noise uses the same code: without the state, XLA multithreads acting and takes twice as long.
        """
        decay = 1 - config.ou_theta if config.noise == "ou" else 0.0
        noise = decay * noise + jnp.sqrt(1 - decay**2) * jax.random.normal(key, noise.shape)
        std = config.noise_std * progress.compute_linear_decay(1 - config.noise_decay)
        return jnp.clip(jnp.tanh(outputs) + std * noise, -1, 1), noise

    def next_value(outputs: Array, dual: Params, critics: Critics, batch: Batch, key: Array) -> Array:
        return critics(jnp.tanh(outputs))[0]

    def policy_loss(outputs: Array, dual: Params, critics: Critics, batch: Batch, key: Array) -> LossOutput:
        saturation = jnp.mean(jax.nn.relu(jnp.abs(outputs) - SATURATION_THRESHOLD) ** 2)
        return config.saturation_penalty * saturation - critics(jnp.tanh(outputs))[0].mean(), {}

    return Variant(1, spaces.action_size, explore, next_value, policy_loss, memory_size=spaces.action_size)


def ddpg(config: DDPGConfig, spaces: Spaces) -> Agent:
    """Builds the DDPG agent."""
    return actor_critic(config, spaces, deterministic(config, spaces))
