"""The base learner: an agent with observation normalization, random keys and stored experience."""

from enum import IntEnum
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from tune.algorithms.agent import Metrics, Params, TrainingProgress
from tune.data.rollout import Batch, Rollout
from tune.envs.spaces import MASK_FIELD, Observation
from tune.ops.action_masks import replace_invalid_entries
from tune.ops.moments import Moments
from tune.spec.parsing.references import load_reference
from tune.spec.stored_keys import declare_stored_keys
from tune.training.core.run_spec import StaticConfig, TracedParams

type Normalizer = dict[str, Moments]
type PolicyOutput = tuple[Array, Array]
"""The actions and the next recurrent state."""


class Stream(IntEnum):
    """Identifiers of a run's independent random streams."""

    INIT = 0
    ACT = 1
    WARM_UP = 2
    LEARN = 3
    ENV = 4
    EVALUATE = 5
    SAMPLE = 6


class Policy(NamedTuple):
    """The part of the training state that is needed to act."""

    params: Params
    normalizer: Normalizer


@declare_stored_keys("agent", "normalizer", "experience")
class TrainState(NamedTuple):
    """The agent's state, the observation statistics and the replay state, if any."""

    agent: Any
    normalizer: Normalizer
    experience: Any

    @property
    def policy(self) -> Policy:
        return Policy(self.agent.policy, self.normalizer)


def update_normalizer(normalizer: Normalizer, observations: Observation) -> Normalizer:
    """Merges a batch of `observations` into the running statistics."""
    return {name: moments.merge_batch(observations[name]) for name, moments in normalizer.items()}


class Learner:
    """Learns from each rollout once. Construct it inside a jitted function, from its arguments."""

    observation_clip = 10.0
    """Bound on the absolute value of a normalized observation."""

    def __init__(self, static_config: StaticConfig, traced_params: TracedParams) -> None:
        self._traced_params = traced_params
        self.derive_key, self.get_progress = traced_params.derive_key, traced_params.get_progress
        self.spaces, self.config = static_config.spaces, static_config.build_config(traced_params)
        self.agent = static_config.recipe(self.config, self.spaces)

    def init(self) -> TrainState:
        """Returns the initial training state. Image fields are not normalized."""
        fields = self.spaces.fields if self.config.normalize_observations else ()
        normalizer = {field.name: Moments.make_empty(field.shape) for field in fields if not field.is_image}
        return TrainState(self.agent.init(self.derive_key(Stream.INIT, 0)), normalizer, ())

    def normalize_observation(self, normalizer: Normalizer, observation: Observation) -> Observation:
        """Standardizes and clips the fields that `normalizer` covers."""
        bound = self.observation_clip
        return observation | {
            name: jnp.clip((observation[name] - moments.mean) * (1 / moments.std), -bound, bound)
            for name, moments in normalizer.items()
        }

    def normalize_transitions[T: (Batch, Rollout)](self, normalizer: Normalizer, transitions: T) -> T:
        """Normalizes `observation` and `next_observation`."""
        return transitions._replace(
            observation=self.normalize_observation(normalizer, transitions.observation),
            next_observation=self.normalize_observation(normalizer, transitions.next_observation),
        )

    def init_recurrent_state(self, env_count: int) -> Array:
        """Returns the recurrent state at the start of an episode."""
        return jnp.zeros((env_count, self.agent.memory_size))

    def explore(
        self, policy: Policy, recurrent_state: Array, observation: Observation, step: Array
    ) -> PolicyOutput:
        """Selects the training actions at `step`."""
        normalized = self.normalize_observation(policy.normalizer, observation)
        key, progress = self.derive_key(Stream.ACT, step), self.get_progress(step)
        action, next_state = self.agent.explore(policy.params, recurrent_state, normalized, key, progress)
        return self._sanitize_action(action, observation), next_state

    def exploit(self, policy: Policy, recurrent_state: Array, observation: Observation) -> PolicyOutput:
        """Selects the evaluation actions."""
        normalized = self.normalize_observation(policy.normalizer, observation)
        action, next_state = self.agent.exploit(policy.params, recurrent_state, normalized)
        return self._sanitize_action(action, observation), next_state

    def sample(
        self, policy: Policy, recurrent_state: Array, observation: Observation, step: Array, index: Array
    ) -> PolicyOutput:
        """Selects stochastic evaluation actions. Each pair of `step` and `index` has its own random key.

        They follow the agent's exploration at the end of training, which for a stochastic policy is the
        policy's own distribution.
        """
        normalized = self.normalize_observation(policy.normalizer, observation)
        key = jax.random.fold_in(self.derive_key(Stream.SAMPLE, step), index)
        progress = TrainingProgress(self._traced_params.int_values[0], jnp.ones(()))
        action, next_state = self.agent.explore(policy.params, recurrent_state, normalized, key, progress)
        return self._sanitize_action(action, observation), next_state

    def _sanitize_action(self, action: Array, observation: Observation) -> Array:
        """A diverged agent is stopped at the next evaluation. Until then the simulator gets valid actions."""
        action, mask = jnp.nan_to_num(action), observation.get(MASK_FIELD)
        return action if mask is None else replace_invalid_entries(action, mask, self.spaces.choices)

    def learn(self, state: TrainState, rollout: Rollout, step: Array) -> tuple[TrainState, Metrics]:
        """Updates the agent from `rollout`. `step` is the count of environment steps before it."""
        # With the statistics that the agent acted on, the rollout is exactly on-policy.
        normalized = self.normalize_transitions(state.normalizer, rollout)
        key, progress = self.derive_key(Stream.LEARN, step), self.get_progress(step)
        agent, metrics = self.agent.update(state.agent, normalized, key, progress)
        return TrainState(agent, update_normalizer(state.normalizer, rollout.observation), ()), metrics


def make_learner(static_config: StaticConfig, traced_params: TracedParams) -> Any:
    """Instantiates the learner class that the configuration's `LEARNER` names."""
    return load_reference(static_config.config_type.LEARNER)(static_config, traced_params)
