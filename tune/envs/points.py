"""Two small goal tasks in the unit square, with sparse rewards. They need no simulator."""

import math
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from tune.envs.goals import ACHIEVED, DESIRED

_FIELDS = ("observation", ACHIEVED, DESIRED)
STRIDE = 0.06
"""The maximum displacement along an axis in one step."""


class _PointTask(gymnasium.Env):
    """Positions are complex numbers. The reward is -1 per step, and 0 at the goal, which terminates."""

    tolerance: float
    point: complex
    goal: complex

    def __init__(self) -> None:
        self.action_space = spaces.Box(-1, 1, (2,))
        self.observation_space = spaces.Dict({name: spaces.Box(0, 1, (2,)) for name in _FIELDS})

    def compute_reward(self, achieved: np.ndarray, desired: np.ndarray, info: Any) -> np.ndarray:
        return -1.0 * (((achieved - desired) ** 2).sum(-1) > self.tolerance**2)

    def _sample_position(self, low: complex, high: complex) -> complex:
        return complex(*self.np_random.uniform((low.real, low.imag), (high.real, high.imag)))

    def _move_point(self, action: np.ndarray) -> complex:
        return _clip_to_square(self.point + STRIDE * complex(*action.tolist()))

    def _observe(self, achieved: complex) -> dict[str, np.ndarray]:
        rows = np.array([self.point, achieved, self.goal], np.complex64).view(np.float32).reshape(3, 2)
        return dict(zip(_FIELDS, rows, strict=True))

    def _make_step_result(self, achieved: complex) -> tuple[dict, float, bool, bool, dict]:
        observation = self._observe(achieved)
        reward = float(self.compute_reward(observation[ACHIEVED], observation[DESIRED], {}))
        return observation, reward, reward == 0, False, {"is_success": reward == 0}


def _clip_to_square(position: complex) -> complex:
    return complex(min(max(position.real, 0), 1), min(max(position.imag, 0), 1))


class Detour(_PointTask):
    """The point must reach a goal anywhere in the square, around a wall that rises from the bottom edge."""

    tolerance = 0.02
    WALL_X, WALL_TOP = 0.5, 0.6

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[dict[str, np.ndarray], dict]:
        super().reset(seed=seed)
        self.point, self.goal = self._sample_position(0, 1 + 1j), self._sample_position(0, 1 + 1j)
        return self._observe(self.point), {}

    def step(self, action: np.ndarray) -> Any:
        start, end = self.point, self._move_point(action)
        crosses = (start.real < self.WALL_X) != (end.real < self.WALL_X)
        blocked = crosses and min(start.imag, end.imag) < self.WALL_TOP
        self.point = complex(start.real, end.imag) if blocked else end
        return self._make_step_result(self.point)


class Puck(_PointTask):
    """The point must push a round puck to the goal."""

    tolerance = 0.05
    RADIUS = 0.12

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[dict[str, np.ndarray], dict]:
        super().reset(seed=seed)
        self.puck = self.goal = self._sample_position(0.3 + 0.3j, 0.7 + 0.7j)
        while abs(self.goal - self.puck) < 2 * self.tolerance:
            self.goal = self._sample_position(0.25 + 0.25j, 0.75 + 0.75j)
        self.point = self.puck + 1.5 * self.RADIUS * math.e ** (2j * math.pi * self.np_random.random())
        return self._observe(self.puck), {}

    def step(self, action: np.ndarray) -> Any:
        self.point = self._move_point(action)
        offset = self.puck - self.point
        if 0 < abs(offset) < self.RADIUS:
            self.puck = _clip_to_square(self.point + self.RADIUS * offset / abs(offset))
        return self._make_step_result(self.puck)
