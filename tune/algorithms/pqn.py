"""Parallelized Q-network (Gallici et al., 2025): Q(lambda) with no replay buffer or target network."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from tune.algorithms.agent import Agent, LossOutput, Metrics, Params, TrainingProgress
from tune.algorithms.on_policy.core import RewardScale
from tune.algorithms.on_policy.steps import Steps
from tune.algorithms.on_policy.update_rules import make_clipped_gradient_rule, repeat_for_epochs
from tune.algorithms.q_policy import QPolicy, select_q_value
from tune.data.rollout import Rollout
from tune.envs.spaces import Observation, Spaces
from tune.networks.sequences import merge_rows
from tune.ops.returns import compute_gae
from tune.spec.configs.off_policy import PQNConfig
from tune.spec.stored_keys import declare_stored_keys


@declare_stored_keys("policy", "reward_scale", "rule")
class State(NamedTuple):
    policy: Params
    reward_scale: RewardScale
    rule: Any


def compute_lambda_returns(config: PQNConfig, q_policy: QPolicy, params: Params, rollout: Rollout) -> Array:
    """Returns Peng's Q(lambda) targets: the greedy value plus its generalized advantage estimate."""

    def compute_greedy_value(obs: Observation) -> Array:
        return q_policy.compute_masked_q(params, merge_rows(obs)).max(-1).reshape(rollout.reward.shape)

    value, next_value = map(compute_greedy_value, (rollout.observation, rollout.next_observation))
    flags = rollout.terminated, rollout.done
    return value + compute_gae(rollout.reward, value, next_value, *flags, config.gamma, config.q_lambda)


def pqn(config: PQNConfig, spaces: Spaces) -> Agent:
    """Builds the PQN agent from DQN's policy and PPO's minibatch epochs."""
    q_policy = QPolicy(config, spaces)

    def compute_loss(params: Params, steps: Steps) -> LossOutput:
        obs, action, target = merge_rows((steps.observation, steps.action, steps.target))
        loss = 0.5 * jnp.mean(
            (select_q_value(q_policy.network.apply(params, obs), action[:, 0]) - target) ** 2
        )
        return loss, {"critic_loss": loss}

    rule = repeat_for_epochs(make_clipped_gradient_rule(compute_loss, config.lr, config), config)

    def init(key: Array) -> State:
        params = q_policy.init(key)
        return State(params, RewardScale.make_empty(config.n_envs), rule.init(params))

    def update(
        state: State, rollout: Rollout, key: Array, progress: TrainingProgress
    ) -> tuple[State, Metrics]:
        scale = state.reward_scale
        if config.normalize_rewards:
            scale, rollout = scale.normalize(rollout, config.gamma)
        target = compute_lambda_returns(config, q_policy, state.policy, rollout)
        steps = Steps(rollout.observation, rollout.done, jnp.zeros((*target.shape, 0)), rollout.action)
        params, rule_state, metrics = rule.step(
            state.policy, state.rule, steps._replace(target=target), key, progress
        )
        return State(params, scale, rule_state), metrics | {"q": target.mean()}

    return Agent(init, q_policy.explore, q_policy.exploit, update)
