"""Rejects an output path that is unwritable, contains an unrelated file, or names another format."""

import hashlib
import mimetypes
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from tune.errors import InputError

_SQLITE_HEADER = b"SQLite format 3\0"
_NEUTRAL_SUFFIXES = (".txt", ".bin")
_SUFFIXES_WITHOUT_MIME_TYPE = (
    *(".onnx", ".pt", ".pth", ".pkl", ".pickle", ".npy", ".npz", ".safetensors", ".keras", ".tflite", ".pb"),
    *(".yaml", ".yml", ".toml", ".ini", ".jsonl", ".ipynb", ".parquet", ".hdf5", ".db", ".sqlite", ".gz"),
)


@contextmanager
def translate_write_errors(path: Path) -> Iterator[None]:
    """Converts an `OSError` to an `InputError` that names `path`."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from None


def check_not_a_database(path: Path) -> None:
    """Raises `InputError` if `path` is an SQLite file: a mistyped `-o` must not destroy every study."""
    with translate_write_errors(path):
        if path.is_file():
            with path.open("rb") as file:
                if file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER:
                    raise InputError(f"{path} is a database, and would be overwritten. Use another path.")


def check_writable(path: Path) -> None:
    """Raises `InputError` if `path` cannot be written. Call it before computing the output."""
    from tune.spec.parsing.files import is_stream

    check_not_a_database(path)
    with translate_write_errors(path):
        if is_stream(path):
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()


def check_suffix(path: Path, format_name: str, suffixes: Sequence[str], remedy: str = "") -> None:
    """Raises `InputError` if the suffix of `path` names a format and is not one of `suffixes`."""
    suffix = path.suffix.lower()
    names_format = suffix in _SUFFIXES_WITHOUT_MIME_TYPE or suffix in mimetypes.MimeTypes().types_map[True]
    if names_format and suffix not in (*suffixes, *_NEUTRAL_SUFFIXES):
        raise InputError(
            f"-o {path}: the output is {format_name}, but {suffix} names another format. "
            f"Use the suffix {suffixes[0]}. {remedy}".strip()
        )


def check_replaceable(path: Path, owner: str, overwrite: bool) -> None:
    """Raises `InputError` unless `path` is new, empty, or unchanged since tune wrote it for `owner`."""
    check_not_a_database(path)
    with translate_write_errors(path):
        is_occupied = path.is_file() and path.stat().st_size > 0
        if is_occupied and not overwrite and not _locate_output_record(path, owner).exists():
            raise InputError(
                f"{path} exists, and is not what tune wrote for this study or run. "
                "Name another file, or add --overwrite to replace it."
            )


def record_output(path: Path, owner: str) -> None:
    """Lets a later command for the same `owner` replace `path`."""
    from tune.spec.security.user_records import write_record

    if path.is_file():
        write_record(_locate_output_record(path, owner))


def _locate_output_record(path: Path, owner: str) -> Path:
    from tune.spec.security.user_records import get_record_path

    with path.open("rb") as file:
        return get_record_path("outputs", hashlib.file_digest(file, "sha256").digest() + os.fsencode(owner))
