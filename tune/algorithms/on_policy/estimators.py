"""Advantage estimators: GAE with a critic, and Monte Carlo returns of whole episodes."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from tune.algorithms.agent import Metrics, Params
from tune.algorithms.on_policy.core import AdvantageEstimator
from tune.algorithms.on_policy.model import Model, Weights
from tune.algorithms.on_policy.steps import Steps, shift_recurrent_state
from tune.data.rollout import Rollout
from tune.envs.spaces import Observation, remove_action_mask
from tune.networks.sequences import SequenceOutput, merge_rows, reset_recurrent_state
from tune.ops.baselines import BASELINES, standardize
from tune.ops.returns import compute_gae, compute_reward_to_go, compute_running_return
from tune.spec.configs.on_policy import CriticConfig, ReinforceConfig
from tune.spec.stored_keys import declare_stored_keys


def make_gae_estimator(model: Model, config: CriticConfig) -> AdvantageEstimator:
    """Returns a GAE estimator. Its state is the critic's recurrent state, which acting does not compute."""

    def init(key: Array, policy: Params) -> tuple[Params, Array]:
        return model.init_critic(key, policy), jnp.zeros((config.n_envs, model.critic_state_size))

    def compute_next_value(weights: Weights, steps: Steps) -> Array:
        """Evaluates each step as a separate sequence of length 1."""
        rows = jax.tree.map(lambda x: x[None], merge_rows(steps))
        values = model.apply_critic(weights.critic, rows, model.apply_policy(weights.policy, rows)).outputs
        return values.reshape(steps.done.shape)

    def estimate(
        state: Array, weights: Weights, rollout: Rollout, steps: Steps, policy_out: SequenceOutput
    ) -> tuple[Array, Steps, Metrics]:
        critic_out = model.apply_critic(weights.critic, steps._replace(critic_state=state[None]), policy_out)
        (value, _, states), reward, done = critic_out, rollout.reward, steps.done
        # Each next observation continues from the state before any reset, also at the end of an episode.
        next_steps = Steps(rollout.next_observation, done, policy_out.recurrent_state, critic_state=states)
        next_value, gamma = compute_next_value(weights, next_steps), config.gamma
        advantage = compute_gae(reward, value, next_value, rollout.terminated, done, gamma, config.gae_lambda)
        steps = steps._replace(
            critic_state=shift_recurrent_state(state, states, done),
            advantage=standardize(advantage) if config.normalize_advantages else advantage,
            target=value + advantage,
        )
        metrics = {"value_loss": 0.5 * jnp.mean(advantage**2), "value": value.mean()}
        return reset_recurrent_state(states[-1], done[-1]), steps, metrics

    return AdvantageEstimator(init, estimate)


@declare_stored_keys("steps", "reward", "time", "waiting")
class StepWindow(NamedTuple):
    """A sliding window over the latest steps of each environment."""

    steps: Steps
    reward: Array
    time: Array
    """The step number within the episode, from 1. Unfilled rows have 0."""
    pending: Array
    """True until the step has been used in an update."""


def make_monte_carlo_estimator(model: Model, config: ReinforceConfig) -> AdvantageEstimator:
    """Returns an estimator of reward-to-go minus a baseline.

    Dropping the episodes that a rollout truncates would favor short ones. Their steps stay in a window until
    the episode ends, so every step is used in exactly one update, with the same weight.
    """
    baseline, max_wait, stride = BASELINES[config.baseline], config.max_wait, config.rollout_steps
    size = max_wait + stride

    def init(key: Array, policy: Params) -> tuple[Params, StepWindow]:
        steps, zeros = model.make_zero_steps(max_wait, config.n_envs), jnp.zeros((max_wait, config.n_envs))
        outputs = jax.eval_shape(model.apply_policy, policy, steps).outputs
        steps = steps._replace(outputs=jnp.zeros(outputs.shape), log_prob=zeros)
        return (), StepWindow(steps, zeros, zeros, zeros.astype(bool))

    def estimate(
        window: StepWindow, weights: Weights, rollout: Rollout, steps: Steps, policy_out: SequenceOutput
    ) -> tuple[StepWindow, Steps, Metrics]:
        ones, last_time = jnp.ones_like(rollout.reward), jnp.where(window.steps.done[-1], 0, window.time[-1])
        _, time = compute_running_return(ones, steps.done, 1.0, last_time)
        latest = StepWindow(steps, rollout.reward, time, ones > 0)
        steps, reward, time, pending = jax.tree.map(lambda *parts: jnp.concatenate(parts), window, latest)
        finished = compute_reward_to_go(steps.done.astype(float), steps.done, 1.0) > 0
        evicted = (jnp.arange(size) < stride)[:, None]
        mask = (finished | evicted) & (time > 0)
        returns = compute_reward_to_go(reward, steps.done, config.gamma)
        advantage = baseline(returns, time, mask, concatenate_vector_fields(steps.observation))
        ready = pending & mask
        window = jax.tree.map(lambda x: x[stride:], StepWindow(steps, reward, time, pending & ~ready))
        # A constant weight: dividing by the number of ready steps would overweight short episodes.
        steps = steps._replace(advantage=jnp.where(ready, advantage, 0), weight=ready * size / stride)
        return window, steps, {"unfinished": jnp.sum(ready & ~finished) / ones.size}

    return AdvantageEstimator(init, estimate)


def concatenate_vector_fields(observation: Observation) -> Array:
    """Concatenates all fields except images, which are of little use to a linear fit."""
    fields = remove_action_mask(observation).values()
    parts = [part[..., 0, 0, :0] if part.dtype == jnp.uint8 else part for part in fields]
    return jnp.concatenate(parts, axis=-1, dtype=float)
