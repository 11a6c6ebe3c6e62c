"""Array functions for action masks. A flat mask has `sum(choices)` flags along its last axis."""

from itertools import accumulate, pairwise

import jax.numpy as jnp
from jax import Array


def pad_mask(mask: Array, choices: tuple[int, ...]) -> Array:
    """Reshapes a flat mask to [..., entry, max(choices)], padded with False."""
    width, leading = max(choices), mask.shape[:-1]
    if min(choices) == width:
        return mask.reshape(*leading, len(choices), width)
    ranges, no_padding = pairwise(accumulate(choices, initial=0)), [(0, 0)] * len(leading)
    rows = [jnp.pad(mask[..., start:end], [*no_padding, (0, width - end + start)]) for start, end in ranges]
    return jnp.stack(rows, axis=-2)


def mask_scores(scores: Array, mask: Array | None) -> Array:
    """Returns `scores` with negative infinity for each invalid action, or unchanged if `mask` is None."""
    return scores if mask is None else jnp.where(mask, scores, -jnp.inf)


def select_valid_indices(uniform: Array, mask: Array) -> Array:
    """Maps samples from [0, 1) to uniformly distributed valid indices of the last axis of `mask`."""
    ranks = jnp.cumsum(mask, axis=-1)
    return (ranks > uniform[..., None] * ranks[..., -1:]).argmax(-1)


def replace_invalid_entries(action: Array, mask: Array, choices: tuple[int, ...]) -> Array:
    """Replaces each invalid discrete entry of `action` with that entry's first valid index."""
    continuous, indices = jnp.split(action, [action.shape[-1] - len(choices)], axis=-1)
    is_selected = indices[..., None] == jnp.arange(max(choices))
    indices = jnp.where(pad_mask(mask, choices), 1 + is_selected, 0).argmax(-1)
    return jnp.concatenate([continuous, indices.astype(action.dtype)], axis=-1)
