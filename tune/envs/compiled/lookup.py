"""Builds each `JaxEnv` once per process, since it is a cache key of the compiled code."""

import pickle
from collections.abc import Mapping
from functools import cache
from typing import Any

from tune.envs.compiled.interface import JaxEnv
from tune.envs.compiled.registry import find_jax_env_entry
from tune.envs.output_capture import suppress_output
from tune.spec.environments import EnvSpec
from tune.spec.parsing.references import load_reference


def find_jax_env(spec: EnvSpec) -> JaxEnv | None:
    """Returns the JAX implementation of `spec`, or None if it must run on the host."""
    if (entry := find_jax_env_entry(spec)) is None:
        return None
    env = build_jax_env(entry.factory, entry.kwargs)
    return _apply_horizon(env, entry.horizon or env.horizon)


def build_jax_env(factory: str, kwargs: Mapping[str, Any]) -> JaxEnv:
    """Calls the referenced `factory` with `kwargs`, or returns the cached result."""
    # The pickle is hashable, and preserves arrays and tuples.
    return _build_cached(factory, pickle.dumps(sorted(kwargs.items())))


@cache
def _build_cached(factory: str, kwargs: bytes) -> JaxEnv:
    with suppress_output():
        return load_reference(factory)(**dict(pickle.loads(kwargs)))


@cache
def _apply_horizon(env: JaxEnv, horizon: int) -> JaxEnv:
    return env._replace(horizon=horizon)
