"""Learning from a fixed dataset: uniform batches, normalized by the statistics of the whole dataset."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from tune.algorithms.agent import Metrics
from tune.data import replay
from tune.data.replay import NStepReturns, ReplayBuffer, Steps
from tune.data.rollout import Batch
from tune.training.learners.base import Learner, Stream, TrainState, update_normalizer


class NextAction(NamedTuple):
    """A batch's `extra`: the dataset's action at `next_observation`."""

    action: Array
    recorded: Array
    """False where the episode was done at `next_observation`."""


class DatasetLearner(Learner):
    """Takes one gradient step per training step, on a batch from a fixed dataset."""

    def preprocess_dataset(self, state: TrainState, steps: Steps) -> tuple[TrainState, NStepReturns]:
        """Fits the normalizer to `steps`, and computes their n-step returns."""
        normalizer = update_normalizer(state.normalizer, steps.observation)
        # Behavior cloning ignores rewards, so its configuration has neither field.
        gamma, n_step = getattr(self.config, "gamma", 1.0), getattr(self.config, "n_step", 1)
        returns = replay.compute_n_step_returns(steps, jnp.arange(len(steps.reward)), gamma, n_step)
        return state._replace(normalizer=normalizer), returns

    def gather_batch(self, state: TrainState, steps: Steps, returns: NStepReturns, slots: Array) -> Batch:
        """Returns the normalized transitions at `slots`, with their next actions."""
        size, last = len(steps.reward), returns.last[slots]
        batch = replay.gather_batch(ReplayBuffer(steps, returns, jnp.int32(0), jnp.int32(size)), slots)
        next_action = NextAction(steps.action[(last + 1) % size], ~steps.done[last])
        return self.normalize_transitions(state.normalizer, batch)._replace(extra=next_action)

    def update(
        self, steps: Steps, returns: NStepReturns, step: Array, state: TrainState
    ) -> tuple[TrainState, Metrics]:
        """Takes gradient step number `step`."""
        sample_key, update_key = jax.random.split(self.derive_key(Stream.LEARN, step))
        slots = jax.random.randint(sample_key, (self.config.batch_size,), 0, len(steps.reward))
        batch = self.gather_batch(state, steps, returns, slots)
        agent, metrics = self.agent.update(state.agent, batch, update_key, self.get_progress(step))
        return state._replace(agent=agent), metrics
