"""Conversion between Gymnasium's spaces and the arrays that agents use.

An observation is a dict of arrays: images as bytes from 0 to 255, channels last, and all else as flat floats.
An action is a flat vector: see `tune.envs.actions`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces

from tune.envs.actions import SUPPORTED_SPACES, get_member, iterate_leaves, make_action_adapter, validate_rows
from tune.envs.masks import MaskedSpace
from tune.errors import InputError
from tune.spec.environments import ActionKind

if TYPE_CHECKING:
    from jax import Array

type Observation = dict[str, Array]

DEFAULT_FIELD = "observation"
"""The name of the only field of an observation that is not a Dict."""
MASK_FIELD = "tune:action_mask"
"""The key of the flat action mask in an agent's observation, if the environment has one."""
MAX_VECTOR_SIZE = 1_000_000
MIN_IMAGE_SIZE = 8


@dataclass(frozen=True)
class ObservationField:
    """The name and shape of one array of an observation."""

    name: str
    shape: tuple[int, ...]

    @property
    def is_image(self) -> bool:
        return len(self.shape) == 3

    @property
    def dtype(self) -> type:
        return np.uint8 if self.is_image else np.float32


@dataclass(frozen=True)
class Spaces:
    """The observation and action shapes of an environment: all that an agent's compiled code depends on.

    Attributes:
        fields: The arrays of an observation that are inputs of a network.
        action_kind: The name of the Gymnasium action space's class. A Dict or Tuple has the kind of its
            concatenated members, which is "Mixed" if some are continuous and some discrete.
        action_size: The number of entries of an action.

    Example:
        CartPole's spaces are `Spaces((ObservationField("observation", (4,)),), "Discrete", 1, (2,))`.
    """

    fields: tuple[ObservationField, ...]
    action_kind: ActionKind
    action_size: int
    choices: tuple[int, ...] = ()
    """The number of values of each discrete entry of an action. Discrete entries follow continuous ones."""
    is_masked: bool = False
    """Whether an observation also has the boolean `MASK_FIELD`, with `sum(choices)` flags."""

    @property
    def action_dtype(self) -> type:
        return np.float32 if self.action_kind in ("Box", "Mixed") else np.int32

    @property
    def observation_bytes(self) -> int:
        mask_bytes = sum(self.choices) if self.is_masked else 0
        return mask_bytes + sum(prod(field.shape) * np.dtype(field.dtype).itemsize for field in self.fields)

    def __str__(self) -> str:
        fields = ", ".join(f"{field.name} {field.shape}" for field in self.fields)
        return f"{fields} with {self.action_kind} actions {self.choices or (self.action_size,)}"

    def make_zero_observation(self, *batch: int, zeros: Callable[..., Any] = np.zeros) -> dict[str, Any]:
        """Returns an observation of zeros with the leading axes `batch`, allocated by `zeros`."""
        observation = {field.name: zeros((*batch, *field.shape), field.dtype) for field in self.fields}
        if self.is_masked:
            observation[MASK_FIELD] = zeros((*batch, sum(self.choices)), bool)
        return observation


def remove_action_mask(observation: Observation) -> Observation:
    """Returns the fields of `observation` that are inputs of a network."""
    return {name: array for name, array in observation.items() if name != MASK_FIELD}


