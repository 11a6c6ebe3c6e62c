"""Detects copies of an environment that affect each other within one process."""

from contextlib import ExitStack, suppress

import gymnasium
import numpy as np
from gymnasium import spaces

from tune.envs.factory import make_env
from tune.envs.masks import sample_valid_action
from tune.global_random import GlobalRandomState
from tune.spec.environments import EnvSpec

STEP_COUNT = 3
REPEAT_COUNT, NOISY_REPEAT_COUNT = 2, 12
"""Trajectories on each side. Where the seed does not fix them, a few would often agree by chance."""


def detect_shared_state(env: gymnasium.Env, spec: EnvSpec) -> bool:
    """Returns whether a second copy of `spec` cannot be built, or changes the seeded trajectory of `env`."""
    try:
        baseline = [_record_trajectory(env) for _ in range(REPEAT_COUNT)]
        if not _compare_columns(baseline[0], baseline[1]).all():
            baseline += [_record_trajectory(env) for _ in range(NOISY_REPEAT_COUNT - REPEAT_COUNT)]
    except Exception:  # The failure involves no second copy, and training reports it.
        return False
    with ExitStack() as cleanup:
        cleanup.enter_context(suppress(Exception))  # Closing a shared simulator may fail.
        try:
            other = cleanup.enter_context(make_env(spec))
            interleaved = [_record_trajectory(env, other) for _ in baseline]
        except Exception, SystemExit:
            return True
    # A column that does not repeat without a second copy is noise, and is no evidence.
    is_repeatable = np.all([_compare_columns(baseline[0], each) for each in baseline], axis=0)
    differs = np.all([~_compare_columns(baseline[0], each) for each in interleaved], axis=0)
    return bool((is_repeatable & differs).any())


def _compare_columns(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.isclose(first, second, equal_nan=True).all(axis=0)


def _record_trajectory(env: gymnasium.Env, other: gymnasium.Env | None = None) -> np.ndarray:
    """Returns a row of observation, reward and end flag for each step. `other` acts between the steps."""
    # Draws from the global generators need no separate process, so each copy has its own state of them.
    random_state, other_random_state = GlobalRandomState(0), GlobalRandomState(1)
    rows = np.zeros((STEP_COUNT, spaces.flatdim(env.observation_space) + 2))
    with random_state.activate():
        observation, info = env.reset(seed=0)
    other_needs_reset = True
    for index, row in enumerate(rows):
        if other is not None:
            with other_random_state.activate():
                if other_needs_reset:
                    other_observation, other_info = other.reset(seed=1)
                other.action_space.seed(STEP_COUNT + index)
                action = sample_valid_action(other, other_observation, other_info)
                other_observation, _, *end_flags, other_info = other.step(action)
                other_needs_reset = any(end_flags)
        env.action_space.seed(index)
        with random_state.activate():
            action = sample_valid_action(env, observation, info, index)
            observation, reward, terminated, truncated, info = env.step(action)
        row[:-2] = np.asarray(spaces.flatten(env.observation_space, observation))
        row[-2:] = np.asarray(reward).item(), terminated or truncated
        if terminated or truncated:
            break
    return rows
