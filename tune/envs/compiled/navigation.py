"""A point on a plane that must reach an unobserved goal (Finn, Abbeel and Levine, 2017)."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from tune.envs.compiled.interface import JaxEnv, make_continuous_spaces, make_discrete_spaces
from tune.envs.spaces import DEFAULT_FIELD, Observation
from tune.errors import InputError
from tune.spec.stored_keys import declare_stored_keys

REACH, STRIDE, TOLERANCE, HORIZON = 0.5, 0.1, 0.01, 100
MOVES = ((1.0, 0.0), (0.0, 1.0), (-1.0, 0.0), (0.0, -1.0))


@declare_stored_keys("position", "goal")
class NavigationState(NamedTuple):
    position: Array
    goal: Array


def navigation(goal: Sequence[float] | None = None, show_goal: bool = False) -> JaxEnv:
    """Builds the continuous variant. `goal` fixes the goal, and `show_goal` adds it to the observation."""
    return _make_navigation(goal, show_goal, is_discrete=False)._replace(action_bound=STRIDE)


def navigation_discrete(goal: Sequence[float] | None = None, show_goal: bool = False) -> JaxEnv:
    """Builds the discrete variant. The actions are right, up, left and down, and goals lie on their grid."""
    return _make_navigation(goal, show_goal, is_discrete=True)


def _make_navigation(goal: Sequence[float] | None, show_goal: bool, is_discrete: bool) -> JaxEnv:
    if goal is not None and not _is_point(goal):
        raise InputError(f"goal must be two numbers, such as [0.3, -0.2], not {goal!r}.")
    if not isinstance(show_goal, bool):
        raise InputError(f"show_goal must be true or false, not {show_goal!r}.")
    shape, cells = (4 if show_goal else 2,), round(REACH / STRIDE)

    def sample_goal(key: Array) -> Array:
        if is_discrete:
            return STRIDE * jax.random.randint(key, (2,), -cells, cells + 1)
        return jax.random.uniform(key, (2,), minval=-REACH, maxval=REACH)

    def reset(key: Array) -> NavigationState:
        return NavigationState(jnp.zeros(2), jnp.float32(sample_goal(key) if goal is None else goal))

    def restart(state: NavigationState, key: Array) -> NavigationState:
        return state._replace(position=jnp.zeros(2))

    def step(state: NavigationState, action: Array, key: Array) -> tuple[NavigationState, Array, Array]:
        direction = jnp.asarray(MOVES)[action[0]] if is_discrete else action.clip(-1, 1)
        position = state.position + STRIDE * direction
        error = position - state.goal
        return state._replace(position=position), -jnp.linalg.norm(error), (abs(error) < TOLERANCE).all()

    def observe(state: NavigationState) -> Observation:
        return {DEFAULT_FIELD: jnp.concatenate(state) if show_goal else state.position}

    spaces = make_discrete_spaces(shape, len(MOVES)) if is_discrete else make_continuous_spaces(shape, 2)
    return JaxEnv(spaces, HORIZON, reset, step, observe, restart)


def _is_point(goal: Sequence[float]) -> bool:
    is_pair = isinstance(goal, list | tuple) and len(goal) == 2
    return is_pair and all(type(value) in (int, float) and math.isfinite(value) for value in goal)