class SpaceAdapter:
    """Converts one environment's observations and actions to and from the agent's representation."""

    def __init__(self, observation_space: Space, action_space: Space) -> None:
        is_masked = isinstance(observation_space, MaskedSpace)
        if isinstance(observation_space, MaskedSpace):
            observation_space = observation_space[0]
        self.members = members = _list_members(observation_space)
        if not members:
            raise InputError(f"The observation space {observation_space} is empty.")
        self._scalers: dict[str, FieldReader] = {}
        self.readers: dict[str, FieldReader] = {}
        for field, path, space, convert in members:
            read = partial(_read_field, path, convert) if path else convert
            if isinstance(space, spaces.Box) and needs_scaling(space):
                self._scalers[field.name] = partial(scale_image, convert(space.low), convert(space.high))
                read = partial(_read_scaled, read, self._scalers[field.name])
            self.readers[field.name] = read
        self.observation_space, self.action_space = observation_space, action_space
        self.actions = actions = make_action_adapter(action_space)
        self.to_agent_actions, self.to_env_actions = actions.to_agent_actions, actions.to_env_actions
        self.spaces = Spaces(tuple(member.field for member in members), *actions.shape, is_masked)
        self.bounded = actions.is_bounded

    def write_observation(self, observation: Any, batch: dict[str, np.ndarray], index: Any) -> None:
        """Converts `observation` and stores it in row `index` of `batch`."""
        if self.spaces.is_masked:
            observation, batch[MASK_FIELD][index] = observation
        for name, read in self.readers.items():
            batch[name][index] = read(observation)

    def scale_images(self, observations: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Scales the images of a batch from `to_agent_observations`, as `write_observation` does."""
        scaled = {name: np.array([*map(scale, observations[name])]) for name, scale in self._scalers.items()}
        return observations | scaled

    def to_agent_observations(self, recorded: Any) -> dict[str, np.ndarray]:
        """Converts a batch, in which each Dict or Tuple member has a row per step. Images stay unscaled."""
        fields: dict[str, np.ndarray] = {}
        for field, path, space, convert in self.members:
            rows = validate_rows(_read_field(path, np.asarray, recorded), space, "observation")
            if isinstance(space, spaces.Box) and not field.is_image:
                fields[field.name] = rows.reshape(-1, *field.shape).astype(field.dtype)
            else:
                fields[field.name] = np.array(list(map(convert, rows)), field.dtype)
        return fields


def needs_scaling(space: spaces.Box) -> bool:
    """Returns whether `space` is an image with bounds other than 0 and 255."""
    is_image = space.dtype == np.uint8 and get_image_layout(space.shape) is not None
    return is_image and bool((space.low != 0).any() or (space.high != 255).any())


def scale_image(low: np.ndarray, high: np.ndarray, image: Any, xp: Any = np) -> Any:
    """Maps `low` to 0 and `high` to 255. `xp` is `numpy` or `jax.numpy`."""
    offset = xp.clip(image, low, high).astype(np.float32) - low
    return xp.rint(offset * 255 / np.maximum(high - low, 1)).astype(np.uint8)


def _read_scaled(read: FieldReader, scale: FieldReader, observation: Any) -> np.ndarray:
    return scale(read(observation))


def widen_image_bounds(space: Space) -> Space:
    """Returns `space` with the bounds 0 and 255 for every image, so that none is scaled."""
    match space:
        case spaces.Dict():
            return spaces.Dict([(key, widen_image_bounds(member)) for key, member in space.items()])
        case spaces.Tuple():
            return spaces.Tuple(map(widen_image_bounds, space))
        case spaces.Box() if needs_scaling(space):
            return spaces.Box(0, 255, space.shape, np.uint8)
    return space


type FieldReader = Callable[[Any], Any]
type _Converter = tuple[tuple[int, ...], FieldReader]
"""The shape of a field, and the function that produces it from a member of its space."""


class ObservationMember(NamedTuple):
    """One array of an observation."""

    field: ObservationField
    path: tuple[Any, ...]
    space: Any
    convert: FieldReader


def _list_members(space: Space) -> list[ObservationMember]:
    members = []
    for path, leaf in iterate_leaves(space):
        shape, convert = _make_converter(leaf)
        field = ObservationField("/".join(map(str, path)) or DEFAULT_FIELD, shape)
        members.append(ObservationMember(field, path, leaf, convert))
    return members


def _read_field(path: tuple[Any, ...], convert: FieldReader, observation: Any) -> np.ndarray:
    return convert(get_member(observation, path))


def _make_converter(space: Space) -> _Converter:
    if not isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        raise InputError(f"The observation space {space} is not supported: use {SUPPORTED_SPACES}.")
    is_bytes = space.dtype == np.uint8
    if isinstance(space, spaces.Box) and is_bytes and (layout := get_image_layout(space.shape)):
        return layout.shape, layout.convert_image
    size = spaces.flatdim(space)
    if size > MAX_VECTOR_SIZE:
        raise InputError(f"The observation space {space} has {size:,} entries (max {MAX_VECTOR_SIZE:,}).")
    if isinstance(space, spaces.Box):
        flatten: Any = np.asarray if len(space.shape) == 1 else np.ravel
        return (size,), flatten
    return (size,), partial(spaces.flatten, space)


class ImageLayout(NamedTuple):
    """The permutation `axes` of a raw image, and the channels-last `shape` into which it is then reshaped."""

    shape: tuple[int, ...]
    axes: tuple[int, ...]

    def convert_image(self, image: Any) -> np.ndarray:
        return np.asarray(image).transpose(self.axes).reshape(self.shape)


def get_image_layout(shape: tuple[int, ...]) -> ImageLayout | None:
    """A frame's channels are the shorter of its first and last axis. Stacked frames become channels."""
    axes: tuple[int, ...]
    if len(shape) == 2:
        axes = 0, 1
    elif len(shape) == 3:
        axes = (1, 2, 0) if shape[0] < shape[2] else (0, 1, 2)
    elif len(shape) == 4:
        axes = (2, 3, 0, 1) if shape[1] < shape[3] else (1, 2, 0, 3)
    else:
        return None
    height, width, *channels = (shape[axis] for axis in axes)
    return (
        ImageLayout((height, width, prod(channels)), axes) if min(height, width) >= MIN_IMAGE_SIZE else None
    )
