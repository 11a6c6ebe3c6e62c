"""Best-of-n action selection: the critics score several candidate actions."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from tune.algorithms.actor_critic import State, Variant, build_networks
from tune.algorithms.agent import ActOutput, Agent, Metrics, Params
from tune.envs.spaces import Observation
from tune.ops import squashed_gaussian
from tune.spec.configs.offline import MSGConfig
from tune.spec.stored_keys import declare_stored_keys


@declare_stored_keys("actor", "critics")
class ActorCriticParams(NamedTuple):
    """The state's `policy`, which includes the critics because acting needs them."""

    actor: Params
    critics: Params


def sample_candidates(outputs: Array, count: int) -> Array:
    """Returns the mean, `count` policy samples and `count` uniform actions: [candidate, batch, size].

    Every row and step uses the same noise, so that the action depends only on the observation.
    """
    policy_key, uniform_key = jax.random.split(jax.random.key(0, impl="philox4x32"))

    def sample_row(row: Array) -> Array:
        samples = squashed_gaussian.sample_action(jnp.tile(row, (count, 1)), policy_key)[0]
        uniform = jax.random.uniform(uniform_key, samples.shape, minval=-1)
        return jnp.concatenate([jnp.tanh(row[None, : samples.shape[1]]), samples, uniform])

    return jax.vmap(sample_row, out_axes=1)(outputs)


def add_action_selection(agent: Agent, config: MSGConfig, variant: Variant, score: Callable) -> Agent:
    """Makes `agent` select the candidate with the highest `score`, which reduces the critic axis."""
    policy_net, critic_net = build_networks(config, variant)

    def pack_state(state: State) -> State:
        return state._replace(policy=ActorCriticParams(state.policy, state.critics), critics=())

    def exploit(policy: Params, recurrent_state: Array, obs: Observation, *_: Any) -> ActOutput:
        actions = sample_candidates(policy_net.apply(policy.actor, obs), config.best_of)
        best = score(critic_net.apply(policy.critics, obs, actions)).argmax(0)
        return actions[best, jnp.arange(len(best))], recurrent_state

    def update(state: State, *args: Any) -> tuple[State, Metrics]:
        actor, critics = state.policy
        state, metrics = agent.update(state._replace(policy=actor, critics=critics), *args)
        return pack_state(state), metrics

    def init(key: Array) -> State:
        return pack_state(agent.init(key))

    return agent._replace(init=init, explore=exploit, exploit=exploit, update=update)
