"""Writes a study's output files, and records the study as their owner."""

import os
from pathlib import Path

import click

from tune.spec.output_paths import record_output, translate_write_errors


def identify_study(location: str | None, study: str, directory: Path) -> str:
    """Returns the owner ID of a study's outputs in `directory`. Moving the project does not change it."""
    from tune.spec.options import DEFAULT_STORAGE
    from tune.spec.parsing.references import expand_user_path

    location = str(location or DEFAULT_STORAGE).removeprefix("sqlite:///")
    if "://" not in location:
        location = os.path.relpath(expand_user_path(location).resolve(), directory.resolve())
    return repr((location, study))


def write_output(path: Path, content: str, owner: str) -> None:
    """Writes `content` atomically, and records `owner` as its owner."""
    from tune.spec.parsing.files import write_atomically

    with translate_write_errors(path), write_atomically(path) as temporary_path:
        temporary_path.write_text(content, encoding="utf-8")
    record_output(path, owner)
    click.echo(f"Wrote {path}", err=True)
