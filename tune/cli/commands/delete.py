import sys
from contextlib import closing

import click

from tune.cli import options
from tune.errors import InputError


@click.command(cls=options.Command)
@click.argument("study")
@click.option("--yes", "-y", is_flag=True, help="Skip the confirmation prompt.")
def delete(study: str, yes: bool, storage: str | None) -> None:
    """Delete a study and its saved policies."""
    from tune.display.text import pluralize_count
    from tune.spec.options import DEFAULT_STORAGE
    from tune.study.storage.database import Storage
    from tune.study.storage.deletion import check_deletable, delete_study

    with closing(Storage(storage or DEFAULT_STORAGE, must_write=True)) as database:
        check_deletable(database, study)
        if not yes:
            study_id = database.backend.get_study_id_from_name(study)
            trials = pluralize_count(database.backend.get_n_trials(study_id), "trial")
            click.echo(f"Delete '{study}' from {database}, with its {trials} and policies? [y/N] ", nl=False)
            # `click.confirm` does not distinguish end of input from a negative answer.
            if not (answer := sys.stdin.readline()):
                raise InputError("stdin has no answer, so nothing was deleted. --yes skips the prompt.")
            if answer.strip().lower() not in ("y", "yes"):
                raise click.Abort
        delete_study(database, study)
    click.echo(f"Deleted '{study}'.")
