"""Standard output under `--json`: one document, whatever else the process prints."""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any

import click


@contextmanager
def reserve_stdout(as_json: bool) -> Iterator[None]:
    """If `as_json` is true, redirects stdout to stderr, for both Python and C code."""
    if not as_json:
        yield
        return
    stdout_fd = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        ctypes.CDLL(None).fflush(None)
        os.dup2(stdout_fd, 1)
        os.close(stdout_fd)


def print_json(data: Any) -> None:
    """Prints `data` as one JSON document."""
    from tune.spec.parsing.files import to_json

    click.echo(to_json(data).encode())  # UTF-8 in any locale.
