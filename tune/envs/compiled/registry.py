"""Determines which environments have a JAX implementation, without importing JAX."""

from typing import Any, NamedTuple

from tune.envs.registry import ADAPTER, find_unwrapped_entry
from tune.spec.environments import EnvSpec

_PACKAGE, _JAX_MODULE = "gymnasium.envs.classic_control", "tune.envs.compiled.classic"
# By class rather than by id, since a user may register another class under a stock id.
CLASSIC = {
    f"{_PACKAGE}.cartpole:CartPoleEnv": "make_cart_pole",
    f"{_PACKAGE}.pendulum:PendulumEnv": "make_pendulum",
    f"{_PACKAGE}.acrobot:AcrobotEnv": "make_acrobot",
    f"{_PACKAGE}.mountain_car:MountainCarEnv": "make_mountain_car",
    f"{_PACKAGE}.continuous_mountain_car:Continuous_MountainCarEnv": ("make_mountain_car_continuous"),
}


class JaxEnvEntry(NamedTuple):
    """The arguments that build a `JaxEnv`."""

    factory: str
    """The `module:name` reference of the function that returns the `JaxEnv`."""
    kwargs: dict[str, Any]
    horizon: int | None
    """None keeps the environment's default."""


def find_jax_env_entry(spec: EnvSpec) -> JaxEnvEntry | None:
    """Returns None unless a JAX implementation supports every setting of `spec`."""
    if (entry := find_unwrapped_entry(spec)) is None:
        return None
    kwargs, horizon = entry.kwargs | spec.arguments, spec.time_limit or entry.max_episode_steps
    if entry.entry_point == ADAPTER:
        return JaxEnvEntry(kwargs.pop("task"), kwargs, horizon)
    name = CLASSIC.get(str(entry.entry_point))
    return JaxEnvEntry(f"{_JAX_MODULE}:{name}", {}, horizon) if name and horizon and not kwargs else None
