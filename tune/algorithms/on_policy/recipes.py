"""On-policy algorithms. Each combines a surrogate objective, an advantage estimator and an update rule."""

from functools import partial
from typing import Any

from jax import Array

from tune.algorithms.agent import Agent, Params, TrainingProgress
from tune.algorithms.on_policy import natural, update_rules
from tune.algorithms.on_policy.core import StepResult, UpdateRule, make_policy_gradient_agent
from tune.algorithms.on_policy.estimators import make_gae_estimator, make_monte_carlo_estimator
from tune.algorithms.on_policy.model import Model
from tune.algorithms.on_policy.steps import Steps
from tune.algorithms.on_policy.update_rules import combine_rules, make_clipped_gradient_rule
from tune.envs.spaces import Spaces
from tune.ops.optimizer import make_clipped_adam
from tune.ops.surrogates import compute_ratio_surrogate, compute_score_surrogate, make_clipped_surrogate
from tune.spec.configs import on_policy as configs


def _make_joint_rule(model: Model, config: configs.JointConfig) -> UpdateRule:
    return make_clipped_gradient_rule(partial(model.compute_joint_loss, config.value_coef), config.lr, config)


def _make_gae_agent(model: Model, config: configs.CriticConfig, rule: UpdateRule) -> Agent:
    return make_policy_gradient_agent(model, make_gae_estimator(model, config), rule)


def _make_fitted_critic_agent(model: Model, config: configs.FittedCriticConfig, rule: UpdateRule) -> Agent:
    optimizer = make_clipped_adam(config.critic_max_grad_norm)
    step = update_rules.make_gradient_rule(model.compute_value_loss, config.critic_lr, config, optimizer)
    critic_rule = update_rules.repeat_on_minibatches(step, config.value_steps, config)
    return _make_gae_agent(model, config, combine_rules(rule, critic_rule))


def reinforce(config: configs.ReinforceConfig, spaces: Spaces) -> Agent:
    """REINFORCE (Williams, 1992)."""
    model = Model(config, spaces, compute_score_surrogate)
    rule = make_clipped_gradient_rule(model.compute_policy_loss, config.lr, config)
    rule = combine_rules(update_rules.skip_empty_batches(rule))
    return make_policy_gradient_agent(model, make_monte_carlo_estimator(model, config), rule)


def vpg(config: configs.VPGConfig, spaces: Spaces) -> Agent:
    """Vanilla policy gradient (Sutton et al., 2000), with generalized advantage estimates."""
    model = Model(config, spaces, compute_score_surrogate)
    rule = make_clipped_gradient_rule(model.compute_policy_loss, config.actor_lr, config)
    return _make_fitted_critic_agent(model, config, rule)


def a2c(config: configs.A2CConfig, spaces: Spaces) -> Agent:
    """Advantage actor-critic, the synchronous form of Mnih et al., 2016."""
    model = Model(config, spaces, compute_score_surrogate, config.shared_torso)
    return _make_gae_agent(model, config, _make_joint_rule(model, config))


def ppo(config: configs.PPOConfig, spaces: Spaces) -> Agent:
    """Proximal policy optimization (Schulman et al., 2017)."""

    def make_model(clip_eps: Any) -> Model:
        return Model(config, spaces, make_clipped_surrogate(clip_eps), config.shared_torso)

    def step(params: Params, state: Any, steps: Steps, key: Array, progress: TrainingProgress) -> StepResult:
        decayed = make_model(config.clip_eps * progress.compute_linear_decay(config.final_clip_scale))
        return _make_joint_rule(decayed, config).step(params, state, steps, key, progress)

    model = make_model(config.clip_eps)
    rule = update_rules.repeat_for_epochs(UpdateRule(_make_joint_rule(model, config).init, step), config)
    return _make_gae_agent(model, config, rule)


def npg(config: configs.NPGConfig, spaces: Spaces) -> Agent:
    """Natural policy gradient (Kakade, 2001)."""
    model = Model(config, spaces, compute_ratio_surrogate)
    return _make_fitted_critic_agent(model, config, natural.make_conjugate_gradient_rule(model, config))


def trpo(config: configs.TRPOConfig, spaces: Spaces) -> Agent:
    """Trust region policy optimization (Schulman et al., 2015)."""
    model = Model(config, spaces, compute_ratio_surrogate)
    return _make_fitted_critic_agent(model, config, natural.make_trpo_rule(model, config))


def acktr(config: configs.ACKTRConfig, spaces: Spaces) -> Agent:
    """Actor-critic with a Kronecker-factored trust region (Wu et al., 2017)."""
    model = Model(config, spaces, compute_ratio_surrogate)
    loss, likelihoods = model.compute_policy_loss, natural.make_action_log_likelihoods(model)
    policy_rule = natural.make_kfac_rule(loss, likelihoods, config.actor_lr, config.delta, config)
    if config.line_search:
        policy_rule = natural.add_line_search(policy_rule, model, config)
    value_loss, likelihoods = model.compute_value_loss, natural.make_value_log_likelihoods(model)
    critic_rule = natural.make_kfac_rule(
        value_loss, likelihoods, config.critic_lr, config.critic_delta, config
    )
    return _make_gae_agent(model, config, combine_rules(policy_rule, critic_rule))
