"""The stored description of a user's command, and the files of code that it runs."""

import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from tune.errors import InputError
from tune.scripts.placeholders import find_placeholders
from tune.spec.fingerprints.source_files import (
    Fingerprint,
    compute_digest,
    find_module_files,
    fingerprint_files,
)
from tune.spec.parsing.references import locate_file

FILE_ENTRY_PREFIX = "./"
"""Starts the name of a fingerprint entry that is a file in another language than Python."""
_CODE_SUFFIXES = (
    ".py",
    ".sh",
    ".bash",
    ".zsh",
    ".jl",
    ".r",
    ".lua",
    ".js",
    ".mjs",
    ".ts",
    ".rb",
    ".pl",
    ".m",
)
_PYTHON = re.compile(r"(python|pypy)[\d.]*t?")


class Script(BaseModel):
    model_config = ConfigDict(frozen=True)

    command: tuple[str, ...]
    """The arguments, with placeholders."""
    metric: str
    directory: str
    """The absolute working directory."""

    @property
    def name(self) -> str:
        """The name of the script's file, else of its module, else of the program."""
        files = (Path(argument).name for argument in self.command if _is_code_path(argument))
        return next(files, None) or self._get_module() or Path(self.command[0]).name

    def has_placeholder(self, name: str) -> bool:
        return any(each.name == name for each in find_placeholders(self.command))

    def _get_module(self) -> str | None:
        """Returns the argument of Python's `-m`. After a script's name, `-m` is that script's own option."""
        for previous, argument in pairwise(self.command):
            if _is_code_path(previous):
                break
            if previous == "-m" and any(_PYTHON.fullmatch(Path(each).name) for each in self.command):
                return argument if re.fullmatch(r"[\w.]+", argument) else None
        return None

    def check_runnable(self) -> None:
        """Raises `InputError` if the directory, the program or the Python script does not exist."""
        program, directory = self.command[0], Path(self.directory)
        if not directory.is_dir():
            raise InputError(f"command_directory='{directory}' is not a directory.")
        if not shutil.which(directory / program if "/" in program else program):
            remedy = (
                f"To set a variable, write `env {program} ...`."
                if re.match(r"\w+=", program)
                else f"Name its interpreter, as in `python {program}`."
                if (directory / program).is_file()
                else "There is no shell, so pass each argument separately, and a file by its path."
            )
            raise InputError(f"command: '{program}' is not an executable program. {remedy}")
        for previous, argument in pairwise(self.command):
            is_script = _PYTHON.fullmatch(Path(previous).name) and _is_code_path(argument)
            if is_script and not (directory / argument).is_file():
                raise InputError(f"command: there is no file {directory / argument}.")

    def localize(self) -> Script:
        """Returns a copy that runs the transferred files, on a cluster worker that lacks the originals."""
        directory = Path(self.directory)

        def localize_argument(argument: str) -> str:
            if not _is_code_path(argument):
                return argument
            original = (directory / argument).resolve()
            return argument if (copy := locate_file(str(original))) == original else str(copy)

        copied_directory = locate_file(str(directory / "_")).parent
        working_directory = next(path for path in (copied_directory, Path()) if path.is_dir()).resolve()
        command = tuple(map(localize_argument, self.command))
        return self.model_copy(update={"command": command, "directory": str(working_directory)})

    def list_entry_files(self) -> list[tuple[Path, Path]]:
        """Returns each file of code that the command names, with the directory from which it imports."""
        directory, program = Path(self.directory), self.command[0]
        names = list(filter(_is_code_path, self.command))
        if "/" in program and not _PYTHON.fullmatch(Path(program).name) and not Path(program).is_absolute():
            names.append(program)
        paths = dict.fromkeys((directory / name).resolve() for name in names)
        entries = [(path, path.parent) for path in paths if path.is_file()]
        if module := self._get_module():
            entries += [(path, directory) for path in find_module_files(f"{module}.__main__", directory)]
        return entries

    def fingerprint_code(self) -> Fingerprint:
        """Fingerprints the entry files, and the modules that Python ones import from their directory."""
        fingerprint: Fingerprint = {}
        for path, import_directory in self.list_entry_files():
            if path.suffix == ".py":
                fingerprint = fingerprint_files([path], import_directory) | fingerprint
            else:
                fingerprint[FILE_ENTRY_PREFIX + path.name] = compute_digest(path.read_bytes())
        return fingerprint

    def iterate_modification_times(self, fingerprint: Fingerprint) -> Iterator[int]:
        """Yields values that change whenever a file in `fingerprint` is edited."""
        for path, _ in self.list_entry_files():
            for name in fingerprint:
                with suppress(OSError):
                    yield (path.parent / name).stat().st_ctime_ns


def _is_code_path(argument: str) -> bool:
    is_path = len(argument) < 1024 and not re.search(r"^-|[{=\n]", argument)
    return is_path and argument.lower().endswith(_CODE_SUFFIXES)
