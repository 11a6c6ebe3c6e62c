"""Fingerprints of the user's Python files and the project modules that they import. Nothing is imported."""

import ast
import hashlib
import os
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from pathlib import Path

type Fingerprint = dict[str, str]
"""A digest for each named part of the user's code."""

_DEFINITIONS = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)


def compute_digest(data: bytes) -> str:
    """Returns the first 16 hexadecimal digits of the SHA-256 of `data`."""
    return hashlib.sha256(data).hexdigest()[:16]


@cache
def get_library_directories() -> tuple[Path, ...]:
    """Returns the directories of the standard library and of installed packages."""
    directories = [*map(sysconfig.get_path, ("stdlib", "platstdlib")), *site.getsitepackages()]
    return tuple(Path(directory).resolve() for directory in (*directories, site.getusersitepackages()))


def is_project_file(file: Path) -> bool:
    """Returns False for files of the standard library, installed packages and tune itself."""
    excluded = (*get_library_directories(), Path(__file__).resolve().parents[2])
    return not any(map(file.resolve().is_relative_to, excluded))


def find_module_files(module_name: str, directory: Path | None = None) -> Iterator[Path]:
    """Yields the project files that importing `module_name` executes, relative to `directory` if given."""
    search_path = directory and [str(directory)]
    for part in module_name.split("."):
        spec = PathFinder.find_spec(part, search_path) if search_path else _find_top_level_spec(part)
        if spec is None:
            return
        if spec.origin and spec.origin.endswith(".py"):
            if not is_project_file(Path(spec.origin)):
                return
            yield Path(spec.origin).resolve()
        if spec.submodule_search_locations is None:
            return
        # A namespace package that is found by its last name alone recomputes its path from `sys.path`.
        search_path = [str(Path(entry, part)) for entry in search_path] if search_path else None
        search_path = search_path or list(spec.submodule_search_locations)


def _find_top_level_spec(name: str) -> ModuleSpec | None:
    if name not in sys.stdlib_module_names or name not in sys.modules:
        with suppress(ValueError, ImportError):  # Raised for a loaded module that has no spec.
            return find_spec(name)
    return None


def fingerprint_files(entry_files: Iterable[Path], import_directory: Path | None = None) -> Fingerprint:
    """Returns a digest for each reachable file, by relative path, so that a moved project compares equal."""
    fingerprint: Fingerprint = {}
    visited: set[Path] = set()
    for entry_file in entry_files:
        pending = [entry_file]
        while pending:
            if (file := pending.pop()) in visited:
                continue
            visited.add(file)
            digest, imported_files = _read_source(file, import_directory)
            name = os.path.relpath(file, entry_file.parent)
            fingerprint[f"{name} ({len(visited)})" if name in fingerprint else name] = digest
            pending += imported_files
    return fingerprint


def _read_source(file: Path, import_directory: Path | None) -> tuple[str, list[Path]]:
    """Returns the digest of `file`, ignoring comments, docstrings and layout, and the files it imports."""
    try:
        tree = ast.parse(file.read_bytes())
    except (OSError, SyntaxError, ValueError) as error:  # The import may be in a branch that never runs.
        return type(error).__name__, []
    imported_files: list[Path] = []
    for node in ast.walk(tree):
        imported_files += _find_imported_files(node, file, import_directory)
        if isinstance(node, _DEFINITIONS) and ast.get_docstring(node) is not None:
            del node.body[0]
    return compute_digest(ast.unparse(tree).encode(errors="backslashreplace")), imported_files


def _find_imported_files(node: ast.AST, file: Path, import_directory: Path | None) -> Iterator[Path]:
    """`import_directory` replaces `sys.path`, for a script that another interpreter runs."""
    match node:
        case ast.Import(names=aliases):
            for alias in aliases:
                yield from find_module_files(alias.name, import_directory)
        case ast.ImportFrom(module=module, names=aliases, level=level) if level <= len(file.parents):
            directory = file.parents[level - 1] if level else import_directory
            if level and directory and (directory / "__init__.py").is_file():
                yield directory / "__init__.py"
            for alias in aliases:
                yield from find_module_files(f"{module}.{alias.name}" if module else alias.name, directory)
        case ast.Call(
            func=ast.Name(id="import_module" | "__import__") | ast.Attribute(attr="import_module"),
            args=[ast.Constant(value=str(module_name)), *_],
        ):
            yield from find_module_files(module_name, import_directory)
