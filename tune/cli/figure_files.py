"""The options `--figures` and `--figure-format`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tune.cli import options, overwriting
from tune.errors import InputError
from tune.spec.output_paths import check_replaceable, record_output, translate_write_errors

if TYPE_CHECKING:
    from tune.dashboard.figures.style import Figure


def add_figure_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the parameters `directory` and `figure_format` to `command`."""
    add_format = click.option(
        "--figure-format", type=click.Choice(("pdf", "svg", "png")), help="[default: pdf]"
    )
    text = "Also write each figure as a file here."
    return click.option("--figures", "directory", type=options.DIRECTORY, help=text)(add_format(command))


@dataclass(frozen=True)
class FigureFiles:
    directory: Path | None
    format_name: str | None
    overwrite: bool

    def __post_init__(self) -> None:
        if self.format_name and not self.directory:
            raise InputError(f"--figure-format {self.format_name} needs --figures DIRECTORY.")

    @contextmanager
    def write_afterwards(self, figures: Sequence[Figure], storage: str | None, study: str) -> Iterator[None]:
        """Checks the paths of `figures` before the block, and writes the files after it."""
        from tune.dashboard import figure_export
        from tune.display.text import pluralize_count

        if not (directory := self.directory):
            yield
            return
        owner, format_name = overwriting.identify_study(storage, study, directory), self.format_name or "pdf"
        paths = [figure_export.get_figure_path(figure, directory, format_name) for figure in figures]
        for path in paths:
            check_replaceable(path, owner, self.overwrite)
        yield
        with translate_write_errors(directory):
            figure_export.write_figures(figures, directory, format_name)
        for path in paths:
            record_output(path, owner)
        click.echo(f"Wrote {pluralize_count(len(set(paths)), 'figure')} to {directory}", err=True)
