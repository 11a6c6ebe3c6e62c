"""Building one Gymnasium environment from its `EnvSpec`."""

import inspect
import re
from collections.abc import Callable
from typing import Any

import gymnasium
from gymnasium.envs.registration import load_env_creator
from gymnasium.wrappers import TimeLimit

from tune.envs.isolation.isolated import IsolatedEnv
from tune.envs.masks import ActionMaskWrapper
from tune.envs.output_capture import redirect_mujoco_log, suppress_output
from tune.envs.registry import ADAPTER, Registration, find_registration
from tune.envs.simulators import atari, panda
from tune.envs.spaces import widen_image_bounds
from tune.envs.wrappers import WrapperCall
from tune.errors import InputError, make_unknown_name_error
from tune.spec.environments import OBJECT_PREFIX, TIME_LIMIT_KEY, EnvSpec
from tune.spec.parsing.references import load_reference


def make_env(spec: EnvSpec) -> gymnasium.Env:
    """Builds the environment of `spec` with its wrappers, in a child process if `spec.isolated`."""
    if spec.isolated:
        proxy = IsolatedEnv(spec)
        return TimeLimit(proxy, proxy.horizon) if proxy.horizon else proxy
    with suppress_output():
        env = _make_unwrapped_env(spec)
        packages = {base.__module__.partition(".")[0] for base in type(env.unwrapped).mro()}
        is_bullet = "pybullet_envs_gymnasium" in packages
        if "panda_gym" in packages:
            env = panda.SeededReset(env)
        if is_bullet:
            from tune.envs.simulators import bullet

            bullet.prepare_env(env.unwrapped)
        for wrapper in spec.wrappers:
            env = WrapperCall.parse(wrapper).wrap_env(env, spec.get_wrapper_arguments(wrapper))
        if is_bullet:
            bullet.install_fast_step(env)
        if not spec.scale_images:
            env = gymnasium.Wrapper(env)
            env.observation_space = widen_image_bounds(env.observation_space)
    return ActionMaskWrapper(env) if spec.has_action_mask else env


def _make_unwrapped_env(spec: EnvSpec) -> gymnasium.Env:
    entry = find_registration(spec.id)
    creator: Any = entry.entry_point if entry else load_reference(spec.id)
    creator = load_env_creator(creator) if entry and isinstance(creator, str) else creator
    redirect_mujoco_log()
    try:
        if entry and not spec.id.startswith(OBJECT_PREFIX):
            return _make_from_registry(entry, spec)
        return _make_from_callable(creator, spec)
    except TypeError as error:
        # Detected from the error, since many constructors forward `**kwargs` to a base class.
        match = re.search(r"unexpected keyword argument '([\w.]+)'|takes no arguments", str(error))
        name = match and (match[1] or next(iter(spec.arguments), None))
        if name in spec.arguments:
            known = [*inspect.signature(creator).parameters, TIME_LIMIT_KEY]
            hint = f"No wrapper here is named {name.rpartition('.')[0]}." if "." in name else ""
            raise make_unknown_name_error("argument", name, known, hint) from None
        raise


def _make_from_registry(entry: Registration, spec: EnvSpec) -> gymnasium.Env:
    if entry.entry_point == atari.ENTRY_POINT and "obs_type" not in entry.kwargs | spec.arguments:
        return atari.make_atari_env(entry, spec.time_limit, **spec.arguments)
    # The probe has validated the environment; the checker would only slow each step.
    env: Any = gymnasium.make(entry, spec.time_limit, disable_env_checker=True, **spec.arguments)
    if entry.entry_point == ADAPTER and spec.time_limit is None:
        return TimeLimit(env, env.unwrapped.task.horizon)
    return env


def _make_from_callable(creator: Callable[..., Any], spec: EnvSpec) -> gymnasium.Env:
    takes_limit = spec.time_limit and TIME_LIMIT_KEY in inspect.signature(creator).parameters
    env = creator(**spec.arguments, **({TIME_LIMIT_KEY: spec.time_limit} if takes_limit else {}))
    if not isinstance(env, gymnasium.Env):
        raise InputError(f"The factory returned a {type(env).__name__}, not a gymnasium.Env.")
    return TimeLimit(env, spec.time_limit) if spec.time_limit else env
