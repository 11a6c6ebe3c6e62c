"""Discounted sums along time, the first axis. No sum crosses an episode boundary."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike


def compute_reward_to_go(reward: Array, done: Array, gamma: ArrayLike) -> Array:
    """Sums discounted rewards from each step to the end of its episode or of the array."""

    def accumulate(carry: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
        total = row[0] + row[1] * carry
        return total, total

    rows = reward, jnp.where(done, 0.0, gamma)
    return jax.lax.scan(accumulate, jnp.zeros_like(reward[0]), rows, reverse=True)[1]


def compute_running_return(reward: Array, done: Array, gamma: ArrayLike, carry: Array) -> tuple[Array, Array]:
    """Returns the next `carry`, and the discounted sum of each episode up to and including each step."""

    def accumulate(previous: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
        total = row[0] + gamma * previous
        return jnp.where(row[1], 0, total), total

    return jax.lax.scan(accumulate, carry, (reward, done))


def compute_gae(
    reward: Array, value: Array, next_value: Array, terminated: Array, done: Array, gamma: float, lam: float
) -> Array:
    """Computes generalized advantage estimates (Schulman et al., 2016), bootstrapping at truncation.

    `lam` is GAE's lambda.
    """
    td_error = reward + gamma * jnp.where(terminated, 0, next_value) - value
    return compute_reward_to_go(td_error, done, gamma * lam)
