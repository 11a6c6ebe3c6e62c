"""Several copies of a host environment, stepped as a batch."""

from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import Any, NamedTuple

import numpy as np

from tune.envs.factory import make_env
from tune.envs.info_metrics import get_info_metrics, get_success
from tune.envs.registry import is_built_in
from tune.envs.spaces import SpaceAdapter
from tune.envs.wrappers import get_time_limit
from tune.global_random import GlobalRandomState
from tune.spec.environments import EnvSpec

type Observations = dict[str, np.ndarray]
MAX_INFO_ARRAY_SIZE = 256


class StepResult(NamedTuple):
    """The result of a step, with one row for each copy."""

    next_observation: Observations
    """The observation that the step produced, including an episode's final one."""
    reward: np.ndarray
    terminated: np.ndarray
    done: np.ndarray
    """Terminated or truncated."""
    success: np.ndarray
    """The first of `SUCCESS_KEYS` in `info`, or NaN."""
    observation: Observations
    """The policy's next input: `next_observation`, or the reset observation where `done`."""
    infos: list[dict[str, Any]]
    """Empty unless `keep_infos` is set."""


def copy_info(info: dict[str, Any]) -> dict[str, Any]:
    """Returns a copy of `info` that later steps cannot mutate, omitting large arrays to bound memory."""
    return {
        key: value.copy() if isinstance(value, np.ndarray) else value
        for key, value in info.items()
        if not isinstance(value, np.ndarray) or value.size <= MAX_INFO_ARRAY_SIZE
    }


class SyncVectorEnv:
    """Steps `count` copies of `spec` sequentially in this process, and resets them automatically."""

    def __init__(self, spec: EnvSpec, count: int, keep_infos: bool = False) -> None:
        self.keep_infos, self._is_built_in = keep_infos, is_built_in(spec)
        self._random_state: GlobalRandomState | None = None
        self._last_infos: list[dict[str, Any]] = [{}] * count
        with ExitStack() as cleanup:
            self.envs = [cleanup.enter_context(make_env(spec)) for _ in range(count)]
            self.space_adapter = SpaceAdapter(self.envs[0].observation_space, self.envs[0].action_space)
            self.spaces, self.horizon = self.space_adapter.spaces, get_time_limit(self.envs[0])
            self.close = cleanup.pop_all().close

    def _activate_random_state(self) -> AbstractContextManager[None]:
        return self._random_state.activate() if self._random_state else nullcontext()

    def reset(self, seeds: list[int]) -> Observations:
        """Resets each copy with its seed, and seeds this batch's private state of the global generators."""
        self._random_state = None if self._is_built_in else GlobalRandomState(seeds[0])
        observation = self.spaces.make_zero_observation(len(self.envs))
        with self._activate_random_state():
            for index, (env, seed) in enumerate(zip(self.envs, seeds, strict=True)):
                self.space_adapter.write_observation(env.reset(seed=seed)[0], observation, index)
        return observation

    def step(self, actions: np.ndarray, active: Any = None) -> StepResult:
        """Steps every copy, or those selected by the mask `active`, and resets those that are done."""
        with self._activate_random_state():
            return self._step_copies(actions, active)

    def get_last_metrics(self) -> list[dict[str, float]]:
        """Returns the numeric `info` values of each copy's latest step with an `active` mask."""
        return list(map(get_info_metrics, self._last_infos))

    def _step_copies(self, actions: np.ndarray, active: Any) -> StepResult:
        count, write = len(self.envs), self.space_adapter.write_observation
        observation = next_observation = self.spaces.make_zero_observation(count)
        rewards, success = np.zeros(count), np.full(count, np.nan)
        terminated, done = np.zeros(count, bool), np.zeros(count, bool)
        done_indices, infos = [], []
        for index, action in enumerate(self.space_adapter.to_env_actions(actions)):
            if active is None or active[index]:
                obs, reward, is_terminal, is_truncated, info = self.envs[index].step(action)
                write(obs, next_observation, index)
                rewards[index] = reward if isinstance(reward, float) else np.asarray(reward).item()
                if info and (reported := get_success(info)) is not None:
                    success[index] = reported
                if self.keep_infos:
                    infos.append(copy_info(info))
                if active is not None:  # The reset below may mutate a final `info`.
                    self._last_infos[index] = get_info_metrics(info) if is_terminal or is_truncated else info
                if is_terminal or is_truncated:
                    terminated[index], done[index] = is_terminal, True
                    done_indices.append(index)
        if done_indices:
            observation = {name: array.copy() for name, array in next_observation.items()}
            for index in done_indices:
                write(self.envs[index].reset()[0], observation, index)
        return StepResult(next_observation, rewards, terminated, done, success, observation, infos)
