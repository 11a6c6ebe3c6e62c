"""TD3 with a behavior cloning term (Fujimoto and Gu, 2021)."""

import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from tune.algorithms.actor_critic import Critics, Variant, actor_critic
from tune.algorithms.agent import ActOutput, Agent, LossOutput, Params, TrainingProgress
from tune.algorithms.td3 import sample_smoothed_action
from tune.data.rollout import Batch
from tune.envs.spaces import Spaces
from tune.spec.configs.offline import TD3BCConfig

MIN_Q_SCALE = 1e-6
"""Keeps the weight finite where every value is zero."""


def make_td3bc_variant(config: TD3BCConfig, spaces: Spaces) -> Variant:
    """Returns TD3+BC's `Variant`, which has no exploration noise."""

    def explore(outputs: Array, recurrent_state: Array, key: Array, progress: TrainingProgress) -> ActOutput:
        return jnp.tanh(outputs), recurrent_state

    def next_value(outputs: Array, dual: Params, critics: Critics, batch: Batch, key: Array) -> Array:
        action = sample_smoothed_action(config, outputs, key)
        if config.target == "sarsa":  # At a truncation, only the policy provides a next action.
            action = jnp.where(batch.extra.recorded[:, None], batch.extra.action, action)
        return critics(action).min(0)

    def policy_loss(outputs: Array, dual: Params, critics: Critics, batch: Batch, key: Array) -> LossOutput:
        action = jnp.tanh(outputs)
        values, error = critics(action)[0], jnp.mean((action - batch.action) ** 2)
        weight = config.alpha / jnp.maximum(stop_gradient(jnp.abs(values).mean()), MIN_Q_SCALE)
        return error - weight * values.mean(), {"cloning_error": error}

    return Variant(2, spaces.action_size, explore, next_value, policy_loss)


def td3bc(config: TD3BCConfig, spaces: Spaces) -> Agent:
    """Builds the TD3+BC agent."""
    return actor_critic(config, spaces, make_td3bc_variant(config, spaces))
