"""The numeric values in an environment's `info`, which evaluations report as `info:KEY`."""

import math
from collections.abc import Mapping
from itertools import islice
from typing import Any

import numpy as np

SUCCESS_KEYS = ("is_success", "success")
MAX_INFO_KEYS = 64
"""Further keys are ignored, because a study stores each for every evaluation."""


def _to_scalar(value: Any) -> float | None:
    if isinstance(value, list | tuple) and len(value) == 1:
        return _to_scalar(value[0])
    if isinstance(value, int | float) or hasattr(value, "__array__"):
        array = np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
        if array.size == 1 and array.dtype.kind in "fiub":
            return float(array.item())
    return None


def get_success(info: Mapping[str, Any]) -> float | None:
    """Returns the first numeric scalar that `info` has under `SUCCESS_KEYS`, or None."""
    for key in SUCCESS_KEYS:
        if key in info and (value := _to_scalar(info[key])) is not None:
            return value
    return None


def get_info_metrics(info: Mapping[Any, Any]) -> dict[str, float]:
    """Returns the first `MAX_INFO_KEYS` finite scalars of `info` whose keys are printable strings."""
    scalars = ((key, _to_scalar(item)) for key, item in info.items() if isinstance(key, str))
    metrics = ((k, v) for k, v in scalars if v is not None and math.isfinite(v) and k and k.isprintable())
    return dict(islice(metrics, MAX_INFO_KEYS))
