"""Sampling of tasks from a JAX task family, and of the points or episodes of each task."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from tune.algorithms.agent import Params
from tune.algorithms.meta.core import AdaptationResult
from tune.algorithms.meta.regression import Examples
from tune.algorithms.meta.reinforcement import ActionFunction
from tune.data.rollout import Rollout
from tune.envs.compiled.interface import JaxEnv
from tune.training.core.env_state import BatchedEnvState, step_envs
from tune.training.learners.base import Learner


def _sample_initial_states(family: JaxEnv, state: Any, count: int, key: Array) -> Any:
    assert family.restart
    return jax.vmap(partial(family.restart, state))(jax.random.split(key, count))


def sample_points(family: JaxEnv, state: Any, count: int, key: Array) -> Examples:
    """Samples `count` (input, target) pairs of the regression task that `state` belongs to."""
    assert family.target
    states = _sample_initial_states(family, state, count, key)
    return Examples(jax.vmap(family.observe)(states), jax.vmap(family.target)(states))


def run_episodes(family: JaxEnv, state: Any, count: int, act: ActionFunction, key: Array) -> Rollout:
    """Runs `count` episodes, all to the time limit, so that shapes do not depend on episode lengths."""
    observe, recurrent_state = jax.vmap(family.observe), jnp.zeros((count, 0))
    reset_key, key = jax.random.split(key)

    def step_episodes(env_state: BatchedEnvState, keys: Array) -> tuple[BatchedEnvState, Any]:
        observation = observe(env_state.states)
        action = act(observation, keys[0])
        env_state, reward, terminated, done = step_envs(family, env_state, action, recurrent_state, keys[1])
        return env_state, (observation, action, reward, terminated, done, observe(env_state.states))

    states = _sample_initial_states(family, state, count, reset_key)
    env_state = BatchedEnvState(states, jnp.zeros(count, int), recurrent_state)
    _, rows = jax.lax.scan(step_episodes, env_state, jax.random.split(key, (family.horizon, 2)))
    return Rollout(*rows, recurrent_state)  # type: ignore[call-arg]


def adapt_to_task(learner: Any, family: JaxEnv, policy: Params, state: Any, key: Array) -> AdaptationResult:
    """Adapts to the task that `state` belongs to."""
    sample = sample_points if family.target else run_episodes
    return learner.agent.adapt_to_task(policy, partial(sample, family, state, learner.config.shots), key)


def adapt_to_new_tasks(
    learner: Learner, family: JaxEnv, policy: Params, count: int, key: Array
) -> AdaptationResult:
    """Samples `count` tasks from `family`, and adapts `policy` to each."""
    task_keys, keys = jax.random.split(key, (2, count))
    return jax.vmap(partial(adapt_to_task, learner, family, policy))(jax.vmap(family.reset)(task_keys), keys)
