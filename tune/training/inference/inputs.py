"""Validation and conversion of the observations and action masks that a user passes to a loaded policy."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from jax import Array

from tune.envs.actions import build_structure, get_member
from tune.envs.masks import MaskLayout
from tune.envs.spaces import ObservationMember, SpaceAdapter, get_image_layout, needs_scaling, scale_image
from tune.errors import InputError


def to_agent_batch(adapter: SpaceAdapter, observation: Any) -> tuple[dict[str, np.ndarray], bool]:
    """Converts one raw observation or a batch. Returns the agent's batch, and whether the input was one."""
    try:
        if isinstance(adapter.observation_space, spaces.Dict) and isinstance(observation, list):
            rows = observation
            observation = build_structure(adapter.observation_space, lambda path: _stack_rows(rows, path))
        arrays = [np.asarray(get_member(observation, member.path)) for member in adapter.members]
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"`observation` must be nested like {adapter.observation_space}, but reading it raised {error!r}."
        ) from None
    is_batch = arrays[0].ndim > 0 and arrays[0].shape[1:] == adapter.members[0].space.shape
    batch_shape = arrays[0].shape[:1] if is_batch else ()
    for index, (array, member) in enumerate(zip(arrays, adapter.members, strict=True)):
        expected = (*batch_shape, *member.space.shape)
        # One vector may have any shape with the same size, as it may during training.
        is_reshapable = not (is_batch or member.field.is_image) and array.size == np.prod(expected)
        if not (array.shape == expected or is_reshapable) or not array.size:
            raise InputError(
                f"`{member.field.name}` must have the shape {member.space.shape}, or a leading batch axis of "
                f"the same nonzero length in every field. Got the shape {array.shape}."
            )
        arrays[index] = array.reshape(-1, *member.space.shape)
    leaves = {member.path: array for member, array in zip(adapter.members, arrays, strict=True)}
    batch = adapter.to_agent_observations(build_structure(adapter.observation_space, leaves.__getitem__))
    return adapter.scale_images(batch), is_batch


def _stack_rows(rows: list[Any], path: tuple[Any, ...]) -> list[Any]:
    return [get_member(row, path) for row in rows]


def to_mask_batch(layout: MaskLayout, mask: Any, row_count: int | None) -> np.ndarray:
    """Returns validated flat masks, [row, flag]. `row_count` is None if `mask` belongs to one observation."""
    if not layout.size:
        raise InputError("`action_mask` applies to discrete actions, but this policy's are continuous.")
    rows = [mask] if row_count is None else _split_rows(layout, mask, row_count)
    masks = np.array([layout.flatten(row) for row in rows])
    for index, row in enumerate(masks):
        layout.check_not_empty(row, "passed to the policy" if row_count is None else f"in row {index}")
    return masks


def _split_rows(layout: MaskLayout, mask: Any, row_count: int) -> Any:
    """`mask` is a sequence of masks, or is nested with a leading axis in each array."""
    with suppress(LookupError, TypeError, ValueError):
        if not isinstance(mask, Mapping) and len(mask) == row_count:
            with suppress(InputError):
                return [layout.flatten(row) for row in mask]
        if len(rows := list(zip(*layout.list_parts(mask), strict=True))) == row_count:
            return rows
    raise InputError(
        f"`action_mask` must have {row_count} rows, one for each observation. Got {mask!r:.200}."
    )


def trace_mask_batch(layout: MaskLayout, mask: Any) -> Array:
    """Flattens a batch of masks with JAX operations, and without validation."""
    return jnp.concatenate(
        [jax.lax.collapse(jnp.asarray(part), 1) != 0 for part in layout.list_parts(mask)], -1
    )


def trace_agent_batch(adapter: SpaceAdapter, observation: Any) -> dict[str, Array]:
    """Converts a batch of raw observations with JAX operations, and without validation."""
    return {
        member.field.name: _trace_field(member, jnp.asarray(get_member(observation, member.path)))
        for member in adapter.members
    }


def _trace_field(member: ObservationMember, rows: Array) -> Array:
    space, shape = member.space, (-1, *member.field.shape)
    if member.field.is_image and (layout := get_image_layout(space.shape)):
        images = rows.transpose(0, *(axis + 1 for axis in layout.axes)).reshape(shape)
        if needs_scaling(space):
            return scale_image(member.convert(space.low), member.convert(space.high), images, jnp)
        return images.astype(jnp.uint8)
    if isinstance(space, spaces.Box | spaces.MultiBinary):
        return rows.reshape(shape).astype(jnp.float32)
    counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
    values = [start + np.arange(count) for start, count in zip(np.ravel(space.start), counts, strict=True)]
    entries = rows.reshape(-1, len(counts))
    one_hots = [entries[:, index : index + 1] == row for index, row in enumerate(values)]
    return jnp.concatenate(one_hots, axis=-1).astype(jnp.float32)
