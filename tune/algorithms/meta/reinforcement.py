"""MAML for policies: the inner step is REINFORCE with the ridge baseline."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from tune.algorithms.agent import Params
from tune.algorithms.meta.core import AdaptationResult, apply_inner_step
from tune.algorithms.on_policy.core import recompute_rollout
from tune.algorithms.on_policy.estimators import concatenate_vector_fields
from tune.algorithms.on_policy.model import PolicyModel
from tune.algorithms.on_policy.steps import Steps
from tune.data.rollout import Rollout
from tune.envs.spaces import Observation, Spaces
from tune.networks.sequences import SequenceOutput
from tune.ops.baselines import standardize, subtract_ridge_fit
from tune.ops.returns import compute_reward_to_go
from tune.ops.surrogates import Surrogate, compute_ratio_surrogate
from tune.spec.configs.meta import MAMLConfig

type ActionFunction = Callable[[Observation, Array], Array]
"""(observation, key) -> action, with one row for each episode."""
type RolloutFunction = Callable[[ActionFunction, Array], Rollout]
"""Collects one episode of the same task in each column. Rows after an episode's end are invalid."""


class Reinforcement:
    """The policy and inner loop of meta-reinforcement learning."""

    def __init__(self, config: MAMLConfig, spaces: Spaces) -> None:
        # This surrogate has REINFORCE's gradient, and remains valid as later epochs change the policy.
        self.config, self.model = config, PolicyModel(config, spaces, compute_ratio_surrogate)

    def _compute_outputs(self, policy: Params, obs: Observation) -> Array:
        return self.model.apply_policy_step(policy, jnp.zeros((len(jax.tree.leaves(obs)[0]), 0)), obs)[0]

    def select_best_action(self, policy: Params, obs: Observation) -> Array:
        return self.model.distribution.mode(self._compute_outputs(policy, obs))

    def _sample_action(self, policy: Params, obs: Observation, key: Array) -> Array:
        return self.model.distribution.sample(self._compute_outputs(policy, obs), key)

    def estimate_advantages(self, policy: Params, rollout: Rollout) -> tuple[Steps, Array]:
        """Returns the steps with their advantages, and the episodes' mean return."""
        mask = jnp.cumsum(rollout.done, axis=0) - rollout.done == 0
        reward = jnp.where(mask, rollout.reward, 0)
        returns = compute_reward_to_go(reward, rollout.done, self.config.gamma)
        time = 1.0 + jnp.indices(reward.shape)[0]
        advantage = subtract_ridge_fit(returns, time, mask, concatenate_vector_fields(rollout.observation))
        steps = recompute_rollout(self.model, policy, rollout)[0]
        steps = steps._replace(advantage=standardize(advantage, mask), weight=mask / mask.mean())
        return steps, reward.sum(0).mean()

    def step(self, policy: Params, steps: Steps) -> Params:
        def compute_loss(policy: Params, steps: Steps) -> Array:
            return self.model.compute_policy_loss(policy, steps)[1]["policy_loss"]

        return apply_inner_step(compute_loss, self.config, policy, steps)

    def adapt_to_task(self, policy: Params, collect: RolloutFunction, key: Array) -> AdaptationResult:
        """Collects new episodes for each inner step, and a final set to evaluate the adapted policy."""
        last = self.config.inner_steps

        def iterate(policy: Params, index: Array) -> tuple[Params, Any]:
            rollout = collect(partial(self._sample_action, policy), jax.random.fold_in(key, index))
            steps, mean_return = self.estimate_advantages(policy, rollout)
            policy = jax.lax.cond(index < last, self.step, lambda policy, _: policy, policy, steps)
            return policy, (steps, mean_return)

        adapted, (history, returns) = jax.lax.scan(iterate, policy, jnp.arange(last + 1))
        query, support = (jax.tree.map(lambda x, part=part: x[part], history) for part in (last, slice(last)))
        return AdaptationResult(adapted, query._replace(support=support), returns[0], returns[last])


class AdaptedModel(PolicyModel):
    """The policies adapted from one initialization, for steps whose first axis is the task.

    It has the `PolicyModel` interface, so the on-policy update rules differentiate through the adaptation.
    """

    def __init__(self, inner: Reinforcement, surrogate: Surrogate) -> None:
        super().__init__(inner.config, inner.model.spaces, surrogate)
        self.inner = inner

    def apply_policy(self, policy: Params, steps: Steps) -> SequenceOutput:
        def apply_to_task(steps: Steps) -> SequenceOutput:
            adapted, _ = jax.lax.scan(lambda *args: (self.inner.step(*args), None), policy, steps.support)
            return self.inner.model.apply_policy(adapted, steps)

        return jax.vmap(apply_to_task)(steps)
