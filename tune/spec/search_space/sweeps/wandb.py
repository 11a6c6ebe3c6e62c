"""Weights & Biases sweep configurations."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from tune.errors import InputError, make_unknown_name_error
from tune.spec.parsing.files import prefix_errors
from tune.spec.search_space.sweeps.entries import (
    Entry,
    Sweep,
    check_keys,
    check_mapping,
    check_number,
    make_choices,
    make_constant,
    make_range,
    round_significant,
)

_BOUNDED = (
    *("uniform", "int_uniform", "q_uniform", "log_uniform", "log_uniform_values"),
    *("q_log_uniform", "q_log_uniform_values", "inv_log_uniform", "inv_log_uniform_values"),
)
_NONUNIFORM = ("normal", "q_normal", "log_normal", "q_log_normal", "beta", "q_beta")
_MAX_EXPONENT = 700


def convert_wandb_sweep(document: Mapping[str, Any]) -> Sweep:
    """Converts `parameters` and `metric.goal`. Nested parameters get dotted names."""
    sweep = Sweep("W&B sweep", unused_keys=[key for key in document if key not in ("parameters", "metric")])
    sweep.set_direction("metric.goal", check_mapping(document.get("metric") or {}, "metric").get("goal"))
    for name, parameter in _flatten_parameters(document["parameters"], ""):
        with prefix_errors(name):
            sweep.entries[name] = _convert_parameter(parameter)
    return sweep


def _flatten_parameters(parameters: Any, prefix: str) -> Iterator[tuple[str, Entry]]:
    for key, parameter in check_mapping(parameters, f"{prefix}parameters").items():
        if check_mapping(parameter, f"{prefix}{key}").keys() == {"parameters"}:
            yield from _flatten_parameters(parameter["parameters"], f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", parameter


def _convert_parameter(parameter: Entry) -> Any:
    distribution = str(parameter.get("distribution") or _infer_distribution(parameter))
    if distribution == "constant":
        check_keys(parameter, ["value"], ["distribution"])
        return make_constant(parameter["value"])
    if distribution in ("categorical", "categorical_w_probabilities"):
        check_keys(parameter, ["values"], ["distribution", "probabilities"])
        return make_choices(parameter["values"], parameter.get("probabilities"))
    if distribution in _NONUNIFORM:
        raise InputError(
            f"tune has no distribution {distribution}. Use uniform or log_uniform_values, with min and max."
        )
    if distribution not in _BOUNDED:
        raise make_unknown_name_error("distribution", distribution, [*_BOUNDED, "categorical", "constant"])
    is_quantized = distribution.startswith("q_")
    check_keys(parameter, ["min", "max"], ["distribution", *(["q"] if is_quantized else [])])
    low, high = _convert_bounds(distribution, *(check_number(parameter[key], key) for key in ("min", "max")))
    if is_quantized:
        return _make_quantized_range(distribution, low, high, check_number(parameter.get("q", 1), "q"))
    return make_range(low, high, distribution == "int_uniform", log="log" in distribution)


def _infer_distribution(parameter: Entry) -> str:
    if "values" in parameter:
        return "categorical"
    if "value" in parameter:
        return "constant"
    return "int_uniform" if type(parameter.get("min")) is type(parameter.get("max")) is int else "uniform"


def _convert_bounds(distribution: str, low: float, high: float) -> tuple[float, float]:
    """Without `_values`, a log distribution's bounds are natural logarithms: of 1 / x for `inv_`."""
    if not distribution.endswith("log_uniform"):
        return low, high
    if max(abs(low), abs(high)) > _MAX_EXPONENT:
        raise InputError(
            f"{distribution} takes the natural logarithms of the bounds, got min={low}, max={high}. "
            f"{distribution}_values takes the bounds themselves."
        )
    if distribution.startswith("inv_"):
        low, high = -high, -low
    return round_significant(math.exp(low)), round_significant(math.exp(high))


def _make_quantized_range(distribution: str, low: float, high: float, quantum: float) -> Entry:
    """W&B rounds a sample to a multiple of `quantum`, so the values need not start at `low`."""
    if quantum <= 0:
        raise InputError(f"q must be positive, got {quantum}.")
    is_log = "log" in distribution
    if is_log and quantum != 1:
        raise InputError(
            f"{distribution} with q={quantum} has no counterpart: a log range has no step. "
            "Use q: 1, or list the `values`."
        )
    first, last = (check_number(bound / quantum, "A bound divided by q") for bound in (low, high))
    low, high = math.floor(first + 0.5) * quantum, math.ceil(last - 0.5) * quantum
    return make_range(round_significant(low), round_significant(high), quantum % 1 == 0, is_log, quantum)
