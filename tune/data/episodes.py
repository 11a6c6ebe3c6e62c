"""A replay buffer that records the episode boundaries of each step.

It uses NumPy rather than JAX, because relabeling calls the environment's reward function.
"""

from typing import Any

import jax
import numpy as np

from tune.data.replay import Steps, sample_recent_ranks
from tune.envs.spaces import Spaces

UNFINISHED_EPISODE = np.iinfo(np.int64).max
"""The last position of an episode that has not ended."""
NO_INFO: dict[str, Any] = {}
"""Sentinel for the `info` of a step that was loaded from a file."""


class EpisodeBuffer:
    """A ring buffer. A position counts all steps ever added; an episode's positions are `n_envs` apart."""

    def __init__(self, spaces: Spaces, capacity: int, n_envs: int) -> None:
        self.capacity, self.n_envs = capacity, n_envs
        self.steps: Any = Steps.make_zeros(spaces, capacity, np.zeros)
        self.infos = np.full(capacity, NO_INFO)
        self.first, self._last = np.zeros(capacity, np.int64), np.zeros(capacity, np.int64)
        self._starts, self._count = np.arange(n_envs), np.zeros((), np.int64)

    @property
    def count(self) -> int:
        return int(self._count)

    @property
    def oldest(self) -> int:
        return max(0, self.count - self.capacity)

    def get_arrays(self) -> Any:
        """Returns the arrays that a checkpoint stores. Writing into them restores the buffer."""
        return self.steps, self.first, self._last, self._starts, self._count

    def add(self, steps: Any, infos: list[dict[str, Any]]) -> None:
        """Appends flat `Steps`, ordered by position."""
        positions = self.count + np.arange(len(steps.reward))
        slots, envs = positions % self.capacity, positions % self.n_envs
        for stored, new in zip(*map(jax.tree.leaves, (self.steps, steps)), strict=True):
            stored[slots] = new
        self.infos[slots] = infos or NO_INFO
        self._count += len(positions)
        self._last[slots] = UNFINISHED_EPISODE
        for env, last in zip(envs[steps.done], positions[steps.done], strict=True):
            start = self._starts[env]
            episode = np.arange(last, max(start, self.oldest) - 1, -self.n_envs) % self.capacity
            self.first[episode], self._last[episode] = start, last
            self._starts[env] = last + self.n_envs
        unfinished = self._last[slots] == UNFINISHED_EPISODE
        self.first[slots[unfinished]] = self._starts[envs[unfinished]]

    def sample_positions(self, rng: np.random.Generator, count: int, recency: float) -> np.ndarray:
        """Samples `count` positions of stored steps."""
        return self.oldest + sample_recent_ranks(rng.random(count), self.count - self.oldest, recency)

    def count_steps_before(self, positions: np.ndarray) -> np.ndarray:
        """Counts the stored earlier steps of each position's episode."""
        return (positions - np.maximum(self.gather_rows(self.first, positions), self.oldest)) // self.n_envs

    def count_steps_after(self, positions: np.ndarray) -> np.ndarray:
        """Counts the stored later steps of each position's episode."""
        last = np.minimum(self.gather_rows(self._last, positions), self.count - 1)
        return (last - positions) // self.n_envs

    def gather_rows(self, column: Any, positions: np.ndarray) -> Any:
        """Copies the rows at `positions` from `column`, an array or a dict of arrays."""
        slots = positions % self.capacity
        if isinstance(column, dict):
            return {name: part.take(slots, 0) for name, part in column.items()}
        return column.take(slots, 0)
