"""A replay buffer on the networks' device, so that sampling is compiled together with the update."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from tune.data.rollout import Batch, Rollout
from tune.envs.spaces import Observation, Spaces
from tune.spec.configs.off_policy import MAX_N_STEP
from tune.spec.stored_keys import declare_stored_keys


@declare_stored_keys("observation", "action", "reward", "terminated", "ended", "reached")
class Steps(NamedTuple):
    """Transitions, with the fields of a `Rollout` except its recurrent state."""

    observation: Observation
    action: Array
    reward: Array
    terminated: Array
    done: Array
    next_observation: Observation

    @staticmethod
    def from_rollout(rollout: Rollout) -> Steps:
        return Steps._make(getattr(rollout, name) for name in Steps._fields)

    @staticmethod
    def make_zeros(spaces: Spaces, count: int, zeros: Callable[..., Any]) -> Steps:
        """Allocates `count` steps with `zeros`, which is `np.zeros` or `jnp.zeros`."""
        make_observation = partial(spaces.make_zero_observation, count, zeros=zeros)
        action = zeros((count, spaces.action_size), spaces.action_dtype)
        reward, terminated, done = (zeros(count, dtype) for dtype in (np.float32, bool, bool))
        return Steps(make_observation(), action, reward, terminated, done, make_observation())


@declare_stored_keys("reward", "discount", "last")
class NStepReturns(NamedTuple):
    """The n-step return from each step, and its bootstrap discount."""

    reward: Array
    discount: Array
    last: Array
    """The slot of the last of those steps."""


@declare_stored_keys("steps", "sums", "head", "size")
class ReplayBuffer(NamedTuple):
    """Slot `row * n_envs + env` holds one step of one environment."""

    steps: Steps
    sums: NStepReturns
    head: Array
    """The next slot to be written."""
    size: Array


def create_buffer(spaces: Spaces, capacity: int) -> ReplayBuffer:
    """Returns an empty buffer of `capacity` transitions."""
    sums = NStepReturns(*(jnp.zeros(capacity, dtype) for dtype in (float, float, int)))
    return ReplayBuffer(Steps.make_zeros(spaces, capacity, jnp.zeros), sums, jnp.int32(0), jnp.int32(0))


def compute_capacity(transitions: int, rollout_steps: int, n_envs: int) -> int:
    """Rounds up to whole rollouts, so that a write never wraps, and to at least `MAX_N_STEP` more steps."""
    rollouts = max(-(-transitions // (rollout_steps * n_envs)), 1 + -(-MAX_N_STEP // rollout_steps))
    return rollouts * rollout_steps * n_envs


def add_rollout(replay: ReplayBuffer, rollout: Rollout, gamma: ArrayLike, n_step: ArrayLike) -> ReplayBuffer:
    """Appends `rollout` and precomputes n-step returns, since each step is replayed many times.

    The returns of the preceding rows are recomputed too, because they were truncated at the previous head.
    """
    length, n_envs = rollout.reward.shape
    capacity = len(replay.steps.reward)

    def write_rows(stored: Array, new: Array) -> Array:
        rows = new.reshape(-1, *stored.shape[1:]).astype(stored.dtype)
        return jax.lax.dynamic_update_slice_in_dim(stored, rows, replay.head, 0)

    steps = jax.tree.map(write_rows, replay.steps, Steps.from_rollout(rollout))
    head = (replay.head + length * n_envs) % capacity
    recent = (head + jnp.arange(-(length + MAX_N_STEP) * n_envs, 0)).reshape(-1, n_envs) % capacity
    sums = compute_n_step_returns(steps, recent, gamma, n_step)
    sums = jax.tree.map(lambda old, new: old.at[recent].set(new, unique_indices=True), replay.sums, sums)
    return ReplayBuffer(steps, sums, head, jnp.minimum(replay.size + length * n_envs, capacity))


def compute_n_step_returns(steps: Steps, slots: Array, gamma: ArrayLike, n_step: ArrayLike) -> NStepReturns:
    """Computes the returns at `slots`, [time, environment], truncated at episode ends and the last row."""
    single = NStepReturns(steps.reward[slots], jnp.where(steps.terminated[slots], 0, gamma), slots)
    stops = steps.done[slots].at[-1].set(True)

    def extend_returns(_: Array, sums: NStepReturns) -> NStepReturns:
        later = jax.tree.map(lambda column: jnp.roll(column, -1, 0), sums)
        longer = NStepReturns(single.reward + gamma * later.reward, gamma * later.discount, later.last)
        return jax.tree.map(lambda short, long: jnp.where(stops, short, long), single, longer)

    return jax.lax.fori_loop(1, n_step, extend_returns, single)


def sample_recent_ranks(uniform: Any, size: ArrayLike, recency: ArrayLike) -> Any:
    """Maps `uniform` to ranks (0 is the oldest), each the maximum of `recency` uniform samples.

    Accepts NumPy and JAX arrays.
    """
    return (size * uniform ** (1 / recency)).astype(int).clip(max=size - 1)


def sample_slots(replay: ReplayBuffer, key: Array, count: int, recency: ArrayLike) -> Array:
    """Samples `count` filled slots. `recency` above 1 favors newer transitions."""
    ranks = sample_recent_ranks(jax.random.uniform(key, (count,)), replay.size, recency)
    return (replay.head - replay.size + ranks) % len(replay.steps.reward)


def _gather_rows(columns: Any, slots: Array) -> Any:
    unchecked: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}
    return jax.tree.map(lambda column: column.at[slots].get(**unchecked), columns)


def gather_batch(replay: ReplayBuffer, slots: Array) -> Batch:
    """Returns the n-step transitions at `slots`."""
    steps, sums = replay.steps, _gather_rows(replay.sums, slots)
    observation, action = _gather_rows((steps.observation, steps.action), slots)
    next_observation = _gather_rows(steps.next_observation, sums.last)
    return Batch(observation, action, sums.reward, sums.discount, next_observation)
