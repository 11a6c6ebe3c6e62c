"""The policy-gradient core: recompute the rollout, estimate advantages and update the parameters."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from tune.algorithms.agent import ActOutput, Agent, Metrics, Params, TrainingProgress
from tune.algorithms.on_policy.model import Model, PolicyModel, Weights
from tune.algorithms.on_policy.steps import Steps, shift_recurrent_state
from tune.data.rollout import Rollout
from tune.envs.spaces import Observation
from tune.networks.sequences import SequenceOutput
from tune.ops.moments import Moments
from tune.ops.returns import compute_running_return
from tune.spec.stored_keys import declare_stored_keys

type StepResult = tuple[Params, Any, Metrics]


class AdvantageEstimator(NamedTuple):
    """Estimates the advantage of each action in a rollout."""

    init: Callable[[Array, Params], tuple[Params, Any]]
    """(key, policy) -> (critic parameters, estimator state)."""
    estimate: Callable[[Any, Weights, Rollout, Steps, SequenceOutput], tuple[Any, Steps, Metrics]]
    """(state, weights, rollout, its steps, policy output) -> (state, training steps, metrics)."""


class UpdateRule(NamedTuple):
    """Updates parameters from steps. Rules compose into larger rules."""

    init: Callable[[Params], Any]
    """params -> state."""
    step: Callable[[Params, Any, Steps, Array, TrainingProgress], StepResult]
    """(params, state, steps, key, progress) -> (params, state, metrics)."""


@declare_stored_keys("moments", "running")
class RewardScale(NamedTuple):
    """Running statistics of discounted returns, which normalize rewards."""

    moments: Moments
    running: Array
    """Each environment's discounted sum of rewards in its unfinished episode."""

    @staticmethod
    def make_empty(env_count: int) -> RewardScale:
        return RewardScale(Moments.make_empty(()), jnp.zeros(env_count))

    def normalize(self, rollout: Rollout, gamma: float) -> tuple[RewardScale, Rollout]:
        running, sums = compute_running_return(rollout.reward, rollout.done, gamma, self.running)
        moments = self.moments.merge_batch(sums)
        # The root mean square, since the standard deviation is zero if all returns are equal.
        rms = jnp.hypot(moments.mean, moments.std)
        return RewardScale(moments, running), rollout._replace(reward=rollout.reward / rms)


@declare_stored_keys("policy", "critic", "reward_scale", "estimator", "rule")
class State(NamedTuple):
    policy: Params
    critic: Params
    reward_scale: RewardScale
    estimator: Any
    rule: Any


def recompute_rollout(model: PolicyModel, policy: Params, rollout: Rollout) -> tuple[Steps, SequenceOutput]:
    """Returns the steps of `rollout` with the outputs of the behavior policy, and its forward pass."""
    steps = Steps(rollout.observation, rollout.done, rollout.recurrent_state[None], rollout.action)
    policy_out = model.apply_policy(policy, steps)
    states = shift_recurrent_state(rollout.recurrent_state, policy_out.recurrent_state, rollout.done)
    log_prob = model.distribution.log_prob(policy_out.outputs, rollout.action)
    return steps._replace(recurrent_state=states, outputs=policy_out.outputs, log_prob=log_prob), policy_out


def make_policy_gradient_agent(model: Model, estimator: AdvantageEstimator, rule: UpdateRule) -> Agent:
    """Builds an on-policy agent. `rule` updates `Weights`, and `model` defines the surrogate objective."""
    config = model.config

    def init(key: Array) -> State:
        policy_key, critic_key = jax.random.split(key)
        policy = model.init_policy(policy_key)
        critic, carry = estimator.init(critic_key, policy)
        scale = RewardScale.make_empty(config.n_envs)
        return State(policy, critic, scale, carry, rule.init(Weights(policy, critic)))

    def explore(policy: Params, recurrent_state: Array, obs: Observation, key: Array, _: Any) -> ActOutput:
        outputs, recurrent_state = model.apply_policy_step(policy, recurrent_state, obs)
        return model.distribution.sample(outputs, key), recurrent_state

    def exploit(policy: Params, recurrent_state: Array, obs: Observation) -> ActOutput:
        outputs, recurrent_state = model.apply_policy_step(policy, recurrent_state, obs)
        return model.distribution.mode(outputs), recurrent_state

    def update(state: State, rollout: Rollout, key: Array, progress: TrainingProgress) -> tuple[Any, Metrics]:
        weights, scale = Weights(state.policy, state.critic), state.reward_scale
        if config.normalize_rewards:
            scale, rollout = scale.normalize(rollout, config.gamma)
        steps, policy_out = recompute_rollout(model, state.policy, rollout)
        carry, steps, metrics = estimator.estimate(state.estimator, weights, rollout, steps, policy_out)
        weights, rule_state, _ = rule.step(weights, state.rule, steps, key, progress)
        metrics |= model.compute_policy_loss(weights.policy, steps)[1]
        return State(weights.policy, weights.critic, scale, carry, rule_state), metrics

    return Agent(init, explore, exploit, update, config.gru_size, weights=("critic",))
