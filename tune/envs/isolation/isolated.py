"""One copy of an environment in a process of its own, behind Gymnasium's interface."""

import random
from collections.abc import Callable, Generator
from contextlib import ExitStack
from functools import partial
from typing import Any

import gymnasium

from tune.envs.masks import MASK_METHOD
from tune.envs.registry import get_portable_entries
from tune.envs.vector.child_process import ChildProcess
from tune.envs.wrappers import get_time_limit
from tune.global_random import seed_globals
from tune.spec.environments import EnvSpec

_ATTRIBUTES = ("observation_space", "action_space", "metadata", "render_mode", "spec")
_OPTIONAL_METHODS = ("compute_reward", MASK_METHOD)


class IsolatedEnv(gymnasium.Env):
    """A proxy that forwards each call to an environment in a child process."""

    def __init__(self, spec: EnvSpec) -> None:
        self._child = start_env_process(_serve_env, spec)
        with ExitStack() as cleanup:
            cleanup.callback(self.close)
            attributes, method_names, self.horizon = self._child.receive()
            cleanup.pop_all()
        vars(self).update(attributes, **{name: partial(self._call, name) for name in method_names})

    def _call(self, method_name: str, *args: Any, **kwargs: Any) -> Any:
        self._child.send((method_name, args, kwargs))
        return self._child.receive()

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        return self._call("reset", seed=seed, options=options)

    def step(self, action: Any) -> Any:
        return self._call("step", action)

    def render(self) -> Any:
        return self._call("render")

    def close(self) -> None:
        self._child.close()


def start_env_process(serve: Callable[..., Generator], spec: EnvSpec, *args: Any) -> ChildProcess:
    """Runs `serve(spec, *args)` in a child that has the registry entry of `spec` and seeded generators."""
    entries, seed = get_portable_entries(spec.id), random.getrandbits(32)
    return ChildProcess(_init_child, entries, seed, serve, spec.model_copy(update={"isolated": False}), *args)


def _init_child(entries: dict, seed: int, serve: Callable[..., Generator], *args: Any) -> Generator:
    gymnasium.registry.update(entries)
    seed_globals(seed)
    return serve(*args)


def _serve_env(spec: EnvSpec) -> Generator[Any, Any]:
    from tune.envs.factory import make_env  # That module imports this one.

    with make_env(spec) as env:
        attributes = {name: getattr(env, name) for name in _ATTRIBUTES}
        if env.spec and not isinstance(env.spec.entry_point, str):
            del attributes["spec"]  # A callable entry point may not be picklable.
        reply = attributes, list(filter(env.has_wrapper_attr, _OPTIONAL_METHODS)), get_time_limit(env)
        while True:
            method_name, args, kwargs = yield reply
            reply = env.get_wrapper_attr(method_name)(*args, **kwargs)
