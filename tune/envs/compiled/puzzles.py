"""Two diagnostic environments: one requires recurrent state, and one has image observations."""

import jax
import jax.numpy as jnp
from jax import Array

from tune.envs.compiled.interface import JaxEnv, make_discrete_spaces
from tune.envs.spaces import DEFAULT_FIELD, Observation

CUES, DELAY = 2, 5
SIDE = 10


def recall() -> JaxEnv:
    """The first observation shows a cue. `DELAY` steps later, the matching action earns 1, any other -1.

    Without recurrent state the expected return is 0.
    """

    def reset(key: Array) -> tuple[Array, Array]:
        return jax.random.randint(key, (), 0, CUES), jnp.int32(0)

    def step(state: tuple[Array, Array], action: Array, key: Array) -> tuple[tuple, Array, Array]:
        cue, time = state
        is_query = time == DELAY
        return (cue, time + 1), jnp.float32(is_query) * jnp.where(action[0] == cue, 1, -1), is_query

    def observe(state: tuple[Array, Array]) -> Observation:
        cue, time = state
        return {
            DEFAULT_FIELD: jnp.float32(jnp.append((jnp.arange(CUES) == cue) & (time == 0), time == DELAY))
        }

    return JaxEnv(make_discrete_spaces((CUES + 1,), CUES), DELAY + 1, reset, step, observe)


def catch() -> JaxEnv:
    """A ball falls a row a step onto a paddle that moves left, stays or moves right: 1 if caught, else -1."""
    floor = SIDE - 1

    def reset(key: Array) -> tuple[Array, Array, Array]:
        return jnp.int32(0), jax.random.randint(key, (), 0, SIDE), jnp.int32(SIDE // 2)

    def step(state: tuple[Array, Array, Array], action: Array, key: Array) -> tuple[tuple, Array, Array]:
        row, column, paddle = state
        row, paddle = row + 1, (paddle + action[0] - 1).clip(0, SIDE - 1)
        landed = row == floor
        return (row, column, paddle), jnp.float32(landed) * jnp.where(paddle == column, 1, -1), landed

    def observe(state: tuple[Array, Array, Array]) -> Observation:
        row, column, paddle = state
        # A zero border, since a convolution without padding can miss the last row and column.
        rows, columns = jnp.indices((SIDE + 2, SIDE + 2, 1))[:2] - 1
        mask = ((rows == row) & (columns == column)) | ((rows == floor) & (columns == paddle))
        return {DEFAULT_FIELD: jnp.uint8(mask) * 255}

    return JaxEnv(make_discrete_spaces((SIDE + 2, SIDE + 2, 1), 3), floor, reset, step, observe)
