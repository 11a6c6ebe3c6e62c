"""Natural-gradient update rules."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from tune.algorithms.agent import Params, TrainingProgress
from tune.algorithms.on_policy.core import StepResult, UpdateRule
from tune.algorithms.on_policy.model import Model, PolicyModel
from tune.algorithms.on_policy.steps import Steps
from tune.algorithms.on_policy.update_rules import Loss
from tune.ops import kfac
from tune.ops.schedules import compute_lr_scale
from tune.ops.trust_region import compute_kl_step_size, run_line_search, solve_natural_gradient
from tune.spec.configs.meta import MAMLConfig
from tune.spec.configs.on_policy import ACKTRConfig, NPGConfig, TRPOConfig
from tune.spec.stored_keys import declare_stored_keys

type LogLikelihoods = Callable[[Params, Steps, Array], Array]
"""(params, steps, key) -> the log-likelihood of one sample from the network at each step."""


def make_conjugate_gradient_rule(model: PolicyModel, config: NPGConfig | MAMLConfig) -> UpdateRule:
    """Returns a rule that takes a natural-gradient step scaled to a KL divergence of `config.delta`."""

    def step(policy: Params, state: Any, steps: Steps, key: Array, progress: TrainingProgress) -> StepResult:
        gradient, metrics = jax.grad(model.compute_policy_loss, has_aux=True)(policy, steps)
        subset = steps.subsample_steps(config.fisher_subsample)

        def forward(params: Params) -> Array:
            return model.apply_policy(params, subset).outputs

        kl, iterations = model.distribution.kl, config.cg_iterations
        direction = solve_natural_gradient(forward, kl, policy, gradient, config.damping, iterations)
        lr = compute_kl_step_size(direction, gradient, config.delta)
        lr *= compute_lr_scale(config, progress.fraction)
        return optax.tree.add_scale(policy, -lr, direction), state, metrics

    return UpdateRule(lambda policy: (), step)


def add_line_search(
    rule: UpdateRule, model: PolicyModel, config: TRPOConfig | ACKTRConfig | MAMLConfig
) -> UpdateRule:
    """Backtracks `rule`'s step until it lowers the policy loss within a KL divergence of `config.delta`."""

    def step(policy: Params, state: Any, steps: Steps, key: Array, progress: TrainingProgress) -> StepResult:
        def evaluate(policy: Params) -> tuple[Array, Array]:
            loss, metrics = model.compute_policy_loss(policy, steps)
            return loss, metrics["kl"]

        proposed, state, metrics = rule.step(policy, state, steps, key, progress)
        change, loss = optax.tree.sub(proposed, policy), model.compute_surrogate_loss(steps.outputs, steps)[0]
        shrink, attempts = config.line_search_shrink, config.line_search_steps
        fraction = run_line_search(evaluate, policy, change, loss, config.delta, shrink, attempts)
        return optax.tree.add_scale(policy, fraction, change), state, metrics

    return UpdateRule(rule.init, step)


def make_trpo_rule(model: PolicyModel, config: TRPOConfig | MAMLConfig) -> UpdateRule:
    """Returns the conjugate-gradient rule with a line search."""
    return add_line_search(make_conjugate_gradient_rule(model, config), model, config)


@declare_stored_keys("updates", "curvature", "inverses")
class KfacState(NamedTuple):
    """The update count, the moving average of the curvature, and its latest inverse."""

    updates: Array
    curvature: kfac.Curvature
    inverses: kfac.Curvature


def make_kfac_rule(
    loss: Loss, likelihoods: LogLikelihoods, lr: float, delta: float, config: ACKTRConfig
) -> UpdateRule:
    """Returns a K-FAC rule whose learning rate `lr` is reduced to keep the KL divergence within `delta`."""

    def step(params: Params, state: Any, steps: Steps, key: Array, progress: TrainingProgress) -> StepResult:
        gradient, metrics = jax.grad(loss, has_aux=True)(params, steps)
        subset = steps.subsample_steps(config.fisher_subsample)
        latest = kfac.estimate_curvature(lambda params: likelihoods(params, subset, key), params)
        # An unweighted mean at first, so that the zero initialization does not bias it.
        weight = jnp.maximum(1 - config.curvature_decay, 1 / (state.updates + 1))
        curvature = optax.incremental_update(latest, state.curvature, weight)
        invert = partial(kfac.invert_curvature, curvature, config.damping)
        inverses = jax.lax.cond(state.updates % config.inverse_interval == 0, invert, lambda: state.inverses)
        direction = kfac.precondition_gradient(inverses, gradient)
        clipped = jnp.minimum(lr, compute_kl_step_size(direction, gradient, delta))
        scale = -clipped * compute_lr_scale(config, progress.fraction)
        params = optax.tree.add_scale(params, scale, direction)
        return params, KfacState(state.updates + 1, curvature, inverses), metrics

    def init(params: Params) -> KfacState:
        return KfacState(jnp.int32(0), kfac.make_zero_curvature(params), kfac.make_zero_curvature(params))

    return UpdateRule(init, step)


def make_action_log_likelihoods(model: Model) -> LogLikelihoods:
    """Returns the log-likelihoods of the rollout's actions, which are samples from the policy."""
    return lambda policy, steps, key: model.distribution.log_prob(
        model.apply_policy(policy, steps).outputs, steps.action
    )


def make_value_log_likelihoods(model: Model) -> LogLikelihoods:
    """The critic as a unit Gaussian, whose Fisher matrix is the Gauss-Newton matrix of the critic's loss."""

    def compute_likelihoods(critic: Params, steps: Steps, key: Array) -> Array:
        values = model.apply_critic(critic, steps).outputs
        # Only the noise's second moment matters, and Rademacher noise matches it exactly.
        samples = jax.lax.stop_gradient(values) + jax.random.rademacher(key, values.shape)
        return -0.5 * (samples - values) ** 2

    return compute_likelihoods
