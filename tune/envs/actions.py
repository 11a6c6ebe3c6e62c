"""Conversion between Gymnasium's action spaces and the flat action vectors that agents use.

A vector has the continuous entries first, each from -1 to 1, then the discrete entries as indices from 0.
"""

from collections.abc import Callable, Iterator
from itertools import accumulate, pairwise
from math import prod
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces

from tune.errors import InputError
from tune.spec.environments import ActionKind

type MemberPath = tuple[Any, ...]
"""The keys and indices that lead to a member of nested Dict and Tuple spaces."""

SUPPORTED_SPACES = "Box, Discrete, MultiDiscrete, MultiBinary, or a Dict or Tuple of them"


class ActionShape(NamedTuple):
    """The fields of `Spaces` that describe an action."""

    kind: ActionKind
    size: int
    choices: tuple[int, ...]


def iterate_leaves(space: Space, path: MemberPath = ()) -> Iterator[tuple[MemberPath, Any]]:
    """Yields the path and the space of each member of `space` that is neither a Dict nor a Tuple."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, member in space.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces):
            yield from iterate_leaves(member, (*path, key))
    else:
        yield path, space


def get_member(value: Any, path: MemberPath) -> Any:
    """Returns the member of the nested `value` at `path`."""
    for key in path:
        value = value[key]
    return value


def build_structure(space: Space, get_leaf: Callable[[MemberPath], Any], path: MemberPath = ()) -> Any:
    """Returns dicts and tuples that are nested like `space`, with `get_leaf(path)` at each leaf."""
    if isinstance(space, spaces.Dict):
        return {key: build_structure(member, get_leaf, (*path, key)) for key, member in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(build_structure(member, get_leaf, (*path, index)) for index, member in enumerate(space))
    return get_leaf(path)


def validate_rows(rows: np.ndarray, space: Any, role: str) -> np.ndarray:
    """Returns `rows`, or raises `InputError` unless each fits `space`. A Box's bounds are not checked."""
    if rows.shape[1:] != space.shape or rows.dtype.kind not in "fiub":
        raise InputError(f"The {role}s, of shape {rows.shape[1:]} and type {rows.dtype}, do not fit {space}.")
    if isinstance(space, spaces.Box):
        return rows
    indices = rows - getattr(space, "start", 0)
    choices = 2 if isinstance(space, spaces.MultiBinary) else getattr(space, "nvec", getattr(space, "n", 0))
    if not ((indices >= 0) & (indices < choices) & (indices == indices.round())).all():
        raise InputError(f"`{role}s` contains an {role} that is not in {space}.")
    return rows.astype(space.dtype)


def get_action_shape(space: Space) -> ActionShape:
    """Returns the flat shape of the actions of `space`, or raises `InputError` if it is unsupported."""
    match space:
        case spaces.Box():
            return ActionShape("Box", space.low.size, ())
        case spaces.Discrete():
            return ActionShape("Discrete", 1, (int(space.n),))
        case spaces.MultiDiscrete():
            return ActionShape("MultiDiscrete", space.nvec.size, tuple(space.nvec.ravel().tolist()))
        case spaces.MultiBinary():
            return ActionShape("MultiBinary", prod(space.shape), (2,) * prod(space.shape))
        case spaces.Dict() | spaces.Tuple():
            return _merge_shapes(space, [get_action_shape(leaf) for _, leaf in iterate_leaves(space)])
    raise InputError(f"The action space {space} is not supported: use one of {SUPPORTED_SPACES}.")


def _merge_shapes(space: Space, shapes: list[ActionShape]) -> ActionShape:
    if not shapes:
        raise InputError(f"The action space {space} is empty.")
    size, choices = sum(shape.size for shape in shapes), sum((shape.choices for shape in shapes), ())
    if len(choices) == size:
        return ActionShape("Discrete" if size == 1 else "MultiDiscrete", size, choices)
    return ActionShape("Mixed" if choices else "Box", size, choices)


