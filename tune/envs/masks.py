"""Action masks: reading them from an environment, and attaching them to its observations.

A flat mask has one flag for each value of each discrete entry of an action, concatenated in the order of the
action space. True means valid.
"""

from collections.abc import Callable, Mapping
from itertools import accumulate
from typing import Any

import gymnasium
import numpy as np
from gymnasium import Space, spaces
from gymnasium.vector.utils import concatenate, create_empty_array

from tune.envs.actions import get_action_shape, get_member, iterate_leaves, make_action_adapter
from tune.errors import InputError

MASK_KEY = "action_mask"
"""The key of a mask in `info` or in a Dict observation."""
MASK_METHOD = "action_masks"


class MaskedSpace(spaces.Tuple):
    """The observation space of an `ActionMaskWrapper`: the environment's own, then the flat mask's."""


class MaskLayout:
    """Flattens and validates the masks of `action_space`."""

    def __init__(self, action_space: Space) -> None:
        self._space, self.choices = action_space, get_action_shape(action_space).choices
        *self._offsets, self.size = accumulate(self.choices, initial=0)
        self._paths = [
            path for path, leaf in iterate_leaves(action_space) if not isinstance(leaf, spaces.Box)
        ]

    def list_parts(self, mask: Any) -> list[Any]:
        """Returns the arrays of a nested `mask`, in the order of the action space."""
        is_keyed = isinstance(mask, Mapping) or (isinstance(mask, tuple) and any(map(_is_mapping, mask)))
        return _list_arrays([get_member(mask, path) for path in self._paths] if is_keyed else mask)

    def flatten(self, mask: Any) -> np.ndarray:
        """Returns a flat boolean copy of `mask`, which may be nested by entry or like the action space."""
        try:
            parts = [np.asarray(part).ravel() for part in self.list_parts(mask)]
            flat = parts[0] if len(parts) == 1 else np.concatenate(parts)
        except LookupError, TypeError, ValueError:
            flat = np.zeros(0)
        if flat.size != self.size or not (flat.dtype == bool or ((flat == 0) | (flat == 1)).all()):
            raise InputError(
                f"An action mask for {self._space} must have {self.size} entries, each 1 (valid) or 0, "
                f"one for each value of each discrete entry of an action. Got {mask!r:.200}."
            )
        return flat.astype(bool)

    def find_empty_entry(self, mask: np.ndarray) -> int | None:
        """Returns the index of the first discrete entry that has no valid value in `mask`, or None."""
        is_allowed = np.logical_or.reduceat(mask, self._offsets).tolist()
        return None if all(is_allowed) else is_allowed.index(False)

    def check_not_empty(self, mask: np.ndarray, location: str) -> None:
        """Raises `InputError`, which names `location`, if the flat `mask` has no valid action."""
        if (entry := self.find_empty_entry(mask)) is not None:
            detail = f" for the discrete entry {entry}" if len(self.choices) > 1 else ""
            raise InputError(
                f"The action mask {location} has no valid action{detail}. "
                "Always allow one action, such as a no-op, or terminate the episode."
            )

    def sample_indices(self, mask: np.ndarray, rng: np.random.Generator) -> list[int]:
        """Returns a uniformly random valid index for each discrete entry."""
        return [int(rng.choice(np.flatnonzero(flags))) for flags in np.split(mask, self._offsets[1:])]


def _is_mapping(value: Any) -> bool:
    return isinstance(value, Mapping)


def _list_arrays(mask: Any) -> list[Any]:
    """Skips None, which Gymnasium uses as the mask of a Box."""
    if isinstance(mask, tuple | list) and not all(map(np.isscalar, mask[:1])):
        return [array for member in mask if member is not None for array in _list_arrays(member)]
    return [mask]


