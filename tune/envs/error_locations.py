"""Finds the line of the user's own code that an environment's failure comes from."""

import traceback
from collections.abc import Collection
from pathlib import Path
from types import FunctionType

import gymnasium

from tune.envs.wrappers import iterate_wrappers
from tune.spec.fingerprints.source_files import is_project_file


def _is_user_file(filename: str) -> bool:
    return not filename.startswith(("<frozen ", "<string>")) and is_project_file(Path(filename))


def locate_user_line(error: BaseException) -> str | None:
    """Returns the innermost line of the user's code in the traceback of `error`, if there is one."""
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        # A compiled extension's frame names a source file that does not exist here, so it has no line.
        if frame.line and _is_user_file(frame.filename):
            return f"{frame.filename}, line {frame.lineno}"
    return None


def locate_methods(env: gymnasium.Env, names: Collection[str]) -> list[str]:
    """Returns where the user defines the methods `names` of `env` and its wrappers, outermost first."""
    layers = (*iterate_wrappers(env), env.unwrapped)
    methods = (getattr(type(layer), name, None) for layer in layers for name in names)
    codes = dict.fromkeys(method.__code__ for method in methods if isinstance(method, FunctionType))
    return [
        f"{code.co_filename}, line {code.co_firstlineno}" for code in codes if _is_user_file(code.co_filename)
    ]
