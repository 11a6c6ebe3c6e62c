"""The errors that users see as one line instead of a traceback."""

import sys
from collections.abc import Iterable
from difflib import get_close_matches

_LIBRARIES_WITHOUT_3_15_BUILD = {"atari": "ale-py", "minari": "h5py"}
"""Keyed by extra. pyproject.toml omits these libraries on Python 3.15 and later."""


class InputError(ValueError):
    """An argument, option or file is invalid. The message names the cause.

    It is a `ValueError`, and is raised before any training. The command line exits with status 2.

    Example:
        >>> try:
        ...     tune.run("ddpg", env="Pendulum", set={"tua": 0.01})
        ... except tune.InputError as error:
        ...     print(error)  # Suggests 'tau'.
    """


class CodeChanged(InputError):
    """The user's code differs from the code that the study has measured."""


class WorkFailed(RuntimeError):
    """The input was valid, but training failed. The message names the cause.

    It is a `RuntimeError`. The command line exits with status 1.

    Example:
        >>> try:
        ...     tune.run("train.py:train", space="space.yaml", study="mine")
        ... except tune.WorkFailed:
        ...     reasons = [run.reason for run in tune.load("mine").history.iterate_runs()]
    """


def make_unknown_name_error(kind: str, name: str, known: Iterable[str], hint: str = "") -> InputError:
    """Returns the error for a `name` that is not in `known`, with the closest match as a suggestion."""
    by_lowercase = {candidate.lower(): candidate for candidate in known}
    nearest = get_close_matches(name.lower(), by_lowercase, n=1, cutoff=0.5)
    suggestion = f" Did you mean '{by_lowercase[nearest[0]]}'?" if nearest else ""
    return InputError(f"Unknown {kind} '{name}'.{suggestion} {hint}".rstrip())


def make_missing_extra_error(feature: str, extra: str) -> InputError:
    """Returns the error for a `feature` that needs the uninstalled `extra`."""
    if extra in _LIBRARIES_WITHOUT_3_15_BUILD and sys.version_info[:2] > (3, 14):
        return InputError(
            f"{feature} needs the {extra} extra, but its library {_LIBRARIES_WITHOUT_3_15_BUILD[extra]} "
            f"has no build for Python 3.{sys.version_info[1]}. Python 3.14 works. In tune's source "
            f'directory: python3.14 -m venv --clear .venv && .venv/bin/pip install ".[{extra}]"'
        )
    return InputError(
        f'{feature} needs the {extra} extra. In tune\'s source directory: pip install ".[{extra}]"'
    )
