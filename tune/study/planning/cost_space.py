"""The dimensions that change the cost of a step, which only `--trial-time` compares fairly."""

from collections.abc import Mapping
from typing import Any

COST_NAMES = ("hidden", "updates_per_step")
"""The hyperparameters that set a step's cost without being marked `Static`."""
WIDTH_FACTORS = (0.5, 1, 2, 4)
SIZE_FACTORS = (0.5, 1, 2)
"""For `batch_size` and `n_envs`."""
REPLAY_RATIO_FACTOR = 4


def build_cost_entries(defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Search space entries around `defaults`, for those of these hyperparameters that it has."""
    entries: dict[str, Any] = {}
    if layers := defaults.get("hidden"):
        widths = dict.fromkeys(tuple(_scale_size(size, k) for size in layers) for k in WIDTH_FACTORS)
        entries["hidden"] = {"choices": list(map(list, widths))}
    for name in ("batch_size", "n_envs"):
        if size := defaults.get(name):
            entries[name] = {"choices": sorted({_scale_size(size, factor) for factor in SIZE_FACTORS})}
    if ratio := defaults.get("updates_per_step"):
        low, high = ratio / REPLAY_RATIO_FACTOR, ratio * REPLAY_RATIO_FACTOR
        entries["updates_per_step"] = {"low": low, "high": high, "log": True}
    return entries


def _scale_size(size: int, factor: float) -> int:
    return max(1, round(size * factor))
