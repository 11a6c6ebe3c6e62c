"""Gymnasium's registry, with the ids that `tune` adds to it."""

import importlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from types import ModuleType

import gymnasium
from gymnasium.envs.registration import EnvSpec as Registration
from gymnasium.envs.registration import load_env_creator

from tune.envs import extras
from tune.envs.output_capture import suppress_output
from tune.errors import InputError
from tune.spec.environments import OBJECT_PREFIX, EnvSpec
from tune.spec.parsing.references import import_source

ADAPTER = "tune.envs.compiled.adapter:make"
"""The entry point of every environment that is written only in JAX."""
LIBRARIES = {"gymnax": "tune.envs.compiled.gymnax_tasks:task", "brax": "tune.envs.compiled.brax_tasks:task"}
"""The prefixes of `gymnax:Name` and `brax:name`, which are also the names of their extras."""
_PANDA_ID = re.compile(r"Panda(Reach|Slide|Push|PickAndPlace|Stack|Flip)(Joints)?(Dense)?(-v\d+)?", re.I)
_BUILT_IN_PACKAGES = ("gymnasium.envs.", "tune.envs.", "pybullet_envs_gymnasium.", "ale_py.", "panda_gym.")
_BUILT_IN_JAX_ENVS = {
    "Recall": "puzzles:recall",
    "Catch": "puzzles:catch",
    "Sine": "sine:sine",
    "Navigation2D": "navigation:navigation",
    "Navigation2DDiscrete": "navigation:navigation_discrete",
}


@contextmanager
def _preserve_registrations() -> Iterator[None]:
    before = dict(gymnasium.registry)
    with suppress_output():
        yield
    gymnasium.registry.update(before)


@cache
def register_known_ids() -> None:
    """Registers tune's and PyBullet's ids, without replacing existing entries."""
    with _preserve_registrations():
        importlib.import_module("pybullet_envs_gymnasium")
        cart_pole = "tune.envs.cart_pole:CartPoleContinuous"
        gymnasium.register("CartPoleContinuousBulletEnv-v0", cart_pole, max_episode_steps=200)
        for name in ("Detour", "Puck"):
            gymnasium.register(f"tune/{name}-v0", f"tune.envs.points:{name}", max_episode_steps=50)
        for name, factory in _BUILT_IN_JAX_ENVS.items():
            gymnasium.register(f"tune/{name}-v0", ADAPTER, kwargs={"task": f"tune.envs.compiled.{factory}"})


def register_optional_ids(env_id: str) -> None:
    """Imports the extra that may register `env_id`. These imports are slow, so they happen on demand."""
    extra = "panda" if _PANDA_ID.fullmatch(env_id) else "atari"
    if extra == "panda" or env_id.lower().startswith("ale/") or "noframeskip" in env_id.lower():
        extras.require_extra(extra, env_id)
    if extras.is_installed(extra):
        with _preserve_registrations():
            importlib.import_module(extras.MODULES[extra][0])


def import_envs_subpackage(module: ModuleType) -> None:
    """Imports `module.envs`, if it exists. Some packages register their ids only there."""
    if hasattr(module, "__path__") and find_spec(name := f"{module.__name__}.envs"):
        import_source(name)


def reject_object_id(env_id: str) -> None:
    """Raises `InputError` if `env_id`, which is not registered, stands for another program's object."""
    if env_id.startswith(OBJECT_PREFIX):
        raise InputError(
            f"The environment {env_id} was passed from Python as an object. Pass it again as `env=` there, "
            "or put it in a file and name it with --env FILE.py:NAME."
        )


def is_library_reference(reference: str) -> bool:
    """Returns whether `reference` has the form `gymnax:Name` or `brax:name`."""
    return reference.rpartition(":")[0] in LIBRARIES


def find_registration(reference: str) -> Registration | None:
    """Returns the entry for `Id`, `module:Id`, `file.py:Id` or `library:name`, or None for a callable."""
    register_known_ids()
    source, _, name = reference.rpartition(":")
    if is_library_reference(reference):
        extras.require_extra(source, reference)
        return Registration(f"{source}/task", ADAPTER, kwargs={"task": LIBRARIES[source], "name": name})
    if source:
        with suppress_output():
            module = import_source(source)
            if name not in gymnasium.registry and not hasattr(module, name):
                import_envs_subpackage(module)
    elif name not in gymnasium.registry:
        reject_object_id(name)
        register_optional_ids(name)
    if entry := gymnasium.registry.get(name):
        extras.require_entry_point_extra(entry.entry_point, name)
    return entry


def find_unwrapped_entry(spec: EnvSpec) -> Registration | None:
    """Returns the registry entry of `spec`, or None if it has none or if either adds wrappers."""
    entry = find_registration(spec.id)
    return None if entry is None or entry.additional_wrappers or spec.wrappers else entry


def is_built_in(spec: EnvSpec) -> bool:
    """Returns whether `spec` runs only code known to use no module state and no global random generator."""
    entry = find_unwrapped_entry(spec)
    return entry is not None and str(entry.entry_point).startswith(_BUILT_IN_PACKAGES)


def get_portable_entries(env_id: str) -> dict[str, Registration]:
    """Returns the entries that a child process must register, in case `__main__` registered `env_id`."""
    entry = gymnasium.registry.get(env_id)
    if entry and isinstance(entry.entry_point, str) and entry.entry_point.startswith("__main__:"):
        entry = replace(entry, entry_point=load_env_creator(entry.entry_point))  # type: ignore[arg-type]
    return {env_id: entry} if entry else {}
