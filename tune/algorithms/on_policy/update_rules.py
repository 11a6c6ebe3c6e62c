"""First-order update rules, and combinators that repeat or combine any rule."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

from tune.algorithms.agent import LossOutput, Metrics, Params, TrainingProgress
from tune.algorithms.on_policy.core import StepResult, UpdateRule
from tune.algorithms.on_policy.model import Weights
from tune.algorithms.on_policy.steps import Steps
from tune.ops.loops import run_loop
from tune.ops.optimizer import ADAM, apply_gradients, make_clipping
from tune.ops.schedules import compute_lr_scale
from tune.ops.shuffling import sample_permutation
from tune.spec.configs.networks import GradientStepConfig
from tune.spec.configs.off_policy import PQNConfig
from tune.spec.configs.on_policy import FirstOrderConfig, MinibatchConfig, PPOConfig

type Loss = Callable[[Params, Steps], LossOutput]

OPTIMIZERS = {
    "sgd": optax.identity(),
    "adam": ADAM,
    "radam": optax.scale_by_radam(),
    # The constants of Stable-Baselines3's A2C.
    "rmsprop": optax.scale_by_rms(decay=0.99, eps=1e-5, eps_in_sqrt=False),
}

NO_UPDATE = UpdateRule(lambda params: (), lambda params, state, steps, key, progress: (params, state, {}))


def make_gradient_rule(
    loss: Loss, lr: float, config: GradientStepConfig, optimizer: optax.GradientTransformation
) -> UpdateRule:
    """Returns a rule that takes one full-batch gradient step, with `config`'s schedule and weight decay."""

    def step(params: Params, state: Any, steps: Steps, key: Array, progress: TrainingProgress) -> StepResult:
        gradients, metrics = jax.grad(loss, has_aux=True)(params, steps)
        decayed_lr = lr * compute_lr_scale(config, progress.fraction)
        return *apply_gradients(params, gradients, state, decayed_lr, optimizer, config.weight_decay), metrics

    return UpdateRule(optimizer.init, step)


def make_clipped_gradient_rule(loss: Loss, lr: float, config: FirstOrderConfig | PQNConfig) -> UpdateRule:
    """Returns a gradient rule with gradient clipping and `config.optimizer`.

    The parameters are flattened, so the norm and the optimizer take a few kernels in all, not for each layer.
    """
    optimizer = optax.chain(make_clipping(config.max_grad_norm), OPTIMIZERS[config.optimizer])
    return make_gradient_rule(loss, lr, config, optax.flatten(optimizer))


def combine_rules(policy_rule: UpdateRule, critic_rule: UpdateRule = NO_UPDATE) -> UpdateRule:
    """Returns a rule for `Weights` that updates the policy and the critic separately."""

    def init(weights: Weights) -> tuple[Any, Any]:
        return policy_rule.init(weights.policy), critic_rule.init(weights.critic)

    def step(params: Weights, state: Any, steps: Steps, key: Array, progress: TrainingProgress) -> StepResult:
        policy_key, critic_key = jax.random.split(key)
        policy, policy_state, metrics = policy_rule.step(params.policy, state[0], steps, policy_key, progress)
        critic, critic_state, _ = critic_rule.step(params.critic, state[1], steps, critic_key, progress)
        return Weights(policy, critic), (policy_state, critic_state), metrics

    return UpdateRule(init, step)


def skip_empty_batches(rule: UpdateRule) -> UpdateRule:
    """Skips the update, including momentum, if every step has zero weight."""

    def step(params: Params, state: Any, steps: Steps, key: Array, progress: TrainingProgress) -> StepResult:
        *updated, metrics = rule.step(params, state, steps, key, progress)
        params, state = optax.tree.where(steps.weight.any(), updated, [params, state])
        return params, state, metrics

    return UpdateRule(rule.init, step)


def repeat_rule(rule: UpdateRule, count: int) -> UpdateRule:
    """Applies `rule` `count` times, each with a different key."""

    def step(params: Params, state: Any, steps: Steps, key: Array, progress: TrainingProgress) -> StepResult:
        def apply_rule(index: Array, carry: tuple[Params, Any]) -> tuple[Any, Metrics]:
            params, state, metrics = rule.step(*carry, steps, jax.random.fold_in(key, index), progress)
            return (params, state), metrics

        (params, state), metrics = run_loop(0, count, apply_rule, (params, state))
        return params, state, metrics

    return UpdateRule(rule.init, step)


def repeat_on_minibatches(rule: UpdateRule, count: int, config: MinibatchConfig) -> UpdateRule:
    """Applies `rule` to `count` minibatches, sampled with replacement."""

    def sample_step(
        params: Params, state: Any, sequences: Steps, key: Array, progress: TrainingProgress
    ) -> StepResult:
        indices = jax.random.randint(key, (config.sequences_per_batch,), 0, sequences.done.shape[1])
        return rule.step(params, state, sequences.select_rows(indices), key, progress)

    repeated = repeat_rule(UpdateRule(rule.init, sample_step), count)

    def step(params: Params, state: Any, steps: Steps, key: Array, progress: TrainingProgress) -> StepResult:
        sequences = steps.split_sequences(config.sequence_length)
        return repeated.step(params, state, sequences, key, progress)

    return UpdateRule(rule.init, step)


def repeat_for_epochs(rule: UpdateRule, config: PPOConfig | PQNConfig) -> UpdateRule:
    """Applies `rule` to shuffled minibatches, and returns the mean metrics of the last epoch.

    If the metrics have a KL divergence, no epoch follows one whose mean exceeds `config.target_kl`.
    """

    def step(params: Params, state: Any, steps: Steps, key: Array, progress: TrainingProgress) -> StepResult:
        sequences, size = steps.split_sequences(config.sequence_length), config.sequences_per_batch
        count = sequences.done.shape[1]

        @jax.jit  # Traced once, for both the shapes and the loop.
        def apply_rule(carry: tuple[Params, Any], indices: Array) -> tuple[Any, Metrics]:
            params, state, metrics = rule.step(*carry, sequences.select_rows(indices), key, progress)
            return (params, state), metrics

        def run_epoch(carry: tuple[Array, Metrics, Any]) -> tuple[Array, Metrics, Any]:
            epoch, _, train_state = carry
            order = sample_permutation(jax.random.fold_in(key, epoch), count)[: count - count % size]
            train_state, metrics = jax.lax.scan(apply_rule, train_state, order.reshape(-1, size))
            return epoch + 1, jax.tree.map(jnp.mean, metrics), train_state

        def should_continue(carry: tuple[Array, Metrics, Any]) -> Array:
            epoch, metrics, _ = carry
            is_within_kl = (config.target_kl == 0) | (metrics.get("kl", 0) <= config.target_kl)
            return (epoch < config.epochs) & is_within_kl

        shapes = jax.eval_shape(apply_rule, (params, state), jnp.arange(size))[1]
        initial = jnp.int32(0), optax.tree.zeros_like(shapes), (params, state)
        _, metrics, (params, state) = jax.lax.while_loop(should_continue, run_epoch, initial)
        return params, state, metrics

    return UpdateRule(rule.init, step)
