"""Runs either side's commands in the same conditions, and counts their CPU time."""

import os
import resource
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import click

THREAD_COUNTS = ("PJRT_NPROC", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


@contextmanager
def make_temporary_directory() -> Iterator[Path]:
    with TemporaryDirectory(prefix="race-") as directory:
        yield Path(directory)


def get_script_path(name: str) -> Path:
    return Path(__file__).absolute().with_name(name)


def get_child_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def execute(directory: Path, *command: object) -> str:
    """On one thread, with a compilation cache in the directory, so that a new directory starts cold."""
    variables = dict.fromkeys(THREAD_COUNTS, "1") | {
        "JAX_PLATFORMS": "cpu",
        "JAX_COMPILATION_CACHE_DIR": str(directory / "cache"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    arguments = [str(word) for word in command]
    try:
        process = subprocess.run(
            arguments, cwd=directory, env=os.environ | variables, capture_output=True, text=True
        )
    except FileNotFoundError:
        raise click.ClickException(f"There is no {arguments[0]}. See docs/performance.md.") from None
    if process.returncode:
        raise click.ClickException(f"{' '.join(arguments)} failed:\n{process.stderr[-2000:]}")
    return process.stdout
