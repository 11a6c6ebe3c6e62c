"""Environment arguments that JSON cannot express, stored as mappings with one `$tag` key."""

import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from tune.errors import InputError

CONSTRUCTOR_DEFAULT = {"$default": True}
"""The argument is omitted, so that the constructor uses its own default."""
WITHHELD = {"$withheld": True}
"""The value is private, and was left out of a file made for sharing."""

_COLLECTION_TAGS: dict[type, str] = {tuple: "$tuple", set: "$set", frozenset: "$frozenset"}
_ARRAY_KINDS = "biufU"


def _decode_array(content: Mapping[str, Any]) -> Any:
    import numpy as np

    if np.dtype(content["dtype"]).kind not in _ARRAY_KINDS:
        raise ValueError(f"unsupported dtype {content['dtype']}")
    return np.array(content["values"], content["dtype"]).reshape(content["shape"])


_DECODERS: dict[str, Callable[[Any], Any]] = {
    **{tag: collection for collection, tag in _COLLECTION_TAGS.items()},
    "$dict": dict,
    "$float": float,
    "$bytes": bytes.fromhex,
    "$path": Path,
    "$array": _decode_array,
    "$scalar": lambda content: _decode_array(content)[()],
}
_TAGS = {*_DECODERS, *CONSTRUCTOR_DEFAULT, *WITHHELD}


def is_tagged(value: Any) -> bool:
    """Returns whether `value` is a mapping whose only key is a known `$tag`."""
    return isinstance(value, dict) and len(value) == 1 and next(iter(value)) in _TAGS


def encode_argument(name: str, value: Any) -> Any:
    """Encodes `value` in JSON types. Idempotent. Raises `InputError` for a type that cannot round-trip."""
    kind = type(value)
    if value is None or kind in (bool, int, str):
        return value
    if kind is float:
        return value if math.isfinite(value) else {"$float": str(value)}
    if kind is list:
        return [encode_argument(name, item) for item in value]
    if kind in _COLLECTION_TAGS:
        items = encode_argument(name, list(value))
        return {_COLLECTION_TAGS[kind]: items if kind is tuple else sorted(items, key=repr)}
    if kind is dict:
        if all(type(key) is str for key in value):
            return {key: encode_argument(name, item) for key, item in value.items()}
        return {"$dict": encode_argument(name, [list(pair) for pair in value.items()])}
    if kind is bytes:
        return {"$bytes": value.hex()}
    if isinstance(value, Path):
        return {"$path": str(value)}
    return _encode_numpy(name, value)


def _encode_numpy(name: str, value: Any) -> Any:
    import numpy as np

    if type(value) in (np.bool_, np.int64, np.float64, np.str_):  # Python's own scalars are equivalent.
        return encode_argument(name, value.item())
    is_array = type(value) is np.ndarray
    is_supported = (is_array or isinstance(value, np.generic)) and value.dtype.kind in _ARRAY_KINDS
    if is_supported and value.dtype.type is not np.longdouble:
        values = encode_argument(name, value.ravel().tolist())
        content = {"dtype": str(value.dtype), "shape": list(value.shape), "values": values}
        return {"$array" if is_array else "$scalar": content}
    type_name = f"ndarray of dtype {value.dtype}" if is_array else type(value).__qualname__
    raise InputError(
        f"The environment argument {name} holds a value of type {type_name}, which cannot be stored. "
        "Use numbers, text, bytes, paths, lists, tuples, sets, dicts or NumPy arrays, or create the value "
        "in a function that returns the environment."
    )


def decode_arguments(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Reverses `encode_argument` for each value, giving the environment constructor's arguments."""
    return {name: _decode_value(name, value) for name, value in arguments.items()}


def _decode_value(name: str, value: Any) -> Any:
    if isinstance(value, list):
        return [_decode_value(name, item) for item in value]
    if not isinstance(value, dict):
        return value
    if value == WITHHELD:
        raise InputError(f"The argument {name} was withheld from this file. Add --env-kwarg {name}=VALUE.")
    decoded = {key: _decode_value(name, item) for key, item in value.items()}
    if len(decoded) != 1 or (tag := next(iter(decoded))) not in _DECODERS:
        return decoded
    try:
        return _DECODERS[tag](decoded[tag])
    except (TypeError, ValueError, KeyError, OverflowError) as error:
        raise InputError(f"The environment argument {name} has an invalid {tag} value: {error}.") from None
