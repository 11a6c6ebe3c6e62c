"""Resolves an environment's name to an `EnvSpec`."""

import pkgutil
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Any

import gymnasium
from gymnasium.envs.registration import parse_env_id

from tune.envs import registry
from tune.envs.error_locations import locate_user_line
from tune.envs.output_capture import suppress_output
from tune.envs.simulators import atari
from tune.envs.wrappers import WrapperCall
from tune.errors import InputError, make_unknown_name_error
from tune.spec.environments import NAMED_ENVS, EnvSpec
from tune.spec.parsing.references import import_source, make_absolute_reference


def resolve_env(name: str, kwargs: Mapping[str, Any] | None = None, wrappers: Sequence[str] = ()) -> EnvSpec:
    """Returns the spec for a short name, a Gymnasium id, `library:name` or `source:member`."""
    with _importing_user_code():
        env_id = _resolve_id(name)
        registry.find_registration(env_id)  # Raises if the required extra is missing.
    return EnvSpec(id=env_id, kwargs=dict(kwargs or {}), wrappers=resolve_wrappers(wrappers))


def resolve_wrappers(wrappers: Sequence[str]) -> tuple[str, ...]:
    """Validates `wrappers`, and returns them with absolute paths."""
    with _importing_user_code():
        return tuple(WrapperCall.parse(wrapper).text for wrapper in wrappers)


@contextmanager
def _importing_user_code() -> Iterator[None]:
    """Suppresses output, and adds the failing line to the error of an import."""
    try:
        with suppress_output():
            yield
    except InputError as error:
        cause = error.__cause__
        if cause is None or isinstance(cause, SyntaxError) or not (location := locate_user_line(cause)):
            raise
        raise InputError(f"{error} ({location})") from cause


def _resolve_id(name: str) -> str:
    registry.register_known_ids()
    if name in gymnasium.registry:
        return _find_registered_id(name) or name
    registry.reject_object_id(name)
    for alias, named in NAMED_ENVS.items():
        if alias.lower() == name.lower():
            return named.id
    if registry.is_library_reference(name):
        return name
    if name.endswith(".py"):
        raise InputError(f"{name} names a file but no environment. Write {name}:ClassOrFactory.")
    source, _, member = name.rpartition(":")
    if source:
        return make_absolute_reference(f"{source}:{_resolve_member(source, member)}")
    if not _list_versions(name):
        registry.register_optional_ids(name)
    if env_id := _find_registered_id(name):
        return env_id
    known = {env_id.lower(): env_id for env_id in (*gymnasium.registry, *NAMED_ENVS)}
    similar = [known[match] for match in get_close_matches(name.lower(), known, cutoff=0.75)]
    hint = f"`tune envs` lists them. If a package registers it, write {_guess_module(name)}:{name}."
    raise make_unknown_name_error("environment", name, similar, hint)


def _guess_module(env_id: str) -> str:
    """Returns an installed module named after the first word of `env_id`, or a placeholder."""
    word = re.split(r"[-/_]", env_id.lower())[0]
    names = (module.name for module in pkgutil.iter_modules())
    return min((name for name in names if word in name.split("_")), key=len, default="module")


def _resolve_member(source: str, name: str) -> str:
    """Returns `name` if it is a class or factory in `source`, else the id that `source` registers."""
    module = import_source(source)
    if callable(getattr(module, name, None)):
        return name
    if not _list_versions(name):
        registry.import_envs_subpackage(module)
    if env_id := _find_registered_id(name):
        return env_id
    members = [member for member, value in vars(module).items() if callable(value)]
    raise make_unknown_name_error(f"environment in {source}:", name, [*gymnasium.registry, *members])


def _list_versions(env_id: str) -> list[str]:
    """Returns the usable ids with the same name as `env_id`, ignoring case, oldest first."""
    try:
        namespace, name, _ = parse_env_id(env_id.lower())
    except gymnasium.error.Error:
        return []
    entries = _find_entries(namespace, name)
    # Atari's ids moved into a namespace with their fifth version. `Blackjack` is still Gymnasium's own.
    if namespace is None and all(entry.entry_point == atari.ENTRY_POINT for entry in entries):
        entries += _find_entries("ale", name)
    return [entry.id for entry in sorted(entries, key=lambda entry: entry.version or 0)]


def _find_entries(namespace: str | None, name: str) -> list[registry.Registration]:
    return [
        entry
        for entry in gymnasium.registry.values()
        if parse_env_id(entry.id.lower())[:2] == (namespace, name)
        # Gymnasium keeps the ids of its removed MuJoCo tasks, with an entry point that only raises.
        and "_raise_mujoco_py_error" not in str(entry.entry_point)
    ]


def _find_registered_id(env_id: str) -> str | None:
    versions = _list_versions(env_id)
    if not versions:
        return None
    if env_id in versions:
        return env_id
    for version in versions:
        if version.lower() == env_id.lower():
            return version
    if parse_env_id(env_id.lower())[2] is None:
        return versions[-1]
    raise InputError(f"There is no environment {env_id}. Its current version is {versions[-1]}.")
