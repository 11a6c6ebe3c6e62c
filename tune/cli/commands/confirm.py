import time
from typing import Any

import click

from tune.cli import options


@click.command(short_help="Check the winner on more seeds, or on a longer run.", cls=options.Command)
@click.argument("study")
@options.as_json
def confirm(as_json: bool, **values: Any) -> None:
    """Add held-out seeds to the final check of STUDY, or with --steps check its winner on a longer run."""
    start_time = time.monotonic()
    from tune.cli.study_execution import execute_study
    from tune.study.execution.runner import prepare_confirmation

    execute_study(lambda parsed: prepare_confirmation(parsed, None, start_time), values, as_json)
