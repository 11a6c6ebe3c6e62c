"""Gives a name to an environment class or factory that was passed from Python."""

import re
import sys
from collections.abc import Callable, Mapping
from typing import Any

from tune.errors import InputError
from tune.spec.environments import OBJECT_PREFIX
from tune.workers.serialization import SerializedObject


def name_env_objects(values: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the keywords `values`, with a name in place of each class or factory in `env`."""
    given = values.get("env")
    if given is None or isinstance(given, str):
        return dict(values)
    names: list[Any] = []
    for env in given if isinstance(given, list | tuple) else [given]:
        if not isinstance(env, type) and hasattr(env, "observation_space"):
            raise InputError(
                f"env={env} is one instance, but a run needs several. "
                "Pass its class, or a function that returns a new one, such as `lambda: Maze(size=9)`."
            )
        names.append((_find_reference(env) or _register_object(env, names, values)) if callable(env) else env)
    return {**values, "env": names}


def _find_reference(creator: Callable[..., Any]) -> str | None:
    """Returns `module:Name` if another process can import `creator`. Commands can then load it too."""
    module_name, name = getattr(creator, "__module__", None) or "", getattr(creator, "__qualname__", "")
    if module_name == "__main__" or getattr(sys.modules.get(module_name), name, None) is not creator:
        return None
    package = module_name.partition(".")[0]
    if any(finder.find_spec(package, None) for finder in sys.meta_path):
        return f"{module_name}:{name}"
    return None


def _register_object(creator: Callable[..., Any], taken: list[Any], values: Mapping[str, Any]) -> str:
    """Registers `creator` with Gymnasium. A study sends such entries to its workers and fingerprints them."""
    import gymnasium

    function = getattr(creator, "func", creator)
    env_id = OBJECT_PREFIX + re.sub(r"\W", "", getattr(function, "__name__", type(function).__name__))
    env_id += f"_{len(taken) + 1}" if env_id in taken else ""
    try:
        SerializedObject(creator, eager=values.get("workers") != 0)
    except InputError as error:
        raise InputError(
            f"env={env_id} cannot be sent to a worker process: {error.__context__}. "
            "Create that object inside the constructor or factory, or use workers=0."
        ) from None
    gymnasium.registry[env_id] = gymnasium.envs.registration.EnvSpec(env_id, creator)
    return env_id