class MaskReader:
    """Reads the current mask of `env`: from `action_masks()`, else from `info`, else from the observation."""

    def __init__(self, env: gymnasium.Env) -> None:
        self.layout = MaskLayout(env.action_space)
        method = env.get_wrapper_attr(MASK_METHOD) if env.has_wrapper_attr(MASK_METHOD) else None
        self._call_method = method if callable(method) else None

    def find_mask(self, observation: Any, info: Any) -> np.ndarray | None:
        """Returns the flat mask, or None if there is none or no part of an action is discrete."""
        if not self.layout.size:
            return None
        if self._call_method:
            return self.layout.flatten(self._call_method())
        for source in info, observation:
            if isinstance(source, Mapping) and MASK_KEY in source:
                return self.layout.flatten(source[MASK_KEY])
        return None

    def read_mask(self, observation: Any, info: Any, step: int) -> np.ndarray:
        """Returns the mask after `step` steps of an episode. Raises `InputError` if it is absent or empty."""
        mask = self.find_mask(observation, info)
        if mask is None:
            raise InputError(
                f"There is no action mask at step {step} of an episode. "
                f"If the environment uses `info['{MASK_KEY}']`, both `reset` and `step` must return it."
            )
        self.layout.check_not_empty(mask, f"at step {step} of an episode")
        return mask


class ActionMaskWrapper(gymnasium.Wrapper):
    """Returns each observation as the pair (observation, flat mask). Apply it outside all other wrappers.

    No action follows an episode's last observation, so its mask may be absent or empty. It then allows all.
    """

    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env)
        self._reader, self._step_count = MaskReader(env), 0
        self._full_mask = np.ones(self._reader.layout.size, bool)
        self.observation_space = MaskedSpace(
            (env.observation_space, spaces.MultiBinary(len(self._full_mask)))
        )

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        observation, info = self.env.reset(seed=seed, options=options)
        self._step_count = 0
        return (observation, self._reader.read_mask(observation, info, 0)), info

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._step_count += 1
        if terminated:
            mask = self._full_mask
        elif truncated:
            mask = self._read_final_mask(observation, info)
        else:
            mask = self._reader.read_mask(observation, info, self._step_count)
        return (observation, mask), reward, terminated, truncated, info

    def _read_final_mask(self, observation: Any, info: Any) -> np.ndarray:
        """Returns the mask after a truncation, from which Q-learning bootstraps."""
        try:
            return self._reader.read_mask(observation, info, self._step_count)
        except InputError, LookupError:  # `action_masks` may index data that ends with the episode.
            return self._full_mask


def split_observation(env: gymnasium.Env, observation: Any) -> tuple[Any, np.ndarray | None]:
    """Returns the raw observation and its mask, which is None unless `env` has an `ActionMaskWrapper`."""
    return observation if isinstance(env.observation_space, MaskedSpace) else (observation, None)


def detect_action_mask(env: gymnasium.Env, observation: Any, info: Any) -> bool:
    """Returns whether `env`, which has just returned `observation` and `info`, provides an action mask."""
    return MaskReader(env).find_mask(observation, info) is not None


def make_mask_check(env: gymnasium.Env, observation: Any, info: Any) -> Callable[[Any, Any, int], None]:
    """Returns `check(observation, info, step)`, given the result of `env.reset`.

    `check` raises `InputError` if a step's mask is empty, or if only one of `reset` and `step` has a mask.
    """
    reader = MaskReader(env)
    has_mask = reader.find_mask(observation, info) is not None

    def check_mask(observation: Any, info: Any, step: int) -> None:
        if has_mask:
            reader.read_mask(observation, info, step)
        elif reader.find_mask(observation, info) is not None:
            raise InputError(f"`step` returns `info['{MASK_KEY}']`, so `reset` must return it too.")

    return check_mask


def sample_valid_action(env: gymnasium.Env, observation: Any, info: Any, step: int = 0) -> Any:
    """Like `env.action_space.sample()`, but respects the action mask if `env` provides one.

    Args:
        env: An environment without an `ActionMaskWrapper`.
        observation: The observation from the last call to `reset` or `step`.
        info: The `info` from that call.
        step: The number of steps since `reset`, for the error about an empty mask.
    """
    reader = MaskReader(env)
    if (mask := reader.find_mask(observation, info)) is not None:
        reader.layout.check_not_empty(mask, f"at step {step} of an episode")
    return sample_action(env.action_space, mask)


def sample_action(space: Space, mask: np.ndarray | None) -> Any:
    """Like `space.sample()`, but each discrete entry is uniform over its valid values in the flat `mask`."""
    action = space.sample()
    if mask is None:
        return action
    adapter, indices = make_action_adapter(space), MaskLayout(space).sample_indices(mask, space.np_random)
    empty_batch: Any = create_empty_array(space)
    flat = adapter.to_agent_actions(concatenate(space, [action], empty_batch))
    flat[0, -len(indices) :] = indices
    return adapter.to_env_actions(flat)[0]
