"""A host loop with a NumPy replay buffer, so that the environment's `compute_reward` can relabel it."""

import math
from contextlib import ExitStack
from typing import Any

import jax
import numpy as np

from tune.algorithms.goal.hindsight import HindsightExtras
from tune.data import replay
from tune.data.episodes import NO_INFO, EpisodeBuffer
from tune.data.hindsight import Relabeler, sample_paths
from tune.data.rollout import Batch
from tune.envs.factory import make_env
from tune.envs.goals import ACHIEVED, DESIRED, GoalReward
from tune.envs.spaces import SpaceAdapter
from tune.training.core.run_spec import RunSpec
from tune.training.learners.base import Stream
from tune.training.loops.dataset import read_scaled_steps
from tune.training.loops.host import HostLoop

UPDATES_PER_ROUND = 16
"""Batches that are relabeled together and learned from in one jitted call."""
PATHS_PER_UPDATE = 32


def _group_by_update(*columns: Any) -> Any:
    """Concatenates one column of each buffer's samples into an array of shape (update, row, ...)."""
    if np.ndim(columns[0]) == 0:
        return np.full(UPDATES_PER_ROUND, columns[0], np.float32)
    grouped = [x.reshape(UPDATES_PER_ROUND, len(x) // UPDATES_PER_ROUND, *x.shape[1:]) for x in columns]
    return np.concatenate(grouped, axis=1)


class HindsightLoop(HostLoop):
    """Trains on relabeled transitions, mixed with demonstrations if the run has a dataset."""

    keep_infos = True

    def __init__(self, run: RunSpec, cleanup: ExitStack) -> None:
        super().__init__(run, cleanup)
        self.config: Any = run.config.limit_to_steps(run.steps)
        config, spaces = self.config, self.envs.spaces
        env = cleanup.enter_context(make_env(run.env.model_copy(update={"has_action_mask": None})))
        reward = GoalReward(env)
        self.relabeler = Relabeler(config, reward)
        capacity = replay.compute_capacity(config.buffer_size, config.rollout_steps, config.n_envs)
        self.buffer = EpisodeBuffer(spaces, capacity, config.n_envs)
        self.sources = [(self.buffer, config.batch_size)]
        """The (buffer, row count) pairs that make up a batch."""
        self.reward_range = np.zeros(2)
        if run.dataset:
            adapter = SpaceAdapter(env.observation_space, env.action_space)
            steps: Any = read_scaled_steps(run.dataset, adapter, spaces.is_masked)
            if not reward.needs_info:  # The dataset may have been recorded with another reward function.
                goals = steps.next_observation[ACHIEVED], steps.observation[DESIRED]
                steps = steps._replace(reward=np.float32(reward(*goals, np.full(len(steps.reward), NO_INFO))))
            demonstrations = EpisodeBuffer(spaces, len(steps.reward), 1)
            demonstrations.add(steps, [])
            self.relabeler.update_max_reward(steps)
            row_count = math.ceil(config.demonstration_share * config.batch_size)
            self.sources = [(self.buffer, config.batch_size - row_count), (demonstrations, row_count)]

    def learn(self, rollout: Any) -> None:
        steps = jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), replay.Steps.from_rollout(rollout))
        self.buffer.add(steps, self.infos)
        self.relabeler.update_max_reward(steps, self.infos)
        for index in range(self._count_due_rounds(self.step), self._count_due_rounds(self.buffer.count)):
            rng = np.random.default_rng([self.run.seed, Stream.LEARN, index])
            super().learn((index, self._sample_batches(rng)))

    def _count_due_rounds(self, step: int) -> int:
        update_count = max(0, step - self.config.learning_starts) * self.config.updates_per_step
        return int(update_count / UPDATES_PER_ROUND)

    def _sample_batches(self, rng: np.random.Generator) -> Batch:
        buffers, row_counts = zip(*self.sources, strict=True)
        samples = [self.relabeler.sample_batch(b, rng, UPDATES_PER_ROUND * rows) for b, rows in self.sources]
        rewards = np.concatenate([self.reward_range, *(rewards for _, rewards in samples)])
        self.reward_range[:] = rewards.min(), rewards.max()
        extra = HindsightExtras(np.tile(np.float32(self.reward_range), (UPDATES_PER_ROUND, 1)))
        if len(buffers) > 1:
            is_demonstration = np.repeat([False, True], row_counts)
            extra = extra._replace(demonstrated=np.tile(is_demonstration, (UPDATES_PER_ROUND, 1)))
        if self.config.subgoals:
            path_count = UPDATES_PER_ROUND * PATHS_PER_UPDATE // len(buffers)
            paths = (sample_paths(buffer, rng, path_count, self.config.subgoals + 2) for buffer in buffers)
            extra = extra._replace(paths=_group_by_update(*paths))
        return jax.tree.map(_group_by_update, *(batch for batch, _ in samples))._replace(extra=extra)

    def _get_arrays(self) -> Any:
        return self.buffer.get_arrays(), self.relabeler.max_reward, self.reward_range

    def snapshot(self) -> Any:
        return super().snapshot(), self._get_arrays()

    def restore(self, snapshot: Any, step: int) -> None:
        super().restore(snapshot[0], step)
        jax.tree.map(np.copyto, self._get_arrays(), snapshot[1])
        self.infos = []
