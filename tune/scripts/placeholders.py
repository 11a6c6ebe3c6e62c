"""The placeholders in a command: their validation, and their replacement by a run's values."""

import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from tune.errors import InputError, make_unknown_name_error

SEED, STEPS, OUTPUT_DIRECTORY = RESERVED_NAMES = "seed", "steps", "output_directory"
_NAME = r"[^\W\d][\w./-]*"
_PLACEHOLDER = re.compile(
    rf"\{{(?P<escaped>\{{{_NAME}\}})\}}"
    rf"|\{{(?P<name>{_NAME})(?:\?(?P<if_true>[^{{}}:]*)(?::(?P<if_false>[^{{}}]*))?)?\}}"
)


class Placeholder(NamedTuple):
    name: str
    follows_dollar: bool
    """With an unknown name, `${name}` is the program's own syntax, such as a Hydra interpolation."""


def find_placeholders(command: Sequence[str]) -> Iterator[Placeholder]:
    for argument in command:
        for match in _PLACEHOLDER.finditer(argument):
            if match["name"]:
                yield Placeholder(match["name"], argument.endswith("$", 0, match.start()))


def check_placeholders(
    command: Sequence[str], names: Collection[str], conditions: Collection[str], steps: int | None
) -> None:
    """Raises `InputError` unless every placeholder has a value and every hyperparameter has an effect.

    Args:
        command: The arguments, with placeholders.
        names: The hyperparameters that are searched, fixed or have a default.
        conditions: The names in `when` conditions, which have an effect without a placeholder.
        steps: The length of a run, if it was given.
    """
    for name in set(RESERVED_NAMES).intersection(names):
        remedy = {SEED: "tune chooses each run's seed", STEPS: "--steps sets it"}.get(name, "tune sets it")
        raise InputError(f"'{name}' cannot be a hyperparameter of a command: {remedy}. Remove or rename it.")
    known, placeholders = [*names, *RESERVED_NAMES], list(find_placeholders(command))
    for name, follows_dollar in placeholders:
        if name not in known and not follows_dollar:
            hint = f"Give it a value with --space or --set, or write {{{{{name}}}}} for literal braces."
            raise make_unknown_name_error("placeholder", name, known, hint)
    used = {placeholder.name for placeholder in placeholders}
    if STEPS in used and not steps:
        raise InputError("The command has {steps}, but `steps` is missing. Add --steps N.")
    if unused := [name for name in names if name not in used and name not in conditions]:
        example = f"--{unused[0].replace('_', '-')} {{{unused[0]}}}"
        raise InputError(
            f"The command has no placeholder for {', '.join(unused)}, which would have no effect. "
            f"Add one, as in `{example}`, or remove the name from --space, --set and --default."
        )


def fill_placeholders(command: Sequence[str], values: Mapping[str, Any]) -> list[str]:
    """Returns the arguments for `values`. An option whose value is missing or None is omitted."""
    arguments: list[str] = []
    for index, argument in enumerate(command):
        whole = _PLACEHOLDER.fullmatch(argument)
        if _lacks_value(argument, values):
            if whole and index and re.fullmatch(r"--?[^\W\d][\w.-]*", command[index - 1]):
                arguments.pop()
        elif whole and whole["if_true"] is not None:
            arguments += filter(None, [_format_match(whole, values)])
        elif whole and isinstance(items := values.get(whole["name"]), list | tuple):
            arguments += map(_format_value, items)
        else:
            arguments.append(_PLACEHOLDER.sub(lambda match: _format_match(match, values), argument))
    return arguments


def _lacks_value(argument: str, values: Mapping[str, Any]) -> bool:
    """Only an argument of the form `{name}` or `key={name}` can be omitted without losing other text."""
    match = re.fullmatch(rf"(?:[\w.+/-]+=)?\{{({_NAME})\}}", argument)
    return match is not None and values.get(match[1]) is None


def _format_match(match: re.Match[str], values: Mapping[str, Any]) -> str:
    if match["escaped"]:
        return match["escaped"]
    if match["name"] not in values and match.string.endswith("$", 0, match.start()):
        return match[0]
    value = values.get(match["name"])
    if match["if_true"] is not None:
        return match["if_true"] if value else match["if_false"] or ""
    return _format_value(value)


def _format_value(value: Any) -> str:
    if isinstance(value, list | tuple | dict):
        return json.dumps(value, separators=(",", ":"))
    if isinstance(value, float) and value < 0 and "e" in repr(value):
        return format(Decimal(repr(value)), "f")  # Before Python 3.14, argparse reads -1e-05 as an option.
    return str(value)
