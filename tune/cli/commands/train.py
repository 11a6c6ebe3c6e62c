from pathlib import Path
from typing import Any

import click

from tune.cli import options
from tune.cli.output import print_json, reserve_stdout

_EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command(short_help="Train one configuration.", cls=options.Command)
@click.argument("algorithm", metavar="ALGO")
@click.option("-o", "--output", type=options.FILE, help="[default: a file under studies/policies]")
@click.option("--checkpoint", type=options.FILE, help="Saved at each evaluation; resumed if it exists.")
@click.option("--from-policy", type=_EXISTING_FILE, help="Start from this saved policy.")
@options.overwrite
@options.as_json
def train(
    as_json: bool,
    overwrite: bool,
    output: Path | None,
    checkpoint: Path | None,
    from_policy: Path | None,
    **values: Any,
) -> None:
    """Train one configuration: ALGO's defaults, or the file that `tune export` wrote, changed by --set."""
    from tune.display.text import make_console
    from tune.results.training import check_run_succeeded
    from tune.study.execution.single_run import RunFiles
    from tune.train_command import execute_training

    files, console = RunFiles(output, checkpoint, from_policy, overwrite), make_console(stderr=as_json)
    with reserve_stdout(as_json):
        result = execute_training(options.parse_options(values), None, files, console)
    if as_json:
        print_json(result.summary())
    check_run_succeeded(result)
