"""The result of a conversion, and constructors of search space entries that every format uses."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from tune.errors import InputError, make_unknown_name_error

type Entry = dict[str, Any]


@dataclass
class Sweep:
    """A converted sweep file."""

    format_name: str
    entries: dict[str, Any] = field(default_factory=dict)
    direction: Literal["maximize", "minimize"] | None = None
    unused_keys: list[str] = field(default_factory=list)
    """The keys of the file that have no effect on the study."""

    def set_direction(self, key: str, value: Any) -> None:
        if value not in (None, "maximize", "minimize"):
            raise InputError(f"{key} must be maximize or minimize, for one objective, got {value!r}.")
        self.direction = value


def check_mapping(value: Any, name: str) -> dict[str, Any]:
    """Returns `value`, or raises `InputError` unless it is a mapping."""
    if not isinstance(value, dict):
        raise InputError(f"{name} must be a mapping, got {value!r}.")
    return value


def check_keys(entry: Mapping[str, Any], required: Iterable[str], optional: Iterable[str]) -> None:
    """Raises `InputError` for an unknown key of `entry`, or a missing one."""
    known = [*required, *optional]
    for key in entry.keys() - known:
        raise make_unknown_name_error("key", str(key), known)
    for key in required:
        if key not in entry:
            raise InputError(f"`{key}` is missing.")


def check_number(value: Any, name: str) -> float:
    """Returns `value`, or raises `InputError` unless it is a finite number."""
    if type(value) not in (int, float) or not abs(value) < 1e308:
        raise InputError(f"{name} must be a finite number, got {value!r}.")
    return value


def round_significant(value: float) -> float:
    """Removes the rounding error of a unit conversion."""
    return float(f"{value:.12g}")


def make_range(low: Any, high: Any, is_integer: bool, log: Any = False, step: Any = None) -> Entry:
    """Returns a range. With `step`, `high` is lowered to the last multiple of it from `low`."""
    low, high = check_number(low, "The lower bound"), check_number(high, "The upper bound")
    entry = {"low": low, "high": high, "log": log, "type": "int" if is_integer else "float"}
    if step is None or (is_integer and step == 1):
        return entry
    if check_number(step, "The step") <= 0:
        raise InputError(f"The step must be positive, got {step!r}.")
    step_count = math.floor(check_number((high - low) / step, "The number of steps") + 1e-9)
    return entry | {"high": round_significant(low + step_count * step), "step": step}


def make_choices(values: Any, weights: Any = None) -> Entry:
    """Returns a categorical dimension. Raises `InputError` for unequal `weights`."""
    if not isinstance(values, list):
        raise InputError(f"The choices must be a list, got {values!r}.")
    if weights is not None and not (isinstance(weights, list) and all(w == weights[0] for w in weights)):
        raise InputError(f"tune's choices are equally probable, so remove the weights {weights!r}.")
    return {"choices": values}


def make_constant(value: Any) -> Any:
    """Returns a fixed value. A mapping becomes a single choice, since it would be read as a dimension."""
    return {"choices": [value]} if isinstance(value, dict) else value
