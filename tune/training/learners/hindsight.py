"""Learning from batches that were relabelled outside the compiled code."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from tune.algorithms.agent import Metrics
from tune.envs.goals import ACHIEVED, DESIRED
from tune.ops.loops import run_loop
from tune.training.learners.base import Learner, Stream, TrainState, update_normalizer
from tune.training.learners.replay import ReplayLearner


class HindsightLearner(ReplayLearner):
    """Explores like `ReplayLearner`, and learns from the batches that `HindsightLoop` samples."""

    observation_clip = 5.0
    init = Learner.init  # The loop owns the replay buffer.

    def learn(self, state: TrainState, experience: Any, step: Array) -> tuple[TrainState, Metrics]:
        """`experience` is (round index, batches), where the leading axis of `batches` is the update."""
        round_index, batches = experience
        sample = {name: values[0] for name, values in batches.observation.items()}
        # Both goals share statistics, so that equal goals stay equal and relabeled goals are in range.
        sample |= dict.fromkeys((ACHIEVED, DESIRED), jnp.concatenate([sample[ACHIEVED], sample[DESIRED]]))
        normalizer = update_normalizer(state.normalizer, sample)
        paths = batches.extra.paths
        if paths is not None and normalizer:
            paths = self.normalize_observation({ACHIEVED: normalizer[ACHIEVED]}, {ACHIEVED: paths})[ACHIEVED]
        extra = batches.extra._replace(paths=paths)
        batches = self.normalize_transitions(normalizer, batches)._replace(extra=extra)
        key, progress = self.derive_key(Stream.LEARN, round_index), self.get_progress(step)

        def update_agent(index: Array, agent: Any) -> tuple[Any, Metrics]:
            batch = jax.tree.map(lambda column: column[index], batches)
            return self.agent.update(agent, batch, jax.random.fold_in(key, index), progress)

        agent, metrics = run_loop(0, len(batches.reward), update_agent, state.agent)
        return TrainState(agent, normalizer, ()), metrics
