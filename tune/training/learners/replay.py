"""Learning from replay: each rollout is stored, then all due updates run as one loop."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from tune.algorithms.agent import TD_ERRORS_KEY, Metrics, TrainingProgress
from tune.data import priorities, replay
from tune.data.replay import ReplayBuffer
from tune.data.rollout import Rollout
from tune.envs.spaces import MASK_FIELD, Observation
from tune.ops.action_masks import pad_mask, select_valid_indices
from tune.ops.loops import run_loop
from tune.spec.configs.off_policy import PrioritizedConfig
from tune.spec.stored_keys import declare_stored_keys
from tune.training.core.run_spec import StaticConfig, TracedParams
from tune.training.learners.base import Learner, Policy, PolicyOutput, Stream, TrainState, update_normalizer

MIN_PRIORITY = 1e-6
"""Added to each absolute TD error, so that every transition has a nonzero sampling probability."""


@declare_stored_keys("replay", "sampler", "credit")
class ReplayState(NamedTuple):
    """The `experience` of an off-policy `TrainState`."""

    replay: ReplayBuffer
    sampler: Any
    pending_updates: Array
    """The fraction of an update that is carried over to the next rollout."""


class Sampler:
    """Samples replay buffer slots without priorities. Only subclasses use the sampler state."""

    def __init__(self, config: Any) -> None:
        self.config = config

    def init(self, capacity: int) -> Any:
        """Returns the sampler state for an empty buffer of `capacity` slots."""
        return ()

    def add_slots(self, state: Any, slots: Array) -> Any:
        """Records that `slots` hold new transitions."""
        return state

    def sample_slots(
        self, state: Any, buffer: ReplayBuffer, key: Array, progress: TrainingProgress
    ) -> tuple[Array, Array | float]:
        """Returns the slots of a batch, and their importance weights."""
        return replay.sample_slots(buffer, key, self.config.batch_size, self.config.recency), 1.0

    def update_priorities(self, state: Any, slots: Array, errors: Array) -> Any:
        """Records the latest TD `errors` of `slots`."""
        return state


class PrioritizedSampler(Sampler):
    """Proportional prioritized experience replay, with a sum tree as its state."""

    def init(self, capacity: int) -> priorities.SumTree:
        return priorities.create_tree(capacity)

    def add_slots(self, state: priorities.SumTree, slots: Array) -> priorities.SumTree:
        return priorities.set_priorities(state, slots, jnp.full(slots.shape, state.max_priority))

    def sample_slots(
        self, state: Any, buffer: ReplayBuffer, key: Array, progress: TrainingProgress
    ) -> tuple[Array, Array]:
        slots, sampled_priorities = priorities.sample_slots(state, key, self.config.batch_size)
        beta = 1 - (1 - self.config.priority_beta) * progress.compute_linear_decay(0.0)
        return slots, (sampled_priorities.min() / sampled_priorities) ** beta

    def update_priorities(self, state: priorities.SumTree, slots: Array, errors: Array) -> priorities.SumTree:
        new_priorities = (jnp.abs(errors) + MIN_PRIORITY) ** self.config.priority_alpha
        return priorities.set_priorities(state, slots, new_priorities)


def _to_random_indices(uniform: Array, mask: Array | None, choices: tuple[int, ...]) -> Array:
    return (
        uniform * jnp.array(choices)
        if mask is None
        else select_valid_indices(uniform, pad_mask(mask, choices))
    )


class ReplayLearner(Learner):
    """Learns from a replay buffer, after random actions for the first `learning_starts` steps."""

    def __init__(self, static_config: StaticConfig, traced_params: TracedParams) -> None:
        super().__init__(static_config, traced_params)
        prioritized = isinstance(self.config, PrioritizedConfig) and self.config.replay == "prioritized"
        self.sampler = (PrioritizedSampler if prioritized else Sampler)(self.config)

    def init(self) -> TrainState:
        config = self.config
        capacity = replay.compute_capacity(config.buffer_size, config.rollout_steps, config.n_envs)
        buffer, sampler_state = replay.create_buffer(self.spaces, capacity), self.sampler.init(capacity)
        return super().init()._replace(experience=ReplayState(buffer, sampler_state, jnp.zeros(())))

    def explore(
        self, policy: Policy, recurrent_state: Array, observation: Observation, step: Array
    ) -> PolicyOutput:
        action, next_state = super().explore(policy, recurrent_state, observation, step)
        uniform = jax.random.uniform(self.derive_key(Stream.WARM_UP, step), action.shape)
        random = self._to_random_action(uniform, observation.get(MASK_FIELD))
        return jnp.where(step < self.config.learning_starts, random.astype(action.dtype), action), next_state

    def _to_random_action(self, uniform: Array, mask: Array | None) -> Array:
        """Maps one sample from [0, 1) for each entry to a uniformly distributed valid action."""
        choices = self.spaces.choices
        if not choices:
            return 2 * uniform - 1
        if self.spaces.action_kind != "Mixed":
            return _to_random_indices(uniform, mask, choices)
        continuous, discrete = jnp.split(uniform, [self.spaces.action_size - len(choices)], axis=-1)
        return jnp.concatenate(
            [2 * continuous - 1, jnp.floor(_to_random_indices(discrete, mask, choices))], -1
        )

    def learn(self, state: TrainState, rollout: Rollout, step: Array) -> tuple[TrainState, Metrics]:
        config, sampler, new_steps = self.config, self.sampler, rollout.reward.size
        buffer, sampler_state, pending = state.experience
        sampler_state = sampler.add_slots(sampler_state, buffer.head + jnp.arange(new_steps))
        buffer = replay.add_rollout(buffer, rollout, config.gamma, config.n_step)
        normalizer = update_normalizer(state.normalizer, rollout.observation)
        pending += jnp.clip(step + new_steps - config.learning_starts, 0, new_steps) * config.updates_per_step
        key, progress = self.derive_key(Stream.LEARN, step), self.get_progress(step)

        def update_agent(index: Array, carry: tuple[Any, Any]) -> tuple[tuple[Any, Any], Metrics]:
            agent, sampler_state = carry
            sample_key, update_key = jax.random.split(jax.random.fold_in(key, index))
            slots, weight = sampler.sample_slots(sampler_state, buffer, sample_key, progress)
            batch = self.normalize_transitions(normalizer, replay.gather_batch(buffer, slots))
            agent, metrics = self.agent.update(agent, batch._replace(weight=weight), update_key, progress)
            if TD_ERRORS_KEY in metrics:
                sampler_state = sampler.update_priorities(sampler_state, slots, metrics.pop(TD_ERRORS_KEY))
            return (agent, sampler_state), metrics

        carry = state.agent, sampler_state
        (agent, sampler_state), metrics = run_loop(0, pending.astype(int), update_agent, carry)
        return TrainState(agent, normalizer, ReplayState(buffer, sampler_state, pending % 1)), metrics
