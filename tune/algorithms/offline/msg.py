"""Model standard-deviation gradients (Ghasemipour, Gu and Nachum, 2022).

Each critic bootstraps only from its own target, so that their variance grows where the data is sparse.
"""

from functools import partial
from typing import Any

import jax.numpy as jnp
from jax import Array

from tune.algorithms import actor_critic as core
from tune.algorithms.actor_critic import Actor, Critics, Penalty, Variant, actor_critic
from tune.algorithms.agent import Agent, LossOutput, Metrics, Params
from tune.algorithms.offline.action_selection import add_action_selection
from tune.algorithms.sac import make_sac_variant
from tune.data.rollout import Batch
from tune.envs.spaces import Observation, Spaces
from tune.ops import squashed_gaussian
from tune.spec.configs.offline import MSGConfig


def compute_lower_bound(beta: float, values: Array) -> Array:
    """Returns the critics' mean + `beta` * std. The epsilon keeps the gradient finite at zero variance."""
    return values.mean(0) + beta * jnp.sqrt(values.var(0) + 1e-12)


def apply_mimo_critic(config: MSGConfig, obs: Observation, action: Array, is_training: bool) -> Array:
    """Applies one network with an input and an output for each critic (Havasi et al., 2021).

    In training, the inputs hold different rows of the batch, so each output learns to use only its own.
    """
    inputs = core.concatenate_critic_input(config, obs, action)
    shifts = [k * is_training for k in range(config.n_critics)]
    joined = jnp.concatenate([jnp.roll(inputs, shift, -2) for shift in shifts], -1)
    values = core.compute_q_values(config, joined, config.n_critics)
    return jnp.stack([jnp.roll(value, -shift, -1) for value, shift in zip(values, shifts, strict=True)])


def make_msg_variant(config: MSGConfig, spaces: Spaces) -> Variant:
    """Returns SAC's `Variant` with independent targets and a pessimistic policy objective."""
    sac, lower_bound = make_sac_variant(config, spaces), partial(compute_lower_bound, config.beta)

    def next_value(outputs: Array, dual: Params, critics: Critics, batch: Batch, key: Array) -> Array:
        return critics(squashed_gaussian.sample_action(outputs, key)[0])

    def policy_loss(outputs: Array, dual: Params, critics: Critics, *args: Any) -> LossOutput:
        return sac.policy_loss(outputs, dual, lambda a: lower_bound(critics(a))[None], *args)

    def compute_penalty(
        state: Any, values: Array, critics: Critics, actor: Actor, batch: Batch, key: Array
    ) -> tuple[Array, Any, Metrics]:
        policy_values = critics(squashed_gaussian.sample_action(actor(batch.observation), key)[0])
        gap = jnp.mean(policy_values - values)
        return config.conservatism * gap, state, {"gap": gap, "spread": policy_values.std(0).mean()}

    ensemble = partial(apply_mimo_critic, config) if config.ensemble == "mimo" else None
    variant = sac._replace(n_critics=config.n_critics, ensemble=ensemble, penalty=Penalty(compute_penalty))
    return variant._replace(next_value=next_value, policy_loss=policy_loss)


def msg(config: MSGConfig, spaces: Spaces) -> Agent:
    """Builds the MSG agent."""
    variant = make_msg_variant(config, spaces)
    agent = actor_critic(config, spaces, variant)
    if config.best_of:
        return add_action_selection(agent, config, variant, partial(compute_lower_bound, config.beta))
    return agent
