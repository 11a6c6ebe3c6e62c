"""HER's changes to an actor-critic (Andrychowicz et al., 2017; Nair et al., 2018)."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from tune.algorithms.actor_critic import Critics, Variant
from tune.algorithms.agent import ActOutput, LossOutput, Params, TrainingProgress
from tune.data.rollout import Batch
from tune.spec.configs.goal import HERConfig


class HindsightExtras(NamedTuple):
    """The `extra` field of a relabeled batch."""

    reward_range: Any
    """The minimum and maximum reward so far, extended to include zero."""
    demonstrated: Any = None
    """A mask of the rows that come from demonstrations."""
    paths: Any = None
    """For the planner: [path, point, axis]."""


def make_hindsight_variant(config: HERConfig, core: Variant, action_size: int) -> Variant:
    """Adds random actions, target clipping, an action penalty and behavior cloning to `core`."""

    def explore(outputs: Array, recurrent_state: Array, key: Array, progress: TrainingProgress) -> ActOutput:
        core_key, mask_key, random_key = jax.random.split(key, 3)
        action, recurrent_state = core.explore(outputs, recurrent_state, core_key, progress)
        is_random = jax.random.uniform(mask_key, (len(action), 1)) < config.random_actions
        random_action = jax.random.uniform(random_key, action.shape, minval=-1)
        return jnp.where(is_random, random_action, action), recurrent_state

    def next_value(outputs: Array, dual: Params, critics: Critics, batch: Batch, key: Array) -> Array:
        value = core.next_value(outputs, dual, critics, batch, key)
        bounds = batch.extra.reward_range / jnp.maximum(1 - config.gamma, 1e-6)
        return jnp.clip(value, *bounds) if config.clip_targets else value

    def policy_loss(outputs: Array, dual: Params, critics: Critics, batch: Batch, key: Array) -> LossOutput:
        loss, metrics = core.policy_loss(outputs, dual, critics, batch, key)
        action = jnp.tanh(outputs[:, :action_size])
        loss += config.action_penalty * jnp.mean(action**2)
        if batch.extra and batch.extra.demonstrated is not None:
            mask = demonstrated = batch.extra.demonstrated
            if config.q_filter:
                mask &= critics(batch.action)[0] > critics(action)[0]
            errors = jnp.mean((action - batch.action) ** 2, axis=-1)
            loss += config.cloning_weight * jnp.sum(mask * errors) / demonstrated.sum()
        return loss, metrics

    return core._replace(explore=explore, next_value=next_value, policy_loss=policy_loss)
