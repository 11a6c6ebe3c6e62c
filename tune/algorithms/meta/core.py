"""The meta-learner interface, and the inner step through which MAML differentiates."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import optax
from jax import Array

from tune.algorithms.agent import ActOutput, Metrics, Params, TrainingProgress
from tune.algorithms.on_policy.core import UpdateRule
from tune.envs.spaces import Observation
from tune.spec.configs.meta import MAMLConfig
from tune.spec.stored_keys import declare_stored_keys

type InnerLoss = Callable[[Params, Any], Array]
"""(params, data from one task) -> loss."""


class AdaptationResult(NamedTuple):
    """The result of adapting to one task."""

    adapted: Params
    experience: Any
    """The training data of the outer step."""
    score_before: Array
    score_after: Array
    """The mean error or return before and after adaptation, both measured on held-out data."""


@declare_stored_keys("policy", "rule")
class State(NamedTuple):
    policy: Params
    rule: Any


class MetaAgent(NamedTuple):
    """An `Agent` with `adapt_to_task` instead of `explore`."""

    init: Callable[[Array], State]
    adapt_to_task: Callable[[Params, Any, Array], AdaptationResult]
    """(policy, a function that samples from one task, key) -> the result."""
    exploit: Callable[[Params, Array, Observation], ActOutput]
    update: Callable[[State, Any, Array, TrainingProgress], tuple[State, Metrics]]
    """The experience is a batch of `AdaptationResult.experience`, with tasks along the first axis."""
    memory_size: int = 0
    weights: tuple[str, ...] = ()


def apply_inner_step(loss: InnerLoss, config: MAMLConfig, params: Params, data: Any) -> Params:
    """Takes one SGD step on `loss`, without second derivatives if `config.first_order`."""
    gradient = jax.grad(loss)(params, data)
    if config.first_order:
        gradient = jax.lax.stop_gradient(gradient)
    return optax.tree.add_scale(params, -config.inner_lr, gradient)


def make_meta_agent(init_policy: Callable, adapt: Callable, act: Callable, rule: UpdateRule) -> MetaAgent:
    """Builds a meta-learner whose outer step is `rule`.

    `init_policy` maps a key to parameters, `adapt` is `MetaAgent.adapt_to_task`, and `act` maps parameters
    and an observation to the greedy action.
    """

    def init(key: Array) -> State:
        policy = init_policy(key)
        return State(policy, rule.init(policy))

    def update(state: State, data: Any, key: Array, progress: TrainingProgress) -> tuple[State, Metrics]:
        policy, rule_state, metrics = rule.step(state.policy, state.rule, data, key, progress)
        return State(policy, rule_state), metrics

    return MetaAgent(init, adapt, lambda policy, state, obs: (act(policy, obs), state), update)
