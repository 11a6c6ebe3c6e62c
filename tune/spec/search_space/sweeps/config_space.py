"""Hypersweeper's search spaces, which are serialized ConfigSpace objects."""

from collections.abc import Mapping
from typing import Any

from tune.errors import InputError
from tune.spec.parsing.files import prefix_errors
from tune.spec.search_space.sweeps.entries import (
    Entry,
    Sweep,
    check_keys,
    check_mapping,
    make_choices,
    make_constant,
    make_range,
)

_DEFAULT_KEYS = ("default", "default_value")
_COMMON_KEYS = ("type", "name", "meta", *_DEFAULT_KEYS)


def convert_config_space(space: Any) -> Sweep:
    """Converts `hyperparameters`, which is a mapping or a list of named items, and `conditions`."""
    if space.get("forbiddens"):
        raise InputError("`forbiddens` has no counterpart. Remove it, or express it as `conditions`.")
    parameters = space["hyperparameters"]
    if isinstance(parameters, list):
        parameters = {str(check_mapping(item, "A hyperparameter").get("name")): item for item in parameters}
    sweep = Sweep("Hypersweeper space", unused_keys=["seed"] if "seed" in space else [])
    for name, parameter in check_mapping(parameters, "hyperparameters").items():
        check_mapping(parameter, name)
        with prefix_errors(name):
            sweep.entries[name] = _convert_parameter({k: v for k, v in parameter.items() if v is not None})
        sweep.unused_keys += [f"{name}.{key}" for key in _DEFAULT_KEYS if key in parameter]
    with prefix_errors("conditions"):
        for condition in _check_conditions(space.get("conditions") or []):
            _add_condition(condition, sweep.entries)
    return sweep


def _convert_parameter(parameter: Entry) -> Any:
    match kind := parameter.get("type"):
        case "uniform_float" | "uniform_int":
            if "q" in parameter:
                raise InputError(f"q={parameter['q']!r} is ambiguous: ConfigSpace 1 ignores it. Remove it.")
            check_keys(parameter, ["lower", "upper"], ["log", *_COMMON_KEYS])
            is_log = parameter.get("log", False)
            return make_range(parameter["lower"], parameter["upper"], kind == "uniform_int", is_log)
        case "categorical":
            check_keys(parameter, ["choices"], ["weights", "probabilities", *_COMMON_KEYS])
            weights = parameter.get("weights", parameter.get("probabilities"))
            return make_choices(parameter["choices"], weights)
        case "ordinal":
            check_keys(parameter, ["sequence"], _COMMON_KEYS)
            return make_choices(parameter["sequence"])
        case "constant":
            check_keys(parameter, ["value"], _COMMON_KEYS)
            return make_constant(parameter["value"])
    raise InputError(
        f"tune has no type {kind}. Use uniform_float, uniform_int, categorical, ordinal or constant."
    )


def _check_conditions(conditions: Any) -> list[Entry]:
    if not isinstance(conditions, list):
        raise InputError(f"Expected a list of conditions, got {conditions!r}.")
    return [check_mapping(condition, "A condition") for condition in conditions]


def _add_condition(condition: Entry, entries: dict[str, Any]) -> None:
    if condition.get("type") == "AND":
        for part in _check_conditions(condition.get("conditions")):
            _add_condition(part, entries)
        return
    child, parent, values = _convert_condition(condition, entries)
    if not isinstance(entries[child], dict):
        entries[child] = make_choices([entries[child]])
    when = entries[child].setdefault("when", {})
    when[parent] = [value for value in values if value in when.get(parent, values)]


def _convert_condition(condition: Entry, entries: Mapping[str, Any]) -> tuple[str, str, list[Any]]:
    """Returns the child, the parent, and the parent's values for which the child is active."""
    kind = condition.get("type")
    if kind == "OR":
        parts = [_convert_condition(part, entries) for part in _check_conditions(condition.get("conditions"))]
        if len({part[:2] for part in parts}) != 1:
            raise InputError("An OR condition must have one child and one parent.")
        return *parts[0][:2], [value for part in parts for value in part[2]]
    if kind not in ("EQ", "IN", "NEQ"):
        raise InputError(f"tune has no condition {kind}. Use EQ, NEQ or IN.")
    check_keys(condition, ["child", "parent", "values" if kind == "IN" else "value"], ["type"])
    child, parent = str(condition["child"]), str(condition["parent"])
    for name in {child, parent} - entries.keys():
        raise InputError(f"{name} is not among the hyperparameters.")
    if kind != "NEQ":
        return child, parent, make_choices(condition.get("values", [condition.get("value")]))["choices"]
    if not isinstance(entries[parent], dict) or "choices" not in entries[parent]:
        raise InputError(f"NEQ needs a categorical or ordinal parent, which {parent} is not.")
    return child, parent, [choice for choice in entries[parent]["choices"] if choice != condition["value"]]
