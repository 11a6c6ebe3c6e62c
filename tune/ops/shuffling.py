"""Random permutations."""

import jax
import jax.numpy as jnp
from jax import Array

MAX_PACKED_BITS = 16


def sample_permutation(key: Array, count: int) -> Array:
    """Returns a random permutation of `range(count)`."""
    bits = count.bit_length()
    if bits > MAX_PACKED_BITS:
        return jax.random.permutation(key, count)
    # Each index is packed into the low bits of its sort key: a CPU sorts one array far faster than a pair.
    packed = jax.random.bits(key, (count,)) << bits | jnp.arange(count, dtype=jnp.uint32)
    return (jax.lax.sort(packed, is_stable=False) % (1 << bits)).astype(int)
