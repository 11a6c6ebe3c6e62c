"""The environment's ID, arguments and wrappers, without private values or absolute paths."""

import ast
import math
import re
from pathlib import Path
from typing import Any

from tune.spec.environments import EnvInfo, EnvSpec, get_wrapper_prefix
from tune.spec.security.privacy import is_withheld, withhold_arguments
from tune.study.export.rl_zoo.atari import convert_atari_arguments, has_atari_preprocessing
from tune.study.export.rl_zoo.translation import Settings, Translation

_WRAPPER_CALL = re.compile(r"(?P<file>.*\.py:)?(?P<name>[\w.:]+)(?P<arguments>\(.*\))?", re.DOTALL)
_UNPORTABLE_WRAPPERS = ("TimeLimit", "NormalizeObservation", "NormalizeReward")
"""The Zoo's Monitor would miss an outer time limit, and its evaluation would not share running statistics."""


def get_zoo_id(env: EnvSpec) -> str:
    """Returns the ID of `env` without its module or file prefix."""
    return env.id.rpartition(":")[2]


def get_zoo_arguments(env: EnvSpec, info: EnvInfo) -> tuple[Settings, list[str]]:
    """Returns the arguments that can be exported, and a note for each of the others."""
    kwargs = convert_atari_arguments(env) if has_atari_preprocessing(env, info) else env.kwargs
    arguments, notes = {}, []
    wrapper_prefixes = tuple(map(get_wrapper_prefix, env.wrappers))
    for name, value in kwargs.items():
        if name.startswith(wrapper_prefixes):
            continue
        if _is_private({name: value}):
            notes.append(f"the argument {name}: withheld; add it to env_kwargs and --eval-env-kwargs")
        elif name.isidentifier() and _is_json_value(value):
            arguments[name] = value
        else:
            remedy = "pass all arguments with --env-kwargs and --eval-env-kwargs"
            notes.append(f"the argument {name}: YAML cannot express it; {remedy}")
    return arguments, notes


def format_literal(value: Any) -> str:
    """Returns one line of ASCII Python that evaluates to the JSON value `value`. Strings stay quoted."""
    match value:
        case float() if not math.isfinite(value):
            return f"float('{value}')"
        case list():
            return f"[{', '.join(map(format_literal, value))}]"
        case dict():
            return f"{{{', '.join(f'{key!a}: {format_literal(item)}' for key, item in value.items())}}}"
    return ascii(value)


def _is_private(kwargs: Settings) -> bool:
    return is_withheld(withhold_arguments(kwargs)) or _has_absolute_path(kwargs)


def _has_absolute_path(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_has_absolute_path, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and Path(value).is_absolute()


def _is_json_value(value: Any) -> bool:
    """False for a tuple, or a value that contains a `$tag` mapping."""
    match value:
        case dict():
            return all(not str(key).startswith("$") and _is_json_value(item) for key, item in value.items())
        case list():
            return all(map(_is_json_value, value))
    return isinstance(value, str | int | float | None)


def translate_environment(state: Translation) -> None:
    """Adds the environment's arguments and wrappers to `state`."""
    env = state.env
    arguments, notes = get_zoo_arguments(env, state.info)
    state.notes += notes
    if arguments:
        state.settings["env_kwargs"] = arguments
    for wrapper in env.wrappers:
        _translate_wrapper(state, wrapper)
    if ":" in env.id or env.id.startswith(("tune/", "CartPoleContinuous")):
        state.notes.append(f"the environment {get_zoo_id(env)}: register it in the Zoo with --gym-packages")


def _translate_wrapper(state: Translation, wrapper: str) -> None:
    """The Zoo imports a wrapper by its dotted name, and passes it keyword arguments only."""
    parts = _WRAPPER_CALL.fullmatch(wrapper)
    assert parts, "WrapperCall.parse validated it before the study was stored"
    name = parts["name"].replace(":", ".")
    call: Any = ast.parse(f"wrapper{parts['arguments'] or '()'}", mode="eval").body
    kwargs = {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
    kwargs |= state.env.get_wrapper_arguments(wrapper)
    is_portable = not (parts["file"] or call.args or name.rpartition(".")[2] in _UNPORTABLE_WRAPPERS)
    if is_portable and _is_json_value(kwargs) and not _is_private(kwargs):
        dotted_name = name if "." in name else f"gymnasium.wrappers.{name}"
        state.wrappers.append({dotted_name: kwargs} if kwargs else dotted_name)
    else:
        index = len(state.wrappers)
        state.notes.append(f"the wrapper {name}: insert it and its arguments in env_wrapper at index {index}")
