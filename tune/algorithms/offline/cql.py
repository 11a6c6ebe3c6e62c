"""Conservative Q-learning over SAC (Kumar et al., 2020): CQL(H), estimated as in their appendix F."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from tune.algorithms.actor_critic import Actor, Critics, Penalty, Variant, actor_critic
from tune.algorithms.agent import Agent, Metrics, Params
from tune.algorithms.sac import make_sac_variant
from tune.data.rollout import Batch
from tune.envs.spaces import Spaces
from tune.ops import squashed_gaussian
from tune.ops.optimizer import ADAM, apply_gradients
from tune.spec.configs.offline import CQLConfig
from tune.spec.stored_keys import declare_stored_keys

LOG_MULTIPLIER_BOUND = math.log(1e6)


@declare_stored_keys("log", "moments")
class LagrangeMultiplier(NamedTuple):
    log: Array
    optimizer_state: Any


def estimate_logsumexp(critics: Critics, actor: Actor, batch: Batch, count: int, key: Array) -> Array:
    """Estimates the log integral of exp(Q) over actions by importance sampling: [critic, batch]."""
    uniform_key, policy_key = jax.random.split(key)
    uniform = jax.random.uniform(uniform_key, (count, *batch.action.shape), minval=-1)
    uniform_log_density = jnp.full(uniform.shape[:-1], -uniform.shape[-1] * math.log(2))
    outputs = jnp.stack([actor(batch.observation), actor(batch.next_observation)]).repeat(count, 0)
    samples, log_density = squashed_gaussian.sample_action(outputs, policy_key)
    values = critics(jnp.concatenate([uniform, samples]))
    weighted = values - jnp.concatenate([uniform_log_density, log_density])
    return jax.nn.logsumexp(weighted, axis=1) - math.log(3 * count)


def make_conservative_penalty(config: CQLConfig) -> Penalty:
    """Returns the CQL regularizer, with a fixed or a Lagrange coefficient."""

    def compute_gap(values: Array, critics: Critics, actor: Actor, batch: Batch, key: Array) -> Array:
        return jnp.mean(estimate_logsumexp(critics, actor, batch, config.sampled_actions, key) - values)

    def compute_fixed_loss(state: Any, *args: Any) -> tuple[Array, Any, Metrics]:
        gap = compute_gap(*args)
        return config.conservatism * gap, state, {"gap": gap}

    def compute_lagrange_loss(state: LagrangeMultiplier, *args: Any) -> tuple[Array, Any, Metrics]:
        gap, weight = compute_gap(*args), jnp.exp(state.log)
        # The dual loss's gradient in the multiplier, not its log, so it does not vanish near zero.
        gradient = config.lagrange_threshold - stop_gradient(gap)
        log, opt_state = apply_gradients(state.log, gradient, state.optimizer_state, config.lagrange_lr)
        log = jnp.clip(log, -LOG_MULTIPLIER_BOUND, LOG_MULTIPLIER_BOUND)
        return weight * gap, LagrangeMultiplier(log, opt_state), {"gap": gap, "conservatism": weight}

    if config.coefficient == "fixed":
        return Penalty(compute_fixed_loss)
    initial = jnp.log(config.conservatism)
    return Penalty(compute_lagrange_loss, LagrangeMultiplier(initial, ADAM.init(initial)))


def make_cql_variant(config: CQLConfig, spaces: Spaces) -> Variant:
    """Returns SAC's `Variant` with the conservative penalty."""

    def next_value(outputs: Array, dual: Params, critics: Critics, batch: Batch, key: Array) -> Array:
        # As in the paper's experiments, the entropy term is in the policy loss but not in the target.
        return critics(squashed_gaussian.sample_action(outputs, key)[0]).min(0)

    sac, penalty = make_sac_variant(config, spaces), make_conservative_penalty(config)
    return sac._replace(next_value=next_value, penalty=penalty)


def cql(config: CQLConfig, spaces: Spaces) -> Agent:
    """Builds the CQL agent."""
    return actor_critic(config, spaces, make_cql_variant(config, spaces))
