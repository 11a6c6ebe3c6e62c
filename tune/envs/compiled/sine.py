"""Few-shot regression of sine waves (Finn, Abbeel and Levine, 2017)."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from tune.envs.compiled.interface import JaxEnv, make_continuous_spaces
from tune.envs.spaces import DEFAULT_FIELD, Observation

AMPLITUDES, PHASES, INPUTS = (0.1, 5.0), (0.0, math.pi), (-5.0, 5.0)


class Point(NamedTuple):
    amplitude: Array
    phase: Array
    x: Array


def _sample_uniform(key: Array, bounds: tuple[float, float]) -> Array:
    return jax.random.uniform(key, (1,), minval=bounds[0], maxval=bounds[1])


def sine() -> JaxEnv:
    """An episode is one point of a wave: the observation is x, and the action is the prediction of y."""

    def reset(key: Array) -> Point:
        keys = jax.random.split(key, 3)
        return Point(*map(_sample_uniform, keys, (AMPLITUDES, PHASES, INPUTS), strict=False))

    def restart(point: Point, key: Array) -> Point:
        return point._replace(x=_sample_uniform(key, INPUTS))

    def target(point: Point) -> Array:
        return point.amplitude * jnp.sin(point.x - point.phase)

    def step(point: Point, action: Array, key: Array) -> tuple[Point, Array, Array]:
        return point, -jnp.mean((action - target(point)) ** 2), jnp.bool_(True)

    def observe(point: Point) -> Observation:
        return {DEFAULT_FIELD: point.x}

    spaces = make_continuous_spaces((1,), 1)
    return JaxEnv(spaces, 1, reset, step, observe, restart, target, action_bound=math.inf)
