"""Brax's environments, without the wrappers that reset them and report truncation as termination."""

from contextlib import redirect_stdout
from io import StringIO
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from tune.envs.compiled.interface import JaxEnv, make_continuous_spaces
from tune.envs.output_capture import redirect_mujoco_log
from tune.envs.spaces import DEFAULT_FIELD
from tune.errors import make_unknown_name_error

with redirect_stdout(StringIO()):  # Brax prints its missing optional backends.
    from brax import envs

HORIZON = 1000
"""The default of `brax.envs.create`."""


def task(name: str, **kwargs: Any) -> JaxEnv:
    """Builds the Brax environment `name` with the constructor arguments `kwargs`."""
    if name not in envs._envs:
        raise make_unknown_name_error("Brax environment", name, envs._envs)
    redirect_mujoco_log()
    env = envs.get_environment(name, **kwargs)
    # `env.observation_size` would run the physics, one operation at a time.
    shape = jax.eval_shape(env.reset, jax.random.key(0)).obs.shape

    def step(state: Any, action: Array, key: Array) -> tuple[Any, Array, Array]:
        state = env.step(state, action.clip(-1, 1))
        return state, state.reward, jnp.bool(state.done)

    spaces = make_continuous_spaces(shape, env.action_size)
    return JaxEnv(spaces, HORIZON, env.reset, step, lambda state: {DEFAULT_FIELD: state.obs})
