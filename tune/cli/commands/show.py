import click

from tune.cli import options
from tune.cli.output import print_json


@click.command(cls=options.Command)
@click.argument("study")
@click.option("--trial", type=int, metavar="N", help="Show one trial's curve, diagnostics and error.")
@click.option("--all", "show_all", is_flag=True, help="Show every trial of a large study.")
@options.as_json
def show(study: str, trial: int | None, show_all: bool, storage: str | None, as_json: bool) -> None:
    """Show a study's trials, best configuration and verdict."""
    from tune.display.labels import MetricLabels
    from tune.display.result import print_insights, print_study_result
    from tune.display.text import make_console, print_line
    from tune.display.trials import print_trial, print_trials
    from tune.study.analysis.insights import find_insights
    from tune.study.analysis.summary import build_document
    from tune.study.export.config import choose_trial
    from tune.study.storage.log_paths import list_logs
    from tune.study.storage.repository import read_history

    history, console = read_history(storage, study), make_console()
    run = None if trial is None else choose_trial(history, trial)
    logs = list_logs(storage, study, run) if run and history.spec.task.script else []
    if as_json:
        print_json(
            run.model_dump(exclude={"owner"}) | ({"logs": logs} if logs else {})
            if run
            else build_document(history)
        )
    elif run:
        print_trial(console, run, MetricLabels.from_study_spec(history.spec))
        for path in logs:
            print_line(console, f"Log: {path}")
    else:
        print_trials(console, history, show_all)
        print_study_result(console, history)
        print_insights(console, find_insights(history))
