"""Truncated quantile critics (Kuznetsov et al., 2020): SAC with distributional critics.

The critic axis of the core holds atoms: `n_quantiles` consecutive quantiles of the return for each critic.
"""

import jax.numpy as jnp
from jax import Array

from tune.algorithms.actor_critic import Critics, Variant, actor_critic
from tune.algorithms.agent import Agent, LossOutput, Params
from tune.algorithms.sac import make_sac_variant
from tune.data.rollout import Batch
from tune.envs.spaces import Spaces
from tune.ops import squashed_gaussian
from tune.ops.quantiles import compute_quantile_huber_loss, select_smallest
from tune.spec.configs.off_policy import TQCConfig


def make_tqc_variant(config: TQCConfig, spaces: Spaces) -> Variant:
    """Returns SAC's `Variant` with quantile critics, whose pooled target omits its largest atoms."""
    sac = make_sac_variant(config, spaces)
    fractions = jnp.tile((jnp.arange(config.n_quantiles) + 0.5) / config.n_quantiles, config.n_critics)
    kept_count = (config.n_quantiles - config.dropped_quantiles) * config.n_critics

    def next_value(outputs: Array, dual: Params, critics: Critics, batch: Batch, key: Array) -> Array:
        action, log_density = squashed_gaussian.sample_action(outputs, key)
        return critics(action) - jnp.exp(dual) * log_density

    def critic_loss(atoms: Array, targets: Array) -> LossOutput:
        # Adding the reward and discounting preserve the order, so the targets can be truncated afterward.
        weights = select_smallest(targets, kept_count) / kept_count
        loss = compute_quantile_huber_loss(atoms, fractions, targets, weights)
        return loss, {"q": (weights * targets).sum(0).mean()}

    def policy_loss(outputs: Array, dual: Params, critics: Critics, batch: Batch, key: Array) -> LossOutput:
        return sac.policy_loss(outputs, dual, lambda action: critics(action).mean(0)[None], batch, key)

    variant = sac._replace(n_critics=config.n_critics, n_critic_outputs=config.n_quantiles)
    return variant._replace(next_value=next_value, critic_loss=critic_loss, policy_loss=policy_loss)


def tqc(config: TQCConfig, spaces: Spaces) -> Agent:
    """Builds the TQC agent."""
    return actor_critic(config, spaces, make_tqc_variant(config, spaces))
