"""Hindsight relabeling: steps are replayed with an achieved goal (Andrychowicz et al., 2017)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from tune.data.episodes import NO_INFO, EpisodeBuffer
from tune.data.rollout import Batch
from tune.envs.goals import ACHIEVED, DESIRED, GoalReward
from tune.spec.configs.goal import HERConfig

GOAL_CANDIDATE_COUNT = 4
"""Candidates sampled for each relabeled step, which are then weighted by rarity."""


class Relabeler:
    """Samples n-step transitions from an `EpisodeBuffer` and replaces a fraction of their goals."""

    def __init__(self, config: HERConfig, reward: GoalReward) -> None:
        self.config, self.reward = config, reward
        self.max_reward = np.full(2, -np.inf)
        """The maximum reward of non-terminal steps, and of terminal steps that may be successes.

        The goal API does not report when a goal is achieved. If that terminates an episode, it can be
        inferred: such steps have a higher reward than any other.
        """

    def update_max_reward(self, steps: Any, infos: Sequence[dict[str, Any]] = ()) -> None:
        terminal = np.flatnonzero(steps.terminated).tolist()
        successes = [index for index in terminal if not infos or infos[index].get("is_success", True)]
        maxima = [steps.reward[rows].max(initial=-np.inf) for rows in (~steps.terminated, successes)]
        np.maximum(self.max_reward, maxima, out=self.max_reward)

    def sample_batch(self, buffer: EpisodeBuffer, rng: Generator, count: int) -> tuple[Batch, np.ndarray]:
        """Returns `count` transitions, and the reward of each step in them."""
        config, steps = self.config, buffer.steps
        positions = buffer.sample_positions(rng, count, config.recency)
        rows = np.flatnonzero(rng.random(count) < config.relabels / (config.relabels + 1))
        selected, new_goals = self._sample_goals(buffer, rng, len(rows))
        if self.reward.needs_info:
            has_info = np.array([x is not NO_INFO for x in buffer.gather_rows(buffer.infos, selected)], bool)
            rows, selected, new_goals = rows[has_info], selected[has_info], new_goals[has_info]
        positions[rows] = selected
        observation = buffer.gather_rows(steps.observation, positions)
        observation[DESIRED][rows] = new_goals
        relabeled = np.bincount(rows, minlength=count) > 0

        total, discount, last = np.zeros(count, np.float32), np.ones(count, np.float32), positions.copy()
        remaining, active, rewards = buffer.count_steps_after(positions), np.arange(count), []
        for offset in range(config.n_step):
            last[active] = positions[active] + offset * buffer.n_envs
            goals = observation[DESIRED][active]
            reward, terminated = self._compute_outcomes(buffer, last[active], goals, relabeled[active])
            total[active] += discount[active] * reward
            discount[active] *= config.gamma * ~terminated
            active = active[~terminated & (remaining[active] > offset)]
            rewards.append(reward)
        next_observation = buffer.gather_rows(steps.next_observation, last)
        next_observation[DESIRED][rows] = new_goals
        action = buffer.gather_rows(steps.action, positions)
        batch = Batch(observation, action, total, discount, next_observation)  # type: ignore[arg-type]
        return batch, np.concatenate(rewards)

    def _sample_goals(self, buffer: EpisodeBuffer, rng: Generator, count: int) -> tuple[np.ndarray, ...]:
        """Returns positions to relabel, and a goal for each."""
        config, oversampling = self.config, GOAL_CANDIDATE_COUNT if self.config.rarity else 1
        positions = buffer.sample_positions(rng, count * oversampling, config.recency)
        high = buffer.count_steps_after(positions)
        low = {"future": 0 * high, "final": high, "episode": -buffer.count_steps_before(positions)}
        sources = positions + buffer.n_envs * rng.integers(low[config.goals], high + 1)
        goals = buffer.gather_rows(buffer.steps.next_observation[ACHIEVED], sources)
        if config.rarity and count:
            weights = count_goals_per_cell(goals) ** -config.rarity
            selected = rng.choice(len(goals), count, p=weights / weights.sum())
            return positions[selected], goals[selected]
        return positions, goals

    def _compute_outcomes(
        self, buffer: EpisodeBuffer, positions: np.ndarray, goals: np.ndarray, relabeled: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns the weighted reward and the termination flag of each step under `goals`."""
        steps, (threshold, max_success) = buffer.steps, self.max_reward
        reward = buffer.gather_rows(steps.reward, positions)
        terminated = buffer.gather_rows(steps.terminated, positions)
        infos = buffer.gather_rows(buffer.infos, positions[relabeled])
        achieved = buffer.gather_rows(steps.next_observation[ACHIEVED], positions[relabeled])
        new_reward = self.reward(achieved, goals[relabeled], infos)
        # A failure terminates the episode under any goal; a success only under the original goal.
        failed = terminated[relabeled]
        outcomes = zip(infos[failed], reward[relabeled][failed], strict=True)
        failed[failed] = [not info.get("is_success", original > threshold) for info, original in outcomes]
        succeeded = (max_success > threshold) & (new_reward.astype(np.float32) > threshold)
        terminated[relabeled] = failed | succeeded
        reward *= self.config.real_reward_weight
        reward[relabeled] = self.config.hindsight_reward_weight * new_reward
        return reward, terminated


def count_goals_per_cell(goals: np.ndarray) -> np.ndarray:
    """Returns, for each goal, the number of goals in its grid cell.

    The cell width grows with the dimension, or each cell would hold a single goal.
    """
    width = max(0.5, goals.shape[1] / 6) * goals.std(0).max() or 1.0
    cells = np.ascontiguousarray(np.round((goals - goals.mean(0)) / width).astype(np.int32))
    _, cell, counts = np.unique(
        cells.view(f"V{cells[0].nbytes}").ravel(), return_inverse=True, return_counts=True
    )
    return counts[cell].astype(float)


def sample_paths(buffer: EpisodeBuffer, rng: Generator, count: int, point_count: int) -> np.ndarray:
    """Samples achieved goals, evenly spaced in time from a step to a later one: [path, point, axis]."""
    starts = buffer.sample_positions(rng, count, 1.0)
    lengths = rng.integers(1, buffer.count_steps_after(starts) + 2)
    offsets = np.round(lengths[:, None] * np.linspace(0, 1, point_count)).astype(int)
    positions = starts[:, None] + buffer.n_envs * (offsets - 1)
    later = buffer.gather_rows(buffer.steps.next_observation[ACHIEVED], positions)
    start = buffer.gather_rows(buffer.steps.observation[ACHIEVED], starts)
    return np.where(offsets[..., None] > 0, later, start[:, None])
