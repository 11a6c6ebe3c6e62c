"""An agent that follows a sequence of learned subgoals before the final goal."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.stats import norm

from tune.algorithms.agent import ActOutput, Agent, Metrics, Params, TrainingProgress
from tune.data.rollout import Batch
from tune.envs.goals import ACHIEVED, DESIRED
from tune.envs.spaces import Observation, Spaces
from tune.networks.waypoints import make_waypoint_network
from tune.ops.optimizer import ADAM, apply_gradients
from tune.spec.configs.goal import HERConfig
from tune.spec.stored_keys import declare_stored_keys


@declare_stored_keys("actor", "planner")
class ActorPlannerPair(NamedTuple):
    """The parameters, or the optimizer states, of the actor and the planner."""

    actor: Any
    planner: Any


def add_planner(config: HERConfig, spaces: Spaces, agent: Agent) -> Agent:
    """Wraps `agent` with a subgoal planner.

    The recurrent state is `agent`'s, then the episode step, then the achieved goal at the episode start.
    """
    network, zero_goal = make_waypoint_network(config.subgoals), spaces.make_zero_observation(1)[ACHIEVED]

    def init(key: Array) -> Any:
        state, planner = agent.init(key), network.init(jax.random.fold_in(key, 1), zero_goal, zero_goal)
        return _merge_planner_state(state, planner, ADAM.init(planner))

    def follow_plan(act: Callable, policy: Params, state: Array, obs: Observation, *args: Any) -> ActOutput:
        inner, step, start = jnp.split(state, [agent.memory_size, agent.memory_size + 1], axis=-1)
        start = jnp.where(step == 0, obs[ACHIEVED], start)
        subgoals, _ = network.apply(policy.planner, start, obs[DESIRED])
        goals = jnp.concatenate([subgoals, obs[DESIRED][:, None]], axis=1)
        index = jnp.minimum(step[:, 0] // config.subgoal_steps, config.subgoals).astype(int)
        action, inner = act(policy.actor, inner, obs | {DESIRED: goals[jnp.arange(len(index)), index]}, *args)
        return action, jnp.concatenate([inner, step + 1, start], axis=-1)

    def compute_loss(planner: Params, paths: Array) -> Array:
        mean, log_std = network.apply(planner, paths[:, 0], paths[:, -1])
        return -norm.logpdf(paths[:, 1:-1], mean, jnp.exp(log_std)).mean()

    def update(state: Any, batch: Batch, key: Array, progress: TrainingProgress) -> tuple[Any, Metrics]:
        policy, opt_state = state.policy, state.policy_optimizer_state
        loss, gradients = jax.value_and_grad(compute_loss)(policy.planner, batch.extra.paths)
        state = state._replace(policy=policy.actor, policy_optimizer_state=opt_state.actor)
        state, metrics = agent.update(state, batch, key, progress)
        updated = apply_gradients(policy.planner, gradients, opt_state.planner, config.planner_lr)
        return _merge_planner_state(state, *updated), metrics | {"planner_loss": loss}

    memory_size = agent.memory_size + 1 + zero_goal.size
    explore, exploit = partial(follow_plan, agent.explore), partial(follow_plan, agent.exploit)
    return Agent(init, explore, exploit, update, memory_size, agent.weights)


def _merge_planner_state(state: Any, planner: Params, opt_state: Any) -> Any:
    return state._replace(
        policy=ActorPlannerPair(state.policy, planner),
        policy_optimizer_state=ActorPlannerPair(state.policy_optimizer_state, opt_state),
    )
