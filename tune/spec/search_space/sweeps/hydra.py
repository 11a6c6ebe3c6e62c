"""Hydra configurations for the Optuna sweeper, or with an inline Hypersweeper space."""

import math
from collections.abc import Mapping
from typing import Any

from tune.errors import InputError
from tune.spec.parsing.files import prefix_errors
from tune.spec.search_space.sweeps.config_space import convert_config_space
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
from tune.spec.search_space.sweeps.hydra_grammar import Call, parse_override_value

_SWEEPS = "choice, range, interval, tag, int, float, sort and shuffle"


def convert_hydra_config(document: Mapping[str, Any]) -> Sweep:
    """Converts `hydra.sweeper.params` or `hydra.sweeper.search_space`, and `hydra.sweeper.direction`."""
    sweeper = check_mapping(document["hydra"].get("sweeper"), "hydra.sweeper")
    key = "params" if sweeper.get("params") else "search_space"
    space = document.get(key) if sweeper.get(key) == "${search_space}" else sweeper.get(key)
    if not isinstance(space, dict):
        raise InputError(
            "hydra.sweeper has no `params` or `search_space` in this file. Pass the file that defines it."
        )
    if key == "search_space" and "hyperparameters" in space:
        sweep = convert_config_space(space)
    else:
        sweep = Sweep("Hydra sweep")
        for name, value in space.items():
            with prefix_errors(name):
                entry = _convert_override(value) if key == "params" else _convert_distribution(value)
            sweep.entries[name.lstrip("+")] = entry
    sweep.set_direction("hydra.sweeper.direction", sweeper.get("direction"))
    sweep.unused_keys += [f"hydra.sweeper.{name}" for name in sweeper if name not in (key, "direction")]
    sweep.unused_keys += [name for name in document if name not in ("hydra", "search_space")]
    return sweep


def _convert_distribution(value: Any) -> Entry:
    """Converts an entry of `search_space`, which `params` replaced in Hydra 1.2."""
    entry = check_mapping(value, "The distribution")
    if (kind := entry.get("type")) == "categorical":
        check_keys(entry, ["choices"], ["type"])
        return make_choices(entry["choices"])
    if kind not in ("int", "float"):
        raise InputError(f"type must be int, float or categorical, got {kind!r}.")
    check_keys(entry, ["low", "high"], ["type", "log", "step"])
    is_log = entry.get("log", False)
    return make_range(
        entry["low"], entry["high"], kind == "int", is_log, None if is_log else entry.get("step")
    )


def _convert_override(value: Any) -> Any:
    parsed = parse_override_value(value) if isinstance(value, str) else value
    return _convert_call(parsed) if isinstance(parsed, Call) else make_constant(_check_literal(parsed))


def _check_literal(value: Any) -> Any:
    if isinstance(value, Call):
        raise InputError(f"{value.name}() is not supported inside a list or a choice.")
    return list(map(_check_literal, value)) if isinstance(value, list) else value


def _bind_arguments(call: Call, *names: str) -> dict[str, Any]:
    arguments = dict(zip(names, call.args, strict=False))
    if len(call.args) > len(names) or call.kwargs.keys() - (set(names) - arguments.keys()):
        given = [*map(repr, call.args), *call.kwargs]
        raise InputError(f"{call.name}() takes {', '.join(names)}, got {', '.join(given)}.")
    return arguments | call.kwargs


def _convert_call(call: Call, is_shuffled: bool = False) -> Entry:
    *tags, inner = [*call.args, *(call.kwargs[k] for k in ("sweep", "value") if k in call.kwargs)] or [None]
    match call.name:
        case "choice" if not call.kwargs:
            return make_choices(_check_literal(call.args))
        case "interval":
            arguments = _bind_arguments(call, "start", "end")
            return make_range(arguments.get("start"), arguments.get("end"), is_integer=False)
        case "range":
            return _convert_range(_bind_arguments(call, "start", "stop", "step"), is_shuffled)
        case "tag" if isinstance(inner, Call):
            entry = _convert_call(inner, is_shuffled)
            # The sweeper ignores the tag `log` on anything but an interval.
            return entry | {"log": True} if "log" in tags and _is_interval(inner) else entry
        case "int" | "float" if isinstance(inner, Call) and not tags:
            return _cast_entry(_convert_call(inner, is_shuffled), int if call.name == "int" else float)
        case "sort" | "shuffle" if isinstance(inner, Call) and not tags:
            return _convert_call(inner, is_shuffled or call.name == "shuffle")
        case "sort" | "shuffle" if tags:
            return make_choices(_check_literal(call.args))
    raise InputError(f"This use of {call.name}() is not supported. tune reads sweeps made of {_SWEEPS}.")


def _is_interval(call: Call) -> bool:
    arguments = (*call.args, *call.kwargs.values())
    return call.name == "interval" or any(isinstance(each, Call) and _is_interval(each) for each in arguments)


def _convert_range(arguments: Mapping[str, Any], is_shuffled: bool) -> Entry:
    """The Optuna sweeper includes `stop`, unless the range is shuffled."""
    start, stop, step = arguments.get("start"), arguments.get("stop"), arguments.get("step", 1)
    if stop is None:
        start, stop = 0, start
    entry = make_range(start, stop, all(type(number) is int for number in (start, stop, step)), step=step)
    if is_shuffled and math.isclose(entry["high"], check_number(stop, "stop")):
        entry["high"] = round_significant(entry["high"] - step)
    return entry


def _cast_entry(entry: Entry, cast: type[int | float]) -> Entry:
    if "choices" in entry:
        return make_choices([cast(check_number(choice, "A cast choice")) for choice in entry["choices"]])
    step = entry.get("step", 1 if entry["type"] == "int" else None)
    return make_range(cast(entry["low"]), cast(entry["high"]), cast is int, entry["log"], step and cast(step))
