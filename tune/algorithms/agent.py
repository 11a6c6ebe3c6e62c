"""The algorithm interface: pure functions with no `jit`, time loop, replay buffer or logger."""

from collections.abc import Callable
from typing import Any, NamedTuple

from jax import Array

from tune.envs.spaces import Observation

Params = Any
type Metrics = dict[str, Array]
type LossOutput = tuple[Array, Metrics]
"""A scalar loss and its metrics."""
type ActOutput = tuple[Array, Array]
"""An action and the next recurrent state."""

TD_ERRORS_KEY = "errors"
"""The only non-scalar metric: the TD error of each transition, for prioritized replay."""


class TrainingProgress(NamedTuple):
    """The position within a run, for learning-rate and exploration schedules."""

    step: Array
    """Environment steps taken so far."""
    fraction: Array
    """`step` as a fraction of the run, from 0 to 1."""

    def compute_linear_decay(self, final: float) -> Array:
        """Returns a factor that changes linearly from 1 at the start of the run to `final` at its end."""
        return 1 + (final - 1) * self.fraction


class Agent(NamedTuple):
    """An algorithm as pure JAX functions, returned by a recipe: `recipe(config, spaces)`.

    The recipe is called inside each JIT-compiled function, where the numeric fields of `config` are tracers.
    The functions may compute with those fields, but not branch on them in Python. An observation is a dict of
    arrays with one row for each environment, normalized if the configuration enables that. If
    `spaces.is_masked`, it also has the action mask under `MASK_FIELD`, which `remove_action_mask` drops.

    Args:
        init: `(key) -> state`. The state is a NamedTuple whose `policy` field holds all that acting needs.
        explore: `(policy, recurrent_state, observation, key, progress) -> (action, recurrent_state)`, used
            in training. `progress` is a `TrainingProgress`. Stochastic evaluation calls it with the
            progress at the end of training.
        exploit: `(policy, recurrent_state, observation) -> (action, recurrent_state)`, used in evaluation.
        update: `(state, experience, key, progress) -> (state, metrics)`. The experience is a `Batch` if the
            configuration is a `ReplayConfig`, and otherwise the latest `Rollout`. The metrics are scalars.
        memory_size: The number of floats in each environment's recurrent state, which is zero at the start
            of an episode.
        weights: The state fields that a policy file stores besides `policy`, so that training can continue
            from the file.

    Example:
        A recipe for DDPG that explores with its greedy action:

            def greedy_ddpg(config, spaces):
                agent = ddpg(config, spaces)

                def explore(policy, recurrent_state, observation, key, progress):
                    return agent.exploit(policy, recurrent_state, observation)

                return agent._replace(explore=explore)
    """

    init: Callable[[Array], Any]
    explore: Callable[[Params, Array, Observation, Array, TrainingProgress], ActOutput]
    exploit: Callable[[Params, Array, Observation], ActOutput]
    update: Callable[[Any, Any, Array, TrainingProgress], tuple[Any, Metrics]]
    memory_size: int = 0
    weights: tuple[str, ...] = ()
