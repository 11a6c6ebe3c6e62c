"""Adapts a `JaxEnv` to Gymnasium's interface, so that it can be wrapped."""

from collections.abc import Callable
from functools import cache
from typing import Any

import gymnasium
import jax
import numpy as np
from gymnasium import spaces
from jax import Array

from tune.envs.compiled.interface import JaxEnv
from tune.envs.compiled.lookup import build_jax_env
from tune.envs.spaces import DEFAULT_FIELD, ObservationField


def make(task: str, **kwargs: Any) -> gymnasium.Env:
    """The registered entry point. `task` is the reference of a `JaxEnv` factory that takes `kwargs`."""
    return TaskEnv(build_jax_env(task, kwargs))


class TaskEnv(gymnasium.Env):
    """Steps the `JaxEnv` in `self.task` on the host."""

    def __init__(self, env: JaxEnv) -> None:
        (field,) = env.spaces.fields
        self.task, self.observation_space = env, _make_space(field)
        self.metadata = self.metadata | {
            "tune.tasks": env.restart is not None,
            "tune.measure": "error" if env.target else "return",
        }
        if env.spaces.action_kind == "Box":
            self.action_space = spaces.Box(-env.action_bound, env.action_bound, (env.spaces.action_size,))
        else:
            self.action_space = spaces.Discrete(env.spaces.choices[0])
        self._reset, self._step = _jit_env_functions(env)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.state, observation = self._reset(self._draw_seed())
        return np.array(observation), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        action = np.array(action, self.task.spaces.action_dtype, ndmin=1)
        self.state, observation, reward, terminated = self._step(self.state, action, self._draw_seed())
        return np.array(observation), float(reward), bool(terminated), False, {}

    def _draw_seed(self) -> int:
        return int(self.np_random.integers(2**31))


def _make_space(field: ObservationField) -> spaces.Box:
    if field.is_image:
        return spaces.Box(0, 255, field.shape, np.uint8)
    return spaces.Box(-np.inf, np.inf, field.shape)


@cache
def _jit_env_functions(env: JaxEnv) -> tuple[Callable[..., Any], Callable[..., Any]]:
    def reset(seed: Array) -> tuple[Any, Array]:
        state = env.reset(jax.random.key(seed))
        return state, env.observe(state)[DEFAULT_FIELD]

    def step(state: Any, action: Array, seed: Array) -> tuple[Any, Array, Array, Array]:
        if env.action_bound not in (1, np.inf):
            action /= env.action_bound
        state, reward, terminated = env.step(state, action, jax.random.key(seed))
        return state, env.observe(state)[DEFAULT_FIELD], reward, terminated

    # Tracing costs far less than compiling, and is enough for the probe to reject an invalid environment.
    action: Any = np.zeros(env.spaces.action_size, env.spaces.action_dtype)
    jax.eval_shape(lambda seed: step(reset(seed)[0], action, seed), 0)
    return jax.jit(reset), jax.jit(step)
