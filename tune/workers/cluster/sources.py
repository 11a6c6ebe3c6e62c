"""Transfers the user's Python files to workers that may not share the caller's file system."""

import json
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import tune
from tune.errors import InputError
from tune.spec.fingerprints.source_files import get_library_directories
from tune.spec.parsing.references import MOVED_DIRECTORIES
from tune.workers.process import ProcessConfig

MAX_BYTES = 8 * 2**20


@dataclass(frozen=True)
class SourceDirectory:
    """The Python files of one import path entry, by relative path."""

    path: str
    files: dict[str, bytes]
    before_libraries: bool
    """Whether the directory precedes the installed libraries on the import path."""

    def exists_locally(self) -> bool:
        try:
            return all(Path(self.path, name).read_bytes() == content for name, content in self.files.items())
        except OSError:
            return False


@dataclass(frozen=True)
class Sources:
    """A snapshot of the user's importable Python files."""

    directories: tuple[SourceDirectory, ...]
    working_directory: str

    @classmethod
    def collect_files(cls) -> Sources:
        """Reads the files on `sys.path`, which includes the directory of every file named in the options."""
        libraries = list(get_library_directories())
        directories, before_libraries, size = [], True, 0
        for path in dict.fromkeys(Path(entry).resolve() for entry in sys.path):
            if any(map(path.is_relative_to, libraries)):
                before_libraries = False
                continue
            files = list(filter(_is_transferable, {*_find_modules(path), *_find_imported(path, libraries)}))
            size += sum(file.stat().st_size for file in files)
            if size > MAX_BYTES:
                raise InputError(
                    f"--cluster: the Python files to transfer exceed {MAX_BYTES >> 20} MiB, including "
                    f"those in {path}. Run from a smaller directory, or install that code on every machine."
                )
            if files:
                contents = {str(file.relative_to(path)): file.read_bytes() for file in files}
                directories.append(SourceDirectory(str(path), contents, before_libraries))
        return cls(tuple(directories), str(Path.cwd()))

    def extract_files(self, scratch: Path) -> ProcessConfig:
        """Writes the files under `scratch`. An identical local directory is reused, with its data files."""
        paths = {}
        for index, directory in enumerate(self.directories):
            paths[directory.path] = directory.path
            if not directory.exists_locally():
                paths[directory.path] = str(scratch / str(index))
                for name, content in directory.files.items():
                    file = Path(paths[directory.path], name)
                    file.parent.mkdir(parents=True, exist_ok=True)
                    file.write_bytes(content)
        first = [paths[directory.path] for directory in self.directories if directory.before_libraries]
        last = [paths[directory.path] for directory in self.directories if not directory.before_libraries]
        return ProcessConfig(
            import_path=[*first, *sys.path, *last],
            variables={MOVED_DIRECTORIES: json.dumps(paths)},
            directory=self.working_directory if os.access(self.working_directory, os.X_OK) else str(scratch),
        )


def _find_modules(directory: Path) -> Iterator[Path]:
    yield from directory.glob("*.py")
    for marker in directory.glob("*/__init__.py"):
        yield from marker.parent.rglob("*.py")


def _find_imported(directory: Path, libraries: list[Path]) -> Iterator[Path]:
    """Yields the imported files under `directory`, including modules of namespace packages."""
    for module in list(sys.modules.values()):
        name = getattr(module, "__dict__", {}).get("__file__", "")
        is_inside = isinstance(name, str) and name.startswith(f"{directory}{os.sep}") and name.endswith(".py")
        if is_inside and not any(map(Path(name).is_relative_to, libraries)):
            yield Path(name)


def _is_transferable(file: Path) -> bool:
    """Excludes `tune` itself, which is installed on every worker."""
    return os.access(file, os.R_OK) and file.is_file() and not file.is_relative_to(Path(tune.__file__).parent)
