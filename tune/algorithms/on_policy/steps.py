"""The input of the on-policy losses, and functions that split and subsample it."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from tune.envs.spaces import Observation
from tune.networks.sequences import reset_recurrent_state
from tune.spec.stored_keys import declare_stored_keys


@declare_stored_keys(
    "observation",
    "ended",
    "memory",
    "action",
    "outputs",
    "log_prob",
    "critic_memory",
    "advantage",
    "target",
    "weight",
    "support",
)
class Steps(NamedTuple):
    """Every array starts with the axes [time, row]. The fields are filled in from top to bottom."""

    observation: Observation
    done: Array
    recurrent_state: Array
    """The policy's state before each step. A network reads the first and recomputes the rest."""
    action: Any = None
    outputs: Any = None
    """The outputs of the behavior policy."""
    log_prob: Any = None
    critic_state: Any = None
    advantage: Any = None
    target: Any = None
    """The critic's regression target."""
    weight: Any = None
    """The weight of each step in a loss, or None for uniform weights."""
    support: Any = None
    """In meta-learning, the steps that the policy adapted on before it took these."""

    def mean(self, values: Array) -> Array:
        return jnp.mean(values if self.weight is None else self.weight * values)

    def split_sequences(self, length: int) -> Steps:
        """Splits each row into sequences of `length` steps, which become separate rows."""

        def split_array(x: Array) -> Array:
            count, rest = len(x) // length, x.shape[2:]
            chunks = x.reshape(count, length, *x.shape[1:]).swapaxes(0, 1)
            return chunks.reshape(length, count * x.shape[1], *rest)

        return jax.tree.map(split_array, self)

    def select_rows(self, indices: Array) -> Steps:
        return jax.tree.map(lambda x: jnp.take(x, indices, axis=1, mode="clip"), self)

    def subsample_steps(self, factor: int) -> Steps:
        """Keeps 1 / `factor` of the steps: strided, or a contiguous prefix for a recurrent policy."""
        is_recurrent = self.recurrent_state.shape[-1] > 0
        index = slice(-(-len(self.done) // factor)) if is_recurrent else slice(None, None, factor)
        return jax.tree.map(lambda x: x[index], self)


def shift_recurrent_state(initial: Array, after: Array, done: Array) -> Array:
    """Returns the state before each step, from the `initial` state and the state `after` each step."""
    return jnp.concatenate([initial[None], reset_recurrent_state(after, done)[:-1]])
