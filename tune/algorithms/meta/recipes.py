"""MAML (Finn, Abbeel and Levine, 2017): an inner step, with an on-policy update rule as the outer step."""

from collections.abc import Callable
from typing import Any

import optax
from jax import Array

from tune.algorithms.agent import LossOutput, Params, TrainingProgress
from tune.algorithms.meta.core import MetaAgent, make_meta_agent
from tune.algorithms.meta.regression import Regression
from tune.algorithms.meta.reinforcement import AdaptedModel, Reinforcement
from tune.algorithms.on_policy import natural, update_rules
from tune.algorithms.on_policy.core import StepResult, UpdateRule
from tune.algorithms.on_policy.steps import Steps
from tune.envs.spaces import Spaces
from tune.ops.optimizer import ADAM, make_clipping
from tune.ops.surrogates import compute_ratio_surrogate, make_clipped_surrogate
from tune.spec.configs.meta import MAMLConfig


def _make_adam_rule(loss: Callable[[Params, Any], LossOutput], config: MAMLConfig) -> UpdateRule:
    optimizer = optax.chain(make_clipping(config.max_grad_norm), ADAM)
    return update_rules.make_gradient_rule(loss, config.lr, config, optimizer)


def _make_ppo_rule(inner: Reinforcement, config: MAMLConfig) -> UpdateRule:
    model = AdaptedModel(inner, make_clipped_surrogate(config.clip_eps))
    return update_rules.repeat_rule(_make_adam_rule(model.compute_policy_loss, config), config.epochs)


def _make_trpo_rule(inner: Reinforcement, config: MAMLConfig) -> UpdateRule:
    model = AdaptedModel(inner, compute_ratio_surrogate)
    rule = natural.make_trpo_rule(model, config)

    def step(policy: Params, state: Any, steps: Steps, key: Array, progress: TrainingProgress) -> StepResult:
        policy, state, _ = rule.step(policy, state, steps, key, progress)
        # The rule's metrics precede its single step, where the KL divergence is always zero.
        return policy, state, model.compute_policy_loss(policy, steps)[1]

    return UpdateRule(rule.init, step)


def maml(config: MAMLConfig, spaces: Spaces) -> MetaAgent:
    """Builds the MAML agent, for regression or for reinforcement learning."""
    if config.is_supervised:
        model = Regression(config, spaces)
        outer_rule = _make_adam_rule(model.compute_outer_loss, config)
        return make_meta_agent(model.init, model.adapt_to_task, model.network.apply, outer_rule)
    inner = Reinforcement(config, spaces)
    outer_rule = {"ppo": _make_ppo_rule, "trpo": _make_trpo_rule}[config.outer](inner, config)
    return make_meta_agent(inner.model.init_policy, inner.adapt_to_task, inner.select_best_action, outer_rule)
