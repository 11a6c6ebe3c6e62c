"""Prioritized sampling (Schaul et al., 2016) from a sum tree whose large fan-out keeps it shallow."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from tune.spec.stored_keys import declare_stored_keys

FAN_OUT = 16


@declare_stored_keys("levels", "highest")
class SumTree(NamedTuple):
    """The priority of each replay buffer slot, and their partial sums."""

    levels: tuple[Array, ...]
    """From the root's children down to the slots. Each is [node, child]."""
    max_priority: Array
    """The maximum priority so far, which is assigned to new transitions."""


def create_tree(capacity: int) -> SumTree:
    """Returns a tree of zero priorities for `capacity` slots."""
    nodes = [-(-capacity // FAN_OUT)]
    while nodes[0] > 1:
        nodes.insert(0, -(-nodes[0] // FAN_OUT))
    return SumTree(tuple(jnp.zeros((count, FAN_OUT)) for count in nodes), jnp.ones(()))


def set_priorities(tree: SumTree, slots: Array, values: Array) -> SumTree:
    """Returns `tree` with the priorities of `slots` set to `values`."""
    max_priority = jnp.maximum(tree.max_priority, values.max())
    levels: list[Array] = []
    for level in reversed(tree.levels):
        slots, children = jnp.divmod(slots, FAN_OUT)
        levels.insert(0, level.at[slots, children].set(values))
        # Recomputed rather than incremented, so that rounding errors do not accumulate.
        values = levels[0][slots].sum(1)
    return SumTree(tuple(levels), max_priority)


def sample_slots(tree: SumTree, key: Array, count: int) -> tuple[Array, Array]:
    """Samples `count` slots in proportion to priority. Returns them and their priorities.

    A separate sample at each level keeps full precision, and cannot select an empty slot.
    """
    nodes = jnp.zeros(count, int)
    for level, uniform in zip(tree.levels, jax.random.uniform(key, (len(tree.levels), count)), strict=True):
        children = level[nodes]
        cumulative = children @ jnp.triu(jnp.ones((FAN_OUT, FAN_OUT)))
        is_past = cumulative >= uniform[:, None] * cumulative[:, -1:]
        nodes = nodes * FAN_OUT + jnp.argmax(is_past & (children > 0), axis=1)
    return nodes, tree.levels[-1].ravel()[nodes]
