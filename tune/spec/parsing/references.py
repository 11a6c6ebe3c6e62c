"""Resolution of the code references `file.py:name`, `module:name` and `module.name`."""

import hashlib
import importlib
import importlib.util
import json
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from tune.errors import InputError, make_unknown_name_error

MOVED_DIRECTORIES = "TUNE_MOVED_DIRECTORIES"
"""The environment variable that maps the user's directories to a cluster worker's copies of them."""
_USER_MODULE_PREFIX, _SOURCE_ATTRIBUTE = "tune_user_", "__tune_source__"


def expand_user_path(path: str | os.PathLike[str]) -> Path:
    """Expands `~` in `path`. As in a shell, `~name` is unchanged if that user does not exist."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def is_file_reference(reference: str) -> bool:
    """Returns whether `reference` has the form `file.py:name`."""
    return reference.rpartition(":")[0].endswith(".py")


def make_absolute_reference(reference: str) -> str:
    """Returns `reference` with an absolute file path, so that it is valid in any working directory."""
    path, _, name = reference.rpartition(":")
    return f"{expand_user_path(path).resolve()}:{name}" if is_file_reference(reference) else reference


def load_reference(reference: str) -> Any:
    """Imports and returns the object that `reference` names, or raises `InputError`."""
    source, _, name = reference.rpartition(":" if ":" in reference else ".")
    if not source or not name or reference.endswith(".py"):
        raise InputError(f"'{reference}' should read file.py:name or module:name.")
    module = import_source(source)
    if not hasattr(module, name):
        raise make_unknown_name_error(f"name in {source}:", name, dir(module))
    return getattr(module, name)


def import_source(source: str) -> ModuleType:
    """Imports a module or a `.py` file, once per process."""
    try:
        if source.endswith(".py"):
            return _import_file(locate_file(source))
        # The installed command, unlike `python -m`, does not search the working directory.
        _append_import_path(Path.cwd())
        return importlib.import_module(source)
    except InputError:
        raise
    except SystemExit:
        raise InputError(
            f"Cannot import {source}: it exits while it loads. "
            'Put its script, such as argument parsing, under `if __name__ == "__main__":`.'
        ) from None
    except Exception as error:
        raise InputError(f"Cannot import {source}: {type(error).__name__}: {error}") from error


def locate_file(source: str) -> Path:
    """Returns the absolute path of a user's file, or of its copy on a cluster worker."""
    path, directory_map = expand_user_path(source), json.loads(os.environ.get(MOVED_DIRECTORIES, "{}"))
    return Path(directory_map.get(str(path.parent), path.parent), path.name).resolve()


def unload_edited_files() -> None:
    """Unloads user files that changed on disk, so that a long-lived process imports them again."""
    modules = {name: module for name, module in sys.modules.items() if name.startswith(_USER_MODULE_PREFIX)}
    for name, module in modules.items():
        file = Path(str(module.__file__))
        if not file.is_file() or file.read_bytes() != vars(module).get(_SOURCE_ATTRIBUTE):
            del sys.modules[name]


def _import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    # Derived from the full path, so that a user's `random.py` or a second `env.py` shadows no module.
    name = f"{_USER_MODULE_PREFIX}{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        _append_import_path(path.parent)
        sys.modules[name] = importlib.util.module_from_spec(spec)
        namespace = vars(sys.modules[name])
        namespace[_SOURCE_ATTRIBUTE] = source = path.read_bytes()
        try:
            # Cached bytecode is keyed by size and whole seconds, so it can miss an edit.
            exec(compile(source, path, "exec", dont_inherit=True), namespace)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _append_import_path(directory: Path) -> None:
    if str(directory) not in sys.path:
        sys.path.append(str(directory))
