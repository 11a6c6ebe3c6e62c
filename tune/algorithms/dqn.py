"""Deep Q-learning (Mnih et al., 2015) with double Q-learning (van Hasselt, Guez and Silver, 2016)."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from tune.algorithms.agent import TD_ERRORS_KEY, Agent, Metrics, Params, TrainingProgress
from tune.algorithms.q_policy import QPolicy, select_q_value
from tune.data.rollout import Batch
from tune.envs.spaces import MASK_FIELD, Spaces
from tune.ops.action_masks import mask_scores
from tune.ops.optimizer import ADAM, apply_gradients, clip_gradients
from tune.ops.schedules import compute_lr_scale
from tune.spec.configs.off_policy import DQNConfig
from tune.spec.stored_keys import declare_stored_keys


@declare_stored_keys("policy", "target", "moments")
class State(NamedTuple):
    policy: Params
    target: Params
    optimizer_state: Any


def compute_bootstrap_value(q_t: Array, target_q_t: Array, double: bool, mask: Array | None = None) -> Array:
    """Returns the target network's value of the greedy valid action: the online network's if `double`."""
    if double:
        return select_q_value(target_q_t, mask_scores(q_t, mask).argmax(-1))
    return mask_scores(target_q_t, mask).max(-1)


def dqn(config: DQNConfig, spaces: Spaces) -> Agent:
    """Builds the DQN agent."""
    q_policy = QPolicy(config, spaces)
    compute_q = q_policy.network.apply

    def init(key: Array) -> State:
        params = q_policy.init(key)
        return State(params, params, ADAM.init(params))

    def update(state: State, batch: Batch, key: Array, progress: TrainingProgress) -> tuple[State, Metrics]:
        q_t, target_q_t = (compute_q(p, batch.next_observation) for p in (state.policy, state.target))
        next_value = compute_bootstrap_value(
            q_t, target_q_t, config.double, batch.next_observation.get(MASK_FIELD)
        )
        target = batch.reward + batch.discount * next_value

        def compute_loss(params: Params) -> tuple[Array, Array]:
            errors = select_q_value(compute_q(params, batch.observation), batch.action[:, 0]) - target
            return jnp.mean(batch.weight * optax.huber_loss(errors, delta=config.huber_delta)), errors

        (loss, errors), gradients = jax.value_and_grad(compute_loss, has_aux=True)(state.policy)
        gradients = clip_gradients(gradients, config.max_grad_norm)
        lr = config.lr * compute_lr_scale(config, progress.fraction)
        params, opt_state = apply_gradients(
            state.policy, gradients, state.optimizer_state, lr, ADAM, config.weight_decay
        )
        tau = config.tau if config.target_update == "polyak" else opt_state.count % config.target_period == 0
        state = State(params, optax.incremental_update(params, state.target, jnp.float32(tau)), opt_state)
        return state, {"critic_loss": loss, "q": target.mean(), TD_ERRORS_KEY: errors}

    return Agent(init, q_policy.explore, q_policy.exploit, update, weights=("target",))
