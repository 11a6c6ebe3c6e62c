"""Gymnasium's goal convention: validating an environment, and computing its reward for any goal."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from tune.envs.masks import sample_valid_action
from tune.envs.spaces import SpaceAdapter
from tune.envs.vector.sync import copy_info
from tune.envs.wrappers import iterate_wrappers
from tune.errors import InputError

ACHIEVED, DESIRED = "achieved_goal", "desired_goal"
GOAL_PROBE_STEPS = 7


def find_goal_interface_error(env: gymnasium.Env) -> str | None:
    """Returns why the steps of `env` cannot be relabeled, as a clause about `env`, or None."""
    space = env.observation_space
    if not isinstance(space, spaces.Dict) or not {"observation", ACHIEVED, DESIRED} <= space.keys():
        return f"its observation is not a Dict of `observation`, `{ACHIEVED}` and `{DESIRED}`"
    if not env.has_wrapper_attr("compute_reward"):
        return "it has no `compute_reward` method"
    fields = {field.name: field for field in SpaceAdapter(space, env.action_space).spaces.fields}
    goals = [fields.get(name) for name in (ACHIEVED, DESIRED)]
    if any(goal is None or goal.is_image for goal in goals):
        return "its goals are images, Dicts or Tuples, not arrays of numbers"
    if fields[ACHIEVED].shape != fields[DESIRED].shape:
        return f"its `{ACHIEVED}` and `{DESIRED}` differ in shape"
    try:
        reward = GoalReward(env)
    except InputError as error:
        return str(error)
    if not reward.depends_on_goal:
        return "its `compute_reward` gives the same for a goal that was reached as for one that was not"
    if _changes_goals(env):
        return "a wrapper changes its goals, but does not define `compute_reward` for the new ones"
    return None


def _changes_goals(env: gymnasium.Env) -> bool:
    """Returns whether a wrapper outside the layer that defines `compute_reward` transforms the goals."""
    layers = *iterate_wrappers(env), env.unwrapped
    owner = next(layer for layer in layers if hasattr(layer, "compute_reward"))
    # `owner` is reset twice, since an environment that ignores its seed cannot be compared.
    inner, repeat, outer = (np.array(layer.reset(seed=0)[0][DESIRED]) for layer in (owner, owner, env))
    return np.array_equal(inner, repeat) and not _are_close(inner, outer)


def _are_close(left: Any, right: Any) -> bool:
    return np.shape(left) == np.shape(right) and np.allclose(left, right, 1e-4, 1e-6)


class GoalReward:
    """`compute_reward` for rows of flattened goals, each with its step's `info`."""

    def __init__(self, env: Any) -> None:
        self._compute, self._space = env.get_wrapper_attr("compute_reward"), env.observation_space[DESIRED]
        achieved, desired, infos, step_rewards = _probe_steps(env)
        try:
            computed = self._compute_rowwise(achieved, desired, infos)
            at_goal = self._compute_rowwise(achieved, achieved, infos)
        except Exception as error:
            raise InputError(f"its `compute_reward` raised {type(error).__name__}: {error}") from error
        for step_reward, reward in zip(step_rewards, computed, strict=True):
            if not np.isclose(step_reward, reward, 1e-3, 1e-4):
                raise InputError(
                    f"its `compute_reward` gave {reward:g} for a step whose reward was {step_reward:g}"
                )
        # The convention guarantees neither support for batches nor independence of `info`.
        goals = np.tile(achieved, (2, 1)), np.concatenate([desired, achieved])
        expected = np.concatenate([computed, at_goal])
        self._is_vectorized = _returns_expected(expected, self._compute_batched, *goals, np.tile(infos, 2))
        self.needs_info = not _returns_expected(expected, self._compute_rowwise, *goals, [{}] * len(expected))
        self.depends_on_goal = self.needs_info or not np.array_equal(at_goal, computed)
        """False if each step's reward equals its reward with the goal achieved."""

    def __call__(self, achieved: np.ndarray, desired: np.ndarray, infos: np.ndarray) -> np.ndarray:
        compute = self._compute_batched if self._is_vectorized and len(infos) > 1 else self._compute_rowwise
        return compute(achieved, desired, infos)

    def _compute_batched(self, achieved: np.ndarray, desired: np.ndarray, infos: Any) -> np.ndarray:
        goals = (rows.reshape(len(rows), *self._space.shape) for rows in (achieved, desired))
        return np.asarray(self._compute(*(rows.astype(self._space.dtype) for rows in goals), infos), float)

    def _compute_rowwise(self, achieved: np.ndarray, desired: np.ndarray, infos: Any) -> np.ndarray:
        goals = ([spaces.unflatten(self._space, row) for row in rows] for rows in (achieved, desired))
        rewards = map(self._compute, *goals, infos, strict=True)
        return np.array([np.asarray(reward).item() for reward in rewards], float)


def _returns_expected(expected: np.ndarray, compute: Any, *arguments: Any) -> bool:
    try:
        return _are_close(compute(*arguments), expected)
    except Exception:
        return False


def _probe_steps(env: Any) -> tuple[np.ndarray, ...]:
    """Returns the achieved and desired goals, infos and rewards of the first step of several episodes."""
    rows = []
    env.action_space.seed(0)
    for step in range(GOAL_PROBE_STEPS):
        obs, reward, _, _, info = env.step(sample_valid_action(env, *env.reset(seed=step)))
        goals = (spaces.flatten(env.observation_space[name], obs[name]) for name in (ACHIEVED, DESIRED))
        rows.append((*goals, copy_info(info), np.asarray(reward).item()))
    return tuple(map(np.array, zip(*rows, strict=True)))
