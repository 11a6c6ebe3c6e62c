"""gymnax's environments, without automatic resets and with time limits as truncation."""

from dataclasses import fields
from inspect import signature
from typing import Any

import gymnax
import jax
import jax.numpy as jnp
import numpy as np
from gymnax.environments.spaces import Discrete
from jax import Array

from tune.envs.compiled.interface import JaxEnv, JaxStepResult, make_continuous_spaces, make_discrete_spaces
from tune.envs.output_capture import suppress_output
from tune.envs.spaces import DEFAULT_FIELD, MIN_IMAGE_SIZE
from tune.errors import make_unknown_name_error

UNLIMITED_STEPS = 2**30


def task(name: str, **kwargs: Any) -> JaxEnv:
    """Builds the gymnax environment `name`. Each keyword is a constructor argument or a `params` field."""
    env, params = _make_gymnax_env(name, kwargs)
    unlimited_params = params.replace(max_steps_in_episode=UNLIMITED_STEPS)
    actions = env.action_space(params)
    # The declared shape is not always the true one.
    shape = jax.eval_shape(lambda key: env.reset_env(key, params)[0], jax.random.key(0)).shape
    is_image = len(shape) == 3 and min(shape[:2]) >= MIN_IMAGE_SIZE

    def convert(observation: Array) -> Array:
        if is_image:
            return jnp.uint8(observation * (255 / env.observation_space(params).high))
        return jnp.float32(observation).ravel()

    @suppress_output()  # Tracing emits warnings about gymnax's dtypes.
    def reset(key: Array) -> tuple[Any, Array]:
        observation, state = env.reset_env(key, params)
        return state, convert(observation)

    @suppress_output()
    def step(previous: tuple[Any, Array], action: Array, key: Array) -> JaxStepResult:
        if isinstance(actions, Discrete):
            action = action[0]
        else:
            fraction = (action.reshape(actions.shape).clip(-1, 1) + 1) / 2
            action = actions.low + fraction * (actions.high - actions.low)
        _, state, reward, terminated, _ = env.step_env(key, previous[0], action, unlimited_params)
        # Some observations include the time as a fraction of the limit. The compiler merges the two calls.
        observation = env.step_env(key, previous[0], action, params)[0]
        reward, terminated = jnp.float32(reward).reshape(()), jnp.bool(terminated).reshape(())
        return (state, convert(observation)), reward, terminated

    field_shape = shape if is_image else (int(np.prod(shape)),)
    if isinstance(actions, Discrete):
        spaces = make_discrete_spaces(field_shape, int(actions.n))
    else:
        spaces = make_continuous_spaces(field_shape, int(np.prod(actions.shape)))
    horizon = int(params.max_steps_in_episode)
    return JaxEnv(spaces, horizon, reset, step, lambda state: {DEFAULT_FIELD: state[1]})


def _make_gymnax_env(name: str, kwargs: dict[str, Any]) -> tuple[Any, Any]:
    if name not in gymnax.registered_envs:
        raise make_unknown_name_error("gymnax environment", name, gymnax.registered_envs)
    env, params = gymnax.make(name)
    class_keys, param_keys = signature(type(env)).parameters, [field.name for field in fields(params)]
    for key in kwargs:
        if key not in class_keys and key not in param_keys:
            raise make_unknown_name_error("argument", key, [*class_keys, *param_keys])
    env, params = gymnax.make(name, **{key: value for key, value in kwargs.items() if key in class_keys})
    return env, params.replace(**{key: value for key, value in kwargs.items() if key in param_keys})
