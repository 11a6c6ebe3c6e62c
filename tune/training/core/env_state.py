"""Batched reset and step of a JAX environment."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from tune.envs.compiled.interface import JaxEnv
from tune.spec.stored_keys import declare_stored_keys


@declare_stored_keys("states", "age", "memory")
class BatchedEnvState(NamedTuple):
    """The state of each environment in a batch, and the agent's recurrent state in it."""

    states: Any
    episode_step: Array
    recurrent_state: Array


def select_rows(mask: Array, chosen: Any, other: Any) -> Any:
    """Applies `jnp.where` along the leading axis of every leaf."""
    return jax.tree.map(lambda a, b: jnp.where(mask.reshape(-1, *[1] * (a.ndim - 1)), a, b), chosen, other)


def reset_envs(env: JaxEnv, key: Array, recurrent_state: Array) -> BatchedEnvState:
    """Resets one environment for each row of `recurrent_state`, of which only the shape is used."""
    states = jax.vmap(env.reset)(jax.random.split(key, len(recurrent_state)))
    return BatchedEnvState(states, jnp.zeros(len(recurrent_state), int), jnp.zeros_like(recurrent_state))


def step_envs(
    env: JaxEnv, env_state: BatchedEnvState, action: Array, recurrent_state: Array, key: Array
) -> tuple[BatchedEnvState, Array, Array, Array]:
    """Returns (next state, reward, terminated, done), where done includes truncation at the time limit."""
    keys = jax.random.split(key, len(action))
    states, reward, terminated = jax.vmap(env.step)(env_state.states, action, keys)
    next_state = BatchedEnvState(states, env_state.episode_step + 1, recurrent_state)
    return next_state, reward, terminated, terminated | (next_state.episode_step >= env.horizon)
