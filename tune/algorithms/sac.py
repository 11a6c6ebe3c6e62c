"""Soft actor-critic with a learned temperature (Haarnoja et al., 2018)."""

import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from tune.algorithms.actor_critic import Critics, Variant, actor_critic
from tune.algorithms.agent import ActOutput, Agent, LossOutput, Params, TrainingProgress
from tune.data.rollout import Batch
from tune.envs.spaces import Spaces
from tune.ops import squashed_gaussian
from tune.spec.configs.off_policy import SACConfig, SoftConfig


def make_sac_variant(config: SoftConfig, spaces: Spaces) -> Variant:
    """Returns SAC's `Variant`. Its `dual` is the log temperature."""

    def explore(outputs: Array, recurrent_state: Array, key: Array, progress: TrainingProgress) -> ActOutput:
        return squashed_gaussian.sample_action(outputs, key)[0], recurrent_state

    def next_value(outputs: Array, dual: Params, critics: Critics, batch: Batch, key: Array) -> Array:
        action, log_density = squashed_gaussian.sample_action(outputs, key)
        return critics(action).min(0) - jnp.exp(dual) * log_density

    def policy_loss(outputs: Array, dual: Params, critics: Critics, batch: Batch, key: Array) -> LossOutput:
        action, log_density = squashed_gaussian.sample_action(outputs, key)
        entropy, temperature = -log_density.mean(), stop_gradient(jnp.exp(dual))
        excess = stop_gradient(entropy) - config.target_entropy * spaces.action_size
        loss = -critics(action).min(0).mean() - temperature * entropy + dual * excess
        return loss, {"entropy": entropy, "temperature": temperature}

    variant = Variant(2, 2 * spaces.action_size, explore, next_value, policy_loss, uses_target_policy=False)
    return variant._replace(dual=jnp.log(config.initial_temperature), dual_lr=config.temperature_lr)


def sac(config: SACConfig, spaces: Spaces) -> Agent:
    """Builds the SAC agent."""
    return actor_critic(config, spaces, make_sac_variant(config, spaces))
