"""Discrete actions for an actor-critic: the policy scores each action in [-1, 1], and the argmax is taken.

The critics learn the values of one-hot actions only. Any other score vector has the mean value under its
softmax, which gives the policy a gradient.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

from tune.algorithms.actor_critic import Critics, Variant
from tune.algorithms.agent import ActOutput, Agent, LossOutput, Params
from tune.data.rollout import Batch
from tune.envs.spaces import MASK_FIELD, Observation
from tune.ops.action_masks import mask_scores

INVERSE_TEMPERATURE = 4.0
"""An action with score 1 is e^8 times as likely as one with score -1."""


def _encode_action(action: Array, count: int) -> Array:
    return 2 * jax.nn.one_hot(action, count) - 1


def _compute_action_values(critics: Critics, batch: Batch) -> Array:
    """Returns the Q-value of every one-hot action: [critic, row, action]."""
    row_count, count = batch.action.shape
    actions = jnp.tile(jnp.arange(count)[:, None], row_count)
    return jax.vmap(critics, out_axes=-1)(_encode_action(actions, count))


def _make_softmax_critics(values: Array, mask: Array | None) -> Critics:
    return lambda scores: (values * jax.nn.softmax(INVERSE_TEMPERATURE * scores, where=mask)).sum(-1)


def make_discrete_variant(core: Variant) -> Variant:
    """Adapts the losses of `core` to action scores."""

    def next_value(outputs: Array, dual: Params, critics: Critics, batch: Batch, key: Array) -> Array:
        values, mask = _compute_action_values(critics, batch), batch.next_observation.get(MASK_FIELD)
        return core.next_value(outputs, dual, _make_softmax_critics(values, mask), batch, key)

    def policy_loss(outputs: Array, dual: Params, critics: Critics, batch: Batch, key: Array) -> LossOutput:
        values, mask = _compute_action_values(critics, batch), batch.observation.get(MASK_FIELD)
        loss, metrics = core.policy_loss(outputs, dual, _make_softmax_critics(values, mask), batch, key)
        # A low-scoring action gets almost no gradient from the softmax, even once it is the best.
        logits = INVERSE_TEMPERATURE * outputs[:, : values.shape[-1]]
        best_action = mask_scores(values[0], mask).argmax(-1)
        cross_entropy = optax.softmax_cross_entropy_with_integer_labels(
            mask_scores(logits, mask), best_action
        )
        return loss + cross_entropy.mean(), metrics

    return core._replace(next_value=next_value, policy_loss=policy_loss)


def wrap_discrete_agent(agent: Agent, count: int) -> Agent:
    """Adapts an agent that outputs `count` scores to a discrete action space."""

    def select_action(act: Callable, policy: Params, state: Array, obs: Observation, *args: Any) -> ActOutput:
        scores, recurrent_state = act(policy, state, obs, *args)
        return mask_scores(scores, obs.get(MASK_FIELD)).argmax(-1, keepdims=True), recurrent_state

    def update(state: Any, batch: Batch, *args: Any) -> Any:
        return agent.update(state, batch._replace(action=_encode_action(batch.action[:, 0], count)), *args)

    explore, exploit = partial(select_action, agent.explore), partial(select_action, agent.exploit)
    return agent._replace(explore=explore, exploit=exploit, update=update)
