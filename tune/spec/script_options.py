"""Validation of the options `command` and `metric`."""

import os
import re
import shlex
from typing import Any

from tune.errors import InputError

TENSORBOARD_PREFIX = "tensorboard:"
_SHELL_OPERATOR = re.compile(r"\|\|?|&&?|;|<|\d?>.*")


def parse_command(command: Any) -> Any:
    """Returns `command` as a list of arguments. A string is split by a shell's quoting rules."""
    if isinstance(command, str):
        command = [os.path.expanduser(word) for word in shlex.split(command)]  # noqa: PTH111
        for word in filter(_SHELL_OPERATOR.fullmatch, command):
            raise InputError(f"command: '{word}' needs a shell. Use the form `sh -c '...'`, or a list.")
    return list(map(_parse_argument, command)) if isinstance(command, list | tuple) else command


def _parse_argument(argument: Any) -> Any:
    if isinstance(argument, dict) and list(argument.values()) == [None]:
        return f"{{{next(iter(argument))}}}"  # YAML reads an unquoted placeholder as a mapping.
    if isinstance(argument, os.PathLike | bool):
        return str(argument)
    if isinstance(argument, str) and not argument.replace("\n", "").replace("\t", "").isprintable():
        raise ValueError(f"An argument should be printable text, got {argument!r}")
    return argument


def check_metric(metric: str) -> str:
    """Raises `InputError` unless `metric` is a TensorBoard tag or a pattern with a group for the score."""
    if metric.startswith(TENSORBOARD_PREFIX):
        if metric == TENSORBOARD_PREFIX:
            raise InputError(f"metric='{metric}' needs a tag, as in {metric}charts/episodic_return.")
        return metric
    try:
        pattern = re.compile(metric)
    except (re.PatternError, OverflowError) as error:
        raise InputError(f"metric='{metric}' is not a regular expression: {error}.") from None
    if "score" not in pattern.groupindex and (pattern.groups != 1 or pattern.groupindex):
        raise InputError(
            f"metric='{metric}' needs a group named score, as in 'return=(?P<score>\\S+)'. "
            f"For a TensorBoard scalar, write {TENSORBOARD_PREFIX}TAG."
        )
    return metric


def check_metric_reports(metric: str, name: str, option: str) -> None:
    """Raises `InputError` unless `metric` captures the diagnostic `name`, which `option` reads."""
    groups = () if metric.startswith(TENSORBOARD_PREFIX) else re.compile(metric).groupindex
    if name not in groups or name in ("step", "score"):
        raise InputError(
            f"{option} needs the diagnostic `{name}`, which metric='{metric}' does not capture. "
            "A diagnostic is a named group of a pattern, other than `step` and `score`."
        )
