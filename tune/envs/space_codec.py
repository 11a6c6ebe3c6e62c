"""Serializes Gymnasium's spaces, so that a saved policy can be used without building its environment."""

from typing import Any

import numpy as np
from gymnasium import Space, spaces

from tune.envs.masks import MaskedSpace
from tune.envs.spaces import needs_scaling


def encode_space(space: Space, bounds: bool) -> dict[str, Any]:
    """Returns `space` as JSON data.

    Without `bounds`, a Box has the placeholder bounds 0 and 1, unless it is an image that needs scaling.
    """
    match space:
        case spaces.Dict():
            return {"Dict": [[key, encode_space(member, bounds)] for key, member in space.items()]}
        case MaskedSpace():
            return {"Masked": [encode_space(member, bounds) for member in space]}
        case spaces.Tuple():
            return {"Tuple": [encode_space(member, bounds) for member in space]}
        case spaces.Discrete():
            return {"Discrete": [int(space.n), int(space.start), str(space.dtype)]}
        case spaces.MultiDiscrete():
            return {"MultiDiscrete": [space.nvec.tolist(), space.start.tolist(), str(space.dtype)]}
        case spaces.MultiBinary():
            return {"MultiBinary": np.asarray(space.n).tolist()}
    assert isinstance(space, spaces.Box)
    if not bounds and needs_scaling(space):
        return {"Image": [_encode_bound(space.low), _encode_bound(space.high), list(space.shape)]}
    low, high = (space.low.tolist(), space.high.tolist()) if bounds else (0, 1)
    return {"Box": [low, high, list(space.shape), str(space.dtype)]}


def _encode_bound(bound: np.ndarray) -> Any:
    return bound.item(0) if bound.min() == bound.max() else bound.tolist()


def decode_space(description: dict[str, Any]) -> Space:
    """The inverse of `encode_space`."""
    match description:
        case {"Dict": members}:
            return spaces.Dict([(key, decode_space(member)) for key, member in members])
        case {"Masked": members}:
            return MaskedSpace(map(decode_space, members))
        case {"Tuple": members}:
            return spaces.Tuple(map(decode_space, members))
        case {"Discrete": [n, start, dtype]}:
            return spaces.Discrete(n, start=start, dtype=dtype)
        case {"MultiDiscrete": [nvec, start, dtype]}:
            return spaces.MultiDiscrete(nvec, dtype, start=start)
        case {"MultiBinary": shape}:
            return spaces.MultiBinary(shape)
        case {"Image": [low, high, shape]}:
            return spaces.Box(np.full(shape, low, np.uint8), np.full(shape, high, np.uint8), dtype=np.uint8)
        case {"Box": [0, 1, [_, *_] as shape, "uint8"]}:  # Placeholder bounds, which must scale nothing.
            return spaces.Box(0, 255, tuple(shape), np.uint8)
    low, high, shape, dtype = description["Box"]
    return spaces.Box(np.full(shape, low, dtype), np.full(shape, high, dtype), dtype=dtype)