class ArrayActionAdapter:
    """Converts the actions of a Box, Discrete, MultiDiscrete or MultiBinary space."""

    def __init__(self, space: Any) -> None:
        self.space, self.shape = space, get_action_shape(space)
        self.is_bounded = not isinstance(space, spaces.Box) or space.is_bounded()
        self._is_unscaled = False
        if isinstance(space, spaces.Box):
            low, high = (bound.astype(np.float64).ravel() for bound in (space.low, space.high))
            self._low, self._high, finite = low, high, np.isfinite(low) & np.isfinite(high)
            is_float_vector = space.dtype == np.float32 and len(space.shape) == 1
            self._is_unscaled = is_float_vector and bool((low == -1).all() and (high == 1).all())
            # An entry with an infinite bound is not scaled.
            low, high = np.where(finite, low, -1), np.where(finite, high, 1)
            self._middle, self._half_range = low / 2 + high / 2, high / 2 - low / 2
        else:
            self._start = np.ravel(getattr(space, "start", 0))

    def to_agent_actions(self, recorded: Any) -> np.ndarray:
        """The inverse of `to_env_actions`. Continuous actions are clipped to their bounds."""
        actions = validate_rows(np.asarray(recorded), self.space, "action").reshape(-1, self.shape.size)
        if self.shape.choices:
            return (actions - self._start).astype(np.int32)
        if not (np.abs(actions) <= np.finfo(np.float32).max).all():
            raise InputError("`actions` contains a NaN or infinite action.")
        shifted = np.clip(actions, self._low, self._high) - self._middle
        return (shifted / np.where(self._half_range > 0, self._half_range, 1)).astype(np.float32)

    def to_env_batch(self, actions: Any, xp: Any = np) -> Any:
        """Converts agent actions to one array with a row for each. `xp` is `numpy` or `jax.numpy`."""
        if self._is_unscaled:
            return xp.minimum(xp.maximum(actions, -1), 1)
        dtype = self.space.dtype
        if self.shape.choices:
            actions = actions + self._start
        else:
            actions = xp.minimum(xp.maximum(self._middle + self._half_range * actions, self._low), self._high)
            actions = actions if dtype.kind == "f" else actions.round()
        if xp is not np:  # JAX computes with 32 bits.
            dtype = np.float32 if dtype.kind == "f" else np.int32
        return actions.astype(dtype).reshape(-1, *self.space.shape)

    def to_env_actions(self, actions: np.ndarray) -> Any:
        """Converts agent actions to a sequence of valid members of the space."""
        if self.shape.kind == "Discrete":
            return (actions[:, 0].astype(np.int64) + self.space.start).tolist()
        return self.to_env_batch(actions)


class CompositeActionAdapter:
    """Has the interface of `ArrayActionAdapter` for a Dict or Tuple space."""

    def __init__(self, space: Space) -> None:
        self.space, self.shape = space, get_action_shape(space)
        members = [(path, ArrayActionAdapter(leaf)) for path, leaf in iterate_leaves(space)]
        members.sort(key=lambda member: bool(member[1].shape.choices))
        ranges = pairwise(accumulate((adapter.shape.size for _, adapter in members), initial=0))
        self._members = [(*member, slice(*ends)) for member, ends in zip(members, ranges, strict=True)]
        self.is_bounded = all(adapter.is_bounded for _, adapter in members)

    def to_agent_actions(self, recorded: Any) -> np.ndarray:
        columns = [adapter.to_agent_actions(get_member(recorded, path)) for path, adapter, _ in self._members]
        is_discrete = len(self.shape.choices) == self.shape.size
        return np.concatenate(columns, axis=1, dtype=np.int32 if is_discrete else np.float32)

    def to_env_batch(self, actions: Any, xp: Any = np) -> Any:
        leaves = {path: adapter.to_env_batch(actions[:, span], xp) for path, adapter, span in self._members}
        return build_structure(self.space, leaves.__getitem__)

    def to_env_actions(self, actions: np.ndarray) -> Any:
        paths = [path for path, _, _ in self._members]
        columns = (adapter.to_env_actions(actions[:, span]) for _, adapter, span in self._members)
        rows = (dict(zip(paths, row, strict=True)) for row in zip(*columns, strict=True))
        return [build_structure(self.space, row.__getitem__) for row in rows]


def make_action_adapter(space: Space) -> ArrayActionAdapter | CompositeActionAdapter:
    """Returns the adapter of the action space `space`."""
    is_composite = isinstance(space, spaces.Dict | spaces.Tuple)
    return CompositeActionAdapter(space) if is_composite else ArrayActionAdapter(space)
