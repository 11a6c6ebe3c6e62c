"""MAML for few-shot regression."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from tune.algorithms.agent import LossOutput, Params
from tune.algorithms.meta.core import AdaptationResult, apply_inner_step
from tune.envs.spaces import Observation, Spaces
from tune.networks.torsos import Architecture, make_mlp_network
from tune.spec.configs.meta import MAMLConfig


class Examples(NamedTuple):
    """Regression data, with one row for each point."""

    observation: Observation
    target: Array


class SupportQuerySplit(NamedTuple):
    """Two independent samples from one task."""

    support: Examples
    """The data that every inner step fits."""
    query: Examples
    """The data that evaluates the adapted parameters."""


class Regression:
    """The network, inner loop and outer loss of few-shot regression."""

    def __init__(self, config: MAMLConfig, spaces: Spaces) -> None:
        self.config, self.spaces = config, spaces
        self.network = make_mlp_network(Architecture.from_config(config), spaces.action_size)

    def init(self, key: Array) -> Params:
        return self.network.init(key, self.spaces.make_zero_observation(1))

    def compute_error(self, params: Params, examples: Examples) -> Array:
        return jnp.mean((self.network.apply(params, examples.observation) - examples.target) ** 2)

    def adapt(self, params: Params, support: Examples) -> Params:
        def step(_: Array, params: Params) -> Params:
            return apply_inner_step(self.compute_error, self.config, params, support)

        return jax.lax.fori_loop(0, self.config.inner_steps, step, params)

    def adapt_to_task(self, params: Params, sample: Callable, key: Array) -> AdaptationResult:
        """Adapts to the task from which `sample(key)` returns `Examples`."""
        split = SupportQuerySplit(*map(sample, jax.random.split(key)))
        adapted = self.adapt(params, split.support)
        before, after = self.compute_error(params, split.query), self.compute_error(adapted, split.query)
        return AdaptationResult(adapted, split, before, after)

    def compute_outer_loss(self, params: Params, splits: SupportQuerySplit) -> LossOutput:
        errors = jax.vmap(lambda x: self.compute_error(self.adapt(params, x.support), x.query))(splits)
        return errors.mean(), {"outer_loss": errors.mean()}
